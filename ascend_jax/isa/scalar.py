"""The scalar unit: loads, stores, and arithmetic on values that are known only at run time."""

import operator
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ascend_jax import numerics
from ascend_jax.arch import Buffer, Pipe
from ascend_jax.dtypes import DataType
from ascend_jax.errors import fault
from ascend_jax.isa.op import Assign, Maths, Op, always
from ascend_jax.layout.access import Access, Operand


def one(operand: Operand) -> Access:
    return operand.table(np.zeros((), int))


def move(arch: str, dst: Operand, src: Operand, name: str) -> Op:
    if any(Buffer.UB < operand.buffer < Buffer.SCALARS for operand in (dst, src)):
        raise fault("unsupported", f"{name} reaches UB and GM only")
    alignment = {operand.index: operand.dtype.sizeof() for operand in (dst, src)}
    return Op(name, Pipe.S, [Assign(one(dst), one(src))], alignment=alignment)


def _divide(a: jax.Array, b: jax.Array) -> jax.Array:
    return lax.div(a, b) if jnp.issubdtype(a.dtype, jnp.integer) else numerics.div(a, b)


def _compare(test: Callable[[jax.Array, jax.Array], jax.Array], a: jax.Array, b: jax.Array) -> jax.Array:
    """As in C, and unlike the vector unit, NaN differs from everything."""
    if jnp.issubdtype(a.dtype, jnp.integer):
        return test(a, b).astype(jnp.int32)
    if test is operator.ne:
        return 1 - _compare(operator.eq, a, b)
    return numerics.compare(a, b, test.__name__.upper()).astype(jnp.int32)


COMPARISONS = {
    name: Maths(partial(_compare, getattr(operator, name)), selectors=(0, 1))
    for name in ("lt", "le", "gt", "ge", "eq", "ne")
}
ARITHMETIC = {
    "add": Maths(numerics.add, jnp.add, keeps_nan=always),
    "sub": Maths(numerics.sub, jnp.subtract, keeps_nan=always),
    "mul": Maths(numerics.mul, jnp.multiply, keeps_nan=always),
    "div": Maths(_divide, jnp.divide, keeps_nan=always),
    "sqrt": Maths(numerics.sqrt, jnp.sqrt, keeps_nan=always),
    "abs": Maths(numerics.absolute, jnp.abs, keeps_nan=always),
    "neg": Maths(jnp.negative, jnp.negative, keeps_nan=always),
}
INTEGER_ONLY = {
    "mod": Maths(lax.rem),
    "and": Maths(jnp.bitwise_and),
    "or": Maths(jnp.bitwise_or),
    "xor": Maths(jnp.bitwise_xor),
    "lshift": Maths(jnp.left_shift),
    "rshift": Maths(jnp.right_shift),
}


def _add_words(a: jax.Array, b: jax.Array) -> jax.Array:
    low = a[..., 0] + b[..., 0]
    return jnp.stack([low, a[..., 1] + b[..., 1] + (low < a[..., 0])], -1)


def _sub_words(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.stack([a[..., 0] - b[..., 0], a[..., 1] - b[..., 1] - (a[..., 0] < b[..., 0])], -1)


def _mul_words(a: jax.Array, b: jax.Array) -> jax.Array:
    (a1, a0), (b1, b0) = (jnp.divmod(x[..., 0], 1 << 16) for x in (a, b))
    middle = a1 * b0 + (a0 * b0 >> 16)
    carry = a1 * b1 + (middle >> 16) + ((a0 * b1 + (middle & 0xFFFF)) >> 16)
    return jnp.stack([a[..., 0] * b[..., 0], carry + a[..., 0] * b[..., 1] + a[..., 1] * b[..., 0]], -1)


# Enough to turn a 64-bit index into an offset.
WIDE = {"add": Maths(_add_words), "sub": Maths(_sub_words), "mul": Maths(_mul_words)}


def arithmetic(arch: str, dst: Operand, *rest: Operand | str) -> Op:
    """The operands, then the operation's name."""
    srcs, name = [src for src in rest if isinstance(src, Operand)], str(rest[-1])
    dtype = srcs[0].dtype
    table = WIDE if dtype.bitwidth == 64 else ARITHMETIC | COMPARISONS | (INTEGER_ONLY if dtype.is_int() else {})
    if name not in table:
        raise fault("unsupported", f"the scalar unit has no {name} on {dtype}")
    return Op(f"scalar_{name}", Pipe.S, [Assign(one(dst), *map(one, srcs), maths=table[name])])


def _convert(x: jax.Array, src: DataType, dst: DataType, mode: str) -> jax.Array:
    if not (src.is_int() and dst.is_int()):
        return numerics.cast(x, src, dst, mode)
    if src.bitwidth == 64:
        return x if dst.bitwidth == 64 else x[..., 0].astype(dst.storage)
    if dst.bitwidth == 64:
        return jnp.stack([x, jnp.where(x < 0, ~jnp.zeros_like(x), 0)], -1).astype(jnp.uint32)
    return x.astype(dst.storage)


def _narrow_index(x: jax.Array, src: DataType) -> jax.Array:
    """An index that int32 cannot hold must stay out of range, so this saturates."""
    if src.bitwidth < 64:
        return x.astype(jnp.int32) if src.bitwidth < 32 else jnp.minimum(x, 2**31 - 1).astype(jnp.int32)
    low, high = x[..., 0].astype(jnp.int32), x[..., 1].astype(jnp.int32)
    return jnp.where(high == low >> 31, low, (high >> 31) ^ (2**31 - 1))


_CONVERT = Maths(_convert, lambda x, *params: x, keeps_nan=always)
_CONVERT_WIDE = Maths(_convert)
_NARROW_INDEX = Maths(_narrow_index)


def convert(arch: str, dst: Operand, src: Operand, mode: str) -> Op:
    if {dst.dtype.name, src.dtype.name} & {"float64"}:
        raise fault("unsupported", "the scalar unit has no float64")
    maths = _CONVERT_WIDE if 64 in (dst.dtype.bitwidth, src.dtype.bitwidth) else _CONVERT
    return Op("scalar_cast", Pipe.S, [Assign(one(dst), one(src), maths=maths, params=(src.dtype, dst.dtype, mode))])


def narrow_index(arch: str, dst: Operand, src: Operand) -> Op:
    return Op("scalar_cast", Pipe.S, [Assign(one(dst), one(src), maths=_NARROW_INDEX, params=(src.dtype,))])
