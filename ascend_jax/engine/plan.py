"""Groups the nodes of a program's graph into steps."""

from __future__ import annotations

import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from ascend_jax.engine.batches import Laid, lay_out_batch, lay_out_contents
from ascend_jax.engine.cascades import merge_extremes
from ascend_jax.engine.dependences import Dependences
from ascend_jax.engine.products import lay_out_products
from ascend_jax.engine.ragged import is_ragged, lay_out_rows
from ascend_jax.engine.rewrite import Chain, live_values, merge_bands, merge_chains
from ascend_jax.engine.shelves import shelve
from ascend_jax.engine.short_rows import store_short_rows
from ascend_jax.engine.steps import Assembler, Home, Step, nbytes_of, rows_for, without_unread
from ascend_jax.engine.trimming import trim_rows
from ascend_jax.flow.graph import Constant, Contents, Input, Node, rename
from ascend_jax.flow.indirect import LOOK_UP, STORE
from ascend_jax.flow.views import UNWRITTEN, Source, View
from ascend_jax.isa.contraction import IMG2COL
from ascend_jax.isa.program import Program

_MOST_ROLES = 64
_SCALAR_BYTES = 8
_LEAST_STRETCHES = 4
_STRETCHES_IN_LARGE = 16  # smaller stretches would not pay for their turn of a loop

# Groups are laid out by rank, then in the program's order. A stretch's rank is its turn and its chains' end; others
# have none.
_Rank = tuple[float, ...]
_LAST: _Rank = (math.inf,)


class Plan(NamedTuple):
    arrays: list[Constant | Input | Step]  # an array's id is its index; constants and inputs come first
    outputs: dict[int, int]  # space -> array

    def steps(self) -> dict[int, Step]:
        return {id: step for id, step in enumerate(self.arrays) if isinstance(step, Step)}


