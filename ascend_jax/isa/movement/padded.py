"""data_copy_pad: bursts of any length in GM, and of whole blocks in UB."""

from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from ascend_jax.arch import Buffer
from ascend_jax.arch.sizes import BLOCK_BYTES, round_up
from ascend_jax.dtypes import DataType, uint8
from ascend_jax.errors import fault
from ascend_jax.isa.movement.addressing import as_lanes, grid, steps
from ascend_jax.isa.movement.blocks import DataCopyParams, burst_facts
from ascend_jax.isa.movement.fractal import Nd2NzParams, copy_nd_to_nz
from ascend_jax.isa.movement.rules import (
    U12,
    U16,
    U32,
    require_chip,
    require_fields,
    require_multiple,
    require_path,
    require_same_type,
)
from ascend_jax.isa.op import Assign, Op, per_block, require_range
from ascend_jax.layout.access import Access, Operand

GM, UB, L1 = Buffer.GM, Buffer.UB, Buffer.L1
_PATHS_IN = {"a2": [(GM, UB)], "a5": [(GM, UB), (GM, L1)]}


class DataCopyExtParams(NamedTuple):
    """Bursts of `block_len` bytes. The two strides are gaps: bytes on the GM side, blocks on the UB side."""

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    rsv: int = 0


class DataCopyPadParams(NamedTuple):
    """Elements of padding around each burst. `padding_value` is the element's bits, loaded only if `is_pad`."""

    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: Any = 0


class _PadExtFields(NamedTuple):
    dtype: DataType | None = None
    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: Any = 0


class DataCopyPadExtParams(_PadExtFields):
    """`DataCopyPadParams` whose `padding_value` is a number of `dtype`. As in Ascend C, `is_pad` may come first."""

    __slots__ = ()

    def __new__(cls, *values: Any, **named: Any) -> Self:
        if values and isinstance(values[0], int | np.generic):
            values = (named.pop("dtype", None), *values)
        return _PadExtFields.__new__(cls, *values, **named)


class PaddingMode(IntEnum):
    Normal = 0
    Compact = 1


Bursts = DataCopyParams | DataCopyExtParams


def _require_bursts(arch: str, params: Bursts, inward: bool) -> None:
    gm_gap: tuple[int, int]
    if isinstance(params, DataCopyParams):
        length, gm_gap, ub_gap = U16, (0, U16), U16
    elif not isinstance(params, DataCopyExtParams):
        raise fault("unsupported", f"data_copy_pad takes DataCopyExtParams or DataCopyParams, not {params!r}")
    elif arch == "a2":
        length, gm_gap, ub_gap = 2**21 - 1, (0, U32), U32
    else:
        length, gm_gap, ub_gap = 2**21 - 1, (-params.block_len if inward else 0, 2**40 - 1), U16
    src_gap, dst_gap = (gm_gap, ub_gap) if inward else (ub_gap, gm_gap)
    require_fields(params, {"block_count": U12, "block_len": length, "src_stride": src_gap, "dst_stride": dst_gap})


