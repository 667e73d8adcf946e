"""Convolution as a matrix product: rows are output pixels, columns are filters, and img2col supplies the terms."""

import math
import operator
from collections.abc import Iterator
from itertools import product as combinations
from typing import Any, NamedTuple

import jax
import numpy as np

import ascend_jax as asc
from ascend_jax.arch.sizes import FRACTAL_ROWS, ceil_div, round_up
from ascend_jax.kernels.cube import CUBE_TYPES, TILE_SPACE, Cube, Tile
from ascend_jax.kernels.gemm import Storage
from ascend_jax.kernels.host import Array, ReadyKernel, common_dtype, launch, positive, require
from ascend_jax.kernels.panels import GmMatrix
from ascend_jax.kernels.products import Columns, Epilogue
from ascend_jax.kernels.streams import global_tensor, my_share
from ascend_jax.kernels.tiling import block_count, spans
from ascend_jax.kernels.windows import Axis, Slab, Span, Window, pixel_lanes
from ascend_jax.layout import c0_of

WEIGHT_BYTES = 64 * 1024  # of each of the two L1 buffers that weights pass through
RESERVED_BYTES = 16 * 1024  # of L1, for bias and scales


class ConvPlan(NamedTuple):
    images: int
    channel_blocks: int
    lanes: int  # the channels in a block
    filters: int
    depth: Axis
    height: Axis
    width: Axis
    weights: Storage
    tile: Tile
    slab: Slab
    buffers: int  # for windows
    relu: bool

    def tasks(self) -> list[Any]:
        """One for each tile of the result. Those that read the same pixels are neighbours."""
        planes = combinations(range(self.images), range(self.depth.outputs))
        bands = spans(self.height.outputs, self.slab.rows), spans(self.width.outputs, self.slab.cols)
        return [
            (*plane, rows, cols, *tile)
            for plane, rows, cols in combinations(planes, *bands)
            for tile in combinations(spans(rows[1] * cols[1], self.tile.m), spans(self.filters, self.tile.n))
        ]

    def parts(self, plane: int) -> Iterator[tuple[Span, ...]]:
        """Cuts an output plane's filter into slabs: (depth tap, input plane), channel blocks, rows and columns."""
        depth, slab = self.depth, self.slab
        sources = [(tap, plane * depth.stride + tap * depth.dilation - depth.before) for tap in range(depth.taps)]
        inside = [(tap, source) for tap, source in sources if 0 <= source < depth.size]
        taps = spans(self.height.taps, slab.filter_rows), spans(self.width.taps, slab.filter_cols)
        channels = spans(self.channel_blocks, slab.channel_blocks)
        return combinations(inside or sources[:1], channels, *taps)


