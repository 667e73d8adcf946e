"""On a CPU, keeping float32 subnormals makes arithmetic several times slower, and most data has none.

So a plan first runs with arithmetic that gives NaN wherever a subnormal may matter (`numerics.speculating`). Only if a
NaN reaches an output is that output computed again, exactly.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ascend_jax import numerics
from ascend_jax.engine.assemble import fixed, lane_width
from ascend_jax.engine.plan import Plan
from ascend_jax.engine.roll import boxes_of
from ascend_jax.engine.steps import Step
from ascend_jax.isa.contraction import CONVOLVE, MATMUL

_LEAST_WORK = 2  # float32 operations for each element that has to be searched for NaN

_CUBE_SPEEDUP = 24  # beside this many times more multiplications in products, the gain is not worth the compile time


class Speculation(NamedTuple):
    steps: frozenset[int] = frozenset()
    outputs: frozenset[int] = frozenset()  # which of the plan's outputs, by their order, depend on those steps


def speculate(plan: Plan, least_elements: int) -> Speculation:
    """The steps from which every path to an output keeps a NaN, if they are enough to pay for the search."""
    steps = plan.steps()
    lost: set[int] = set()  # arrays whose NaN may go unseen
    for id, step in reversed(steps.items()):
        compute = step.compute
        keeps = step.dtype.name in ("float16", "bfloat16", "float32") and id not in lost
        keeps = keeps and (compute is None or compute.maths.keeps_nan(*compute.params))
        lost |= set() if keeps else {id}
        for operand in step.operands:
            whole = keeps and lane_width(operand, [fixed(box[4]) for box in operand.boxes]) == operand.dtype.itemsize
            sources = {box[0] for box in operand.boxes}.intersection(steps)
            lost |= {source for source in sources if not whole or steps[source].dtype != operand.dtype}
    work = {id: _float32_operations(step) for id, step in steps.items() if id not in lost}
    chosen = frozenset(id for id, operations in work.items() if operations)
    affected = set(chosen)
    for id, step in steps.items():
        if any(box[0] in affected for box in boxes_of(step)):
            affected.add(id)
    outputs = {index: steps[id] for index, id in enumerate(plan.outputs.values()) if id in affected}
    searched = max((step.nbytes // step.dtype.itemsize for step in outputs.values()), default=0)
    multiplications = sum(map(_cube_multiplications, steps.values()))
    if sum(work.values()) < max(_LEAST_WORK * searched, multiplications // _CUBE_SPEEDUP, least_elements, 1):
        return Speculation()
    return Speculation(chosen, frozenset(outputs))


def _float32_operations(step: Step) -> int:
    if step.compute is None or not step.compute.maths.rounds or step.dtype != np.float32:
        return 0
    return max((operand.nbytes // 4 for operand in step.operands if operand.dtype == np.float32), default=0)


def _cube_multiplications(step: Step) -> int:
    is_product = step.compute and step.compute.maths in (MATMUL, CONVOLVE)
    return step.nbytes // 4 * step.operands[1].shape[1] if is_product else 0


def confirmed(quick: Sequence[jax.Array], which: frozenset[int], exact: Callable[[], Sequence[Any]]) -> list[Any]:
    """Each output has its own fallback, so that one that the caller ignores costs nothing."""

    def confirm(index: int, output: jax.Array) -> jax.Array:
        # Unlike a `cond`, a loop of at most one turn copies nothing, and under `vmap` it is still skipped.
        # The condition must be the bare flag: XLA hoists the work out of a loop that might turn twice.
        def again(state: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
            return False, exact()[index].reshape(output.shape)

        return lax.while_loop(lambda state: state[0], again, (_has_nan(output), output))[1]

    return [confirm(index, output) if index in which else output for index, output in enumerate(quick)]


def _has_nan(x: jax.Array) -> jax.Array:
    """A sum is the quickest search, and XLA's `max` can drop a NaN. Infinities that cancel cost a needless run."""
    if x.dtype != np.float32:
        rows = x.reshape(-1, x.shape[-1] if x.ndim > 1 else math.gcd(x.size, 1024))
        x = numerics.max_along(rows).astype(np.float32)
    return jnp.isnan(x.sum())
