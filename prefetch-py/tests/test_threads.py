"""Threads, side streams and escaped arrays together, under a tight budget.

It runs for PREFETCH_TEST_SECONDS, which the GPU suite sets to a minute.
"""

import contextlib
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_array_equal
from rig import BUDGET, DEVICE, host, words

import cuda_prefetch as pf

THREADS, ROWS, WIDTH = 4, 64, 1 << 13
SECONDS = float(os.environ.get("PREFETCH_TEST_SECONDS", "2"))


class NoStream(contextlib.nullcontext):
    """The simulator's functions run at once, on no stream."""

    ptr = 0

    def synchronize(self):
        pass


def new_stream():
    if DEVICE == "sim":
        return NoStream()
    import cupy

    return cupy.cuda.Stream(non_blocking=True)


@pf.prefetch("x", "y")
def add(x, y):
    y += x


@pf.prefetch(read="x", write="y")
def add_declared(x, y):
    y += x


@pf.prefetch("x", "y")
def add_on_side(x, y, side):
    pf.record_stream(side)
    with side:
        y += x


@pf.prefetch("y")
def escape(y):
    return y


def work(seed, shared, terms, deadline):
    chance, streams = random.Random(seed), [new_stream() for _ in range(3)]
    # Half of the threads have values that compress.
    expected = words(4 * ROWS * WIDTH, seed).reshape(ROWS, WIDTH) >> (seed % 2 * 24)
    own, escaped, steps = pf.asarray(expected), [], 0
    while time.monotonic() < deadline or steps < 100:
        steps += 1
        start = chance.randrange(ROWS)
        rows, choice = slice(start, start + chance.randint(1, 4)), chance.randrange(8)
        if chance.random() < 0.02:
            streams[chance.randrange(3)] = new_stream()
        stream = chance.choice(streams)
        with stream:
            if choice < 4:
                if choice == 3:
                    add_on_side(shared[rows], own[rows], chance.choice(streams))
                else:
                    (add if choice else add_declared)(shared[rows], own[rows])
                expected[rows] += terms[rows]
            elif choice == 4:
                escaped.append((rows, escape(own[rows])))
                del escaped[:-2]
            elif choice == 5 and escaped:
                rows, array = escaped.pop(0)
                # As with any device array, its order against other streams is the user's business.
                pf.synchronize()
                assert_array_equal(host(array), expected[rows])
                array += 1
                expected[rows] += 1
                del array
                if escaped:
                    stream.synchronize()
            else:
                assert_array_equal(own[rows].numpy(), expected[rows])
    assert_array_equal(own.numpy(), expected)
    return steps


def test_no_value_is_wrong_and_no_thread_hangs():
    pf.configure(budget=BUDGET * 3 // 4)
    terms = words(4 * ROWS * WIDTH, 77).reshape(ROWS, WIDTH) % np.uint32(3)
    shared, deadline = pf.asarray(terms), time.monotonic() + SECONDS
    with ThreadPoolExecutor(THREADS) as pool:
        steps = sum(pool.map(lambda seed: work(seed, shared, terms, deadline), range(THREADS)))
    stats = pf.stats()
    print(f"{steps} steps\n{stats}")
    assert stats.peak_device_bytes <= BUDGET * 3 // 4
    assert stats.to_host_bytes > 0
