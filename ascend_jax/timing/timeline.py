"""A prediction of a kernel's time on silicon, and what accounts for it."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ascend_jax.arch import Chip, Pipe, Unit
from ascend_jax.collector import collector_paused
from ascend_jax.errors import KernelError
from ascend_jax.isa.op import Op
from ascend_jax.isa.program import Program
from ascend_jax.timing import chrome, paths
from ascend_jax.timing.costs import bytes_moved, multiply_cycles, path_of
from ascend_jax.timing.memory import Memory
from ascend_jax.timing.paths import LineTime
from ascend_jax.timing.simulation import Simulation, block_slots

# As in the columns of the vendor's profiler.
_UNITS = {Unit.CUBE: "aic", Unit.VECTOR: "aiv"}
_PIPES = {Pipe.S: "scalar", Pipe.V: "vec", Pipe.M: "mac", Pipe.FIX: "fixpipe"}
_SATURATED = 0.8


def ratio_name(unit: Unit, pipe: Pipe) -> str:
    return f"{_UNITS[unit]}_{_PIPES.get(pipe, pipe.name.lower())}_ratio"


class Roofline(NamedTuple):
    """A kernel against the whole chip's cube units, or its vector units if it does not multiply."""

    operations: int  # two for a multiply-add, one for each element that a vector instruction writes
    intensity: float  # operations for each byte to or from HBM
    tera_ops: float  # a second, as achieved
    peak_tera_ops: float  # of the units, for the types used
    roof_tera_ops: float  # the most that the units and HBM allow at this intensity


@collector_paused()
def estimate(program: Program, *, warm_l2: bool = False) -> Timeline:
    """Predicts a program's time on its chip. With `warm_l2`, arrays that fit in L2 are there at the start."""
    if not isinstance(program, Program):
        raise TypeError(f"estimate takes a Program, from kernel[blocks].trace(...), not a {type(program).__name__}")
    if not program.complete:
        raise KernelError(finding for finding in program.findings if finding.severity == "error")
    fits = sum(array.nbytes for array in program.arrays) <= program.chip.l2_bytes
    return Timeline(Simulation(program, Memory(program, warm_l2 and fits)))


def launch_microseconds(chip: Chip, cores: int) -> float:
    return chip.rates.launch_us + chip.rates.launch_us_per_core * max(cores - 1, 0)


