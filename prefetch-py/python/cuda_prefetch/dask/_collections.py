"""Dask's collections on the workers' GPUs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any

import dask
import dask.array
import dask.bag
import distributed
import numpy as np

from .._batch import Batch
from .._runtime import Path, current
from .._scan import Scan, describe
from ._stored import as_ordinary


def to_device(array: Any) -> Any:
    """Move a Dask array's chunks to the GPUs of the current client's workers, as CuPy arrays."""
    if not isinstance(array, dask.array.Array):
        raise TypeError(f"to_device() takes a Dask array, not {type(array).__name__}")
    is_simulated = distributed.get_client().submit(_is_simulated, pure=False).result()
    meta = np.empty((0,) * array.ndim, array.dtype)
    if not is_simulated:
        import cupy

        meta = cupy.empty(meta.shape, meta.dtype)
    return array.map_blocks(_to_device, meta=meta, token="to_device")


def to_host(array: Any) -> Any:
    """Move a Dask array's chunks to host memory, as NumPy arrays."""
    return array.map_blocks(
        _to_host, meta=np.empty((0,) * array.ndim, array.dtype), token="to_host"
    )


def map_batches(
    function: Callable[[Batch], Any],
    source: Path | Iterable[Path],
    columns: Iterable[str] | None = None,
    *,
    npartitions: int | None = None,
    **options: Any,
) -> Any:
    """Split a scan by row groups among the workers, and give a Dask bag of a result for each batch.

    Args:
        function: What to run on each `Batch`, on the worker that has decoded it.
        source: As for `scan`. Every worker must be able to read it.
        columns: As for `scan`.
        npartitions: The number of tasks. By default there are two for each worker.
        options: The other options of `scan`.
    """
    paths, described = describe(source, columns, **options)
    paths = [it if "://" in it else os.path.abspath(it) for it in paths]
    count = (
        2 * max(len(distributed.get_client().nthreads()), 1) if npartitions is None else npartitions
    )
    if count < 1:
        raise ValueError(f"a scan cannot be split into {count} partitions")

    def map_batches(index: int) -> list[Any]:
        return list(map(function, Scan(paths, described | {"share": (index, count)})))

    return dask.bag.from_delayed([dask.delayed(map_batches)(index) for index in range(count)])


def _is_simulated() -> bool:
    return current().device.is_simulated


def _to_device(chunk: Any) -> Any:
    if np.ma.is_masked(chunk):
        raise ValueError("the array has masked values; fill them first")
    return as_ordinary(chunk, _is_simulated())


def _to_host(chunk: Any) -> Any:
    return chunk.get() if hasattr(chunk, "get") else chunk
