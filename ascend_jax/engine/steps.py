"""A plan's steps: each one operation on whole arrays, whose operands are assembled from boxes of earlier arrays."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Mapping, Set
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np

from ascend_jax.engine.boxes import Box, Modes, Table, as_one, coalesce, fit, normalise, overlapping, volume
from ascend_jax.flow.graph import Constant, Input
from ascend_jax.flow.views import UNWRITTEN, Recipe, View, in_units
from ascend_jax.isa.op import Compute, Signature, intern_compute
from ascend_jax.layout.access import Access

# Where a tile's bytes, in their own order, lie in an array: (count, stride) from the outermost. None: side by side.
Spread = tuple[tuple[int, int], ...] | None


_LONG_LOOP = 1 << 17


class Assembly(NamedTuple):
    """An array made of boxes. Bytes that no box covers are poison."""

    dtype: np.dtype
    shape: tuple[int, ...]
    boxes: tuple[Box, ...]
    layered: bool = False  # the first box is a background, which the others overwrite
    stored: bool = False  # XLA must write it to memory, rather than fuse it into its reader

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def untidy(self) -> bool:
        """Whether it takes more than a strided view of one array."""
        return len(self.boxes) > 1 or any(
            table or overlapping((count, src) for count, _, src in modes) for _, table, modes, _, _ in self.boxes
        )


class Step(NamedTuple):
    compute: Compute | None  # None: the operand itself
    operands: tuple[Assembly, ...]
    dtype: np.dtype
    nbytes: int

    @property
    def form(self) -> Hashable:
        """Equal for steps that differ only in which arrays they read, and from which byte."""
        return self.compute, *((o.dtype, o.shape, o.layered, *(box[1:4] for box in o.boxes)) for o in self.operands)


def nbytes_of(array: Constant | Input | Step, input_bytes: Mapping[int, int]) -> int:
    if isinstance(array, Constant):
        return len(array.data)
    return input_bytes[array.space] if isinstance(array, Input) else array.nbytes


def boxes_of(step: Step) -> list[Box]:
    return [box for operand in step.operands for box in operand.boxes]


def redirected(step: Step, moved: Mapping[int, tuple[int, int]]) -> Step:
    """The step, once each array in `moved` lies in another, from some byte on."""

    def follow(operand: Assembly) -> Assembly:
        boxes = [(moved[b[0]][0], *b[1:4], b[4] + moved[b[0]][1]) if b[0] in moved else b for b in operand.boxes]
        return operand._replace(boxes=(*boxes[: operand.layered], *coalesce(boxes[operand.layered :])))

    return step._replace(operands=tuple(map(follow, step.operands)))


def without_unread(arrays: list[Any], spare: Set[int]) -> tuple[list[Any], dict[int, int]]:
    """Less the spare steps that no other reads; and the new id of each array that is left."""
    live = set(range(len(arrays))) - spare
    for id, step in reversed(list(enumerate(arrays))):
        if id in live and isinstance(step, Step):
            live.update(box[0] for box in boxes_of(step))
    ids = {old: new for new, old in enumerate(sorted(live))}
    moved = {old: (new, 0) for old, new in ids.items()}
    return [redirected(arrays[id], moved) if isinstance(arrays[id], Step) else arrays[id] for id in ids], ids


def reducing(step: Step, rows: Assembly, params: tuple[Any, ...] | None = None) -> Step:
    """The step's reduction, of other rows."""
    assert step.compute
    maths, result, item = step.compute.maths, step.compute.result, Signature(rows.dtype, rows.shape[1:])
    compute = intern_compute(maths, params or step.compute.params, (item,), result)
    return Step(compute, (rows,), step.dtype, rows.shape[0] * result.nbytes)


class Home(NamedTuple):
    """Where a value of the graph lies in the plan's arrays."""

    array: int
    base: int
    spread: Spread = None


