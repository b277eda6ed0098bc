"""Runs a task on ordinary arrays, in its own thread, where it may wait for room."""

from __future__ import annotations

import asyncio
import traceback
from typing import Any

import numpy as np
from dask.utils import key_split

from .. import _frameworks, _native
from .._pin import ACCESS
from .._runtime import current
from ._stored import Stored, is_device_array, is_in_task, map_leaves, to_stored


class Task:
    """Stands in for the `run_spec` of a task, for one run.

    Args:
        inner: That `run_spec`.
        key: The task's key.
        inputs: The stored arrays of each of its inputs that has any.
        coming: Those of the tasks that are next.
    """

    def __init__(
        self, inner: Any, key: Any, inputs: dict[Any, list[Stored]], coming: list[Stored]
    ) -> None:
        self.inner, self._name, self._inputs, self._coming = inner, key_split(key), inputs, coming

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def __repr__(self) -> str:
        return repr(self.inner)

    def __call__(self, data: dict[Any, Any]) -> Any:
        is_in_task.set(True)
        if self.inner.is_coro:
            return self._await(data)
        try:
            result, arrays = to_stored(self._with_arrays(data, self._run))
        except BaseException as error:
            # Its frames would keep the inputs pinned until the garbage is collected.
            traceback.clear_frames(error.__traceback__)
            # `compute()` ends with a task that joins all the chunks, however many they are.
            if isinstance(error, MemoryError) and self._name.startswith("finalize"):
                return self.inner(map_leaves(_to_host, data))
            raise
        for array in arrays:
            array.adopt()
        return result

    async def _await(self, data: dict[Any, Any]) -> Any:
        return await self.inner(await asyncio.to_thread(self._with_arrays, data, lambda it, _: it))

    def _run(self, given: dict[Any, Any], originals: dict[int, Stored]) -> Any:
        coming, self._coming = self._coming, []
        for array in coming:
            if array.is_adopted:
                array.adopt().will_need()
        return map_leaves(lambda it: originals.get(id(it)) or _own(it), self.inner(given))

    def _with_arrays(self, data: dict[Any, Any], body: Any) -> Any:
        inputs = list(dict.fromkeys(it for arrays in self._inputs.values() for it in arrays))
        if not inputs:
            return body(data, {})
        runtime = current()
        framework, arrays = _frameworks.find(runtime, "cupy"), [it.adopt() for it in inputs]

        def run(pins: list[_native.Pin]) -> Any:
            ordinary = {
                id(stored): framework.wrap(pin, array.shape, array.dtype)
                for stored, pin, array in zip(inputs, pins, arrays, strict=True)
            }
            held = {key: data[key] for key in self._inputs}
            given = data | map_leaves(lambda it: ordinary.get(id(it), it), held)
            return body(given, dict(zip(map(id, ordinary.values()), inputs, strict=True)))

        uses = [(it._buffer, it._offset, it._nbytes, ACCESS[None]) for it in arrays]
        return runtime.manager.call(_native.Site(self._name), framework.current_stream(), uses, run)


def _own(value: Any) -> Any:
    """Copy a view, which could keep an input pinned, or more memory than its size says."""
    return value.copy() if is_device_array(value) and value.base is not None else value


def _to_host(value: Any) -> Any:
    if type(value) is Stored:
        return value.numpy()
    return value.get() if is_device_array(value) and not isinstance(value, np.ndarray) else value
