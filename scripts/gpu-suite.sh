#!/usr/bin/env bash
# Builds the GPU suite and runs it: the conformance, kernel, transfer, codec and decoder tests over
# `spill` and `device` memory, then the same under compute-sanitizer. It never allocates managed memory.
# It also runs the simulator's corpus of kernels, with the headers under CUDA_HOME or /usr/local/cuda,
# and the Python tests, with whichever of CuPy, PyTorch, Numba, Triton, RMM and Dask `python3` has.
#
#   scripts/gpu-suite.sh              build and run here
#   scripts/gpu-suite.sh build DIR    put the test binaries in DIR, for a GPU machine with no Rust
#   scripts/gpu-suite.sh run DIR      run them there
set -euo pipefail
cd "$(dirname "$0")/.."
SUITES=(conformance kernels corpus codec)

build() {
    mkdir -p "$1"
    for suite in "${SUITES[@]}" io decode; do
        binary=$(cargo test --workspace --test "$suite" --no-run --message-format=json-render-diagnostics |
            sed -n "s|.*\"executable\":\"\([^\"]*/deps/$suite-[^\"]*\)\".*|\1|p")
        strip -o "$1/$suite" "$binary"
    done
    scripts/build-module.sh "$1/python"
}

run() {
    export PREFETCH_ALLOW_MANAGED=0 PREFETCH_NVCOMP=off PREFETCH_TEST_DEVICE=gpu
    # One test at a time: driver 580 can hang when several threads end at once, if one used its own stream.
    for suite in "${SUITES[@]}"; do
        "$1/$suite" --include-ignored --skip a_million --skip for_a_minute --skip removed_barriers --test-threads 1 --quiet
    done
    "$1/conformance" --ignored for_a_minute --nocapture
    "$1/io" memory:: --quiet # Its other tests install the simulator.
    "$1/decode" --skip damaged_files --quiet
    PYTHONPATH=$(realpath "$1/python")${PYTHONPATH:+:$PYTHONPATH} PREFETCH_TEST_SECONDS=60 \
        python3 -m pytest --quiet prefetch-py/tests
    if ! command -v compute-sanitizer >/dev/null; then
        echo "compute-sanitizer is not on the path, so the suite has run without it" >&2
        return
    fi
    # Some tests make a driver call fail on purpose, and event queries answer "not ready".
    sanitize() {
        compute-sanitizer --error-exitcode 1 --report-api-errors no "$@" --include-ignored --test-threads 1 --quiet
    }
    # It is slow over many launches, so it gets few cases, and no test that only counts traffic.
    export PREFETCH_TEST_CASES=2
    sanitize --tool memcheck "$1/conformance" --skip model::
    sanitize --tool memcheck "$1/io" memory::
    sanitize --tool memcheck "$1/decode" damaged_files
    kernels=("$1/kernels" --skip optimistic_writes --skip traffic_falls)
    sanitize --tool memcheck "${kernels[@]}"
    # Scratch space is checksummed and spilled with its unwritten bytes, which no other kernel may read.
    PREFETCH_COMPRESSION=off sanitize --tool initcheck --check-api-memory-access no \
        --kernel-name-exclude kns=prefetch_codec_checksum "${kernels[@]}" \
        --skip cholesky::random_shapes # It takes cuBLAS's masked loads for reads of address 0.
    sanitize --tool synccheck "${kernels[@]}"
    # It is slower still, and sees only shared memory, which the other kernels of that suite do not use.
    sanitize --tool racecheck --force-synchronization-limit 1 "$1/kernels" stats:: tpch::
    for tool in synccheck racecheck; do
        sanitize --tool "$tool" "$1/decode" formats::every_ formats::long_pages formats::lists_
    done
    for tool in memcheck initcheck synccheck racecheck; do
        sanitize --tool "$tool" "$1/codec" round_trips:: the_kernel_agrees merge:: --skip longest
    done
}

case "$#:${1:-}" in
0:) build target/gpu-suite && run target/gpu-suite ;;
2:build | 2:run) "$1" "$2" ;;
*) echo "usage: $0 [build DIR | run DIR]" >&2 && exit 2 ;;
esac