class Windows:
    """Keeps the latest window in L1 for as long as tiles ask for the same one."""

    def __init__(self, pipe: asc.TPipe, x: asc.GlobalTensor, plan: ConvPlan) -> None:
        self.x, self.plan, self.queue = x, plan, asc.TQue(asc.TPosition.A1, 1)
        pipe.init_buffer(self.queue, plan.buffers, plan.slab.nbytes(plan.height, plan.width))
        self.held: dict[Any, Window] = {}

    def get(self, image: int, plane: int, channels: Span, rows: tuple[Span, Span], cols: tuple[Span, Span]) -> Window:
        """`rows` and `cols` are each a span of outputs and a span of taps."""
        plan, key = self.plan, (image, plane, channels, rows, cols)
        if key not in self.held:
            self.release()
            size, reach = (plan.height.size, plan.width.size), plan.height.reach(*rows)
            block = (image * plan.depth.size + plane) * plan.channel_blocks + channels[0]
            if not 0 <= plane < plan.depth.size:
                block, reach = 0, reach._replace(before=reach.before + reach.pixels, pixels=0)
            source, l1 = (
                self.x[block * size[0] * size[1] * plan.lanes :],
                self.queue.alloc_tensor(self.x.dtype),
            )
            self.held[key] = Window.fetch(l1, source, size, channels[1] * plan.lanes, reach, plan.width.reach(*cols))
            self.queue.enque(l1)
            self.queue.deque(self.x.dtype)
        return self.held[key]

    def release(self) -> None:
        if self.held:
            self.queue.free_tensor(self.held.popitem()[1].data)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def conv_kernel(
    x: asc.GlobalAddress,  # NDC1HWC0
    w: asc.GlobalAddress,  # FRACTAL_Z_3D, or NDC1HWC0 with narrow pixels
    bias: asc.GlobalAddress | None,
    scales: asc.GlobalAddress | None,
    out: asc.GlobalAddress,  # NDHWC
    plan: ConvPlan,
) -> None:
    pipe, lanes, height, width = asc.TPipe(), plan.lanes, plan.height, plan.width
    cube = Cube(pipe, x.dtype, plan.tile, bias=bias is not None, panel_bytes=WEIGHT_BYTES)
    windows, columns = Windows(pipe, global_tensor(x), plan), Columns(bias, scales, plan.relu)
    weights = plan.weights.matrix(w, 0)
    tasks = plan.tasks()
    for task in my_share(len(tasks)):
        image, plane, rows, cols, (pixel, m), (col, n) = tasks[task]
        product = cube.start(m, n, columns.bias(col))
        for (tap, source), channels, filter_rows, filter_cols in plan.parts(plane):
            window = windows.get(image, source, channels, (rows, filter_rows), (cols, filter_cols))
            first = ((tap * plan.channel_blocks + channels[0]) * height.taps + filter_rows[0]) * width.taps
            terms = channels[1] * filter_rows[1] * filter_cols[1] * lanes
            cube.accumulate(product, window.from_pixel(pixel), weights.at((first + filter_cols[0]) * lanes, col), terms)
        row = ((image * plan.depth.outputs + plane) * height.outputs + rows[0]) * width.outputs + cols[0] + pixel
        columns.store(cube, product, GmMatrix(global_tensor(out), plan.filters), row, col)
    windows.release()


def _per_axis(name: str, value: Any, rank: int) -> tuple[Any, ...]:
    values = value if isinstance(value, tuple) else (value,) * rank
    require(len(values) == rank, f"{name} must be one number or one for each of {rank} axes, not {value!r}")
    return values


def _axes(x: jax.Array, w: jax.Array, stride: Any, padding: Any, dilation: Any) -> list[Axis]:
    sizes, taps, rank = x.shape[2:], w.shape[2:], x.ndim - 2
    strides = [positive("stride", value) for value in _per_axis("stride", stride, rank)]
    dilations = [positive("dilation", value) for value in _per_axis("dilation", dilation, rank)]
    extents = tuple((count - 1) * step + 1 for count, step in zip(taps, dilations))
    if isinstance(padding, str):
        require(padding.upper() in ("SAME", "VALID"), f"padding by name is 'SAME' or 'VALID', not {padding!r}")
        padding = tuple(jax.lax.padtype_to_pads(sizes, extents, strides, padding.upper()))
    pads = [_per_axis("the padding of an axis", pad, 2) for pad in _per_axis("padding", padding, rank)]
    valid = all(isinstance(pad, int | np.integer) and pad >= 0 for pair in pads for pad in pair)
    require(valid, f"padding must be integers of 0 or more, not {padding!r}")
    axes = [Axis(*fields, *map(operator.index, pad)) for *fields, pad in zip(sizes, taps, strides, dilations, pads)]
    padded = tuple(axis.before + axis.size + axis.after for axis in axes)
    require(all(axis.outputs for axis in axes), f"the filter spans {extents}, more than the padded image's {padded}")
    return axes


