"""`asc.adv.Matmul`: its batches, and its registration."""

from __future__ import annotations

import operator
from collections import deque
from typing import Any

import ascend_jax as asc
from ascend_jax.adv import staging
from ascend_jax.adv.enums import LayoutMode
from ascend_jax.adv.products import Products
from ascend_jax.adv.service import connect
from ascend_jax.adv.settings import registered
from ascend_jax.adv.tilings import TCubeTiling
from ascend_jax.errors import fault
from ascend_jax.lang.recorder import recorder

__all__ = ["Matmul", "register_matmul"]


class Matmul(Products):
    """`C = A @ B + bias` on a core's share of the matrices, in tiles of `base_m` by `base_n`."""

    _finished: deque[asc.GlobalTensor] | None = None  # what iterate_n_batch has left in the workspace

    def iterate_batch(self, tensor: Any, *args: Any, **kwargs: Any) -> None:
        """`(tensor, batch_a, batch_b, en_sequential_write, ...)` computes a batch; the smaller side is broadcast.

        After `set_batch_num` it is `(tensor, en_partial_sum, en_atomic, en_sequential_write, ...)`.
        """
        counted = "batch_a" in kwargs or (args and not isinstance(args[0], bool) and args[0] > 0)
        (self._batch if counted else self._preset_batch)(tensor, *args, **kwargs)

    def _preset_batch(self, tensor: Any, en_partial_sum: bool, en_atomic: int, *args: Any, **kwargs: Any) -> None:
        if self._batches is None:
            raise fault("state", "this form of iterate_batch needs set_batch_num first")
        kwargs.update(en_partial_sum=en_partial_sum, en_atomic=en_atomic)
        self._batch(tensor, *self._batches, *args, **kwargs)

    @registered
    def _batch(
        self,
        tensor: Any,
        batch_a: int,
        batch_b: int,
        en_sequential_write: bool,
        matrix_stride_a: int = 0,
        matrix_stride_b: int = 0,
        matrix_stride_c: int = 0,
        en_partial_sum: bool | None = False,
        en_atomic: int | None = 0,
        sync: bool = True,
        wait_iterate_batch: bool | None = None,
        loops: int = 1,
    ) -> None:
        problem, counts = self._problem, (operator.index(batch_a), operator.index(batch_b))
        batch, (m, n, k) = max(counts), problem.single
        if min(counts) < 1 or batch % min(counts):
            raise fault("range", f"one of batch_a and batch_b must be a multiple of the other, not {counts}")
        reduces = self.c.layout > LayoutMode.NORMAL and problem.axes("c")[3] < max(problem.axes(x)[3] for x in "ab")
        if en_partial_sum or reduces:
            raise fault("unsupported", "iterate_batch with en_partial_sum, or a sum over the G axis, is not emulated")
        a, b = problem.operands(self.a, self.b)
        sides = [
            (a, counts[0], k if a.transposed else m, problem.axes("a"), operator.index(matrix_stride_a)),
            (b, counts[1], n if b.transposed else k, problem.axes("b"), operator.index(matrix_stride_b)),
        ]
        pairs = [
            tuple(stored.item(index * count // batch, *layout) for stored, count, *layout in sides)  # type: ignore[arg-type]
            for index in range(loops * batch)
        ]
        self._compute(pairs, tensor, en_atomic or 0, sync, wait_iterate_batch, batched=True)

    def iterate_n_batch(
        self,
        batch_loop: int,
        batch_a: int,
        batch_b: int,
        en_sequential_write: bool,
        matrix_stride_a: int = 0,
        matrix_stride_b: int = 0,
        matrix_stride_c: int = 0,
        sync: bool = True,
        wait_iterate_batch: bool = False,
    ) -> None:
        """Computes `batch_loop` batches into the workspace, from which `get_batch_tensor_c` takes one at a time."""
        if self._workspace is None:
            raise fault("state", "iterate_n_batch needs set_workspace first")
        strides, loops = (matrix_stride_a, matrix_stride_b, matrix_stride_c), operator.index(batch_loop)
        self._batch(self._workspace, batch_a, batch_b, en_sequential_write, *strides, False, 0, sync, True, loops)
        size = operator.index(max(batch_a, batch_b)) * self._room(*self._problem.single[:2])
        self._finished = deque(self._workspace[loop * size :] for loop in range(loops))

    @registered
    def get_batch_tensor_c(self, *args: Any, **kwargs: Any) -> asc.GlobalTensor | None:
        """`([tensor,] batch_a, batch_b, ...)`: the next batch of `iterate_n_batch`, copied to UB or as it lies."""
        if not self._finished:
            raise fault("state", "iterate_n_batch has left no batch to get")
        self.wait_iterate_all()
        local = bool(args) and isinstance(args[0], asc.LocalTensor)
        given = dict(zip(("tensor", "batch_a", "batch_b")[not local :], args)) | kwargs
        if "tensor" not in given:
            return self._finished.popleft()
        size = operator.index(max(given["batch_a"], given["batch_b"])) * self._room(*self._problem.single[:2])
        staging.fetch(given["tensor"], self._finished.popleft(), 1, size, size)
        return None


def register_matmul(pipe: asc.TPipe, workspace: Any, matmul: Matmul, tiling: TCubeTiling | None = None) -> None:
    """Connects a `Matmul` to the cube core. The library has a workspace of its own, and leaves yours alone."""
    matmul.link = connect(pipe)
    state = recorder().state
    matmul.channel = state[register_matmul] = state.get(register_matmul, -1) + 1
    if tiling is not None:
        matmul.init(tiling)
