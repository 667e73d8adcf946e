"""Any instruction, on a GM operand whose offset is known only at run time."""

from dataclasses import replace
from functools import lru_cache

from ascend_jax.isa.op import Indirect, Op


@lru_cache(maxsize=1 << 10)
def indirect(op: Op, operand: int, scale: int) -> Op:
    return replace(op, indirect=Indirect(operand, scale))
