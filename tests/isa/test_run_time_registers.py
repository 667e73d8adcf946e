"""Pad values and quantisation words that a kernel reads are data: they work under `jit` and `grad`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from shorthand import gm

import ascend_jax as asc

P = asc.TPosition
UB = asc.LocalTensor(asc.float32, P.VECIN, 0, 8)


def padded(x, value, y, in_params: asc.ConstExpr[bool]):
    pad = gm(value).get_value(0)
    if not in_params:
        asc.set_pad_value(pad)
    padding = asc.DataCopyPadExtParams(asc.float32, in_params, 1, 2, pad)
    asc.data_copy_pad(UB, gm(x), asc.DataCopyExtParams(1, 20), padding)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(gm(y), UB, 8)


@pytest.mark.parametrize("in_params", [True, False])
def test_a_pad_value_has_a_gradient(in_params):
    def total(value):
        return asc.jit(padded)[1](jnp.ones(5), value, jnp.zeros(8), in_params).y @ jnp.arange(1.0, 9.0)

    result, gradient = jax.jit(jax.value_and_grad(total))(jnp.full(1, 0.5))
    assert (result, gradient[0]) == (20 + 0.5 * 16, 16)


def test_a_value_does_not_outlive_its_kernel():
    arrays = np.ones(5, np.float32), np.ones(1, np.float32), np.zeros(8, np.float32)
    state, _ = asc.execute(lambda *addresses: padded(*addresses, False), asc.CoreState.create("a2"), *arrays)
    again = asc.DataCopyExtParams(1, 20), asc.DataCopyPadExtParams(asc.float32, False, 1, 2)
    with pytest.raises(asc.KernelError, match="set it again"):
        asc.execute(lambda x: asc.data_copy_pad(UB, gm(x), *again), state, arrays[0])


@pytest.mark.parametrize("by_register", [True, False])
def test_a_quantisation_word(by_register):
    l0c = asc.LocalTensor(asc.int32, P.CO1, 0, 256)
    state = asc.CoreState.create("a2").write(l0c, np.arange(256, dtype=np.int32))

    def kernel(words, y):
        word = gm(words).get_value(0)
        if by_register:
            asc.set_fix_pipe_pre_quant_flag(word)
            asc.data_copy(gm(y), l0c, asc.DataCopyCO12DstParams(16, 16, 16, 16, asc.QuantModes.DEQF16))
        else:
            asc.fixpipe(gm(y), l0c, asc.FixpipeParamsV220(16, 16, 16, 16, asc.QuantModes.DEQF16, word))

    run = jax.jit(lambda words: asc.execute(kernel, state, words, jnp.zeros(256, jnp.float16))[1][1])
    np.testing.assert_array_equal(run(np.float32([0.25]).view(np.uint32)), np.arange(256) / 4)


def test_the_pad_value_of_a_3d_load():
    l1, l0a = (asc.LocalTensor(asc.float16, position, 0, 256) for position in (P.A1, P.A2))
    state = asc.CoreState.create("a2").write(l1, np.ones(256, np.float16))

    def kernel(value):
        pad = gm(value).get_value(0)
        asc.load_data(l0a, l1, asc.LoadData3DParamsV2((1, 1, 1, 1), 2, 2, 16, 16, 16, pad_value=pad))

    loaded = jax.jit(lambda value: asc.execute(kernel, state, value)[0].read(l0a))(np.float16([7]))
    np.testing.assert_array_equal(loaded[::16], np.pad(np.ones((2, 2)), 1, constant_values=7).ravel())


def test_the_store_atomic_register_reads_back():
    seen = []

    def kernel():
        seen.append(asc.get_store_atomic_config())
        asc.set_store_atomic_config(asc.AtomicDtype.ATOMIC_F16, asc.AtomicOp.ATOMIC_SUM)
        seen.append(asc.get_store_atomic_config())

    asc.execute(kernel, asc.CoreState.create("a2"))
    assert seen == [(0, 0), (2, 0)]
