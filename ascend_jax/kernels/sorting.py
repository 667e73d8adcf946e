"""Top-k on the sort unit, which works on records of two float32 words: a score and its position."""

import math
import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp

import ascend_jax as asc
from ascend_jax.kernels.host import FLOATS, Array, ReadyKernel, common_dtype, launch, positive, require
from ascend_jax.kernels.matrices import Matrix, convert, padded
from ascend_jax.kernels.row_tiling import RowTiling
from ascend_jax.kernels.streams import LEAST_TILE, Reader, Window, Writer, local_tensor
from ascend_jax.kernels.tiling import ceil_div, tile_size, vector_blocks

TILE = 4096  # scores
_RUN = 32  # scores that sort32 sorts together
_WORDS = 2  # in a record
_WIDTHS = (32, 64, 96, 128, 256, 384, 512, 1024, 1536, 2048, TILE)


class TopK(NamedTuple):
    values: jax.Array
    indices: jax.Array


class Sorter:
    """Sorts rows whose width is 32 times a power of four, times one, two or three. Only the best `keep` survive."""

    def __init__(self, pipe: asc.TPipe, size: int, keep: int) -> None:
        self.records, self._spare = local_tensor(pipe, _WORDS * size), local_tensor(pipe, _WORDS * size)
        self._keep = keep

    def sort(self, scores: Matrix, positions: Matrix) -> None:
        """Leaves `keep` records for each row in `records`, best first. `positions` has the padded width."""
        rows, width = scores.rows, positions.cols
        if scores.cols < width:
            asc.duplicate(self._spare, -math.inf, rows * width)
        convert(Matrix(self._spare, rows, scores.cols, width), scores)
        asc.sort32(self.records, self._spare, positions.tensor, rows * width // _RUN)
        lists = width // _RUN
        length = self._shorten(rows * lists, _RUN)
        while lists > 1:
            ways = min(lists, 4)
            if ways == 4:
                self._merge(0, self._lists(0, ways, length), length, repeats=rows * lists // 4)
            else:  # only merges of four can repeat
                for row in range(rows):
                    self._merge(row * ways * length, self._lists(row * ways, ways, length), length)
            self._swap()
            lists //= ways
            length = self._shorten(rows * lists, ways * length)

    def merge_behind(self, earlier: asc.LocalTensor) -> None:
        """Merges the one row in `records` with `keep` earlier records, which win ties."""
        self._merge(0, [earlier, self.records], self._keep)
        self._swap()

    def _lists(self, first: int, count: int, length: int) -> list[asc.LocalTensor]:
        return [self.records[_WORDS * length * index :] for index in range(first, first + count)]

    def _merge(self, at: int, lists: list[asc.LocalTensor], length: int, repeats: int = 1) -> None:
        absent = 4 - len(lists)
        sources = asc.MrgSortSrcList(asc.float32, *lists)
        info = asc.MrgSort4Info([length] * len(lists) + [0] * absent, False, 15 >> absent, repeats)
        asc.mrg_sort(self._spare[_WORDS * at :], sources, info)

    def _shorten(self, lists: int, length: int) -> int:
        if length > self._keep:
            words = _WORDS * self._keep
            convert(Matrix(self._spare, lists, words, words), Matrix(self.records, lists, words, _WORDS * length))
            self._swap()
        return min(length, self._keep)

    def _swap(self) -> None:
        self.records, self._spare = self._spare, self.records


@asc.jit
def top_k_kernel(
    x: asc.GlobalAddress,
    positions: asc.GlobalAddress,
    values: asc.GlobalAddress,
    indices: asc.GlobalAddress,
    k: asc.ConstExpr[int],
    tiling: RowTiling,
) -> None:
    """`positions` holds the column numbers of the rows of one tile, or of a whole segmented row."""
    pipe, width, keep = asc.TPipe(), tiling.tile_cols, padded(k, asc.float32)
    source, columns = Reader(pipe, x, tiling.size), Reader(pipe, positions, tiling.size, buffers=1)
    size = tiling.tile_rows * padded(k, asc.float16)
    results = Writer(pipe, values, size, asc.float32), Writer(pipe, indices, size)
    sorter, best = Sorter(pipe, tiling.size, keep), local_tensor(pipe, _WORDS * keep * tiling.is_segmented)
    for segments in tiling.my_bands():
        for index, window in enumerate(segments):
            if index:
                asc.data_copy(best, sorter.records, _WORDS * keep)
            with source.read(window) as scores, columns.read(Window(index * width, width, window.rows, width)) as at:
                sorter.sort(scores, at)
            if index:
                sorter.merge_behind(best)
        first, rows = segments[0].start // tiling.cols, segments[0].rows
        for pattern, result in enumerate(results, 1):  # the even words, then the odd ones
            with result.write(Window(first * k, k, rows, k)) as out:
                words, one_repeat = sorter.records.reinterpret_cast(out.tensor.dtype), asc.GatherMaskParams(1, 1, 8, 0)
                asc.gather_mask(out.tensor, words, pattern, True, _WORDS * rows * keep, one_repeat)


@ReadyKernel
def top_k(x: Array, k: int, *, tile_rows: int | None = None, blocks: int | None = None) -> TopK:
    """The `k` largest along the last axis, in falling order, and where they were. Of equals the first comes first."""
    common_dtype(FLOATS, x=x)
    require(x.ndim > 0, "x needs an axis to choose along")
    rows, cols, k = math.prod(x.shape[:-1]), x.shape[-1], operator.index(k)
    require(0 <= k <= cols, f"k must be 0 to {cols}, the length of the last axis, not {k}")
    require(cols <= TILE or 2 * k <= TILE, f"k can be at most {TILE // 2} in rows longer than {TILE}, not {k}")
    width = next((width for width in _WIDTHS if width >= cols), TILE)
    band = tile_size(rows, TILE // width, ceil_div(LEAST_TILE, width))
    band = band if tile_rows is None else positive("tile_rows", tile_rows)
    require(band * width <= TILE, f"a tile holds {TILE // width} rows of this length, not {band}")
    tiling = RowTiling(rows if k else 0, cols, band, width)
    positions = jnp.tile(jnp.arange(width * ceil_div(cols, width), dtype=jnp.uint32), band)
    results = jnp.zeros((*x.shape[:-1], k), x.dtype), jnp.zeros((*x.shape[:-1], k), jnp.int32)
    arrays = launch(top_k_kernel, vector_blocks(blocks, tiling.bands), x, positions, *results, k, tiling)
    return TopK(arrays.values, arrays.indices)


top_k.space = {"tile_rows": (1, 2, 4, 8, 16, 32, 64, 128)}
