"""What fixpipe does to each element: relu, a scale, an offset, and the change of type."""

from enum import IntEnum
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ascend_jax import numerics
from ascend_jax.dtypes import DataType, bfloat16, float8_e4m3fn, float16, float32, hifloat8, int8, int16, int32, uint8
from ascend_jax.errors import fault
from ascend_jax.isa.movement.conversion import convert
from ascend_jax.isa.movement.rules import require_chip
from ascend_jax.isa.op import Maths


class QuantModes(IntEnum):
    """Modes that start with V read one word per column, and the other scaled modes one word for all."""

    NoQuant = 0
    F322F16 = 1
    F322BF16 = 2
    DEQF16 = 3
    VDEQF16 = 4
    QF322B8_PRE = 5
    VQF322B8_PRE = 6
    REQ8 = 7
    VREQ8 = 8
    QF322FP8_PRE = 9
    VQF322FP8_PRE = 10
    QF322HIF8_PRE = 11
    VQF322HIF8_PRE = 12
    QF322F16_PRE = 13
    VQF322F16_PRE = 14
    QF322BF16_PRE = 15
    VQF322BF16_PRE = 16
    QF322F32_PRE = 17
    VQF322F32_PRE = 18
    QS322BF16_PRE = 19
    VQS322BF16_PRE = 20
    QF322HIF8_PRE_HYBRID = 21
    VQF322HIF8_PRE_HYBRID = 22


class Conversion(NamedTuple):
    src: DataType
    dsts: tuple[DataType, ...]
    only_950: bool = False


_CONVERSIONS = {
    "F322F16": Conversion(float32, (float16,)),
    "F322BF16": Conversion(float32, (bfloat16,)),
    "DEQF16": Conversion(int32, (float16,)),
    "QF322B8_PRE": Conversion(float32, (int8, uint8)),
    "REQ8": Conversion(int32, (int8, uint8)),
    "QF322FP8_PRE": Conversion(float32, (float8_e4m3fn,), True),
    "QF322HIF8_PRE": Conversion(float32, (hifloat8,), True),
    "QF322F16_PRE": Conversion(float32, (float16,), True),
    "QF322BF16_PRE": Conversion(float32, (bfloat16,), True),
    "QF322F32_PRE": Conversion(float32, (float32,), True),
    "QS322BF16_PRE": Conversion(int32, (bfloat16,), True),
}
PER_COLUMN = frozenset(mode for mode in QuantModes if mode.name.startswith("V"))
SCALED = frozenset(mode for mode in QuantModes if mode > QuantModes.F322BF16)


def require_conversion(arch: str, mode: QuantModes, dst: DataType, src: DataType) -> None:
    if src not in (float32, int32):
        raise fault("unsupported", f"L0C holds float32 or int32, not {src}")
    if mode not in tuple(QuantModes):
        raise fault("range", f"quant_pre is {mode!r}, which is none of QuantModes")
    name = QuantModes(mode).name
    if name.endswith("HYBRID"):
        raise fault("unsupported", f"QuantModes.{name}: hifloat8's hybrid rounding is not emulated")
    wanted = _CONVERSIONS.get(name.removeprefix("V"), Conversion(src, (src,)))
    if wanted.only_950:
        require_chip(f"QuantModes.{name}", arch, "a5")
    if src is not wanted.src or dst not in wanted.dsts:
        fitting = [other for other, known in _CONVERSIONS.items() if known.src is src and dst in known.dsts]
        mend = f"; set quant_pre to QuantModes.{fitting[0]}" if fitting else ""
        raise fault("unsupported", f"QuantModes.{name} does not turn {src} into {dst}{mend}")


def _scale(low: jax.Array) -> jax.Array:
    return (low >> 13 << 13).view(jnp.float32)


def _offset(high: jax.Array) -> jax.Array:
    return high.view(jnp.int32) << 18 >> 23


def _shift(high: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Whether an int32 is first shifted right into an int16, and by how much."""
    return high & 16 != 0, (high & 15).astype(jnp.int32) + 1


def _narrow(value: jax.Array, dst: DataType, relu: bool, saturate: bool) -> jax.Array:
    value = numerics.relu(value) if relu else value
    return value if value.dtype == dst.storage else convert(value, float32, dst, saturate)


def _narrow_smoothly(value: jax.Array, dst: DataType, relu: bool, saturate: bool) -> jax.Array:
    return jax.nn.relu(value) if relu else value


def _quantise(
    value: jax.Array, low: jax.Array, high: jax.Array, dst: DataType, relu: bool, saturate: bool, shifts: bool
) -> jax.Array:
    value = numerics.relu(value) if relu else value
    if shifts:
        enabled, amount = _shift(high)
        value = jnp.where(enabled, numerics.cast(value >> amount, int32, int16), value)
    if value.dtype == jnp.int32:
        value = numerics.cast(value, int32, float32)
    scaled = numerics.mul(value, _scale(low))
    if dst.is_float():
        return convert(scaled, float32, dst, saturate)
    whole = jnp.clip(numerics.cast(scaled, float32, int32, "RINT"), -256, 255) + _offset(high)
    lowest = jnp.where(high & (1 << 14), -128, 0)
    return jnp.clip(whole, lowest, lowest + 255).astype(dst.storage)


def _quantise_smoothly(
    value: jax.Array, low: jax.Array, high: jax.Array, dst: DataType, relu: bool, saturate: bool, shifts: bool
) -> jax.Array:
    value = jax.nn.relu(value) if relu else value
    if shifts:
        enabled, amount = _shift(high)
        value = value / jnp.where(enabled, 1 << amount, 1)
    return value * _scale(low) + (0 if dst.is_float() else _offset(high))


NARROW = Maths(_narrow, _narrow_smoothly)
# Sources: the value, and the low and high halves of its quantisation word.
QUANTISE = Maths(_quantise, _quantise_smoothly, selectors=(1, 2))
