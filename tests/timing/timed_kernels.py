"""Small kernels whose timing can be reasoned about."""

import jax
import numpy as np

import ascend_jax as asc
from ascend_jax import HardEvent


def halves(*shape):
    return jax.ShapeDtypeStruct(shape, np.float16)


def in_gm(address, cached=True):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    if not cached:
        tensor.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
    return tensor


def in_ub(address, count=0, dtype=asc.float16):
    return asc.LocalTensor(dtype, asc.TPosition.VECCALC, address, count)


@asc.jit
def exponential(x: asc.GlobalAddress, y: asc.GlobalAddress, n: int, tile: int = 4096, buffers: int = 2, racy=False):
    share = n // asc.get_block_num()
    assert share % tile == 0
    x, y = (in_gm(address + asc.get_block_idx() * share) for address in (x, y))
    slots = [in_ub(2 * tile * slot, tile) for slot in range(buffers)]
    for slot in range(buffers):
        asc.set_flag(HardEvent.MTE3_MTE2, slot)
    for turn in range(share // tile):
        slot = turn % buffers
        asc.wait_flag(HardEvent.MTE3_MTE2, slot)
        asc.data_copy(slots[slot], x[turn * tile :], tile)
        if not racy:
            asc.set_flag(HardEvent.MTE2_V, slot)
            asc.wait_flag(HardEvent.MTE2_V, slot)
        asc.exp(slots[slot], slots[slot], tile)
        asc.set_flag(HardEvent.V_MTE3, slot)
        asc.wait_flag(HardEvent.V_MTE3, slot)
        asc.data_copy(y[turn * tile :], slots[slot], tile)
        asc.set_flag(HardEvent.MTE3_MTE2, slot)
    for slot in range(buffers):
        asc.wait_flag(HardEvent.MTE3_MTE2, slot)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def exponential_program(blocks, n, **options):
    return exponential[blocks].trace(halves(n), halves(n), n, **options)
