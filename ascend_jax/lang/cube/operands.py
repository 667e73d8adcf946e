"""What the copy and cube functions share: their way to the recorder, and operands that no argument names."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from ascend_jax.arch import Buffer, TPosition
from ascend_jax.dtypes import DataType, hifloat8, uint64
from ascend_jax.errors import KernelError, fault
from ascend_jax.isa.movement.modes import Builder, under_modes
from ascend_jax.lang.recorder import Addressed, Recorder, issue, recorder
from ascend_jax.lang.scalar import Scalar
from ascend_jax.lang.tensor import LocalTensor

_CUBE_SIDE = Buffer.L1, Buffer.L0C


def transfer(build: Builder, tensors: Sequence[Addressed], *fields: Any) -> None:
    """Issues a copy from the second tensor to the first, under the atomic and loop registers."""
    current = recorder()
    registers = current.registers
    if registers.atomic or registers.loop_modes:
        build = under_modes(build, registers.atomic, registers.loop_modes)
    issue(build, tensors, *fields)
    dst, src = tensors[0].type.buffer, tensors[1].type.buffer
    if (dst in _CUBE_SIDE and src is Buffer.UB) or (src in _CUBE_SIDE and dst is Buffer.UB):
        _require_one_core(current, dst, src)


def _require_one_core(current: Recorder, dst: Buffer, src: Buffer) -> None:
    if current.unit is not None:
        raise fault(
            "unsupported",
            f"a copy from {src.name} to {dst.name} goes from one core to another, which only asc.execute emulates; "
            "pass the data through GM",
        )


def dtype_of(tensor: Any) -> DataType:
    try:
        return tensor.type.dtype
    except AttributeError:
        raise fault("state", f"expected a tensor that has been given its memory, not {tensor!r}") from None


def wrong_params(name: str, params: Any, *kinds: type) -> KernelError:
    return fault("unsupported", f"{name} takes {' or '.join(kind.__name__ for kind in kinds)}, not {params!r}")


@lru_cache(maxsize=1 << 10)
def _bits(value: Any, sign: float, dtype: DataType) -> int:
    if dtype.is_int():
        if not math.isfinite(value):
            raise fault("range", f"{value} is not a value of {dtype}")
        return int(value) % 2**dtype.bitwidth
    if dtype is hifloat8 and value:
        raise fault("unsupported", f"a hifloat8 immediate can only be 0, not {value}")
    with np.errstate(over="ignore"):
        return int.from_bytes(np.float64(value).astype(dtype.numpy).tobytes(), "little")


def bits_of(value: Any, dtype: DataType) -> int:
    """A number as the bits of one element, converted as C would."""
    number = value.value() if type(value) is Scalar else value
    return _bits(number, math.copysign(1, number), dtype)


class Untyped(NamedTuple):
    """A number in a register. Ascend C gives it the type of the tensors that it is for, which is not known yet."""

    digits: str  # unlike the number, this tells -0.0 from 0.0 and equals itself when it is NaN

    @classmethod
    def of(cls, value: Any) -> Self:
        return cls(float(value).hex())

    def number(self) -> float:
        return float.fromhex(self.digits)


def word(current: Recorder, bits: int) -> Addressed:
    """An immediate of 64 bits. An instruction that wants a narrower element reads the low end."""
    return current.constant_bytes((bits % 2**64).to_bytes(8, "little"), uint64)


def undefined(current: Recorder) -> Addressed:
    """A scalar that nothing ever writes: what the hardware leaves unspecified counts as uninitialised."""
    if undefined not in current.state:
        current.state[undefined] = current.new_scalar(uint64)
    return current.state[undefined]


def whole_buffer(current: Recorder, position: TPosition, dtype: DataType, start: int = 0) -> Addressed:
    """The view from byte `start` on, for an address that a register gives."""
    key = whole_buffer, position, dtype, start
    if key not in current.state:
        current.state[key] = LocalTensor(dtype, position, start)
    return current.state[key]
