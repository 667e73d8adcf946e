"""Holds an instruction's addresses to their tensors, buffers and alignment."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ascend_jax.arch import Buffer
from ascend_jax.check.wording import region_name
from ascend_jax.errors import fault
from ascend_jax.isa.op import Op
from ascend_jax.isa.program import Place, Region

if TYPE_CHECKING:
    from ascend_jax.lang.recorder import Recorder

_WILD = 2**30  # bytes outside a GM array, past which even a read is no overhanging tail


def describe(region: Region) -> str:
    extent = f"bytes {region.start}..{region.end}" if region.end < 1 << 60 else f"from byte {region.start}"
    return f"{region_name(region)} ({extent})"


def allocations(recorder: Recorder, space: int, most: int = 8) -> str:
    regions = [describe(region) for region in recorder.core.regions if region.space == space]
    more = f" and {len(regions) - most} more" if len(regions) > most else ""
    return f"allocated there: {'; '.join(regions[:most])}{more}" if regions else "nothing else is allocated there"


def check_place(recorder: Recorder, op: Op, index: int, place: Place, low: int, high: int, alignment: int) -> None:
    space, offset, region = place
    program, report = recorder.program, recorder.trace.report
    name = program.space_name(space)
    if offset % alignment:
        mend = f". Mend: start at byte {offset - offset % alignment} or {offset + -offset % alignment}"
        if op.name == "data_copy" and space == Buffer.UB:
            mend += ", and leave odd offsets to the GM side and odd lengths to data_copy_pad"
        raise fault(
            "alignment",
            f"{op.name} needs an address in {name} that is a multiple of {alignment} bytes, not {offset}{mend}",
        )
    written = [access.bounds for access in op.writes if access.operand.index == index]
    start, end = offset + low, offset + high
    action = f"{op.name} {'writes' if written else 'reads'} bytes {start}..{end} of {name}"
    if region.freed_at:
        report(
            "queue",
            "error",
            f"{action} after free_tensor gave them back. Mend: free it after its last use",
            region.freed_at,
        )
    if space >= Buffer.GM:
        size = program.arrays[space - Buffer.GM].nbytes
        if start < -_WILD or start > size + _WILD:
            raise fault("bounds", f"{action}, which has {size} bytes")
        if start < 0 or end > size:
            # A read gives unwritten bytes, which matter only if they reach an output.
            if written:
                report("bounds", "error", f"{action}, which has {size} bytes. Mend: store a tail with data_copy_pad")
            return
    elif start < 0 or end > recorder.chip.buffer_bytes[space]:
        size = recorder.chip.buffer_bytes[space]
        raise fault("bounds", f"{action}, which has {size} bytes; {allocations(recorder, space)}")
    if start < region.start or end > region.end:
        victim = _victim(recorder, op, index, place)
        outside = f"{action}, outside {describe(region)}"
        if victim:
            report("bounds", "error", f"{outside} and inside {describe(victim)}", victim.site)
        else:
            report("bounds", "warning", outside)


def _victim(recorder: Recorder, op: Op, index: int, place: Place) -> Region | None:
    """A live tensor that the overrun lands in. One that was declared over the same bytes is an alias, not a victim."""
    space, offset, region = place
    runs = [access.runs for access in op.reads + op.writes if access.operand.index == index]
    for other in recorder.live.values():
        apart = other.space == space and (other.start >= region.end or other.end <= region.start)
        if apart and any(
            ((starts + offset < other.end) & (ends + offset > other.start)).any() for starts, ends in runs
        ):
            return other
    return None
