"""Shape:stride layouts, the fractal formats, and their differentiable relaxations."""

from ascend_jax.layout.addressing import gather, offsets, scatter, stack
from ascend_jax.layout.algebra import Layout, make_coord, make_layout, make_shape, make_stride
from ascend_jax.layout.conversions import convert, layout_of, pack, unpack
from ascend_jax.layout.formats import c0_of, named
from ascend_jax.layout.permutations import hard_permutation, permutation_matrix, soft_permutation, soft_permute
from ascend_jax.layout.queries import capacity, coshape, cosize, depth, get, get_shape, get_stride, rank, select, size
from ascend_jax.layout.relaxed import is_injective, relax, round_layout, soft_gather, soft_scatter
from ascend_jax.layout.slicing import slice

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
