"""The mapping in which a worker keeps its results."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .._runtime import current
from .._stats import stats
from ._stored import Stored, as_ordinary, is_in_task, map_leaves, to_stored


class Results(MutableMapping[Any, Any]):
    """Keeps results that have device arrays, and leaves the rest to the worker's earlier mapping.

    It is called on the event loop, so it never waits for room.
    """

    def __init__(self, others: Any) -> None:
        self._others = others
        self._ours: dict[Any, tuple[Any, list[Stored]]] = {}
        self._bytes = 0
        self._adopter = ThreadPoolExecutor(1, "prefetch-adopt")

    def stored(self, key: Any) -> list[Stored]:
        """List the stored arrays of a result, if it is here."""
        return self._ours[key][1] if key in self._ours else []

    @property
    def fast(self) -> Any:
        """What `evict` can move to the disk. The manager keeps to its own host limit."""
        return getattr(self._others, "fast", False)

    def evict(self) -> int:
        """Move a result that has no device array to the disk, and give its size."""
        return int(self._others.evict())

    @property
    def spilled_total(self) -> tuple[int, int]:
        """The size of the results that are not in host memory, and what they take of the disk."""
        memory, disk = getattr(self._others, "spilled_total", (0, 0))
        held = stats()
        return memory + max(self._bytes - held.host_bytes, 0), disk + held.disk_bytes

    def __setitem__(self, key: Any, value: Any) -> None:
        if key in self:
            del self[key]
        value, arrays = to_stored(value)
        if not arrays:
            self._others[key] = value
            return
        self._ours[key] = value, arrays
        self._bytes += sum(it.nbytes for it in arrays)
        for array in arrays:
            if not array.is_adopted:
                # If this fails, the first task that needs the array tries again, and says why.
                self._adopter.submit(_adopt_if_alive, weakref.ref(array))

    def __getitem__(self, key: Any) -> Any:
        if key not in self._ours:
            return self._others[key]
        value = self._ours[key][0]
        return map_leaves(_copy_out, value) if is_in_task.get() else value

    def __delitem__(self, key: Any) -> None:
        if key in self._ours:
            self._bytes -= sum(it.nbytes for it in self._ours.pop(key)[1])
        else:
            del self._others[key]

    def __contains__(self, key: object) -> bool:
        return key in self._ours or key in self._others

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain(self._ours, self._others)

    def __len__(self) -> int:
        return len(self._ours) + len(self._others)


def _copy_out(leaf: Any) -> Any:
    if type(leaf) is Stored:
        return as_ordinary(leaf.numpy(), current().device.is_simulated)
    return leaf


def _adopt_if_alive(reference: weakref.ref[Stored]) -> None:
    if array := reference():
        array.adopt()
