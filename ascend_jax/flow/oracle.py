"""Computes, while a kernel is being traced, the values that its control flow needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ascend_jax.arch import ON_CHIP, Buffer
from ascend_jax.bits import to_storage
from ascend_jax.dtypes import DataType
from ascend_jax.errors import KernelError, fault
from ascend_jax.flow.graph import Constant, Contents, Graph, Input, Node, Value, sources_of
from ascend_jax.flow.indirect import LOOK_UP, STORE
from ascend_jax.flow.order import Order
from ascend_jax.flow.views import View, in_units, side_by_side
from ascend_jax.isa.program import Core, Place, Program
from ascend_jax.machine import CoreState


class Blocked(BaseException):  # not an Exception, so that a kernel's own handlers let it through
    """The value lies behind a wait for a core that has not been traced that far."""

    def __init__(self, error: KernelError) -> None:
        self.error = error  # to raise if no core ever gets there


class _Evaluation:
    """Some values of a graph, as bytes, for one set of inputs."""

    def __init__(self, values: Sequence[Value], program: Program, inputs: Mapping[int, Any]) -> None:
        self._values, self._program, self._inputs = values, program, inputs
        self._known: dict[int, np.ndarray] = {}

    def read(self, view: View) -> np.ndarray:
        needed, frontier = set(), [value for value, _ in view[1]]
        while frontier:
            value = frontier.pop()
            if value not in needed and value not in self._known:
                needed.add(value)
                frontier += sources_of(self._values[value])
        for value in sorted(needed):
            if not isinstance(self._values[value], Constant):  # constants are still growing
                self._known[value] = np.ravel(self._evaluate(self._values[value])).view(np.uint8)
        return self._gather(view)

    def _bytes(self, value: int) -> np.ndarray:
        constant = self._values[value]
        return np.array(memoryview(constant.data)) if isinstance(constant, Constant) else self._known[value]

    def _gather(self, view: View) -> np.ndarray:
        recipe, sources = view
        if recipe.dense:
            ((value, base),) = sources
            return self._bytes(value)[base : base + recipe.nbytes]
        data = np.empty(recipe.nbytes, np.uint8)
        for (positions, offsets), (value, base) in zip(recipe.pieces, sources):
            data[in_units(positions, recipe.width, 1)] = self._bytes(value)[in_units(offsets + base, recipe.width, 1)]
        return data

    def _evaluate(self, value: Value) -> np.ndarray:
        if isinstance(value, Input):
            return self._input(value.space)
        if isinstance(value, Contents):
            data = self._bytes(value.background).copy()
            for write in value.writes:
                data[in_units(write.access.offsets + write.address, write.access.dtype.itemsize, 1)] = self._gather(
                    write.view
                )
            return data
        assert isinstance(value, Node)
        shared = value.compute.maths in (LOOK_UP, STORE)
        operands = []
        for index, item in enumerate(value.compute.sources):
            whole = shared and index == 0
            views = value.views[:1] if whole else value.views[index :: len(value.compute.sources) - shared]
            data = np.concatenate([self._gather(view) for view in views]).view(item.dtype)
            operands.append(data if whole else data.reshape(value.items, *item.shape))
        with jax.ensure_compile_time_eval():
            return np.asarray(_jitted(value.compute, *operands))

    def _input(self, space: int) -> np.ndarray:
        array = self._inputs[space]
        if isinstance(array, jax.core.Tracer | jax.ShapeDtypeStruct):
            raise fault(
                "unsupported",
                f"this line needs a number (for a branch, a loop count or a size) that comes from "
                f"{self._program.space_name(space)}, which is abstract here. Launch with a concrete array for it, "
                "outside jit, vmap and grad, or use the value only as data or as an offset into GM",
            )
        return np.asarray(
            to_storage(array, self._program.arrays[space - Buffer.GM].dtype) if space >= Buffer.GM else array
        )


_jitted = jax.jit(lambda compute, *operands: compute(*operands), static_argnums=0)


class Oracle:
    """Renames the instructions traced so far, only when asked, and evaluates only what the answer depends on."""

    def __init__(self, program: Program, arrays: Sequence[Any], state: CoreState | None = None) -> None:
        """With `state`, the program is for the bare machine: one core, in program order."""
        self._program, self._state = program, state
        self._inputs = dict(enumerate(arrays, Buffer.GM))
        self._answers: dict[tuple[Core, int], Any] = {}
        self._guards: dict[View, bytes] = {}
        self._graph: Graph | None = None

    def _start(self) -> Graph:
        graph = Graph(self._program)
        self._order, self._evaluation = Order(self._program), _Evaluation(graph.values, self._program, self._inputs)
        self._done = 0
        if self._state:
            for space in ON_CHIP:
                self._inputs[space] = self._state.buffer(space)
                graph.memories[0][space].background = graph.values.add(Input(space, np.dtype(np.uint8)))
        return graph

    def value(self, core: Core, place: Place, dtype: DataType) -> Any:
        if (core, place[1]) in self._answers:
            return self._answers[core, place[1]]
        graph = self._graph = self._graph or self._start()
        index = self._program.cores.index(core)
        if self._state:
            graph.run(0, self._done, len(core.instructions))
            self._done = len(core.instructions)
        else:
            for run in self._order.advance().take_runs():
                graph.run(*run)
            if not self._order.has_run(index):
                raise Blocked(
                    fault("deadlock", f"{core} needs this value, but is stuck at a wait that nothing releases")
                )
        view = graph.memories[index][Buffer.SCALARS].read(
            side_by_side(dtype.sizeof(), dtype.storage.itemsize), place[1]
        )
        data = self._guards[view] = self._evaluation.read(view).tobytes()
        answer = self._answers[core, place[1]] = np.frombuffer(data, dtype.numpy)[0].item()
        return answer

    def guard(self) -> Guard | None:
        return Guard(self._program, self._graph.values, self._guards) if self._graph else None


class Guard:
    """The values that a program was traced for."""

    def __init__(self, program: Program, values: Sequence[Value], expected: dict[View, bytes]) -> None:
        self._program, self._values, self._expected = program, values, expected

    def holds(self, arrays: Sequence[Any]) -> bool:
        evaluation = _Evaluation(self._values, self._program, dict(enumerate(arrays, Buffer.GM)))
        try:
            return all(evaluation.read(view).tobytes() == data for view, data in self._expected.items())
        except KernelError:  # an input is abstract; tracing again will name the line that needs it
            return False
