"""A core's instructions as one list of steps for each pipe. Cores that run the same instructions share a plan."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from operator import itemgetter
from typing import Any

from ascend_jax.arch import Buffer, Pipe
from ascend_jax.flow.order import Position, order
from ascend_jax.isa.op import Action, Op
from ascend_jax.isa.program import Core, Instruction, Program
from ascend_jax.timing.costs import Cost, cost_of
from ascend_jax.timing.vector import vector_cycles

# A step is (kind, index, lag, x, y). `lag` is the time from the scalar unit's last stop to the instruction's issue.
WORK = 0  # holds the pipe for x cycles; its result comes y later
SIGNAL = 1  # ends with all earlier work on the pipe, which x makes later work wait for too
WAIT = 2  # until instruction x has ended, and y cycles more
TRANSFER = 3  # x is a `Transfer`
CROSS_WAIT = 4  # as WAIT, for other cores' instructions
# These two are no instructions. They hold the next step back behind instruction `index`:
RESUME = 5  # the scalar unit stopped there
TRAIL = 6  # it has started, and is within x cycles of its end
Step = tuple[int, int, float, Any, Any]

PIPES = tuple(Pipe)[: Pipe.ALL]
_first = itemgetter(0)


class Plan:
    def __init__(self, program: Program, core: Core, releases: Mapping[int, tuple[Position, ...]]) -> None:
        self.chip, self.auto_sync = program.chip, program.auto_sync
        self.ops: list[Op] = list(map(_first, core.instructions))
        self.lanes: list[list[Step]] = [[] for _ in PIPES]
        costs = {op: cost_of(op, self.chip) for op in set(self.ops) if not op.sync}
        self._lag, self._stop = 0.0, -1
        self._stops: list[int] = []
        self._resumed = [-1] * len(PIPES)
        self._l0_loads: deque[int] = deque(maxlen=self.chip.rates.mte1_queue + 1)
        self._vector_writes: dict[int, int] = {}  # a tensor's start -> the last vector instruction to write it
        self._drained = -1  # vector instructions before this one have ended
        self._unit_flags: dict[Pipe, dict[tuple[int, int], int]] = {Pipe.M: {}, Pipe.FIX: {}}
        issue = self.chip.rates.issue_cycles
        for index, instruction in enumerate(core.instructions):
            op = instruction[0]
            pipe = op.pipe if op.pipe != Pipe.ALL else Pipe.S
            lane = self.lanes[pipe]
            self._lag += issue
            if self._resumed[pipe] != self._stop:
                lane.append((RESUME, self._stop, 0, None, None))
                self._resumed[pipe] = self._stop
            if op.sync:
                self._add_sync(lane, index, op, releases)
            else:
                self._add_work(lane, index, instruction, costs[op])
            if pipe == Pipe.S or (pipe == Pipe.V and op.facts.get("fenced")):
                self._lag, self._stop = 0.0, index
                self._stops.append(index)

    def _add_sync(self, lane: list[Step], index: int, op: Op, releases: Mapping[int, tuple[Position, ...]]) -> None:
        action, rates = op.sync and op.sync.action, self.chip.rates
        if action is Action.WAIT:
            lane.append((WAIT, index, self._lag, releases[index][0][1], rates.flag_latency))
        elif action is Action.CROSS_WAIT:
            lane.append((CROSS_WAIT, index, self._lag, None, rates.cross_core_latency))
        else:
            if op.pipe == Pipe.ALL:
                lane += [(TRAIL, other[-1][1], 0, 0, None) for other in self.lanes[1:] if other]
            lane.append((SIGNAL, index, self._lag, action is Action.BARRIER, None))

    def _add_work(self, lane: list[Step], index: int, instruction: Instruction, cost: Cost) -> None:
        op, places, _ = instruction
        cycles, latency, transfer = cost
        if op.pipe == Pipe.MTE1:
            self._l0_loads.append(index)
        elif op.pipe == Pipe.V:
            cycles = vector_cycles(op, places, self.chip)
            self._order_vector_work(lane, index, instruction)
        elif op.pipe == Pipe.S and self.auto_sync:
            writers = [self._vector_writes.get(region.start) for space, _, region in places if space == Buffer.UB]
            lane += [(TRAIL, writer, 0, 0, None) for writer in writers if writer is not None]
        elif op.facts.get("unit_flag") and op.pipe in self._unit_flags:
            self._follow_unit_flags(lane, index, instruction, cycles)
        if transfer is None:
            lane.append((WORK, index, self._lag, cycles, latency))
            return
        if len(self._l0_loads) == self._l0_loads.maxlen:  # a full queue keeps the scalar unit from running ahead
            lane.append((TRAIL, self._l0_loads[0], 0, math.inf, None))
        lane.append((TRANSFER, index, self._lag, transfer, None))

    def _order_vector_work(self, lane: list[Step], index: int, instruction: Instruction) -> None:
        """The pipe drains before a new mask, and before an instruction that uses an earlier one's result."""
        op, places, _ = instruction
        last_write = max(self._vector_writes.get(region.start, -2) for _, _, region in places)
        if op.facts.get("sets_mask", True) or last_write >= self._drained:
            lane.append((SIGNAL, index, self._lag, True, None))
            self._drained = index
        for access in op.writes:
            self._vector_writes[places[access.operand.index][2].start] = index

    def _follow_unit_flags(self, lane: list[Step], index: int, instruction: Instruction, cycles: float) -> None:
        """A fixpipe follows the multiply through L0C, and the next multiply follows it."""
        op, places, _ = instruction
        access = next(access for access in op.writes + op.reads if access.operand.buffer == Buffer.L0C)
        low, high = (places[access.operand.index][1] + bound for bound in access.bounds)
        others = self._unit_flags[Pipe.FIX if op.pipe == Pipe.M else Pipe.M]
        for span in [span for span in others if span[0] < high and low < span[1]]:
            lane.append((TRAIL, others.pop(span), 0, cycles, None))
        self._unit_flags[op.pipe][low, high] = index

    @cached_property
    def working(self) -> dict[Pipe, list[int]]:
        """For each pipe that does any work, the indices of those instructions."""
        lanes = ([step[1] for step in lane if step[0] in (WORK, TRANSFER)] for lane in self.lanes)
        return {pipe: indices for pipe, indices in zip(PIPES, lanes) if indices}

    def stop_before(self, index: int) -> int | None:
        """The last instruction before this one to hold the scalar unit."""
        position = bisect_left(self._stops, index)
        return self._stops[position - 1] if position else None


