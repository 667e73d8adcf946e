from dataclasses import replace

import numpy as np
import pytest
from timing.timed_kernels import exponential_program, halves, in_gm, in_ub

import ascend_jax as asc
from ascend_jax import HardEvent, PipeID
from ascend_jax.isa.op import Action

A2 = asc.get_chip("a2")
RATES = A2.rates
MIB = 1 << 20


def timeline(body, blocks=1, *arrays):
    return asc.estimate(asc.jit(body)[blocks].trace(*arrays))


def test_one_tile_takes_its_three_stages_in_turn():
    lines = 8192 // 512
    load = 8192 / RATES.ub_load_rate + lines * RATES.ub_miss_cycles + RATES.load_latency + RATES.miss_latency
    compute = 32 * 4 + RATES.vector_latency
    store = 8192 / RATES.ub_store_rate + RATES.store_latency
    result = asc.estimate(exponential_program(1, 4096))
    assert result.cycles == pytest.approx(load + compute + store, abs=4 * (RATES.flag_latency + RATES.issue_cycles))
    assert result.microseconds == pytest.approx(result.cycles / 1850 + RATES.launch_us)


def test_buffers_overlap_the_stages():
    times = [asc.estimate(exponential_program(1, 1 << 18, buffers=count)).cycles for count in (1, 2, 3)]
    assert times[1] == pytest.approx(times[0] / 2, rel=0.05)
    assert times[2] < times[1]


