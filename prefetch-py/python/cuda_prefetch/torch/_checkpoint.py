"""Gives a model that has no values yet those of a checkpoint."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from .._array import Array
from .._files import load_safetensors
from .._runtime import Path


@contextmanager
def empty_weights() -> Iterator[None]:
    """Make models whose parameters take no memory, for `offload` with a checkpoint.

    Unlike `torch.device("meta")` it leaves buffers their values, since checkpoints lack some.
    """

    def to_meta(module: torch.nn.Module, name: str, parameter: torch.Tensor | None) -> object:
        if parameter is None or parameter.is_meta:
            return None
        return torch.nn.Parameter(parameter.to("meta"), parameter.requires_grad)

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
