"""Pictures of a timeline and of the on-chip buffers. They need matplotlib: `pip install ascend-jax[plot]`."""

from __future__ import annotations

import io
import textwrap
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ascend_jax.arch import ON_CHIP, Pipe
from ascend_jax.errors import Location
from ascend_jax.isa.program import Program, Region
from ascend_jax.timing.simulation import Simulation

KIB = 1024
_FLOW = (Pipe.MTE2, Pipe.MTE1, Pipe.M, Pipe.V, Pipe.FIX, Pipe.MTE3, Pipe.S)  # the order in which data passes
_COLOURS = dict(zip(_FLOW, ("#4477aa", "#66ccee", "#ee6677", "#228833", "#ccbb44", "#aa3377", "#888888")))
_CLOSE_UP = 48  # instructions on the busiest pipe
_MOST_BARS = 200
_HALF = 0.38  # of a bar's height


def save(figure: Figure, path: Path) -> None:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in ("png", "svg"):
        raise ValueError(f"{path} must end in .png or .svg for a picture, or in .json for a timeline's trace")
    drawn = io.BytesIO()
    figure.savefig(drawn, format=kind, dpi=100)
    path.write_bytes(drawn.getvalue())


def timeline(run: Simulation, title: str) -> Figure:
    """The block that ends last: all of it, and below that its start, if there is too much to tell apart."""
    clock, rows = run.program.chip.clock_mhz, {}
    for core in run.slowest_block:
        for pipe in _FLOW:
            if pipe in run.plans[core].working:
                starts, ends = run.spans(core, pipe)
                rows[f"{run.program.cores[core]}  {pipe.name}"] = starts / clock, ends / clock, _COLOURS[pipe]
    end = max(run.finished, default=0) / clock or 1
    close_up = min((ends[_CLOSE_UP] for _, ends, _ in rows.values() if len(ends) > _CLOSE_UP), default=end)
    limits = [end, close_up] if close_up < end / 2 else [end]
    figure = Figure((10, 0.9 + len(limits) * (0.5 + 0.26 * len(rows))), layout="constrained")
    lines = [piece for line in title.splitlines() for piece in textwrap.wrap(line, 125)]
    figure.suptitle("\n".join(lines), fontsize=10, x=0.01, ha="left", parse_math=False)
    panels = figure.subplots(len(limits), squeeze=False)[:, 0]
    for axes, limit in zip(panels, limits):
        for number, (starts, ends, colour) in enumerate(rows.values()):
            _draw_work(axes, number, starts[starts < limit], ends[starts < limit], colour)
        _frame(axes, list(rows), limit)
    if len(limits) > 1:
        panels[0].axvspan(0, close_up, fill=False, linewidth=0.8, linestyle="--")
    panels[-1].set_xlabel("microseconds after the launch" + (" (the dashed part)" if len(limits) > 1 else ""))
    return figure


def _draw_work(axes: Axes, row: int, starts: np.ndarray, ends: np.ndarray, colour: str) -> None:
    """A bar for each instruction, or where they are too many, a band as thick as the pipe is busy."""
    starts = np.maximum(starts, np.append(0, ends[:-1]))
    if len(starts) <= _MOST_BARS:
        bars = list(zip(starts, ends - starts))
        axes.broken_barh(bars, (row - _HALF, 2 * _HALF), facecolor=colour, edgecolor="black", linewidth=0.15)
        return
    busy = np.cumsum(ends - starts)
    times, so_far = np.column_stack([starts, ends]).ravel(), np.column_stack([busy - (ends - starts), busy]).ravel()
    edges = np.linspace(0, ends[-1], min(len(starts) // 8, _MOST_BARS) + 1)
    share = np.diff(np.interp(edges, times, so_far)) / edges[1]
    axes.stairs(row + _HALF - 2 * _HALF * share, edges, baseline=row + _HALF, fill=True, color=colour)


def _frame(axes: Axes, labels: list[str], limit: float) -> None:
    axes.set(xlim=(0, limit), ylim=(len(labels) - 0.4, -0.6))
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params(labelsize=9, left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)


def buffer_map(program: Program) -> Figure:
    """The tensors of the first block's cores, each with the line that made it."""
    cores = [core for core in program.cores if not (core.block or core.sub_block)]
    found = {buffer: [r for core in cores for r in core.regions if r.space == buffer] for buffer in ON_CHIP}
    used = {buffer: regions for buffer, regions in found.items() if regions}
    figure = Figure((10, 0.6 + 0.95 * max(len(used), 1)), layout="constrained")
    figure.suptitle(f"{program.name} on {program.chip.name}: KiB", fontsize=10, x=0.01, ha="left", parse_math=False)
    for number, (buffer, regions) in enumerate(used.items()):
        axes, size = figure.add_subplot(len(used), 1, number + 1), program.chip.buffer_bytes[buffer]
        levels = _levels(regions)
        sites = list(dict.fromkeys(map(_label, regions)))
        axes.set_facecolor("#eeeeee")
        for level, row in enumerate(levels):
            for region in row:
                width, label = region.end - region.start, _label(region)
                colour = f"C{sites.index(label) % 10}"
                axes.barh(level, width / KIB, 0.9, region.start / KIB, color=colour, alpha=0.55, edgecolor="white")
                if width / size > len(label) / 150 and len(levels) <= 4:
                    middle = (region.start + width / 2) / KIB
                    axes.text(middle, level, label, ha="center", va="center", fontsize=8, parse_math=False)
        _frame(axes, [""] * len(levels), size / KIB)
        axes.set_ylabel(buffer.name, rotation=0, ha="right", va="center")
    return figure


def _label(region: Region) -> str:
    if region.site is None:
        return region.name
    location = Location.of(region.site)
    return f"{Path(location.file).name}:{location.line}"


def _levels(regions: list[Region]) -> list[list[Region]]:
    """Rows in which no two regions overlap."""
    levels: list[list[Region]] = []
    for region in sorted(regions, key=lambda region: (region.start, -region.end)):
        level = next((level for level in levels if level[-1].end <= region.start), None)
        if level is None:
            levels.append([region])
        else:
            level.append(region)
    return levels
