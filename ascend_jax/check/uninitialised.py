"""Bytes that nothing wrote, where they reach an output."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ascend_jax.arch import Buffer
from ascend_jax.arch.sizes import BLOCK_BYTES
from ascend_jax.check.analysis import Analysis
from ascend_jax.check.first_reads import reads_unwritten
from ascend_jax.check.provenance import Provenance, Read
from ascend_jax.check.uses import Runs
from ascend_jax.check.wording import byte_ranges, finding, mention, once_each, tensor_name
from ascend_jax.errors import Finding
from ascend_jax.flow.unwritten import leaks


def _runs(addresses: np.ndarray) -> Runs:
    addresses = np.unique(addresses)
    breaks = np.flatnonzero(np.diff(addresses) > 1)
    return addresses[np.append(0, breaks + 1)], addresses[np.append(breaks, -1)] + 1


def _origin(analysis: Analysis, read: Read) -> str:
    reader = analysis.table.number(read.position)
    who, runs = mention(analysis, reader), _runs(read.addresses)
    padding = f"UB rows are padded to {BLOCK_BYTES} bytes, so step from row to row by the padded length"
    if read.space == Buffer.SCALARS:
        if analysis.op(reader).name == "data_copy_pad":
            return f"It is padding that {who} left unspecified. Mend: {padding}, or give the copy a padding value"
        return f"It comes from a register that {who} reads before anything sets it. Mend: set it first"
    where = f"{who} reads {byte_ranges(runs)} of {tensor_name(analysis, reader, read.operand)}"
    if read.space >= Buffer.GM and not analysis.program.is_internal(read.space):
        size = analysis.program.shared_bytes[read.space]
        return f"{where}, which has {size} bytes. Mend: store only the lanes that come from inside the array"
    partial = read.space == Buffer.UB and runs[0][0] % BLOCK_BYTES
    return f"{where} before anything writes them. Mend: {padding if partial else 'write them first, or use fewer'}"


def uninitialised(analysis: Analysis) -> Iterator[Finding]:
    if not reads_unwritten(analysis):  # this spares most kernels the dataflow graph
        return
    program, number = analysis.program, analysis.table.number
    for leak, count in once_each(leaks(program), lambda leak: analysis.location(number(leak.position))):
        store = number(leak.position)
        op, places, _ = analysis.table.instructions[store]
        operand = next(access.operand.index for access in op.writes if access.operand.buffer == Buffer.GM)
        space = places[operand][0]
        inside = leak.offsets[(leak.offsets >= 0) & (leak.offsets < program.shared_bytes[space])]
        read = Provenance(program, space, inside, leak.position).first_unwritten()
        message = (
            f"on {analysis.core(store)}, {mention(analysis, store)} stores unwritten data in "
            f"{byte_ranges(_runs(leak.offsets))} of {tensor_name(analysis, store, operand)}"
        )
        if read:
            message += f". {_origin(analysis, read)}"
        yield finding(analysis, "uninitialised", message, [number(read.position), store] if read else [store], count)