def _in_lanes(dst: Operand, src: Operand, params: Bursts, gm_gap: int) -> tuple[Operand, Operand]:
    """A gap that splits elements leaves only a copy of bytes."""
    require_same_type("data_copy_pad", dst, src)
    size = max(dst.dtype.bitwidth // 8, 1)
    require_multiple("block_len", params.block_len, size, f"bytes for {dst.dtype}")
    if params.block_count > 1 and gm_gap % size:
        return dst.as_type(uint8), src.as_type(uint8)
    return as_lanes(dst), as_lanes(src)


def _is_compact(arch: str, mode: PaddingMode) -> bool:
    if mode == PaddingMode.Compact:
        require_chip("PaddingMode.Compact", arch, "a5")
    return mode == PaddingMode.Compact


def copy_pad_out(arch: str, dst: Operand, src: Operand, params: Bursts, mode: PaddingMode) -> Op | None:
    pipe = require_path("data_copy_pad without padding parameters", arch, dst, src, [(UB, GM)])
    _require_bursts(arch, params, inward=False)
    count, nbytes, src_gap, dst_gap = params[:4]
    if not (count and nbytes):
        return None
    dst, src = _in_lanes(dst, src, params, dst_gap)
    size = dst.dtype.sizeof()
    src_pitch = nbytes if _is_compact(arch, mode) else round_up(nbytes, BLOCK_BYTES) + src_gap * BLOCK_BYTES
    read = grid(src, steps(count, src_pitch // size), steps(nbytes // size))
    written = grid(dst, steps(count, (nbytes + dst_gap) // size), steps(nbytes // size))
    return Op("data_copy_pad", pipe, [Assign(written, read)], burst_facts(count, nbytes))


def copy_pad_in(
    arch: str, dst: Operand, src: Operand, pad: Operand, params: Bursts, left: int, right: int, mode: PaddingMode
) -> Op | None:
    """`pad` is one element, which fills each burst's padding and the rest of its last block."""
    pipe = require_path("data_copy_pad with padding parameters", arch, dst, src, _PATHS_IN[arch])
    _require_bursts(arch, params, inward=True)
    element = max(dst.dtype.bitwidth // 8, 1)
    require_range("left_padding", left, 0, BLOCK_BYTES // element)
    require_range("right_padding", right, 0, BLOCK_BYTES // element)
    count, nbytes, src_gap, dst_gap = params[:4]
    if not (count and nbytes):
        return None
    dst, src = _in_lanes(dst, src, params, src_gap)
    size, c0 = dst.dtype.sizeof(), per_block(dst)
    length, start = nbytes // size, left * element // size
    if _is_compact(arch, mode):
        bursts, start = steps(count, length), 0
        padded, gaps = steps(1), np.arange(count * length, round_up(count * length, c0))
    else:
        width = round_up(start + length + right * element // size, c0)
        padded = bursts = steps(count, width + dst_gap * c0)
        gaps = np.r_[:start, start + length : width]
    read = grid(src, steps(count, (nbytes + src_gap) // size), steps(length))
    assigns = [Assign(grid(dst, bursts, steps(length, 1, start)), read)]
    if gaps.size:
        value = grid(pad.as_type(dst.dtype), padded * 0, gaps % (element // size))
        assigns.append(Assign(grid(dst, padded, gaps), value))
    return Op("data_copy_pad", pipe, assigns, burst_facts(count, nbytes))


def copy_pad_to_nz(arch: str, dst: Operand, src: Operand, params: Bursts, layout: Nd2NzParams) -> Op | None:
    """As if the bursts went out to a workspace, and `layout` read them from there."""
    require_path("data_copy_pad with Nd2NzParams", arch, dst, src, [(UB, L1)])
    _require_bursts(arch, params, inward=False)
    require_range("nd_num", layout.nd_num, 0, 1)
    count, nbytes, src_gap, dst_gap = params[:4]
    op = copy_nd_to_nz(arch, dst, src, layout)
    if not (op and count and nbytes):
        return None
    (move,) = op.assigns
    (staged,) = move.srcs
    burst, byte = np.divmod(staged.touched, nbytes + dst_gap)
    if burst.max() >= count or byte.max() + staged.dtype.itemsize > nbytes:
        raise fault("range", "the matrix that Nd2NzParams describes has elements that the bursts do not carry")
    burst, byte = np.divmod(staged.offsets.reshape(staged.shape), nbytes + dst_gap)
    offsets = burst * (round_up(nbytes, BLOCK_BYTES) + src_gap * BLOCK_BYTES) + byte
    read = Access(staged.operand, (offsets,), staged.keep, staged.fill)
    return replace(op, name="data_copy_pad", assigns=[Assign(move.dst, read)])
