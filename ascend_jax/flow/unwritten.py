"""Follows bytes that nothing wrote, lane by lane, to the outputs that they reach."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ascend_jax.arch import Buffer
from ascend_jax.flow.graph import Contents, Graph, Node, rename
from ascend_jax.flow.indirect import LOOK_UP, STORE
from ascend_jax.flow.order import Position
from ascend_jax.flow.views import UNWRITTEN, View, Write, in_units
from ascend_jax.isa.program import Program


class Leak(NamedTuple):
    """A store that leaves unwritten data in GM."""

    position: Position
    offsets: np.ndarray  # the bytes, in its array; for a run-time offset, as if that were 0


class _Mask:
    """Which bytes of some data are tainted. Equal masks are one object, so results can be looked up by them."""

    def __init__(self, tainted: np.ndarray) -> None:
        self.tainted = tainted


class _Taint:
    def __init__(self, graph: Graph) -> None:
        self._masks: dict[bytes, _Mask] = {}
        self._known: dict[Any, _Mask | None] = {}
        self._of: dict[int, _Mask] = {UNWRITTEN: _Mask(np.ones(4, bool))}
        for index, value in enumerate(graph.values):
            if isinstance(value, Node) and value.compute.maths not in (LOOK_UP, STORE):
                masks = tuple(map(self.of_view, value.views))
                if any(masks) and (mask := self._of_node(value, masks)):
                    self._of[index] = mask

    def _intern(self, tainted: np.ndarray) -> _Mask | None:
        return self._masks.setdefault(tainted.tobytes(), _Mask(tainted)) if tainted.any() else None

    def of_view(self, view: View) -> _Mask | None:
        recipe, sources = view
        slots = [(slot, self._of[value], base) for slot, (value, base) in enumerate(sources) if value in self._of]
        if not slots:
            return None
        key = recipe, *slots
        if key not in self._known:
            tainted = np.zeros(recipe.nbytes, bool)
            for slot, mask, base in slots:
                positions, offsets = (in_units(lanes, recipe.width, 1) for lanes in recipe.pieces[slot])
                tainted[positions] = mask.tainted[offsets + base]
            self._known[key] = self._intern(tainted)
        return self._known[key]

    def _of_node(self, node: Node, masks: tuple[_Mask | None, ...]) -> _Mask | None:
        compute, items, _ = node
        key = compute, items, masks
        if key not in self._known:
            lanes = [
                mask.tainted.reshape(items, *item.shape, -1).any(-1) if mask else np.zeros((items, *item.shape), bool)
                for mask, item in zip(masks, compute.sources)
            ]
            if compute.maths.spread:
                result = np.broadcast_to(compute.maths.spread(*lanes, *compute.params), (items, *compute.result.shape))
            else:
                result = np.any([some.reshape(items, -1).any(1) for some in lanes], axis=0)
            self._known[key] = self._intern(np.repeat(result.ravel(), node.nbytes // result.size))
        return self._known[key]


def _stores(graph: Graph, outputs: dict[int, Contents]) -> Iterator[Write]:
    snapshots = [value for value in graph.values if isinstance(value, Contents)]
    for contents in snapshots + [contents for space, contents in outputs.items() if space >= Buffer.GM]:
        yield from contents.writes
    yield from graph.stores


def leaks(program: Program) -> list[Leak]:
    """The stores whose unwritten bytes are still in GM when the kernel ends, in the order in which they ran."""
    graph, outputs = rename(program)
    taint = _Taint(graph)
    found = []
    for write in sorted(_stores(graph, outputs)):
        if mask := taint.of_view(write.view):
            addresses = in_units(write.access.offsets + write.address, write.access.dtype.itemsize, 1)
            found.append(Leak(write.position, addresses[mask.tainted]))
    return found
