"""Steps and corners with slopes, which sharpen into the real ones."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

_SLACK = 1e-5  # a quotient that float32 puts just past a whole number is that number
_CORNER = 0.1  # at full softness, values within about this ratio share a maximum's gradient


class Soft(NamedTuple):
    """Arithmetic for costs. At `softness` 0 it is exact, and at 1 a staircase is a straight line."""

    softness: Any = 0.0

    def step(self, x: Any) -> jax.Array:
        """0 up to zero, and 1 from `softness` on."""
        return jnp.clip((x - _SLACK) / jnp.maximum(self.softness, _SLACK), 0, 1)

    @jax.jit
    def ceil(self, x: Any) -> jax.Array:
        """Whole numbers keep their value at any softness."""
        return jnp.floor(x) + self.step(x - jnp.floor(x))

    def floor(self, x: Any) -> jax.Array:
        return -self.ceil(-x)

    def parts(self, total: Any, size: Any) -> jax.Array:
        """How many parts of `size` cover `total`."""
        return jnp.maximum(self.ceil(total / size), 1)

    @jax.jit
    def max(self, *values: Any) -> jax.Array:
        """Of values that are not negative."""
        stacked = jnp.stack(jnp.broadcast_arrays(*values)).astype(float)
        weights = jax.nn.softmax(jnp.log(stacked + _SLACK) / jnp.maximum(_CORNER * self.softness, _SLACK), 0)
        return (weights * stacked).sum(0)


EXACT = Soft()
