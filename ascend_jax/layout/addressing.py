"""Reading and writing a flat buffer through a layout, whose strides may be traced."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ascend_jax.arrays import as_array, as_jax
from ascend_jax.layout.algebra import Layout, leaves, product
from ascend_jax.layout.moving import move
from ascend_jax.layout.queries import flat_modes, require_layout


def mode_sizes(layout: Layout) -> tuple[int, ...]:
    """The size of each top-level mode: the shape of what `offsets` and `gather` return."""
    return tuple(map(product, require_layout(layout).shape))


def offsets(layout: Layout) -> Any:
    """The offset of every element, in an array with one axis per top-level mode."""
    sizes = mode_sizes(layout)
    if any(np.ndim(step) for step in jax.tree.leaves(layout)):
        raise ValueError("this layout has arrays for strides, so it is a batch of layouts: map over it with jax.vmap")
    xp = jnp if _uses_jax(layout) else np
    return layout(xp.indices(sizes, sparse=True))


def stack(layouts: Sequence[Layout]) -> Layout:
    """Layouts of one shape as a single layout with arrays for strides, to be mapped over with `jax.vmap`."""
    shapes = {require_layout(layout).shape for layout in layouts}
    if len(shapes) != 1:
        raise ValueError(f"stack needs one or more layouts of the same shape, but their shapes are {list(shapes)}")
    stride, base = jax.tree.map(lambda *steps: np.array(steps), *((each.stride, each.offset) for each in layouts))
    return Layout(shapes.pop(), jax.tree.map(as_jax, stride), as_jax(base) if base.any() else None)


def gather(flat: Any, layout: Layout) -> Any:
    """The elements of the flat buffer that `layout` addresses, with one axis per top-level mode.

    An offset outside the buffer is an error; with traced strides it is raised when the compiled code runs.
    """
    flat = require_flat(as_jax(flat) if _uses_jax(layout) else as_array(flat))
    return move(lambda flat, at: flat[at], flat, indices=(_checked_offsets(layout, len(flat)),))


def scatter(flat: Any, layout: Layout, values: Any) -> Any:
    """A copy of the flat buffer with `values` written through `layout`.

    Where elements share an offset, the last in row-major order wins, on every backend.
    """
    use_jax = _uses_jax((flat, layout, values))
    flat = require_flat(as_jax(flat) if use_jax else as_array(flat))
    values = values_for(flat, layout, values)
    at = _checked_offsets(layout, len(flat)).ravel()
    if not use_jax:
        written = flat.copy()
        written[at] = values
        return written
    # XLA leaves the order of colliding writes open, so elect one writer per offset and gather from it.
    writer = jnp.full(len(flat), -1).at[at].max(jnp.arange(at.size))
    return move(lambda old, new, writer: jnp.where(writer < 0, old, new[writer]), flat, values, indices=(writer,))


def require_flat(flat: Any) -> Any:
    if flat.ndim != 1:
        raise ValueError(f"a layout addresses a flat buffer, not an array of shape {flat.shape}")
    return flat


def values_for(flat: Any, layout: Layout, values: Any) -> Any:
    """The values of a scatter, flattened. They must have the buffer's type, unless they are one Python number."""
    xp = flat.__array_namespace__()
    if isinstance(values, int | float):
        values = xp.asarray(values, jnp.result_type(flat.dtype, values) if xp is jnp else np.result_type(flat, values))
    values = as_jax(values) if xp is jnp else as_array(values)
    if values.dtype.name != flat.dtype.name:
        raise TypeError(f"cannot scatter {values.dtype} values into a {flat.dtype} buffer; cast them first")
    if values.shape not in ((), mode_sizes(layout)):
        raise ValueError(f"{layout} takes values of shape {mode_sizes(layout)}, not {values.shape}")
    return xp.broadcast_to(values, mode_sizes(layout)).ravel()


def _uses_jax(tree: Any) -> bool:
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(tree))


def _checked_offsets(layout: Layout, length: int) -> Any:
    steps = (require_layout(layout).offset, *leaves(layout.stride))
    if not all(jnp.issubdtype(jnp.result_type(step), jnp.integer) for step in steps):
        raise TypeError("this layout has float strides: use soft_gather or soft_scatter, or round_layout first")

    def check(steps: Sequence[Any]) -> Any:
        base, *strides = np.broadcast_arrays(*(np.asarray(step, np.float64) for step in steps))  # floats cannot wrap
        spans = np.array([(extent - 1) * stride for extent, stride in zip(extents, strides)])
        lowest, highest = (base + spans.clip(max=0).sum(0)).min(), (base + spans.clip(min=0).sum(0)).max()
        if lowest < 0 or highest >= length:
            raise IndexError(f"a layout's offsets run from {lowest:.0f} to {highest:.0f}, outside a buffer of {length}")
        return np.zeros(base.shape, np.int32)

    extents = [extent for extent, _ in flat_modes(layout)]
    if not any(isinstance(step, jax.core.Tracer) for step in steps):
        check(steps)
        return offsets(layout)
    # Adding the callback's zero keeps the check from being dropped as dead code.
    zero = jax.pure_callback(check, jax.ShapeDtypeStruct((), np.int32), steps, vmap_method="broadcast_all")
    return offsets(layout) + zero
