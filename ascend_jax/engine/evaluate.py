"""Puts the runs of a plan together: the quick one, the exact one that backs it, and the one for gradients."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence, Set
from functools import partial
from typing import Any, NamedTuple

import jax

from ascend_jax.engine.fences import fence, fence_input, reread_inputs
from ascend_jax.engine.plan import Plan
from ascend_jax.engine.roll import Roller
from ascend_jax.engine.run import run_plan
from ascend_jax.engine.speculate import (
    Arrays,
    Choice,
    Speculation,
    choose_steps,
    confirmed,
    costly_steps,
    settled_steps,
    speculate,
)

_Run = Callable[..., Arrays]


class Tuning(NamedTuple):
    large: int  # bytes above which a step runs in parts
    least_saving: int  # steps that a scan must spare the compiler
    speculate_from: float = math.inf  # float32 operations that make it worth compiling a plan twice


class Evaluator:
    def __init__(self, plan: Plan, input_bytes: Mapping[int, int], tuning: Tuning) -> None:
        self._plan, self._outputs = plan, list(plan.outputs.values())
        quick, self._affected, operations = choose_steps(plan) if tuning.speculate_from < math.inf else Choice()
        self._least_batch = tuning.speculate_from / operations if quick else 0
        self._loops = Roller(plan, tuning.least_saving, tuning.large).loops()
        self._speculation = speculate(plan, quick, self._loops.values(), input_bytes)
        self._settled = settled_steps(plan, self._affected, self._loops.values())
        self._reread = reread_inputs(plan)
        self._exactly = jax.jit(self._run_exactly, static_argnums=2)

    def outputs(self, inputs: Sequence[Any]) -> list[jax.Array]:
        arrays = self._confirmed(inputs)
        return [arrays[id] for id in self._outputs]

    def with_twins(self, inputs: Sequence[Any], twins: Sequence[Any]) -> tuple[list[jax.Array], list[jax.Array]]:
        known = self._confirmed(inputs, costly_steps(self._plan, self._loops.values())) if self._affected else {}
        held = run_plan(self._plan, self._loops, self._speculation, inputs, twins=twins, known=known).held
        return [known.get(id, held[id].exact) for id in self._outputs], [held[id].twin for id in self._outputs]

    def _run_exactly(self, inputs: Sequence[Any], known: Arrays, ids: tuple[int, ...]) -> Arrays:
        held = run_plan(self._plan, self._loops, Speculation(), inputs, known=known).held
        return {id: held[id].exact for id in ids}

    def _confirmed(self, inputs: Sequence[Any], kept: Set[int] = frozenset()) -> Arrays:
        """The outputs and the steps in `kept`."""
        inputs = [fence_input(x) if reread else x for x, reread in zip(inputs, self._reread)]
        if self._least_batch <= 1:
            return self._speculated(inputs, kept)

        def exactly(*inputs: Any) -> Arrays:
            return self._exactly(inputs, {}, (*self._outputs, *sorted(kept)))

        def quickly(*inputs: Any) -> Arrays:
            shapes = jax.eval_shape(exactly, *inputs)
            return {id: x.reshape(shapes[id].shape) for id, x in self._speculated(inputs, kept).items()}

        return self._by_batch(exactly, quickly, 1)(*inputs)

    def _by_batch(self, exactly: _Run, quickly: _Run, batch: int) -> _Run:
        """A plan that is too small to gain from speculating starts to, once `vmap` has made it large enough."""
        if batch >= self._least_batch:
            return quickly
        run = jax.custom_batching.custom_vmap(exactly)

        @run.def_vmap
        def batched(size: int, mapped: Sequence[bool], *inputs: Any) -> tuple[Arrays, dict[int, bool]]:
            axes = [0 if own else None for own in mapped]
            arrays = self._by_batch(jax.vmap(exactly, axes), jax.vmap(quickly, axes), batch * size)(*inputs)
            return arrays, dict.fromkeys(arrays, True)

        return run

    def _speculated(self, inputs: Sequence[Any], kept: Set[int]) -> Arrays:
        """Without `kept`, each output has its own fallback, so that one that the caller ignores costs nothing."""
        held, witnesses = run_plan(self._plan, self._loops, self._speculation, inputs, kept)
        arrays = {id: held[id].exact for id in (*self._outputs, *sorted(kept))}
        doubtful = tuple(id for id in arrays if id in self._affected)
        if not witnesses:  # XLA would compute an output once to search it, and again to store it
            arrays |= {id: fence(arrays[id]) for id in doubtful if id in self._outputs}
        exactly = partial(self._exactly, inputs, {id: held[id].exact for id in self._settled}, doubtful)
        for ids in [doubtful] if kept else [(id,) for id in doubtful]:
            searched = witnesses or [arrays[id] for id in ids if id in self._outputs]
            arrays |= confirmed({id: arrays[id] for id in ids}, searched, exactly)
        return arrays
