"""Arrays of any size, and views of them."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, NoReturn, cast

import numpy as np

from . import _foreign, _frameworks, _native
from ._dtypes import DType, Shape, ShapeLike, as_dtype, as_shape, for_codec
from ._pin import ACCESS, Pin
from ._runtime import Runtime, current

Tier = Literal["device", "host", "disk"]
Access = Literal["read", "write", "overwrite"]

# The most that is read between two looks for Ctrl-C.
_READ_BYTES = 256 << 20
_COPY, _EXPLICIT = _native.Site("copy"), _native.Site("data_prefetch")


class Array:
    """A row-major array that is on the GPU whenever a function needs it, and may be larger.

    It has no pointer and no arithmetic: pass it, or views of it, to a function under `prefetch`.
    Indexing gives a view, which moves only its own bytes. Make one with `asarray`, `zeros` or
    `load`.
    """

    __slots__ = (
        "__weakref__",
        "_buffer",
        "_dtype",
        "_nbytes",
        "_offset",
        "_runtime",
        "_shape",
        "_start",
    )

    _runtime: Runtime
    _buffer: _native.Buffer
    _offset: int
    _nbytes: int
    _shape: Shape
    _dtype: DType
    _start: int

    def __init__(self, *arguments: object) -> None:
        raise TypeError("make an Array with asarray(), zeros(), empty() or load()")

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """NumPy's type for its values. `bfloat16` and `float8` are those of `ml_dtypes`."""
        return self._dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        """The size of its values, uncompressed."""
        return self._nbytes

    @property
    def start(self) -> int:
        """The row at which it begins, in the array that it was sliced from."""
        return self._start

    @property
    def tier(self) -> Tier:
        """The farthest place that some of it would have to be loaded from."""
        return cast(Tier, self._buffer.tier(self._offset, self._nbytes))

    def numpy(self) -> np.ndarray[Any, Any]:
        """Copy its values to the host, after every queued write. Spilled ones stay spilled."""
        values = np.empty(self._shape, self._dtype)
        address, stream = values.ctypes.data, self._runtime.streams.own
        for at in range(0, self._nbytes, _READ_BYTES):
            size = min(_READ_BYTES, self._nbytes - at)
            self._buffer.read(self._offset + at, size, address + at, stream)
        return values

    def copy(self) -> Array:
        """Make an array of its own with the same values."""
        result = allocate(self._runtime, self._shape, self._dtype)
        result[...] = self
        return result

    def reshape(self, *shape: ShapeLike) -> Array:
        """Give a view of another shape, of which one length may be -1."""
        lengths: Any = shape[0] if len(shape) == 1 else shape
        found = np.broadcast_to(np.False_, self.size).reshape(lengths).shape
        return make(self._runtime, self._buffer, self._offset, found, self._dtype)

    def view(self, dtype: Any) -> Array:
        """Give a view of the same bytes as another type. The last axis changes to suit."""
        dtype, shape = as_dtype(dtype), self._shape
        if dtype.itemsize != self._dtype.itemsize:
            length, rest = divmod(math.prod(shape[-1:]) * self._dtype.itemsize, dtype.itemsize)
            # CUDA aligns a complex number to its whole size, and NumPy to half of that.
            alignment = dtype.itemsize if dtype.kind == "c" else dtype.alignment
            if rest or not shape or self._offset % alignment:
                raise ValueError(f"the last axis of {self!r} is not whole, aligned {dtype} values")
            shape = (*shape[:-1], length)
        return make(self._runtime, self._buffer, self._offset, shape, dtype)

    def with_halo(self, before: int, after: int | None = None) -> Halo:
        """Have `in_step` add so many rows to each end of its views, as far as there are any.

        `after` is the same as `before` unless it is given.
        """
        rows = [operator.index(before), operator.index(before if after is None else after)]
        if min(rows) < 0:
            raise ValueError(f"a halo cannot have {min(rows)} rows")
        return Halo(self, *rows)

    def data_prefetch(self, stream: Any = None, access: Access | None = None) -> Pin:
        """Bring it to the device in the order of `stream`, and hold it there.

        Args:
            stream: Any library's stream, or a raw handle. By default, the current one.
            access: What kernels do with it; see `prefetch`. Writes are kept in any case.

        Raises:
            OutOfMemoryError: It does not fit the budget beside what is pinned.
        """
        if access not in ACCESS:
            raise ValueError(f'access is "read", "write", "overwrite" or None, not {access!r}')
        runtime = self._runtime
        if stream is None:
            native = _frameworks.find(runtime, None).current_stream()
        else:
            native = runtime.streams.get(stream)
        uses = [(self._buffer, self._offset, self._nbytes, ACCESS[access])]
        pin = runtime.manager.call(_EXPLICIT, native, uses, operator.itemgetter(0))
        return Pin(runtime, pin, native, self._shape, self._dtype)

    def will_need(self) -> None:
        """Start to load what there is room for, and protect it until its next use."""
        self._buffer.hint(self._offset, self._nbytes, "will_need")

    def wont_need(self) -> None:
        """Make it the first to be evicted, and end `keep_resident`."""
        self._buffer.hint(self._offset, self._nbytes, "wont_need")

    def keep_resident(self) -> None:
        """Load it, and evict it only when a call has no other way to fit."""
        self._buffer.hint(self._offset, self._nbytes, "keep_resident")

    def discard(self) -> None:
        """Give up its values, which are unspecified until written, so that they are never moved."""
        self._buffer.hint(self._offset, self._nbytes, "discard")

    def move_to(self, tier: Tier) -> None:
        """Move it to `"device"`, `"host"` or `"disk"` now. It may move again."""
        self._buffer.move_to(self._offset, self._nbytes, tier)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("an array with no axes has no length")
        return self._shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, index: Any) -> Array:
        if type(index) is slice and self._shape:
            picked = range(self._shape[0])[index]
            if picked.step == 1:
                return rows_of(self, picked.start, len(picked))
        first, shape = _locate(self._shape, index if isinstance(index, tuple) else (index,))
        offset = self._offset + first * self._dtype.itemsize
        view = make(self._runtime, self._buffer, offset, shape, self._dtype)
        view._start = first and first // math.prod(self._shape[1:])
        return view

    def __setitem__(self, index: Any, values: Any) -> None:
        target = self[index]
        if isinstance(values, Array):
            # Where the two overlap, a piece could be overwritten before it is read.
            source: Any = values.copy() if values._buffer is self._buffer else values
        else:
            source = _foreign.read(self._runtime, values, self._dtype)
        if isinstance(source, np.ndarray):
            _write_from_host(target, np.broadcast_to(source, target.shape))
        elif (source.shape, source.dtype) == (target.shape, target.dtype):
            _write_from_device(target, source)
        else:
            raise ValueError(
                f"values on the device must have the target's shape and type, {target.shape} of "
                f"{target.dtype}, not {source.shape} of {source.dtype}"
            )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("an Array cannot become NumPy's without a copy")
        return np.asarray(self.numpy(), dtype)

    def __array_function__(
        self, function: Any, types: object, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        if function in (np.save, np.savez, np.savez_compressed, np.savetxt):
            # These empty their file before they ask for the values, which may be in that file.
            args = tuple(map(_on_host, args))
            kwargs = {name: _on_host(it) for name, it in kwargs.items()}
        return function._implementation(*args, **kwargs)

    def __array_ufunc__(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError(
            "an Array has no arithmetic; list this argument in @prefetch(...), or call numpy()"
        )

    def __eq__(self, other: object) -> bool:
        if other is not self and isinstance(other, Array | numbers.Number):
            raise TypeError("an Array's values are compared under @prefetch, or after numpy()")
        return NotImplemented

    __hash__ = object.__hash__

    def __bool__(self) -> NoReturn:
        raise TypeError("an Array has no truth value; test its size, or numpy()")

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.numpy(),)

    def __repr__(self) -> str:
        size = _native.format_size(self._nbytes)
        return f"<Array shape={self._shape} dtype={self._dtype} ({size})>"


class Halo(NamedTuple):
    """An array whose views in `in_step` have more rows at each end; see `Array.with_halo`."""

    array: Array
    before: int
    after: int


def _on_host(value: object) -> object:
    return value.numpy() if isinstance(value, Array) else value


def make(
    runtime: Runtime, buffer: _native.Buffer, offset: int, shape: Shape, dtype: DType
) -> Array:
    """Make an array of some bytes of `buffer`."""
    array = object.__new__(Array)
    array._runtime, array._buffer, array._offset = runtime, buffer, offset
    array._shape, array._dtype, array._start = shape, dtype, 0
    array._nbytes = math.prod(shape) * dtype.itemsize
    return array


def rows_of(array: Array, start: int, count: int) -> Array:
    """Make a view of some rows, which are there."""
    rest = array._shape[1:]
    offset = array._offset + start * math.prod(rest) * array._dtype.itemsize
    view = make(array._runtime, array._buffer, offset, (count, *rest), array._dtype)
    view._start = start
    return view


def allocate(runtime: Runtime, shape: ShapeLike, dtype: DType, is_zeroed: bool = False) -> Array:
    """Make an array of zeros, or of unspecified values."""
    shape = as_shape(shape, dtype)
    runtime.hooks.release_caches()
    size = math.prod(shape) * dtype.itemsize
    return make(
        runtime, runtime.manager.allocate(size, for_codec(dtype), is_zeroed), 0, shape, dtype
    )


def upload(runtime: Runtime, values: np.ndarray[Any, Any], dtype: DType) -> Array:
    """Copy host values. They start in host memory, and are loaded at once if there is room."""
    if values.dtype != dtype or not values.flags.c_contiguous:
        array = allocate(runtime, values.shape, dtype)
        _write_from_host(array, values)
        return array
    runtime.hooks.release_caches()
    buffer = runtime.manager.upload(values.ctypes.data, values.nbytes, for_codec(dtype))
    return make(runtime, buffer, 0, values.shape, dtype)


def _unpickle(values: np.ndarray[Any, Any]) -> Array:
    return upload(current(), values, values.dtype)


def _locate(shape: Shape, index: tuple[Any, ...]) -> tuple[int, Shape]:
    """Give the first value that `index` picks, and the shape of them all."""
    if any(it is Ellipsis for it in index):
        at = next(at for at, it in enumerate(index) if it is Ellipsis)
        index = (*index[:at], *[slice(None)] * (len(shape) - len(index) + 1), *index[at + 1 :])
    if len(index) > len(shape):
        raise IndexError(f"{len(index)} indices are too many for the shape {shape}")
    lengths: list[int] = []
    first, has_gaps = 0, False
    for axis, length in enumerate(shape):
        part = index[axis] if axis < len(index) else slice(None)
        picked = range(length)[part] if isinstance(part, slice) else _one(part, length)
        is_inner = math.prod(lengths) > 1
        has_gaps |= (len(picked) > 1 and picked.step != 1) or (is_inner and len(picked) < length)
        first = first * length + picked.start
        lengths += [len(picked)] if isinstance(part, slice) else []
    if 0 in lengths:
        return 0, tuple(lengths)
    if has_gaps:
        raise IndexError(
            "a view must be one run of values, such as some whole rows; take steps and columns "
            "inside the function, or after numpy()"
        )
    return first, tuple(lengths)


def _one(index: Any, length: int) -> range:
    if isinstance(index, bool | np.bool_) or np.ndim(index) or not hasattr(index, "__index__"):
        raise TypeError(f"an index is an integer, a slice or ..., not {type(index).__name__}")
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of bounds of an axis of {length}")
    return range(index % length, index % length + 1)


def piece_bytes(target: Array) -> int:
    """Give the most that a copy pins at once: all of it, or a power of two, for whole pages."""
    budget = target._runtime.budget
    if target.nbytes <= budget // 4:
        return max(target.nbytes, 1)
    return 1 << min(max(budget // 16, 1), 256 << 20).bit_length() - 1


def _write_from_host(target: Array, values: np.ndarray[Any, Any]) -> None:
    runtime, stream = target._runtime, target._runtime.streams.own
    most = piece_bytes(target)
    if target.nbytes > most and target.size > 1:
        rows = most * len(target) // target.nbytes
        for start in range(0, len(target), max(rows, 1)):
            index = slice(start, start + rows) if rows else start
            _write_from_host(target[index], values[index, ...])
    elif target.nbytes:
        piece = np.ascontiguousarray(values, target.dtype)
        runtime.manager.call(
            _COPY,
            stream,
            [(target._buffer, target._offset, target.nbytes, ACCESS["overwrite"])],
            lambda pins: stream.copy(pins[0].address, piece.ctypes.data, piece.nbytes, True),
        )
        # If the values are in pinned memory, the copy has only been queued.
        stream.synchronize()


def _write_from_device(target: Array, source: Array | _foreign.OnDevice) -> None:
    runtime, stream = target._runtime, target._runtime.streams.own

    def copy(at: int, size: int) -> None:
        def queue(pins: list[_native.Pin]) -> None:
            start = pins[1].address if isinstance(source, Array) else source.address + at
            stream.copy(pins[0].address, start, size, False)

        uses = [(target._buffer, target._offset + at, size, ACCESS["overwrite"])]
        if isinstance(source, Array):
            uses.append((source._buffer, source._offset + at, size, ACCESS[None]))
        runtime.manager.call(_COPY, stream, uses, queue)

    most = piece_bytes(target)
    try:
        for at in range(0, target.nbytes, most):
            copy(at, min(most, target.nbytes - at))
    finally:
        if not isinstance(source, Array):
            # Its owner may free or change it as soon as this returns.
            stream.synchronize()
