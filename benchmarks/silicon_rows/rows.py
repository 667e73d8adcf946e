"""What all kinds of row share: the chip, and tracing a kernel or a part of it."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax

import ascend_jax as asc
from ascend_jax.arch.rates import Rates

Row = dict[str, Any]
Fields = dict[str, Any]

jit = asc.jit(max_instructions=10**8)
SAMPLE = 100_000  # instructions; a plain loop over four times as long is extrapolated


@dataclass
class Rebuilt:
    """A row's time is the weighted sum of its programs' times."""

    terms: list[tuple[float, asc.Program]]
    launched: bool = True  # False where a counter inside the kernel took the time

    @staticmethod
    def whole(program: asc.Program) -> "Rebuilt":
        return Rebuilt([(1, program)])

    @staticmethod
    def sampled(build: Callable[[int], asc.Program], turns: int, instructions: float) -> "Rebuilt":
        """`build(n)` traces n turns of the outermost loop. The second half of a short run gives the rest's pace."""
        half = max(1, int(turns * SAMPLE / instructions / 3))
        if instructions <= 4 * SAMPLE or turns <= 3 * half:
            return Rebuilt.whole(build(turns))
        halves = turns / half
        return Rebuilt([(2 - halves, build(half)), (halves - 1, build(2 * half))])

    def timelines(self, rates: Rates | None = None) -> Iterator[tuple[float, asc.Timeline]]:
        for weight, program in self.terms:
            yield weight, asc.estimate(replace(program, chip=replace(program.chip, rates=rates or program.chip.rates)))

    def total(self, timelines: Iterable[tuple[float, asc.Timeline]]) -> float:
        return sum(
            weight * (timeline.microseconds - (0 if self.launched else timeline.launch_microseconds))
            for weight, timeline in timelines
        )

    def microseconds(self, rates: Rates | None = None) -> float:
        return self.total(self.timelines(rates))


def chip_of(row: Row) -> asc.Chip:
    text = row.get("chip") or ""
    if row.get("arch") == "a5" or "950" in text:
        name = "950"
    elif named := re.search(r"910B[1-4]", text):
        name = named[0]
    else:
        name = "910B3" if re.search(r"\b20 cube", text) else "a2"
    chip = asc.get_chip(name)
    if name == "950":  # the vendor's kernels also use the 8 KiB of UB that it holds back
        chip = replace(chip, ub_bytes=256 * 1024)
    return replace(chip, clock_mhz=row.get("clock_mhz") or chip.clock_mhz)


def array(dtype: asc.DataType, *shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, dtype.numpy)


def in_gm(address: asc.GlobalAddress, fields: Fields, *names: str) -> asc.GlobalTensor:
    """A tensor that bypasses L2 if the row lists it under one of its `names`."""
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    if {name.lower() for name in fields.get("l2_bypass") or ()} & set(names):
        tensor.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
    return tensor


def in_ub(dtype: asc.DataType, address: int) -> asc.LocalTensor:
    return asc.LocalTensor(dtype, asc.TPosition.VECCALC, address)


def fence(event: asc.HardEvent, event_id: int = 0) -> None:
    asc.set_flag(event, event_id)
    asc.wait_flag(event, event_id)


def load_rows(dst: asc.LocalTensor, src: asc.GlobalTensor, rows: int, cols: int, pitch: int) -> None:
    width = src.dtype.sizeof()
    params = asc.DataCopyExtParams(rows, cols * width, (pitch - cols) * width, 0)
    asc.data_copy_pad(dst, src, params, asc.DataCopyPadExtParams(src.dtype))


def store_rows(dst: asc.GlobalTensor, src: asc.LocalTensor, rows: int, cols: int, pitch: int) -> None:
    width = dst.dtype.sizeof()
    asc.data_copy_pad(dst, src, asc.DataCopyExtParams(rows, cols * width, 0, (pitch - cols) * width))


def pieces(start: int, stop: int, size: int) -> list[tuple[int, int]]:
    """The start and length of each piece; the last may be short."""
    return [(first, min(size, stop - first)) for first in range(start, stop, size)]


def share(total: int, parts: int, part: int) -> range:
    """An even share, in which the first parts take the remainder."""
    each, extra = divmod(total, parts)
    start = part * each + min(part, extra)
    return range(start, start + each + (part < extra))


def block() -> int:
    return int(asc.get_block_idx())
