"""Arrays that are backed by files."""

import json
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rig import BUDGET, MIB, words
from safetensors.numpy import save_file

import cuda_prefetch as pf


@pf.prefetch("x")
def total(x):
    return int(x.sum(dtype="uint64"))


def test_a_file_of_more_than_the_host_limit_never_goes_to_the_spill_file(tmp_path):
    pf.configure(host_limit=BUDGET, spill_dir=tmp_path)
    values = words(4 * BUDGET).reshape(-1, 8)
    np.save(tmp_path / "x.npy", values)
    x = pf.asarray(tmp_path / "x.npy")
    for _ in range(2):
        assert sum(total(xs) for (xs,) in pf.in_step(x)) == values.sum(dtype="uint64")
    assert_array_equal(x[5:9].numpy(), values[5:9])
    assert pf.stats().to_disk_bytes == 0


def test_a_file_that_has_changed_is_an_error(tmp_path):
    np.save(tmp_path / "x.npy", words(4 * BUDGET))
    x = pf.load(tmp_path / "x.npy")
    np.save(tmp_path / "x.npy", words(MIB))
    with pytest.raises(OSError, match="x.npy"):
        x.numpy()


@pytest.mark.parametrize(
    "values",
    [
        np.asfortranarray(np.arange(6).reshape(2, 3)),
        np.arange(3, dtype=">f4"),
        np.ones(()),
        np.ones((0, 2)),
    ],
)
def test_npy_files_of_any_order_and_shape(tmp_path, values):
    np.save(tmp_path / "x.npy", values)
    loaded = pf.load(str(tmp_path / "x.npy")).numpy()
    assert (loaded.shape, loaded.tolist()) == (values.shape, values.tolist())


def test_a_file_of_bfloat16_whose_type_numpy_has_lost_is_an_error_that_names_the_cure(tmp_path):
    np.save(path := tmp_path / "x.npy", np.ones(3, "bfloat16"))
    with pytest.raises(TypeError, match=r"x.npy.*fromfile.*\(3,\), offset=128"):
        pf.load(path)
    assert pf.fromfile(path, "bfloat16", (3,), offset=128).numpy().tolist() == [1, 1, 1]


@pytest.mark.parametrize("name", ["größe 数.npy", os.fsdecode(b"caf\xe9.npy")], ids=ascii)
def test_a_file_of_any_name(tmp_path, name):
    np.save(tmp_path / name, [1, 2])
    assert pf.load(tmp_path / name).numpy().tolist() == [1, 2]


def test_raw_values_from_an_offset(tmp_path):
    (path := tmp_path / "raw").write_bytes(b"abc" + np.arange(4, dtype="i2").tobytes())
    assert pf.fromfile(path, "int16", offset=3).numpy().tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="cut short"):
        pf.fromfile(path, "int16")


def test_a_checkpoint_in_shards_by_its_index_or_its_folder(tmp_path):
    tensors = {"a": np.arange(6.0).reshape(2, 3), "b": np.ones(3, "int8"), "c": np.ones(0, "f2")}
    save_file({"a": tensors["a"]}, tmp_path / "1.safetensors", {"format": "pt"})
    save_file({"b": tensors["b"], "c": tensors["c"]}, tmp_path / "2.safetensors")
    assert pf.load_safetensors(tmp_path).keys() == tensors.keys()
    save_file(tensors, tmp_path / "consolidated.safetensors")
    with pytest.raises(ValueError, match="several files"):
        pf.load_safetensors(tmp_path)
    index = {"weight_map": {"a": "1.safetensors", "b": "2.safetensors", "c": "2.safetensors"}}
    text = json.dumps(index, indent=2)
    (tmp_path / "model.safetensors.index.json").write_text(text, "utf-8-sig", newline="\r\n")
    # macOS leaves one of these beside each file on another system's disk.
    (tmp_path / "._model.safetensors.index.json").write_bytes(b"\0\5\26\7")
    for name, array in pf.load_safetensors(tmp_path).items():
        assert_array_equal(array.numpy(), tensors[name], strict=True)


@pytest.mark.parametrize("keep", [0, 5, 30, -1])
def test_a_file_that_is_cut_short_is_named(tmp_path, keep):
    np.save(tmp_path / "x.npy", np.ones(8))
    save_file({"a": np.ones(8)}, tmp_path / "x.safetensors")
    for name, read in {"x.npy": pf.load, "x.safetensors": pf.load_safetensors}.items():
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:keep])
        with pytest.raises(ValueError, match=name):
            read(tmp_path / name)
        with pytest.raises(FileNotFoundError):
            read(tmp_path / "missing")


def test_an_array_can_be_saved_over_its_own_file(tmp_path):
    path, values = tmp_path / "x.npy", words(2 * BUDGET)
    np.save(path, values)
    x = pf.load(path)
    x[:3] = values[:3] = 7
    assert np.shape(x) == values.shape
    np.save(path, x[:-1])
    assert_array_equal(np.load(path), values[:-1])
