import pytest
from check.faulty import Event, Pipe, clean, findings, only, trace, ub
from check.mutants import is_reported, without
from check.random_programs import random_program
from shorthand import fence

import ascend_jax as asc


def test_a_wait_with_no_set():
    def body(x, y, waits):
        asc.set_flag(Event.MTE2_V, 1)
        for _ in range(waits):
            asc.wait_flag(Event.MTE2_V, 1)
        fence("V_MTE3")  # stuck too, but only behind the other

    finding = only("deadlock", body, 2, blocks=3, says=["MTE2_V id 1", "pass 2 of 2", "pairs with"], lines=["set_flag"])
    assert finding.count == 3
    clean(body, 1)


def test_a_wait_on_the_wrong_id():
    def body(x, y):
        asc.set_flag(Event.MTE2_V, 0)
        asc.wait_flag(Event.MTE2_V, 1)

    only("deadlock", body, says=["MTE2_V id 1, which nothing sets", "sets MTE2_V id 0"], lines=["set_flag"])


def test_pipes_that_wait_for_each_other():
    def body(x, y):
        asc.wait_flag(Event.MTE2_V, 0)
        asc.set_flag(Event.V_MTE2, 0)
        asc.wait_flag(Event.V_MTE2, 0)
        asc.set_flag(Event.MTE2_V, 0)

    finding = only("deadlock", body, says=["V of vector core 0 waits", "MTE2 of vector core 0 waits", "held behind"])
    assert len(finding.locations) == 4


def test_a_core_that_skips_sync_all():
    def body(x, y, absent):
        if asc.get_block_idx() != absent:
            asc.sync_all()

    only("deadlock", body, 2, blocks=4, says=["needs a set from vector core 2"])
    clean(body, -1, blocks=48)
    only("deadlock", body, -1, blocks=49, says=["49 vector cores", "48 at a time"])


def test_cores_that_wait_for_each_other():
    def body(x, y, primed):
        cube = asc.ascend_is_aic()
        if not (cube and primed):
            asc.cross_core_wait_flag(int(cube), 2)
        asc.cross_core_set_flag(int(not cube), 2, Pipe.PIPE_FIX if cube else Pipe.PIPE_MTE3)
        if cube and primed:
            asc.cross_core_wait_flag(1, 2)

    only("deadlock", body, False, says=["cube core 0", "vector core 0", "held behind"])
    clean(body, True)


def test_a_second_set_before_the_wait():
    def body(x, y, second):
        asc.set_flag(Event.MTE2_V, 0)
        asc.set_flag(Event.MTE2_V, second)
        asc.wait_flag(Event.MTE2_V, 0)
        asc.wait_flag(Event.MTE2_V, second)

    only("flag", body, 0, says=["still set"])
    clean(body, 1)


def test_a_second_set_that_a_flag_holds_back():
    def body(x, y):
        asc.set_flag(Event.MTE2_V, 0)
        asc.wait_flag(Event.V_MTE2, 0)
        asc.set_flag(Event.MTE2_V, 0)
        asc.wait_flag(Event.MTE2_V, 0)
        asc.set_flag(Event.V_MTE2, 0)
        asc.wait_flag(Event.MTE2_V, 0)

    clean(body)


def test_flags_left_set():
    only("flag", lambda x, y: asc.set_flag(Event.V_MTE2, 3), says=["V_MTE2 id 3", "nothing waits"])
    only("flag", lambda x, y: asc.cross_core_set_flag(2, 0, Pipe.PIPE_V), blocks=2, says=["cross-core flag 2"])


def test_an_event_that_the_core_lacks():
    assert {finding.kind for finding in findings(lambda x, y: fence("MTE1_M"))} == {"flag"}
    clean(lambda x, y: fence("MTE1_M"), kernel_type=asc.KernelType.AIC_ONLY)


@pytest.mark.parametrize("target", ["a2", "a5"])
def test_a_counter_past_15(target):
    def body(x, y, tiles, answer_every):
        for i in range(1, tiles + 1):
            if asc.ascend_is_aic():
                asc.cross_core_set_flag(0, 2, Pipe.PIPE_FIX)
                if i % answer_every == 0:
                    asc.cross_core_wait_flag(1, 2, Pipe.PIPE_FIX)
            else:
                asc.cross_core_wait_flag(0, 2, Pipe.PIPE_MTE3)
                if i % answer_every == 0:
                    asc.cross_core_set_flag(1, 2, Pipe.PIPE_MTE3)

    clean(body, 15, 99, target=target)
    only("flag", body, 16, 99, target=target, says=["past 15", "pass 16"])
    clean(body, 45, 15, target=target)
    only("flag", body, 48, 16, target=target)


def test_sets_of_one_counter_on_two_pipes():
    def body(x, y, second):
        asc.cross_core_set_flag(0, 0, Pipe.PIPE_MTE3)
        asc.cross_core_set_flag(second, 0, Pipe.PIPE_V)
        asc.cross_core_wait_flag(0)
        asc.cross_core_wait_flag(second)

    only("flag", body, 0, blocks=2, severity="warning", says=["overtake"])
    clean(body, 1, blocks=2)


def test_hints_name_what_orders_nothing():
    def body(x, y):
        asc.data_copy(ub(0), x, 64)
        fence("MTE2_V")
        asc.relu(ub(1), ub(0), 64)
        asc.pipe_barrier(Pipe.PIPE_V)  # between dependent instructions, so of use without auto-sync
        asc.relu(ub(2), ub(1), 64)
        asc.pipe_barrier(Pipe.PIPE_MTE2)
        fence("V_MTE3")
        asc.set_flag(Event.V_MTE3, 1)
        asc.wait_flag(Event.V_MTE3, 1)
        asc.data_copy(y, ub(2), 64)
        asc.pipe_barrier(Pipe.PIPE_ALL)

    hints = asc.check(trace(body))
    assert {hint.severity for hint in hints} == {"hint"}
    assert [[location.text for location in hint.locations] for hint in hints] == [
        ["asc.pipe_barrier(Pipe.PIPE_MTE2)"],
        ["asc.set_flag(Event.V_MTE3, 1)", "asc.wait_flag(Event.V_MTE3, 1)"],
    ]


def test_flags_that_prime_and_drain_a_loop_get_no_hint():
    def body(x, y):
        asc.set_flag(Event.V_MTE2, 0)
        for _ in range(2):
            asc.wait_flag(Event.V_MTE2, 0)
            asc.data_copy(ub(0), x, 64)
            fence("MTE2_V")
            asc.relu(ub(1), ub(0), 64)
            asc.set_flag(Event.V_MTE2, 0)
        asc.wait_flag(Event.V_MTE2, 0)

    assert asc.check(trace(body)) == []


def test_all_that_gets_a_hint_can_be_deleted_together():
    deleted = 0
    for program in map(random_program, range(80)):
        lines = {location for hint in asc.check(program) if hint.severity == "hint" for location in hint.locations}
        cores = enumerate(program.cores)
        spare = {(k, i) for k, core in cores for i, at in enumerate(core.instructions) if at.location in lines}
        deleted += bool(spare)
        assert not (spare and is_reported(without(program, spare)))
    assert deleted > 5
