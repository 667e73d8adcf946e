"""Random legal calls of the copies and the cube. See `harness` for what a step is."""

import ascend_jax as asc

MOVED = [asc.int8, asc.uint8, asc.int16, asc.float16, asc.bfloat16, asc.int32, asc.float32]
WIDE = [dtype for dtype in MOVED if dtype.bitwidth > 8]


def pick(rng, options):
    return options[rng.integers(len(options))]


def between(rng, low, high):
    return int(rng.integers(low, high + 1))


def on_950():
    return asc.current_chip().arch == "a5"


def local(rng, position, dtype, alignment=32, last=2048):
    return asc.LocalTensor(dtype, asc.TPosition[position], alignment * between(rng, 0, last // alignment))


def somewhere(rng, gm, dtype, alignment=4):
    return gm[alignment * between(rng, 0, 2048 // alignment) :].reinterpret_cast(dtype)


def bursts(rng):
    return asc.DataCopyParams(between(rng, 1, 5), between(rng, 1, 8), between(rng, 0, 3), between(rng, 0, 3))


def to_fractals(rng, dtype, struct=asc.Nd2NzParams):
    count, rows, cols, c0 = between(rng, 1, 2), between(rng, 1, 16), between(rng, 1, 24), 32 // dtype.sizeof()
    return struct(count, rows, cols, between(rng, 0, 300), between(rng, 1, 30), 16, 1, 48 * c0)


def copy_blocks(rng, gm):
    dtype = pick(rng, [*MOVED, asc.int4, asc.int64])
    ub, other = local(rng, "VECIN", dtype), local(rng, "VECOUT", dtype)[4096 * 8 // dtype.bitwidth :]
    dst, src = pick(rng, [(ub, somewhere(rng, gm, dtype, 8)), (somewhere(rng, gm, dtype, 8), ub), (other, ub)])
    asc.data_copy(dst, src, pick(rng, [bursts(rng), between(rng, 1, 20) * 256 // dtype.bitwidth]))


def copy_padded_in(rng, gm):
    dtype = pick(rng, MOVED)
    params = asc.DataCopyExtParams(between(rng, 1, 5), between(rng, 1, 40) * dtype.sizeof(), *bursts(rng)[2:])
    pad = asc.DataCopyPadExtParams(dtype, True, between(rng, 0, 3), between(rng, 0, 3), between(rng, 0, 9))
    mode = pick(rng, list(asc.PaddingMode)) if on_950() else asc.PaddingMode.Normal
    looping = on_950() and rng.random() < 0.3
    if looping:
        asc.set_loop_mode_para(asc.LoopModeParams(2, 2, 36, 1536, 200, 3072), asc.DataCopyMVType.OUT_TO_UB)
    asc.data_copy_pad(local(rng, "VECIN", dtype, last=1024), somewhere(rng, gm, dtype), params, pad, mode=mode)
    if looping:
        asc.reset_loop_mode_para(asc.DataCopyMVType.OUT_TO_UB)


def copy_padded_out(rng, gm):
    dtype = pick(rng, MOVED)
    params = asc.DataCopyExtParams(between(rng, 1, 5), between(rng, 1, 40) * dtype.sizeof(), *bursts(rng)[2:])
    asc.data_copy_pad(somewhere(rng, gm, dtype), local(rng, "VECOUT", dtype), params)


def copy_atomically(rng, gm):
    """Integers only: the bytes may be NaN as floats, and the payload of a NaN result is not defined."""
    dtype = pick(rng, [asc.int8, asc.int16, asc.int32])
    pick(rng, [asc.set_atomic_add, asc.set_atomic_max, asc.set_atomic_min])(dtype)
    moved = pick(rng, [dtype, asc.uint8])
    asc.cp_ub2gm(somewhere(rng, gm, moved), local(rng, "VECOUT", moved), 4 * between(rng, 1, 60))
    asc.set_atomic_none()


def copy_fractals_through_ub(rng, gm):
    dtype = pick(rng, [asc.int16, asc.float16])
    asc.data_copy(local(rng, "VECIN", dtype), somewhere(rng, gm, dtype), to_fractals(rng, dtype))
    params = asc.Nz2NdParamsFull(between(rng, 1, 2), between(rng, 1, 16), 32, 2, 16, between(rng, 32, 40), 700)
    asc.data_copy(somewhere(rng, gm, dtype), local(rng, "VECOUT", dtype), params)


def copy_slices(rng, gm):
    dtype = pick(rng, MOVED)
    c0, start, gap = 32 // dtype.sizeof(), between(rng, 0, 9), between(rng, 0, 5)
    dst = [asc.SliceInfo(0, 2 * c0 - 1, 0, 1, 2 * c0), asc.SliceInfo(0, 1, 0, 1, 2)]
    src = [asc.SliceInfo(start, start + 2 * c0 + gap - 1, gap, 1, 90), asc.SliceInfo(1, 3, 1, 1, 4)]
    asc.data_copy(local(rng, "VECIN", dtype), somewhere(rng, gm, dtype), dst, src, 2)


def copy_into_l1(rng, gm):
    dtype = pick(rng, MOVED)
    structs = [asc.Nd2NzParams, asc.Dn2NzParams] if on_950() else [asc.Nd2NzParams]
    params = pick(rng, [bursts(rng), to_fractals(rng, dtype, pick(rng, structs))])
    asc.data_copy(local(rng, "A1", dtype), somewhere(rng, gm, dtype), params)


def fill(rng, gm):
    params = asc.InitConstValueParams(between(rng, 1, 3), between(rng, 1, 2), between(rng, 0, 1), between(rng, -9, 9))
    position = "A1" if on_950() else pick(rng, ["A1", "A2", "B2"])
    asc.init_const_value(local(rng, position, pick(rng, WIDE), 512), params)
    multiply_integers(rng, gm)


def load_fractals(rng, gm):
    dtype, position = pick(rng, [*MOVED, asc.int4]), pick(rng, ["A2", "B2"])
    transpose = dtype.bitwidth == 16 and rng.random() < 0.5
    params = asc.LoadData2DParams(
        between(rng, 0, 2), between(rng, 1, 3), between(rng, 0, 2), 0, between(rng, 0, 1), transpose
    )
    if on_950() and dtype is not asc.int4 and rng.random() < 0.5:
        params = asc.LoadData2DParamsV2(between(rng, 0, 1), between(rng, 0, 1), 2, 2, 3, 4, rng.random() < 0.5)
    asc.load_data(local(rng, position, dtype, 512, 1024), local(rng, "A1", dtype), params)
    multiply_integers(rng, gm)


def load_squares(rng, gm):
    dtype = pick(rng, [*MOVED, asc.int4])
    params = asc.LoadData2dTransposeParams(between(rng, 0, 1), between(rng, 1, 2), between(rng, 0, 1), 0, 1)
    asc.load_data_with_transpose(local(rng, "B2", dtype, 512, 1024), local(rng, "B1", dtype), params)
    multiply_integers(rng, gm)


def load_image(rng, gm):
    dtype, position = pick(rng, WIDE), pick(rng, ["A2", "B2"])
    c0, pads = 32 // dtype.sizeof(), [between(rng, 0, 1) for _ in range(4)]
    taps = [between(rng, 1, 2) for _ in range(6)]  # strides, filter and dilations
    window = between(rng, 1, 2) * c0, between(rng, 1, 32), between(rng, 0, 1) * c0, between(rng, 0, 3)
    transpose = position == "B2" or rng.random() < 0.3
    params = asc.LoadData3DParamsV2(
        pads, between(rng, 5, 8), between(rng, 5, 8), 2 * c0, *window, *taps, transpose, between(rng, 0, 3)
    )
    asc.load_data(local(rng, position, dtype, 512, 1024), local(rng, "A1", dtype), params)
    multiply_integers(rng, gm)


def quant_word(rng):
    return between(rng, 0x3800_0000, 0x3C00_0000) | between(rng, 0, 2**15 - 1) << 32


def multiply_integers(rng, gm):
    """Shows what L0A and L0B hold, whatever their type, in a product that is exact."""
    m, n, k = between(rng, 1, 32), between(rng, 1, 32), 2 * between(rng, 1, 32)
    dtype = asc.int8 if on_950() else pick(rng, [asc.int8, asc.int8, asc.int4])
    c, a, b = local(rng, "CO1", asc.int32, 1024), local(rng, "A2", dtype, 512, 512), local(rng, "B2", dtype, 512, 512)
    bias = [local(rng, "C2", asc.int32, 64, 256)] if dtype is asc.int8 and rng.random() < 0.3 else []
    if bias:
        asc.data_copy(*bias, local(rng, "C1", asc.int32), 32)
    asc.mmad(c, a, b, *bias, asc.MmadParams(m, n, k, cmatrix_init_val=not bias))
    for _ in range(between(rng, 0, 2)):
        asc.mmad(c, a, local(rng, "B2", dtype, 512), asc.MmadParams(m, n, k, cmatrix_init_val=False))
    mode, result = pick(
        rng, [("NoQuant", asc.int32), ("NoQuant", asc.int32), ("DEQF16", asc.float16), ("REQ8", asc.int8)]
    )
    drain(rng, gm, c, result, m, n, quant_pre=asc.QuantModes[mode], deq_scalar=quant_word(rng))


def multiply_floats(rng, gm):
    """Small whole numbers, so that the order of the sum does not matter."""
    dtype, m, n, k = pick(rng, [asc.float16, asc.bfloat16, asc.float32]), *(between(rng, 2, 16) for _ in range(3))
    l1, c = local(rng, "A1", dtype), local(rng, "CO1", asc.float32, 1024)
    a, b = (local(rng, position, dtype, 512) for position in ("A2", "B2"))
    for operand in a, b:
        asc.init_const_value(l1, asc.InitConstValueParams(1, 32, 0, between(rng, -4, 4)))
        asc.init_const_value(
            l1, asc.InitConstValueParams(6, between(rng, 1, 2), between(rng, 1, 3), between(rng, -4, 4))
        )
        asc.load_data(operand, l1, asc.LoadData2DParams(0, 2, 1))
    for first in True, False:
        asc.mmad(c, a, b, asc.MmadParams(m, n, k, cmatrix_init_val=first))
    mode, result = pick(
        rng,
        [("NoQuant", asc.float32), ("F322F16", asc.float16), ("F322BF16", asc.bfloat16), ("VQF322B8_PRE", asc.uint8)],
    )
    table = local(rng, "C1", asc.uint64)
    asc.init_const_value(table.reinterpret_cast(asc.int32), asc.InitConstValueParams(1, 4, 0, 0x3F00_4020))
    drain(rng, gm, c, result, m, n, table, quant_pre=asc.QuantModes[mode])


def drain(rng, gm, c, dtype, m, n, *table, **fields):
    by_rows = rng.random() < 0.6
    pitch = n + between(rng, 0, 3) if by_rows else 2048 // (dtype.sizeof() if on_950() else 32)
    params = asc.FixpipeParamsV220(n, m, -(-m // 16) * 16, pitch, relu_en=rng.random() < 0.3, **fields)
    dst = somewhere(rng, gm, dtype, 32) if by_rows or rng.random() < 0.5 else local(rng, "A1", dtype)
    asc.fixpipe(dst, c, *table, params, asc.CFG_ROW_MAJOR if by_rows else asc.CFG_NZ)


VECTOR_CORE_STEPS = [
    copy_blocks,
    copy_padded_in,
    copy_padded_out,
    copy_atomically,
    copy_fractals_through_ub,
    copy_slices,
]
CUBE_CORE_STEPS = [copy_into_l1, fill, load_fractals, load_squares, load_image, multiply_integers, multiply_floats]
