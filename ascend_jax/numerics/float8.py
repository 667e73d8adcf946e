"""8-bit floats by table, among them hifloat8, whose fraction narrows as its exponent grows."""

from __future__ import annotations

from functools import cache

import jax.numpy as jnp
import numpy as np
from jax import Array

from ascend_jax.dtypes import DataType, hifloat8
from ascend_jax.numerics.bits import from_bits, is_nan, magnitude_bits, to_bits

HIFLOAT8_MAX = 2.0**15
_HIFLOAT8_INFINITY = 0x6F
_HIFLOAT8_NAN = 0x80
# After the sign, a prefix says how many exponent bits follow; the rest is the fraction.
_EXPONENT_WIDTHS = {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}
# No midpoint between hifloat8 values has more than 4 fraction bits, so float32's other 19 never decide a rounding.
_IGNORED_BITS = 19


def _hifloat8_magnitude(code: int) -> float:
    """The value of a code below 128, reading infinity's code as a number."""
    digits = f"{code:07b}"
    for prefix, width in _EXPONENT_WIDTHS.items():
        if digits.startswith(prefix):
            field, fraction = digits[len(prefix) :][:width], digits[len(prefix) + width :]
            exponent = (-1) ** int(field[0]) * int("1" + field[1:], 2) if field else 0
            return 2.0**exponent * (1 + int(fraction, 2) / 2 ** len(fraction))
    return 2.0 ** (code - 23) if code else 0.0


@cache
def _values(dtype: DataType) -> np.ndarray:
    if dtype is not hifloat8:
        return np.arange(256, dtype=np.uint8).view(dtype.numpy).astype(np.float32)
    magnitudes = np.array([_hifloat8_magnitude(code) for code in range(128)], np.float32)
    magnitudes[_HIFLOAT8_INFINITY] = np.inf
    values = np.concatenate([magnitudes, -magnitudes])
    values[_HIFLOAT8_NAN] = np.nan
    return values


@cache
def _nearest_hifloat8() -> np.ndarray:
    """The code for each float32 magnitude, by its leading bits."""
    magnitudes = np.array([_hifloat8_magnitude(code) for code in range(128)], np.float32)
    codes = np.argsort(magnitudes).astype(np.uint8)
    midpoints = (magnitudes[codes[:-1]] + magnitudes[codes[1:]]) / 2
    leading = np.arange(1 << (31 - _IGNORED_BITS))
    return codes[np.searchsorted(midpoints.view(np.int32) >> _IGNORED_BITS, leading, side="right")]


def decode(x: Array, dtype: DataType) -> Array:
    """An 8-bit float as float32."""
    return from_bits(jnp.asarray(_values(dtype).view(np.int32))[to_bits(x).astype(np.uint8)])


def encode_hifloat8(x: Array) -> Array:
    """The code of the hifloat8 nearest to a float32, ties away from zero. There is no negative zero."""
    code = jnp.asarray(_nearest_hifloat8())[magnitude_bits(x) >> _IGNORED_BITS]
    return jnp.where(is_nan(x), _HIFLOAT8_NAN, jnp.where((to_bits(x) < 0) & (code != 0), code | 0x80, code))
