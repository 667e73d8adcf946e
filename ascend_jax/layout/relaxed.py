"""Layouts with continuous strides: gathers and scatters that have gradients in the strides, and the way back."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ascend_jax.arch.sizes import round_up
from ascend_jax.arrays import as_array, as_jax
from ascend_jax.layout.addressing import offsets, require_flat, values_for
from ascend_jax.layout.algebra import Layout, Nested, leaves, make_layout, make_shape
from ascend_jax.layout.queries import cosize, flat_modes, require_layout, size

MAX_ENUMERATED = 1 << 26


def relax(layout: Layout) -> Layout:
    """The same layout with float strides, so that `jax.grad` and optax take it as a parameter."""
    return jax.tree.map(lambda step: jnp.asarray(step, float), require_layout(layout))


def soft_gather(flat: Any, layout: Layout) -> jax.Array:
    """`gather`, interpolating linearly between the two elements around each offset. Outside the buffer it reads 0."""
    flat = require_flat(_floats(flat))
    whole, fraction = _split_offsets(layout)
    below, above = (
        flat.at[at].get(mode="fill", fill_value=0, wrap_negative_indices=False) for at in (whole, whole + 1)
    )
    return (_weigh(1 - fraction, below) + _weigh(fraction, above)).astype(flat.dtype)


def soft_scatter(flat: Any, layout: Layout, values: Any) -> jax.Array:
    """`scatter`, sharing each value between the two elements around its offset. Outside the buffer nothing is written.

    An element that gets less than one whole share keeps the rest of its old value; one that gets more is their mean.
    """
    flat = require_flat(_floats(flat))
    values = jnp.tile(values_for(flat, layout, values if isinstance(values, int | float) else _floats(values)), 2)
    whole, fraction = (part.ravel() for part in _split_offsets(layout))
    at, shares = jnp.concatenate([whole, whole + 1]), jnp.concatenate([1 - fraction, fraction])

    def total(parts: jax.Array) -> jax.Array:
        return jnp.zeros(len(flat), parts.dtype).at[at].add(parts, mode="drop", wrap_negative_indices=False)

    cover = total(shares)
    kept = jnp.where(cover < 1, 1 - cover, 0)
    scale = (cover + kept).at[at].get(mode="clip")
    return (_weigh(kept, flat) + total(_weigh(shares / scale, values))).astype(flat.dtype)


def is_injective(layout: Layout) -> bool:
    """Whether no two coordinates share an offset. The strides must be concrete integers."""
    layout = _concrete(layout)
    if not all(step == int(step) for step in leaves(layout.stride)):
        raise TypeError(f"{layout} has fractional strides; round_layout makes them whole")
    layout = jax.tree.map(int, layout)
    # A mode that steps over all the smaller ones cannot collide, so only the modes below need to be enumerated.
    modes = sorted((abs(step), extent) for extent, step in flat_modes(layout) if extent > 1)
    while modes and modes[-1][0] > sum(step * (extent - 1) for step, extent in modes[:-1]):
        modes.pop()
    if not modes:
        return True
    tangled = make_layout(*reversed(tuple(zip(*modes))))
    if size(tangled) > cosize(tangled) or 0 in tangled.stride:
        return False
    if size(tangled) > MAX_ENUMERATED:
        raise ValueError(f"{layout} interleaves more than {MAX_ENUMERATED} elements, too many to test for collisions")
    return bool(np.diff(np.sort(offsets(tangled), axis=None)).all())


def round_layout(layout: Layout, align: Nested = 1) -> Layout:
    """A nearby layout whose strides are integers, aligned, and free of collisions. A legal layout is unchanged.

    `align` is in elements: one number for every stride but a unit stride, or a tuple with one number per leaf. Each
    stride goes to its nearest multiple. If elements then collide, strides grow, from the smallest up, until each steps
    over the smaller ones.
    """
    layout = _concrete(layout)
    extents, wanted = leaves(layout.shape), leaves(layout.stride)
    order = sorted((leaf for leaf, extent in enumerate(extents) if extent > 1), key=lambda leaf: abs(wanted[leaf]))
    units = list(leaves(make_shape(align)))
    if not isinstance(align, tuple | list):
        units *= len(extents)
        if order and abs(wanted[order[0]]) < 1.5:
            units[order[0]] = 1
    if len(units) != len(extents):
        raise ValueError(f"align {align} must be one number, or have one for each leaf of shape {layout.shape}")
    steps = [round(step / unit) * unit for step, unit in zip(wanted, units)]

    def rounded() -> Layout:
        stride = jax.tree.unflatten(jax.tree.structure(layout.stride), steps)
        return Layout(layout.shape, stride, round(layout.offset) or None)

    if is_injective(rounded()):
        return rounded()
    span = 1
    for leaf in order:
        magnitude = max(abs(steps[leaf]), round_up(span, units[leaf]))
        steps[leaf] = -magnitude if wanted[leaf] < 0 else magnitude
        span += (extents[leaf] - 1) * magnitude
    return rounded()


def _concrete(layout: Layout) -> Layout:
    if any(isinstance(step, jax.core.Tracer) or np.ndim(step) for step in jax.tree.leaves(require_layout(layout))):
        raise TypeError("this needs a single layout with concrete strides: call it outside jit, vmap and grad")
    layout = jax.tree.map(lambda step: np.asarray(step).item(), layout)
    if not all(map(math.isfinite, jax.tree.leaves(layout))):
        raise ValueError(f"{layout} has a stride that is not finite")
    return layout


def _floats(x: Any) -> jax.Array:
    x = as_array(x)
    if not jnp.issubdtype(x.dtype, jnp.floating):
        raise TypeError(f"a relaxed layout interpolates, so it needs floats, not {x.dtype}")
    return as_jax(x.astype(jax.dtypes.canonicalize_dtype(x.dtype.newbyteorder("="))))


def _split_offsets(layout: Layout) -> tuple[jax.Array, jax.Array]:
    """The whole and fractional part of every offset. The whole parts of the strides never pass through a float."""
    whole = jax.tree.map(lambda step: jnp.floor(step).astype(int), require_layout(layout))
    rest = offsets(jax.tree.map(lambda step, floor: (step - floor).astype(float), layout, whole))
    carry = jnp.floor(rest)
    return offsets(whole) + carry.astype(int), rest - carry


def _weigh(weight: jax.Array, value: jax.Array) -> jax.Array:
    """`weight * value`, but a NaN or an infinity in padding reaches no gradient, and no result at zero weight."""
    finite = jnp.isfinite(value)
    return weight * jnp.where(finite, value, 0) + jnp.where(finite | (weight == 0), 0, value)
