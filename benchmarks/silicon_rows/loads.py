"""Rows that only load tiles from GM."""

import re

import ascend_jax as asc
from ascend_jax.arch.sizes import ceil_div, round_up

from .rows import Fields, Rebuilt, array, block, in_gm, in_ub, jit, load_rows, pieces

_NUMBERS = dict(zip(("two", "three", "four", "five", "six", "seven", "eight"), range(2, 9)))


def _number(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    return (int(found[1]) if found[1].isdigit() else _NUMBERS.get(found[1], 1)) if found else 1


def loads(fields: Fields, cores: dict[str, int]) -> Rebuilt:
    dtype, (rows, cols), (height, width) = asc.DataType(fields["dtype"]), fields["shape"], fields["tile"]
    blocks, pattern = max(cores.values()), fields["pattern"].lower()
    band = fields.get("rows_per_band") or ceil_div(rows, blocks)
    passes = _number(r"(\w+) times", pattern)
    parts = pieces(0, cols, ceil_div(cols, _number(r"cut in(?:to)? (\w+)", pattern)))
    shared, rotated = "whole matrix" in pattern, "wraps" in pattern or "starts at" in pattern
    into_l1 = "to L1" in fields["op"]

    def tile_rows(core: int) -> list[tuple[int, int]]:
        bands = pieces(0, rows, band)
        first = core % len(bands) if rotated else 0
        mine = bands[first:] + bands[:first] if shared else bands[core : core + 1]
        return [piece for top, count in mine for piece in pieces(top, top + count, height)]

    def build(turns: int) -> asc.Program:
        @jit
        def load_tiles(x: asc.GlobalAddress) -> None:
            source = in_gm(x, fields, "x", "input", "src")
            tile = asc.LocalTensor(dtype, asc.TPosition.A1, 0) if into_l1 else in_ub(dtype, 0)
            for start, length in (part for part in parts for _ in range(passes)):
                for top, count in tile_rows(block())[:turns]:
                    for left, wide in pieces(start, start + length, width):
                        corner = source[top * cols + left :]
                        if into_l1:
                            asc.data_copy(
                                tile, corner, asc.Nd2NzParams(1, count, wide, 0, cols, round_up(count, 16), 1, 0)
                            )
                        else:
                            load_rows(tile, corner, count, wide, cols)

        return load_tiles[blocks].trace(array(dtype, rows, cols))

    turns = len(tile_rows(0))
    if passes > 1 or shared:  # what L2 still holds depends on all that went before
        return Rebuilt.whole(build(turns))
    return Rebuilt.sampled(build, turns, blocks * turns * ceil_div(cols, width))
