"""The 950's 64-bit integers, each two uint32 words on a last axis, low first."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array, lax

from ascend_jax import numerics
from ascend_jax.dtypes import DataType
from ascend_jax.isa.scalar import WIDE


def _where(condition: Array, a: Array, b: Array) -> Array:
    return jnp.where(condition[..., None], a, b)


def _sign(x: Array) -> Array:
    return x[..., 1] >> 31 == 1


@dataclass(frozen=True)
class Wide:
    """The methods of `Exact`, on sources of type `source`."""

    dtype: DataType
    source: DataType

    def add(self, a: Array, b: Array) -> Array:
        return WIDE["add"].exact(a, b)

    def sub(self, a: Array, b: Array) -> Array:
        return WIDE["sub"].exact(a, b)

    def mul(self, a: Array, b: Array) -> Array:
        return WIDE["mul"].exact(a, b)

    def less(self, a: Array, b: Array, unsigned: bool = False) -> Array:
        high_a, high_b = (
            x[..., 1] if unsigned or self.source.is_unsigned() else numerics.to_bits(x[..., 1]) for x in (a, b)
        )
        return (high_a < high_b) | (high_a == high_b) & (a[..., 0] < b[..., 0])

    def compare(self, a: Array, b: Array, relation: str) -> Array:
        order = self.less(b, a).astype(jnp.int32) - self.less(a, b)
        return numerics.compare(order, 0, relation)

    def max(self, a: Array, b: Array) -> Array:
        return _where(self.less(a, b), b, a)

    def min(self, a: Array, b: Array) -> Array:
        return _where(self.less(a, b), a, b)

    def relu(self, x: Array) -> Array:
        return self.max(x, jnp.zeros_like(x))

    def negative(self, x: Array) -> Array:
        return self.sub(jnp.zeros_like(x), x)

    def abs(self, x: Array) -> Array:
        return _where(self.less(x, jnp.zeros_like(x)), self.negative(x), x)

    def div(self, a: Array, b: Array) -> Array:
        """Long division, truncating."""
        divisor = self.abs(b)

        def step(_: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
            remainder, bits = pair
            doubled = self.add(remainder, remainder).at[..., 0].add(bits[..., 1] >> 31)
            fits = _sign(remainder) | ~self.less(doubled, divisor, unsigned=True)
            quotient = self.add(bits, bits).at[..., 0].add(fits.astype(jnp.uint32))
            return _where(fits, self.sub(doubled, divisor), doubled), quotient

        quotient = lax.fori_loop(0, 64, step, (jnp.zeros_like(a), self.abs(a)))[1]
        return _where((_sign(a) != _sign(b)) & self.source.is_signed(), self.negative(quotient), quotient)

    def reciprocal(self, x: Array) -> Array:
        return self.div(jnp.zeros_like(x).at[..., 0].set(1), x)

    # XLA shifts by 32 or more, and so by a wrapped negative amount, to zero.
    def shift_left(self, x: Array, amount: Array) -> Array:
        low, high, n = x[..., 0], x[..., 1], amount[..., 0]
        high_word = high << n | low >> (32 - n) | low << (n - 32)
        if self.source.is_signed():
            high_word = high_word << 1 >> 1 | jnp.where(n > 64, 0, high >> 31 << 31)
        return jnp.stack([low << n, high_word], -1)

    def shift_right(self, x: Array, amount: Array) -> Array:
        flip = _sign(x) & self.source.is_signed()
        (low, high), n = jnp.moveaxis(_where(flip, ~x, x), -1, 0), amount[..., 0]
        shifted = jnp.stack([low >> n | high << (32 - n) | high >> (n - 32), high >> n], -1)
        return _where(flip, ~shifted, shifted)

    def convert(self, x: Array) -> Array:
        return numerics.cast(x, self.source, self.dtype)

    convert_clamped = convert

    def reduce(self, kind: str, x: Array) -> Array:
        return lax.associative_scan(getattr(self, "add" if kind == "sum" else kind), x, axis=x.ndim - 2)[..., -1, :]
