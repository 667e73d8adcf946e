import jax
import jax.numpy as jnp
import numpy as np
import pytest
from transforms.user_kernels import scaled_product

import ascend_jax as asc


def halves(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float16)


@pytest.fixture
def compiled_sizes(monkeypatch):
    """The number of inputs in each chunk that is compiled."""
    sizes, compile = [], jax.stages.Lowered.compile

    def record(lowered):
        sizes.append(jax.tree.leaves(lowered.out_info)[0].shape[0])
        return compile(lowered)

    monkeypatch.setattr(jax.stages.Lowered, "compile", record)
    return sizes


def test_a_launch_runs_in_ragged_chunks_with_one_compilation(compiled_sizes):
    x, y, z, alpha = halves(0, 64, 11), halves(1, 64), np.zeros(64, np.float16), halves(2, 11)
    out = asc.run_batch(scaled_product[2], x, y, z, alpha, 64, in_axes=(1, None, None, 0, None), chunk=5)
    np.testing.assert_array_equal(out.z, x.T * alpha[:, None] * y + y)
    assert compiled_sizes == [4]
    assert not z.any()


def test_chunks_shrink_until_the_temporaries_fit(compiled_sizes):
    def median_gap(x):
        return jnp.sort(jnp.abs(x[:, None] - x).ravel())[x.size**2 // 2]

    x = halves(0, 50, 32).astype(np.float32)
    found = asc.run_batch(median_gap, x, memory=10 * 32 * 32 * 4)
    np.testing.assert_array_equal(found, np.sort(np.abs(x[:, :, None] - x[:, None]).reshape(50, -1))[:, 512])
    assert len(compiled_sizes) == 2 and 1 < compiled_sizes[-1] <= 10


def test_any_ordinary_array_is_a_batch(tmp_path):
    x = halves(0, 7, 3, 4)
    np.save(tmp_path / "x.npy", x)
    forms = [np.asfortranarray(x), x.astype(">f2"), x.repeat(2, 0)[::2], np.load(tmp_path / "x.npy", "r"), jnp.array(x)]
    results = asc.run_batch(lambda xs, y: [x + y for x in xs], forms, x[0].astype(">f2"), in_axes=(0, None), chunk=4)
    np.testing.assert_array_equal(results, [x + x[0]] * len(forms))


def test_no_inputs_give_no_results():
    assert asc.run_batch(asc.kernels.matmul, halves(0, 0, 3, 4), halves(1, 0, 4, 5)).shape == (0, 3, 5)


def test_64_bit_arrays_are_refused_or_kept_whole():
    x = np.arange(6).reshape(3, 2) << 40
    with pytest.raises(TypeError, match="argument 0 is int64"):
        asc.run_batch(jnp.negative, x)
    with jax.enable_x64():
        np.testing.assert_array_equal(asc.run_batch(jnp.negative, x), -x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "argument 0 has 3, argument 1 has 4"),
        ({"in_axes": (0,)}, "1 entries"),
        ({"in_axes": (0, 1)}, "argument 1 has shape"),
        ({"in_axes": (None, None)}, "no argument"),
        ({"in_axes": (0, None), "chunk": 0}, "chunk must be"),
        ({"in_axes": (0, None), "mesh": "all"}, "mesh must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        asc.run_batch(jnp.add, halves(0, 3, 4), halves(1, 4), **options)
