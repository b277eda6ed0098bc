"""Makes each framework's own arrays of pinned bytes, and finds its current stream."""

from __future__ import annotations

import functools
import importlib.util
import math
import sys
from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np

from . import _native
from ._dtypes import DLPACK, DType, Shape
from ._runtime import Runtime

Name = Literal["cupy", "torch", "numba"]
NAMES: tuple[Name, ...] = ("cupy", "torch", "numba")


class Framework(ABC):
    """One library of arrays, on one runtime."""

    def __init__(self, runtime: Runtime) -> None:
        self.streams, self.ordinal = runtime.streams, runtime.device.ordinal
        self.has_other_gpus = runtime.device.count > 1

    def current_stream(self) -> _native.Stream:
        """Give the stream that its next kernel will be on."""
        return self.streams.legacy

    @abstractmethod
    def wrap(self, pin: _native.Pin, shape: Shape, dtype: DType) -> Any:
        """Make an array that keeps `pin` for as long as it, or any view of it, lives."""

    def is_on_device(self, value: Any) -> bool:
        """Whether kernels can take `value` as it is."""
        return getattr(value, "is_cuda", False) or hasattr(type(value), "__cuda_array_interface__")

    def check_device(self, current: int) -> None:
        """Refuse to run kernels on one GPU with the memory of another."""
        if current != self.ordinal:
            raise ValueError(
                f"the current GPU is {current}, but the arrays are on GPU {self.ordinal}; make "
                f"that one current, or begin with configure(device={current})"
            )


class CuPy(Framework):
    def __init__(self, runtime: Runtime) -> None:
        import cupy

        super().__init__(runtime)
        self.cuda, self.ndarray = cupy.cuda, cupy.ndarray

    def current_stream(self) -> _native.Stream:
        if self.has_other_gpus:
            self.check_device(self.cuda.runtime.getDevice())
        stream = self.cuda.get_current_stream()
        return self.streams.known.get(stream.ptr) or self.streams.get(stream)

    def wrap(self, pin: _native.Pin, shape: Shape, dtype: DType) -> Any:
        size = math.prod(shape) * dtype.itemsize
        memory = self.cuda.UnownedMemory(pin.address, size, pin, self.ordinal)
        return self.ndarray(shape, dtype, self.cuda.MemoryPointer(memory, 0))


class Torch(Framework):
    def __init__(self, runtime: Runtime) -> None:
        import torch

        super().__init__(runtime)
        self.torch, self.is_simulated = torch, runtime.device.is_simulated
        if not self.is_simulated:
            torch.cuda.init()

    def current_stream(self) -> _native.Stream:
        if self.is_simulated:
            return self.streams.legacy
        if self.has_other_gpus:
            self.check_device(self.torch.cuda.current_device())
        # As Triton does: making PyTorch's object for the stream takes several microseconds.
        handle = self.torch._C._cuda_getCurrentRawStream(self.ordinal)
        return self.streams.known.get(handle) or self.streams.get(self.torch.cuda.current_stream())

    def wrap(self, pin: _native.Pin, shape: Shape, dtype: DType) -> Any:
        if (element := DLPACK.get(dtype)) is None:
            raise TypeError(f"PyTorch has no type for {dtype}; take a view() of another type")
        return self.torch.from_dlpack(pin.to_dlpack(shape, element, False))

    def is_on_device(self, value: Any) -> bool:
        return isinstance(value, self.torch.Tensor) and value.is_cuda != self.is_simulated


class Numba(Framework):
    def __init__(self, runtime: Runtime) -> None:
        from numba import cuda

        super().__init__(runtime)
        self.cuda, self._model = cuda, functools.lru_cache(256)(self._make_model)

    def current_stream(self) -> _native.Stream:
        if self.has_other_gpus:
            self.check_device(self.cuda.get_current_device().id)
        return self.streams.legacy

    def wrap(self, pin: _native.Pin, shape: Shape, dtype: DType) -> Any:
        # Numba takes longer to make an array than all the rest of a call, so this copies one.
        model = self._model(shape, dtype)
        array, memory = object.__new__(type(model)), model.gpu_data
        array.__dict__.update(model.__dict__)
        address = type(memory.device_pointer)(pin.address)
        array.gpu_data = self.cuda.MemoryPointer(memory.context, address, memory.size, owner=pin)
        return array

    def _make_model(self, shape: Shape, dtype: DType) -> Any:
        interface = array_interface(0, shape, dtype) | {"typestr": dtype}
        return self.cuda.from_cuda_array_interface(interface, sync=False)


class NumPy(Framework):
    """What stands in for the others on the simulator."""

    def wrap(self, pin: _native.Pin, shape: Shape, dtype: DType) -> Any:
        size = math.prod(shape) * dtype.itemsize
        return host_bytes(pin.host_address or 0, size, pin).view(dtype).reshape(shape)

    def is_on_device(self, value: Any) -> bool:
        return isinstance(value, np.ndarray)


class _HostMemory:
    def __init__(self, address: int, size: int, owner: object) -> None:
        self.__array_interface__ = array_interface(address, (size,), np.dtype("uint8"))
        self.owner = owner


def host_bytes(address: int, size: int, owner: object) -> np.ndarray[Any, Any]:
    """Make an array of some host memory, which keeps `owner`."""
    return np.asarray(_HostMemory(address, size, owner)) if size else np.empty(0, "uint8")


def array_interface(address: int, shape: Shape, dtype: DType) -> dict[str, Any]:
    """Describe a writable, row-major array, as NumPy's and CUDA's array interfaces both do."""
    interface = {"shape": shape, "typestr": dtype.str, "data": (address, False), "strides": None}
    return interface | {"version": 3} | ({"descr": dtype.descr} if dtype.names else {})


def find(runtime: Runtime, name: Name | None) -> Framework:
    """Give the framework of this name, or the default one."""
    found: Framework | None = runtime.frameworks.get(name)
    if found is None:
        found = runtime.frameworks[name] = _choose(runtime, name)(runtime)
    return found


def _choose(runtime: Runtime, name: Name | None) -> type[Framework]:
    if runtime.device.is_simulated:
        return Torch if name == "torch" and importlib.util.find_spec("torch") else NumPy
    usable = [it for it in NAMES if it in sys.modules] or filter(importlib.util.find_spec, NAMES)
    if (name := name or next(iter(usable), None)) is None:
        raise ModuleNotFoundError("none of CuPy, PyTorch and Numba is installed; install one")
    return {"cupy": CuPy, "torch": Torch, "numba": Numba}[name]
