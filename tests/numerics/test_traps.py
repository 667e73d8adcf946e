"""Each way in which XLA changes bits, provoked under a caller's own jit."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numerics.reference import BFLOAT, FLOATS, HALF, SINGLE, assert_same_bits, pairs, samples

from ascend_jax import dtypes, numerics
from ascend_jax.isa.contraction import multiply

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def normal(dtype, count):
    return np.random.default_rng(0).standard_normal((count, 16, 256)).astype(dtype)


@each_float
def test_multiply_and_add_round_twice(dtype):
    a, b, c = normal(dtype, 3)
    assert_same_bits(jax.jit(lambda a, b, c: numerics.add(numerics.mul(a, b), c))(a, b, c), a * b + c)


def test_a_callers_own_operations_stay_apart():
    a, b, c = normal(SINGLE, 3)
    assert_same_bits(jax.jit(lambda a, b, c: numerics.add(a * b, c))(a, b, c), a * b + c)
    assert_same_bits(jax.jit(lambda a, b, c: numerics.mul(a, b) + c)(a, b, c), a * b + c)
    assert_same_bits(jax.jit(lambda a: numerics.add(a + 1000, 0.001))(a), a + 1000 + 0.001)
    assert_same_bits(jax.jit(lambda a: numerics.mul(a * 1.1, 1.7))(a), a * 1.1 * 1.7)


@pytest.mark.parametrize("narrow", [dtypes.float16, dtypes.bfloat16], ids=str)
def test_a_round_trip_through_a_narrow_type_rounds(narrow):
    def trips(x):
        ours, callers = numerics.cast(x, dtypes.float32, narrow), x.astype(narrow.numpy)
        return *(numerics.cast(y, narrow, dtypes.float32) for y in (ours, callers)), ours.astype(SINGLE)

    (x,) = normal(SINGLE, 1)
    for got in jax.jit(trips)(x):
        assert_same_bits(got, x.astype(narrow.numpy).astype(SINGLE))


@each_float
def test_constants_are_neither_merged_nor_dropped(dtype):
    def steps(x):
        add, mul = numerics.add, numerics.mul
        return add(add(x, 1000), 0.3), mul(mul(x, 1.1), 1.7), add(x, 0.0), numerics.sub(x, -0.0), numerics.sub(x, x)

    x, c = samples(dtype), dtype.type
    want = x + c(1000) + c(0.3), x * c(1.1) * c(1.7), x + c(0), x + c(0), x - x
    jax.tree.map(assert_same_bits, jax.jit(steps)(x), want)


@pytest.mark.parametrize("dtype", [HALF, SINGLE], ids=str)
def test_division_does_not_become_multiplication(dtype):
    def quotients(x, row):
        first, rows = jnp.broadcast_to(x[0], x.shape), jnp.broadcast_to(row, x.shape)
        return numerics.div(x, 3), numerics.div(x, row), numerics.div(first, rows), numerics.div(3, rows)

    x, (row, *_) = normal(dtype, 2)
    want = tuple(np.broadcast_to(q, x.shape) for q in (x / 3, x / row, x[0] / row, 3 / row))
    jax.tree.map(assert_same_bits, jax.jit(quotients)(x, row), want)


def test_subnormals_survive_constant_folding():
    a, b = (np.random.default_rng(0).uniform(1, 2, (2, 256)) * 2.0**-64).astype(SINGLE)
    tiny = a * b
    arrays = jax.jit(lambda: (numerics.mul(a, b), numerics.add(tiny, tiny[::-1]), numerics.sqrt(tiny)))()
    jax.tree.map(assert_same_bits, arrays, (tiny, tiny + tiny[::-1], np.sqrt(tiny)))
    assert_same_bits(jax.jit(lambda: [numerics.mul(x, y) for x, y in zip(a[:8], b[:8])])(), tiny[:8])


@pytest.mark.parametrize("function", [numerics.exp, numerics.log, numerics.rsqrt])
def test_an_inexact_result_does_not_depend_on_its_surroundings(function):
    x = abs(normal(SINGLE, 1)[0])
    want = np.asarray(function(x))
    assert_same_bits(jax.jit(lambda: function(x))(), want)
    assert_same_bits(jax.jit(lambda x: function(jnp.broadcast_to(x[:, :1], x.shape)))(x)[:, 5], want[:, 0])


def test_bfloat16_moves_as_bits():
    def tile(bits, pad):
        return pad(bits, [(0, 15), (0, 12)]).reshape(3, 16, 2, 16).transpose(2, 0, 1, 3)

    nans_and_subnormals = samples(BFLOAT)[0x7F80:0x8080]
    x = np.resize(nans_and_subnormals, (33, 20))
    moved = jax.jit(lambda x: numerics.from_bits(tile(numerics.to_bits(x), jnp.pad), BFLOAT))(x)
    assert np.array_equal(np.asarray(moved).view(np.uint16), tile(x.view(np.uint16), np.pad))


def test_the_maximum_of_a_long_row_keeps_a_nan():
    x = np.ones((4, 1024), SINGLE)
    x[:2, 3] = np.nan
    assert_same_bits(jax.jit(numerics.max_along)(x), x.max(-1))


def everything(a, b):
    """One call of each function that has a remedy or a constant in it."""
    words = numerics.cast(a, dtypes.float32, dtypes.int64, "FLOOR")
    double = numerics.cast(words, dtypes.int64, dtypes.float64, "CEIL")
    return (
        [getattr(numerics, name)(a, b) for name in ("add", "sub", "mul", "div", "maximum")],
        [getattr(numerics, name)(a) for name in ("rsqrt", "exp", "log", "relu", "order_key", "max_along", "tree_sum")],
        [numerics.cast(a, dtypes.float32, dst, "ROUND", True) for dst in (dtypes.half, dtypes.hifloat8, dtypes.uint8)],
        [words, double, numerics.cast(double, dtypes.float64, dtypes.bfloat16, "TRUNC")],
    )


def test_vmap_and_the_callers_configuration_change_nothing():
    a, b = (x.reshape(-1, 4) for x in pairs(SINGLE, 1 << 14))
    want = jax.jit(everything)(a, b)
    with jax.enable_x64(True), jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        jax.tree.map(assert_same_bits, jax.jit(jax.vmap(everything))(a, b), want)


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_only_a_gpu_gets_the_corrected_division(platform):
    x = jax.ShapeDtypeStruct((4,), SINGLE)
    text = jax.jit(numerics.div).trace(x, x).lower(lowering_platforms=(platform,)).as_text()
    assert ("count_leading_zeros" in text) == (platform == "cuda")


@pytest.mark.parametrize("m, k, n", [(5, 7, 3), (2, 2, 2), (24, 58, 31)])
def test_ragged_int8_products_are_exact(m, k, n):
    a, b = (np.random.default_rng(0).integers(-128, 128, shape, np.int8) for shape in ((m, k), (k, n)))
    np.testing.assert_array_equal(jax.jit(multiply)(a, b), a.astype(int) @ b)


def test_a_float32_product_keeps_all_its_bits():
    a = normal(SINGLE, 1)[0]
    assert_same_bits(jax.jit(multiply)(a, np.eye(a.shape[1], dtype=SINGLE)), a)
