"""Settings, reports, signals, forks and the end of the process."""

import doctest
import re
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from rig import BUDGET, DEVICE, MIB, ROOT, on_simulator, python, run, words

import cuda_prefetch as pf

STEP = """
        @pf.prefetch("x")
        def step(x):
            pass
"""


def test_importing_loads_no_framework_and_no_driver():
    run("""
        import sys
        assert not {"cupy", "torch", "numba", "dask", "pyarrow"} & sys.modules.keys()
        assert "libcuda.so" not in open("/proc/self/maps").read()
    """)


@on_simulator
def test_with_no_gpu_auto_says_that_it_simulates_and_gpu_is_an_error():
    done = run("""
        try:
            pf.configure(device="gpu")
        except RuntimeError as error:
            print(error)
        assert pf.info().is_simulated
    """)
    assert "no usable GPU" in done.stdout
    assert "using the simulator" in done.stderr


def test_the_examples_run():
    assert doctest.testmod(pf) == (0, 5)
    assert "8.0 MiB" in python(ROOT / "prefetch-py/examples/saxpy.py").stdout
    python("-c", re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1])


def test_the_environment_applies_unless_configure_says_otherwise():
    code = f"""
        assert pf.info().budget == 2 << 20
        pf.configure(budget="1MiB"){STEP}
        for (view,) in pf.in_step(pf.asarray(np.random.default_rng(0).random(1 << 19))):
            step(view)
        assert pf.stats().peak_device_bytes <= 1 << 20
        assert pf.stats().to_device_time is not None
    """
    done = run(code, CUDF_SPILL_DEVICE_LIMIT="2m", CUDF_PREFETCH="debug", CUDF_SPILL_STATS="1")
    assert "step" in done.stderr
    code = "import pytest; pytest.raises(ValueError, pf.info).match('CUDF_PREFETCH')"
    run(code, CUDF_PREFETCH="maybe")


def test_only_the_budget_changes_while_arrays_are_alive():
    x = pf.asarray(words(3 * MIB))
    pf.configure(budget=MIB, device=DEVICE)
    assert pf.stats().device_bytes <= pf.info().budget == MIB
    assert (x.numpy() == words(3 * MIB)).all()
    with pytest.raises(RuntimeError, match="policy cannot change"):
        pf.configure(policy="lru")
    with pytest.raises(RuntimeError, match="already uses"):
        pf.configure(device="sim" if DEVICE == "gpu" else "gpu")


@pytest.mark.parametrize(
    ("settings", "kind", "text"),
    [
        ({"budget": "lots"}, ValueError, "budget.*512MiB"),
        ({"budget": -1}, ValueError, "budget"),
        ({"budget": 0.5}, TypeError, "budget"),
        ({"policy": "mru"}, ValueError, "policy.*planned"),
        ({"compression": False}, ValueError, "compression.*off"),
        ({"device": "tpu"}, ValueError, "tpu"),
        ({"buget": 1}, TypeError, "buget"),
        ({"trace": "/missing/job.jsonl"}, FileNotFoundError, "job.jsonl"),
    ],
)
def test_a_bad_setting_changes_nothing(settings, kind, text):
    with pytest.raises(kind, match=text):
        pf.configure(**settings)
    assert pf.info().budget == BUDGET


