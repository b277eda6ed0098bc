"""Functions under `prefetch`, and `in_step`."""

import inspect
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rig import BUDGET, MIB, host, new_stream, spill_all, words

import cuda_prefetch as pf


@pf.prefetch("x", "y")
def add(x, y):
    """Add x to y."""
    y += x


@pf.prefetch("x")
def escape(x):
    return x[1:]


@pf.prefetch("x")
def total(x):
    return int(x.sum(dtype="uint64"))


def moved(work):
    before = pf.stats()
    work()
    after = pf.stats()
    return (
        after.to_device_bytes - before.to_device_bytes,
        after.to_host_bytes - before.to_host_bytes,
    )


@pytest.mark.parametrize("policy", ["auto", "planned", "lru"])
def test_a_write_that_was_not_declared_is_kept(policy):
    pf.configure(policy=policy)
    values = words(3 * BUDGET).reshape(-1, 12)
    x, y = pf.asarray(values), pf.zeros(values.shape, values.dtype)
    for _ in range(3):
        for xs, ys in pf.in_step(x, y):
            add(xs, ys)
    assert_array_equal(y.numpy(), 3 * values)
    assert_array_equal(x.numpy(), values)
    assert pf.stats().peak_device_bytes <= BUDGET


def test_a_loop_loads_little_more_than_its_excess_and_writes_nothing_back():
    values = words(BUDGET * 3 // 2)
    x = pf.asarray(values)

    def scan():
        assert sum(total(xs) for (xs,) in pf.in_step(x, rows=BUDGET // 128)) == values.sum(
            dtype="u8"
        )

    for _ in range(4):
        scan()
    assert BUDGET // 2 <= moved(scan)[0] <= BUDGET * 3 // 4
    assert pf.stats().to_host_bytes == 0


def test_values_that_compress_stay_on_the_device():
    values = words(2 * BUDGET) % 16
    x = pf.asarray(values)

    def scan():
        assert sum(total(xs) for (xs,) in pf.in_step(x)) == values.sum()

    for _ in range(3):
        scan()
    assert moved(scan) == (0, 0)


def test_what_is_overwritten_is_not_loaded():
    @pf.prefetch(overwrite="x")
    def fill(x):
        x[...] = 5

    x = pf.asarray(words(MIB))
    x.move_to("host")
    assert moved(lambda: fill(x))[0] == 0
    spill_all()
    assert (x.numpy() == 5).all()


def test_what_is_discarded_is_not_written_back():
    x = pf.empty(MIB // 4, "uint32")
    x[:] = words(MIB)
    x[: MIB // 8].discard()
    assert moved(lambda: x.move_to("host"))[1] == MIB // 2
    assert_array_equal(x[MIB // 8 :].numpy(), words(MIB)[MIB // 8 :])


def test_a_stencil_with_halos_equals_numpys():
    @pf.prefetch(read="old", overwrite="new")
    def smooth(old, new, before):
        new[...] = old[before : before + len(new)]
        new[1 - before :] += old[: len(new) - 1 + before]
        below = old[before + 1 :]
        new[: len(below)] += below

    expected = words(2 * BUDGET).reshape(-1, 1024)[:-3]
    old, new = pf.asarray(expected), pf.empty(expected.shape, expected.dtype)
    for _ in range(3):
        for olds, news in pf.in_step(old.with_halo(1), new):
            smooth(olds, news, news.start - olds.start)
            old[olds.start : news.start + len(news) - 1].discard()
        old, new = new, old
        padded = np.pad(expected, ((1, 1), (0, 0)))
        expected = padded[:-2] + padded[1:-1] + padded[2:]
    assert_array_equal(old.numpy(), expected)


def test_steps_cover_every_row_once_and_in_order():
    x = pf.zeros((10, 3))
    steps = [
        (a.start, len(a), b.start, len(b)) for a, b in pf.in_step(x, x.with_halo(2, 1), rows=4)
    ]
    assert steps == [(0, 4, 0, 5), (4, 4, 2, 7), (8, 2, 6, 4)]
    assert list(pf.in_step(x[:0])) == []


def test_an_array_that_outlives_its_call_stays_valid_and_its_writes_are_kept():
    x = pf.asarray(words(MIB))
    escaped = escape(x)
    spill_all()
    assert_array_equal(host(escaped), words(MIB)[1:])
    escaped[:] = 9
    assert (x.numpy()[1:] == 9).all()
    del escaped
    spill_all()
    assert x.tier == "host"
    assert (x.numpy()[1:] == 9).all()


@pytest.mark.parametrize("write", [(), "y"])
def test_an_escaped_view_and_a_call_on_more_rows_see_each_others_writes(write):
    x = pf.zeros(2 * BUDGET, "uint8")
    escaped = escape(x[:4096])
    escaped += 1
    pf.prefetch("x", "y", write=write)(add.__wrapped__)(pf.full(MIB, 2, "uint8"), x[:MIB])
    assert (host(escaped) == 3).all()
    del escaped
    assert x[:MIB].numpy().sum() == 2 * MIB + 4095


def test_a_lack_of_room_names_the_line_that_made_the_escaped_arrays():
    x, kept = pf.zeros((8, MIB), "uint8"), []
    with pytest.raises(pf.OutOfMemoryError) as raised:
        for row in x:
            line = inspect.currentframe().f_lineno + 1
            kept.append(escape(row))
    assert f"4.0 MiB from `escape` at {__file__}:{line}" in str(raised.value)
    kept.clear()
    assert total(x[7]) == 0


def test_arrays_that_only_garbage_holds_make_way():
    for row in pf.zeros((12, MIB), "uint8"):
        cycle = [escape(row)]
        cycle.append(cycle)


def test_too_much_at_once_names_the_function_and_the_cure():
    with pytest.raises(MemoryError, match=r"`total` needs 8.0 MiB.*in_step"):
        total(pf.zeros(2 * BUDGET, "uint8"))


def test_an_exception_passes_through_and_ends_the_pins():
    @pf.prefetch("x")
    def fail(x):
        x[0] = 1
        raise KeyError("mine")

    x = pf.zeros(4)
    with pytest.raises(KeyError, match="mine"):
        fail(x)
    x.move_to("host")
    assert x.numpy().tolist() == [1, 0, 0, 0]


def test_arguments_by_keyword_in_containers_and_in_methods():
    class Model:
        @pf.prefetch("first", "rest", "named", "others")
        def kinds(self, first, unlisted, *rest, named=None, **others):
            assert isinstance(unlisted, pf.Array)
            assert named["none"] is None
            add(first, rest[1][0])  # An ordinary array passes through.
            return [host(it).tolist() for it in (*rest[1], named["pair"].values, others["z"])]

    one, two = pf.full(1, 1), pf.full(1, 2)
    named = {"none": None, "pair": pf.Ragged(one, two)}
    assert Model().kinds(one, one, one[:0], [two, one], named=named, z=one) == [[3], [1], [3], [1]]


def test_with_nothing_listed_every_array_is_taken():
    @pf.prefetch
    def scale(factor, x, *, out):
        out[...] = factor[0] * x

    out = pf.zeros(())
    scale([3], pf.asarray(2.0), out=out)
    assert out.numpy() == 6
    assert (add.__name__, add.__doc__) == ("add", "Add x to y.")
    assert str(inspect.signature(add)) == "(x, y)"


def test_a_container_that_has_no_array_is_the_callers_own():
    state = {"x": pf.zeros(1), "log": []}
    pf.prefetch(lambda state: state["log"].append(1))(state)
    assert state["log"] == [1]


def test_a_default_value_counts_as_given():
    one = pf.full(1, 1)

    @pf.prefetch("x", "y")
    def plus(x, y=one):
        return host(x + y).tolist()

    @pf.prefetch("x", stream="stream")
    def launch(x, stream="main"):
        pass

    assert plus(one) == [2]
    launch(one, 0)
    with pytest.raises(TypeError, match="a stream is"):
        launch(one)


def test_a_generator_keeps_its_arrays_until_it_ends():
    @pf.prefetch("x")
    def items(x):
        yield from (int(item) for item in x)

    running = items(pf.asarray([1, 2]))
    spill_all()
    assert list(running) == [1, 2]


def test_calls_on_raw_streams_follow_each_other():
    @pf.prefetch("x", stream="stream")
    def nothing(x, stream, side):
        pf.record_stream(side)

    streams, values = [new_stream(), new_stream(), 2, 0], words(2 * BUDGET)
    x = pf.asarray(values)
    for turn, (xs,) in enumerate(pf.in_step(x)):
        nothing(xs, streams[turn % 4], side=streams[0])
    assert_array_equal(x.numpy(), values)


@pytest.mark.parametrize(
    ("mistake", "kind", "text"),
    [
        (lambda x: pf.prefetch("z")(lambda x: 0), TypeError, "no argument 'z'"),
        (lambda x: pf.prefetch(x), TypeError, "names of arguments"),
        (lambda x: pf.prefetch(read="x", write="x"), ValueError, "more than one"),
        (lambda x: pf.prefetch("x", to="jax"), ValueError, "jax"),
        (lambda x: add(x, [1, 2]), TypeError, "'y' of add() is listed"),
        (lambda x: add(x), TypeError, "missing 1 required"),
        (lambda x: pf.record_stream(0), RuntimeError, "inside a function"),
        (lambda x: pf.in_step(x, x[1:]), ValueError, "[4, 3] rows"),
        (lambda x: pf.in_step(np.ones(4)), TypeError, "ndarray"),
        (lambda x: pf.in_step(x[0]), TypeError, "no axes"),
        (lambda x: pf.in_step(x, rows=0), ValueError, "0 rows"),
        (lambda x: x.with_halo(-1), ValueError, "-1 rows"),
        (lambda x: x.data_prefetch("main"), TypeError, "a stream is"),
        (lambda x: x.data_prefetch(-5), ValueError, "not the handle"),
        (lambda x: x.data_prefetch(access="rw"), ValueError, "'rw'"),
    ],
)
def test_a_mistake_is_an_error_of_the_usual_kind(mistake, kind, text):
    with pytest.raises(kind, match=re.escape(text)):
        mistake(pf.zeros(4))
