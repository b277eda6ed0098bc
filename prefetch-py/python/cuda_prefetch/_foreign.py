"""Reads the arrays of other libraries, on the host or on the device."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _native
from ._dtypes import FROM_DLPACK, DType, Shape, as_dtype
from ._frameworks import host_bytes
from ._pin import CPU, CUDA
from ._runtime import Runtime

# DLPack's numbers for pinned host memory and for managed memory.
_PINNED, _MANAGED = 3, 13


@dataclass(frozen=True)
class OnDevice:
    """Row-major values, which are ready in the order of the runtime's own stream."""

    address: int
    shape: Shape
    dtype: DType
    owner: object


def read(runtime: Runtime, values: Any, dtype: DType | None) -> np.ndarray[Any, Any] | OnDevice:
    """Find the values of any array, with no copy where that can be.

    `dtype` is only for Python's own numbers, which have none.
    """
    if isinstance(values, OnDevice):
        return values
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError("the array has masked values; fill them first")
    if isinstance(values, np.ndarray | np.generic):
        return np.asarray(values)
    # NumPy would make numbers of a column's nulls. A table is left to it.
    if is_arrow(values) and not hasattr(values, "columns"):
        chunks = arrow_chunks(values)
        return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)
    if hasattr(values, "__dlpack_device__") and not is_arrow(values):
        return _from_dlpack(runtime, values.detach() if hasattr(values, "detach") else values)
    if hasattr(values, "__cuda_array_interface__"):
        return _from_interface(runtime, values)
    if values is None or isinstance(values, str | bytes):
        raise TypeError(f"an array cannot be made of {type(values).__name__}")
    return np.asarray(values, dtype)


def is_arrow(values: Any) -> bool:
    """Whether these are Arrow's values on the host, and not also NumPy's, as pandas's may be."""
    exports = hasattr(values, "__arrow_c_array__") or hasattr(values, "__arrow_c_stream__")
    return exports and not isinstance(getattr(values, "dtype", None), np.dtype)


def arrow_chunks(values: Any) -> list[np.ndarray[Any, Any]]:
    """Give Arrow's values as at least one array. Lists of a fixed size are a further axis."""
    import pyarrow as pa

    def convert(chunk: Any) -> np.ndarray[Any, Any]:
        if chunk.null_count:
            raise ValueError(f"the Arrow array has {chunk.null_count} nulls; fill or drop them")
        if pa.types.is_fixed_size_list(chunk.type):
            items = convert(chunk.flatten())
            return items.reshape(len(chunk), chunk.type.list_size, *items.shape[1:])
        if not pa.types.is_primitive(chunk.type):
            raise TypeError(
                f"an array cannot hold Arrow's {chunk.type}; pass one column of numbers, or the "
                "offsets and the values of a list apart"
            )
        return np.asarray(chunk.to_numpy(zero_copy_only=False))

    if hasattr(values, "__arrow_c_array__"):
        return [convert(pa.array(values))]
    column = pa.chunked_array(values)
    return [convert(chunk) for chunk in column.chunks or [pa.array([], column.type)]]


def _from_dlpack(runtime: Runtime, values: Any) -> np.ndarray[Any, Any] | OnDevice:
    kind, ordinal = values.__dlpack_device__()
    if kind not in (CPU, _PINNED):
        _check_device(runtime, ordinal if kind in (CUDA, _MANAGED) else None)
    # A view that only notes that it is conjugated has other bytes than its values.
    values = values.resolve_conj().resolve_neg() if hasattr(values, "resolve_conj") else values
    stream = {} if kind in (CPU, _PINNED) else {"stream": runtime.streams.own.handle}
    capsule = values.__dlpack__(**stream)
    tensor = _native.describe_dlpack(capsule)
    if (dtype := FROM_DLPACK.get(tensor["element"])) is None:
        raise TypeError(f"an array cannot hold {getattr(values, 'dtype', 'this type')}")
    shape = tuple(tensor["shape"])
    strides = tensor["strides"] and [step * dtype.itemsize for step in tensor["strides"]]
    if not _is_row_major(shape, strides, dtype):
        return _from_dlpack(runtime, _row_major(values))
    if stream:
        return OnDevice(tensor["address"], shape, dtype, capsule)
    size = math.prod(shape) * dtype.itemsize
    return host_bytes(tensor["address"], size, capsule).view(dtype).reshape(shape)


def _from_interface(runtime: Runtime, values: Any) -> OnDevice:
    interface = values.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise ValueError("the array has masked values; fill them first")
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    if dtype.kind == "V":
        is_record = any(name for name, *_ in interface.get("descr", []))
        dtype = np.dtype(interface["descr"]) if is_record else getattr(values, "dtype", dtype)
    if not _is_row_major(shape, interface.get("strides"), dtype):
        return _from_interface(runtime, _row_major(values))
    # A producer that names no stream has often used the default one all the same.
    runtime.streams.own.follow(runtime.streams.handle(interface.get("stream") or 0))
    return OnDevice(interface["data"][0], shape, as_dtype(dtype), values)


def _check_device(runtime: Runtime, ordinal: int | None) -> None:
    ours = runtime.device
    if ours.is_simulated or ordinal != ours.ordinal:
        theirs = "a device that is not CUDA's" if ordinal is None else f"GPU {ordinal}"
        here = "the simulator" if ours.is_simulated else f"GPU {ours.ordinal}"
        raise ValueError(f"the array is on {theirs}, but this process uses {here}; copy it first")


def _is_row_major(shape: Shape, strides: Any, dtype: DType) -> bool:
    # An axis of one step is never stepped along, so producers give it any stride.
    dense = (math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))
    steps = zip(shape, strides or (), dense, strict=False)
    return 0 in shape or all(length == 1 or given == wanted for length, given, wanted in steps)


def _row_major(values: Any) -> Any:
    if hasattr(values, "contiguous"):
        return values.contiguous()
    if hasattr(values, "flags") and hasattr(values, "copy"):
        return values.copy(order="C")
    raise ValueError("the array is not contiguous in row-major order; make it so first")
