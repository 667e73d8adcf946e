"""Tiles of a layout."""

from __future__ import annotations

import warnings

import jax

from ascend_jax.layout.algebra import Layout, Nested, make_coord, make_shape, require_tuple
from ascend_jax.layout.formats import tiled
from ascend_jax.layout.queries import require_layout


def slice(layout: Layout, coord: Nested, extent: Nested = None) -> Layout:
    """The tile of `layout` that starts at `coord`, clipped at the edges. It keeps the strides.

    The result is a layout whose offsets count from the start of the same buffer, so it can be sliced again, and
    `gather(flat, tile)` reads it. `extent` is nested like the shape, or flat (rows, cols) on a fractal layout, or a
    layout whose shape is taken. With no extent the tile runs to the end.

    >>> tile = slice(make_layout((10, 20)), (8, 15), (4, 8))
    >>> tile.offset, tile.shape, tile.stride
    (175, (2, 5), (20, 1))
    """
    coord = make_coord(*require_tuple(coord, "coordinate of a slice"))
    if any(isinstance(index, jax.core.Tracer) for index in jax.tree.leaves(coord)):
        raise TypeError("the coordinate of a slice sets its clipped shape, so it must be known at trace time")
    coord = jax.tree.map(int, coord)
    if extent is not None:
        extent = extent.shape if isinstance(extent, Layout) else make_shape(*require_tuple(extent, "extent of a slice"))
    shape = _clip(require_layout(layout).shape, layout.stride, coord, extent)
    base = layout(coord)
    return Layout(shape, layout.stride, None if isinstance(base, int) and base == 0 else base)


def _clip(shape: Nested, stride: Nested, coord: Nested, extent: Nested) -> Nested:
    if isinstance(coord, tuple):
        extents = (None,) * len(coord) if extent is None else extent
        if isinstance(shape, tuple) and isinstance(extents, tuple) and len(shape) == len(coord) == len(extents):
            return tuple(map(_clip, shape, stride, coord, extents))
    elif not isinstance(extent, tuple):
        match shape:
            case int():
                return _clip_leaf(shape, coord, extent)
            case (int(inner), int(outer)):
                length = _clip_leaf(inner * outer, coord, extent)
                _warn_if_astride(inner, stride, coord, length)
                return tiled(length, inner)
    raise ValueError(
        f"cannot slice shape {shape} at {coord} by {extent}: the coordinate and the extent must both be nested like "
        "the shape, or both be flat on an (inner, outer) mode"
    )


def _clip_leaf(length: int, start: int, extent: int | None) -> int:
    if not 0 <= start < length:
        raise IndexError(f"a slice starts at {start}, outside a mode of extent {length}")
    return min(length - start, extent or length)


def _warn_if_astride(inner: int, stride: Nested, start: int, length: int) -> None:
    """Ascend C accepts such a slice, so it is emulated, but its offsets are not those of the elements asked for."""
    static = all(isinstance(step, int) for step in stride)
    if static and start % inner and start % inner + length > inner and stride[1] != inner * stride[0]:
        warnings.warn(
            f"a slice starts at {start}, inside a fractal of extent {inner}, and runs into the next: as on the chip, "
            "its offsets past that boundary are those of other elements",
            stacklevel=2,
        )
