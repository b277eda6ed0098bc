"""Gives each Dask worker a manager, which keeps its device results within a budget.

Dask does the scheduling and the network. Tasks get ordinary CuPy arrays, or on the simulator
NumPy's, so `dask.array` code does not change.
"""

from ._cluster import LocalCluster
from ._collections import map_batches, to_device, to_host
from ._plugin import Plugin, dask_setup

__all__ = ["LocalCluster", "Plugin", "dask_setup", "map_batches", "to_device", "to_host"]
