"""Casts, and the dequantisation scale that some of them use."""

from typing import Any

import numpy as np

from ascend_jax.dtypes import float16, int32, uint64
from ascend_jax.errors import fault
from ascend_jax.isa.vector import casts, quantise
from ascend_jax.lang.fence import library_fence
from ascend_jax.lang.held import Held
from ascend_jax.lang.operands import dtype_of
from ascend_jax.lang.recorder import issue, member, recorder
from ascend_jax.lang.scalar import Scalar, as_operand
from ascend_jax.lang.sync import HardEvent
from ascend_jax.lang.tensor import LocalTensor
from ascend_jax.lang.vector.mask import Mask, call_form, counted
from ascend_jax.lang.vector.operands import DeqScale, deq_scale
from ascend_jax.lang.vector.params import RoundMode, UnaryRepeatParams, VdeqInfo

__all__ = ["cast", "cast_deq", "cast_dequant", "set_deq_scale", "truncate"]

_MODES = [mode.name.removeprefix("CAST_") for mode in RoundMode]
_FOR_ALL, _PER_LANE = "scale, offset, sign_mode", "vdeq, vdeq_info"
_TABLE_WORDS = 16


def mode_name(round_mode: RoundMode) -> str:
    return _MODES[member(RoundMode, round_mode)]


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
        issue(
            casts.cast,
            (dst, src),
            mode_name(round_mode),
            *fields,
            current.registers.saturate_casts if dtype_of(dst).is_int() else current.registers.saturate,
        )


def truncate(dst: LocalTensor, src: LocalTensor, count: int, round_mode: RoundMode = RoundMode.CAST_TRUNC) -> None:
    """Rounds to whole numbers, keeping the type."""
    issue(casts.truncate, (dst, src), mode_name(round_mode), counted(recorder(), count))


def cast_deq(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask = None,
    repeat_times: Any = None,
    repeat_params: Any = None,
    is_set_mask: bool = True,
    is_vec_deq: bool = True,
    half_block: bool = True,
    *,
    count: int | None = None,
) -> None:
    """Quantises int16 to 8 bits, into bytes 16..31 of each block if `half_block`, else 0..15. Or int32 to float16."""
    if type(repeat_times) is bool:  # (count, is_vec_deq, half_block), by position
        is_vec_deq, half_block = repeat_times, half_block if repeat_params is None else repeat_params
        repeat_times = repeat_params = None
    if dtype_of(src) is int32 and dtype_of(dst) is float16:
        return cast(dst, src, RoundMode.CAST_RINT, mask, repeat_times, repeat_params, is_set_mask, count=count)
    current = recorder()
    lanes = call_form(current, mask, repeat_times, repeat_params, is_set_mask, count)
    name = f"cast_deq with is_vec_deq={is_vec_deq}"
    words = (
        deq_scale(current, name, _PER_LANE) if is_vec_deq else as_operand(deq_scale(current, name, _FOR_ALL), uint64)
    )
    issue(quantise.cast_deq, (dst, src, words), bool(is_vec_deq), bool(half_block), lanes, repeat_params)


cast_dequant = cast_deq


def set_deq_scale(
    scale: Any = None,
    offset: Any = None,
    sign_mode: bool = False,
    *,
    vdeq: LocalTensor | None = None,
    vdeq_info: VdeqInfo | None = None,
) -> None:
    """`(scale)` for int32 to float16; `(scale, offset, sign_mode)` or `(vdeq, vdeq_info)` for int16 to 8 bits."""
    if isinstance(scale, LocalTensor):
        vdeq, vdeq_info = scale, vdeq_info or offset
    if vdeq and vdeq_info:
        setting = DeqScale(_PER_LANE, _store_words(vdeq.reinterpret_cast(uint64), vdeq_info))
    elif offset is None:
        setting = DeqScale("scale", Held(scale) if isinstance(scale, Scalar) else float(scale))
    else:
        setting = DeqScale(_FOR_ALL, quantise.deq_word(float(scale), int(offset), sign_mode))
    recorder().set_registers(deq_scale=setting)


def _store_words(table: LocalTensor, info: VdeqInfo) -> LocalTensor:
    if set(map(len, info)) != {_TABLE_WORDS}:
        raise fault("range", f"a VdeqInfo holds {_TABLE_WORDS} scales, offsets and sign modes")
    words = np.array([quantise.deq_word(float(s), int(o), signed) for s, o, signed in zip(*info)], "<u8")
    issue(quantise.store_words, (table, recorder().constant_bytes(words.tobytes(), uint64)), _TABLE_WORDS)
    library_fence("set_deq_scale", HardEvent.S_V)
    return table
