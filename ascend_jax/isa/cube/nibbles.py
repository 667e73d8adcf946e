"""int4, two elements to a byte: the even one in the low half."""

from collections.abc import Sequence

import jax
import numpy as np

from ascend_jax import numerics
from ascend_jax.dtypes import int4
from ascend_jax.isa.movement.addressing import as_lanes, grid
from ascend_jax.isa.op import Assign, Maths
from ascend_jax.layout.access import Operand

Axes = Sequence[np.ndarray]


def _pair(first: jax.Array, second: jax.Array, shift: int) -> jax.Array:
    return (first >> shift) & 15 | (second >> shift) << 4


PAIR = Maths(_pair)
UNPACK = Maths(numerics.unpack_int4)


def transposing(dst: Operand, dst_axes: Axes, src: Operand, src_axes: Axes) -> list[Assign]:
    """A move whose source is contiguous along the last axis, and whose destination along the one before."""
    if src.dtype is not int4:
        return [Assign(grid(dst, *dst_axes), grid(src, *src_axes))]

    def in_bytes(axes: Axes, row: int, col: int) -> list[np.ndarray]:
        *leading, rows, cols = axes
        return [axis // 2 for axis in (*leading, rows[row::2], cols[col::2])]

    return [
        Assign(
            grid(as_lanes(dst), *in_bytes(dst_axes, 0, col)),
            *(grid(as_lanes(src), *in_bytes(src_axes, row, col)) for row in (0, 1)),
            maths=PAIR,
            params=(4 * col,),
        )
        for col in (0, 1)
    ]
