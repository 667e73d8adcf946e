"""Which instructions touch the same bytes, one of them writing.

Uses of the same bytes, on the same pipe and in the same way, form a *group*; a loop's passes all fall into a few.
Overlap is worked out between groups, once. A pipe starts its work in order, so of all pairs from two groups only
neighbours in time need ordering: the rest follow. That keeps the pairs about as few as the instructions.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import combinations_with_replacement

import numpy as np

from ascend_jax.arch import Buffer, Pipe
from ascend_jax.check.table import Table, spans, starts_of
from ascend_jax.check.uses import Use, Uses
from ascend_jax.isa.program import Instruction

Pairs = tuple[np.ndarray, np.ndarray]
_NONE = np.zeros(0, np.int64)


def dependences(instructions: Sequence[Instruction]) -> list[list[int]]:
    """For each instruction of one core, earlier ones that it conflicts with. Ordering these orders every conflict."""
    uses = Uses(Table([instructions]), np.arange(len(instructions)))
    earlier, later = (uses.instruction[rows] for rows in conflicts(uses))
    result: list[list[int]] = [[] for _ in instructions]
    for pair in np.unique(later * len(instructions) + earlier).tolist():
        result[pair // len(instructions)].append(pair % len(instructions))
    return result


def conflicts(uses: Uses, serial: Collection[Pipe] = ()) -> Pairs:
    """Rows of `uses`, earlier and later. Leaves out on-chip pairs within a `serial` pipe."""
    if not len(uses):
        return _NONE, _NONE
    groups = _Groups(uses)
    earlier, later = groups.neighbours(*groups.overlapping(serial))
    core = uses.table.core[uses.instruction]
    same_core = core[earlier] == core[later]
    by_line = (uses.kind[earlier] == Use.LINE) | (uses.kind[later] == Use.LINE)
    real = np.where(by_line, ~same_core, same_core | (uses.space[later] >= Buffer.GM))
    return earlier[real], later[real]


def _clash(a: int, b: int, serial: Collection[Pipe]) -> bool:
    """Whether two of `_Groups.style` can conflict."""
    (a_pipe, a_kind), (b_pipe, b_kind) = divmod(a >> 1, len(Use)), divmod(b >> 1, len(Use))
    if a & 1 != b & 1 or (a_pipe == b_pipe in serial and not a & 1):
        return False
    return {a_kind, b_kind} not in ({Use.READ}, {Use.ATOMIC}, {Use.READ, Use.LINE})


def _starting_inside(ranges: tuple[np.ndarray, ...], others: tuple[np.ndarray, ...]) -> Pairs:
    """The groups of each pair of a range and another that starts inside it. Both are (starts, ends, groups), sorted."""
    first = np.searchsorted(others[0], ranges[0])
    outer, inner = spans(first, np.searchsorted(others[0], ranges[1]) - first)
    return ranges[2][outer], others[2][inner]


class _Groups:
    def __init__(self, uses: Uses) -> None:
        self.uses, table = uses, uses.table
        core, in_gm = table.core[uses.instruction], uses.space >= Buffer.GM
        style = (table.pipe[uses.instruction] * len(Use) + uses.kind) * 2 + in_gm
        # All cores share their on-chip groups, one core after another. Writes to GM must form one chain, so they
        # share groups too; reads and atomics need no order among themselves, so each core has its own.
        owner = np.where(in_gm & ((uses.kind == Use.READ) | (uses.kind == Use.ATOMIC)), core, 0)
        time = uses.time.copy()
        local = np.flatnonzero(~in_gm)
        local = local[np.argsort(core[local], kind="stable")]
        time[local] = np.cumsum(np.diff(uses.instruction[local], prepend=-1) != 0)

        label = (style * len(uses.shapes) + uses.shape) * len(table.base) + owner
        rows = np.concatenate([local, np.flatnonzero(in_gm)])
        rows = rows[np.lexsort((uses.start[rows], label[rows]))]
        opens = (np.diff(label[rows], prepend=-1) != 0) | (np.diff(uses.start[rows], prepend=-1) != 0)
        distinct = opens | (np.diff(time[rows], prepend=-1) != 0)
        self.rows, opens = rows[distinct], opens[distinct]
        self.time = time[self.rows]
        self.first = np.append(np.flatnonzero(opens), len(opens))
        self.style = style[self.rows[opens]]
        self.period = int(self.time.max()) + 1
        self.stamps = (np.cumsum(opens) - 1) * self.period + self.time

    def _ranges(self, styles: Collection[int]) -> dict[int, tuple[np.ndarray, ...]]:
        """For each style, the byte ranges of its groups: starts, ends and groups, sorted by start."""
        uses = self.uses
        first_run = starts_of([len(starts) for starts, _ in uses.shapes])
        starts, ends = map(np.concatenate, zip(*uses.shapes))
        ranges: dict[int, tuple[np.ndarray, ...]] = {}
        for style in styles:
            groups = np.flatnonzero(self.style == style)
            rows = self.rows[self.first[groups]]
            which, run = spans(first_run[uses.shape[rows]], np.diff(first_run)[uses.shape[rows]])
            origin = uses.start[rows][which]
            by_start = np.argsort(origin + starts[run], kind="stable")
            ranges[style] = (origin + starts[run])[by_start], (origin + ends[run])[by_start], groups[which[by_start]]
        return ranges

    def overlapping(self, serial: Collection[Pipe]) -> Pairs:
        """The pairs of groups that conflict. A group of writes that has several uses conflicts with itself."""
        styles = np.unique(self.style).tolist()
        clashes = [pair for pair in combinations_with_replacement(styles, 2) if _clash(*pair, serial)]
        ranges = self._ranges({style for pair in clashes for style in pair})
        count, found = len(self.style), [_NONE]
        repeats = np.diff(self.first) > 1
        for a, b in {*clashes, *(pair[::-1] for pair in clashes)}:
            one, other = _starting_inside(ranges[a], ranges[b])
            found.append((np.minimum(one, other) * count + np.maximum(one, other))[(one != other) | repeats[one]])
        return np.divmod(np.unique(np.concatenate(found)), count)

    def neighbours(self, one: np.ndarray, other: np.ndarray) -> Pairs:
        """The pairs of uses from each pair of groups between which neither has another. The rarer group looks."""
        sizes, first = np.diff(self.first), self.first
        rare = np.where(sizes[one] <= sizes[other], one, other)
        pair, mine = spans(first[rare], sizes[rare])
        rare, common = rare[pair], (one + other - rare)[pair]
        time = np.append(self.time, 0)
        stamp = common * self.period + time[mine]
        after = np.searchsorted(self.stamps, stamp)
        before = after - 1
        after += np.append(self.stamps, -1)[after] == stamp  # an instruction does not race with itself
        back = (before >= first[common]) & ((mine == first[rare]) | (time[mine - 1] <= time[before]))
        ahead = (after < first[common + 1]) & ((mine + 1 == first[rare + 1]) | (time[mine + 1] >= time[after]))
        ahead &= rare != common
        earlier, later = np.concatenate([before[back], mine[ahead]]), np.concatenate([mine[back], after[ahead]])
        return self.rows[earlier], self.rows[later]
