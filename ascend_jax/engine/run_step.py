"""Runs one step of a plan: builds its operands, and applies its maths to them and to their twins."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ascend_jax import numerics
from ascend_jax.engine.assemble import Start, assemble, lane_width
from ascend_jax.engine.fences import fence
from ascend_jax.engine.gradients import constant_twin, refusal, twin_dtype, twin_of_result
from ascend_jax.engine.steps import Assembly, Step, rows_for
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


def run_step(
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
    makers = [partial(build_operand, o, [next(reads) for _ in o.boxes], keep_bits) for o in step.operands]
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


def build_operand(assembly: Assembly, reads: list[tuple[Held, Start]], keep_bits: bool, differentiate: bool) -> Held:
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
