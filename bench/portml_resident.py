"""A model run through the explicit API, with its inputs and its output left on the device."""

from collections.abc import Mapping
from ctypes import POINTER, Structure, addressof, byref, c_char_p, c_uint32, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray
from portml_binding import Model, _api, _check

WAIT_FOREVER = c_uint64(2**64 - 1)


class BufferBinding(Structure):
    _fields_ = [("buffer", c_void_p), ("offset", c_uint64), ("size_in_bytes", c_uint64)]


class BindingDesc(Structure):
    _fields_ = [("type", c_uint32), ("desc", c_void_p)]


class BindingProperties(Structure):
    _fields_ = [("slots", c_uint32), ("temporary", c_uint64), ("persistent", c_uint64)]


_api.pml_onnx_variant_get_graph.restype = _api.pml_graph_get_desc.restype = c_void_p
_api.pml_graph_get_input.restype = POINTER(c_char_p)  # a port starts with its name


class Resident:
    """Lives until the process ends. A run executes the model `repeats` times, then waits."""

    def __init__(
        self, model: Model, inputs: Mapping[str, NDArray[Any]], output: NDArray[Any], repeats: int
    ) -> None:
        self._device, self._like = model._device, output
        self._bindings: list[BufferBinding] = []
        self._recorder = self._create("create_command_recorder")
        self._fence = self._create("create_fence")
        graph = c_void_p(_api.pml_onnx_variant_get_graph(model._variant))
        compiled = self._create("compile_graph", c_void_p(_api.pml_graph_get_desc(graph)), 0)
        table, properties = self._table(compiled)
        persistent = self._buffer(properties.persistent)
        _check(_api.pml_binding_table_bind_persistent_resource(table, byref(persistent)))

        initializer = self._create("create_operator_initializer", 1, byref(compiled))
        initializer_table, _ = self._table(initializer)
        _check(_api.pml_binding_table_bind_outputs(initializer_table, 1, byref(persistent)))
        self._record(initializer, initializer_table, 1)

        uploads: list[BindingDesc] = []
        while port := _api.pml_graph_get_input(graph, len(uploads)):
            array = inputs[port[0].decode()]
            uploads.append(self._buffer(array.nbytes))
            _check(_api.pml_buffer_write(*self._last_buffer(array)))
        descs = (BindingDesc * len(uploads))(*uploads)
        _check(_api.pml_binding_table_bind_inputs(table, len(uploads), descs))
        _check(_api.pml_binding_table_bind_outputs(table, 1, byref(self._buffer(output.nbytes))))
        self._record(compiled, table, repeats)

    def _create(self, function: str, *arguments: object) -> c_void_p:
        made = c_void_p()
        _check(getattr(_api, f"pml_device_{function}")(self._device, *arguments, byref(made)))
        return made

    def _buffer(self, size: int) -> BindingDesc:
        if not size:
            return BindingDesc()
        size += -size % 4
        self._bindings.append(
            BufferBinding(self._create("create_buffer", c_uint64(size), 0), 0, size)
        )
        return BindingDesc(1, addressof(self._bindings[-1]))

    def _last_buffer(self, array: NDArray[Any]) -> tuple[object, ...]:
        """The arguments of a copy between it and the array."""
        buffer = c_void_p(self._bindings[-1].buffer)
        return buffer, c_uint64(0), c_void_p(array.ctypes.data), c_uint64(array.nbytes)

    def _table(self, dispatchable: c_void_p) -> tuple[c_void_p, BindingProperties]:
        table, properties = self._create("create_binding_table", dispatchable), BindingProperties()
        _check(_api.pml_dispatchable_get_binding_properties(dispatchable, byref(properties)))
        temporary = self._buffer(properties.temporary)
        _check(_api.pml_binding_table_bind_temporary_resource(table, byref(temporary)))
        return table, properties

    def _record(self, dispatchable: c_void_p, table: c_void_p, repeats: int) -> None:
        """And runs it once."""
        self._list = self._create("create_command_list")
        arguments = self._recorder, self._list, dispatchable, table
        for _ in range(repeats):
            _check(_api.pml_command_recorder_record_dispatch(*arguments))
        _check(_api.pml_command_list_close(self._list))
        self.run()

    def run(self) -> None:
        _check(_api.pml_command_list_submit(self._list, self._fence))
        _check(_api.pml_fence_wait(self._fence, WAIT_FOREVER))

    def read_output(self) -> NDArray[Any]:
        output = np.empty_like(self._like)
        _check(_api.pml_buffer_read(*self._last_buffer(output)))
        return output
