"""A real scheduler and two worker processes, each on its own simulator or both on the GPU."""

import gc
import os
import signal
import subprocess
import sys
import time
from collections import namedtuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from rig import BUDGET, DEVICE, MIB, host, run

import cuda_prefetch as pf

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")

# Three times the two budgets. Sums and products of these are exact.
VALUES = np.random.default_rng(0).integers(0, 1 << 16, (2048, 1536)).astype("float64")
pytestmark = pytest.mark.filterwarnings("ignore:Sending large graph")
QUIET = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("workers")


@pytest.fixture(scope="module")
def client(folder):
    (folder / "spill").mkdir()
    settings = {"budget": BUDGET, "host_limit": BUDGET, "spill_dir": folder / "spill"}
    cluster = pf.dask.LocalCluster(2, device=DEVICE, trace=folder / "traces", **settings, **QUIET)
    with cluster, distributed.Client(cluster) as client:
        yield client


def persisted():
    x = pf.dask.to_device(da.from_array(VALUES, (512, 192))).persist()
    distributed.wait(x)
    return x


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def pinned_bytes(client):
    client.run(pf.make_room, "100%")
    return sum(it.device_bytes for it in client.run(pf.stats).values())


def check(x):
    assert host(x.sum().compute()) == VALUES.sum()
    assert_array_equal(host(x.max(axis=0).compute()), VALUES.max(axis=0))
    assert_array_equal(host(x.argmin(axis=1).compute()), VALUES.argmin(axis=1))
    assert_array_equal(host((x[:, :192].T @ x).compute()), VALUES[:, :192].T @ VALUES)
    assert_array_equal(x.rechunk((2048, 48), method="tasks").compute(), VALUES)


def test_reductions_a_product_and_a_rechunk_equal_numpys(client):
    x = persisted()
    check(x)
    for stats in client.run(pf.stats).values():
        assert 0 < stats.peak_device_bytes <= BUDGET < stats.to_device_bytes


def test_tasks_get_ordinary_arrays_and_views_pin_nothing(client):
    x = persisted()
    kinds = client.gather(client.map(lambda it: type(it).__module__, distributed.futures_of(x)))
    assert set(kinds) == {"numpy" if DEVICE == "sim" else "cupy"}
    corners = client.map(lambda it: {"corner": it[:2, :2], "all": it}, distributed.futures_of(x))
    assert sum(host(it["corner"]).size for it in client.gather(corners)) == 4 * x.npartitions
    pair = namedtuple("pair", "row rows")
    pairs = client.map(lambda it: pair(it[0], it[:9]), distributed.futures_of(x))
    assert {it.rows.shape for it in client.gather(pairs)} == {(9, 192)}
    assert pinned_bytes(client) == 0


def test_a_task_that_fails_pins_nothing(client):
    client.run(gc.disable)
    try:
        failed = client.submit(lambda it: it[9999], distributed.futures_of(persisted())[0])
        assert isinstance(failed.exception(), IndexError)
        assert pinned_bytes(client) == 0
    finally:
        client.run(gc.enable)


def test_a_result_may_be_inside_itself(client):
    def tree():
        root = {"children": []}
        root["children"].append({"parent": root})
        return root

    is_whole = client.submit(lambda it: it["children"][0]["parent"] is it, client.submit(tree))
    assert is_whole.result()


def test_a_client_in_a_task_gathers_ordinary_arrays_from_its_own_worker(client):
    def inner():
        with distributed.worker_client() as client:
            x = pf.dask.to_device(da.from_array(VALUES[:64], -1))
            x = x.persist(workers=distributed.get_worker().address)
            return float(client.gather(distributed.futures_of(x))[0].sum())

    assert client.submit(inner).result() == VALUES[:64].sum()


