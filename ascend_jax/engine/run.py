"""Runs a plan as one pure JAX function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ascend_jax import numerics
from ascend_jax.engine.assemble import fixed
from ascend_jax.engine.cascades import whole_rows
from ascend_jax.engine.fences import fence, fenced_steps, read_in_strides, tapped_arrays
from ascend_jax.engine.gradients import twin_of_sum
from ascend_jax.engine.plan import Plan
from ascend_jax.engine.roll import Loop
from ascend_jax.engine.run_loop import run_loop
from ascend_jax.engine.run_step import Held, build_operand, run_step
from ascend_jax.engine.speculate import Speculation
from ascend_jax.engine.steps import Step, boxes_of
from ascend_jax.flow.graph import Constant


class Results(NamedTuple):
    held: dict[int, Held]
    witnesses: list[Any]


def run_plan(
    plan: Plan,
    loops: Mapping[int, Loop],
    speculation: Speculation,
    inputs: Sequence[Any],
    kept: Set[int] = frozenset(),
    twins: Sequence[Any] | None = None,
    known: Mapping[int, Any] = {},
) -> Results:
    """Takes the plan's inputs in their order.

    Steps in `kept` are stored whole, and those in `known` have that result. With twins, any other that speculates is
    only nearly right.
    """
    given = iter(map(Held, inputs, twins or [None] * len(inputs)))
    strided, tapped = (read_in_strides(plan), tapped_arrays(plan)) if twins else (set(), set())
    sums = whole_rows(plan.arrays, "sum") if twins else {}
    held: dict[int, Held] = {}
    modes, screens, through_screen = speculation.guards
    quick = modes.keys()
    fenced = fenced_steps(plan, quick, kept) if twins is None else set()

    @cache
    def read(id: int, screened: bool) -> Held:
        return Held(numerics.screened(held[id].exact, *screens[id])) if screened and twins is None else held[id]

    id = 0
    while id < len(plan.arrays):
        array = plan.arrays[id]
        if id in loops:
            held |= run_loop(plan, loops[id], held, quick, twins is not None)
        elif id in known and twins is None:
            held[id] = Held(known[id])
        elif isinstance(array, Step):
            reads = ((read(box[0], id in through_screen.get(box[0], ())), fixed(box[4])) for box in boxes_of(array))
            held[id] = run_step(array, reads, modes.get(id), twins is not None, known.get(id), tapped)
            if id in sums and (box := sums[id].boxes[0])[0] in held:
                terms = build_operand(sums[id], [(held[box[0]], fixed(box[4]))], True, True).twin
                held[id] = held[id]._replace(twin=twin_of_sum(held[id].exact, terms.reshape(*held[id].exact.shape, -1)))
        else:
            held[id] = Held(np.frombuffer(bytes(array.data), np.uint8)) if isinstance(array, Constant) else next(given)
            # Its cotangents are padded and added, which is slow if XLA fuses that into the caller's transpose.
            if id in strided and held[id].twin is not None:
                held[id] = held[id]._replace(twin=numerics.fenced_backwards(held[id].twin))
        if id in fenced and id not in loops:
            held[id] = Held(fence(held[id].exact))
        id = loops[id].end if id in loops else id + 1
    return Results(held, [read(*witness).exact for witness in speculation.witnesses])
