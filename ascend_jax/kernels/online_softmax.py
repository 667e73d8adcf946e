"""The vector cores' half of flash attention: a softmax that sees its row one block of keys at a time."""

from typing import NamedTuple

import jax
import numpy as np

import ascend_jax as asc
from ascend_jax.arch.sizes import BLOCK_BYTES, ceil_div, round_up
from ascend_jax.kernels.matrices import (
    BLOCK,
    Matrix,
    apply,
    apply_per_row,
    per_row,
    reduction_size,
    row_maxima,
    spread_size,
)
from ascend_jax.kernels.streams import local_tensor
from ascend_jax.kernels.tiling import round_down, spans, usable_ub

_LOWEST = float(np.finfo(np.float32).min)  # not -inf, so that a wholly masked block gives no NaN


class SoftmaxTiling(NamedTuple):
    rows: int  # the queries of one vector core
    keys: int  # in a block
    width: int  # of a row of weighted values: one block that sums the weights, then the values
    chunk: int  # the rows of scores that UB holds at once; 0 if none fit

    @classmethod
    def fit(cls, dtype: asc.DataType, rows: int, keys: int, width: int) -> "SoftmaxTiling":
        kept = rows * (width + 4 + BLOCK) * 4
        each = max(keys, width) * (2 * 4 + dtype.sizeof()) + keys // 8 + (spread_size(BLOCK, keys) // BLOCK + 1) * 4
        most = min(rows, round_down(max(usable_ub() - kept, 0) // each, BLOCK))
        return cls(rows, keys, width, most and round_up(ceil_div(rows, ceil_div(rows, most)), BLOCK))


def staircase(rows: int, keys: int) -> jax.Array:
    """Causal masks as bits. Row `rows + i` lets through the keys up to `i`, for any `i` from `-rows` on."""
    last_visible = np.arange(-rows, keys + rows + BLOCK)[:, None]
    return jax.numpy.asarray(np.packbits(np.arange(keys) <= last_visible, axis=1, bitorder="little"))


class OnlineSoftmax:
    """Each row's running maximum and weighted sum. `weigh` may run one step ahead of `gather`."""

    def __init__(self, pipe: asc.TPipe, dtype: asc.DataType, tiling: SoftmaxTiling, scale: float) -> None:
        self.dtype, self.tiling, self.scale = dtype, tiling, scale
        rows, keys, width, chunk = tiling
        self.tile = chunk * max(keys, width)
        self.inputs, self.masks = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECIN, 1)
        self.outputs = asc.TQue(asc.TPosition.VECOUT, 1)
        pipe.init_buffer(self.inputs, 2, self.tile * 4)
        pipe.init_buffer(self.masks, 1, chunk * keys // 8)
        pipe.init_buffer(self.outputs, 1, self.tile * dtype.sizeof())
        self.sums, self.spread = local_tensor(pipe, rows * width), local_tensor(pipe, rows * BLOCK)
        self.maxima = [local_tensor(pipe, rows) for _ in range(2)]  # by the parity of the step
        self.decays = [local_tensor(pipe, rows) for _ in range(2)]
        self.block_maxima = local_tensor(pipe, chunk)
        self.scratch = local_tensor(pipe, max(reduction_size(chunk, keys), spread_size(chunk, keys)))

    def weigh(
        self,
        weights: asc.GlobalTensor,
        scores: asc.GlobalTensor,
        mask: asc.GlobalTensor | None,
        rows: int,
        parity: int,
        first: bool,
    ) -> None:
        """`weights = exp(scores * scale - running maximum)`, for one block of keys."""
        keys, old, new = self.tiling.keys, self.maxima[1 - parity], self.maxima[parity]
        if first:
            asc.duplicate(old, _LOWEST, count=rows)
        for row, count in spans(rows, self.tiling.chunk):
            size = count * keys
            tile = _load(self.inputs, scores[row * keys :], size)
            asc.muls(tile, tile, self.scale, count=size)
            if mask is not None:
                bits = _load(self.masks, mask[row * keys // 8 :], round_up(size // 8, BLOCK_BYTES))
                asc.select(tile, bits, tile, -np.inf, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, count=size)
                self.masks.free_tensor(bits)
            block = Matrix.packed(tile, count, keys)
            row_maxima(self.block_maxima, block, self.scratch)
            asc.max(new[row:], old[row:], self.block_maxima, count=count)
            apply_per_row(asc.sub, block, block, new[row:], self.scratch)
            asc.exp(tile, tile, count=size)
            self._store(weights[row * keys :], tile, size)
            self.inputs.free_tensor(tile)
        if not first:
            asc.sub(self.decays[parity], old, new, count=rows)
            asc.exp(self.decays[parity], self.decays[parity], count=rows)

    def gather(self, weighted: asc.GlobalTensor, rows: int, parity: int, first: bool) -> None:
        """Rescales the sums to the new maxima, and adds the block's `weights @ values`."""
        width = self.tiling.width
        if not first:
            sums = Matrix.packed(self.sums, rows, width)
            apply(asc.mul, sums, sums, per_row(self.decays[parity], sums, self.spread))
        for start, size in spans(rows * width, self.tile):
            tile = _load(self.inputs, weighted[start:], size)
            if first:
                asc.data_copy(self.sums[start:], tile, size)
            else:
                asc.add(self.sums[start:], self.sums[start:], tile, count=size)
            self.inputs.free_tensor(tile)

    def finish(self, out: asc.GlobalTensor, rows: int) -> None:
        """Divides each row's values by its first block, the sum of its weights."""
        width, values = self.tiling.width, self.tiling.width - BLOCK
        for row, count in spans(rows, self.tile // values):
            sums, tile = self.sums[row * width :], self.inputs.alloc_tensor(asc.float32)
            totals = Matrix(sums, count, values, width, block_stride=0)
            apply(asc.div, Matrix.packed(tile, count, values), Matrix(sums[BLOCK:], count, values, width), totals)
            self._store(out[row * values :], tile, count * values)
            self.inputs.free_tensor(tile)

    def _store(self, dst: asc.GlobalTensor, tile: asc.LocalTensor, size: int) -> None:
        out = self.outputs.alloc_tensor(self.dtype)
        if self.dtype is asc.float32:
            asc.data_copy(out, tile, size)
        else:
            asc.cast(out, tile, asc.RoundMode.CAST_RINT, count=size)
        self.outputs.enque(out)
        out = self.outputs.deque(self.dtype)
        asc.data_copy(dst, out, size)
        self.outputs.free_tensor(out)


def _load(queue: asc.TQue, src: asc.GlobalTensor, size: int) -> asc.LocalTensor:
    tile = queue.alloc_tensor(src.dtype)
    asc.data_copy(tile, src, size)
    queue.enque(tile)
    return queue.deque(src.dtype)
