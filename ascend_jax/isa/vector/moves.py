"""Copies and transposes within UB."""

from typing import Any

import numpy as np

from ascend_jax.arch.sizes import BLOCK_BYTES, MAX_REPEATS, ceil_div
from ascend_jax.errors import fault
from ascend_jax.isa.op import Assign, Op, per_block, require_range
from ascend_jax.isa.vector.lanes import Lanes, Walk, clobber, long_repeats, require_count, vector_op
from ascend_jax.isa.vector.support import BYTES, FLOAT8S, LONGS, WORDS, Types, require_same_type
from ascend_jax.layout.access import Operand

TILE = 16
_TILE_BYTES = TILE * BLOCK_BYTES

# For each of 16 blocks: which operand it lies in, and how many bytes in.
BlockList = tuple[tuple[int, int], ...]


def copy(arch: str, dst: Operand, src: Operand, lanes: Lanes, params: Any) -> Op | None:
    Types(WORDS, f"{BYTES} {FLOAT8S} {LONGS}").require("copy", arch, lanes, dst, src)
    if lanes.count_form and arch == "a2":
        raise fault("unsupported", "copy on A2/A3 takes a mask, not a count; data_copy takes a count")
    for name, value, most in zip(params._fields, params, (65535, 65535, 4095, 4095)) if params else ():
        require_range(name, value, 0, most)
    walk, (to, source) = Walk(lanes, dst), (params[::2], params[1::2]) if params else (None, None)
    if lanes.count_form or not lanes.counter:
        return (
            walk.op("copy", [Assign(walk.results("copy", dst, to), walk.each(src, source))]) if walk.repeats else None
        )
    # Here the count is that of each repeat.
    require_range("repeat_time", lanes.repeats, 0, MAX_REPEATS)
    if not lanes.repeats * lanes.mask:
        return None
    assert to and source
    assign = Assign(*(long_repeats(operand, lanes.repeats, lanes.mask, s) for operand, s in ((dst, to), (src, source))))
    facts: dict[str, Any] = {"lanes": walk.width, "sets_mask": lanes.sets_mask, "strides": ((0, *to), (1, *source))}
    return vector_op("copy", [assign], lanes.repeats * walk.repeats, "exact", **facts)


def transpose_tile(arch: str, dst: Operand, src: Operand) -> Op:
    Types("int16 uint16 float16").require("transpose", arch, None, dst, src)
    return vector_op(
        "transpose", [Assign(dst.at((TILE, TILE), (TILE, 1)), src.at((TILE, TILE), (1, TILE)))], 1, "ahead"
    )


def transpose_channels(
    arch: str, dst: Operand, src: Operand, scratch: Operand, images: int, channels: int, pixels: int, to_last: bool
) -> Op | None:
    """NCHW to NHWC if `to_last`, else back."""
    Types(f"{BYTES} {WORDS.removesuffix(' bfloat16')}", f"bfloat16 {FLOAT8S}").require(
        "transpose", arch, None, dst, src
    )
    for name, value, most in (("n_size", images, 65535), ("c_size", channels, 4095), ("h_size * w_size", pixels, 4095)):
        require_range(name, value, 0, most)
    if pixels % per_block(dst):
        raise fault(
            "alignment", f"transpose needs h_size * w_size to fill whole blocks of {per_block(dst)}, not {pixels}"
        )
    shape = (images, pixels, channels) if to_last else (images, channels, pixels)
    size = int(np.prod(shape))
    if not size:
        return None
    require_count(size)
    units = (channels + 2 if to_last else 2 * channels + 1) * (2 if dst.dtype.bitwidth == 8 else 1)
    move = Assign(dst.at((size,)), src.at(shape, (pixels * channels, 1, shape[1])))
    tiles = ceil_div(size * dst.dtype.sizeof(), _TILE_BYTES)
    return vector_op("transpose", [*clobber(scratch, units * _TILE_BYTES if arch == "a2" else 0), move], tiles)


