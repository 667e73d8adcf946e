"""Shape:stride layouts, the fractal formats, and their differentiable relaxations."""

from .algebra import Layout, make_coord, make_layout, make_shape, make_stride
from .formats import c0_of, named
from .queries import capacity, coshape, cosize, depth, get, get_shape, get_stride, rank, select, size
from .slicing import slice

__all__ = [
    "Layout",
    "c0_of",
    "capacity",
    "coshape",
    "cosize",
    "depth",
    "get",
    "get_shape",
    "get_stride",
    "make_coord",
    "make_layout",
    "make_shape",
    "make_stride",
    "named",
    "rank",
    "select",
    "size",
    "slice",
]
