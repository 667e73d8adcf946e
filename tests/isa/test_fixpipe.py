import numpy as np
import pytest
from cube_bench import Bench, nz

import ascend_jax as asc

M, N = 5, 48
R, C = np.indices((M, N))


def prepare(arch, dtype, spread=300.0):
    bench = Bench(arch)
    bench("l0c", dtype)[:4096] = np.random.default_rng(1).normal(0, spread, 4096)
    return bench, bench("l0c", dtype)[nz(R, C, 1, 16)]


def quant_word(scale, offset=0, signed=True, shift=0):
    extra = (offset & 511) << 37 | signed << 46 | (shift and 1 << 36 | (shift - 1) << 32)
    return int(np.float32(scale).view(np.uint32)) | extra


def truncated(scale):
    return (np.asarray(scale, np.float32).view(np.uint32) >> 13 << 13).view(np.float32)


@pytest.mark.parametrize("arch, src_nd_stride", [("a2", 4), ("a5", 64)])
def test_matrices_to_rows(arch, src_nd_stride):
    bench, _ = prepare(arch, np.float32)
    params = asc.FixpipeParamsV220(41, M, 16, 50, asc.QuantModes.F322BF16, 0, 2, src_nd_stride, 300, relu_en=True)
    bench.run(lambda t: asc.fixpipe(t("gm", asc.bfloat16), t("l0c", asc.float32), params))
    for i, r, c in np.ndindex(2, M, 41):
        bench("gm", asc.bfloat16)[i * 300 + r * 50 + c] = max(bench("l0c", np.float32)[i * 1024 + nz(r, c, 1, 16)], 0)
    bench.check()


@pytest.mark.parametrize("arch, dst_stride, width", [("a2", 32, 8), ("a5", 256, 16)])
def test_fractals(arch, dst_stride, width):
    bench, values = prepare(arch, np.float32)
    params = asc.FixpipeParamsV220(N, M, 16, dst_stride, is_channel_split=width == 8)
    bench.run(lambda t: asc.fixpipe(t("gm", asc.float32), t("l0c", asc.float32), params, asc.FixpipeConfig.cfg_nz))
    bench("gm", np.float32)[C // width * 256 + R * width + C % width] = values
    bench.check()


def test_columns_into_ub():
    bench, values = prepare("a5", np.int32)
    params = asc.FixpipeParamsArch3510(N, M, 16, 8, params=asc.Nz2DnParams())
    bench.run(lambda t: asc.fixpipe(t("ub", asc.int32), t("l0c", asc.int32), params, config=asc.CFG_COLUMN_MAJOR))
    bench("ub", np.int32)[C * 8 + R] = values
    bench.check()


def test_bytes_merge_into_strips_of_32_with_a_word_for_each_column():
    bench, values = prepare("a2", np.int32)
    rng = np.random.default_rng(2)
    scales, offsets, signed = rng.uniform(-1, 1, N), rng.integers(-200, 200, N), rng.integers(0, 2, N)
    bench("l1", np.uint64)[1024:][:N] = list(map(quant_word, scales, offsets.tolist(), signed.tolist()))
    params = asc.FixpipeParamsV220(N, M, 16, 16, asc.QuantModes.VREQ8)
    bench.run(
        lambda t: asc.fixpipe(t("l1", asc.int8), t("l0c", asc.int32), t("l1", asc.uint64)[1024:], params, asc.CFG_NZ)
    )
    whole = np.rint(np.clip(values.astype(np.float32) * truncated(scales), -256, 255)) + offsets
    expected = np.clip(whole, -128 * signed, 255 - 128 * signed).astype(int)
    bench("l1")[np.where(C < 32, R * 32 + C, 512 + R * 16 + C - 32)] = expected
    bench.check()


@pytest.mark.parametrize(
    "arch, mode, src, dst, shift",
    [
        ("a2", "DEQF16", asc.int32, asc.float16, 0),
        ("a2", "DEQF16", asc.int32, asc.float16, 3),
        ("a5", "QS322BF16_PRE", asc.int32, asc.bfloat16, 3),
        ("a5", "QF322FP8_PRE", asc.float32, asc.float8_e4m3fn, 0),
        ("a5", "QF322F32_PRE", asc.float32, asc.float32, 0),
    ],
)
def test_one_scale_for_floats(arch, mode, src, dst, shift):
    bench, values = prepare(arch, src, 2e5)
    params = asc.FixpipeParamsV220(N, M, 16, N, asc.QuantModes[mode], quant_word(3e-4, 77, shift=shift))
    bench.run(lambda t: asc.fixpipe(t("gm", dst), t("l0c", src), params))
    if shift and arch == "a2":
        values = np.clip(values >> shift, -(2**15), 2**15 - 1)
    bench("gm", dst)[R * N + C] = values.astype(np.float32) * truncated(3e-4)
    bench.check()


def test_data_copy_reads_the_registers_and_adds_atomically():
    bench, values = prepare("a5", np.float32, 20)
    bench("gm", np.int8)[:1024] = 3

    def calls(t):
        asc.set_fix_pipe_pre_quant_flag(quant_word(0.5))
        asc.set_atomic_add(asc.int8)
        params = asc.DataCopyCO12DstParams(32, M, 8, 16, asc.QuantModes.QF322B8_PRE, relu_pre=1)
        asc.data_copy(t("gm", asc.int8), t("l0c", asc.float32), params)

    bench.run(calls)
    bench("gm", np.int8)[: M * 32] += np.rint(np.maximum(values[:, :32], 0) / 2).astype(np.int8).ravel()
    bench.check()


@pytest.mark.parametrize("saturate, expected", [(False, np.inf), (True, 65504)])
def test_saturating_mode(saturate, expected):
    bench = Bench()
    bench("l0c", np.float32)[:2] = 1e6, -np.inf

    def calls(t):
        asc.set_saturation_flag(saturate)
        asc.fixpipe(
            t("gm", asc.float16), t("l0c", asc.float32), asc.FixpipeParamsV220(2, 1, 16, 2, asc.QuantModes.F322F16)
        )

    bench.run(calls)
    bench("gm", np.float16)[:2] = expected, -expected
    bench.check()
