"""What the copies and the cube refuse, and that the error names the cause and the caller's line."""

import pytest
from cube_bench import Bench, refused

import ascend_jax as asc
from ascend_jax import float16 as f16
from ascend_jax import float32 as f32
from ascend_jax import int8 as i8

AUTO = asc.SetFmatrixMode.FMATRIX_A_AUTO


def copy(params, dst="ub", src="gm", dtype=f16, call=asc.data_copy):
    return lambda t: call(t(dst, dtype), t(src, dtype), params)


def load(params, dst="l0a", dtype=f16):
    return copy(params, dst, "l1", dtype, asc.load_data)


def image(**fields):
    return asc.LoadData3DParamsV2(
        **{"l1_h": 4, "l1_w": 4, "channel_size": 32, "k_extension": 32, "m_extension": 16} | fields
    )


def multiply(c, a, start=0, **fields):
    params = asc.MmadParams(**{"m": 16, "n": 16, "k": 16} | fields)
    return lambda t: asc.mmad(t("l0c", c)[start:], t("l0a", a), t("l0b", a), params)


def drain(dtype, *config, **fields):
    return lambda t: asc.fixpipe(
        t("gm", dtype), t("l0c", f32), asc.FixpipeParamsV220(16, 16, 16, 16, **fields), *config
    )


def tiles(dst="l0a", src="l1", types=(f16, f16), layouts=(None, "NC1HWC0"), mode=AUTO, **fields):
    def calls(t):
        source = asc.ConvTile(t(src, types[1]), layouts[1], 4, 4, 32, **fields)
        asc.timg2col(asc.Tile(t(dst, types[0]), 16, 16, layouts[0]), source, mode=mode)

    return calls


def split_atomic(t):
    asc.set_atomic_add(f32)
    asc.cp_ub2gm(t("gm", i8), t("ub", i8), 6)


