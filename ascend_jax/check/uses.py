"""Every use of memory that could take part in a race."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from ascend_jax.arch import Buffer, Pipe
from ascend_jax.check.table import Table, spans
from ascend_jax.isa.op import Op
from ascend_jax.isa.program import Program
from ascend_jax.layout.access import Access

CACHE_LINE = 64
_SPACE_BITS = 40

Runs = tuple[np.ndarray, np.ndarray]
_WHOLE_LINE: Runs = np.array([0]), np.array([CACHE_LINE])


class Use(IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC = 2
    LINE = 3  # the cache line around a scalar store to GM, which is written back whole


def _is_memory(access: Access) -> bool:
    return not Buffer.SCALARS <= access.operand.buffer < Buffer.GM


def _uses_of(op: Op) -> Iterator[tuple[Access, Use]]:
    if any(access.operand.buffer == Buffer.LOG for access in op.writes):
        return  # printing neither causes a race nor hides one
    atomic = {access.operand.index for access in op.writes if op.atomic and access.operand.buffer == Buffer.GM}
    for access in filter(_is_memory, op.reads):
        if access.operand.index not in atomic:
            yield access, Use.READ
    for access in filter(_is_memory, op.writes):
        yield access, Use.ATOMIC if access.operand.index in atomic else Use.WRITE
        if op.pipe == Pipe.S and access.operand.buffer == Buffer.GM and not atomic:
            yield access, Use.LINE


class Uses:
    """Columns with a row for each use by the instructions in `sequence`, in that order.

    A row covers `shapes[shape]` from `start`, an address in one range that holds all spaces far apart.
    """

    def __init__(self, table: Table, sequence: np.ndarray, program: Program | None = None) -> None:
        self.table = table
        by_op = [list(_uses_of(op)) for op in table.ops]
        self._entries = [entry for entries in by_op for entry in entries]
        time, entry = table.expand(sequence, list(map(len, by_op)))
        operand = np.array([access.operand.index for access, _ in self._entries], np.int64)[entry]
        kind = np.array([kind for _, kind in self._entries], np.int64)[entry]
        space = table.space[table.first_place[sequence[time]] + operand]

        written = np.isin(space, np.unique(space[kind != Use.READ]))
        self.time, self._entry, self.operand, self.kind, self.space = (
            column[written] for column in (time, entry, operand, kind, space)
        )
        self.instruction = sequence[self.time]
        self.address = table.address[table.first_place[self.instruction] + self.operand]
        self.indirect = self.operand == table.column(_indirect_operand, np.int64)[self.instruction]
        self.address[(self.kind == Use.LINE) & ~self.indirect] &= -CACHE_LINE
        self.start = (self._frames() << _SPACE_BITS) + self.address
        self.shapes, self.shape = self._distinct_shapes()
        # The core whose buffer each row is in; -1 for GM.
        self.home = np.where(self.space >= Buffer.GM, -1, table.core[self.instruction])
        if program and any(op.elsewhere for op in table.ops):
            for row in np.flatnonzero(table.column(lambda op: bool(op.elsewhere))[self.instruction]).tolist():
                op = table.instructions[self.instruction[row]].op
                self.home[row] = program.home(self.home[row], op, self.operand[row])

    def __len__(self) -> int:
        return len(self.time)

    def runs(self, row: int) -> Runs:
        """The byte ranges of one use, in its space."""
        starts, ends = self.shapes[self.shape[row]]
        return starts + self.address[row], ends + self.address[row]

    def _frames(self) -> np.ndarray:
        """The space of each row. Addresses with a run-time offset compare only with others that share the offset."""
        table, frames = self.table, self.space.copy()
        at = self.instruction[self.indirect]
        if len(at):
            scalar = table.address[table.first_place[at + 1] - 1]
            scale = table.column(lambda op: op.indirect.scale if op.indirect else 0, np.int64)[at]
            keys = np.stack([table.core[at], scalar, scale, frames[self.indirect]], -1)
            frames[self.indirect] = frames.max() + 1 + np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        return frames

    def _distinct_shapes(self) -> tuple[list[Runs], np.ndarray]:
        shapes: dict[bytes, tuple[int, Runs]] = {}
        shape_of = np.zeros(len(self._entries), np.int64)
        for entry in np.flatnonzero(np.bincount(self._entry)).tolist():
            access, kind = self._entries[entry]
            runs = _WHOLE_LINE if kind == Use.LINE else access.runs
            shape_of[entry] = shapes.setdefault(runs[0].tobytes() + runs[1].tobytes(), (len(shapes), runs))[0]
        return [runs for _, runs in shapes.values()], shape_of[self._entry]


def _indirect_operand(op: Op) -> int:
    return op.indirect.operand if op.indirect else -1


def shared_bytes(a: Runs, b: Runs) -> Runs:
    """The ranges that two sets of sorted ranges have in common."""
    first = np.searchsorted(b[1], a[0], "right")
    left, right = spans(first, np.searchsorted(b[0], a[1]) - first)
    return np.maximum(a[0][left], b[0][right]), np.minimum(a[1][left], b[1][right])
