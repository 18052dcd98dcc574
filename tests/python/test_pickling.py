"""Sessions and devices in other processes."""

import multiprocessing
import pickle

import numpy as np
import onnx
import portml as pml
import pytest
from onnx_support import parse

X = {"x": np.float32([1, -2, 3])}


def write(path, factor, **options):
    text = "g (float[3] x) => (y) { scaled = Mul(x, w) y = Relu(scaled) }"
    onnx.save(parse(text, w=np.full(3, factor, np.float32)), path, **options)
    return path


def copy_of(session):
    return pickle.loads(pickle.dumps(session))


def test_a_session_runs_in_a_new_process(tmp_path, provider):
    session = pml.Session(write(tmp_path / "m.onnx", 2), [provider], outputs=iter(["scaled"]))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(session.run, [X])[0].tolist() == [2, -4, 6]


def test_it_is_the_model_that_was_opened(tmp_path):
    path = write(tmp_path / "m.onnx", 2)
    sessions = pml.Session(path, ["cpu"]), pml.Session(path.read_bytes(), ["cpu"])
    write(path, 5)
    assert [copy_of(each).run(X)[0].tolist() for each in sessions] == 2 * [[2, 0, 6]]


def test_options_and_a_shared_device_are_kept(tmp_path):
    device = pml.Device(iter(["cpu"]), threads=1, options={"cpu.isa": "baseline"})
    path = write(tmp_path / "m.onnx", 2)
    timed, plain = copy_of([pml.Session(path, device=device, profile=on) for on in (True, False)])
    assert timed.device is plain.device
    assert timed.device.adapters == device.adapters != pml.Device(["cpu"]).adapters
    assert timed.kernels(X)[0].seconds > plain.kernels(X)[0].seconds == 0


@pytest.mark.parametrize("external", [True, False])
def test_files_that_stay_behind_must_not_change(tmp_path, monkeypatch, external):
    form = {"save_as_external_data": external, "location": "w", "size_threshold": 0}
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(pml.Session(write("m.onnx", 2, **form), ["cpu"], map_files=not external))
    monkeypatch.chdir("/")
    assert pickle.loads(pickled).run(X)[0].tolist() == [2, 0, 6]
    for each in tmp_path.iterdir():
        each.unlink()
    write(tmp_path / "m.onnx", 5, **form)
    with pytest.raises(pml.FileError, match="is not what the pickled session had"):
        pickle.loads(pickled)
