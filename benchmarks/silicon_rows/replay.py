"""Spares tracing the same output tile thousands of times. The instructions are those of a plain trace."""

from collections.abc import Callable, Hashable
from typing import Any

import ascend_jax as asc
from ascend_jax.isa.program import Instruction
from ascend_jax.lang.recorder import recorder

Tensors = tuple[asc.GlobalTensor, ...]


def replayed(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function(tensors, *key)` must depend on nothing but `key`, except for where its GM tensors start."""
    recordings: dict[Hashable, tuple[Tensors, list[Instruction], list[int], Any]] = {}

    def call(tensors: Tensors, *key: Hashable) -> Any:
        instructions = recorder().core.instructions
        start = len(instructions)
        if key not in recordings:
            result = function(tensors, *key)
            recorded = instructions[start:]
            in_gm = [i for i, (_, places, _) in enumerate(recorded) if any(p[0] >= asc.Buffer.GM for p in places)]
            recordings[key] = tensors, recorded, in_gm, result
            return result
        originals, recorded, in_gm, result = recordings[key]
        shifts = {new.place[0]: new.place[1] - old.place[1] for old, new in zip(originals, tensors)}
        instructions += recorded
        for index in in_gm:
            op, places, site = recorded[index]
            moved = tuple([(space, offset + shifts.get(space, 0), region) for space, offset, region in places])
            instructions[start + index] = Instruction(op, moved, site)
        return result

    return call
