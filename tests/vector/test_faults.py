import pytest

import ascend_jax as asc

UNARY, BINARY = asc.UnaryRepeatParams, asc.BinaryRepeatParams
NONE = asc.RoundMode.CAST_NONE


def typed(tensor, dtype):
    return tensor.reinterpret_cast(dtype)


def counter_without_count(x, y):
    asc.set_mask_count()
    asc.abs(y, x, 0, 1, UNARY(), False)


def select_beside_the_scratch(x, y):
    asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 184 * 1024, 64)
    asc.select(y, typed(x, asc.uint8), x, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 64)


def repeated_merge_of_two(x, y):
    asc.mrg_sort(y, asc.MrgSortSrcList(asc.float32, x, x[64:]), asc.MrgSort4Info([32, 32], False, 3, 2))


FAULTS = [
    ("unsupported", "does not take bfloat16", lambda x, y: asc.exp(*(typed(t, asc.bfloat16) for t in (y, x)), 8)),
    ("unsupported", "one type", lambda x, y: asc.add(y, x, typed(x, asc.int32), 8)),
    ("unsupported", "cannot cast float32 to int8", lambda x, y: asc.cast(typed(y, asc.int8), x, NONE, 8)),
    ("unsupported", "CAST_NONE", lambda x, y: asc.cast(typed(y, asc.int32), x, NONE, 8)),
    ("unsupported", "does not exist on A2", lambda x, y: asc.scatter(y, x, typed(x, asc.uint32), 0, 8)),
    ("unsupported", "not in L1", lambda x, y: asc.abs(y, asc.LocalTensor(asc.float32, asc.TPosition.A1, 0, 8), 8)),
    ("unsupported", "either a count", lambda x, y: asc.abs(y, x, 8, 2)),
    ("unsupported", "BinaryRepeatParams", lambda x, y: asc.add(y, x, x, 8, 2, UNARY())),
    ("unsupported", "rp_sort16", lambda x, y: asc.rp_sort16(y, x, 1)),
    ("range", "repeat_times is 256", lambda x, y: asc.abs(y, x, 8, 256, UNARY())),
    ("range", "src0_rep_stride is 256", lambda x, y: asc.add(y, x, x, 8, 2, BINARY(src0_rep_stride=256))),
    ("range", "block stride of 0", lambda x, y: asc.duplicate(y, 1.0, 9, 1, 0, 8)),
    ("range", "count must be an integer", lambda x, y: asc.abs(y, x, 8.5)),
    ("range", "pairs", lambda x, y: asc.cast(typed(y, asc.int4), typed(x, asc.float16), NONE, 3)),
    ("range", "skips the last 36", lambda x, y: asc.compare(typed(y, asc.uint8), x, x, asc.CMPMODE.LT, 100)),
    ("range", "four adjacent lists", repeated_merge_of_two),
    ("bounds", "cannot lie in UB", lambda x, y: asc.abs(y, x, 10**9)),
    ("alignment", "multiple of 32", lambda x, y: asc.abs(y[1:], x, 8)),
    ("alignment", "multiple of 256", lambda x, y: asc.sort32(y[8:], x, typed(x, asc.uint32), 1)),
    ("state", "set_deq_scale", lambda x, y: asc.cast(typed(y, asc.float16), typed(x, asc.int32), NONE, 8)),
    ("state", "counter mode", counter_without_count),
    ("state", "trap", lambda x, y: asc.trap()),
    ("capacity", "last 8 KiB", select_beside_the_scratch),
    ("race", "coincide exactly", lambda x, y: asc.abs(x, x[8:], 64)),
    ("race", "repeat 1 reads", lambda x, y: asc.abs(x[64:], x, 100)),
    ("race", "repeat 1 reads", lambda x, y: asc.add(y, y, x, 64, 3, BINARY(1, 1, 1, 0, 0, 8))),
    ("race", "repeat 1 reads", lambda x, y: asc.div(y, x, y, 64, 3, BINARY(1, 1, 1, 0, 8, 0))),
    ("race", "coincide exactly", lambda x, y: asc.cast(x, typed(x, asc.float16), NONE, 64)),
    ("race", "may not overlap", lambda x, y: asc.brcb(x, x, 1, asc.BrcbRepeatParams())),
    ("race", "may not overlap", lambda x, y: asc.gather(x, x, typed(y, asc.uint32), 0, 8)),
]


@pytest.mark.parametrize(("kind", "words", "body"), FAULTS)
def test_faults_name_their_cause_and_line(trace, kind, words, body):
    (finding,) = asc.check(trace(body, x=asc.float32, y=asc.float32))
    assert (finding.kind, finding.locations[0].file) == (kind, __file__)
    assert words in finding.message


LEGAL_OVERLAPS = [
    lambda x, y: asc.add(x, x, x, 1000),
    lambda x, y: asc.add(x, x, x[32:], 32),
    lambda x, y: asc.abs(x, x[64:], 200),
    lambda x, y: asc.add(x, x, x, 64, 4, BINARY(1, 1, 1, 0, 8, 0)),
    lambda x, y: asc.add(x, y, x, 64, 4, BINARY(1, 1, 1, 8, 8, 0)),
    lambda x, y: asc.cast(typed(x, asc.float16), x, NONE, 1000),
    lambda x, y: asc.block_reduce_sum(x, x, 16, 64, 1, 1, 8),
    lambda x, y: asc.whole_reduce_max(x, x, 50, 16, 1, 1, 8),
    lambda x, y: asc.transpose(typed(x, asc.float16), typed(x, asc.float16)),
    lambda x, y: asc.sort(y, x, typed(x, asc.uint32)[512:], x[1024:], 9, True),
]


@pytest.mark.parametrize("body", LEGAL_OVERLAPS)
def test_legal_overlaps_need_no_help_from_auto_sync(trace, body):
    assert asc.check(trace(body, auto_sync=False, x=asc.float32, y=asc.float32)) == []


def test_bit_counts():
    assert (asc.scalar_get_sff_value(0x1000000000000100, 1), asc.scalar_get_sff_value(-1, 0)) == (8, -1)
    assert (asc.scalar_get_count_of_value(0xFF, 0), asc.scalar_count_leading_zero(0xFF)) == (56, 56)
    assert [asc.count_bits_cnt_same_as_sign_bit(x) for x in (0x0100000000000020, -2, -1, 0)] == [6, 62, -1, -1]


def test_execute_refuses_an_illegal_overlap():
    x = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 256)
    with pytest.raises(asc.KernelError, match="repeat 1 reads what an earlier repeat wrote") as raised:
        asc.execute(lambda: asc.abs(x[64:], x, 128), asc.CoreState.create("a2"))
    assert raised.value.findings[0].locations[0].file == __file__
