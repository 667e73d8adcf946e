"""load_data in 2D, and load_data_with_transpose: whole fractals into L1 and L0."""

from typing import NamedTuple

import numpy as np

from ascend_jax.arch import Buffer, Pipe
from ascend_jax.arch.sizes import FRACTAL_BYTES, FRACTAL_ROWS
from ascend_jax.errors import fault
from ascend_jax.isa.cube.nibbles import transposing
from ascend_jax.isa.movement.addressing import as_lanes, grid, nz, steps, strips
from ascend_jax.isa.movement.blocks import burst_facts
from ascend_jax.isa.movement.rules import (
    U8,
    U16,
    U32,
    require_chip,
    require_fields,
    require_multiple,
    require_path,
    require_same_type,
    require_width,
)
from ascend_jax.isa.op import Assign, Op, per_block
from ascend_jax.layout.access import Operand

GM, L1, L0A, L0B = Buffer.GM, Buffer.L1, Buffer.L0A, Buffer.L0B
INTO_L0 = (L1, L0A), (L1, L0B)
_PATHS = {"a2": (*INTO_L0, (GM, L1), (GM, L0A), (GM, L0B)), "a5": (*INTO_L0, (GM, L1))}
_REPEATS = {"start_index": U16, "repeat_times": U8, "src_stride": U16, "dst_gap": U16, "addr_mode": 1}


class LoadData2DParams(NamedTuple):
    """Fractal `start_index + i * src_stride` goes to fractal `i * (dst_gap + 1)`."""

    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    sid: int = 0
    dst_gap: int = 0
    if_transpose: bool = False
    addr_mode: int = 0


class LoadData2DParamsV2(NamedTuple):
    """A window of an NZ matrix, all in fractals. The strides are between column strips."""

    m_start_position: int = 0
    k_start_position: int = 0
    m_step: int = 0
    k_step: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    if_transpose: bool = False
    sid: int = 0


class LoadData2dTransposeParams(NamedTuple):
    """The source fields count squares, the destination gaps fractals."""

    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    dst_gap: int = 0
    dst_frac_gap: int = 0
    addr_mode: int = 0


class LoadData2dTransposeParamsV2(NamedTuple):
    """Every field counts fractals."""

    start_index: int = 0
    repeat_times: int = 0
    src_stride: int = 0
    dst_gap: int = 0
    dst_frac_gap: int = 0
    src_frac_gap: int = 0
    addr_mode: int = 0


