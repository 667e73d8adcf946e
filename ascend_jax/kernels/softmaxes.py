"""Softmax along an axis."""

import math

import jax
import jax.numpy as jnp

import ascend_jax as asc
from ascend_jax.kernels import rows
from ascend_jax.kernels.host import FLOATS, Array, ReadyKernel, common_dtype, launch, require
from ascend_jax.kernels.matrices import MAXIMUM, SUM, apply
from ascend_jax.kernels.row_tiling import ROW_SPACE, RowTiling, RowTotal
from ascend_jax.kernels.streams import Reader, Writer, local_tensor, stream_bytes
from ascend_jax.kernels.tiling import vector_blocks


@asc.jit
def softmax_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, tiling: RowTiling) -> None:
    pipe = asc.TPipe()
    source, result = Reader(pipe, x, tiling.size, asc.float32), Writer(pipe, y, tiling.size, asc.float32)
    scratch = local_tensor(pipe, rows.scratch_size(tiling.tile_rows, tiling.cols))
    for (window,) in tiling.my_bands():
        with result.write(window) as out, source.read(window) as tile:
            rows.softmax(out, tile, scratch)


@asc.jit
def long_softmax_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, tiling: RowTiling) -> None:
    """Reads each row three times: for its maximum, for its sum, and to write it."""
    pipe = asc.TPipe()
    source, result = Reader(pipe, x, tiling.size, asc.float32), Writer(pipe, y, tiling.size, asc.float32)
    top, total = RowTotal(pipe, MAXIMUM, tiling), RowTotal(pipe, SUM, tiling)
    for segments in tiling.my_bands():
        top.of(source, segments)
        for window in segments:
            with source.read(window) as tile:
                rows.shifted_exp(tile, tile, top.spread(tile))
                total.add(tile)
        total.finish()
        for window in segments:
            with result.write(window) as out, source.read(window) as tile:
                rows.shifted_exp(out, tile, top.spread(tile))
                apply(asc.div, out, out, total.spread(tile))


@ReadyKernel
def softmax(
    x: Array, axis: int = -1, *, tile_rows: int | None = None, tile_cols: int | None = None, blocks: int | None = None
) -> jax.Array:
    """exp(x) / sum(exp(x)) along `axis`, computed in float32."""
    dtype = common_dtype(FLOATS, x=x)
    require(axis in range(-x.ndim, x.ndim), f"x has shape {x.shape}, which has no axis {axis}")
    x = jnp.moveaxis(x, axis, -1)
    element_bytes = 2 * stream_bytes(dtype, asc.float32)
    tiling = RowTiling.plan(math.prod(x.shape[:-1]), x.shape[-1], element_bytes, 0, tile_rows, tile_cols)
    kernel = long_softmax_kernel if tiling.is_segmented else softmax_kernel
    y = launch(kernel, vector_blocks(blocks, tiling.bands), x, jnp.zeros_like(x), tiling).y
    return jnp.moveaxis(y, -1, axis)


softmax.space = ROW_SPACE
