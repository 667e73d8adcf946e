"""Whether a program reads any byte before it is written. Only the first use of each access at each address can."""

from __future__ import annotations

import numpy as np

from ascend_jax.arch import Buffer
from ascend_jax.check.analysis import Analysis
from ascend_jax.layout.access import Access

_COMPARE_REGISTER_BYTES = 32  # the rest of `Buffer.SCALARS` is values that are written once, before their readers
_ADDRESS_BITS = 32


def reads_unwritten(analysis: Analysis) -> bool:
    """Bytes outside a GM array count as unwritten, and so does all of the library's workspace."""
    table, program = analysis.table, analysis.program
    if any(op.elsewhere for op in table.ops):
        return True  # one core's instructions alone cannot tell
    by_op = [[*((access, False) for access in op.reads), *((access, True) for access in op.writes)] for op in table.ops]
    entries = [entry for some in by_op for entry in some]
    sequence = analysis.sequence[np.argsort(table.core[analysis.sequence], kind="stable")]
    time, entry = table.expand(sequence, list(map(len, by_op)))
    columns = [(access.operand.index, *access.bounds, writes) for access, writes in entries]
    operand, low, high, writes = np.array(columns, np.int64).reshape(-1, 4).T
    place, core = table.first_place[sequence[time]] + operand[entry], table.core[sequence[time]]
    space, address = table.space[place], table.address[place]

    at = np.flatnonzero(space >= Buffer.GM)
    sizes = np.array([0 if array.internal else array.nbytes for array in program.arrays], np.int64)[
        space[at] - Buffer.GM
    ]
    if ((address[at] + low[entry[at]] < 0) | (address[at] + high[entry[at]] > sizes)).any():
        return True

    scalar = (space == Buffer.SCALARS) & (address >= _COMPARE_REGISTER_BYTES)
    slots, is_write = (core[scalar] << _ADDRESS_BITS) + address[scalar], writes[entry[scalar]] > 0
    if not np.isin(slots[~is_write], slots[is_write]).all():
        return True

    at = np.flatnonzero((space <= Buffer.SCALARS) & ~scalar)
    keys = (entry[at] << _ADDRESS_BITS) + address[at]
    streams = {part.tobytes(): part for part in np.split(keys, np.flatnonzero(np.diff(core[at])) + 1)}
    buffers = (*program.chip.buffer_bytes, _COMPARE_REGISTER_BYTES)
    return any(_reads_first(stream, entries, buffers) for stream in streams.values())


def _reads_first(keys: np.ndarray, entries: list[tuple[Access, bool]], sizes: tuple[int, ...]) -> bool:
    written = [bytearray(size) for size in sizes]
    for key in keys[np.sort(np.unique(keys, return_index=True)[1])].tolist():
        entry, address = divmod(key, 1 << _ADDRESS_BITS)
        access, writes = entries[entry]
        memory = written[access.operand.buffer]
        for start, end in zip(access.runs[0].tolist(), access.runs[1].tolist()):
            if memory.find(0, address + start, address + end) >= 0:
                if not writes:
                    return True
                memory[address + start : address + end] = b"\1" * (end - start)
    return False
