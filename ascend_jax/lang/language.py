"""The public names for scalars, loops, structs and shapes, and pyasc's calls that speak to its compiler."""

from typing import Any, NamedTuple, NoReturn

from ascend_jax.dtypes import DataType, int16, int32
from ascend_jax.errors import absent, fault
from ascend_jax.lang.automatic import LocalTensorAuto
from ascend_jax.lang.constants import ConstExpr
from ascend_jax.lang.integers import number
from ascend_jax.lang.loops import RuntimeRange as range
from ascend_jax.lang.loops import static_range
from ascend_jax.lang.recorder import recorder
from ascend_jax.lang.shapes import DataFormat, ShapeInfo, array, get_shape_size
from ascend_jax.lang.struct import Field, Struct, StructField

__all__ = [
    "DEFAULT_C0_SIZE",
    "ONE_BLK_SIZE",
    "TOTAL_L0C_SIZE",
    "TOTAL_L1_SIZE",
    "CheckLocalMemoryIAParam",
    "DataFormat",
    "Field",
    "ListTensorDesc",
    "LocalTensorAuto",
    "ShapeInfo",
    "Struct",
    "StructField",
    "TensorDesc",
    "array",
    "ceildiv",
    "get_shape_size",
    "inline",
    "number",
    "property",
    "range",
    "static_assert",
    "static_range",
    "void",
]


class Property(NamedTuple):
    """One of Ascend C's constants: a number, or the name of a field of the chip."""

    value: int | str
    dtype: DataType


DEFAULT_C0_SIZE = Property(32, int32)
ONE_BLK_SIZE = Property(32, int16)
TOTAL_L1_SIZE = Property("l1_bytes", int32)
TOTAL_L0C_SIZE = Property("l0c_bytes", int32)


def property(prop: Property) -> Any:
    return number(getattr(recorder().chip, prop.value) if isinstance(prop.value, str) else prop.value, prop.dtype)


def ceildiv(x: Any, y: Any) -> Any:
    """For sizes, on the host or in a kernel. The method `.ceildiv` is also right for negative numbers."""
    return (x + y - 1) // y


def static_assert(test: Any, message: str | None = None) -> None:
    if not ConstExpr.unwrap(test):
        raise AssertionError(message or "static_assert failed")


def inline(code: str, args: Any = None, before_function: bool = False) -> NoReturn:
    raise fault("unsupported", "asc.inline holds C++, which is not emulated")


class ListTensorDesc:
    """Not emulated: it follows pointers that are stored in GM, and arrays here have no addresses."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise fault("unsupported", f"{type(self).__name__} is not emulated: pass each array as its own argument")


class TensorDesc(ListTensorDesc):
    """Not emulated, as `ListTensorDesc`."""


CheckLocalMemoryIAParam = absent("CheckLocalMemoryIAParam", "not emulated; every access is checked anyway")
void = None  # pyasc's name for no type
