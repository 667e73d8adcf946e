"""exp and the natural logarithm, with subnormal arguments and results."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from ascend_jax.numerics import speculation
from ascend_jax.numerics.bits import (
    MIN_NORMAL,
    bits_of,
    elementwise,
    from_bits,
    opaque,
    pin,
    to_bits,
    unfoldable,
    veiled,
)
from ascend_jax.numerics.fusion import computed_once, read_once
from ascend_jax.numerics.rounding import narrow, widen
from ascend_jax.numerics.subnormal import EDGE, EDGE_BITS, SCALE, SCALE_BITS, scale_subnormals

# ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
# exp(r) for |r| <= ln(2) / 2, highest power first: a minimax fit to the relative error.
_EXP_SERIES = (0.0013814567, 0.008368738, 0.04166839, 0.16666521, 0.49999994, 1, 1)
_EXP_OVERFLOW = 128 * math.log(2)
_EXP_UNDERFLOW = -104.0
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest whole number in the low bits
LEAST_REDONE = 1 << 22  # elements; so many leave the cache, and are quicker to compute again than to store


def _exp_bits(x: Array) -> Array:
    """Outside the range of normal results, the exponent wraps."""
    log2_e = from_bits(opaque(bits_of(math.log2(math.e))))
    rounded = to_bits(veiled(x) * log2_e + _ROUNDER)
    power = veiled(from_bits(rounded)) - _ROUNDER
    r = veiled(x) - power * _LN2_HIGH - power * _LN2_LOW
    series = r * _EXP_SERIES[0] + _EXP_SERIES[1]
    for coefficient in _EXP_SERIES[2:]:
        series = series * r + coefficient
    return to_bits(series) + (rounded << 23)


def _quick_exp(x: Array, floor: int) -> Array:
    least = (max(floor, speculation.NORMAL) + 0.01) * math.log(2)
    result = from_bits(_exp_bits(x))
    if floor == speculation.ROUGH:
        return jnp.where(x < least, 0, jnp.where(x < _EXP_OVERFLOW, result, x + np.inf))
    zero_or_nan = jnp.where(x <= _EXP_UNDERFLOW, np.int32(0), np.int32(-1))
    return jnp.where((x >= least) & (x < _EXP_OVERFLOW), result, from_bits(zero_or_nan))


@elementwise
def exp(x: Array) -> Array:
    """`e**x`. XLA's own flushes subnormals on a CPU and may be 2 ulp off on a GPU; mending it costs more than this."""
    if mode := speculation.mode_for(x):
        result = _quick_exp(x, mode.floor)
        return result if x.size >= LEAST_REDONE else speculation.computed_once(result)
    wide = widen(x)
    bits = _exp_bits(jnp.where(wide < _EXP_UNDERFLOW, _EXP_UNDERFLOW, wide))
    if x.dtype == np.float16:
        bits = jnp.maximum(bits, 0)
    else:
        bits = jnp.where(bits < MIN_NORMAL, to_bits(from_bits(bits + SCALE_BITS) + EDGE) - EDGE_BITS, bits)
    return computed_once(narrow(jnp.where(wide < _EXP_OVERFLOW, from_bits(bits), wide + np.inf), x.dtype))


@elementwise
def log(x: Array) -> Array:
    subnormal, scaled = scale_subnormals(unfoldable(widen(x)))
    logarithm = read_once(jnp.log(scaled))
    return computed_once(narrow(pin(jnp.where(subnormal, logarithm - math.log(SCALE), logarithm)), x.dtype))