def test_the_report_names_the_function_and_shows_in_a_notebook(tmp_path):
    with pytest.raises(RuntimeError, match="trace"):
        pf.report()
    pf.configure(trace=tmp_path / "job.jsonl", policy="lru")

    @pf.prefetch("x")
    def my_step(x):
        x.sum()

    x = pf.asarray(words(BUDGET * 3 // 2), name='"<blink>')
    for _ in range(4):
        for (view,) in pf.in_step(x, rows=1 << 16):
            my_step(view)
    report = pf.report()
    assert [(it["site"], it["launches"]) for it in report.figures["sites"]] == [("my_step", 96)]
    assert report.figures["sites"][0]["to_device_bytes"] == pf.stats().to_device_bytes
    assert "my_step: 96 calls" in repr(report)
    assert re.fullmatch(
        r'<iframe [^<>]*srcdoc="[^"<>]*my_step[^"<>]*"></iframe>', report._repr_html_()
    )
    assert "<blink>" not in report.html
    with pytest.raises(FileNotFoundError):
        pf.report(tmp_path / "missing")


def test_a_trace_is_whole_when_the_process_ends(tmp_path):
    run(f"{STEP}\n        x = pf.zeros(4); step(x); step(x)", PREFETCH_TRACE=str(tmp_path / "job"))
    assert (tmp_path / "job").read_text().count('"kernel"') == 2


@on_simulator
def test_a_profiler_sees_a_range_named_for_the_function(tmp_path):
    tool, log = tmp_path / "tool.so", tmp_path / "log"
    source = ROOT / "prefetch-core/tests/simulated/nvtx.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tool], check=True)
    run(f"{STEP}\n        step(pf.zeros(4))", NVTX_INJECTION64_PATH=str(tool), NVTX_LOG=str(log))
    assert "push launch step\npop\n" in log.read_text()


def test_another_threads_garbage_is_collected_while_a_call_waits_for_room():
    run("""
        import gc, threading
        pf.configure(budget="1MiB")
        x, is_held, is_done = pf.zeros((2, 1 << 20), "uint8"), threading.Event(), threading.Event()
        gc.disable()

        def litter():
            cycle = [x[0].data_prefetch(0)]
            cycle.append(cycle)
            del cycle
            is_held.set()
            assert is_done.wait(20) or __import__("os")._exit(1)

        threading.Thread(target=litter).start()
        is_held.wait()
        x[1].data_prefetch(0)
        is_done.set()
    """)


def test_ctrl_c_ends_a_wait_for_room():
    run("""
        import os, signal, threading, time
        pf.configure(budget="1MiB")
        x, is_held, is_done = pf.zeros((2, 1 << 20), "uint8"), threading.Event(), threading.Event()

        def hold():
            with x[0].data_prefetch(0):
                is_held.set()
                while not pf.stats().waiting_threads:
                    time.sleep(0.01)
                os.kill(os.getpid(), signal.SIGINT)
                assert is_done.wait(20) or os._exit(1)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=hold).start()
        is_held.wait()
        try:
            x[1].data_prefetch(0)
            os._exit(2)
        except KeyboardInterrupt:
            is_done.set()
        x[1].data_prefetch(0)
    """)


def test_a_forked_child_gets_errors_and_leaves_the_parent_alone(tmp_path):
    pq.write_table(pa.table({"x": np.arange(1 << 18)}), tmp_path / "0.parquet", row_group_size=1024)
    run(f"""
        import os, sys, pytest
        pf.configure(budget="1MiB")
        x = pf.asarray(np.arange(1 << 19))
        pin, scan = x[:9].data_prefetch(0), pf.scan({str(tmp_path)!r})
        batches = iter(scan)
        rows = len(next(batches))
        if (child := os.fork()) == 0:
            uses = [x.numpy, x.will_need, x.copy, pf.stats, pf.configure, pf.synchronize]
            uses += [pin.__dlpack__]
            uses += [lambda: x[:1].data_prefetch(0), lambda: pf.zeros(1), lambda: pf.make_room(1)]
            for use in [*uses, lambda: next(batches), lambda: next(iter(scan))]:
                pytest.raises(RuntimeError, use).match("spawn")
            del x, pin, scan, batches, uses
            sys.exit(0)
        assert os.waitpid(child, 0)[1] == 0
        assert (x.numpy() == np.arange(1 << 19)).all()
        assert rows + sum(map(len, batches)) == 1 << 18
    """)


def test_the_process_ends_quietly_with_pins_scans_and_busy_threads(tmp_path):
    pq.write_table(pa.table({"x": np.arange(1 << 18)}), tmp_path / "0.parquet", row_group_size=1024)
    done = run(f"""
        import threading
        pf.configure(budget="2MiB", device={DEVICE!r})
        x, has_run = pf.asarray(np.random.default_rng(0).random(1 << 20)), threading.Semaphore(0)
        pin, batches = x[:9].data_prefetch(0), iter(pf.scan({str(tmp_path)!r}))
        capsules = pin.__dlpack__(), next(batches).__arrow_c_device_array__()

        def spin():
            while True:
                for (view,) in pf.in_step(x):
                    view.data_prefetch(0)
                has_run.release()

        for _ in range(2):
            threading.Thread(target=spin, daemon=True).start()
        has_run.acquire()
    """)
    assert done.stderr == ""
