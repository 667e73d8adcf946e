"""Layouts: a shape and a stride of the same nesting, which map coordinates to offsets in elements."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Nested = Any  # a number or an array, or a tuple of Nested
ARRAYS = (np.ndarray, jax.Array)


@dataclass(frozen=True, slots=True, repr=False)
class Layout:
    """A map from coordinates to offsets. Build one with `make_layout` or `named`, which check their input.

    A layout is a pytree. Its shape is static; its strides, and the base of a slice, are leaves and may be traced.

    >>> make_layout((10, 20))(3, 7)
    67
    """

    shape: tuple[Nested, ...]
    stride: tuple[Nested, ...]
    base: Any = None  # None and not 0, so that the strides are the only leaves of an unsliced layout

    @property
    def offset(self) -> Any:
        """Where coordinate zero lies: 0, unless this layout is a slice."""
        return 0 if self.base is None else self.base

    def __call__(self, *coord: Nested) -> Any:
        """The offset of a coordinate. Integer arrays broadcast against each other. Bounds are not checked."""
        checked = make_coord(*coord)
        if any(isinstance(leaf, jax.Array) for leaf in leaves((checked, self.stride))):
            self._require_jax_range()
        distance = _distance(checked[0] if len(checked) == 1 else checked, self.shape, self.stride)
        return distance if self.base is None else self.base + distance

    def __repr__(self) -> str:
        offset = "" if self.base is None else f", offset={self.base}"
        return f"Layout({self.shape}:{self.stride}{offset})"

    def _require_jax_range(self) -> None:
        steps = zip((2, *leaves(self.shape)), (self.offset, *leaves(self.stride)))
        reach = sum((extent - 1) * abs(step) for extent, step in steps if isinstance(step, int))
        if reach > jnp.iinfo(jnp.result_type(int)).max:
            raise OverflowError(f"the offsets of {self} do not fit JAX's integers; use NumPy coordinates")


jax.tree_util.register_dataclass(Layout, data_fields=["stride", "base"], meta_fields=["shape"])


def leaves(nested: Nested) -> tuple[Any, ...]:
    """The numbers in a nested tuple, left to right."""
    if not isinstance(nested, tuple):
        return (nested,)
    return tuple(leaf for mode in nested for leaf in leaves(mode))


def product(shape: Nested) -> int:
    return math.prod(leaves(shape))


def make_shape(*extents: Nested) -> tuple[Nested, ...]:
    """A shape: positive integers, or tuples of them."""
    return _nest(extents, _extent, "shape")


def make_stride(*strides: Nested) -> tuple[Nested, ...]:
    """A stride: numbers of any sign, traced values, or tuples of them. Floats make a relaxed layout."""
    return _nest(strides, _step, "stride")


def make_coord(*coords: Nested) -> tuple[Nested, ...]:
    """A coordinate: integers, integer arrays, or tuples of them."""
    return _nest(coords, _index, "coordinate")


def make_layout(shape: Nested, stride: Nested = None) -> Layout:
    """A layout from tuples of the same nesting.

    With no stride, a flat shape is row-major, and `((r0, r1, ...), (c0, c1, ...))` is compact in the order
    r0, c0, r1, c1, ...
    """
    shape = make_shape(*require_tuple(shape, "shape"))
    if stride is None:
        return Layout(shape, _default_stride(shape))
    stride = make_stride(*require_tuple(stride, "stride"))
    if not _congruent(shape, stride):
        raise ValueError(f"shape {shape} and stride {stride} are not compatible: they must have the same nesting")
    return Layout(shape, stride)


def require_tuple(value: Any, what: str) -> tuple[Nested, ...]:
    if not isinstance(value, tuple | list):
        raise TypeError(f"the {what} must be a tuple, not {value!r}")
    return tuple(value)


def _nest(modes: Any, check_leaf: Any, what: str) -> tuple[Nested, ...]:
    if not modes:
        raise ValueError(f"a {what} must not be empty, nor hold an empty tuple")
    return tuple(
        [_nest(mode, check_leaf, what) if isinstance(mode, tuple | list) else check_leaf(mode) for mode in modes]
    )


def _extent(value: Any) -> int:
    try:
        extent = operator.index(value)
    except TypeError:
        raise TypeError(f"an extent must be an integer known at trace time, not {value!r}") from None
    if extent <= 0:
        raise ValueError(f"a shape takes no zero or negative extent, and got {extent}")
    return extent


def _step(value: Any) -> Any:
    if isinstance(value, float | np.floating):
        return float(value)
    if isinstance(value, ARRAYS) and jnp.issubdtype(value.dtype, jnp.floating):
        return value
    return _index(value, "a stride must hold real numbers")


def _index(value: Any, rule: str = "a coordinate must hold integers") -> Any:
    """Narrow and unsigned integers are widened, because their products would wrap."""
    if isinstance(value, int | np.integer):
        return int(value)
    if not (isinstance(value, ARRAYS) and jnp.issubdtype(value.dtype, jnp.integer)):
        raise TypeError(f"{rule}, not {value!r}")
    if isinstance(value, jax.Array):
        return value.astype(int)
    return value.astype(np.int64, copy=False) if value.ndim else int(value)


def _congruent(a: Nested, b: Nested) -> bool:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_congruent, a, b))
    return not isinstance(a, tuple) and not isinstance(b, tuple)


def _default_stride(shape: tuple[Nested, ...]) -> tuple[Nested, ...]:
    if shape == leaves(shape):
        return tuple(math.prod(shape[mode + 1 :]) for mode in range(len(shape)))
    if len(shape) != 2 or any(mode != leaves(mode) for mode in shape) or len(shape[0]) != len(shape[1]):
        raise ValueError(
            f"shape {shape} has no default stride: it must be flat, or two flat tuples of the same length; "
            "give a stride"
        )
    interleaved = leaves(tuple(zip(*shape)))
    compact = tuple(math.prod(interleaved[:leaf]) for leaf in range(len(interleaved)))
    return compact[0::2], compact[1::2]


def _distance(coord: Nested, shape: Nested, stride: Nested) -> Any:
    if isinstance(coord, tuple):
        if not isinstance(shape, tuple) or len(coord) != len(shape):
            raise ValueError(f"coordinate {coord} does not match shape {shape}: their ranks differ")
        return sum(map(_distance, coord, shape, stride))
    if not isinstance(shape, tuple):
        return coord * stride
    # The first sub-mode runs fastest and the last takes the whole quotient. Division truncates, as in C.
    extents, steps = leaves(shape), leaves(stride)
    rest, total = abs(coord), 0
    for extent, step in zip(extents[:-1], steps):
        rest, digit = divmod(rest, extent)
        total = total + digit * step
    return (total + rest * steps[-1]) * (1 - 2 * (coord < 0))
