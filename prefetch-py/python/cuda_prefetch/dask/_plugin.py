"""Gives a worker its manager."""

from __future__ import annotations

import dataclasses
import os
import pathlib
import socket
from typing import TYPE_CHECKING, Any, cast

from dask.task_spec import Alias
from distributed import WorkerPlugin

from .._allocators import share_with
from .._runtime import Settings, configure, current
from .._stats import stats
from ._results import Results
from ._stored import is_for_worker
from ._task import Task

if TYPE_CHECKING:
    from typing_extensions import Unpack

# The default budget, in percent of the card. The rest is for the tasks' own temporaries.
CARD_PERCENT = 70
# Pinned memory counts toward the worker's limit, at 80% of which it pauses.
_HOST_SHARE = 0.5
# How many ready tasks have their inputs loaded ahead.
_TASKS_AHEAD = 2


class Plugin(WorkerPlugin):  # type: ignore[misc]
    """Keeps a worker's device results within a budget, and loads them ahead of its ready tasks.

    `client.register_plugin(Plugin(budget="30GiB"))` gives it to the workers of any cluster.

    Args:
        settings: Those of `configure`, for each worker. The budget is by default 70% of the card,
            and the host limit half of the worker's memory limit. `trace` is a folder, which gets a
            file for each worker.
    """

    name = "cuda-prefetch"
    idempotent = True

    def __init__(self, **settings: Unpack[Settings]) -> None:
        if unknown := settings.keys() - Settings.__annotations__.keys():
            raise TypeError(f"a worker has no setting {min(unknown)!r}")
        self.settings = settings

    def setup(self, worker: Any) -> None:
        """Start the manager, and take over the worker's results."""
        if not isinstance(worker.data, Results):
            configure(**self._settings_of(worker))
            share_with("cupy")
            worker.memory_manager.data = worker.state.data = Results(worker.data)
            worker.metrics["prefetch"] = _metrics
            _mark_arrivals(worker)
        self._worker = worker

    def teardown(self, worker: Any) -> None:
        """Complete the trace."""
        current().manager.flush_trace()

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        """Have a task that is about to run given ordinary arrays."""
        if finish != "executing":
            return
        worker = self._worker
        task = worker.state.tasks[key]
        executor = worker.executors.get(task.annotations.get("executor", "default"))
        # An alias touches no values, and a task in another process is sent copies.
        if isinstance(task.run_spec, Alias | Task) or "ThreadPool" not in type(executor).__name__:
            return
        inputs = (
            it.key for ready in worker.state.ready.peekn(_TASKS_AHEAD) for it in ready.dependencies
        )
        task.run_spec = Task(
            task.run_spec, key, [it for key in inputs for it in worker.data.stored(key)]
        )

    def _settings_of(self, worker: Any) -> Settings:
        settings: Any = {name: it for name, it in self.settings.items() if it is not None}
        if not os.environ.get("CUDF_SPILL_DEVICE_LIMIT"):
            settings.setdefault("budget", f"{CARD_PERCENT}%")
        if (limit := worker.memory_manager.memory_limit) and not os.environ.get(
            "PREFETCH_HOST_LIMIT"
        ):
            settings.setdefault("host_limit", int(limit * _HOST_SHARE))
        if folder := settings.get("trace") or os.environ.get("PREFETCH_TRACE"):
            os.makedirs(folder, exist_ok=True)
            settings["trace"] = pathlib.Path(folder, f"{socket.gethostname()}-{os.getpid()}.jsonl")
        return cast(Settings, settings)


async def dask_setup(worker: Any) -> None:
    """Serve `dask worker --preload cuda_prefetch.dask`, with the environment's settings."""
    await worker.plugin_add(plugin=Plugin(), name=Plugin.name, catch_errors=False)


def _mark_arrivals(worker: Any) -> None:
    gather = worker.gather_dep

    async def gather_dep(*args: Any, **kwargs: Any) -> Any:
        # It is the whole of an asyncio task, which has a context of its own.
        is_for_worker.set(True)
        return await gather(*args, **kwargs)

    worker.gather_dep = gather_dep


def _metrics(worker: Any) -> dict[str, int]:
    figures = dataclasses.asdict(stats()) | {"budget": current().budget}
    return {name: value for name, value in figures.items() if isinstance(value, int)}
