import numpy as np
import pytest
from check.faulty import Event, Pipe, Position, clean, findings, only, trace, ub
from shorthand import fence, gm

import ascend_jax as asc


def test_the_only_flag_is_in_a_loop_that_never_runs():
    def body(x, y, trips):
        a = ub(0)
        asc.data_copy(a, x, 64)
        for _ in range(trips):
            fence("MTE2_V")
        asc.relu(ub(1), a, 64)

    only("race", body, 0, says=["bytes 0..256 of UB", "set and wait MTE2_V"], lines=["data_copy", "relu"])
    clean(body, 1)


def test_the_wrong_event():
    def body(x, y, event):
        asc.duplicate(ub(0), 1.0, 64)
        fence(event)
        asc.data_copy(y, ub(0), 64)

    only("race", body, "S_MTE3", says=["is S_MTE3", "set and wait V_MTE3"], lines=["wait_flag"])
    clean(body, "V_MTE3")


def test_a_barrier_does_not_order_the_scalar_pipe():
    def body(x, y, flag):
        asc.data_copy(ub(0), x, 64)
        fence("MTE2_V")
        asc.reduce_max(ub(1), ub(0), ub(2), 64)
        asc.pipe_barrier(Pipe.PIPE_V)
        if flag:
            fence("V_S")
        y.set_value(0, ub(1).get_value(0))

    only("race", body, False, auto_sync=False, says=["not the scalar pipe", "V_S"], lines=["reduce_max", "get_value"])
    clean(body, True, auto_sync=False)
    clean(body, False)


def test_dependent_vector_instructions():
    def body(x, y, barrier):
        a, b, t, u = map(ub, range(4))
        asc.max(t, a, b, 64)
        if barrier:
            asc.pipe_barrier(Pipe.PIPE_V)
        asc.sub(u, a, t, 64)

    only("race", body, False, auto_sync=False, says=["pipe_barrier(PIPE_V)"], lines=["max", "sub"])
    clean(body, True, auto_sync=False)
    clean(body, False)
    clean(body, False, auto_sync=False, target="a5")


def ping_pong(x, y, trips, primed):
    slots = ub(0), ub(1)
    for slot in primed:
        asc.set_flag(Event.V_MTE2, slot)
    asc.data_copy(slots[0], x, 64)
    asc.set_flag(Event.MTE2_V, 0)
    for i in range(trips):
        asc.wait_flag(Event.V_MTE2, (i + 1) % 2)
        asc.data_copy(slots[(i + 1) % 2], x, 64)
        asc.set_flag(Event.MTE2_V, (i + 1) % 2)
        asc.wait_flag(Event.MTE2_V, i % 2)
        asc.relu(ub(2), slots[i % 2], 64)
        asc.set_flag(Event.V_MTE2, i % 2)
    asc.wait_flag(Event.MTE2_V, trips % 2)
    asc.wait_flag(Event.V_MTE2, (trips + 1) % 2)


def test_both_ping_pong_flags_primed():
    race = findings(ping_pong, 4, (0, 1))[0]
    assert race.kind == "race"
    assert "wait_flag (line" in race.message and "pass 2 of 4) on V_MTE2 id 0 pairs with set_flag" in race.message
    assert "asc.set_flag(Event.V_MTE2, slot)" in [location.text for location in race.locations]
    clean(ping_pong, 4, (1,))


@pytest.mark.parametrize("event", ["V_MTE2", "V_MTE3"])
def test_write_after_read(event):
    def body(x, y):
        asc.relu(ub(1), ub(0), 64)
        fence(event)
        asc.data_copy(ub(0), x, 64)

    assert [finding.kind for finding in findings(body)] == ([] if event == "V_MTE2" else ["race"])


@pytest.mark.parametrize("mend", [None, "barrier", "round trip"])
def test_copies_with_overlapping_destinations(mend):
    def body(x, y):
        asc.data_copy(ub(0), x, 16)
        if mend == "barrier":
            asc.pipe_barrier(Pipe.PIPE_MTE2)
        if mend == "round trip":
            fence("MTE2_V")
            fence("V_MTE2")
        asc.data_copy(ub(0)[8:], y, 16)

    clean(body) if mend else only("race", body, says=["bytes 32..64", "PIPE_MTE2"])


def test_masks_and_strides_are_exact_to_the_byte():
    def body(x, y, lanes):
        asc.data_copy(ub(0), x, asc.DataCopyParams(4, 1, 0, 1))  # the even blocks
        asc.duplicate(ub(0), 0.0, [lanes, 0], 1, 1, 8)

    clean(body, 0xFF00FF00FF00FF00)
    only("race", body, 0xFF00FF00FF01FF00, says=["bytes 64..68"])


def test_a_wait_on_the_scalar_pipe_holds_back_all_issue():
    def body(x, y, explicit):
        asc.data_copy(ub(0), x, 64)
        if explicit:
            fence("MTE2_S")
        asc.muls(ub(1), ub(0), ub(0).get_value(0), 64)

    clean(body, True, auto_sync=False)
    clean(body, False)  # the compiler puts that wait before get_value


def test_a_wait_may_stand_before_its_set():
    def body(x, y):
        asc.wait_flag(Event.MTE2_V, 0)
        asc.relu(ub(1), ub(0), 64)
        asc.data_copy(ub(0), x, 64)
        asc.set_flag(Event.MTE2_V, 0)

    assert asc.check(trace(body)) == []


def test_a_software_reduction_ends_in_its_own_fences():
    def body(x, y):
        asc.data_copy(ub(0), x, 64)
        fence("MTE2_V")
        asc.reduce_sum(ub(1), ub(0), ub(2), 64)
        y.set_value(0, ub(1).get_value(0))

    clean(body, auto_sync=False)