REFUSALS = [
    ("a2", "alignment", "data_copy_pad", lambda t: asc.data_copy(t("ub", f32)[1:], t("gm", f32), 8)),
    ("a2", "range", "block_count is 4096", copy(asc.DataCopyParams(4096, 1))),
    ("a2", "range", "count is -16", copy(-16)),
    ("a2", "bounds", "far more", copy(asc.DataCopyParams(4095, 65535))),
    ("a2", "bounds", "of UB", copy(100_000)),
    ("a2", "unsupported", "not 1.5", copy(1.5)),
    ("a2", "unsupported", "does not convert", lambda t: asc.data_copy(t("ub", f32), t("gm", f16), 16)),
    ("a2", "unsupported", "from GM to GM", copy(16, "gm")),
    ("a5", "unsupported", "from L1 to GM", copy(16, "gm", "l1")),
    ("a2", "range", "src_d_value is 70000", copy(asc.Nd2NzParams(1, 2, 16, 0, 70000, 16, 1, 0), "l1")),
    ("a2", "range", "dst_nz_n_stride is 0", copy(asc.Nd2NzParams(1, 2, 16, 0, 16, 16, 0, 0), "l1")),
    ("a2", "unsupported", "on the 950", copy(asc.Dn2NzParams(1, 2, 16, 0, 16, 16, 1, 0), "l1")),
    ("a2", "range", "multiple of 2", copy(asc.DataCopyExtParams(1, 7), "gm", "ub", call=asc.data_copy_pad)),
    ("a2", "unsupported", "without padding", copy(asc.DataCopyExtParams(1, 8), call=asc.data_copy_pad)),
    ("a2", "unsupported", "loop mode", lambda t: asc.set_loop_mode_para(asc.LoopModeParams(), 0)),
    ("a2", "unsupported", "uint8", lambda t: asc.set_atomic_add(asc.uint8)),
    ("a2", "alignment", "splits elements", split_atomic),
    ("a5", "unsupported", "fill L0A", lambda t: asc.init_const_value(t("l0a", f16), asc.InitConstValueParams(1, 1))),
    ("a2", "range", "repeat_times is 256", load(asc.LoadData2DParams(0, 256))),
    ("a2", "unsupported", "16 bits", load(asc.LoadData2DParams(if_transpose=True), dtype=i8)),
    ("a2", "unsupported", "on the 950", load(asc.LoadData2DParamsV2(0, 0, 1, 1))),
    ("a5", "range", "m_step is 1", load(asc.LoadData2DParamsV2(0, 0, 1, 1, if_transpose=True), dtype=i8)),
    (
        "a5",
        "unsupported",
        "to L0A",
        copy(asc.LoadData2dTransposeParams(), "l0a", "l1", call=asc.load_data_with_transpose),
    ),
    ("a2", "unsupported", "transposing", load(image(), "l0b", i8)),
    ("a2", "range", "k_start_pt is 8", load(image(k_start_pt=8))),
    ("a2", "range", "stride_w is 0", load(image(stride_w=0))),
    ("a2", "range", "pad_left is 256", load(image(pad_list=[256, 0, 0, 0]))),
    ("a2", "range", "does not fit", load(image(filter_h=5))),
    ("a2", "range", "outside the 16x32", load(image(m_start_pt=16))),
    ("a2", "unsupported", "mixes", load(image(channel_size=20))),
    ("a2", "unsupported", "LoadData3DParamsV2", lambda t: asc.LoadData3DParamsV1()),
    ("a2", "unsupported", "sparse", lambda t: asc.mmad_with_sparse()),
    ("a5", "unsupported", "on A2", lambda t: asc.set_load_data_boundary(1024)),
    ("a2", "unsupported", "float16 into float16", multiply(f16, f16)),
    ("a2", "unsupported", "float8", multiply(f32, asc.float8_e5m2)),
    ("a5", "unsupported", "int4", multiply(asc.int32, asc.int4)),
    ("a2", "range", "k is 4096", multiply(f32, f16, k=4096)),
    ("a2", "range", "unit_flag", multiply(f32, f16, unit_flag=1)),
    ("a2", "alignment", "1024", multiply(f32, f16, 16)),
    ("a2", "bounds", "L0C", multiply(f32, f16, m=256, n=256)),
    ("a2", "unsupported", "QuantModes.F322F16", drain(f16)),
    ("a2", "unsupported", "on the 950", drain(f16, quant_pre=asc.QuantModes.QF322F16_PRE)),
    ("a2", "unsupported", "on the 950", drain(f32, asc.CFG_COLUMN_MAJOR)),
    ("a2", "unsupported", "channel split", drain(f32, is_channel_split=True)),
    ("a2", "state", "table", drain(i8, quant_pre=asc.QuantModes.VQF322B8_PRE)),
    ("a5", "unsupported", "source in L1", tiles(src="ub")),
    ("a5", "unsupported", "destination in L0A", tiles(dst="l0b")),
    ("a5", "unsupported", "not NCHW", tiles(layouts=(None, "NCHW"))),
    ("a5", "unsupported", "destination in NZ", tiles(layouts=("ZZ", "NC1HWC0"))),
    ("a5", "unsupported", "one type", tiles(types=(f16, asc.int16))),
    ("a5", "unsupported", "not int64", tiles(types=(asc.int64, asc.int64))),
    ("a5", "range", "filter_w is 512", tiles(filter_w=512)),
    ("a5", "state", "FMATRIX", tiles(mode=asc.SetFmatrixMode.FMATRIX_B_MANUAL)),
]


@pytest.mark.parametrize("arch, kind, words, calls", REFUSALS, ids=[row[2] for row in REFUSALS])
def test_refusal(arch, kind, words, calls):
    finding = refused(arch, calls)
    assert (finding.kind, finding.locations[0].file) == (kind, __file__)
    assert words in finding.message


@pytest.mark.parametrize(
    "calls",
    [
        copy(0),
        copy(asc.Nd2NzParams(), "l1"),
        load(asc.LoadData2DParams(0, 0)),
        load(image(m_extension=0)),
        multiply(f32, f16, k=0),
    ],
)
def test_a_size_of_zero_does_nothing(calls):
    bench = Bench()
    bench.run(calls)
    bench.check()
