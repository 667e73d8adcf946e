"""fixpipe: from L0C to GM, L1 or UB, with a change of layout and of type."""

from __future__ import annotations

from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ascend_jax.arch import Buffer
from ascend_jax.arch.sizes import BLOCK_BYTES, FRACTAL_ROWS, ceil_div, round_up
from ascend_jax.dtypes import float32, int32, uint32, uint64
from ascend_jax.errors import fault
from ascend_jax.isa.cube.mmad import require_unit_flag
from ascend_jax.isa.cube.quantise import NARROW, PER_COLUMN, QUANTISE, QuantModes, require_conversion
from ascend_jax.isa.movement.addressing import grid, nz, steps, strips
from ascend_jax.isa.movement.blocks import burst_facts
from ascend_jax.isa.movement.rules import U12, U16, U32, require_chip, require_fields, require_multiple, require_path
from ascend_jax.isa.op import Assign, Op, per_block
from ascend_jax.layout.access import Access, Operand

_OUT = (Buffer.L0C, Buffer.GM), (Buffer.L0C, Buffer.L1)
_PATHS = {"a2": _OUT, "a5": (*_OUT, (Buffer.L0C, Buffer.UB))}


class CO2Layout(IntEnum):
    NZ = 0
    ROW_MAJOR = 1
    COLUMN_MAJOR = 2


class FixpipeParamsV220(NamedTuple):
    """`src_stride` counts rows. `src_nd_stride` counts fractals on A2 and rows on the 950. An NZ `dst_stride`
    counts blocks on A2 and elements on the 950; the other destination strides count elements."""

    n_size: int = 0
    m_size: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    quant_pre: QuantModes = QuantModes.NoQuant
    deq_scalar: Any = 0
    nd_num: int = 1
    src_nd_stride: int = 0
    dst_nd_stride: int = 0
    relu_en: bool = False
    unit_flag: int = 0
    is_channel_split: bool = False


class Route(NamedTuple):
    """What a fixpipe needs besides its parameters."""

    layout: CO2Layout
    saturate: bool = False
    name: str = "fixpipe"  # as data_copy, an NZ `dst_stride` counts blocks on both chips
    src_row_stride: int = 1  # for COLUMN_MAJOR
    src_start: int = 0  # elements to skip in L0C


def _require_fields(arch: str, dst: Operand, params: FixpipeParamsV220, layout: CO2Layout) -> None:
    on_a2, rows = arch == "a2", layout != CO2Layout.NZ
    sizes = {"n_size": U12, "m_size": 8192 if on_a2 and rows else U16, "src_stride": U16, "dst_stride": U32}
    require_fields(params, sizes)
    if rows:
        many = {"src_nd_stride": 512 if on_a2 else U16, "dst_nd_stride": U16 if on_a2 else U32}
        require_fields(params, {"nd_num": U16} | (many if params.nd_num != 1 else {}))
    require_unit_flag(params.unit_flag)
    if layout == CO2Layout.COLUMN_MAJOR:
        require_chip("CO2Layout.COLUMN_MAJOR", arch, "a5")
    if params.is_channel_split and (
        rows or dst.dtype is not float32 or params.unit_flag or (on_a2 and dst.buffer != Buffer.GM)
    ):
        raise fault("unsupported", "channel split takes float32 to GM in the NZ layout, without a unit flag")


def _destination(arch: str, dst: Operand, params: FixpipeParamsV220, route: Route) -> tuple[Access, dict[str, int]]:
    """The elements [matrix, row, column], and the bursts that they make."""
    m, n, size = params.m_size, params.n_size, dst.dtype.sizeof()
    if route.layout != CO2Layout.NZ:
        by_rows = route.layout == CO2Layout.ROW_MAJOR
        row_step, col_step, lines, length = (params.dst_stride, 1, m, n) if by_rows else (1, params.dst_stride, n, m)
        written = grid(dst, steps(params.nd_num, params.dst_nd_stride), steps(m, row_step), steps(n, col_step))
        return written, burst_facts(params.nd_num * lines, length * size)
    width = 8 if params.is_channel_split else max(FRACTAL_ROWS, per_block(dst))
    pitch = params.dst_stride * (per_block(dst) if arch == "a2" or route.name != "fixpipe" else 1)
    columns, bursts = np.arange(n), burst_facts(ceil_div(n, width), m * width * size)
    written = grid(dst, steps(1), steps(m, width), strips(columns, width, pitch))
    if round_up(n, FRACTAL_ROWS) % width:  # 16 last columns that have no partner stay 16 wide
        widths = np.where(columns < n - n % width, width, FRACTAL_ROWS)
        written = dst.table(steps(m)[None, :, None] * widths + strips(columns, width, pitch))
    return written, bursts


