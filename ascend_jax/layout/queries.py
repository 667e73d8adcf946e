"""Measures and parts of a layout. Ascend C's template indices are extra arguments: `size(layout, 0)`.

For `size`, `rank` and `get` the indices are a path into the nesting. For the rest they list top-level modes.
"""

from __future__ import annotations

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ascend_jax.layout.algebra import ARRAYS, Layout, Nested, leaves, product


def get(layout: Layout, *path: int) -> Layout:
    """The layout of the mode at `path`: `get(layout, 1, 0)` is sub-mode 0 of mode 1."""
    shape, stride = require_layout(layout).shape, layout.stride
    for index in path:
        shape, stride = _mode(shape, index), stride[index]
    return _part(layout, shape, stride)


def get_shape(layout: Layout, *modes: int) -> Nested:
    """The whole shape, the shape of one mode, or a tuple of several."""
    return _modes(require_layout(layout).shape, modes)


def get_stride(layout: Layout, *modes: int) -> Nested:
    """The whole stride, the stride of one mode, or a tuple of several."""
    return _modes(require_layout(layout).stride, modes)


def select(layout: Layout, *modes: int) -> Layout:
    """The layout of the listed modes, in that order: `select(layout, 1, 0)` transposes."""
    return _part(layout, get_shape(layout, *modes), get_stride(layout, *modes))


def rank(layout: Layout, *path: int) -> int:
    """The number of top-level modes."""
    return len(get(layout, *path).shape)


def depth(layout: Layout) -> int:
    """The number of leaves (not of levels), as in Ascend C."""
    return len(leaves(get_shape(layout)))


def size(layout: Layout, *path: int) -> int:
    """The number of coordinates."""
    return product(get(layout, *path).shape)


def coshape(layout: Layout, *modes: int) -> Any:
    """The number of elements from the lowest offset to the highest, both included."""
    return 1 + sum((extent - 1) * abs(step) for extent, step in flat_modes(select(layout, *modes)))


def cosize(layout: Layout, *modes: int) -> Any:
    """The elements that a buffer needs to hold the layout. In Ascend C it equals `coshape`."""
    return coshape(layout, *modes)


def capacity(layout: Layout, *modes: int) -> Any:
    """The largest `extent * stride`. It is below `cosize` when strides overlap or are negative."""
    spans = [extent * step for extent, step in flat_modes(select(layout, *modes))]
    if not any(isinstance(span, ARRAYS) for span in spans):
        return max(spans)
    xp = jnp if any(isinstance(span, jax.Array) for span in spans) else np
    return functools.reduce(xp.maximum, spans)


def flat_modes(layout: Layout) -> list[tuple[int, Any]]:
    """The (extent, stride) of every leaf."""
    return list(zip(leaves(require_layout(layout).shape), leaves(layout.stride)))


def require_layout(layout: Any) -> Layout:
    if not isinstance(layout, Layout):
        raise TypeError(f"expected a Layout, from make_layout or named, not a {type(layout).__name__}")
    return layout


def _mode(nested: Nested, index: int) -> Nested:
    if not isinstance(nested, tuple):
        raise IndexError(f"the mode of extent {nested} is a leaf: it has no sub-mode {index}")
    if not 0 <= operator.index(index) < len(nested):
        raise IndexError(f"{nested} has no mode {index}: its modes are 0 to {len(nested) - 1}")
    return nested[index]


def _modes(nested: Nested, modes: tuple[int, ...]) -> Nested:
    if len(modes) == 1:
        return _mode(nested, modes[0])
    return tuple(_mode(nested, mode) for mode in modes) if modes else nested


def _part(whole: Layout, shape: Nested, stride: Nested) -> Layout:
    if isinstance(shape, tuple):
        return Layout(shape, stride, whole.base)
    return Layout((shape,), (stride,), whole.base)
