"""`data_prefetch`, DLPack and the array interface."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rig import MIB, new_stream, on_simulator, spill_all, words

import cuda_prefetch as pf


def is_pinned(x):
    pf.make_room("100%")
    return x.tier == "device"


@on_simulator
def test_a_dlpack_consumer_keeps_the_pin_and_may_write():
    x = pf.asarray(words(MIB).reshape(-1, 4))
    with x[2:].data_prefetch() as pin:
        theirs = np.from_dlpack(pin)
    assert is_pinned(x)
    assert_array_equal(theirs, words(MIB).reshape(-1, 4)[2:])
    theirs[0] = 7
    del theirs
    assert not is_pinned(x)
    assert x[2].numpy().tolist() == [7] * 4


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_that_nobody_takes_ends_its_pin(version):
    x = pf.zeros(4)
    capsule = x.data_prefetch().__dlpack__(stream=new_stream(), max_version=version)
    assert ("versioned" in repr(capsule)) == bool(version)
    assert is_pinned(x)
    del capsule
    assert not is_pinned(x)


def test_the_array_interface_keeps_the_pin_for_as_long_as_its_owner():
    x = pf.asarray(words(MIB))
    spill_all()
    with x.data_prefetch(SimpleNamespace(__cuda_stream__=lambda: (0, new_stream()))) as pin:
        interface = pin.__cuda_array_interface__
        assert interface["data"] == (pin.ptr, False)
    assert is_pinned(x)
    copy = pf.asarray(SimpleNamespace(__cuda_array_interface__=interface))
    assert_array_equal(copy.numpy(), words(MIB))
    del pin
    assert not is_pinned(x)


def test_bfloat16_crosses_dlpack():
    x = pf.asarray([1.5, -2], "bfloat16")
    assert_array_equal(pf.asarray(x.data_prefetch()).numpy(), x.numpy(), strict=True)


def test_what_a_pin_cannot_do_is_an_error():
    pin = pf.zeros(2, "datetime64[s]").data_prefetch()
    with pytest.raises(BufferError, match="no type"):
        pin.__dlpack__()
    with pytest.raises(BufferError, match="no copy"):
        pin.__dlpack__(copy=True)
    pin.release()
    assert "released" in repr(pin)
    with pytest.raises(ValueError, match="released"):
        pin.record_stream(0)


def test_an_array_on_another_device_is_refused():
    with pytest.raises(ValueError, match="on GPU 77"):
        pf.asarray(SimpleNamespace(__dlpack_device__=lambda: (2, 77)))
    with pytest.raises(ValueError, match="on GPU 77"):
        pf.zeros(1).data_prefetch(SimpleNamespace(ptr=0, device_id=77))
