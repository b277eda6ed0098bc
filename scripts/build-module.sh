#!/usr/bin/env bash
# Puts the Python package, built as the Rust tests are, in the folder DIR. `pip install ./prefetch-py`
# gives an optimised one, but builds every dependency again.
set -euo pipefail
mkdir -p "${1:?usage: $0 DIR}"
package=$(realpath "$1")/cuda_prefetch
cd "$(dirname "$0")/.."
# The example brings in the tests' features, and so the dependencies that those have built.
cargo build --workspace --lib --example saxpy
rm -rf "$package"
cp -r prefetch-py/python/cuda_prefetch "$package"
strip -o "$package/_native.abi3.so" "${CARGO_TARGET_DIR:-target}/debug/libcuda_prefetch_native.so"
