"""Runs a program on `CoreState`s, one instruction at a time."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ascend_jax.arch import Buffer
from ascend_jax.arrays import unwrap
from ascend_jax.bits import from_bytes
from ascend_jax.debug.tensors import lanes
from ascend_jax.flow.order import Position, order
from ascend_jax.isa.program import Core, Instruction, Program, describe
from ascend_jax.machine import CoreState, shared_memories


class Debugger:
    """Stands before the first instruction of a program, given its arrays in order or by name. They are not changed.

    >>> debugger = asc.debug.Debugger(kernel[8].trace(x, y), x, y).run_to(line=21, core=3, hit=2)
    >>> debugger.state.read(tensor), debugger.operands()

    A program with faults runs too, in one of the orders that the chip could take.
    """

    def __init__(self, program: Program, *arrays: Any, **named: Any) -> None:
        self.program = program
        self._shared = shared_memories(program, _in_order(program, arrays, named))
        self._states: dict[int, CoreState] = {}
        self._order = [(core, index) for core, start, stop in order(program).runs for index in range(start, stop)]
        self._done = 0

    @property
    def finished(self) -> bool:
        return self._done == len(self._order)

    @property
    def position(self) -> Position:
        """The next instruction: its core's index in `program.cores`, and its own index there."""
        if self.finished:
            raise LookupError("no instruction is left to run")
        return self._order[self._done]

    @property
    def instruction(self) -> Instruction:
        """The next to run."""
        core, index = self.position
        return self.program.cores[core].instructions[index]

    @property
    def state(self) -> CoreState:
        """The buffers of the core that runs next; at the end, of the one that ran last."""
        return self.state_of(self._order[min(self._done, len(self._order) - 1)][0] if self._order else 0)

    def state_of(self, core: int | Core) -> CoreState:
        index = self._index_of(core)
        if index not in self._states:
            self._states[index] = CoreState.create(self.program.chip, self.program.cores[index].scalar_bytes)
        return self._states[index]

    @property
    def arrays(self) -> dict[str, Any]:
        """GM as it stands."""
        return {
            array.name: from_bytes(self._shared[space], array.dtype).reshape(array.shape)
            for space, array in enumerate(self.program.arrays, Buffer.GM)
        }

    def operands(self) -> list[np.ndarray]:
        """What the next instruction will read, in its own logical order: an `mmad` gives plain matrices."""
        op, places, _ = self.instruction

        def memory(operand: int) -> tuple[np.ndarray, int]:
            space, address, _ = places[operand]
            if op.indirect and operand == op.indirect.operand:
                scalars, at = memory(-1)
                address += int(scalars[at : at + 4].view(np.int32)[0]) * op.indirect.scale
            state = self.state_of(self.program.home(self.position[0], op, operand))
            return np.asarray(state.buffer(space) if space <= Buffer.SCALARS else self._shared[space]), address

        return [lanes(*memory(access.operand.index), access) for access in op.reads]

    def step(self, count: int = 1) -> Debugger:
        """Runs the next `count` instructions, or as many as are left."""
        for core, index in self._order[self._done : self._done + max(count, 0)]:
            self._run(core, self.program.cores[core].instructions[index])
            self._done += 1
        return self

    def _run(self, core: int, instruction: Instruction) -> None:
        """Another core's buffer is lent to the instruction as one more shared space."""
        op, places, shared, lent = instruction.op, list(instruction.places), dict(self._shared), {}
        for extra, operand in enumerate(op.elsewhere, max(shared) + 1):
            (space, address, region), home = places[operand], self.program.home(core, op, operand)
            places[operand], shared[extra] = (extra, address, region), self.state_of(home).buffer(space)
            lent[extra] = home, space
        self._states[core], after = self.state_of(core).step(instruction._replace(places=tuple(places)), shared)
        for extra, (home, space) in lent.items():
            self._states[home] = self._states[home].updated({space: after[extra]})
        self._shared = {space: after[space] for space in self._shared}

    def finish(self) -> Debugger:
        """Runs to the end, or to where the program deadlocks."""
        self.step(len(self._order))
        if self.program.complete and not order(self.program).stuck:
            for index, core in enumerate(self.program.cores):
                self._states[index] = replace(self.state_of(index), registers=core.registers)
        return self

    def run_to(
        self,
        line: int | None = None,
        *,
        file: str | None = None,
        name: str | None = None,
        instruction: int | None = None,
        core: int | Core | None = None,
        hit: int = 1,
    ) -> Debugger:
        """Stops before the `hit`-th instruction from here on that fits all that is given.

        `name` is the call's, such as "mmad"; `instruction` an index on its core; `file` the end of a path.
        """
        tests: dict[str, tuple[Any, Callable[[Position, Instruction], Any]]] = {
            "line": (line, lambda _, at: at.location.line),
            "file": (file, lambda _, at: f"{os.sep}{at.location.file}".endswith(f"{os.sep}{file}") and file),
            "name": (name, lambda _, at: at.op.name),
            "instruction": (instruction, lambda position, _: position[1]),
            "core": (None if core is None else self._index_of(core), lambda position, _: position[0]),
        }
        tests = {label: test for label, test in tests.items() if test[0] is not None}
        hits = 0
        for ahead, position in enumerate(self._order[self._done :]):
            candidate = self.program.cores[position[0]].instructions[position[1]]
            if all(read(position, candidate) == wanted for wanted, read in tests.values()):
                hits += 1
                if hits == hit:
                    return self.step(ahead)
        conditions = ", ".join(f"{label}={wanted!r}" for label, (wanted, _) in tests.items())
        raise LookupError(f"there is no hit {hit}: {hits} instructions from here on have {conditions}")

    def _index_of(self, core: int | Core) -> int:
        if isinstance(core, Core):
            return self.program.cores.index(core)
        if not 0 <= core < len(self.program.cores):
            raise LookupError(f"there is no core {core}: the program has {len(self.program.cores)}")
        return core

    def __repr__(self) -> str:
        if self.finished:
            return f"<Debugger at the end of {self.program.name}>"
        (core, index), location = self.position, self.instruction.location
        where = f"instruction {index} of {self.program.cores[core]}"
        return f"<Debugger before {self.instruction.op.name}, {where}, {location}: {location.text}>"


def _in_order(program: Program, arrays: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
    names = [array.name for array in program.arrays if not array.internal]
    given = dict(zip(names, arrays)) | named
    if len(arrays) + len(named) != len(names) or given.keys() != set(names):
        raise TypeError(f"{program.name} has the arrays {', '.join(names)}: give each of them once, and no numbers")
    values = [unwrap(given[name]) for name in names]
    for spec, value in zip(program.arrays, values):
        if (found := describe(spec.name, value)) != spec:
            traced = f"{spec.dtype}{list(spec.shape)}"
            raise ValueError(f"{spec.name} was traced as {traced}, but is {found.dtype}{list(found.shape)}")
    return [np.array(value) for value in values]
