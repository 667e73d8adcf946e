"""Which instructions touch the same bytes, one of them writing."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from ascend_jax.arch import Pipe
from ascend_jax.check.groups import Groups, Pieces
from ascend_jax.check.table import Pairs, Table
from ascend_jax.check.uses import Use, Uses
from ascend_jax.isa.program import Instruction


def dependences(instructions: Sequence[Instruction]) -> list[list[int]]:
    """For each instruction of one core, earlier ones that it conflicts with. Ordering these orders every conflict."""
    uses = Uses(Table([instructions]), np.arange(len(instructions)))
    earlier, later = (uses.instruction[rows] for rows in conflicts(uses))
    result: list[list[int]] = [[] for _ in instructions]
    for pair in np.unique(later * len(instructions) + earlier).tolist():
        result[pair // len(instructions)].append(pair % len(instructions))
    return result


def conflicts(uses: Uses, serial: Collection[Pipe] = ()) -> Pairs:
    """Rows of `uses`, earlier and later. Leaves out on-chip pairs within a `serial` pipe."""
    if not len(uses):
        return uses.time, uses.time
    groups = Groups(uses, Pieces(np.arange(len(uses)), uses.start, uses.shape, uses.shapes), serial)
    if (crowded := groups.crowded()).any():
        groups = Groups(uses, groups.pieces.split(crowded), serial)
    earlier, later = groups.neighbours()
    core = uses.table.core[uses.instruction]
    same_core = core[earlier] == core[later]
    by_line = (uses.kind[earlier] == Use.LINE) | (uses.kind[later] == Use.LINE)
    real = np.where(by_line, ~same_core, uses.home[earlier] == uses.home[later])
    return earlier[real], later[real]
