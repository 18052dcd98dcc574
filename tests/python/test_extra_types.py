"""The types that NumPy lacks, from Python and the command."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import portml
import pytest

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


@pytest.fixture
def doubler(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 21]>
    g (bfloat16[N] x) => (bfloat16[N] y, float16[N] z) {
      y = Add(x, x)
      z = Cast<to = 10>(x)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "doubler.onnx")
    return tmp_path / "doubler.onnx"


class ForeignTensor:
    """As PyTorch's bfloat16 tensors, which NumPy can read in no way."""

    dtype = "torch.bfloat16"

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def test_bfloat16_comes_as_arrays_numbers_or_dlpack(doubler):
    session = portml.Session(doubler, ["cpu"])
    numbers = [1.00390625, 1.01171875, -3e-3, float("inf")]
    x = np.array(numbers, BFLOAT16)
    resident = portml.Array(x, session.device)
    assert session.inputs[0].dtype == resident.dtype == BFLOAT16
    for given in (x, numbers, resident, ForeignTensor(resident)):
        y, z = session.run({"x": given})
        assert y.dtype == BFLOAT16
        assert y.tobytes() == (x + x).tobytes()
        assert z.tobytes() == x.astype(np.float32).astype(np.float16).tobytes()
    with pytest.raises(portml.OutOfRangeError, match="does not fit bfloat16"):
        session.run({"x": [3.4e38]})


def test_the_onnxruntime_plugin_takes_bfloat16(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 21]>
    g (float[2] x) => (float[2] y) {
      narrow = Cast<to = 16>(x)
      square = Mul(narrow, narrow)
      y = Cast<to = 1>(square)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "square.onnx")
    code = f"""import onnxruntime as ort, numpy as np, portml
ort.register_execution_provider_library("PortML", portml.onnxruntime_library())
options = ort.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
devices = [each for each in ort.get_ep_devices() if each.ep_name == "PortML"]
options.add_provider_for_devices(devices, {{"providers": "cpu", "reduced_precision": "1"}})
session = ort.InferenceSession({str(tmp_path / "square.onnx")!r}, options)
print(*session.run(None, {{"x": np.float32([3.001, -0.5])}})[0])"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "9.0 0.25\n"


def test_four_bit_values_take_a_byte_each():
    values = np.array([[-8, 7, 0], [-1, 3, 5], [2, -2, 1]], ml_dtypes.int4)
    builder = portml.Builder(portml.Device(["cpu"]))
    scale = builder.constant(np.float32([[0.5]]))
    x = builder.input("x", "int4", values.shape)
    parameters = {"quantization_type": "scale"}
    wide = builder.node("Dequantize", x, scale, **parameters)
    again = builder.node(
        "Quantize", wide, scale, output=portml.Tensor("int4", x.shape), **parameters
    )
    graph = builder.compile({"wide": wide, "again": again})
    for given in (values, values.astype(int).tolist()):
        halves, same = graph.run({"x": given})
        np.testing.assert_array_equal(halves, values.astype(np.float32) / 2)
        np.testing.assert_array_equal(same, values, strict=True)
    with pytest.raises(portml.OutOfRangeError, match="8 does not fit int4"):
        graph.run({"x": [[8] * 3] * 3})


def test_without_ml_dtypes_arrays_hold_the_bits(doubler):
    code = f"""import sys; sys.modules["ml_dtypes"] = None
import portml
y = portml.Session({str(doubler)!r}, ["cpu"]).run({{"x": [1.5]}})[0]
print(hex(y["bfloat16"][0]))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "0x4040\n"


def test_the_command_reads_and_writes_bfloat16_as_numpy_does(doubler, tmp_path):
    x = np.array([0.5, -7], BFLOAT16)
    np.save(tmp_path / "x.npy", x)
    command = ["run", doubler, "--provider", "cpu", "--input", f"x={tmp_path / 'x.npy'}"]
    subprocess.run([sys.executable, "-m", "portml", *command, "--output-dir", tmp_path], check=True)
    assert np.load(tmp_path / "output_0.npy").tobytes() == (x + x).tobytes()


def test_every_bfloat16_is_reached_by_rounding_to_nearest_even():
    bits = np.arange(1 << 16, dtype=np.uint32)[:, None] << 16 | [0, 0x7FFF, 0x8000, 0x8001]
    x = bits.astype(np.uint32).view(np.float32)
    builder = portml.Builder(portml.Device(["cpu"]))
    graph = builder.compile({"y": builder.input("x", np.float32, x.shape).astype("bfloat16")})
    with np.errstate(all="ignore"):
        expected = x.astype(BFLOAT16).astype(np.float32)
        np.testing.assert_array_equal(graph.run({"x": x})[0].astype(np.float32), expected)
