"""The named matrix formats of Ascend C, as layouts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ascend_jax.arch.sizes import BLOCK_BYTES, FRACTAL_ROWS, ceil_div
from ascend_jax.dtypes import as_dtype
from ascend_jax.layout.algebra import Layout, Nested, make_layout, make_shape
from ascend_jax.layout.queries import capacity

SCALE_C0 = 2  # MX scale factors are stored in pairs


def c0_of(dtype: Any = None) -> int:
    """The elements in a 32-byte block, which is the width of a fractal; 16 when no type is given."""
    return FRACTAL_ROWS if dtype is None else 8 * BLOCK_BYTES // as_dtype(dtype).bitwidth


def tiled(extent: int, inner: int) -> tuple[int, int]:
    """The (inner, outer) extents of a mode that is padded to whole tiles."""
    return inner, ceil_div(extent, inner)


def _nz(rows: int, cols: int, c0: int) -> tuple[Nested, Nested]:
    row, col, fractal = tiled(rows, FRACTAL_ROWS), tiled(cols, c0), FRACTAL_ROWS * c0
    return (row, col), ((c0, fractal), (1, fractal * row[1]))


def _zz(rows: int, cols: int, c0: int) -> tuple[Nested, Nested]:
    row, col, fractal = tiled(rows, FRACTAL_ROWS), tiled(cols, c0), FRACTAL_ROWS * c0
    return (row, col), ((c0, fractal * col[1]), (1, fractal))


def _zn(rows: int, cols: int, c0: int) -> tuple[Nested, Nested]:
    shape, stride = _nz(cols, rows, c0)
    return shape[::-1], stride[::-1]


def _nn(rows: int, cols: int, c0: int) -> tuple[Nested, Nested]:
    return ((c0, rows // c0), tiled(cols, FRACTAL_ROWS)), ((1, FRACTAL_ROWS * c0), (c0, FRACTAL_ROWS * rows))


_FORMATS: dict[str, Callable[[int, int, int], tuple[Nested, Nested]]] = {
    "ND": lambda rows, cols, c0: ((rows, cols), (cols, 1)),
    "DN": lambda rows, cols, c0: ((rows, cols), (1, rows)),
    "NDExt": lambda rows, cols, c0: (((1, rows), (1, cols)), ((0, cols), (0, 1))),
    "DNExt": lambda rows, cols, c0: (((1, rows), (1, cols)), ((0, 1), (0, rows))),
    "NZ": _nz,
    "ZZ": _zz,
    "ZN": _zn,
    "NN": _nn,
}


def named(name: str, rows: int, cols: int, dtype: Any = None, batch: int | None = None, *, c0: int = 0) -> Layout:
    """The layout of a `rows` × `cols` matrix in ND, DN, NDExt, DNExt, NZ, ZZ, ZN or NN.

    The fractal formats pad to whole fractals, which are 32 bytes of `dtype` wide unless `c0` gives another width.
    `batch` adds a leading mode.

    >>> named("NZ", 32, 64, "float16")
    Layout(((16, 2), (16, 4)):((16, 256), (1, 512)))
    """
    name = format_name(name, _FORMATS)
    rows, cols, width = make_shape(rows, cols, c0 or (_scale_c0(dtype) if name == "NN" else c0_of(dtype)))
    if name == "NN" and (width != SCALE_C0 or rows < SCALE_C0):
        raise ValueError("NN holds MX scale factors: it needs float8_e8m0fnu or no dtype, c0 = 2, and 2 rows or more")
    matrix = make_layout(*_FORMATS[name](rows, cols, width))
    if batch is None:
        return matrix
    return make_layout((batch, matrix.shape), (capacity(matrix), matrix.stride))


def _scale_c0(dtype: Any) -> int:
    return SCALE_C0 if dtype is None or as_dtype(dtype).name == "float8_e8m0fnu" else c0_of(dtype)


def format_name(name: Any, known: Mapping[str, Any]) -> str:
    """The key of `known` that spells `name` in any case. An enum member counts by its name."""
    spelling = str(getattr(name, "name", name)).upper()
    for key in known:
        if key.upper() == spelling:
            return key
    raise ValueError(f"unknown format {name!r}; the formats are {', '.join(known)}")
