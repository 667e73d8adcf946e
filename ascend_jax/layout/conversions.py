"""Real arrays converted among the memory formats, by padding, reshaping and transposing.

JAX arrays give JAX arrays, under any transform. Other arrays give new NumPy arrays. No bit of an element changes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ascend_jax.arch.sizes import FRACTAL_ROWS
from ascend_jax.arrays import as_array
from ascend_jax.layout.algebra import Layout, leaves, make_layout, make_shape, require_tuple
from ascend_jax.layout.formats import c0_of, format_name, tiled
from ascend_jax.layout.moving import move


class _Format:
    """How the logical axes are stored, in a notation like einops'.

    An axis whose letter also stands in lower case is tiled, and that letter is the position inside the tile. The last
    such letter spans c0 elements and any other 16. Letters written together share one axis of the stored array.
    """

    def __init__(self, logical: str, stored: str) -> None:
        self.logical = logical
        self.groups = stored.split()
        self.stored = "".join(self.groups)
        self.split = "".join(axis + (axis.lower() if axis.lower() in stored else "") for axis in logical)
        self.is_tiled = self.split != logical
        self.is_batched = logical in ("", "RC")  # any leading axes are kept as they are

    def extents(self, shape: Sequence[int], c0: int) -> dict[str, int]:
        """The extent of every letter, for a logical shape without its batch axes."""
        extents = dict(zip(self.logical, shape))
        for inner in filter(str.islower, self.stored):
            width = c0 if inner == self.stored[-1] else FRACTAL_ROWS
            extents[inner], extents[inner.upper()] = tiled(extents[inner.upper()], width)
        return extents

    def padded(self, extents: dict[str, int]) -> tuple[int, ...]:
        return tuple(extents[axis] * extents.get(axis.lower(), 1) for axis in self.logical)

    def stored_shape(self, extents: dict[str, int]) -> tuple[int, ...]:
        return tuple(math.prod(extents[letter] for letter in group) for group in self.groups)


_FORMATS = {
    "ND": _Format("", ""),
    "DN": _Format("RC", "C R"),
    "NZ": _Format("RC", "C R r c"),
    "ZZ": _Format("RC", "R C r c"),
    "ZN": _Format("RC", "R C c r"),
    "NCHW": _Format("NCHW", "N C H W"),
    "NHWC": _Format("NCHW", "N H W C"),
    "NC1HWC0": _Format("NCHW", "N C H W c"),
    "FRACTAL_Z": _Format("NCHW", "CHW N n c"),
    "NCDHW": _Format("NCDHW", "N C D H W"),
    "NDHWC": _Format("NCDHW", "N D H W C"),
    "NDC1HWC0": _Format("NCDHW", "N D C H W c"),
    "FRACTAL_Z_3D": _Format("NCDHW", "DCHW N n c"),
}


def pack(x: Any, format: str, *, c0: int | None = None) -> Any:
    """Store a logical array (a matrix, NCHW or NCDHW) in `format`, padded with zeros.

    `c0` is the width of a tile, by default 32 bytes of the array's type.

    >>> pack(np.ones((1, 3, 8, 8), np.float16), "NC1HWC0").shape
    (1, 1, 8, 8, 16)
    """
    x = as_array(x)
    form, batch, shape = _parse(format, x.shape)
    extents = form.extents(shape, _width(form, x.dtype, c0))
    widths = [(0, full - length) for full, length in zip(batch + form.padded(extents), x.shape)]

    def rearrange(x: Any) -> Any:
        if any(after for _, after in widths):
            x = x.__array_namespace__().pad(x, widths)
        return _reorder(x, batch, extents, form.split, form.stored).reshape(batch + form.stored_shape(extents))

    return _unshared(move(rearrange, x), x)


def unpack(x: Any, format: str, shape: Sequence[int] | None = None, *, c0: int | None = None) -> Any:
    """The logical array that `x` stores in `format`, cropped to `shape`; with no shape, the padding stays.

    Given a shape, `x` may also be the flat buffer. `c0` is then needed if it is not 32 bytes of the array's type.
    """
    x = as_array(x)
    shape = _padded_shape(format, x.shape) if shape is None else _flat_shape(shape)
    form, batch, core = _parse(format, shape)
    extents = form.extents(core, _width(form, x.dtype, x.shape[-1] if c0 is None and x.ndim > 1 else c0))
    stored = batch + form.stored_shape(extents)
    if x.shape not in (stored, (math.prod(stored),)):
        raise ValueError(f"{format} stores shape {shape} as {stored}, or flat, but the array has shape {x.shape}")
    crop = tuple(slice(length) for length in shape)

    def rearrange(x: Any) -> Any:
        return _reorder(x, batch, extents, form.stored, form.split).reshape(batch + form.padded(extents))[crop]

    return _unshared(move(rearrange, x), x)


def convert(x: Any, source: str, target: str, shape: Sequence[int] | None = None, *, c0: int | None = None) -> Any:
    """`unpack` from `source`, then `pack` into `target`. `shape` is the logical shape and `c0` the target's.

    Between the 2D and 3D image formats, the depth is 1.
    """
    x = unpack(x, source, shape)
    match _lookup(source).logical, _lookup(target).logical:
        case "NCHW", "NCDHW":
            x = x[:, :, None]
        case "NCDHW", "NCHW" if x.shape[2] == 1:
            x = x.squeeze(2)
    return pack(x, target, c0=c0)


def layout_of(format: str, shape: Sequence[int], dtype: Any = None, *, c0: int | None = None) -> Layout:
    """The layout, with one mode per logical axis, that says where `pack` puts each element."""
    form, batch, core = _parse(format, _flat_shape(shape))
    extents = form.extents(core, _width(form, dtype, c0))
    compact = make_layout(batch + tuple(extents[letter] for letter in form.stored)).stride
    strides = dict(zip(form.stored, compact[len(batch) :]))

    def modes(of: dict[str, int]) -> tuple[Any, ...]:
        return tuple((of[axis.lower()], of[axis]) if axis.lower() in of else of[axis] for axis in form.logical)

    return make_layout(batch + modes(extents), compact[: len(batch)] + modes(strides))


def _lookup(format: str) -> _Format:
    return _FORMATS[format_name(format, _FORMATS)]


def _parse(format: str, shape: tuple[int, ...]) -> tuple[_Format, tuple[int, ...], tuple[int, ...]]:
    """The format, and a logical shape cut into its batch axes and the axes that the format names."""
    form = _lookup(format)
    lead = len(shape) - len(form.logical)
    if lead < 0 or (lead and not form.is_batched):
        wanted = "a matrix or a batch of matrices" if form.is_batched else f"an array with axes {form.logical}"
        raise ValueError(f"{format} holds {wanted}, not one of shape {shape}")
    return form, shape[:lead], shape[lead:]


def _padded_shape(format: str, stored: tuple[int, ...]) -> tuple[int, ...]:
    form = _lookup(format)
    if len(form.groups) != len(form.stored):
        raise ValueError(f"{format} merges the axes {form.groups[0]}, so give the logical shape, {form.logical}")
    lead = len(stored) - len(form.stored)
    if lead < 0 or (lead and not form.is_batched):
        raise ValueError(
            f"an array in {format} has {len(form.stored)} axes, not shape {stored}; a flat one needs its logical shape"
        )
    return stored[:lead] + form.padded(dict(zip(form.stored, stored[lead:])))


def _flat_shape(shape: Any) -> tuple[int, ...]:
    shape = make_shape(*require_tuple(shape, "logical shape"))
    if shape != leaves(shape):
        raise ValueError(f"a logical shape is not nested, but got {shape}")
    return shape


def _width(form: _Format, dtype: Any, c0: int | None) -> int:
    if not form.is_tiled:
        return 1
    return c0_of(dtype) if c0 is None else make_shape(c0)[0]


def _reorder(x: Any, batch: tuple[int, ...], extents: dict[str, int], source: str, target: str) -> Any:
    x = x.reshape(batch + tuple(extents[letter] for letter in source))
    return x.transpose((*range(len(batch)), *(len(batch) + source.index(letter) for letter in target)))


def _unshared(result: Any, source: Any) -> Any:
    """NumPy gives a view where it can, but these results are always in memory order and never alias their source."""
    if isinstance(result, np.ndarray) and (np.may_share_memory(result, source) or not result.flags.c_contiguous):
        return result.copy()
    return result