def _build(
    arch: str, dst: Operand, src: Operand, words: Operand | None, params: FixpipeParamsV220, route: Route
) -> Op | None:
    pipe = require_path(route.name, arch, dst, src, _PATHS[arch])
    require_conversion(arch, params.quant_pre, dst.dtype, src.dtype)
    _require_fields(arch, dst, params, route.layout)
    m, n, count = params.m_size, params.n_size, 1 if route.layout == CO2Layout.NZ else params.nd_num
    if not (m and n and count):
        return None
    stride_unit = FRACTAL_ROWS**2 if arch == "a2" else FRACTAL_ROWS
    matrices = steps(count, params.src_nd_stride * stride_unit, route.src_start)
    read = grid(src, matrices, *nz(steps(m, route.src_row_stride), np.arange(n), params.src_stride, FRACTAL_ROWS))
    written, bursts = _destination(arch, dst, params, route)
    settings = dst.dtype, bool(params.relu_en), route.saturate and dst.dtype.is_float() and dst.dtype.bitwidth < 32
    if words:
        stride = 2 if params.quant_pre in PER_COLUMN else 0
        halves = (grid(words.as_type(uint32), steps(count, 0), steps(m, 0), steps(n, stride, half)) for half in (0, 1))
        assign = Assign(written, read, *halves, maths=QUANTISE, params=(*settings, arch == "a2" and src.dtype is int32))
    elif params.relu_en or dst.dtype is not src.dtype:
        assign = Assign(written, read, maths=NARROW, params=settings)
    else:
        assign = Assign(written, read)
    nz2nd = route.layout != CO2Layout.NZ
    facts = {"m": m * count, "n": n, "unit_flag": params.unit_flag, "nz2nd": nz2nd} | bursts
    return Op(route.name, pipe, [assign], facts, {} if nz2nd else {dst.index: BLOCK_BYTES})


def fixpipe(arch: str, dst: Operand, src: Operand, params: FixpipeParamsV220, route: Route) -> Op | None:
    return _build(arch, dst, src, None, params, route)


def fixpipe_halves(
    arch: str, dst: Operand, src: Operand, second: Operand, params: FixpipeParamsV220, route: Route, by_rows: bool
) -> Op | None:
    """The first half of the rows or columns goes to `dst`, and the rest to `second`, in the other vector core."""
    if params.quant_pre != QuantModes.NoQuant or params.relu_en or route.layout == CO2Layout.COLUMN_MAJOR:
        raise fault("unsupported", "with dual_dst_ctl, fixpipe has no quantisation, relu or COLUMN_MAJOR layout")
    side = "m_size" if by_rows else "n_size"
    require_multiple(side, getattr(params, side), 2 if by_rows else 2 * FRACTAL_ROWS, "for dual_dst_ctl")
    size = getattr(params, side) // 2
    half = params._replace(**{side: size})
    first = fixpipe(arch, dst, src, half, route)
    second_start = size * (FRACTAL_ROWS if by_rows else params.src_stride)
    last = fixpipe(arch, second, src, half, route._replace(src_start=second_start))
    if not (first and last):
        return None
    return replace(
        first,
        assigns=[*first.assigns, *last.assigns],
        facts={**first.facts, **{fact: 2 * first.facts[fact] for fact in (side[0], "bursts")}},
        sub_blocks={second.index: 1},
    )


def fixpipe_scaled(
    arch: str, dst: Operand, src: Operand, words: Operand, params: FixpipeParamsV220, route: Route
) -> Op | None:
    """`words` holds the quantisation word, or one for each column."""
    if words.dtype is not uint64 or words.buffer not in (Buffer.L1, Buffer.FIXPIPE, Buffer.CONSTANTS, Buffer.SCALARS):
        raise fault("unsupported", f"per-column scales are uint64 in L1, not {words.dtype} in {words.buffer.name}")
    return _build(arch, dst, src, words, params, route)
