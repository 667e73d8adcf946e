"""Cheap float32 arithmetic for a CPU: the exact result, or NaN wherever flushing subnormals may have changed it.

Most data never comes near a subnormal. So a caller may run a long computation this way, and run it again exactly if a
NaN comes out.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ascend_jax.numerics.bits import MAGNITUDE, bits_of, from_bits, opaque, to_bits, unfoldable
from ascend_jax.numerics.fusion import read_once
from ascend_jax.numerics.subnormal import EDGE, divide

# Part of the key of JAX's caches, so that a jitted function is traced once for each mode.
_mode = jax.make_user_context(False)


@contextmanager
def speculating(on: bool = True) -> Iterator[None]:
    with _mode(on):
        yield


def is_speculating(x: Array) -> bool:
    return _mode.value and x.dtype == np.float32


def unless(doubtful: Array, x: Array) -> Array:
    """The choice also keeps XLA from merging the operations on either side of it."""
    return jnp.where(doubtful, np.float32(np.nan), x)


def _magnitude(x: Array) -> Array:
    """With a mask that it can read, LLVM tests these bits for zero as a float, and a subnormal passes for zero."""
    return to_bits(x) & opaque(MAGNITUDE)


def _is_tiny(bits: Array) -> Array:
    """Above zero and below `EDGE`. Sums of numbers that are not tiny are zero or normal."""
    return ((bits & MAGNITUDE) - 1).astype(jnp.uint32) < bits_of(EDGE) - 1


def unless_tiny(x: Array) -> Array:
    return unless(_is_tiny(to_bits(x)), x)


def add(a: Array, b: Array) -> Array:
    # If either operand is not tiny, the other is too small to matter or the sum is not subnormal.
    # XLA would drop a constant zero `a`, and leave 0 + -0 negative.
    return unfoldable(a) + unless(_is_tiny(to_bits(a) | to_bits(b)), b)


def mul(a: Array, b: Array) -> Array:
    product = a * b
    return unless((product == 0) & (jnp.minimum(_magnitude(a), _magnitude(b)) != 0), product)


def computed_once(x: Array) -> Array:
    """As `fusion.computed_once`, for an `x` without subnormals. Stored as a float, it can share its reader's buffer."""
    one = from_bits((to_bits(x) | bits_of(1)) & bits_of(1))
    return read_once(x / one)


def div(a: Array, b: Array) -> Array:
    quotient = read_once(divide(a, b))
    return computed_once(unless(((quotient == 0) & (_magnitude(a) != 0)) | jnp.isinf(quotient), quotient))
