"""load_data in 3D: a window of an image's img2col matrix, from L1 into L0."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ascend_jax.arch import Buffer
from ascend_jax.errors import fault
from ascend_jax.isa.contraction import IMG2COL, Window
from ascend_jax.isa.cube.load2d import INTO_L0
from ascend_jax.isa.cube.words import Fmatrix, L3dRpt, from_word
from ascend_jax.isa.movement.addressing import (
    BLOCK,
    MAX_LANES,
    ROWS,
    as_lanes,
    ceil_div,
    dense,
    grid,
    nz,
    per_block,
    require_lanes,
    round_up,
    spread,
    steps,
    zz,
)
from ascend_jax.isa.movement.rules import (
    U8,
    U15,
    U16,
    require_fields,
    require_multiple,
    require_path,
    require_same_type,
)
from ascend_jax.isa.op import Assign, Op, temporary
from ascend_jax.isa.scalar import one
from ascend_jax.layout.access import Access, Operand

# By element width: the channel counts below C0 that an image may have.
_FEW_CHANNELS = {32: (4,), 16: (4, 8), 8: (4, 8, 16), 4: (8, 16, 32)}


class Load3D(NamedTuple):
    """The instruction's own fields. The rest is in the registers."""

    channel_size: int
    k_extension: int
    m_extension: int
    k_start_pt: int
    m_start_pt: int
    stride_w: int
    stride_h: int
    filter_w: int  # with its ninth bit
    filter_h: int
    dilation_filter_w: int
    dilation_filter_h: int
    en_transpose: bool


_LIMITS: dict[str, int | tuple[int, int]] = {
    **dict.fromkeys(("channel_size", "k_extension", "m_extension", "k_start_pt"), U16),
    "m_start_pt": U15,
    **dict.fromkeys(("stride_w", "stride_h"), 63),
    **dict.fromkeys(("filter_w", "filter_h"), 511),
    **dict.fromkeys(("dilation_filter_w", "dilation_filter_h"), U8),
}


class Span(NamedTuple):
    """One axis of the load: where each element lies in the matrix and in the result, and the result's length."""

    source: np.ndarray
    target: np.ndarray
    length: int


def _span(start: int, extension: int, edge: int, unit: int, times: int, stride: int) -> Span:
    """`times` windows `stride` units apart, side by side in the result. What lies past the matrix is left out."""
    pitch = round_up(extension, unit)
    source, target = (steps(times, step)[:, None] + steps(extension) for step in (stride * unit, pitch))
    inside = source + start < edge
    return Span(source[inside] + start, target[inside], times * pitch)


def _image_shape(src: Operand, channels: int, fmatrix: Fmatrix) -> tuple[int, int, int, int]:
    """[C1, H, W, C0], in lanes."""
    c0, few = per_block(src), _FEW_CHANNELS[src.dtype.bitwidth]
    if channels % c0 and channels not in few:
        if channels % c0 in few:
            raise fault("unsupported", f"channel_size {channels} mixes whole and partial blocks of {c0} {src.dtype}")
        raise fault("range", f"channel_size is {channels}, but must be a multiple of {c0} or one of {few}")
    return ceil_div(channels, c0), fmatrix.height, fmatrix.width, min(channels, c0) * per_block(as_lanes(src)) // c0


