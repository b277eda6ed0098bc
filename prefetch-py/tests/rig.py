"""What the tests share."""

import ctypes
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import cuda_prefetch as pf

DEVICE = os.environ.get("PREFETCH_TEST_DEVICE", "sim")
MIB = 1 << 20
BUDGET = 4 * MIB
ROOT = Path(__file__).parents[2]

on_gpu = pytest.mark.skipif(DEVICE != "gpu", reason="it needs a GPU")
on_simulator = pytest.mark.skipif(DEVICE != "sim", reason="it needs the simulator")


def words(size, seed=0):
    """Give so many bytes of random 32-bit words."""
    return np.random.default_rng(seed).integers(0, 1 << 32, size // 4, np.uint32)


def host(values):
    """Copy what a function was given, or has returned, to the host."""
    return values.get() if hasattr(values, "get") else np.array(values)


def spill_all():
    """Push out whatever is not pinned, and put other values where it was."""
    for (view,) in pf.in_step(pf.asarray(words(2 * pf.info().budget, seed=99))):
        view.data_prefetch().release()
    pf.make_room("100%")


def new_stream():
    """Give the raw handle of a stream that does not wait for the default one."""
    driver = ctypes.CDLL("libcuda.so" if DEVICE == "sim" else "libcuda.so.1")
    handle = ctypes.c_void_p()
    pf.synchronize()
    assert driver.cuStreamCreate(ctypes.byref(handle), 1) == 0
    return handle.value


def python(*arguments, **variables):
    """Run Python in a process of its own, which must end well."""
    variables = os.environ | variables | ({"CUDA_VISIBLE_DEVICES": ""} if DEVICE == "sim" else {})
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


def run(code, **variables):
    """Run some code in a process of its own, which has imported `np` and `pf`."""
    start = "import numpy as np, cuda_prefetch as pf\n"
    return python("-c", start + textwrap.dedent(code), **variables)
