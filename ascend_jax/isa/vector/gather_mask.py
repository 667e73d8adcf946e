"""`gather_mask`: packs the elements that a built-in pattern, or a tensor of bits, chooses."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ascend_jax.arch.sizes import BLOCK_BYTES, REPEAT_BLOCKS, ceil_div
from ascend_jax.dtypes import uint8
from ascend_jax.isa.op import Assign, Maths, Op, per_block, require_range
from ascend_jax.isa.vector.arithmetic import keeping_bits
from ascend_jax.isa.vector.compare import unpacked
from ascend_jax.isa.vector.gathers import flattened, poison_like, put_rows, whole_table
from ascend_jax.isa.vector.lanes import long_repeats, vector_op
from ascend_jax.isa.vector.support import BYTES, WORDS, Types, require_type
from ascend_jax.layout.access import Access, Operand


def _compress(before: Array, values: Array, bits: Array) -> Array:
    room, taken = before.shape[-1], jnp.cumsum(bits, -1, jnp.int32)
    packed = put_rows(before[..., None], jnp.where(bits != 0, taken - 1, room), values[..., None])[..., 0]
    return jnp.where(taken[..., -1:] > room, poison_like(before), packed)


def _spread_compress(before: np.ndarray, values: np.ndarray, bits: np.ndarray) -> np.ndarray:
    return np.reshape(values.all(-1) | bits.all(-1), (-1, 1))


_COMPRESS = Maths(keeping_bits(_compress, 2), _compress, selectors=(2,), spread=_spread_compress)
_COUNT = Maths(lambda bits: bits.sum(-1, jnp.uint32)[..., None] * np.array([1, 0], np.uint32))


def kept_lanes(pattern: int, lanes: int) -> range:
    """The lanes of a repeat that one of `gather_mask`'s built-in patterns keeps."""
    require_range("src1_pattern", pattern, 1, 7)
    return (
        range(lanes) if pattern == 7 else range(pattern - 1, lanes, 2) if pattern < 3 else range(pattern - 3, lanes, 4)
    )


def _candidates(arch: str, dst: Operand, src: Operand, lanes: int, params: Any) -> Access:
    Types(WORDS, BYTES).require("gather_mask", arch, None, dst, src)
    for name, value, most in zip(params._fields, params, (255, 65535, 65535, 255)):
        require_range(name, value, 0, most)
    return long_repeats(src, params.repeat_times, lanes, (params.src0_block_stride, params.src0_repeat_stride))


def _gather_mask_op(src: Operand, assigns: list[Assign], lanes: int, params: Any) -> Op:
    width = REPEAT_BLOCKS * per_block(src)
    strides = ((src.index, params.src0_block_stride, params.src0_repeat_stride),)
    repeats = params.repeat_times * ceil_div(lanes, width)
    return vector_op("gather_mask", assigns, repeats, "any", lanes=width, sets_mask=True, strides=strides)


def gather_pattern(arch: str, dst: Operand, src: Operand, pattern: int, lanes: int, params: Any) -> Op | None:
    candidates = _candidates(arch, dst, src, lanes, params)
    keep = np.zeros(candidates.shape, bool)
    keep[:, kept_lanes(pattern, lanes)] = True
    kept = candidates.select(keep)
    return _gather_mask_op(src, [Assign(dst.at(kept.shape), kept)], lanes, params) if kept.size else None


def gather_bits(
    arch: str, dst: Operand, src: Operand, pattern: Operand, count: Operand, room: int, lanes: int, params: Any
) -> Op:
    """`room` is how many elements `dst` has left."""
    candidates = flattened(_candidates(arch, dst, src, lanes, params))
    require_type("gather_mask", "a pattern", pattern, f"uint{src.dtype.bitwidth}")
    repeats, length = params.repeat_times, ceil_div(lanes, 8)
    bits, unpack = unpacked(pattern.as_type(uint8).at((repeats, length), (params.src1_repeat_stride * BLOCK_BYTES, 1)))
    chosen, results = (
        flattened(bits.at((repeats, lanes), (8 * length, 1))),
        flattened(whole_table("gather_mask", dst, min(room, candidates.size))),
    )
    assigns = [
        unpack,
        Assign(results, results, candidates, chosen, maths=_COMPRESS, item_axes=0),
        Assign(count.table(np.asarray(0)), chosen, maths=_COUNT),
    ]
    return _gather_mask_op(src, assigns, lanes, params)
