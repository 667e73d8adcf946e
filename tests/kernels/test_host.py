import jax
import jax.numpy as jnp
import numpy as np
import pytest
from kernel_checks import assert_same, normal

import ascend_jax as asc
from ascend_jax import kernels


def test_any_numpy_layout_works_and_is_left_alone():
    x = normal((6, 10))
    frozen = x.copy()
    frozen.flags.writeable = False
    for form in (np.asfortranarray(x), x.astype(">f4"), np.repeat(x, 2, 1)[:, ::2], x[::-1].copy()[::-1], frozen):
        assert_same(kernels.add(form, form), x + x)
        np.testing.assert_array_equal(form, x)


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    x = torch.arange(12.0).reshape(3, 4).bfloat16().T.requires_grad_()
    np.testing.assert_array_equal(kernels.add(x, x).astype(np.float32), 2 * x.detach().float().numpy())


@pytest.mark.parametrize("dtype", ["float64", "int64", "complex64", "int4", "object"])
def test_types_that_would_not_stay_whole_are_refused(dtype):
    with pytest.raises(TypeError, match=f"x is {dtype}"):
        kernels.relu(np.ones(3, dtype))


def test_transforms_compose():
    x = jnp.asarray(normal((3, 10)))
    gradient = jax.jit(jax.vmap(jax.grad(lambda row: (kernels.add(row, row) * row).sum())))
    np.testing.assert_allclose(gradient(x), 4 * x, rtol=1e-6)


def test_a_traced_option_is_refused():
    with pytest.raises(TypeError, match="tile shapes the kernel"):
        jax.jit(lambda tile: kernels.relu(normal(8), tile=tile))(8)


def test_trace_takes_shapes_and_follows_the_target():
    x = jax.ShapeDtypeStruct((1 << 20,), np.float16)
    assert len(kernels.relu.trace(x, blocks=5).cores) == 5
    with asc.target("a5") as chip:
        assert kernels.relu.trace(x).chip is chip
    with pytest.raises(ValueError, match="2 launches"):
        kernels.add.trace(x, np.float16(1))


def test_a_compiled_call_is_not_reused_on_another_target():
    x, too_large_for_a2 = normal(8), 14_000
    with asc.target("a5"):
        assert_same(kernels.relu(x, tile=too_large_for_a2), np.maximum(x, 0))
    with pytest.raises(asc.KernelError, match="capacity"):
        kernels.relu(x, tile=too_large_for_a2)
