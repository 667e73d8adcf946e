"""Small arrays of scalars, and the shapes that tensors carry for the high-level API."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any

from ascend_jax.dtypes import DataType, as_dtype
from ascend_jax.errors import fault
from ascend_jax.lang.integers import RuntimeInt, number


class Array(Sequence[Any]):
    """An array on the scalar unit's stack."""

    def __init__(self, dtype: DataType, length: int) -> None:
        self.dtype, self._values = dtype, [None] * length

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def _position(self, index: Any) -> int:
        position = operator.index(index)
        if not 0 <= position < len(self):
            raise fault("bounds", f"element {position} is outside an array of {len(self)}")
        return position

    def __getitem__(self, index: Any) -> Any:
        value = self._values[self._position(index)]
        if value is None:
            raise fault("uninitialised", f"element {operator.index(index)} of this array has not been written")
        return value

    def __setitem__(self, index: Any, value: Any) -> None:
        self._values[self._position(index)] = number(value, self.dtype)


def array(dtype: DataType, length_or_values: Any, fill_value: Any = None) -> Array:
    """`array(dtype, length, fill_value=None)` or `array(dtype, values)`."""
    if isinstance(length_or_values, Iterable):
        values = list(length_or_values)
    else:
        values = [fill_value] * operator.index(length_or_values)
    result = Array(as_dtype(dtype), len(values))
    for index, value in enumerate(values):
        if value is not None:
            result[index] = value
    return result


class DataFormat(IntEnum):
    ND = 0
    NZ = 1
    NCHW = 2
    NC1HWC0 = 3
    NHWC = 4


class ShapeInfo:
    """A tensor's shape, and the shape that it had before it was padded."""

    def __init__(
        self, shape: Iterable[Any] = (), original_shape: Iterable[Any] | None = None, data_format: Any = None
    ) -> None:
        self.extents = tuple(map(operator.index, shape))
        self.original_extents = self.extents if original_shape is None else tuple(map(operator.index, original_shape))
        self.data_format = DataFormat(data_format or DataFormat.ND)

    def shape(self, dim: int) -> int:
        return RuntimeInt(self.extents[dim])

    def original_shape(self, dim: int) -> int:
        return RuntimeInt(self.original_extents[dim])


def get_shape_size(shape_info: ShapeInfo) -> int:
    return RuntimeInt(math.prod(shape_info.extents))
