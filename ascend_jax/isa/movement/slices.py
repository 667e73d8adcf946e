"""data_copy of multi-dimensional pieces: slices, and the 950's N-dimensional DMA."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ascend_jax.arch import Buffer
from ascend_jax.arch.sizes import BLOCK_BYTES
from ascend_jax.errors import fault
from ascend_jax.isa.movement.addressing import grid, require_lanes, spread, steps
from ascend_jax.isa.movement.blocks import burst_facts
from ascend_jax.isa.movement.rules import U8, U16, U32, require_chip, require_fields, require_path, require_same_type
from ascend_jax.isa.op import Assign, Op, per_block, require_range
from ascend_jax.layout.access import Operand

GM, UB = Buffer.GM, Buffer.UB
UNSET_PAD = 0xFFFF


class SliceInfo(NamedTuple):
    """One dimension, the innermost first: pieces from `start_index` to `end_index` inclusive, with gaps of `stride`.

    A piece is `burst_len` blocks in the innermost dimension, and one index in the others.
    """

    start_index: int = 0
    end_index: int = BLOCK_BYTES - 1
    stride: int = 0
    burst_len: int = BLOCK_BYTES
    shape_value: int = 0


class NdDmaLoopInfo(NamedTuple):
    """One entry for each dimension, in elements."""

    loop_src_stride: Sequence[int]
    loop_dst_stride: Sequence[int]
    loop_size: Sequence[int]
    loop_lp_size: Sequence[int] = ()
    loop_rp_size: Sequence[int] = ()


class NdDmaParams(NamedTuple):
    loop_info: NdDmaLoopInfo
    constant_value: Any = 0


class NdDmaConfig(NamedTuple):
    """Whether padding repeats the nearest element, and pad sizes that replace those of every dimension."""

    is_nearest_value_mode: bool = False
    loop_lp_size: int = UNSET_PAD
    loop_rp_size: int = UNSET_PAD


def _pieces(info: SliceInfo, length: int) -> int:
    return max((info.end_index - info.start_index + 1 + info.stride) // (length + info.stride), 0)


def _row_starts(slices: Sequence[SliceInfo]) -> np.ndarray:
    require_lanes(math.prod(_pieces(info, 1) for info in slices[1:]))
    starts, pitch = steps(1, 0, slices[0].start_index), 1
    for inner, info in itertools.pairwise(slices):
        require_range("outside the innermost dimension, burst_len", info.burst_len, 1, 1)
        pitch *= inner.shape_value
        starts = np.add.outer(steps(_pieces(info, 1), info.stride + 1, info.start_index) * pitch, starts).ravel()
    return starts


def copy_slices(
    arch: str, dst: Operand, src: Operand, dst_slices: Sequence[SliceInfo], src_slices: Sequence[SliceInfo]
) -> Op | None:
    pipe = require_path("data_copy of slices", arch, dst, src, [(GM, UB), (UB, GM)])
    require_same_type("data_copy of slices", dst, src, (8, 16, 32) if arch == "a2" else (8, 16, 32, 64))
    for info in (*dst_slices, *src_slices):
        require_fields(info, dict.fromkeys(SliceInfo._fields, U32) | {"burst_len": (1, U16)})
    length = src_slices[0].burst_len * per_block(src)
    count, rows = _pieces(src_slices[0], length), [_row_starts(slices) for slices in (dst_slices, src_slices)]
    if len(rows[0]) != len(rows[1]):
        raise fault("range", f"the source's slices have {len(rows[1])} rows, but the destination's {len(rows[0])}")
    if not (count and len(rows[0])):
        return None
    require_lanes(count * length)
    accesses = []
    for operand, starts, (inner, *_) in zip((dst, src), rows, (dst_slices, src_slices)):
        bursts = steps(count, length + inner.stride)
        if operand.buffer == UB and (np.r_[starts, bursts] % per_block(operand)).any():
            raise fault("alignment", "each piece of a slice in UB must start at a multiple of 32 bytes")
        accesses.append(grid(operand, starts, bursts, steps(length)))
    return Op("data_copy", pipe, [Assign(*accesses)], burst_facts(count * len(rows[0]), length * src.dtype.sizeof()))


def _pad_sizes(name: str, sizes: Sequence[int], override: int, rank: int) -> Sequence[int]:
    sizes = (override,) * rank if override != UNSET_PAD else sizes or (0,) * rank
    for size in sizes:
        require_range(name, size, 0, U8)
    return sizes


def copy_nd(
    arch: str, dst: Operand, src: Operand, pad: Operand, loops: NdDmaLoopInfo, config: NdDmaConfig
) -> Op | None:
    require_chip("data_copy with NdDmaParams", arch, "a5")
    pipe = require_path("data_copy with NdDmaParams", arch, dst, src, [(GM, UB)])
    require_same_type("data_copy with NdDmaParams", dst, src, (8, 16, 32))
    rank = len(loops.loop_size)
    require_range("the number of dimensions", rank, 1, 5)
    lefts = _pad_sizes("loop_lp_size", loops.loop_lp_size, config.loop_lp_size, rank)
    rights = _pad_sizes("loop_rp_size", loops.loop_rp_size, config.loop_rp_size, rank)
    if any(len(values) != rank for values in (*loops[:2], lefts, rights)):
        raise fault("range", f"each list of NdDmaLoopInfo needs {rank} entries, as loop_size has")
    dst_axes, src_axes, inside = [], [], []
    for src_stride, dst_stride, size, left, right in reversed(list(zip(*loops[:3], lefts, rights))):
        require_range("loop_src_stride", src_stride, 0, 2**40 - 1)
        require_range("loop_dst_stride", dst_stride, 0, 2**20 - 1)
        require_range("loop_size", size, 0, 2**20 - 1)
        index = np.arange(-left, size + right)
        dst_axes.append((index + left) * dst_stride)
        src_axes.append(index.clip(0, size - 1) * src_stride)
        inside.append((index >= 0) & (index < size))
    if not all(loops.loop_size):
        return None
    written, read = grid(dst, *dst_axes), grid(src, *src_axes)
    assigns = [Assign(written, read)]
    if not config.is_nearest_value_mode and any((*lefts, *rights)):
        keep = reduce(np.logical_and.outer, inside)
        border = written.select(~keep)
        assigns = [Assign(written.select(keep), read.select(keep)), Assign(border, spread(pad, border.shape))]
    run = loops.loop_size[0] if loops.loop_src_stride[0] == 1 else 1
    return Op("data_copy", pipe, assigns, burst_facts(math.prod(loops.loop_size) // run, run * src.dtype.sizeof()))
