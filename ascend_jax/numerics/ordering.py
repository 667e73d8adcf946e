"""Comparisons, maxima and minima. They work on the bits, so subnormals and the sign of zero count."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ascend_jax.numerics import speculation
from ascend_jax.numerics.bits import (
    bits_of,
    elementwise,
    from_bits,
    is_float,
    is_nan,
    magnitude_bits,
    nan_where,
    of_one_type,
    to_bits,
)
from ascend_jax.numerics.fusion import computed_once, fenced
from ascend_jax.numerics.runs import balanced, reduce_runs
from ascend_jax.numerics.staging import by_platform, staged

_RELATIONS = {name: getattr(operator, name.lower()) for name in ("LT", "GT", "EQ", "LE", "GE", "NE")}
_SHORT_ROW = 16
_LEAST_IN_HALVES = 1 << 21
_LEAST_IN_RUNS = 1 << 17  # elements; with fewer, one slow loop takes less time than several quick ones


def order_key(x: Array) -> Array:
    """Integers as wide as `x` that order it: -inf < ... < -0 < +0 < ... < +inf < NaN, with all NaNs equal."""
    return _order_key(*of_one_type(x))


@jax.jit
def _order_key(x: Array) -> Array:
    if not is_float(x):
        return x
    bits = to_bits(x)
    largest = np.iinfo(bits.dtype).max
    return jnp.where(is_nan(x), largest, jnp.where(bits < 0, bits ^ largest, bits))


def _extreme(a: Array, b: Array, largest: bool) -> Array:
    pick, opposite = (jnp.maximum, jnp.minimum) if largest else (jnp.minimum, jnp.maximum)
    if not is_float(a):
        return pick(a, b)
    if (mode := speculation.mode_for(a)) and not mode.guarded:
        return speculation.extreme(a, b, largest)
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
    if x.shape[axis] == 1:
        return x.squeeze(axis)
    if not is_float(x):
        return x.max(axis) if largest else x.min(axis)
    axis %= x.ndim
    like = lax.index_in_dim(x, 0, axis, False)
    # Counted from the end, the axis stays the same under `vmap`.
    return staged(by_platform, like, x, cpu=_on_cpu, default=_on_gpu, axis=axis - x.ndim, largest=largest)


def _by_keys(x: Array, largest: bool, highest: Callable[[Array], Array]) -> Array:
    limits = np.iinfo(to_bits(x).dtype)
    flip = limits.dtype.type(0 if largest else limits.min)
    best = highest(order_key(from_bits(to_bits(x) ^ flip, x.dtype)))
    return nan_where(best == limits.max, jnp.where(best < 0, best ^ limits.max, best) ^ flip, x.dtype)


def _on_gpu(x: Array, axis: int, largest: bool) -> Array:
    def highest(keys: Array) -> Array:  # a GPU would give each short row a whole warp
        return reduce(jnp.maximum, jnp.unstack(keys, axis=axis)) if x.shape[axis] <= _SHORT_ROW else keys.max(axis)

    return _by_keys(x, largest, highest)


def _on_cpu(x: Array, axis: int, largest: bool) -> Array:
    """LLVM would unroll the loop over a short row, and then not vectorise it."""

    def highest(keys: Array) -> Array:
        if keys.shape[-1] > _SHORT_ROW:
            keys = fenced(jnp.maximum(keys[..., :_SHORT_ROW], keys[..., -_SHORT_ROW:]))
        return reduce_runs(keys, partial(balanced, jnp.maximum))

    if axis == -1 and x.shape[-1] <= 2 * _SHORT_ROW and x.size >= _LEAST_IN_RUNS:
        return computed_once(_by_keys(x, largest, highest))
    return _by_three_extremes(x, axis, largest)


def _integer_extremes(x: Array, axis: int) -> list[Array]:
    """The highest of the signed bits, and the highest and lowest of the unsigned."""
    # Memory serves a core faster if it reads in two places at once.
    halved = x.size >= _LEAST_IN_HALVES and axis == -1 and x.ndim > 1 and x.shape[-2] % 2 == 0
    unsigned, signed = np.dtype(f"uint{8 * x.dtype.itemsize}"), to_bits(x)
    starts = signed.dtype.type(np.iinfo(signed.dtype).min), unsigned.type(0), ~unsigned.type(0)
    parts = jnp.split(signed, 2, -2) if halved else [signed]
    extremes = lax.reduce(
        [part.view(start.dtype) for part in parts for start in starts],
        [*starts] * len(parts),
        lambda a, b: [pick(*pair) for pick, pair in zip([lax.max, lax.max, lax.min] * len(parts), zip(a, b))],
        (axis % x.ndim,),
    )
    return [to_bits(jnp.concatenate(extremes[at::3], -1) if halved else extremes[at]) for at in range(3)]


def _by_three_extremes(x: Array, axis: int, largest: bool) -> Array:
    """Three plain integer extremes tell all. XLA vectorises them as one reduction, and would not if there were one."""
    most_positive, most_negative, nearest_zero = _integer_extremes(x, axis)
    if largest:
        bits = jnp.where(most_positive >= 0, most_positive, nearest_zero)
    else:
        bits = jnp.where(most_negative < 0, most_negative, nearest_zero)
    has_nan = is_nan(from_bits(most_positive, x.dtype)) | is_nan(from_bits(most_negative, x.dtype))
    return computed_once(nan_where(has_nan, bits, x.dtype))


def max_along(x: Array, axis: int = -1) -> Array:
    """`maximum` over an axis."""
    return _extreme_along(x, axis, largest=True)


def min_along(x: Array, axis: int = -1) -> Array:
    """`minimum` over an axis."""
    return _extreme_along(x, axis, largest=False)
