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
KNEE = 4  # how sharply HBM's bandwidth takes over from a core's own pace as the limit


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


def _rivals(ends: list[float], now: float) -> int:
    """How many of a heap of transfers are still under way."""
    while ends and ends[0] <= now:
        heappop(ends)
    return len(ends)


class Memory:
    """Times transfers, which must come in the order in which they start."""

    def __init__(self, program: Program, warm: bool, crowd: float = 1) -> None:
        """Each transfer stands for `crowd` of them in the contest for L2."""
        chip, self.rates = program.chip, program.chip.rates
        self._hbm_rate = self.rates.hbm_gb_per_s * 1e3 / chip.clock_mhz
        self._capacity = chip.l2_bytes // LINE
        self._dirty_life = max(1, int(self._capacity * self.rates.l2_dirty_share))
        self._crowd = crowd
        sizes = [array.nbytes // LINE + 2 for array in program.arrays]
        # The cache's clock counts the lines that it takes in. A line stays for `_capacity` ticks after its last use.
        self._clock = 1 if warm else self._capacity + 1
        self._used = [np.zeros(size, np.int64) for size in sizes]
        self._written = [np.zeros(size, np.int64) for size in sizes]  # when the line will leave for HBM
        self._fetched_at = [np.zeros(size) for size in sizes]
        self._cursors = [0] * len(sizes)
        self._dirty: deque[tuple[int, int]] = deque()  # when they leave, and how many lines
        self._under_way: list[float] = []
        self._at_hbm: list[float] = []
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
        array = space - Buffer.GM
        lines = shape.lines + (offset // LINE if region.index is None else self._somewhere(array, shape))
        rivals = (_rivals(under_way, start) + 1) * self._crowd - 1
        cycles = max(port_cycles, shape.requests * rates.request_cycles)
        cycles += max(shape.nbytes, shape.requests * rates.l2_request_bytes) / LINE * rivals * rates.l2_line_cycles

        cached = region.l2_write if stores else region.l2_read
        under_fetch = 0.0 if stores else self._fetched_at[array].item(lines[-1]) - start
        if not cached:
            fetched = 0 if stores else shape.nbytes / LINE
            hbm_bytes = self._bypass(shape, stores, under_fetch > 0)
        elif stores:
            fetched, hbm_bytes = 0, self._write(array, lines)
        else:
            fetched, hbm_bytes = self._read(array, lines, shape)
            cycles = max(cycles, under_fetch - fetched * miss_cycles)  # a hit waits for a line still on its way

        cycles = max(rates.transfer_cycles, cycles + fetched * miss_cycles)
        free = self._through_hbm(start, cycles, hbm_bytes / self._hbm_rate) if hbm_bytes else start + cycles
        if fetched:
            latency += rates.miss_latency
            self._fetched_at[array][lines] = free
        heappush(under_way, free)
        return free, free + latency

    def _somewhere(self, array: int, shape: Footprint) -> int:
        """A line for an address that only the run knows. Such transfers are taken to go through their array in turn."""
        span = int(shape.lines[-1]) + 1
        line = self._cursors[array] % max(len(self._used[array]) - span, 1)
        self._cursors[array] = line + span
        return line

    def _through_hbm(self, start: float, alone: float, service: float) -> float:
        """The end of a transfer that would take `alone`, and needs `service` of the time that HBM shares out evenly."""
        shared = service * (_rivals(self._at_hbm, start) + 1)
        self.hbm_cycles += service
        self._hbm_free = max(self._hbm_free, start) + service
        end = max(start + (alone**KNEE + shared**KNEE) ** (1 / KNEE), self._hbm_free)
        heappush(self._at_hbm, end)
        return end

    def _read(self, array: int, lines: np.ndarray, shape: Footprint) -> tuple[int, float]:
        """The lines missed, and HBM's work in bytes read."""
        missed = self._use(array, lines)
        if not missed:
            return 0, 0.0
        self.bytes["HBM read"] += missed * LINE
        return missed, missed * LINE + shape.split_bytes * self.rates.split_line_cost + self._write_back()

    def _write(self, array: int, lines: np.ndarray) -> float:
        self._use(array, lines)
        written, leaves = self._written[array], self._clock + self._dirty_life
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
