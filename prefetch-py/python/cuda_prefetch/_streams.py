"""Other libraries' streams.

The manager records an event on a stream only once something has to wait for it, which can be long
after the call. So it is given only streams that we can keep alive. Our own stands in for the rest.
"""

from __future__ import annotations

import sys
import threading
from typing import Any

from . import _native

# CUDA's numbers for the default streams.
_LEGACY, _PER_THREAD = 1, 2
# A real handle is an address, and the first pages of a process are never mapped.
_LEAST_HANDLE = 1 << 16
# How many streams are kept before the unused ones are let go.
_KEPT = 64


class Streams:
    """The streams that one manager has met."""

    def __init__(self, device: _native.Device, own: _native.Stream) -> None:
        self.own, self.legacy = own, own.wrap(0)
        self.known = {0: self.legacy, _LEGACY: self.legacy}
        self._device, self._lock = device, threading.RLock()
        self._owners: dict[int, object] = {}
        self._retired: list[tuple[_native.Stream, object]] = []

    def get(self, stream: Any) -> _native.Stream:
        """Give the stream for any library's stream, or for a raw handle."""
        handle = self.handle(stream)
        if known := self.known.get(handle):
            return known
        if handle == _PER_THREAD or not _lasts_while_held(stream):
            return self.own.stand_in_for(handle)
        with self._lock:
            if len(self._owners) >= _KEPT:
                self._retire()
            self._owners[handle] = stream
            return self.known.setdefault(handle, self.own.wrap(handle))

    def handle(self, stream: Any) -> int:
        """Give the raw handle of any library's stream, having checked it as far as that can be."""
        if hasattr(stream, "__cuda_stream__"):
            handle = int(stream.__cuda_stream__()[1])
        else:
            handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
        if type(handle) is not int:
            raise TypeError(
                "a stream is one of CuPy, PyTorch or Numba, anything with __cuda_stream__, or a "
                f"raw handle, not {type(stream).__name__}"
            )
        is_small = _PER_THREAD < handle < _LEAST_HANDLE and not self._device.is_simulated
        if is_small or not 0 <= handle < 1 << 64:
            raise ValueError(f"{handle} is not the handle of a stream")
        ours = self._device.ordinal
        theirs = getattr(stream, "device_index", getattr(stream, "device_id", ours))
        if theirs not in (ours, -1):
            raise ValueError(f"the stream is on GPU {theirs}, but the arrays are on GPU {ours}")
        return handle

    def _retire(self) -> None:
        """Let go of unused streams, in two rounds, since a thread may just have looked one up."""
        self._retired = [entry for entry in self._retired if entry[0].is_in_use]
        self._retired += [(self.known.pop(handle), it) for handle, it in self._owners.items()]
        self._owners.clear()


def _lasts_while_held(stream: Any) -> bool:
    """Whether a reference to this object keeps its stream from being destroyed."""
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    if torch and isinstance(stream, torch.cuda.Stream):
        # The id of a stream that is not of PyTorch's own pool is its handle.
        return bool(stream.stream_id != stream.cuda_stream)
    if type(stream).__module__.startswith("numba."):
        return not stream.external
    return cupy is not None and type(stream) is cupy.cuda.Stream
