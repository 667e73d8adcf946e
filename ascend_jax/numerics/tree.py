"""Sums in the vector unit's order."""

from __future__ import annotations

import operator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ascend_jax.numerics import casts, speculation, subnormal
from ascend_jax.numerics.arithmetic import add
from ascend_jax.numerics.bits import bits_of, from_bits, to_bits, unfoldable
from ascend_jax.numerics.fusion import LEAST_FENCED, fenced, stored
from ascend_jax.numerics.runs import LEAVES, balanced, reduce_runs
from ascend_jax.numerics.staging import by_platform, staged

_MOST_UNPADDED = 64  # lanes, which may all be leaves of one loop


@partial(jax.jit, static_argnames="saturate")
def tree_sum(x: Array, saturate: bool = False) -> Array:
    """Sums the last axis as a balanced tree over adjacent lanes, rounding (and saturating) at every node."""
    return staged(_tree_sum, lax.index_in_dim(x, 0, x.ndim - 1, False), x, saturate=saturate)


def _tree_sum(x: Array, saturate: bool) -> Array:
    by_levels = partial(_by_levels, saturate=saturate)
    return by_platform(x, cpu=_by_subtrees if x.dtype == np.float32 else by_levels, default=by_levels)


def _padded(x: Array) -> Array:
    """To a power of two of lanes, with -0, which changes no sum."""
    *rows, lanes = x.shape
    padding = [(0, 0)] * len(rows) + [(0, 2 ** (lanes - 1).bit_length() - lanes)]
    return from_bits(jnp.pad(to_bits(x), padding, constant_values=bits_of(-0.0, x.dtype)), x.dtype)


def _by_levels(x: Array, saturate: bool) -> Array:
    bits = to_bits(_padded(x))
    for level in range(bits.shape[-1].bit_length() - 1):
        if level:
            # A loop over several levels loads with a long stride, which LLVM may fail to vectorise.
            bits = stored(bits).ravel()
        sums = add(*(from_bits(lax.slice_in_dim(bits, start, None, 2, -1), x.dtype) for start in (0, 1)))
        bits = to_bits(casts.saturate(sums) if saturate else sums)
    return from_bits(bits.reshape(x.shape[:-1]), x.dtype)


def _by_subtrees(x: Array) -> Array:
    mode, lanes = speculation.mode_for(x), x.shape[-1]
    terms = speculation.summable(x)
    if lanes.bit_count() > 1 and (not mode or lanes > _MOST_UNPADDED):  # exact leaves are slow to compile
        terms = fenced(_padded(fenced(unfoldable(terms))))
    elif lanes > LEAVES and lanes % 2 and x.size >= LEAST_FENCED:
        terms = fenced(terms)  # XLA stores what so many leaves read, and would make a copy to hide it
    else:
        terms = unfoldable(terms)
    return reduce_runs(terms, partial(balanced, operator.add) if mode else subnormal.tree)
