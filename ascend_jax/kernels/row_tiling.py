"""Tiling for kernels that work along rows: several whole rows to a tile or, if one is too long, a row in segments."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import ascend_jax as asc
from ascend_jax.arch.sizes import BLOCK_BYTES, ceil_div, round_up
from ascend_jax.kernels.host import positive
from ascend_jax.kernels.matrices import LANES, Matrix, Reduction, per_row, reduce_rows, reduce_strips, reduction_size
from ascend_jax.kernels.rows import scratch_size
from ascend_jax.kernels.streams import BLOCK_CHOICES, LEAST_TILE, Reader, Window, local_tensor, my_share
from ascend_jax.kernels.tiling import round_down, spans, tile_size, usable_ub

ROW_SPACE = {"tile_rows": (1, 2, 4, 8, 16, 32, 64, 128), "blocks": BLOCK_CHOICES}

_RESERVED_BYTES = 4096  # for rounding, and for values that are kept for each row
_MOST_PARTS = LANES * LANES  # of a `RowTotal`


class RowTiling(NamedTuple):
    rows: int
    cols: int
    tile_rows: int
    tile_cols: int

    @staticmethod
    def plan(
        rows: int,
        cols: int,
        element_bytes: int,
        column_bytes: int = 0,
        tile_rows: int | None = None,
        tile_cols: int | None = None,
    ) -> RowTiling:
        """For a kernel that takes `element_bytes` of UB for each element of a tile, and `column_bytes` a column."""
        room = usable_ub() - _RESERVED_BYTES
        each = element_bytes + column_bytes + 1
        longest, segment = (round_down(nbytes // each, 8 * LANES) for nbytes in (room, room - 2 * 4 * _MOST_PARTS))
        if tile_cols is not None:
            longest = segment = positive("tile_cols", tile_cols, BLOCK_BYTES)
        asked = None if tile_rows is None else positive("tile_rows", tile_rows)
        if cols > longest:
            return RowTiling(rows, cols, 1, segment)
        pitch = round_up(max(cols, 1), BLOCK_BYTES)
        most = (room - pitch * column_bytes) // (pitch * element_bytes + scratch_size(8, cols) // 2)
        return RowTiling(rows, cols, asked or tile_size(rows, most, ceil_div(LEAST_TILE, pitch)), max(cols, 1))

    @property
    def is_segmented(self) -> bool:
        return self.cols > self.tile_cols

    @property
    def bands(self) -> int:
        return ceil_div(self.rows, self.tile_rows) if self.cols else 0

    @property
    def pitch(self) -> int:
        """Room for a row of a tile, whatever its type."""
        return round_up(self.tile_cols, BLOCK_BYTES)

    @property
    def size(self) -> int:
        return self.tile_rows * self.pitch

    def my_bands(self) -> Iterator[list[Window]]:
        """This core's bands of rows, each as its tiles from left to right."""
        for band in my_share(self.bands):
            first = band * self.tile_rows
            rows = min(self.tile_rows, self.rows - first)
            yield [Window(first * self.cols + at, n, rows, self.cols) for at, n in spans(self.cols, self.tile_cols)]

    def my_tiles(self) -> Iterator[Window]:
        return itertools.chain.from_iterable(self.my_bands())


class RowTotal:
    """The `SUM` or the `MAXIMUM` of a row that arrives in segments. Each repeat leaves a part, for `finish`."""

    def __init__(self, pipe: asc.TPipe, reduction: Reduction, tiling: RowTiling) -> None:
        parts = ceil_div(tiling.cols, tiling.tile_cols) * ceil_div(tiling.tile_cols, LANES)
        self._reduction, self._count, self._room = reduction, 0, min(round_up(parts, LANES), _MOST_PARTS)
        sizes = self._room, reduction_size(1, self._room), LANES, LANES
        self._parts, self._scratch, self._value, self._blocks = (local_tensor(pipe, size) for size in sizes)

    def add(self, segment: Matrix) -> None:
        parts = ceil_div(segment.cols, LANES)
        if self._count + parts > self._room:
            self.finish()
            self._clear()
            asc.adds(self._parts, self._value, 0.0, 1)
            self._count = 1
        elif not self._count:
            self._clear()
        reduce_strips(self._reduction, Matrix(self._parts[self._count :], 1, parts, parts), segment)
        self._count += parts

    def _clear(self) -> None:
        asc.duplicate(self._parts, self._reduction.neutral, self._room)

    def of(self, source: Reader, segments: list[Window]) -> asc.LocalTensor:
        for window in segments:
            with source.read(window) as tile:
                self.add(tile)
        return self.finish()

    def finish(self) -> asc.LocalTensor:
        """The total, as the first element of a tensor. The next `add` starts a new row."""
        parts = Matrix.packed(self._parts, 1, round_up(self._count, LANES))
        reduce_rows(self._reduction, self._value, parts, self._scratch)
        self._count = 0
        return self._value

    def spread(self, like: Matrix) -> Matrix:
        """That first element, as it now stands, in the shape of a segment."""
        return per_row(self._value, like, self._blocks)
