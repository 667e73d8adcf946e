"""Orders instructions by their flags."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from ascend_jax.arch import Pipe, Unit
from ascend_jax.isa.op import Action, Op, Sync
from ascend_jax.isa.program import Instruction, Program
from ascend_jax.isa.sync import POLLED

Position = tuple[int, int]  # a core's index in `Program.cores`, and an instruction's in that core


class Order:
    """One order in which the chip could run a program: each core's own, except where a wait holds a pipe back.

    Every instruction comes after all that it must follow, so one pass over `runs` can propagate clocks or times.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.runs: list[tuple[int, int, int]] = []  # core, start, stop
        # For each core: the index of a wait -> the sets that release it. Only cross-core flags have several.
        self.releases: list[dict[int, tuple[Position, ...]]] = [{} for _ in program.cores]
        # Sets that no wait has consumed, by (core, event, id); for cross-core counters the event is None.
        self.raised: dict[Any, deque[tuple[Position, ...]]] = defaultdict(deque)
        # Cross-core sets whose partners have yet to report: (senders, id, mode) -> sender -> its sets.
        self.reported: dict[Any, dict[int, deque[Position]]] = defaultdict(lambda: defaultdict(deque))
        self._issued = [0] * len(program.cores)
        self._held: list[dict[Pipe, deque[int]]] = [{} for _ in program.cores]
        self._groups: dict[Any, tuple[int, ...]] = defaultdict(tuple)
        for index, core in enumerate(program.cores):
            self._groups[core.unit] += (index,)
            self._groups[core.unit, core.block] += (index,)

    def __iter__(self) -> Iterator[tuple[int, int, Instruction]]:
        for core, start, stop in self.runs:
            instructions = self.program.cores[core].instructions
            for index in range(start, stop):
                yield core, index, instructions[index]

    @property
    def stuck(self) -> list[Position]:
        """The waits that nothing releases. Empty unless the program deadlocks."""
        heads = [(core, held[0]) for core, pipes in enumerate(self._held) for held in pipes.values()]
        return [(core, index) for core, index in heads if self._op(core, index).pipe != Pipe.ALL]

    def take_runs(self) -> list[tuple[int, int, int]]:
        """The runs since the last call, for a reader that follows a growing program."""
        runs, self.runs = self.runs, []
        return runs

    def has_run(self, core: int) -> bool:
        """Whether the core's scalar pipe has got through all its instructions."""
        return self._issued[core] >= len(self.program.cores[core].instructions) and not self._stopped(core)

    def advance(self) -> Order:
        """Goes as far as the instructions allow. More may be appended, and this called again."""
        moved = True
        while moved:
            known = len(self.runs), self.runs[-1:]
            for core in range(len(self.program.cores)):
                self._advance_core(core)
            moved = (len(self.runs), self.runs[-1:]) != known
        return self

    def _op(self, core: int, index: int) -> Op:
        return self.program.cores[core].instructions[index].op

    def _stopped(self, core: int) -> bool:
        return Pipe.S in self._held[core] or Pipe.ALL in self._held[core]

    def _add(self, core: int, start: int, stop: int) -> None:
        if self.runs and self.runs[-1][0] == core and self.runs[-1][2] == start:
            start = self.runs.pop()[1]
        if stop > start:
            self.runs.append((core, start, stop))

    def _advance_core(self, core: int) -> None:
        instructions, held = self.program.cores[core].instructions, self._held[core]
        index, count = self._issued[core], len(instructions)
        self._drain(core)
        while index < count and not self._stopped(core):
            start = index
            while index < count and not held:
                sync = instructions[index][0].sync
                if sync and not self._perform(core, index, sync):
                    break
                index += 1
            self._add(core, start, index)
            if index < count:
                held.setdefault(instructions[index].op.pipe, deque()).append(index)
                index += 1
                self._drain(core)
        self._issued[core] = index

    def _drain(self, core: int) -> None:
        held = self._held[core]
        moved = True
        while moved:
            moved = False
            for pipe, queue in list(held.items()):
                while queue and (pipe != Pipe.ALL or len(held) == 1):
                    sync = self._op(core, queue[0]).sync
                    if sync and not self._perform(core, queue[0], sync):
                        break
                    index = queue.popleft()
                    self._add(core, index, index + 1)
                    moved = True
                if not queue:
                    del held[pipe]

    def _perform(self, core: int, index: int, sync: Sync) -> bool:
        """False if it has to wait."""
        action, event, flag_id, mode = sync
        if action is Action.SET:
            self.raised[core, event, flag_id].append(((core, index),))
        elif action is Action.CROSS_SET:
            self._report(core, index, sync)
        elif action is not Action.BARRIER:
            raised = self.raised[self.counter(core, sync)] if mode else self.raised[core, event, flag_id]
            if not raised:
                return False
            self.releases[core][index] = raised.popleft()
        return True

    @staticmethod
    def counter(core: int, sync: Sync) -> Any:
        """The key in `raised` of what a wait on this core waits for."""
        if sync.mode == POLLED:
            return None, POLLED, sync.id
        return core, 4 if sync.mode == 4 else sync.event, sync.id

    def parties(self, core: int, sync: Sync) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """For a cross-core set: the cores that must all report, and those whose counters then go up."""
        own = self.program.cores[core]
        peers = self._groups[own.unit, own.block]
        others = self._groups[Unit(1 - own.unit), own.block]
        if sync.mode == 0:
            return self._groups[own.unit], self._groups[own.unit]
        if sync.mode in (1, 2):
            return peers, peers if sync.mode == 1 else others
        if sync.mode == 4:
            return (core,), others[sync.id // 16 :][:1] if own.unit == Unit.CUBE else others
        return (core,), (core,)

    def _report(self, core: int, index: int, sync: Sync) -> None:
        senders, receivers = self.parties(core, sync)
        reported = self.reported[senders, sync.id, sync.mode]
        reported[core].append((core, index))
        if not all(reported[sender] for sender in reversed(senders)):  # the last to report is mostly the last
            return
        sets = tuple(reported[sender].popleft() for sender in senders)
        if sync.mode == 4:  # the cube core knows its second vector core's flags by ids from 16
            sync = sync._replace(id=sync.id % 16 + 16 * self.program.cores[core].sub_block)
        for receiver in receivers:
            self.raised[self.counter(receiver, sync)].append(sets)


def order(program: Program) -> Order:
    if Order not in program.analyses:
        program.analyses[Order] = Order(program).advance()
    return program.analyses[Order]
