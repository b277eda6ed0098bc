"""Leaves PyTorch room for activations and caches.

Its allocator cannot ask for room and try again, so the budget gives way before it runs out.
"""

from __future__ import annotations

import time
from contextlib import suppress

import torch

from .._allocators import make_room
from .._native import OutOfMemoryError
from .._runtime import Runtime

# The card is looked at again before allocations at this rate could reach the headroom.
_BYTES_A_SECOND = 100e9
_LEAST_SECONDS, _MOST_SECONDS = 0.002, 0.25


class Headroom:
    """Keeps so many bytes of the card free, by lowering the budget as far as `least_budget`."""

    def __init__(self, runtime: Runtime, size: int | None, least_budget: int) -> None:
        if size is None:
            device, held = runtime.device, runtime.manager.stats()[0]["device_bytes"]
            beyond_budget = runtime.manager.free_bytes() + held - runtime.budget
            size = min(device.total_bytes // 16, max(beyond_budget // 2, device.total_bytes // 64))
        self._runtime, self._size, self._least_budget = runtime, size, least_budget
        self._lent, self._due = 0, 0.0

    def keep(self) -> None:
        """Adjust the budget, unless that was done a moment ago."""
        if (now := time.monotonic()) < self._due:
            return
        runtime, size = self._runtime, self._size
        if (free := runtime.manager.free_bytes()) < size:
            torch.cuda.empty_cache()
            free = runtime.manager.free_bytes()
        self._due = now + min(max((free - size) / _BYTES_A_SECOND, _LEAST_SECONDS), _MOST_SECONDS)
        budget = runtime.budget
        if free < size:
            # Half as much again, so that the next few allocations do not each come back here.
            room, held = size * 3 // 2, runtime.manager.stats()[0]["device_bytes"]
            wanted = min(max(held + free - room, self._least_budget), budget)
            if wanted < budget:
                # Evicting just the difference would leave holes, which the driver cannot free.
                # This evicts more, and the weights that come back fill the holes.
                make_room(min(room, free + budget - wanted))
        else:
            wanted = budget + min(self._lent, max(free - 2 * size, 0))
        if wanted != budget:
            with suppress(OutOfMemoryError):
                runtime.set_budget(wanted)
                self._lent += budget - wanted
