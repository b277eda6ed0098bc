"""Makes arrays."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from . import _foreign, _native
from ._array import Array, allocate, upload
from ._batch import Batch
from ._dtypes import DType, ShapeLike, as_dtype
from ._files import load
from ._runtime import Runtime, current


def asarray(values: Any, dtype: Any = None, *, name: str | None = None) -> Array:
    """Copy values into an array, which may be larger than the GPU.

    Args:
        values: A NumPy array or what makes one; an array of CuPy, PyTorch, Numba or any library
            with DLPack or `__cuda_array_interface__`; an Arrow array or chunked array with no
            nulls; or the path of a `.npy` file, as for `load`. An `Array` is returned as it is.
        dtype: A type to convert host values to.
        name: What errors, traces and reports call it.

    Raises:
        OutOfMemoryError: It does not fit the device, host memory and the disk together.
    """
    runtime, wanted = current(), None if dtype is None else as_dtype(dtype)
    if isinstance(values, str | os.PathLike):
        values = load(values)
    array = values if isinstance(values, Array) else _copy(runtime, values, wanted)
    if wanted is not None and wanted != array.dtype:
        raise TypeError(
            f"only host values are converted, and these are {array.dtype}, not {wanted}; convert "
            "them with their own library, or in a function under @prefetch"
        )
    return _named(array, name)


def zeros(shape: ShapeLike, dtype: Any = "float64", *, name: str | None = None) -> Array:
    """Make an array of zeros. `name` is what errors, traces and reports call it."""
    return _named(allocate(current(), shape, as_dtype(dtype), is_zeroed=True), name)


def empty(shape: ShapeLike, dtype: Any = "float64", *, name: str | None = None) -> Array:
    """Make an array of unspecified values. `name` is what errors, traces and reports call it."""
    return _named(allocate(current(), shape, as_dtype(dtype)), name)


def full(shape: ShapeLike, value: Any, dtype: Any = None, *, name: str | None = None) -> Array:
    """Make an array that has `value` everywhere, by default in NumPy's type for that."""
    array = empty(shape, np.asarray(value).dtype if dtype is None else dtype, name=name)
    array[...] = value
    return array


def _copy(runtime: Runtime, values: Any, dtype: DType | None) -> Array:
    if _foreign.is_arrow(values):
        return _concatenate(runtime, _foreign.arrow_chunks(values), dtype)
    if hasattr(values, "__arrow_c_device_array__"):
        runtime.hooks.release_caches()
        capsules = values.__arrow_c_device_array__()
        column = Batch(runtime, _native.Batch.from_capsules(runtime.manager, capsules))[""]
        if not isinstance(column, Array):
            raise TypeError("an array holds one column of numbers, and not lists or structs")
        return column
    source = _foreign.read(runtime, values, dtype)
    if isinstance(source, np.ndarray):
        return _concatenate(runtime, [source], dtype)
    array = allocate(runtime, source.shape, source.dtype)
    array[...] = source
    return array


def _concatenate(
    runtime: Runtime, chunks: list[np.ndarray[Any, Any]], dtype: DType | None
) -> Array:
    dtype = as_dtype(chunks[0].dtype) if dtype is None else dtype
    if len(chunks) == 1:
        return upload(runtime, chunks[0], dtype)
    array, start = allocate(runtime, (sum(map(len, chunks)), *chunks[0].shape[1:]), dtype), 0
    for chunk in chunks:
        array[start : start + len(chunk)] = chunk
        start += len(chunk)
    return array


def _named(array: Array, name: str | None) -> Array:
    if name is not None:
        array._buffer.set_name(name)
    return array
