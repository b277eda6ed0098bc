"""Streams Parquet and Arrow files to the device."""

from __future__ import annotations

import math
import numbers
import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from . import _native
from ._batch import Batch
from ._runtime import Path, Size, current, size_in_bytes


class Scan:
    """Files whose metadata has been read, from `scan`. Each loop over it reads them again."""

    def __init__(self, paths: list[str], options: dict[str, Any]) -> None:
        if (size := options["batch_bytes"]) is not None:
            # Not in `describe`, which may run on a client that has no GPU.
            options = options | {
                "batch_bytes": size_in_bytes("batch_bytes", size, current().budget)
            }
        self._scan = _native.Scan(paths, options)

    @property
    def schema(self) -> dict[str, str]:
        """The name of each column, and its type as Arrow writes it."""
        return dict(self._scan.columns())

    @property
    def rows(self) -> int | None:
        """The rows that it will yield. Parquet declares those, and Arrow IPC does not."""
        return self._scan.rows()

    @property
    def gpu_decoded_bytes(self) -> int:
        """What the GPU has decoded so far."""
        return self._scan.decoded_bytes()[0]

    @property
    def cpu_decoded_bytes(self) -> int:
        """What the CPU has decoded so far."""
        return self._scan.decoded_bytes()[1]

    def __iter__(self) -> Iterator[Batch]:
        runtime = current()
        runtime.hooks.release_caches()
        batches = self._scan.batches(runtime.manager)
        runtime.scans.add(batches)
        try:
            while (batch := batches.next()) is not None:
                yield Batch(runtime, batch)
                runtime.hooks.release_caches()
        finally:
            batches.close()
            runtime.scans.discard(batches)

    def __repr__(self) -> str:
        return f"<Scan rows={self.rows} columns={list(self.schema)}>"


def scan(
    source: Path | Iterable[Path],
    columns: Iterable[str] | None = None,
    *,
    prune: Mapping[str, tuple[float | None, float | None]] | None = None,
    in_order: bool = False,
    batch_bytes: Size | None = None,
    threads: int | None = None,
    decode: Literal["auto", "cpu", "gpu"] | None = None,
) -> Scan:
    """Stream Parquet or Arrow IPC of any size to the GPU, in batches that are loaded ahead.

    Args:
        source: A file, a folder or a URL, or several.
        columns: The columns to read. By default, all.
        prune: The least and the most that some columns' values may be, or `None` for no bound. Row
            groups that are ruled out are skipped. The others are read whole, and need a filter.
        in_order: Whether rows come in the order of the files. It is faster without.
        batch_bytes: The most decoded bytes in a batch, where the budget allows so many.
        threads: The threads that read and decode. By default there is one for each core.
        decode: Where Parquet is decoded. By default that is `PREFETCH_DECODE`, or `"auto"`: on the
            GPU where that is faster.

    Raises:
        OSError: A file cannot be read.
        ValueError: A file is damaged or of another format, or a column is missing.
    """
    return Scan(*describe(source, columns, prune, in_order, batch_bytes, threads, decode))


def describe(
    source: Path | Iterable[Path],
    columns: Iterable[str] | None = None,
    prune: Mapping[str, tuple[float | None, float | None]] | None = None,
    in_order: bool = False,
    batch_bytes: Size | None = None,
    threads: int | None = None,
    decode: str | None = None,
) -> tuple[list[str], dict[str, Any]]:
    """Check the arguments of `scan`, and give those of `Scan`."""
    paths = [source] if isinstance(source, str | os.PathLike) else list(source)
    names = [columns] if isinstance(columns, str) else None if columns is None else list(columns)
    if not paths or names == []:
        raise ValueError("a scan needs at least one file and one column")
    if threads is not None and operator.index(threads) < 1:
        raise ValueError(f"a scan cannot have {threads} threads")
    bounds = [(name, *_bounds(name, pair)) for name, pair in (prune or {}).items()]
    options = {"columns": names or [], "prune": bounds, "in_order": in_order, "share": None}
    options |= {"batch_bytes": batch_bytes, "threads": threads, "decode": decode}
    return [os.fspath(path) for path in paths], options


def _bounds(name: str, pair: Any) -> tuple[float, float]:
    ends: list[Any] = list(pair) if isinstance(pair, Iterable) else []
    if len(ends) != 2 or not all(isinstance(it, numbers.Number | None) for it in ends):
        raise TypeError(
            f"the bounds of {name!r} are a pair of numbers or None, not {pair!r}; dates count in "
            "days from 1970, and times in their column's unit"
        )
    least, most = ends
    return -math.inf if least is None else least, math.inf if most is None else most
