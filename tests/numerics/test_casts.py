import json
import math
from fractions import Fraction

import jax
import ml_dtypes
import numpy as np
import pytest
from numerics.reference import FLOATS, HALF, SINGLE, assert_same_bits, samples

from ascend_jax import numerics
from ascend_jax.dtypes import DataType, float32, float64, hifloat8, int4, int32, int64

ROUNDINGS = {
    "RINT": np.rint,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "TRUNC": np.trunc,
    "ROUND": lambda x: np.where(abs(x - np.trunc(x)) == 0.5, np.trunc(x) + np.sign(x), np.rint(x)),
    "ODD": lambda x: np.where(x == np.trunc(x), x, 2 * np.floor(x / 2) + 1),
}
FIVE = list(ROUNDINGS)[:5]


def cast(x, src, dst, modes, saturate=False):
    """The results for each mode, taking and giving 64-bit values as NumPy holds them."""
    x = x.view(np.uint32).reshape(*x.shape, 2) if src.bitwidth == 64 else x
    results = jax.jit(lambda x: [numerics.cast(x, src, dst, mode, saturate) for mode in modes])(x)
    return [np.array(y).view(dst.numpy)[..., 0] if dst.bitwidth == 64 else np.asarray(y) for y in results]


def inputs(src):
    rng = np.random.default_rng(0)
    if src is int4:
        return np.arange(-8, 8, dtype=np.int8)
    if src is float64:
        tiny_to_huge = rng.standard_normal(1000) * 2.0 ** rng.integers(-160, 135, 1000)
        near_ties = (rng.integers(-(2**25), 2**25, 999) + rng.choice([0, 2**-27, -(2**-27)], 999)) * 2.0**-20
        return np.concatenate([tiny_to_huge, near_ties, [0, -0.0, 5e-324, -1e308, 2**63, -(2**63), np.inf, np.nan]])
    if src.is_int() and src.bitwidth >= 32:
        limits = np.iinfo(src.numpy)
        x = rng.integers(limits.min, limits.max, 2000, src.numpy)
        shifts = rng.integers(0, src.bitwidth, (2, 2000)).astype(src.numpy)
        return np.concatenate([x >> shifts[0] << (shifts[1] % 4), np.array([0, limits.min, limits.max], src.numpy)])
    return samples(src.numpy)


def to_float(x, dst, mode, saturate=False):
    """Rounds float64 values by scaling the last place to 1, which is exact."""
    info = ml_dtypes.finfo(dst.numpy)
    last_place, largest = 2.0 ** (np.maximum(np.frexp(x)[1] - 1, info.minexp) - info.nmant), float(info.max)
    y = np.copysign(ROUNDINGS[mode](x / last_place) * last_place, x)
    outward = {"FLOOR": x < 0, "CEIL": x > 0}.get(mode, mode in ("RINT", "ROUND")) | np.isinf(x)
    y = np.where(abs(y) > largest, np.copysign(np.where(outward, np.inf, largest), x), y)
    return (np.nan_to_num(y.clip(-largest, largest)) if saturate else y).astype(dst.numpy)


def to_integer(x, dst):
    limits = ml_dtypes.iinfo(dst.numpy)
    if dst is int64:
        return np.where(x >= 2.0**63, limits.max, np.nan_to_num(x).clip(limits.min, 2.0**63 - 1024).astype(np.int64))
    return np.nan_to_num(x).clip(limits.min, limits.max).astype(np.int8 if dst is int4 else dst.numpy)


def each_pair(table):
    pairs = [(DataType(src), DataType(dst)) for src, targets in table.items() for dst in targets.split()]
    return pytest.mark.parametrize("src, dst", pairs, ids=str)


@each_pair(
    {
        "float32": "float16 bfloat16 float8_e4m3fn float8_e5m2",
        "float16": "bfloat16",
        "bfloat16": "float16",
        "float64": "float32 bfloat16",
        "int16": "float16",
        "int32": "float32 bfloat16",
    }
)
def test_rounding_to_a_float(src, dst):
    x = inputs(src)
    for saturate, modes in (False, ROUNDINGS), (True, ["RINT", "CEIL"]):
        for mode, got in zip(modes, cast(x, src, dst, modes, saturate)):
            assert_same_bits(got, to_float(x.astype(np.float64), dst, mode, saturate and dst.bitwidth <= 16))


@each_pair({"float32": "int16 int32 int64", "float16": "int4 int8 uint8 int16 int32", "bfloat16": "int32"})
def test_rounding_to_an_integer_saturates(src, dst):
    x = inputs(src)
    for mode, got in zip(FIVE, cast(x, src, dst, FIVE)):
        assert_same_bits(got, to_integer(ROUNDINGS[mode](x.astype(np.float64)), dst))


@each_pair(
    {
        "int4": "int16 float16 bfloat16",
        "int8": "int16 int32 float16",
        "uint8": "uint16 uint32 float16",
        "int16": "int4 int8 uint8 int32 uint32 float32",
        "uint16": "uint8 uint32",
        "int32": "uint8 int16 uint16 int64",
        "uint32": "uint8 int16 uint16",
        "int64": "int32",
        "float16": "float32",
        "bfloat16": "float32",
        "float8_e4m3fn": "float32",
        "float8_e5m2": "float32",
        "float8_e8m0fnu": "float32",
    }
)
def test_casts_that_need_no_rounding(src, dst):
    x = inputs(src)
    wide = x.astype(np.float64)
    assert_same_bits(*cast(x, src, dst, ["NONE"]), to_integer(wide, dst) if dst.is_int() else wide.astype(dst.numpy))


