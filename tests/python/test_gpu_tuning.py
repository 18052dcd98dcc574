"""portml tune, and the file that it writes."""

import onnx
import pytest
from models import Network, Variant

PROBLEM = "matmul float32 m=24 n=32 k=40 batch=1 constant"
UNUSUAL = "register_tiles right_packed 16x16x8 part=4x4 slices=1 stages=1 split_k=5"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    net, path = Network(Variant()), tmp_path_factory.mktemp("tuning") / "model.onnx"
    net.node("MatMul", net.input("x", (24, 40)), net.parameter("", (40, 32), 1))
    onnx.save(net.finish((24, 32)), path)
    return path


@pytest.fixture(scope="module")
def tuned(portml, provider, model):
    """The text of a tuning file, with its one choice replaced by one that no rule gives."""
    if provider == "cpu":
        pytest.skip("only the GPU providers are tuned")
    path = model.parent / "new folder" / f"{provider}.txt"
    result = portml("tune", model, "--provider", provider, "--output", path)
    assert result.stdout == "Tuned 1 shape.\n"
    assert f"tuned {PROBLEM}" in result.stderr
    assert "rejected" not in result.stderr
    header, choice = path.read_text().split(f"{PROBLEM}: ")
    assert header.startswith(f"portml gpu tuning 1\nprovider {provider}\ndevice ")
    assert choice.count("\n") == 1
    return f"{header}{PROBLEM}: {UNUSUAL}\n"


@pytest.fixture
def explain(portml, provider, model, tmp_path):
    def run(text):
        path = tmp_path / "tuning.txt"
        path.write_bytes(text.encode())
        return portml("explain", model, "--provider", provider, "--option", f"tuning_file={path}")

    return run


def test_a_stored_choice_is_used_however_an_editor_saved_it(tuned, explain):
    for text in tuned, "\ufeff" + tuned.replace("\n", " \r\n\r\n"), tuned.rstrip():
        result = explain(text)
        assert UNUSUAL in result.stdout
        assert not result.stderr


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\ndriver ", "\ndriver older ", "driver older"),
        ("\ndevice ", "\ndevice another ", "device another"),
        ("tuning 1", "tuning 2", "portml gpu tuning 2"),
        ("part=4x4", "part=four", "line 5"),
    ],
)
def test_a_stale_or_damaged_file_is_dropped_with_its_cause(tuned, explain, old, new, cause):
    result = explain(tuned.replace(old, new))
    assert "split_k=5" not in result.stdout
    assert "dropped the tuning" in result.stderr
    assert cause in result.stderr


def test_a_choice_past_the_devices_limits_is_not_used(tuned, explain):
    assert "4096x4096" not in explain(tuned.replace("16x16x8", "4096x4096x8")).stdout


@pytest.mark.usefixtures("tuned")
def test_another_file_is_never_overwritten(portml, provider, model):
    before = model.read_bytes()
    result = portml("tune", model, "--provider", provider, "--output", model, status=1)
    assert "not a tuning file" in result.stderr
    assert model.read_bytes() == before


def test_there_is_nothing_to_tune_on_the_cpu(portml, model):
    assert "nothing to tune" in portml("tune", model, "--provider", "cpu", status=3).stderr
