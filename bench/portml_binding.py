"""As much of the C API as the benchmarks need, over ctypes. PORTML_BUILD_DIR names the build."""

import ctypes
import itertools
import os
from collections.abc import Mapping
from ctypes import POINTER, Structure, byref, c_char_p, c_uint32, c_uint64, c_void_p, sizeof
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

BUILD = Path(os.environ.get("PORTML_BUILD_DIR") or Path(__file__).resolve().parents[1] / "build")
DISABLE_META_COMMANDS = 0x2
PROFILE = 0x10000
# Indexed by pml_data_type.
DATA_TYPES = ["V1", "f4", "f2", "u4", "u2", "u1", "i4", "i2", "i1", "f8", "u8", "i8"]

os.environ.setdefault("PORTML_PROVIDER_PATH", str(BUILD.resolve() / "share/portml/providers.d"))
_api = ctypes.CDLL(str(BUILD / "lib/libportml-onnx.so"))


class Option(Structure):
    _fields_ = [("provider", c_char_p), ("key", c_char_p), ("value", c_char_p)]


class DeviceDesc(Structure):
    _fields_ = [
        ("struct_size", c_uint32),
        ("flags", c_uint32),
        ("providers", c_char_p),
        ("required_data_types", c_uint64),
        ("minimum_feature_level", c_uint32),
        ("option_count", c_uint32),
        ("options", POINTER(Option)),
    ]


class AdapterInfo(Structure):
    _fields_ = [
        ("struct_size", c_uint32),
        ("kind", c_uint32),
        ("provider", c_char_p),
        ("name", c_char_p),
        ("driver", c_char_p),
        ("data_types", c_uint64),
        ("memory_size", c_uint64),
        ("device_index", c_uint32),
        ("host_memory", c_uint32),
    ]


class ModelDesc(Structure):
    _fields_ = [
        ("struct_size", c_uint32),
        ("flags", c_uint32),
        ("allocator", c_void_p),
        ("variant_limit", c_uint64),
    ]


class Tensor(Structure):
    _fields_ = [
        ("type", c_uint32),
        ("boolean", c_uint32),
        ("rank", c_uint32),
        ("sizes", c_uint32 * 8),
        ("data", c_void_p),
    ]


class KernelInfo(Structure):
    _fields_ = [
        ("struct_size", c_uint32),
        ("node_count", c_uint32),
        ("nodes", POINTER(c_uint32)),
        ("name", c_char_p),
        ("flops", c_uint64),
        ("bytes", c_uint64),
        ("start_ns", c_uint64),
        ("duration_ns", c_uint64),
    ]


_api.pml_error_message.restype = c_char_p
_api.pml_onnx_model_get_input.restype = POINTER(c_char_p)  # a port starts with its name
_api.pml_onnx_variant_get_output.restype = POINTER(Tensor)
_api.pml_onnx_variant_get_compiled_operator.restype = c_void_p


def _check(status: int) -> None:
    if status:
        raise RuntimeError(_api.pml_error_message().decode())


def _describe(array: NDArray[Any]) -> Tensor:
    boolean = array.dtype == np.bool_
    element = DATA_TYPES.index("u1" if boolean else array.dtype.str[1:])
    return Tensor(element, boolean, array.ndim, array.shape, array.ctypes.data)


def _addresses(arrays: list[NDArray[Any]]) -> Any:
    return (c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


@cache
def _open_device(providers: str, *options: tuple[str, object]) -> c_void_p:
    """Models share it until the process ends: a GPU gives each context turns of its own."""
    instance, device = c_void_p(), c_void_p()
    pairs = [Option(None, key.encode(), str(value).encode()) for key, value in options]
    desc = DeviceDesc(sizeof(DeviceDesc), providers=providers.encode(), option_count=len(pairs))
    desc.options = (Option * len(pairs))(*pairs)
    _check(_api.pml_instance_create(None, byref(instance)))
    try:
        _check(_api.pml_device_create(instance, byref(desc), byref(device)))
    finally:
        _api.pml_release(instance)
    return device


class Model:
    """An ONNX file compiled for `inputs`, which each run reads."""

    def __init__(
        self,
        path: Path,
        inputs: Mapping[str, NDArray[Any]],
        providers: str = "cpu",
        options: Mapping[str, object] | None = None,
        flags: int = 0,
    ) -> None:
        self._device = _open_device(providers, *(options or {}).items())
        self._model, self._variant = c_void_p(), c_void_p()
        desc = byref(ModelDesc(sizeof(ModelDesc), flags))
        _check(_api.pml_onnx_model_open(self._device, os.fsencode(path), desc, byref(self._model)))
        self.specialize(inputs)

    def specialize(self, inputs: Mapping[str, NDArray[Any]]) -> None:
        ports = (_api.pml_onnx_model_get_input(self._model, i) for i in itertools.count())
        names = [port[0].decode() for port in itertools.takewhile(bool, ports)]
        self._inputs = [np.require(inputs[name], requirements="C") for name in names]
        tensors = (Tensor * len(names))(*map(_describe, self._inputs))
        _check(
            _api.pml_onnx_model_specialize(self._model, len(names), tensors, byref(self._variant))
        )
        results = (_api.pml_onnx_variant_get_output(self._variant, i) for i in itertools.count())
        self._outputs = [
            np.empty(t.sizes[: t.rank], np.bool_ if t.boolean else DATA_TYPES[t.type])
            for t in (result[0] for result in itertools.takewhile(bool, results))
        ]
        self._arguments = self._variant, _addresses(self._inputs), _addresses(self._outputs)

    def run(self) -> list[NDArray[Any]]:
        """The next run overwrites the results."""
        _check(_api.pml_onnx_variant_run(*self._arguments))
        return self._outputs

    def device_name(self) -> str:
        info = AdapterInfo(sizeof(AdapterInfo))
        _check(_api.pml_device_get_adapter(self._device, 0, byref(info)))
        return f"{info.name.decode()}, {info.driver.decode()}"

    def kernels(self) -> list[KernelInfo]:
        """Those of the first partition, with the last run's times under PROFILE."""
        compiled = c_void_p(_api.pml_onnx_variant_get_compiled_operator(self._variant))
        found: list[KernelInfo] = []
        while True:
            info = KernelInfo(sizeof(KernelInfo))
            if _api.pml_compiled_operator_get_kernel(compiled, 0, len(found), byref(info)):
                return found
            found.append(info)

    def close(self) -> None:
        _api.pml_onnx_model_close(self._model)
        self._model = c_void_p()
