"""Seeded programs with strided copies, masks, scalar accesses and atomics, most but not all of it synchronised."""

import itertools

import numpy as np

import ascend_jax as asc

ELEMENTS = 256
ARRAYS = [np.random.default_rng(seed).integers(-99, 99, ELEMENTS, np.int32) for seed in range(2)]
_PIPES = "S", "V", "MTE2", "MTE3"
_ALTERNATE = asc.DataCopyParams(2, 1, 1, 1)  # blocks 0 and 2


def _work(rng, ub, x, y):
    """One random instruction: its pipe, and a function that issues it."""
    a, b = (ub[8 * int(block) :] for block in rng.choice(4, 2))
    gm = (y if rng.random() < 0.7 else x)[8 * int(rng.integers(24)) :]
    far, lane, out = b[64:], int(rng.integers(8)), y[8 * int(rng.integers(24)) :]

    def atomic():
        asc.set_atomic_add(asc.int32)
        asc.data_copy(out, a, 8)
        asc.set_atomic_none()

    choices = [
        ("MTE2", lambda: asc.data_copy(a, gm, 16)),
        ("MTE2", lambda: asc.data_copy(far, gm, _ALTERNATE)),
        ("MTE3", lambda: asc.data_copy(out, far, 8)),
        ("MTE3", lambda: asc.data_copy(out, a, _ALTERNATE)),
        ("MTE3", atomic),
        ("V", lambda: asc.adds(far, a, 1, 16)),
        ("V", lambda: asc.adds(a, far, 1, [0x0F0F, 0], 1, asc.UnaryRepeatParams())),
        ("V", lambda: asc.duplicate(a, 7, [0xF0F0, 0], 1, 1, 8)),
        ("S", lambda: a.set_value(lane, 5)),
        ("S", lambda: far.get_value(lane)),
    ]
    return choices[rng.integers(len(choices))]


def _body(rng, shared, x, y):
    ub = asc.LocalTensor(asc.int32, asc.TPosition.VECCALC, 0, 128)
    asc.data_copy(ub, x, 128)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    ids = {pair: itertools.count() for pair in itertools.permutations(_PIPES, 2)}
    care, late, used = shared.choice([0.5, 0.8, 0.95]), [], []
    for _ in range(shared.integers(3, 9)):
        pipe, issue = _work(rng, ub, x, y)
        for source in dict.fromkeys(reversed(used)):
            if rng.random() > care or source == pipe == "S":
                continue
            if source == pipe:
                asc.pipe_barrier(asc.PipeID[f"PIPE_{pipe}"])
                continue
            flag = asc.HardEvent[f"{source}_{pipe}"], next(ids[source, pipe])
            calls = [asc.set_flag, asc.wait_flag][:: -1 if rng.random() < 0.05 else 1]
            calls[0](*flag)
            if rng.random() < 0.1:
                late.append((calls[1], flag))
            else:
                calls[1](*flag)
        issue()
        used.append(pipe)
        while late and rng.random() < 0.5:
            call, flag = late.pop()
            call(*flag)
        # The cores agree on where they meet.
        meeting, on = shared.random(), asc.PipeID[f"PIPE_{shared.choice(_PIPES[1:])}"]
        if meeting < 0.15:
            asc.sync_all()
        elif meeting < 0.4:
            asc.cross_core_set_flag(int(on), 0, on)
            asc.cross_core_wait_flag(int(on), 0, on)
    for call, flag in late:
        call(*flag)


def random_program(seed):
    rng = np.random.default_rng(seed)

    @asc.jit(auto_sync=bool(rng.integers(2)))
    def kernel(x: asc.GlobalAddress, y: asc.GlobalAddress):
        tensors = asc.GlobalTensor(), asc.GlobalTensor()
        for tensor, address in zip(tensors, (x, y)):
            tensor.set_global_buffer(address)
        own = np.random.default_rng([seed, 1 + int(asc.get_block_idx())])
        _body(own, np.random.default_rng([seed, 9]), *tensors)

    with asc.target("a5" if rng.random() < 0.25 else "a2"):
        return kernel[int(rng.integers(1, 4))].trace(*ARRAYS)
