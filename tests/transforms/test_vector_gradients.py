"""The gradient of every vector instruction on floats, against that of the plain maths.

One kernel runs all the cases of a chip, each on its own row of the input, so that there is one compilation.
A case is the calls, which see tensors `d`, `a` and `b` and leave their result in `d`; and the maths.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from shorthand import fence, gm
from transforms.user_kernels import LANES, Ub, assert_close, pulled_back

import ascend_jax as asc

N = LANES
relu = jax.nn.relu
ORDER = np.random.default_rng(0).permutation(N)
BY_REPEAT = N // 64, 64, 1, 1, 8  # repeats, mask and strides for whole repeats of float32
VALUE = asc.ReduceOrder.ORDER_ONLY_VALUE


def unary(name, maths):
    return lambda ub, d, a, b: getattr(asc, name)(d, b, count=N), lambda d, a, b: maths(b)


def signed(name, maths):
    return lambda ub, d, a, b: getattr(asc, name)(d, a, count=N), lambda d, a, b: maths(a)


def binary(name, maths):
    return lambda ub, d, a, b: getattr(asc, name)(d, a, b, count=N), maths


def with_scalar(name, maths):
    """The scalar is one that the kernel reads, so it has a gradient too."""

    def calls(ub, d, a, b):
        fence("MTE2_S")
        getattr(asc, name)(d, a, b.get_value(3), count=N)

    return calls, lambda d, a, b: maths(d, a, b[3])


def head(d, values):
    return d.at[: values.size].set(values.ravel())


def straight(rounded, x):
    return x + jax.lax.stop_gradient(rounded.astype(x.dtype) - x)


def half(x):
    return straight(jax.lax.reduce_precision(x, 5, 10), x)


def by_groups(name, size, maths):
    return lambda ub, d, a, b: getattr(asc, name)(d, a, *BY_REPEAT), lambda d, a, b: head(
        d, maths(a.reshape(-1, size), 1)
    )


def by_repeats(name, maths, *order):
    def calls(ub, d, a, b):
        getattr(asc, name)(d, a, 50, N // 64, 1, 1, 8, *order)

    return calls, lambda d, a, b: head(d, maths(a.reshape(-1, 64)[:, :50], 1))


def of_all(name, maths):
    return lambda ub, d, a, b: getattr(asc, name)(d, a, ub.new(), count=200), lambda d, a, b: head(d, maths(a[:200]))


def through(maths, *steps):
    """Casts to each (type, mode) in turn, then back to float32."""

    def calls(ub, d, a, b):
        for dtype, mode in steps:
            a = ub.cast(a, dtype, mode)
        asc.mul(d, a if a.dtype is asc.float32 else ub.cast(a, asc.float32), b, count=N)

    return calls, lambda d, a, b: straight(maths(a), a) * b


def narrowing(name, maths):
    def calls(ub, d, a, b):
        result = ub.new(asc.float16)
        getattr(asc, name)(result, a, b, count=N)
        asc.cast(d, result, asc.RoundMode.CAST_NONE, count=N)

    return calls, lambda d, a, b: half(maths(a, b))


def dequantised(ub, d, a, b):
    result = ub.new(asc.float16)
    asc.set_deq_scale(0.25)
    asc.add_deq_relu(result, ub.cast(a, asc.int32, "RINT"), ub.cast(b, asc.int32, "RINT"), count=N)
    asc.cast(d, result, asc.RoundMode.CAST_NONE, count=N)


def requantised(ub, d, a, b):
    """Each block of 16 results fills the low half of a block of bytes."""
    asc.set_deq_scale(3.0, 5, True)
    small = ub.new(asc.int8, 2 * N)
    asc.cast_deq(small, ub.cast(a, asc.int16, "RINT"), count=N, is_vec_deq=False, half_block=False)
    halves = ub.new(asc.float16)
    asc.cast(halves, small, asc.RoundMode.CAST_NONE, count=16)
    asc.cast(d, halves, asc.RoundMode.CAST_NONE, count=16)


def accumulated(ub, d, a, b):
    asc.add(d, a, d, 64, N // 64, asc.BinaryRepeatParams(1, 1, 1, 0, 8, 0))


def selected(ub, d, a, b):
    bits = ub.new(asc.uint8)
    asc.compare(bits, a, b, asc.CMPMODE.LT, count=N)
    asc.select(d, bits, a, d, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, count=N)


def offsets(ub, values):
    tensor = ub.new(asc.uint32, len(values))
    for index, value in enumerate(values):
        tensor.set_value(index, int(value))
    fence("S_V")
    return tensor


def transposed(ub, d, a, b):
    result = ub.new(asc.float16)
    asc.transpose(result, ub.cast(a, asc.float16))
    asc.cast(d, result, asc.RoundMode.CAST_NONE, count=N)


def sorted_scores(ub, d, a, b):
    runs, merged = ub.new(size=128), ub.new(size=128)
    asc.sort32(runs, a, offsets(ub, range(64)), 2)
    lists = asc.MrgSortSrcList(asc.float32, runs, runs[64:], runs, runs)
    asc.mrg_sort(merged, lists, asc.MrgSort4Info([32, 32, 0, 0], False, 3, 1))
    asc.gather_mask(d, merged, 1, False, 0, asc.GatherMaskParams(1, 2, 8, 0))


def on_the_scalar_unit(ub, d, a, b):
    fence("MTE2_S")
    x, y = a.get_value(0), b.get_value(1)
    d.set_value(2, (abs(x) * y - 1.0) / y.sqrt() + (-x))
    fence("S_V")


def filled(ub, d, a, b):
    fence("MTE2_S")
    asc.duplicate(d, b.get_value(3), count=100)


def counted_up(ub, d, a, b):
    fence("MTE2_S")
    asc.create_vec_index(d, b.get_value(3), count=100)


def whole(x):
    return straight(jnp.rint(x), x)


A2 = {
    "exp": signed("exp", jnp.exp),
    "abs": signed("abs", jnp.abs),
    "relu": signed("relu", relu),
    "ln": unary("ln", jnp.log),
    "sqrt": unary("sqrt", jnp.sqrt),
    "rsqrt": unary("rsqrt", jax.lax.rsqrt),
    "reciprocal": unary("reciprocal", jnp.reciprocal),
    "add": binary("add", lambda d, a, b: a + b),
    "sub": binary("sub", lambda d, a, b: a - b),
    "mul": binary("mul", lambda d, a, b: a * b),
    "div": binary("div", lambda d, a, b: a / b),
    "max": binary("max", lambda d, a, b: jnp.maximum(a, b)),
    "min": binary("min", lambda d, a, b: jnp.minimum(a, b)),
    "add_relu": binary("add_relu", lambda d, a, b: relu(a + b)),
    "sub_relu": binary("sub_relu", lambda d, a, b: relu(a - b)),
    "mul_add_dst": binary("mul_add_dst", lambda d, a, b: a * b + d),
    "fused_mul_add": binary("fused_mul_add", lambda d, a, b: a * d + b),
    "fused_mul_add_relu": binary("fused_mul_add_relu", lambda d, a, b: relu(a * d + b)),
    "adds": with_scalar("adds", lambda d, a, s: a + s),
    "muls": with_scalar("muls", lambda d, a, s: a * s),
    "maxs": with_scalar("maxs", lambda d, a, s: jnp.maximum(a, s)),
    "mins": with_scalar("mins", lambda d, a, s: jnp.minimum(a, s)),
    "axpy": with_scalar("axpy", lambda d, a, s: d + a * s),
    "leaky_relu": with_scalar("leaky_relu", lambda d, a, s: jnp.where(a < 0, a * s, a)),
    "masked and strided": (
        lambda ub, d, a, b: asc.mul(d, a, b, 10, 2, asc.BinaryRepeatParams(1, 1, 1, 8, 16, 0)),
        lambda d, a, b: d.at[:10].set(a[:10] * b[:10]).at[64:74].set(a[128:138] * b[:10]),
    ),
    "accumulation over repeats": (accumulated, lambda d, a, b: d.at[:64].add(a.reshape(-1, 64).sum(0))),
    "add_relu_cast": narrowing("add_relu_cast", lambda a, b: relu(a + b)),
    "sub_relu_cast": narrowing("sub_relu_cast", lambda a, b: relu(a - b)),
    "cast to half": through(half, (asc.float16, "NONE")),
    "cast to bfloat16": (
        through(None, (asc.bfloat16, "RINT"))[0],
        lambda d, a, b: lax.optimization_barrier(a.astype(jnp.bfloat16)).astype(jnp.float32) * b,
    ),
    "cast to whole floats": through(jnp.floor, (asc.float32, "FLOOR")),
    "cast to int32": through(jnp.ceil, (asc.int32, "CEIL")),
    "cast to int8": through(
        lambda a: jnp.rint(half(a)), (asc.float16, "NONE"), (asc.int8, "RINT"), (asc.float16, "NONE")
    ),
    "add_deq_relu": (dequantised, lambda d, a, b: relu(whole(a) + whole(b)) * 0.25),
    "pair_reduce_sum": by_groups("pair_reduce_sum", 2, jnp.sum),
    "block_reduce_sum": by_groups("block_reduce_sum", 8, jnp.sum),
    "block_reduce_max": by_groups("block_reduce_max", 8, jnp.max),
    "block_reduce_min": by_groups("block_reduce_min", 8, jnp.min),
    "whole_reduce_sum": by_repeats("whole_reduce_sum", jnp.sum),
    "whole_reduce_max": by_repeats("whole_reduce_max", jnp.max, VALUE),
    "whole_reduce_min": by_repeats("whole_reduce_min", jnp.min, VALUE),
    "reduce_sum": of_all("reduce_sum", jnp.sum),
    "reduce_max": of_all("reduce_max", jnp.max),
    "reduce_min": of_all("reduce_min", jnp.min),
    "duplicate": (filled, lambda d, a, b: d.at[:100].set(b[3])),
    "brcb": (lambda ub, d, a, b: asc.brcb(d, a, 4, asc.BrcbRepeatParams()), lambda d, a, b: a[:32].repeat(8)),
    "scalar unit": (
        on_the_scalar_unit,
        lambda d, a, b: d.at[2].set((jnp.abs(a[0]) * b[1] - 1) / jnp.sqrt(b[1]) - a[0]),
    ),
    "cast_deq": (requantised, lambda d, a, b: head(d, 3 * whole(a[:16]) + 5)),
    "create_vec_index": (counted_up, lambda d, a, b: head(d, b[3] + jnp.arange(100))),
    "select": (selected, lambda d, a, b: jnp.where(a < b, a, d)),
    "copy": (
        lambda ub, d, a, b: asc.copy(d, a, 64, 2, asc.CopyRepeatParams(1, 2, 8, 1)),
        lambda d, a, b: head(d, a[:128].reshape(8, 2, 8).swapaxes(0, 1)),
    ),
    "transpose": (transposed, lambda d, a, b: half(a).reshape(16, 16).T.ravel()),
    "gather": (
        lambda ub, d, a, b: asc.gather(d, a, offsets(ub, ORDER[:64] // 8 * 4), 0, count=64),
        lambda d, a, b: head(d, a[ORDER[:64] // 8]),
    ),
    "gather_mask": (
        lambda ub, d, a, b: asc.gather_mask(d, a, offsets(ub, [0x0F] * 8), False, 0, asc.GatherMaskParams(1, 1, 8, 0)),
        lambda d, a, b: head(d, a[:64].reshape(2, 32)[:, :4]),
    ),
    "sort32 and mrg_sort": (sorted_scores, lambda d, a, b: head(d, -jnp.sort(-a[:64]))),
}
A5 = {
    "neg": signed("neg", jnp.negative),
    "abs_sub": binary("abs_sub", lambda d, a, b: jnp.abs(a - b)),
    "exp_sub": binary("exp_sub", lambda d, a, b: jnp.exp(a - b)),
    "prelu": binary("prelu", lambda d, a, b: jnp.where(a < 0, a * b, a)),
    "subs": with_scalar("subs", lambda d, a, s: a - s),
    "divs": with_scalar("divs", lambda d, a, s: a / s),
    "truncate": (lambda ub, d, a, b: asc.truncate(d, a, N), lambda d, a, b: straight(jnp.trunc(a), a)),
    "cast to float8": through(
        lambda a: lax.optimization_barrier(a.astype(jnp.float8_e4m3fn)), (asc.float8_e4m3fn, "RINT")
    ),
    "gatherb": (
        lambda ub, d, a, b: asc.gatherb(d, a, offsets(ub, ORDER[:8] // 8 * 32), 1, asc.GatherRepeatParams()),
        lambda d, a, b: head(d, a.reshape(-1, 8)[ORDER[:8] // 8]),
    ),
    "scatter": (
        lambda ub, d, a, b: asc.scatter(d, a, offsets(ub, ORDER[:64] * 4), 0, count=64),
        lambda d, a, b: d.at[ORDER[:64]].set(a[:64]),
    ),
}
CASES = {"a2": A2, "a5": A5}


@asc.jit
def all_cases(x: asc.GlobalAddress, out: asc.GlobalAddress, chip: asc.ConstExpr[str]):
    for row, (calls, _) in enumerate(CASES[chip].values()):
        ub = Ub()
        d, a, b = (ub.load(x + (3 * row + part) * N) for part in range(3))
        calls(ub, d, a, b)
        fence("V_MTE3")
        asc.data_copy(gm(out + row * N), d, N)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@cache
def emulated_and_plain(chip):
    x = 2 * np.random.default_rng(1).standard_normal((len(CASES[chip]), 3, N), np.float32)
    x[:, 2] = np.abs(x[:, 2]) + 0.5
    with asc.target(chip):
        emulated = pulled_back(lambda x: all_cases[1](x, jnp.zeros_like(x[:, 0]), chip).out, x)
    return emulated, pulled_back(lambda x: jnp.stack([f(*row) for (_, f), row in zip(CASES[chip].values(), x)]), x)


@pytest.mark.parametrize(("chip", "name"), [(chip, name) for chip in CASES for name in CASES[chip]])
def test_the_gradient_is_that_of_the_plain_maths(chip, name):
    row = list(CASES[chip]).index(name)
    (value, (gradient,)), (wanted_value, (wanted,)) = emulated_and_plain(chip)
    assert_close(value[row], wanted_value[row])
    assert_close(gradient[row], wanted[row], 1e-3)  # a gradient that passes through a half is rounded to one
