"""Leaves out the padding at the end of a reduction's rows, which XLA would write out one lane at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ascend_jax.engine.assemble import bytes_read, has_whole_lanes
from ascend_jax.engine.boxes import Box, normalise, volume
from ascend_jax.engine.steps import Assembly, Step, assembly, reducing
from ascend_jax.flow.graph import Constant


def trim_rows(arrays: list[Any]) -> None:
    """In place."""
    for id, step in enumerate(arrays):
        if isinstance(step, Step) and step.compute and step.compute.maths.unpadded:
            arrays[id] = _trimmed(step, arrays) or step


def data_and_fill(operand: Assembly, arrays: Sequence[Any]) -> tuple[list[Box], np.ndarray]:
    """Its boxes other than constants, and the values of those. No boxes if it has holes, or lanes made of parts."""
    if not has_whole_lanes(operand) or sum(map(volume, operand.boxes)) != operand.nbytes:
        return [], np.zeros(0, operand.dtype)
    padding = [box for box in operand.boxes if box[0] >= 0 and isinstance(arrays[box[0]], Constant)]
    fill = np.frombuffer(b"".join(bytes_read(arrays[box[0]].data, box) for box in padding), operand.dtype)
    constants = {box[0] for box in padding}
    return [box for box in operand.boxes if box[0] not in constants], fill


def _trimmed(step: Step, arrays: list[Any]) -> Step | None:
    assert step.compute and step.compute.maths.unpadded
    (rows,), pitch = step.operands, step.compute.sources[0].nbytes
    data, fill = data_and_fill(rows, arrays)
    if not (data and fill.size):
        return None
    length = max(_end_in_row(box, pitch) for box in data)
    if sum(map(volume, data)) != rows.shape[0] * length:
        return None
    params = step.compute.maths.unpadded(fill, *step.compute.params)
    if params is None:
        return None
    shape = rows.shape[0], length // rows.dtype.itemsize
    return reducing(step, assembly(rows.dtype, shape, [_repitched(box, pitch, length) for box in data]), params)


def _end_in_row(box: Box, pitch: int) -> int:
    """Beyond the pitch, unless the box keeps to the same columns in every row."""
    _, table, modes, dst, _ = box
    if table or any(stride < 0 for _, stride, _ in modes):
        return pitch + 1
    return dst % pitch + 1 + sum((count - 1) * stride for count, stride, _ in modes if stride % pitch)


def _repitched(box: Box, old: int, new: int) -> Box:
    def moved(offset: int) -> int:
        return offset // old * new + offset % old

    array, _, modes, dst, src = box
    return array, None, normalise(tuple((count, moved(to), by) for count, to, by in modes)), moved(dst), src
