"""Runs a generated program on the engine and on `CoreState`.

A step is a function `step(rng, gm)` that makes one random legal call, or a few. `gm` is a `GlobalTensor` of
`GM_BYTES` uint8, to be reinterpreted and sliced. Steps keep within the first `LOCAL_BYTES` of each on-chip buffer (all of
BIAS), and put back the registers that they change. Flags are not needed.
"""

import numpy as np

import ascend_jax as asc

GM_BYTES = LOCAL_BYTES = 8192


def random_memory(rng):
    """Bytes that make finite floats of ordinary size at every width."""
    data = rng.integers(0, 256, GM_BYTES, np.uint8)
    data[1::2] = data[1::2] & 0x83 | 0x3C
    return data


def whole(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def both_ways(body, *arrays, chip="a2"):
    """The arrays after `body(*addresses)`: from a launch, and from the bare machine."""
    with asc.target(chip):
        launched = asc.jit(lambda a, b: body(a, b), check="off")[1](*(array.copy() for array in arrays))
    return launched, asc.execute(body, asc.CoreState.create(chip), *arrays)[1]
