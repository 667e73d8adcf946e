"""Random legal calls of each family of the vector unit, for `harness`.

A call's tensors lie in different quarters of the first 8 KiB of UB, so that they never overlap by accident.
"""

import ascend_jax as asc
from ascend_jax.isa.vector.casts import MODES

QUARTER = 2048
FLOATS = [asc.float16, asc.float32]
NUMBERS = [*FLOATS, asc.int16, asc.int32]


def pick(rng, options):
    return options[rng.integers(len(options))]


def number(rng, low, high):
    return int(rng.integers(low, high + 1))


def tensors(rng, *dtypes, alignment=32):
    """Each has at least 1792 bytes."""
    starts = [QUARTER * int(quarter) + number(rng, 0, 256 // alignment) * alignment for quarter in rng.permutation(4)]
    return [
        asc.LocalTensor(dtype, asc.TPosition.VECCALC, start, (QUARTER - 256) * 8 // dtype.bitwidth)
        for dtype, start in zip(dtypes, starts)
    ]


def lanes_of(*dtypes):
    return 2048 // max(dtype.bitwidth for dtype in dtypes)


def mask(rng, lanes):
    if rng.random() < 0.6:
        return number(rng, 1, lanes)
    bits = int.from_bytes(rng.bytes(lanes // 8)) | 1
    return [bits % 2**64, bits >> 64]


def strides(rng, sources):
    """Block strides, then repeat strides. Three repeats fit, and the destination's do not collide."""
    blocks = [number(rng, 1, 2), *(number(rng, 0, 2) for _ in range(sources))]
    return *blocks, number(rng, 8 * blocks[0], 18), *(number(rng, 0, 18) for _ in range(sources))


def in_any_form(rng, call, lanes, *params):
    form = rng.integers(4)
    if form == 0:
        call(number(rng, 1, 3 * lanes))
    elif form == 1:
        asc.set_mask_count()
        call(number(rng, 1, 3 * lanes), 1, *params)
        asc.set_mask_norm()
    else:
        call(mask(rng, lanes), number(rng, 1, 3), *params)
    asc.reset_mask()


def unary(rng, gm):
    call, dtype = pick(rng, [asc.abs, asc.relu, asc.sqrt, asc.reciprocal]), pick(rng, FLOATS)
    dst, src = tensors(rng, dtype, dtype)
    in_any_form(rng, lambda *form: call(dst, src, *form), lanes_of(dtype), asc.UnaryRepeatParams(*strides(rng, 1)))


def binary(rng, gm):
    dtype = pick(rng, NUMBERS)
    floats_only = [asc.div, asc.fused_mul_add, asc.mul_add_dst, asc.sub_relu] * dtype.is_float()
    call, operands = pick(rng, [asc.add, asc.sub, asc.mul, asc.max, asc.min, *floats_only]), tensors(rng, *[dtype] * 3)
    asc.set_saturation_flag(bool(rng.integers(2)))
    in_any_form(rng, lambda *form: call(*operands, *form), lanes_of(dtype), asc.BinaryRepeatParams(*strides(rng, 2)))
    asc.set_saturation_flag(False)


def with_scalar(rng, gm):
    dtype = pick(rng, NUMBERS)
    others = [asc.axpy, asc.leaky_relu] if dtype.is_float() else [asc.shift_left, asc.shift_right]
    call, (dst, src) = pick(rng, [asc.adds, asc.muls, asc.maxs, *others]), tensors(rng, dtype, dtype)
    scalar = src.get_value(number(rng, 0, 99)) if dtype.is_float() and rng.random() < 0.5 else number(rng, 0, 9)
    params = asc.UnaryRepeatParams(*strides(rng, 1))
    in_any_form(rng, lambda *form: call(dst, src, scalar, *form), lanes_of(dtype), params)


def accumulate(rng, gm):
    dtype = pick(rng, [*FLOATS, asc.int32])
    total, src = tensors(rng, dtype, dtype)
    params = asc.BinaryRepeatParams(1, 1, 1, 0, number(rng, 1, 8), 0)
    pick(rng, [asc.add, asc.sub, asc.max])(total, src, total, mask(rng, lanes_of(dtype)), number(rng, 2, 6), params)
    asc.reset_mask()


def cast(rng, gm):
    (source, target), modes = pick(rng, list(MODES["a2"].items()))
    (dst, src), mode = tensors(rng, target, source), asc.RoundMode[f"CAST_{pick(rng, modes)}"]
    asc.set_deq_scale(0.125)
    if asc.int4 in (source, target):
        asc.cast(dst, src, mode, 2 * number(rng, 1, 150))
    else:
        params = asc.UnaryRepeatParams(*strides(rng, 1))
        in_any_form(rng, lambda *form: asc.cast(dst, src, mode, *form), lanes_of(source, target), params)


def quantise(rng, gm):
    dst, src = tensors(rng, asc.int8, asc.int16)
    asc.set_deq_scale(float(rng.uniform(0.001, 0.01)), number(rng, -9, 9), True)
    asc.cast_deq(dst, src, number(rng, 1, 300), is_vec_deq=False, half_block=bool(rng.integers(2)))


def fill(rng, gm):
    dtype = pick(rng, NUMBERS)
    (dst,), call, value = tensors(rng, dtype), pick(rng, [asc.duplicate, asc.create_vec_index]), number(rng, -9, 9)
    in_any_form(rng, lambda *form: call(dst, value, *form), lanes_of(dtype), *strides(rng, 0))


def move(rng, gm):
    dtype = pick(rng, [*NUMBERS, asc.bfloat16])
    dst, src = tensors(rng, dtype, dtype)
    if rng.random() < 0.5:
        asc.brcb(dst, src, number(rng, 1, 3), asc.BrcbRepeatParams(*strides(rng, 0)))
    else:
        asc.copy(dst, src, mask(rng, lanes_of(dtype)), number(rng, 1, 3), asc.CopyRepeatParams(*strides(rng, 1)))
        asc.reset_mask()


def transpose(rng, gm):
    dtype = pick(rng, [asc.int8, asc.float16, asc.float32])
    (dst, src), size = tensors(rng, dtype, dtype), 32 // dtype.sizeof()
    if dtype is asc.float16 and rng.random() < 0.5:
        return asc.transpose(pick(rng, [dst, src]), src)
    lists = ([tensor[size * int(block) :] for block in rng.permutation(16)] for tensor in (dst, src))
    asc.trans_data_to_5hd(
        *lists, asc.TransDataTo5HDParams(*map(bool, rng.integers(0, 2, 2)), 2, 16, number(rng, 0, 16))
    )


def compare_and_select(rng, gm):
    dtype = pick(rng, FLOATS)
    dst, a, b, bits = tensors(rng, dtype, dtype, dtype, asc.uint8)
    asc.compare(bits, a, b, pick(rng, list(asc.CMPMODE)), 3 * lanes_of(dtype))
    mode = pick(rng, list(asc.SelMode))
    other = 0.5 if mode == asc.SelMode.VSEL_TENSOR_SCALAR_MODE else b
    params = asc.BinaryRepeatParams(*strides(rng, 2))
    in_any_form(rng, lambda *form: asc.select(dst, bits, a, other, mode, *form), lanes_of(dtype), params)


def gather(rng, gm):
    dtype = pick(rng, NUMBERS)
    (dst, src, offsets), count = tensors(rng, dtype, dtype, asc.int32), number(rng, 1, 200)
    asc.shift_right(*[offsets.reinterpret_cast(asc.uint32)] * 2, 24, count)
    asc.muls(offsets, offsets, dtype.sizeof(), count)
    asc.gather(dst, src, offsets.reinterpret_cast(asc.uint32), 32, count)


def gather_mask(rng, gm):
    dtype = pick(rng, NUMBERS)
    dst, src, bits = tensors(rng, dtype, dtype, asc.DataType(f"uint{dtype.bitwidth}"))
    params = asc.GatherMaskParams(number(rng, 1, 2), number(rng, 1, 3), number(rng, 0, 12), number(rng, 0, 2))
    asc.gather_mask(dst, src, pick(rng, [bits, number(rng, 1, 7)]), bool(rng.integers(2)), number(rng, 1, 90), params)
    asc.reset_mask()


def reduce_parts(rng, gm):
    dtype = pick(rng, FLOATS)
    (dst, src), lanes, repeats = tensors(rng, dtype, dtype), mask(rng, lanes_of(dtype)), number(rng, 1, 3)
    steps = number(rng, 1, 3), number(rng, 0, 2), number(rng, 0, 18)
    call = pick(rng, [asc.pair_reduce_sum, asc.block_reduce_sum, asc.block_reduce_max, asc.whole_reduce_sum, None])
    if call is None:
        asc.whole_reduce_min(dst, src, lanes, repeats, *steps, pick(rng, list(asc.ReduceOrder)))
    else:
        call(dst, src, *((lanes, repeats) if call is asc.whole_reduce_sum else (repeats, lanes)), *steps)
    asc.reset_mask()


def reduce_all(rng, gm):
    dtype = pick(rng, FLOATS)
    operands, options = tensors(rng, *[dtype] * 3), pick(rng, [{}, {"cal_index": True}])
    call = pick(rng, [asc.reduce_max, asc.reduce_min] + [asc.reduce_sum] * (not options))
    in_any_form(rng, lambda *form: call(*operands, *form, **options), lanes_of(dtype), number(rng, 1, 18))


def sort(rng, gm):
    dtype = pick(rng, FLOATS)
    runs, scores, indices, merged = tensors(rng, dtype, dtype, asc.uint32, dtype, alignment=256)
    asc.sort32(runs, scores, indices, 4)
    lists = asc.MrgSortSrcList(dtype, *(runs[asc.get_sort_offset(32 * way, dtype) :] for way in range(4)))
    lengths = [number(rng, 1, 32) for _ in range(4)]
    asc.mrg_sort(merged, lists, asc.MrgSort4Info(lengths, bool(rng.integers(2)), pick(rng, [3, 7, 15])))


STEPS = [
    unary,
    binary,
    with_scalar,
    accumulate,
    cast,
    quantise,
    fill,
    move,
    transpose,
    compare_and_select,
    gather,
    gather_mask,
    reduce_parts,
    reduce_all,
    sort,
]
