"""Finds reductions of reductions that together take in one run of an array for each result.

One long reduction costs less than many short ones. For a maximum it gives the same bits, and for a sum the same slopes.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ascend_jax.engine.boxes import Box, normalise, offsets, progression, volume
from ascend_jax.engine.steps import Assembly, Step, boxes_of, reducing
from ascend_jax.engine.trimming import data_and_fill

_MOST_PIECES = 1 << 20


class _Runs(NamedTuple):
    """What each result of a step reduces, in the end."""

    array: int
    starts: np.ndarray
    nbytes: int


def merge_extremes(arrays: list[Any]) -> set[int]:
    """In place, unless the inner results have some other use. Returns the steps that may no longer be read."""
    rows = whole_rows(arrays, "extreme")
    readers = defaultdict(set)
    for id, step in enumerate(arrays) if rows else ():
        for box in boxes_of(step) if isinstance(step, Step) else ():
            readers[box[0]].add(id)
    inner = {id: _inner(arrays[id], arrays) for id in rows}
    merged = [id for id in rows if all(readers[source] <= rows.keys() for source in inner[id])]
    for id in merged:
        arrays[id] = reducing(arrays[id], rows[id])
    return {source for id in merged for source in inner[id]}


def whole_rows(arrays: Sequence[Any], form: str) -> dict[int, Assembly]:
    """For the outer steps of this form, an operand that has the whole of each run, if that is a plain view."""
    steps = {id: step for id, step in enumerate(arrays) if _is_reduction(step, form)}
    outer = {id: inner for id, step in steps.items() if (inner := _inner(step, arrays))}
    known: dict[int, _Runs | None] = {}
    for id in sorted(set(outer).union(*outer.values())):
        known[id] = _runs(steps[id], arrays, {inner: known[inner] for inner in outer.get(id, ())})
    views = ((id, _as_view(runs, steps[id].dtype)) for id in outer if (runs := known[id]))
    return {id: view for id, view in views if view and not view.untidy}


def _is_reduction(step: Any, form: str) -> bool:
    if not (isinstance(step, Step) and step.compute and step.compute.maths.form == form):
        return False
    return step.operands[0].dtype == step.dtype and step.compute.maths.keeps_nan(*step.compute.params)


def _inner(step: Any, arrays: Sequence[Any]) -> set[int]:
    """The like reductions that it reads."""
    maths = step.compute.maths
    sources = {box[0] for box in boxes_of(step) if box[0] >= 0 and _is_reduction(arrays[box[0]], maths.form)}
    like = (id for id in sources if maths.form == "sum" or arrays[id].compute.maths is maths)
    return {id for id in like if arrays[id].dtype == step.dtype}


def _runs(step: Any, arrays: Sequence[Any], inner: dict[int, _Runs | None]) -> _Runs | None:
    (operand,), compute = step.operands, step.compute
    data, fill = data_and_fill(operand, arrays)
    neutral = compute.maths.form == "sum" or compute.maths.unpadded(fill, *compute.params)
    if not (neutral and all(inner.values())):
        return None
    pieces = [piece for box in data if (piece := _pieces(box, operand, inner.get(box[0]))) is not None]
    if not 0 < len(pieces) == len(data):
        return None
    table = np.concatenate(pieces, 1)
    item, array, start, nbytes = table[:, np.lexsort(table[[2, 0]])]
    first = np.diff(item, prepend=-1) > 0
    totals = np.bincount(item, nbytes, operand.shape[0])
    if np.ptp(array) or np.ptp(totals) or not (first[1:] | (start[1:] == (start + nbytes)[:-1])).all():
        return None
    return _Runs(int(array[0]), start[first], int(totals[0]))


def _pieces(box: Box, operand: Assembly, inner: _Runs | None) -> np.ndarray | None:
    """Four rows: the item that each piece goes into, and the array, start and length of the data behind it."""
    array, table, modes, dst, src = box
    pitch, width = operand.nbytes // operand.shape[0], operand.dtype.itemsize
    if table or not modes or modes[-1][1:] != (1, 1):
        return None
    unit = width if inner else math.gcd(pitch, dst, modes[-1][0], *(stride for _, stride, _ in modes[:-1]))
    if volume(box) // unit > _MOST_PIECES:
        return None
    dsts, srcs = offsets(None, (*modes[:-1], (modes[-1][0] // unit, unit, unit)))
    behind = (inner.array, inner.starts[(srcs + src) // width], inner.nbytes) if inner else (array, srcs + src, unit)
    return np.stack(np.broadcast_arrays((dsts + dst) // pitch, *behind))


def _as_view(runs: _Runs, dtype: np.dtype) -> Assembly | None:
    array, starts, nbytes = runs
    if (modes := progression(np.arange(len(starts)) * nbytes, starts)) is None:
        return None
    box = array, None, normalise((*modes, (nbytes, 1, 1))), 0, int(starts[0])
    return Assembly(dtype, (len(starts), nbytes // dtype.itemsize), (box,))
