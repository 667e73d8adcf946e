"""Where a simulated kernel's time goes: the critical path, and the stalls, by source line."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ascend_jax.arch import Pipe
from ascend_jax.errors import Location
from ascend_jax.isa.program import Instruction
from ascend_jax.timing.plan import CROSS_WAIT, RESUME, TRAIL, TRANSFER, WAIT, WORK
from ascend_jax.timing.simulation import Simulation

_TOLERANCE = 1e-6  # cycles


class LineTime(NamedTuple):
    """The time of one kind of instruction on one source line."""

    location: Location
    instruction: str
    pipe: Pipe
    microseconds: float

    def __str__(self) -> str:
        return f"{self.microseconds:10.2f} us  {self.pipe.name:4} {self.instruction:16} {self.location}"


Charge = tuple[Instruction, Pipe, float]


def by_line(charges: Iterable[Charge], microseconds_per_cycle: float) -> list[LineTime]:
    """Longest first."""
    totals: dict[tuple[Location, str, Pipe], float] = defaultdict(float)
    for instruction, pipe, cycles in charges:
        if cycles > _TOLERANCE:
            totals[instruction.location, instruction.op.name, pipe] += cycles
    lines = [LineTime(*key, cycles * microseconds_per_cycle) for key, cycles in totals.items()]
    return sorted(lines, key=lambda line: -line.microseconds)


def stalls(run: Simulation, cores: list[int]) -> Iterator[Charge]:
    """The time that pipes stand idle at each wait, averaged over the cores of each kind."""
    units = [run.program.cores[core].unit for core in cores]
    for core, unit in zip(cores, units):
        instructions, starts, ends = run.program.cores[core].instructions, run.starts[core], run.ends[core]
        for pipe, lane in zip(Pipe, run.plans[core].lanes):
            for kind, index, *_ in lane:
                if kind in (WAIT, CROSS_WAIT):
                    yield instructions[index], pipe, (ends[index] - starts[index]) / units.count(unit)


def critical_path(run: Simulation) -> Iterator[Charge]:
    """Walks back from the last instruction to end, each time to whatever let the instruction go ahead."""
    time, core = max(((end, core) for core, end in enumerate(run.finished)), default=(0.0, 0))
    positions: dict[int, dict[int, int]] = {}
    while time > _TOLERANCE:
        ends = run.ends[core]
        index: int | None = max(range(len(ends)), key=ends.__getitem__) if ends else None
        while index is not None:
            instruction, plan = run.program.cores[core].instructions[index], run.plans[core]
            pipe = Pipe.S if instruction.op.pipe == Pipe.ALL else instruction.op.pipe
            if id(plan) not in positions:
                steps = (step for lane in plan.lanes for step in enumerate(lane))
                positions[id(plan)] = {step[1]: position for position, step in steps if step[0] < RESUME}
            position = positions[id(plan)][index]
            if plan.lanes[pipe][position][0] in (WORK, TRANSFER):
                begun = min(time, run.starts[core][index])
                yield instruction, pipe, time - begun
                time = begun
            ready, issued, core, index = _cause(run, core, pipe, position, time)
            yield instruction, Pipe.S if issued else pipe, time - min(time, ready)
            time = min(time, ready)
        earlier = (other for other, end in enumerate(run.finished) if end == run.launched[core] and other != core)
        core = next(earlier, core)  # the block that made way for this one


def _cause(run: Simulation, core: int, pipe: Pipe, position: int, time: float) -> tuple[float, bool, int, int | None]:
    """What a step last waited for: when that ended, whether it was the scalar unit, its core and its index."""
    lane, starts, ends = run.plans[core].lanes[pipe], run.starts[core], run.ends[core]
    kind, index, lag, x, _ = lane[position]
    if kind in (WAIT, CROSS_WAIT) and ends[index] > starts[index]:
        signals = [(core, x)] if kind == WAIT else run.releases[core][index]
        ready, other, signal = max((run.ends[other][signal], other, signal) for other, signal in signals)
        return ready, False, other, signal
    stop = run.plans[core].stop_before(index)
    resumed = run.launched[core] if stop is None else ends[stop]
    causes = [(resumed + lag, (resumed, True, core, stop))]
    for earlier in range(position - 1, -1, -1):
        kind, other, _, x, _ = lane[earlier]
        if kind == TRAIL:
            causes.append((max(starts[other], ends[other] - x), (ends[other], False, core, other)))
        elif kind != RESUME and other != index:
            causes.append((ends[other], (ends[other], False, core, other)))
            break
    return max(causes, key=lambda cause: cause[0])[1]
