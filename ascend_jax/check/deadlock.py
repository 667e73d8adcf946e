"""Waits that never end, and who waits for whom."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ascend_jax.arch import Unit
from ascend_jax.check.analysis import Analysis
from ascend_jax.check.wording import finding, flag_name, mention, once_each
from ascend_jax.errors import Finding
from ascend_jax.isa.op import Action
from ascend_jax.isa.sync import POLLED

_LONGEST_CHAIN = 6
_ANY_CORE = 0, POLLED  # the modes that reach beyond a block


class _Stuck:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, table = analysis, analysis.table
        self.waits = [table.number(position) for position in analysis.order.stuck]
        self._waits_on: dict[int, list[int]] = {}
        for wait in self.waits:
            self._waits_on.setdefault(int(table.core[wait]), []).append(wait)
        pending = table.column(lambda op: op.sync is not None and op.sync.action in (Action.SET, Action.CROSS_SET))
        pending[analysis.sequence] = False
        # The first set that has yet to run, by the counter that it would raise.
        self._next_set: dict[object, int] = {}
        self._told: set[object] = set()
        for number in np.flatnonzero(pending).tolist():
            for counter in self._counters(number):
                self._next_set.setdefault(counter, number)

    def _counters(self, flag: int) -> list[object]:
        order, sync, core = self.analysis.order, self.analysis.sync(flag), int(self.analysis.table.core[flag])
        if sync.action == Action.SET:
            return [order.counter(core, sync)]
        senders, receivers = order.parties(core, sync)
        key = senders, sync.id, sync.mode
        if key in self._told or order.reported.get(key, {}).get(core):
            return []  # an earlier set stands for this one, or this core has done its part
        self._told.add(key)
        if sync.mode == 4:
            sync = sync._replace(id=sync.id % 16 + 16 * self.analysis.core(flag).sub_block)
        return [order.counter(receiver, sync) for receiver in receivers]

    def awaited(self, wait: int) -> int | None:
        """The set that would release a wait, if there is one."""
        analysis = self.analysis
        return self._next_set.get(analysis.order.counter(int(analysis.table.core[wait]), analysis.sync(wait)))

    def holder(self, flag: int) -> int:
        """The wait that keeps a set from running: on its own pipe, or else the one that stops issue."""
        pipe = self.analysis.table.pipe
        before = [wait for wait in self._waits_on[int(self.analysis.table.core[flag])] if wait < flag]
        return max(before, key=lambda wait: (pipe[wait] == pipe[flag], pipe[wait] == 0, -wait))

    def causes(self) -> Iterator[list[int]]:
        """Each wait that has no set, and each cycle of waits. All others only queue behind these."""
        seen: set[int] = set()
        for start in self.waits:
            chain: list[int] = []
            wait: int | None = start
            while wait is not None and wait not in seen:
                seen.add(wait)
                chain.append(wait)
                flag = self.awaited(wait)
                wait = None if flag is None else self.holder(flag)
            if wait is None:
                yield chain[-1:]
            elif wait in chain:
                yield chain[chain.index(wait) :]


def deadlocks(analysis: Analysis) -> Iterator[Finding]:
    if not analysis.order.stuck:
        return
    stuck = _Stuck(analysis)
    for chain, count in once_each(stuck.causes(), lambda chain: frozenset(map(analysis.location, chain))):
        steps, numbers = [], []
        for wait in chain[:_LONGEST_CHAIN]:
            flag = stuck.awaited(wait)
            waiting = f"{analysis.op(wait).pipe.name} of {analysis.core(wait)} waits in {mention(analysis, wait)}"
            if flag is None:
                why, named = _no_set(analysis, wait)
            else:
                behind = mention(analysis, stuck.holder(flag))
                why, named = f"but {mention(analysis, flag)} on {analysis.core(flag)} is held behind {behind}", [flag]
            steps.append(f"{waiting} for {flag_name(analysis.sync(wait))}, {why}")
            numbers += [wait, *named]
        more = f"; and so on, through {len(chain)} waits" if len(chain) > _LONGEST_CHAIN else ""
        if stuck.awaited(chain[0]) is None:
            mend = "give every wait its own set"
        else:
            mend = "move one of these sets ahead of the wait that holds it, or prime its flag before the loop"
        yield finding(analysis, "deadlock", f"{'; '.join(steps)}{more}. Mend: {mend}", numbers, count)


def _no_set(analysis: Analysis, wait: int) -> tuple[str, list[int]]:
    order, table, sync = analysis.order, analysis.table, analysis.sync(wait)
    core = int(table.core[wait])
    for (senders, flag_id, mode), reports in order.reported.items():
        present = [queue[0] for queue in reports.values() if queue]
        if not sync.event and flag_id == sync.id and present:
            flag = table.number(present[0])
            if core in order.parties(present[0][0], analysis.sync(flag))[1]:
                absent = [analysis.program.cores[sender] for sender in senders if not reports.get(sender)]
                others = f" and {len(absent) - 1} more" if len(absent) > 1 else ""
                return f"which in mode {mode} needs a set from {absent[0]}{others} too, and none comes", [flag]
    counter = order.counter(core, sync)
    before = [
        number
        for number in range(table.base[core], wait)
        if number in analysis.releases and order.counter(core, analysis.sync(number)) == counter
    ]
    if not before:
        unclaimed = [table.number(queue[0][0]) for key, queue in order.raised.items() if key[0] == core and queue]
        if unclaimed:
            flag = unclaimed[0]
            spare = f"{mention(analysis, flag)} sets {flag_name(analysis.sync(flag))}, which no wait has taken"
            return f"which nothing sets, while {spare}", [flag]
        return "which nothing sets", []
    flag = analysis.releases[before[-1]][0]
    pairing = f"{mention(analysis, flag)}, pairs with {mention(analysis, before[-1])}"
    return f"but no set is left: the last, {pairing}", [flag, before[-1]]


def oversubscription(analysis: Analysis) -> Iterator[Finding]:
    """A flag between blocks needs them all to be running at once."""
    program = analysis.program
    numbers = analysis.table.where(
        lambda op: op.sync and op.sync.action == Action.CROSS_SET and op.sync.mode in _ANY_CORE
    )
    launched = Counter(core.unit for core in program.cores)
    physical = {Unit.CUBE: program.chip.cube_cores, Unit.VECTOR: program.chip.vector_cores}
    excess = [n for n in numbers if launched[analysis.core(n).unit] > physical[analysis.core(n).unit]]
    for flag, count in once_each(excess, analysis.location):
        unit = analysis.core(flag).unit
        message = (
            f"{mention(analysis, flag)} needs all {launched[unit]} {unit.name.lower()} cores at once, but "
            f"the {program.chip.name} runs {physical[unit]} at a time, and the rest start only when those end. "
            "Mend: launch fewer blocks, and loop"
        )
        yield finding(analysis, "deadlock", message, [flag], count)