def test_a_repeated_fault_is_reported_once_with_a_count():
    def body(x, y):
        for i in range(3):
            asc.data_copy(ub(i), x, 64)
            asc.relu(ub(i), ub(i), 64)

    assert only("race", body, blocks=5, says=["vector core 0", "pass 1 of 3"]).count == 15


def test_operands_that_overlap():
    def body(x, y, shift):
        a = ub(0, count=256)
        asc.relu(a[shift:], a, 128)

    only("race", body, 8, lines=["relu"])
    clean(body, 0)
    clean(body, 128)


def multiply(x, y, side, barrier=False, flags=(0, 0, 0)):
    a, b = (asc.LocalTensor(asc.float16, position, 0, side * side) for position in (Position.A2, Position.B2))
    c = asc.LocalTensor(asc.float32, Position.CO1, 0, side * side)
    for tile in a, b:
        asc.init_const_value(tile, asc.InitConstValueParams(1, side * side // 256, 0, 1.0))
    fence("MTE1_M")
    asc.mmad(c, a, b, asc.MmadParams(m=side, n=side, k=side, unit_flag=flags[0]))
    if barrier:
        asc.pipe_barrier(Pipe.PIPE_M)
    asc.mmad(c, a, b, asc.MmadParams(m=side, n=side, k=side, unit_flag=flags[1], cmatrix_init_val=False))
    if not any(flags):
        fence("M_FIX")
    asc.fixpipe(y, c, asc.FixpipeParamsV220(side, side, side, side, unit_flag=flags[2]))


def test_small_accumulations_need_a_barrier():
    only("race", multiply, 48, size=4096, says=["PIPE_M", "10 fractals"])
    clean(multiply, 48, True, size=4096)
    clean(multiply, 64, size=4096)


def test_unit_flags_stand_in_for_events():
    clean(multiply, 64, False, (2, 3, 3), size=4096)
    only("deadlock", multiply, 64, False, (2, 2, 3), size=4096, lines=["fixpipe"])
    only("deadlock", multiply, 64, False, (3, 3, 3), size=4096, says=["unit_flag=2"])
    only("flag", multiply, 64, False, (2, 3, 2), size=4096)
    assert [finding.kind for finding in findings(multiply, 64, False, (2, 3, 0), size=4096)] == ["race", "flag"]


def store(y, start, params=8, atomic=False):
    asc.duplicate(ub(0), 1.0, 64)
    fence("V_MTE3")
    if atomic:
        asc.set_atomic_add(asc.float32)
    asc.data_copy(y[start:], ub(0), params)
    asc.set_atomic_none()


def test_cores_that_write_one_range():
    only("race", lambda x, y: store(y, 4 * asc.get_block_idx()), blocks=2, says=["core 0", "core 1", "bytes 16..32"])
    clean(lambda x, y: store(y, 0, atomic=True), blocks=8)
    only("race", lambda x, y: store(y, 0, atomic=asc.get_block_idx() > 0), blocks=8)


def test_tiles_whose_ranges_interleave():
    def body(x, y):
        store(y, 8 * asc.get_block_idx(), asc.DataCopyParams(8, 1, 0, 3))

    clean(body, blocks=4)
    only("race", body, blocks=5, says=["core 4"])


def test_a_scalar_store_owns_its_cache_line():
    def body(x, y, step):
        y.set_value(step * asc.get_block_idx(), 1.0)
        y.set_value(step * asc.get_block_idx() + 1, 1.0)

    assert all("64-byte cache line" in finding.message for finding in findings(body, 8, blocks=2) or [None])
    clean(body, 16, blocks=2)


@pytest.mark.parametrize("how", ["nothing", "wrong pipe", "flag", "sync_all"])
def test_reading_what_another_core_writes(how):
    def body(x, y):
        store(y, 8 * asc.get_block_idx())
        if how == "sync_all":
            asc.sync_all()
        elif how != "nothing":
            asc.cross_core_set_flag(0, 0, Pipe.PIPE_MTE3 if how == "flag" else Pipe.PIPE_V)
            asc.cross_core_wait_flag(0)
        asc.data_copy(ub(1), y[8 * ((asc.get_block_idx() + 1) % 3) :], 8)

    assert {finding.kind for finding in findings(body, blocks=3)} == (
        set() if how in ("flag", "sync_all") else {"race"}
    )


def test_order_passes_through_other_cores():
    def body(x, y):
        asc.wait_pre_block(x, None)
        if asc.get_block_idx() in (0, 3):
            store(y, 0)
        asc.notify_next_block(x, None)

    clean(body, blocks=4)


def test_run_time_offsets_race_only_where_they_are_the_same_value():
    def body(x, y, same):
        first, second = x.get_value(0), x.get_value(1)
        asc.duplicate(ub(0, asc.int32), 1, 64)
        fence("V_MTE3")
        asc.data_copy(y[first:], ub(0, asc.int32), 8)
        asc.data_copy(ub(1, asc.int32), y[first if same else second :], 8)

    only("race", body, True, dtype=np.int32, says=["run-time offset", "MTE3_MTE2"])
    clean(body, False, dtype=np.int32)


def test_a_launch_refuses_a_race_and_leaves_the_arguments():
    @asc.jit
    def kernel(y: asc.GlobalAddress):
        asc.duplicate(ub(0), 1.0, 64)
        asc.data_copy(gm(y), ub(0), 64)

    y = np.zeros(64, np.float32)
    with pytest.raises(asc.KernelError, match="V_MTE3") as error:
        kernel[1](y)
    assert [finding.kind for finding in error.value.findings] == ["race"] and not y.any()
    with pytest.warns(asc.KernelWarning, match="V_MTE3"):
        kernel[1](y, check="warn")
    assert y.all()
