"""PortML: runs ONNX models and operator graphs on any provider.

session = portml.Session("model.onnx")
outputs = session.run({"image": array})
"""

from ._array import Array
from ._builder import Builder, Graph, Value
from ._descs import Activation, Tensor
from ._device import Adapter, Device, Provider, providers
from ._errors import (
    CancelledError,
    DeviceRemovedError,
    Error,
    FileError,
    InvalidArgumentError,
    NotFoundError,
    OutOfMemoryError,
    OutOfRangeError,
    UnsupportedError,
)
from ._native import version as _version
from ._operators import Field, FieldKind, Operator, operators
from ._paths import onnxruntime_library
from ._ports import Port
from ._session import Explanation, Kernel, Metadata, Route, Session

__version__ = _version
__all__ = [
    "Activation",
    "Adapter",
    "Array",
    "Builder",
    "CancelledError",
    "Device",
    "DeviceRemovedError",
    "Error",
    "Explanation",
    "Field",
    "FieldKind",
    "FileError",
    "Graph",
    "InvalidArgumentError",
    "Kernel",
    "Metadata",
    "NotFoundError",
    "Operator",
    "OutOfMemoryError",
    "OutOfRangeError",
    "Port",
    "Provider",
    "Route",
    "Session",
    "Tensor",
    "UnsupportedError",
    "Value",
    "onnxruntime_library",
    "operators",
    "providers",
]