def trans_data_to_5hd(arch: str, *rest: Any) -> Op | None:
    """The operands, then the destination's and the source's `BlockList`, and the parameters."""
    *operands, dst_list, src_list, params = rest
    name, first = "trans_data_to_5hd", operands[0]
    require_same_type(name, *operands)
    Types(f"{BYTES} {WORDS}").require(name, arch, None, first)
    require_range("repeat_times", params.repeat_times, 0, MAX_REPEATS)
    require_range("dst_rep_stride", params.dst_rep_stride, 0, 65535)
    require_range("src_rep_stride", params.src_rep_stride, 0, 65535)
    if any(offset % BLOCK_BYTES for _, offset in dst_list + src_list):
        raise fault("alignment", f"{name} needs addresses that are multiples of {BLOCK_BYTES} bytes")
    if not params.repeat_times:
        return None
    size, width = per_block(first), first.dtype.sizeof()
    i, j = (index.ravel() for index in np.indices((TILE, min(size, TILE))))  # element j of source block i
    dst_block, dst_lane = np.divmod(j * TILE + i, min(size, TILE))
    src_lane = j
    if width == 1:
        dst_lane, src_lane = dst_lane + TILE * bool(params.dst_high_half), j + TILE * bool(params.src_high_half)
    (dst_owner, dst_start), (src_owner, src_start) = np.array(dst_list)[dst_block].T, np.array(src_list)[i].T
    to, source = dst_start // width + dst_lane, src_start // width + src_lane
    repeat = np.arange(params.repeat_times)[:, None] + (params.repeat_times == 1)
    assigns, order = [], np.argsort(dst_block * size + dst_lane)
    for d, s in sorted(set(zip(dst_owner, src_owner))):
        mine = order[((dst_owner == d) & (src_owner == s))[order]]
        results = operands[d].table(repeat * params.dst_rep_stride * size, to[mine])
        assigns.append(Assign(results, operands[s].table(repeat * params.src_rep_stride * size, source[mine])))
    moved = params.repeat_times == 1 and (params.dst_rep_stride or params.src_rep_stride)
    warning = f"with one repeat, {name} adds its repeat strides once: set them to 0" if moved else ""
    return vector_op(name, assigns, params.repeat_times, "ahead", warning=warning)


def interleave(arch: str, a0: Operand, a1: Operand, b0: Operand, b1: Operand, name: str, count: int) -> Op | None:
    """`interleave` zips `b0` and `b1` into `a0` and then `a1`. `de_interleave` undoes it."""
    Types("", f"{BYTES} {WORDS} {LONGS}").require(name, arch, None, a0, a1, b0, b1)
    repeats = Walk(Lanes(count, True), a0).repeats
    if not repeats:
        return None
    apart, zipped = ((b0, b1), (a0, a1)) if name == "interleave" else ((a0, a1), (b0, b1))
    assigns = []
    for half, which in np.ndindex(2, 2):
        places = np.arange(half * count, (half + 1) * count)
        places = places[places % 2 == which]
        pair = zipped[half].table(places - half * count), apart[which].table(places // 2)
        assigns += [Assign(*(pair if name == "interleave" else pair[::-1]))] if len(places) else []
    return vector_op(name, assigns, 2 * repeats, count_form=True)


def split_pairs(arch: str, even: Operand, odd: Operand, src: Operand, count: int) -> Op | None:
    """`de_interleave` with one source."""
    Types("", f"{BYTES} {WORDS} {LONGS}").require("de_interleave", arch, None, even, odd, src)
    if count % 2:
        raise fault("range", f"de_interleave takes an even number of elements, not {count}")
    repeats = Walk(Lanes(count, True), src).repeats
    if not repeats:
        return None
    assigns = [Assign(dst.at((count // 2,)), src.at((count // 2,), (2,), offset=dst.index)) for dst in (even, odd)]
    return vector_op("de_interleave", assigns, repeats, count_form=True)
