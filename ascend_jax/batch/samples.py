"""Random arrays for testing: ordinary ones, and ones that find bugs."""

from collections.abc import Callable
from functools import cache

import jax.numpy as jnp
import numpy as np

Shape = tuple[int, ...]


def is_float(dtype: np.dtype) -> bool:
    return jnp.issubdtype(dtype, jnp.floating)


def _integer_range(dtype: np.dtype) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (int(jnp.iinfo(dtype).min), int(jnp.iinfo(dtype).max))


def _random_bits(rng: np.random.Generator, shape: Shape, dtype: np.dtype) -> np.ndarray:
    return rng.integers(0, 1 << 8 * dtype.itemsize, shape, f"u{dtype.itemsize}").view(dtype)


def normal(rng: np.random.Generator, shape: Shape, dtype: np.dtype) -> np.ndarray:
    """Standard normal floats, or integers of up to seven bits."""
    if is_float(dtype):
        return rng.standard_normal(shape).astype(dtype)
    low, high = _integer_range(dtype)
    return rng.integers(max(low, -128), min(high, 127), shape, endpoint=True).astype(dtype)


def wide(rng: np.random.Generator, shape: Shape, dtype: np.dtype) -> np.ndarray:
    """Any finite value of the type, so that every exponent is as likely."""
    if not is_float(dtype):
        low, high = _integer_range(dtype)
        return rng.integers(low, high, shape, np.int64 if low else np.uint64, endpoint=True).astype(dtype)
    values = _random_bits(rng, shape, dtype)
    return np.where(np.isfinite(values), values, np.zeros((), dtype))


@cache
def edge_values(dtype: np.dtype) -> np.ndarray:
    if not is_float(dtype):
        low, high = _integer_range(dtype)
        return np.array([value for value in (low, low + 1, -1, 0, 1, high - 1, high) if value >= low], dtype)
    info = jnp.finfo(dtype)
    least, tiny, eps, most = map(float, (info.smallest_subnormal, info.tiny, info.eps, info.max))
    magnitudes = np.array([0, least, tiny - least, tiny, eps, 0.5, 1 - eps / 2, 1, 1 + eps, 2.5, most, np.inf, np.nan])
    return np.concatenate([magnitudes, -magnitudes]).astype(dtype)


def edge(rng: np.random.Generator, shape: Shape, dtype: np.dtype) -> np.ndarray:
    """A normal array with some edge values. How many, and which, varies: a NaN in every row would hide the rest."""
    values, edges = normal(rng, shape, dtype), edge_values(dtype)
    chosen = rng.choice(edges, round(len(edges) ** rng.random()), replace=False)
    share = min(4 * max(values.size, 1) ** -rng.random(), 1)
    return np.where(rng.random(shape) < share, rng.choice(chosen, shape), values)


KINDS: dict[str, Callable[[np.random.Generator, Shape, np.dtype], np.ndarray]] = {
    "normal": normal,
    "wide": wide,
    "edge": edge,
}
