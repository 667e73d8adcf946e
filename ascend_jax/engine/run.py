"""Runs a plan as one pure JAX function."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ascend_jax import numerics
from ascend_jax.engine.assemble import Start, assemble, fixed, lane_width
from ascend_jax.engine.cascades import whole_rows
from ascend_jax.engine.fences import fence, fenced_steps, read_in_strides, tapped_arrays
from ascend_jax.engine.gradients import constant_twin, refusal, twin_dtype, twin_of_result, twin_of_sum
from ascend_jax.engine.plan import Plan
from ascend_jax.engine.roll import Loop, Reference, read_ahead
from ascend_jax.engine.short_rows import apart_if_sum
from ascend_jax.engine.speculate import Speculation
from ascend_jax.engine.steps import Assembly, Step, boxes_of, rows_for
from ascend_jax.flow.graph import Constant
from ascend_jax.flow.indirect import LOOK_UP, STORE
from ascend_jax.isa.contraction import CONVOLVE, IMG2COL, MATMUL
from ascend_jax.isa.program import POISON
from ascend_jax.layout.moving import seal, unseal
from ascend_jax.numerics.speculation import ROUGH

# For slopes: subnormals are flushed, and no choice downstream hangs on that.
_NEARLY = numerics.Quick(guarded=False, floor=ROUGH)


class Held(NamedTuple):
    """An array of any shape, and under differentiation its twin. A constant is NumPy bytes, and has none."""

    exact: Any
    twin: Any = None


Reads = Iterator[tuple[Held, Start]]  # for each box of a step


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
            held |= _run_loop(plan, loops[id], held, quick, twins is not None)
        elif id in known and twins is None:
            held[id] = Held(known[id])
        elif isinstance(array, Step):
            reads = ((read(box[0], id in through_screen.get(box[0], ())), fixed(box[4])) for box in boxes_of(array))
            held[id] = _run_step(array, reads, modes.get(id), twins is not None, known.get(id), tapped)
            if id in sums and (box := sums[id].boxes[0])[0] in held:
                terms = _operand(sums[id], [(held[box[0]], fixed(box[4]))], True, True).twin
                held[id] = held[id]._replace(twin=twin_of_sum(held[id].exact, terms.reshape(*held[id].exact.shape, -1)))
        else:
            held[id] = Held(np.frombuffer(bytes(array.data), np.uint8)) if isinstance(array, Constant) else next(given)
            if id in strided and held[id].twin is not None:
                held[id] = held[id]._replace(twin=numerics.fenced_backwards(held[id].twin))
        if id in fenced and id not in loops:
            held[id] = Held(fence(held[id].exact))
        id = loops[id].end if id in loops else id + 1
    return Results(held, [read(*witness).exact for witness in speculation.witnesses])


def _run_step(
    step: Step,
    reads: Reads,
    quick: numerics.Quick | None,
    differentiate: bool,
    known: Any = None,
    tapped: Set[int] = frozenset(),
) -> Held:
    compute = step.compute
    # A product's NaN payloads are nobody's business, and XLA folds plain transposes into it.
    keep_bits = not compute or compute.maths not in (MATMUL, CONVOLVE)
    makers = [partial(_operand, o, [next(reads) for _ in o.boxes], keep_bits) for o in step.operands]
    operands = [make(differentiate) for make in makers]
    for at, operand in enumerate(step.operands):
        if any(box[0] in tapped for box in operand.boxes):  # XLA would not vectorise the sum of its padded cotangents
            operands[at] = operands[at]._replace(twin=numerics.fenced_backwards(operands[at].twin))
    if compute is None:
        return operands[0]
    shapes = [operand.shape for operand in step.operands]
    if keep_bits and compute.maths not in (LOOK_UP, STORE, IMG2COL):
        batch = _batch_shape(step, [operand.exact.shape for operand in operands])
        shapes = [batch + item.shape for item in compute.sources]
    exact, twins = zip(
        *(jax.tree.map(lambda x, shape=shape: x.reshape(shape), o) for o, shape in zip(operands, shapes))
    )
    with numerics.speculating(_NEARLY if quick and differentiate else quick):
        result = compute(*exact[:3], lambda: makers[3](False).exact) if compute.maths is STORE else compute(*exact)
    result = result if known is None else known.reshape(result.shape)
    assert (result.dtype, result.nbytes) == (step.dtype, step.nbytes), compute
    return Held(result, twin_of_result(compute, result, exact, twins) if differentiate else None)


def _batch_shape(step: Step, shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    """Axes for the items that keep apart those of the operands, as far as these agree."""
    items = step.operands[0].shape[0]
    cuts = {1, items}
    for shape in sorted(shapes, key=len, reverse=True):
        for outer in itertools.accumulate(shape, operator.mul):
            if all(max(outer, cut) % min(outer, cut) == 0 for cut in cuts) and outer < items:
                cuts.add(outer)
    if len(cuts) == 2 and not step.compute.result.shape:  # type: ignore[union-attr]
        cuts.add(rows_for(items) or 1)
    return tuple(b // a for a, b in itertools.pairwise(sorted(cuts))) or (1,)


def _retyped(x: Any, dtype: np.dtype) -> Any:
    if x.dtype == dtype:
        return x
    xp = np if isinstance(x, np.ndarray) else jnp
    spare = -x.nbytes % dtype.itemsize // x.dtype.itemsize
    bits = x.view(f"uint{8 * x.dtype.itemsize}").ravel()
    return (xp.pad(bits, (0, spare)) if spare else bits).view(f"uint{8 * dtype.itemsize}").view(dtype)


def _operand(assembly: Assembly, reads: list[tuple[Held, Start]], keep_bits: bool, differentiate: bool) -> Held:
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
    exact = _retyped(fence(exact) if assembly.stored else exact, assembly.dtype)
    if not differentiate:
        return Held(exact)
    own = {key: s.twin for key, s in sources.items() if s.twin is not None and s.exact.dtype == lane == assembly.dtype}
    foreign = {key: s.twin for key, s in sources.items() if s.twin is not None and key not in own}
    if not own:
        twin = constant_twin(exact)
        return Held(exact, sum((refusal(other).astype(twin.dtype) for other in foreign.values()), twin))
    # Beside lanes of the right type, those of another are most likely stale bytes in padding, which nothing keeps.
    twins = {key: own[key] if key in own else constant_twin(array) for key, array in retyped.items()}
    for key, other in foreign.items():
        twins[key] += refusal(other, twins[key].shape).astype(twins[key].dtype)
    return Held(exact, build(twins, np.zeros(1, twin_dtype(lane))).reshape(exact.shape))


def _run_loop(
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

    # Under `shard_map` a carry must vary between devices from its first turn, if anything that the loop reads does.
    inputs = [before[id].exact for id in {r.array for r in references} & before.keys()]
    never = reduce(operator.or_, (jnp.zeros_like(x, bool, shape=()) for x in inputs), np.False_)

    def carried(results: Iterable[Held]) -> list[Held]:
        return jax.tree.map(lambda x: jnp.where(never, x, x), [*map(_sealed, results)])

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
            held[id] = _run_step(step, pairs, numerics.Quick() if speculates else None, differentiate)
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
                held = _operand(packed, [(before[array], fixed(packed.boxes[0][4]))], True, True)
                rows[at] = Held(seal(held.exact).reshape(packed.shape), held.twin.reshape(packed.shape))
        operands.append(operand._replace(boxes=tuple(boxes)))
    return step._replace(operands=tuple(operands)), rows


def _start(value: jax.Array | None, values: np.ndarray) -> Start:
    return fixed(int(values[0])) if value is None else Start(value, values)


def _sealed(held: Held) -> Held:
    return jax.tree.map(jnp.ravel, Held(seal(held.exact), held.twin))
