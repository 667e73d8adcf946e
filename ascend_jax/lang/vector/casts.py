"""Casts, and the dequantisation scale that some of them use."""

from typing import Any

from ascend_jax.dtypes import float16, int32
from ascend_jax.errors import fault
from ascend_jax.isa.vector import casts
from ascend_jax.lang.recorder import issue, recorder
from ascend_jax.lang.scalar import Scalar
from ascend_jax.lang.tensor import LocalTensor
from ascend_jax.lang.vector.elementwise import deq_scale, dtype_of
from ascend_jax.lang.vector.mask import Mask, call_form, counted
from ascend_jax.lang.vector.params import RoundMode, UnaryRepeatParams

__all__ = ["cast", "set_deq_scale", "truncate"]

_MODES = {mode: mode.name.removeprefix("CAST_") for mode in RoundMode}


def mode_name(round_mode: RoundMode) -> str:
    if round_mode not in _MODES:
        raise fault("unsupported", f"expected a RoundMode, not {round_mode!r}")
    return _MODES[round_mode]


def cast(
    dst: LocalTensor,
    src: LocalTensor,
    round_mode: RoundMode,
    mask: Mask = None,
    repeat_times: int | None = None,
    repeat_params: UnaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    count: int | None = None,
) -> None:
    """Converts to `dst`'s type. The wider type sets the lanes of a repeat; strides count each operand's own blocks."""
    current = recorder()
    fields = call_form(current, mask, repeat_times, repeat_params, is_set_mask, count), repeat_params
    if dtype_of(src) is int32 and dtype_of(dst) is float16:
        scale = deq_scale(current, "a cast from int32 to float16")
        issue(casts.cast_scaled, (dst, src, scale), *fields, current.registers.saturate)
    else:
        issue(casts.cast, (dst, src), mode_name(round_mode), *fields, current.registers.saturate)


def truncate(dst: LocalTensor, src: LocalTensor, count: int, round_mode: RoundMode = RoundMode.CAST_TRUNC) -> None:
    """Rounds to whole numbers, keeping the type."""
    issue(casts.truncate, (dst, src), mode_name(round_mode), counted(recorder(), count))


def set_deq_scale(scale: Any) -> None:
    current = recorder()
    current.state["deq_scale"] = scale if isinstance(scale, Scalar) else float(scale)
