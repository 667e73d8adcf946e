"""float32 arithmetic with subnormals on a CPU, where XLA reads and writes them as zero.

Small operands are scaled up by 2**24 through their bits, and the result is scaled back the same way.
Nothing branches, so a chain of these functions stays one vector loop.
"""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array

from .bits import INFINITY, MAGNITUDE, MIN_NORMAL, SIGN, bits_of, from_bits, magnitude_bits, to_bits

SCALE = 2.0**24
_SCALE_BITS = 24 << 23
# The smallest normal number, scaled. Its last place is the scaled spacing of subnormals, so adding it rounds to them.
_EDGE = 2.0**-102
_EDGE_BITS = bits_of(_EDGE)


def _scale_small(magnitude: Array) -> Array:
    """The bits of `magnitude * SCALE`, for the bits of a magnitude far from overflow."""
    # Raising the exponent field gives a subnormal a leading one that it does not have; the second term takes it off.
    raised = magnitude + _SCALE_BITS
    return jnp.minimum(raised, to_bits(from_bits(raised + MIN_NORMAL) - _EDGE))


def scale_subnormals(x: Array) -> tuple[Array, Array]:
    """Where `x` is zero or subnormal, and `x` with those elements times `SCALE`."""
    magnitude = magnitude_bits(x)
    subnormal = magnitude < MIN_NORMAL
    return subnormal, from_bits(jnp.where(subnormal, _scale_small(magnitude) | (to_bits(x) & SIGN), to_bits(x)))


def unscale(x: Array) -> Array:
    """The bits of `x / SCALE`, rounded, for `x >= 0`."""
    return jnp.where(x < _EDGE, to_bits(x + _EDGE) - _EDGE_BITS, to_bits(x * (1 / SCALE)))


def add(a: Array, b: Array) -> Array:
    x, y = to_bits(a), to_bits(b)
    # Beside an operand of 2**-95 or more, a subnormal is lost in rounding and no sum is subnormal.
    small = (x | y) & 0x70000000 == 0

    def scaled(bits: Array) -> Array:
        raised = bits + _SCALE_BITS
        leading_one = from_bits((bits & SIGN) | _EDGE_BITS)
        exact = jnp.where(bits & INFINITY == 0, to_bits(from_bits(raised + MIN_NORMAL) - leading_one), raised)
        return from_bits(jnp.where(small, exact, bits))

    total = to_bits(scaled(x) + scaled(y))
    magnitude = total & MAGNITUDE
    unscaled = jnp.maximum(magnitude, to_bits(from_bits(magnitude) + _EDGE) - MIN_NORMAL) - _SCALE_BITS
    return from_bits(jnp.where(small, unscaled | ((total | (x & y)) & SIGN), total))


def mul(a: Array, b: Array) -> Array:
    x, y = magnitude_bits(a), magnitude_bits(b)
    low, high = jnp.minimum(x, y), from_bits(jnp.maximum(x, y))
    # Only a factor below 2**-63 can give a subnormal product.
    scaled = from_bits(_scale_small(jnp.minimum(low, bits_of(2.0**-63))))
    subnormal = low < MIN_NORMAL
    normal = jnp.where(subnormal, scaled, from_bits(low)) * jnp.where(subnormal, high * (1 / SCALE), high)
    offset = scaled * high + _EDGE
    magnitude = jnp.where(offset < 2 * _EDGE, to_bits(offset) - _EDGE_BITS, to_bits(normal))
    return from_bits(magnitude | ((to_bits(a) ^ to_bits(b)) & SIGN))


def div(a: Array, b: Array) -> Array:
    x, y = magnitude_bits(a), magnitude_bits(b)
    subnormal_divisor, divisor = scale_subnormals(from_bits(y))
    # A quotient that may be subnormal is computed scaled. A subnormal divisor is scaled along with the dividend.
    small = (x < jnp.minimum(y, bits_of(2.0**64))) & ~subnormal_divisor
    scaled = jnp.where(x < MIN_NORMAL, from_bits(_scale_small(x)), from_bits(x) * SCALE)
    quotient = divide(jnp.where(small | subnormal_divisor, scaled, from_bits(x)), divisor)
    return from_bits(jnp.where(small, unscale(quotient), to_bits(quotient)) | ((to_bits(a) ^ to_bits(b)) & SIGN))


def divide(a: Array, b: Array) -> Array:
    """A real division. XLA would multiply by the reciprocal of a constant or broadcast divisor."""
    return a / jnp.where(a != a, a, b)


def sqrt(x: Array) -> Array:
    subnormal, scaled = scale_subnormals(x)
    return jnp.sqrt(scaled) * jnp.where(subnormal, np.float32(SCALE**-0.5), np.float32(1))
