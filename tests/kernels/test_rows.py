"""Softmax, the norms and the mean."""

import jax
import numpy as np
import pytest
from kernel_checks import assert_clean, assert_close, bfloat16, normal, wide

from ascend_jax import kernels


def softmax(x, axis=-1):
    e = np.exp(wide(x) - wide(x).max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def rms_norm(x, eps):
    return wide(x) / np.sqrt((wide(x) ** 2).mean(-1, keepdims=True) + eps)


@pytest.mark.parametrize(
    ("shape", "dtype", "tiling"),
    [
        ((300, 7), np.float16, {"tile_rows": 300}),  # more rows than an instruction has repeats
        ((5, 203), np.float32, {"tile_rows": 2, "blocks": 1}),  # fewer rows than strips
        ((7, 192), np.float32, {"tile_rows": 4}),  # whole repeats, so one instruction covers all the rows
        ((2, 70), np.float32, {"tile_cols": 32}),
    ],
)
def test_softmax(shape, dtype, tiling):
    x = normal(shape, dtype, scale=30)
    assert_close(kernels.softmax(x, **tiling), softmax(x), dtype)


def test_softmax_along_another_axis_with_masked_scores():
    x = normal((3, 20, 2))
    x[:, 5:] = -np.inf
    assert_close(kernels.softmax(x, 1), softmax(x, 1))


@pytest.mark.parametrize(("dtype", "tiling"), [(bfloat16, {}), (np.float32, {"tile_cols": 64})])
def test_layer_norm(dtype, tiling):
    x, gamma, beta = normal((4, 100), dtype) + np.asarray(5, dtype), normal(100, dtype, 1), normal(100, seed=2)
    want = rms_norm(wide(x) - wide(x).mean(-1, keepdims=True), 1e-5) * wide(gamma) + beta
    assert_close(kernels.layer_norm(x, gamma, beta, **tiling), want, dtype)


def test_rms_norm():
    x, gamma = normal((2, 3, 512)), normal(512, seed=1)
    assert_close(kernels.rms_norm(x, gamma, eps=0.5), rms_norm(x, 0.5) * gamma)


def test_the_padding_of_ragged_rows_stays_out_of_gradients():
    x, gamma = normal((3, 13)), normal(13, seed=1)
    got = jax.grad(lambda x, g: (kernels.rms_norm(x, g) ** 3).sum(), (0, 1))(x, gamma)
    want = jax.grad(lambda x, g: ((x * g / ((x * x).mean(-1, keepdims=True) + 1e-6) ** 0.5) ** 3).sum(), (0, 1))
    for mine, theirs in zip(got, want(x, gamma)):
        np.testing.assert_allclose(mine, theirs, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "axis", "tiling"),
    [((2, 5, 7, 7), (2, 3), {}), ((2100, 2), 0, {"tile_cols": 32}), ((4200,), None, {})],
)
def test_mean(shape, axis, tiling):
    x = normal(shape) + np.float32(5)
    assert_close(kernels.mean(x, axis, **tiling), wide(x).mean(axis))


def test_a_row_with_more_parts_than_its_total_has_room_for():
    x = normal(300_001) + np.float32(5)
    assert_close(kernels.mean(x), wide(x).mean())
    assert_clean(kernels.softmax, x)


@pytest.mark.parametrize("shape", [(0, 5), (3, 0)])
def test_empty_rows(shape):
    x = normal(shape)
    assert kernels.softmax(x).shape == kernels.layer_norm(x, normal(shape[1])).shape == shape


@pytest.mark.parametrize("cols", [1, 65, 1003, 5632, 7169, 30001])
def test_the_default_tiles_fit_and_are_clean(cols):
    x, weights = jax.ShapeDtypeStruct((60_000 // cols, cols), np.float16), jax.ShapeDtypeStruct((cols,), np.float16)
    assert_clean(kernels.softmax, x, blocks=1)
    assert_clean(kernels.layer_norm, x, weights, weights, blocks=1)


def test_wrong_arguments_are_named():
    with pytest.raises(ValueError, match="no axis 2"):
        kernels.softmax(normal((2, 3)), 2)
    with pytest.raises(ValueError, match=r"gamma must have shape \(3,\), not \(2,\)"):
        kernels.rms_norm(normal((2, 3)), normal(2))
    with pytest.raises(ValueError, match="length 0"):
        kernels.mean(normal((2, 0)))
