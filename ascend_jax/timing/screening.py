"""A quick and optimistic time for a launch, from its first block alone."""

import math

from ascend_jax.isa.program import Program
from ascend_jax.timing.memory import LINE, Memory
from ascend_jax.timing.simulation import Simulation, block_slots
from ascend_jax.timing.timeline import launch_microseconds


def screen(first_block: Program) -> float:
    """Microseconds if all blocks behave like the first, and each line crosses HBM once, never holding a core up."""
    chip, blocks = first_block.chip, first_block.blocks
    together = min(blocks, block_slots(first_block))
    memory = Memory(first_block, warm=True, crowd=together)
    cycles = max(Simulation(first_block, memory).finished) * math.ceil(blocks / together)
    read = sum(min(lines * LINE * blocks, array.nbytes) for lines, array in zip(memory.lines_read, first_block.arrays))
    busy = max(cycles / chip.clock_mhz, read / chip.rates.hbm_gb_per_s / 1e3)
    return busy + launch_microseconds(chip, together * len(first_block.cores))
