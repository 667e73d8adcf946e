"""init_const_value: fills L1 or L0 with one value."""

from typing import Any, NamedTuple

from ascend_jax.arch import Buffer, Pipe
from ascend_jax.arch.sizes import BLOCK_BYTES, FRACTAL_BYTES
from ascend_jax.errors import fault
from ascend_jax.isa.movement.addressing import grid, spread, steps
from ascend_jax.isa.movement.blocks import burst_facts
from ascend_jax.isa.movement.rules import CHIP_NAMES, U15, require_fields, require_width
from ascend_jax.isa.op import Assign, Op
from ascend_jax.layout.access import Operand

_BUFFERS = {"a2": (Buffer.L1, Buffer.L0A, Buffer.L0B), "a5": (Buffer.L1,)}


class InitConstValueParams(NamedTuple):
    """`block_num` and `dst_gap` count blocks in L1, and fractals in L0."""

    repeat_times: int = 0
    block_num: int = 0
    dst_gap: int = 0
    init_value: Any = 0


def fill(arch: str, dst: Operand, value: Operand, *fields: int) -> Op | None:
    """The fields are those of `InitConstValueParams`, less the value."""
    if dst.buffer not in _BUFFERS[arch]:
        raise fault("unsupported", f"init_const_value cannot fill {dst.buffer.name} on {CHIP_NAMES[arch]}")
    require_width("init_const_value", dst, (16, 32))
    params = InitConstValueParams(*fields)
    require_fields(params, {"repeat_times": U15, "block_num": U15, "dst_gap": U15})
    if not (params.repeat_times and params.block_num):
        return None
    pipe, unit = (Pipe.MTE2, BLOCK_BYTES) if dst.buffer == Buffer.L1 else (Pipe.MTE1, FRACTAL_BYTES)
    per_unit = unit // dst.dtype.sizeof()
    repeats = steps(params.repeat_times, (params.block_num + params.dst_gap) * per_unit)
    written = grid(dst, repeats, steps(params.block_num * per_unit))
    facts = burst_facts(params.repeat_times, params.block_num * unit)
    if pipe == Pipe.MTE1:
        facts |= {"fractals": params.repeat_times * params.block_num, "transpose": False}
    return Op("init_const_value", pipe, [Assign(written, spread(value, written.shape))], facts)
