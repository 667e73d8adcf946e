"""For each instruction family: a kernel that applies it tile by tile, and the same maths on [tile, element] arrays."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from user_kernels import E, P, fence, load, my_share, store, tensors, ub

import ascend_jax as asc

SIDE = 64
TILE = SIDE * SIDE
REPEATS = TILE // 64  # of float32
BLOCKS = 8
R, Q = asc.RoundMode, asc.QuantModes


class Family(NamedTuple):
    emulated: Callable
    plain: Callable
    inputs: tuple[Callable, ...]  # (rng, shape) -> array
    tolerance: float = 0.0


def normal(dtype):
    return lambda rng, shape: rng.standard_normal(shape).astype(dtype)


def integers(dtype, low, high, step=1):
    return lambda rng, shape: (rng.integers(low, high, shape) * step).astype(dtype)


F32, F16 = normal(np.float32), normal(np.float16)
WHOLE_F16, WHOLE_I8 = integers(np.float16, -4, 5), integers(np.int8, -4, 5)


def launcher(tile_work, plain):
    """`tile_work(y, count, a, b)` writes the `count` results of one tile. With one input, `b` is `a` again."""

    @asc.jit
    def kernel(a, b, y, tiles: int, count: int):
        ga, gb, gy = tensors(a, b, y)
        for tile in my_share(tiles):
            tile_work(gy[tile * count :], count, ga[tile * TILE :], gb[tile * TILE :])

    def emulated(*arrays):
        like, tiles = jax.eval_shape(plain, *arrays), len(arrays[0])
        return kernel[BLOCKS](arrays[0], arrays[-1], jnp.zeros(like.shape, like.dtype), tiles, like.size // tiles).y

    return emulated


def vector(body, plain, *inputs, tolerance=0.0):
    """`body(result, *sources)` works in UB, where slots 3 and 4 are scratch."""

    def tile_work(y, count, *far):
        sources = [ub(1 + slot, tensor.dtype) for slot, tensor in enumerate(far[: len(inputs)])]
        for local, tensor in zip(sources, far):
            load(local, tensor, TILE)
        fence(E.MTE2_V)
        body(ub(0, y.dtype), *sources)
        store(y, ub(0, y.dtype), count)

    return Family(launcher(tile_work, plain), plain, inputs, tolerance)


def movement(body, plain, *inputs):
    """`body(y, source)` takes a tile from GM to GM."""

    def tile_work(y, count, a, b):
        body(y, a)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    return Family(launcher(tile_work, plain), plain, inputs)


def straight(l0, l1):
    asc.load_data(l0, l1, asc.LoadData2DParams(repeat_times=TILE * l1.dtype.sizeof() // 512, src_stride=1))


def transposed(l0, l1):
    for row in range(4):
        asc.load_data_with_transpose(l0[row * 1024 :], l1, asc.LoadData2dTransposeParams(row, 4, 4))


def cube(plain, inputs, load_b=straight, pad=0, **fields):
    """A product of two square tiles. The left one is loaded as an 8 x 8 image, below `pad` rows of zeros."""

    def tile_work(y, count, a, b):
        places = (P.A1, 0), (P.B1, 16384), (P.A2, 0), (P.B2, 0)
        a1, b1, a2, b2 = (asc.LocalTensor(a.dtype, position, address, TILE) for position, address in places)
        c = asc.LocalTensor(asc.int32 if a.dtype.is_int() else asc.float32, P.CO1, 0, TILE)
        for l1, far in (a1, a), (b1, b):
            asc.data_copy(l1, far, asc.Nd2NzParams(1, SIDE, SIDE, 0, SIDE, SIDE, 1, 0))
        fence(E.MTE2_MTE1)
        asc.load_data(a2, a1, asc.LoadData3DParamsV2((0, 0, pad, 0), 8, 8, SIDE, SIDE, SIDE))
        load_b(b2, b1)
        fence(E.MTE1_M)
        asc.mmad(c, a2, b2, asc.MmadParams(m=SIDE, n=SIDE, k=SIDE))
        fence(E.M_FIX)
        asc.fixpipe(y, c, asc.FixpipeParamsV220(SIDE, SIDE, SIDE, SIDE, **fields))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    return Family(launcher(tile_work, plain), plain, (inputs, inputs))


def groups(x, *shape):
    return x.reshape(len(x), -1, *shape)


def product(a, b, form="tmk,tnk->tmn"):
    wide = jnp.int32 if a.dtype == jnp.int8 else jnp.float32
    return jnp.einsum(form, groups(a, SIDE), groups(b, SIDE), preferred_element_type=wide)


def one_image_row_down(a):
    return jnp.pad(a[:, : -8 * SIDE], ((0, 0), (8 * SIDE, 0)))


def scale_word(scale):
    return int(np.float32(scale).view(np.uint32)) | 1 << 46


def compare_and_select(y, a, b):
    asc.compare(ub(3, asc.uint8), a, b, asc.CMPMODE.LT, TILE)
    asc.select(y, ub(3, asc.uint8), a, b, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, TILE)


def multiply_add(y, a, b):
    asc.muls(y, a, 0.5, TILE)
    asc.mul_add_dst(y, a, b, TILE)


def compress(y, a, bits):
    asc.duplicate(y, 0.0, TILE)
    asc.gather_mask(y, a, bits, False, 0, asc.GatherMaskParams(1, REPEATS, 8, 1))


def plain_compress(a, words):
    bits = (groups(words, 8)[:, :REPEATS, :2, None] >> jnp.arange(32, dtype=jnp.uint32) & 1).reshape(a.shape)
    places = jnp.where(bits == 1, jnp.cumsum(bits, -1) - 1, TILE)
    return jax.vmap(lambda row, at: jnp.zeros_like(row).at[at].set(row, mode="drop"))(a, places)


def transpose_tiles(y, a):
    for start in range(0, TILE, 256):
        asc.transpose(y[start:], a[start:])


def to_5hd(y, a):
    blocks = [[tensor[row * pitch :] for row in range(16)] for tensor, pitch in ((y, 16), (a, 256))]
    asc.trans_data_to_5hd(*blocks, asc.TransDataTo5HDParams(False, False, 16, 16, 1))


def sorter(whole):
    """Leaves the indices of the sorted records."""

    def body(y, a):
        records, indices = ub(3), ub(2, asc.int32)
        asc.create_vec_index(indices, 0, TILE)
        asc.sort(records, a, indices.reinterpret_cast(asc.uint32), ub(4), TILE // 32, whole)
        asc.gather_mask(y, records.reinterpret_cast(asc.int32), 2, False, 0, asc.GatherMaskParams(1, 2 * REPEATS, 8, 0))

    return body


def plain_order(a, run):
    return jnp.argsort(-groups(a, run), stable=True) + jnp.arange(0, TILE, run)[:, None]


def padded_rows(y, a):
    asc.data_copy_pad(ub(0), a, asc.DataCopyExtParams(64, 244, 12, 0), asc.DataCopyPadExtParams(a.dtype, True, 1, 2, 0))
    fence(E.MTE2_MTE3)
    asc.data_copy(y, ub(0), TILE)


def to_fractals(y, a):
    asc.data_copy(ub(0, a.dtype), a, asc.Nd2NzParams(1, SIDE, SIDE, 0, SIDE, SIDE, 1, 0))
    fence(E.MTE2_MTE3)
    asc.data_copy(y, ub(0, a.dtype), TILE)


def add_halves(y, a):
    load(ub(0), a, TILE)
    fence(E.MTE2_MTE3)
    asc.set_atomic_add(asc.float32)
    for start in 0, TILE // 2:
        asc.data_copy(y, ub(0)[start:], TILE // 2)
    asc.set_atomic_none()


FAMILIES = {
    "add, float32": vector(lambda y, a, b: asc.add(y, a, b, TILE), jnp.add, F32, F32),
    "mul, float16": vector(lambda y, a, b: asc.mul(y, a, b, TILE), jnp.multiply, F16, F16),
    "max": vector(lambda y, a, b: asc.max(y, a, b, TILE), jnp.maximum, F32, F32),
    "div": vector(lambda y, a, b: asc.div(y, a, b, TILE), jnp.divide, F32, F32, tolerance=1e-6),
    "exp": vector(lambda y, a: asc.exp(y, a, TILE), jnp.exp, F32, tolerance=1e-6),
    "ln": vector(lambda y, a: asc.ln(y, a, TILE), jnp.log, integers(np.float32, 1, 9999), tolerance=1e-6),
    "multiply-add": vector(multiply_add, lambda a, b: a * 0.5 + a * b, F32, F32, tolerance=1e-6),
    "shift": vector(lambda y, a: asc.shift_right(y, a, 3, TILE), lambda a: a >> 3, integers(np.int32, -999, 999)),
    "cast to float16": vector(lambda y, a: asc.cast(y, a, R.CAST_RINT, TILE), jnp.float16, F32),
    "cast to bfloat16": vector(lambda y, a: asc.cast(y, a, R.CAST_RINT, TILE), jnp.bfloat16, F32),
    "cast to int32, floor": vector(
        lambda y, a: asc.cast(y, a, R.CAST_FLOOR, TILE), lambda a: jnp.int32(jnp.floor(a)), F32
    ),
    "cast to int8": vector(lambda y, a: asc.cast(y, a, R.CAST_RINT, TILE), lambda a: jnp.int8(jnp.rint(a)), F16),
    "compare": vector(
        lambda y, a, b: asc.compare(y, a, b, asc.CMPMODE.LT, TILE),
        lambda a, b: jnp.packbits(a < b, -1, bitorder="little"),
        F32,
        F32,
    ),
    "compare and select": vector(compare_and_select, lambda a, b: jnp.where(a < b, a, b), F32, F32),
    "duplicate": vector(
        lambda y, a: asc.duplicate(y, a.get_value(0), TILE), lambda a: jnp.broadcast_to(a[:, :1], a.shape), F32
    ),
    "brcb": vector(
        lambda y, a: asc.brcb(y, a, REPEATS, asc.BrcbRepeatParams(1, 8)), lambda a: a[:, : TILE // 8].repeat(8, 1), F32
    ),
    "gather": vector(
        lambda y, a, at: asc.gather(y, a, at, 0, TILE),
        lambda a, at: jnp.take_along_axis(a, at // 4, 1),
        F32,
        integers(np.uint32, 0, TILE, 4),
    ),
    "gatherb": vector(
        lambda y, a, at: asc.gatherb(y, a, at, REPEATS, asc.GatherRepeatParams(1, 8)),
        lambda a, at: jnp.take_along_axis(groups(a, 8), at[:, : TILE // 8, None] // 32, 1),
        integers(np.uint32, 0, 999),
        integers(np.uint32, 0, TILE // 8, 32),
    ),
    "gather_mask, pattern": vector(
        lambda y, a: asc.gather_mask(y, a, 1, False, 0, asc.GatherMaskParams(1, REPEATS, 8, 0)),
        lambda a: a[:, ::2],
        F32,
    ),
    "gather_mask, bits": vector(compress, plain_compress, F32, integers(np.uint32, 0, 2**32)),
    "transpose": vector(transpose_tiles, lambda a: groups(a, 16, 16).mT, F16),
    "trans_data_to_5hd": vector(to_5hd, lambda a: groups(a, 256).mT, F16),
    "sort32": vector(sorter(False), lambda a: plain_order(a, 32), F32),
    "sort32 and mrg_sort": vector(sorter(True), lambda a: plain_order(a, TILE), F32),
    "block_reduce_max": vector(
        lambda y, a: asc.block_reduce_max(y, a, REPEATS, 64, 1, 1, 8), lambda a: groups(a, 8).max(-1), F32
    ),
    "whole_reduce_sum": vector(
        lambda y, a: asc.whole_reduce_sum(y, a, 64, REPEATS, 1, 1, 8),
        lambda a: groups(a, 64).sum(-1),
        F32,
        tolerance=1e-6,
    ),
    "whole_reduce_max, index": vector(
        lambda y, a: asc.whole_reduce_max(ub(0), a, 64, REPEATS, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_INDEX),
        lambda a: groups(a, 64).argmax(-1),
        F32,
    ),
    "reduce_sum": vector(lambda y, a: asc.reduce_sum(y, a, ub(3), TILE), lambda a: a.sum(-1), F32, tolerance=1e-5),
    "reduce_max": vector(lambda y, a: asc.reduce_max(y, a, ub(3), TILE), lambda a: a.max(-1), F32),
    "data_copy_pad": movement(padded_rows, lambda a: jnp.pad(groups(a, 64)[..., :61], ((0, 0), (0, 0), (1, 2))), F32),
    "data_copy, ND to NZ": movement(to_fractals, lambda a: groups(a, 4, 16).swapaxes(1, 2), F16),
    "data_copy, atomic": movement(add_halves, lambda a: a[:, : TILE // 2] + a[:, TILE // 2 :], F32),
    "mmad, float16": cube(product, WHOLE_F16),
    "mmad, int8": cube(product, WHOLE_I8),
    "load_data_with_transpose": cube(lambda a, b: product(a, b, "tmk,tkn->tmn"), WHOLE_F16, transposed),
    "load_data 3D, padded": cube(lambda a, b: product(one_image_row_down(a), b), WHOLE_F16, pad=1),
    "fixpipe, relu to float16": cube(
        lambda a, b: jnp.float16(jax.nn.relu(product(a, b))), WHOLE_F16, quant_pre=Q.F322F16, relu_en=True
    ),
    "fixpipe, quantising": cube(
        lambda a, b: jnp.int8(jnp.clip(jnp.rint(product(a, b) * 0.75), -128, 127)),
        WHOLE_F16,
        quant_pre=Q.QF322B8_PRE,
        deq_scalar=scale_word(0.75),
    ),
}
