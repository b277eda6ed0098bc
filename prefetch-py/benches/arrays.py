"""Time a CuPy scan past the budget, the decorator, and the histogram of ragged events."""

import argparse
import contextlib
import io
import os
import runpy
import statistics
import sys
import tempfile
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cupy
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import RESULTS, Json, Link, save, seconds

import cuda_prefetch as pf

BUDGET, RATIO = 4 << 30, 1.5
EARLY_PASSES, PASSES = 3, 9


@pf.prefetch("words", to="cupy")
def add_up(words: Any, total: Any) -> None:
    """Add the words to the total."""
    total += words.sum()


def scan(bits: int, link: Link, rows: int | None) -> Json:
    """Sum 64-bit words, of which so many bits are random."""
    pf.configure(budget=BUDGET)
    values = cupy.random.default_rng(bits).integers(0, 1 << 32, int(BUDGET * RATIO) // 4, "uint32")
    values = values.view("uint64")
    values >>= 64 - bits
    expected, words = int(values.sum()), pf.asarray(values)

    def one_pass() -> None:
        total = cupy.zeros((), "uint64")
        for (view,) in pf.in_step(words, rows=rows):
            add_up(view, total)
        assert int(total) == expected

    link.sample()
    passes = [seconds(one_pass) for _ in range(EARLY_PASSES + PASSES)]
    link.sample()
    return {
        "pass_seconds": passes,
        "seconds": statistics.median(passes[EARLY_PASSES:]),
        "floor_seconds": BUDGET * (RATIO - 1) / link.rate,
        "resident_seconds": min(seconds(values.sum) for _ in range(3)),
        "peak_bytes": pf.stats().pool_peak_used_bytes,
    }


def decorator(to: Any) -> float:
    """Give the seconds that it adds to a call with three resident arrays."""

    def nothing(a: object, b: object, c: object) -> None:
        pass

    def per_call(function: Any) -> float:
        batches = timeit.repeat(lambda: function(*arrays), number=200, repeat=41)
        return statistics.median(batches) / 200

    arrays = [pf.zeros(1 << 20, "float32") for _ in range(3)]
    return per_call(pf.prefetch("a", "b", "c", to=to)(nothing)) - per_call(nothing)


def histogram(folder: Path) -> Json:
    """Run the example on 4 GiB of events, under a budget of 1 GiB."""

    def write(seed: int) -> Any:
        random = np.random.default_rng(seed)
        counts = random.integers(0, 9, (64 << 20) // 20, "int32")
        offsets = np.concatenate([[0], counts.cumsum()]).astype("int32")
        values = random.integers(0, 800, offsets[-1], "int16").astype("float32") / 4
        table = pa.table({"jet_pt": pa.ListArray.from_arrays(offsets, values)})
        pq.write_table(table, folder / f"{seed}.parquet")
        return np.histogram(values[offsets[:-1][counts >= 2]], 25, (0, 200))[0]

    with ThreadPoolExecutor() as pool:
        expected = np.sum(list(pool.map(write, range(64))), axis=0)

    def example() -> None:
        sys.argv[1:] = [str(folder)]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            runpy.run_path(str(Path(__file__).parents[1] / "examples" / "histogram.py"))
        assert printed.getvalue().split() == list(map(str, expected))

    results: Json = {}
    for decode in ("gpu", "auto"):
        os.environ["PREFETCH_DECODE"] = decode
        pf.configure(budget=1 << 30)
        passes, peak = [seconds(example) for _ in range(2)], pf.stats().pool_peak_used_bytes
        events = pf.scan(folder)
        results["rows"] = sum(map(len, events))
        decoded = {"gpu": events.gpu_decoded_bytes, "cpu": events.cpu_decoded_bytes}
        results[decode] = {"pass_seconds": passes, "peak_bytes": peak, "decoded_bytes": decoded}
    return results


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=RESULTS, help="the folder for the JSON")
    parser.add_argument("--rows", type=int, help="in a step of the scan, in place of the default")
    arguments, link = parser.parse_args(), Link()
    pf.configure(device="gpu")
    results: Json = {"decorator_seconds": {to: decorator(to) for to in ("cupy", "torch", "numba")}}
    results["random"] = scan(64, link, arguments.rows)
    results["compressible"] = scan(12, link, arguments.rows)
    print(results, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        results["histogram"] = histogram(Path(folder))
    print(results["histogram"])
    save(arguments.out, "python_arrays", results | {"link_rate": link.rate})


if __name__ == "__main__":
    main()
