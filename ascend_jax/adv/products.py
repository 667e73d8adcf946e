"""The calls of a `Matmul` that compute, and that hand the results out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import ascend_jax as asc
from ascend_jax.adv import staging
from ascend_jax.adv.enums import CubeFormat
from ascend_jax.adv.problem import Span, Stored, result_at
from ascend_jax.adv.service import Work
from ascend_jax.adv.settings import Settings, registered
from ascend_jax.adv.worker import Factors, Result, Worker
from ascend_jax.arch import Pipe
from ascend_jax.arch.sizes import FRACTAL_ROWS, ceil_div, round_up
from ascend_jax.errors import fault
from ascend_jax.kernels.panels import GmMatrix
from ascend_jax.lang.integers import RuntimeInt
from ascend_jax.lang.loops import Iteration
from ascend_jax.lang.recorder import recorder


class MatrixOffset(NamedTuple):
    offset: int
    row: int
    col: int
    height: int
    width: int


class Products(Settings):
    """The calls on one pair of matrices."""

    _tile: Span | None = None  # the one in L0C
    _awaited = 0  # replies that a wait_* call is to take

    @property
    def _owner(self) -> tuple[int, int]:
        return recorder().core.sub_block, self.channel

    def iterate(self, en_partial_sum: bool = False, sync: bool = True, local_c_matrix: Any = None) -> Iteration:
        """A loop, `with` or `for`, that computes one tile in each pass. `get_tensor_c` hands the tile out."""
        if local_c_matrix is not None:
            raise fault("unsupported", "iterate into a tensor of your own in L0C is not emulated")

        def counts() -> Iterator[int]:
            count = 0
            while self._advance(bool(en_partial_sum)):
                yield RuntimeInt(count)
                count += 1

        return Iteration(counts())

    @registered
    def _advance(self, accumulate: bool) -> bool:
        problem, owner = self._problem, self._owner
        self._tiles = self._tiles or problem.tiles()
        tile = next(self._tiles, None)
        if tile is None:
            return False
        a, b = (stored.matrix() for stored in problem.operands(self.a, self.b))
        factors, self._tile = problem.factors(a, b, tile), tile
        self.link.submit(lambda worker: worker.multiply(owner, factors, accumulate))
        return True

    def get_tensor_c(
        self,
        tensor: Any = None,
        en_atomic: int = 0,
        en_sequential_write: bool = False,
        sync: bool = True,
        optional_tensor: asc.LocalTensor | None = None,
    ) -> asc.GlobalTensor | None:
        """Writes the tile to its place in the matrix or, if sequential, packed at the start of `tensor`.

        With no tensor, returns one in the workspace that holds the tile.
        """
        if self._tile is None and not sync:
            self._advance(False)
        if self._tile is None:
            raise fault("state", "there is no tile to get: call this in a `with matmul.iterate():` loop, once a pass")
        tile, self._tile = self._tile, None
        if not hasattr(tensor, "place"):
            tensor = staging.workspace(len(recorder().core.instructions), self.c.dtype, self._room(tile.m, tile.n))
            self._hand_out(tile, [tensor], 0, True)
            return tensor
        self._hand_out(tile, [tensor, *filter(None, [optional_tensor])], en_atomic, bool(en_sequential_write))
        return None

    def async_get_tensor_c(self, c: asc.LocalTensor) -> None:
        self.get_tensor_c(c, en_sequential_write=True, sync=False)

    def wait_get_tensor_c(self) -> None:
        """Nothing to wait for: `get_tensor_c` always waits."""

    def get_offset_c(self) -> MatrixOffset:
        if self._tile is None:
            raise fault("state", "there is no current tile: call this in a `with matmul.iterate():` loop")
        offset = self._tile.row * self._problem.result(None, self.c).cols + self._tile.col
        return MatrixOffset(*map(RuntimeInt, (offset, *self._tile)))

    def _room(self, m: int, n: int) -> int:
        return round_up(m, FRACTAL_ROWS) * round_up(n, 32) if self.c.format == CubeFormat.NZ else m * n

    def _packed(self, data: Any, m: int, n: int) -> Stored:
        if data.dtype is not self.c.dtype:
            raise fault("unsupported", f"this Matmul's result is {self.c.dtype}, not {data.dtype}")
        return Stored(data, self.c, m, n)

    def _result(self, out: GmMatrix, tile: Span, en_atomic: Any) -> Result:
        if en_atomic not in (0, 1, 2, 3):
            raise fault("range", f"en_atomic is 0 (none), 1 (add), 2 (max) or 3 (min), not {en_atomic}")
        return Result(out, int(en_atomic), self._problem.scale_of(tile))

    @registered
    def _hand_out(self, tile: Span, tensors: list[Any], en_atomic: int, sequential: bool) -> None:
        results: list[Result] = []
        copies: list[Any] = []
        for tensor in tensors:
            packed = self._packed(tensor, tile.m, tile.n)
            if isinstance(tensor, asc.LocalTensor):
                staging.require_ub(tensor)
                slot = staging.workspace(
                    self.channel, self.c.dtype, self._room(*self._problem.size("base_m", "base_n"))
                )
                results.append(self._result(packed._replace(data=slot).matrix(), tile, 0))
                whole = packed if sequential else self._packed(tensor, *self._problem.single[:2])
                start = whole.matrix() if sequential else result_at(whole.matrix(), tile.row, tile.col)
                copies.append((start.data, slot, *_lines(packed), _lines(whole)[1]))
            else:
                whole = packed if sequential else self._problem.result(tensor, self.c)
                out = whole.matrix() if sequential else result_at(whole.matrix(), tile.row, tile.col)
                results.append(self._result(out, tile, en_atomic))
        owner = self._owner
        self._run(lambda worker: worker.store(owner, *results), bool(copies))
        for copy in copies:
            staging.fetch(*copy)

    def _run(self, work: Work, reuses_slot: bool, sync: bool = True, wait_later: Any = False) -> None:
        self.wait_iterate_all()
        if reuses_slot:
            self.link.submit(lambda worker: None, Pipe.MTE2)  # the last result must have left the workspace
        self.link.submit(work, channel=self.channel if sync or wait_later else None)
        if sync:
            self.link.wait(self.channel)
        elif wait_later:
            self._awaited += 1

    @registered
    def wait_iterate_all(self) -> None:
        for _ in range(self._awaited):
            self.link.wait(self.channel)
        self._awaited = 0

    wait_iterate_batch = wait_iterate_all

    @registered
    def iterate_all(
        self,
        tensor: Any,
        en_atomic: int = 0,
        sync: bool = True,
        en_sequential_write: bool | None = None,
        wait_iterate_all: bool | None = None,
        fake_msg: bool | None = None,
    ) -> None:
        """Computes this core's whole share."""
        if en_sequential_write or fake_msg:
            raise fault("unsupported", "iterate_all with en_sequential_write or fake_msg is not emulated")
        a, b = (stored.matrix() for stored in self._problem.operands(self.a, self.b))
        self._compute([(a, b)], tensor, en_atomic, sync, wait_iterate_all)

    def _compute(
        self, pairs: list[Any], tensor: Any, en_atomic: int, sync: bool, wait_later: Any, batched: bool = False
    ) -> None:
        problem, owner, local = self._problem, self._owner, isinstance(tensor, asc.LocalTensor)
        m, n, _ = problem.single
        packed = self._packed(tensor, m, n)
        if local:
            staging.require_ub(tensor)
            lines, length = _lines(packed)
            slot = staging.workspace(self.channel, self.c.dtype, len(pairs) * lines * length)
            outs = [packed._replace(data=slot).matrix(offset=index * lines * length) for index in range(len(pairs))]
        else:
            whole = problem.result(tensor, self.c)
            outs = [whole.item(i, m, problem.axes("c")) for i in range(len(pairs))] if batched else [whole.matrix()]
        steps: list[tuple[Factors, Result]] = [
            (
                problem.factors(a, b, tile, index * n * bool(self.config.is_bias_batch)),
                self._result(result_at(out, tile.row, tile.col), tile, 0 if local else en_atomic),
            )
            for index, ((a, b), out) in enumerate(zip(pairs, outs))
            for tile in problem.tiles()
        ]

        def work(worker: Worker) -> None:
            for factors, result in steps:
                worker.multiply(owner, factors)
                worker.store(owner, result)

        self._tile = self._tiles = None
        self._run(work, local, sync or local, wait_later)
        if local:
            staging.fetch(tensor, slot, len(pairs) * lines, length, length)

    @registered
    def end(self) -> None:
        """Gives up the tile in L0C, so that the cube core can serve others."""
        self.wait_iterate_all()
        if self._tile is not None:
            self.link.submit(Worker.discard)
        self._tile = self._tiles = None


def _lines(stored: Stored) -> tuple[int, int]:
    """How many rows a packed matrix has, or strips of fractals, and the elements in each."""
    if stored.kind.format == CubeFormat.NZ:
        return ceil_div(stored.cols, stored.strip), round_up(stored.rows, FRACTAL_ROWS) * stored.strip
    return stored.rows, stored.cols
