"""data_copy that changes the layout: from rows or columns to fractals, and back."""

from typing import NamedTuple

import numpy as np

from ascend_jax.arch import Buffer
from ascend_jax.arch.sizes import FRACTAL_ROWS, ceil_div, round_up
from ascend_jax.errors import fault
from ascend_jax.isa.movement.addressing import as_lanes, grid, nz, require_lanes, steps
from ascend_jax.isa.movement.blocks import burst_facts, element_aligned
from ascend_jax.isa.movement.rules import (
    U12,
    U16,
    U32,
    require_chip,
    require_fields,
    require_path,
    require_same_type,
)
from ascend_jax.isa.op import Assign, Op, per_block, require_range
from ascend_jax.layout.access import Operand

GM, UB, L1 = Buffer.GM, Buffer.UB, Buffer.L1
SMALL_C0 = 4
_DISPUTED = (
    "this Nd2NzParams copy into UB follows the vendor's docs; the vendor's library lays out more than two matrices, "
    "and 32-bit elements on A2, differently"
)


class Nd2NzParams(NamedTuple):
    """`nd_num` row-major matrices of `n_value` by `d_value`. The c0 and n strides count blocks, the others elements."""

    nd_num: int = 0
    n_value: int = 0
    d_value: int = 0
    src_nd_matrix_stride: int = 0
    src_d_value: int = 0
    dst_nz_c0_stride: int = 0
    dst_nz_n_stride: int = 0
    dst_nz_matrix_stride: int = 0


class Dn2NzParams(NamedTuple):
    """`Nd2NzParams` for column-major matrices, whose columns are `src_d_value` apart."""

    dn_num: int = 0
    n_value: int = 0
    d_value: int = 0
    src_dn_matrix_stride: int = 0
    src_d_value: int = 0
    dst_nz_c0_stride: int = 0
    dst_nz_n_stride: int = 0
    dst_nz_matrix_stride: int = 0


class Nz2NdParamsFull(NamedTuple):
    """Matrices in strips of 16 columns, `src_n_stride` rows each. The source matrix stride counts 256 elements."""

    nd_num: int = 1
    n_value: int = 0
    d_value: int = 0
    src_nd_matrix_stride: int = 1
    src_n_stride: int = 0
    dst_d_stride: int = 0
    dst_nd_matrix_stride: int = 1


def _require_nd2nz(arch: str, params: Nd2NzParams) -> None:
    wide, widest = (U16, U16) if arch == "a2" else (U32, 2**40 - 1)
    sizes = {"nd_num": U12, "n_value": 16384, "d_value": wide, "src_nd_matrix_stride": widest, "src_d_value": widest}
    require_fields(params, sizes | {"dst_nz_c0_stride": 16384, "dst_nz_n_stride": 16384, "dst_nz_matrix_stride": wide})


def _to_fractals(
    arch: str, dst: Operand, src: Operand, params: Nd2NzParams, small_c0: bool, by_columns: bool
) -> Op | None:
    pipe = require_path("data_copy to NZ", arch, dst, src, [(GM, L1)] if by_columns else [(GM, L1), (GM, UB), (UB, L1)])
    require_same_type("data_copy to NZ", dst, src, (4, 8, 16, 32))
    _require_nd2nz(arch, params)
    count, rows, cols = params[:3]
    if not (count and rows and cols):
        return None
    alignment = element_aligned(dst, src)
    dst, src = as_lanes(dst), as_lanes(src)
    c0 = per_block(dst)
    if small_c0:
        require_chip("data_copy with enable_small_c0", arch, "a5")
        require_range("with enable_small_c0, d_value", cols, 0, SMALL_C0)
        c0 = SMALL_C0
    require_lanes(count * rows * cols)
    moving = {
        "src_d_value": cols if by_columns else rows,
        "dst_nz_n_stride": rows,
        "dst_nz_c0_stride": ceil_div(cols, c0),
    }
    for name, times in moving.items():
        if times > 1 and not getattr(params, name):
            raise fault("range", f"{name} is 0, but must be at least 1")
    columns = steps(round_up(cols, c0))
    row_step, col_step = (1, params.src_d_value) if by_columns else (params.src_d_value, 1)
    dst_axes = nz(steps(rows, params.dst_nz_n_stride), columns, params.dst_nz_c0_stride, c0)
    written = grid(dst, steps(count, params.dst_nz_matrix_stride), *dst_axes)
    read = grid(src, steps(count, params.src_nd_matrix_stride), steps(rows, row_step), columns * col_step)
    bursts, length = (cols, rows) if by_columns else (rows, cols)
    facts = burst_facts(count * bursts, length * src.dtype.sizeof()) | {"nd2nz": True}
    disputed = dst.buffer == UB and (count > 2 or (arch == "a2" and dst.dtype.bitwidth == 32))
    move = Assign(written, read.filled(columns < cols, 0))
    return Op("data_copy", pipe, [move], facts, alignment, warning=_DISPUTED if disputed else "")


def copy_nd_to_nz(arch: str, dst: Operand, src: Operand, params: Nd2NzParams, small_c0: bool = False) -> Op | None:
    return _to_fractals(arch, dst, src, params, small_c0, by_columns=False)


def copy_dn_to_nz(arch: str, dst: Operand, src: Operand, params: Dn2NzParams, small_c0: bool = False) -> Op | None:
    require_chip("data_copy with Dn2NzParams", arch, "a5")
    return _to_fractals(arch, dst, src, Nd2NzParams(*params), small_c0, by_columns=True)


def copy_nz_to_nd(arch: str, dst: Operand, src: Operand, params: Nz2NdParamsFull) -> Op | None:
    pipe = require_path("data_copy from NZ", arch, dst, src, [(UB, GM), (L1, GM)] if arch == "a2" else [(UB, GM)])
    require_same_type("data_copy from NZ", dst, src, (16, 32) if arch == "a2" else (8, 16, 32, 64))
    sizes = {"nd_num": U12, "n_value": 8192, "d_value": 8192, "src_nd_matrix_stride": 512, "src_n_stride": 4096}
    require_fields(params, sizes | {"dst_d_stride": U16, "dst_nd_matrix_stride": U16})
    count, rows, cols = params[:3]
    if not (count and rows and cols):
        return None
    src_axes = nz(np.arange(rows), np.arange(cols), params.src_n_stride, FRACTAL_ROWS)
    read = grid(src, steps(count, params.src_nd_matrix_stride * FRACTAL_ROWS * FRACTAL_ROWS), *src_axes)
    written = grid(dst, steps(count, params.dst_nd_matrix_stride), steps(rows, params.dst_d_stride), steps(cols))
    facts = burst_facts(count * rows * ceil_div(cols, FRACTAL_ROWS), min(cols, FRACTAL_ROWS) * src.dtype.sizeof())
    return Op("data_copy", pipe, [Assign(written, read)], facts, element_aligned(dst, src))
