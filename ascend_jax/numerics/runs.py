"""Reductions of short rows on a CPU, as loops that take a few neighbouring lanes of many rows at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from jax import Array, lax

from ascend_jax.numerics.fusion import fenced

LEAVES = 8  # in one loop; with more, LLVM does not vectorise it, and XLA stores what it could have fused into it

Term = TypeVar("Term")


def balanced(combine: Callable[[Term, Term], Term], terms: Sequence[Term]) -> Term:
    """A tree over adjacent terms, in which only the last branches may fall short of a power of two."""
    if len(terms) == 1:
        return terms[0]
    half = 1 << (len(terms) - 1).bit_length() - 1
    return combine(balanced(combine, terms[:half]), balanced(combine, terms[half:]))


def reduce_runs(x: Array, tree: Callable[[Sequence[Array]], Array]) -> Array:
    """Reduces the last axis level by level, with the same branches as `balanced`."""
    *rows, lanes = x.shape
    x = x.reshape(*rows[:-1], -1)  # a long last axis, for LLVM to vectorise along
    while lanes > 1:
        leaves = lanes if lanes < LEAVES or lanes % 2 else math.gcd(lanes, LEAVES)
        x = fenced(tree([lax.slice_in_dim(x, start, None, leaves, -1) for start in range(leaves)])).ravel()
        lanes //= leaves
    return x.reshape(rows)
