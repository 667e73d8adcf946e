"""Buffers, and the bare machine."""

import jax
import numpy as np
import pytest
from lang.helpers import P, kinds
from shorthand import gm

import ascend_jax as asc

KIB = 1024
SHARING = [(P.A1, P.B1, P.C1), (P.VECIN, P.VECOUT, P.VECCALC), (P.A2,), (P.B2,), (P.CO1,), (P.C2,), (P.C2PIPE2GM,)]


def test_positions_alias_exactly_when_they_share_a_buffer():
    state = asc.CoreState.create("a2")
    for value, positions in enumerate(SHARING):
        state = state.write(asc.LocalTensor(asc.int32, positions[0], 512, 4), [value] * 4)
    for value, positions in enumerate(SHARING):
        for position in positions:
            assert state.read(asc.LocalTensor(asc.uint8, position, 512, 4)).tolist() == [value, 0, 0, 0]


@pytest.mark.parametrize("chip, sizes", [("a2", [512, 192, 64, 64, 128, 1, 7]), ("a5", [512, 248, 64, 64, 256, 4, 16])])
def test_buffers_are_sized_by_chip(chip, sizes):
    state = asc.CoreState.create(chip)
    with asc.target(chip):
        views = [asc.LocalTensorBuffer(positions[-1]).get_buffer_by_byte(64, asc.float16) for positions in SHARING]
    assert [2 * state.read(view).size + 64 for view in views] == [size * KIB for size in sizes]


def test_unwritten_memory_is_poison():
    assert np.isnan(asc.CoreState.create().read(asc.LocalTensor(asc.float32, P.VECIN, 0, 8))).all()


def test_writes_are_held_to_their_tensor_and_type():
    state, tensor = asc.CoreState.create("a2"), asc.LocalTensor(asc.int64, P.VECIN, 0, 2)
    assert state.write(tensor, np.array([2**40, -3])).read(tensor).tolist() == [2**40, -3]
    with pytest.raises(asc.KernelError) as error:
        state.write(tensor, [1, 2, 3])
    assert kinds(error) == ["bounds"]
    with pytest.raises(TypeError, match="cannot hold these values"):
        state.write(tensor, [1.5, 2])
    assert state.write(tensor, np.ones(2, np.float64)).read(tensor).tolist() == [1, 1]


LOCAL = asc.LocalTensor(asc.float32, P.VECIN, 0, 8)


def accumulate(x, y):
    incoming = asc.LocalTensor(asc.float32, P.VECIN, 32, 8)
    asc.data_copy(incoming, gm(x), 8)
    asc.add(LOCAL, LOCAL, incoming, 8)
    asc.data_copy(gm(y), LOCAL, 8)


def test_execute_is_pure_and_jittable():
    start = asc.CoreState.create("a2").write(LOCAL, np.ones(8, np.float32))
    x, y = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    step = jax.jit(lambda state, x, y: asc.execute(accumulate, state, x, y))
    state, _ = step(start, x, y)
    state, (_, result) = step(state, x, y)
    np.testing.assert_array_equal(result, 1 + 2 * x)
    np.testing.assert_array_equal(start.read(LOCAL), 1)
    assert not y.any()


def test_registers_last_from_one_execute_to_the_next():
    state, _ = asc.execute(lambda: asc.set_atomic_add(asc.float32), asc.CoreState.create("a2").write(LOCAL, [1.0] * 8))
    _, (y,) = asc.execute(lambda y: asc.data_copy(gm(y), LOCAL, 8), state, np.full(8, 2, np.float32))
    np.testing.assert_array_equal(y, 3)


def test_control_flow_sees_the_state():
    counts = asc.LocalTensor(asc.int32, P.VECIN, 0, 8)
    state = asc.CoreState.create("a2").write(counts, [2] * 8)

    def mark(y):
        for i in range(counts.get_value(3)):
            gm(y).set_value(i, 1)

    assert asc.execute(mark, state, np.zeros(4, np.int32))[1][0].tolist() == [1, 1, 0, 0]


def test_bytes_have_no_gradient_and_say_so():
    def total(x):
        return asc.execute(accumulate, asc.CoreState.create("a2"), x, np.zeros(8, np.float32))[1][1].sum()

    with pytest.raises(asc.KernelError, match="reinterpretation"):
        jax.grad(total)(np.ones(8, np.float32))
