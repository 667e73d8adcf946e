"""float32 arithmetic with subnormals on a CPU, where XLA reads and writes them as zero.

Small operands are scaled up through their bits, and the result is scaled back the same way.
Nothing branches, so a chain of these functions stays one vector loop.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array

from ascend_jax.numerics.bits import (
    INFINITY,
    MAGNITUDE,
    MIN_NORMAL,
    SIGN,
    bits_of,
    from_bits,
    magnitude_bits,
    opaque,
    to_bits,
)
from ascend_jax.numerics.fusion import read_once
from ascend_jax.numerics.runs import balanced

SCALE = 2.0**31
SCALE_BITS = 31 << 23
# The smallest normal number, scaled. Its last place is the scaled spacing of subnormals, so adding it rounds to them.
EDGE = 2.0**-95
EDGE_BITS = bits_of(EDGE)
# Exponent bits that are clear in exactly the numbers below 2**-63, and below EDGE.
_NOT_SMALL = 0x60000000
_NOT_BELOW_EDGE = 0x70000000


def _is_subnormal(bits: Array) -> Array:
    """True for zero too."""
    return bits & INFINITY == 0


def _signed_edge(bits: Array) -> Array:
    return from_bits((bits & SIGN) | EDGE_BITS)


def _scaled_magnitude(magnitude: Array) -> Array:
    """A subnormal times `SCALE`. The new exponent brings a leading one, which is then taken off."""
    return from_bits(magnitude | EDGE_BITS) - EDGE


def _scaled(magnitude: Array) -> Array:
    return jnp.where(magnitude < MIN_NORMAL, _scaled_magnitude(magnitude), from_bits(magnitude) * SCALE)


def scale_subnormals(x: Array, extra: float = 1) -> tuple[Array, Array]:
    """Where `x` is zero or subnormal, and `x` with those elements times `SCALE * extra`."""
    bits = to_bits(x)
    scaled = to_bits(_scaled_magnitude(magnitude_bits(x)) * extra) | (bits & SIGN)
    return _is_subnormal(bits), from_bits(jnp.where(_is_subnormal(bits), scaled, bits))


def _scaled_term(bits: Array, normal: Array) -> Array:
    """`normal` is the result for a number that is not subnormal. A zero loses its sign."""
    return jnp.where(_is_subnormal(bits), from_bits(bits | EDGE_BITS) - _signed_edge(bits), normal)


def _unscaled_sum(total: Array, terms: Iterable[Array], normal: Array) -> Array:
    """Takes bits. `normal` is the result unless that is subnormal. A zero is negative if all its terms are."""
    subnormal = to_bits(from_bits(total) + _signed_edge(total | reduce(operator.and_, terms))) ^ EDGE_BITS
    return from_bits(jnp.where(total & _NOT_BELOW_EDGE == 0, subnormal, normal))


def add(a: Array, b: Array) -> Array:
    x, y = to_bits(a), to_bits(b)
    shift = jnp.where((x | y) & _NOT_SMALL == 0, np.int32(SCALE_BITS), np.int32(0))
    # A subnormal is scaled regardless: beside an operand that is not small, it is lost in rounding either way.
    total = to_bits(_scaled_term(x, from_bits(x + shift)) + _scaled_term(y, from_bits(y + shift)))
    return _unscaled_sum(total, (x, y), total - shift)


def tree(terms: Sequence[Array]) -> Array:
    """A balanced tree of sums in one go. It adds scaled numbers, and plain ones only where those overflow."""

    def node(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
        scaled, plain = map(jnp.add, left, right)
        fits = abs(scaled) < np.inf
        return jnp.where(fits, scaled, plain * SCALE), jnp.where(fits, scaled * (1 / SCALE), plain)

    leaves = [(_scaled_term(to_bits(term), term * SCALE), term) for term in terms]
    scaled, plain = map(to_bits, balanced(node, leaves))
    return _unscaled_sum(scaled, map(to_bits, terms), plain)


def mul(a: Array, b: Array) -> Array:
    mask = opaque(MAGNITUDE)
    x, y = to_bits(a) & mask, to_bits(b) & mask
    low, high = jnp.minimum(x, y), from_bits(jnp.maximum(x, y))
    subnormal, scaled = low < MIN_NORMAL, _scaled(low)
    normal = jnp.where(subnormal, scaled, from_bits(low)) * jnp.where(subnormal, high * (1 / SCALE), high)
    # XLA makes one fused multiply-add of this, so a subnormal product is rounded only once.
    offset = scaled * high + EDGE
    magnitude = jnp.where(_is_subnormal(to_bits(normal)), to_bits(offset) - EDGE_BITS, to_bits(normal))
    return from_bits(magnitude | ((to_bits(a) ^ to_bits(b)) & SIGN))


def div(a: Array, b: Array) -> Array:
    x, y = magnitude_bits(a), magnitude_bits(b)
    # A quotient that may be subnormal is computed scaled. A subnormal divisor is scaled along with the dividend.
    subnormal_divisor = y < MIN_NORMAL
    small = x < jnp.where(subnormal_divisor, 0, jnp.minimum(y, bits_of(2.0**64)))
    dividend = jnp.where(small | subnormal_divisor, _scaled(x), from_bits(x))
    quotient = read_once(divide(dividend, jnp.where(subnormal_divisor, _scaled_magnitude(y), from_bits(y))))
    unscaled = jnp.where(quotient < EDGE, to_bits(quotient + EDGE) - EDGE_BITS, to_bits(quotient * (1 / SCALE)))
    return from_bits(jnp.where(small, unscaled, to_bits(quotient)) | ((to_bits(a) ^ to_bits(b)) & SIGN))


def divide(a: Array, b: Array) -> Array:
    """A real division. XLA would multiply by the reciprocal of a constant or broadcast divisor."""
    return a / jnp.where(a != a, a, b)


def sqrt(x: Array) -> Array:
    subnormal, scaled = scale_subnormals(x, extra=2)
    return jnp.sqrt(scaled) * jnp.where(subnormal, np.float32((2 * SCALE) ** -0.5), np.float32(1))
