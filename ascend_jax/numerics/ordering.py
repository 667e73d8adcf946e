"""Comparisons, maxima and minima. They work on the bits, so subnormals and the sign of zero count."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .bits import bits_of, elementwise, from_bits, is_float, is_nan, magnitude_bits, nan_where, of_one_type, to_bits

_RELATIONS = {name: getattr(operator, name.lower()) for name in ("LT", "GT", "EQ", "LE", "GE", "NE")}


def _flip_negatives(bits: Array) -> Array:
    """Turns sign and magnitude into an ordered integer, and back."""
    return jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _key(x: Array, nan_is_largest: bool) -> Array:
    bits = to_bits(x)
    limits = np.iinfo(bits.dtype)
    return jnp.where(is_nan(x), limits.max if nan_is_largest else limits.min, _flip_negatives(bits))


@elementwise
def order_key(x: Array) -> Array:
    """Integers as wide as `x` that order it: -inf < ... < -0 < +0 < ... < +inf < NaN, with all NaNs equal."""
    return _key(x, nan_is_largest=True) if is_float(x) else x


def _extreme(a: Array, b: Array, largest: bool) -> Array:
    pick, opposite = (jnp.maximum, jnp.minimum) if largest else (jnp.minimum, jnp.maximum)
    if not is_float(a):
        return pick(a, b)
    x, y = to_bits(a), to_bits(b)
    return nan_where(is_nan(a) | is_nan(b), jnp.where(x & y < 0, opposite(x, y), pick(x, y)), a.dtype)


@elementwise
def maximum(a: Array, b: Array) -> Array:
    """The larger operand. NaN propagates, and -0 is below +0."""
    return _extreme(a, b, largest=True)


@elementwise
def minimum(a: Array, b: Array) -> Array:
    """The smaller operand. NaN propagates, and -0 is below +0."""
    return _extreme(a, b, largest=False)


@elementwise
def relu(x: Array) -> Array:
    if not is_float(x):
        return jnp.maximum(x, 0)
    # As integers, the numbers from -0 to -inf are the lowest; negative NaNs lie above them.
    bits = to_bits(x)
    return from_bits(jnp.where(bits > bits_of(-np.inf, x.dtype), bits, 0), x.dtype)


@elementwise
def absolute(x: Array) -> Array:
    return from_bits(magnitude_bits(x), x.dtype) if is_float(x) else jnp.abs(x)


def compare(a: Any, b: Any, relation: str) -> Array:
    """Booleans for "LT", "GT", "EQ", "LE", "GE" or "NE". Every comparison with NaN is false, "NE" included."""
    if relation not in _RELATIONS:
        raise ValueError(f"the relation must be one of {', '.join(_RELATIONS)}, not {relation!r}")
    return _compare(*of_one_type(a, b), relation=relation)


@partial(jax.jit, static_argnames="relation")
def _compare(a: Array, b: Array, relation: str) -> Array:
    if not is_float(a):
        return _RELATIONS[relation](a, b)
    x, y = (jnp.where(to_bits(v) < 0, -magnitude_bits(v), magnitude_bits(v)) for v in (a, b))
    return _RELATIONS[relation](x, y) & ~(is_nan(a) | is_nan(b))


@partial(jax.jit, static_argnames=("axis", "largest"))
def _extreme_along(x: Array, axis: int, largest: bool) -> Array:
    reduce = jnp.max if largest else jnp.min
    if not is_float(x):
        return reduce(x, axis)
    return from_bits(_flip_negatives(reduce(_key(x, nan_is_largest=largest), axis)), x.dtype)


def max_along(x: Array, axis: int = -1) -> Array:
    """`maximum` over an axis."""
    return _extreme_along(x, axis, largest=True)


def min_along(x: Array, axis: int = -1) -> Array:
    """`minimum` over an axis."""
    return _extreme_along(x, axis, largest=False)
