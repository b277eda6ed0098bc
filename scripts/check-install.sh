#!/usr/bin/env bash
# Checks the ways in which others get this project, from what is committed. It needs no GPU.
#
#   scripts/check-install.sh libraries   a fresh crate, by git URL and on the archives of `cargo package`
#   scripts/check-install.sh command     `cargo install --git`
#   scripts/check-install.sh python      `pip install` of a git URL, the source archive and a wheel; it needs maturin
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CUDA_VISIBLE_DEVICES='' PREFETCH_ALLOW_MANAGED=0
# Each dependency whose features are the same is reused from the workspace's build.
export CARGO_BUILD_BUILD_DIR="${CARGO_TARGET_DIR:-$root/target}" CARGO_TARGET_DIR="$work/target"
# The workspace gives its dependencies this profile, which is also the quickest for its own crates.
export CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0
git clone --quiet "$root" "$work/prefetch"
url="file://$work/prefetch"

# Runs the README's first Rust example in a new crate, which chooses its own CUDA version.
run_example() {
    mkdir -p "$work/$1/src" && cd "$work/$1"
    awk '/^```rust/ { inside = 1; next } inside && /^```/ { exit } inside' "$root/README.md" >src/main.rs
    cp "$root/Cargo.lock" .
    cat >Cargo.toml <<END
[package]
name = "user"
edition = "2024"

[dependencies]
cudarc = { version = "0.19", default-features = false, features = ["cuda-12080"] }
$2
END
    cargo run --quiet
    # The `prefetch-core` of the registry is an unrelated crate.
    if grep -A2 '^name = "prefetch-' Cargo.lock | grep '^source = "registry'; then
        echo "a prefetch crate came from the registry" >&2 && exit 1
    fi
}

libraries() {
    run_example by-git "prefetch-core.git = '$url'
prefetch-sim.git = '$url'"

    cd "$work/prefetch"
    cargo package --quiet --no-verify --exclude-lockfile --workspace --exclude prefetch-benches --exclude prefetch-py
    version=$(cargo pkgid prefetch-core | sed 's/.*[#@]//')
    patches='[patch.crates-io]'
    for name in prefetch-codec prefetch-core prefetch-macros prefetch-sim; do
        tar -xzf "$CARGO_TARGET_DIR/package/$name-$version.crate" -C "$work"
        patches+=$'\n'"$name.path = '$work/$name-$version'"
    done
    run_example by-archive "prefetch-core = '=$version'
prefetch-sim = '=$version'
$patches"
}

install_command() {
    # Cargo takes its checkouts for unchanging, and would install an earlier commit's build. What a
    # wrapper builds is kept apart, so one with a new path has this project's crates built again.
    ln -s "$(command -v env)" "$work/env"
    RUSTC_WORKSPACE_WRAPPER="$work/env" \
        cargo install --quiet --debug --locked --git "$url" --root "$work" prefetch-cli
    "$work/bin/prefetch" run q6 --scale 0.01 --device sim
}

# Installs a source into an empty folder, and runs an example there, outside any checkout.
install_python() {
    pip install --quiet --no-deps --target "$work/$1" "$2"
    PYTHONPATH="$work/$1" python3 - "$work/$1" <<'END'
import pathlib, runpy, sys
import cuda_prefetch
folder = pathlib.Path(sys.argv[1])
assert pathlib.Path(cuda_prefetch.__file__).is_relative_to(folder)
assert all((folder / "cuda_prefetch" / it).exists() for it in ("py.typed", "_native.pyi", "torch", "dask"))
runpy.run_path(str(folder.parent / "prefetch/prefetch-py/examples/saxpy.py"))
END
}

python_package() {
    export MATURIN_PEP517_ARGS='--profile dev'
    cd "$work"
    install_python by-git "git+$url#subdirectory=prefetch-py"
    maturin sdist --manifest-path prefetch/prefetch-py/Cargo.toml --out archives 2>&1 | tail -n 3
    # To install an archive, pip builds this wheel of it, and installs that.
    pip wheel --quiet --no-deps --no-cache-dir --wheel-dir wheels archives/cuda_prefetch-*.tar.gz
    install_python by-wheel wheels/cuda_prefetch-*-abi3-*.whl
}

case "$*" in
libraries) libraries ;;
command) install_command ;;
python) python_package ;;
*) echo "usage: $0 libraries | command | python" >&2 && exit 2 ;;
esac
