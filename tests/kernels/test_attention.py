import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ascend_jax as asc
from ascend_jax.kernels import attention


def normal(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(dtype) for shape in shapes]


def reference(q, k, v, causal=False):
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    scores = q @ k.mT / np.sqrt(q.shape[-1])
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize(
    ("chip", "dtype", "causal", "tolerance"),
    [("a2", np.float16, True, 2e-3), ("a2", np.float32, False, 2e-6), ("a5", jnp.bfloat16, True, 2e-2)],
)
def test_ragged_heads_that_share_keys(chip, dtype, causal, tolerance):
    q, k, v = normal(dtype, (2, 100, 24), (1, 90, 24), (1, 90, 20))
    with asc.target(chip):
        out = attention(q, k, v, causal, block_q=32, block_k=64, blocks=2)
    assert out.dtype == dtype
    np.testing.assert_allclose(out.astype(np.float32), reference(q, k, v, causal), atol=tolerance, rtol=0)


def test_scores_far_below_zero_are_not_lost_to_the_padding():
    q, k, v = normal(np.float32, (1, 4), (3, 4), (3, 600))
    q, k = q + 20, k / 10 - 20
    np.testing.assert_allclose(attention(q, k, v), reference(q, k, v), atol=1e-3)


def test_gradient():
    q, k, v = normal(np.float32, (16, 8), (16, 8), (16, 8))
    ours = jax.grad(lambda k: (attention(q, k, v, causal=True) ** 2).sum())(k)

    def plain(k):
        scores = jnp.matmul(q, k.T, precision="highest") / np.sqrt(8)
        weights = jax.nn.softmax(jnp.where(np.tri(16, dtype=bool), scores, -np.inf))
        return (jnp.matmul(weights, v, precision="highest") ** 2).sum()

    np.testing.assert_allclose(ours, jax.jit(jax.grad(plain))(k), atol=2e-5)


@pytest.mark.parametrize("chip", ["a2", "a5"])
@pytest.mark.parametrize(("dtype", "depth"), [(np.float16, 128), (np.float32, 512)])
def test_default_blocks_are_clean(chip, dtype, depth):
    x = jax.ShapeDtypeStruct((520, depth), dtype)
    with asc.target(chip):
        program = attention.trace(x, x, x, causal=True, blocks=2)
    assert [finding for finding in asc.check(program) if finding.severity != "hint"] == []


def test_refusals():
    x = np.ones((8, 4), np.float16)
    with pytest.raises(ValueError, match="the length of v"):
        attention(x, x, x[:5])
    with pytest.raises(ValueError, match="at least one key"):
        attention(x, x[:0], x[:0])
    with pytest.raises(TypeError, match="int8"):
        attention(*[x.astype(np.int8)] * 3)
