"""Tiling for a broadcast. It gives the vendor's numbers for every shape that the vendor accepts, and takes the rest."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from ascend_jax.arch import current_chip
from ascend_jax.arch.sizes import BLOCK_BYTES, ceil_div, round_up
from ascend_jax.dtypes import as_dtype
from ascend_jax.kernels.broadcast.structs import (
    AB_PATTERN,
    BroadcastOpTilingData,
    BroadcastParam,
    BroadcastPolicy,
    dims,
)
from ascend_jax.kernels.host import positive, require
from ascend_jax.kernels.tiling import round_down

WORKSPACE_BYTES = 16 * 1024**2
_BUFFER_STEPS = (64 * 1024, 48 * 1024, 32 * 1024)


class BroadcastPlan(NamedTuple):
    """One pass for each B axis, the innermost first. The shapes that the vendor accepts take one pass."""

    policy: BroadcastPolicy
    passes: tuple[BroadcastParam, ...]

    @property
    def param(self) -> BroadcastParam:
        """The pass that writes the result."""
        return self.passes[-1]

    @property
    def blocks(self) -> int:
        return max(param.tilingData.coreNum for param in self.passes)


class Extents(NamedTuple):
    """One pass: (runs, 1, run) becomes (runs, copies, run). With `fills`, (run, 1) becomes (run, copies)."""

    runs: int
    copies: int
    run: int
    fills: bool

    @staticmethod
    def of(tiling: BroadcastOpTilingData) -> "Extents":
        first, second, third = tiling.dstShape[:3]
        if third:
            return Extents(first, second, third, False)
        return Extents(1, second, first, True) if tiling.shape[1] < second else Extents(1, first, second, False)


def plan_broadcast(
    src_shape: Sequence[int],
    dst_shape: Sequence[int],
    dtype: Any,
    *,
    inputs: int = 1,
    outputs: int = 1,
    temps: int = 0,
    nBufferNum: int = 2,
    vector_cores: int | None = None,
    ub_bytes: int | None = None,
) -> BroadcastPlan:
    """UB is shared among `nBufferNum` buffers for each operand. Its size and the cores are the target's by default."""
    size, chip = as_dtype(dtype).sizeof(), current_chip()
    cores = positive("vector_cores", chip.vector_cores if vector_cores is None else vector_cores)
    buffers = positive("inputs + outputs + temps", inputs + outputs + temps) * positive("nBufferNum", nBufferNum)
    budget = round_down((chip.ub_bytes if ub_bytes is None else ub_bytes) // buffers, BLOCK_BYTES)
    budget = next((step for step in _BUFFER_STEPS if budget > step), budget)
    require(budget * size >= BLOCK_BYTES**2, f"{buffers} buffers leave only {budget} bytes of UB for each")
    groups = merged_axes(src_shape, dst_shape)
    require(all(groups), f"there is nothing to tile in the empty shape {tuple(dst_shape)}")
    tilings = [_tile(extents, size, budget, cores) for extents in _passes(groups)]
    results = [round_up(math.prod(filter(None, tiling.dstShape)) * size, 512) for tiling in tilings[:-1]]
    starts = [0, *itertools.accumulate(results)]
    workspace = max(WORKSPACE_BYTES, starts[-1])
    passes = tuple(BroadcastParam(start, workspace, tiling, nBufferNum) for start, tiling in zip(starts, tilings))
    pattern = 10 * (len(groups) - 1) + (len(groups) % 2 == 0)
    known = {0: AB_PATTERN.A, **{member.value: member for member in AB_PATTERN}}
    return BroadcastPlan(BroadcastPolicy(known.get(pattern, pattern), 10, 1), passes)


def merged_axes(src_shape: Sequence[int], dst_shape: Sequence[int]) -> list[int]:
    """The result's extents as A, B, A, ... The first A is 1 if the outermost axis is broadcast."""
    src, dst = tuple(map(operator.index, src_shape)), tuple(map(operator.index, dst_shape))
    pairs = list(zip((1,) * (len(dst) - len(src)) + src, dst))
    fits = len(src) <= len(dst) and all(new >= 0 and old in (1, new) for old, new in pairs)
    require(fits, f"shape {src} cannot be broadcast to {dst}")
    groups = [1]
    for old, new in pairs:
        if new != 1 and (old == new) != (len(groups) % 2 == 1):
            groups.append(1)
        groups[-1] *= new
    return groups


def _passes(groups: list[int]) -> list[Extents]:
    passes = []
    for axis in reversed(range(1, len(groups), 2)):
        before, after = math.prod(groups[:axis:2]), math.prod(groups[axis + 1 :])
        fills = axis == len(groups) - 1
        passes.append(Extents(1, groups[axis], before, True) if fills else Extents(before, groups[axis], after, False))
    return passes or [Extents(1, 1, groups[0], False)]


def _tile_extents(extents: Extents, unit: int, cache: int) -> tuple[int, int]:
    """A2 and B2: whole blocks on both axes, as the vendor has it, unless an axis is shorter than a block."""
    outer, inner = (extents.run, extents.copies) if extents.fills else (extents.copies, extents.run)
    few = min(unit, outer)
    inner2 = max(unit, round_down(min(inner, cache // few), unit))
    outer2 = min(max(round_down(cache // inner2, unit), few), round_down(outer, unit) or outer)
    return (outer2, inner2) if extents.fills else (inner2, outer2)


def _tile_runs(extents: Extents, unit: int, cache: int) -> tuple[int, int, int]:
    """A2, B2 and the pieces along A, given several runs. A tile is copies of one run, or several runs side by side."""
    runs, copies, run, _ = extents
    pitch = round_up(run, unit)
    a2 = min(pitch, round_down(cache, unit))
    b2, pieces = min(copies, cache // a2), runs * ceil_div(run, a2)
    together = min(runs, cache // pitch)
    if together * run > pitch and ceil_div(runs, together) * copies < pieces * ceil_div(copies, b2):
        return together * run, 1, ceil_div(runs, together)
    return min(a2, run), b2, pieces


def _tile(extents: Extents, size: int, budget: int, cores: int) -> BroadcastOpTilingData:
    runs, copies, run, fills = extents
    unit, cache = BLOCK_BYTES // size, budget // size
    if runs == 1:
        a2, b2 = _tile_extents(extents, unit, cache)
        pieces, pieces_per_load = ceil_div(run, a2), cache // a2
    else:
        (a2, b2, pieces), pieces_per_load = _tile_runs(extents, unit, cache), 1
    a0 = min(pieces, cores)
    b0 = min(ceil_div(copies, b2), cores // a0)
    a12 = min(ceil_div(pieces, a0), pieces_per_load)
    a11, b1 = ceil_div(pieces, a0 * a12), ceil_div(copies, b0 * b2)
    a0, b0 = ceil_div(pieces, a11 * a12), ceil_div(copies, b1 * b2)  # without the cores that have nothing left to do
    a, b = a11 * a12 * a2, b1 * b2
    if fills:
        shapes = dims(run, 1), dims(run, copies), dims(a, a, 1), dims(a * b, b, 1)
    else:
        lead = () if runs == 1 else (runs,)
        shapes = dims(*lead, 1, run), dims(*lead, copies, run), dims(a, a), dims(a * b, b)
    return BroadcastOpTilingData(a, a0, b, b0, a0, a11, a12, a2, b0, b1, b2, budget, a0 * b0, *shapes)
