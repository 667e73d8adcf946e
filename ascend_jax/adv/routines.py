"""Softmax, RMSNorm, quantisation, and the two calls that go with sorting."""

import operator
from collections.abc import Iterator
from math import prod
from typing import Any

import ascend_jax as asc
from ascend_jax.adv.config import QuantConfig
from ascend_jax.adv.lanes import element_count
from ascend_jax.adv.library import require_types, scratch, vector_routine
from ascend_jax.adv.maths import FLOATS, Tensor
from ascend_jax.adv.tilings import RmsNormTiling, SoftmaxTiling
from ascend_jax.arch.sizes import BLOCK_BYTES, MAX_REPEATS, REPEAT_BYTES, round_up
from ascend_jax.errors import fault
from ascend_jax.kernels import rows
from ascend_jax.kernels.matrices import Matrix, apply, convert, padded, per_column, per_row, row_maxima, row_sums
from ascend_jax.kernels.tiling import round_down, spans

__all__ = ["concat", "extract", "quant", "rmsnorm", "softmax"]

_RECORDS_PER_REPEAT = 32


def _matrix(tensor: Tensor, height: int, width: int, pitch: int) -> Matrix:
    if min(height, width) < 1 or width > pitch:
        raise fault("range", f"this call needs a shape, but was given {height} rows of {width} in {pitch} elements")
    if pitch != padded(pitch, tensor.dtype):
        raise fault("alignment", f"rows must be whole 32-byte blocks, but {pitch} {tensor.dtype} elements are not")
    return Matrix(tensor, height, width, pitch)


def _in_parts(
    whole: Matrix, copies: int, temp_buffer: Tensor | None
) -> Iterator[tuple[int, int, list[Matrix], Tensor]]:
    """As many rows at a time as fit: the first, how many, spare float32 matrices of them, and the other room."""
    pitch = padded(whole.cols, asc.float32)

    def nbytes(height: int) -> int:
        return 4 * (copies * height * pitch + rows.scratch_size(height, whole.cols))

    room = scratch(temp_buffer, nbytes(whole.rows), nbytes(1))
    most = next(height for height in range(whole.rows, 0, -1) if nbytes(height) <= room.get_length())
    floats = room.reinterpret_cast(asc.float32)
    for first, height in spans(whole.rows, most):
        spares = [Matrix(floats[index * most * pitch :], height, whole.cols, pitch) for index in range(copies)]
        yield first, height, spares, floats[copies * most * pitch :]


def _softmax_source(src: Tensor, tiling: SoftmaxTiling) -> Matrix:
    if not src.has_shape_info():
        if tiling.src_k > 0:
            return _matrix(src, *map(operator.index, (tiling.src_m, tiling.src_k, tiling.src_k)))
        raise fault("state", "softmax needs the shape of its source: call src.set_shape_info first")
    info = src.get_shape_info()
    return _matrix(src, prod(info.extents[:-1]), info.original_extents[-1], info.extents[-1])


@vector_routine
def softmax(
    dst: Tensor,
    sum: Tensor,
    max: Tensor,
    src: Tensor,
    tiling: SoftmaxTiling,
    temp_buffer: Tensor | None = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
) -> None:
    """Along the last axis of `src`'s `ShapeInfo`. `sum` and `max` get a 32-byte block for each row, all one value."""
    if data_format_nz:
        raise fault("unsupported", "softmax with data_format_nz is not emulated")
    narrow = require_types("softmax", FLOATS, dst, src) is asc.float16
    block = padded(1, require_types("softmax", FLOATS, sum, max))
    whole = _softmax_source(src, tiling)
    for first, height, spares, room in _in_parts(whole, narrow, temp_buffer):
        source, out = (matrix.part(first, height) for matrix in (whole, whole._replace(tensor=dst)))
        values, _, rest = rows.split_scratch(room, height)
        work = spares[0] if narrow else out
        if narrow:
            convert(work, source)
            source = work
        row_maxima(values, source, rest)
        maxima = per_row(values, source, rest)
        convert(Matrix(max[first * block :], height, block, block), maxima._replace(cols=block))
        rows.shifted_exp(work, source, maxima)
        row_sums(values, work, rest)
        sums = per_row(values, work, rest)
        convert(Matrix(sum[first * block :], height, block, block), sums._replace(cols=block))
        apply(asc.div, work, work, sums)
        if narrow:
            convert(out, work)


