"""Each test gets a fresh manager: on the simulator, or with PREFETCH_TEST_DEVICE=gpu on the GPU."""

import os
import sys

import pytest
from rig import BUDGET, DEVICE

import cuda_prefetch as pf

os.environ["PREFETCH_ALLOW_MANAGED"] = "0"


@pytest.fixture(autouse=True)
def manager():
    # A test that failed would keep its arrays alive.
    sys.last_exc = sys.last_value = sys.last_traceback = None
    unset = dict.fromkeys(pf.Settings.__annotations__)
    pf.configure(**unset | {"device": DEVICE, "budget": BUDGET, "host_limit": "1GiB"})
    yield
    pf.synchronize()
