"""load_data in 3D: a window of an image's img2col matrix, from L1 into L0."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ascend_jax.arch import CHIPS, Buffer
from ascend_jax.arch.sizes import FRACTAL_ROWS, ceil_div, round_up
from ascend_jax.errors import fault
from ascend_jax.isa.contraction import IMG2COL, Window
from ascend_jax.isa.cube.load2d import INTO_L0
from ascend_jax.isa.cube.words import Fmatrix, L3dRpt, from_word
from ascend_jax.isa.movement.addressing import MAX_LANES, as_lanes, dense, grid, nz, require_lanes, spread, steps, zz
from ascend_jax.isa.movement.rules import (
    U8,
    U15,
    U16,
    require_fields,
    require_multiple,
    require_path,
    require_same_type,
)
from ascend_jax.isa.op import Assign, Op, per_block, temporary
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


_SIZES = dict.fromkeys(Load3D._fields[:4], U16) | {"m_start_pt": U15, "filter_w": 511, "filter_h": 511}
_STEPS = {"stride_w": (1, 63), "stride_h": (1, 63), "dilation_filter_w": (1, U8), "dilation_filter_h": (1, U8)}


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
        axes = nz(outer.target + FRACTAL_ROWS * rpt.dst_m_position, inner.target, FRACTAL_ROWS * rpt.dst_stride, c0)
    elif dst.buffer == Buffer.L0B:
        axes = nz(outer.target, inner.target, round_up(outer.length, FRACTAL_ROWS), c0)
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


@lru_cache(maxsize=64)
def _unfold(src: Operand, pad: Operand, shape: tuple[int, ...], window: Window) -> Assign:
    """The whole matrix, as a temporary. The loads of all its windows share this one assignment, and its tables."""
    matrix = dense(temporary(src.dtype), _matrix_shape(shape, window))
    return Assign(matrix, dense(src, shape), one(pad), maths=IMG2COL, params=(window,), item_axes=0)


def _window(name: str, load: Load3D, fmatrix: Fmatrix) -> Window:
    if not (fmatrix.height and fmatrix.width):
        raise fault("state", f"{name} finds an empty image in FMATRIX: set that register first, or use an auto mode")
    require_fields(fmatrix, {"height": U15, "width": U15})
    require_fields(load, _STEPS)
    window = Window(
        (load.filter_h, load.filter_w),
        (load.stride_h, load.stride_w),
        (load.dilation_filter_h, load.dilation_filter_w),
        tuple(fmatrix[2:]),
    )
    if min(window.output(fmatrix.height, fmatrix.width)) < 1:
        raise fault("range", f"the filter does not fit the padded image of {fmatrix.height}x{fmatrix.width}: {window}")
    return window


def _matrix_shape(shape: Sequence[int], window: Window) -> tuple[int, int]:
    c1, height, width, c0 = shape
    return math.prod(window.output(height, width)), c1 * math.prod(window.filter) * c0


def _spans(src: Operand, load: Load3D, rpt: L3dRpt, matrix: tuple[int, int]) -> tuple[Span, Span]:
    """The rows and the columns, which move in whole blocks."""
    c0, lanes = per_block(src), per_block(as_lanes(src))
    require_multiple("k_start_pt", load.k_start_pt, c0)
    start, extension = load.k_start_pt // c0 * lanes, ceil_div(load.k_extension, c0) * lanes
    if load.m_start_pt >= matrix[0] or start >= matrix[1]:
        size = f"{matrix[0]}x{matrix[1] * c0 // lanes}"
        raise fault("range", f"the window starts at ({load.m_start_pt}, {load.k_start_pt}), outside the {size} matrix")
    require_lanes(rpt.repeat_time * load.m_extension * extension)
    times = (1, rpt.repeat_time) if rpt.repeat_mode else (rpt.repeat_time, 1)
    rows = _span(load.m_start_pt, load.m_extension, matrix[0], FRACTAL_ROWS, times[0], rpt.repeat_stride)
    return rows, _span(start, extension, matrix[1], lanes, times[1], rpt.repeat_stride)


def load_3d(
    arch: str,
    dst: Operand,
    src: Operand,
    pad: Operand,
    load: Load3D,
    fmatrix_word: int,
    rpt_word: int,
    ring: tuple[int, int] | None,
    name: str,
) -> Op | None:
    """With `ring`, a (start, boundary) in bytes, `src` is all of L1, and the image's addresses wrap."""
    pipe = require_path(f"{name} in 3D", arch, dst, src, INTO_L0)
    transpose = bool(load.en_transpose) or dst.buffer == Buffer.L0B
    widths = (4, 8, 16, 32) if not transpose else (16, 32) if arch == "a2" else (8, 16, 32)
    require_same_type(f"a transposing {name} in 3D" if transpose else f"{name} in 3D", dst, src, widths)
    fmatrix, rpt = from_word(Fmatrix, fmatrix_word), from_word(L3dRpt, rpt_word)
    require_fields(load, _SIZES)
    if not (all(load[:3]) and load.filter_w and load.filter_h and rpt.repeat_time):
        return None
    window, shape = _window(name, load, fmatrix), _image_shape(src, load.channel_size, fmatrix)
    matrix = _matrix_shape(shape, window)
    rows, cols = _spans(src, load, rpt, matrix)
    dst, src = as_lanes(dst), as_lanes(src)
    pad, c0 = pad.as_type(src.dtype), per_block(src)
    written = _destination(arch, dst, rows, cols, transpose, rpt)
    fractals, out_width = rows.length // FRACTAL_ROWS * (cols.length // c0), window.output(*shape[1:3])[1]
    facts = {"fractals": fractals, "transpose": transpose, "window": window, "out_width": out_width}
    outer, inner = (cols, rows) if transpose else (rows, cols)
    overlaps = arch == "a5" and inner.target[-1] >= c0 and outer.target[-1] >= FRACTAL_ROWS * rpt.dst_stride
    warning = f"{name} overwrites its own result: dst_stride {rpt.dst_stride} is too small" if overlaps else ""
    op = partial(Op, name, pipe, facts=facts, warning=warning)

    if window == Window() and not ring:
        return op([Assign(written, grid(src, *nz(rows.source, cols.source, matrix[0], shape[3])))])
    if ring or math.prod(matrix) > MAX_LANES or math.prod(shape) * src.dtype.sizeof() > CHIPS[arch].l1_bytes:
        # There is no whole matrix to share: gather just this window.
        offsets, inside = _pixels(shape, window, rows, cols)
        if ring:
            start, boundary = (nbytes // src.dtype.sizeof() for nbytes in ring)
            offsets = (start + offsets) % boundary
        return op(_gathered(written, src, pad, offsets, inside))

    def true_reads() -> list[Access]:
        offsets, inside = _pixels(shape, window, rows, cols)
        return [src.table(np.unique(offsets[inside])), one(pad)] if inside.any() else [one(pad)]

    unfold = _unfold(src, pad, shape, window)
    cut = Assign(written, grid(unfold.dst.operand, rows.source * matrix[1], cols.source))
    return op([unfold, cut], true_reads=true_reads)
