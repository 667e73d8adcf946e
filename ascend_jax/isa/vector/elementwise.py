"""The builder behind every element-wise instruction."""

from functools import cache, partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ascend_jax.arch import Buffer
from ascend_jax.dtypes import uint16
from ascend_jax.errors import fault
from ascend_jax.isa.op import Assign, Maths, Op
from ascend_jax.isa.vector.arithmetic import Exact, saturating
from ascend_jax.isa.vector.formulas import FORMULAS, SHIFT_LEFT_KEEPING_SIGN, SHIFT_RIGHT_ROUNDING
from ascend_jax.isa.vector.lanes import Strides, Walk, strides_of
from ascend_jax.isa.vector.support import require_same_type
from ascend_jax.layout.access import Operand

# The instructions whose repeats may read, through src1, what earlier ones wrote.
ACCUMULATING = frozenset({"add", "sub", "mul", "max", "min", "add_relu", "sub_relu"})
_UNROLLED = 8


class Variant(NamedTuple):
    """What sets one call apart from others of its name."""

    name: str
    scalar: int = 0  # the operand that is one element for all lanes, if any
    carried: bool = False  # src1 is the destination, and both stand still
    rounds: bool = False
    keeps_subnormals: bool = False


def elementwise(arch: str, dst: Operand, *rest: Any) -> Op | None:
    """The sources; then a `Variant`, the `Lanes`, the repeat parameters and the saturation flag."""
    *srcs, variant, lanes, params, saturate = rest
    name, formula = variant.name, FORMULAS[variant.name]
    if arch == "a2" and name in ("bitwise_and", "bitwise_or") and lanes.count_form and dst.dtype.name.endswith("int32"):
        require_same_type(name, dst, *srcs)
        dst, *srcs = (operand.as_type(uint16) for operand in (dst, *srcs))
    tensors = [operand for operand in (dst, *srcs) if not 0 < operand.index == variant.scalar]
    formula.types.require(name, arch, lanes, *(tensors[:2] if name.startswith("shift") else tensors))
    walk, strides = Walk(lanes, *tensors), dict(zip(tensors, strides_of(params, len(tensors))))
    if not walk.repeats:
        return None
    require_moving_blocks(name, walk, dst, strides[dst])
    maths = _maths_for(arch, variant, dst)
    flushes = formula.flushes and arch == "a5" and dst.dtype.is_float() and not variant.keeps_subnormals
    exact = Exact(dst.dtype, saturating(saturate, dst.dtype, tensors[1].dtype), flushes)
    alignment = {src.index: src.dtype.sizeof() for src in srcs if src not in strides and src.buffer == Buffer.UB}
    srcs += [dst] * formula.reads_dst
    stands_still = params is not None and params.dst_rep_stride == 0 and walk.repeats > 1
    if stands_still and (variant.carried or formula.reads_dst):
        return walk.op(name, _in_order(walk, dst, srcs, strides, _folded(maths, exact)), "accumulate")
    reads = [walk.each(src, strides[src]) if src in strides else walk.scalar(src) for src in srcs]
    assign = Assign(walk.each(dst, strides[dst]), *reads, maths=maths, params=(exact,))
    widens = formula.reads_dst and dst.dtype is not srcs[0].dtype
    return walk.op(name, [assign], "none" if widens else "exact", alignment=alignment)


def _maths_for(arch: str, variant: Variant, dst: Operand) -> Maths:
    if variant.name == "shift_left" and dst.dtype.is_signed() and arch == "a2":
        return SHIFT_LEFT_KEEPING_SIGN
    return SHIFT_RIGHT_ROUNDING if variant.rounds and dst.dtype.is_signed() else FORMULAS[variant.name].maths


def require_moving_blocks(name: str, walk: Walk, dst: Operand, strides: Strides | None) -> None:
    if strides and strides[0] == 0 and walk.enabled[0, 256 // dst.dtype.bitwidth :].any():
        raise fault("range", f"{name} with a destination block stride of 0 is undefined: its blocks share one address")


def _in_order(
    walk: Walk, dst: Operand, srcs: list[Operand], strides: dict[Operand, Strides | None], maths: Maths
) -> list[Assign]:
    """Repeats that accumulate into one place, which is the last source. An item is a lane with all its repeats."""
    assigns, depths = [], walk.enabled.sum(0)
    for depth in np.unique(depths[depths > 0]):
        repeat, lane = np.arange(depth), np.flatnonzero(depths == depth)
        steps = [
            src.table(*walk.position(src, strides[src], repeat, lane[:, None]))
            if src in strides
            else src.table(0 * repeat, 0 * lane[:, None])
            for src in srcs[:-1]
        ]
        total, start = (
            operand.table(*walk.position(operand, strides[operand], 0, lane)) for operand in (dst, srcs[-1])
        )
        assigns.append(Assign(total, *steps, start, maths=maths))
    return assigns


def fold(step: Any, start: Array, *steps: Array) -> Array:
    """`step(*values, total)` along the last axis of `steps`, in order."""

    def advance(total: Array, values: list[Array]) -> tuple[Array, None]:
        return step(*values, total), None

    length = steps[0].shape[-1]
    return lax.scan(advance, start, [jnp.moveaxis(x, -1, 0) for x in steps], unroll=length <= _UNROLLED)[0]


@cache
def _folded(maths: Maths, exact: Exact) -> Maths:
    def run(step: Any, *arrays: Array) -> Array:
        return fold(lambda *values: step(*values, exact), arrays[-1], *arrays[:-1])

    return Maths(partial(run, maths.exact), partial(run, maths.smooth))
