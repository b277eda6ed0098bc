"""Runs a task on ordinary arrays, in its own thread, where it may wait for room."""

from __future__ import annotations

import asyncio
from typing import Any

import numpy as np
from dask.utils import key_split

from .. import _frameworks, _native
from .._pin import ACCESS
from .._runtime import current
from ._stored import Stored, is_device_array, map_leaves, stored_in, to_stored


class Task:
    """Stands in for the `run_spec` of a task that is about to run."""

    def __init__(self, inner: Any, key: Any, coming: list[Stored]) -> None:
        self.inner, self._name, self._coming = inner, key_split(key), coming

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def __repr__(self) -> str:
        return repr(self.inner)

    def __call__(self, data: dict[Any, Any]) -> Any:
        if self.inner.is_coro:
            return self._await(data)
        inputs = stored_in(data)
        # `compute()` ends with a task that joins all the chunks, however many they are.
        if self._name.startswith("finalize") and sum(it.nbytes for it in inputs) > current().budget:
            return self.inner(map_leaves(_to_host, data))
        result = to_stored(self._run(data, inputs))
        for array in stored_in(result):
            array.adopt()
        return result

    async def _await(self, data: dict[Any, Any]) -> Any:
        given = await asyncio.to_thread(self._with_arrays, data, stored_in(data), lambda it, _: it)
        return await self.inner(given)

    def _run(self, data: dict[Any, Any], inputs: list[Stored]) -> Any:
        def run(given: dict[Any, Any], originals: dict[int, Stored]) -> Any:
            coming, self._coming = self._coming, []
            for array in coming:
                if array.is_adopted:
                    array.adopt().will_need()
            return map_leaves(lambda it: originals.get(id(it)) or _own(it), self.inner(given))

        return self._with_arrays(data, inputs, run)

    def _with_arrays(self, data: dict[Any, Any], inputs: list[Stored], body: Any) -> Any:
        if not inputs:
            return body(data, {})
        runtime = current()
        framework, arrays = _frameworks.find(runtime, "cupy"), [it.adopt() for it in inputs]

        def run(pins: list[_native.Pin]) -> Any:
            pairs = zip(pins, arrays, strict=True)
            ordinary = [framework.wrap(pin, it.shape, it.dtype) for pin, it in pairs]
            remaining = iter(ordinary)
            given = map_leaves(lambda it: next(remaining) if type(it) is Stored else it, data)
            return body(given, dict(zip(map(id, ordinary), inputs, strict=True)))

        uses = [(it._buffer, it._offset, it._nbytes, ACCESS[None]) for it in arrays]
        return runtime.manager.call(_native.Site(self._name), framework.current_stream(), uses, run)


def _own(value: Any) -> Any:
    """Copy a view, which could keep an input pinned, or more memory than its size says."""
    return value.copy() if is_device_array(value) and value.base is not None else value


def _to_host(value: Any) -> Any:
    if type(value) is Stored:
        return value.numpy()
    return value.get() if is_device_array(value) and not isinstance(value, np.ndarray) else value
