"""Kernels whose addresses in GM come from their data: embedding look-up, and MoE dispatch and combine."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

import ascend_jax as asc
from ascend_jax.arch.sizes import round_up
from ascend_jax.kernels.collectives import ATOMIC_TYPES
from ascend_jax.kernels.host import (
    FLOATS,
    Array,
    Indices,
    ReadyKernel,
    as_movable,
    common_dtype,
    fenced_indices,
    launch,
    positive,
    require,
    require_indices,
)
from ascend_jax.kernels.matrices import BRCB_VALUES, apply, per_row
from ascend_jax.kernels.row_tiling import ROW_SPACE, RowTiling
from ascend_jax.kernels.streams import Reader, Relay, Window, Writer, global_tensor, local_tensor, store, stream_bytes
from ascend_jax.kernels.tiling import vector_blocks


def _rows_named(indices: asc.GlobalTensor, window: Window, choice: int = 0, choices: int = 1) -> list[Window]:
    """For each row of the window, the same columns of the row whose number the scalar unit reads from `indices`."""
    first, col = divmod(window.start, window.pitch)
    starts = (indices.get_value(row * choices + choice) * window.pitch for row in range(first, first + window.rows))
    return [Window(start + col if col else start, window.cols) for start in starts]


@asc.jit
def embedding_kernel(table: asc.GlobalAddress, ids: asc.GlobalAddress, y: asc.GlobalAddress, tiling: RowTiling) -> None:
    relay = Relay(asc.TPipe(), tiling.size, table.dtype)
    source, indices, result = global_tensor(table), global_tensor(ids), global_tensor(y)
    for window in tiling.my_tiles():
        with relay.carry(source, *_rows_named(indices, window)) as tile:
            store(result, tile, window)


@ReadyKernel
def embedding(
    table: Array, ids: Indices, *, tile_rows: int | None = None, tile_cols: int | None = None, blocks: int | None = None
) -> jax.Array:
    """`table[ids]`. An id that is negative or past the last row is an error."""
    require(table.ndim > 0, "table needs an axis of rows")
    require(len(table) or not ids.size, "table has no rows to look up")
    data, cols = as_movable(table), math.prod(table.shape[1:])
    tiling = RowTiling.plan(ids.size, cols, stream_bytes(asc.DataType(data.dtype.name)), 0, tile_rows, tile_cols)
    y = jnp.zeros(ids.shape + table.shape[1:], data.dtype)
    ids = fenced_indices(ids, len(table))
    return launch(embedding_kernel, vector_blocks(blocks, tiling.bands), data, ids, y, tiling).y.view(table.dtype)


@embedding.checked_by
def _ids_are_rows(table: Any, ids: Any, **_: Any) -> None:
    require_indices("ids", ids, table.shape[0] if table.ndim else 0)


class Dispatched(NamedTuple):
    rows: jax.Array  # [tokens * choices, cols], sorted by expert and then by token
    slots: jax.Array  # [tokens, choices]: where in `rows` each choice of each token went
    group_sizes: jax.Array  # [num_experts]


@asc.jit
def dispatch_kernel(
    x: asc.GlobalAddress, slots: asc.GlobalAddress, y: asc.GlobalAddress, choices: int, tiling: RowTiling
) -> None:
    """Loads each token once, and adds it into the zeroed slot of each of its choices."""
    relay = Relay(asc.TPipe(), tiling.size, x.dtype)
    source, indices, result = global_tensor(x), global_tensor(slots), global_tensor(y)
    asc.set_atomic_add(x.dtype)
    for window in tiling.my_tiles():
        with relay.carry(source, window) as tile:
            for row, own in enumerate(zip(*(_rows_named(indices, window, at, choices) for at in range(choices)))):
                for slot in own:
                    store(result, tile.part(row, 1), slot)
    asc.set_atomic_none()


@ReadyKernel
def moe_dispatch(
    x: Array,
    experts: Indices,
    num_experts: int,
    *,
    tile_rows: int | None = None,
    tile_cols: int | None = None,
    blocks: int | None = None,
) -> Dispatched:
    """Copies each token of `x` [tokens, cols] to each of its `experts` [tokens, choices], grouped by expert."""
    dtype, num_experts = common_dtype(ATOMIC_TYPES, x=x), positive("num_experts", num_experts)
    require(x.ndim == 2, f"x must be [tokens, cols], not {x.shape}")
    require(experts.ndim == 2 and len(experts) == len(x), f"experts must be [{len(x)}, choices], not {experts.shape}")
    order, places = jnp.argsort(experts.ravel(), stable=True), jnp.arange(experts.size, dtype=jnp.int32)
    slots = places.at[order].set(places, unique_indices=True).reshape(experts.shape)
    slots = jnp.where((experts >= 0) & (experts < num_experts), slots, -1)  # which the launch refuses
    tiling = RowTiling.plan(len(x), x.shape[1], stream_bytes(dtype), 0, tile_rows, tile_cols)
    y = jnp.zeros((experts.size, x.shape[1]), x.dtype)
    y = launch(dispatch_kernel, vector_blocks(blocks, tiling.bands), x, slots, y, experts.shape[1], tiling).y
    return Dispatched(y, slots, jnp.zeros(num_experts, jnp.int32).at[experts].add(1))


@moe_dispatch.checked_by
def _experts_exist(experts: Any, num_experts: int, **_: Any) -> None:
    require_indices("experts", experts, positive("num_experts", num_experts))


@asc.jit
def combine_kernel(
    x: asc.GlobalAddress,
    slots: asc.GlobalAddress,
    weights: asc.GlobalAddress,
    y: asc.GlobalAddress,
    choices: int,
    tiling: RowTiling,
) -> None:
    """Gathers the rows of one choice at a time, scales them by `weights` [choices, tokens], and adds them in GM."""
    pipe, rows = asc.TPipe(), round_up(tiling.tile_rows, BRCB_VALUES)
    source, result = Reader(pipe, x, tiling.size, asc.float32), Writer(pipe, y, tiling.size, asc.float32)
    scales, blocks = Reader(pipe, weights, rows, asc.float32), local_tensor(pipe, 8 * rows)
    indices = global_tensor(slots)
    asc.set_atomic_add(y.dtype)
    for window in tiling.my_tiles():
        for choice in range(choices):
            with (
                result.write(window) as out,
                source.read(*_rows_named(indices, window, choice, choices)) as tile,
                scales.read(Window(choice * tiling.rows + window.start // tiling.cols, window.rows)) as scale,
            ):
                apply(asc.mul, out, tile, per_row(scale.tensor, tile, blocks))
    asc.set_atomic_none()


@ReadyKernel
def moe_combine(
    rows: Array,
    slots: Indices,
    weights: Array,
    *,
    tile_rows: int | None = None,
    tile_cols: int | None = None,
    blocks: int | None = None,
) -> jax.Array:
    """For each token, the sum of `weights[token, choice] * rows[slots[token, choice]]`, added in the type of `rows`."""
    element_bytes = 2 * stream_bytes(common_dtype(FLOATS, rows=rows), asc.float32)
    common_dtype(FLOATS, weights=weights)
    require(rows.ndim == 2, f"rows must be [slots, cols], not {rows.shape}")
    shapes = f"{slots.shape} and {weights.shape}"
    require(slots.ndim == 2 and slots.shape == weights.shape, f"slots and weights must be [tokens, choices]: {shapes}")
    tiling = RowTiling.plan(len(slots), rows.shape[1], element_bytes, 0, tile_rows, tile_cols)
    operands = rows, fenced_indices(slots, len(rows)), weights.T, jnp.zeros((len(slots), rows.shape[1]), rows.dtype)
    return launch(combine_kernel, vector_blocks(blocks, tiling.bands), *operands, slots.shape[1], tiling).y


@moe_combine.checked_by
def _slots_are_rows(rows: Any, slots: Any, **_: Any) -> None:
    require_indices("slots", slots, rows.shape[0] if rows.ndim else 0)


embedding.space = moe_dispatch.space = moe_combine.space = ROW_SPACE
