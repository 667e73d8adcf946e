"""The mask register, and the call forms that go through it."""

from collections.abc import Sequence
from operator import index
from typing import Any

import numpy as np

from ascend_jax.dtypes import DataType
from ascend_jax.errors import fault
from ascend_jax.isa.op import require_range
from ascend_jax.isa.registers import ALL_LANES
from ascend_jax.isa.vector.lanes import Lanes
from ascend_jax.lang.recorder import Recorder, member, recorder
from ascend_jax.lang.vector.params import MaskMode, SaturationMode

__all__ = [
    "get_saturation_flag",
    "reset_mask",
    "set_mask_count",
    "set_mask_norm",
    "set_saturation_flag",
    "set_vector_mask",
]

Mask = int | Sequence[int] | None  # a number of lanes, or [low, high] words of one bit a lane
_new = tuple.__new__
_SATURATION_FLAGS = dict(zip(SaturationMode, ("saturate", "saturate_integers", "saturate_casts")))


def integer(name: str, value: Any) -> int:
    try:
        return index(value)
    except TypeError:
        raise fault("range", f"{name} must be an integer, not {value!r}") from None


def _word(value: Any) -> int:
    word = integer("a mask word", value)
    if not -(2**63) <= word < 2**64:
        require_range("a mask word", word, 0, 2**64 - 1)
    return word % 2**64


def mask_bits(mask: Any, counter: bool) -> int:
    """What a `mask` argument puts in the register."""
    if not isinstance(mask, int) and getattr(mask, "ndim", hasattr(mask, "__len__")):
        if not 1 <= len(mask) <= 2:
            raise fault("range", f"a bit mask is [low, high], not {len(mask)} words")
        return _word(mask[0]) | (_word(mask[1]) << 64 if len(mask) == 2 and not counter else 0)
    lanes = integer("mask", mask)
    if lanes < 0:
        raise fault("range", f"mask is {lanes}, but a number of lanes cannot be negative")
    return lanes if counter else ALL_LANES if lanes >= 128 else (1 << lanes) - 1


def leave_mask(current: Recorder, mask: int = ALL_LANES, counter: bool = False) -> None:
    registers = current.registers
    if registers.mask != mask or registers.mask_counter != counter:
        current.set_registers(mask=mask, mask_counter=counter)


def counted(current: Recorder, count: Any) -> Lanes:
    """The count form, which leaves normal mode and a full mask behind."""
    leave_mask(current)
    return _new(Lanes, (integer("count", count), True, 1, True, True))


def masked(current: Recorder, mask: Mask, repeats: Any, is_set_mask: bool = True) -> Lanes:
    """The forms with a mask and repeats, in the mode that the register is in."""
    registers = current.registers
    bits, counter = registers.mask, registers.mask_counter
    if is_set_mask:
        bits = mask_bits(mask, counter)
        leave_mask(current, bits, counter)
    return _new(Lanes, (bits, counter, integer("repeat_times", repeats), False, is_set_mask))


def is_count_form(mask: Mask, repeats: Any, strides: Any, count: Any) -> bool:
    """Tells `(count)` from `(mask, repeat_times, strides)`. A count that is given by position arrives as `mask`."""
    if strides is not None and count is None:
        return False
    if (mask is None) == (count is None) or strides is not None or not (repeats is None or type(repeats) is bool):
        raise fault("unsupported", "this call takes either a count, or a mask, repeat times and strides")
    return True


def call_form(current: Recorder, mask: Mask, repeats: Any, strides: Any, is_set_mask: bool, count: Any) -> Lanes:
    if is_count_form(mask, repeats, strides, count):
        return counted(current, mask if count is None else count)
    return masked(current, mask, repeats, is_set_mask)


def call_form_or_register(
    current: Recorder, mask: Mask, repeats: Any, strides: Any, is_set_mask: bool, count: Any
) -> Lanes:
    """For the few calls whose count form, on A2, also gives way to the register if `is_set_mask` is off."""
    if (not is_set_mask or repeats is False) and current.arch == "a2" and is_count_form(mask, repeats, strides, count):
        registers = current.registers
        return Lanes(registers.mask, registers.mask_counter, count_form=registers.mask_counter)
    return call_form(current, mask, repeats, strides, is_set_mask, count)


def set_mask_count() -> None:
    """From now on the mask is a total number of elements, and repeat times are ignored."""
    recorder().set_registers(mask_counter=True)


def set_mask_norm() -> None:
    recorder().set_registers(mask_counter=False)


def reset_mask() -> None:
    recorder().set_registers(mask=ALL_LANES)


def set_vector_mask(
    mask_high: Any = None,
    mask_low: Any = None,
    dtype: DataType | None = None,
    mode: MaskMode = MaskMode.NORMAL,
    *,
    length: Any = None,
) -> None:
    """`(length, dtype, mode)` or `(mask_high, mask_low, dtype, mode)`. `set_mask_count` sets the mode itself."""
    if isinstance(mask_low, DataType | np.dtype | type | str):
        mask_low, mode = None, mode if dtype is None else MaskMode(dtype)  # type: ignore[arg-type]
    mask = (mask_high if length is None else length) if mask_low is None else (mask_low, mask_high)
    recorder().set_registers(mask=mask_bits(mask, mode == MaskMode.COUNTER))


def set_saturation_flag(enable_sat: bool, mode: SaturationMode = SaturationMode.FLOAT) -> None:
    """`FLOAT`: 16-bit float results of ±inf become ±max, and NaN 0. `INT` and `CAST`: integers clamp, not wrap."""
    recorder().set_registers(**{_SATURATION_FLAGS[member(SaturationMode, mode)]: bool(enable_sat)})


def get_saturation_flag(mode: SaturationMode = SaturationMode.FLOAT) -> bool:
    return getattr(recorder().registers, _SATURATION_FLAGS[member(SaturationMode, mode)])
