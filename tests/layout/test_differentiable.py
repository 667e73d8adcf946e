import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from ascend_jax import layout as L

FLAT = np.random.default_rng(0).normal(size=64).astype(np.float32)
VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)


def pitched(pitch, step=1):
    return L.make_layout((3, 4), (pitch, step))


def test_vmap_sweeps_thousands_of_layouts():
    strides = np.random.default_rng(0).integers(0, 13, (2000, 2))
    layouts = [pitched(*stride) for stride in strides]

    def measure(layout):
        written = L.scatter(FLAT, layout, VALUES)
        return L.cosize(layout), L.capacity(layout), L.offsets(layout), L.gather(FLAT, layout), written

    swept = jax.device_get(jax.jit(jax.vmap(measure))(L.stack(layouts)))
    for index in range(0, 2000, 13):
        for got, want in zip(swept, measure(layouts[index])):
            np.testing.assert_array_equal(got[index], want)


def test_gather_and_scatter_through_a_slice():
    tile = L.slice(L.make_layout((8, 8)), (5, 2), (4, 4))
    np.testing.assert_array_equal(L.gather(FLAT, tile), FLAT.reshape(8, 8)[5:, 2:6])
    want = FLAT.copy()
    want.reshape(8, 8)[5:, 2:6] = 7
    np.testing.assert_array_equal(L.scatter(FLAT, tile, 7), want)
    np.testing.assert_array_equal(jax.jit(lambda flat, tile: L.scatter(flat, tile, 7))(FLAT, tile), want)


def test_a_traced_gather_has_a_gradient_in_the_data():
    gradient = jax.jit(jax.grad(lambda x, layout: L.gather(x, layout).sum()))(jnp.ones(8, jnp.bfloat16), pitched(2))
    assert gradient.tolist() == [1, 1, 2, 2, 2, 2, 1, 1]


@pytest.mark.parametrize("pitch", [-1, 31, 1 << 30])
def test_an_offset_outside_the_buffer_is_an_error(pitch):
    with pytest.raises(IndexError, match="outside a buffer of 64"):
        L.gather(FLAT, pitched(pitch))
    with pytest.raises(Exception, match="outside a buffer of 64"):
        jax.jit(jax.vmap(lambda pitch: L.gather(FLAT, pitched(pitch))))(jnp.array([4, pitch])).block_until_ready()


def test_relaxed_equals_exact_at_integer_strides_whatever_lies_in_the_padding():
    @jax.jit
    def soft(flat, layout):
        def loss(layout):
            return L.soft_gather(flat, layout).sum() + jnp.nansum(L.soft_scatter(flat, layout, VALUES))

        return L.soft_gather(flat, layout), L.soft_scatter(flat, layout, VALUES), jax.grad(loss)(layout)

    for layout in (pitched(4), pitched(9, 2), pitched(1, 3), pitched(30)):
        flat = L.scatter(np.full(64, np.nan, np.float32), layout, -VALUES - 1)
        gathered, scattered, gradient = soft(flat, L.relax(layout))
        np.testing.assert_array_equal(gathered, -VALUES - 1)
        np.testing.assert_array_equal(scattered, L.scatter(flat, layout, VALUES))
        assert np.isfinite(gradient.stride).all()


def test_soft_gather_interpolates_and_scatter_is_its_transpose():
    def reference(pitch):
        return np.interp(np.arange(3)[:, None] * pitch + np.arange(4) * 2.1, np.arange(64), FLAT)

    value, slope = jax.jit(lambda p: jax.jvp(lambda p: L.soft_gather(FLAT, pitched(p, 2.1)), (p,), (1.0,)))(9.27)
    np.testing.assert_allclose(value, reference(9.27), atol=1e-5)
    np.testing.assert_allclose(slope, (reference(9.271) - reference(9.269)) / 0.002, atol=1e-5)

    def inner_product(pitch):
        return L.soft_scatter(np.zeros(64, np.float32), pitched(pitch, 2.1), VALUES) @ FLAT

    got = jax.jit(jax.value_and_grad(inner_product))(9.27)
    np.testing.assert_allclose(got, [(value * VALUES).sum(), (slope * VALUES).sum()], rtol=1e-5)