def _load(name: str, pipe: Pipe, assigns: list[Assign], fractals: int, transpose: bool, burst: int = 1) -> Op:
    facts = {"fractals": fractals, "transpose": bool(transpose)} | burst_facts(fractals // burst, burst * FRACTAL_BYTES)
    return Op(name, pipe, assigns, facts)


def _require_load(arch: str, dst: Operand, src: Operand, transpose: bool) -> Pipe:
    name, paths = ("a transposing load_data", INTO_L0) if transpose else ("load_data", _PATHS[arch])
    pipe = require_path(name, arch, dst, src, paths)
    require_same_type(name, dst, src, (8, 16, 32) if (arch, src.buffer) == ("a2", GM) else (4, 8, 16, 32))
    return pipe


def _as_window(dst: Operand, src: Operand, params: LoadData2DParams) -> LoadData2DParamsV2:
    """The 950 has only the window form, and its library converts like this."""
    start = 0 if params.if_transpose and dst.buffer == L0B else params.start_index
    rows = params.src_stride if src.buffer == GM else 1
    return LoadData2DParamsV2(
        0, start, rows, params.repeat_times, params.src_stride, params.dst_gap + 1, params.if_transpose
    )


def load_2d(arch: str, dst: Operand, src: Operand, params: LoadData2DParams) -> Op | None:
    pipe = _require_load(arch, dst, src, params.if_transpose)
    require_fields(params, _REPEATS)
    if params.if_transpose:
        require_width("load_data with if_transpose", src, (16,))
    if arch == "a5":
        return load_window(arch, dst, src, _as_window(dst, src, params))
    if params.addr_mode and dst.buffer != L1:
        raise fault("unsupported", "load_data with addr_mode=1 goes from GM to L1 only")
    if not params.repeat_times:
        return None
    dst, src = as_lanes(dst), as_lanes(src)
    c0 = per_block(src)
    inside = steps(FRACTAL_ROWS, c0), steps(c0)
    sources = steps(params.repeat_times, -params.src_stride if params.addr_mode else params.src_stride)
    read = grid(src, (params.start_index + sources) * FRACTAL_ROWS * c0, *inside[:: -1 if params.if_transpose else 1])
    written = grid(dst, steps(params.repeat_times, (params.dst_gap + 1) * FRACTAL_ROWS * c0), *inside)
    burst = params.repeat_times if params.src_stride == 1 else 1
    return _load("load_data", pipe, [Assign(written, read)], params.repeat_times, params.if_transpose, burst)


def load_window(arch: str, dst: Operand, src: Operand, params: LoadData2DParamsV2) -> Op | None:
    require_chip("load_data with LoadData2DParamsV2", arch, "a5")
    pipe = _require_load(arch, dst, src, params.if_transpose)
    starts = {"m_start_position": U32, "k_start_position": U32, "src_stride": (-(2**31), 2**31 - 1)}
    require_fields(params, {**starts, "m_step": U8, "k_step": U8, "dst_stride": U16})
    if not (params.m_step and params.k_step):
        return None
    if not params.if_transpose:
        dst, src = as_lanes(dst), as_lanes(src)
    c0 = per_block(src)
    rows, cols = np.arange(FRACTAL_ROWS * params.m_step), np.arange(c0 * params.k_step)
    first = FRACTAL_ROWS * (params.m_start_position + params.k_start_position * abs(params.src_stride))
    src_axes = nz(first + rows, cols, FRACTAL_ROWS * params.src_stride, c0)
    if params.if_transpose:
        require_multiple("m_step", params.m_step, max(c0 // FRACTAL_ROWS, 1), f"to transpose {src.dtype}")
        require_multiple("k_step", params.k_step, max(FRACTAL_ROWS // c0, 1), f"to transpose {src.dtype}")
        assigns = transposing(dst, nz(cols, rows, FRACTAL_ROWS * params.dst_stride, c0)[::-1], src, src_axes)
    else:
        assigns = [Assign(grid(dst, *nz(rows, cols, FRACTAL_ROWS * params.dst_stride, c0)), grid(src, *src_axes))]
    return _load("load_data", pipe, assigns, params.m_step * params.k_step, params.if_transpose, params.m_step)


def _square(c0: int, gap: int) -> tuple[np.ndarray, np.ndarray]:
    """The axes of a square whose fractals, `gap` apart, are stacked; or side by side, if they are narrow."""
    side, pitch = np.arange(max(c0, FRACTAL_ROWS)), (gap + 1) * FRACTAL_ROWS * c0
    return strips(side, FRACTAL_ROWS, pitch, c0), strips(side, c0, pitch)


def _square_fractals(operand: Operand) -> int:
    return max(per_block(operand) // FRACTAL_ROWS, FRACTAL_ROWS // per_block(operand))


def _load_squares(arch: str, dst: Operand, src: Operand, params: LoadData2dTransposeParamsV2) -> Op | None:
    name = "load_data_with_transpose"
    pipe = require_path(name, arch, dst, src, INTO_L0 if arch == "a2" else [(L1, L0B)])
    require_same_type(name, dst, src, (4, 8, 16, 32) if dst.buffer == L0B else (8, 16, 32))
    if not params.repeat_times:
        return None
    c0 = per_block(src)
    sources = steps(params.repeat_times, -params.src_stride if params.addr_mode else params.src_stride)
    src_axes = (params.start_index + sources) * FRACTAL_ROWS * c0, *_square(c0, params.src_frac_gap)
    targets = steps(params.repeat_times, (params.dst_gap + 1) * FRACTAL_ROWS * c0)
    dst_axes = targets, *_square(c0, params.dst_frac_gap)[::-1]
    fractals = params.repeat_times * _square_fractals(src)
    return _load(name, pipe, transposing(dst, dst_axes, src, src_axes), fractals, True)


def load_transposed(arch: str, dst: Operand, src: Operand, params: LoadData2dTransposeParams) -> Op | None:
    require_fields(params, _REPEATS | {"dst_frac_gap": U16})
    start, repeats, stride, dst_gap, dst_frac_gap, addr_mode = params
    size = _square_fractals(src)
    in_fractals = LoadData2dTransposeParamsV2(start * size, repeats, stride * size, dst_gap, dst_frac_gap, 0, addr_mode)
    return _load_squares(arch, dst, src, in_fractals)


def load_transposed_v2(arch: str, dst: Operand, src: Operand, params: LoadData2dTransposeParamsV2) -> Op | None:
    require_chip("LoadData2dTransposeParamsV2", arch, "a5")
    require_fields(params, _REPEATS | {"dst_frac_gap": U16, "src_frac_gap": U16})
    return _load_squares(arch, dst, src, params)
