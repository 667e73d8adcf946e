"""What a core keeps in each of its buffers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ascend_jax.arch import ON_CHIP, Buffer
from ascend_jax.errors import Location
from ascend_jax.isa.program import Core, Program

_BAR = 64


class Allocation(NamedTuple):
    name: str
    start: int
    end: int
    location: Location | None
    written: int  # how many of its bytes the core ever writes
    writers: tuple[str, ...]  # pipes
    readers: tuple[str, ...]


@dataclass(frozen=True)
class MemoryMap:
    """The allocations in each buffer that a core uses, by address. Print it."""

    core: str
    sizes: dict[str, int]
    buffers: dict[str, list[Allocation]]

    def __str__(self) -> str:
        lines = [self.core]
        for name, allocations in self.buffers.items():
            taken = np.zeros(self.sizes[name], bool)
            for allocation in allocations:
                taken[allocation.start : allocation.end] = True
            bar = "".join("#" if part.any() else "." for part in np.array_split(taken, _BAR))
            lines.append(f"{name:8}[{bar}] {taken.sum()} of {len(taken)} bytes")
            for label, start, end, location, written, writers, readers in allocations:
                flow = f"{', '.join(writers) or 'nothing'} -> {', '.join(readers) or 'nothing'}"
                lines.append(f"  {start:>6}..{end:<6} {label:20} {written:>6} written  {flow:20} {location or ''}")
        return "\n".join(line.rstrip() for line in lines)


def _touched(program: Program, core: Core) -> dict[tuple[int, str, bool], np.ndarray]:
    """By (buffer, pipe, whether written): a mask of bytes."""
    uses = {
        (access, *places[access.operand.index][:2], op.pipe.name, writes)
        for op, places, _ in core.instructions
        for writes, accesses in ((False, op.reads), (True, op.writes))
        for access in accesses
        if access.operand.buffer in ON_CHIP
    }
    masks: dict[tuple[int, str, bool], np.ndarray] = {}
    for access, space, address, pipe, writes in uses:
        if (space, pipe, writes) not in masks:
            masks[space, pipe, writes] = np.zeros(program.chip.buffer_bytes[space], bool)
        for start, end in zip(*access.runs):
            masks[space, pipe, writes][address + start : address + end] = True
    return masks


def memory_map(program: Program, core: int = 0) -> MemoryMap:
    """The map of `program.cores[core]`."""
    if not 0 <= core < len(program.cores):
        raise LookupError(f"there is no core {core}: the program has {len(program.cores)}")
    masks = _touched(program, program.cores[core])
    buffers: dict[str, list[Allocation]] = {}
    for region in sorted(program.cores[core].regions, key=lambda region: (region.space, region.start, -region.end)):
        parts = {key: mask[region.start : region.end] for key, mask in masks.items() if key[0] == region.space}
        readers, writers = (
            tuple(sorted(pipe for (_, pipe, writes), part in parts.items() if writes == wanted and part.any()))
            for wanted in (False, True)
        )
        written = int(np.any([part for key, part in parts.items() if key[2]], axis=0).sum())
        location = Location.of(region.site) if region.site else None
        allocation = Allocation(region.name, region.start, region.end, location, written, writers, readers)
        buffers.setdefault(Buffer(region.space).name, []).append(allocation)
    sizes = {name: program.chip.buffer_bytes[Buffer[name]] for name in buffers}
    return MemoryMap(str(program.cores[core]), sizes, buffers)
