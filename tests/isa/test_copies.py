import numpy as np
import pytest
from cube_bench import Bench, cd, nz

import ascend_jax as asc


@pytest.mark.parametrize(
    "dst, src, dtype",
    [("ub", "gm", asc.int64), ("gm", "ub", asc.int4), ("ub", "ub", asc.bfloat16), ("gm", "l1", asc.int8)],
)
def test_bursts_leave_their_gaps(dst, src, dtype):
    bench, start = Bench(), 4096 * 8 // dtype.bitwidth
    bench.run(lambda t: asc.data_copy(t(dst, dtype)[start:], t(src, dtype), asc.DataCopyParams(3, 2, 1, 4)))
    for burst in range(3):
        bench(dst)[4096 + burst * 192 :][:64] = bench(src)[burst * 96 :][:64]
    bench.check()


def test_a_count_rounds_down_with_a_warning():
    @asc.jit
    def kernel(x):
        gm = asc.GlobalTensor()
        gm.set_global_buffer(x)
        asc.data_copy(asc.LocalTensor(asc.float16, asc.TPosition.VECIN, 0, 64), gm, count=37)

    program = kernel[1].trace(np.zeros(64, np.float16))
    assert [finding.severity for finding in program.findings] == ["warning"]
    assert program.cores[0].instructions[0].op.writes[0].bounds == (0, 64)


@pytest.mark.parametrize("arch, units", [("a2", 1), ("a5", 2)])
def test_bias_widens_and_scales_count_128_bytes(arch, units):
    bench = Bench(arch)
    bench("l1", np.float16)[:32] = np.arange(32) / 8

    def calls(t):
        asc.data_copy(t("bias", asc.float32), t("l1", asc.float16), asc.DataCopyParams(1, units))
        asc.data_copy(t("fixpipe", asc.uint64), t("l1", asc.uint64), 32)

    bench.run(calls)
    bench("bias", np.float32)[:32] = np.arange(32) / 8
    bench("fixpipe")[:256] = bench("l1")[:256]
    bench.check()


