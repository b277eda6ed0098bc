"""Shares the card with other libraries' allocators."""

from __future__ import annotations

import importlib.util
from typing import Any, Literal

from ._runtime import Size, allocator_caches, current, size_in_bytes

# An allocator asks the driver for more than the block that it needs, and ours frees in steps.
_SLACK_BYTES = 64 << 20


def make_room(size: Size) -> int:
    """Spill arrays until so much of the card is free, or all that is left is pinned.

    Returns:
        The bytes that are then free on the card. The budget stays, so arrays take back what is
        left unused.
    """
    runtime = current()
    wanted = size_in_bytes("size", size, runtime.device.total_bytes)
    runtime.hooks.release_caches()
    while (lacking := wanted - runtime.manager.free_bytes()) > 0 and runtime.manager.spill_bytes(
        lacking
    ):
        pass
    return runtime.manager.free_bytes()


def share_with(*libraries: Literal["cupy", "rmm"]) -> None:
    """Have CuPy's and RMM's allocators ask for room when they run out, and then try again.

    Call it after choosing their allocators. In turn, CuPy's pool gives up its unused blocks when a
    function's arrays find the card full. On the simulator it does nothing.

    Args:
        libraries: `"cupy"` or `"rmm"`. By default, those that are installed.
    """
    hooks = {"cupy": _share_with_cupy, "rmm": _share_with_rmm}
    if unknown := [it for it in libraries if it not in hooks]:
        raise ValueError(f'the libraries are "cupy" and "rmm", not {unknown[0]!r}')
    if not current().device.is_simulated:
        for name in libraries or filter(importlib.util.find_spec, hooks):
            hooks[name]()


def _free_more(size: int) -> bool:
    """Make room after a failed allocation. Return whether another try could go better."""
    before = current().manager.free_bytes()
    # With so much free, the allocator has met a limit of its own.
    wanted = size + _SLACK_BYTES if before < size + _SLACK_BYTES else 2 * size + _SLACK_BYTES
    return make_room(wanted) > before


class _CuPyAllocator:
    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def malloc(self, size: int) -> Any:
        while True:
            try:
                return self.inner(size)
            except MemoryError:
                if not _free_more(size):
                    raise


def _share_with_cupy() -> None:
    import cupy

    def free_cache() -> bool:
        pool = cupy.get_default_memory_pool()
        before = pool.total_bytes()
        pool.free_all_blocks()
        return bool(pool.total_bytes() < before)

    inner = cupy.cuda.get_allocator()
    if not isinstance(getattr(inner, "__self__", None), _CuPyAllocator):
        cupy.cuda.set_allocator(_CuPyAllocator(inner).malloc)
    allocator_caches["cupy"] = free_cache


def _share_with_rmm() -> None:
    import rmm

    # It goes outside any pool, so that the pool's lock is not held while we spill.
    ordinal = current().device.ordinal
    inner = rmm.mr.get_per_device_resource(ordinal)
    rmm.mr.set_per_device_resource(
        ordinal, rmm.mr.FailureCallbackResourceAdaptor(inner, _free_more)
    )
