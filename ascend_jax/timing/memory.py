"""GM as all cores share it: an L2 cache in front of HBM."""

from __future__ import annotations

from collections import Counter, deque
from functools import lru_cache
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from ascend_jax.arch import Buffer
from ascend_jax.isa.program import Place, Program
from ascend_jax.layout.access import Access

LINE = 512


class Transfer(NamedTuple):
    """An instruction that reads or writes GM."""

    access: Access
    stores: bool
    bursts: int
    port_cycles: float  # its bytes at its path's rate
    miss_cycles: float  # for each line that comes from HBM
    latency: float


class Footprint(NamedTuple):
    """How an access falls on L2 lines."""

    lines: np.ndarray  # counted from the line of the operand's address
    requests: int  # one for each line that each burst touches
    nbytes: int
    split_bytes: int  # what the bursts that straddle lines leave unused of them


@lru_cache(maxsize=1 << 12)
def footprint(access: Access, bursts: int, skew: int) -> Footprint:
    starts, ends = access.runs
    first = (starts + skew) // LINE
    counts = (ends + skew - 1) // LINE - first + 1
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    unused = (counts * LINE - (ends - starts))[counts > 1]
    lines = np.unique(np.repeat(first, counts) + within)
    return Footprint(lines, max(bursts, len(within)), int((ends - starts).sum()), int(unused.sum()))


class Memory:
    """Times transfers, which must come in the order in which they start."""

    def __init__(self, program: Program, warm: bool, crowd: float = 1) -> None:
        """Each transfer stands for `crowd` of them in the contest for L2."""
        chip, self.rates = program.chip, program.chip.rates
        self._hbm_rate = self.rates.hbm_gb_per_s * 1e3 / chip.clock_mhz
        self._capacity = int(chip.l2_bytes * self.rates.l2_usable) // LINE
        self._crowd = crowd
        sizes = [array.nbytes // LINE + 2 for array in program.arrays]
        # The cache's clock counts the lines that it has taken in. A line stays for `_capacity` ticks after its last use.
        self._clock = 1 if warm else self._capacity + 1
        self._used = [np.zeros(size, np.int64) for size in sizes]
        self._written = [np.zeros(size, np.int64) for size in sizes]  # when the line will leave for HBM
        self._arrival = [np.zeros(size) for size in sizes]
        self._dirty: deque[tuple[int, int]] = deque()  # when they leave, and how many lines
        self._under_way: list[float] = []
        self._hbm_free = 0.0
        self.hbm_cycles = 0.0
        self.bytes: Counter[str] = Counter()

    @property
    def lines_read(self) -> list[int]:
        """For each array, how many of its lines have passed through L2 and were never written."""
        return [int(np.count_nonzero(used[written == 0])) for used, written in zip(self._used, self._written)]

    def serve(self, transfer: Transfer, place: Place, start: float) -> tuple[float, float]:
        """When the transfer leaves its pipe, and when its data has arrived."""
        access, stores, bursts, port_cycles, miss_cycles, latency = transfer
        space, offset, region = place
        rates, under_way = self.rates, self._under_way
        shape = footprint(access, bursts, offset % LINE)
        lines, array = shape.lines + offset // LINE, space - Buffer.GM
        while under_way and under_way[0] <= start:
            heappop(under_way)
        rivals = (len(under_way) + 1) * self._crowd - 1
        cycles = max(port_cycles, shape.requests * rates.request_cycles)
        cycles += shape.requests * rivals * rates.l2_line_cycles

        cached = region.l2_write if stores else region.l2_read
        arrival = self._arrival[array]
        earlier = 0.0 if stores else arrival.item(lines[-1])
        if not cached:
            hbm_bytes = self._bypass(shape, stores, earlier > start)
            fetched = 0 if stores else shape.nbytes / LINE
        elif stores:
            fetched, hbm_bytes = 0, self._write(array, lines, shape)
        else:
            fetched, hbm_bytes = self._read(array, lines, shape)

        free = start + max(rates.transfer_cycles, cycles + fetched * miss_cycles)
        if hbm_bytes:
            self.hbm_cycles += hbm_bytes / self._hbm_rate
            self._hbm_free = max(self._hbm_free, start) + hbm_bytes / self._hbm_rate
            free = max(free, self._hbm_free)
        if cached and earlier > free:  # a hit on a line that is still on its way
            free = earlier
        if fetched:
            arrival[lines] = free
            latency += rates.miss_latency
        heappush(under_way, free)
        return free, free + latency

    def _read(self, array: int, lines: np.ndarray, shape: Footprint) -> tuple[int, float]:
        """The lines missed, and HBM's work in bytes read."""
        missed = self._use(array, lines)
        if not missed:
            return 0, 0.0
        self.bytes["HBM read"] += missed * LINE
        return missed, missed * LINE + shape.split_bytes * self.rates.split_line_cost + self._write_back()

    def _write(self, array: int, lines: np.ndarray, shape: Footprint) -> float:
        self._use(array, lines)
        written, leaves = self._written[array], self._clock + self._capacity
        clean = lines[written[lines] <= self._clock]
        written[clean] = leaves
        self._dirty.append((leaves, len(clean)))
        return self._write_back()

    def _use(self, array: int, lines: np.ndarray) -> int:
        used = self._used[array]
        missed = int(np.count_nonzero(used[lines] < self._clock - self._capacity))
        self._clock += missed
        used[lines] = self._clock
        return missed

    def _write_back(self) -> float:
        nbytes = 0
        while self._dirty and self._dirty[0][0] <= self._clock:
            nbytes += self._dirty.popleft()[1] * LINE
        self.bytes["HBM write"] += nbytes
        return nbytes * self.rates.hbm_write_cost

    def _bypass(self, shape: Footprint, stores: bool, contested: bool) -> float:
        rates = self.rates
        self.bytes["HBM write" if stores else "HBM read"] += shape.nbytes
        nbytes = max(shape.nbytes + shape.split_bytes * rates.split_line_cost, shape.requests * rates.hbm_request_bytes)
        if contested:
            nbytes = max(nbytes, shape.requests * rates.same_line_cycles * self._hbm_rate)
        return nbytes * (rates.hbm_write_cost if stores else 1)
