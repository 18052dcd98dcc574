"""PortML and its portable GPU peers. Each loader raises if its runtime cannot run the row."""

import ctypes
import importlib.metadata
import subprocess
import tempfile
from ctypes import byref, c_float, c_size_t, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from harness import Array, Row, Runner
from onnx import numpy_helper


@cache
def open_device(provider: str, **options: str) -> Any:
    """Models share it until the process ends: a GPU gives each context turns of its own."""
    import portml

    return portml.Device([provider], options={"tuning_file": "", **options})


def load_portml(provider: str, row: Row) -> Runner:
    import portml

    device, inputs = open_device(provider), row.inputs()
    session = portml.Session(row.path, device=device)
    output = session.run(inputs)[0]
    arrays = {name: portml.Array(array, device) for name, array in inputs.items()}
    if not np.array_equal(session.run(arrays, resident=True)[0], output):
        raise RuntimeError("the resident run gives another result")
    adapter = device.adapters[0]
    runner = Runner(
        f"{adapter.name}, {adapter.driver}",
        output,
        lambda: session.run(inputs),
        lambda: session.run(arrays, resident=True),
    )
    if row.repeats > 1:
        profiled = portml.Session(row.path, device=device, profile=True)
        runner.kernel_ms = lambda: 1e3 * sum(each.seconds for each in profiled.kernels(arrays))
    return runner


@cache
def webgpu_device() -> Any:
    import onnxruntime
    import onnxruntime_ep_webgpu as plugin

    onnxruntime.set_default_logger_severity(3)
    onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    for device in onnxruntime.get_ep_devices():
        if device.ep_name == plugin.get_ep_name():
            return device
    raise RuntimeError("no WebGPU adapter")


def load_webgpu(row: Row) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices([webgpu_device()], {})
    session = onnxruntime.InferenceSession(row.path, options, enable_fallback=False)
    inputs = row.inputs()
    plugin = importlib.metadata.version("onnxruntime-ep-webgpu")
    device = f"{session.get_providers()[0]} {plugin}, ONNX Runtime {onnxruntime.__version__}"
    return Runner(device, session.run(None, inputs)[0], lambda: session.run(None, inputs))


def convert_for_ncnn(source: Path, folder: Path) -> None:
    """With ncnn's own converter, whose Python package would import PyTorch."""
    converter = importlib.metadata.distribution("pnnx").locate_file("pnnx/pnnx")
    (folder / "model.onnx").symlink_to(source.resolve())
    command = [str(converter), "model.onnx", "fp16=0"]
    log = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stderr
    for line in log.splitlines():
        if line.startswith("ignore "):
            raise RuntimeError(f"pnnx cannot convert {line.split()[1]}")


def load_ncnn(row: Row) -> Runner:
    import ncnn

    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = row.float16
    net.opt.use_fp16_arithmetic = row.float16
    with tempfile.TemporaryDirectory() as folder:
        convert_for_ncnn(row.float32_path, Path(folder))
        stem = f"{folder}/model.ncnn"
        if net.load_param(f"{stem}.param") or net.load_model(f"{stem}.bin"):
            raise RuntimeError("ncnn cannot load what pnnx wrote")
    arrays = [x.astype("f4" if x.dtype.kind == "f" else "i4") for x in row.inputs().values()]
    inputs = [ncnn.Mat(array, batch_index=0).clone() for array in arrays]

    def run() -> Any:
        with net.create_extractor() as extractor:
            for index, matrix in enumerate(inputs):
                extractor.input(f"in{index}", matrix)
            return extractor.extract("out0")[1]

    gpu = ncnn.get_gpu_info(ncnn.get_default_gpu_index()).device_name()
    return Runner(f"{gpu}, ncnn {ncnn.__version__}", np.array(run().numpy(batch_index=0)), run)


class OpenCL:
    """A queue on the first platform's first device."""

    def __init__(self) -> None:
        self.api = api = ctypes.CDLL("libOpenCL.so.1")
        for function in api.clCreateContext, api.clCreateCommandQueue, api.clCreateBuffer:
            function.restype = c_void_p
        platform, device, name = c_void_p(), c_void_p(), ctypes.create_string_buffer(256)
        every_type, device_name = c_uint64(0xFFFFFFFF), 0x102B
        api.clGetPlatformIDs(1, byref(platform), None)
        if api.clGetDeviceIDs(platform, every_type, 1, byref(device), None):
            raise RuntimeError("no OpenCL device")
        api.clGetDeviceInfo(device, device_name, c_size_t(len(name)), name, None)
        self.name = name.value.decode()
        self.context = c_void_p(api.clCreateContext(None, 1, byref(device), None, None, None))
        self.queue = c_void_p(api.clCreateCommandQueue(self.context, device, c_uint64(0), None))

    def upload(self, array: Array) -> c_void_p:
        copy_from_host, size = c_uint64(1 << 5), c_size_t(array.nbytes)
        address = c_void_p(array.ctypes.data)
        return c_void_p(self.api.clCreateBuffer(self.context, copy_from_host, size, address, None))

    def download(self, buffer: c_void_p, array: Array) -> None:
        span = c_size_t(0), c_size_t(array.nbytes), c_void_p(array.ctypes.data)
        self.api.clEnqueueReadBuffer(self.queue, buffer, 1, *span, 0, None, None)


open_opencl = cache(OpenCL)


def load_clblast(row: Row) -> Runner:
    """For a row that is one float32 product."""
    if row.float16:
        raise RuntimeError("measured in float32 only")
    opencl, sgemm = open_opencl(), ctypes.CDLL("libclblast.so.1").CLBlastSgemm
    weights = map(numpy_helper.to_array, onnx.load(row.path).graph.initializer)
    left, right = [*row.inputs().values(), *weights][:2]
    output = np.zeros((left.shape[0], right.shape[1]), np.float32)
    a, b, c = ((opencl.upload(x), c_size_t(0), c_size_t(x.shape[1])) for x in (left, right, output))
    row_major, as_stored = 101, 111
    sizes = map(c_size_t, (*output.shape, left.shape[1]))
    arguments = row_major, as_stored, as_stored, *sizes, c_float(1), *a, *b, c_float(0), *c

    def run() -> None:
        for _ in range(row.repeats):
            if status := sgemm(*arguments, byref(opencl.queue), None):
                raise RuntimeError(f"CLBlast gives status {status}")
        opencl.api.clFinish(opencl.queue)

    run()
    opencl.download(c[0], output)
    return Runner(opencl.name, output, resident=run)
