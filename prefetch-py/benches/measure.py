"""What the benchmarks share."""

import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy
import cupyx

Json = dict[str, Any]
RESULTS = Path(__file__).parents[2] / "benches" / "results"


def seconds(work: Callable[[], object]) -> float:
    """Time some work and all that it has queued on the GPU, loads for the next pass included."""
    cupy.cuda.runtime.deviceSynchronize()
    start = time.perf_counter()
    work()
    cupy.cuda.runtime.deviceSynchronize()
    return time.perf_counter() - start


class Link:
    """Samples the rate of plain pinned copies to the device."""

    def __init__(self) -> None:
        self._host = cupyx.zeros_pinned(256 << 20, "uint8")
        self._device = cupy.empty(256 << 20, "uint8")
        self._rates: list[float] = []

    def sample(self) -> None:
        """Time 1 GiB."""
        taken = seconds(lambda: [self._device.set(self._host) for _ in range(4)])
        self._rates.append(4 * self._host.nbytes / taken)

    @property
    def rate(self) -> float:
        """The median, in bytes a second."""
        return statistics.median(self._rates)


def save(folder: Path, name: str, results: Json) -> None:
    """Write a benchmark's JSON."""
    (folder / f"{name}.json").write_text(json.dumps(results) + "\n")
