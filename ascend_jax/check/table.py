"""A program as NumPy columns, so that most of the checking costs no Python per instruction."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from ascend_jax.isa.op import Op
from ascend_jax.isa.program import Instruction

Pairs = tuple[np.ndarray, np.ndarray]


def spans(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every member of the ranges `start .. start + count`: which range it is in, and its value."""
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) + (starts - np.cumsum(counts) + counts)[which]


def starts_of(counts: Any) -> np.ndarray:
    """Where consecutive groups of these sizes start, and where the last ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def connected(count: int, links: Iterable[tuple[int, int]]) -> np.ndarray:
    """A label for each of `count` things, the same for those that `links` connect."""
    parent = list(range(count))

    def root(node: int) -> int:
        while parent[node] != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    for one, other in links:
        parent[root(one)] = root(other)
    return np.array([root(node) for node in range(count)], np.int64)


class Table:
    """The instructions of all cores, numbered core after core. The checker knows an instruction by that number."""

    def __init__(self, streams: Sequence[Sequence[Instruction]]) -> None:
        self.instructions = list(chain.from_iterable(streams))
        lengths = [len(stream) for stream in streams]
        self.base = starts_of(lengths)
        self.core = np.repeat(np.arange(len(streams)), lengths)

        ops = list(map(itemgetter(0), self.instructions))
        ids = {op: index for index, op in enumerate(dict.fromkeys(ops))}
        self.ops: list[Op] = list(ids)
        self.op = np.fromiter(map(ids.__getitem__, ops), np.int64, len(ops))
        self.pipe = self.column(lambda op: op.pipe, np.int64)

        operands = list(map(itemgetter(1), self.instructions))
        places = list(chain.from_iterable(operands))
        # Operand `k` of instruction `i` is entry `first_place[i] + k` of `space` and `address`.
        self.first_place = starts_of(np.fromiter(map(len, operands), np.int64, len(operands)))
        self.space, self.address = (np.fromiter(map(itemgetter(k), places), np.int64, len(places)) for k in (0, 1))

    def __len__(self) -> int:
        return len(self.instructions)

    def column(self, of: Callable[[Op], Any], dtype: Any = bool) -> np.ndarray:
        """`of(op)` for every instruction."""
        return np.array([of(op) for op in self.ops], dtype)[self.op]

    def where(self, test: Callable[[Op], Any]) -> list[int]:
        return np.flatnonzero(self.column(lambda op: bool(test(op)))).tolist()

    def expand(self, sequence: np.ndarray, counts: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """For a list with `counts[k]` entries for op `k`: a row for each entry of each instruction in `sequence`.

        Returns each row's index in `sequence`, and in that list.
        """
        first, ops = starts_of(counts), self.op[sequence]
        return spans(first[ops], np.diff(first)[ops])

    def number(self, position: tuple[int, int]) -> int:
        return int(self.base[position[0]]) + position[1]

    def sequence(self, runs: Sequence[tuple[int, int, int]]) -> np.ndarray:
        """The instructions of `Order.runs`, one by one."""
        core, start, stop = np.array(runs, np.int64).reshape(-1, 3).T
        return spans(self.base[core] + start, stop - start)[1]
