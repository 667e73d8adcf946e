import numpy as np
import pytest
from cube_bench import Bench, cd, nibbles, nz, zz

import ascend_jax as asc


def elements(bench, name, dtype):
    return nibbles(bench(name)) if dtype is asc.int4 else bench(name, dtype)


def store(bench, name, dtype, values):
    bench(name)[:] = values[::2] | values[1::2] << 4 if dtype is asc.int4 else values.view(np.uint8)


@pytest.mark.parametrize(
    "arch, dst, src, transpose, step",
    [("a2", "l0a", "l1", True, 3), ("a2", "l1", "gm", False, -3), ("a5", "l0b", "l1", True, 3)],
)
def test_fractal_by_fractal(arch, dst, src, transpose, step):
    bench, start = Bench(arch), 7 if arch == "a2" else 0
    params = asc.LoadData2DParams(start, 3, 3, 0, int(arch == "a2"), transpose, int(step < 0))
    bench.run(lambda t: asc.load_data(t(dst, asc.int16), t(src, asc.int16), params))
    target, source = (bench(name, np.int16).reshape(-1, 16, 16) for name in (dst, src))
    for i in range(3):
        fractal = source[start + i * step]
        target[i * (params.dst_gap + 1)] = fractal.T if transpose else fractal
    bench.check()


@pytest.mark.parametrize("dtype, transpose", [(asc.int8, False), (asc.int8, True), (asc.int32, True), (asc.int4, True)])
def test_window(dtype, transpose):
    bench, c0 = Bench("a5"), 256 // dtype.bitwidth
    bench.run(
        lambda t: asc.load_data(t("l0a", dtype), t("l1", dtype), asc.LoadData2DParamsV2(1, 2, 4, 2, 6, 9, transpose))
    )
    r, c = np.indices((64, 2 * c0))
    target = elements(bench, "l0a", dtype)
    target[nz(c, r, 9, c0) if transpose else nz(r, c, 9, c0)] = elements(bench, "l1", dtype)[
        nz(16 + r, 2 * c0 + c, 6, c0)
    ]
    store(bench, "l0a", dtype, target)
    bench.check()


@pytest.mark.parametrize(
    "dtype, count, src_gap", [(asc.int4, 4, 0), (asc.int8, 2, 0), (asc.int32, 2, 0), (asc.int8, 2, 3)]
)
def test_squares(dtype, count, src_gap):
    bench, c0 = Bench("a5" if src_gap else "a2"), 256 // dtype.bitwidth
    params = asc.LoadData2dTransposeParams(1, 2, 3, 0, 2)
    if src_gap:
        params = asc.LoadData2dTransposeParamsV2(count, 2, 3 * count, 0, 2, src_gap)
    bench.run(lambda t: asc.load_data_with_transpose(t("l0b", dtype), t("l1", dtype), params))
    target, source = (elements(bench, name, dtype).reshape(-1, 16, c0) for name in ("l0b", "l1"))
    axis = int(dtype is asc.int32)
    for i in range(2):
        square = np.concatenate(source[(1 + 3 * i) * count :: src_gap + 1][:count], axis)
        target[i::3][:count] = np.split(square.T, count, axis)
    store(bench, "l0b", dtype, target.ravel())
    bench.check()


def unfolded(image, pad_value, filter, stride, dilation, pad):
    """The img2col matrix of [C1, H, W, C0]."""
    padded = np.pad(image, ((0, 0), pad[2:], pad[:2], (0, 0)), constant_values=pad_value)
    reach = [d * (f - 1) + 1 for f, d in zip(filter, dilation)]
    patches = np.lib.stride_tricks.sliding_window_view(padded, reach, (1, 2))
    patches = patches[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]
    return patches.transpose(1, 2, 0, 4, 5, 3).reshape(patches.shape[1] * patches.shape[2], -1)


