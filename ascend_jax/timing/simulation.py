"""Runs the pipes of all cores against the clock. Only transfers to and from GM need to be taken in order of time."""

from __future__ import annotations

import itertools
from collections import defaultdict, deque
from collections.abc import Generator, Iterator
from heapq import heappop, heappush
from typing import Any

import numpy as np

from ascend_jax.arch import Pipe, Unit
from ascend_jax.isa.program import Program
from ascend_jax.timing.memory import Memory
from ascend_jax.timing.plan import RESUME, SIGNAL, TRAIL, TRANSFER, WAIT, WORK, Step, plan_cores

# A pipe at work. It yields the time of its next transfer, or the (core, index) of an instruction that it waits for.
Process = Generator[Any, None, None]


def block_slots(program: Program) -> int:
    """How many blocks the chip holds at once."""
    units = [core.unit for core in program.cores if core.block == 0]
    available = {Unit.CUBE: program.chip.cube_cores, Unit.VECTOR: program.chip.vector_cores}
    slots = min((available[unit] // units.count(unit) for unit in units), default=1)
    if slots < 1:
        raise ValueError(f"{program.chip.name} has too few cores for one block of {program.name}")
    return slots


class Simulation:
    """Times in cycles, by core and instruction. A wait lasts from when its pipe falls idle to its release."""

    def __init__(self, program: Program, memory: Memory) -> None:
        self.program, self.memory = program, memory
        self.plans, self.releases = plan_cores(program)
        self.starts: list[list[Any]] = [[None] * len(core.instructions) for core in program.cores]
        self.ends: list[list[Any]] = [[None] * len(core.instructions) for core in program.cores]
        self.launched = [0.0] * len(program.cores)
        self.finished = [0.0] * len(program.cores)
        self._waiting: list[dict[int, list[Process]]] = [defaultdict(list) for _ in program.cores]
        self._ready: list[Process] = []
        self._blocks: dict[int, list[int]] = defaultdict(list)
        for index, core in enumerate(program.cores):
            self._blocks[core.block].append(index)
        self._queued = deque(self._blocks)
        self._running: dict[int, int] = {}  # block -> its pipes that have yet to end
        self._run()

    @property
    def slowest_block(self) -> list[int]:
        """The cores of the block that ends last."""
        return max(self._blocks.values(), key=lambda cores: max(self.finished[core] for core in cores), default=[])

    def spans(self, core: int, pipe: Pipe) -> tuple[np.ndarray, np.ndarray]:
        """The starts and ends of a pipe's work. Both rise."""
        indices, starts, ends = self.plans[core].working[pipe], self.starts[core], self.ends[core]
        return np.array([starts[index] for index in indices]), np.array([ends[index] for index in indices])

    def _run(self) -> None:
        for _ in range(min(block_slots(self.program), len(self._queued))):
            self._launch(0.0)
        ready, waiting, ticket = self._ready, self._waiting, itertools.count()
        timed: list[tuple[float, int, Process]] = []
        ready.reverse()
        while ready or timed:
            process = ready.pop() if ready else heappop(timed)[2]
            need = next(process, None)
            if type(need) is tuple:
                waiting[need[0]][need[1]].append(process)
            elif need is not None:
                heappush(timed, (need, next(ticket), process))
        if self._running:
            raise ValueError(
                f"{self.program.name} never ends on {self.program.chip.name}: its {len(self._blocks)} blocks wait "
                f"for each other, but the chip holds {block_slots(self.program)} at a time"
            )

    def _launch(self, time: float) -> None:
        block = self._queued.popleft()
        lanes = [(core, lane) for core in self._blocks[block] for lane in self.plans[core].lanes]
        self._running[block] = len(lanes)
        for core, lane in lanes:
            self.launched[core] = time
            self._ready.append(self._pipe(core, lane, block))

    def _retire(self, block: int) -> Iterator[float]:
        """One of the block's pipes has ended. The last makes way for the next block."""
        self._running[block] -= 1
        if not self._running[block]:
            del self._running[block]
            end = max(self.finished[core] for core in self._blocks[block])
            yield end
            if self._queued:
                self._launch(end)

    def _pipe(self, core: int, lane: list[Step], block: int) -> Process:
        starts, ends, waiting = self.starts[core], self.ends[core], self._waiting[core]
        instructions, serve = self.program.cores[core].instructions, self.memory.serve
        resumed = free = done = self.launched[core]  # the pipe can start more at `free`, and has finished at `done`
        for kind, index, lag, x, y in lane:
            if kind >= RESUME:
                if ends[index] is None:
                    yield core, index
                if kind == TRAIL:
                    free = max(free, starts[index], ends[index] - x)
                else:
                    resumed = ends[index]
                continue
            if resumed + lag > free:
                free = resumed + lag
            if kind == WORK:
                starts[index] = free
                free += x
                if free + y > done:
                    done = free + y
            elif kind == TRANSFER:
                yield free
                starts[index] = free
                free, arrived = serve(x, instructions[index][1][x.access.operand.index], free)
                done = max(done, arrived)
            else:
                starts[index] = done = done if done > free else free
                if kind == SIGNAL:
                    free = done if x else free
                elif kind == WAIT:
                    if ends[x] is None:
                        yield core, x
                    if ends[x] + y > free:
                        free = ends[x] + y
                else:
                    for other, signal in self.releases[core][index]:
                        if self.ends[other][signal] is None:
                            yield other, signal
                        free = max(free, self.ends[other][signal] + y)
                if free > done:
                    done = free
            ends[index] = done
            if index in waiting:
                self._ready += waiting.pop(index)
        self.finished[core] = max(self.finished[core], done)
        yield from self._retire(block)
