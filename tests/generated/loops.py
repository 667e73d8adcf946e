"""Random loops over several cores, whose addresses move from turn to turn: what the engine batches and rolls.

All the maths is on integers, so that even poison and reinterpreted bytes have one right answer.
"""

import numpy as np
from shorthand import gm

import ascend_jax as asc

ARRAY_BYTES = 1 << 15
UB_BYTES = 4096


def _address(rng, size, unit):
    """A function of the turn and the core that stays in the first half of `size` bytes."""
    start, per_turn, per_core = (int(rng.choice(choices)) * unit for choices in (range(16), STEPS, STEPS))
    wrap = int(rng.choice([2, 3, 1000, 1000]))
    return lambda turn, core: (start + turn % wrap * per_turn + core * per_core * 8) % (size // 2)


STEPS = [0, 0, 1, 2, 4, 4, 8, 9]


def _local(rng, dtype):
    at = _address(rng, UB_BYTES, 32)
    return lambda turn, core: asc.LocalTensor(dtype, asc.TPosition.VECIN, at(turn, 0))


def _global(rng, dtype):
    at, which = _address(rng, ARRAY_BYTES, int(rng.choice([dtype.sizeof(), 32, 32, 64]))), rng.integers(2)
    return lambda turn, core, arrays: arrays[which].reinterpret_cast(dtype)[at(turn, core) // dtype.sizeof() :]


def _copy(rng):
    dtype = [asc.uint8, asc.int16, asc.int32, asc.float32, asc.bfloat16][rng.integers(5)]
    local, far, inward = _local(rng, dtype), _global(rng, dtype), rng.integers(2)
    count, length, gap, ub_gap = (int(n) for n in rng.integers([1, 1, 0, 0], [5, 40, 20, 3]))
    if rng.integers(2):
        length, gap = 32 // dtype.sizeof() * (length % 4 + 1), gap % 2 * 32
    gaps = (gap * dtype.sizeof(), ub_gap)[:: 1 if inward else -1]
    params = asc.DataCopyExtParams(count, length * dtype.sizeof(), *gaps)
    pad = asc.DataCopyPadExtParams(dtype, True, *(int(n) for n in rng.integers(0, 3, 2)), 7)
    if inward:
        return lambda i, core, arrays: asc.data_copy_pad(local(i, core), far(i, core, arrays), params, pad)
    return lambda i, core, arrays: asc.data_copy_pad(far(i, core, arrays), local(i, core), params)


def _binary(rng):
    dtype = [asc.int16, asc.int32][rng.integers(2)]
    function = [asc.add, asc.sub, asc.max][rng.integers(3)]
    dst, a, b = (_local(rng, dtype) for _ in range(3))
    a = dst if rng.integers(2) else a
    lanes = 256 // dtype.sizeof()
    strides = asc.BinaryRepeatParams(*(int(n) for n in rng.integers([1, 0, 0, 8, 0, 1], [3, 3, 3, 17, 17, 17])))
    form = [
        (int(rng.integers(1, 3 * lanes)),),
        (lanes,),
        (int(rng.integers(1, lanes + 1)), int(rng.integers(1, 4)), strides),
        ([int(rng.integers(1, 2**63)), 0], int(rng.integers(1, 3)), strides),
    ][rng.integers(4)]
    return lambda i, core, arrays: function(dst(i, core), a(i, core), b(i, core), *form)


def _with_immediate(rng):
    dst, src, count, varies = _local(rng, asc.int32), _local(rng, asc.int32), int(rng.integers(1, 99)), rng.integers(2)
    if rng.integers(2):
        return lambda i, core, arrays: asc.duplicate(dst(i, core), 3 + i * int(varies), count)
    return lambda i, core, arrays: asc.muls(dst(i, core), src(i, core), 3 + i * int(varies), count)


def _scalar(rng):
    src, dst, far = _local(rng, asc.int32), _local(rng, asc.int32), _global(rng, asc.int32)
    kind = rng.integers(4)

    def step(i, core, arrays):
        value = src(i, core).get_value(i % 5)
        if kind == 0:
            dst(i, core).set_value(i % 7, value * 3 + i)
        elif kind == 1:
            asc.adds(dst(i, core), dst(i, core), value, 24)
        elif kind == 2:
            asc.data_copy(dst(i, core), far(i, core, arrays)[value & 63 :], 16)
        else:
            asc.data_copy(far(i, core, arrays)[(value & 7) * 4 :], dst(i, core), 8)

    return step


def _atomic(rng):
    store, far, indirect = _local(rng, asc.int32), _global(rng, asc.int32), rng.integers(2)

    def step(i, core, arrays):
        asc.set_atomic_add(asc.int32)
        offset = store(i, core).get_value(0) & 24 if indirect else 0
        asc.data_copy(far(i, core, arrays)[offset:], store(i, core), 16)
        asc.set_atomic_none()

    return step


def looping_program(seed):
    """A traced program, and its arrays."""
    rng = np.random.default_rng(seed)
    makers = [_copy, _copy, _copy, _binary, _binary, _binary, _with_immediate, _scalar, _atomic]
    loops = [
        (int(rng.choice([1, 2, 5, 9])), [makers[rng.integers(len(makers))](rng) for _ in range(rng.integers(1, 5))])
        for _ in range(rng.integers(1, 3))
    ]
    preload = int(rng.choice([UB_BYTES, UB_BYTES, 1024]))

    def kernel(x, y, dump):
        arrays, core = [gm(x), gm(y)], int(asc.get_block_idx())
        everything = asc.LocalTensor(asc.uint8, asc.TPosition.VECIN, 0)
        asc.data_copy(everything, arrays[0].reinterpret_cast(asc.uint8)[core * UB_BYTES :], preload)
        for turns, steps in loops:
            for turn in range(turns):
                for step in steps:
                    step(int(turn), core, arrays)
        asc.data_copy(gm(dump).reinterpret_cast(asc.uint8)[core * UB_BYTES :], everything, UB_BYTES)

    dtypes = [np.uint8, np.int16, np.int32, np.float32, asc.bfloat16]
    arrays = [rng.integers(0, 256, ARRAY_BYTES, np.uint8).view(dtypes[rng.integers(5)]) for _ in range(3)]
    return asc.jit(kernel)[int(rng.choice([1, 1, 3]))].trace(*arrays), arrays