def _convolve(
    x: jax.Array, w: jax.Array, axes: list[Axis], epilogue: Epilogue, tiling: tuple[Any, ...], blocks: int | None
) -> jax.Array:
    """For `x` in NCDHW and `w` in OIDHW."""
    chip, dtype, (depth, height, width) = asc.current_chip(), asc.DataType(x.dtype.name), axes
    images, filters, c0 = x.shape[0], w.shape[0], c0_of(dtype)
    channel_blocks = ceil_div(x.shape[1], c0)
    size = height.outputs * width.outputs, filters, channel_blocks * height.taps * width.taps * c0
    tile = Tile.fit(dtype, size, *tiling)
    room = chip.l1_bytes - 2 * WEIGHT_BYTES - RESERVED_BYTES
    # Two buffers, unless only one can hold a row of outputs with all that it reads.
    one_row = Slab(1, width.outputs, channel_blocks, height.taps, width.taps).nbytes(height, width)
    buffers = 1 if room // 2 < one_row <= room else 2
    slab = Slab.fit(height, width, channel_blocks, c0, tile.m, room // buffers)
    lanes = pixel_lanes(x.shape[1], c0, height, width, slab)

    x = asc.layout.pack(x, "NDC1HWC0", c0=lanes)
    if lanes == c0:
        w, weights = asc.layout.pack(w, "FRACTAL_Z_3D"), Storage(0, round_up(filters, FRACTAL_ROWS), True, True)
    else:
        w = asc.layout.pack(w, "NDC1HWC0", c0=lanes)
        weights = Storage(0, math.prod(w.shape[1:]), True, False)
    shape = images, channel_blocks, lanes, filters, depth, height, width
    plan = ConvPlan(*shape, weights, tile, slab, buffers, epilogue.relu)
    out = epilogue.zeros(images, depth.outputs, height.outputs, width.outputs, filters)
    blocks = block_count(blocks, len(plan.tasks()), chip.cube_cores)
    out = launch(conv_kernel, blocks, x, w, epilogue.bias, epilogue.scales, out, plan).out
    return asc.layout.unpack(epilogue.finish(out), "NDHWC")


def _operand_type(x: jax.Array, w: jax.Array, layout: str) -> asc.DataType:
    dtype = common_dtype(CUBE_TYPES, x=x, w=w)
    shapes = f"{x.shape} and {w.shape}"
    require(x.ndim == w.ndim == len(layout) + 2, f"x must be NC{layout} and w OI{layout}, not shapes {shapes}")
    require(x.shape[1] == w.shape[1], f"x has {x.shape[1]} channels, but w takes {w.shape[1]}: shapes {shapes}")
    require(all(w.shape[1:]), f"a filter needs at least one channel and one tap, but w has shape {w.shape}")
    return dtype


@ReadyKernel
def conv2d(
    x: Array,
    w: Array,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    *,
    bias: Array | None = None,
    scale: Array | None = None,
    activation: str | None = None,
    out_dtype: Any = None,
    tile_m: int = 256,
    tile_n: int = 128,
    tile_k: int | None = None,
    blocks: int | None = None,
) -> jax.Array:
    """Convolves `x` [N, C, H, W] with `w` [O, C, Kh, Kw], as `lax.conv` does. The keywords are `matmul`'s.

    `stride`, `padding` and `dilation` are one number or one for each axis. An axis's padding may be a
    (before, after) pair, and the whole may be "SAME" or "VALID".
    """
    epilogue = Epilogue.of(_operand_type(x, w, "HW"), len(w), bias, scale, activation, out_dtype)
    axes = [Axis(1, 1, 1, 1, 0, 0), *_axes(x, w, stride, padding, dilation)]
    return _convolve(x[:, :, None], w[:, :, None], axes, epilogue, (tile_m, tile_n, tile_k), blocks).squeeze(2)


@ReadyKernel
def conv3d(
    x: Array,
    w: Array,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    *,
    bias: Array | None = None,
    scale: Array | None = None,
    activation: str | None = None,
    out_dtype: Any = None,
    tile_m: int = 256,
    tile_n: int = 128,
    tile_k: int | None = None,
    blocks: int | None = None,
) -> jax.Array:
    """`conv2d` with a depth axis: `x` is [N, C, D, H, W] and `w` is [O, C, Kd, Kh, Kw]."""
    epilogue = Epilogue.of(_operand_type(x, w, "DHW"), len(w), bias, scale, activation, out_dtype)
    return _convolve(x, w, _axes(x, w, stride, padding, dilation), epilogue, (tile_m, tile_n, tile_k), blocks)


conv2d.space = conv3d.space = TILE_SPACE
