"""What all library calls share: their instructions count as the calling line's, and they need room to work in."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, wraps
from typing import ParamSpec, TypeVar

from ascend_jax.arch import Buffer, Pipe
from ascend_jax.arch.sizes import BLOCK_BYTES, round_up
from ascend_jax.dtypes import DataType, uint8
from ascend_jax.errors import KernelError, Location, Site, fault, user_site
from ascend_jax.isa import sync
from ascend_jax.isa.op import Action, Op
from ascend_jax.isa.program import Instruction, Region
from ascend_jax.kernels.tiling import round_down, usable_ub
from ascend_jax.lang.operands import dtype_of
from ascend_jax.lang.pipe import implicit_pipe
from ascend_jax.lang.recorder import recorder, tensor_type
from ascend_jax.lang.sync import EVENTS, HardEvent, flag
from ascend_jax.lang.tensor import LocalTensor, Tensor
from ascend_jax.lang.vector.mask import leave_mask

NAME = "asc.adv"
P = ParamSpec("P")
R = TypeVar("R")
_VECTOR_BARRIER = sync.barrier("a2", NAME, Pipe.V)


@cache
def _as_the_librarys(op: Op) -> Op:
    """Under its own name, a flag gets no hint to delete it, and `insert_sync` keeps it."""
    return replace(op, name=NAME)


@contextmanager
def on_behalf_of(site: Site) -> Iterator[None]:
    """Gives the instructions and faults of the block to a line of the user's."""
    current = recorder()
    trace, instructions = current.trace, current.core.instructions
    outer, first = trace.site, len(instructions)
    trace.site = site
    try:
        yield
    except KernelError as error:
        here = (Location.of(site),)
        raise KernelError([replace(finding, locations=here) for finding in error.findings]) from None
    finally:
        trace.site = outer
        issued, instructions[first:] = instructions[first:], []
        for op, places, _ in issued:
            if op.pipe == Pipe.V and not op.sync and not current.program.auto_sync:
                instructions.append(Instruction(_VECTOR_BARRIER, (), site))
            instructions.append(Instruction(_as_the_librarys(op) if op.sync else op, places, site))


def vector_routine(function: Callable[P, R]) -> Callable[P, R]:
    """A library call on the vector unit. It starts from, and leaves, a full mask in normal mode."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        with on_behalf_of(user_site()):
            leave_mask(recorder())
            result = function(*args, **kwargs)
            leave_mask(recorder())
            return result

    return call


def order(event: HardEvent) -> None:
    event_id = implicit_pipe().fetch_event_id(event)
    for action in (Action.SET, Action.WAIT):
        flag(NAME, action, EVENTS[event], event_id)


def require_types(name: str, allowed: tuple[DataType, ...], *tensors: Tensor) -> DataType:
    """The one type of all the tensors."""
    first, *others = map(dtype_of, tensors)
    if first not in allowed or any(other is not first for other in others):
        given = " and ".join(dict.fromkeys(str(tensor.dtype) for tensor in tensors))
        raise fault("unsupported", f"{name} takes tensors of one type, {' or '.join(map(str, allowed))}; not {given}")
    return first


def scratch(temp_buffer: LocalTensor | None, wanted: int, least: int) -> LocalTensor:
    """Between `least` and `wanted` bytes: the caller's buffer, or the top of UB if more of that is free."""
    current, top = recorder(), usable_ub()
    taken = max((region.end for region in current.core.regions if region.space == Buffer.UB), default=0)
    free = round_down(min(max(top - taken, 0), round_up(wanted, BLOCK_BYTES)), BLOCK_BYTES)
    given = temp_buffer.get_length() if temp_buffer else 0
    if max(free, given) < least:
        raise fault(
            "capacity",
            f"this call needs {least} bytes to work in, but temp_buffer has {given} and UB has {free} unallocated",
        )
    if temp_buffer and given >= free:
        return temp_buffer.reinterpret_cast(uint8)
    region = Region.plain(f"the scratch of {NAME}", int(Buffer.UB), top - free, top)
    return LocalTensor.at(tensor_type(Buffer.UB, uint8), (region.space, region.start, region))
