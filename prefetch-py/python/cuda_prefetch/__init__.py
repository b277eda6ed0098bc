"""GPU arrays that may outgrow the card, for CuPy, PyTorch, Numba and Triton.

An `Array` has no pointer, and may be larger than the GPU. `prefetch` hands views of it to your
function as ordinary device arrays, and `in_step` cuts it into views that fit:

>>> import cuda_prefetch as pf
>>> x, y = pf.asarray([1.0, 2.0]), pf.zeros(2, "float64")
>>> @pf.prefetch("x", "y")
... def step(a, x, y):
...     y += a * x
>>> for xs, ys in pf.in_step(x, y):
...     step(2.0, xs, ys)
>>> y.numpy()
array([2., 4.])

With no GPU it runs on a simulator, where functions get NumPy arrays.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from ._allocators import make_room, share_with
from ._array import Array, Halo
from ._batch import Batch, Dictionary, Nullable, Ragged
from ._creation import asarray, empty, full, zeros
from ._decorator import prefetch, record_stream
from ._files import fromfile, load, load_safetensors
from ._native import OutOfMemoryError
from ._pin import Pin
from ._report import Finding, Report, report
from ._runtime import Info, Settings, configure, info, synchronize
from ._scan import Scan, scan
from ._stats import Stats, stats
from ._steps import in_step

if TYPE_CHECKING:
    from . import torch as torch

__version__ = "0.2.0"
__all__ = [
    "Array",
    "Batch",
    "Dictionary",
    "Finding",
    "Halo",
    "Info",
    "Nullable",
    "OutOfMemoryError",
    "Pin",
    "Ragged",
    "Report",
    "Scan",
    "Settings",
    "Stats",
    "asarray",
    "configure",
    "empty",
    "fromfile",
    "full",
    "in_step",
    "info",
    "load",
    "load_safetensors",
    "make_room",
    "prefetch",
    "record_stream",
    "report",
    "scan",
    "share_with",
    "stats",
    "synchronize",
    "zeros",
]


def __getattr__(name: str) -> ModuleType:
    """Import a framework's submodule when it is first used."""
    if name in ("dask", "torch"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
