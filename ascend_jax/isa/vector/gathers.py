"""Instructions whose addresses are data. Each takes all that is declared of the tensor that it indexes."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ascend_jax.arch.sizes import BLOCK_BYTES, MAX_REPEATS, REPEAT_BLOCKS
from ascend_jax.errors import fault
from ascend_jax.isa.op import Assign, Maths, Op, per_block, require_range, temporary
from ascend_jax.isa.vector.arithmetic import arithmetic_for, keeping_bits, maths_of
from ascend_jax.isa.vector.elementwise import fold
from ascend_jax.isa.vector.fills import whole_blocks
from ascend_jax.isa.vector.lanes import Lanes, Walk, clobber, vector_op
from ascend_jax.isa.vector.support import BYTES, LONGS, UNSIGNED, WORDS, Types, require_type
from ascend_jax.layout.access import Access, Operand


def poison_like(like: Array) -> Array:
    return jnp.array(-1 if jnp.issubdtype(like.dtype, jnp.integer) else np.nan, like.dtype)


def _rows(offsets: Array, base: Array, row_bytes: int, rows: int) -> Array:
    """The row at each byte offset, or `rows` if there is none."""
    address = offsets + base[..., None]
    row = jnp.minimum(address // row_bytes, rows).astype(jnp.int32)
    return jnp.where(address % row_bytes == 0, row, rows)


def _gather(table: Array, offsets: Array, base: Array, row_bytes: int) -> Array:
    rows = _rows(offsets, base, row_bytes, table.shape[-2])[..., None]
    return jnp.where(rows < table.shape[-2], jnp.take_along_axis(table, rows, -2, mode="clip"), poison_like(table))


def put_rows(table: Array, rows: Array, values: Array) -> Array:
    """Rows past the end are dropped. XLA scatters twice as fast along one axis and with no bounds to check."""
    count, width = table.shape[-2:]
    tables = jnp.pad(table.reshape(-1, count, width), ((0, 0), (0, 1), (0, 0)))
    places = jnp.minimum(rows, count).reshape(len(tables), -1) + (count + 1) * jnp.arange(len(tables))[:, None]
    filled = tables.reshape(-1, width).at[places.ravel()].set(values.reshape(-1, width), mode="promise_in_bounds")
    return filled.reshape(tables.shape)[:, :count].reshape(table.shape)


def _scatter(table: Array, values: Array, offsets: Array, base: Array, row_bytes: int) -> Array:
    rows = _rows(offsets, base, row_bytes, table.shape[-2])
    lost = (rows == table.shape[-2]).any(-1)[..., None, None]
    return jnp.where(lost, poison_like(table), put_rows(table, rows, values))


# Which lanes they move is unknown while tracing, so a result counts as unwritten only where it must be.
def _spread_gather(table: np.ndarray, offsets: np.ndarray, base: np.ndarray, row_bytes: int) -> np.ndarray:
    return (offsets | (table.all((-2, -1)) | base)[:, None])[..., None]


def _spread_scatter(table: np.ndarray, values: np.ndarray, offsets: np.ndarray, *rest: Any) -> np.ndarray:
    return np.reshape(values.all((-2, -1)) | offsets.any(-1), (-1, 1, 1))


_GATHER = Maths(keeping_bits(_gather, 1), _gather, selectors=(1, 2), spread=_spread_gather)
_SCATTER = Maths(keeping_bits(_scatter, 2), _scatter, selectors=(2, 3), spread=_spread_scatter)


def _interpolate(m: Any, values: Array, weights: Array) -> Array:
    products = m.mul(values, weights)
    return fold(m.add, products[..., 0], products[..., 1:])


_INTERPOLATE = maths_of(_interpolate)


def _in_rows(access: Access, width: int = 1) -> Access:
    """[row, word], for rows of `width` elements."""
    return Access(access.operand, (access.offsets.reshape(-1, width * (1 + (access.operand.dtype.bitwidth == 64))),))


def flattened(access: Access) -> Access:
    return Access(access.operand, (access.offsets,))


def whole_table(name: str, operand: Operand, extent: int, width: int = 1) -> Access:
    if extent < width:
        raise fault("bounds", f"{name} indexes a tensor that has only {max(extent, 0)} elements left")
    return _in_rows(operand.at((extent // width * width,)), width)


def _look_up(name: str, to: Access, src: Operand, extent: int, width: int, offsets: Access, base: Operand) -> Assign:
    require_type(name, "offsets", offsets.operand, "uint32")
    sources = whole_table(name, src, extent, width), flattened(offsets), base.table(np.asarray(0))
    return Assign(_in_rows(to, width), *sources, maths=_GATHER, params=(width * src.dtype.sizeof(),), item_axes=0)


def _strides(name: str, stride: int | None, most: int) -> tuple[int, int] | None:
    if stride is None:
        return None
    require_range(name, stride, 0, most)
    return 1, stride


def gather(
    arch: str,
    dst: Operand,
    src: Operand,
    offsets: Operand,
    base: Operand,
    extent: int,
    lanes: Lanes,
    stride: int | None,
) -> Op | None:
    Types(WORDS, LONGS, BYTES).require("gather", arch, lanes, dst, src)
    walk, strides = Walk(lanes, dst), _strides("dst_rep_stride", stride, 65535)
    if not walk.repeats:
        return None
    assign = _look_up("gather", walk.each(dst, strides), src, extent, 1, walk.each(offsets), base)
    return walk.op("gather", [assign], "start")


def gatherb(
    arch: str, dst: Operand, src: Operand, offsets: Operand, zero: Operand, extent: int, repeats: int, params: Any
) -> Op | None:
    Types(UNSIGNED, f"{WORDS} {BYTES} {LONGS}").require("gatherb", arch, None, dst, src)
    require_range("repeat_times", repeats, 0, MAX_REPEATS)
    if not repeats:
        return None
    blocks, starts = whole_blocks(dst, repeats, params), offsets.at((repeats * REPEAT_BLOCKS,))
    assign = _look_up("gatherb", blocks, src, extent, per_block(src), starts, zero)
    return vector_op("gatherb", [assign], repeats, "start", strides=((dst.index, *params),))


def scatter(
    arch: str,
    dst: Operand,
    src: Operand,
    offsets: Operand,
    base: Operand,
    extent: int,
    lanes: Lanes,
    stride: int | None,
) -> Op | None:
    Types("", f"{WORDS} {LONGS}", BYTES).require("scatter", arch, lanes, dst, src)
    require_type("scatter", "offsets", offsets, "uint32")
    walk, strides = Walk(lanes, src), _strides("src_rep_stride", stride, 255)
    if not walk.repeats:
        return None
    table = whole_table("scatter", dst, extent)
    sources = table, _in_rows(walk.each(src, strides)), flattened(walk.each(offsets)), base.table(np.asarray(0))
    assign = Assign(table, *sources, maths=_SCATTER, params=(dst.dtype.sizeof(),), item_axes=0)
    return walk.op("scatter", [assign], "start")


def bilinear_interpolation(
    arch: str,
    dst: Operand,
    src: Operand,
    offsets: Operand,
    weights: Operand,
    scratch: Operand,
    zero: Operand,
    extent: int,
    lanes: Lanes,
    steps: int,
    weight_per_block: bool,
    block_stride: int,
    row_offset: int,
    saturate: bool,
) -> Op | None:
    """Each repeat is a sum of `steps` gathered repeats, each times a weight."""
    name, size = "bilinear_interpolation", per_block(dst)
    Types("float16").require(name, arch, lanes, dst, src, weights)
    require_range("h_repeat", steps, 1, 255)
    require_range("v_repeat", lanes.repeats, 1, 255)
    require_range("dst_blk_stride", block_stride, 0, 65535)
    require_range("v_r_offset", row_offset, 128, 65534)
    if row_offset % size:
        raise fault("alignment", f"v_r_offset is {row_offset}, but must be a whole number of blocks of {size}")
    walk = Walk(lanes, dst)
    if not walk.repeats:
        return None
    gathered, blocks = temporary(dst.dtype), walk.repeats * steps * REPEAT_BLOCKS
    repeat, lane = (coordinate[..., None] for coordinate in walk.coordinates)
    step = repeat * steps + np.arange(steps)
    factors = weights.table(step * REPEAT_BLOCKS, lane // size) if weight_per_block else weights.table(step, 0 * lane)
    results = walk.results(name, dst, (block_stride, row_offset // size))
    exact = arithmetic_for(dst.dtype, dst.dtype, saturate)
    assigns = [
        _look_up(name, gathered.at((blocks * size,)), src, extent, size, offsets.at((blocks,)), zero),
        *clobber(scratch, blocks * BLOCK_BYTES if arch == "a2" else 0),
        Assign(results, gathered.table(step * walk.width, lane), factors, maths=_INTERPOLATE, params=(exact,)),
    ]
    return vector_op(name, assigns, 3 * walk.repeats * steps, "any", lanes=walk.width, sets_mask=True)