def _likeness(core: Core) -> tuple[Any, ...]:
    """Equal for cores whose timing differs only through GM and other cores."""
    ops = tuple(map(_first, core.instructions))
    placed = {op for op in set(ops) if op.pipe == Pipe.V and not op.sync}
    if not placed:
        return ops
    return ops, tuple(place[1] for op, places, _ in core.instructions if op in placed for place in places)


def plan_cores(program: Program) -> tuple[list[Plan], list[dict[int, tuple[Position, ...]]]]:
    """Each core's plan, and the sets that release its cross-core waits. Raises ValueError on a deadlock."""
    models: dict[Any, int] = {}
    model_of = [models.setdefault(_likeness(core), index) for index, core in enumerate(program.cores)]
    cores = [program.cores[index] for index in models.values()]
    ops = {op for core in cores for op in map(_first, core.instructions)}
    crosses = any(op.sync and op.sync.action == Action.CROSS_WAIT for op in ops)
    flow = order(program if crosses else replace(program, cores=cores, analyses={}))
    if flow.stuck:
        core, index = flow.stuck[0]
        raise ValueError(
            f"{program.name} never ends: nothing releases the wait at "
            f"{flow.program.cores[core].instructions[index].location}. asc.check(program) tells why"
        )
    plans = {
        model: Plan(program, program.cores[model], flow.releases[model if crosses else position])
        for position, model in enumerate(models.values())
    }
    return [plans[model] for model in model_of], flow.releases if crosses else []
