"""The process's one device and manager, and their settings."""

from __future__ import annotations

import atexit
import gc
import logging
import operator
import os
import shutil
import sys
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, SupportsIndex, TypedDict

from . import _native
from ._streams import Streams

if TYPE_CHECKING:
    from typing_extensions import Unpack

Size = int | str
Path = str | os.PathLike[str]

_PACKAGE = os.path.dirname(__file__) + os.sep
# What a buffer is padded to on the device.
_GRANULE = 512


class Settings(TypedDict, total=False):
    """What `configure` takes. `None` leaves a setting to the environment, or to its default."""

    device: str | int | None
    budget: Size | None
    host_limit: Size | None
    disk_limit: Size | None
    spill_dir: Path | None
    trace: Path | None
    memory: Literal["spill", "managed", "device"] | None
    policy: Literal["auto", "planned", "lru"] | None
    compression: Literal["auto", "off"] | None
    write_back: Literal["optimistic", "watermark", "pessimistic"] | None


class Cache(Protocol):
    """Something that keeps pins only to save time."""

    def release(self) -> None:
        """Let go of them."""


class Hooks:
    """What the native module calls."""

    def __init__(self) -> None:
        self.caches: weakref.WeakSet[Cache] = weakref.WeakSet()

    def caller(self) -> str:
        """Give the innermost line that is not this package's."""
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
            frame = frame.f_back
        return f"{frame.f_code.co_filename}:{frame.f_lineno}"

    def reclaim(self) -> bool:
        """End the pins that nobody needs. Return whether other allocators gave up any memory."""
        self.release_caches()
        gc.collect()
        return any([free() for free in allocator_caches.values()])

    def release_caches(self) -> None:
        """Make way for something that needs room."""
        if self.caches:
            for cache in list(self.caches):
                cache.release()


class Runtime:
    """A manager, and what goes with it."""

    def __init__(self, device: _native.Device, settings: Settings) -> None:
        self.device, self.settings, self.hooks = device, settings, Hooks()
        native: dict[str, Any] = {name: settings.get(name) for name in Settings.__annotations__}
        for name in ("budget", "host_limit", "disk_limit"):
            if native[name] is not None:
                native[name] = size_in_bytes(name, native[name], self._total_bytes(name))
        for name in ("memory", "policy", "compression", "write_back"):
            if native[name] is not None:
                native[name] = str(native[name])
        self.manager = _native.Manager(device, native, self.hooks)
        self.streams = Streams(device, self.manager.stream())
        self.frameworks: dict[str | None, Any] = {}
        self.scans: weakref.WeakSet[_native.Batches] = weakref.WeakSet()
        self.process = os.getpid()

    @property
    def budget(self) -> int:
        """The most device memory that arrays take."""
        return self.manager.limit("device")

    def set_budget(self, budget: int) -> None:
        """Change the budget, and evict what no longer fits."""
        self.hooks.release_caches()
        self.manager.set_budget(budget)

    def is_in_use(self) -> bool:
        """Whether it has any array, or a scan that is under way."""
        return bool(self.manager.buffer_sizes() or self.scans)

    def holds_all(self) -> bool:
        """Whether every array could be resident at once."""
        return sum(size + -size % _GRANULE for size in self.manager.buffer_sizes()) <= self.budget

    def finish(self) -> None:
        """Stop the threads that would be in the driver as it shuts down, and complete the trace."""
        if self.process == os.getpid():
            for batches in list(self.scans):
                batches.close()
            self.manager.flush_trace()

    def _total_bytes(self, limit: str) -> int:
        if limit == "budget":
            return self.device.total_bytes
        if limit == "host_limit":
            return _native.total_host_bytes()
        folder = self.settings.get("spill_dir") or os.environ.get("PREFETCH_SPILL_DIR")
        return shutil.disk_usage(folder or "/var/tmp").total


# For each allocator that shares the card: frees what it has cached, and says whether that was any.
allocator_caches: dict[str, Callable[[], bool]] = {}

_lock = threading.RLock()
_current: Runtime | None = None


def current() -> Runtime:
    """Give the runtime, which the first call starts with the environment's settings."""
    if _current is None:
        with _lock:
            if _current is None:
                configure()
    assert _current is not None
    return _current


