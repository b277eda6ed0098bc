"""Walks several arrays together, in views that fit."""

from __future__ import annotations

import operator
from collections.abc import Iterator

from ._array import Array, Halo, rows_of

# The manager's largest page, and its largest share of the budget. Only whole pages are compressed.
_PAGE_BYTES, _PAGES = 16 << 20, 32


def in_step(*arrays: Array | Halo, rows: int | None = None) -> Iterator[tuple[Array, ...]]:
    """Cut arrays of one length along their first axis, and yield a view of each, as `zip` does.

    Each view's `start` is its first row. An array that is given as `x.with_halo(1)` has views with
    a row more at each end, so `ys.start - xs.start` rows come before the step's own.

    Args:
        arrays: The arrays.
        rows: The rows in a step. By default they suit the budget.
    """
    halos = [it if isinstance(it, Halo) else Halo(it, 0, 0) for it in arrays]
    if not halos:
        raise TypeError("in_step() needs at least one array")
    for array, _, _ in halos:
        if not isinstance(array, Array):
            raise TypeError(f"in_step() takes what asarray() makes, not {type(array).__name__}")
    if len(lengths := {len(halo.array): None for halo in halos}) > 1:
        raise ValueError(f"arrays in step must be equally long, but have {list(lengths)} rows")
    if rows is not None and operator.index(rows) < 1:
        raise ValueError(f"a step cannot have {rows} rows")
    return _walk(halos, rows or _default_rows([halo.array for halo in halos]))


def _default_rows(arrays: list[Array]) -> int:
    """Give a power of two: enough to outweigh Python's own time, and little of the budget.

    The room that steps stream through is lost to resident data.
    """
    budget = arrays[0]._runtime.budget
    widths = [array.nbytes // len(array) for array in arrays if array.nbytes] or [1]
    usual = min(budget // 64, 256 << 20) // sum(widths)
    of_pages = min(budget // _PAGES, _PAGE_BYTES) // min(widths)
    rows = min(max(usual, of_pages, (1 << 20) // sum(widths)), budget // 8 // sum(widths))
    return 1 << max(rows, 1).bit_length() - 1


def _walk(halos: list[Halo], rows: int) -> Iterator[tuple[Array, ...]]:
    runtime, length = halos[0].array._runtime, len(halos[0].array)

    def step(start: int) -> tuple[Array, ...]:
        views = []
        for array, before, after in halos:
            first = max(start - before, 0)
            views.append(rows_of(array, first, min(start + rows + after, length) - first))
        return tuple(views)

    starts = range(0, length, rows)
    if runtime.settings.get("policy") == "planned":
        calls = [[(it._buffer, it._offset, it._nbytes) for it in step(start)] for start in starts]
        # It is in force until this generator ends.
        _plan = runtime.manager.declare(calls)
    yield from map(step, starts)
