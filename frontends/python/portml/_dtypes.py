"""The types that NumPy lacks: bfloat16, int4 and uint4."""

import functools
import importlib
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native

_BITS = {"bfloat16": "=u2", "int4": "u1", "uint4": "u1"}
_DLPACK_UINT, _DLPACK_BFLOAT = 1, 4


@functools.cache
def extra_dtype(name: str) -> np.dtype[Any]:
    """That of ml_dtypes if it is installed, and otherwise a record of one field, with the bits."""
    dtype: np.dtype[Any]
    try:
        dtype = np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except (ImportError, AttributeError):
        dtype = np.dtype([(name, _BITS[name])])
    return dtype


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    return extra_dtype(dtype) if isinstance(dtype, str) and dtype in _BITS else np.dtype(dtype)


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "V" and dtype == extra_dtype("bfloat16")


def is_nibble(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "V" and dtype in (extra_dtype("int4"), extra_dtype("uint4"))


def rounded_to_bfloat16(array: NDArray[Any]) -> NDArray[Any]:
    """Raises FloatingPointError for a number that is too large."""
    values = array.astype(np.float64)
    step = np.ldexp(1.0, np.maximum(np.frexp(values)[1], -125) - 8)
    with np.errstate(over="raise", under="ignore"):
        bits = (np.rint(values / step) * step).astype(np.float32).view(np.uint32) >> 16
    return np.asarray(bits, np.uint16).view(extra_dtype("bfloat16"))


class _Retyped:
    """A DLPack exporter whose 16-bit elements go by another type code."""

    def __init__(self, source: Any, code: int, new_code: int) -> None:
        self._source, self._codes = source, (code, new_code)

    def __dlpack__(self, **options: Any) -> Any:
        return _native.retype_capsule(self._source.__dlpack__(**options), *self._codes)

    def __dlpack_device__(self) -> Any:
        return self._source.__dlpack_device__()


def readable_by_numpy(value: Any) -> Any:
    """Another library's bfloat16 tensor as an array over its memory. The rest stays as it is."""
    if str(value.dtype).endswith(".bfloat16") and hasattr(value, "__dlpack__"):
        bits = np.from_dlpack(_Retyped(value, _DLPACK_BFLOAT, _DLPACK_UINT))
        return bits.view(extra_dtype("bfloat16"))
    return value


def dlpack_exporter(array: NDArray[Any]) -> Any:
    if is_bfloat16(array.dtype):
        return _Retyped(array.view(np.uint16), _DLPACK_UINT, _DLPACK_BFLOAT)
    return array
