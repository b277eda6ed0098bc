"""Brings the weights of each block of a model to the GPU while it runs.

No result depends on the blocks: a weight that is used outside its own brings itself. They only
save PyTorch's slow path through Python, and give kernels of other libraries ordinary tensors. The
manager learns their order from the calls.
"""

from __future__ import annotations

import functools
import gc
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn, TypeVar

import torch
from torch import nn
from torch.utils import _pytree as pytree

from .. import _frameworks, _native
from .._runtime import Path, Runtime, Size, current, size_in_bytes
from ._checkpoint import Checkpoint
from ._headroom import Headroom
from ._placement import Placement
from ._replace import replace_weights
from ._weight import NO_GRADIENTS, OffloadedTensor, running, with_values

Model = TypeVar("Model", bound=nn.Module)

# A module is one block if its weights are at most the budget over this.
_BLOCKS = 32


def offload(
    model: Model,
    checkpoint: Path | None = None,
    *,
    blocks: Iterable[type[nn.Module]] = (),
    headroom: Size | None = None,
) -> Model:
    """Make a model run on the GPU for inference, however large its weights are.

    Call it in place of `model.cuda()`. Weights are compressed, spilled and loaded ahead of their
    use, and results are those of the resident model bit for bit. The model then runs without
    autograd, and asking it for gradients is an error.

    Args:
        model: Any module, on the CPU or the GPU. It is changed in place, and returned.
        checkpoint: A `.safetensors` file, the index of several, or their folder. Weights are then
            read from there as they are needed, in its types, and may exceed host memory. Make the
            model under `empty_weights`.
        blocks: Classes of module that need all the weights inside them at once, as for a C++
            extension that is passed its children's.
        headroom: How much of the card to keep free for activations, by lowering the budget. By
            default it is up to a sixteenth.

    Raises:
        ValueError: A weight has no values, or the checkpoint does not suit the model.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"offload() takes a torch.nn.Module, not {type(model).__name__}")
    if any(isinstance(it.__dict__.get("forward"), _Block) for it in model.modules()):
        raise ValueError("this model, or a part of it, is offloaded already")
    runtime, classes = current(), tuple(blocks)
    if headroom is not None:
        headroom = size_in_bytes("headroom", headroom, runtime.device.total_bytes)
    if runtime.is_in_use():
        # A model and its blocks refer to each other, so one that was dropped may still be here.
        gc.collect()
    was_trainable = any(parameter.requires_grad for parameter in model.parameters())
    replace_weights(runtime, model, None if checkpoint is None else Checkpoint(checkpoint, model))

    found = dict(_find_blocks(model, runtime.budget // _BLOCKS, classes))
    largest = max((_size(slots) for slots in found.values()), default=0)
    shared = _Shared(Headroom(runtime, headroom, least_budget=4 * largest), was_trainable)
    for module, slots in found.items():
        module.forward = _Block(module, slots, shared)
    arrays = list({id(it.weight): it.weight.array for it in _slots(model.modules())}.values())
    placement = Placement(runtime, arrays, is_in_files=checkpoint is not None)
    model.forward = _Model(runtime, model, shared, placement)
    return model


class _Slot(NamedTuple):
    """A place in a module that has an offloaded weight."""

    module: nn.Module
    table: dict[str, Any]
    name: str
    weight: OffloadedTensor


class _Shared(threading.local):
    """What the blocks of one model share, and what this thread is doing with it."""

    def __init__(self, headroom: Headroom, was_trainable: bool) -> None:
        self.headroom, self.was_trainable = headroom, was_trainable
        self.has_all_weights = False


class _Block:
    """Stands in for a module's `forward`. PyTorch's hooks would not run after Ctrl-C."""

    def __init__(self, module: nn.Module, slots: list[_Slot], shared: _Shared) -> None:
        forward = module.forward
        functools.update_wrapper(self, forward, updated=())
        self._forward, self._slots, self._shared = forward, slots, shared
        self._weights = [slot.weight for slot in slots]
        self._site = _native.Site(type(module).__name__)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if running.modules or not torch.is_grad_enabled():
            return self._infer(args, kwargs)
        # Autograd would keep every weight pinned.
        with torch.no_grad():
            outputs = self._infer(args, kwargs)
        inputs = pytree.tree_leaves((args, kwargs))
        if self._shared.was_trainable or any(getattr(it, "requires_grad", False) for it in inputs):
            return pytree.tree_map_only(torch.Tensor, _without_gradient, outputs)
        return outputs

    def _infer(self, args: Any, kwargs: Any) -> Any:
        if self._shared.has_all_weights:
            return self._forward(*args, **kwargs)
        self._shared.headroom.keep()
        running.modules.append([])
        try:
            if not self._slots:
                return self._forward(*args, **kwargs)
            return with_values(
                self._site, self._weights, lambda tensors: self._run(tensors, args, kwargs)
            )
        finally:
            running.modules.pop()

    def _run(self, tensors: list[torch.Tensor], args: Any, kwargs: Any) -> Any:
        """Run with ordinary tensors in the slots, unless something else has been put there."""
        pairs = list(zip(self._slots, tensors, strict=True))
        try:
            for (_, table, name, weight), tensor in pairs:
                if table.get(name) is weight:
                    table[name] = tensor
            return self._forward(*args, **kwargs)
        finally:
            for (module, table, name, weight), tensor in pairs:
                if table.get(name) is tensor:
                    table[name] = weight
                    if type(module).__setattr__ is not nn.Module.__setattr__:
                        # Such a module, as an LSTM, may have kept the tensor elsewhere too.
                        setattr(module, name, weight)

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise TypeError("an offloaded model cannot be copied or pickled; use its state_dict()")


class _Model(_Block):
    """Stands in for the whole model's `forward`.

    While every array fits the budget, it keeps all the weights pinned from one call to the next.
    """

    def __init__(
        self, runtime: Runtime, model: nn.Module, shared: _Shared, placement: Placement
    ) -> None:
        super().__init__(model, _slots(model.modules()), shared)
        self._runtime, self._placement = runtime, placement
        self._size = _size(self._slots)
        self._kept: dict[int, list[torch.Tensor]] = {}
        runtime.hooks.caches.add(self)

    def release(self) -> None:
        """Let go of the weights, since something else needs room."""
        self._kept.clear()

    def _infer(self, args: Any, kwargs: Any) -> Any:
        shared = self._shared
        shared.headroom.keep()
        self._placement.begin_pass()
        if shared.has_all_weights or (tensors := self._all_weights()) is None:
            return self._forward(*args, **kwargs)
        try:
            shared.has_all_weights = True
            running.modules.append([])
            return self._run(tensors, args, kwargs)
        finally:
            shared.has_all_weights = False
            running.modules.pop()

    def _all_weights(self) -> list[torch.Tensor] | None:
        runtime = self._runtime
        if not 0 < self._size <= runtime.budget:
            return None
        stream = _frameworks.find(runtime, "torch").current_stream()
        if stream.handle == runtime.streams.own.handle:
            return None
        tensors = self._kept.get(stream.handle)
        if tensors is None and runtime.holds_all():
            # The card may have less to give than the budget.
            with suppress(_native.OutOfMemoryError):
                tensors = self._kept[stream.handle] = with_values(self._site, self._weights, list)
        return tensors


class _NoGradient(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, anchor: torch.Tensor, get: Callable[[], torch.Tensor]) -> Any:
        return get()

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> NoReturn:
        raise RuntimeError(NO_GRADIENTS)


def _without_gradient(output: torch.Tensor) -> torch.Tensor:
    """Make `backward` say why it cannot work. An argument would come back as a read-only view."""
    if not output.is_floating_point() or isinstance(output, OffloadedTensor):
        return output
    return _NoGradient.apply(torch.empty(0, requires_grad=True), output.detach)


def _slots(modules: Iterable[nn.Module]) -> list[_Slot]:
    return [
        _Slot(module, table, name, weight)
        for module in modules
        for table in (module._parameters, module._buffers)
        for name, weight in table.items()
        if isinstance(weight, OffloadedTensor)
    ]


def _size(slots: list[_Slot]) -> int:
    return sum({id(slot.weight): slot.weight.array.nbytes for slot in slots}.values())


def _find_blocks(
    module: nn.Module, most_bytes: int, classes: tuple[type[nn.Module], ...]
) -> Iterator[tuple[nn.Module, list[_Slot]]]:
    """Yield each module that has weights and is in no block, with those that it is to hold."""
    if not (inside := _slots(module.modules())):
        return
    # A container, such as a `ModuleList`, is never called.
    if type(module).forward is not nn.Module.forward:
        is_block = _size(inside) <= most_bytes or isinstance(module, classes)
        own = _slots([module])
        # A module with many weights of its own, such as experts, may use only a few at a time.
        is_too_large = _size(own) > most_bytes * _BLOCKS // (4 if len(own) > 2 else 1)
        yield module, inside if is_block else [] if is_too_large else own
        if is_block:
            return
    for child in module.children():
        yield from _find_blocks(child, most_bytes, classes)
