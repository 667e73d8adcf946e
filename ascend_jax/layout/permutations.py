"""Soft permutations: doubly stochastic matrices that reorder an axis with gradients in the order.

Row `i` of a matrix says where output `i` is read from, so the matrix of `order` gathers `x[order]`.
"""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def permutation_matrix(order: Any) -> jax.Array:
    """The matrix that gathers `x[order]`."""
    if not isinstance(order, jax.core.Tracer) and not np.array_equal(np.sort(order), np.arange(np.size(order))):
        raise ValueError(f"{order} is not a permutation of 0 to {np.size(order) - 1}")
    return jax.nn.one_hot(jnp.asarray(order), len(order))


def soft_permutation(scores: Any, temperature: Any = 1.0, iterations: int = 20) -> jax.Array:
    """Sinkhorn's normalisation of a square matrix of scores. It tends to a permutation as the temperature falls.

    Rows sum to one; columns approach one as `iterations` grows.
    """
    if iterations < 1 or (not isinstance(temperature, jax.core.Tracer) and not temperature > 0):
        raise ValueError(f"the temperature and the iterations must be positive, not {temperature} and {iterations}")

    def normalise(_: Any, logits: jax.Array) -> jax.Array:
        return jax.nn.log_softmax(jax.nn.log_softmax(logits, axis=0), axis=1)

    return jnp.exp(jax.lax.fori_loop(0, iterations, normalise, _square(jnp.asarray(scores)) / temperature))


def soft_permute(x: Any, matrix: Any, axis: int = -1) -> jax.Array:
    """Gather along `axis` through a soft permutation. `matrix.T` scatters, which undoes a hard one."""
    x, matrix = jnp.moveaxis(jnp.asarray(x), axis, -1), _square(jnp.asarray(matrix, float))
    if not jnp.issubdtype(x.dtype, jnp.floating):
        raise TypeError(f"a soft permutation mixes elements, so it needs floats, not {x.dtype}")
    if x.shape[-1] != len(matrix):
        raise ValueError(f"axis {axis} has {x.shape[-1]} elements, but the permutation has {len(matrix)}")
    mixed = jnp.matmul(jnp.where(jnp.isfinite(x), x, 0), matrix.T, precision="highest")
    # In the product a zero weight would spread a NaN or an infinity over the whole axis, so those go separately.
    for infinity in (jnp.inf, -jnp.inf):
        reached = (jnp.isnan(x) | (x == infinity)).astype(float) @ (matrix.T != 0) > 0
        mixed += jnp.where(reached, infinity, 0)
    return jnp.moveaxis(mixed.astype(x.dtype), -1, axis)


def hard_permutation(scores: Any) -> np.ndarray:
    """The order with the highest total score, from concrete scores or a soft permutation."""
    from optax.assignment import hungarian_algorithm

    scores = _square(np.asarray(scores, np.float32))
    if not np.isfinite(scores).all():
        raise ValueError("the scores of a permutation must be finite")
    outputs, sources = jax.device_get(jax.jit(hungarian_algorithm)(-scores))
    return sources[np.argsort(outputs)]


def _square(matrix: Any) -> Any:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"a permutation needs a square matrix, not one of shape {matrix.shape}")
    return matrix
