import jax
import jax.numpy as jnp
import numpy as np
import pytest
from transforms.user_kernels import scaled_product

import ascend_jax as asc
from ascend_jax.batch.report import ulps
from ascend_jax.batch.samples import KINDS, edge_values

HALVES = jax.ShapeDtypeStruct((64,), np.float16)


def test_a_launch_matches_numpy_on_every_kind_of_input():
    def reference(x, y, z, alpha, count):
        return {"z": x * alpha * y + y}

    arguments = HALVES, HALVES, np.zeros(64, np.float16), lambda rng: np.float16(rng.normal()), 64
    report = asc.differential_test(scaled_product[2], reference, *arguments, trials=90)
    assert report.histogram == {0: 90 * 64}
    assert list(report.counts) == ["normal", "wide", "edge"]


def test_a_bug_at_one_edge_value_is_found_whatever_the_chunks():
    def faulty(x):
        return jnp.where(x == 65504, 65408, x)

    report, chunked = (asc.differential_test(faulty, np.copy, HALVES, trials=90, memory=m) for m in (None, 8000))
    worst = report.worst
    assert (worst.ulps, worst.kind, worst.found, worst.expected) == (3, "edge", 65408, 65504)
    assert worst.arguments[0][worst.position] == 65504
    assert list(report.histogram) == [0, 4]
    assert f"3 ulps in trial {worst.trial}" in str(report)
    assert str(chunked) == str(report)


def test_a_reference_may_write_to_its_arguments():
    def reference(x, total):
        total += x
        return total

    total = np.ones(64, np.float16)
    assert asc.differential_test(jnp.add, reference, HALVES, total, trials=6).max_ulps == 0
    assert (total == 1).all()


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16, np.float32, np.float64])
def test_ulps_count_representable_steps(dtype):
    start = np.array([0, -1, 1e-3, 300, -jnp.finfo(dtype).smallest_subnormal], dtype)
    moved = start
    for _ in range(3):
        moved = np.nextafter(moved, np.array(np.inf, dtype))
    assert ulps(moved, start).tolist() == [3] * 5
    found, expected = np.array([np.nan, np.nan, 1, -0.0, 1], dtype), np.array([-np.nan, 1, np.nan, 0, 1 + 1e-17])
    assert ulps(found, expected).tolist() == [0, np.inf, np.inf, 0, 0]


def test_integers_are_compared_without_wrapping():
    assert ulps(np.array([-128, 0], np.int8), np.array([127, 256])).tolist() == [255, 256]
    assert ulps(np.array([2**62 + 1]), np.array([2**62])).tolist() == [1]
    assert ulps(np.array([3], np.uint8), np.array([4.6])).tolist() == [2]


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float32", "int8", "uint32", "bool"])
@pytest.mark.parametrize("shape", [(), (0,), (3, 5)])
def test_every_kind_draws_every_type(name, shape):
    dtype, rng = np.dtype(name), np.random.default_rng(0)
    with np.errstate(invalid="ignore"):
        assert {(x.shape, x.dtype) for x in (draw(rng, shape, dtype) for draw in KINDS.values())} == {(shape, dtype)}
    assert 0 in edge_values(dtype)


@pytest.mark.parametrize(
    ("reference", "message"), [(lambda x: x[:1], "has shape"), (lambda x: (x, x), "1 arrays and the reference 2")]
)
def test_results_that_do_not_line_up_are_refused(reference, message):
    with pytest.raises(ValueError, match=message):
        asc.differential_test(jnp.negative, reference, HALVES, trials=1)
