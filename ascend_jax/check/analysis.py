"""What the rules share: a program's order, conflicts and clocks, each worked out when first asked for."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np

from ascend_jax.arch import Pipe, Unit
from ascend_jax.check.clocks import Clocks
from ascend_jax.check.dependence import conflicts
from ascend_jax.check.table import Pairs, Table
from ascend_jax.check.uses import Uses
from ascend_jax.errors import Location
from ascend_jax.flow.order import order
from ascend_jax.isa.op import Op, Sync
from ascend_jax.isa.program import Core, Program

# What a kernel's author writes. Queues, TPipe and library calls give their flags other names.
WRITTEN_BY_HAND = ("set_flag", "wait_flag", "pipe_barrier")


class Analysis:
    def __init__(self, program: Program) -> None:
        self.program, self.order = program, order(program)
        self.table = Table([core.instructions for core in program.cores])
        self.sequence = self.table.sequence(self.order.runs)  # short of the whole program if it deadlocks

    @cached_property
    def releases(self) -> dict[int, tuple[int, ...]]:
        """The sets that release each wait."""
        base = self.table.base.tolist()
        releases: dict[int, tuple[int, ...]] = {}
        signals: dict[int, tuple[int, ...]] = {}  # one tuple for all the cores that a signal reaches
        for start, waits in zip(base, self.order.releases):
            for index, sets in waits.items():
                core, first = sets[0]
                number = base[core] + first
                if len(sets) > 1 and number not in signals:
                    signals[number] = tuple(base[c] + i for c, i in sets)
                releases[start + index] = (number,) if len(sets) == 1 else signals[number]
        return releases

    @cached_property
    def uses(self) -> Uses:
        return Uses(self.table, self.sequence, self.program)

    @property
    def vector_is_serial(self) -> bool:
        return self.program.auto_sync or self.program.chip.arch != "a2"

    @cached_property
    def conflicts(self) -> Pairs:
        """Rows of `uses`. Pairs on the vector pipe matter where it needs barriers, or to judge those that it has."""
        has_barriers = any(op.name == "pipe_barrier" and op.pipe == Pipe.V for op in self.table.ops)
        return conflicts(self.uses, (Pipe.S, Pipe.V) if self.vector_is_serial and not has_barriers else (Pipe.S,))

    @cached_property
    def pairs(self) -> Pairs:
        """The instructions of `conflicts`."""
        earlier, later = self.conflicts
        return self.uses.instruction[earlier], self.uses.instruction[later]

    @cached_property
    def auto_synced(self) -> np.ndarray:
        """Which of `pairs` the compiler puts a flag between: on a vector core, the scalar pipe against another."""
        (earlier, later), table = self.pairs, self.table
        on_vector = np.array([core.unit == Unit.VECTOR for core in self.program.cores])[table.core[later]]
        missed = table.column(lambda op: op.atomic and op.pipe == Pipe.S)
        one_scalar = (table.pipe[earlier] == Pipe.S) != (table.pipe[later] == Pipe.S)
        seen = (table.core[earlier] == table.core[later]) & (earlier < later) & ~missed[earlier] & ~missed[later]
        return on_vector & one_scalar & seen & self.program.auto_sync

    @cached_property
    def clocks(self) -> Clocks:
        earlier, later = self.pairs
        stalls = self.auto_synced & (self.table.pipe[later] == Pipe.S)
        inserted = earlier[stalls], later[stalls]
        return Clocks(self.table, self.sequence, self.releases, inserted, self.program.auto_sync)

    def successive(self, key: Callable[[Sync], Hashable]) -> Pairs:
        """Each synchronising instruction that runs and has a true key, and the next on its core with the same key."""
        codes: dict[Hashable, int] = {False: 0}
        code = self.table.column(lambda op: codes.setdefault(key(op.sync), len(codes)) if op.sync else 0, np.int64)
        numbers = np.sort(self.sequence[code[self.sequence] > 0])
        numbers = numbers[np.argsort(code[numbers], kind="stable")]
        same = (np.diff(code[numbers]) == 0) & (np.diff(self.table.core[numbers]) == 0)
        return numbers[:-1][same], numbers[1:][same]

    def op(self, number: int) -> Op:
        return self.table.instructions[number].op

    def sync(self, number: int) -> Sync:
        sync = self.op(number).sync
        assert sync
        return sync

    def core(self, number: int) -> Core:
        return self.program.cores[self.table.core[number]]

    def location(self, number: int) -> Location:
        return self.table.instructions[number].location
