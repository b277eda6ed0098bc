"""The types of values, as NumPy, DLPack and the codec name them."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Iterable
from typing import Any, SupportsIndex

import ml_dtypes
import numpy as np

DType = np.dtype[Any]
Shape = tuple[int, ...]
ShapeLike = SupportsIndex | Iterable[SupportsIndex]

BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)

# DLPack's code and bits for each type that it has.
DLPACK: dict[DType, tuple[int, int]] = {
    np.dtype(name): (code, 8 * np.dtype(name).itemsize)
    for code, names in {
        0: ["int8", "int16", "int32", "int64"],
        1: ["uint8", "uint16", "uint32", "uint64"],
        2: ["float16", "float32", "float64"],
        4: ["bfloat16"],
        5: ["complex64", "complex128"],
        6: ["bool"],
        10: ["float8_e4m3fn"],
        12: ["float8_e5m2"],
    }.items()
    for name in names
}
FROM_DLPACK = {element: dtype for dtype, element in DLPACK.items()}


def as_dtype(dtype: Any) -> DType:
    """Read a type of NumPy's, CuPy's or PyTorch's, or its name."""
    torch = sys.modules.get("torch")
    if torch and isinstance(dtype, torch.dtype):
        dtype = str(dtype).removeprefix("torch.")
    found: DType = np.dtype(dtype)
    if found in DLPACK:
        return found
    found = found.newbyteorder("=")
    is_record = found.names is not None and found.itemsize > 0 and not found.hasobject
    if found in DLPACK or found.kind in "mM" or is_record:
        return found
    raise TypeError(
        f"an array cannot hold {found}; it holds Booleans, numbers, times, or records of those"
    )


def as_shape(shape: ShapeLike, dtype: DType) -> Shape:
    """Read a length or several."""
    lengths = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    if min(lengths, default=0) < 0:
        raise ValueError(f"the shape {lengths} has a negative length")
    if math.prod(max(length, 1) for length in lengths) * dtype.itemsize > sys.maxsize:
        raise ValueError(f"{lengths} values of {dtype} are more than can be addressed")
    return lengths


def for_codec(dtype: DType) -> tuple[int, bool]:
    """Give the width of the values that the codec is to see, and whether they are floats."""
    if dtype.kind == "c":
        return dtype.itemsize // 2, True
    return dtype.itemsize, dtype.kind == "f" or dtype == BFLOAT16
