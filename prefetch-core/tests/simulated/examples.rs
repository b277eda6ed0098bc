//! The examples work, and the README's program is one of them.

#[expect(dead_code, reason = "its test stands in for `main`")]
#[path = "../../examples/kmeans.rs"]
mod kmeans;

#[expect(dead_code, reason = "as above")]
#[path = "../../examples/inference.rs"]
mod inference;

#[expect(dead_code, reason = "as above")]
#[path = "../../examples/stencil.rs"]
mod stencil;

/// `cargo test` compiles the example. It is no doctest, because where there is a GPU it needs NVRTC.
#[test]
fn the_readmes_first_program_is_the_saxpy_example() {
    let readme = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../README.md"));
    let readme = readme.unwrap();
    let program = readme.split("```").find_map(|block| block.strip_prefix("rust\n"));
    let (_title, example) = include_str!("../../examples/saxpy.rs").split_once("\n\n").unwrap();
    assert_eq!(program, Some(example));
}
