#!/usr/bin/env bash
# Runs the Rust tests and the Python tests, on the simulator. It needs Python 3.10, and installs what
# the Python tests need in target/python.
#
#   scripts/test.sh                        both
#   scripts/test.sh python [ARGUMENT...]   only Python's, with these arguments for pytest
#   scripts/test.sh environment            only makes target/python
set -euo pipefail
cd "$(dirname "$0")/.."

environment() {
    [[ -x target/python/bin/pip ]] || python3 -m venv target/python
    target/python/bin/pip install --quiet --requirement scripts/requirements.txt
}

python_tests() {
    environment
    scripts/build-module.sh "$(target/python/bin/python -c 'import site; print(site.getsitepackages()[0])')"
    cd prefetch-py
    ../target/python/bin/pytest --quiet "$@"
}

case "${1:-}" in
'') cargo test --workspace && python_tests ;;
python) python_tests "${@:2}" ;;
environment) environment ;;
*) echo "usage: $0 [python [ARGUMENT...] | environment]" >&2 && exit 2 ;;
esac
