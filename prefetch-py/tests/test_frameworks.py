"""The real frameworks, which need a GPU."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rig import BUDGET, MIB, on_gpu, run, spill_all, words

import cuda_prefetch as pf

pytestmark = on_gpu
SPIN = """extern "C" __global__ void spin(volatile int *flag) {
    for (long long end = clock64() + 20000000000; !*flag && clock64() < end;) {}
}"""


def saxpy_gives_numpys_answer(step):
    values = (words(3 * BUDGET) % 1024).astype("float32")
    x, y = pf.asarray(values), pf.zeros(values.shape, "float32")
    for _ in range(2):
        for xs, ys in pf.in_step(x, y):
            step(xs, ys)
    assert_array_equal(y.numpy(), 4 * values)
    assert pf.stats().peak_device_bytes <= BUDGET


def test_a_raw_kernel_on_a_stream_of_cupys():
    cupy = pytest.importorskip("cupy")
    source = """extern "C" __global__ void saxpy(const float *x, float *y, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) y[i] += 2 * x[i];
    }"""
    kernel = cupy.RawKernel(source, "saxpy")

    @pf.prefetch("x", "y", to="cupy")
    def step(x, y):
        kernel((-(-x.size // 256),), (256,), (x, y, np.int32(x.size)))

    with cupy.cuda.Stream(non_blocking=True):
        saxpy_gives_numpys_answer(step)


def test_a_triton_kernel_on_a_stream_of_pytorchs():
    torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
    global tl
    tl = triton.language

    @triton.jit
    def saxpy(x, y, n):
        at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(y + at, tl.load(y + at, at < n) + 2 * tl.load(x + at, at < n), at < n)

    @pf.prefetch("x", "y", to="torch")
    def step(x, y):
        saxpy[(triton.cdiv(len(x), 1024),)](x, y, len(x))

    with torch.cuda.stream(torch.cuda.Stream()):
        saxpy_gives_numpys_answer(step)


@pytest.mark.filterwarnings("ignore:Grid size")
@pytest.mark.parametrize("has_stream", [False, True])
def test_a_numba_kernel(has_stream):
    global cuda
    cuda = pytest.importorskip("numba.cuda")

    @cuda.jit
    def saxpy(x, y):
        i = cuda.grid(1)
        if i < len(x):
            y[i] += 2 * x[i]

    @pf.prefetch("x", "y", to="numba", stream="stream")
    def step(x, y, stream):
        saxpy[-(-len(x) // 256), 256, stream](x, y)

    stream = cuda.stream() if has_stream else 0
    saxpy_gives_numpys_answer(lambda x, y: step(x, y, stream))
    assert pf.asarray(cuda.to_device(np.arange(3))).numpy().tolist() == [0, 1, 2]


def test_a_call_on_resident_arrays_does_not_wait_and_another_stream_sees_its_write():
    cupy, cupyx = pytest.importorskip("cupy"), pytest.importorskip("cupyx")
    spin, flag = cupy.RawKernel(SPIN, "spin"), cupyx.zeros_pinned(1, "int32")
    first, second = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))

    @pf.prefetch("x", to="cupy")
    def double(x):
        x += x

    x = pf.full(MIB // 4, 1, "int32")
    double(x)
    with first:
        spin((1,), (1,), (np.uint64(flag.ctypes.data),))
        double(x)
    with second:
        double(x)
    is_waiting = not first.done and not second.done
    flag[0] = 1
    assert is_waiting
    assert (x.numpy() == 8).all()


def test_streams_may_be_destroyed_after_their_calls():
    cupy = pytest.importorskip("cupy")

    @pf.prefetch("x", to="cupy")
    def count(x):
        x += 1

    x = pf.zeros((200, 16), "int32")
    for row in x:
        with cupy.cuda.Stream(non_blocking=True):
            count(row)
    with cupy.cuda.Stream.ptds:
        count(x)
    gc.collect()
    spill_all()
    assert (x.numpy() == 2).all()


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "complex64"])
def test_each_type_goes_to_and_from_cupy_and_pytorch(dtype):
    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    values = np.arange(24).reshape(2, 3, 4).astype(dtype)
    x = pf.asarray(values)
    for to in ("cupy", "torch"):
        turn = pf.prefetch(to=to)(lambda x: pf.asarray(x.swapaxes(0, 2)))
        assert_array_equal(turn(x).numpy(), values.swapaxes(0, 2), strict=True)
        assert turn(x[:0]).shape == (4, 3, 0)
    pin = x.data_prefetch(torch.cuda.Stream())
    assert torch.from_dlpack(pin).data_ptr() == cupy.from_dlpack(pin).data.ptr == pin.ptr


def test_a_device_array_of_more_than_the_budget_is_copied_after_its_own_kernels():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = pf.asarray(cupy.arange(16 * BUDGET).cumsum()[-BUDGET:])
    assert_array_equal(x.numpy(), np.arange(16 * BUDGET).cumsum()[-BUDGET:])


def test_an_array_of_the_interface_keeps_its_pin():
    cupy = pytest.importorskip("cupy")
    x = pf.asarray(words(MIB))
    with x.data_prefetch(cupy.cuda.Stream()) as pin:
        theirs = cupy.asarray(pin)
    del pin
    spill_all()
    assert_array_equal(theirs.get(), words(MIB))


def test_a_host_array_in_a_listed_argument_is_refused():
    pytest.importorskip("cupy")
    with pytest.raises(TypeError, match="has a ndarray"):
        pf.prefetch("x", to="cupy")(lambda x: x)(np.ones(3))


@pytest.mark.alone
@pytest.mark.parametrize(
    ("library", "allocate"),
    [("cupy", "cupy.cuda.alloc(size)"), ("rmm", "rmm.DeviceBuffer(size=size)")],
)
def test_an_allocator_that_runs_out_gets_room(library, allocate):
    pytest.importorskip(library)
    run(f"""
        import pytest, {library}
        def allocate(size):
            return {allocate}

        pf.configure(budget="1GiB", compression="off")
        rows = [pf.full(16 << 20, row, "int32") for row in range(16)]
        others = allocate(pf.make_room(0) - (256 << 20))
        pytest.raises(MemoryError, allocate, 768 << 20)
        pf.share_with({library!r})
        mine = allocate(768 << 20)
        pytest.raises(MemoryError, allocate, 4 << 30)
        for row, array in enumerate(rows):
            array.data_prefetch(0)
            assert (array[-99:].numpy() == row).all()
    """)
