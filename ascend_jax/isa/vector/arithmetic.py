"""Two arithmetics with the same methods, so that one formula gives both an instruction's bits and its gradient."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ascend_jax import numerics
from ascend_jax.dtypes import DataType, as_dtype
from ascend_jax.isa.op import Maths


def _rounded(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda self, *operands: self.finish(function(*operands))


def _flushed(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda self, *operands: self.finish(self.flush(function(*map(self.flush, operands))))


class Exact(NamedTuple):
    """The chip's arithmetic, towards a result of type `dtype`."""

    dtype: DataType
    saturates: bool = False
    flushes: bool = False

    def finish(self, x: Array) -> Array:
        return numerics.saturate(x) if self.saturates else x

    def flush(self, x: Array) -> Array:
        if not self.flushes:
            return x
        bits = numerics.to_bits(x)
        magnitude = numerics.to_bits(numerics.absolute(x))
        return numerics.from_bits(jnp.where(magnitude >> jnp.finfo(x.dtype).nmant, bits, bits ^ magnitude), x.dtype)

    def convert(self, x: Array, dtype: DataType | None = None) -> Array:
        return numerics.cast(x, as_dtype(x.dtype), dtype or self.dtype, "NONE", self.saturates)

    def is_negative(self, x: Array) -> Array:
        return numerics.to_bits(x) < 0

    def negative(self, x: Array) -> Array:
        bits = numerics.to_bits(x)
        return -x if self.dtype.is_int() else self.finish(numerics.from_bits(bits ^ jnp.iinfo(bits).min, x.dtype))

    add, sub, mul = _rounded(numerics.add), _rounded(numerics.sub), _rounded(numerics.mul)
    max, min = _rounded(numerics.maximum), _rounded(numerics.minimum)
    relu, abs = _rounded(numerics.relu), _rounded(numerics.absolute)
    div, reciprocal = _flushed(numerics.div), _flushed(numerics.reciprocal)
    exp, ln = _flushed(numerics.exp), _flushed(numerics.log)
    sqrt, rsqrt = _flushed(numerics.sqrt), _flushed(numerics.rsqrt)


class Smooth:
    """Plain float32, which gradients follow."""

    add, sub, mul, div = jnp.add, jnp.subtract, jnp.multiply, jnp.divide
    max, min, abs, negative = jnp.maximum, jnp.minimum, jnp.abs, jnp.negative
    exp, ln, sqrt, rsqrt, reciprocal = jnp.exp, jnp.log, jnp.sqrt, lax.rsqrt, jnp.reciprocal
    is_negative = jnp.signbit

    @staticmethod
    def relu(x: Array) -> Array:
        return jnp.where(x > 0, x, 0)

    @staticmethod
    def finish(x: Array) -> Array:
        return x

    @staticmethod
    def convert(x: Array, dtype: DataType | None = None) -> Array:
        return x


def saturating(flag: bool, *dtypes: DataType) -> bool:
    """The saturation flag, but false where it changes nothing, so that such work shares one `Compute`."""
    return flag and any(dtype.is_float() and dtype.bitwidth <= 16 for dtype in dtypes)


def _exactly(formula: Callable[..., Array], *arguments: Any) -> Array:
    return formula(arguments[-1], *arguments[:-1])


def _smoothly(formula: Callable[..., Array], *arguments: Any) -> Array:
    return formula(Smooth, *arguments[:-1])


def maths_of(formula: Callable[..., Array], smooth: bool = True) -> Maths:
    """The maths of `formula(arithmetic, *sources)`. Its one parameter is an `Exact`."""
    return Maths(partial(_exactly, formula), partial(_smoothly, formula) if smooth else None)
