"""Cheap float32 arithmetic for a CPU: the exact result, or NaN wherever flushing subnormals may have changed it.

Most data never comes near a subnormal. So a caller may run a long computation this way, and run it again exactly if a
NaN comes out.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ascend_jax.numerics.bits import MAGNITUDE, bits_of, from_bits, opaque, to_bits, unfoldable, veiled
from ascend_jax.numerics.fusion import read_once
from ascend_jax.numerics.staging import mode as _mode

# Floors. Numbers have the floor `f` if each is zero, NaN, or at least 2**f in size.
NORMAL = -126
SUMMABLE = NORMAL + 23  # whole multiples of the least normal number, as all their sums are
ANY = -149
ROUGH = -150  # as ANY, and a result below 2**-100 may be any other such number


class Quick(NamedTuple):
    """How to speculate. An operation that is not guarded trusts its caller that no subnormal can matter."""

    guarded: bool = True
    floor: int = NORMAL  # to which `exp`, and a `div` that is not guarded, hold their own results


@contextmanager
def speculating(mode: Quick | None) -> Iterator[None]:
    with _mode(mode):
        yield


def mode_for(x: Array) -> Quick | None:
    return _mode.value if x.dtype == np.float32 else None


def unless(doubtful: Array, x: Array) -> Array:
    """The choice also keeps XLA from merging the operations on either side of it."""
    return jnp.where(doubtful, np.float32(np.nan), x)


def _magnitude(x: Array) -> Array:
    """With a mask that it can read, LLVM tests these bits for zero as a float, and a subnormal passes for zero."""
    return to_bits(x) & opaque(MAGNITUDE)


def _is_below(bits: Array, floor: int) -> Array:
    return ((bits & MAGNITUDE) - 1).astype(jnp.uint32) < bits_of(2.0**floor) - 1


def screened(x: Array, floor: int, ceiling: int | None = None) -> Array:
    """`x`, with NaN for what is neither zero nor between these powers of two."""
    below = _is_below(to_bits(x), floor)
    return unless(below if ceiling is None else below | (abs(x) > 2.0**ceiling), x)


def summable(x: Array) -> Array:
    """Terms of which no sum is subnormal, if guards are wanted."""
    mode = mode_for(x)
    return screened(x, SUMMABLE) if mode and mode.guarded else x


def add(a: Array, b: Array) -> Array:
    # XLA would drop a constant zero, and leave 0 + -0 negative. LLVM would fuse a product into the sum.
    if not _mode.value.guarded:
        return unfoldable(a) + unfoldable(b)
    # If either operand is at least 2**-95, the other is too small to matter or the sum is not subnormal.
    return unfoldable(a) + unless(_is_below(to_bits(a) | to_bits(b), -95), b)


def mul(a: Array, b: Array) -> Array:
    product = veiled(a) * veiled(b)
    if not _mode.value.guarded:
        return product
    return unless((product == 0) & (jnp.minimum(_magnitude(a), _magnitude(b)) != 0), product)


def computed_once(x: Array) -> Array:
    """As `fusion.computed_once`, for an `x` without subnormals. Stored as a float, it can share its reader's buffer."""
    one = from_bits((to_bits(x) | bits_of(1)) & bits_of(1))
    return read_once(x / one)


def div(a: Array, b: Array) -> Array:
    guarded, floor = _mode.value
    quotient = read_once(veiled(a) / veiled(b, a))
    if guarded:
        return computed_once(unless(((quotient == 0) & (_magnitude(a) != 0)) | jnp.isinf(quotient), quotient))
    if floor == ROUGH:
        return quotient
    return computed_once(unless((abs(quotient) < 2.0 ** max(floor, NORMAL)) & (a != 0), quotient))


def extreme(a: Array, b: Array, largest: bool) -> Array:
    """For operands that are never both zero."""
    return jnp.where((a < b if largest else a > b) | (b != b), b, a)
