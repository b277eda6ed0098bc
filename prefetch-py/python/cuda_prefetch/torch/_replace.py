"""Puts offloaded tensors in the places of a model's own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import nn

from .._array import Array
from .._runtime import Runtime
from ._checkpoint import Checkpoint, are_equal
from ._placement import SMALL_BYTES
from ._weight import OffloadedTensor, device_of

# Smaller buffers, such as statistics and masks, stay ordinary tensors.
_LEAST_BUFFER_BYTES = 1 << 20


class _Place(NamedTuple):
    """Where a module has a tensor. It holds none itself, so each is freed once it is replaced."""

    full_name: str
    table: dict[str, Any]
    name: str
    is_in_state_dict: bool

    @property
    def tensor(self) -> torch.Tensor:
        return self.table[self.name]


def replace_weights(runtime: Runtime, model: nn.Module, checkpoint: Checkpoint | None) -> None:
    """Replace every parameter and large buffer, or raise before any."""
    # Small weights stay resident. Among the others, they would keep the driver from freeing those.
    groups = sorted(_tied_places(model), key=lambda tied: tied[0].tensor.nbytes > SMALL_BYTES)
    # Every check comes before any change.
    sources = [it for tied in groups for it in _sources(tied, checkpoint)]
    for tied, source in sources:
        new = _offloaded(runtime, tied[0].full_name, tied[0].tensor, source)
        for place in tied:
            place.table[place.name] = new
    for module in model.modules():
        if isinstance(module, nn.RNNBase):
            module._flat_weights = [getattr(module, name) for name in module._flat_weights_names]


def _tied_places(model: nn.Module) -> Iterable[list[_Place]]:
    """Give the places that have each tensor: several, if it is tied."""
    places: dict[object, list[_Place]] = {}
    for prefix, module in model.named_modules(remove_duplicate=False):
        for table in (module._parameters, module._buffers):
            for name, tensor in table.items():
                if tensor is not None:
                    is_saved = name not in module._non_persistent_buffers_set
                    place = _Place(f"{prefix}.{name}".removeprefix("."), table, name, is_saved)
                    places.setdefault(_identity(place.full_name, tensor), []).append(place)
    return places.values()


def _sources(
    tied: list[_Place], checkpoint: Checkpoint | None
) -> Iterator[tuple[list[_Place], Array | None]]:
    """Yield places with their values in the checkpoint, or `None` if they are to keep their own.

    A place for which the checkpoint has other values is untied, as the head of Flan-T5 must be.
    """
    tensor = tied[0].tensor
    # Old checkpoints have buffers that the model now computes, often in a narrower type.
    names = [place.full_name for place in tied if place.is_in_state_dict or tensor.is_meta]
    shape = tuple(tensor.shape)
    source = None if checkpoint is None else checkpoint.find(names, shape)
    if source is None and checkpoint and isinstance(tensor, nn.Parameter):
        raise ValueError(
            f"the checkpoint has no tensor {names[0]}; if Transformers makes it while loading, "
            "use from_pretrained(), and offload() with no checkpoint"
        )
    if source is None and tensor.is_meta:
        raise ValueError(
            f"{names[0]} has no values, and is in no checkpoint; make the model under "
            "empty_weights(), which keeps its buffers, and pass the checkpoint to offload()"
        )
    if checkpoint is None or source is None:
        yield tied, None
        return
    still_tied = []
    for place in tied:
        own = checkpoint.find([place.full_name], shape)
        if own is None or are_equal(own, source):
            still_tied.append(place)
        else:
            yield [place], own
    yield still_tied, source


def _identity(name: str, tensor: torch.Tensor) -> object:
    if type(tensor) not in (torch.Tensor, nn.Parameter) or tensor.layout != torch.strided:
        raise TypeError(
            f"{name} is a {type(tensor).__name__}; only plain, dense tensors are offloaded"
        )
    if tensor.is_meta or not tensor.numel():
        return id(tensor)
    return type(tensor), tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _offloaded(
    runtime: Runtime, name: str, tensor: torch.Tensor, source: Array | None
) -> torch.Tensor:
    is_parameter = isinstance(tensor, nn.Parameter)
    if not is_parameter and tensor.nbytes < _LEAST_BUFFER_BYTES:
        values = tensor if source is None else OffloadedTensor(source).on_host()
        return values.to(device_of(runtime))
    weight = OffloadedTensor.copy_of(tensor, name) if source is None else OffloadedTensor(source)
    # This makes it an instance of `nn.Parameter`.
    weight._is_param = is_parameter
    return weight
