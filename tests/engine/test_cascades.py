"""Maxima of maxima run as one wide reduction, and sums of sums are one for gradients."""

import jax
import numpy as np
import pytest
from generated.harness import assert_engine_matches_machine
from shorthand import gm

import ascend_jax as asc
from ascend_jax.engine.cascades import whole_rows
from ascend_jax.engine.plan import make_plan
from ascend_jax.kernels.reductions import row_maximum

VALUE = asc.ReduceOrder.ORDER_ONLY_VALUE


@asc.jit
def twice(x, y, outer: asc.ConstExpr, lanes: asc.ConstExpr, step: int):
    data, blocks, result = (asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 8192 * i) for i in range(3))
    asc.data_copy(data, gm(x), 2048)
    asc.block_reduce_max(blocks, data, 32, 64, 1, 1, 8)
    getattr(asc, outer)(result, blocks, lanes, 8, 1, 1, step, VALUE)
    asc.data_copy(gm(y), result, 8)


@pytest.mark.parametrize(
    "outer, lanes, step, widest",
    [
        ("whole_reduce_max", 32, 4, 256),
        ("whole_reduce_max", 27, 4, 216),  # some blocks take no part
        ("whole_reduce_max", (0xFFFF7FFF, 0), 4, 32),  # nor does one in the middle
        ("whole_reduce_max", 32, 3, 32),  # some take part twice
        ("whole_reduce_min", 32, 4, 32),
    ],
)
def test_only_maxima_of_unbroken_runs_are_merged(outer, lanes, step, widest):
    x = -abs(np.random.default_rng(0).standard_normal(2048, np.float32))
    x[[5, 300, 310, 700, 1000]] = np.nan, -0.0, 0.0, -0.0, 1e-42
    arrays = [x, np.zeros(8, np.float32)]
    program = twice[1].trace(*arrays, outer, lanes, step)
    steps = make_plan(program, 1 << 30).steps().values()
    assert max(step.operands[0].shape[1] for step in steps if step.compute) == widest
    assert_engine_matches_machine(program, arrays)


@pytest.mark.parametrize("cols", [128, 768, 1003, 5000])
def test_row_maxima_and_their_gradients(cols):
    x = np.random.default_rng(cols).standard_normal((24, cols), np.float32)
    x[3, [0, 1, 100]] = 9
    np.testing.assert_array_equal(row_maximum(x, None), x.max(1))
    gradient = jax.grad(lambda x: row_maximum(x, None).sum())(x)
    ties = x == x.max(1, keepdims=True)
    np.testing.assert_allclose(gradient, ties / ties.sum(1, keepdims=True), rtol=1e-6)


@pytest.mark.parametrize("cols", [100, 1003, 5000])
def test_a_ragged_sum_of_sums_has_the_slopes_of_one_sum(cols):
    x, weights = np.random.default_rng(cols).standard_normal((2, 24, cols), np.float32)
    rows = whole_rows(make_plan(asc.kernels.mean.trace(x), 1 << 30).arrays, "sum")
    assert rows[max(rows)].shape == x.shape
    gradient = jax.grad(lambda x: asc.kernels.mean(x) @ weights[:, 0])(x)
    np.testing.assert_allclose(gradient, np.broadcast_to(weights[:, :1] / cols, x.shape), rtol=1e-6)
