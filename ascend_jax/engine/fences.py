"""Chooses the arrays that XLA must write to memory, rather than fuse into their readers."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Set

import jax

from ascend_jax import numerics
from ascend_jax.engine.assemble import is_broadcast
from ascend_jax.engine.boxes import Box, volume
from ascend_jax.engine.plan import Plan
from ascend_jax.engine.steps import boxes_of
from ascend_jax.flow.graph import Constant, Input
from ascend_jax.flow.indirect import LOOK_UP
from ascend_jax.isa.contraction import IMG2COL
from ascend_jax.layout.moving import seal, unseal
from ascend_jax.numerics.exponential import LEAST_REDONE

_LONGEST_CHAIN = 16
_LONGEST_BEFORE_EXP = 3


def fence(x: jax.Array) -> jax.Array:
    """Staged, so that under `vmap` it goes by the size of the whole batch."""
    sealed = seal(x)
    return unseal(numerics.staged(numerics.fenced, sealed, sealed), x.dtype)


def fence_input(x: jax.Array) -> jax.Array:
    """Costs nothing if `x` is in memory already."""
    return numerics.staged(_fenced_as_rows, x, x)


def _fenced_as_rows(x: jax.Array) -> jax.Array:
    """Before a reshape, XLA makes the caller's transpose in one pass, and otherwise in two."""
    return numerics.fenced(x.reshape(-1, *x.shape[-1:])).reshape(x.shape)


def reshaped(x: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Unfenced, XLA would loop over the new shape, and divide to find its way in the old."""
    old, new = ([extent for extent in extents if extent > 1] for extents in (x.shape, shape))
    return (fence(x) if len(old) > 1 and old != new else x).reshape(shape)


def fenced_steps(plan: Plan, quick: Set[int], kept: Set[int]) -> set[int]:
    stored = _pasted(plan) | _strided_look_ups(plan) | _shared_roundings(plan, quick) | (quick & kept)
    return stored | _long_chains(plan, quick, stored)


def read_in_strides(plan: Plan) -> set[int]:
    """By element-wise steps."""
    return {box[0] for box in _elementwise_reads(plan) if len(box[2]) > 1}


def tapped_arrays(plan: Plan) -> set[int]:
    """Those of which element-wise steps read the same run at several offsets, as a stencil does."""
    starts = defaultdict(set)
    for array, _, modes, _, start in _elementwise_reads(plan):
        starts[array, modes].add(start)
    gaps = ((*key, b - a) for key, own in starts.items() for a, b in itertools.pairwise(sorted(own)))
    return {array for array, modes, gap in gaps if modes and gap < modes[-1][0]}


def _elementwise_reads(plan: Plan) -> list[Box]:
    return [
        box for step in plan.steps().values() if step.compute and step.compute.is_elementwise for box in boxes_of(step)
    ]


def reread_inputs(plan: Plan) -> list[bool]:
    """XLA would redo the caller's transpose for each read, and not vectorise a reduction that it is fused into."""
    reads = Counter(box[0] for box in _elementwise_reads(plan))
    for id, step in reversed(plan.steps().items()):
        form = step.compute.maths.form if step.compute else ""
        if form in ("sum", "extreme") or (form == "convert" and reads[id] > 1):
            reads.update(2 * [box[0] for box in boxes_of(step)])
    return [reads[id] > 1 for id, array in enumerate(plan.arrays) if isinstance(array, Input)]


def _pasted(plan: Plan) -> set[int]:
    """The results that later steps paste together or gather from, for the most part; and those of img2col."""
    read: Counter[int] = Counter()
    steps = plan.steps()
    for operand in (operand for step in steps.values() for operand in step.operands):
        data = [box for box in operand.boxes if box[0] < 0 or not isinstance(plan.arrays[box[0]], Constant)]
        for box in data if operand._replace(boxes=tuple(data)).untidy else ():
            read[box[0]] += volume(box)
    gathered = {id for id, step in steps.items() if step.compute and step.compute.maths is IMG2COL}
    return gathered | {id for id, nbytes in read.items() if id in steps and 2 * nbytes >= steps[id].nbytes}


def _strided_look_ups(plan: Plan) -> set[int]:
    """Looked-up rows, or work on them, that is read in strides. Fused, it would divide to find each element's row."""
    strided, fused = read_in_strides(plan), set[int]()
    for id, step in plan.steps().items():
        follows = any(box[0] in fused and box[0] not in strided for box in boxes_of(step))
        if step.compute and (step.compute.maths is LOOK_UP or (follows and step.compute.is_elementwise)):
            fused.add(id)
    return fused & strided


def _shared_roundings(plan: Plan, quick: Set[int]) -> set[int]:
    """Rounded results with several readers. XLA would keep their intermediate arrays, and redo the rest for each.

    A quick one is better redone, unless that means looking rows up again. So is a large `exp`, but only once.
    """
    steps = plan.steps()
    sources = {id: {box[0] for box in boxes_of(step)} for id, step in steps.items()}
    readers = Counter(source for own in sources.values() for source in own)
    computes = {id: step.compute.maths for id, step in steps.items() if step.compute}
    looked_up = {id for id, maths in computes.items() if maths is LOOK_UP}
    rounded = (id for id, maths in computes.items() if maths.rounds and steps[id].dtype.kind not in "iu")
    shared = (id for id in rounded if readers[id] > 1)
    exps = (id for id, maths in computes.items() if maths.form == "exp")
    costly = {id for id in exps if readers[id] > 2 or steps[id].nbytes < 4 * LEAST_REDONE}
    return {id for id in shared if id not in quick or id in costly or sources[id] & looked_up}


def _long_chains(plan: Plan, quick: Set[int], stored: Set[int]) -> set[int]:
    """A core overlaps few turns of a long loop and so waits on each operation. Two loops take less time than one."""
    lengths: dict[int, int] = {}
    cuts = set()
    for id, step in plan.steps().items():
        if id in quick and step.compute and step.compute.is_elementwise:
            most = _LONGEST_BEFORE_EXP if step.compute.maths.form == "exp" else _LONGEST_CHAIN
            sources = {box[0] for operand in step.operands if not is_broadcast(operand) for box in operand.boxes}
            cuts |= {source for source in sources if lengths.get(source, 0) > most}
            if id not in stored:
                lengths[id] = 1 + max((lengths.get(source, 0) for source in sources - cuts), default=0)
    return cuts
