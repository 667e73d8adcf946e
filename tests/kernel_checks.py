"""What the tests of the vector kernels share."""

import ml_dtypes
import numpy as np

import ascend_jax as asc

bfloat16 = ml_dtypes.bfloat16


def normal(shape, dtype=np.float32, seed=0, scale=3):
    return np.asarray(scale * np.random.default_rng(seed).standard_normal(shape)).astype(dtype)


def wide(x):
    return np.asarray(x).astype(np.float64)


def assert_same(got, want):
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert got.tobytes() == want.tobytes()


def assert_close(got, want, dtype=np.float32):
    """Within the rounding of the result's type, and a few float32 roundings of the largest value."""
    assert (got.shape, got.dtype) == (want.shape, dtype)
    info = ml_dtypes.finfo(dtype)
    slack = 1e-6 * np.abs(want).max(initial=0) + float(info.smallest_subnormal)
    np.testing.assert_allclose(wide(got), want, rtol=float(info.eps) / 2, atol=slack)


def assert_clean(kernel, *args, **kwargs):
    """No error or warning on either instruction set."""
    for chip in ("a2", "a5"):
        with asc.target(chip):
            for program in kernel.programs(*args, **kwargs):
                found = [str(finding) for finding in asc.check(program) if finding.severity != "hint"]
                assert not found, found
