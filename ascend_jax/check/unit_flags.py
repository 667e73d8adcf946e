"""Unit flags: a bit for each fractal of L0C, which `mmad` needs clear and `fixpipe` needs set.

With `unit_flag=3` an instruction flips the bits of its fractals when it is done; with 2 it leaves them.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from ascend_jax.arch import Buffer, Pipe
from ascend_jax.check.analysis import Analysis
from ascend_jax.check.wording import finding, mention, once_each
from ascend_jax.errors import Finding, Kind
from ascend_jax.isa.op import Op

FRACTAL_BYTES = 1024
HAND_OVER = 3

Fault = tuple[Kind, int, int | None]  # the instruction, and the `mmad` that set the bits in its way


@lru_cache(maxsize=1 << 10)
def _fractals(op: Op, addresses: tuple[int, ...]) -> int:
    bits = 0
    for access in op.reads + op.writes:
        if access.operand.buffer == Buffer.L0C:
            address = addresses[access.operand.index]
            for start, end in zip(*(edges.tolist() for edges in access.runs)):
                bits |= (2 << (address + end - 1) // FRACTAL_BYTES) - (1 << (address + start) // FRACTAL_BYTES)
    return bits


def _first_fault(analysis: Analysis, numbers: Iterator[int]) -> Fault | None:
    full: dict[int, int] = {}  # an `mmad`, and those of its fractals that no `fixpipe` has taken
    for number in numbers:
        op, places, _ = analysis.table.instructions[number]
        bits = _fractals(op, tuple(address * (space == Buffer.L0C) for space, address, _ in places))
        hands_over = op.facts["unit_flag"] == HAND_OVER
        if op.pipe == Pipe.M:
            for holder, held in full.items():
                if held & bits:
                    return "deadlock", number, holder
            if hands_over:
                full[number] = bits
        elif bits & ~sum(full.values()):
            return "deadlock", number, None
        elif hands_over:
            full = {holder: held & ~bits for holder, held in full.items() if held & ~bits}
    return ("flag", min(full), None) if full else None


def unit_flags(analysis: Analysis) -> Iterator[Finding]:
    flagged = analysis.table.where(lambda op: op.facts.get("unit_flag"))
    by_core = groupby(flagged, analysis.core)
    faults = [found for _, numbers in by_core if (found := _first_fault(analysis, numbers))]
    for (kind, number, holder), count in once_each(faults, lambda found: analysis.location(found[1])):
        if holder is not None:
            what = f"waits for the unit flags that {mention(analysis, holder)} set, and no fixpipe between clears them"
            mend = "use unit_flag=2 on all but the last mmad into a tile, and 3 on the fixpipe that empties it"
        elif kind == "deadlock":
            what = "waits for unit flags in L0C that no mmad before it has set"
            mend = "use unit_flag=3 on the last mmad into the tile, and 2 on all but the last fixpipe of a fractal"
        else:
            what = "sets unit flags in L0C that nothing clears, so the next kernel's mmad would hang"
            mend = "move the whole tile out with unit_flag=3"
        message = f"on {analysis.core(number)}, {mention(analysis, number)} {what}. Mend: {mend}"
        yield finding(analysis, kind, message, [number] if holder is None else [holder, number], count)
