"""Rounding and bit counting on the scalar unit."""

from typing import Any

from ascend_jax.dtypes import DataType, float16, float32, int32
from ascend_jax.errors import fault
from ascend_jax.lang.integers import RuntimeInt
from ascend_jax.lang.recorder import recorder
from ascend_jax.lang.scalar import Scalar
from ascend_jax.lang.vector.casts import mode_name
from ascend_jax.lang.vector.mask import integer
from ascend_jax.lang.vector.params import RoundMode

__all__ = [
    "count_bits_cnt_same_as_sign_bit",
    "scalar_cast",
    "scalar_count_leading_zero",
    "scalar_get_count_of_value",
    "scalar_get_sff_value",
]

_SCALAR_CASTS = {float16: ("ODD",), int32: ("RINT", "FLOOR", "CEIL", "ROUND")}


def scalar_cast(value_in: Any, dtype: DataType, round_mode: RoundMode) -> Scalar:
    """Rounds a float32 to float16 or int32."""
    mode = mode_name(round_mode)
    if mode not in _SCALAR_CASTS.get(dtype, ()):
        takes = "; ".join(f"{to} with CAST_{', CAST_'.join(modes)}" for to, modes in _SCALAR_CASTS.items())
        raise fault("unsupported", f"scalar_cast does not give {dtype} with CAST_{mode}; it gives {takes}")
    value = value_in if isinstance(value_in, Scalar) else Scalar(recorder().constant(value_in, float32))
    return value.cast(float32).cast(dtype, mode)


def _word(value: Any, ones_at: Any = 1) -> int:
    """The 64-bit word that has ones where `value` has the bit `ones_at`."""
    if ones_at not in (0, 1):
        raise fault("range", f"count_value is {ones_at}, but a bit is 0 or 1")
    word = integer("value_in", value)
    return (word if ones_at else ~word) % 2**64


def scalar_get_sff_value(value_in: Any, count_value: int) -> int:
    """The position of the lowest bit that equals `count_value`, or -1."""
    word = _word(value_in, count_value)
    return RuntimeInt((word & -word).bit_length() - 1)


def scalar_get_count_of_value(value_in: Any, count_value: int) -> int:
    return RuntimeInt(_word(value_in, count_value).bit_count())


def scalar_count_leading_zero(value_in: Any) -> int:
    return RuntimeInt(64 - _word(value_in).bit_length())


def count_bits_cnt_same_as_sign_bit(value_in: Any) -> int:
    """How many bits after the sign bit repeat it, or -1 if all do."""
    differing = _word(value_in, 1 - (_word(value_in) >> 63))
    return RuntimeInt(63 - differing.bit_length() if differing else -1)
