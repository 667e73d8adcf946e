"""The phrases that findings share."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from ascend_jax.arch import Buffer, Pipe
from ascend_jax.check.analysis import Analysis
from ascend_jax.check.uses import Runs
from ascend_jax.errors import Finding, Kind, Location, Severity
from ascend_jax.isa.op import Sync
from ascend_jax.isa.program import Region
from ascend_jax.isa.sync import POLLED

T = TypeVar("T")
_ASSIGNMENT = re.compile(r"([\w.]+) = [\w.]+\(")


def once_each(items: Iterable[T], key: Callable[[T], Hashable]) -> Iterator[tuple[T, int]]:
    """The first item with each key, and how many have it."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return ((group[0], len(group)) for group in groups.values())


def finding(
    analysis: Analysis, kind: Kind, message: str, numbers: Iterable[int], count: int = 1, severity: Severity = "error"
) -> Finding:
    return Finding(kind, severity, message, tuple(dict.fromkeys(map(analysis.location, numbers))), count)


def event_name(event: tuple[Pipe, Pipe]) -> str:
    return f"{event[0].name}_{event[1].name}"


def flag_name(sync: Sync) -> str:
    if sync.event:
        return f"{event_name(sync.event)} id {sync.id}"
    return "a flag in GM" if sync.mode == POLLED else f"cross-core flag {sync.id}"


def mention(analysis: Analysis, number: int) -> str:
    """An instruction by its name and line and, if that call runs more than once on its core, by its pass."""
    table = analysis.table
    op, _, site = table.instructions[number]
    core = table.core[number]
    start, stop = table.base[core : core + 2]
    passes = [
        index
        for index, (other, _, at) in enumerate(table.instructions[start:stop], start)
        if at[1] == site[1] and at[0] is site[0] and other.name == op.name and other.pipe == op.pipe
    ]
    which = f", pass {passes.index(number) + 1} of {len(passes)}" if len(passes) > 1 else ""
    return f"{op.name} (line {analysis.location(number).line}{which})"


def byte_ranges(runs: Runs) -> str:
    starts, ends = runs
    whole = f"bytes {starts[0]}..{ends[-1]}"
    return whole if len(starts) == 1 else f"{int((ends - starts).sum())} of {whole} (first {starts[0]}..{ends[0]})"


def tensor_name(analysis: Analysis, number: int, operand: int) -> str:
    op, places, _ = analysis.table.instructions[number]
    space, _, region = places[operand]
    name = analysis.program.space_name(space)
    if space >= Buffer.GM:
        return f"{name} (counted from a run-time offset)" if op.indirect and op.indirect.operand == operand else name
    return f"{name} ({region_name(region)})"


def region_name(region: Region) -> str:
    """With the variable that its line assigns, where that is plain."""
    if region.site is None:
        return region.name
    location = Location.of(region.site)
    assigned = _ASSIGNMENT.match(location.text)
    return f"{f'`{assigned[1]}`, ' if assigned else ''}{region.name} from line {location.line}"
