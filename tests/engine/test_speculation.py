"""Random chains of float32 arithmetic, on data that reaches the subnormals, against NumPy."""

import jax
import numpy as np
import pytest
from generated.harness import on_engine
from shorthand import gm

import ascend_jax as asc
from ascend_jax import numerics
from ascend_jax.engine import Tuning, compile_program
from ascend_jax.engine.plan import make_plan
from ascend_jax.engine.speculate import choose_steps, speculate

ROWS, COLS = 64, 64
SIZE = ROWS * COLS
EAGER, NEVER = Tuning(1 << 30, 32, 0), Tuning(1 << 30, 32)
CONSTANTS = np.float32([0, -0.0, 1, -1, 0.37, 3e-5, 1e-12, 2e-30, 1e-40, 1e12, -1e30])
BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
MUL_ADDS = "axpy", "mul_add_dst", "fused_mul_add"


def random_chain(seed):
    """Steps (name, first operand, second, another), which may use the two inputs and earlier results."""
    rng, steps = np.random.default_rng(seed), []
    for last in range(1, rng.choice([3, 3, 4, 6])):
        name = rng.choice([*BINARY, "adds", "muls", "muls", "maxs", "mins", "exp", "by sum", *MUL_ADDS])
        other = rng.integers(last + 1)
        second = other if name in (*BINARY, *MUL_ADDS[1:]) else rng.choice([*BINARY] if name == "by sum" else CONSTANTS)
        steps.append((str(name), last, second, other))
    return steps


