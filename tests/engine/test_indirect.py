import jax
import jax.numpy as jnp
import numpy as np
import pytest
from generated.harness import assert_engine_matches_machine
from shorthand import gm

import ascend_jax as asc
from ascend_jax.engine import Tuning
from ascend_jax.engine.plan import make_plan
from ascend_jax.engine.speculate import choose_steps
from ascend_jax.flow.indirect import _put_in_order, _put_in_rounds


@pytest.mark.parametrize("put", [_put_in_order, _put_in_rounds])
@pytest.mark.parametrize("combine", [None, lambda old, new: 3 * old + new])
@pytest.mark.parametrize("count, step", [(20, 1), (90, 1), (300, 4), (300, 32), (70, 96)])
def test_overlapping_stores_land_in_their_order(put, combine, count, step):
    rng = np.random.default_rng(0)
    starts, data = rng.integers(0, 96 // step, count, np.int32) * step, rng.integers(1, 9, (count, 4), np.int32)
    expected = np.ones(100, np.int32)
    for start, values in zip(starts, data):
        expected[start : start + 4] = combine(expected[start : start + 4], values) if combine else values
    if put is _put_in_order and jnp.ones(1).device.platform != "cpu":
        pytest.skip("only a CPU scatters in order")
    np.testing.assert_array_equal(put(jnp.ones(100, jnp.int32), *map(jnp.asarray, (data, starts)), combine), expected)


@asc.jit
def add_at(data, starts, total):
    row = asc.LocalTensor(data.dtype, asc.TPosition.VECCALC, 0)
    asc.set_atomic_add(data.dtype)
    for index in range(4):
        asc.data_copy(row, gm(data)[16 * index :], 16)
        asc.data_copy(gm(total)[gm(starts).get_value(index) :], row, 16)
    asc.set_atomic_none()


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.int32])
def test_atomic_rows_add_in_order_whether_apart_repeated_or_astride(dtype):
    starts = np.int32([[48, 0, 64, 16], [16, 16, 0, 16], [0, 24, 48, 64]])
    data, total = (jnp.asarray(100 * np.random.default_rng(rows).standard_normal((rows, 16)), dtype) for rows in (4, 5))

    def launch(starts):
        return add_at[1](data, starts, total, check="off").total.ravel()

    for own, in_batch in zip(starts, jax.vmap(launch)(starts)):
        expected = np.array(total).ravel()
        for start, row in zip(own, np.asarray(data)):
            expected[start : start + 16] += row
        assert np.asarray(launch(own)).tobytes() == np.asarray(in_batch).tobytes() == expected.tobytes()


@pytest.mark.parametrize("scale", [1, 1e-30, 2e-38, 1e-41])
def test_speculating_atomic_rows_keep_their_order_and_their_subnormals(scale):
    data, total = (np.random.default_rng(n).standard_normal(n, np.float32) * np.float32(scale) for n in (64, 32))
    arrays = [data, np.int32([16, 0, 16, 8]), total]
    program = add_at[1].trace(*arrays)
    assert choose_steps(make_plan(program, 1 << 30)).steps
    assert_engine_matches_machine(program, arrays, Tuning(1 << 30, 32, 0))


@pytest.mark.parametrize("rows", [3, 5, 40])
def test_atomic_rows_leave_the_bits_of_other_bfloat16_rows_alone(rows):
    bits = np.resize(np.uint16([1, 0x8003, 0x7F, 0x7FA5, 0xFFC1, 0x3F80]), (rows, 16))
    data, total = jnp.ones((4, 16), jnp.bfloat16), jnp.asarray(bits.view(jnp.bfloat16))
    result = add_at[1](data, np.int32([16, 16, 0, 16]), total, check="off").total
    np.testing.assert_array_equal(np.asarray(result).view(np.uint16)[2:], bits[2:])


def test_colliding_rows_add_into_a_shared_array_under_shard_map():
    data, starts = np.arange(64, dtype=np.float32).reshape(1, 4, 16), np.int32([16, 16, 0, 16])
    mesh, split = jax.sharding.Mesh(jax.devices()[:1], "items"), jax.sharding.PartitionSpec("items")
    each = jax.vmap(lambda data: add_at[1](data, starts, jnp.zeros((2, 16)), check="off").total)
    totals = jax.jit(jax.shard_map(each, mesh=mesh, in_specs=split, out_specs=split))(data)
    np.testing.assert_array_equal(totals[0], [data[0, 2], data[0, [0, 1, 3]].sum(0)])
