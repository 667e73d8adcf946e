"""Correctly rounded float32 division and square root for GPUs, whose own are a few ulp off.

The device's result is an estimate of a 25- or 26-bit integer. Its remainder is small, so it is exact in wrapping int32
arithmetic, and one correction step gives the true integer and says whether anything is left over.
"""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array

from ascend_jax.numerics.bits import INFINITY, MIN_NORMAL, SIGN, from_bits, magnitude_bits, to_bits
from ascend_jax.numerics.rounding import LEADING_BIT, pack, unpack


def div(a: Array, b: Array) -> Array:
    (a_exponent, top), (b_exponent, bottom) = _split(a), _split(b)
    below_one = (top < bottom).astype(np.int32)
    top <<= below_one
    quotient = _estimate(_real(top) / _real(bottom) * 2.0**24)
    remainder = (top << 24) - quotient * bottom
    step = jnp.rint(_real(remainder) / _real(bottom)).astype(np.int32)
    negative = (to_bits(a) ^ to_bits(b)) < 0
    bits = _round(negative, a_exponent - b_exponent - below_one, quotient + step, remainder - step * bottom)
    return from_bits(jnp.where(_is_ordinary(a) & _is_ordinary(b), bits, to_bits(_class_of(a) / _class_of(b))))


def sqrt(x: Array) -> Array:
    exponent, square = _split(x)
    square <<= exponent & 1
    root = _estimate(jnp.sqrt(_real(square) * 2.0**25))
    root += jnp.rint(_real((square << 25) - root * root) / _real(2 * root)).astype(np.int32)
    negative = to_bits(x) < 0
    bits = _round(negative, exponent >> 1, root, (square << 25) - root * root)
    return from_bits(jnp.where(_is_ordinary(x) & ~negative, bits, to_bits(jnp.sqrt(_class_of(x)))))


def _split(x: Array) -> tuple[Array, Array]:
    """The exponent and the 24-bit significand."""
    exponent, significand = unpack(x)
    return exponent, significand >> (LEADING_BIT - 23)


def _real(integer: Array) -> Array:
    return integer.astype(np.float32)


def _estimate(inexact: Array) -> Array:
    return inexact.astype(np.int32)


def _round(negative: Array, exponent: Array, nearby: Array, remainder: Array) -> Array:
    """Rounds a 25-bit result that is less than one from `nearby`, on the side that the remainder's sign gives."""
    significand = (nearby << (LEADING_BIT - 24)) + jnp.sign(remainder)
    return pack(negative, exponent, significand, np.float32, "RINT")


def _is_ordinary(x: Array) -> Array:
    return (magnitude_bits(x) > 0) & (magnitude_bits(x) < INFINITY)


def _class_of(x: Array) -> Array:
    """Zeros, infinities and NaNs as they are, and ±1 for everything else."""
    return from_bits(jnp.where(_is_ordinary(x), (to_bits(x) & SIGN) | 127 * MIN_NORMAL, to_bits(x)))
