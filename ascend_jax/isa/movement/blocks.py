"""data_copy in whole blocks: by count, in strided bursts, and into the bias and fixpipe tables."""

from dataclasses import replace
from typing import NamedTuple

from ascend_jax.arch import Buffer
from ascend_jax.arch.sizes import BLOCK_BYTES
from ascend_jax.dtypes import bfloat16, float16, float32, int32, uint64
from ascend_jax.errors import fault
from ascend_jax.isa.movement.addressing import as_lanes, grid, steps
from ascend_jax.isa.movement.conversion import converted
from ascend_jax.isa.movement.rules import (
    U12,
    U16,
    require_fields,
    require_multiple,
    require_path,
    require_same_type,
)
from ascend_jax.isa.op import Assign, Op, per_block, require_range
from ascend_jax.layout.access import Operand

GM, UB, L1 = Buffer.GM, Buffer.UB, Buffer.L1
_BOTH = (GM, UB), (UB, GM), (UB, UB), (GM, L1), (UB, L1), (L1, Buffer.BIAS), (L1, Buffer.FIXPIPE)
PATHS = {"a2": (*_BOTH, (L1, GM)), "a5": (*_BOTH, (L1, UB))}
BIAS_SOURCES = {"a2": (float16, float32, int32), "a5": (float16, bfloat16, float32, int32)}


class DataCopyParams(NamedTuple):
    """Bursts of `block_len` blocks. The two strides are the gaps between bursts."""

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0


def burst_facts(count: int, nbytes: int) -> dict[str, int]:
    return {"bursts": count, "burst_bytes": nbytes}


def element_aligned(dst: Operand, src: Operand) -> dict[int, int]:
    """Beside UB, a GM address is a multiple of the element size."""
    pairs = (dst, src), (src, dst)
    return {gm.index: max(gm.dtype.bitwidth // 8, 1) for gm, ub in pairs if (gm.buffer, ub.buffer) == (GM, UB)}


def _unit(arch: str, dst: Operand) -> int:
    """The bytes that `block_len` and the destination gap count."""
    return {Buffer.BIAS: 64 if arch == "a2" else 32, Buffer.FIXPIPE: 128}.get(dst.buffer, BLOCK_BYTES)


def _require_types(arch: str, dst: Operand, src: Operand) -> None:
    if dst.buffer == Buffer.BIAS:
        if src.dtype not in BIAS_SOURCES[arch] or dst.dtype is not (int32 if src.dtype is int32 else float32):
            raise fault("unsupported", f"the bias table cannot take {src.dtype} as {dst.dtype} on this chip")
        return
    require_same_type("data_copy", dst, src)
    if dst.buffer == Buffer.FIXPIPE and dst.dtype is not uint64:
        raise fault("unsupported", f"the fixpipe buffer holds uint64, not {dst.dtype}")


def copy_bursts(arch: str, dst: Operand, src: Operand, params: DataCopyParams) -> Op | None:
    pipe = require_path("data_copy", arch, dst, src, PATHS[arch])
    _require_types(arch, dst, src)
    require_fields(params, {"block_count": U12, "block_len": U16, "src_stride": U16, "dst_stride": U16})
    if not (params.block_count and params.block_len):
        return None
    unit, alignment = _unit(arch, dst), element_aligned(dst, src)
    if dst.buffer == Buffer.BIAS and dst.dtype is src.dtype:
        require_multiple("block_len", params.block_len, 64 // unit, "for the bias table")
    dst, src = as_lanes(dst), as_lanes(src)
    length = params.block_len * unit // src.dtype.sizeof()
    dst_pitch, src_pitch = length + params.dst_stride * unit // dst.dtype.sizeof(), length
    src_pitch += params.src_stride * per_block(src)
    written = grid(dst, steps(params.block_count, dst_pitch), steps(length))
    read = grid(src, steps(params.block_count, src_pitch), steps(length))
    assign = Assign(written, read) if dst.dtype is src.dtype else converted(written, read)
    return Op("data_copy", pipe, [assign], burst_facts(params.block_count, params.block_len * unit), alignment)


def copy_count(arch: str, dst: Operand, src: Operand, count: int) -> Op | None:
    per_unit = 8 * _unit(arch, dst) // src.dtype.bitwidth
    require_range("count", count, 0, U16 * per_unit)
    units, dropped = divmod(count, per_unit)
    op = copy_bursts(arch, dst, src, DataCopyParams(1, units))
    if not dropped:
        return op
    warning = (
        f"data_copy moves whole blocks of {per_unit} {src.dtype} elements, so it drops the last {dropped} of {count}; "
        "data_copy_pad moves any length"
    )
    nothing = Op("data_copy", require_path("data_copy", arch, dst, src, PATHS[arch]), facts=burst_facts(0, 0))
    return replace(op or nothing, warning=warning)
