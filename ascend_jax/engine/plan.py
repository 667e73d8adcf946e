"""Groups the nodes of a program's graph into steps."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from ascend_jax.engine.batches import Laid, lay_out_batch, lay_out_contents
from ascend_jax.engine.products import lay_out_products
from ascend_jax.engine.rewrite import Chain, live_values, merge_bands, merge_chains
from ascend_jax.engine.steps import Assembler, Home, Step, rows_for
from ascend_jax.flow.graph import Constant, Contents, Input, Node, rename, sources_of
from ascend_jax.flow.indirect import STORE
from ascend_jax.flow.views import UNWRITTEN, View
from ascend_jax.isa.contraction import IMG2COL
from ascend_jax.isa.program import Program

_MOST_ROLES = 64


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
    planner = _Planner(values, max(large, 2 * max((array.nbytes for array in program.arrays), default=0)))
    return Plan(planner.run(), {space: planner.assembler.homes[id].array for space, id in ids.items()})


def _partition(ids: Iterable[int], label: Callable[[int], Any]) -> list[list[int]]:
    parts = defaultdict(list)
    for id in ids:
        parts[label(id)].append(id)
    return list(parts.values())


class _Planner:
    """Nodes with the same maths on the same arrays form a group, and all become ready at the same moment."""

    def __init__(self, values: dict[int, Any], budget: int) -> None:
        self.values, self.budget = values, budget
        self.assembler = Assembler()
        self.arrays: list[Any] = []
        self.readers: dict[int, list[int]] = defaultdict(list)
        self.sources: dict[int, set[int]] = {}
        self._groups: list[tuple[int, list[int], bool]] = []  # a heap, so that steps keep the program's order
        for id, value in values.items():
            if isinstance(value, Constant | Input):
                self.assembler.homes[id] = Home(len(self.arrays), 0)
                self.arrays.append(value)
            else:
                self.sources[id] = {source for source in sources_of(value) if source in self.sources}
                for source in self.sources[id]:
                    self.readers[source].append(id)
        self._unplaced = {id: len(sources) for id, sources in self.sources.items()}

    def run(self) -> list[Any]:
        self._queue(_partition((id for id, count in self._unplaced.items() if not count), self._key))
        while self._groups:
            _, group, whole = heapq.heappop(self._groups)
            if whole and len(parts := self._cut(group)) > 1:
                self._queue(parts, whole=False)
            else:
                self._commit(self._lay_out_by_role(group))
        return self.arrays

    def _queue(self, groups: list[list[int]], whole: bool = True) -> None:
        for group in groups:
            heapq.heappush(self._groups, (group[0], group, whole))

    def _key(self, id: int) -> Any:
        value, homes = self.values[id], self.assembler.homes
        if isinstance(value, Chain):
            a, b, _ = zip(*value.links)
            dtypes = tuple(item.dtype for item in value.compute.sources)
            return dtypes, value.depth, *map(self._data_arrays, (a, b, (value.init,)))
        if isinstance(value, Contents) or value.compute.maths is STORE:
            return id
        return value.compute, *[
            homes[sources[0][0]][0] if len(sources) == 1 else frozenset(homes[source][0] for source, _ in sources)
            for _, sources in value.views
        ]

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
        return [lay_out_batch(members, self.assembler)]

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

    def _commit(self, laid: list[Laid]) -> None:
        ready = []
        for step, seats in laid:
            for id, (base, spread) in seats.items():
                self.assembler.homes[id] = Home(len(self.arrays), base, spread)
                for reader in self.readers[id]:
                    self._unplaced[reader] -= 1
                    if not self._unplaced[reader]:
                        ready.append(reader)
            self.arrays.append(step)
        self._queue(_partition(sorted(ready), self._key))

    def _role(self, id: int) -> Any:
        reader = self.values[self.readers[id][0]]
        if not isinstance(reader, Node):
            return self._needed_at[id]
        operand = next(index for index, (_, sources) in enumerate(reader.views) if id in dict(sources))
        return self._needed_at[id], reader.compute, min(operand, len(reader.compute.sources))

    def _cut(self, group: list[int]) -> list[list[int]]:
        members = [self.values[id] for id in group]
        if len(group) == 1 or members[0].compute.maths is IMG2COL:
            return [group]
        if (nbytes := sum(member.nbytes for member in members)) > self.budget:
            return self._cut_large(group, nbytes)
        if isinstance(members[0], Node) and rows_for(sum(member.items for member in members)) is None:
            return _partition(group, lambda id: self.values[id].items % 8 == 0)  # the ragged tail goes on its own
        return [group]

    def _cut_large(self, group: list[int], nbytes: int) -> list[list[int]]:
        """Work that a serial loop consumes bit by bit moves into the loop. Other work runs in independent chunks."""
        turns = _partition(group, self._needed_at.__getitem__)
        if len(turns) > 2:
            self.budget = max(self.budget, 2 * nbytes * max(map(len, turns)) // len(group))  # room for one turn
            return turns
        components = _partition(group, self._component.__getitem__)
        size = 2 ** max(0, math.floor(math.log2(len(components) * self.budget / nbytes / 2)))
        chunks = [components[start : start + size] for start in range(0, len(components), size)]
        return [sorted(id for component in chunk for id in component) for chunk in chunks]

    @cached_property
    def _needed_at(self) -> dict[int, float]:
        """The depth at which a node's result, or what follows directly from it, first waits for other work."""
        depth: dict[int, int] = {}
        for id, sources in self.sources.items():
            depth[id] = 1 + max(map(depth.__getitem__, sources), default=0)
        needed: dict[int, float] = {}
        for id in reversed(self.sources):
            readers = (reader for reader in self.readers[id] if not isinstance(self.values[reader], Contents))
            needed[id] = min((depth[r] if depth[r] > depth[id] + 1 else needed[r] for r in readers), default=math.inf)
        return needed

    @cached_property
    def _component(self) -> dict[int, int]:
        """Labels nodes that are connected other than through the kernel's arrays, or work done on those alone."""
        component: dict[int, int] = {}
        inner = {
            id for id in self.sources if id not in self.assembler.homes and not isinstance(self.values[id], Contents)
        }
        for seed in inner:
            frontier = [seed]
            while frontier:
                id = frontier.pop()
                if id in inner and id not in component:
                    component[id] = seed
                    frontier += [*self.sources[id], *self.readers[id]]
        return component
