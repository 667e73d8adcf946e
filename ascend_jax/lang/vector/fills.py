"""Calls that spread values over lanes."""

from typing import Any

from ascend_jax.isa.vector import fills
from ascend_jax.lang.operands import dtype_of
from ascend_jax.lang.recorder import issue, recorder
from ascend_jax.lang.tensor import LocalTensor
from ascend_jax.lang.vector.mask import Mask, call_form
from ascend_jax.lang.vector.operands import scalar_operand
from ascend_jax.lang.vector.params import BrcbRepeatParams

__all__ = ["brcb", "create_vec_index", "duplicate"]


def duplicate(
    dst: LocalTensor,
    scalar: Any,
    mask: Mask = None,
    repeat_times: int | None = None,
    dst_block_stride: int | None = None,
    dst_repeat_stride: int | None = None,
    is_set_mask: bool = True,
    *,
    count: int | None = None,
) -> None:
    """Fills `count` elements, or the lanes of a mask, with one value."""
    current = recorder()
    strides = None if dst_block_stride is None else (dst_block_stride, dst_repeat_stride)
    lanes = call_form(current, mask, repeat_times, strides, is_set_mask, count)
    issue(fills.duplicate, (dst, scalar_operand(current, scalar, dtype_of(dst))), lanes, strides)


def brcb(dst: LocalTensor, src0: LocalTensor, repeat_times: int, repeat_params: BrcbRepeatParams) -> None:
    """Each repeat takes eight elements and fills one block with each."""
    issue(fills.brcb, (dst, src0), repeat_times, repeat_params)


def create_vec_index(
    dst: LocalTensor,
    first_value: Any,
    mask: Mask = None,
    repeat_time: int | None = None,
    dst_blk_stride: int | None = None,
    dst_rep_stride: int | None = None,
    *,
    count: int | None = None,
) -> None:
    """Lane `l` of repeat `r` gets `first_value + r * lanes + l`."""
    current = recorder()
    strides = None if dst_blk_stride is None else (dst_blk_stride, dst_rep_stride)
    fields = call_form(current, mask, repeat_time, strides, True, count), strides, isinstance(mask, list | tuple)
    first = scalar_operand(current, first_value, dtype_of(dst))
    issue(fills.create_vec_index, (dst, first), *fields, current.registers.saturate)
