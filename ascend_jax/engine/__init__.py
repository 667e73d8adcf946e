"""Compiles a program into a pure JAX function. docs/architecture.md explains the passes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ascend_jax import compiling
from ascend_jax.arch import Buffer
from ascend_jax.engine.evaluate import Evaluator, Tuning
from ascend_jax.engine.fences import reshaped
from ascend_jax.engine.gradients import differentiable
from ascend_jax.engine.plan import make_plan
from ascend_jax.flow.graph import Input
from ascend_jax.isa.program import Program

# A GPU has memory to spare, and pays dearly for each turn of a loop.
TUNINGS = {"cpu": Tuning(16 << 20, 20, 1 << 17), "gpu": Tuning(128 << 20, 256)}


class Executable(NamedTuple):
    """`run(*inputs)` takes the arrays of the spaces `reads`, in their storage types, and gives those of `writes`."""

    run: Callable[..., list[jax.Array]]
    reads: list[int]
    writes: list[int]


def compile_program(program: Program, tuning: Tuning | None = None) -> Executable:
    tuning = tuning or TUNINGS["cpu" if jax.default_backend() == "cpu" else "gpu"]
    plan = make_plan(program, tuning.large)
    sizes = program.shared_bytes
    evaluator = Evaluator(plan, sizes, tuning)
    shapes = {space: a.shape for space, a in enumerate(program.arrays, Buffer.GM) if 8 <= a.dtype.bitwidth <= 32}

    def evaluate(inputs: Sequence[Any], twins: Sequence[Any] | None) -> tuple[list[jax.Array], Any]:
        outputs, twins = (evaluator.outputs(inputs), None) if twins is None else evaluator.with_twins(inputs, twins)
        return [reshaped(x, shapes.get(space, (x.size,))) for space, x in zip(plan.outputs, outputs)], twins

    inputs = [array for array in plan.arrays if isinstance(array, Input)]
    reads = [space for space, _ in inputs if space >= Buffer.GM]

    def run(*arrays: Any) -> list[jax.Array]:
        given = dict(zip(reads, arrays))
        blank = {space: jnp.zeros(sizes[space] // t.itemsize, t) for space, t in inputs if space not in given}
        return differentiable(evaluate)(*((given | blank)[space] for space, _ in inputs))

    run.__name__ = program.name
    return Executable(compiling.jit(run), reads, list(plan.outputs))
