"""Steers which operations XLA's CPU compiler puts in one loop. Nothing here changes a value.

XLA takes integer operations to be free, so it would repeat a whole emulated operation in every loop that needs its
result, and redo a row's scalar for each element of the row. It never does that with a division.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import reduce
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ascend_jax.numerics.bits import from_bits, opaque, to_bits
from ascend_jax.numerics.staging import by_platform

LEAST_FENCED = 1 << 14
_SHARED_IN_VAIN = range(1200, 8192)  # elements

Value = TypeVar("Value")


def _divided_by_one(bits: Array) -> Array:
    # XLA cannot see that the divisor is 1. LLVM can.
    return lax.div(bits, (bits | 1) & 1)


def _on_cpu(hint: Callable[[Array], Array], x: Array) -> Array:
    return from_bits(by_platform(to_bits(x), cpu=hint, default=lambda bits: bits), x.dtype)


def read_once(x: Array) -> Array:
    """`x`, behind a cheap operation. jax 0.10 ends a loop at a costly result that the loop would read twice."""
    return from_bits(to_bits(x) ^ 1 ^ 1, x.dtype)


def computed_once(x: Array) -> Array:
    """`x`, stored if several loops or a broadcast read it, and fused as usual into a single reader."""
    return _on_cpu(lambda bits: read_once(_divided_by_one(bits)), x)


def stored(x: Array) -> Array:
    """`x`, written to memory before the next function of this package reads it.

    A loop of more than about three float32 operations waits on their latency, so a long chain is faster in pieces.
    """
    # jax 0.10 heeds the division, and later versions the barrier.
    return _on_cpu(lambda bits: lax.optimization_barrier(_divided_by_one(bits)), x)


def as_carry(value: Value, read: Iterable[Array]) -> Value:
    """`value`. Under `shard_map` a carry must vary between devices from its first turn, if anything read does."""
    never = reduce(operator.or_, (jnp.zeros_like(other, bool, shape=()) for other in read), np.False_)
    return jax.tree.map(lambda x: jnp.where(never, x, x), value)


def redone_if(needed: Array, value: Value, redo: Callable[[Value], Value]) -> Value:
    """Unlike a `cond`, a loop of at most one turn copies nothing."""
    # The condition must be the bare flag: XLA hoists the work out of a loop that might turn twice.
    return lax.while_loop(lambda s: s[0], lambda s: (jnp.zeros_like(s[0]), redo(s[1])), (needed, value))[1]


def _through_loop(x: Array) -> Array:
    # The body never runs. It hides that `x` stays the same, and needs neither memory nor code.
    # XLA may give an axis of one another place inside the loop, and copy for that.
    return redone_if(opaque(0) > 0, x.squeeze(), lax.optimization_barrier).reshape(x.shape)


def fenced(x: Array) -> Array:
    """`x`, written to memory in its own shape whatever reads it, at no cost in copies.

    XLA's loops for a concatenation, an update in place or a reshape do not vectorise the work that is fused into them.
    """
    return by_platform(x, cpu=_through_loop, default=lambda x: x) if x.size >= LEAST_FENCED else x


def unshared(x: Array) -> Array:
    """`x`, computed on one thread if handing part of it to another would take longer than the work."""

    def in_place(x: Array) -> Array:  # which XLA never shares out
        spare = jnp.zeros_like(x, shape=(2, *x.shape))
        return _through_loop(lax.dynamic_update_index_in_dim(spare, x, opaque(0), 0, allow_negative_indices=False))[0]

    return by_platform(x, cpu=in_place, default=lambda x: x) if x.size in _SHARED_IN_VAIN else x
