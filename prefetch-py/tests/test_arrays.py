"""Making, slicing, reading and writing arrays."""

import pickle
import random

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from rig import BUDGET, MIB, spill_all, words

import cuda_prefetch as pf

TYPES = ["bool", "int8", "uint16", "int32", "uint64", "float16", "float32", "float64", "complex64"]
TYPES += ["bfloat16", "float8_e4m3fn", "datetime64[s]", [("id", "i4"), ("weight", "f8")]]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_each_type_keeps_its_bytes_through_a_spill(dtype):
    dtype = np.dtype(dtype)
    values = (words(1200 * 16).view("u1")[: 1200 * dtype.itemsize] % 2).view(dtype).reshape(3, 400)
    x = pf.asarray(values)
    spill_all()
    assert (x.shape, x.dtype, x.tier) == ((3, 400), dtype, "host")
    assert x.numpy().tobytes() == values.tobytes()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,), (2, 3, 4, 5), (1, 3 * MIB)])
def test_any_shape_can_be_made_copied_and_filled(shape):
    assert_array_equal(pf.zeros(shape, "int16").numpy(), np.zeros(shape, "int16"), strict=True)
    assert_array_equal(pf.full(shape, 1.5).copy().numpy(), np.full(shape, 1.5), strict=True)
    assert_array_equal(pf.asarray(np.ones(shape)).numpy(), np.ones(shape), strict=True)


def test_an_array_may_exceed_the_budget_and_the_host_limit(tmp_path):
    pf.configure(host_limit=2 * BUDGET, spill_dir=tmp_path)
    values = words(6 * BUDGET)
    assert_array_equal(pf.asarray(values).numpy(), values)
    assert pf.stats().peak_device_bytes <= BUDGET
    assert pf.stats().to_disk_bytes > 0


def test_more_than_all_the_tiers_hold_is_refused_at_once():
    with pytest.raises(MemoryError, match="host limit"):
        pf.zeros(1 << 55, "uint8")
    assert pf.stats().peak_host_bytes == 0


def test_strided_swapped_and_converted_values_arrive_in_row_major_order():
    values = words(3 * BUDGET).reshape(-1, 1024)
    for source in (values.T, values[::-2], values.astype(">u4")):
        assert_array_equal(pf.asarray(source).numpy(), source)
    assert_array_equal(pf.asarray(values, "float64").numpy(), values.astype(float), strict=True)
    assert pf.asarray([[1, 2]], ml_dtypes.bfloat16).numpy().tolist() == [[1, 2]]


def test_an_index_gives_what_numpy_does_or_says_that_it_has_gaps():
    values, chance = np.arange(60).reshape(3, 4, 5), random.Random(1)
    x, viewed = pf.asarray(values), 0

    def bound():
        return chance.choice([None, None, chance.randint(-6, 6)])

    def part():
        step = chance.choice([None, None, None, 2, -1])
        return chance.choice([chance.randint(-3, 2), slice(bound(), bound(), step)])

    for _ in range(1500):
        index = [part() for _ in range(chance.randint(0, 3))]
        if chance.random() < 0.2:
            index.insert(chance.randint(0, len(index)), ...)
        expected = np.asarray(values[tuple(index)])
        if (np.diff(expected.ravel()) == 1).all():
            assert_array_equal(x[tuple(index)].numpy(), expected, strict=True)
            viewed += 1
        else:
            with pytest.raises(IndexError, match="one run of values"):
                x[tuple(index)]
    assert 500 < viewed < 1400


def test_views_share_their_values_and_outlive_their_array():
    x = pf.zeros((4, 6), "int32")
    flat, row = x.reshape(-1), x[2]
    x[1:3] = np.arange(6)
    x[2, 4:] = -1
    del x
    assert row.numpy().tolist() == [0, 1, 2, 3, -1, -1]
    assert flat[6:12].view("uint8").shape == (24,)
    assert flat.numpy().sum() == 19


def test_a_view_knows_its_first_row_however_it_is_written():
    x = pf.zeros((6, 2))
    assert [it.start for it in (x[2:4], x[2:4, :], x[-4:, ...], x[2:3, 1])] == [2] * 4


def test_a_copy_between_overlapping_views_reads_before_it_writes():
    values = words(2 * BUDGET)
    x = pf.asarray(values)
    x[1:] = x[:-1]
    assert_array_equal(x.numpy()[1:], values[:-1])


