"""Instructions that spread values over lanes."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ascend_jax import numerics
from ascend_jax.arch.sizes import MAX_REPEATS, REPEAT_BLOCKS
from ascend_jax.dtypes import float32
from ascend_jax.errors import fault
from ascend_jax.isa.op import Assign, Maths, Op, per_block, require_range, temporary
from ascend_jax.isa.vector.arithmetic import arithmetic_for, widened
from ascend_jax.isa.vector.lanes import Lanes, Strides, Walk, clobber, vector_op
from ascend_jax.isa.vector.support import BYTES, FLOAT8S, FLOATS, LONGS, SIGNED, WORDS, Types
from ascend_jax.layout.access import Access, Operand


def _require_strides(strides: Strides | None) -> None:
    for name, value, most in zip(("the block stride", "the repeat stride"), strides or (), (65535, 255)):
        require_range(name, value, 0, most)


def duplicate(arch: str, dst: Operand, value: Operand, lanes: Lanes, strides: Strides | None) -> Op | None:
    Types(WORDS, "", f"{BYTES} {FLOAT8S} {LONGS}").require("duplicate", arch, lanes, dst, value)
    _require_strides(strides)
    walk = Walk(lanes, dst)
    if not walk.repeats:
        return None
    alignment = {value.index: value.dtype.sizeof()}
    return walk.op(
        "duplicate", [Assign(walk.results("duplicate", dst, strides), walk.scalar(value))], "any", alignment=alignment
    )


def whole_blocks(dst: Operand, repeats: int, params: Any) -> Access:
    """[repeat, block, lane], for the instructions that take no mask and fill eight blocks a repeat."""
    if not hasattr(params, "dst_blk_stride"):
        raise fault("unsupported", f"this call takes BrcbRepeatParams or GatherRepeatParams, not {params!r}")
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
    warning = "" if params.dst_blk_stride else "brcb with a dst_blk_stride of 0 is undefined on the chip; here it is 1"
    return vector_op("brcb", [assign], repeats, strides=((dst.index, *params),), warning=warning)


def _chain(m: Any, start: Array, length: int) -> Array:
    """`length` copies of [..., lane] end to end, each made from the one before by adding the number of lanes."""
    _, copies = lax.scan(lambda x, _: (m.add(x, jnp.full_like(x, x.shape[-1])), x), start, length=length)
    return jnp.moveaxis(copies, 0, -2).reshape(*start.shape[:-1], -1)


def _count_up(first: Array, m: Any, seeds: int, width: int, repeats: int) -> Array:
    """The first `seeds` lanes are computed in float32, and all others by a chain of additions, which may round."""
    steps = jnp.arange(repeats * width, dtype=jnp.int32)
    if m.dtype.bitwidth == 64:
        return m.add(*jnp.broadcast_arrays(first[..., None, :], widened(steps)))
    if m.dtype.is_int():
        return first[..., None] + steps.astype(first.dtype)
    start = m.convert(numerics.add(m.convert(first, float32)[..., None], steps[:seeds].astype(jnp.float32)))
    return _chain(m, _chain(m, start, width // seeds), repeats)


_COUNT_UP = Maths(_count_up, lambda first, m, seeds, width, repeats: first[..., None] + jnp.arange(repeats * width))


def create_vec_index(
    arch: str, dst: Operand, first: Operand, lanes: Lanes, strides: Strides | None, bit_mask: bool, saturate: bool
) -> Op | None:
    Types(f"{SIGNED} {FLOATS}", "", "int8 int64").require("create_vec_index", arch, lanes, dst, first)
    _require_strides(strides)
    walk, values = Walk(lanes, dst), temporary(dst.dtype)
    if not walk.repeats:
        return None
    seeds = walk.width if bit_mask or arch == "a5" else per_block(dst)
    fields = arithmetic_for(dst.dtype, dst.dtype, saturate), seeds, walk.width, walk.repeats
    ramp = values.at((walk.repeats * walk.width,))
    assigns = [
        Assign(ramp, first.table(np.asarray(0)), maths=_COUNT_UP, params=fields, item_axes=0),
        Assign(walk.results("create_vec_index", dst, strides), walk.each(values)),
    ]
    return walk.op("create_vec_index", assigns, "any")


def scratch(arch: str, place: Operand, name: str, nbytes: int) -> Op:
    """What a library routine does to the part of UB that the vendor reserves."""
    return vector_op(name, clobber(place, nbytes), 1, "any")
