"""Samples and yardsticks for the tests of ascend_jax.numerics, and for benchmarks/accuracy.py."""

import ml_dtypes
import numpy as np

from ascend_jax import numerics

HALF, BFLOAT, SINGLE = FLOATS = [np.dtype(t) for t in (np.float16, ml_dtypes.bfloat16, np.float32)]
BOUNDED = {
    "div": np.divide,
    "reciprocal": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp": np.exp,
    "log": np.log,
}


def edges(dtype):
    """Zeros, infinities, NaNs and the ends of each range, with both neighbours and both signs."""
    info = ml_dtypes.finfo(dtype)
    unsigned = f"u{dtype.itemsize}"
    points = [0, info.smallest_subnormal, info.smallest_normal, 0.5, 1, 2, info.max, np.inf, np.nan]
    if dtype == SINGLE:
        points += [2.0**-95, 2.0**-63, 2.0**31, 2.0**63, 2.0**64, 88.72284, 103.97208]
    bits = np.array(points, dtype).view(unsigned)
    bits = np.concatenate([bits - 1, bits, bits + 1])
    return np.concatenate([bits, bits ^ (1 << (info.bits - 1))]).view(dtype)


def samples(dtype, count=1 << 18, seed=0):
    """Every value of a narrow type. For float32: edges, then any bits, tiny numbers, short fractions and ±110."""
    if dtype.itemsize < 4:
        return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    rng = np.random.default_rng(seed)
    bits = rng.integers(0, 2**32, count, dtype=np.uint32)
    bits &= rng.choice(np.uint32([0xFFFFFFFF, 0xFFFFFFFF, 0x81FFFFFF, 0xBFFFFFFF]), count)
    bits &= np.uint32(0xFFFFFFFF) << rng.choice(np.uint32([0, 0, 0, 0, 12, 15, 20]), count)
    values = np.where(rng.random(count) < 0.25, rng.uniform(-110, 110, count).astype(dtype), bits.view(dtype))
    values[: edges(dtype).size] = edges(dtype)
    return values


def pairs(dtype, count=1 << 18, seed=0):
    """All pairs of edges, then random pairs: unrelated, nearly cancelling, and with results near the subnormals."""
    rng = np.random.default_rng(seed)
    a, b = rng.choice(samples(dtype, count, seed), (2, count))
    tiny = float(ml_dtypes.finfo(dtype).smallest_normal) * 2 ** rng.uniform(-12, 2, count)
    with np.errstate(all="ignore"):
        wide = a.astype(np.float64)
        related = np.array([-wide * (1 + rng.normal(0, 1e-3, count)), tiny / wide, wide / tiny]).astype(dtype)
    b = np.where(rng.random(count) < 0.5, b, related[rng.integers(0, 3, count), np.arange(count)])
    for operand, grid in zip((a, b), np.meshgrid(edges(dtype), edges(dtype))):
        operand[: grid.size] = grid.ravel()
    return a, b


def assert_same_bits(got, want):
    """Any NaN matches any NaN."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    unsigned = f"u{got.itemsize}"
    with np.errstate(invalid="ignore"):
        wrong = (got.view(unsigned) != want.view(unsigned)) & ~((got != got) & (want != want))
    assert not wrong.any(), f"{wrong.sum()} differ, first at {np.argwhere(wrong)[0]}: {got[wrong]} != {want[wrong]}"


@np.errstate(all="ignore")
def worst_ulp(name, dtype, count=1 << 18, seed=0):
    """The largest distance from the float64 result, in units of the last place. A wrong special value is infinite."""
    operands = pairs(dtype, count, seed) if name == "div" else [samples(dtype, count, seed)]
    got = np.asarray(getattr(numerics, name)(*operands)).astype(np.float64)
    exact = BOUNDED[name](*(x.astype(np.float64) for x in operands))
    rounded = exact.astype(dtype).astype(np.float64)
    info = ml_dtypes.finfo(dtype)
    last_place = 2.0 ** (np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant)
    error = np.where(
        np.isfinite(rounded) & (exact != 0), abs(got - exact) / last_place, np.where(got == rounded, 0, np.inf)
    )
    error = np.where(np.isnan(error) | (np.signbit(got) != np.signbit(exact)), np.inf, error)
    return float(np.where(np.isnan(got) & np.isnan(exact), 0, error).max())


def adjacent_tree(x):
    if x.shape[-1] == 1:
        return x[..., 0]
    half = 1 << ((x.shape[-1] - 1).bit_length() - 1)
    return adjacent_tree(x[..., :half]) + adjacent_tree(x[..., half:])
