"""Arrays that are backed by files."""

from __future__ import annotations

import json
import math
import operator
import os
import pathlib
from typing import Any

import numpy as np

from ._array import Array, make, upload
from ._dtypes import ShapeLike, as_dtype, as_shape, for_codec
from ._runtime import Path, current

# The limit of the safetensors format.
_MOST_HEADER_BYTES = 100_000_000
_SAFETENSORS_TYPES = {
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "BOOL": "bool",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
}


def fromfile(
    path: Path,
    dtype: Any,
    shape: ShapeLike | None = None,
    *,
    offset: int = 0,
    name: str | None = None,
) -> Array:
    """Give a file's raw values as an array, which is read only as it is needed.

    It may be larger than host memory, and never goes to the spill file. Writes go to a private
    copy. Having to read the file after it has changed is an error.

    Args:
        path: The file.
        dtype: The type of its values, which are in this machine's byte order.
        shape: Their shape. By default they are one axis, to the end of the file.
        offset: The bytes that come before them.
        name: What errors, traces and reports call it. By default, the file's name.
    """
    runtime, dtype, offset = current(), as_dtype(dtype), operator.index(offset)
    rest = os.path.getsize(path) - offset
    # Rounding up makes an error of a last value that is cut short.
    shape = as_shape(-(-max(rest, 0) // dtype.itemsize) if shape is None else shape, dtype)
    size = math.prod(shape) * dtype.itemsize
    if offset < 0 or size > rest:
        raise ValueError(
            f"{path} has {max(rest, 0)} bytes from byte {offset}, but {shape} values of "
            f"{dtype} need {size}; it may be cut short"
        )
    runtime.hooks.release_caches()
    buffer = runtime.manager.map_file(path, offset, size, for_codec(dtype))
    if name is None:
        name = os.fsencode(os.path.basename(path)).decode(errors="replace")
    buffer.set_name(name)
    return make(runtime, buffer, 0, shape, dtype)


def load(path: Path) -> Array:
    """Give a `.npy` file as an array; see `fromfile`.

    A file in Fortran's order, or in the other byte order, is copied instead.
    """
    with open(path, "rb") as file:
        if file.read(6) != np.lib.format.MAGIC_PREFIX:
            raise ValueError(
                f"{path} is not a .npy file; see load_safetensors(), scan() and fromfile()"
            )
    try:
        mapped = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise ValueError(f"{path} is cut short, or holds no plain values: {error}") from error
    if mapped.dtype.kind == "V" and not mapped.dtype.names:
        raise TypeError(
            f"{path} does not name its type, as when NumPy saves bfloat16; give it to "
            f"fromfile(path, dtype, {mapped.shape}, offset={mapped.offset})"
        )
    dtype = as_dtype(mapped.dtype)
    if not mapped.flags.c_contiguous or mapped.dtype != dtype:
        return upload(current(), mapped, dtype)
    return fromfile(path, dtype, mapped.shape, offset=mapped.offset)


def load_safetensors(path: Path) -> dict[str, Array]:
    """Give each tensor of a checkpoint as an array; see `fromfile`.

    Args:
        path: A `.safetensors` file, the `.index.json` of several, or a folder that has either.
    """
    arrays: dict[str, Array] = {}
    for file in _shards(pathlib.Path(path)):
        for name, (dtype, shape, offset) in _read_header(file).items():
            if name in arrays:
                raise ValueError(f"{name!r} is in several files of {path}; name the one to read")
            arrays[name] = fromfile(file, dtype, shape, offset=offset, name=name)
    return arrays


def _shards(path: pathlib.Path) -> list[pathlib.Path]:
    if path.is_dir():
        indexes = sorted(path.glob("[!.]*.safetensors.index.json"))
        if len(indexes) > 1:
            raise ValueError(f"{path} has several checkpoints; name the .index.json of one")
        files = sorted(path.glob("[!.]*.safetensors"))
        if not indexes and not files:
            raise FileNotFoundError(f"{path} has no .safetensors file")
        return _shards(indexes[0]) if indexes else files
    if path.suffix != ".json":
        return [path]
    try:
        return [
            path.parent / it
            for it in sorted({*json.loads(path.read_bytes())["weight_map"].values()})
        ]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not the index of a checkpoint ({error!r})") from error


def _read_header(path: pathlib.Path) -> dict[str, tuple[str, list[int], int]]:
    """Give the type, the shape and the offset in the file of each tensor."""
    with path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
        text = file.read(size) if size <= _MOST_HEADER_BYTES else b""
    tensors = {}
    try:
        for name, entry in json.loads(text).items():
            if name != "__metadata__":
                dtype, shape = _SAFETENSORS_TYPES[entry["dtype"]], entry["shape"]
                start, end = entry["data_offsets"]
                if start < 0 or end - start != math.prod(shape) * np.dtype(dtype).itemsize:
                    raise ValueError(f"the bytes of {name} are not those of its shape")
                tensors[name] = dtype, shape, 8 + size + start
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(
            f"{path} is not a safetensors file, is damaged or has an unknown type ({error!r}); "
            "if it came from Git, it may be only a pointer of Git LFS"
        ) from error
    return tensors