def make_plan(program: Program, large: int) -> Plan:
    """A step is cut up if its result has more than `large` bytes and outgrows the program's own arrays."""
    graph, outputs = rename(program)
    outputs = dict(outputs)
    values, uses = live_values(graph.values, outputs.values())
    merge_bands(values, outputs, graph.views)
    merge_chains(values, uses)
    ids = dict(zip(outputs, range(len(graph.values), len(graph.values) + len(outputs))))
    values |= {ids[space]: contents for space, contents in outputs.items()}
    budget = max(large, 2 * max((array.nbytes for array in program.arrays), default=0))
    planner = _Planner(values, program.shared_bytes, budget, large // _STRETCHES_IN_LARGE)
    arrays = planner.run()
    results = {space: planner.assembler.homes[id].array for space, id in ids.items()}
    if planner.needs_shelves:
        arrays, renumbered = shelve(arrays, planner.stretches)
        results = {space: renumbered[array] for space, array in results.items()}
    if spare := merge_extremes(arrays):
        arrays, renumbered = without_unread(arrays, spare)
        results = {space: renumbered[array] for space, array in results.items()}
    trim_rows(arrays)
    store_short_rows(arrays)
    return Plan(arrays, results)


def _partition(ids: Iterable[int], label: Callable[[int], Any]) -> list[list[int]]:
    parts = defaultdict(list)
    for id in ids:
        parts[label(id)].append(id)
    return list(parts.values())


class _Planner:
    """Nodes with the same maths on the same arrays form a group, and all become ready at the same moment."""

    def __init__(self, values: dict[int, Any], input_bytes: dict[int, int], budget: int, least_stretch: int) -> None:
        self.values, self.input_bytes, self.budget, self.least_stretch = values, input_bytes, budget, least_stretch
        self.dependences = Dependences(values)
        self.assembler = Assembler({id for id in self.dependences.given if isinstance(values[id], Constant)})
        self.arrays: list[Any] = []
        self.stretches: list[list[int]] = []  # the steps of each; see shelves.py
        self.needs_shelves = False
        self._groups: list[tuple[_Rank, int, list[int], bool]] = []  # a heap
        self._ragged: dict[Any, list[int]] = {}  # groups that wait until no other is left
        self._has_ragged_rows = False
        self._unplaced = {id: len(sources) for id, sources in self.dependences.sources.items()}
        for id in sorted(self.dependences.given):
            self.assembler.homes[id] = Home(len(self.arrays), 0)
            self.arrays.append(values[id])

    def run(self) -> list[Any]:
        self._queue(_partition((id for id, count in self._unplaced.items() if not count), self._key))
        latest: _Rank = ()
        while queued := self._next():
            rank, group, whole = queued
            if whole and not rank and (stretches := self._cut_into_stretches(group)):
                for own, part in stretches.items():
                    self._queue([part], own, whole=False)
            elif whole and len(parts := self._cut(group)) > 1:
                self._queue(parts, rank, whole=False)
            else:
                first = len(self.arrays)
                self._commit(self._lay_out_by_role(group), rank)
                if rank and rank != _LAST:
                    if rank != latest:
                        self.stretches.append([])
                    self.stretches[-1] += range(first, len(self.arrays))
                latest = rank
        return self.arrays

    def _next(self) -> tuple[_Rank, list[int], bool] | None:
        while self._groups:
            rank, _, group, whole = heapq.heappop(self._groups)
            if rank or not whole or not self._put_off(group):
                return rank, group, whole
        if not self._ragged:
            return None
        key = min(self._ragged, key=lambda key: self.dependences.depth[self._ragged[key][0]])
        return (), sorted(self._ragged.pop(key)), True

    def _queue(self, groups: list[list[int]], rank: _Rank = (), whole: bool = True) -> None:
        for group in groups:
            is_last = rank and isinstance(self.values[group[0]], Contents)
            heapq.heappush(self._groups, (_LAST if is_last else rank, group[0], group, whole))

    def _put_off(self, group: list[int]) -> bool:
        """Rows of many lengths get their scalars from several steps. They wait for each other, to stay one matrix.

        So does the small work that makes those scalars, which would otherwise be compiled for each kind of row.
        """
        nodes = [self.values[id] for id in group]
        if not isinstance(nodes[0], Node) or not (self._has_ragged_rows or is_ragged(nodes)):
            return False
        self._has_ragged_rows = True
        longest = max(nodes, key=lambda node: node.items)
        key = longest.compute, *(self._arrays_of(sources) for recipe, sources in longest.views if recipe.dense)
        if key not in self._ragged and not is_ragged(nodes):
            if longest.nbytes > _SCALAR_BYTES or longest.compute.maths in (LOOK_UP, STORE):
                return False
            key = key[:1]
        self._ragged.setdefault(key, []).extend(group)
        return True

    def _key(self, id: int) -> Any:
        value, homes = self.values[id], self.assembler.homes
        if isinstance(value, Chain):
            a, b, _ = zip(*value.links)
            dtypes = tuple(item.dtype for item in value.compute.sources)
            return dtypes, value.depth, *map(self._data_arrays, (a, b, (value.init,)))
        if isinstance(value, Contents) or value.compute.maths is STORE:
            return id
        return value.compute, *[
            homes[sources[0][0]][0] if len(sources) == 1 else self._arrays_of(sources) for _, sources in value.views
        ]

    def _arrays_of(self, sources: Iterable[Source]) -> int | frozenset[int]:
        homes = self.assembler.homes
        arrays = frozenset([homes[source][0] for source, _ in sources])
        return min(arrays) if len(arrays) == 1 else arrays

    def _data_arrays(self, views: Iterable[View | None]) -> frozenset[int]:
        """Padding does not count, so that ragged edges join the product that they belong to."""
        sources = {source for view in views if view for source, _ in view[1]} - {UNWRITTEN}
        return frozenset(self.assembler.homes[id].array for id in sources if not isinstance(self.values[id], Constant))

    def _lay_out(self, group: list[int]) -> list[Laid]:
        members = {id: self.values[id] for id in group}
        first = members[group[0]]
        if isinstance(first, Chain):
            return lay_out_products(members, self.assembler, self.arrays)
        if isinstance(first, Contents):
            step = Step(None, (lay_out_contents(first, self.assembler),), first.dtype, first.nbytes)
            return [(step, {group[0]: (0, None)})]
        rows = lay_out_rows(members, self.assembler, self._size_of) if is_ragged(members.values()) else None
        return [rows or lay_out_batch(members, self.assembler)]

    def _size_of(self, id: int) -> int:
        return nbytes_of(self.arrays[id], self.input_bytes)

    def _lay_out_by_role(self, group: list[int]) -> list[Laid]:
        """Nodes can be alike yet play different parts, as the taps of a stencil do. Apart, each may be a plain view."""

        def untidiness(laid: list[Laid]) -> int:
            return max(sum(operand.untidy for operand in step.operands) for step, _ in laid)

        together = self._lay_out(group)
        if len(group) > 1 and untidiness(together) and 1 < len(parts := _partition(group, self._role)) <= _MOST_ROLES:
            apart = [laid for part in parts for laid in self._lay_out(part)]
            if untidiness(apart) < untidiness(together):
                return apart
        return together

    def _commit(self, laid: list[Laid], rank: _Rank) -> None:
        homes, readers, unplaced, ready = self.assembler.homes, self.dependences.readers, self._unplaced, []
        for step, seats in laid:
            array = len(self.arrays)
            for id, (base, spread) in seats.items():
                homes[id] = tuple.__new__(Home, (array, base, spread))
                for reader in readers[id]:
                    unplaced[reader] -= 1
                    if not unplaced[reader]:
                        ready.append(reader)
            self.arrays.append(step)
        self._queue(_partition(sorted(ready), self._key), rank)

    def _role(self, id: int) -> Any:
        reader = self.values[self.dependences.readers[id][0]]
        if not isinstance(reader, Node):
            return self.dependences.needed_at[id]
        operand = next(index for index, (_, sources) in enumerate(reader.views) if id in dict(sources))
        return self.dependences.needed_at[id], reader.compute, min(operand, len(reader.compute.sources))

    def _cut(self, group: list[int]) -> list[list[int]]:
        members = [self.values[id] for id in group]
        if len(group) == 1 or members[0].compute.maths is IMG2COL:
            return [group]
        if (nbytes := self._nbytes(group)) > self.budget:
            return self._cut_large(group, nbytes)
        if isinstance(members[0], Node) and not is_ragged(members) and not rows_for(sum(m.items for m in members)):
            return _partition(group, lambda id: self.values[id].items % 8 == 0)  # the ragged tail goes on its own
        return [group]

    def _cut_into_stretches(self, group: list[int]) -> dict[_Rank, list[int]]:
        """Work that serial chains consume bit by bit is cut by turn, and by the length of the chain.

        Whole turns shrink as chains end, but these parts have one size, and perhaps another at a ragged edge.
        """
        if len(group) < _LEAST_STRETCHES or self.values[group[0]].compute.maths is IMG2COL:
            return {}
        nbytes = self._nbytes(group)
        # Other large work that the chains consume would have to be done in full before them.
        others = itertools.accumulate(self._nbytes(other) for _, _, other, _ in self._groups)
        if nbytes < _LEAST_STRETCHES * self.least_stretch or any(4 * total > nbytes for total in others):
            return {}
        needed_at, ends_at = self.dependences.needed_at, self.dependences.ends_at
        parts: dict[_Rank, list[int]] = defaultdict(list)
        for id in group:
            parts[0 if needed_at[id] == math.inf else needed_at[id], ends_at[id]].append(id)  # a first turn never waits
        sizes, turns = Counter(map(self._nbytes, parts.values())), {turn for turn, _ in parts}
        regular = len(sizes) <= 2 and max(sizes.values()) >= _LEAST_STRETCHES and len(turns) > 2
        if not regular or max(sizes) < self.least_stretch:
            return {}
        self.budget = max(self.budget, 2 * max(sizes))
        # Chains of one length roll without them, and are quicker so. But products would then take more memory.
        self.needs_shelves |= len({end for _, end in parts}) > 1 or isinstance(self.values[group[0]], Chain)
        return parts

    def _nbytes(self, group: list[int]) -> int:
        first = self.values[group[0]]
        if len(group) > 1 and isinstance(first, Node):
            return first.compute.result.nbytes * sum([self.values[id].items for id in group])
        return sum([self.values[id].nbytes for id in group])

    def _cut_large(self, group: list[int], nbytes: int) -> list[list[int]]:
        """Work that a serial loop consumes bit by bit moves into the loop. Other work runs in independent chunks."""
        turns = _partition(group, self.dependences.needed_at.__getitem__)
        if len(turns) > 2:
            self.budget = max(self.budget, 2 * nbytes * max(map(len, turns)) // len(group))  # room for one turn
            return turns
        # In the order of their data, whichever core they are on, so that each chunk reads one stretch of it.
        components = sorted(_partition(group, self._component.__getitem__), key=lambda ids: self._addresses(ids[0]))
        size = 2 ** max(0, math.floor(math.log2(len(components) * self.budget / nbytes / 2)))
        chunks = [components[start : start + size] for start in range(0, len(components), size)]
        return [sorted(id for component in chunk for id in component) for chunk in chunks]

    def _addresses(self, id: int) -> list[tuple[int, int]]:
        return [self.assembler.address(view) for view in self.values[id].views]

    @cached_property
    def _component(self) -> dict[int, int]:
        return self.dependences.components(self.assembler.homes)
