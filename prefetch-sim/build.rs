//! Builds the stand-in `libcuda.so`, and tells dependants where the header is.
//!
//! The library holds no logic. Each export is an indirect function that resolves to the address in
//! its slot, so `dlsym` hands the caller a Rust function directly.

use std::path::PathBuf;
use std::{env, fs};

macro_rules! exports {
    ($($module:ident: $($name:ident),+;)+) => {
        const EXPORTS: &[&str] = &[$($(stringify!($name)),+),+];
    };
}
include!("src/driver/exports.rs");

fn main() {
    println!("cargo::rerun-if-changed=src/driver/exports.rs");
    let root = env::var("CARGO_MANIFEST_DIR").expect("cargo sets CARGO_MANIFEST_DIR");
    println!("cargo::metadata=include={root}/include");

    let mut source = format!("void *prefetchSimSlots[{}];\n", EXPORTS.len());
    for (slot, name) in EXPORTS.iter().enumerate() {
        source += &format!(
            "static void (*resolve_{name}(void))(void) {{ return prefetchSimSlots[{slot}]; }}\n\
             void {name}(void) __attribute__((ifunc(\"resolve_{name}\")));\n"
        );
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("stand_in.c"), source).expect("OUT_DIR is writable");

    // Not named `libcuda.so`, so that no search path ever finds it with its slots empty.
    let status = (cc::Build::new().debug(false).get_compiler().to_command())
        .args(["-shared", "-fPIC", "-Wl,-soname,libcuda.so", "-o"])
        .args([out.join("stand_in.so"), out.join("stand_in.c")])
        .status()
        .expect("the simulator needs a C compiler to build");
    assert!(status.success(), "the stand-in libcuda.so did not compile");
}