def configure(**settings: Unpack[Settings]) -> None:
    """Choose the device, the budget and other settings, in place of the environment's.

    It is optional. What a call leaves out stays as it was. While arrays are alive only the budget
    can change, and with none alive a call also resets the statistics and the trace.

    Args:
        device: `"auto"` is the first GPU, or the simulator if there is none. Others are `"gpu"`,
            `"sim"` and a GPU's number. A process keeps the device that it first used.
        budget: The most device memory for arrays: bytes, or as in `"8GiB"` and `"80%"`.
        host_limit: The most host memory for spilled data.
        disk_limit: The most that the spill file holds; 0 for none.
        spill_dir: The folder of the spill file.
        trace: A file to write a trace to, for `report`.
        memory: `"spill"`, `"managed"` or `"device"`.
        policy: `"auto"`, `"planned"` or `"lru"`.
        compression: `"auto"` or `"off"`.
        write_back: `"optimistic"`, `"watermark"` or `"pessimistic"`.

    Raises:
        ValueError: A setting, or a variable of the environment, means nothing.
        RuntimeError: There is no such device, or the setting can no longer change.
        OutOfMemoryError: More than the new budget is pinned.
    """
    global _current
    if unknown := settings.keys() - Settings.__annotations__.keys():
        known = ", ".join(Settings.__annotations__)
        raise TypeError(f"configure() has no setting {min(unknown)!r}; it has {known}")
    with _lock:
        old = _current
        device = _open(settings.pop("device", None), old.device if old else None)
        if old and old.is_in_use():
            gc.collect()
        if old and old.is_in_use():
            _change(old, settings)
            return
        if old:
            old.finish()
        _current = Runtime(device, (old.settings if old else Settings()) | settings)


def _change(runtime: Runtime, settings: Settings) -> None:
    changed = {name for name, value in settings.items() if value != runtime.settings.get(name)}
    budget = settings.get("budget")
    if fixed := changed - ({"budget"} if budget is not None else set()):
        raise RuntimeError(
            f"{min(fixed)} cannot change while arrays are alive; call configure() before making any"
        )
    if budget is not None:
        runtime.set_budget(size_in_bytes("budget", budget, runtime.device.total_bytes))
        runtime.settings["budget"] = budget


def _open(choice: str | int | None, opened: _native.Device | None) -> _native.Device:
    if choice not in (None, "auto", "gpu", "sim") and (type(choice) is not int or choice < 0):
        raise ValueError(f'device is "auto", "gpu", "sim" or a GPU\'s number, not {choice!r}')
    if opened:
        names = ("sim",) if opened.is_simulated else ("gpu", opened.ordinal)
        if choice not in (None, "auto", *names):
            raise RuntimeError(
                f"this process already uses the device {names[-1]!r}, and not {choice!r}"
            )
        return opened
    if choice in (None, "auto") and (problem := _native.Device.problem()):
        logging.getLogger("cuda_prefetch").warning(
            "cuda_prefetch: using the simulator, because there is %s", problem
        )
        choice = "sim"
    if choice == "sim":
        return _native.Device.simulated()
    return _native.Device.gpu(choice if isinstance(choice, int) else 0)


def size_in_bytes(name: str, size: SupportsIndex | str, total: int) -> int:
    """Read a number of bytes, a text such as `"8GiB"`, or a percentage of `total`."""
    if isinstance(size, float) and size.is_integer():
        size = int(size)
    if isinstance(size, bool) or not isinstance(size, str | SupportsIndex):
        raise TypeError(f'{name} is a whole number of bytes, or as in "8GiB", not {size!r}')
    text = size if isinstance(size, str) else str(operator.index(size))
    return _native.parse_size(name, text, total)


@dataclass(frozen=True)
class Info:
    """The device, and the limits in force, in bytes."""

    device: str
    ordinal: int
    is_simulated: bool
    total_bytes: int
    budget: int
    host_limit: int
    disk_limit: int


def info() -> Info:
    """Describe the device, and the limits in force."""
    runtime = current()
    device, limits = runtime.device, map(runtime.manager.limit, ("device", "host", "disk"))
    return Info(device.name, device.ordinal, device.is_simulated, device.total_bytes, *limits)


def synchronize() -> None:
    """Wait for all the work that is queued on the device, by any library."""
    runtime = current()
    runtime.manager.flush_trace()
    runtime.device.synchronize()


@atexit.register
def _finish() -> None:
    if _current:
        _current.finish()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)
