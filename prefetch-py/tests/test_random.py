"""Random work on views, through all three tiers and beside an escaped array, against NumPy.

PREFETCH_TEST_CASES gives the number of seeds.
"""

import os
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rig import MIB, on_simulator

import cuda_prefetch as pf


def add(x, y):
    y += x


def fill(y, value):
    y.fill(value)


class Model:
    """An array in a file, an uploaded one and one of zeros, each with what it should hold."""

    def __init__(self, seed, folder):
        self.random, values = random.Random(seed), np.random.default_rng(seed)
        self.size = self.random.choice([300_001, 700_000])
        tops = [self.random.choice([4, 1 << 31]), self.random.choice([4, 1 << 31]), 1]
        self.expected = [values.integers(0, top, self.size, "uint32") for top in tops]
        np.save(folder / "x.npy", self.expected[0])
        zeros = pf.zeros(self.size, "uint32")
        self.arrays = [pf.load(folder / "x.npy"), pf.asarray(self.expected[1]), zeros]
        self.escaped = None

    def view(self, length):
        which, start = self.random.randrange(3), self.random.randrange(self.size - length)
        return (it[which][start : start + length] for it in (self.arrays, self.expected))

    def step(self):
        choose = self.random.choice
        length, value = choose([1, 100, 40_000, 70_001]), self.random.randrange(1 << 20)
        (x, x_values), (y, y_values) = self.view(length), self.view(length)
        match self.random.randrange(9):
            case 0:
                pf.prefetch("x", "y")(add)(x, y)
                add(x_values, y_values)
            case 1:
                pf.prefetch(**{choose(["read", "write", "overwrite"]): "y"})(fill)(y, value)
                fill(y_values, value)
            case 2:
                y[:], y_values[:] = x, x_values.copy()
            case 3:
                self.escaped = pf.prefetch(lambda it: it)(y), y_values
            case 4 if self.escaped:
                for it in self.escaped:
                    it += 3
                assert_array_equal(*self.escaped)
            case 5:
                self.escaped = None
                y.move_to(choose(["device", "host", "disk"]))
            case 6:
                choose([y.will_need, y.wont_need, y.keep_resident])()
            case 7:
                self.escaped = None
                y.discard()
                y[:] = y_values
            case _:
                assert_array_equal(y.numpy(), y_values)


@on_simulator
@pytest.mark.parametrize("seed", range(int(os.environ.get("PREFETCH_TEST_CASES", "40"))))
def test_no_value_is_wrong_and_no_call_hangs(seed, tmp_path):
    pf.configure(budget=2 * MIB, host_limit=2 * MIB, spill_dir=tmp_path)
    model = Model(seed, tmp_path)
    for _ in range(80):
        model.step()
    model.escaped = None
    for array, values in zip(model.arrays, model.expected, strict=True):
        assert_array_equal(array.numpy(), values)
