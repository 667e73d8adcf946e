"""Finds runs of steps that repeat, so that XLA compiles each once, as the body of a scan."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ascend_jax.engine.assemble import as_read
from ascend_jax.engine.boxes import Box, Table, normalise, progression, volume
from ascend_jax.engine.plan import Plan
from ascend_jax.engine.steps import Assembly, Step, boxes_of, redirected
from ascend_jax.isa.contraction import MATMUL

_MOST_TRIES = 24
_MOST_CARRIED_TURNS = 3
_LEAST_LARGE_TURNS = 4
_LEAST_FUSED_BYTES = 1 << 18
_FUSED_DEARER = 4  # times the steps must be saved, for a loop to pay that unrolled would be fused


class Reference(NamedTuple):
    """What one box of a loop's body reads on each turn."""

    array: int  # on the first turn
    moves: bool  # whether it is a step of the loop, and so another array on every turn
    starts: np.ndarray


class Loop(NamedTuple):
    start: int  # the id of the first step's array
    period: int
    turns: int
    references: list[list[Reference]]  # for each step of the body, for each of its boxes
    stacks: dict[int, int]  # place in the body -> the array that holds its results of all turns
    carried: dict[int, int]  # place in the body -> how many of its latest results are kept

    @property
    def end(self) -> int:
        return self.start + self.period * self.turns