def test_chunks_that_exceed_the_budget_only_by_their_padding_are_joined(client):
    values = VALUES.ravel()[: BUDGET // 8 - 1]
    x = pf.dask.to_device(da.from_array(values, (1 << 15) + 1)).persist()
    assert_array_equal(host(x.compute()), values)


def test_bad_input_is_an_error_of_the_usual_kind(client):
    with pytest.raises(ValueError, match="budget.*lots"):
        pf.dask.Plugin(budget="lots")
    with pytest.raises(TypeError, match="Dask array"):
        pf.dask.to_device(VALUES)
    with pytest.raises(ValueError, match="masked"):
        pf.dask.to_device(da.ma.masked_less(da.arange(9), 5)).min().compute()


def test_spilled_data_goes_to_another_worker_without_the_senders_gpu(client):
    sender, receiver = client.nthreads()
    values = pf.dask.to_device(da.from_array(VALUES[:64], -1)).persist(workers=sender)
    (future,) = distributed.wait(values).done
    client.run(pf.make_room, "100%")
    before = client.run(pf.stats)[sender].to_device_bytes
    total = client.submit(lambda it: float(it.sum()), future, workers=receiver)
    assert total.result() == VALUES[:64].sum()
    assert client.run(pf.stats)[sender].to_device_bytes == before


def test_the_dashboard_counts_only_host_memory_as_managed(client):
    x = persisted()

    def is_true():
        held = client.run(pf.stats)
        for address, worker in client.cluster.scheduler.workers.items():
            figures = worker.memory.managed, worker.memory.spilled
            if figures != (held[address].host_bytes, held[address].disk_bytes):
                return False
        return True

    until(is_true)
    workers = client.cluster.scheduler.workers.values()
    assert sum(it.nbytes for it in workers) == pytest.approx(x.nbytes, rel=0.01)
    assert all(it.metrics["prefetch"]["budget"] == BUDGET for it in workers)


def test_a_task_that_can_never_fit_fails_and_its_worker_lives_on(client):
    x, processes = persisted(), client.run(os.getpid)
    with pytest.raises(pf.OutOfMemoryError, match="`len` needs 24.0 MiB at once"):
        client.submit(len, distributed.futures_of(x)).result()
    assert host(x.sum().compute()) == VALUES.sum()
    assert client.run(os.getpid) == processes


@pytest.mark.skipif(DEVICE != "sim", reason="Dask takes a memoryview of each piece")
def test_a_rechunk_from_peer_to_peer(client):
    # It first joins chunks up to this size.
    with pytest.importorskip("dask").config.set({"array.chunk-size": BUDGET // 4}):
        rows = persisted().rechunk((64, 1536), method="p2p")
    assert_array_equal(pf.dask.to_host(rows).compute(), VALUES)


def test_a_scan_is_split_by_row_groups(client, tmp_path):
    pq.write_table(pa.table({"x": np.arange(MIB)}), tmp_path / "0.parquet", row_group_size=MIB // 7)

    def summarise(batch):
        total = pf.prefetch(lambda x: int(x.sum()))(batch["x"])
        return os.getpid(), len(batch), total

    results = pf.dask.map_batches(summarise, tmp_path, ["x"]).compute()
    processes, rows, totals = zip(*results, strict=True)
    assert (len(set(processes)), sum(rows), sum(totals)) == (2, MIB, MIB * (MIB - 1) // 2)


def test_the_client_of_a_scan_opens_no_device():
    run("""
        pf.dask.map_batches(len, "events/", npartitions=2, batch_bytes="10%")
        assert pf._runtime._current is None
    """)


def test_the_workers_traces_make_one_report(client, folder):
    persisted().sum().compute()
    client.run(pf.synchronize)
    traces = sorted((folder / "traces").iterdir())
    assert len(traces) == 2

    def launches(path):
        return sum(site["launches"] for site in pf.report(path).figures["sites"])

    assert launches(folder / "traces") == sum(map(launches, traces)) >= 32


def test_a_worker_that_is_killed_midway_loses_nothing_and_leaves_no_file(client, folder):
    x, results = persisted(), client.has_what()
    victim = client.run(os.getpid)[max(results, key=lambda it: len(results[it]))]
    assert all(it.peak_disk_bytes for it in client.run(pf.stats).values())

    def die(chunk):
        if os.getpid() == victim:
            os.kill(victim, signal.SIGKILL)
        return chunk

    check(x.map_blocks(die, meta=x._meta).persist())
    until(lambda: len(client.nthreads()) == 2)
    assert victim not in client.run(os.getpid).values()
    assert not list((folder / "spill").iterdir())


def test_an_ordinary_worker_gets_the_same_by_a_preload_and_a_plugin_changes_its_budget():
    variables = os.environ | {"CUDF_SPILL_DEVICE_LIMIT": str(BUDGET)}
    variables |= {"CUDA_VISIBLE_DEVICES": ""} if DEVICE == "sim" else {}
    with (
        distributed.LocalCluster(n_workers=0, **QUIET) as cluster,
        distributed.Client(cluster) as client,
    ):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--preload", "cuda_prefetch.dask", "--no-nanny", "--no-dashboard"]
        with subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--nthreads", "2"], env=variables
        ) as worker:
            try:
                client.wait_for_workers(1, timeout=60)
                assert host(persisted().sum().compute()) == VALUES.sum()
                (stats,) = client.run(pf.stats).values()
                assert 0 < stats.peak_device_bytes <= BUDGET

                x = persisted()
                for budget in (2 * BUDGET, 3 * BUDGET):
                    client.register_plugin(pf.dask.Plugin(budget=budget))
                    assert [it.budget for it in client.run(pf.info).values()] == [budget]
                client.unregister_worker_plugin(pf.dask.Plugin.name)
                assert host(x.max().compute()) == VALUES.max()
            finally:
                worker.kill()