@each_pair({"float64": "int32 int64"})
def test_doubles_truncate(src, dst):
    x = inputs(src)
    assert_same_bits(*cast(x, src, dst, ["TRUNC"]), to_integer(np.trunc(x), dst))


def test_float32_rounds_to_whole_numbers_without_negative_zero():
    x = inputs(float32)
    for mode, got in zip(FIVE, cast(x, float32, float32, FIVE)):
        assert_same_bits(got, (ROUNDINGS[mode](x.astype(np.float64)) + 0.0).astype(SINGLE))


@each_pair({"int64": "float32 float64"})
def test_int64_rounds_as_exact_arithmetic_does(src, dst):
    def away(q):
        return math.trunc(q + Fraction(1 if q > 0 else -1, 2))

    x = inputs(src)
    steps = [2 ** max(abs(n).bit_length() - 1 - np.finfo(dst.numpy).nmant, 0) for n in x.tolist()]
    for rule, got in zip([round, math.floor, math.ceil, math.trunc, away], cast(x, src, dst, FIVE)):
        assert got.tolist() == [rule(Fraction(n, step)) * step for n, step in zip(x.tolist(), steps)]


def test_hifloat8_values():
    (values,) = cast(np.arange(256, dtype=np.uint8), hifloat8, float32, ["NONE"])
    assert values[[0, 1, 7, 0x08, 0x18, 0x2E, 0x6E, 0xEF]].tolist() == [0, 2**-22, 2**-16, 1, 0.5, 14, 2**15, -np.inf]
    assert np.flatnonzero(np.isnan(values)).tolist() == [0x80]
    assert np.unique(values).size == 256


@each_pair({"float32": "hifloat8", "float16": "hifloat8"})
@pytest.mark.parametrize("saturate", [False, True])
def test_hifloat8_rounds_ties_away(src, dst, saturate):
    x = inputs(src)
    wide = x.astype(np.float64)
    exponent = np.maximum(np.frexp(wide)[1] - 1, -22)
    last_place = 2.0 ** (exponent - np.select([abs(exponent) <= limit for limit in (3, 7, 15)], [3, 2, 1], 0))
    want = ROUNDINGS["ROUND"](wide / last_place) * last_place + 0.0
    want = np.nan_to_num(want.clip(-(2**15), 2**15)) if saturate else np.where(abs(want) > 2**15, want * np.inf, want)
    (codes,) = cast(x, src, dst, ["ROUND"], saturate)
    assert_same_bits(*cast(codes, dst, float32, ["NONE"]), want.astype(SINGLE))


@pytest.mark.parametrize("dtype", [*FLOATS, *map(np.dtype, ["float8_e4m3fn", "float8_e5m2"])], ids=str)
def test_saturate_leaves_float32_alone(dtype):
    x, largest = samples(dtype), float(ml_dtypes.finfo(dtype).max)
    clamped = np.nan_to_num(x.astype(np.float64).clip(-largest, largest)).astype(dtype)
    assert_same_bits(numerics.saturate(x), x if dtype == SINGLE else clamped)


@pytest.mark.parametrize("ties", ["even", "away"])
def test_hf32(ties):
    rule = {"even": np.rint, "away": ROUNDINGS["ROUND"]}[ties]
    x = samples(SINGLE)
    last_place = 2.0 ** (np.maximum(np.frexp(x.astype(np.float64))[1] - 1, -126) - 10)
    assert_same_bits(numerics.round_to_hf32(x, 10, ties), (rule(x / last_place) * last_place).astype(SINGLE))


def test_int4_packs_the_first_value_low():
    packed = np.arange(256, dtype=np.uint8)
    values = numerics.unpack_int4(packed)
    assert values[0x87].tolist() == [7, -8]
    assert_same_bits(numerics.pack_int4(values), packed)


def test_bad_casts_are_refused():
    x = np.ones(4, SINGLE)
    with pytest.raises(ValueError, match="rounding mode"):
        numerics.cast(x, float32, int32, "UP")
    with pytest.raises(TypeError, match="does not hold float32"):
        numerics.cast(x.astype(HALF), float32, int32)
    for dst, mode in (int32, "ODD"), (hifloat8, "FLOOR"), (float64, "NONE"):
        with pytest.raises(ValueError, match="unsupported"):
            numerics.cast(x, float32, dst, mode)


def test_vendor_cases(cases):
    paths = sorted((cases / "cast").glob("*.npz"))
    assert paths
    for path in paths:
        case = np.load(path)
        params = json.loads(str(case["params"]))
        src, dst = DataType(params["src_dtype"]), DataType(params["dst_dtype"])
        mode = params["round_mode"].removeprefix("CAST_")
        (got,) = cast(case["src"].astype(src.numpy), src, dst, [mode], params["saturate"])
        assert_same_bits(got, case["expected"].astype(dst.numpy))
