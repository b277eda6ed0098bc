"""A cluster on this machine."""

from __future__ import annotations

import copy
import os
from collections import Counter
from typing import Any

import distributed

from .. import _native
from .._runtime import Settings
from ._plugin import CARD_PERCENT, Plugin


class LocalCluster(distributed.LocalCluster):  # type: ignore[misc]
    """Worker processes on this machine's GPUs, each with a manager.

    Args:
        n_workers: By default one for each GPU. More take turns at the GPUs.
        device: `"auto"`, `"gpu"`, or `"sim"`, which gives each worker a simulator of its own.
        threads_per_worker: The tasks that a worker runs at once.
        options: Each worker's settings, as for `Plugin`, and those of Dask's `LocalCluster`.
            Workers of one GPU divide its default budget.
    """

    def __init__(
        self,
        n_workers: int | None = None,
        *,
        device: str = "auto",
        threads_per_worker: int = 1,
        **options: Any,
    ) -> None:
        # Dask's destructor reads this, also if an argument is refused.
        self.status = distributed.Status.closed
        if device not in ("auto", "gpu", "sim"):
            raise ValueError(f'device is "auto", "gpu" or "sim", not {device!r}')
        if not options.pop("processes", True):
            raise ValueError("each worker needs a process of its own")
        problem = None if device == "sim" else _native.Device.problem()
        if problem and device == "gpu":
            raise RuntimeError(problem)
        self._gpus = [] if problem or device == "sim" else _visible_gpus()
        count = len(self._gpus) or 1 if n_workers is None else n_workers
        settings = {name: options.pop(name) for name in Settings.__annotations__ if name in options}
        if self._gpus and not os.environ.get("CUDF_SPILL_DEVICE_LIMIT"):
            sharing = max(-(-count // len(self._gpus)), 1)
            if settings.get("budget") is None:
                settings["budget"] = f"{CARD_PERCENT / sharing:.3f}%"
        plugins = [Plugin(device=device, **settings), *options.pop("plugins", ())]
        super().__init__(
            n_workers=count,
            threads_per_worker=threads_per_worker,
            processes=True,
            plugins=plugins,
            **options,
        )

    async def _start(self) -> None:
        for name, spec in self.worker_spec.items():
            self.worker_spec[name] = self._on_a_gpu(spec)
        await super()._start()

    def new_worker_spec(self) -> dict[Any, Any]:
        """Describe one more worker, on the GPU that has the fewest."""
        return {name: self._on_a_gpu(it) for name, it in super().new_worker_spec().items()}

    def _on_a_gpu(self, spec: dict[str, Any]) -> dict[str, Any]:
        if not self._gpus:
            return spec
        taken = Counter(it.get("gpu") for it in self.worker_spec.values())
        gpu, options = min(self._gpus, key=taken.__getitem__), copy.copy(spec["options"])
        options["env"] = (options.get("env") or {}) | {"CUDA_VISIBLE_DEVICES": gpu}
        return spec | {"options": options, "gpu": gpu}


def _visible_gpus() -> list[str]:
    count, names = _native.Device.visible(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return (
        [it.strip() for it in names.split(",")[:count]] if names else list(map(str, range(count)))
    )
