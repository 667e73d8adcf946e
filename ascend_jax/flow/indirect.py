"""Reads and writes of a GM array at run-time offsets, as maths on the whole array and a batch of offsets.

Offsets out of range are clamped here. The launch checks them, and raises before any result is seen.
"""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ascend_jax.isa.op import Compute, Maths, always
from ascend_jax.layout.access import Access
from ascend_jax.layout.moving import move


def take_runs(array: jax.Array, starts: jax.Array | np.ndarray, length: int) -> jax.Array:
    """`array[start : start + length]` for each of `starts`."""
    runs = jax.vmap(lambda start: lax.dynamic_slice(array, (start,), (length,), allow_negative_indices=False))
    return runs(jnp.ravel(starts)).reshape(*starts.shape, length)


@lru_cache(maxsize=256)
def without_fills(access: Access) -> tuple[Access, Access | None]:
    """The lanes of a read that reach memory; and, if it has fills, the read of those that puts the fills back."""
    if access.keep is None:
        return access, None
    ranks = np.maximum(np.cumsum(access.keep) - 1, 0)
    return Access(access.operand, (access.touched,)), replace(access, terms=(ranks * access.dtype.itemsize,))


def _run_starts(index: jax.Array, address: jax.Array, access: Access, scale: int) -> tuple[jax.Array, int]:
    """The access as runs of equal length: the first element of each, [offsets, runs], and that length."""
    width = access.dtype.itemsize
    breaks = np.flatnonzero(np.diff(access.offsets) != width) + 1
    length = int(np.gcd.reduce(breaks, initial=access.size))
    first = (address + index * scale) // width
    return first[:, None] + (access.offsets[::length] // width).astype(np.int32), length


def _look_up(array: jax.Array, index: jax.Array, address: jax.Array, access: Access, scale: int) -> jax.Array:
    starts, length = _run_starts(index, address, access, scale)
    return move(lambda x, at: take_runs(x, at, length), array, indices=(starts,))


def _put_runs(array: jax.Array, data: jax.Array, starts: jax.Array, combine: Compute | None) -> jax.Array:
    """Stores the runs one after another, each combined with what it finds."""

    def put(array: jax.Array, run: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        start, values = run
        if combine:
            values = combine(lax.dynamic_slice(array, (start,), values.shape), values)
        return lax.dynamic_update_slice(array, values, (start,)), None

    numbers = lax.ScatterDimensionNumbers((1,), (), (0,))

    def in_order() -> jax.Array:
        return lax.scan(put, array, (starts, data))[0]

    def in_rounds() -> jax.Array:
        """A GPU is slow at one run a step, so each round stores every run that no earlier one still overlaps."""
        length, count = data.shape[1], len(starts)
        by_start = jnp.argsort(starts, stable=True)
        ordered = starts[by_start]
        gaps = jnp.diff(ordered)
        rank = jnp.zeros(count, jnp.int32).at[by_start].set(jnp.arange(count) - jnp.searchsorted(ordered, ordered))

        def store_round(turn: jax.Array, array: jax.Array) -> jax.Array:
            values = combine(take_runs(array, starts, length), data) if combine else data
            return lax.scatter(array, jnp.where(rank == turn, starts, -1)[:, None], values, numbers, mode="drop")

        coincide_or_apart = ((gaps == 0) | (gaps >= length)).all()
        return lax.cond(coincide_or_apart, lambda: lax.fori_loop(0, rank.max() + 1, store_round, array), in_order)

    def on_cpu() -> jax.Array:
        return in_order() if combine else lax.scatter(array, starts[:, None], data, numbers, mode="clip")  # in order

    return lax.platform_dependent(cpu=on_cpu, default=in_rounds)


def _store(
    array: jax.Array,
    index: jax.Array,
    address: jax.Array,
    data: jax.Array,
    access: Access,
    scale: int,
    combine: Compute | None,
) -> jax.Array:
    starts, length = _run_starts(index, address, access, scale)
    put = partial(_put_runs, combine=combine)
    runs = data.reshape(-1, length)
    return put(array, runs, starts.ravel()) if combine else move(put, array, runs, indices=(starts.ravel(),))


def _store_smoothly(
    array: jax.Array,
    index: jax.Array,
    address: jax.Array,
    data: jax.Array,
    access: Access,
    scale: int,
    combine: Compute | None,
) -> jax.Array:
    starts, length = _run_starts(index, address, access, scale)
    lanes = array.at[(starts[..., None] + jnp.arange(length)).ravel()]
    if combine is None:
        return lanes.set(data.ravel())
    combined: dict[Any, Any] = {jnp.add: lanes.add, jnp.maximum: lanes.max, jnp.minimum: lanes.min}
    return combined[combine.maths.smooth](data.ravel())


# The first source is the whole array, shared by all items.
LOOK_UP = Maths(_look_up, _look_up, selectors=(1, 2), keeps_nan=always)
# Likewise; and the result is one whole array, after all items have been stored in their order.
STORE = Maths(_store, _store_smoothly, selectors=(1, 2))
