"""The smooth costs against the timing model, and descent against exhaustive search."""

import itertools
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from shorthand import gm
from transforms.user_kernels import Ub, quick_jit

import ascend_jax as asc
from ascend_jax import relaxed
from ascend_jax.arch import Pipe, Unit
from ascend_jax.relaxed import EXACT, Soft

EXAMPLES = Path(__file__).parents[2] / "examples"


def halves(*shape):
    return jax.ShapeDtypeStruct(shape, np.float16)


def extra_cycles(pipe, program_of, few, many):
    """The timing model's cycles for each further repeat or burst, free of any start-up."""
    low, high = (asc.estimate(program_of(count)).busy_cycles[Unit.VECTOR, pipe] for count in (few, many))
    return (high - low) / (many - few)


@asc.jit
def strided_fill(stride: int, repeats: int):
    asc.duplicate(Ub().new(asc.half, 8192), 0.0, 128, repeats, stride, 1)


@pytest.mark.parametrize("chip", ["a2", "a5"])
def test_bank_conflicts_are_the_timing_models_at_whole_strides(chip):
    strides = range(1, 35)
    with asc.target(chip):
        wanted = [extra_cycles(Pipe.V, lambda n, s=s: strided_fill[1].trace(s, n), 10, 20) for s in strides]
        cost = jax.vmap(lambda s: relaxed.bank_conflicts(asc.layout.make_layout((8,), (s,)), write=True))
        np.testing.assert_allclose(quick_jit(cost)(np.array(strides, np.float32)), wanted, rtol=1e-4)
    assert set(wanted) == {1, 2, 4, 8}


@asc.jit
def strided_store(out: asc.GlobalAddress, blocks: int, pitch: int, bursts: int):
    asc.data_copy(gm(out), Ub().new(asc.half, 65536), asc.DataCopyParams(bursts, blocks, 0, pitch - blocks))


@pytest.mark.parametrize(("blocks", "pitch"), [(1, 16), (4, 24), (8, 24), (16, 24), (5, 43), (32, 48)])
@pytest.mark.parametrize("changes", [{}, {"request_cycles": 9, "ub_store_rate": 100}])
def test_burst_efficiency_is_the_timing_models_for_any_rates(blocks, pitch, changes):
    with asc.target(asc.current_chip().with_rates(**changes)) as chip:
        cycles = extra_cycles(Pipe.MTE3, lambda n: strided_store[1].trace(halves(1 << 17), blocks, pitch, n), 64, 128)
        found = relaxed.burst_efficiency(32.0 * blocks, chip.rates.ub_store_rate, pitch_bytes=32 * pitch)
    assert found == pytest.approx(32 * blocks / chip.rates.ub_store_rate / cycles, rel=1e-4)


@pytest.mark.parametrize(("stages", "buffers"), [((5, 2, 3), 1), ((5, 2, 3), 2), ((4, 4, 4), 3), ((1, 9), 2)])
def test_pipeline_time_is_that_of_a_simulated_pipeline(stages, buffers):
    free, finished = [0] * len(stages), [0] * buffers
    for _ in range(7):
        time = finished[-buffers]
        for pipe, duration in enumerate(stages):
            time = free[pipe] = max(time, free[pipe]) + duration
        finished.append(time)
    assert relaxed.pipeline_time(stages, 7, buffers) == pytest.approx(finished[-1])


def test_steps_are_exact_when_hard_and_have_slopes_when_soft():
    tiles = np.arange(1, 300, dtype=np.float32)
    np.testing.assert_allclose(relaxed.padding_waste(210, tiles), 1 - 210 / (np.ceil(210 / tiles) * tiles), atol=1e-6)
    assert relaxed.capacity_penalty(jnp.array([10, 4096, 4097]), 4096).tolist() == [1, 1, np.inf]
    assert jax.grad(lambda nbytes: relaxed.capacity_penalty(nbytes, 4096, soft=Soft(0.5)))(5000.0) > 0
    assert jax.grad(lambda tile: Soft(1.0).parts(100, tile))(30.0) == pytest.approx(-100 / 30**2)


def test_descent_stops_at_the_edge_of_what_fits():
    def cost(soft, rows, cols):
        return (1 / rows + 4 / cols) * relaxed.capacity_penalty(rows * cols, 4096, soft=soft)

    sizes = range(8, 513, 8)
    descent = relaxed.descend(cost, {"rows": sizes, "cols": sizes}, starts=4, learning_rate=2)
    assert descent.candidates[0] == {"rows": 32, "cols": 128}
    assert all(found["rows"] * found["cols"] <= 4096 for found in descent.candidates)
    with pytest.raises(ValueError, match="not finite"):
        relaxed.descend(lambda soft, x: x * jnp.inf, {"x": [1, 2]}, steps=1)


@pytest.mark.parametrize(
    ("name", "arrays", "options"),
    [
        ("matmul", (halves(300, 256), halves(256, 384)), {}),
        ("conv2d", (halves(2, 32, 28, 28), halves(256, 32, 3, 3)), {"padding": 1}),
    ],
)
def test_a_products_model_follows_the_timing_model_and_knows_what_fits(name, arrays, options):
    tiles = list(itertools.product((64, 256), (128, 256), (64, 256)))
    cost = getattr(relaxed, f"{name}_time")(*arrays, **options)
    modelled = quick_jit(jax.vmap(lambda tile: cost(EXACT, *tile)))(np.array(tiles))
    for (m, n, k), microseconds in zip(tiles, modelled):
        try:
            program = getattr(asc.kernels, name).trace(*arrays, **options, tile_m=m, tile_n=n, tile_k=k)
        except ValueError:
            assert microseconds == np.inf
        else:
            assert microseconds == pytest.approx(asc.estimate(program).microseconds, rel=0.3)


def test_the_relayout_example_finds_the_pitch_of_one_more_block():
    example = runpy.run_path(str(EXAMPLES / "bank_conflicts.py"))
    assert relaxed.descend(example["cost"], {"pitch": example["PITCHES"]}, starts=64).candidates[0] == {"pitch": 145}


def test_gradients_through_the_int8_example_lower_its_error():
    example, rng = runpy.run_path(str(EXAMPLES / "int8_scales.py")), np.random.default_rng(0)
    xs, w = rng.standard_normal((1, 64, 64), np.float32) * np.geomspace(1, 30, 64), rng.standard_normal((64, 64))
    *_, learnt = example["by_gradient"](xs, w)
    before, after = quick_jit(jax.vmap(lambda scales: example["error"](scales, xs, w)))(jnp.stack([0 * learnt, learnt]))
    assert after < 0.8 * before < 0.02
