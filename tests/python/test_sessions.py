"""What a session offers beside running a file: bytes, metadata, and choices for one run."""

import numpy as np
import onnx
import portml as pml
import pytest
from onnx_support import normal, parse


@pytest.fixture
def model():
    return parse(
        """g (float[n, 4] x, int64 at, float[4] w) => (y, picked) {
          scaled = Mul(x, w)
          y = Relu(scaled)
          picked = Gather(x, at)
        }""",
        w=np.float32([1, 2, 3, 4]),
    )


def test_bytes_are_copied_and_metadata_is_read(model):
    model.producer_name, model.producer_version, model.model_version = "maker", "1.2", 2**40
    model.domain, model.doc_string, model.graph.doc_string = "org.example", "Größe", "inner"
    onnx.helper.set_model_props(model, {"labels": '["a", "b"]', "empty": ""})
    content = bytearray(model.SerializeToString())
    session = pml.Session(content, ["cpu"])
    content[:] = bytes(len(content))
    assert session.run({"x": [[1, 1, 1, -1]], "at": 0})[0].tolist() == [[1, 2, 3, 0]]
    properties = {"labels": '["a", "b"]', "empty": ""}
    texts = ("maker", "1.2", "org.example", "Größe", "g", "inner")
    assert session.metadata == pml.Metadata(*texts, 2**40, properties)


def test_bytes_that_cannot_stand_alone_say_why(model, tmp_path):
    onnx.save(
        model, tmp_path / "m.onnx", save_as_external_data=True, location="w", size_threshold=0
    )
    with pytest.raises(
        pml.InvalidArgumentError, match="external data in 'w', so open the model by"
    ):
        pml.Session((tmp_path / "m.onnx").read_bytes(), ["cpu"])
    with pytest.raises(pml.InvalidArgumentError, match="holds no graph"):
        pml.Session(b"", ["cpu"])


def test_a_run_chooses_outputs_and_overrides_initializers_for_itself_alone(model, provider):
    session, x = pml.Session(model.SerializeToString(), [provider]), normal(2, 4)
    assert [port.name for port in session.overridable_inputs] == ["w"]
    for _ in range(2):
        # The Gather, whose index is out of range, is not needed.
        scaled, y = session.run({"x": x, "at": 9}, outputs=["scaled", "y"])
        np.testing.assert_array_equal(scaled, x * np.float32([1, 2, 3, 4]))
        for w in ([5, 6, 7, 8], [-1, -1, -1, -1]):
            given = session.run({"x": x, "at": 1, "w": w})
            np.testing.assert_array_equal(given[0], np.maximum(x * np.float32(w), 0))
        np.testing.assert_array_equal(session.run({"x": x, "at": 1})[0], y)
    assert session.compilation_count == 3
    with pytest.raises(pml.NotFoundError, match="no value named 'z'"):
        session.run({"x": x, "at": 0}, outputs="z")
    with pytest.raises(pml.InvalidArgumentError, match="input 'w' has size 3 on axis 0"):
        session.run({"x": x, "at": 0, "w": [1, 2, 3]})


@pytest.mark.parametrize(("changing", "lengths"), [(False, [40]), (True, [40, 33, 38])])
def test_what_was_compiled_ahead_serves_the_first_runs(model, provider, changing, lengths):
    session = pml.Session(model.SerializeToString(), [provider])
    session.compile({"x": (40, 4), "at": ()}, changing=changing)
    assert session.compilation_count == 1
    for length in lengths:
        x = normal(length, 4)
        np.testing.assert_array_equal(session.run({"x": x, "at": -1})[1], x[-1])
    assert session.compilation_count == 1
