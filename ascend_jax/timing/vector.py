"""The vector unit's time: a rate for each repeat, and conflicts between the banks of UB."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ascend_jax.arch import Buffer, Chip
from ascend_jax.arch.sizes import BLOCK_BYTES, REPEAT_BLOCKS, REPEAT_BYTES, ceil_div
from ascend_jax.isa.op import Op
from ascend_jax.isa.program import Place
from ascend_jax.layout.access import Access

GROUPS = 16
BANK_SET = 1 << 16  # on A2, each 64 KiB of UB has its own 16 banks
_APART = 1 << 30  # keeps different operands' blocks distinct, and in their banks
WRITE_DELAY = 17  # cycles from a repeat's reads to its write, on A2

# Cycles a repeat for 16-bit and for 32-bit sources, where they are not 1.
_RATES = {
    name: cycles
    for names, cycles in {
        "exp ln sqrt div divs exp_sub": (4, 2),
        "axpy mul_add_dst fused_mul_add fused_mul_add_relu": (2, 2),
        "whole_reduce_max whole_reduce_min reduce_max reduce_min": (7, 7),
        "whole_reduce_sum repeat_reduce_sum reduce_sum": (7, 3),
        "block_reduce_sum block_reduce_max block_reduce_min": (7, 1),
        "gather scatter": (24, 12),
        "gather_mask": (14, 14),
        "gatherb transpose trans_data_to_5hd": (2, 2),
        "sort32": (16, 16),
    }.items()
    for name in names.split()
}
_TWO_PASSES = ("reduce_sum", "reduce_max", "reduce_min")
_RECORD = 8  # bytes of a sorted value with its index


def in_ub(accesses: tuple[Access, ...]) -> list[Access]:
    return [access for access in accesses if access.operand.buffer == Buffer.UB]


def nbytes(access: Access) -> int:
    return access.size * access.dtype.itemsize


def vector_cycles(op: Op, places: tuple[Place, ...], chip: Chip) -> float:
    """Moves each operand to a standard address in the same banks, so that equal cases are worked out once."""
    addresses = []
    moved: dict[int, int] = {}
    for index, _, end, _ in op.limits:
        space, address, _ = places[index]
        if space == Buffer.UB:
            within = address // BANK_SET == (address + end - 1) // BANK_SET
            standard = address - address % BANK_SET + address % (GROUPS * BLOCK_BYTES) if within else address
            addresses.append((index, moved.setdefault(address, standard + len(moved) * _APART)))
    return _cycles(op, tuple(addresses), chip)


@lru_cache(maxsize=1 << 13)
def _cycles(op: Op, addresses: tuple[tuple[int, int], ...], chip: Chip) -> float:
    reads, writes = in_ub(op.reads), in_ub(op.writes)
    if op.name.startswith("mrg_sort"):
        return sum(map(nbytes, writes)) / _RECORD * chip.rates.merge_cycles
    repeats = op.facts.get("repeats") or ceil_div(max(map(nbytes, reads + writes), default=1), REPEAT_BYTES)
    wide = any(access.dtype.itemsize > 2 for access in reads[:1])
    cycles = np.full(repeats, _RATES.get(op.name, (1, 1))[wide])
    second_pass = chip.rates.vector_latency + cycles[0] * ceil_div(repeats, 64) if op.name in _TWO_PASSES else 0
    read, written = (_blocks(op, accesses, dict(addresses), repeats) for accesses in (reads, writes))
    if chip.arch == "a5":
        return _with_conflicts_a5(cycles, read, written) + second_pass
    return _with_conflicts_a2(cycles, read, written) + second_pass


def _blocks(op: Op, accesses: list[Access], addresses: dict[int, int], repeats: int) -> np.ndarray:
    """The numbers of the 32-byte blocks that each repeat touches, once each; -1 fills the rest of its row."""
    sizes = {access.operand.index: nbytes(access) for access in accesses}
    columns = [np.full((repeats, 1), -1)]
    for index, block_stride, repeat_stride in op.facts.get("strides", ()):
        if index in sizes and index in addresses:
            count = min(ceil_div(sizes[index], repeats * BLOCK_BYTES), REPEAT_BLOCKS)
            steps = np.add.outer(np.arange(repeats) * repeat_stride, np.arange(count) * block_stride)
            columns.append(addresses[index] // BLOCK_BYTES + steps)
    blocks = np.sort(np.hstack(columns))
    return np.where(np.diff(blocks, prepend=-1) > 0, blocks, -1)


def _tally(blocks: np.ndarray, bins: np.ndarray, count: int) -> np.ndarray:
    """How many of each repeat's blocks fall in each bin."""
    flat = (bins + count * np.arange(len(blocks))[:, None])[blocks >= 0]
    return np.bincount(flat, minlength=count * len(blocks)).reshape(-1, count)


def _with_conflicts_a5(cycles: np.ndarray, read: np.ndarray, written: np.ndarray) -> float:
    """In a cycle a bank serves one access, and a group of two banks serves one write at most."""
    reads, writes = (_tally(blocks, blocks % GROUPS, GROUPS) for blocks in (read, written))
    group_reads, group_writes = (tally.reshape(-1, 2, GROUPS // 2).sum(1) for tally in (reads, writes))
    limits = np.hstack([reads + writes, group_writes, (group_reads + group_writes + 1) // 2])
    return float(np.maximum(cycles, limits.max(1)).sum())


def _with_conflicts_a2(cycles: np.ndarray, read: np.ndarray, written: np.ndarray) -> float:
    """In a cycle a group serves one read and one write, but not both in the same bank: the read then waits."""
    for blocks in (read, written):
        cycles = np.maximum(cycles, _tally(blocks, blocks % GROUPS, GROUPS).max(1))
    read_banks, written_banks = (_bank_bits(blocks) for blocks in (read, written))
    now = 0
    writes_at: dict[int, int] = {}
    for duration, reading, writing in zip(cycles.tolist(), read_banks, written_banks):
        while duration == 1 and writes_at.get(now, 0) & reading:  # a slower repeat has cycles to spare
            now += 1
        writes_at[now + WRITE_DELAY] = writing
        now += duration
    return now


def _bank_bits(blocks: np.ndarray) -> list[int]:
    banks = (blocks * BLOCK_BYTES % _APART // BANK_SET * GROUPS + blocks % GROUPS) % 63
    return np.bitwise_or.reduce(np.where(blocks >= 0, 1 << banks, 0), axis=1).tolist()
