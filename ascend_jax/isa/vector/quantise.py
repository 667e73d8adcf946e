"""`cast_deq` from int16 to 8 bits, with its 64-bit parameter words."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ascend_jax import numerics
from ascend_jax.arch import Pipe
from ascend_jax.dtypes import DataType, float32, int16, uint32
from ascend_jax.isa.op import Assign, Maths, Op, per_block
from ascend_jax.isa.vector.lanes import Lanes, Walk, strides_of
from ascend_jax.isa.vector.support import Types
from ascend_jax.layout.access import Operand

_OFFSET_BIT, _SIGNED_BIT = 37, 46


def deq_word(scale: float, offset: int, signed: bool) -> int:
    return int(np.float32(scale).view(np.uint32)) | (offset & 0x1FF) << _OFFSET_BIT | bool(signed) << _SIGNED_BIT


def store_words(arch: str, table: Operand, words: Operand, count: int) -> Op:
    return Op("set_deq_scale", Pipe.S, [Assign(table.at((count,)), words.at((count,)))])


def _scale_and_offset(low: Array, high: Array) -> tuple[Array, Array]:
    """The scale keeps ten fraction bits, and the offset is nine bits, signed."""
    return numerics.from_bits(low >> 13 << 13), numerics.to_bits(high << (64 - 9 - _OFFSET_BIT)) >> 23


def _quantise(x: Array, low: Array, high: Array, dtype: DataType) -> Array:
    scale, offset = _scale_and_offset(low, high)
    scaled = numerics.cast(numerics.mul(numerics.cast(x, int16, float32), scale), float32, int16, "RINT")
    lowest = jnp.where(high >> (_SIGNED_BIT - 32) & 1, -128, 0)
    return numerics.from_bits(jnp.clip(jnp.clip(scaled, -256, 255) + offset, lowest, lowest + 255), dtype.numpy)


def _quantise_smoothly(x: Array, low: Array, high: Array, dtype: DataType) -> Array:
    scale, offset = _scale_and_offset(low, high)
    return x * scale + offset


_QUANTISE = Maths(_quantise, _quantise_smoothly, selectors=(1, 2))


def cast_deq(
    arch: str, dst: Operand, src: Operand, words: Operand, per_lane: bool, high_half: bool, lanes: Lanes, params: Any
) -> Op | None:
    """Each block of the source gives one half of a block of the destination."""
    Types("int16>int8 int16>uint8 int32>float16").require("cast_deq", arch, lanes, dst, src)
    walk, (to, source) = Walk(lanes, src), strides_of(params, 2)
    if not walk.repeats:
        return None
    size, (repeat, lane) = per_block(src), walk.coordinates
    spread_out = lane // size * 2 * size + lane % size + size * high_half
    results = dst.table(*walk.position(dst, to or (1, 8), repeat, spread_out))
    low, high = (words.as_type(uint32).table(0 * repeat, lane % size * 2 * per_lane + word) for word in (0, 1))
    assign = Assign(results, walk.each(src, source), low, high, maths=_QUANTISE, params=(dst.dtype,))
    return walk.op("cast_deq", [assign], "ahead")
