import operator
from functools import partial, reduce

import jax
import numpy as np
import pytest
from numerics.reference import BOUNDED, FLOATS, HALF, SINGLE, adjacent_tree, assert_same_bits, pairs, samples, worst_ulp

from ascend_jax import numerics
from ascend_jax.numerics import corrected, ordering

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
EXACT = {"add": np.add, "sub": np.subtract, "mul": np.multiply}


@each_float
@pytest.mark.parametrize("name", EXACT)
def test_add_sub_mul_are_correctly_rounded(name, dtype):
    a, b = pairs(dtype)
    assert_same_bits(getattr(numerics, name)(a, b), EXACT[name](a, b))


@each_float
@pytest.mark.parametrize("name", BOUNDED)
def test_ulp_bounds(name, dtype):
    assert worst_ulp(name, dtype) <= (2 if name in ("rsqrt", "exp", "log") else 0.75)


@each_float
def test_sqrt_and_normal_quotients_are_correctly_rounded(dtype):
    a, b = pairs(dtype)
    assert_same_bits(numerics.sqrt(a), np.sqrt(a))
    normal = ~(abs((a / b).astype(np.float64)) <= 2.0**-126)
    assert_same_bits(np.asarray(numerics.div(a, b))[normal], (a / b)[normal])


@pytest.mark.parametrize("error", [-3, 0, 3])
def test_gpu_div_and_sqrt_correct_an_inexact_estimate(error, monkeypatch):
    monkeypatch.setattr(corrected, "_estimate", lambda x: x.astype(np.int32) + 2 * error)
    a, b = pairs(SINGLE)
    quotient, root = jax.jit(lambda a, b: (corrected.div(a, b), corrected.sqrt(a)))(a, b)
    assert_same_bits(quotient, a / b)
    assert_same_bits(root, np.sqrt(a))


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.uint16])
def test_integers_wrap(dtype):
    limits = np.iinfo(dtype)
    a, b = np.random.default_rng(0).integers(limits.min, limits.max, (2, 500), dtype, endpoint=True)
    a[0], b[b == 0] = limits.min, 1
    want = {name: f(a, b) for name, f in (EXACT | {"maximum": np.maximum, "minimum": np.minimum}).items()}
    want |= {"div": np.trunc(a / b).astype(dtype), "relu": np.maximum(a, 0), "absolute": abs(a)}

    def compute(a, b):
        return {name: getattr(numerics, name)(*([a] if name in ("relu", "absolute") else [a, b])) for name in want}

    jax.tree.map(assert_same_bits, jax.jit(compute)(a, b), want)


def larger(a, b):
    a_wins = (a > b) | np.isnan(a) | ((a == b) & np.signbit(b))
    return np.where(a_wins, a, b)


@each_float
def test_extremes_propagate_nan_and_order_zeros(dtype):
    a, b = pairs(dtype)
    assert_same_bits(numerics.maximum(a, b), larger(a, b))
    assert_same_bits(numerics.minimum(a, b), -larger(-a, -b))
    assert_same_bits(numerics.relu(a), larger(a, np.zeros_like(a)))
    assert_same_bits(numerics.absolute(a), abs(a))
    rows = np.stack([a, b, np.roll(a, 1)])
    assert_same_bits(numerics.max_along(rows, 0), larger(larger(a, b), rows[2]))
    assert_same_bits(numerics.min_along(rows.T), -larger(larger(-a, -b), -rows[2]))
    for copies in (1, 7):  # as on a GPU, in short rows and long
        by_keys = partial(ordering._on_gpu, np.tile(rows, (copies, 1)), 0)
        assert_same_bits(by_keys(True), numerics.max_along(rows, 0))
        assert_same_bits(by_keys(False), numerics.min_along(rows, 0))