class Timeline:
    """`print` it for a report. `microseconds` includes the launch and follows the slowest core."""

    def __init__(self, run: Simulation) -> None:
        self.run, self.program, self.chip = run, run.program, run.program.chip
        slots = block_slots(self.program)
        self.launch_microseconds = launch_microseconds(self.chip, sum(c.block < slots for c in self.program.cores))
        self.cycles = max(run.finished, default=0.0)
        self.microseconds = self.launch_microseconds + self.cycles / self.chip.clock_mhz

    @cached_property
    def busy_cycles(self) -> dict[tuple[Unit, Pipe], float]:
        """The time with work under way, waiting on memory included, summed over the cores."""
        busy: dict[tuple[Unit, Pipe], float] = defaultdict(float)
        for number, core in enumerate(self.program.cores):
            for pipe in self.run.plans[number].working:
                starts, ends = self.run.spans(number, pipe)
                busy[core.unit, pipe] += float((ends - np.maximum(starts, np.append(0, ends[:-1]))).sum())
            busy[core.unit, Pipe.S] += len(core.instructions) * self.chip.rates.issue_cycles
        return dict(sorted(busy.items()))

    @cached_property
    def _ratios(self) -> dict[tuple[Unit, Pipe], float]:
        totals = dict.fromkeys(Unit, 0.0)
        for core, launched, finished in zip(self.program.cores, self.run.launched, self.run.finished):
            totals[core.unit] += finished - launched
        return {key: cycles / totals[key[0]] for key, cycles in self.busy_cycles.items() if cycles}

    @property
    def busy(self) -> dict[str, float]:
        """Each pipe's busy share of its cores' time, under the vendor's names, such as `aic_mac_ratio`."""
        return {ratio_name(*key): ratio for key, ratio in self._ratios.items()}

    @cached_property
    def _op_counts(self) -> Counter[Op]:
        counts: Counter[Op] = Counter()
        for plan, cores in Counter(self.run.plans).items():
            counts.update({op: count * cores for op, count in Counter(plan.ops).items() if not op.sync})
        return counts

    @cached_property
    def bytes(self) -> dict[str, int]:
        """What each path carries, such as `GM->L1`, and how much of it reaches HBM."""
        moved: Counter[str] = Counter()
        for op, count in self._op_counts.items():
            if op.pipe not in (Pipe.S, Pipe.V, Pipe.M):
                moved["->".join(buffer.name if buffer is not None else "fill" for buffer in path_of(op))] += (
                    bytes_moved(op) * count
                )
        return dict(moved + self.run.memory.bytes)

    @cached_property
    def roofline(self) -> Roofline:
        multiplies = any(op.pipe == Pipe.M for op in self._op_counts)
        operations, cycles = 0, 0.0
        for op, count in self._op_counts.items():
            if op.pipe == Pipe.M and "k" in op.facts:
                operations += 2 * op.facts["m"] * op.facts["n"] * op.facts["k"] * count
                cycles += multiply_cycles(op, self.chip.rates) * count
            elif op.pipe == Pipe.V and not multiplies:
                operations += sum(access.size for access in op.writes) * count
                cycles += bytes_moved(op) / 256 * count
        cores = self.chip.cube_cores if multiplies else self.chip.vector_cores
        peak = operations / (cycles or 1) * cores * self.chip.clock_mhz / 1e6
        intensity = operations / (self.run.memory.bytes.total() or 1)
        roof = min(peak, intensity * self.chip.rates.hbm_gb_per_s / 1e3)
        return Roofline(operations, intensity, operations / (self.microseconds or 1) / 1e6, peak, roof)

    @cached_property
    def critical_path(self) -> list[LineTime]:
        """The lines on the chain of instructions that ends last. With the launch they add up to `microseconds`."""
        return paths.by_line(paths.critical_path(self.run), 1 / self.chip.clock_mhz)

    @cached_property
    def stalls(self) -> list[LineTime]:
        """How long a pipe stands idle at each wait, on a core of the block that ends last."""
        return paths.by_line(paths.stalls(self.run, self.run.slowest_block), 1 / self.chip.clock_mhz)

    @cached_property
    def bound(self) -> str:
        """One sentence on what holds the kernel back."""
        if self.launch_microseconds >= self.microseconds / 2 or not self.critical_path:
            return f"Bound by the launch, which takes {self.launch_microseconds:.1f} us: there is too little work."
        hbm = self.run.memory.hbm_cycles / self.cycles
        if hbm >= _SATURATED:
            return f"Bound by HBM, which is {hbm:.0%} busy: only moving fewer bytes past L2 will help."
        (unit, pipe), ratio = max(self._ratios.items(), key=lambda item: item[1])
        cores = f"the {unit.name.lower()} cores"
        if ratio >= _SATURATED:
            line = next((line for line in self.critical_path if line.pipe == pipe), self.critical_path[0])
            return f"Bound by {pipe.name} on {cores}, which is {ratio:.0%} busy, chiefly with {_named(line)}."
        return (
            f"Bound by pipes waiting for each other: the busiest, {pipe.name} on {cores}, is only {ratio:.0%} busy, "
            f"and {_named(self.critical_path[0])} leads the critical path."
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """By the suffix: `.json` is a Chrome trace, for Perfetto; `.png` and `.svg` are pictures of the timeline."""
        if Path(path).suffix.lower() == ".json":
            return chrome.save(self.run, Path(path))
        from ascend_jax.timing import pictures

        pictures.save(pictures.timeline(self.run, f"{self._title}\n{self.bound}"), Path(path))

    def save_buffer_map(self, path: str | os.PathLike[str]) -> None:
        """A `.png` or `.svg` picture of where the tensors lie in the on-chip buffers."""
        from ascend_jax.timing import pictures

        pictures.save(pictures.buffer_map(self.program), Path(path))

    @property
    def _title(self) -> str:
        return f"{self.program.name} on {self.chip.name}: {self.microseconds:.2f} us"

    def __repr__(self) -> str:
        return f"<Timeline of {self._title}>"

    def report(self, lines: int = 5) -> str:
        roofline = self.roofline
        sections = {
            f"{self._title}, of which the launch is {self.launch_microseconds:.2f} us": [self.bound],
            "Busy": [f"{name:18}{ratio:6.1%}" for name, ratio in self.busy.items()],
            "Bytes": [f"{path:14}{count:18,}" for path, count in self.bytes.items()],
            "Roofline": [
                f"{roofline.tera_ops:.3g} of {roofline.roof_tera_ops:.3g} tera-operations a second, "
                f"at {roofline.intensity:.3g} operations a byte of HBM traffic"
            ][: roofline.operations],
            "Critical path": list(map(str, self.critical_path[:lines])),
            "Stalls": list(map(str, self.stalls[:lines])),
        }
        return "\n".join("\n  ".join([title, *rows]) for title, rows in sections.items() if rows)

    __str__ = report


def _named(line: LineTime) -> str:
    return f"{line.instruction} at {Path(line.location.file).name}:{line.location.line}"
