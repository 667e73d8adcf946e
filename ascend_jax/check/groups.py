"""Finds conflicting uses in about linear time.

Uses of the same bytes, on the same pipe and in the same way, form a *group*; a loop's passes all fall into a few.
Overlap is worked out between groups, once. A pipe starts its work in order, so of all pairs from two groups only
neighbours in time need ordering: the rest follow. That keeps the pairs about as few as the instructions.
"""

from __future__ import annotations

from collections.abc import Collection
from itertools import product
from typing import NamedTuple

import numpy as np

from ascend_jax.arch import Buffer, Pipe
from ascend_jax.check.table import Pairs, spans, starts_of
from ascend_jax.check.uses import Runs, Use, Uses

_CROWD = 32  # how many others a range may overlap, on average


class Ranges(NamedTuple):
    start: np.ndarray
    end: np.ndarray
    owner: np.ndarray


class Pieces(NamedTuple):
    """Row `row` of a `Uses` covers `shapes[shape]` from `start`. A row may come in several pieces."""

    row: np.ndarray
    start: np.ndarray
    shape: np.ndarray
    shapes: list[Runs]

    def ranges(self, which: np.ndarray) -> Ranges:
        """The byte ranges of some pieces, each with its index in `which`."""
        first = starts_of([len(starts) for starts, _ in self.shapes])
        starts, ends = map(np.concatenate, zip(*self.shapes))
        owner, run = spans(first[self.shape[which]], np.diff(first)[self.shape[which]])
        origin = self.start[which][owner]
        return Ranges(origin + starts[run], origin + ends[run], owner)

    def split(self, mask: np.ndarray) -> Pieces:
        """Cuts some pieces into aligned blocks whose sizes are powers of two.

        Sliding windows and growing prefixes all overlap each other, but their blocks coincide, nest or lie apart.
        """
        low, high, owner = self.ranges(np.flatnonzero(mask))
        row, shapes = self.row[mask][owner], list(self.shapes)
        parts, size = [(self.row[~mask], self.start[~mask], self.shape[~mask])], 1
        while (low < high).any():
            left = (low & size > 0) & (low < high)
            low = low + size * left
            right = (high & size > 0) & (low < high)
            high = high - size * right
            for taken, start in (left, low - size), (right, high):
                parts.append((row[taken], start[taken], np.full(taken.sum(), len(shapes))))
            shapes.append((np.array([0]), np.array([size])))
            size *= 2
        row, start, shape = map(np.concatenate, zip(*parts))
        by_row = np.argsort(row, kind="stable")
        return Pieces(row[by_row], start[by_row], shape[by_row], shapes)


def _clash(a: int, b: int, serial: Collection[Pipe]) -> bool:
    """Whether two styles can conflict. A style packs a pipe, a `Use`, and whether the bytes are in GM."""
    (a_pipe, a_kind), (b_pipe, b_kind) = divmod(a >> 1, len(Use)), divmod(b >> 1, len(Use))
    if a & 1 != b & 1 or (a_pipe == b_pipe in serial and not a & 1):
        return False
    return {a_kind, b_kind} not in ({Use.READ}, {Use.ATOMIC}, {Use.READ, Use.LINE})


