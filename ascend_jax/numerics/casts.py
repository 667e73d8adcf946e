"""Conversions between element types, in every rounding mode. Which pairs a chip has is the instruction set's rule."""

from __future__ import annotations

from functools import partial

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax import Array

from ascend_jax.dtypes import DataType, float8_e8m0fnu, float32, float64, hifloat8, int4, int32, int64, uint32, uint64
from ascend_jax.numerics import float8, wide
from ascend_jax.numerics.bits import bits_of, from_bits, is_float, is_nan, magnitude_bits, to_bits
from ascend_jax.numerics.rounding import narrow, round_to_integer, shorten, widen

_MODES = ("NONE", "RINT", "FLOOR", "CEIL", "ROUND", "TRUNC", "ODD")
_TIES = {"even": "RINT", "away": "ROUND"}


@partial(jax.jit, static_argnames=("src", "dst", "mode", "saturate"))
def cast(x: Array, src: DataType, dst: DataType, mode: str = "NONE", saturate: bool = False) -> Array:
    """Converts `x` from `src` to `dst`.

    64-bit values are a trailing axis of two uint32 words, low first; an int4 is held in an int8, and a hifloat8 as
    its bits in a uint8. Integer results always saturate, and NaN gives 0. With `saturate`, so do float results of
    16 bits or fewer. float32 to float32 rounds to a whole number, unless the mode is "NONE".
    """
    _require_convertible(x, src, dst, mode)
    if src is dst and (src is not float32 or mode == "NONE"):
        return x
    mode = "RINT" if mode == "NONE" else mode
    if dst.is_int():
        return _to_integer(x, src, dst, mode)
    if dst is float64:
        return wide.integer_to_float64(wide.from_int64(x if src is int64 else wide.extend(x)), mode)
    if src is dst:
        whole = round_to_integer(x, mode)
        return from_bits(jnp.where(magnitude_bits(whole) == 0, 0, to_bits(whole)))
    if dst is float32:
        return _to_float32(x, src, mode)
    # Rounding to odd first leaves the second rounding all that it needs.
    value = _to_float32(x, src, "ODD")
    if saturate:
        value = _clamp(value, float8.HIFLOAT8_MAX if dst is hifloat8 else float(ml_dtypes.finfo(dst.numpy).max))
    return float8.encode_hifloat8(value) if dst is hifloat8 else narrow(value, dst.numpy, mode)


def _require_convertible(x: Array, src: DataType, dst: DataType, mode: str) -> None:
    if mode not in _MODES:
        raise ValueError(f"the rounding mode must be one of {', '.join(_MODES)}, not {mode!r}")
    if x.dtype != _holder(src) or (src.bitwidth == 64 and x.shape[-1:] != (2,)):
        raise TypeError(f"an array of {x.dtype} with shape {x.shape} does not hold {src} values")
    if src is not dst and (
        uint64 in (src, dst)
        or dst is float8_e8m0fnu
        or (dst is float64 and src.is_float())
        or (dst is hifloat8 and mode != "ROUND")
        or (dst.is_int() and src is float64 and mode != "TRUNC")
        or (dst is uint32 and src.bitwidth == 64)
    ):
        raise ValueError(f"a cast from {src} to {dst} in mode {mode} is unsupported")
    if mode == "ODD" and src.is_float() and (dst.is_int() or src is dst):
        raise ValueError(f"a cast from {src} to {dst} in mode ODD is unsupported")


def _holder(dtype: DataType) -> np.dtype:
    return np.dtype(np.int8) if dtype is int4 else dtype.storage


def _to_float32(x: Array, src: DataType, mode: str) -> Array:
    if src is float64:
        return wide.to_float32(wide.from_float64(x), mode)
    if src.is_float():
        return float8.decode(x, src) if src.bitwidth == 8 else widen(x)
    if src.bitwidth <= 16 or (src is int32 and mode == "RINT"):
        return x.astype(np.float32)
    return wide.to_float32(wide.from_int64(x if src is int64 else wide.extend(x)), mode)


def _to_integer(x: Array, src: DataType, dst: DataType, mode: str) -> Array:
    if src is float64:
        x, src = wide.truncate_to_int64(wide.from_float64(x)), int64
    elif src.is_float():
        whole = round_to_integer(_to_float32(x, src, mode), mode)
        if dst is int64:
            return wide.truncate_to_int64(wide.from_float32(whole))
        x = whole.astype(uint32 if dst is uint32 else int32)  # XLA saturates, and gives 0 for NaN
    if dst is int64:
        return x if src is int64 else wide.extend(x)
    if src is int64:
        x = wide.clamp_to_int32(x)
    have, want = np.iinfo(x.dtype), ml_dtypes.iinfo(dst.numpy)
    low, high = np.array([max(have.min, want.min), min(have.max, want.max)], x.dtype)
    return jnp.clip(x, low, high).astype(_holder(dst))


def _clamp(x: Array, largest: float) -> Array:
    """`x` limited to `±largest`, and 0 for NaN."""
    magnitude = magnitude_bits(x)
    clamped = jnp.minimum(magnitude, bits_of(largest, x.dtype)) | (to_bits(x) ^ magnitude)
    return from_bits(jnp.where(is_nan(x), 0, clamped), x.dtype)


@jax.jit
def saturate(x: Array) -> Array:
    """Saturating mode: in floats of 16 bits or fewer, ±inf becomes ±max and NaN becomes 0. Other types pass."""
    return _clamp(x, float(ml_dtypes.finfo(x.dtype).max)) if is_float(x) and x.dtype.itemsize <= 2 else x


@partial(jax.jit, static_argnames=("fraction_bits", "ties"))
def round_to_hf32(x: Array, fraction_bits: int, ties: str = "even") -> Array:
    """float32 rounded to the nearest value with `fraction_bits`. Ties go to "even" or "away"."""
    if ties not in _TIES:
        raise ValueError(f"ties must be one of {', '.join(_TIES)}, not {ties!r}")
    if not 0 < fraction_bits < 23:
        raise ValueError(f"fraction_bits must be 1 to 22, not {fraction_bits}")
    return shorten(x, fraction_bits, _TIES[ties])


def pack_int4(pairs: Array) -> Array:
    """One uint8 for each trailing pair of int8 values, the first in the low nibble."""
    nibbles = pairs.astype(np.uint8) & 0xF
    return nibbles[..., 0] | nibbles[..., 1] << 4


def unpack_int4(packed: Array) -> Array:
    """The inverse of `pack_int4`."""
    bits = to_bits(packed)
    return jnp.stack([bits << 4 >> 4, bits >> 4], -1)
