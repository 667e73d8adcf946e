"""Runs a plan as one pure JAX function."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ascend_jax.engine.assemble import Start, assemble, fixed, lane_width
from ascend_jax.engine.gradients import constant_twin, refusal, twin_dtype, twin_of_result
from ascend_jax.engine.plan import Plan
from ascend_jax.engine.roll import Loop, boxes_of
from ascend_jax.engine.steps import Assembly, Step
from ascend_jax.flow.graph import Constant
from ascend_jax.isa.contraction import CONVOLVE, MATMUL
from ascend_jax.isa.program import POISON
from ascend_jax.layout.moving import seal, unseal


class Held(NamedTuple):
    """A flat array, and under differentiation its twin. A constant is NumPy bytes, and has none."""

    exact: Any
    twin: Any = None


Reads = Iterator[tuple[Held, Start]]  # for each box of a step


def run_plan(
    plan: Plan, loops: Mapping[int, Loop], inputs: Sequence[Any], twins: Sequence[Any] | None
) -> tuple[list[Any], list[Any]]:
    """Takes the plan's inputs in their order, flat, and gives its outputs and their twins likewise."""
    given = iter(map(Held, inputs, twins or [None] * len(inputs)))
    held: dict[int, Held] = {}
    id = 0
    while id < len(plan.arrays):
        array = plan.arrays[id]
        if id in loops:
            held |= _run_loop(plan, loops[id], held, twins is not None)
        elif isinstance(array, Step):
            held[id] = _run_step(array, ((held[box[0]], fixed(box[4])) for box in boxes_of(array)), twins is not None)
        else:
            held[id] = Held(np.frombuffer(bytes(array.data), np.uint8)) if isinstance(array, Constant) else next(given)
        id = loops[id].end if id in loops else id + 1
    return [held[id].exact for id in plan.outputs.values()], [held[id].twin for id in plan.outputs.values()]


def _run_step(step: Step, reads: Reads, differentiate: bool) -> Held:
    # A product's NaN payloads are nobody's business, and XLA folds plain transposes into it.
    keep_bits = not step.compute or step.compute.maths not in (MATMUL, CONVOLVE)
    operands = [_operand(o, [next(reads) for _ in o.boxes], keep_bits, differentiate) for o in step.operands]
    if step.compute is None:
        return operands[0][0]
    exact, twins = zip(*(operand for operand, _ in operands))
    result = step.compute(*exact).reshape(-1)
    assert (result.dtype, result.nbytes) == (step.dtype, step.nbytes), step.compute
    if not differentiate:
        return Held(result)
    twin = twin_of_result(step, result, exact, twins)
    if step.compute.maths.smooth is None:  # it may be arithmetic on a float's bits, whose gradient is not zero
        selectors = step.compute.maths.selectors
        twin += sum(refused for index, (_, refused) in enumerate(operands) if index not in selectors)
    return Held(result, twin.astype(twin_dtype(step.dtype)))


def _retyped(x: Any, dtype: np.dtype) -> Any:
    if x.dtype == dtype:
        return x
    xp = np if isinstance(x, np.ndarray) else jnp
    spare = -x.nbytes % dtype.itemsize // x.dtype.itemsize
    bits = x.view(f"uint{8 * x.dtype.itemsize}")
    return (xp.pad(bits, (0, spare)) if spare else bits).view(f"uint{8 * dtype.itemsize}").view(dtype)


def _operand(
    assembly: Assembly, reads: list[tuple[Held, Start]], keep_bits: bool, differentiate: bool
) -> tuple[Held, Any]:
    """The assembled operand; and a zero that refuses the gradient of any source whose bits it reinterprets."""
    starts = [start for _, start in reads]
    width = lane_width(assembly, starts)
    lane = assembly.dtype if width == assembly.dtype.itemsize else np.dtype(f"uint{8 * width}")
    sources = {id(source.exact): source for source, _ in reads}
    retyped = {key: _retyped(source.exact, lane) for key, source in sources.items()}
    poison = np.full(width, POISON, np.uint8).view(lane)

    def build(arrays: Mapping[int, Any], poison: Any) -> jax.Array:
        return assemble(assembly, [arrays[id(source.exact)] for source, _ in reads], starts, width, poison[0])

    if keep_bits:
        exact = unseal(build({key: seal(array) for key, array in retyped.items()}, seal(poison)), lane)
    else:
        exact = build(retyped, poison)
    exact = _retyped(exact, assembly.dtype).reshape(assembly.shape)
    if not differentiate:
        return Held(exact), 0
    own = {key: s.twin for key, s in sources.items() if s.twin is not None and s.exact.dtype == lane == assembly.dtype}
    refused = sum(refusal(s.twin) for key, s in sources.items() if s.twin is not None and key not in own)
    if own:
        twins = {key: own[key] if key in own else constant_twin(array) for key, array in retyped.items()}
        twin = build(twins, np.zeros(1, twin_dtype(lane))).reshape(assembly.shape)
    else:
        twin = constant_twin(exact)
    return Held(exact, twin if isinstance(refused, int) else twin + refused.astype(twin.dtype)), refused


def _run_loop(plan: Plan, loop: Loop, before: Mapping[int, Held], differentiate: bool) -> dict[int, Held]:
    """Returns the arrays that later steps read."""
    steps: list[Any] = plan.arrays[loop.start : loop.start + loop.period]
    references = [reference for step in loop.references for reference in step]
    tables = {r.starts.tobytes(): r.starts.astype(np.int32) for r in references if np.ptp(r.starts)}
    # The carry has, under the ids that they have on the first turn, the results of the latest turns.
    latest = [
        loop.start + place - back * loop.period for place, turns in loop.carried.items() for back in range(1, turns + 1)
    ]
    read_first = {r.array + turn * loop.period for r in references if r.moves for turn in range(loop.turns)[:3]}

    def step_of(id: int) -> Step:
        return steps[(id - loop.start) % loop.period]

    def initial(id: int) -> Held:
        if id in read_first:
            return before[id]
        zeros = jnp.zeros(step_of(id).nbytes // step_of(id).dtype.itemsize, step_of(id).dtype)
        return Held(zeros, constant_twin(zeros) if differentiate else None)

    def opened(id: int, sealed: Held) -> Held:
        return Held(unseal(sealed.exact.reshape(-1), step_of(id).dtype), jax.tree.map(jnp.ravel, sealed.twin))

    def turn(carry: list[Held], starts: list[jax.Array]) -> tuple[list[Held], list[Held]]:
        now = dict(zip(tables, starts))
        held = {id: opened(id, sealed) for id, sealed in zip(latest, carry)}
        for id, (step, reads) in enumerate(zip(steps, loop.references), loop.start):
            pairs = (
                ((held if r.moves else before)[r.array], _start(now.get(r.starts.tobytes()), r.starts)) for r in reads
            )
            held[id] = _run_step(step, pairs, differentiate)
        stacked = [_sealed(held[loop.start + place]) for place in loop.stacks]
        return [_sealed(held[id + loop.period]) for id in latest], stacked

    carry, stacks = lax.scan(turn, [_sealed(initial(id)) for id in latest], list(tables.values()), length=loop.turns)
    after = {id + loop.period * loop.turns: opened(id, sealed) for id, sealed in zip(latest, carry)}
    return after | {id: opened(loop.start + place, stack) for (place, id), stack in zip(loop.stacks.items(), stacks)}


def _start(value: jax.Array | None, values: np.ndarray) -> Start:
    return fixed(int(values[0])) if value is None else Start(value, values)


def _sealed(held: Held) -> Held:
    return Held(seal(held.exact), held.twin)