def test_arrow_arrays_chunks_slices_and_fixed_lists():
    assert pf.asarray(pa.array([1, 2, 3]).slice(1)).numpy().tolist() == [2, 3]
    assert pf.asarray(pa.chunked_array([[1.5], [], [2.5, 3]])).numpy().tolist() == [1.5, 2.5, 3]
    assert pf.asarray(pa.chunked_array([], pa.int8())).dtype == "int8"
    assert pf.asarray(pa.array([True, False])).numpy().tolist() == [True, False]
    points = pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.float32(), 2))
    assert pf.asarray(points.slice(1)).numpy().tolist() == [[3, 4], [5, 6]]


def test_a_producer_that_has_only_arrows_device_interface():
    class Producer:
        __arrow_c_device_array__ = pa.array(range(20)).slice(11).__arrow_c_device_array__

    assert pf.asarray(Producer()).numpy().tolist() == list(range(11, 20))


def test_it_pickles_converts_and_shows_itself():
    x = pf.asarray(np.arange(6, dtype="float32").reshape(2, 3))
    assert_array_equal(np.asarray(pickle.loads(pickle.dumps(x[1]))), [3, 4, 5])
    assert repr(x) == "<Array shape=(2, 3) dtype=float32 (24 B)>"
    assert [row.shape for row in x] == [(3,), (3,)]
    assert pf.asarray(x) is x


def test_hints_and_moves_choose_what_stays(tmp_path):
    pf.configure(spill_dir=tmp_path)
    kept, *others = (pf.asarray(words(MIB, seed)) for seed in range(8))
    kept.keep_resident()
    for other in others:
        other.data_prefetch().release()
    assert kept.tier == "device"
    kept.wont_need()
    next(it for it in others if it.tier == "host").will_need()
    assert kept.tier == "host"
    kept.move_to("disk")
    assert kept.tier == "disk"
    assert_array_equal(kept.numpy(), words(MIB, 0))


@pytest.mark.parametrize(
    ("mistake", "kind", "text"),
    [
        (lambda x: pf.asarray(["a"]), TypeError, "cannot hold"),
        (lambda x: pf.asarray(object()), TypeError, "cannot hold"),
        (lambda x: pf.asarray(None), TypeError, "NoneType"),
        (lambda x: pf.asarray(np.ma.array([1], mask=[1])), ValueError, "masked"),
        (lambda x: pf.asarray(pa.array([1, None])), ValueError, "1 nulls"),
        (lambda x: pf.asarray(pa.array([[1]])), TypeError, "list"),
        (lambda x: pf.asarray(x, "int8"), TypeError, "only host values"),
        (lambda x: pf.zeros(-1), ValueError, "negative"),
        (lambda x: pf.zeros(1.5), TypeError, "integer"),
        (lambda x: pf.zeros((1 << 40, 1 << 40)), ValueError, "addressed"),
        (lambda x: pf.zeros(1, "float33"), TypeError, "float33"),
        (lambda x: pf.Array(), TypeError, "asarray"),
        (lambda x: x[4], IndexError, "out of bounds"),
        (lambda x: x[0, 0], IndexError, "too many"),
        (lambda x: x[[0, 1]], TypeError, "list"),
        (lambda x: x[True], TypeError, "bool"),
        (lambda x: x.reshape(3), ValueError, "reshape"),
        (lambda x: x[:3].view("complex128"), ValueError, "whole"),
        (lambda x: x.__setitem__(..., [1, 2]), ValueError, "shape"),
        (lambda x: x.__setitem__(..., x[:2]), ValueError, "shape"),
        (lambda x: x.move_to("moon"), ValueError, "device, host, disk"),
        (lambda x: np.ones(4) * x, TypeError, "no arithmetic"),
        (lambda x: x[0] == 7, TypeError, "compared"),
        (lambda x: x[0] != x[1], TypeError, "compared"),
        (lambda x: x[1:3].view("complex128"), ValueError, "aligned"),
        (lambda x: x.__setitem__(..., pa.array([1, None, 3, 4])), ValueError, "1 nulls"),
    ],
)
def test_a_mistake_is_an_error_of_the_usual_kind(mistake, kind, text):
    x = pf.full(4, 7.0)
    with pytest.raises(kind, match=text):
        mistake(x)
    assert x.numpy().tolist() == [7] * 4
