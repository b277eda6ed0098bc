"""Scans, against pyarrow."""

import ctypes
import datetime
import decimal
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from rig import BUDGET, ROOT, python

import cuda_prefetch as pf


def write(folder, **columns):
    pq.write_table(pa.table(columns), folder / "0.parquet", row_group_size=1 << 15)
    return folder


def events(folder, size):
    """Write ragged events of so many decoded bytes, and give their offsets and values."""
    random = np.random.default_rng(1)
    offsets = np.concatenate([[0], random.integers(0, 9, size // 20).cumsum()]).astype("int32")
    values = random.integers(0, 800, offsets[-1]).astype("float32") / 4
    write(folder, event=np.arange(size // 20), jet_pt=pa.ListArray.from_arrays(offsets, values))
    return offsets, values


@pytest.mark.parametrize("decode", ["cpu", "gpu"])
def test_ragged_columns_are_offsets_and_values(tmp_path, decode):
    offsets, values = events(tmp_path, BUDGET // 2)
    scan = pf.scan(tmp_path, ["jet_pt"], in_order=True, decode=decode)
    lists = [batch["jet_pt"] for batch in scan]
    assert len(lists) > 1
    assert_array_equal(
        np.concatenate([np.diff(it.offsets.numpy()) for it in lists]), np.diff(offsets)
    )
    assert_array_equal(np.concatenate([it.values.numpy() for it in lists]), values)
    assert scan.rows == len(offsets) - 1
    assert (scan.gpu_decoded_bytes > 0) == (decode == "gpu")


def test_the_histogram_example_on_four_times_the_budget(tmp_path):
    offsets, values = events(tmp_path, 4 * BUDGET)
    first = [values[a] for a, b in zip(offsets, offsets[1:], strict=False) if b - a >= 2]
    example = ROOT / "prefetch-py/examples/histogram.py"
    printed = python(example, tmp_path, CUDF_SPILL_DEVICE_LIMIT=str(BUDGET)).stdout
    assert list(map(int, printed.split())) == np.histogram(first, 25, (0, 200))[0].tolist()


@pytest.mark.parametrize("decode", ["cpu", "gpu"])
def test_each_type_has_its_form(tmp_path, decode):
    folder = write(
        tmp_path,
        flag=[True, False],
        day=[datetime.date(1970, 1, 3)] * 2,
        time=pa.array([5, 6], pa.timestamp("ms", "UTC")),
        price=[decimal.Decimal("1.25"), decimal.Decimal("-0.01")],
        text=["ab", "c"],
        code=pa.array(["x", "x"]).dictionary_encode(),
        jets=[[{"pt": 1.5}], [{"pt": 2.5}, {"pt": 3.5}]],
        point=pa.array([[1, 2], [3, 4]], pa.list_(pa.int16(), 2)),
        maybe=[[None, 7], None],
    )
    (batch,) = pf.scan(folder, decode=decode)
    assert (len(batch), batch.columns[:2], "day" in batch) == (2, ["flag", "day"], True)
    for array, expected in [
        (batch["flag"], [True, False]),
        (batch["day"], [2, 2]),
        (batch["time"], [5, 6]),
        (batch["price"], [[125, 0], [-1, -1]]),
        (batch["text"].offsets, [0, 2, 3]),
        (batch["text"].values, list(b"abc")),
        (batch["code"].indices, [0, 0]),
        (batch["code"].values.values, list(b"x")),
        (batch["jets"].values["pt"], [1.5, 2.5, 3.5]),
        (batch["point"], [[1, 2], [3, 4]]),
    ]:
        assert array.numpy().tolist() == expected
    with pytest.raises(ValueError, match=r"nullable\('maybe'\)"):
        batch["maybe"]
    lists, valid = batch.nullable("maybe")
    assert (valid.numpy()[0] & 3, lists.values.validity.numpy()[0] & 3) == (0b01, 0b10)
    assert lists.values.values.numpy()[1] == 7
    assert batch.nullable("day").validity is None
    assert batch.to_arrow().to_pylist() == pq.read_table(folder).to_pylist()


def test_the_device_capsule_has_the_columns_own_memory_and_pins_it(tmp_path):
    (batch,) = pf.scan(write(tmp_path, x=[1, 2, 3]))
    schema, capsule = batch.__arrow_c_device_array__()
    assert pa.schema(SimpleNamespace(__arrow_c_schema__=lambda: schema)).names == ["x"]

    get = ctypes.pythonapi.PyCapsule_GetPointer
    get.restype, get.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
    words = (ctypes.c_int64 * 13).from_address
    root = words(get(capsule, b"arrow_device_array"))
    length, children, device_type, event = root[0], root[6], root[11] & 0xFFFF, root[12]
    assert (length, device_type, event != 0) == (3, 2, True)
    child_buffers = words(words(children)[0])[5]
    assert words(child_buffers)[1] == batch["x"].data_prefetch().ptr

    pf.make_room("100%")
    assert batch["x"].tier == "device"
    del capsule
    pf.make_room("100%")
    assert batch["x"].tier == "host"


def test_pruning_skips_row_groups_and_a_loop_may_stop_early(tmp_path):
    write(tmp_path, x=np.arange(1 << 18))
    scan = pf.scan([tmp_path / "0.parquet"], prune={"x": (None, 10)})
    assert sum(map(len, scan)) == 1 << 15
    for _ in pf.scan(tmp_path, batch_bytes="8KiB"):
        break
    del _
    assert pf.stats().device_bytes == 0


def test_a_change_of_budget_does_not_end_a_scan_that_holds_no_memory(tmp_path):
    rows = 0
    for batch in pf.scan(write(tmp_path, x=pa.nulls(1 << 18))):
        rows += len(batch)
        pf.configure(budget=BUDGET // 2)
    assert rows == 1 << 18
    pf.configure(policy="lru")


def test_bad_input_is_an_error_of_the_usual_kind(tmp_path):
    with pytest.raises(FileNotFoundError, match="missing"):
        pf.scan(tmp_path / "missing")
    write(tmp_path, x=[1])
    with pytest.raises(ValueError, match="column y"):
        pf.scan(tmp_path, ["y"])
    with pytest.raises(KeyError, match="no column 'y'"):
        next(iter(pf.scan(tmp_path)))["y"]
    with pytest.raises(ValueError, match="at least one"):
        pf.scan([])
    with pytest.raises(ValueError, match="0 threads"):
        pf.scan(tmp_path, threads=0)
    for bounds in (5, (1, 2, 3), (datetime.date(2020, 1, 1), None)):
        with pytest.raises(TypeError, match="bounds of 'x'"):
            pf.scan(tmp_path, prune={"x": bounds})
    (tmp_path / "0.parquet").write_bytes(b"PAR1")
    with pytest.raises(ValueError, match="0.parquet"):
        pf.scan(tmp_path)
