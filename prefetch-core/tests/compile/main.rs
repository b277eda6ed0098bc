//! Each mistake with `#[prefetch]` gives one message, which names the fix.

#[test]
fn mistakes_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compile/cases/*.rs");
}
