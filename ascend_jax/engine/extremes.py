"""Widens maxima of maxima. A few long reductions cost less than many short ones, and give the same bits."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from ascend_jax.engine.boxes import Box, normalise
from ascend_jax.engine.steps import Assembly, Step, boxes_of, reducing


def widen_extremes(arrays: list[Any]) -> None:
    """In place. Where runs of one step's results all go into one item of the next, it reduces each run at once."""
    reads: dict[int, list[tuple[int, Box]]] = defaultdict(list)
    for id, step in reversed(list(enumerate(arrays))):
        if not isinstance(step, Step):
            continue
        if len(reads[id]) == 1:
            reader, box = reads[id][0]
            if (run := _run(step, arrays[reader], box)) > 1:
                arrays[id], arrays[reader] = _widened(step, run), _repeating(arrays[reader], box, step.nbytes, run)
        for box in boxes_of(step):
            reads[box[0]].append((id, box))


def _run(inner: Step, outer: Step, box: Box) -> int:
    """How many of the inner results lie side by side in each outer item that has any; 0 if they do not."""
    first, second = inner.compute, outer.compute
    if not (first and second and first.maths.form == "extreme" and first.maths.keeps_nan(*first.params)):
        return 0
    _, table, modes, dst, start = box
    if (first.maths, first.params) != (second.maths, second.params) or table or start or not modes:
        return 0
    width, item = inner.dtype.itemsize, second.sources[0].nbytes
    nbytes = min(modes[-1][0], item)
    fits = dst % item + nbytes <= item and dst % width == nbytes % width == inner.nbytes % nbytes == 0
    rows = normalise(((inner.nbytes // nbytes, item, nbytes), (nbytes, 1, 1)))
    return nbytes // width if fits and modes == rows else 0


def _widened(step: Step, run: int) -> Step:
    (operand,) = step.operands
    return reducing(step, operand._replace(shape=(operand.shape[0] // run, operand.shape[1] * run)))


def _repeating(step: Step, box: Box, nbytes: int, run: int) -> Step:
    """The outer step, with each run's one result in all its lanes; or in one, if that is all that it reduces."""
    (operand,), width = step.operands, step.dtype.itemsize
    if (run, nbytes) == (operand.shape[1], operand.nbytes):
        whole = box[0], None, normalise(((nbytes // run, 1, 1),)), 0, 0
        return reducing(step, Assembly(operand.dtype, (operand.shape[0], 1), (whole,)))
    modes = normalise(((nbytes // width // run, operand.shape[1] * width, width), (run, width, 0), (width, 1, 1)))
    boxes = tuple((box[0], None, modes, *box[3:]) if own == box else own for own in operand.boxes)
    return step._replace(operands=(operand._replace(boxes=boxes),))
