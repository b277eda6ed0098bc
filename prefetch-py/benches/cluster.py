"""Time repeated reductions over a persisted Dask array, against dask-cuda and plain Dask."""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy
import dask.array as da
import dask_cuda
import distributed
from measure import RESULTS, Json, save

from cuda_prefetch.dask import LocalCluster

CHUNK_BYTES = 128 << 20
QUIET: Json = {"dashboard_address": None, "threads_per_worker": 1}


def chunk(bits: int, block_id: tuple[int]) -> Any:
    """Make 64-bit words, of which so many bits are random."""
    words = cupy.random.default_rng(block_id[0]).integers(0, 1 << 32, CHUNK_BYTES // 4, "uint32")
    return words.view("uint64") >> (64 - bits)


def reductions(client: Any, size: int, bits: int, early: int, counted: int) -> Json:
    """Time the sum, which is checked against that of chunks which no worker has held."""
    chunks = ((CHUNK_BYTES // 8,) * (size // CHUNK_BYTES),)
    expected = sum(int(chunk(bits, (at,)).sum()) for at in range(len(chunks[0]))) % (1 << 64)
    x = da.map_blocks(chunk, bits, chunks=chunks, meta=cupy.empty(0, "uint64")).persist()
    distributed.wait(x)
    passes = []
    for _ in range(early + counted):
        start = time.perf_counter()
        assert int(x.sum().compute()) == expected
        passes.append(time.perf_counter() - start)
    client.cancel(x)
    return {"pass_seconds": passes, "seconds": statistics.median(passes[early:])}


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=RESULTS, help="the folder for the JSON")
    parser.add_argument("--budget-gib", type=int, default=2)
    arguments = parser.parse_args()
    budget = arguments.budget_gib << 30
    fitting = {"fitting": (budget * 3 // 4, 64, 5, 40)}

    def over(early: int, counted: int) -> dict[str, tuple[int, int, int, int]]:
        kinds = {"random": 64, "compressible": 12}
        return {name: (2 * budget, bits, early, counted) for name, bits in kinds.items()}

    def by_dask_cuda() -> Any:
        pool = {"rmm_pool_size": 2 * budget, "rmm_allocator_external_lib_list": ["cupy"]}
        return dask_cuda.LocalCUDACluster(n_workers=1, device_memory_limit=budget, **pool, **QUIET)

    contenders: dict[str, tuple[Callable[[], Any], dict[str, tuple[int, int, int, int]]]] = {
        "plain": (lambda: distributed.LocalCluster(n_workers=1, **QUIET), fitting),
        "prefetch": (
            lambda: LocalCluster(1, device="gpu", budget=budget, **QUIET),
            fitting | over(3, 9),
        ),
        "dask_cuda": (by_dask_cuda, over(0, 3)),
    }
    results: Json = {"budget_bytes": budget}
    for name, (start, cases) in contenders.items():
        with start() as cluster, distributed.Client(cluster) as client:
            results[name] = {case: reductions(client, *how) for case, how in cases.items()}
        for case, it in results[name].items():
            print(
                name,
                case,
                it["seconds"],
                [round(1e3 * taken) for taken in it["pass_seconds"]],
                flush=True,
            )
        save(arguments.out, "python_dask", results)


if __name__ == "__main__":
    main()
