"""Every element-wise instruction: its formula, and its types on each chip."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from ascend_jax import numerics
from ascend_jax.dtypes import float32, int32
from ascend_jax.isa.op import Maths
from ascend_jax.isa.vector.arithmetic import maths_of
from ascend_jax.isa.vector.support import BYTES, FLOATS, LONGS, SIGNED, UNSIGNED, Types


class Formula(NamedTuple):
    maths: Maths
    types: Types
    reads_dst: bool = False  # the destination is then the last source
    flushes: bool = False  # on the 950, subnormals count as zero


def _leaky_relu(m: Any, x: Array, slope: Array) -> Array:
    return jnp.where(m.is_negative(x), m.mul(x, slope), m.finish(x))


def _then_convert(step: str, relu: bool = False) -> Callable[..., Array]:
    def formula(m: Any, a: Array, b: Array) -> Array:
        if a.dtype == jnp.int16:
            a, b = m.convert(a, int32), m.convert(b, int32)
        result = getattr(m, step)(a, b)
        return m.convert_clamped(m.relu(result) if relu else result)

    return formula


def dequantise(m: Any, x: Array, scale: Array) -> Array:
    """int32 times a half scale. The vendor's two factors of 2^17 cancel exactly in float32."""
    return m.convert(m.mul(m.convert(x, float32), m.convert(scale, float32)))


def _shift_right_rounding(m: Any, x: Array, amount: Array) -> Array:
    return m.shift_right(x, amount) + jnp.where(amount > 0, m.shift_right(x, amount - 1) & 1, 0)


_ADD, _SUB = maths_of(lambda m, a, b: m.add(a, b), form="add"), maths_of(lambda m, a, b: m.sub(a, b), form="add")
_MUL, _DIV = maths_of(lambda m, a, b: m.mul(a, b), form="mul"), maths_of(lambda m, a, b: m.div(a, b), form="div")
_MAX = maths_of(lambda m, a, b: m.max(a, b), rounds=False, form="max")
_MIN = maths_of(lambda m, a, b: m.min(a, b), rounds=False, form="max")
_AND, _OR = maths_of(lambda m, a, b: a & b, smooth=False), maths_of(lambda m, a, b: a | b, smooth=False)
_NOT = maths_of(lambda m, x: numerics.from_bits(~numerics.to_bits(x), x.dtype), smooth=False)
_LEAKY_RELU = maths_of(_leaky_relu)
_MUL_ADD_DST = maths_of(lambda m, a, b, dst: m.add(m.mul(m.convert(a), m.convert(b)), dst), form="a * b + c")
_FUSED_MUL_ADD = maths_of(lambda m, a, b, dst: m.add(m.mul(a, dst), b), form="a * c + b")
SHIFT_RIGHT_ROUNDING = maths_of(_shift_right_rounding, smooth=False)

_NUMBERS = f"{SIGNED} {FLOATS}"
_ENDS = f"{BYTES} {LONGS}"  # the narrowest and the widest
_FROM_INT64 = "int64>float32 int64>int32"
_REAL = Types(FLOATS)
_TENSORS = Types(_NUMBERS, f"{UNSIGNED} bfloat16", _ENDS)
_SCALARS = Types(_NUMBERS, "bfloat16", _ENDS)
_LOGIC = Types("int16 uint16", "int32 uint32", _ENDS)
_SHIFTS = Types(f"{SIGNED} {UNSIGNED}", "", _ENDS)
_WIDENING = Types(f"{FLOATS} float16>float32", "", LONGS)
_NARROWING = Types("float32>float16 float16>int8 int16>int8", "", _FROM_INT64)

