"""Floats seen as integers, which XLA neither flushes, rounds nor rearranges."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce, wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ascend_jax.numerics.staging import staged

SIGN = np.int32(-(2**31))
MAGNITUDE = np.int32(2**31 - 1)
INFINITY = 0x7F800000
MIN_NORMAL = 0x00800000


def opaque(value: int | np.integer) -> Array:
    """An int32 that neither XLA nor LLVM can read. Both round differently when they fold constants."""
    # A scalar, or an array in even steps, would be compiled into the code; any other array stays in memory.
    return lax.optimization_barrier(np.array([value, 0, 1, 0], np.int32))[0]


def to_bits(x: Array) -> Array:
    """The signed integers with the same bits. Move bfloat16 and float8 in this form: XLA rewrites their NaNs."""
    return lax.bitcast_convert_type(x, np.dtype(f"int{8 * x.dtype.itemsize}"))


def from_bits(bits: Array, dtype: Any = np.float32) -> Array:
    """The inverse of `to_bits`. Wider integers give their low bits."""
    dtype = np.dtype(dtype)
    bits = bits.astype(f"int{8 * dtype.itemsize}")
    if dtype == jnp.bfloat16:
        # Or LLVM may turn a choice between these integers into one between bfloat16s, which flushes subnormals.
        bits ^= opaque(0).astype(bits.dtype)
    return lax.bitcast_convert_type(bits, dtype)


def bits_of(value: float, dtype: Any = np.float32) -> int:
    """`to_bits` for a constant."""
    dtype = np.dtype(dtype)
    return int(np.array(value, dtype).view(f"int{8 * dtype.itemsize}"))


def is_float(x: Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)


def magnitude_bits(x: Array) -> Array:
    bits = to_bits(x)
    return bits & np.iinfo(bits.dtype).max


def is_nan(x: Array) -> Array:
    # float8_e4m3fn has no infinity: its NaN comes straight after its largest number.
    last_number = np.inf if x.dtype != jnp.float8_e4m3fn else float(jnp.finfo(x.dtype).max)
    return magnitude_bits(x) > bits_of(last_number, x.dtype)


def nan_where(condition: Array, bits: Array, dtype: Any) -> Array:
    return from_bits(jnp.where(condition, bits_of(np.nan, dtype), bits), dtype)


def pin(x: Array) -> Array:
    """`x`, as a rounded value that XLA cannot merge with the operation that made it or the one that uses it."""
    return nan_where(is_nan(x), to_bits(x), x.dtype)


def unfoldable(x: Array) -> Array:
    """A float32 that is never taken for a constant, on which XLA would round differently and flush subnormals."""
    return from_bits(to_bits(x) | opaque(0))


def veiled(x: Array, by: Array | None = None) -> Array:
    """`x`, which XLA takes to depend on `by`, and cannot rewrite with its neighbours. LLVM sees through it."""
    bits = to_bits(x)
    return from_bits(bits & (bits | (1 if by is None else to_bits(by))))


def elementwise(function: Callable[..., Array]) -> Callable[..., Array]:
    """Stages a function whose operands and result have one type. A Python number takes that of the array beside it."""

    @jax.jit
    def jitted(*operands: Array) -> Array:
        arrays = jnp.broadcast_arrays(*operands)
        return staged(function, reduce(lax.max, arrays), *arrays)

    @wraps(function)
    def call(*operands: Any) -> Array:
        return jitted(*of_one_type(*operands))

    return call


def of_one_type(*operands: Any) -> list[Any]:
    dtypes = {x.dtype for x in operands if hasattr(x, "dtype")}
    if len(dtypes) != 1:
        raise TypeError(f"operands must be arrays of one type, not {sorted(map(str, dtypes))}")
    (dtype,) = dtypes
    if dtype.itemsize > 4 or not (dtype.kind in "iu" or dtype.name in ("float16", "bfloat16", "float32")):
        raise TypeError(f"arithmetic takes float16, bfloat16, float32 or integers of at most 32 bits, not {dtype}")
    return [x if hasattr(x, "dtype") else np.array(x, dtype) for x in operands]
