"""What a worker holds in place of a device array."""

from __future__ import annotations

import operator
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np
from dask.sizeof import sizeof

from .._array import Array, piece_bytes
from .._creation import asarray, empty
from .._decorator import prefetch
from .._dtypes import DLPACK
from .._runtime import current
from .._steps import in_step

# Smaller results, such as those of reductions, stay ordinary arrays.
LEAST_BYTES = 4096

# Whether what arrives is for the worker to hold, and not for a client in one of its tasks.
is_for_worker = ContextVar("is_for_worker", default=False)
# Whether it is a task that asks for a result. Its client looks in the worker's own mapping first.
is_in_task = ContextVar("is_in_task", default=False)


class Stored:
    """A device array under the worker's budget. No task sees one, and it pickles as the array.

    It starts with ordinary values, on the host or the device, because the event loop that is given
    them must not wait for room.
    """

    def __init__(self, values: Any) -> None:
        self.nbytes: int = values.nbytes
        self._values, self._lock = values, threading.Lock()

    @property
    def is_adopted(self) -> bool:
        """Whether the manager has its values."""
        return isinstance(self._values, Array)

    def adopt(self) -> Array:
        """Give its values to the manager, unless that is done. It may wait for room."""
        with self._lock:
            if isinstance(self._values, np.ndarray):
                self._values = asarray(self._values)
            elif not isinstance(self._values, Array):
                self._values = _copy_from_cupy(self._values)
            array: Array = self._values
        return array

    def numpy(self) -> np.ndarray[Any, Any]:
        """Copy its values to the host. Spilled ones do not pass through the GPU."""
        values = self._values
        return np.asarray(values.get() if hasattr(values, "get") else values)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self.numpy(), current().device.is_simulated)


sizeof.register(Stored, lambda stored: stored.nbytes)


def _arrive(values: np.ndarray[Any, Any], is_simulated: bool) -> Any:
    return Stored(values) if is_for_worker.get() else as_ordinary(values, is_simulated)


def as_ordinary(values: Any, is_simulated: bool) -> Any:
    """Give values as the kind of array that tasks get."""
    if is_simulated:
        return np.asarray(values)
    import cupy

    return cupy.asarray(values)


@prefetch(overwrite="target", to="cupy")
def store(target: Any, values: Any) -> None:
    """Copy on CuPy's own stream, so that its memory can be freed with no wait."""
    target[...] = values


def _copy_from_cupy(values: Any) -> Array:
    array, flat = empty(values.shape, values.dtype), values.ravel()
    for (part,) in in_step(
        array.reshape(-1), rows=max(piece_bytes(array) // array.dtype.itemsize, 1)
    ):
        store(part, flat[part.start : part.start + len(part)])
    return array


def is_device_array(value: Any) -> bool:
    """Whether this is an array of CuPy's, or of what stands in for that on the simulator."""
    module = np if current().device.is_simulated else sys.modules.get("cupy")
    return module is not None and type(value) is module.ndarray and value.dtype in DLPACK


def map_leaves(
    convert: Callable[[Any], Any], value: Any, done: dict[int, Any] | None = None
) -> Any:
    """Convert what is in plain lists, tuples and dicts, which are copied only if that changes.

    `done` has the outcome for each container that has been met, since one may be inside itself.
    """
    kind = type(value)
    if kind not in (list, tuple, dict) and not (
        isinstance(value, tuple) and hasattr(kind, "_make")
    ):
        return convert(value)
    done = {} if done is None else done
    if (key := id(value)) not in done:
        done[key] = value
        old = value.values() if kind is dict else value
        new = [map_leaves(convert, item, done) for item in old]
        if not all(map(operator.is_, new, old)):
            items = zip(value, new, strict=True) if kind is dict else new
            done[key] = getattr(kind, "_make", kind)(items)
    return done[key]


def to_stored(value: Any) -> tuple[Any, list[Stored]]:
    """Put a `Stored` in place of each device array of a result that is worth it, and list all."""
    found: list[Stored] = []

    def convert(leaf: Any) -> Any:
        if is_device_array(leaf) and leaf.nbytes >= LEAST_BYTES:
            leaf = Stored(leaf)
        if type(leaf) is Stored:
            found.append(leaf)
        return leaf

    return map_leaves(convert, value), found