def test_descent_recovers_a_pitch():
    flat = np.linspace(0, 8, 64, dtype=np.float32)
    target, optimiser = L.gather(flat, pitched(24)), optax.adam(0.3)

    @jax.jit
    def step(layout, state):
        gradient = jax.grad(lambda layout: ((L.soft_gather(flat, layout) - target) ** 2).mean())(layout)
        updates, state = optimiser.update(gradient, state)
        return optax.apply_updates(layout, updates), state

    layout = L.relax(pitched(10))
    state = optimiser.init(layout)
    for _ in range(300):
        layout, state = step(layout, state)
    assert L.round_layout(layout, align=8) == pitched(24)


def test_rounding_gives_a_legal_layout_and_leaves_one_alone():
    rng = np.random.default_rng(0)
    for _ in range(200):
        layout = L.round_layout(L.make_layout(tuple(rng.integers(2, 5, 3)), tuple(rng.normal(0, 12, 3))), align=4)
        assert len(np.unique(L.offsets(layout))) == L.size(layout)
        assert all(abs(step) == 1 or step % 4 == 0 for step in layout.stride)
        assert L.round_layout(layout, align=4) == layout
    assert L.round_layout(L.make_layout((3, 2), (2.2, 2.9))).stride == (2, 3)
    assert L.round_layout(pitched(2.2, 0.8), align=(16, 1)) == pitched(16)
    assert L.round_layout(L.relax(L.named("NZ", 40, 40)), align=16) == L.named("NZ", 40, 40)


def test_a_hard_matrix_permutes_exactly():
    x, order = np.array([[1.5, np.inf, np.nan, -np.inf, 3e-7]], np.float32).T, [4, 2, 0, 1, 3]
    matrix, permute = L.permutation_matrix(order), jax.jit(L.soft_permute, static_argnums=2)
    np.testing.assert_array_equal(permute(x, matrix, 0), x[order])
    np.testing.assert_array_equal(permute(x[order], matrix.T, 0), x)


def test_soft_permutations_are_doubly_stochastic_and_harden_to_the_best_order():
    scores = FLAT[:25].reshape(5, 5)
    best = max(itertools.permutations(range(5)), key=lambda order: scores[range(5), order].sum())
    matrix = np.asarray(L.soft_permutation(scores))
    np.testing.assert_allclose([matrix.sum(0), matrix.sum(1)], 1, atol=1e-5)
    assert tuple(L.hard_permutation(scores)) == tuple(L.hard_permutation(L.soft_permutation(scores, 0.05))) == best


def test_descent_recovers_a_permutation():
    x, order = FLAT.reshape(8, 8), np.random.default_rng(1).permutation(8)
    gradient = jax.jit(jax.grad(lambda s: ((L.soft_permute(x, L.soft_permutation(s)) - x[:, order]) ** 2).sum()))
    scores = np.zeros((8, 8), np.float32)
    for _ in range(50):
        scores -= 0.5 * np.asarray(gradient(scores))
    np.testing.assert_array_equal(L.hard_permutation(scores), order)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: L.gather(FLAT, pitched(4.5)), TypeError, "float strides"),
        (lambda: L.gather(VALUES, pitched(4)), ValueError, "flat buffer"),
        (lambda: L.gather(np.full(64, 1 << 40), pitched(jnp.int32(4))), TypeError, "narrow"),
        (lambda: L.offsets(pitched(np.arange(4))), ValueError, "vmap"),
        (lambda: L.scatter(FLAT, pitched(4), VALUES.T), ValueError, "takes values of shape"),
        (lambda: L.scatter(np.arange(64), pitched(4), 0.5), TypeError, "cast them"),
        (lambda: L.soft_gather(np.arange(64), pitched(4.5)), TypeError, "needs floats"),
        (lambda: L.stack([pitched(4), L.make_layout((4, 3))]), ValueError, "same shape"),
        (lambda: L.round_layout(pitched(float("nan"))), ValueError, "not finite"),
        (lambda: L.permutation_matrix([0, 0]), ValueError, "not a permutation"),
        (lambda: L.hard_permutation([[np.nan]]), ValueError, "finite"),
        (lambda: L.soft_permutation(VALUES), ValueError, "square"),
    ],
)
def test_rejections(call, error, message):
    with pytest.raises(error, match=message):
        call()
