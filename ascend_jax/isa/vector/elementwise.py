"""The builder behind every element-wise instruction."""

from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ascend_jax import numerics
from ascend_jax.dtypes import uint16
from ascend_jax.isa.op import Assign, Maths, Op, temporary
from ascend_jax.isa.scalar import WIDE
from ascend_jax.isa.vector.arithmetic import Exact, arithmetic_for, widened
from ascend_jax.isa.vector.formulas import FORMULAS, SHIFT_RIGHT_ROUNDING
from ascend_jax.isa.vector.lanes import Lanes, Strides, Walk, strides_of
from ascend_jax.isa.vector.support import FLOATS, SIGNED, Types, require_same_type, require_type
from ascend_jax.layout.access import Operand

# The instructions whose repeats may read, through src1, what earlier ones wrote.
ACCUMULATING = frozenset({"add", "sub", "mul", "max", "min", "add_relu", "sub_relu"})
_UNROLLED_ON_CPU = 8
_UNROLLED_ON_GPU = 32  # where each turn of a loop is a launch


class Variant(NamedTuple):
    """What sets one call apart from others of its name."""

    name: str
    scalar: int = 0  # the operand that is one element for all lanes, if any
    carried: bool = False  # src1 is the destination, and both stand still
    rounds: bool = False
    keeps_subnormals: bool = False


def elementwise(arch: str, dst: Operand, *rest: Any) -> Op | None:
    """The sources; then a `Variant`, the `Lanes`, the repeat parameters, and the float and integer saturation flags."""
    *srcs, variant, lanes, params, saturate, saturate_integers = rest
    name, formula = variant.name, FORMULAS[variant.name]
    if arch == "a2" and name in ("bitwise_and", "bitwise_or") and lanes.count_form and dst.dtype.name.endswith("int32"):
        require_same_type(name, dst, *srcs)
        dst, *srcs = (operand.as_type(uint16) for operand in (dst, *srcs))
    tensors = [dst, *(src for src in srcs if src.index != variant.scalar)]
    if name.startswith("shift") and not variant.scalar:
        require_type(name, "shifts", srcs[1], f"int{dst.dtype.bitwidth}")
    formula.types.require(name, arch, lanes, *(tensors[:2] if name.startswith("shift") else tensors))
    walk, strides = Walk(lanes, *tensors), dict(zip(tensors, strides_of(params, len(tensors))))
    if not walk.repeats:
        return None
    source, results = tensors[1].dtype, walk.results(name, dst, strides[dst])
    maths = SHIFT_RIGHT_ROUNDING if variant.rounds and dst.dtype.name in SIGNED.split() else formula.maths
    flush = formula.flushes and arch == "a5" and not variant.keeps_subnormals
    exact = arithmetic_for(dst.dtype, source, saturate, saturate_integers, flush)
    alignment = {src.index: src.dtype.sizeof() for src in srcs if src not in strides}
    srcs += [dst] * formula.reads_dst
    if params and params.dst_rep_stride == 0 and walk.repeats > 1 and (variant.carried or formula.reads_dst):
        assigns = _in_order(walk, dst, srcs, strides, _folded(maths, exact))
        promised = dst.dtype.name in f"{FLOATS} int32".split()
        warning = (
            "" if promised else f"the chip promises accumulation only for float16, float32 and int32, not {dst.dtype}"
        )
        return walk.op(name, assigns, "accumulate", alignment=alignment, warning=warning)
    reads = [walk.each(src, strides[src]) if src in strides else walk.scalar(src) for src in srcs]
    overlap = "none" if formula.reads_dst and dst.dtype is not source else overlap_rule(dst, tensors[1])
    op = walk.op(name, [Assign(results, *reads, maths=maths, params=(exact,))], overlap, alignment=alignment)
    enabled = np.flatnonzero(walk.enabled[0])
    if (
        enabled[-1] - enabled[0] < len(enabled)
        or 8 * len(enabled) < walk.width
        or 64 in (d.dtype.bitwidth for d in tensors)
    ):
        return op
    # Under a mask with holes it is quicker to compute all lanes and keep some than to gather those.
    everything, repeat = temporary(dst.dtype), np.arange(walk.repeats)[:, None]
    grids = [walk.grid(src, strides[src]) if src in strides else src.at(walk.enabled.shape, (0, 0)) for src in srcs]
    assigns = [
        Assign(everything.at(walk.enabled.shape), *grids, maths=maths, params=(exact,)),
        Assign(results, everything.table(repeat * walk.width, enabled[None])),
    ]
    return replace(op, assigns=assigns, true_reads=reads)


def overlap_rule(dst: Operand, src: Operand) -> str:
    """A narrower result may overwrite its source as it goes."""
    return "ahead" if dst.dtype.bitwidth < src.dtype.bitwidth else "exact"


def _high_word(a: Array, b: Array) -> Array:
    return numerics.from_bits(WIDE["mul"].exact(widened(a), widened(b))[..., 1], a.dtype)


_LOW_WORD, _HIGH_WORD = Maths(numerics.mul), Maths(_high_word)


def long_multiply(arch: str, low: Operand, high: Operand, a: Operand, b: Operand, lanes: Lanes) -> Op | None:
    Types("", "int32 uint32").require("mull", arch, lanes, low, high, a, b)
    walk = Walk(lanes, a)
    if not walk.repeats:
        return None
    factors = walk.each(a), walk.each(b)
    halves = ((low, _LOW_WORD), (high, _HIGH_WORD))
    return walk.op("mull", [Assign(walk.each(dst), *factors, maths=maths) for dst, maths in halves])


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

    start = numerics.as_carry(start, steps)
    return lax.scan(advance, start, [jnp.moveaxis(x, -1, 0) for x in steps], unroll=_unroll(steps[0]))[0]


def _fold_repeats(step: Any, start: Array, *steps: Array) -> Array:
    """`fold` for [..., lane, repeat], read as it lies in memory. Its gradient would take quadratic time."""
    repeats = [x.swapaxes(-1, -2) for x in steps]

    def advance(at: Array, total: Array) -> Array:
        return step(*(lax.dynamic_index_in_dim(x, at, -2, False, allow_negative_indices=False) for x in repeats), total)

    return lax.fori_loop(0, steps[0].shape[-1], advance, numerics.as_carry(start, steps), unroll=_unroll(steps[0]))


def _unroll(steps: Array) -> int:
    return steps.shape[-1] <= _UNROLLED_ON_CPU if jax.default_backend() == "cpu" else _UNROLLED_ON_GPU


@cache
def _folded(maths: Maths, exact: Exact) -> Maths:
    def run(loop: Any, step: Any, *arrays: Array) -> Array:
        return loop(lambda *values: step(*values, exact), arrays[-1], *arrays[:-1])

    return Maths(
        partial(run, _fold_repeats, maths.exact),
        partial(run, fold, maths.smooth),
        keeps_nan=lambda: maths.keeps_nan(exact),
        rounds=maths.rounds,
    )