@vector_routine
def rmsnorm(
    dst: Tensor,
    src: Tensor,
    gamma: Tensor,
    epsilon: Any,
    tiling: RmsNormTiling,
    temp_buffer: Tensor | None = None,
    basic_block: bool = False,
) -> None:
    """`dst = src / sqrt(mean(src**2) + epsilon) * gamma` along the last axis, worked out in float32."""
    epsilon = asc.number(epsilon, require_types("rmsnorm", FLOATS, dst, src, gamma))
    sizes = tiling.b_length * tiling.s_length, tiling.original_h_length or tiling.h_length, tiling.h_length
    whole = _matrix(src, *map(operator.index, sizes))
    for first, height, (source, work), room in _in_parts(whole, 2, temp_buffer):
        convert(source, whole.part(first, height))
        rows.rms_norm(work, source, room, epsilon)
        convert(source.part(0, 1), Matrix.packed(gamma, 1, whole.cols))
        apply(asc.mul, work, work, per_column(source.tensor, work))
        convert(whole._replace(tensor=dst).part(first, height), work)


@vector_routine
def quant(
    dst: Tensor,
    src: Tensor,
    scale: Any,
    offset: Any,
    count: Any = None,
    temp_buffer: Tensor | None = None,
    reuse_source: bool = False,
    config: QuantConfig | None = None,
) -> None:
    """`dst = round(src * scale + offset)` as int8. As on the chip, the arithmetic is float16 for either source."""
    require_types("quant", FLOATS, src)
    require_types("the result of quant", (asc.int8,), dst)
    total = element_count(src, config.calc_count if config and config.calc_count else count)
    room = scratch(temp_buffer, round_up(2 * total + 1, REPEAT_BYTES), REPEAT_BYTES).reinterpret_cast(asc.float16)
    for start, size in spans(total, round_down(operator.index(room.get_size()), BLOCK_BYTES)):
        halves = src[start:]
        if src.dtype is asc.float32:
            asc.cast(room, halves, asc.RoundMode.CAST_NONE, size)
            halves = room
        asc.muls(room, halves, scale, size)
        asc.adds(room, room, offset, size)
        asc.cast(dst[start:], room, asc.RoundMode.CAST_NONE, size)


def concat(dst: Tensor, src: Tensor, tmp: Tensor, repeat_time: int) -> None:
    """These chips sort values as they are, so `dst` becomes another name for `src`."""
    require_types("concat", FLOATS, src)
    dst.type, dst.place = src.type, src.place


@vector_routine
def extract(dst_value: Tensor, dst_index: Tensor, src: Tensor, repeat_time: int) -> None:
    """Splits sorted records into values and indices, 32 to a repeat."""
    narrow = require_types("extract", FLOATS, dst_value, src) is asc.float16
    indices, words = dst_index.reinterpret_cast(asc.uint32), src.reinterpret_cast(asc.uint32)
    for first, repeats in spans(operator.index(repeat_time), MAX_REPEATS):
        params, start = asc.GatherMaskParams(1, repeats, 8, 0), first * _RECORDS_PER_REPEAT
        # The patterns: 1 takes the first of each two elements, 2 the second, and 3 the first of each four.
        asc.gather_mask(dst_value[start:], src[start * (4 if narrow else 2) :], 3 if narrow else 1, False, 0, params)
        asc.gather_mask(indices[start:], words[start * 2 :], 2, False, 0, params)
