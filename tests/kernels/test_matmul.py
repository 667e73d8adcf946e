import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ascend_jax as asc
from ascend_jax.kernels import grouped_matmul, matmul

TYPES = [np.float16, jnp.bfloat16, np.float32, np.int8]


def integers(dtype, *shape, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)


def exact(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


@pytest.mark.parametrize("chip", ["a2", "a5"])
@pytest.mark.parametrize("dtype", TYPES[1:])
@pytest.mark.parametrize("transposed", [False, True])
def test_ragged_tiles_in_every_layout(chip, dtype, transposed):
    a, b = integers(dtype, 97, 150), integers(dtype, 150, 70)
    operands = (a.T, b.T) if transposed else (a, b)
    with asc.target(chip):
        out = matmul(*operands, transpose_a=transposed, transpose_b=transposed, tile_m=48, tile_n=48, tile_k=64)
    assert out.dtype == (np.int32 if dtype is np.int8 else np.float32)
    np.testing.assert_array_equal(out, exact(a, b))


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((1, 1), (1, 1)),
        ((130, 700), (700, 260)),
        ((2, 70_001), (70_001, 3)),
        ((2, 1, 17, 9), (3, 9, 20)),
        ((2, 3, 17, 9), (9, 20)),
        ((0, 4), (4, 5)),
        ((3, 0), (0, 5)),
    ],
)
def test_shapes(a_shape, b_shape):
    a, b = integers(np.float16, *a_shape), integers(np.float16, *b_shape, seed=1)
    np.testing.assert_array_equal(matmul(a, b), exact(a, b).astype(np.float32), strict=True)


@pytest.mark.parametrize("chip", ["a2", "a5"])
def test_bias_relu_and_narrowing(chip):
    a, b, bias = integers(np.float16, 20, 600), integers(np.float16, 600, 300), integers(np.float32, 300) * 100.5
    with asc.target(chip):
        out = matmul(a, b, bias, activation="relu", out_dtype=jnp.bfloat16)
    np.testing.assert_array_equal(out, np.maximum(exact(a, b) + bias, 0).astype(jnp.bfloat16), strict=True)


def test_int8_tiles_that_would_split_a_strip_of_a_wide_operand():
    a, b = integers(np.int8, 2, 3), integers(np.int8, 3, 66_001)
    np.testing.assert_array_equal(matmul(a, b, tile_n=240), exact(a, b))


def test_gelu():
    a, b = integers(np.float32, 5, 8) / 4, integers(np.float32, 8, 7)
    np.testing.assert_allclose(matmul(a, b, activation="gelu"), jax.nn.gelu(a @ b), atol=1e-6)


@pytest.mark.parametrize("chip", ["a2", "a5"])
def test_dequantisation_per_column(chip):
    a, b, bias = integers(np.int8, 40, 90), integers(np.int8, 90, 300), integers(np.int32, 300)
    scale = np.random.default_rng(0).uniform(0.01, 2, 300).astype(np.float32)
    with asc.target(chip):
        out = matmul(a, b, bias, scale=scale, blocks=1)
    held = scale.astype(np.float16)  # fixpipe keeps as many fraction bits as a half has
    np.testing.assert_array_equal(out, ((exact(a, b) + bias) * held).astype(np.float16), strict=True)


def test_split_k_adds_the_bias_once():
    a, b, bias = integers(np.float16, 30, 500), integers(np.float16, 500, 40), integers(np.float32, 40)
    assert len(matmul.trace(a, b, split_k=4).cores) == 4
    np.testing.assert_array_equal(matmul(a, b, bias, split_k=4), exact(a, b) + bias)


def test_grouped_under_jit():
    a, b = integers(np.float16, 200, 40), integers(np.float16, 4, 40, 50)
    out = jax.jit(lambda a, b: grouped_matmul(a, b, np.array([1, 0, 150, 30])))(a, b)
    groups = exact(a[:1], b[0]), exact(a[1:151], b[2]), exact(a[151:181], b[3]), np.zeros((19, 50))
    np.testing.assert_array_equal(out, np.concatenate(groups))


def test_gradient_of_a_batch():
    a, b = integers(np.float32, 2, 20, 30), integers(np.float32, 30, 10)
    gradients = jax.vmap(jax.grad(lambda a: (matmul(a, b) ** 2).sum()))(a)
    np.testing.assert_array_equal(gradients, 2 * exact(a, b) @ b.T)


def test_program_from_shapes_is_clean():
    operand = jax.ShapeDtypeStruct((1000, 1000), np.float16)
    assert [finding for finding in asc.check(matmul.trace(operand, operand)) if finding.severity != "hint"] == []


A, B = np.ones((4, 5), np.float16), np.ones((5, 6), np.float16)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: matmul(A, A), ValueError, "K is 5 in a, but 4 in b"),
        (lambda: matmul(A[0], B), ValueError, "takes matrices"),
        (lambda: matmul(A, B.astype(np.float32)), TypeError, "one type"),
        (lambda: matmul(np.stack([A] * 2), np.stack([B] * 3)), ValueError, "do not broadcast"),
        (lambda: matmul(A, B, A[0]), ValueError, r"bias must have shape \(6,\)"),
        (lambda: matmul(A, B, scale=B[0]), ValueError, "int8"),
        (lambda: matmul(A, B, out_dtype=np.int32), TypeError, "out_dtype is int32"),
        (lambda: matmul(A, B, split_k=2, activation="relu"), ValueError, "partial sums"),
        (lambda: matmul(A, B, tile_m=20), ValueError, "multiple of 16"),
        (lambda: matmul(*[np.ones((512, 512), np.float16)] * 2, tile_m=512), ValueError, "does not fit"),
        (lambda: grouped_matmul(A, B[None], [5]), ValueError, "5 rows in all"),
        (lambda: grouped_matmul(A, B[None], [-1]), ValueError, "integers of 0 or more"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
