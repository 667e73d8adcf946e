"""Max and average pooling."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

import ascend_jax as asc
from ascend_jax.arch.sizes import ceil_div, round_up
from ascend_jax.kernels.host import FLOATS, Array, ReadyKernel, common_dtype, launch, positive, require
from ascend_jax.kernels.matrices import Matrix, apply, convert
from ascend_jax.kernels.streams import Reader, Window, Writer, local_tensor, my_share, stream_bytes
from ascend_jax.kernels.tiling import round_down, spans, usable_ub, vector_blocks

_LEAST_CHANNELS = 16  # a block of 16-bit elements


class PoolAxis(NamedTuple):
    size: int
    window: int
    stride: int
    padding: int

    @property
    def outputs(self) -> int:
        return (self.size + 2 * self.padding - self.window) // self.stride + 1

    def reach(self, count: int) -> int:
        """How many positions `count` neighbouring outputs read."""
        return (count - 1) * self.stride + self.window


class PoolTiling(NamedTuple):
    """For padded images laid out as [height, width, channels]. A tile is a part of one row of the result."""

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
    combine, size = asc.add if average else asc.max, width.reach(tile_width) * tile_channels
    pipe = asc.TPipe()
    source, result = Reader(pipe, x, size, working), Writer(pipe, y, tile_width * tile_channels, working)
    buffer, tiles = local_tensor(pipe, size, working), tiling.tiles

    def input_rows(row: int, first: int, line: Matrix, channel: int) -> Iterator[Matrix]:
        for tap in range(height.window):
            pixel = (row * height.stride + tap) * (width.size + 2 * width.padding) + first * width.stride
            with source.read(Window(pixel * channels + channel, line.cols, line.rows, channels)) as tile:
                yield tile

    for row, (first, count), (channel, depth) in (tiles[index] for index in my_share(len(tiles))):
        line, step = Matrix.packed(buffer, width.reach(count), depth), width.stride if count > 1 else 1
        _fold(combine, line, input_rows(row, first, line, channel))
        with result.write(Window((row * width.outputs + first) * channels + channel, depth, count, channels)) as out:
            _fold(combine, out, (line.part(tap, count, step) for tap in range(width.window)))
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
    margins = (height.padding,) * 2, (width.padding,) * 2, (0, 0)
    images = jnp.pad(images, margins, constant_values=0 if average else -math.inf)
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


max_pool2d.space = avg_pool2d.space = {"tile_channels": (16, 32, 64, 128, 256)}
