"""PortML, its ONNX Runtime plugin, and its peers on the CPU, behind one interface."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import portml
from harness import Array

Inputs = Mapping[str, Any]


class Ours:
    def __init__(
        self, path: Path, threads: int, provider: str = "cpu", reduced: bool = False
    ) -> None:
        device = portml.Device([provider], threads=threads, fallback=False)
        adapter = device.adapters[0]
        self.device = f"{adapter.name}, {adapter.driver}, PortML {portml.__version__}"
        self.session = portml.Session(path, device=device, reduced_precision=reduced)
        self.inputs = {port.name: port.shape or () for port in self.session.inputs}
        self.outputs = [port.name for port in self.session.outputs]

    def run(self, inputs: Inputs) -> list[Array]:
        return self.session.run(inputs)

    def run_resident(self, inputs: Inputs) -> list[Any]:
        """The first output can be indexed, and the others can be inputs."""
        return self.session.run(inputs, resident=True)

    def cancel(self) -> None:
        self.session.cancel()

    def count_compilations(self) -> int | None:
        return self.session.compilation_count


@cache
def register_plugin() -> None:
    onnxruntime.register_execution_provider_library("PortML", portml.onnxruntime_library())


class Theirs:
    """`plugin` names one of PortML's execution providers."""

    def __init__(
        self, path: Path, threads: int, plugin: str | None = None, reduced: bool = False
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1 if plugin else threads
        self.plugin = plugin
        self.memory: tuple[str, int] = ("cpu", 0)
        if plugin:
            register_plugin()
            (device,) = (each for each in onnxruntime.get_ep_devices() if each.ep_name == plugin)
            settings = {"threads": str(threads), "reduced_precision": str(int(reduced))}
            options.add_provider_for_devices([device], {"providers": "cpu"} | settings)
            if plugin == "PortMLResident":
                place = device.memory_info(onnxruntime.OrtDeviceMemoryType.DEFAULT)
                self.memory = ("gpu", place.device_id)
        self.session = onnxruntime.InferenceSession(path, options, enable_fallback=False)
        self.device = f"{self.session.get_providers()[0]}, ONNX Runtime {onnxruntime.__version__}"
        self.inputs = {port.name: tuple(port.shape) for port in self.session.get_inputs()}
        self.outputs = [port.name for port in self.session.get_outputs()]
        self.options = onnxruntime.RunOptions()
        self.in_place: dict[str, Any] = {}  # outputs that are written over an input

    def run(self, inputs: Inputs) -> list[Array]:
        self.options.terminate = False
        outputs: list[Array] = self.session.run(None, inputs, self.options)
        return outputs

    def run_resident(self, inputs: Inputs) -> list[Any]:
        binding = self.session.io_binding()
        for name, value in inputs.items():
            on_host = isinstance(value, np.ndarray)
            (binding.bind_cpu_input if on_host else binding.bind_ortvalue_input)(name, value)
        binding.bind_output(self.outputs[0])
        for name in self.outputs[1:]:
            if name in self.in_place:
                binding.bind_ortvalue_output(name, self.in_place[name])
            else:
                binding.bind_output(name, *self.memory)
        self.session.run_with_iobinding(binding)
        first, *others = binding.get_outputs()
        return [first.numpy(), *others]

    def cancel(self) -> None:
        self.options.terminate = True

    def count_compilations(self) -> int | None:
        return None


class OpenVino:
    """As it comes, so it may compute in bfloat16. With the inputs' `shapes` it runs faster."""

    def __init__(self, path: Path, threads: int, shapes: Inputs | None) -> None:
        import openvino

        core = openvino.Core()
        model = core.read_model(path)
        if shapes:
            model.reshape(shapes)
        compiled = core.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": threads})
        self.request = compiled.create_infer_request()
        self.inputs = {port.any_name: port.partial_shape for port in compiled.inputs}
        self.outputs = [port.any_name for port in compiled.outputs]
        precision = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        self.device = f"OpenVINO {openvino.__version__.split('-')[0]}, with floats in {precision}"

    def run(self, inputs: Inputs) -> list[Array]:
        return list(self.request.infer(inputs, share_inputs=True).values())

    run_resident = run


Session = Ours | Theirs
