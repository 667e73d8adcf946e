"""Values that a kernel reads: as data, as offsets and in control flow."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lang.helpers import E, P, kinds, through_ub
from shorthand import fence, gm

import ascend_jax as asc

TABLE = np.arange(80, dtype=np.float32).reshape(10, 8)


@asc.jit
def look_up(table, rows, out, count: int):
    for i in range(count):
        through_ub(out + 8 * i, table + gm(rows).get_value(i) * 8, 8)


@asc.jit
def spread(values, rows, out, count: int):
    for i in range(count):
        through_ub(out + gm(rows).get_value(i) * 8, values + 8 * i, 8)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint8])
def test_offsets_from_gm(dtype):
    rows = np.array([9, 0, 4, 4], dtype)
    np.testing.assert_array_equal(look_up[1](TABLE, rows, np.zeros((4, 8), np.float32), 4).out, TABLE[rows])


def test_the_last_store_to_a_row_wins():
    out = spread[1](TABLE, np.array([2, 0, 2, 1], np.int32), np.full((4, 8), -1, np.float32), 4).out
    np.testing.assert_array_equal(out, [TABLE[1], TABLE[3], TABLE[2], [-1] * 8])


@pytest.mark.parametrize("row, dtype", [(10, np.int32), (-1, np.int32), (2**32 + 1, np.int64)])
def test_an_offset_out_of_range_is_an_error(row, dtype):
    out = np.zeros((2, 8), np.float32)
    with pytest.raises(asc.KernelError) as error:
        look_up[1](TABLE, np.array([1, row], dtype), out, 2)
    assert kinds(error) == ["bounds"] and not out.any()


def test_offsets_under_jit_and_vmap():
    batched = jax.jit(jax.vmap(lambda rows: look_up[1](TABLE, rows, jnp.zeros((2, 8)), 2).out))
    rows = np.array([[1, 2], [9, 0]], np.int32)
    np.testing.assert_array_equal(batched(rows), TABLE[rows])
    with pytest.raises(Exception, match=r"offset 10 \* 8 leaves GM array table"):
        jax.block_until_ready(batched(rows + 1))
    jax._src.dispatch.runtime_tokens.clear()


@asc.jit
def first_rows(table, counts, out):
    for i in range(gm(counts).get_value(0) + 1):
        through_ub(out + 8 * i, table + 8 * i, 8)


def test_a_program_is_valid_only_for_the_values_in_its_control_flow():
    for count in (2, 4, 2):
        out = first_rows[1](TABLE, np.array([count], np.int32), np.zeros_like(TABLE)).out
        np.testing.assert_array_equal(out, np.where(np.arange(10)[:, None] <= count, TABLE, 0))


def test_control_flow_on_a_traced_value_names_the_line():
    with pytest.raises(asc.KernelError, match=r"for i in range\(gm\(counts\)"):
        jax.jit(lambda counts: first_rows[1](TABLE, counts, jnp.zeros((10, 8))).out)(jnp.array([2]))


def test_control_flow_on_what_a_later_core_computes():
    @asc.jit
    def relay(x, middle, out):
        if asc.get_block_idx() == 1:
            through_ub(middle, x, 8, lambda local: asc.adds(local, local, 2, 8))
        asc.sync_all()
        if asc.get_block_idx() == 0:
            for i in range(gm(middle).get_value(0)):
                gm(out).set_value(i, 7)

    out = relay[2](np.ones(8, np.int32), np.zeros(8, np.int32), np.zeros(8, np.int32)).out
    assert out.tolist() == [7, 7, 7, 0, 0, 0, 0, 0]


def test_a_wait_may_come_before_its_set_in_the_program():
    @asc.jit
    def early_wait(x, y):
        local = asc.LocalTensor(asc.float32, P.VECIN, 0, 8)
        asc.wait_flag(E.MTE2_V, 0)
        asc.muls(local, local, 2.0, 8)
        asc.data_copy(local, gm(x), 8)
        asc.set_flag(E.MTE2_V, 0)
        fence(E.V_MTE3)
        asc.data_copy(gm(y), local, 8)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    np.testing.assert_array_equal(early_wait[1](TABLE[1], np.zeros(8, np.float32)).y, 2 * TABLE[1])
