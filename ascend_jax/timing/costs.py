"""What one instruction costs. An instruction that is not named here is costed by its pipe and its bytes."""

from __future__ import annotations

import math
from typing import NamedTuple

from ascend_jax.arch import Buffer, Chip, Pipe
from ascend_jax.arch.rates import Rates
from ascend_jax.arch.sizes import FRACTAL_BYTES
from ascend_jax.isa.op import Op
from ascend_jax.layout.access import Access
from ascend_jax.timing.memory import Transfer


class Cost(NamedTuple):
    cycles: float  # on its pipe; for a transfer, the least that it can take
    latency: float
    transfer: Transfer | None = None


def cost_of(op: Op, chip: Chip) -> Cost:
    rates = chip.rates
    if op.pipe == Pipe.V:  # its cycles depend on its addresses: see vector.py
        return Cost(0, rates.vector_latency)
    if op.pipe == Pipe.S:
        each = {Buffer.UB: rates.scalar_ub_cycles, Buffer.GM: rates.scalar_gm_cycles}
        return Cost(sum(each.get(access.operand.buffer, 0) for access in op.reads + op.writes), 0)
    if op.pipe == Pipe.M:
        return Cost(multiply_cycles(op, rates) + rates.mmad_cycles, rates.mmad_latency)
    if op.pipe == Pipe.MTE1:
        return Cost(_l0_load_cycles(op, rates) + rates.l0_load_cycles, rates.l0_latency)
    if any(access.operand.buffer == Buffer.GM for access in op.reads + op.writes):
        return _transfer(op, rates)
    rate = rates.table_rate if path_of(op)[1] == Buffer.FIXPIPE else rates.on_chip_rate
    return Cost(bytes_moved(op) / rate, rates.fixpipe_latency)


def path_of(op: Op) -> tuple[Buffer | None, Buffer | None]:
    """The memories that an instruction chiefly reads and writes."""
    written = _largest(op.writes)
    read = _largest(tuple(access for access in op.reads if not written or access.operand != written.operand))
    return read.operand.buffer if read else None, written.operand.buffer if written else None


def _largest(accesses: tuple[Access, ...]) -> Access | None:
    memories = [access for access in accesses if not Buffer.SCALARS <= access.operand.buffer < Buffer.GM]
    return max(memories, key=lambda access: access.size, default=None)


def bytes_moved(op: Op) -> int:
    """On the GM side, if it has one: padding is not fetched."""
    in_gm = _largest(tuple(access for access in op.writes + op.reads if access.operand.buffer == Buffer.GM))
    if in_gm:
        return (in_gm.size if in_gm.keep is None else int(in_gm.keep.sum())) * in_gm.dtype.itemsize
    return sum(access.size * access.dtype.itemsize for access in op.writes)


def multiply_cycles(op: Op, rates: Rates) -> float:
    """The cube's own time: a cycle for each 16 x 16 block of the result and 32 bytes of k."""
    if "k" not in op.facts:
        return bytes_moved(op) / (2 * FRACTAL_BYTES)
    bits = min(
        access.operand.dtype.bitwidth for access in op.reads if access.operand.buffer in (Buffer.L0A, Buffer.L0B)
    )
    blocks = math.ceil(op.facts["m"] / 16) * math.ceil(op.facts["n"] / 16) * math.ceil(op.facts["k"] * bits / 256)
    return blocks * (rates.float32_block_cycles if bits == 32 and not op.facts.get("hf32") else 1)


def _transfer(op: Op, rates: Rates) -> Cost:
    target = path_of(op)[1]
    stores = target == Buffer.GM
    if op.pipe == Pipe.FIX:
        rate, miss, latency = rates.fixpipe_rate, 0.0, rates.fixpipe_latency
    elif stores:
        rate, miss, latency = rates.ub_store_rate, 0.0, rates.store_latency
    elif op.facts.get("nd2nz"):
        rate, miss, latency = rates.nd2nz_rate, rates.nd2nz_miss_cycles, rates.load_latency
    elif target == Buffer.L1:
        rate, miss, latency = rates.l1_load_rate, rates.l1_miss_cycles, rates.load_latency
    else:
        rate, miss, latency = rates.ub_load_rate, rates.ub_miss_cycles, rates.load_latency
    accesses = [access for access in (op.writes if stores else op.reads) if access.operand.buffer == Buffer.GM]
    access, cycles = _largest(tuple(accesses)), bytes_moved(op) / rate
    if access is None or not cycles:
        return Cost(cycles, latency)
    return Cost(cycles, latency, Transfer(access, stores, op.facts.get("bursts", 1), cycles, miss, latency))


def _l0_load_cycles(op: Op, rates: Rates) -> float:
    target = op.writes[0].operand.buffer if op.writes else None
    if target not in (Buffer.L0A, Buffer.L0B):
        return bytes_moved(op) / (rates.on_chip_rate if target == Buffer.UB else rates.table_rate)
    into_b = rates.l0b_transposing_rate if op.facts.get("transpose") else rates.l0b_rate
    per_fractal = FRACTAL_BYTES / (rates.l0a_rate if target == Buffer.L0A else into_b)
    fractals = op.facts.get("fractals") or math.ceil(bytes_moved(op) / FRACTAL_BYTES)
    window = op.facts.get("window")
    return fractals * (per_fractal + (gathering_cycles(window.stride[1], op.facts["out_width"]) if window else 0))


def gathering_cycles(stride: int, out_width: int) -> float:
    """What img2col adds to a fractal: a cycle for each image row that it spans, if several, or more for a stride."""
    image_rows = 1 + (16 - math.gcd(16, out_width)) / out_width  # on average
    straddling = min(image_rows, 2 * (image_rows - 1))
    return min(max(straddling, 2 * (stride - 1)), 14)
