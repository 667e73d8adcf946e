"""The instructions, lines and inputs behind one element of an output."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ascend_jax.arch import Buffer
from ascend_jax.arch.sizes import ceil_div
from ascend_jax.check.provenance import Provenance
from ascend_jax.errors import Location
from ascend_jax.isa.program import Array, Program


class Step(NamedTuple):
    core: int  # `Debugger.run_to` takes these two
    instruction: int
    name: str
    location: Location


@dataclass(frozen=True)
class Explanation:
    """`steps` are in the order in which they run. `inputs` has, for each array, the indices of the elements used."""

    element: str
    steps: list[Step]
    inputs: dict[str, np.ndarray]
    unwritten: Step | None  # the first step that takes in bytes which nothing wrote
    cores: dict[int, str]

    @property
    def locations(self) -> list[Location]:
        return list(dict.fromkeys(step.location for step in self.steps))

    def __str__(self) -> str:
        if not self.steps:
            return f"{self.element} is as the caller gave it: no instruction writes it"
        lines = [f"{self.element} is made by {len(self.steps)} instructions on {', '.join(self.cores.values())}"]
        for (name, location), count in Counter((step.name, step.location) for step in self.steps).items():
            lines.append(f"  {count:>4} x {name:14} {location}: {location.text}")
        for name, indices in self.inputs.items():
            box = (
                str(low) if low == high else f"{low}:{high + 1}" for low, high in zip(indices.min(0), indices.max(0))
            )
            lines.append(f"  from {len(indices)} of {name}[{', '.join(box)}]")
        if self.unwritten:
            lines.append(f"  from unwritten bytes, read by {self.unwritten.name} at {self.unwritten.location}")
        return "\n".join(lines)


def _elements(array: Array, addresses: np.ndarray) -> np.ndarray:
    bits = array.dtype.bitwidth
    flat = np.unique((addresses[:, None] * 8 + np.arange(0, 8, bits)) // bits)
    return np.stack(np.unravel_index(flat, array.shape or (1,)), -1)


def explain(program: Program, array: str, index: int | tuple[int, ...]) -> Explanation:
    """What makes `array[index]`, for the array argument of that name. A lone integer counts in row-major order."""
    names = [spec.name for spec in program.arrays]
    if array not in names:
        raise LookupError(f"{program.name} has no array {array!r}; it has {', '.join(names)}")
    spec = program.arrays[names.index(array)]
    shape = spec.shape if isinstance(index, tuple) else (int(np.prod(spec.shape)),)
    at = np.array(index, np.int64).reshape(-1)
    if len(at) != len(shape) or ((at >= shape) | (at < np.negative(shape))).any():
        raise IndexError(f"index {index} is outside {array}, whose shape is {spec.shape}")
    first_bit = int(np.ravel_multi_index(tuple(at), shape, mode="wrap")) * spec.dtype.bitwidth
    addresses = np.arange(first_bit // 8, ceil_div(first_bit + spec.dtype.bitwidth, 8))
    provenance = Provenance(program, Buffer.GM + names.index(array), addresses)

    def step(core: int, number: int) -> Step:
        instruction = program.cores[core].instructions[number]
        return Step(core, number, instruction.op.name, instruction.location)

    steps, unwritten = [step(*position) for position in provenance.steps], provenance.first_unwritten()
    used = {program.arrays[space - Buffer.GM]: addresses for space, addresses in provenance.inputs().items()}
    return Explanation(
        f"{array}[{', '.join(map(str, at))}]",
        steps,
        {source.name: _elements(source, addresses) for source, addresses in used.items()},
        step(*unwritten.position) if unwritten else None,
        {core: str(program.cores[core]) for core, *_ in steps},
    )
