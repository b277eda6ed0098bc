"""Tells the manager which of a model's weights are best kept on the device."""

from __future__ import annotations

import bisect
import itertools
from contextlib import suppress

from .._array import Array
from .._native import OutOfMemoryError
from .._runtime import Runtime

SMALL_BYTES = 1 << 20
# Above this many budgets, the link is busy throughout wherever the loads fall.
_MOST_BUDGETS = 2.5
# By then the manager has settled how much stays on the device.
_SETTLING_PASSES = 2


class Placement:
    """Hints for a model's weights, which are given in the order of their modules."""

    def __init__(self, runtime: Runtime, weights: list[Array], is_in_files: bool) -> None:
        ascending, budget = sorted(weights, key=lambda it: it.nbytes), runtime.budget
        kept = _small(ascending, budget // 128)
        self._movable: list[Array] = []
        self._passes = 0
        if not is_in_files and budget < _size(weights) <= _MOST_BUDGETS * budget:
            kept += _outsized(ascending, budget // 5)
            staying = set(map(id, kept))
            self._movable = [it for it in weights if id(it) not in staying]
            runtime.manager.overlap_decompression()
        for weight in kept:
            weight.keep_resident()

    def begin_pass(self) -> None:
        """Count a call of the model."""
        if self._passes == _SETTLING_PASSES:
            with suppress(OutOfMemoryError):
                _spread(self._movable)
        self._passes += 1


def _size(weights: list[Array]) -> int:
    return sum(it.nbytes for it in weights)


def _small(ascending: list[Array], room: int) -> list[Array]:
    """List the smallest weights: moving them costs more in calls than it saves."""
    small = [it for it in ascending if it.nbytes <= SMALL_BYTES]
    return small[: bisect.bisect(list(itertools.accumulate(it.nbytes + 512 for it in small)), room)]


def _outsized(ascending: list[Array], room: int) -> list[Array]:
    """List those that dwarf the others, as an embedding does: no block hides their loading."""
    totals = list(itertools.accumulate(it.nbytes for it in ascending))
    typical, found = ascending[bisect.bisect(totals, totals[-1] // 2)].nbytes, []
    for weight in reversed(ascending):
        if 2 * typical < weight.nbytes <= room:
            room -= weight.nbytes
            found.append(weight)
    return found


def _spread(weights: list[Array]) -> None:
    """Space the weights in host memory evenly over a pass, so that kernels hide their loading.

    The manager leaves them in runs, and keeps to whichever it finds there.
    """
    away = [it for it in weights if it.tier != "device"]
    if not away or len(away) == len(weights) or any(it.tier == "disk" for it in away):
        return
    share, owed, chosen = _size(away) / _size(weights), 0.0, set()
    for weight in weights:
        if (owed := owed + share * weight.nbytes) >= weight.nbytes / 2:
            owed -= weight.nbytes
            chosen.add(id(weight))
            with suppress(ValueError):  # Another thread's call has it pinned.
                weight.move_to("host")
    for weight in sorted(away, key=lambda it: -it.nbytes):
        if id(weight) not in chosen:
            weight.move_to("device")
            weight.wont_need()
