#!/usr/bin/env bash
# Profiles one of the built-in workloads on the GPU, into target/profiles. Any further flags go to
# `prefetch run`, as in: profiles/recipes.sh scan --policy lru
#
#   fits           TPC-H Q1, with room for all of its data
#   scan           Q1 on 1.5 times the budget
#   scan-unhinted  the same, with CUDF_PREFETCH=off
#   join           Q3 on 1.5 times the budget
#   cholesky       a matrix of 16,384 rows, 1.5 times the budget
#   pytorch        the benchmark's PyTorch peer, which does not use this library
set -euo pipefail
export PREFETCH_ALLOW_MANAGED=0
cd "$(dirname "$0")/.."

case ${1:-} in
fits) run=(q1 --scale 10 --oversubscribe 0.9) ;;
scan) run=(q1 --scale 10 --oversubscribe 1.5) ;;
scan-unhinted) run=(q1 --scale 10 --oversubscribe 1.5) && export CUDF_PREFETCH=off ;;
join) run=(q3 --scale 10 --oversubscribe 1.5) ;;
cholesky) run=(cholesky --size 16384 --oversubscribe 1.5) ;;
pytorch) run=() ;;
*) sed -n '2,10s/^# \?//p' "$0" >&2 && exit 2 ;;
esac

if [[ -z ${PREFETCH:-} ]]; then
    cargo build --release
    export PREFETCH=${CARGO_TARGET_DIR:-target}/release/prefetch
fi
command=("$PREFETCH" run "${run[@]}" --device gpu "${@:2}")
[[ $1 == pytorch ]] && command=(python3 -B benches/python/torch_scan.py)
mkdir -p target/profiles
profiles/profile.sh --output "target/profiles/$1" "${command[@]}"