def scan(nbytes, passes, blocks=48, cached=True, skew=0):
    def body(x: asc.GlobalAddress):
        share, source = nbytes // 2 // blocks, in_gm(x, cached)
        for start in list(range(0, share, 8192)) * passes:
            asc.data_copy(in_ub(0), source[asc.get_block_idx() * share + start + skew :], asc.DataCopyParams(8, 32, 32))

    return timeline(body, blocks, halves(nbytes // 2 + 512))


def test_all_cores_together_stream_at_the_rate_of_hbm():
    for factor in (1, 0.5):
        with asc.target(A2.with_rates(hbm_gb_per_s=RATES.hbm_gb_per_s * factor)):
            result = scan(48 * MIB, 1)
        achieved = 24 * MIB / (result.cycles / 1850) / 1e3
        assert 0.9 < achieved / (RATES.hbm_gb_per_s * factor) <= 1
        assert "HBM" in result.bound


@pytest.mark.parametrize(("l2_mib", "cached", "fetches"), [(4, True, 1), (2, True, 3), (4, False, 3)])
def test_a_second_pass_hits_only_if_l2_holds_the_first(l2_mib, cached, fetches):
    with asc.target(replace(A2, l2_bytes=l2_mib * MIB)):
        assert scan(6 * MIB, 3, cached=cached).bytes == {"GM->UB": 9 * MIB, "HBM read": fetches * 3 * MIB}


def test_bursts_that_straddle_lines_are_slower():
    assert scan(12 * MIB, 1, skew=16).cycles > 1.3 * scan(12 * MIB, 1).cycles


def test_results_reach_hbm_only_once_l2_is_full():
    program = exponential_program(8, 4 * MIB)
    assert "HBM write" not in asc.estimate(program).bytes
    assert "HBM read" not in asc.estimate(program, warm_l2=True).bytes
    small = replace(program, chip=replace(A2, l2_bytes=MIB))
    assert 7 * MIB < asc.estimate(small, warm_l2=True).bytes["HBM write"] < 8 * MIB


def test_blocks_beyond_the_cores_wait_their_turn():
    def body():
        asc.exp(in_ub(0), in_ub(0), 32768)

    one = timeline(body).cycles
    assert [timeline(body, blocks).cycles / one for blocks in (48, 49, 100)] == pytest.approx([1, 2, 3])
    assert sum(line.microseconds for line in timeline(body, 100).critical_path) == pytest.approx(3 * one / 1850)


@pytest.mark.parametrize(
    ("target", "src1", "dst_stride", "cycles"),
    [("a2", 0x10100, 1, 1), ("a2", 0x4000, 1, 2), ("a2", 0x10100, 2, 1), ("a2", 0x10100, 16, 8), ("a5", 0x4100, 1, 2)],
)
def test_cycles_a_repeat_follow_the_banks(target, src1, dst_stride, cycles):
    def repeats(count):
        strides = asc.BinaryRepeatParams(dst_stride, 1, 1, 8 * dst_stride, 8, 8)
        with asc.target(target):
            return timeline(lambda: asc.add(in_ub(0x20000), in_ub(0), in_ub(src1), 128, count, strides)).cycles

    assert repeats(12) - repeats(4) == 8 * cycles


def cube_tensors(dtype):
    result = asc.int32 if dtype is asc.int8 else asc.float32
    positions = asc.TPosition.CO1, asc.TPosition.A2, asc.TPosition.B2
    return [asc.LocalTensor(kind, position, 0) for kind, position in zip((result, dtype, dtype), positions)]


@pytest.mark.parametrize(("dtype", "macs"), [(asc.float16, 4096), (asc.int8, 8192), (asc.float32, 1024)])
def test_the_cube_runs_at_its_nominal_rate(dtype, macs):
    result = timeline(lambda: asc.mmad(*cube_tensors(dtype), asc.MmadParams(m=128, n=128, k=64)))
    assert result.cycles == 128 * 128 * 64 / macs + RATES.issue_cycles + RATES.mmad_cycles + RATES.mmad_latency
    assert result.roofline.peak_tera_ops == pytest.approx(2 * macs * 24 * 1850e-6)


def test_the_unit_flag_lets_the_store_follow_the_multiply():
    def cycles(unit_flag):
        def body(c: asc.GlobalAddress):
            tensors = cube_tensors(asc.float16)
            asc.mmad(*tensors, asc.MmadParams(m=128, n=128, k=256, unit_flag=unit_flag))
            if not unit_flag:
                asc.set_flag(HardEvent.M_FIX)
                asc.wait_flag(HardEvent.M_FIX)
            params = asc.FixpipeParamsV220(128, 128, 128, 128, asc.QuantModes.F322F16, unit_flag=unit_flag)
            asc.fixpipe(in_gm(c), tensors[0], params)

        return timeline(body, 1, halves(128, 128)).cycles

    assert 1024 < cycles(3) < cycles(0) - 0.9 * 32768 / RATES.fixpipe_rate


def test_img2col_slows_with_narrow_images_and_strides():
    def cycles(width, stride):
        window = {"filter_h": 3, "filter_w": 3, "stride_w": stride, "pad_list": (1, 1, 1, 1)}
        params = asc.LoadData3DParamsV2(
            l1_h=32, l1_w=width, channel_size=16, k_extension=144, m_extension=128, **window
        )
        l1 = asc.TPosition.A1
        return timeline(lambda: asc.load_data(cube_tensors(asc.float16)[1], asc.LocalTensor(pos=l1), params)).cycles

    assert cycles(8, 1) - cycles(32, 1) == 72 * 2  # 512 / (2 + 2) bytes a cycle, against 256
    assert cycles(64, 2) > cycles(32, 1)


def test_an_unknown_instruction_costs_by_its_bytes():
    program = asc.jit(lambda: asc.abs(in_ub(0), in_ub(0), 8192))[1].trace()
    known = asc.estimate(program).cycles
    instructions = program.cores[0].instructions
    instructions[:] = [step._replace(op=replace(step.op, name="new", facts={})) for step in instructions]
    assert asc.estimate(program).cycles == known


def test_all_cores_wait_for_the_slowest_at_a_barrier():
    def body():
        for slow in (0, 3):
            if asc.get_block_idx() == slow:
                asc.exp(in_ub(0), in_ub(0), 32768)
            asc.sync_all()

    result = timeline(body, 4)
    assert 2 * 1024 < result.cycles - 2 * RATES.cross_core_latency < 2 * 1100
    assert result.critical_path[0].instruction == "exp"
    with pytest.raises(ValueError, match="holds 48 at a time"):
        timeline(body, 49)


@pytest.mark.parametrize("seed", range(20))
def test_any_schedule_keeps_its_order_and_its_path_adds_up(seed):
    def body(x: asc.GlobalAddress):
        rng = np.random.default_rng([seed, asc.get_block_idx()])
        events = [event for event in HardEvent if set(event.name.split("_")) < {"S", "V", "MTE2", "MTE3"}]
        for _ in range(60):
            count, event = 16 * int(rng.integers(1, 500)), events[rng.integers(len(events))]
            [
                lambda n, e: asc.data_copy(in_ub(0), in_gm(x), n),
                lambda n, e: asc.data_copy(in_gm(x), in_ub(0), n),
                lambda n, e: asc.exp(in_ub(0), in_ub(0), n),
                lambda n, e: in_ub(0).get_value(n),
                lambda n, e: asc.pipe_barrier(PipeID.PIPE_V if n % 64 else PipeID.PIPE_ALL),
                lambda n, e: (asc.set_flag(e), asc.wait_flag(e)),
            ][min(rng.integers(8), 5)](count, event)

    result = timeline(body, 3, halves(8192))
    for core, starts, ends in zip(result.program.cores, result.run.starts, result.run.ends):
        done = dict.fromkeys(asc.Pipe, 0.0)  # the work so far
        floor = dict(done)  # what later work has to follow
        for (op, _, _), start, end in zip(core.instructions, starts, ends):
            if not op.sync:
                assert end >= start >= max(floor[op.pipe], floor[asc.Pipe.S], floor[asc.Pipe.ALL])
                done[op.pipe] = end
            elif op.sync.action == Action.WAIT:
                floor[op.pipe] = max(floor[op.pipe], done[op.sync.event[0]])
            elif op.sync.action == Action.BARRIER:
                floor[op.pipe] = max(done.values()) if op.pipe == asc.Pipe.ALL else done[op.pipe]
    path = sum(line.microseconds for line in result.critical_path)
    assert path + result.launch_microseconds == pytest.approx(result.microseconds)
    assert all(0 < ratio <= 1 for ratio in result.busy.values())


def test_what_cannot_run_has_no_time():
    with pytest.raises(ValueError, match=r"never ends.*test_model\.py"):
        timeline(lambda: asc.wait_flag(HardEvent.MTE2_V))
    with pytest.raises(asc.KernelError, match="capacity"):
        timeline(lambda: in_ub(0, 1 << 20))
    with pytest.raises(TypeError, match="takes a Program"):
        asc.estimate(asc.kernels.add)
    with pytest.raises(ValueError, match="hbm_gb_per_s must be"):
        A2.with_rates(hbm_gb_per_s=0)
