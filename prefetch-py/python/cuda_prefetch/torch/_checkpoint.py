"""Gives a model that has no values yet those of a checkpoint."""

from __future__ import annotations

import sys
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
        if any(self._spelling([name]) is None for name, _ in model.named_parameters()):
            self._arrays = _renamed(self._arrays, model)

    def find(self, names: list[str], shape: tuple[int, ...]) -> Array | None:
        """Give the tensor that has any of these names. Tied weights are saved under only one."""
        if (name := self._spelling(names)) is None:
            return None
        if (array := self._arrays[name]).shape != shape:
            raise ValueError(f"{name} is {array.shape} in the checkpoint, but {shape} in the model")
        return array

    def _spelling(self, names: list[str]) -> str | None:
        others = [
            it for name in names for it in (name.removeprefix(self._prefix), self._prefix + name)
        ]
        return next((name for name in names + others if name in self._arrays), None)


def _renamed(arrays: dict[str, Array], model: torch.nn.Module) -> dict[str, Array]:
    """Rename tensors as Transformers 5 does, and drop those whose values it would convert."""
    mapping = sys.modules.get("transformers.conversion_mapping")
    if mapping is None or not hasattr(model, "base_model_prefix"):
        return arrays
    from transformers import core_model_loading as loading

    rules, own = mapping.get_model_conversion_mapping(model), model.state_dict()
    renamings = [it for it in rules if isinstance(it, loading.WeightRenaming)]
    converters = [it for it in rules if isinstance(it, loading.WeightConverter)]
    renamed: dict[str, Array] = {}
    # Some rules depend on the names that came before.
    for saved in sorted(arrays, key=loading.dot_natural_key):
        name, converter = loading.rename_source_key(
            saved, renamings, converters, model.base_model_prefix, own
        )
        if name not in own:
            renamed.setdefault(saved, arrays[saved])
        elif converter is None:
            renamed[name] = arrays[saved]
    return renamed


def are_equal(one: Array, other: Array) -> bool:
    """Whether two tensors of one shape have the same type and bytes."""
    if one is other or one.dtype != other.dtype:
        return one is other
    one, other = one.reshape(-1).view("uint8"), other.reshape(-1).view("uint8")
    pieces = (slice(at, at + _COMPARED_BYTES) for at in range(0, len(one), _COMPARED_BYTES))
    return all((one[it].numpy() == other[it].numpy()).all() for it in pieces)
