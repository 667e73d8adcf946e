"""Reads and writes of a GM array at run-time offsets, as maths on the whole array and a batch of offsets.

Offsets out of range are clamped here. The launch checks them, and raises before any result is seen.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ascend_jax.flow.views import in_units
from ascend_jax.isa.op import Compute, Maths, always
from ascend_jax.layout.access import Access
from ascend_jax.layout.moving import move, seal, unseal
from ascend_jax.numerics import as_carry, by_platform, redone_if, speculation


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


def in_whole_lanes(access: Access, *multiples: int) -> Access:
    """The same bytes, in lanes narrow enough that none of these byte counts splits one."""
    unit = math.gcd(access.dtype.itemsize, *multiples)
    return access if unit == access.dtype.itemsize else _narrowed(access, unit)


@lru_cache(maxsize=256)
def _narrowed(access: Access, unit: int) -> Access:
    return access.bytewise(in_units(access.offsets, access.dtype.itemsize, unit), unit)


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


_MOST_UNTOUCHED = 2  # an array of one to this many times its atomic stores is quicker to rewrite than to update
_MOST_IN_ROUND = 32
_RUNS = lax.ScatterDimensionNumbers((1,), (), (0,))
_SCATTERS: dict[Any, Callable[..., jax.Array]] = {
    None: lax.scatter,
    jnp.add: lax.scatter_add,
    jnp.maximum: lax.scatter_max,
    jnp.minimum: lax.scatter_min,
}


def _put_in_order(array: jax.Array, data: jax.Array, starts: jax.Array, combine: Callable | None) -> jax.Array:
    if combine is None:
        return lax.scatter(array, starts[:, None], data, _RUNS, mode="clip")  # which a CPU does in order

    def put(array: jax.Array, run: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        start, values = run
        combined = combine(lax.dynamic_slice(array, (start,), values.shape), values)
        return lax.dynamic_update_slice(array, combined, (start,)), None

    return lax.scan(put, as_carry(array, (starts, data)), (starts, data))[0]


def _add_quickly(array: jax.Array, data: jax.Array, starts: jax.Array) -> jax.Array:
    return lax.scatter_add(speculation.summable(array), starts[:, None], speculation.summable(data), _RUNS, mode="clip")


def _put_in_rounds(array: jax.Array, data: jax.Array, starts: jax.Array, combine: Callable | None) -> jax.Array:
    """A GPU is slow at one run a step. So in each round every cluster of overlapping runs stores its next ones."""
    count, length = data.shape
    most = min(count, array.size // length)  # clusters
    places = jnp.arange(count, dtype=jnp.int32)
    ordered, runs = lax.sort_key_val(starts, places)
    clusters, runs = lax.sort((jnp.cumsum(jnp.diff(ordered, prepend=ordered[0]) >= length), runs), num_keys=2)
    edges = jnp.full(most + 1, count, jnp.int32).at[clusters].min(places, mode="drop")

    def put(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        array, place = state
        taking = place < edges[1:]
        start = jnp.where(taking, starts[runs[place]], -1)
        values = take_runs(array, start, length)
        for _ in range(min(2 * count // most - 1, _MOST_IN_ROUND)):  # for as long as they have the same start
            taking &= (place < edges[1:]) & (starts[runs[place]] == start)
            new = data[runs[place]]
            values, place = jnp.where(taking[:, None], combine(values, new) if combine else new, values), place + taking
        return lax.scatter(array, start[:, None], values, _RUNS, mode="drop"), place

    state = as_carry(array, (starts, data)), edges[:-1]
    if most == count:  # one round may do, and each turn of a loop waits for the device
        state = put(state)
    return lax.while_loop(lambda state: (state[1] < edges[1:]).any(), put, state)[0]


def _combine_lanes(combine: Compute, lane: np.dtype, found: jax.Array, values: jax.Array) -> jax.Array:
    """The lanes are sealed, and may be narrower than the elements."""
    return seal(combine(*(unseal(x, lane).view(combine.result.dtype) for x in (found, values))).view(lane))


def _put_in_turn(array: jax.Array, data: jax.Array, starts: jax.Array, combine: Callable | None = None) -> jax.Array:
    """Stores the runs as if one after another, each combined with what it finds."""
    return by_platform(array, data, starts, cpu=_put_in_order, default=_put_in_rounds, combine=combine)


def _put_at_once(rows: jax.Array, data: jax.Array, starts: jax.Array, combine: Callable) -> tuple[jax.Array, jax.Array]:
    """Whether each run has a row to itself. If so, each row fetches its run; if not, the rows stay as they are."""
    row, column = jnp.divmod(starts, rows.shape[1])
    runs = jnp.full(len(rows), -1, jnp.int32).at[row].set(jnp.arange(len(row), dtype=jnp.int32), mode="drop")
    apart = ((runs >= 0).sum() == len(row)) & ~column.any()
    combined = combine(rows, data.at[runs].get(mode="clip"))
    return apart, jnp.where(apart & (runs >= 0)[:, None], combined, rows)


def _store(
    array: jax.Array,
    index: jax.Array,
    address: jax.Array,
    data: jax.Array | Callable[[], jax.Array],
    access: Access,
    scale: int,
    combine: Compute | None,
) -> jax.Array:
    """`data` may be a function that makes it. Then a loop that seldom runs need not have it stored beforehand."""
    starts, length = _run_starts(index, address, access, scale)

    def runs() -> jax.Array:
        return seal(data() if callable(data) else data).reshape(-1, length)

    starts, lane, array = starts.ravel(), array.dtype, seal(array)
    on_lanes = combine and partial(_combine_lanes, combine, lane)
    in_turn = partial(_put_in_turn, combine=on_lanes)
    if speculation.mode_for(array) and _adds(access, scale, combine):
        in_turn = partial(by_platform, cpu=_add_quickly, default=in_turn)
    if not on_lanes or array.size % length or not starts.size <= array.size // length <= _MOST_UNTOUCHED * starts.size:
        return unseal(in_turn(array, runs(), starts), lane)
    apart, rows = _put_at_once(array.reshape(-1, length), runs(), starts, on_lanes)
    rows = redone_if(~apart, rows, lambda rows: in_turn(rows.ravel(), runs(), starts).reshape(rows.shape))
    return unseal(rows, lane)


def _adds(access: Access, scale: int, combine: Compute | None) -> bool:
    return combine is not None and combine.maths.form == "add"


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
    scatter = _SCATTERS[combine and combine.maths.smooth]
    return scatter(array, starts.reshape(-1, 1), data.reshape(-1, length), _RUNS, mode="clip")


# The first source is the whole array, shared by all items.
LOOK_UP = Maths(_look_up, _look_up, selectors=(1, 2), keeps_nan=always)
# Likewise; and the result is one whole array, after all items have been stored in their order.
STORE = Maths(_store, _store_smoothly, selectors=(1, 2), keeps_nan=_adds, rounds=True)
