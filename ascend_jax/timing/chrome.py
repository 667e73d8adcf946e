"""A simulation as a Chrome trace, which Perfetto opens: a process for each core, and a thread for each pipe."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ascend_jax.arch import Pipe
from ascend_jax.timing.plan import CROSS_WAIT, RESUME, WAIT
from ascend_jax.timing.simulation import Simulation

MAX_INSTRUCTIONS = 200_000  # about 60 MB


def save(run: Simulation, path: Path) -> None:
    """The slowest block comes first. Others follow while there is room."""
    first = run.slowest_block
    cores = first + [core for core in range(len(run.plans)) if core not in first]
    sizes = itertools.accumulate(len(run.ends[core]) for core in cores)
    kept = [core for core, size in zip(cores, sizes) if size <= MAX_INSTRUCTIONS or core in first]
    arrows = itertools.count()
    events = [event for core in kept for event in _events(run, core, set(kept), arrows)]
    path.write_text(json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}), encoding="utf-8")


def _nanoseconds(run: Simulation, cycles: float) -> int:
    """Viewers count whole nanoseconds, and drop slices that overlap after rounding."""
    return round(cycles / run.program.chip.clock_mhz * 1e3)


def _at(run: Simulation, core: int, pipe: Pipe, cycles: float) -> dict[str, Any]:
    return {"pid": core + 1, "tid": (core + 1) * len(Pipe) + pipe, "ts": _nanoseconds(run, cycles) / 1e3}


def _events(run: Simulation, core: int, kept: set[int], arrows: Iterator[int]) -> Iterator[dict[str, Any]]:
    instructions, starts, ends = run.program.cores[core].instructions, run.starts[core], run.ends[core]
    yield {"ph": "M", "name": "process_name", "pid": core + 1, "args": {"name": str(run.program.cores[core])}}
    for pipe, lane in zip(Pipe, run.plans[core].lanes):
        if lane:
            yield {"ph": "M", "name": "thread_name", **_at(run, core, pipe, 0), "args": {"name": pipe.name}}
        steps = {index: (kind, x) for kind, index, _, x, _ in lane if kind < RESUME}
        shown = 0.0  # instructions overlap on a pipe, but slices may not
        for index, (kind, x) in steps.items():
            op, location, start = instructions[index].op, instructions[index].location, max(shown, starts[index])
            shown = ends[index]
            yield {
                "ph": "X",
                "name": op.name,
                "cat": "sync" if op.sync else "work",
                **_at(run, core, pipe, start),
                "dur": (_nanoseconds(run, shown) - _nanoseconds(run, start)) / 1e3,
                "args": {"line": str(location), "source": location.text},
            }
            signals = [(core, x)] if kind == WAIT else run.releases[core][index] if kind == CROSS_WAIT else []
            for other, signal in signals:
                if other in kept:
                    arrow = {"name": "flag", "cat": "flag", "id": next(arrows)}
                    source = run.program.cores[other].instructions[signal].op.pipe
                    yield {"ph": "s", **arrow, **_at(run, other, source, run.ends[other][signal])}
                    yield {"ph": "f", **arrow, **_at(run, core, pipe, shown)}
