"""One value for each row: its mean, which is also global pooling, or its maximum."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from numpy.lib.array_utils import normalize_axis_tuple

import ascend_jax as asc
from ascend_jax.kernels.host import FLOATS, Array, ReadyKernel, common_dtype, launch, require
from ascend_jax.kernels.matrices import MAXIMUM, SUM, reduce_rows, reduction_size
from ascend_jax.kernels.row_tiling import ROW_SPACE, RowTiling, RowTotal
from ascend_jax.kernels.streams import Reader, Window, Writer, local_tensor, stream_bytes
from ascend_jax.kernels.tiling import vector_blocks


@asc.jit
def reduce_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, average: bool, tiling: RowTiling) -> None:
    pipe, reduction = asc.TPipe(), SUM if average else MAXIMUM
    source, result = Reader(pipe, x, tiling.size, asc.float32), Writer(pipe, y, tiling.tile_rows, asc.float32)
    scratch = local_tensor(pipe, reduction_size(tiling.tile_rows, tiling.tile_cols))
    total = RowTotal(pipe, reduction, tiling) if tiling.is_segmented else None
    for segments in tiling.my_bands():
        window = segments[0]
        with result.write(Window(window.start // tiling.cols, window.rows)) as out:
            if total:
                asc.data_copy(out.tensor, total.of(source, segments), out.pitch)
            else:
                with source.read(window) as tile:
                    reduce_rows(reduction, out.tensor, tile, scratch)
            if average:
                asc.muls(out.tensor, out.tensor, 1 / tiling.cols, window.rows)


def _reduce(x: jax.Array, average: bool, tile: tuple[int | None, int | None], blocks: int | None) -> jax.Array:
    rows, cols = x.shape
    tiling = RowTiling.plan(rows, cols, stream_bytes(asc.DataType(x.dtype.name), asc.float32), 0, *tile)
    return launch(reduce_kernel, vector_blocks(blocks, tiling.bands), x, jnp.zeros(rows, x.dtype), average, tiling).y


def row_maximum(x: jax.Array, blocks: int | None) -> jax.Array:
    """For a matrix of floats. NaN propagates."""
    return _reduce(x, False, (None, None), blocks)


@ReadyKernel
def mean(
    x: Array, axis: Any = -1, *, tile_rows: int | None = None, tile_cols: int | None = None, blocks: int | None = None
) -> jax.Array:
    """The mean along one axis or several, computed in float32. `mean(x, (2, 3))` is global pooling of NCHW."""
    common_dtype(FLOATS, x=x)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    kept = x.ndim - len(axes)
    x = jnp.moveaxis(x, axes, range(kept, x.ndim))
    rows, cols = math.prod(x.shape[:kept]), math.prod(x.shape[kept:])
    require(cols, "there is no mean along an axis of length 0")
    return _reduce(x.reshape(rows, cols), True, (tile_rows, tile_cols), blocks).reshape(x.shape[:kept])


mean.space = ROW_SPACE
