"""Forked children. Each scenario runs in a new interpreter, with this file as its program."""

import gc
import itertools
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import portml as pml
import pytest

WIDTH, FORKS, SECONDS_THAT_MEAN_A_HANG = 256, 8, 60


def in_child(action):
    """The child leaves as a program does, through finalizers and the libraries' exit handlers."""
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    signal.alarm(SECONDS_THAT_MEAN_A_HANG)
    action()
    gc.collect()
    sys.exit()


def check(run, rows=64):
    x = np.arange(rows * WIDTH, dtype=np.float32).reshape(rows, WIDTH)
    assert np.array_equal(run({"x": x})[0], 2 * x)


def fork_beside(work, action):
    stopping, failures = threading.Event(), []
    threading.excepthook = failures.append

    def repeat():
        for turn in itertools.takewhile(lambda _: not stopping.is_set(), itertools.count()):
            work(turn)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    for _ in range(FORKS):
        in_child(action)
    stopping.set()
    thread.join()
    assert not failures


def beside_runs_and_compiles(run):
    """Every other run has a shape that is no longer compiled."""
    fork_beside(
        lambda turn: check(run, 512 if turn % 2 else 1 + turn % 64),
        lambda: [check(run, rows) for rows in (512, 99)],
    )


def session_in_use(path, _):
    beside_runs_and_compiles(pml.Session(path, ["cpu"], threads=3, variant_limit=2).run)


def graph_in_use(*_):
    builder = pml.Builder(pml.Device(["cpu"], threads=3))
    graph = builder.compile({"y": builder.input("x", np.float32, (512, WIDTH)) * 2})
    fork_beside(lambda _: check(graph.run, 512), lambda: check(graph.run, 512))


def onnxruntime_in_use(path, library):
    import onnxruntime as ort

    sys.exit = lambda: os._exit(0)  # its own exit handlers hang in a child
    ort.register_execution_provider_library("PortML", library)
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
    options.enable_mem_pattern = False
    devices = [device for device in ort.get_ep_devices() if device.ep_name == "PortML"]
    options.add_provider_for_devices(devices, {"providers": "cpu"})
    session = ort.InferenceSession(path, options, enable_fallback=False)
    beside_runs_and_compiles(lambda inputs: session.run(None, inputs))


def plugins_being_loaded(path, _):
    def work(turn=0):
        check(pml.Session(path, None if turn % 4 == 0 else ["cpu"], threads=2).run)

    fork_beside(work, work)


def unused_drivers(path, _):
    sessions = [pml.Session(path, device=(device := pml.Device()))]
    check(sessions[0].run)
    if device.adapters[0].provider == "cpu":
        in_child(lambda: [check(sessions[0].run, 7), check(sessions.pop().run)])
    in_child(lambda: None)
    in_child(lambda: list(ThreadPoolExecutor(8).map(time.sleep, [0.01] * 8)))


def drivers_that_nothing_needs(path, _):
    session = pml.Session(path, threads=1)
    check(session.run)
    on_cpu = session.explain({"x": np.ones((1, WIDTH), np.float32)}).routes[0].provider == "cpu"
    if on_cpu and not any(Path("/dev").glob("dri/*")):
        assert len(os.listdir("/proc/self/task")) == 1
        assert re.findall(r"libportml_(?!cpu)\w+", Path("/proc/self/maps").read_text()) == []


def inherited_gpu(path, provider):
    sessions = [pml.Session(path, [provider])]
    check(sessions[0].run, 2)

    def action():
        for rows in (2, 3):
            with pytest.raises(pml.DeviceRemovedError, match="fork"):
                check(sessions[0].run, rows)
        with pytest.raises(pml.UnsupportedError, match="fork"):
            pml.Session(path, [provider])
        sessions.clear()
        check(pml.Session(path).run)

    in_child(action)
    fork_beside(lambda _: check(sessions[0].run, 2), action)


@pytest.fixture
def play(tmp_path):
    from onnx_support import parse, save

    text = f"g (float[N,{WIDTH}] x) => (float[N,{WIDTH}] y) {{ y = MatMul(x, w) }}"
    path = save(tmp_path, parse(text, w=2 * np.eye(WIDTH, dtype=np.float32)))
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}

    def run(scenario, argument=""):
        command = [sys.executable, __file__, scenario.__name__, path, argument]
        subprocess.run(command, env=environment, check=True)

    return run


@pytest.mark.parametrize(
    "scenario",
    [session_in_use, graph_in_use, plugins_being_loaded, unused_drivers],
)
def test_the_cpu_works_in_a_child(play, scenario):
    play(scenario)


def test_the_onnxruntime_plugin_works_in_a_child(play):
    from onnx_support import plugin_library

    play(onnxruntime_in_use, plugin_library())


def test_a_default_session_without_a_gpu_loads_no_driver(play):
    play(drivers_that_nothing_needs)


def test_a_gpu_is_refused_in_a_child(play, provider):
    if provider == "cpu":
        pytest.skip("it survives")
    play(inherited_gpu, provider)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
