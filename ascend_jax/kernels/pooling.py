"""Max and average pooling, and the mean along axes, which is global pooling."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from numpy.lib.array_utils import normalize_axis_tuple

import ascend_jax as asc
from ascend_jax.kernels.host import FLOATS, Array, ReadyKernel, common_dtype, launch, positive, require
from ascend_jax.kernels.matrices import Matrix, apply, convert, reduction_size, row_sums
from ascend_jax.kernels.row_tiling import ROW_SPACE, RowTiling, RowTotal
from ascend_jax.kernels.streams import Reader, Window, Writer, local_tensor, my_share, stream_bytes
from ascend_jax.kernels.tiling import ceil_div, round_down, round_up, spans, usable_ub, vector_blocks

_LEAST_CHANNELS = 16  # a block of 16-bit elements


class PoolAxis(NamedTuple):
    size: int
    window: int
    stride: int
    padding: int

    @property
    def outputs(self) -> int:
        return (self.size + 2 * self.padding - self.window) // self.stride + 1

    def reach(self, first: int, count: int) -> tuple[range, range]:
        """The positions that `count` outputs read, with the padding and without it."""
        start = first * self.stride - self.padding
        stop = start + (count - 1) * self.stride + self.window
        return range(start, stop), range(max(start, 0), min(stop, self.size))


class PoolTiling(NamedTuple):
    """For images laid out as [height, width, channels]. A tile is a part of one row of the result."""

    height: PoolAxis
    width: PoolAxis
    channels: int
    tile_width: int
    tile_channels: int

    @property
    def tiles(self) -> list[tuple[int, tuple[int, int], tuple[int, int]]]:
        across, deep = spans(self.width.outputs, self.tile_width), spans(self.channels, self.tile_channels)
        return list(itertools.product(range(self.height.outputs), across, deep))


@asc.jit
def pool_kernel(
    x: asc.GlobalAddress, y: asc.GlobalAddress, average: bool, working: asc.DataType, tiling: PoolTiling
) -> None:
    """A window is separable: first the rows under it are combined, then neighbouring pixels of that one line."""
    height, width, channels, tile_width, tile_channels = tiling
    combine, neutral = (asc.add, 0.0) if average else (asc.max, -math.inf)
    size = len(width.reach(0, tile_width)[0]) * tile_channels
    pipe = asc.TPipe()
    source, result = Reader(pipe, x, size, working), Writer(pipe, y, tile_width * tile_channels, working)
    buffer, tiles = local_tensor(pipe, size, working), tiling.tiles

    def input_rows(rows: range, pixels: range, channel: int, depth: int) -> Iterator[Matrix]:
        for row in rows:
            start = (row * width.size + pixels.start) * channels + channel
            with source.read(Window(start, depth, len(pixels), channels)) as tile:
                yield tile

    for row, (first, count), (channel, depth) in (tiles[index] for index in my_share(len(tiles))):
        wanted, real = width.reach(first, count)
        line = Matrix.packed(buffer, len(wanted), depth)
        for pixel, margin in (0, real.start - wanted.start), (real.stop - wanted.start, wanted.stop - real.stop):
            if margin:
                asc.duplicate(line.at(pixel), neutral, margin * line.pitch)
        inside = line.part(real.start - wanted.start, len(real))
        _fold(combine, inside, input_rows(height.reach(row, 1)[1], real, channel, depth))
        with result.write(Window((row * width.outputs + first) * channels + channel, depth, count, channels)) as out:
            _fold(
                combine, out, (line.part(tap, count, width.stride if count > 1 else 1) for tap in range(width.window))
            )
            if average:
                apply(asc.muls, out, out, 1 / (height.window * width.window))


def _fold(combine: Callable[..., None], dst: Matrix, parts: Iterable[Matrix]) -> None:
    for index, part in enumerate(parts):
        if index:
            apply(combine, dst, dst, part)
        else:
            convert(dst, part)


def _pool_axes(shape: tuple[int, ...], window: Any, stride: Any, padding: Any) -> Iterator[PoolAxis]:
    require(len(shape) >= 2, f"x must end in a height and a width, but has shape {shape}")
    given = {"window": window, "stride": window if stride is None else stride, "padding": padding}
    pairs = {name: value if isinstance(value, tuple) else (value, value) for name, value in given.items()}
    for name, pair in pairs.items():
        require(len(pair) == 2, f"{name} must be an integer or a pair (height, width), not {pair}")
    for size, extent, step, pad in zip(shape[-2:], *pairs.values()):
        axis = PoolAxis(size, positive("window", extent), positive("stride", step), pad)
        require(isinstance(pad, int) and 0 <= 2 * pad <= extent, f"padding must be 0 to half the window, not {pad!r}")
        require(size and extent <= size + 2 * pad, f"window {pairs['window']} does not fit in images of {shape[-2:]}")
        yield axis


def _pool(
    x: jax.Array, average: bool, axes: Iterable[PoolAxis], tile_channels: int | None, blocks: int | None
) -> jax.Array:
    dtype = common_dtype(FLOATS, x=x)
    working = asc.float32 if average or dtype == asc.bfloat16 else dtype
    height, width = axes
    channels, room = math.prod(x.shape[:-2]), usable_ub() // (2 * stream_bytes(dtype, working) + working.sizeof())
    if tile_channels is None:  # whole repeats if they fit, and as many as leave room for a whole row
        most = max(round_down(room // (width.size + 2 * width.padding), 64), min(64, room // width.window))
        tile_channels = max(
            _LEAST_CHANNELS, min(round_down(most, _LEAST_CHANNELS), round_up(channels, _LEAST_CHANNELS))
        )
    pixels = room // positive("tile_channels", tile_channels, _LEAST_CHANNELS)
    require(width.window <= pixels, f"a window {width.window} wide does not fit in UB, which takes {pixels} pixels")
    tile_width = min(width.outputs, (pixels - width.window) // width.stride + 1)
    tile_width = ceil_div(width.outputs, ceil_div(width.outputs, tile_width))
    tiling = PoolTiling(height, width, channels, tile_width, tile_channels)
    images = jnp.moveaxis(x.reshape(channels, height.size, width.size), 0, -1)
    y = jnp.zeros((height.outputs, width.outputs, channels), x.dtype)
    y = launch(pool_kernel, vector_blocks(blocks, len(tiling.tiles)), images, y, average, working, tiling).y
    return jnp.moveaxis(y, -1, 0).reshape(*x.shape[:-2], height.outputs, width.outputs)


@ReadyKernel
def max_pool2d(
    x: Array,
    window: Any,
    stride: Any = None,
    padding: Any = 0,
    *,
    tile_channels: int | None = None,
    blocks: int | None = None,
) -> jax.Array:
    """The maximum of each window over the last two axes, as in NCHW. The stride is the window unless given."""
    return _pool(x, False, _pool_axes(x.shape, window, stride, padding), tile_channels, blocks)


@ReadyKernel
def avg_pool2d(
    x: Array,
    window: Any,
    stride: Any = None,
    padding: Any = 0,
    *,
    tile_channels: int | None = None,
    blocks: int | None = None,
) -> jax.Array:
    """The mean of each window over the last two axes, computed in float32. Padding counts as zeros."""
    return _pool(x, True, _pool_axes(x.shape, window, stride, padding), tile_channels, blocks)


@asc.jit
def mean_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, tiling: RowTiling) -> None:
    pipe = asc.TPipe()
    source, result = Reader(pipe, x, tiling.size, asc.float32), Writer(pipe, y, tiling.tile_rows, asc.float32)
    scratch = local_tensor(pipe, reduction_size(tiling.tile_rows, tiling.tile_cols))
    total = RowTotal(pipe, row_sums, tiling.tile_cols)
    for segments in tiling.my_bands():
        window = segments[0]
        with result.write(Window(window.start // tiling.cols, window.rows)) as out:
            sums = total.of(source, segments) if tiling.is_segmented else out.tensor
            if not tiling.is_segmented:
                with source.read(window) as tile:
                    row_sums(sums, tile, scratch)
            asc.muls(out.tensor, sums, 1 / tiling.cols, window.rows)


@ReadyKernel
def mean(
    x: Array, axis: Any = -1, *, tile_rows: int | None = None, tile_cols: int | None = None, blocks: int | None = None
) -> jax.Array:
    """The mean along one axis or several, computed in float32. `mean(x, (2, 3))` is global pooling of NCHW."""
    element_bytes = stream_bytes(common_dtype(FLOATS, x=x), asc.float32)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    kept = x.ndim - len(axes)
    x = jnp.moveaxis(x, axes, range(kept, x.ndim))
    rows, cols = math.prod(x.shape[:kept]), math.prod(x.shape[kept:])
    require(cols, "there is no mean along an axis of length 0")
    tiling = RowTiling.plan(rows, cols, element_bytes, 0, tile_rows, tile_cols)
    return launch(mean_kernel, vector_blocks(blocks, tiling.bands), x, jnp.zeros(x.shape[:kept], x.dtype), tiling).y


mean.space = ROW_SPACE
max_pool2d.space = avg_pool2d.space = {"tile_channels": (16, 32, 64, 128, 256)}
