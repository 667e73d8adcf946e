import jax
import numpy as np
import pytest
from kernel_checks import assert_clean, assert_same, normal, wide

from ascend_jax import kernels


@pytest.mark.parametrize(
    ("shape", "k", "dtype"),
    [((70, 8), 8, "float16"), ((2, 3, 90), 5, "float32"), ((3, 4), 0, "float32")],
)
def test_the_largest_come_first_and_ties_keep_their_order(shape, k, dtype):
    x = normal(shape, "int32").astype(dtype)
    x[..., 1::3] = -np.inf  # which is also what pads a row
    order = np.argsort(-wide(x), kind="stable")[..., :k].astype(np.int32)
    values, indices = kernels.top_k(x, k)
    assert_same(indices, order)
    assert_same(values, np.take_along_axis(x, order, -1))


@pytest.mark.parametrize("tile_rows", [None, 1], ids=["sifted", "sorted in segments"])
def test_long_rows_with_ties_nans_and_few_finite_scores(tile_rows):
    x = normal((3, 4203), "int32").astype(np.float16)
    x[1, :-2] = -np.inf
    x[2, [4000, 77]] = np.nan
    order = np.argsort(-np.nan_to_num(wide(x), nan=np.inf), kind="stable")[:, :7].astype(np.int32)
    values, indices = kernels.top_k(x, 7, tile_rows=tile_rows)
    assert_same(indices, order)
    np.testing.assert_array_equal(values, np.take_along_axis(x, order, -1))
    assert_clean(kernels.top_k, x, 7, tile_rows=tile_rows)


@pytest.mark.parametrize(("shape", "k"), [((300, 32), 32), ((2, 4096), 4096), ((1, 13_000), 2048)])
def test_the_largest_tiles_fit(shape, k):
    assert_clean(kernels.top_k, jax.ShapeDtypeStruct(shape, np.float32), k, tile_rows=max(1, 4096 // shape[1]))


def test_the_gradient_of_a_sifted_row_marks_the_chosen():
    x = normal(4500)
    gradient = jax.grad(lambda x: kernels.top_k(x, 3).values.sum())(x)
    np.testing.assert_array_equal(gradient, x >= np.sort(x)[-3])


def test_limits_on_k():
    with pytest.raises(ValueError, match="k must be 0 to 4"):
        kernels.top_k(normal(4), 5)
    with pytest.raises(ValueError, match="at most 2048"):
        kernels.top_k(normal(5000), 2049)
