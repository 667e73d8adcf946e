"""What the passes make of kernels that users write: few steps, whatever the size, and the right result."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from generated.harness import assert_engine_matches_machine, on_engine
from shorthand import gm

import ascend_jax as asc
from ascend_jax.engine import Tuning, compile_program
from ascend_jax.engine.plan import make_plan
from ascend_jax.engine.roll import Roller
from ascend_jax.engine.shelves import PUT
from ascend_jax.engine.speculate import choose_steps
from ascend_jax.engine.steps import Step
from ascend_jax.flow.indirect import LOOK_UP
from ascend_jax.isa.contraction import CONVOLVE, MATMUL

P = asc.TPosition


def steps_of(program, large=1 << 30):
    return [step for step in make_plan(program, large).arrays if isinstance(step, Step) and step.compute]


def halves(*shapes):
    return [jax.ShapeDtypeStruct(shape, np.float16) for shape in shapes]


def ub(slot):
    return asc.LocalTensor(asc.float32, P.VECIN, 8192 * slot, 2048)


@pytest.mark.parametrize("m, n, k", [(512, 512, 512), (300, 530, 410)])
def test_a_tiled_matmul_is_one_product_of_the_arguments(m, n, k):
    (step,) = steps_of(asc.kernels.matmul.trace(*halves((m, k), (k, n))))
    assert step.compute.maths is MATMUL
    assert [(operand.shape, operand.untidy) for operand in step.operands] == [((1, m, k), False), ((1, k, n), False)]


@pytest.mark.parametrize("taps, stride, padding", [(3, 1, 1), (7, 2, 3), (3, 2, 0)])
def test_bands_of_an_image_are_one_convolution(taps, stride, padding):
    program = asc.kernels.conv2d.trace(*halves((2, 32, 45, 40), (48, 32, taps, taps)), stride, padding)
    assert [step.compute.maths for step in steps_of(program)].count(CONVOLVE) == 1


@asc.jit
def some_tiles(a, b, c, pairs: asc.ConstExpr):
    """C[i, j] = A[i] @ B[j] in 16 x 16 tiles, for the given pairs only."""
    a2, b2 = (asc.LocalTensor(asc.float16, position, 0, 256) for position in (P.A2, P.B2))
    tile = asc.LocalTensor(asc.float32, P.CO1, 0, 256)
    for i, j in pairs:
        asc.load_data(a2, gm(a)[256 * i :], asc.LoadData2DParams())
        asc.load_data(b2, gm(b)[256 * j :], asc.LoadData2DParams())
        asc.mmad(tile, a2, b2, asc.MmadParams(m=16, n=16, k=16))
        asc.fixpipe(gm(c)[16 * (i * 112 + j) :], tile, asc.FixpipeParamsV220(16, 16, 16, 112))


@pytest.mark.parametrize("keep", [lambda i, j: j <= i, lambda i, j: i == j, lambda i, j: (i * 5 + j * j) % 3])
def test_products_that_leave_out_tiles(keep):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 112, 16)).astype(np.float16)
    pairs = tuple((i, j) for i in range(7) for j in range(7) if keep(i, j))
    arrays = [a, b, np.full((112, 112), 0.5, np.float32)]
    mask = np.kron([[bool(keep(i, j)) for j in range(7)] for i in range(7)], np.ones((16, 16)))
    got = on_engine(some_tiles[1].trace(*arrays, pairs), arrays)[2].view(np.float32).reshape(112, 112)
    np.testing.assert_array_equal(got, np.where(mask, a.astype(float) @ b.astype(float).T, 0.5))


@asc.jit
def recurrence(x, y, rows: int):
    """y[t] = 0.5 * y[t - 2] + x[t]."""
    for slot in (1, 2):
        asc.duplicate(ub(slot), 1.0, 64)
    for t in range(rows):
        state = ub(1 + t % 2)
        asc.data_copy(ub(0), gm(x)[64 * t :], 64)
        asc.muls(state, state, 0.5, 64)
        asc.add(state, state, ub(0), 64)
        asc.data_copy(gm(y)[64 * t :], state, 64)


def test_a_serial_chain_rolls_into_one_loop():
    x = np.random.default_rng(0).standard_normal((301, 64), np.float32)
    program = recurrence[1].trace(x, x.copy(), len(x))
    plan = make_plan(program, 1 << 30)
    (loop,) = Roller(plan, 32).loops().values()
    assert len(plan.arrays) - loop.period * (loop.turns - 1) < 16
    expected = np.vstack([np.ones((2, 64), np.float32), x])
    for t in range(len(x)):
        expected[t + 2] += np.float32(0.5) * expected[t]
    assert on_engine(program, [x, x.copy()])[1].tobytes() == expected[2:].tobytes()


@asc.jit
def row_sums_of_outer_sum(x, y, rows: int):
    """y[i] = sum over j of relu(x[i] + x[j]): far more work than data."""
    asc.data_copy(ub(0), gm(x), rows)
    for i in range(asc.get_block_idx(), rows, asc.get_block_num()):
        asc.adds(ub(1), ub(0), ub(0).get_value(i), rows)
        asc.relu(ub(1), ub(1), rows)
        asc.reduce_sum(ub(2), ub(1), ub(3), rows)
        asc.data_copy_pad(gm(y)[i:], ub(2), asc.DataCopyExtParams(1, 4, 0, 0))


@pytest.mark.parametrize("blocks", [1, 7])
def test_work_that_outgrows_the_arrays_runs_in_chunks(blocks):
    x = np.random.default_rng(0).integers(-9, 9, 256).astype(np.float32)
    program = row_sums_of_outer_sum[blocks].trace(x, x.copy(), 256)
    assert max(step.nbytes for step in steps_of(program)) == 256 * 256 * 4
    assert max(step.nbytes for step in steps_of(program, large=1 << 14)) <= 1 << 14
    adds = [step for step in steps_of(program, large=1 << 14) if step.compute.maths.form == "add"]
    assert not any(operand.untidy for step in adds for operand in step.operands)
    got = on_engine(program, [x, x.copy()], Tuning(1 << 14, 8))[1].view(np.float32)
    np.testing.assert_array_equal(got, np.maximum(x[:, None] + x, 0).sum(1))


@asc.jit
def arithmetic(x, y, z, last: asc.ConstExpr):
    asc.data_copy(ub(0), gm(x), 2048)
    asc.data_copy(ub(1), gm(y), 2048)
    for slot, op in enumerate((asc.add, asc.mul, asc.div), 2):
        op(ub(slot), ub(0), ub(1), 2048)
    asc.whole_reduce_sum(ub(5), ub(3), 64, 32, 1, 1, 8)
    asc.exp(ub(6), ub(0), 2048)
    last(ub(2))
    for slot in range(5):
        asc.data_copy(gm(z)[64 * slot :], ub(2 + slot), 32 if slot == 3 else 64)


def ordinary_and_one(a, b):
    x, y = np.random.default_rng(0).uniform(1, 2, (2, 2048)).astype(np.float32)
    x[:64], y[:64] = a, b
    return [x, y, np.zeros((5, 64), np.float32)]


@pytest.fixture(scope="module")
def speculating():
    program = arithmetic[1].trace(*ordinary_and_one(1, 1), lambda x: None)
    assert choose_steps(make_plan(program, 1 << 30)).steps
    return program


@pytest.mark.parametrize(
    "a, b",
    [(1, 1), (-0.0, -0.0), (1e-40, 3e-39), (1.5e-38, -1.4e-38), (1e-20, 1e-22), (1e30, 1e-42), (1e-30, 1e10), (-95, 1)],
)
def test_speculation_never_changes_a_bit(speculating, a, b):
    assert_engine_matches_machine(speculating, ordinary_and_one(a, b), Tuning(1 << 30, 32, 0))


def test_steps_whose_nan_could_vanish_do_not_speculate():
    def to_integers(x):
        asc.cast(x.reinterpret_cast(asc.int32), x, asc.RoundMode.CAST_CEIL, 2048)

    arrays = ordinary_and_one(1e-40, 3e-39)
    assert_engine_matches_machine(arithmetic[1].trace(*arrays, to_integers), arrays, Tuning(1 << 30, 32, 0))


def test_one_subnormal_in_a_batch_is_still_exact():
    x = np.random.default_rng(0).standard_normal((3, 256, 1024), np.float32)
    x[1, 7, :] = -95.0
    x[1, 7, 0] = 0.0
    batched = np.asarray(jax.vmap(asc.kernels.softmax)(jnp.asarray(x)))
    assert abs(batched[1, 7, 1] - np.exp(np.float64(-95))) <= 2 * 2.0**-149
    assert batched[0].tobytes() == np.asarray(asc.kernels.softmax(x[0])).tobytes()


def test_a_half_img2col_that_is_no_convolution_has_a_gradient():
    @asc.jit
    def column_sums(image, ones, out):
        l1, a2, b2 = (asc.LocalTensor(asc.float16, position) for position in (P.A1, P.A2, P.B2))
        sums = asc.LocalTensor(asc.float32, P.CO1)
        asc.data_copy(l1, gm(image), 256)
        asc.load_data(a2, l1, asc.LoadData3DParamsV2([1] * 4, 4, 4, 16, 144, 16, 0, 0, 1, 1, 3, 3, pad_value=2.0))
        asc.load_data(b2, gm(ones), asc.LoadData2DParams(0, 9, 1))
        asc.mmad(sums, a2, b2, asc.MmadParams(m=16, n=16, k=144))
        asc.fixpipe(gm(out), sums, asc.FixpipeParamsV220(16, 16, 16, 16))

    def total(image):
        return column_sums[1](image, jnp.ones(144 * 16, np.float16), jnp.zeros(256), check="off").out.sum()

    windows = np.outer([2, 3, 3, 2], [2, 3, 3, 2])[..., None]
    np.testing.assert_array_equal(jax.grad(total)(jnp.ones((4, 4, 16), np.float16)), np.tile(16 * windows, 16))


@asc.jit
def triangle(x, y, last, rows: asc.ConstExpr, tail: asc.ConstExpr):
    """Row i folds x[i] * x[j] into its state for each j up to i. The last row has only `tail` columns."""
    for i in range(rows):
        count = tail if i == rows - 1 else 64
        asc.data_copy(ub(0), gm(x)[64 * i :], 64)
        asc.duplicate(ub(2), 1.0, count)
        for j in range(i + 1):
            asc.data_copy(ub(1), gm(x)[64 * j :], 64)
            asc.mul(ub(1), ub(0), ub(1), count)
            asc.data_copy(gm(last), ub(1), count)
            asc.muls(ub(2), ub(2), 0.5, count)
            asc.add(ub(2), ub(2), ub(1), count)
        asc.relu(ub(2), ub(2), count)
        asc.data_copy(gm(y)[64 * i :], ub(2), count)


SMALL_STRETCHES = Tuning(1 << 12, 4)


def triangle_of(rows, tail=64):
    x = np.random.default_rng(rows).standard_normal((rows, 64), np.float32)
    arrays = [x, np.zeros_like(x), np.zeros(64, np.float32)]
    return triangle[1].trace(*arrays, rows, tail), arrays


def compiled_steps(program, tuning):
    plan = make_plan(program, tuning.large)
    loops = Roller(plan, tuning.least_saving).loops().values()
    return len(plan.steps()) - sum(loop.period * (loop.turns - 1) for loop in loops)


@pytest.mark.parametrize("tail", [64, 40])
def test_chains_of_different_lengths_roll_into_loops(tail):
    program, arrays = triangle_of(9, tail)
    assert compiled_steps(triangle_of(30, tail)[0], SMALL_STRETCHES) <= compiled_steps(program, SMALL_STRETCHES)
    assert_engine_matches_machine(program, arrays, SMALL_STRETCHES)


def test_chains_of_one_length_need_no_shelves():
    rows, choices = np.zeros((256, 64), np.float32), np.zeros((64, 4), np.int32)
    program = asc.kernels.moe_combine.trace(rows, choices, choices.astype(np.float32))
    kinds = [step.compute.maths for step in steps_of(program, large=1 << 14)]
    assert kinds.count(LOOK_UP) == 4
    assert PUT not in kinds


def test_gradients_pass_through_shelves():
    program, (x, *others) = triangle_of(7)

    def gradient(tuning):
        run = compile_program(program, tuning).run
        return jax.grad(lambda x: sum(jnp.square(result).sum() for result in run(x, *others)))(x)

    np.testing.assert_allclose(gradient(SMALL_STRETCHES), gradient(Tuning(1 << 30, 1 << 30)), rtol=1e-5, atol=1e-5)


def test_attention_takes_linear_memory_even_where_loops_are_dear():
    def temporary_bytes(length):
        program = asc.kernels.attention.trace(*halves((length, 16)) * 3, block_q=256, block_k=128)
        run, reads, _ = compile_program(program, Tuning(1 << 18, 1 << 30))
        specs = [program.arrays[space - asc.Buffer.GM] for space in reads]
        lowered = jax.jit(run).lower(*(jax.ShapeDtypeStruct(spec.shape, spec.dtype.storage) for spec in specs))
        assert len(Roller(make_plan(program, 1 << 18), 1 << 30, 1 << 18).loops()) == 1
        return lowered.compile().memory_analysis().temp_size_in_bytes

    assert temporary_bytes(2048) <= 2.5 * temporary_bytes(1024)


def test_every_turn_of_plain_attention_but_the_first_is_rolled():
    program = asc.kernels.attention.trace(*halves((512, 16)) * 3, block_q=256, block_k=128)
    assert [loop.turns for loop in Roller(make_plan(program, 1 << 20), 20).loops().values()] == [3]


def test_causal_attention_compiles_no_more_steps_when_longer():
    def steps(length):
        program = asc.kernels.attention.trace(*halves((length, 16)) * 3, True, block_q=64, block_k=64)
        return compiled_steps(program, Tuning(1 << 18, 4))

    assert steps(64 * 12) <= steps(64 * 5)
