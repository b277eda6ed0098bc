"""Arrow's columns on the device, as arrays."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _native
from ._array import Array, make, upload
from ._runtime import Runtime

if TYPE_CHECKING:
    from ._native import Layout

# NumPy's type for the start of each of Arrow's format strings. Dates and times are their counts.
_NUMBERS = {
    **dict(zip("csil", ["i1", "i2", "i4", "i8"], strict=True)),
    **dict(zip("CSIL", ["u1", "u2", "u4", "u8"], strict=True)),
    **dict(zip("efg", ["f2", "f4", "f8"], strict=True)),
    **dict.fromkeys(["tdD", "tts", "ttm"], "i4"),
    **dict.fromkeys(["tdm", "ttu", "ttn", "ts", "tD"], "i8"),
}
_OFFSETS = {**dict.fromkeys(["u", "z", "+l", "+m"], "i4"), **dict.fromkeys(["U", "Z", "+L"], "i8")}


class Ragged(NamedTuple):
    """Lists or strings: row `i` is `values[offsets[i]:offsets[i + 1]]`. Strings are bytes."""

    offsets: Any
    values: Any


class Nullable(NamedTuple):
    """Values, of which row `i` is null if bit `i % 8` of `validity[i // 8]` is 0.

    The value under a null is unspecified. With no nulls, `validity` is `None`.
    """

    values: Any
    validity: Any


class Dictionary(NamedTuple):
    """Row `i` is row `indices[i]` of `values`. Each batch has its own values."""

    indices: Any
    values: Any


class Batch:
    """Some rows of a scan, on the device. One that is kept is spilled like any array.

    `batch[name]` is an `Array` for numbers, a `Ragged` for lists and strings, a `dict` for a
    struct, or a `Dictionary`. Those nest, and a function under `prefetch` takes any of them. Dates,
    times and decimals are the integers that Arrow stores, and 128-bit decimals two for each row.
    """

    def __init__(self, runtime: Runtime, batch: _native.Batch) -> None:
        self._runtime, self._batch = runtime, batch
        self._columns = {name: index for index, name in enumerate(batch.names())}
        self._layouts: dict[str, Layout] = {}

    @property
    def columns(self) -> list[str]:
        """The names of its columns."""
        return list(self._columns)

    def keys(self) -> list[str]:
        """Give the names of its columns, so that `dict(batch)` and `f(**batch)` work."""
        return self.columns

    def nullable(self, name: str) -> Nullable:
        """Give a column that may have nulls, with a `Nullable` round each of its levels."""

        def convert(layout: Layout) -> Nullable:
            validity = layout["validity"] if layout["null_count"] else None
            size = (layout["rows"] + 7) // 8
            bits = None if validity is None else self._array(validity, "u1", 0, size)
            return Nullable(self._values(layout, convert), bits)

        return convert(self._layout(name))

    def to_arrow(self) -> Any:
        """Copy it to the host, as a `pyarrow.RecordBatch`."""
        import pyarrow

        capsules = self._batch.host_capsules(self._runtime.manager)
        return pyarrow.record_batch(SimpleNamespace(__arrow_c_array__=lambda _=None: capsules))

    def __arrow_c_device_array__(self, requested_schema: Any = None, **options: Any) -> Any:
        """Share it with no copy. It stays pinned until the consumer releases it."""
        if unknown := [name for name, value in options.items() if value is not None]:
            raise NotImplementedError(f"the options {unknown} are not supported")
        return self._batch.device_capsules(self._runtime.manager)

    def __getitem__(self, name: str) -> Any:
        def convert(layout: Layout) -> Any:
            if layout["null_count"]:
                raise ValueError(
                    f"the column {name!r} has nulls; batch.nullable({name!r}) gives its validity"
                )
            return self._values(layout, convert)

        return convert(self._layout(name))

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __len__(self) -> int:
        """Give the number of rows."""
        return len(self._batch)

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} rows: {', '.join(self._columns)}>"

    def _layout(self, name: str) -> Layout:
        if name not in self._columns:
            raise KeyError(f"the batch has no column {name!r}; it has {self.columns[:20]}")
        if name not in self._layouts:
            self._layouts[name] = self._batch.layout(self._columns[name])
        return self._layouts[name]

    def _values(self, layout: Layout, convert: Callable[[Layout], Any]) -> Any:
        form, rows, first = layout["format"], layout["rows"], layout["offset"]
        buffers, children = layout["buffers"], layout["children"]
        if number := _NUMBERS.get(form) or _NUMBERS.get(form[:2]):
            values = self._array(buffers[0], number, first, rows)
            return Dictionary(values, convert(children[0])) if children else values
        if form == "b":
            # No framework has an array of bits, so they are widened on the host.
            bits = self._array(buffers[0], "u1", 0, (first + rows + 7) // 8).numpy()
            flags = np.unpackbits(bits, bitorder="little")[first : first + rows].view(bool)
            return upload(self._runtime, flags, flags.dtype)
        if form.startswith("d:"):
            width = int([*form.split(","), "128"][2]) // 8
            words = max(width // 8, 1)
            values = self._array(buffers[0], f"i{width // words}", first * words, rows * words)
            return values if words == 1 else values.reshape(rows, words)
        if form.startswith("w:"):
            width = int(form[2:])
            return self._array(buffers[0], "u1", first * width, rows * width).reshape(rows, width)
        if form in _OFFSETS:
            # Arrow lets an array of no rows leave out even its first offset.
            offsets = self._array(buffers[0], _OFFSETS[form], first, rows + bool(len(buffers[0])))
            if children:
                return Ragged(offsets, convert(children[0]))
            return Ragged(offsets, self._array(buffers[1], "u1", 0, len(buffers[1])))
        if form.startswith("+w:"):
            width, items = int(form[3:]), convert(children[0])
            if not isinstance(items, Array):
                return items
            return items[first * width : (first + rows) * width].reshape(
                rows, width, *items.shape[1:]
            )
        if form == "+s":
            return {child["name"]: convert(child) for child in children}
        raise TypeError(
            f"{layout['name']!r} is {layout['type_name']}, which has no form as arrays; use "
            "to_arrow(), or pass the batch to a library that takes Arrow on the device"
        )

    def _array(self, buffer: _native.Buffer, name: str, first: int, count: int) -> Array:
        dtype = np.dtype(name)
        return make(self._runtime, buffer, first * dtype.itemsize, (count,), dtype)
