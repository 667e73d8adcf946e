"""Which paths, types and field values a chip accepts."""

from collections.abc import Collection, Mapping
from typing import Any

from ascend_jax.arch import Buffer, Pipe
from ascend_jax.errors import fault
from ascend_jax.isa.op import require_range
from ascend_jax.layout.access import Operand

CHIP_NAMES = {"a2": "A2", "a5": "the 950"}
U8, U12, U15, U16, U32 = (2**bits - 1 for bits in (8, 12, 15, 16, 32))

Path = tuple[Buffer, Buffer]  # from, to

_PIPE_FROM = {Buffer.GM: Pipe.MTE2, Buffer.UB: Pipe.MTE3, Buffer.L1: Pipe.MTE1, Buffer.L0C: Pipe.FIX}
_PIPE_EXCEPTIONS = {
    (Buffer.UB, Buffer.UB): Pipe.V,
    (Buffer.L1, Buffer.GM): Pipe.MTE3,
    (Buffer.L1, Buffer.FIXPIPE): Pipe.FIX,
}


def require_path(name: str, arch: str, dst: Operand, src: Operand, paths: Collection[Path]) -> Pipe:
    """The pipe that moves `src` to `dst`."""
    path = src.buffer, dst.buffer
    if path not in paths:
        known = ", ".join(f"{start.name} to {end.name}" for start, end in paths)
        raise fault(
            "unsupported",
            f"{name} has no path from {src.buffer.name} to {dst.buffer.name} on {CHIP_NAMES[arch]}; it goes {known}",
        )
    return _PIPE_EXCEPTIONS.get(path, _PIPE_FROM[src.buffer])


def require_chip(name: str, arch: str, wanted: str) -> None:
    if arch != wanted:
        raise fault("unsupported", f"{name} exists on {CHIP_NAMES[wanted]}, not on {CHIP_NAMES[arch]}")


def require_width(name: str, operand: Operand, widths: Collection[int]) -> None:
    if operand.dtype.bitwidth not in widths:
        raise fault(
            "unsupported", f"{name} takes elements of {' or '.join(map(str, widths))} bits, not {operand.dtype}"
        )


def require_same_type(name: str, dst: Operand, src: Operand, widths: Collection[int] = (4, 8, 16, 32, 64)) -> None:
    if dst.dtype is not src.dtype:
        raise fault("unsupported", f"{name} does not convert {src.dtype} to {dst.dtype}; see reinterpret_cast and cast")
    require_width(name, dst, widths)


def require_fields(params: Any, limits: Mapping[str, int | tuple[int, int]]) -> None:
    """Holds each named field to 0..limit, or to a (lowest, highest) pair."""
    for name, limit in limits.items():
        require_range(name, getattr(params, name), *(limit if isinstance(limit, tuple) else (0, limit)))


def require_multiple(name: str, value: int, unit: int, why: str = "") -> None:
    if value % unit:
        raise fault("range", f"{name} is {value}, but must be a multiple of {unit}{why and ' '}{why}")