@lru_cache(maxsize=256)
def rows_for(items: int) -> int | None:
    """Into how many rows to fold a long flat loop; None if it needs folding and has no divisor.

    Where threads cannot share a loop evenly, XLA masks every load and store, which can make it ten times slower. Rows
    keep the mask out of the inner loop.
    """
    if items < _LONG_LOOP or items % math.lcm(64, os.cpu_count() or 1) == 0 or jax.default_backend() != "cpu":
        return 1
    divisors = [rows for rows in range(2, math.isqrt(items) + 1) if items % rows == 0]
    return next((rows for rows in divisors if rows >= 16), divisors[-1]) if divisors else None


def spread_of(modes: tuple[tuple[int, int], ...], item_bytes: int) -> Spread:
    """For items of `item_bytes` that lie at these counts and strides, given in items."""
    merged = [(item_bytes, 1)]
    for count, stride in reversed(modes):
        if count > 1 and stride * item_bytes == math.prod(merged[-1]):
            merged[-1] = count * merged[-1][0], merged[-1][1]
        elif count > 1:
            merged.append((count, stride * item_bytes))
    return tuple(merged[::-1]) if len(merged) > 1 else None


def locate(spread: Spread, positions: Any) -> Any:
    offsets = 0
    for count, stride in reversed(spread or ()):
        positions, digit = divmod(positions, count)
        offsets = offsets + digit * stride
    return offsets if spread else positions


class Assembler:
    """Turns views of the graph's values into boxes of the plan's arrays."""

    def __init__(self, constants: Set[int]) -> None:
        self._constants = constants
        self.homes: dict[int, Home] = {}
        self._tiles: dict[Any, list[tuple[Table | None, Modes, int, int]]] = {}

    def address(self, view: View) -> tuple[int, int]:
        """An array and a byte in it, by which to put tiles in their natural order."""
        value, base = view[1][view[0].first_slot]
        if value in self._constants:  # padding tells nothing
            value, base = next((source for source in view[1] if source[0] not in self._constants), (value, base))
        array, start, spread = self.homes[value]
        return array, start + (locate(spread, base) if spread else base)

    def add(self, boxes: list[Box], view: View, dst: int, spread: Spread | Access, poison: bool = False) -> None:
        """Appends the boxes that copy `view` to `dst`. Unwritten lanes get none, unless `poison` asks."""
        recipe, sources = view
        for slot, (value, base) in enumerate(sources):
            if value == UNWRITTEN and not poison:
                continue
            array, src, source_spread = self.homes[value]
            if source_spread is None:
                src, base = src + base, 0
            tiles = self._tiles.get(key := (recipe, slot, source_spread, base, spread))
            if tiles is None:
                tiles = self._tiles[key] = _tile_boxes(*key)
            for table, modes, dst_offset, src_offset in tiles:
                boxes.append((array, table, modes, dst + dst_offset, src + src_offset))


def assembly(dtype: np.dtype, shape: tuple[int, ...], boxes: list[Box]) -> Assembly:
    boxes = coalesce(boxes)
    whole = len(boxes) > 1 and sum(map(volume, boxes)) == math.prod(shape) * dtype.itemsize
    return Assembly(dtype, shape, (one,) if whole and (one := as_one(boxes)) else tuple(boxes))


def _tile_boxes(
    recipe: Recipe, slot: int, source: Spread, base: int, target: Spread | Access
) -> list[tuple[Table | None, Modes, int, int]]:
    if recipe.dense and source is None and target is None:
        return [(None, normalise(((recipe.nbytes, 1, 1),)), 0, 0)]
    positions, offsets = recipe.pieces[slot]
    # A lane must stay in one piece on both sides.
    unit = math.gcd(
        recipe.width, target.dtype.itemsize if isinstance(target, Access) else target[-1][0] if target else 0
    )
    if source:
        unit = math.gcd(unit, source[-1][0], int(np.gcd.reduce(offsets + base)))
    positions, offsets = in_units(positions, recipe.width, unit), in_units(offsets + base, recipe.width, unit)
    if isinstance(target, Access):
        lanes, within = np.divmod(positions, target.dtype.itemsize)
        dst = target.offsets[lanes] + within
    else:
        dst = locate(target, positions)
    return [box[1:] for box in fit(dst, locate(source, offsets), unit)]
