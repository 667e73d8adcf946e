"""Gradients through GM's run-time offsets and atomics, and where they must stop."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from shorthand import fence, gm
from transforms.user_kernels import LANES, Ub, assert_close, assert_same_gradients, normal, pulled_back, quick_jit

import ascend_jax as asc

ROW = 16


@asc.jit
def route_rows(
    table: asc.GlobalAddress, sources: asc.GlobalAddress, targets: asc.GlobalAddress, out: asc.GlobalAddress
):
    """out[targets[i]] += table[sources[i]]"""
    ub = Ub()
    asc.set_atomic_add(asc.float32)
    for index in range(5):
        row = ub.load(table + gm(sources).get_value(index) * ROW, ROW)
        ub.store(out + gm(targets).get_value(index) * ROW, row, ROW)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.set_atomic_none()


def test_run_time_offsets_under_vmap_and_grad():
    sources, targets = np.random.default_rng(0).integers(0, 4, (2, 3, 5), np.int32)

    def batched(route):
        return lambda table, out: jax.vmap(route, (None, 0, 0, None))(table, sources, targets, out)

    emulated = batched(lambda *arrays: route_rows[1](*arrays).out)
    plain = batched(lambda table, sources, targets, out: out.at[targets].add(table[sources]))
    assert_same_gradients(emulated, plain, normal(0, 4, ROW), normal(1, 4, ROW))


@asc.jit
def combine(x: asc.GlobalAddress, out: asc.GlobalAddress):
    ub = Ub()
    row = ub.load(x + asc.get_block_idx() * LANES)
    for part, set_atomic in enumerate((asc.set_atomic_add, asc.set_atomic_max, asc.set_atomic_min)):
        set_atomic(asc.float32)
        ub.store(out + part * LANES, row)
    asc.set_atomic_none()


def test_atomics_from_several_cores():
    def plain(x, out):
        return jnp.stack([out[0] + x.sum(0), jnp.maximum(out[1], x.max(0)), jnp.minimum(out[2], x.min(0))])

    assert_same_gradients(lambda x, out: combine[4](x, out).out, plain, normal(0, 4, LANES), normal(1, 3, LANES))


@asc.jit
def halve_by_bits(x: asc.GlobalAddress, halved: asc.GlobalAddress, doubled: asc.GlobalAddress):
    ub = Ub()
    values, result = ub.load(x), ub.new()
    asc.add(result, values, values, count=LANES)
    ub.store(doubled, result)
    bits = values.reinterpret_cast(asc.int32)
    asc.adds(bits, bits, -(1 << 23), count=LANES)
    ub.store(halved, values)


def launch_halving(x):
    return halve_by_bits[1](x, jnp.zeros_like(x), jnp.zeros_like(x))


@pytest.mark.parametrize("differentiate", [jax.grad, jax.jacfwd, lambda f: jax.jit(jax.grad(f))])
def test_a_gradient_through_reinterpreted_bits_is_an_error(differentiate):
    with pytest.raises(asc.KernelError, match="reinterpretation"):
        differentiate(lambda x: launch_halving(x).halved.sum())(normal(0, LANES))


def test_a_reinterpretation_off_the_gradients_path_is_harmless():
    x = normal(0, LANES)
    assert_same_gradients(lambda x: launch_halving(x).doubled, lambda x: 2 * x, x)
    assert_close(jax.grad(lambda s: (s * launch_halving(x).halved).sum())(1.0), x.sum() / 2)


@asc.jit
def over_stale_floats(floats: asc.GlobalAddress, halves: asc.GlobalAddress, out: asc.GlobalAddress):
    """Squares 16 halves, and the bytes of the floats that lay there before."""
    ub = Ub()
    reused = ub.load(floats).reinterpret_cast(asc.half)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(reused, gm(halves), 16)
    fence("MTE2_V")
    widened = ub.cast(reused, asc.float32)
    asc.mul(widened, widened, widened, count=LANES)
    ub.store(out, widened)


@pytest.mark.parametrize("batched", [lambda f: f, lambda f: lambda *xs: jax.vmap(f)(*(x[None] for x in xs))])
def test_stale_bytes_of_another_type_are_refused_only_where_a_gradient_reaches_them(batched):
    def total(floats, halves, kept):
        return jnp.where(jnp.arange(LANES) < kept, over_stale_floats[1](floats, halves, 0 * floats).out, 0).sum()

    gradient = quick_jit(batched(jax.grad(total, (0, 1))))
    floats, halves = jnp.ones(LANES), normal(1, 16, dtype=np.float16)
    in_floats, in_halves = gradient(floats, halves, jnp.array(16))
    assert not in_floats.any()
    np.testing.assert_array_equal(in_halves.ravel(), 2 * halves)
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="reinterpretation"):
        jax.block_until_ready(gradient(floats, halves, jnp.array(32)))


@asc.jit
def with_padding(x: asc.GlobalAddress, out: asc.GlobalAddress, alpha: float):
    """Works on all lanes, among them some that nothing wrote, and keeps the first 16."""
    ub = Ub()
    values, steps = ub.new(), [ub.new() for _ in range(6)]
    asc.data_copy(values, gm(x), 32)
    fence("MTE2_V")
    asc.muls(values, values, alpha, count=LANES)
    for result, step in zip(steps, (asc.sqrt, asc.rsqrt, asc.ln, asc.exp, asc.reciprocal)):
        step(result, values, count=LANES)
    asc.div(steps[5], steps[3], values, count=LANES)
    for row, result in enumerate(steps):
        ub.store(out + 16 * row, result, 16)


def test_junk_in_padding_leaves_gradients_finite():
    def plain(x, alpha):
        x = alpha * x[:16]
        return jnp.stack([jnp.sqrt(x), jax.lax.rsqrt(x), jnp.log(x), jnp.exp(x), 1 / x, jnp.exp(x) / x])

    junk = np.resize([np.nan, np.inf, -np.inf, 0, -0.0, -1, 1e-30, 1e-37, 1e-42, 3e38, 58], 16)
    x = np.concatenate([np.linspace(0.5, 2, 16), junk]).astype(np.float32)
    assert_same_gradients(lambda x, alpha: with_padding[1](x, jnp.zeros((6, 16)), alpha).out, plain, x, 1.5)


@asc.jit
def padded_rows(x: asc.GlobalAddress, out: asc.GlobalAddress):
    """Three rows of 5 out of rows of 7, each padded with a one on the left and two on the right."""
    tensor = Ub().new()
    asc.data_copy_pad(
        tensor, gm(x), asc.DataCopyExtParams(3, 20, 8, 0), asc.DataCopyPadExtParams(x.dtype, True, 1, 2, 1)
    )
    fence("MTE2_MTE3")
    asc.data_copy(gm(out), tensor, 24)


def test_an_unaligned_copy_with_padding():
    x = normal(0, 3, 7)
    emulated = pulled_back(lambda x: padded_rows[1](x, jnp.zeros((3, 8))).out, x)
    assert_close(emulated, pulled_back(lambda x: jnp.pad(x[:, :5], ((0, 0), (1, 2)), constant_values=1), x))
