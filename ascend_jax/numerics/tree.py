"""Sums in the vector unit's order."""

from __future__ import annotations

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from ascend_jax.numerics import casts, speculation
from ascend_jax.numerics.arithmetic import add
from ascend_jax.numerics.bits import bits_of, from_bits, to_bits
from ascend_jax.numerics.fusion import stored


@partial(jax.jit, static_argnames="saturate")
def tree_sum(x: Array, saturate: bool = False) -> Array:
    """Sums the last axis as a balanced tree over adjacent lanes, rounding (and saturating) at every node."""
    *rows, lanes = x.shape
    levels = (lanes - 1).bit_length()
    padding = [(0, 0)] * len(rows) + [(0, 2**levels - lanes)]
    bits = jnp.pad(to_bits(x), padding, constant_values=bits_of(-0.0, x.dtype))
    quick = speculation.is_speculating(x)
    for level in range(levels):
        if level and not (quick and level % 3):
            # A loop over several levels loads with a long stride, which LLVM may fail to vectorise.
            bits = stored(bits).ravel()
        left, right = (from_bits(lax.slice_in_dim(bits, start, None, 2, -1), x.dtype) for start in (0, 1))
        if quick:
            sums = left + right if level else speculation.unless_tiny(left) + speculation.unless_tiny(right)
        else:
            sums = add(left, right)
        bits = to_bits(casts.saturate(sums) if saturate else sums)
    return from_bits(bits.reshape(rows), x.dtype)
