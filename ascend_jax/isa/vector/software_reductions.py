"""`reduce_sum`, `reduce_max` and `reduce_min`: library routines on the chip, each one instruction here."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from ascend_jax.dtypes import DataType
from ascend_jax.isa.op import Assign, Maths, Op, require_range, temporary
from ascend_jax.isa.program import POISON
from ascend_jax.isa.vector.arithmetic import Exact, saturating
from ascend_jax.isa.vector.elementwise import fold
from ascend_jax.isa.vector.lanes import Lanes, Walk, per_block
from ascend_jax.isa.vector.reductions import REDUCE, first_extreme, index_type, repeats_of
from ascend_jax.isa.vector.support import FLOATS, SIGNED, UNSIGNED, Types
from ascend_jax.layout.access import Access, Operand

_MAX_REPEATS = 2**14

_SUM_IN_ORDER = Maths(lambda x, m: fold(m.add, x[..., 0], x[..., 1:]), lambda x, m: x.sum(-1))


def _element_index(x: Array, kind: str, first_enabled: int, step: int, dtype: DataType) -> Array:
    """Where the extreme of [repeat, lane] lies, when repeats are `step` elements apart."""
    repeat, lane = jnp.divmod(first_extreme(x.reshape(*x.shape[:-2], -1), kind, first_enabled), x.shape[-1])
    return (repeat * step + lane).astype(dtype.numpy)


_ELEMENT_INDEX = Maths(_element_index)


def _walk(lanes: Lanes, src: Operand, stride: int) -> Walk:
    require_range("src_rep_stride", stride, 0, 65535)
    return Walk(lanes, src, max_repeats=_MAX_REPEATS)


def _clobber(scratch: Operand, elements: int) -> Assign:
    lanes = scratch.as_type(index_type(scratch.dtype)).at((elements,))
    poison = int.from_bytes(bytes([POISON]) * scratch.dtype.sizeof())
    return Assign(lanes, lanes.filled(np.zeros(elements, bool), poison))


def _per_repeat(walk: Walk, src: Operand, stride: int, kind: str, exact: Exact) -> tuple[Access, Assign]:
    results = temporary(src.dtype).at((walk.repeats,))
    return results, Assign(results, repeats_of(walk, src, (1, stride), kind), maths=REDUCE[kind], params=(exact,))


def reduce_sum(
    arch: str, dst: Operand, src: Operand, scratch: Operand, lanes: Lanes, stride: int, saturate: bool
) -> Op | None:
    Types(FLOATS).require("reduce_sum", arch, lanes, dst, src, scratch)
    walk, exact = _walk(lanes, src, stride), Exact(dst.dtype, saturating(saturate, dst.dtype))
    if not walk.repeats:
        return None
    sums, first = _per_repeat(walk, src, stride, "sum", exact)
    in_order = arch == "a2" and lanes.count_form
    maths = _SUM_IN_ORDER if in_order and walk.repeats > 1 else REDUCE["sum"]
    assigns = [first] if in_order else [first, Assign(scratch.at((walk.repeats,)), sums)]
    assigns.append(Assign(dst.table(np.asarray(0)), sums, maths=maths, params=(exact,)))
    return walk.op("reduce_sum", assigns, "any", alignment={dst.index: dst.dtype.sizeof()}, fenced=in_order)


def reduce_extreme(
    arch: str,
    dst: Operand,
    src: Operand,
    scratch: Operand,
    kind: str,
    lanes: Lanes,
    stride: int,
    saturate: bool,
    with_index: bool,
) -> Op | None:
    name = f"reduce_{kind}"
    Types(FLOATS, f"{SIGNED} {UNSIGNED}").require(name, arch, lanes, dst, src, scratch)
    walk, exact = _walk(lanes, src, stride), Exact(dst.dtype, saturating(saturate, dst.dtype))
    if not walk.repeats:
        return None
    sources = repeats_of(walk, src, (1, stride), kind)
    extremes, first = _per_repeat(walk, src, stride, kind, exact)
    assigns = [_clobber(scratch, 2 * walk.repeats), first]
    assigns.append(Assign(dst.table(np.asarray(0)), extremes, maths=REDUCE[kind], params=(exact,)))
    if with_index:
        index = dst.as_type(index_type(dst.dtype))
        fields = kind, int(walk.enabled[0].argmax()), stride * per_block(src), index.dtype
        assigns.append(Assign(index.table(np.asarray(1)), sources, maths=_ELEMENT_INDEX, params=fields))
    return walk.op(name, assigns, "any", alignment={dst.index: 2 * dst.dtype.sizeof()}, fenced=with_index)
