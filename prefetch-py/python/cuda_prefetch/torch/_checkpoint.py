"""Gives a model that has no values yet those of a checkpoint."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.utils.weak import WeakIdKeyDictionary

from .._array import Array
from .._files import load_safetensors
from .._runtime import Path

_COMPARED_BYTES = 1 << 24


@contextmanager
def empty_weights() -> Iterator[None]:
    """Make models whose parameters take no memory, for `offload` with a checkpoint.

    Unlike `torch.device("meta")` it leaves buffers their values, since checkpoints lack some.
    """
    # A parameter that is given to several modules stays one.
    made = WeakIdKeyDictionary()

    def to_meta(module: torch.nn.Module, name: str, parameter: torch.Tensor | None) -> object:
        if parameter is None or parameter.is_meta:
            return None
        empty = torch.nn.Parameter(parameter.to("meta"), parameter.requires_grad)
        return made.setdefault(parameter, empty)

    with torch.nn.modules.module.register_module_parameter_registration_hook(to_meta):
        yield


class Checkpoint:
    """The tensors of some safetensors files, by the names that a model has for them."""

    def __init__(self, path: Path, model: torch.nn.Module) -> None:
        self._arrays = load_safetensors(path)
        # Transformers saves a base model with or without the name that its heads have for it.
        self._prefix = f"{getattr(model, 'base_model_prefix', '')}."

    def find(self, names: list[str], shape: tuple[int, ...]) -> Array | None:
        """Give the tensor that has any of these names. Tied weights are saved under only one."""
        others = [
            it for name in names for it in (name.removeprefix(self._prefix), self._prefix + name)
        ]
        for name in names + others:
            if (array := self._arrays.get(name)) is not None:
                if array.shape != shape:
                    raise ValueError(
                        f"{name} is {array.shape} in the checkpoint, but {shape} in the model"
                    )
                return array
        return None


def are_equal(one: Array, other: Array) -> bool:
    """Whether two tensors of one shape have the same type and bytes."""
    if one is other or one.dtype != other.dtype:
        return one is other
    one, other = one.reshape(-1).view("uint8"), other.reshape(-1).view("uint8")
    pieces = (slice(at, at + _COMPARED_BYTES) for at in range(0, len(one), _COMPARED_BYTES))
    return all((one[it].numpy() == other[it].numpy()).all() for it in pieces)
