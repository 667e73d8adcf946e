import jax
import numpy as np
import pytest
from kernel_checks import assert_clean, assert_close, assert_same, bfloat16, normal, wide

from ascend_jax import kernels


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((0, 3), "float32"), ((), "float16"), ((9001,), bfloat16), ((3, 5), "int16"), ((77, 301), "float32")],
)
def test_add_gives_the_rounded_sum(shape, dtype):
    x, y = normal(shape, dtype), normal(shape, dtype, seed=1)
    assert_same(kernels.add(x, y), (wide(x) + wide(y)).astype(dtype))
    assert_clean(kernels.add, x, y)


def test_add_broadcasts_and_can_end_in_relu():
    x, y = normal((5, 1, 33), "int32"), normal((7, 1), "int32")
    assert_same(kernels.add(x, y, relu=True), np.maximum(x + y, 0))


def test_every_buffer_is_reused_without_a_race():
    x = normal(1000)
    assert_same(kernels.relu(x, tile=72, blocks=3), np.maximum(x, 0))
    assert_clean(kernels.relu, x, tile=72, blocks=3)


def test_activations():
    x, up = np.linspace(-30, 30, 999, dtype=np.float32), normal(999, np.float16)
    u = np.sqrt(2 / np.pi) * (wide(x) + 0.044715 * wide(x) ** 3)
    assert_close(kernels.gelu(x), wide(x) * (1 + np.tanh(u)) / 2)
    gate = x.astype(np.float16)
    assert_close(kernels.swiglu(gate, up), wide(gate) / (1 + np.exp(-wide(gate))) * wide(up), np.float16)


@pytest.mark.parametrize("kernel", [kernels.gelu, kernels.silu])
def test_activations_and_their_gradients_stay_finite_far_out(kernel):
    x = np.float32([-1e30, -200, -20, 0, 200])
    y, pull_back = jax.vjp(kernel, x)
    np.testing.assert_allclose(y, [0, 0, 0, 0, 200], atol=1e-7)
    np.testing.assert_allclose(pull_back(np.ones_like(x))[0], [0, 0, 0, 0.5, 1], atol=1e-7)


def test_wrong_arguments_are_named():
    with pytest.raises(ValueError, match=r"x has shape \(3,\) and y has shape \(4,\)"):
        kernels.add(normal(3), normal(4))
    with pytest.raises(TypeError, match="x is float32 and y is float16"):
        kernels.add(normal(3), normal(3, "float16"))
    with pytest.raises(TypeError, match="x is int32"):
        kernels.gelu(normal(3, "int32"))
    with pytest.raises(ValueError, match="tile must be a positive integer"):
        kernels.relu(normal(3), tile=0)
