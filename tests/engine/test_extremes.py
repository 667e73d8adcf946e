"""Maxima of maxima run as one wide reduction."""

import jax
import numpy as np
import pytest
from generated.harness import assert_engine_matches_machine
from shorthand import gm

import ascend_jax as asc
from ascend_jax.engine.plan import make_plan
from ascend_jax.kernels.reductions import row_maximum

VALUE = asc.ReduceOrder.ORDER_ONLY_VALUE


@asc.jit
def twice(x, y, outer: asc.ConstExpr, lanes: int, step: int):
    data, blocks, result = (asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 8192 * i) for i in range(3))
    asc.data_copy(data, gm(x), 2048)
    asc.block_reduce_max(blocks, data, 32, 64, 1, 1, 8)
    getattr(asc, outer)(result, blocks, lanes, 8, 1, 1, step, VALUE)
    asc.data_copy(gm(y), result, 8)


@pytest.mark.parametrize(
    "outer, lanes, step, widest",
    [
        ("whole_reduce_max", 32, 4, 256),
        ("whole_reduce_max", 27, 4, 27),  # some blocks take no part
        ("whole_reduce_max", 32, 3, 32),  # some take part twice
        ("whole_reduce_min", 32, 4, 32),
    ],
)
def test_only_runs_that_go_whole_into_one_maximum_are_widened(outer, lanes, step, widest):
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
    np.testing.assert_array_equal(gradient > 0, x == x.max(1, keepdims=True))
    np.testing.assert_allclose(gradient.sum(1), 1, rtol=1e-6)
