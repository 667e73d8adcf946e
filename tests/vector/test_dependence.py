"""What results depend on: gradients, and unwritten lanes."""

import jax
import numpy as np
import pytest

import ascend_jax as asc

SCORES = np.random.default_rng(0).normal(size=64).astype(np.float32)


def launched(body, loaded=64):
    """A function of 64 floats: loads the first `loaded` into `x`, runs `body(y, x, scratch)` and stores `y`."""

    @asc.jit
    def kernel(source: asc.GlobalAddress, result: asc.GlobalAddress):
        y, x, scratch = (asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, at, 128) for at in (0, 512, 1024))
        source_gm, result_gm = asc.GlobalTensor(), asc.GlobalTensor()
        source_gm.set_global_buffer(source)
        result_gm.set_global_buffer(result)
        asc.data_copy_pad(x, source_gm, asc.DataCopyExtParams(1, 4 * loaded), asc.DataCopyPadExtParams())
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        body(y, x, scratch)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(result_gm, y, 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    return lambda x: kernel[1](x, jax.numpy.zeros(64)).result


def gradient(body, weights):
    return jax.grad(lambda x: (launched(body)(x) * weights).sum())(SCORES)


def indices(scratch, step=1):
    asc.create_vec_index(scratch.reinterpret_cast(asc.int32), 0, 64)
    asc.muls(scratch.reinterpret_cast(asc.int32), scratch.reinterpret_cast(asc.int32), step, 64)
    return scratch.reinterpret_cast(asc.uint32)


def test_sorted_scores_carry_their_gradient():
    def body(y, x, scratch):
        asc.sort32(y, x, indices(scratch), 2)
        asc.gather_mask(y, y, 1, False, 0, asc.GatherMaskParams(1, 2, 8, 0))

    ranks = np.argsort(np.argsort(-SCORES.reshape(2, 32))) + np.array([[0], [32]])
    np.testing.assert_array_equal(gradient(body, np.arange(64)), ranks.ravel())


def test_gather_and_select_carry_the_gradient_of_what_they_choose():
    def body(y, x, scratch):
        asc.gather(y, x, indices(scratch, 0), 12, 64)
        asc.compare_scalar(scratch.reinterpret_cast(asc.uint8), x, 0.0, asc.CMPMODE.GT, 64)
        asc.select(y, scratch.reinterpret_cast(asc.uint8), x, y, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, 64)

    np.testing.assert_array_equal(gradient(body, 1), (SCORES > 0) + (np.arange(64) == 3) * (SCORES <= 0).sum())


def test_a_gradient_through_int64_is_refused_not_zero():
    def body(y, x, scratch):
        asc.cast(scratch.reinterpret_cast(asc.int64), x, asc.RoundMode.CAST_RINT, 64)
        asc.cast(y, scratch.reinterpret_cast(asc.int64), asc.RoundMode.CAST_RINT, 64)

    with pytest.raises(asc.KernelError, match="gradient"):
        gradient(body, 1)


def test_select_may_drop_an_unwritten_tail():
    def body(y, x, scratch):
        asc.compare_scalar(
            scratch.reinterpret_cast(asc.uint8),
            indices(scratch[64:]).reinterpret_cast(asc.int32),
            3,
            asc.CMPMODE.EQ,
            64,
        )
        asc.select(y, scratch.reinterpret_cast(asc.uint8), x, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 64)

    np.testing.assert_array_equal(launched(body, 20)(SCORES), SCORES * (np.arange(64) == 3))


def test_a_reduction_over_an_unwritten_lane_is_reported():
    def body(y, x, scratch):
        asc.duplicate(y, 0.0, 64)
        asc.whole_reduce_sum(y, x, 21, 1, 1, 1, 8)

    with pytest.raises(asc.KernelError, match="uninitialised"):
        launched(body, 20)(SCORES)
