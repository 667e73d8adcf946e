"""Element types, with pyasc's names and methods."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

__all__ = [
    "DataType",
    "bfloat16",
    "double",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e8m0fnu",
    "float16",
    "float32",
    "float64",
    "float_",
    "half",
    "hifloat8",
    "int4",
    "int8",
    "int16",
    "int32",
    "int64",
    "int_",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

_BY_NAME: dict[str, DataType] = {}


class DataType:
    """An element type. There is one object per name, so `DataType("float16") is float16`."""

    name: str
    bitwidth: int
    numpy: np.dtype

    def __new__(cls, name: str) -> DataType:
        if name not in _BY_NAME:
            raise TypeError(f"Ascend cores have no data type {name}; they have {', '.join(_BY_NAME)}")
        return _BY_NAME[name]

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return DataType, (self.name,)

    @property
    def dtype(self) -> np.dtype:
        """Lets NumPy and JAX take this object wherever they take a dtype."""
        return self.numpy

    @property
    def storage(self) -> np.dtype:
        """What JAX arrays hold: 64-bit elements are two uint32 words, low first, and int4 pairs share a uint8."""
        return np.dtype({4: "uint8", 64: "uint32"}.get(self.bitwidth, self.numpy))

    def sizeof(self) -> int:
        if self.bitwidth % 8:
            raise ValueError(f"an element of {self.name} is not a whole number of bytes")
        return self.bitwidth // 8

    def is_signed(self) -> bool:
        return self.name.startswith("int")

    def is_unsigned(self) -> bool:
        return self.name.startswith("uint")

    def is_int(self) -> bool:
        return "int" in self.name

    def is_float(self) -> bool:
        return "float" in self.name

    def is_numeric(self) -> bool:
        return True


def _define(name: str, bitwidth: int, numpy: Any = None) -> DataType:
    dtype = _BY_NAME[name] = object.__new__(DataType)
    dtype.name, dtype.bitwidth, dtype.numpy = name, bitwidth, np.dtype(numpy or name)
    return dtype


int4 = _define("int4", 4, ml_dtypes.int4)
int8 = _define("int8", 8)
int16 = _define("int16", 16)
int32 = int_ = _define("int32", 32)
int64 = _define("int64", 64)
uint8 = _define("uint8", 8)
uint16 = _define("uint16", 16)
uint32 = _define("uint32", 32)
uint64 = _define("uint64", 64)
float16 = half = _define("float16", 16)
bfloat16 = _define("bfloat16", 16, ml_dtypes.bfloat16)
float32 = float_ = _define("float32", 32)
float64 = double = _define("float64", 64)
float8_e4m3fn = _define("float8_e4m3fn", 8, ml_dtypes.float8_e4m3fn)
float8_e5m2 = _define("float8_e5m2", 8, ml_dtypes.float8_e5m2)
float8_e8m0fnu = _define("float8_e8m0fnu", 8, ml_dtypes.float8_e8m0fnu)
hifloat8 = _define("hifloat8", 8, np.uint8)  # NumPy lacks it, so arrays hold its bits


def as_dtype(dtype: Any) -> DataType:
    """The `DataType` for a name, or for a NumPy or JAX dtype of either byte order."""
    if isinstance(dtype, DataType):
        return dtype
    if dtype is None:  # which NumPy would take for float64
        raise TypeError("a data type is needed here, such as asc.float16")
    if isinstance(dtype, str) and dtype in _BY_NAME:
        return _BY_NAME[dtype]
    return DataType(np.dtype(dtype).name)
