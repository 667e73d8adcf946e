"""Rare arrangements that generated programs seldom reach."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from generated.harness import assert_engine_matches_machine
from shorthand import gm

import ascend_jax as asc
from ascend_jax.engine import Tuning


def ub(slot, dtype=asc.int32):
    return asc.LocalTensor(dtype, asc.TPosition.VECIN, 256 * slot, 64)


@pytest.mark.parametrize("static, dynamic, size", [(0, 3, 128), (2, 4, 128), (0, 8, 131)])
def test_run_time_offsets_that_split_elements(static, dynamic, size):
    @asc.jit
    def through_bytes(x, at, y):
        far = gm(x)[static:][gm(at).get_value(0) :].reinterpret_cast(asc.int32)
        asc.data_copy(ub(0), far, 8)
        asc.data_copy(gm(y), ub(0), 8)
        asc.data_copy(far[9:], ub(0), 8)
        asc.set_atomic_add(asc.int32)
        asc.data_copy(far[12:], ub(0), 8)
        asc.set_atomic_none()

    arrays = [np.arange(100, 100 + size, dtype=np.uint8), np.array([dynamic], np.int32), np.zeros(8, np.int32)]
    assert_engine_matches_machine(through_bytes[1].trace(*arrays), arrays)


def test_a_loop_with_fewer_turns_than_it_looks_back():
    @asc.jit
    def delayed(x, y):
        asc.data_copy(ub(0), gm(x), 64)
        for t in range(5):
            if t < 3:
                (asc.adds, asc.maxs, asc.mins)[t](ub(1 + t), ub(0), 40, 64)
                asc.sub(ub(0), ub(0), ub(1 + t), 64)
            else:
                asc.add(ub(1 + t), ub(0), ub(t - 2), 64)
                asc.muls(ub(0), ub(1 + t), 3, 64)
        asc.data_copy(gm(y), ub(0), 64)
        asc.data_copy(gm(y)[64:], ub(3), 64)

    arrays = [np.arange(64, dtype=np.int32), np.zeros(128, np.int32)]
    assert_engine_matches_machine(delayed[1].trace(*arrays), arrays, Tuning(1 << 30, 1))


def test_a_core_that_is_traced_again_checks_each_offset_once():
    @asc.jit
    def exchange(x, mail, y):
        block = asc.get_block_idx()
        from_one = gm(x - 1)
        gm(mail).set_value(16 * block, from_one.get_value(gm(x).get_value(0)))
        asc.sync_all()
        if gm(mail).get_value(16 - 16 * block) == 7:
            gm(y).set_value(16 * block, 1)

    x, (mail, y) = np.array([2, 7], np.int32), np.zeros((2, 32), np.int32)
    assert exchange[2](x, mail, y, check="off").y[::16].tolist() == [1, 1]


@pytest.mark.parametrize("size", [0, 4])
def test_an_array_too_small_for_any_run_time_offset_is_named(size):
    @asc.jit
    def look_up(x, at):
        asc.data_copy(ub(0), gm(x)[gm(at).get_value(0) :], 8)

    with pytest.raises(asc.KernelError, match=f"32 bytes of x, which has {4 * size}"):
        look_up[1](np.zeros(size, np.int32), np.zeros(1, np.int32))


def test_part_of_an_array_changes_in_place_by_one_of_its_rows():
    @asc.jit
    def add_first_row(x):
        rows = gm(x)[8192 * asc.get_block_idx() :]
        asc.data_copy(ub(1), rows, 64)
        for row in range(60):
            asc.data_copy(ub(0), rows[64 * row :], 64)
            asc.add(ub(0), ub(0), ub(1), 64)
            asc.data_copy(rows[64 * row :], ub(0), 64)

    x = np.arange(3 * 128 * 64, dtype=np.int32).reshape(3, 128, 64)
    expected = x.copy()
    expected[:2, :60] += x[:2, :1]
    np.testing.assert_array_equal(add_first_row[2](x, check="off").x, expected)


@pytest.mark.parametrize("order", [np.arange(40), np.arange(40)[::-1], np.arange(40) * 7 % 40])
def test_the_gradient_of_a_scan_over_a_middle_axis(order):
    @asc.jit
    def running_sums(x, y):
        halves, row, total = ub(0, asc.bfloat16), ub(1, asc.float32), ub(2, asc.float32)
        asc.duplicate(total, 0.0, 32)
        for turn, t in enumerate(order.tolist()):
            asc.data_copy(row, gm(x)[8 * t :], asc.DataCopyParams(4, 1, 39, 0))
            asc.add(total, total, row, 32)
            asc.cast(halves, total, asc.RoundMode.CAST_RINT, 32)
            asc.data_copy(gm(y)[32 * turn :], halves, 32)

    x, weights = np.random.default_rng(0).integers(-2, 3, (2, 4, 40, 8)).astype(np.float32)
    weights = weights.reshape(40, 4, 8)

    def loss(x):
        return (running_sums[1](x, jnp.zeros(weights.shape, asc.bfloat16), check="off").y * weights).sum()

    value, gradient = jax.jit(jax.value_and_grad(loss))(x)
    assert value == (x[:, order].cumsum(1).swapaxes(0, 1) * weights).sum()
    np.testing.assert_array_equal(gradient[:, order], weights[::-1].cumsum(0)[::-1].swapaxes(0, 1))
