"""Runs a rolled loop of steps as a scan."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Set
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ascend_jax import numerics
from ascend_jax.engine.assemble import Start, fixed, lane_width
from ascend_jax.engine.fences import reshaped
from ascend_jax.engine.gradients import constant_twin
from ascend_jax.engine.plan import Plan
from ascend_jax.engine.roll import Loop, Reference, read_ahead
from ascend_jax.engine.run_step import Held, build_operand, run_step
from ascend_jax.engine.short_rows import apart_if_sum
from ascend_jax.engine.steps import Step
from ascend_jax.layout.moving import seal, unseal


def run_loop(
    plan: Plan, loop: Loop, before: Mapping[int, Held], quick: Set[int], differentiate: bool
) -> dict[int, Held]:
    """Returns the arrays that later steps read."""
    body: list[Any] = plan.arrays[loop.start : loop.start + loop.period]
    steps = [*map(apart_if_sum, body)]  # a sum's loop would not vectorise a slice that moves with the turn
    ahead: list[dict[int, Held]] = [{} for _ in steps]
    if differentiate:
        steps, ahead = map(list, zip(*(_reading_ahead(*pair, before) for pair in zip(steps, loop.references))))
    references = [reference for step in loop.references for reference in step]
    tables = {r.starts.tobytes(): r.starts.astype(np.int32) for r in references if np.ptp(r.starts)}
    # The carry has, under the ids that they have on the first turn, the results of the latest turns.
    latest = [
        loop.start + place - back * loop.period for place, turns in loop.carried.items() for back in range(1, turns + 1)
    ]
    read_first = {r.array + turn * loop.period for r in references if r.moves for turn in range(loop.turns)[:3]}

    # Flat already: XLA counts a reshape in the body as touching the whole array, and spreads a tiny turn over threads.
    sliced = {r.array for r in references if not r.moves and np.ptp(r.starts)}
    before = {**before, **{id: jax.tree.map(lambda x: x.reshape(-1), before[id]) for id in sliced}}

    def step_of(id: int) -> Step:
        return steps[(id - loop.start) % loop.period]

    def initial(id: int) -> Held:
        if id in read_first:
            return before[id]
        zeros = jnp.zeros(step_of(id).nbytes // step_of(id).dtype.itemsize, step_of(id).dtype)
        return Held(zeros, constant_twin(zeros) if differentiate else None)

    def opened(id: int, sealed: Held) -> Held:
        return Held(unseal(sealed.exact, step_of(id).dtype), sealed.twin)

    inputs = [before[id].exact for id in {r.array for r in references} & before.keys()]

    def carried(results: Iterable[Held]) -> list[Held]:
        return numerics.as_carry([*map(_sealed, results)], inputs)

    def turn(carry: list[Held], given: tuple[list[Any], list[dict[int, Held]]]) -> tuple[list[Held], list[Held]]:
        starts, rows = given
        now = dict(zip(tables, starts))
        held = {id: opened(id, sealed) for id, sealed in zip(latest, carry)}
        for id, (step, reads, row) in enumerate(zip(steps, loop.references, rows), loop.start):
            pairs = (
                (Held(unseal(row[at].exact, before[r.array].exact.dtype), row[at].twin), fixed(0))
                if at in row
                else ((held if r.moves else before)[r.array], _start(now.get(r.starts.tobytes()), r.starts))
                for at, r in enumerate(reads)
            )
            speculates = all(at in quick for at in range(id, loop.end, loop.period))
            held[id] = run_step(step, pairs, numerics.Quick() if speculates else None, differentiate)
            if loop.carried.get(id - loop.start) and step.dtype == np.float32:
                held[id] = held[id]._replace(exact=numerics.staged(numerics.unshared, held[id].exact, held[id].exact))
        stacked = [_sealed(held[loop.start + place]) for place in loop.stacks]
        return carried(held[id + loop.period] for id in latest), stacked

    first = carried(map(initial, latest))
    carry, stacks = lax.scan(turn, first, (list(tables.values()), ahead), length=loop.turns)
    last = {id + loop.period * loop.turns: sealed for id, sealed in zip(latest, carry)}
    after = {id: opened(id, sealed) for id, sealed in last.items() if id >= loop.start}
    return after | {id: opened(loop.start + place, stack) for (place, id), stack in zip(loop.stacks.items(), stacks)}


def _reading_ahead(step: Step, references: list[Reference], before: Mapping[int, Held]) -> tuple[Step, dict[int, Held]]:
    """By box, the sealed rows that it reads on each turn; and the step that reads those.

    Backwards, a slice taken inside the loop would cost a pass over its whole array on every turn.
    """
    rows, operands, numbered = {}, [], enumerate(references)
    for operand in step.operands:
        boxes = list(operand.boxes)
        own = list(itertools.islice(numbered, len(boxes)))
        whole_lanes = lane_width(operand, [Start(None, r.starts) for _, r in own]) == operand.dtype.itemsize
        for index, (at, (array, moves, starts)) in enumerate(own):
            if whole_lanes and not moves and np.ptp(starts) and before[array].exact.dtype == operand.dtype:
                packed, boxes[index] = read_ahead(boxes[index], starts, operand.dtype)
                held = build_operand(packed, [(before[array], fixed(packed.boxes[0][4]))], True, True)
                rows[at] = Held(seal(held.exact).reshape(packed.shape), held.twin.reshape(packed.shape))
        operands.append(operand._replace(boxes=tuple(boxes)))
    return step._replace(operands=tuple(operands)), rows


def _start(value: jax.Array | None, values: np.ndarray) -> Start:
    return fixed(int(values[0])) if value is None else Start(value, values)


def _sealed(held: Held) -> Held:
    return jax.tree.map(jnp.ravel, Held(reshaped(seal(held.exact), (held.exact.size,)), held.twin))
