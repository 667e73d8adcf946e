"""Runs kernel code on the bare machine."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp

from ascend_jax.arch import Buffer, Unit, target
from ascend_jax.arrays import unwrap
from ascend_jax.bits import from_bytes
from ascend_jax.errors import Finding, KernelError, Location
from ascend_jax.flow.oracle import Oracle
from ascend_jax.isa.program import POISON, Core, Program, describe
from ascend_jax.isa.vector.overlap import illegal_overlap
from ascend_jax.lang.after_run import after_run
from ascend_jax.lang.options import Options
from ascend_jax.lang.tracing import KernelType, Trace
from ascend_jax.machine import CoreState, shared_memories


def execute(fn: Callable[..., Any], state: CoreState, *arrays: Any) -> tuple[CoreState, tuple[Any, ...]]:
    """Runs `fn(*addresses)` on one core that has both units, in program order, so flags are not needed.

    It is a pure function of `state` and `arrays`, and returns them as they are afterwards.
    """
    if not isinstance(state, CoreState):
        raise TypeError(f"execute takes a function, a CoreState and arrays; the second is {type(state).__name__}")
    values = [unwrap(array) for array in arrays]
    program = Program(
        getattr(fn, "__name__", "kernel"),
        state.chip,
        tuple(describe(f"#{index}", array) for index, array in enumerate(values)),
        cores=[Core(Unit.VECTOR, 0, registers=state.registers)],
    )
    (core,) = program.cores
    trace = Trace(program, values, KernelType.AIV_ONLY, False, Options.max_instructions)
    trace.oracle = Oracle(program, values, state)
    with target(state.chip):
        trace.run(lambda trace: fn(*map(trace.address, range(len(values)))), core, None)
    if errors := [finding for finding in trace.finish().findings if finding.severity == "error"]:
        raise KernelError(errors)
    for op, places, site in core.instructions:
        if "overlap" in op.facts and (problem := illegal_overlap(op, places)):
            raise KernelError(
                [Finding("race", "error", f"{problem}. Mend: write to a separate tensor", (Location.of(site),))]
            )

    kept = state.scalars.size
    state = replace(
        state, scalars=jnp.pad(state.scalars, (0, max(core.scalar_bytes - kept, 0)), constant_values=POISON)
    )
    shared = shared_memories(program, values)
    for instruction in core.instructions:
        state, shared = state.step(instruction, shared)
    after_run(program, shared[Buffer.OFFSETS], shared[Buffer.LOG])
    results = tuple(
        from_bytes(shared[space], array.dtype).reshape(array.shape)
        for space, array in enumerate(program.arrays[: len(values)], Buffer.GM)
    )
    return replace(state, scalars=state.scalars[:kept], registers=core.registers), results
