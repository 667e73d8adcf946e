"""Conversions of int64 and float64, held as a trailing axis of two uint32 words, low first.

JAX has no 64-bit types unless the user turns them on, so everything is done on the words.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ascend_jax.numerics.bits import INFINITY, SIGN, is_nan, magnitude_bits, nan_where, to_bits
from ascend_jax.numerics.rounding import LEADING_BIT, pack, round_off, unpack

_ALL_ONES = np.uint32(2**32 - 1)
_DOUBLE_BIAS = 1023


class Words(NamedTuple):
    low: Array
    high: Array

    @staticmethod
    def of(x: Array) -> Words:
        return Words(x[..., 0], x[..., 1])

    def stacked(self) -> Array:
        return jnp.stack(self, -1)

    def sign(self) -> Array:
        return to_bits(self.high) < 0

    def negated_where(self, condition: Array) -> Words:
        high = ~self.high + (self.low == 0).astype(np.uint32)
        return Words(jnp.where(condition, -self.low, self.low), jnp.where(condition, high, self.high))

    # XLA's shifts give 0 for a count past 31, and a count that wraps below 0 is such a count.
    def shifted_left(self, count: Array | int) -> Words:
        n = jnp.asarray(count).astype(np.uint32)
        return Words(self.low << n, self.high << n | self.low >> (32 - n) | self.low << (n - 32))

    def shifted_right(self, count: Array | int) -> Words:
        n = jnp.asarray(count).astype(np.uint32)
        return Words(self.low >> n | self.high << (32 - n) | self.high >> (n - 32), self.high >> n)


class Unpacked(NamedTuple):
    """The number `±significand * 2**(exponent - 63)`. The significand's top bit is set unless it is zero."""

    negative: Array
    exponent: Array
    significand: Words
    infinite: Array
    nan: Array


def _normalised(negative: Array, magnitude: Words, scale: Array | int) -> Unpacked:
    """`±magnitude * 2**scale`."""
    zeros = jnp.where(magnitude.high == 0, 32 + lax.clz(magnitude.low), lax.clz(magnitude.high)).astype(np.int32)
    never = jnp.zeros_like(negative)
    return Unpacked(negative, 63 - zeros + scale, magnitude.shifted_left(zeros), never, never)


def extend(x: Array) -> Array:
    """A narrower integer as int64."""
    return Words(x.astype(np.uint32), jnp.where(x < 0, _ALL_ONES, np.uint32(0))).stacked()


def clamp_to_int32(x: Array) -> Array:
    low, high = map(to_bits, Words.of(x))
    return jnp.where(high == low >> 31, low, (high >> 31) ^ np.iinfo(np.int32).max)


def from_int64(x: Array) -> Unpacked:
    words = Words.of(x)
    return _normalised(words.sign(), words.negated_where(words.sign()), 0)


def from_float32(x: Array) -> Unpacked:
    exponent, significand = unpack(x)
    high = significand.astype(np.uint32) << (31 - LEADING_BIT)
    words = Words(jnp.zeros_like(high), high)
    return Unpacked(to_bits(x) < 0, exponent, words, magnitude_bits(x) == INFINITY, is_nan(x))


def from_float64(x: Array) -> Unpacked:
    words = Words.of(x)
    field, fraction = (to_bits(words.high) >> 20) & 0x7FF, words.high & 0xFFFFF
    magnitude = Words(words.low, jnp.where(field == 0, fraction, fraction | 1 << 20))
    number = _normalised(words.sign(), magnitude, jnp.maximum(field, 1) - _DOUBLE_BIAS - 52)
    special, whole = field == 0x7FF, fraction | words.low == 0
    return number._replace(infinite=special & whole, nan=special & ~whole)


def to_float32(number: Unpacked, mode: str) -> Array:
    low, high = number.significand
    lost = (high << (LEADING_BIT + 1)) | low != 0
    significand = (high >> (31 - LEADING_BIT) | lost.astype(np.uint32)).astype(np.int32)
    bits = pack(number.negative, number.exponent, significand, np.float32, mode)
    return nan_where(number.nan, jnp.where(number.infinite, (bits & SIGN) | INFINITY, bits), np.float32)


def integer_to_float64(number: Unpacked, mode: str) -> Array:
    kept = number.significand.shifted_right(11)
    last_bits = number.significand.low & 0xFFF
    low = (kept.low & ~np.uint32(1)) + round_off(last_bits, 11, number.negative, mode).astype(np.uint32)
    carry = (low < kept.low).astype(np.uint32)
    # The leading one, and any carry out of it, adds to the exponent field.
    high = kept.high + carry + ((number.exponent + _DOUBLE_BIAS - 1) << 20).astype(np.uint32)
    high = jnp.where(kept.high == 0, 0, high) | (number.negative.astype(np.uint32) << 31)
    return Words(low, high).stacked()


def truncate_to_int64(number: Unpacked) -> Array:
    """Saturates, and gives 0 for NaN."""
    low, high = number.significand.shifted_right(63 - number.exponent).negated_where(number.negative)
    overflow = number.exponent >= 63
    limit = jnp.where(number.negative, np.uint32(0), _ALL_ONES)
    low, high = jnp.where(overflow, limit, low), jnp.where(overflow, limit ^ np.uint32(2**31), high)
    return jnp.where(number.nan[..., None], 0, Words(low, high).stacked())