@pytest.mark.parametrize(
    "struct, dtype, d, c0",
    [("Nd2NzParams", asc.uint8, 45, 32), ("Dn2NzParams", asc.uint32, 11, 8), ("Nd2NzParams", asc.uint16, 3, 4)],
)
def test_to_fractals_zeroes_the_last_block_only(struct, dtype, d, c0):
    bench, params = Bench("a5"), getattr(asc, struct)(2, 5, d, 700, 50, 16, 2, 2048)
    bench.run(lambda t: asc.data_copy(t("l1", dtype), t("gm", dtype), params, enable_small_c0=c0 == 4))
    for i, r, c in np.ndindex(2, 5, cd(d, c0) * c0):
        source = i * 700 + (r * 50 + c if struct == "Nd2NzParams" else c * 50 + r)
        bench("l1", dtype)[i * 2048 + (c // c0 * 16 + r * 2) * c0 + c % c0] = bench("gm", dtype)[source] * (c < d)
    bench.check()


def test_from_fractals_has_strips_of_16_for_every_type():
    bench = Bench()
    bench.run(
        lambda t: asc.data_copy(t("gm", asc.int32), t("ub", asc.int32), asc.Nz2NdParamsFull(2, 5, 32, 3, 16, 40, 400))
    )
    for i, r, c in np.ndindex(2, 5, 32):
        bench("gm", np.int32)[i * 400 + r * 40 + c] = bench("ub", np.int32)[i * 768 + nz(r, c, 1, 16)]
    bench.check()


@pytest.mark.parametrize("gap", [4, 3])
def test_padded_bursts_in_and_out(gap):
    bench = Bench()

    def calls(t):
        ub, gm = t("ub", asc.float16), t("gm", asc.float16)
        asc.data_copy_pad(
            ub, gm, asc.DataCopyExtParams(3, 38, gap, 1), asc.DataCopyPadExtParams(asc.float16, True, 2, 1, -1.5)
        )
        asc.data_copy_pad(gm[2001:], ub, asc.DataCopyParams(3, 10, 2, gap))

    bench.run(calls)
    for burst in range(3):
        bench("ub", np.float16)[burst * 48 :][:32] = -1.5
        bench("ub")[burst * 96 + 4 :][:38] = bench("gm")[burst * (38 + gap) :][:38]
        bench("gm")[4002 + burst * (10 + gap) :][:10] = bench("ub")[burst * 96 :][:10]
    bench.check()


def test_the_pad_value_is_sticky_and_unspecified_filler_is_poison():
    bench = Bench()

    def calls(t):
        ub, gm, burst = t("ub", asc.int16), t("gm", asc.int16), asc.DataCopyExtParams(1, 6)
        asc.data_copy_pad(ub, gm, burst, asc.DataCopyPadParams(False, 0, 1))
        asc.data_copy_pad(ub[16:], gm, burst, asc.DataCopyPadParams(True, 0, 1, 0x1234))
        asc.data_copy_pad(ub[32:], gm, burst, asc.DataCopyPadParams(False, 0, 1, 99))
        asc.data_copy_pad(ub[48:], gm, burst, asc.DataCopyPadParams(True, 0, 0, 99))
        asc.set_pad_value(-7)
        asc.data_copy_pad(ub[64:], gm, burst, asc.DataCopyPadParams(False, 0, 1))

    bench.run(calls)
    rows = bench("ub", np.int16)[:80].reshape(5, 16)
    rows.T[:] = -1, 0x1234, 0x1234, -1, -7
    rows[:, :3] = bench("gm", np.int16)[:3]
    bench.check()


def test_loops_around_compact_copies_in_both_directions():
    bench, compact = Bench("a5"), {"mode": asc.PaddingMode.Compact}

    def calls(t):
        ub, gm, bursts = t("ub", asc.uint8), t("gm", asc.uint8), asc.DataCopyExtParams(2, 20)
        asc.set_loop_mode_para(asc.LoopModeParams(2, 3, 50, 64, 101, 160), asc.DataCopyMVType.OUT_TO_UB)
        asc.set_loop_mode_para(asc.LoopModeParams(2, 3, 64, 40, 160, 80), asc.DataCopyMVType.UB_TO_OUT)
        asc.data_copy_pad(ub, gm, bursts, asc.DataCopyPadExtParams(asc.uint8, True, 0, 0, 9), **compact)
        asc.data_copy_pad(gm[1000:], ub, bursts, **compact)
        asc.reset_loop_mode_para(asc.DataCopyMVType.OUT_TO_UB)
        asc.data_copy(ub[1024:], gm, 32)

    bench.run(calls)
    for j, i in np.ndindex(3, 2):
        data = bench("gm")[j * 101 + i * 50 :][:40]
        bench("ub")[j * 160 + i * 64 :][:64] = [*data, *[9] * 24]
        bench("gm")[1000 + j * 80 + i * 40 :][:40] = data
    bench("ub")[1024:1056] = bench("gm")[:32]
    bench.check()


def test_padded_rows_become_fractals():
    bench, layout = Bench(), asc.Nd2NzParams(1, 3, 20, 0, 20, 16, 1, 0)
    bench.run(lambda t: asc.data_copy_pad(t("l1", asc.int16), t("ub", asc.int16), asc.DataCopyParams(3, 40), layout))
    for r, c in np.ndindex(3, 32):
        bench("l1", np.int16)[nz(r, c, 1, 16)] = bench("ub", np.int16)[r * 32 + c] * (c < 20)
    bench.check()


def test_slices():
    bench = Bench()
    dst = [asc.SliceInfo(0, 31, 0, 2, 32), asc.SliceInfo(1, 2, 0, 1, 3)]
    src = [asc.SliceInfo(5, 39, 3, 2, 50), asc.SliceInfo(1, 4, 2, 1, 6)]
    bench.run(lambda t: asc.data_copy(t("ub", asc.int32), t("gm", asc.int32), dst, src, 2))
    source = bench("gm", np.int32)[:300].reshape(6, 50)
    bench("ub", np.int32)[32:96] = source[[1, 4]][:, np.r_[5:21, 24:40]].ravel()
    bench.check()


@pytest.mark.parametrize("nearest", [False, True])
def test_n_dimensional_copy_transposes_and_pads(nearest):
    bench, loops = Bench("a5"), asc.NdDmaLoopInfo([7, 1], [1, 8], [5, 7], [1, 2], [2, 0])
    params, config = asc.NdDmaParams(loops, 3), asc.NdDmaConfig(nearest)
    bench.run(lambda t: asc.data_copy(t("ub", asc.int16), t("gm", asc.int16), params, config=config))
    how = {"mode": "edge"} if nearest else {"constant_values": 3}
    bench("ub", np.int16)[:72] = np.pad(bench("gm", np.int16)[:35].reshape(5, 7).T, ((2, 0), (1, 2)), **how).ravel()
    bench.check()


@pytest.mark.parametrize("name, unit", [("l1", 16), ("l0b", 256)])
def test_fill(name, unit):
    bench = Bench()
    bench.run(lambda t: asc.init_const_value(t(name, asc.float16), asc.InitConstValueParams(2, 3, 1, -0.0)))
    bench(name, np.float16)[: 8 * unit].reshape(2, -1)[:, : 3 * unit] = -0.0
    bench.check()


@pytest.mark.parametrize(
    "op, dtype, combine",
    [
        ("ADD", asc.float32, np.add),
        ("MAX", asc.int8, np.maximum),
        ("MIN", asc.bfloat16, np.minimum),
        ("ADD", asc.int16, np.add),
    ],
)
def test_a_copy_of_bytes_is_atomic_in_the_registers_type(op, dtype, combine):
    bench, count = Bench(), 44 // dtype.sizeof()
    old, new = (bench(name, dtype)[:count] for name in ("gm", "ub"))
    old[:], new[:] = np.random.default_rng(0).uniform(-100, 100, (2, count))

    def calls(t):
        asc.set_atomic_op_type(asc.AtomicOpType[op], dtype)
        asc.cp_ub2gm(t("gm", asc.uint8), t("ub", asc.uint8), 44)

    bench.run(calls)
    old[:] = combine(old, new)
    bench.check()


def test_mul_keeps_the_atomic_register_and_an_unknown_op_clears_it():
    bench = Bench()
    for op, expected in (
        (asc.AtomicOpType.MAX, ("max", asc.int32)),
        (asc.AtomicOpType.MUL, ("max", asc.int32)),
        (17, None),
    ):
        bench.run(lambda t, op=op: asc.set_atomic_op_type(op, asc.int32))
        assert bench.state.registers.atomic == expected


def test_copies_that_do_not_write_gm_ignore_the_atomic_register():
    bench = Bench()

    def calls(t):
        asc.set_atomic_add(asc.int32)
        asc.cp_gm2ub(t("ub", asc.int32), t("gm", asc.int32).get_phy_addr(1), 33)
        asc.copy_ub2ub(t("ub", asc.int32)[64:], t("ub", asc.int32), 8)

    bench.run(calls)
    bench("ub")[:64] = [*bench("gm")[4:37], *[0xFF] * 31]
    bench("ub")[256:288] = bench("ub")[:32]
    bench.check()
