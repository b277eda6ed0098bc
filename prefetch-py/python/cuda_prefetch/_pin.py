"""An array that is held on the device by hand."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _native
from ._dtypes import DLPACK, DType, Shape
from ._frameworks import NumPy, array_interface
from ._runtime import Runtime

# What `Manager.call` takes for each kind of access.
ACCESS = {None: 0, "read": 1, "write": 2, "overwrite": 3}

# DLPack's numbers for the kinds of device.
CPU, CUDA = 1, 2


class Pin:
    """Values that stay at one address on the device, from `Array.data_prefetch`.

    Any library takes it, by DLPack or by `__cuda_array_interface__`. The values stay until the pin
    is released or deleted, and so is every array that was made of it. Their memory is not reused
    before the work that any stream has queued by then.
    """

    def __init__(
        self, runtime: Runtime, pin: _native.Pin, stream: _native.Stream, shape: Shape, dtype: DType
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self._runtime, self._stream = runtime, stream
        self._pin: _native.Pin | None = pin
        # A consumer of the array interface keeps this object, and knows nothing of `release`.
        self._lent: _native.Pin | None = None

    @property
    def ptr(self) -> int:
        """The address on the device, which is valid until the pin is released."""
        return self._live().address

    def record_stream(self, stream: Any) -> None:
        """Make another stream wait for the values to arrive, as DLPack does by itself."""
        self._live().precede(self._runtime.streams.handle(stream))

    def release(self) -> None:
        """End the pin, once the arrays that were made of it are gone. `with` calls this.

        After a use of `__cuda_array_interface__` it ends only when this object is deleted.
        """
        self._pin = None

    def __enter__(self) -> Pin:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a pin is shared where it is, and makes no copy; see Array.numpy()")
        if self.dtype not in DLPACK:
            raise BufferError(f"DLPack has no type for {self.dtype}; take a view() of another type")
        if stream != -1:
            self.record_stream(0 if stream is None else stream)
        is_versioned = max_version is not None and max_version[0] >= 1
        return self._live().to_dlpack(self.shape, DLPACK[self.dtype], is_versioned)

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._runtime.device
        return (CPU, 0) if device.is_simulated else (CUDA, device.ordinal)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        self._lent = self._live()
        # The interface calls the legacy default stream 1.
        stream = self._stream.handle or 1
        return array_interface(self._lent.address, self.shape, self.dtype) | {"stream": stream}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if not self._runtime.device.is_simulated:
            raise TypeError("a pin is on the GPU; Array.numpy() copies the values to the host")
        values = NumPy(self._runtime).wrap(self._live(), self.shape, self.dtype)
        return np.array(values, dtype) if copy else np.asarray(values, dtype)

    def __repr__(self) -> str:
        place = f"at {self._pin.address:#x}" if self._pin else "released"
        return f"<Pin shape={self.shape} dtype={self.dtype} {place}>"

    def _live(self) -> _native.Pin:
        if self._pin is None:
            raise ValueError("the pin has been released; call data_prefetch() again")
        return self._pin