def place(bench, name, dtype, window, transpose=False, dst_stride=0, first=0):
    c0, matrix = 256 // dtype.bitwidth, window.T if transpose or name == "l0b" else window
    r, c = np.indices(matrix.shape)
    if bench.state.chip.arch == "a5":
        offsets = nz(r, c, dst_stride, c0) + first * 16 * c0
    elif name == "l0b":
        offsets = nz(r, c, cd(len(matrix), 16), c0)
    else:
        offsets = zz(r, c, cd(len(window), 16) * 16 // c0 if transpose else cd(window.shape[1], c0), c0)
    target = elements(bench, name, dtype)
    target[offsets] = matrix
    store(bench, name, dtype, target)


@pytest.mark.parametrize(
    "arch, dst, dtype, transpose",
    [
        ("a2", "l0a", asc.int4, False),
        ("a2", "l0a", asc.int32, True),
        ("a2", "l0b", asc.int16, False),
        ("a5", "l0a", asc.int32, False),
        ("a5", "l0b", asc.int8, True),
    ],
)
def test_image_window(arch, dst, dtype, transpose):
    bench, c0 = Bench(arch), 256 // dtype.bitwidth
    params = asc.LoadData3DParamsV2([2, 0, 1, 3], 9, 7, 2 * c0, 4 * c0, 32, c0, 16, 1, 2, 2, 3, 2, 1, transpose, 5)
    bench.run(lambda t: asc.load_data(t(dst, dtype), t("l1", dtype), params))
    image = elements(bench, "l1", dtype)[: 126 * c0].reshape(2, 9, 7, c0)
    window = unfolded(image, 5, (3, 2), (2, 1), (1, 2), (2, 0, 1, 3))[16:48, c0 : 5 * c0]
    assert len(window) == 26  # the matrix ends inside the window
    place(bench, dst, dtype, window, transpose, cd(4 * c0 if transpose else 32, 16))
    bench.check()


def test_an_image_of_four_channels():
    bench, params = Bench(), asc.LoadData3DParamsV2([1] * 4, 4, 8, 4, 36, 32, filter_w=3, filter_h=3)
    bench.run(lambda t: asc.load_data(t("l0a", asc.int16), t("l1", asc.int16), params))
    image = bench("l1", np.int16)[:128].reshape(1, 4, 8, 4)
    place(bench, "l0a", asc.int16, unfolded(image, 0, (3, 3), (1, 1), (1, 1), (1, 1, 1, 1)))
    bench.check()


def test_addresses_wrap_at_the_boundary():
    bench = Bench()

    def calls(t):
        asc.set_load_data_boundary(1024)
        asc.set_fmatrix(4, 4, [1, 0, 0, 0], asc.FmatrixMode.FMATRIX_RIGHT)
        asc.set_load_data_padding_value(-3)
        params = asc.LoadData3DParamsV2Pro(
            16, f_matrix_ctrl=True, ext_config=16 << 16 | 32, filter_config=0x010101020101
        )
        asc.load_data(t("l0a", asc.int16), t("l1", asc.int16)[384:], params)

    bench.run(calls)
    image = np.roll(bench("l1", np.int16)[:512], -384)[:256].reshape(1, 4, 4, 16)
    place(bench, "l0a", asc.int16, unfolded(image, -3, (1, 2), (1, 1), (1, 1), (1, 0, 0, 0)))
    bench.check()


def test_a_load_reads_only_the_pixels_of_its_window():
    @asc.jit
    def kernel():
        params = asc.LoadData3DParamsV2([0] * 4, 4, 17, 32, 32, 16, 0, 16, filter_w=2, filter_h=2)
        l0a, l1 = (asc.LocalTensor(asc.float16, asc.TPosition[name]) for name in ("A2", "A1"))
        asc.load_data(l0a, l1, params)

    (op,) = (instruction.op for instruction in kernel[1].trace().cores[0].instructions)
    np.testing.assert_array_equal(op.reads[0].runs, [[17 * 32], [34 * 32]])


def conv_tile(t, dtype, **fields):
    return asc.ConvTile(
        t("l1", dtype), fmap_h=6, fmap_w=8, channel_size=32 // dtype.sizeof(), filter_h=2, filter_w=2, **fields
    )


@pytest.mark.parametrize(
    "name", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "float16", "bfloat16", "float32"]
)
def test_timg2col_takes_nine_types(name):
    bench, dtype = Bench("a5"), asc.DataType(name)
    c0, bits = 32 // dtype.sizeof(), asc.DataType(f"uint{dtype.bitwidth}")

    def calls(t):
        src = conv_tile(t, dtype, pad_list=(1, 0, 0, 1), pad_value=101, dst_stride=3, dst_m_position=1)
        asc.timg2col(asc.Tile(t("l0a", dtype), 21, 2 * c0 - 3), src, 5, c0, asc.SetFmatrixMode.FMATRIX_B_AUTO)

    bench.run(calls)
    image, pad = bench("l1", bits)[: 48 * c0].reshape(1, 6, 8, c0), np.array(101, dtype).view(bits)
    window = unfolded(image, pad, (2, 2), (1, 1), (1, 1), (1, 0, 0, 1))[5:26, c0 : 3 * c0]
    place(bench, "l0a", bits, window, dst_stride=3, first=1)
    bench.check()
    assert bench.state.registers.fmatrix == (0, 0x0100_0001_0006_0008)


@pytest.mark.parametrize("arch, stale_pad", [("a2", 2), ("a5", 1)])
def test_a_manual_load_uses_its_own_set_however_stale(arch, stale_pad):
    bench, mode = Bench(arch), asc.SetFmatrixMode

    def calls(t):
        first = conv_tile(t, asc.int16, pad_list=(1, 0, 0, 0), pad_value=1, dst_stride=1)
        for write in asc.set_img2col_fmatrix, asc.set_img2col_rpt, asc.set_img2col_padding:
            write(first, mode.FMATRIX_A_MANUAL)
            write(conv_tile(t, asc.int16, pad_value=2), mode.FMATRIX_B_MANUAL)
        asc.timg2col(asc.Tile(t("l0a", asc.int16), 16, 64), conv_tile(t, asc.int16, pad_value=3))

    bench.run(calls)
    image = bench("l1", np.int16)[:768].reshape(1, 6, 8, 16)
    place(bench, "l0a", asc.int16, unfolded(image, stale_pad, (2, 2), (1, 1), (1, 1), (1, 0, 0, 0))[:16], dst_stride=1)
    bench.check()


@pytest.mark.parametrize("repeat_mode", [0, 1])
def test_repeats_and_a_filter_above_255(repeat_mode):
    bench, repeats = Bench(), {"repeat_time": 2, "repeat_stride": 2, "repeat_mode": repeat_mode}

    def calls(t):
        src = asc.ConvTile(t("l1", asc.int16), "NDC1HWC0", 1, 310, 16, filter_w=260, **repeats)
        asc.timg2col(asc.Tile(t("l0a", asc.int16), 16, 16), src, 0, 4096, asc.SetFmatrixMode.FMATRIX_A_AUTO)

    bench.run(calls)
    matrix = unfolded(bench("l1", np.int16)[:4960].reshape(1, 1, 310, 16), 0, (1, 260), (1, 1), (1, 1), (0, 0, 0, 0))
    picked = np.r_[:16, 32:48]
    place(bench, "l0a", asc.int16, matrix[:16, 4096 + picked] if repeat_mode else matrix[picked, 4096:4112])
    bench.check()
