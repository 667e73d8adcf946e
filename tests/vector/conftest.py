from types import SimpleNamespace

import jax
import numpy as np
import pytest

import ascend_jax as asc

SLOT_BYTES = 8192


def _tensors(arrays):
    return {
        name: asc.LocalTensor(asc.DataType(array.dtype.name), asc.TPosition.VECCALC, slot * SLOT_BYTES, array.size)
        for slot, (name, array) in enumerate(arrays.items())
    }


@pytest.fixture
def run():
    """`run(body, chip, **arrays)` puts each array in UB, calls `body(**tensors)` and returns the arrays afterwards."""

    def run(body, chip="a2", **arrays):
        memory = np.zeros(SLOT_BYTES * len(arrays), np.uint8)
        for slot, array in enumerate(arrays.values()):
            memory[slot * SLOT_BYTES :][: array.nbytes] = array.ravel().view(np.uint8)
        whole = asc.LocalTensor(asc.uint8, asc.TPosition.VECCALC, 0, memory.size)

        def step(state, memory):
            return asc.execute(lambda: body(**_tensors(arrays)), state.write(whole, memory))[0].read(whole)

        # One unoptimised compilation a test keeps the suite quick.
        quick = jax.jit(step, compiler_options={"xla_backend_optimization_level": 0})
        memory = np.asarray(quick(asc.CoreState.create(chip), memory))
        results = {
            name: memory[slot * SLOT_BYTES :][: array.nbytes].view(array.dtype).reshape(array.shape)
            for slot, (name, array) in enumerate(arrays.items())
        }
        return SimpleNamespace(**results)

    return run


@pytest.fixture
def trace():
    """`trace(body, chip, **dtypes)` gives the program of `body(**tensors)`, on tensors of 8 KiB."""

    def trace(body, chip="a2", auto_sync=True, **dtypes):
        arrays = {name: np.zeros(SLOT_BYTES // dtype.sizeof(), dtype.numpy) for name, dtype in dtypes.items()}
        with asc.target(chip):
            return asc.jit(lambda: body(**_tensors(arrays)), auto_sync=auto_sync)[1].trace()

    return trace


@pytest.fixture
def rng():
    return np.random.default_rng(0)
