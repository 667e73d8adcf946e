"""The kinds that are not about order."""

import numpy as np
import pytest
from check.faulty import Position, clean, findings, only, trace, ub
from shorthand import fence

import ascend_jax as asc


@pytest.mark.parametrize(
    ("turn_on", "turn_off"),
    [(lambda: asc.set_atomic_add(asc.float32), asc.set_atomic_none), (lambda: asc.set_mask_count(), asc.set_mask_norm)],
)
def test_a_mode_left_on(turn_on, turn_off):
    assert only("state", lambda x, y: turn_on(), blocks=3, says=["next kernel"], lines=["asc.set_"]).count == 3
    clean(lambda x, y: (turn_on(), turn_off()))


def test_a_tensor_past_the_end_of_ub():
    def body(x, y):
        ub(0)
        ub(192)

    only("capacity", body, says=["196608 bytes", "bytes 0..256"])
    clean(body, target="a5")


def test_a_copy_to_an_unaligned_address():
    only("alignment", lambda x, y: asc.data_copy(ub(0)[1:], x, 8), says=["32 bytes", "data_copy_pad"])
    clean(lambda x, y: asc.data_copy(ub(0)[8:], x[1:], 8))


def test_a_repeat_count_that_does_not_fit():
    def body(x, y, repeats):
        asc.duplicate(ub(0, count=64 * 256), 0.0, 64, repeats, 1, 8)

    only("range", body, 256, says=["repeat", "256", "8 bits"])
    clean(body, 255)


def test_a_type_that_the_chip_lacks():
    def body(x, y):
        asc.add(*[ub(0, asc.bfloat16)] * 3, 64)

    only("unsupported", body, says=["bfloat16"])
    clean(body, target="a5")


def test_padded_rows_read_as_dense():
    def body(x, y, dense):
        rows, count = ub(0, asc.float16), asc.DataCopyExtParams(2, 18)
        asc.data_copy_pad(rows, x, count, asc.DataCopyPadExtParams(asc.float16))
        fence("MTE2_V")
        asc.relu(ub(1, asc.float16), rows, 32)
        fence("V_MTE3")
        asc.data_copy_pad(y, ub(1, asc.float16), asc.DataCopyExtParams(1, 36) if dense else count)

    says = ["bytes 18..32 of GM array y", "rows are padded to 32 bytes"]
    only("uninitialised", body, True, dtype=np.float16, says=says, lines=["(rows, x", "(y, ub"])
    clean(body, False, dtype=np.float16)


def test_unwritten_bytes_are_followed_to_the_instruction_that_read_them():
    def body(x, y, stored):
        asc.data_copy(ub(0), x, 32)
        fence("MTE2_V")
        asc.exp(ub(1), ub(0), 64)
        asc.abs(ub(2), ub(1), 64)
        fence("V_MTE3")
        asc.data_copy(y, ub(2), stored)

    only("uninitialised", body, 40, says=["bytes 128..160 of GM array y", "reads bytes 128..160 of UB"], lines=["exp"])
    clean(body, 32)


def copy(x, y, source, target, count):
    asc.data_copy(ub(0), x[source:], 64)
    fence("MTE2_MTE3")
    asc.data_copy(y[target:], ub(0), count)


def test_reading_past_an_input_matters_only_if_it_is_stored():
    clean(copy, 1000, 0, 24)
    only("uninitialised", copy, 1000, 0, 32, says=["bytes 4096..4128 of GM array x", "has 4096 bytes"])


def test_writing_past_an_array():
    only("bounds", copy, 0, 1000, 32, says=["GM array y", "4096 bytes"])
    clean(copy, 0, 1000, 24)


def test_a_count_that_is_rounded_down_is_a_warning():
    assert not findings(copy, 0, 0, 12)
    only("range", copy, 0, 0, 12, severity="warning")


def test_passing_a_declared_size():
    def body(x, y, neighbour):
        ub(neighbour)
        asc.duplicate(ub(0), 0.0, 300)

    only("bounds", body, 2, severity="warning")
    assert not findings(body, 2)
    only("bounds", body, 1, says=["bytes 1024..1280"])


def through_a_queue(x, y, steps):
    queue = asc.TQue(Position.VECIN, 1)
    asc.TPipe().init_buffer(queue, 1, 256)
    for step in steps.split():
        if step in ("alloc_tensor", "deque"):
            tensor = getattr(queue, step)(asc.float32)
        elif step == "load":
            asc.data_copy(tensor, x, 64)
        elif step == "use":
            asc.relu(tensor, tensor, 64)
        else:
            getattr(queue, step)(tensor)


@pytest.mark.parametrize(
    ("steps", "says"),
    [
        ("alloc_tensor load enque deque free_tensor use", "after free_tensor"),
        ("alloc_tensor free_tensor free_tensor", "already been freed"),
        ("alloc_tensor load enque deque", "never freed"),
        ("deque", "empty queue"),
        ("alloc_tensor alloc_tensor", "in use"),
    ],
)
def test_queue_misuse(steps, says):
    only("queue", through_a_queue, steps, says=[says])


def test_a_queue_orders_only_its_own_pair_of_pipes():
    assert asc.check(trace(through_a_queue, "alloc_tensor load enque deque use free_tensor " * 3)) == []
    only("race", through_a_queue, "alloc_tensor load use free_tensor")


def test_nothing_is_added_that_follows_from_a_stopped_trace():
    def body(x, y):
        asc.set_atomic_add(asc.float32)
        asc.set_flag(asc.HardEvent.V_MTE2, 0)
        asc.wait_flag(asc.HardEvent.MTE3_V, 0)
        ub(192)

    only("capacity", body)


def test_check_takes_a_program():
    assert asc.check(trace(lambda x, y: None)) == []
    with pytest.raises(TypeError, match="trace"):
        asc.check(copy)
