import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ascend_jax as asc

F16, F32 = np.float16, np.float32


def element(lane, repeat, block_stride, repeat_stride, size):
    """The vendor's address formula, in elements."""
    return (32 * (repeat * repeat_stride + lane * size // 32 * block_stride) + lane * size % 32) // size


def subtract_in_order(memory, starts, lanes, params):
    """One lane at a time on one array, as the hardware's repeats would."""
    memory = memory.copy()
    for repeat, lane in lanes:
        to, a, b = (s + element(lane, repeat, params[i], params[i + 3], memory.itemsize) for i, s in enumerate(starts))
        memory[to] = memory[a] - memory[b]
    return memory


def every(repeats, lanes):
    return [(repeat, lane) for repeat in range(repeats) for lane in lanes]


def in_counter_mode(count, *operands):
    asc.set_mask_count()
    asc.set_vector_mask(count, asc.float16, asc.MaskMode.COUNTER)
    asc.sub(*operands[:3], asc.MASK_PLACEHOLDER, 1, operands[3], is_set_mask=False)


def from_register(*operands):
    asc.set_vector_mask(0b11, 1 << 63, asc.float16, asc.MaskMode.NORMAL)
    asc.sub(*operands[:3], 5, 2, operands[3], False)


def after_count_form(*operands):
    asc.set_mask_count()
    asc.sub(*operands[:3], 0)
    asc.sub(*operands[:3], 0, 1, operands[3], False)


STRIDED = asc.BinaryRepeatParams(2, 0, 1, 17, 3, 9)
FORMS = {
    "count": (lambda d, a, b, p: asc.sub(d, a, b, count=301), asc.BinaryRepeatParams(), every(3, range(128))[:301]),
    "mask": (
        lambda d, a, b, p: asc.sub(d, a, b, mask=37, repeat_times=3, repeat_params=p),
        STRIDED,
        every(3, range(37)),
    ),
    "long mask": (lambda d, a, b, p: asc.sub(d, a, b, 500, 2, p), STRIDED, every(2, range(128))),
    "bits": (lambda d, a, b, p: asc.sub(d, a, b, [0b101, 1 << 63], 3, p), STRIDED, every(3, [0, 2, 127])),
    "counter": (lambda *operands: in_counter_mode(270, *operands), STRIDED, every(3, range(128))[:270]),
    "register": (from_register, STRIDED, every(2, [63, 64, 65])),
    "reset": (after_count_form, STRIDED, every(1, range(128))),
}


@pytest.mark.parametrize("form", FORMS)
def test_call_forms_reach_the_documented_lanes(run, rng, form):
    call, params, lanes = FORMS[form]
    x, starts = rng.normal(size=3072).astype(F16), (0, 1024, 2048)
    out = run(lambda x: call(*(x[start:] for start in starts), params), x=x)
    assert_array_equal(out.x, subtract_in_order(x, starts, lanes, params))


@pytest.mark.parametrize(
    ("starts", "strides", "count"),
    [
        ((0, 2048, 0), (0, 8, 0), 11 * 128),
        ((0, 2048, 0), (0, 8, 0), 300),
        ((0, 2048, 128), (8, 8, 0), 400),
        ((256, 2048, 0), (0, 8, 8), 384),
    ],
)
def test_repeats_accumulate_through_src1_in_order(run, rng, starts, strides, count):
    x, params = rng.normal(size=4096).astype(F16), asc.BinaryRepeatParams(1, 1, 1, *strides)
    out = run(lambda x: in_counter_mode(count, *(x[start:] for start in starts), params), x=x)
    assert_array_equal(out.x, subtract_in_order(x, starts, every(11, range(128))[:count], params))


def test_compound_operations_round_every_step(run, rng):
    a, b, c = rng.normal(size=(3, 128)).astype(F16)

    def body(a, b, fused, fused_relu, axpy, wide, relu, small, leaky):
        asc.fused_mul_add(fused, a, b, 128)
        asc.fused_mul_add_relu(fused_relu, a, b, 128)
        asc.axpy(axpy, a, 0.3, 128)
        asc.mul_add_dst(wide, a, b, 64, 2, asc.BinaryRepeatParams(1, 1, 1, 8, 4, 4))
        asc.sub_relu(relu, a, b, 128)
        asc.leaky_relu(leaky, a, b.get_value(3), 128)
        asc.muls(a, a, 100, 128)
        asc.mul_cast(small, a, b, 128)

    small = np.zeros(128, np.int8)
    out = run(body, a=a, b=b, fused=c, fused_relu=c, axpy=c, wide=c.astype(F32), relu=c, small=small, leaky=c)
    assert_array_equal(out.fused, a * c + b)
    assert_array_equal(out.fused_relu, np.maximum(a * c + b, 0))
    assert_array_equal(out.axpy, a * F16(0.3) + c)
    assert_array_equal(out.wide, a.astype(F32) * b + c)
    assert_array_equal(out.relu, np.maximum(a - b, 0))
    assert_array_equal(out.leaky, np.where(a < 0, a * b[3], a))
    assert_array_equal(out.small, np.rint(a * F16(100) * b).clip(-128, 127))


def test_unary_functions(run, rng):
    x = rng.uniform(0.1, 4, 16).astype(F32)
    functions = {"exp": np.exp, "ln": np.log, "sqrt": np.sqrt, "reciprocal": np.reciprocal, "rsqrt": lambda x: x**-0.5}

    def body(x, **results):
        for name, result in results.items():
            getattr(asc, name)(result, x, 16)

    out = run(body, x=x, **dict.fromkeys(functions, x))
    for name, function in functions.items():
        np.testing.assert_array_max_ulp(getattr(out, name), function(x.astype(float)).astype(F32), 2)


def test_saturation_applies_after_each_step_and_to_integers_on_request(run):
    def body(x, y, n):
        asc.set_saturation_flag(True)
        asc.axpy(y, x, 4.0, 2)
        asc.muls(n[16:], n, 3, 2)
        asc.set_saturation_flag(True, asc.SaturationMode.INT)
        asc.muls(n, n, 3, 2)

    out = run(body, x=F16([60000, np.nan]), y=F16([-65504, 2]), n=np.int16([20000, -20000] * 16))
    assert_array_equal(out.y, [0, 2])
    assert_array_equal(out.n[[0, 1, 16, 17]], [32767, -32768, 60000 - 65536, 65536 - 60000])


def test_shifts_and_logic(run):
    def body(x, left, right, words):
        asc.shift_left(left, x, 3, 3)
        asc.shift_right(right, x, 5, 3, round_en=True)
        asc.bitwise_and(words, words, words[8:], 2)

    x = np.uint16([0xAAAA, 17, 0x7FFF]).view(np.int16)
    out = run(body, x=x, left=x, right=x, words=np.int32([-1] * 8 + [0x12345678] * 8))
    assert_array_equal(out.left.view(np.uint16), [0xD550, 136, 0x7FF8])
    assert_array_equal(out.right, np.floor(x / 32 + 0.5))
    assert_array_equal(out.words[:2], [0x12345678, -1])  # A2 counts 16-bit lanes


def test_the_950_flushes_subnormals_unless_told_not_to(run):
    def body(x, kept, flushed):
        asc.exp(kept, x, 1, config=asc.ExpConfig(asc.ExpAlgo.PRECISION_1ULP_FTZ_FALSE))
        asc.exp(flushed, x, 1)
        asc.subs(x, 2.0, x, 1)

    out = run(body, "a5", x=F16([-12]), kept=F16([1]), flushed=F16([1]))
    assert (out.kept, out.flushed, out.x) == (F16(np.exp(-12)), 0, 14)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_64_bit_lanes(run, rng, dtype):
    a, b = rng.integers(0, 2**64, (2, 24), np.uint64).view(dtype)
    b = b >> rng.integers(0, 60, 24).astype(dtype)
    shifts = np.int64([0, 1, 31, 32, 33, 63] * 4)
    expected = {"mul": a * b, "max": np.maximum(a, b), "div": (a - np.fmod(a, b)) // b}

    def body(a, b, shifts, left, right, total, **results):
        for name, result in results.items():
            getattr(asc, name)(result, a, b, 24)
        asc.shift_left(left, a, shifts, 24)
        asc.shift_right(right, a, shifts, 24)
        asc.reduce_sum(total, a, a, 24)
        asc.reduce_min(total[4:], a, a, 24, True)

    out = run(body, "a5", a=a, b=b, shifts=shifts, **dict.fromkeys([*expected, "left", "right", "total"], a))
    for name, values in expected.items():
        assert_array_equal(getattr(out, name), values, name)
    limits, shifts = np.iinfo(dtype), shifts.astype(dtype)
    assert_array_equal(out.left, a << shifts & limits.max | a & limits.min)
    assert_array_equal(out.right, a >> shifts)
    assert out.total[[0, 4, 5]].tolist() == [a.sum(), a.min(), a.argmin()]


def test_mull_gives_both_words(run, rng):
    a, b = rng.integers(-(2**31), 2**31, (2, 9), np.int32)
    out = run(lambda low, high, a, b: asc.mull(low, high, a, b, 9), "a5", low=a, high=a, a=a, b=b)
    assert_array_equal(np.stack([out.low, out.high], -1).view(np.int64).ravel(), a.astype(np.int64) * b)


def test_all_call_forms_are_one_compute(trace):
    def body(x, y):
        asc.add(y, x, x, 100)
        asc.add(y, x, x, [5, 0], 3, asc.BinaryRepeatParams(2, 1, 0, 16, 8, 1))
        asc.adds(y, x, 2.0, 7, 2, asc.UnaryRepeatParams())

    (core,) = trace(body, x=asc.float32, y=asc.float32).cores
    assert len({instruction.op.assigns[0].compute for instruction in core.instructions}) == 1


def test_a_config_names_the_tensor_that_is_the_scalar(run):
    def body(a, b, first, second):
        asc.subs(first, a, b, 8, config=asc.BinaryConfig(0))
        asc.subs(second, a, b, 8)

    a, b = np.arange(16, dtype=np.float32).reshape(2, 8) ** 2
    after = run(body, "a5", a=a, b=b, first=0 * a, second=0 * a)
    np.testing.assert_array_equal([after.first, after.second], [a[0] - b, a - b[0]])
