"""`insert_sync=True`: replaces a kernel's own flags and barriers with those that its conflicts need."""

from __future__ import annotations

from collections.abc import Container
from functools import cache

from ascend_jax.arch import Pipe, Unit
from ascend_jax.check.analysis import WRITTEN_BY_HAND
from ascend_jax.check.dependence import dependences
from ascend_jax.errors import Site
from ascend_jax.isa import sync
from ascend_jax.isa.op import Action, Op
from ascend_jax.isa.program import Core, Instruction, Program

_NAME = "insert_sync"
_PIPES = [pipe for pipe in Pipe if pipe != Pipe.ALL]
# On a cube core, which lacks some events, any other two pipes get a barrier on all.
_CUBE_EVENTS = [{Pipe.MTE2, Pipe.MTE1}, {Pipe.MTE2, Pipe.M}, {Pipe.MTE1, Pipe.M}, {Pipe.M, Pipe.FIX}]
_flag, _barrier = cache(sync.flag), cache(sync.barrier)


def insert_sync(program: Program, served: Container[int]) -> None:
    """The cube cores of the `served` blocks run only the library's code, which has its flags."""
    for core in program.cores:
        if core.unit == Unit.CUBE and core.block in served:
            continue
        kept = [i for i in core.instructions if i.op.name not in WRITTEN_BY_HAND]
        writer = _Writer(program, core)
        for index, (instruction, earlier) in enumerate(zip(kept, dependences(kept) if kept else [])):
            for other in reversed(earlier):
                writer.order(other, kept[other].op.pipe, instruction)
            writer.add(index, instruction.op, instruction)
        core.instructions = writer.instructions


class _Writer:
    """Copies a core's instructions, and follows for each pipe how much of the others' work it knows to be done."""

    def __init__(self, program: Program, core: Core) -> None:
        self.instructions: list[Instruction] = []
        self._arch, self._unit = program.chip.arch, core.unit
        self._serial = {Pipe.S, Pipe.V} if program.auto_sync else {Pipe.S}
        self._issued = [-1] * len(_PIPES)
        self._known = [[-1] * len(_PIPES) for _ in _PIPES]
        self._raised: dict[tuple[object, int], list[int]] = {}

    def order(self, earlier: int, source: Pipe, later: Instruction) -> None:
        target = later.op.pipe
        if self._known[target][source] >= earlier or source == target in self._serial:
            return
        event = source, target
        ids = [n for n in range(sync.EVENT_IDS) if (event, n) not in self._raised]
        if source == target:
            self._insert(_barrier(self._arch, _NAME, source), later.site)
        elif not ids or (self._unit == Unit.CUBE and {source, target} not in _CUBE_EVENTS):
            self._insert(_barrier(self._arch, _NAME, Pipe.ALL), later.site)
        else:
            for action in (Action.SET, Action.WAIT):
                self._insert(_flag(self._arch, _NAME, action, event, ids[-1]), later.site)

    def _insert(self, op: Op | None, site: Site) -> None:
        assert op
        self.add(-1, op, Instruction(op, (), site))

    def add(self, index: int, op: Op, instruction: Instruction) -> None:
        self.instructions.append(instruction)
        pipe, known = op.pipe, self._known
        if op.sync is None:
            self._issued[pipe] = index
        elif pipe == Pipe.ALL:
            self._known = [list(self._issued) for _ in _PIPES]
        elif op.sync.action == Action.BARRIER:
            known[pipe][pipe] = self._issued[pipe]
        elif op.sync.action == Action.SET:
            carried = self._raised[op.sync.event, op.sync.id] = list(known[pipe])
            carried[pipe] = self._issued[pipe]
        elif op.sync.action == Action.WAIT:
            known[pipe] = list(map(max, known[pipe], self._raised.pop((op.sync.event, op.sync.id), known[pipe])))
