"""Runs a program on the engine and on `CoreState`.

Generated programs are made of steps: functions `step(rng, gm)` that make one random legal call, or a few. `gm` is a
`GlobalTensor` of `GM_BYTES` uint8, to be reinterpreted and sliced. Steps keep within the first `LOCAL_BYTES` of each
on-chip buffer, and put back the registers that they change. Flags are not needed.
"""

import numpy as np

import ascend_jax as asc
from ascend_jax.engine import compile_program
from ascend_jax.flow.order import order
from ascend_jax.machine import shared_memories

GM_BYTES = LOCAL_BYTES = 8192


def random_memory(rng, nbytes=GM_BYTES):
    """Bytes that make finite floats of ordinary size at every width."""
    data = rng.integers(0, 256, nbytes, np.uint8)
    data[1::2] = data[1::2] & 0x83 | 0x3C
    return data


def on_machine(program, arrays):
    states = [asc.CoreState.create(program.chip, core.scalar_bytes) for core in program.cores]
    shared = shared_memories(program, arrays)
    for core, _, instruction in order(program):
        states[core], shared = states[core].step(instruction, shared)
    return [np.asarray(shared[space]) for space in range(asc.Buffer.GM, asc.Buffer.GM + len(arrays))]


def on_engine(program, arrays, tuning=None):
    run, reads, writes = compile_program(program, tuning)
    results = dict(enumerate(arrays, asc.Buffer.GM))
    results |= zip(writes, run(*(results[space] for space in reads)))
    return [np.ravel(result).view(np.uint8) for space, result in sorted(results.items()) if space >= asc.Buffer.GM]


def assert_engine_matches_machine(program, arrays, tuning=None):
    assert program.complete, program.findings
    for got, expected in zip(on_engine(program, arrays, tuning), on_machine(program, arrays), strict=True):
        np.testing.assert_array_equal(got, expected)