def traced(steps):
    @asc.jit
    def chain(x, y, z):
        *ub, sums, blocks = (asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 4 * SIZE * i) for i in range(11))
        asc.data_copy(ub[0], gm(x), SIZE)
        asc.data_copy(ub[1], gm(y), SIZE)
        for name, first, second, other in steps:
            dst, src = ub[first + 1], ub[first]
            if name == "by sum":
                asc.whole_reduce_sum(sums, ub[other], COLS, ROWS, 1, 1, 8)
                asc.brcb(blocks, sums, ROWS // 8, asc.BrcbRepeatParams(1, 8))
                getattr(asc, second)(dst, src, blocks, COLS, ROWS, asc.BinaryRepeatParams(1, 1, 0, 8, 8, 1))
            elif name in MUL_ADDS:
                asc.data_copy(dst, ub[0], SIZE)
                getattr(asc, name)(dst, src, float(second) if name == "axpy" else ub[second], SIZE)
            else:
                operands = [] if name == "exp" else [ub[second] if name in BINARY else float(second)]
                getattr(asc, name)(dst, src, *operands, SIZE)
        asc.data_copy(gm(z), dst, SIZE)

    return chain[1].trace(*np.zeros((3, ROWS, COLS), np.float32))


def reference(steps, x, y):
    """NumPy's exp and div round differently, and it does not order zeros, so `numerics` stands in, not speculating."""
    values, functions = [x, y], BINARY | {"div": numerics.div, "max": numerics.maximum, "min": numerics.minimum}
    for name, first, second, other in steps:
        if name == "exp":
            result = numerics.exp(values[first])
        elif name == "by sum":
            sums = values[other]
            while sums.shape[1] > 1:
                sums = sums[:, ::2] + sums[:, 1::2]
            result = functions[second](values[first], sums)
        elif name == "fused_mul_add":
            result = values[first] * x + values[second]
        elif name in MUL_ADDS:
            result = values[first] * (second if name == "axpy" else values[second]) + x
        else:
            result = functions[name[:3]](values[first], values[second] if name in BINARY else second)
        values.append(np.asarray(result))
    return values[-1]


def samples(rng):
    """Ordinary data, but for one row of each array. More would hide a missed doubt behind one that was caught."""
    for power in [*range(-149, 0), *range(0, 128, 8)]:
        for other in (power, 0, -126 - power + rng.integers(-9, 3), 126 + power + rng.integers(-3, 9)):
            x, y = rng.uniform(1, 2, (2, ROWS, COLS)).astype(np.float32)
            if other == power and rng.random() < 0.7:  # for sums that cancel
                y[5] = np.nextafter(x[5], 0) * rng.choice([-1, 1])
                x[5, 1::2], y[5, 1::2] = -y[5, ::2], -x[5, ::2]
            x[5], y[5] = np.ldexp(x[5], power), np.ldexp(y[5], other)
            yield rng.permutation([x, y])
    for value in (0, -0.0, -50, -65, -80, -87.3, -90, -103, -200, 88.5, 90, np.inf, -np.inf, np.nan):
        x[5], y[5] = 1, value
        yield x, y
        yield y, x


def check_chain(steps):
    run, reads, _ = compile_program(traced(steps), EAGER)
    with np.errstate(all="ignore"):
        for x, y in samples(np.random.default_rng(0)):
            (got,) = map(np.asarray, run(*((x, y, x)[space - asc.Buffer.GM] for space in reads)))
            expected = reference(steps, x, y)
            assert ((got.view(np.int32) == expected.view(np.int32)) | np.isnan(got) & np.isnan(expected)).all(), steps


@pytest.mark.parametrize("seed", range(8))
def test_a_random_chain_is_exact_at_every_size_of_number(seed):
    check_chain(random_chain(seed))


@pytest.mark.parametrize("name, second", [*((name, 0) for name in BINARY), *(("by sum", name) for name in BINARY)])
def test_one_operation_is_exact_at_every_size_of_number(name, second):
    check_chain([(name, 1, second, 0), ("muls", 2, np.float32(-1), None)])


@pytest.mark.parametrize("name, second", [("axpy", np.float32(3e-5)), ("mul_add_dst", 1), ("fused_mul_add", 1)])
def test_a_multiply_add_is_exact_at_every_size_of_number(name, second):
    check_chain([(name, 1, second, 0), (name, 2, second, 0)])


@asc.jit
def total(x, y):
    data, sums = (asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 4 * SIZE * i) for i in range(2))
    asc.data_copy(data, gm(x), SIZE)
    asc.whole_reduce_sum(sums, data, COLS, ROWS, 1, 1, 8)
    asc.whole_reduce_sum(data, sums, 2, ROWS // 8, 1, 1, 1)
    asc.data_copy(gm(y), data, ROWS // 8)


@pytest.mark.parametrize("power", [0, -100, -103, -104, -110, -126])
def test_a_sum_of_sums_needs_no_second_screen(power):
    x = np.zeros((ROWS, COLS), np.float32)
    x[0, :2] = np.ldexp(np.float32([1 + 2**-22, -1]), power)
    x[1, :2] = np.ldexp(np.float32([1, -1 - 2**-23]), power)
    arrays = [x, np.zeros(ROWS // 8, np.float32)]
    program = total[1].trace(*arrays)
    plan = make_plan(program, 1 << 30)
    assert len(speculate(plan, choose_steps(plan).steps, [], program.shared_bytes).guards.screens) == 1
    assert on_engine(program, arrays, EAGER)[1].view(np.float32)[0] == np.ldexp(np.float32(1), power - 23)


NORMALISED = [("exp", 1, None, None), ("by sum", 2, "div", 2)]


def test_row_sums_witness_all_that_a_softmax_doubts():
    program = traced(NORMALISED)
    plan = make_plan(program, 1 << 30)
    guards, witnesses = speculate(plan, choose_steps(plan).steps, [], program.shared_bytes)
    assert not any(mode.guarded for mode in guards.modes.values())
    assert [plan.arrays[id].nbytes for id, _ in witnesses] == [4 * ROWS]


@pytest.mark.parametrize("speculate_from", [0, 8 * SIZE, 16 * SIZE])
def test_a_batch_is_exact_and_speculates_if_it_is_large_enough(speculate_from):
    x = np.random.default_rng(0).standard_normal((2, 2, ROWS, COLS), np.float32)
    x[1, 0, 3, 4] = -95
    run, reads, _ = compile_program(traced(NORMALISED), Tuning(1 << 30, 32, speculate_from))
    batch = jax.jit(jax.vmap(jax.vmap(lambda x: run(*[x] * len(reads))[0])))
    expected = [reference(NORMALISED, item, item) for item in x.reshape(-1, ROWS, COLS)]
    assert np.asarray(batch(x)).tobytes() == np.stack(expected).tobytes()
    # Each item has three operations on SIZE elements. One flag for all decides on the exact run.
    assert ("quick=Quick" in str(jax.make_jaxpr(batch)(x))) == (speculate_from <= 12 * SIZE)
    assert "bool[2,2]" not in str(jax.make_jaxpr(batch)(x))


@pytest.mark.parametrize("odd_one", [0.5, -70, -95, -np.inf])
def test_a_gradient_is_the_same_whether_or_not_speculation_fails(odd_one):
    x, weights = np.random.default_rng(0).standard_normal((2, ROWS, COLS), np.float32)
    x[3, 4] = odd_one

    def loss(tuning, x):
        run, reads, _ = compile_program(traced(NORMALISED), tuning)
        return (run(*[x] * len(reads))[0] * weights).sum()

    quick, exact = (jax.value_and_grad(loss, 1)(tuning, x) for tuning in (EAGER, NEVER))
    assert quick[0] == exact[0]
    np.testing.assert_allclose(quick[1], exact[1], rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("odd_one", [0.5, -95, -np.inf, np.nan])
def test_an_array_too_large_to_store_its_exp_has_the_bits_of_its_parts(odd_one):
    x = np.random.default_rng(0).standard_normal((4096, 1024), np.float32)
    x[3000, 4] = odd_one
    np.testing.assert_array_equal(asc.kernels.softmax(x), np.vstack([*map(asc.kernels.softmax, np.split(x, 8))]))
