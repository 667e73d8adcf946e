"""The loop that all matrix products share: L1 and L0 buffers in rotation, a multiply for each step of k, a store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import ascend_jax as asc
from ascend_jax import HardEvent, TPosition
from ascend_jax.arch.sizes import round_up

from .replay import Tensors, replayed
from .rows import Fields, fence, pieces

Span = tuple[int, int]  # a start and a length


class Operand(Protocol):
    """How one side of the product gets from GM to L0. `part` is what the tile needs to know of itself."""

    dtype: asc.DataType
    steps: int  # of k, for each load into L1
    l1_elements: int

    def load(self, l1: asc.LocalTensor, tensors: Tensors, part: Any, chunk: Span) -> None: ...

    def feed(self, l0: asc.LocalTensor, l1: asc.LocalTensor, part: Any, chunk: Span, step: Span) -> None: ...


class Tile(NamedTuple):
    tensors: Tensors  # at the tile's own start: A, B, C and then any others
    rows: int
    cols: int
    parts: tuple[Any, Any]
    first_chunk: int = 0  # where a rotated order of k starts


@dataclass
class Product:
    fields: Fields
    operands: tuple[Operand, Operand]
    k: int
    base: Sequence[int]
    store: Callable[[Tile, asc.LocalTensor, int], None]  # takes the unit flag last

    def __post_init__(self) -> None:
        chip, (m, n, k), fields = asc.current_chip(), self.base, self.fields
        self.unit_flag = bool(fields.get("unit_flag"))
        self.l1_buffers = fields.get("l1_buffers") or 2
        self.l0_bytes = [round_up(size, 16) * k * side.dtype.sizeof() for size, side in zip((m, n), self.operands)]
        self.l0_buffers = min(fields.get("l0ab_buffers") or 2, chip.l0a_bytes // max(self.l0_bytes))
        self.l0c_bytes, self.l0c_buffers = round_up(m, 16) * round_up(n, 16) * 4, fields.get("l0c_buffers") or 1
        schedule = fields.get("schedule", "")
        self.prefetches = self.l1_buffers > 1 and ("after the multiply" in schedule or not schedule)
        self._tile = replayed(self._multiply)

    def _flags(self, action: Callable[[HardEvent, int], None]) -> None:
        counts = {
            HardEvent.MTE1_MTE2: 2 * self.l1_buffers,
            HardEvent.M_MTE1: self.l0_buffers,
            HardEvent.FIX_M: 0 if self.unit_flag else self.l0c_buffers,
        }
        for event, count in counts.items():
            for slot in range(count):
                action(event, slot)

    def run(self, tiles: Sequence[Tile]) -> None:
        self._flags(asc.set_flag)
        slots = (0, 0, 0, 0)
        for tile in tiles:
            slots = self._tile(tile.tensors, tile[1:], slots)
        self._flags(asc.wait_flag)

    def _buffers(self) -> tuple[list[list[asc.LocalTensor]], list[list[asc.LocalTensor]]]:
        l1, l0, address = [], [], 0
        for side, position, nbytes in zip(self.operands, (TPosition.A2, TPosition.B2), self.l0_bytes):
            size = side.l1_elements * side.dtype.sizeof()
            l1.append([asc.LocalTensor(side.dtype, TPosition.A1, address + i * size) for i in range(self.l1_buffers)])
            l0.append([asc.LocalTensor(side.dtype, position, i * nbytes) for i in range(self.l0_buffers)])
            address += self.l1_buffers * size
        return l1, l0

    def _multiply(self, tensors: Tensors, rest: tuple[Any, ...], slots: tuple[int, ...]) -> tuple[int, ...]:
        """One tile. `slots` are the next buffers in turn: of A in L1, of B in L1, of both in L0, and of L0C."""
        tile, base_k, buffers = Tile(tensors, *rest), self.base[2], self.l1_buffers
        l1, l0 = self._buffers()
        accumulator = asc.int32 if self.operands[0].dtype.is_int() else asc.float32
        result = asc.LocalTensor(accumulator, TPosition.CO1, slots[3] * self.l0c_bytes)
        chunks = [pieces(0, self.k, side.steps * base_k) for side in self.operands]
        chunks = [spans[tile.first_chunk :] + spans[: tile.first_chunk] for spans in chunks]
        steps = [step for start, length in chunks[0] for step in pieces(start, start + length, base_k)]
        loaded, current = [0, 0], [-1, -1]

        def slot_of(side: int, number: int) -> int:
            return (slots[side] + number) % buffers

        def load_through(side: int, last: int) -> None:
            for number in range(loaded[side], min(last + 1, len(chunks[side]))):
                slot = slot_of(side, number)
                asc.wait_flag(HardEvent.MTE1_MTE2, 2 * slot + side)
                self.operands[side].load(l1[side][slot], tensors, tile.parts[side], chunks[side][number])
                asc.set_flag(HardEvent.MTE2_MTE1, 2 * slot + side)
                loaded[side] += 1

        if not self.unit_flag:
            asc.wait_flag(HardEvent.FIX_M, slots[3])
        for turn, step in enumerate(steps):
            l0_slot = (slots[2] + turn) % self.l0_buffers
            opens = [step[0] % (side.steps * base_k) == 0 for side in self.operands]
            for side in (0, 1):
                current[side] += opens[side]
                load_through(side, current[side])
            asc.wait_flag(HardEvent.M_MTE1, l0_slot)
            for side in (0, 1):
                if opens[side]:
                    asc.wait_flag(HardEvent.MTE2_MTE1, 2 * slot_of(side, current[side]) + side)
            for side, operand in enumerate(self.operands):
                panel = l1[side][slot_of(side, current[side])]
                operand.feed(l0[side][l0_slot], panel, tile.parts[side], chunks[side][current[side]], step)
            closes = [sum(step) == sum(chunks[side][current[side]]) for side in (0, 1)]
            for side in (0, 1):
                if closes[side]:
                    asc.set_flag(HardEvent.MTE1_MTE2, 2 * slot_of(side, current[side]) + side)
            fence(HardEvent.MTE1_M, l0_slot)
            unit_flag = (3 if step is steps[-1] else 2) * self.unit_flag
            params = asc.MmadParams(m=tile.rows, n=tile.cols, k=step[1], cmatrix_init_val=not turn, unit_flag=unit_flag)
            asc.mmad(result, l0[0][l0_slot], l0[1][l0_slot], params)
            if tile.rows * tile.cols < 10 * 256:  # a small multiply would overtake the last one
                asc.pipe_barrier(asc.PipeID.PIPE_M)
            asc.set_flag(HardEvent.M_MTE1, l0_slot)
            if self.prefetches:
                for side in (1, 0):
                    load_through(side, current[side] + buffers - 1 + closes[side])
        if not self.unit_flag:
            fence(HardEvent.M_FIX, slots[3])
        self.store(tile, result, 3 * self.unit_flag)
        if not self.unit_flag:
            asc.set_flag(HardEvent.FIX_M, slots[3])
        l1_slots = (slot_of(side, len(chunks[side])) for side in (0, 1))
        return *l1_slots, (slots[2] + len(steps)) % self.l0_buffers, (slots[3] + 1) % self.l0c_buffers


def narrowing(dtype: asc.DataType, source: asc.DataType) -> Any:
    """The fixpipe mode from an accumulator's type to the result's."""
    modes = {
        (asc.float32, asc.float16): "F322F16",
        (asc.float32, asc.bfloat16): "F322BF16",
        (asc.int32, asc.float16): "DEQF16",
    }
    return asc.QuantModes[modes.get((source, dtype), "NoQuant")]
