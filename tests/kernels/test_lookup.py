import jax
import numpy as np
import pytest
from kernel_checks import assert_clean, assert_close, assert_same, bfloat16, normal, wide

from ascend_jax import kernels

random = np.random.default_rng


@pytest.mark.parametrize(
    ("table", "ids", "dtype"),
    [((10, 3), (5, 40), bfloat16), ((3, 50_001), (2,), "float32"), ((5,), (), "int8"), ((5, 4), (0,), "float16")],
)
def test_embedding(table, ids, dtype):
    table = normal(table, dtype)
    ids = random(0).integers(0, len(table), ids)
    assert_same(kernels.embedding(table, ids), table[ids])
    assert_clean(kernels.embedding, table, ids)


def test_embedding_under_jit_and_grad():
    table, ids = normal((4, 8)), np.int32([3, 0, 3])
    gradient = jax.jit(jax.grad(lambda table, ids: kernels.embedding(table, ids).sum()))(table, ids)
    np.testing.assert_array_equal(gradient, np.float32([[1], [0], [0], [2]]).repeat(8, 1))


@pytest.mark.parametrize("bad", [-1, 4, 2**32])
def test_an_id_out_of_range_is_an_error(bad):
    with pytest.raises(IndexError, match="ids must be 0 to 3"):
        kernels.embedding(normal((4, 8)), np.array([0, bad]))


def test_a_traced_id_whose_address_would_wrap_is_an_error():
    with pytest.raises(Exception, match="bounds"):
        jax.block_until_ready(jax.jit(kernels.embedding)(normal((4, 8)), np.int32([0, 2**29])))
        jax.effects_barrier()


@pytest.mark.parametrize("tiling", [{"tile_rows": 2, "blocks": 2}, {"tile_cols": 32}])
def test_dispatch_and_combine(tiling):
    x, weights, experts = normal((5, 45)), normal((5, 3), seed=1), random(0).integers(0, 5, (5, 3))
    rows, slots, sizes = kernels.moe_dispatch(x, experts, 6, **tiling)
    assert_same(rows, x[np.argsort(experts.ravel(), kind="stable") // 3])
    np.testing.assert_array_equal(sizes, np.bincount(experts.ravel(), minlength=6))
    scaled_by_expert = rows * np.arange(6, dtype=np.float32).repeat(sizes)[:, None]
    want = wide(x) * (wide(weights) * experts).sum(1, keepdims=True)
    assert_close(kernels.moe_combine(scaled_by_expert, slots, weights, **tiling), want)
    assert_clean(kernels.moe_dispatch, x, experts, 6, **tiling)
    assert_clean(kernels.moe_combine, rows, slots, weights, **tiling)


def test_an_expert_that_does_not_exist_is_an_error():
    with pytest.raises(IndexError, match="experts must be 0 to 1, but holds 2"):
        kernels.moe_dispatch(normal((1, 8)), [[2]], 2)
