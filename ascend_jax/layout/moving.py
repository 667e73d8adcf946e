"""Moving the elements of an array without changing their bits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def _is_fragile(dtype: np.dtype) -> bool:
    """XLA widens these to move them, which rewrites NaN payloads and can flush subnormals."""
    return dtype.name.startswith(("bfloat16", "float8"))


def _scramble(bits: Any) -> Any:
    """Its own inverse, and keeps zero. Without it jax 0.10 cancels the casts around a pad and flushes subnormals."""
    return bits ^ (bits >> (4 * bits.dtype.itemsize))


def seal(x: Any) -> Any:
    """`x` in a form whose elements XLA moves unchanged."""
    return _scramble(x.view(f"uint{8 * x.dtype.itemsize}")) if _is_fragile(x.dtype) else x


def unseal(sealed: Any, dtype: np.dtype) -> Any:
    return _scramble(sealed).view(dtype) if _is_fragile(dtype) else sealed


def move(rearrange: Callable[..., Any], *arrays: Any, indices: tuple[Any, ...] = ()) -> Any:
    """`rearrange(*arrays, *indices)`, for a function that only copies elements and pads with zeros.

    Elements move sealed, and their tangents, which a bitcast would drop, move as floats.
    """
    dtype = arrays[0].dtype
    if not (isinstance(arrays[0], jax.Array) and _is_fragile(dtype)):
        return rearrange(*arrays, *indices)

    @jax.custom_jvp
    def exact(arrays: Any, indices: Any) -> Any:
        return unseal(rearrange(*map(seal, arrays), *indices), dtype)

    exact.defjvp(lambda primals, tangents: (exact(*primals), rearrange(*tangents[0], *primals[1])))
    return exact(arrays, indices)
