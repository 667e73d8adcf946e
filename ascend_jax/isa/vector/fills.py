"""Instructions that spread values over lanes."""

from typing import Any

import numpy as np

from ascend_jax.isa.op import Assign, Op, require_range
from ascend_jax.isa.vector.elementwise import require_moving_blocks
from ascend_jax.isa.vector.lanes import MAX_REPEATS, REPEAT_BLOCKS, Lanes, Strides, Walk, per_block, vector_op
from ascend_jax.isa.vector.support import BYTES, FLOAT8S, LONGS, WORDS, Types
from ascend_jax.layout.access import Access, Operand


def duplicate(arch: str, dst: Operand, value: Operand, lanes: Lanes, strides: Strides | None) -> Op | None:
    Types(WORDS, "", f"{BYTES} {FLOAT8S} {LONGS}").require("duplicate", arch, lanes, dst, value)
    if strides:
        require_range("dst_block_stride", strides[0], 0, 65535)
        require_range("dst_repeat_stride", strides[1], 0, 255)
    walk = Walk(lanes, dst)
    if not walk.repeats:
        return None
    require_moving_blocks("duplicate", walk, dst, strides)
    alignment = {value.index: value.dtype.sizeof()}
    return walk.op("duplicate", [Assign(walk.each(dst, strides), walk.scalar(value))], "any", alignment=alignment)


def whole_blocks(dst: Operand, repeats: int, params: Any) -> Access:
    """[repeat, block, lane], for the instructions that take no mask and fill eight blocks a repeat."""
    require_range("dst_blk_stride", params.dst_blk_stride, 0, 65535)
    require_range("dst_rep_stride", params.dst_rep_stride, 0, 65535)
    size = per_block(dst)
    repeat, block, lane = np.ogrid[:repeats, :REPEAT_BLOCKS, :size]
    return dst.table(repeat * params.dst_rep_stride * size, block * (params.dst_blk_stride or 1) * size, lane)


def brcb(arch: str, dst: Operand, src: Operand, repeats: int, params: Any) -> Op | None:
    Types(WORDS, f"{BYTES} {LONGS}").require("brcb", arch, None, dst, src)
    require_range("repeat_times", repeats, 0, MAX_REPEATS)
    if not repeats:
        return None
    elements = src.at((repeats, REPEAT_BLOCKS, per_block(dst)), (REPEAT_BLOCKS, 1, 0))
    assign = Assign(whole_blocks(dst, repeats, params), elements)
    return vector_op("brcb", [assign], repeats, strides=((dst.index, *params),))