@each_float
@pytest.mark.parametrize("lanes", [2, 9, 12, 25, 32])
def test_extremes_of_many_short_rows(lanes, dtype):
    x = np.resize(np.stack(pairs(dtype), 1), (150_000 // lanes, lanes))
    assert_same_bits(numerics.max_along(x), reduce(larger, x.T))
    assert_same_bits(numerics.min_along(x), -reduce(larger, -x.T))


@each_float
def test_comparisons_with_nan_are_false(dtype):
    a, b = pairs(dtype)
    relations = ["LT", "GT", "EQ", "LE", "GE", "NE"]
    results = jax.jit(lambda a, b: [numerics.compare(a, b, relation) for relation in relations])(a, b)
    for relation, got in zip(relations, results):
        assert_same_bits(got, getattr(operator, relation.lower())(a, b) & ~np.isnan(a) & ~np.isnan(b))


@each_float
def test_order_key_sorts_zeros_by_sign_and_nan_last(dtype):
    x = samples(dtype)
    wide = x.astype(np.float64)
    order = np.lexsort([~np.signbit(wide) | np.isnan(wide), wide])
    assert np.array_equal(np.argsort(np.asarray(numerics.order_key(x)), kind="stable"), order)


@each_float
@pytest.mark.parametrize("lanes", [1, 11, 64])
def test_tree_sum_rounds_at_every_node(lanes, dtype):
    rng = np.random.default_rng(lanes)
    scale = rng.choice([0, 1e-40, 1e-37, 1e-29, 1e-6, 1, 1e4, 1e38], (3, 100, 1))
    x = (rng.standard_normal((3, 100, lanes)) * scale).astype(dtype)
    x[0, 0] = -0.0
    assert_same_bits(numerics.tree_sum(x), adjacent_tree(x))


@pytest.mark.parametrize("lanes", [2, 8, 64])
def test_tree_sum_keeps_tiny_terms_where_huge_ones_cancel(lanes):
    rng = np.random.default_rng(lanes)
    sizes = np.array([0, 1e-45, 3e-41, 2.0**-126, 2.0**-103, 2.0**-95, 1, 2.0**96, 2.0**97, 2.0**127, np.inf], SINGLE)
    few = rng.choice(sizes, (20_000, 3)) * rng.choice([1, 1, 1 - 2.0**-24, 1.5], (20_000, 3)).astype(SINGLE)
    x = np.take_along_axis(few, rng.integers(0, 3, (20_000, lanes)), 1)
    x *= rng.choice([-1, 1], x.shape).astype(SINGLE) * (rng.random(x.shape) < 8 / lanes)
    assert_same_bits(numerics.tree_sum(x), adjacent_tree(x))


def test_tree_sum_saturates_at_every_node():
    x = np.ones((2, 128), HALF)
    x[:, -1] = -np.inf, np.nan
    assert numerics.tree_sum(x, saturate=True).tolist() == [-65376, 126]


def test_vmap_maps_any_axis_of_any_operand():
    x, y = np.random.default_rng(0).standard_normal((2, 3, 5, 8)).astype(SINGLE) * np.float32(1e-39)
    assert_same_bits(jax.vmap(numerics.add, (1, None))(x, y[0, 0]), (x + y[0, 0]).swapaxes(0, 1))
    assert_same_bits(jax.vmap(numerics.tree_sum, 2)(x), adjacent_tree(np.moveaxis(x, 2, 0)))
    assert_same_bits(jax.vmap(partial(numerics.max_along, axis=0), 1)(x), x.max(0))


def test_bad_operands_are_refused():
    x = np.ones(4, HALF)
    with pytest.raises(TypeError, match="one type"):
        numerics.add(x, x.astype(SINGLE))
    with pytest.raises(TypeError, match="not int64"):
        numerics.add(x.astype(np.int64), 1)
    with pytest.raises(TypeError, match="not int32"):
        numerics.exp(x.astype(np.int32))
    with pytest.raises(ValueError, match="relation"):
        numerics.compare(x, x, "<")