def read_ahead(box: Box, starts: np.ndarray, dtype: np.dtype) -> tuple[Assembly, Box]:
    """What a box reads on all turns, a row for each; and the box that reads the same from one such row."""
    array, table, modes, dst, _ = box
    packing, unpacking, nbytes = [], [], 1
    for count, dst_stride, src_stride in reversed(modes):
        unpacking.append((count, dst_stride, nbytes if src_stride else 0))
        if src_stride:
            packing.append((count, nbytes, src_stride))
            nbytes *= count
    srcs = np.add.outer(starts, table.src if table else 0).ravel()
    dsts = np.arange(len(srcs)) * nbytes
    outer = progression(dsts, srcs)
    irregular = None if outer else Table(dsts, srcs - srcs[0])
    packed = array, irregular, normalise((*(outer or ()), *packing)), 0, int(srcs[0])
    rows = Assembly(dtype, (len(starts), len(srcs) // len(starts) * nbytes // dtype.itemsize), (packed,))
    return rows, (array, table and Table(table.dst, dsts[: len(table.dst)]), normalise(tuple(unpacking)), dst, 0)


def _refines_in_place(loop: Loop, body: list[Step]) -> bool:
    """As a polynomial does. Unrolled, it is a few passes over a large array; rolled, one for each turn."""
    sliding = (
        volume(as_read(box))
        for step, references in zip(body, loop.references)
        for box, reference in zip(boxes_of(step), references)
        if np.ptp(reference.starts)
    )
    nbytes = max(step.nbytes for step in body)
    elementwise = all(step.compute and step.compute.is_elementwise for step in body)
    return elementwise and nbytes >= _LEAST_FUSED_BYTES and 8 * sum(sliding) < nbytes


class Roller:
    """Rolls `plan.arrays` in place: later steps read a loop's results from its stacks, whose ids are negative."""

    def __init__(self, plan: Plan, least_saving: int, large: float = math.inf) -> None:
        self.arrays: list[Any] = plan.arrays
        self.least_saving, self.large = least_saving, large
        self._kinds: dict[Any, int] = {}
        self._tokens = [self._token(array) for array in self.arrays]
        self._readers: dict[int, list[int]] = defaultdict(list)
        for id, step in enumerate(self.arrays):
            for box in boxes_of(step) if isinstance(step, Step) else ():
                self._readers[box[0]].append(id)
        self._index()
        self._stacks = 0

    def _token(self, step: Any) -> int:
        if not isinstance(step, Step) or step.compute is None:
            return -1
        return self._kinds.setdefault(step.form, len(self._kinds))

    def _index(self) -> None:
        self._occurrences = defaultdict(list)
        for id, token in enumerate(self._tokens):
            self._occurrences[token].append(id)

    def loops(self) -> dict[int, Loop]:
        loops, start = {}, 0
        while start < len(self.arrays):
            found = self._longest(start) if self._tokens[start] >= 0 else None
            if found and self._pays(found):
                loops[start] = found
                self._keep_results(found)
            start = loops[start].end if start in loops else start + 1
        return loops

    def _pays(self, loop: Loop) -> bool:
        """In compile time; or in memory, since XLA may compute the products of all unrolled turns at once."""
        body = self.arrays[loop.start : loop.start + loop.period]
        products = sum(step.nbytes for step in body if step.compute.maths is MATMUL)
        least = self.least_saving * (_FUSED_DEARER if _refines_in_place(loop, body) else 1)
        return (loop.turns - 1) * loop.period >= least or (
            loop.turns >= _LEAST_LARGE_TURNS and loop.turns * products > self.large
        )

    def _longest(self, start: int) -> Loop | None:
        later = self._occurrences[self._tokens[start]]
        best, at = None, bisect_right(later, start)
        for _ in range(_MOST_TRIES):
            if at == len(later):
                break
            loop = self._repeat(start, later[at] - start)
            if loop and (best is None or loop.end > best.end):
                best = loop
            at = bisect_right(later, loop.end - 1) if loop else at + 1  # multiples of a period add nothing
        return best

    def _repeat(self, start: int, period: int) -> Loop | None:
        tokens, middle = self._tokens, start + period
        body = tokens[start:middle]
        if tokens[middle : middle + period] != body or -1 in body:
            return None

        def reads(turn: int) -> list[Box]:
            first = start + turn * period
            return [box for step in self.arrays[first : first + period] for box in boxes_of(step)]

        turns = [reads(0)]
        arrays = [box[0] for box in turns[0]]
        moves = [box[0] != array for box, array in zip(reads(1), arrays)]
        for array, moving in zip(arrays, moves):
            if self._mismatch(array, start, period) if moving else array >= start:
                return None
        while tokens[(first := start + len(turns) * period) : first + period] == body:
            boxes, shift = reads(len(turns)), len(turns) * period
            if any(box[0] != array + moving * shift for box, array, moving in zip(boxes, arrays, moves)):
                break
            turns.append(boxes)
        if len(turns) < 2:
            return None
        starts = np.array([[box[4] for box in boxes] for boxes in turns]).reshape(len(turns), -1).T
        references = iter(map(Reference, arrays, moves, starts))
        by_step = [[next(references) for _ in boxes_of(step)] for step in self.arrays[start:middle]]
        return Loop(start, period, len(turns), by_step, {}, {})

    def _mismatch(self, array: int, start: int, period: int) -> bool:
        """Whether the arrays from before the loop that a moving reference starts on cannot be its carry."""
        if array < max(start - _MOST_CARRIED_TURNS * period, 0):
            return True
        steps = self.arrays[array : start + period : period]
        return not all(isinstance(step, Step) and step[2:] == steps[-1][2:] for step in steps)

    def _keep_results(self, loop: Loop) -> None:
        for reference in (reference for step in loop.references for reference in step if reference.moves):
            back, place = divmod(reference.array - loop.start, loop.period)
            loop.carried[place] = max(loop.carried.get(place, 0), -back)
        moved: dict[int, tuple[int, int]] = {}
        readers: set[int] = set()
        for place in range(loop.period):
            ids = range(loop.start + place, loop.end, loop.period)
            used = [turn for turn, id in enumerate(ids) if self._readers[id] and self._readers[id][-1] >= loop.end]
            if used and loop.turns - used[0] <= _MOST_CARRIED_TURNS:
                loop.carried[place] = max(loop.carried.get(place, 0), loop.turns - used[0])
            elif used:
                self._stacks -= 1
                loop.stacks[place] = self._stacks
                moved |= {id: (self._stacks, turn * self.arrays[id].nbytes) for turn, id in enumerate(ids)}
                readers |= {reader for id in ids for reader in self._readers[id] if reader >= loop.end}
        for reader in readers:
            self.arrays[reader] = redirected(self.arrays[reader], moved)
            self._tokens[reader] = self._token(self.arrays[reader])
        if readers:
            self._index()
