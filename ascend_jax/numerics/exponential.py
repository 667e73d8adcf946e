"""exp and the natural logarithm, with subnormal arguments and results."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ascend_jax.numerics import speculation
from ascend_jax.numerics.bits import MIN_NORMAL, elementwise, from_bits, pin, to_bits, unfoldable
from ascend_jax.numerics.fusion import computed_once, read_once
from ascend_jax.numerics.rounding import narrow, widen
from ascend_jax.numerics.subnormal import EDGE, EDGE_BITS, SCALE, SCALE_BITS, scale_subnormals

# ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
# (exp(r) - 1 - r) / r**2 for |r| <= ln(2) / 2, highest power first: a minimax fit to exp's relative error.
_EXP_TAIL = (0.0013814567, 0.008368738, 0.04166839, 0.16666521, 0.49999994)
_EXP_OVERFLOW = 128 * math.log(2)
_EXP_UNDERFLOW = -104.0


@elementwise
def exp(x: Array) -> Array:
    """`e**x`. XLA's own flushes subnormals on a CPU and may be 2 ulp off on a GPU; mending it costs more than this."""
    wide = unfoldable(widen(x))
    clamped = jnp.where(wide < _EXP_UNDERFLOW, _EXP_UNDERFLOW, wide)
    power = lax.round(clamped * math.log2(math.e), lax.RoundingMethod.TO_NEAREST_EVEN)
    r = clamped - power * _LN2_HIGH - power * _LN2_LOW
    tail = r * _EXP_TAIL[0] + _EXP_TAIL[1]
    for coefficient in _EXP_TAIL[2:]:
        tail = tail * r + coefficient
    # Adding 1.5 * 2**23 leaves the whole number in the low bits.
    bits = to_bits(tail * (r * r) + r + 1) + (to_bits(power + 1.5 * 2**23) << 23)
    if speculation.is_speculating(x):
        result = jnp.where(wide < _EXP_OVERFLOW, from_bits(jnp.maximum(bits, 0)), wide + np.inf)
        return speculation.computed_once(speculation.unless((bits < MIN_NORMAL) & (wide > _EXP_UNDERFLOW), result))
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
