"""What stands in a module for a weight that may be anywhere."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch.utils import _pytree as pytree

from .. import _frameworks, _native
from .._array import Array
from .._creation import asarray
from .._pin import ACCESS
from .._runtime import Runtime

Result = TypeVar("Result")

NO_GRADIENTS = (
    "offloaded weights have no gradients: cuda_prefetch.torch.offload() is for inference. Run the "
    "model under torch.no_grad(), or train one that is not offloaded"
)
_OPERATION = _native.Site("weight")


class _Running(threading.local):
    def __init__(self) -> None:
        # For each module that this thread is in, the weights whose addresses it has asked for.
        self.modules: list[list[torch.Tensor]] = []


running = _Running()


class OffloadedTensor(torch.Tensor):  # type: ignore[misc]
    """An offloaded weight, as it is seen outside its module's `forward`.

    It has the shape, type and device of the weight. Any operation on it brings its values to the
    GPU for as long as they are needed, and `cpu()` reads them where they are.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl

    array: Array
    # For each of its axes, the array's. It is `None` if they are in the same order.
    axes: tuple[int, ...] | None

    def __new__(cls, array: Array, axes: tuple[int, ...] | None = None) -> OffloadedTensor:
        form = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), device="meta")
        form = form if axes is None else form.permute(axes)
        weight: OffloadedTensor = torch.Tensor._make_wrapper_subclass(
            cls, form.shape, form.stride(), dtype=form.dtype, device=device_of(array._runtime)
        )
        weight.array, weight.axes = array, axes
        return weight

    @classmethod
    def copy_of(cls, tensor: torch.Tensor, name: str) -> OffloadedTensor:
        """Copy a tensor in its own order, such as channels last, on which the kernels depend."""
        if tensor.is_contiguous():
            return cls(asarray(tensor, name=name))
        order = sorted(range(tensor.ndim), key=lambda axis: -tensor.stride(axis))
        axes = tuple(map(order.index, range(tensor.ndim)))
        return cls(asarray(tensor.permute(order), name=name), axes)

    @property
    def requires_grad(self) -> bool:
        return False

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        self.requires_grad_(wanted)

    def requires_grad_(self, requires_grad: bool = True) -> OffloadedTensor:
        if requires_grad:
            raise RuntimeError(NO_GRADIENTS)
        return self

    @property
    def data(self) -> torch.Tensor:
        return self.detach()

    @data.setter
    def data(self, values: torch.Tensor) -> None:
        if getattr(values, "array", None) is not self.array:
            raise RuntimeError(
                "an offloaded weight cannot be replaced, converted or moved; do that before "
                "offload(), or change its values with copy_()"
            )

    def data_ptr(self) -> int:
        """Give an address that lasts until the innermost running module returns."""
        if not running.modules:
            raise RuntimeError("an offloaded weight has an address only while its model is running")
        running.modules[-1].append(with_values(_OPERATION, [self], list)[0])
        return int(running.modules[-1][-1].data_ptr())

    def on_host(self) -> torch.Tensor:
        """Copy its values from wherever they are."""
        values = self.array.numpy()
        tensor = torch.from_numpy(values.reshape(-1).view("uint8"))
        tensor = tensor.view(self.dtype) if values.size else tensor.to(self.dtype)
        tensor = tensor.reshape(values.shape)
        return tensor if self.axes is None else tensor.permute(self.axes)

    def cpu(self, memory_format: torch.memory_format = torch.preserve_format) -> torch.Tensor:
        """Copy its values, even on the simulator, where PyTorch takes them to be on the CPU."""
        return self.on_host().to(memory_format=memory_format)

    def tolist(self) -> Any:
        return self.on_host().tolist()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.on_host().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> OffloadedTensor:
        return OffloadedTensor(self.array.copy(), self.axes)

    def __repr__(self) -> str:
        return f"<OffloadedTensor shape={tuple(self.shape)} dtype={self.dtype} on {self.device}>"

    @classmethod
    def __torch_dispatch__(
        cls, operation: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None
    ) -> Any:
        aten, kwargs = torch.ops.aten, kwargs or {}
        if torch.is_inference_mode_enabled() and operation.is_view:
            # A view shares its base's version counter, which a tensor made in this mode cannot.
            with torch.inference_mode(False):
                return cls.__torch_dispatch__(operation, types, args, kwargs)
        if operation in (aten.detach.default, aten.alias.default):
            return cls(args[0].array, args[0].axes)
        if operation is aten._to_copy.default and kwargs.get("device") == torch.device("cpu"):
            return operation(args[0].on_host(), **kwargs)
        leaves, structure = pytree.tree_flatten((args, kwargs))
        weights = [leaf for leaf in leaves if isinstance(leaf, cls)]

        def run(tensors: list[torch.Tensor]) -> Any:
            remaining = iter(tensors)
            replaced = [next(remaining) if isinstance(it, cls) else it for it in leaves]
            args, kwargs = pytree.tree_unflatten(replaced, structure)
            # An operation in place returns its argument.
            originals = {id(tensor): it for tensor, it in zip(tensors, weights, strict=True)}
            return pytree.tree_map(lambda it: originals.get(id(it), it), operation(*args, **kwargs))

        return with_values(_OPERATION, weights, run)


def device_of(runtime: Runtime) -> torch.device:
    """Give the device of a runtime's tensors. The simulator's are on the CPU."""
    device = runtime.device
    return torch.device("cpu") if device.is_simulated else torch.device("cuda", device.ordinal)


def with_values(
    site: _native.Site,
    weights: Sequence[OffloadedTensor],
    body: Callable[[list[torch.Tensor]], Result],
) -> Result:
    """Call `body` with ordinary tensors for at least one weight. Each is pinned while it lives."""
    runtime = weights[0].array._runtime
    framework = _frameworks.find(runtime, "torch")

    def run(pins: list[_native.Pin]) -> Result:
        tensors = []
        for pin, weight in zip(pins, weights, strict=True):
            tensor = framework.wrap(pin, weight.array._shape, weight.array._dtype)
            tensors.append(tensor if weight.axes is None else tensor.permute(weight.axes))
        return body(tensors)

    uses = [(it.array._buffer, it.array._offset, it.array._nbytes, ACCESS[None]) for it in weights]
    return runtime.manager.call(site, framework.current_stream(), uses, run)
