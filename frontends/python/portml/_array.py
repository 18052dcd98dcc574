"""Arrays that stay on a device."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._device import Device
from ._dtypes import dlpack_exporter
from ._errors import InvalidArgumentError
from ._ports import HostArray, as_array

_DLPACK_CPU = 1


def _is_index(item: object) -> bool:
    return isinstance(item, int | np.integer) and not isinstance(item, bool)


class Array(_native.Resident):
    """An immutable tensor on a device, which a session's runs take as an input.

    `numpy.asarray` and DLPack copy it to the host. Indexing gives NumPy's results, and with
    integers and slices it reads only the box that they span.
    """

    __slots__ = ()

    def __new__(cls, value: ArrayLike, device: Device) -> "Array":
        return _native.create_array(cls, device._handle, as_array(value))

    @property
    def shape(self) -> tuple[int, ...]:
        return _native.array_form(self)[1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return _native.array_form(self)[0]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of no axes has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __repr__(self) -> str:
        return f"portml.Array(shape={self.shape}, dtype={self.dtype})"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise InvalidArgumentError("a portml.Array cannot be read without a copy")
        shape = self.shape
        return np.asarray(_native.read_array(self, (0,) * len(shape), shape), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        if options.get("copy") is False:
            raise BufferError("a portml.Array cannot be exported without a copy")
        return dlpack_exporter(np.asarray(self)).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0

    def __getitem__(self, key: Any) -> Any:
        shape = self.shape
        items = key if isinstance(key, tuple) else (key,)
        named = [item for item in items if item is not None and item is not ...]
        if len(named) > len(shape) or not all(_is_index(i) or type(i) is slice for i in named):
            return np.asarray(self)[key]
        starts, sizes, within = [0] * len(shape), list(shape), []
        axis = 0
        for item in items:
            if item is ...:
                axis += len(shape) - len(named)
            elif item is not None and axis < len(shape):
                starts[axis], sizes[axis], item = _span(item, shape[axis])
                axis += 1
            within.append(item)
        return _native.read_array(self, starts, sizes)[tuple(within)]


def _span(item: int | slice, size: int) -> tuple[int, int, int | slice]:
    """The start and the size of what an index reaches on an axis, and the index within that."""
    if not isinstance(item, slice):
        if not -size <= operator.index(item) < size:
            raise IndexError(f"index {item} is out of bounds for an axis of size {size}")
        return operator.index(item) % size, 1, 0
    taken = range(size)[item]
    if not taken:
        return 0, 0, slice(None)
    return min(taken[0], taken[-1]), abs(taken[-1] - taken[0]) + 1, slice(None, None, taken.step)
