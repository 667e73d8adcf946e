"""Shape:stride layouts, the fractal formats, and their differentiable relaxations."""

from .addressing import gather, offsets, scatter, stack
from .algebra import Layout, make_coord, make_layout, make_shape, make_stride
from .conversions import convert, layout_of, pack, unpack
from .formats import c0_of, named
from .permutations import hard_permutation, permutation_matrix, soft_permutation, soft_permute
from .queries import capacity, coshape, cosize, depth, get, get_shape, get_stride, rank, select, size
from .relaxed import is_injective, relax, round_layout, soft_gather, soft_scatter
from .slicing import slice

__all__ = [
    "Layout",
    "c0_of",
    "capacity",
    "convert",
    "coshape",
    "cosize",
    "depth",
    "gather",
    "get",
    "get_shape",
    "get_stride",
    "hard_permutation",
    "is_injective",
    "layout_of",
    "make_coord",
    "make_layout",
    "make_shape",
    "make_stride",
    "named",
    "offsets",
    "pack",
    "permutation_matrix",
    "rank",
    "relax",
    "round_layout",
    "scatter",
    "select",
    "size",
    "slice",
    "soft_gather",
    "soft_permutation",
    "soft_permute",
    "soft_scatter",
    "stack",
    "unpack",
]