def _destination(arch: str, dst: Operand, rows: Span, cols: Span, transpose: bool, rpt: L3dRpt) -> Access:
    c0, order = per_block(dst), -1 if transpose else 1
    outer, inner = (rows, cols)[::order]
    if arch == "a5":
        axes = nz(outer.target + ROWS * rpt.dst_m_position, inner.target, ROWS * rpt.dst_stride, c0)
    elif dst.buffer == Buffer.L0B:
        axes = nz(outer.target, inner.target, round_up(outer.length, ROWS), c0)
    else:
        axes = zz(outer.target, inner.target, inner.length // c0, c0)
    return grid(dst, *axes[::order])


def _pixels(shape: Sequence[int], window: Window, rows: Span, cols: Span) -> tuple[np.ndarray, np.ndarray]:
    """For each element of the load, its offset in the image and whether it exists."""
    _, height, width, c0 = shape
    pixel, inside = window.source(height, width, rows.source[:, None], cols.source // c0)
    return pixel * c0 + cols.source % c0, inside


def _gathered(written: Access, src: Operand, pad: Operand, offsets: np.ndarray, inside: np.ndarray) -> list[Assign]:
    pixels, padding = written.select(inside), written.select(~inside)
    assigns = [Assign(pixels, src.table(offsets[inside])), Assign(padding, spread(pad, padding.shape))]
    return [assign for assign in assigns if assign.dst.size]


def load_3d(
    arch: str,
    dst: Operand,
    src: Operand,
    pad: Operand,
    load: Load3D,
    fmatrix_word: int,
    rpt_word: int,
    ring: tuple[int, int] | None = None,
    name: str = "load_data",
) -> Op | None:
    """With `ring`, a (start, boundary) in bytes, `src` is all of L1, and the image's addresses wrap."""
    pipe = require_path(f"{name} in 3D", arch, dst, src, INTO_L0)
    transpose = bool(load.en_transpose) or dst.buffer == Buffer.L0B
    widths = (4, 8, 16, 32) if not transpose else (16, 32) if arch == "a2" else (8, 16, 32)
    require_same_type(f"a transposing {name} in 3D" if transpose else f"{name} in 3D", dst, src, widths)
    fmatrix, rpt = from_word(Fmatrix, fmatrix_word), from_word(L3dRpt, rpt_word)
    require_fields(load, _LIMITS)
    require_fields(fmatrix, {"height": U15, "width": U15})
    if not (all(load[:3]) and load.filter_w and load.filter_h and rpt.repeat_time):
        return None
    if not (fmatrix.height and fmatrix.width):
        raise fault("state", f"{name} finds an empty image in FMATRIX: set that register first, or use an auto mode")
    require_fields(
        load, {"stride_w": (1, 63), "stride_h": (1, 63), "dilation_filter_w": (1, U8), "dilation_filter_h": (1, U8)}
    )
    require_multiple("k_start_pt", load.k_start_pt, per_block(src))
    window = Window(
        (load.filter_h, load.filter_w),
        (load.stride_h, load.stride_w),
        (load.dilation_filter_h, load.dilation_filter_w),
        tuple(fmatrix[2:]),
    )
    out_height, out_width = window.output(fmatrix.height, fmatrix.width)
    if out_height < 1 or out_width < 1:
        raise fault("range", f"the filter does not fit the padded image of {fmatrix.height}x{fmatrix.width}: {window}")

    shape = _image_shape(src, load.channel_size, fmatrix)
    matrix = out_height * out_width, shape[0] * load.filter_h * load.filter_w * shape[3]
    blocks = load.k_start_pt // per_block(src), ceil_div(load.k_extension, per_block(src))
    dst, src = as_lanes(dst), as_lanes(src)
    pad, c0 = pad.as_type(src.dtype), per_block(src)
    times = (1, rpt.repeat_time) if rpt.repeat_mode else (rpt.repeat_time, 1)
    require_lanes(rpt.repeat_time * load.m_extension * blocks[1] * c0)
    rows = _span(load.m_start_pt, load.m_extension, matrix[0], ROWS, times[0], rpt.repeat_stride)
    cols = _span(blocks[0] * c0, blocks[1] * c0, matrix[1], c0, times[1], rpt.repeat_stride)
    if not (rows.source.size and cols.source.size):
        start = f"({load.m_start_pt}, {load.k_start_pt})"
        raise fault(
            "range", f"{name} starts at {start}, outside the img2col matrix of {matrix[0]} rows and its columns"
        )
    written = _destination(arch, dst, rows, cols, transpose, rpt)
    fractals = rows.length // ROWS * (cols.length // c0)
    facts = {"fractals": fractals, "transpose": transpose, "window": window, "out_width": out_width}

    if window == Window() and not ring:
        read = grid(src, *nz(rows.source, cols.source, matrix[0], shape[3]))
        return Op(name, pipe, [Assign(written, read)], facts)
    if ring or max(math.prod(matrix), math.prod(shape)) > MAX_LANES:
        offsets, inside = _pixels(shape, window, rows, cols)
        if ring:
            start_lane, boundary = (nbytes * c0 // BLOCK for nbytes in ring)
            offsets = (start_lane + offsets) % boundary
        return Op(name, pipe, _gathered(written, src, pad, offsets, inside), facts)

    def true_reads() -> list[Access]:
        offsets, inside = _pixels(shape, window, rows, cols)
        return [src.table(np.unique(offsets[inside])), one(pad)] if inside.any() else [one(pad)]

    unfolded = temporary(src.dtype)
    unfold = Assign(dense(unfolded, matrix), dense(src, shape), one(pad), maths=IMG2COL, params=(window,), item_axes=0)
    cut = Assign(written, grid(unfolded, rows.source * matrix[1], cols.source))
    return Op(name, pipe, [unfold, cut], facts, true_reads=true_reads)