class Groups:
    """Group `g` is `members[first[g] : first[g + 1]]`: pieces, in the order in which they run."""

    def __init__(self, uses: Uses, pieces: Pieces, serial: Collection[Pipe]) -> None:
        self.pieces, table = pieces, uses.table
        instruction, kind, time = uses.instruction[pieces.row], uses.kind[pieces.row], uses.time[pieces.row]
        core, in_gm = table.core[instruction], uses.space[pieces.row] >= Buffer.GM
        style = (table.pipe[instruction] * len(Use) + kind) * 2 + in_gm
        # All cores share their on-chip groups, one core after another. Writes to GM must form one chain, so they
        # share groups too; reads and atomics need no order among themselves, so each core has its own.
        owner = np.where(in_gm & ((kind == Use.READ) | (kind == Use.ATOMIC)), core, 0)
        local = np.flatnonzero(~in_gm)
        home = uses.home[pieces.row]
        local = local[np.argsort(home[local], kind="stable")]
        time[local] = np.cumsum(np.diff(instruction[local], prepend=-1) != 0) + home[local]

        label = (style * len(pieces.shapes) + pieces.shape) * len(table.base) + owner
        members = np.concatenate([local, np.flatnonzero(in_gm)])
        members = members[np.lexsort((pieces.start[members], label[members]))]
        opens = (np.diff(label[members], prepend=-1) != 0) | (np.diff(pieces.start[members], prepend=-1) != 0)
        self._group_of = np.empty_like(members)
        self._group_of[members] = np.cumsum(opens) - 1
        distinct = opens | (np.diff(time[members], prepend=-1) != 0)
        self.members, opens = members[distinct], opens[distinct]
        self.first = np.append(np.flatnonzero(opens), len(opens))
        self._time = time[self.members]
        self._joins = self._join(style[self.members[opens]], serial)

    def _join(self, style: np.ndarray, serial: Collection[Pipe]) -> list[tuple[np.ndarray, ...]]:
        """For each pair of styles that clash: the ranges of the second that start inside each range of the first.

        That is (the group of each outer range, its first inner range, how many, the group of each inner range).
        """
        clashes = [(a, b) for a, b in product(np.unique(style).tolist(), repeat=2) if _clash(a, b, serial)]
        ranges = {}
        for one in {one for one, _ in clashes}:
            groups = np.flatnonzero(style == one)
            start, end, owner = self.pieces.ranges(self.members[self.first[groups]])
            by_start = np.argsort(start, kind="stable")
            ranges[one] = Ranges(start[by_start], end[by_start], groups[owner[by_start]])
        joins: list[tuple[np.ndarray, ...]] = []
        for outer, inner in ((ranges[a], ranges[b]) for a, b in clashes):
            first = np.searchsorted(inner.start, outer.start)
            joins.append((outer.owner, first, np.searchsorted(inner.start, outer.end) - first, inner.owner))
        return joins

    def crowded(self) -> np.ndarray:
        """The pieces that overlap so many others that listing the pairs would take quadratic time."""
        crowded = np.zeros(len(self.first), bool)
        for outer, _, counts, inner in self._joins:
            if counts.sum() > _CROWD * (len(outer) + len(inner)):
                crowded[outer[counts > _CROWD]] = True
        return crowded[self._group_of]

    def _overlapping(self) -> Pairs:
        """The pairs of groups that conflict. A group of writes that has several uses conflicts with itself."""
        count, repeats, found = len(self.first), np.diff(self.first) > 1, [self.first[:0]]
        for outer, first, counts, inner in self._joins:
            one, other = (groups[at] for groups, at in zip((outer, inner), spans(first, counts)))
            found.append((np.minimum(one, other) * count + np.maximum(one, other))[(one != other) | repeats[one]])
        return np.divmod(np.unique(np.concatenate(found)), count)

    def neighbours(self) -> Pairs:
        """The pairs of rows from conflicting groups between which neither group has another. The rarer one looks."""
        one, other = self._overlapping()
        sizes, first, time = np.diff(self.first), self.first, np.append(self._time, 0)
        rare = np.where(sizes[one] <= sizes[other], one, other)
        pair, mine = spans(first[rare], sizes[rare])
        rare, common = rare[pair], (one + other - rare)[pair]
        period = time.max() + 1
        stamps = np.append(np.repeat(np.arange(len(sizes)), sizes), len(sizes)) * period + time
        stamp = common * period + time[mine]
        after = np.searchsorted(stamps, stamp)
        before = after - 1
        after += stamps[after] == stamp  # an instruction does not race with itself
        back = (before >= first[common]) & ((mine == first[rare]) | (time[mine - 1] <= time[before]))
        ahead = (after < first[common + 1]) & ((mine + 1 == first[rare + 1]) | (time[mine + 1] >= time[after]))
        ahead &= rare != common
        rows = self.pieces.row[self.members]
        return rows[np.append(before[back], mine[ahead])], rows[np.append(mine[back], after[ahead])]
