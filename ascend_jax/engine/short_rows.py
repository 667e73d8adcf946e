"""Keeps work on short rows out of the loops of a sum, which run along many rows and would not vectorise it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ascend_jax.engine.steps import Assembly, Step


def store_short_rows(arrays: list[Any]) -> None:
    """In place."""
    rows: dict[int, int] = {}  # by element-wise step, as `_row` gives them
    for id, step in enumerate(arrays):
        if not (isinstance(step, Step) and step.compute):
            continue
        if step.compute.is_elementwise:
            rows[id] = math.gcd(*(_row(operand, rows) for operand in step.operands))
        elif _is_sum(step):
            row, lanes = _row(step.operands[0], rows), step.operands[0].shape[-1]
            if row == lanes or row % lanes:
                arrays[id] = apart_if_sum(step)


def apart_if_sum(step: Step) -> Step:
    return step._replace(operands=(step.operands[0]._replace(stored=True),)) if _is_sum(step) else step


def _is_sum(step: Step) -> bool:
    return step.compute is not None and step.compute.maths.form == "sum" and step.dtype == np.float32


def _row(operand: Assembly, rows: dict[int, int]) -> int:
    """The elements after which the operand, or anything that XLA fuses into it, jumps to another address; 0 if none."""
    if len(operand.boxes) != 1 or operand.boxes[0][1]:
        return 1
    array, _, modes, _, _ = operand.boxes[0]
    width = operand.dtype.itemsize
    axes = [count // width if dst == 1 else count for count, dst, _ in modes if (count, dst) != (width, 1)]
    return math.gcd(axes[-1] if len(axes) > 1 else 0, rows.get(array, 0))
