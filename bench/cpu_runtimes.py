"""PortML and its CPU peers, with default settings but for the threads and the precision."""

import onnxruntime
from harness import Loader, Row, Runner


def load_portml(row: Row) -> Runner:
    import portml

    device = portml.Device(["cpu"], threads=row.threads)
    session, inputs = portml.Session(row.path, device=device), row.inputs()
    adapter = device.adapters[0]
    return Runner(
        f"{adapter.name}, {adapter.driver}, PortML {portml.__version__}",
        session.run(inputs)[0],
        lambda: session.run(inputs),
        infer=session.run,
    )


def load_onnxruntime(row: Row) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = row.threads
    session = onnxruntime.InferenceSession(row.path, options, ["CPUExecutionProvider"])
    inputs = row.inputs()
    return Runner(
        f"{session.get_providers()[0]}, ONNX Runtime {onnxruntime.__version__}",
        session.run(None, inputs)[0],
        lambda: session.run(None, inputs),
        infer=lambda other: session.run(None, other),
    )


def load_openvino(row: Row) -> Runner:
    import openvino

    core, inputs = openvino.Core(), row.inputs()
    model = core.read_model(row.path)
    model.reshape({name: array.shape for name, array in inputs.items()})  # fixed sizes run faster
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": row.threads}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    name = core.get_property("CPU", "FULL_DEVICE_NAME").strip()
    return Runner(
        f"{name}, OpenVINO {openvino.__version__.split('-')[0]}",
        request.infer(inputs)[0],
        lambda: request.infer(inputs, share_inputs=True, share_outputs=True),
    )


LOADERS: dict[str, Loader] = {
    "cpu": load_portml,
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
}
