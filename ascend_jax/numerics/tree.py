"""Sums in the vector unit's order."""

from __future__ import annotations

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from . import casts
from .arithmetic import add


@partial(jax.jit, static_argnames="saturate")
def tree_sum(x: Array, saturate: bool = False) -> Array:
    """Sums the last axis as a balanced tree over adjacent lanes, rounding (and saturating) at every node."""
    while x.shape[-1] > 1:
        paired = x.shape[-1] // 2 * 2
        sums = add(x[..., 0:paired:2], x[..., 1:paired:2])
        x = jnp.concatenate([casts.saturate(sums) if saturate else sums, x[..., paired:]], -1)
    return x[..., 0]
