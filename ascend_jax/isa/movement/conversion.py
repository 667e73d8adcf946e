"""Element-wise changes of type on the way between buffers."""

import jax

from ascend_jax import numerics
from ascend_jax.dtypes import DataType, hifloat8
from ascend_jax.isa.op import Assign, Maths
from ascend_jax.layout.access import Access


def convert(x: jax.Array, src: DataType, dst: DataType, saturate: bool = False) -> jax.Array:
    """Rounds to nearest: ties to even, or away from zero for hifloat8."""
    return numerics.cast(x, src, dst, "ROUND" if dst is hifloat8 else "NONE", saturate)


def unchanged(x: jax.Array, *params: object) -> jax.Array:
    return x


CONVERT = Maths(convert, unchanged)


def converted(dst: Access, src: Access, saturate: bool = False) -> Assign:
    return Assign(dst, src, maths=CONVERT, params=(src.operand.dtype, dst.operand.dtype, saturate))
