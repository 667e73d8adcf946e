"""LayerNorm and RMSNorm along the last axis. LayerNorm is RMSNorm of rows from which their mean has been taken."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import jax
import jax.numpy as jnp

import ascend_jax as asc
from ascend_jax.kernels import rows
from ascend_jax.kernels.host import FLOATS, Array, ReadyKernel, common_dtype, launch, require
from ascend_jax.kernels.matrices import SUM, Matrix, apply, per_column
from ascend_jax.kernels.row_tiling import ROW_SPACE, RowTiling, RowTotal
from ascend_jax.kernels.streams import Reader, Window, Writer, local_tensor, stream_bytes
from ascend_jax.kernels.tiling import vector_blocks

Weights = asc.GlobalAddress | None


class Norm(NamedTuple):
    eps: float
    centered: bool


class Affine:
    """The scale and the shift of each column. Either may be absent."""

    def __init__(self, pipe: asc.TPipe, gamma: Weights, beta: Weights, size: int) -> None:
        steps = (asc.mul, gamma), (asc.add, beta)
        self._steps = [(op, Reader(pipe, array, size, asc.float32, 1)) for op, array in steps if array is not None]

    @contextmanager
    def holding(self, columns: Window) -> Iterator[None]:
        with ExitStack() as stack:
            self._held = [(op, stack.enter_context(reader.read(columns))) for op, reader in self._steps]
            yield

    def apply(self, tile: Matrix) -> None:
        for op, weights in self._held:
            apply(op, tile, tile, per_column(weights.tensor, tile))


@asc.jit
def norm_kernel(
    x: asc.GlobalAddress, gamma: Weights, beta: Weights, y: asc.GlobalAddress, norm: Norm, tiling: RowTiling
) -> None:
    pipe = asc.TPipe()
    source, result = Reader(pipe, x, tiling.size, asc.float32), Writer(pipe, y, tiling.size, asc.float32)
    affine = Affine(pipe, gamma, beta, tiling.pitch)
    scratch = local_tensor(pipe, rows.scratch_size(tiling.tile_rows, tiling.cols))
    with affine.holding(Window(0, tiling.cols)):
        for (window,) in tiling.my_bands():
            with result.write(window) as out, source.read(window) as tile:
                if norm.centered:
                    rows.center(tile, tile, scratch)
                rows.rms_norm(out, tile, scratch, norm.eps)
                affine.apply(out)


@asc.jit
def long_norm_kernel(
    x: asc.GlobalAddress, gamma: Weights, beta: Weights, y: asc.GlobalAddress, norm: Norm, tiling: RowTiling
) -> None:
    """Reads each row once for its mean, once for its squares, and once to write it."""
    pipe = asc.TPipe()
    source, result = Reader(pipe, x, tiling.size, asc.float32), Writer(pipe, y, tiling.size, asc.float32)
    affine = Affine(pipe, gamma, beta, tiling.pitch)
    mean, squares = RowTotal(pipe, SUM, tiling), RowTotal(pipe, SUM, tiling)
    one = local_tensor(pipe, 1)

    @contextmanager
    def deviations(window: Window) -> Iterator[Matrix]:
        with source.read(window) as tile:
            if norm.centered:
                apply(asc.sub, tile, tile, mean.spread(tile))
            yield tile

    for segments in tiling.my_bands():
        if norm.centered:
            total = mean.of(source, segments)
            asc.muls(total, total, 1 / tiling.cols, 1)
        for window in segments:
            with deviations(window) as tile:
                apply(asc.mul, tile, tile, tile)
                squares.add(tile)
        rows.inverse_rms(squares.finish(), one, 1, tiling.cols, norm.eps)
        for window in segments:
            columns = Window(window.start % tiling.cols, window.cols)
            with result.write(window) as out, deviations(window) as tile, affine.holding(columns):
                apply(asc.mul, out, tile, squares.spread(tile))
                affine.apply(out)


def _normalise(
    x: jax.Array,
    gamma: jax.Array | None,
    beta: jax.Array | None,
    norm: Norm,
    tile: tuple[int | None, int | None],
    blocks: int | None,
) -> jax.Array:
    element_bytes, column_bytes = 2 * stream_bytes(common_dtype(FLOATS, x=x), asc.float32), 0
    require(x.ndim > 0, "x needs an axis to be normalised along")
    require(isinstance(norm.eps, int | float) and norm.eps >= 0, f"eps must be a number from 0 up, not {norm.eps!r}")
    for name, weights in {"gamma": gamma, "beta": beta}.items():
        if weights is not None:
            column_bytes += stream_bytes(common_dtype(FLOATS, **{name: weights}), asc.float32, buffers=1)
            require(weights.shape == x.shape[-1:], f"{name} must have shape {x.shape[-1:]}, not {weights.shape}")
    tiling = RowTiling.plan(math.prod(x.shape[:-1]), x.shape[-1], element_bytes, column_bytes, *tile)
    kernel = long_norm_kernel if tiling.is_segmented else norm_kernel
    return launch(kernel, vector_blocks(blocks, tiling.bands), x, gamma, beta, jnp.zeros_like(x), norm, tiling).y


@ReadyKernel
def layer_norm(
    x: Array,
    gamma: Array | None = None,
    beta: Array | None = None,
    eps: float = 1e-5,
    *,
    tile_rows: int | None = None,
    tile_cols: int | None = None,
    blocks: int | None = None,
) -> jax.Array:
    """(x - mean) / sqrt(variance + eps) * gamma + beta along the last axis, computed in float32."""
    return _normalise(x, gamma, beta, Norm(eps, centered=True), (tile_rows, tile_cols), blocks)


@ReadyKernel
def rms_norm(
    x: Array,
    gamma: Array | None = None,
    eps: float = 1e-6,
    *,
    tile_rows: int | None = None,
    tile_cols: int | None = None,
    blocks: int | None = None,
) -> jax.Array:
    """x / sqrt(mean(x²) + eps) * gamma along the last axis, computed in float32."""
    return _normalise(x, gamma, None, Norm(eps, centered=False), (tile_rows, tile_cols), blocks)


layer_norm.space = rms_norm.space = ROW_SPACE
