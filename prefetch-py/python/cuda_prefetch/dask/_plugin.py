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
from .._runtime import Settings, Size, configure, current, size_in_bytes
from .._stats import stats
from ._results import Results
from ._stored import is_for_worker, is_in_task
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
            file for each worker. A worker that has a manager changes only those that are given.
    """

    name = "cuda-prefetch"

    def __init__(self, **settings: Unpack[Settings]) -> None:
        if unknown := settings.keys() - Settings.__annotations__.keys():
            raise TypeError(f"a worker has no setting {min(unknown)!r}")
        for name in ("budget", "host_limit", "disk_limit"):
            # From a worker, the error would be only that it has failed to start.
            if (size := settings.get(name)) is not None:
                size_in_bytes(name, cast(Size, size), 0)
        self.settings = settings

    def setup(self, worker: Any) -> None:
        """Start the manager and take over the worker's results, or else change its settings."""
        settings: Any = {name: it for name, it in self.settings.items() if it is not None}
        is_first = not isinstance(worker.data, Results)
        if is_first:
            settings = _defaults(worker) | settings
        if folder := settings.get("trace"):
            os.makedirs(folder, exist_ok=True)
            settings["trace"] = pathlib.Path(folder, f"{socket.gethostname()}-{os.getpid()}.jsonl")
        if is_first or settings:
            configure(**settings)
        if is_first:
            share_with("cupy")
            worker.memory_manager.data = worker.state.data = Results(worker.data)
            worker.metrics["prefetch"] = _metrics
            _mark_arrivals(worker)
            _wrap_tasks(worker)

    def teardown(self, worker: Any) -> None:
        """Complete the trace. The worker keeps its manager, which has its results."""
        current().manager.flush_trace()


async def dask_setup(worker: Any) -> None:
    """Serve `dask worker --preload cuda_prefetch.dask`, with the environment's settings."""
    await worker.plugin_add(plugin=Plugin(), name=Plugin.name, catch_errors=False)


def _defaults(worker: Any) -> Settings:
    settings = Settings(trace=os.environ.get("PREFETCH_TRACE") or None)
    if not os.environ.get("CUDF_SPILL_DEVICE_LIMIT"):
        settings["budget"] = f"{CARD_PERCENT}%"
    if (limit := worker.memory_manager.memory_limit) and not os.environ.get("PREFETCH_HOST_LIMIT"):
        settings["host_limit"] = int(limit * _HOST_SHARE)
    return settings


def _wrap_tasks(worker: Any) -> None:
    """Have tasks given ordinary arrays. Unlike a plugin's hooks, this lasts as the results do."""
    run, stored = worker.execute, worker.data.stored

    async def execute(key: Any, **options: Any) -> Any:
        # A task that secedes starts the next one, in a copy of its context.
        is_in_task.set(False)
        task = worker.state.tasks[key]
        spec, executor = task.run_spec, (task.annotations or {}).get("executor", "default")
        # An alias touches no values, and a task in another process is sent copies.
        if isinstance(spec, Alias) or "ThreadPool" not in str(type(worker.executors.get(executor))):
            return await run(key, **options)
        inputs = {it.key: stored(it.key) for it in task.dependencies if stored(it.key)}
        ready = worker.state.ready.peekn(_TASKS_AHEAD)
        keys = (it.key for later in ready for it in later.dependencies)
        task.run_spec = Task(spec, key, inputs, [it for key in keys for it in stored(key)])
        try:
            return await run(key, **options)
        finally:
            task.run_spec = spec

    worker.execute = execute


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