FORMULAS = {
    "add": Formula(_ADD, _TENSORS),
    "sub": Formula(_SUB, _TENSORS),
    "mul": Formula(_MUL, Types(_NUMBERS, f"{UNSIGNED} bfloat16", LONGS)),
    "div": Formula(_DIV, Types(FLOATS, f"{SIGNED} {UNSIGNED}", LONGS), flushes=True),
    "max": Formula(_MAX, _TENSORS),
    "min": Formula(_MIN, _TENSORS),
    "adds": Formula(_ADD, _SCALARS),
    "subs": Formula(_SUB, Types("", f"{_NUMBERS} bfloat16", LONGS)),
    "muls": Formula(_MUL, Types(_NUMBERS, "bfloat16", LONGS)),
    "divs": Formula(_DIV, Types("", FLOATS, LONGS), flushes=True),
    "maxs": Formula(_MAX, _SCALARS),
    "mins": Formula(_MIN, _SCALARS),
    "exp": Formula(maths_of(lambda m, x: m.exp(x), form="exp"), _REAL, flushes=True),
    "ln": Formula(maths_of(lambda m, x: m.ln(x)), _REAL, flushes=True),
    "sqrt": Formula(maths_of(lambda m, x: m.sqrt(x)), _REAL, flushes=True),
    "rsqrt": Formula(maths_of(lambda m, x: m.rsqrt(x)), _REAL, flushes=True),
    "reciprocal": Formula(maths_of(lambda m, x: m.reciprocal(x)), Types(FLOATS, "", LONGS), flushes=True),
    "abs": Formula(maths_of(lambda m, x: m.abs(x), rounds=False), Types(FLOATS, SIGNED, "int8 int64")),
    "neg": Formula(maths_of(lambda m, x: m.negative(x), rounds=False), Types("", "", f"int8 int64 {_NUMBERS}")),
    "relu": Formula(maths_of(lambda m, x: m.relu(x), rounds=False), Types(f"int32 {FLOATS}", "", "int64")),
    "leaky_relu": Formula(_LEAKY_RELU, _REAL),
    "prelu": Formula(_LEAKY_RELU, Types("", "", FLOATS)),
    "bitwise_not": Formula(_NOT, Types("int16 uint16", f"int32 uint32 {FLOATS}", _ENDS)),
    "bitwise_and": Formula(_AND, _LOGIC),
    "bitwise_or": Formula(_OR, _LOGIC),
    "ands": Formula(_AND, Types("", "int16 uint16", LONGS)),
    "ors": Formula(_OR, Types("", "int16 uint16", LONGS)),
    "shift_left": Formula(maths_of(lambda m, x, n: m.shift_left(x, n), smooth=False), _SHIFTS),
    "shift_right": Formula(maths_of(lambda m, x, n: m.shift_right(x, n), smooth=False), _SHIFTS),
    "add_relu": Formula(maths_of(lambda m, a, b: m.relu(m.add(a, b))), Types(f"int16 {FLOATS}", "", LONGS)),
    "sub_relu": Formula(maths_of(lambda m, a, b: m.relu(m.sub(a, b))), Types(f"int16 {FLOATS}", "", LONGS)),
    "abs_sub": Formula(maths_of(lambda m, a, b: m.abs(m.sub(a, b))), Types("", "", FLOATS)),
    "exp_sub": Formula(
        maths_of(lambda m, a, b: m.exp(m.sub(m.convert(a), m.convert(b)))),
        Types("", "", f"{FLOATS} float16>float32"),
        flushes=True,
    ),
    "axpy": Formula(_MUL_ADD_DST, _WIDENING._replace(a5_adds="bfloat16"), reads_dst=True),
    "mul_add_dst": Formula(_MUL_ADD_DST, _WIDENING, reads_dst=True),
    "fused_mul_add": Formula(_FUSED_MUL_ADD, Types(FLOATS, "bfloat16", LONGS), reads_dst=True),
    "fused_mul_add_relu": Formula(
        maths_of(lambda m, a, b, dst: m.relu(m.add(m.mul(a, dst), b))), Types(FLOATS, "", LONGS), reads_dst=True
    ),
    "add_relu_cast": Formula(maths_of(_then_convert("add", relu=True), keeps_nan=False), _NARROWING),
    "sub_relu_cast": Formula(maths_of(_then_convert("sub", relu=True), keeps_nan=False), _NARROWING),
    "mul_cast": Formula(
        maths_of(_then_convert("mul"), keeps_nan=False), Types("float16>int8 float16>uint8", "", _FROM_INT64)
    ),
    "muls_cast": Formula(maths_of(lambda m, a, b: m.convert(m.mul(a, b))), Types("", "", "float32>float16")),
    "add_deq_relu": Formula(
        maths_of(lambda m, a, b, scale: m.relu(dequantise(m, m.add(a, b), scale))), Types("int32>float16")
    ),
}
