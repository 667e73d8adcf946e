"""Gathers and scatter. Offsets are uint32 and count bytes."""

from typing import Any

from ascend_jax.arch.sizes import ceil_div
from ascend_jax.dtypes import uint32, uint64
from ascend_jax.errors import fault
from ascend_jax.isa.op import require_range
from ascend_jax.isa.registers import ALL_LANES
from ascend_jax.isa.vector import gathers
from ascend_jax.isa.vector.gather_mask import gather_bits, gather_pattern, kept_lanes
from ascend_jax.lang.integers import RuntimeInt
from ascend_jax.lang.operands import dtype_of
from ascend_jax.lang.recorder import issue, recorder
from ascend_jax.lang.scalar import Scalar, as_operand
from ascend_jax.lang.tensor import LocalTensor, Tensor
from ascend_jax.lang.vector.mask import Mask, call_form, integer, leave_mask, masked
from ascend_jax.lang.vector.operands import elements_left
from ascend_jax.lang.vector.params import GatherMaskMode, GatherMaskParams, GatherRepeatParams

__all__ = ["bilinear_interpolation", "gather", "gather_mask", "gatherb", "get_gather_mask_remain_count", "scatter"]


def _base(name: str, base: Any, tensor: LocalTensor) -> Any:
    if not isinstance(base, Scalar):
        size = ceil_div(dtype_of(tensor).bitwidth, 8)
        require_range(name, integer(name, base), 0, 2**32 - 1)
        if int(base) % size:
            raise fault("alignment", f"{name} is {base}, but must be a multiple of the element's {size} bytes")
    return as_operand(base, uint32)


def gather(
    dst: LocalTensor,
    src: LocalTensor,
    src_offset: LocalTensor,
    src_base: Any,
    mask: Mask = None,
    repeat_times: int | None = None,
    dst_rep_stride: int | None = None,
    *,
    count: int | None = None,
) -> None:
    """`dst[i]` is the element `src_base + src_offset[i]` bytes into `src`; poison if `src` has none there."""
    lanes = call_form(recorder(), mask, repeat_times, dst_rep_stride, True, count)
    tensors = dst, src, src_offset, _base("src_base", src_base, src)
    issue(gathers.gather, tensors, elements_left(src), lanes, dst_rep_stride)


def gatherb(
    dst: LocalTensor, src0: LocalTensor, offset: LocalTensor, repeat_times: int, repeat_params: GatherRepeatParams
) -> None:
    """Gathers whole blocks, eight a repeat."""
    current = recorder()
    leave_mask(current, counter=current.registers.mask_counter)
    issue(gathers.gatherb, (dst, src0, offset, as_operand(0, uint32)), elements_left(src0), repeat_times, repeat_params)


def scatter(
    dst: LocalTensor,
    src: LocalTensor,
    dst_offset: LocalTensor,
    dst_base: Any,
    mask: Mask = None,
    repeat_times: int | None = None,
    src_rep_stride: int | None = None,
    *,
    count: int | None = None,
) -> None:
    """Puts `src[i]` at `dst_base + dst_offset[i]` bytes into `dst`. An offset outside `dst` poisons all of it."""
    lanes = call_form(recorder(), mask, repeat_times, src_rep_stride, True, count)
    tensors = dst, src, dst_offset, _base("dst_base", dst_base, dst)
    issue(gathers.scatter, tensors, elements_left(dst), lanes, src_rep_stride)


def gather_mask(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_pattern: LocalTensor | int,
    reduce_mode: bool,
    mask: int,
    params: GatherMaskParams,
    gather_mask_mode: GatherMaskMode = GatherMaskMode.DEFAULT,
) -> Any:
    """Packs what a pattern chooses, and returns how many. `reduce_mode` gives a repeat `mask` lanes."""
    current, repeats = recorder(), integer("repeat_times", params.repeat_times)
    lanes = integer("mask", mask) if reduce_mode else 2048 // dtype_of(src0).bitwidth
    require_range("mask", lanes, 1, 2**32 - 1)
    leave_mask(current, lanes if reduce_mode else ALL_LANES)
    count: Any = RuntimeInt(0)
    if not isinstance(src1_pattern, Tensor):
        count = RuntimeInt(repeats * len(kept_lanes(integer("src1_pattern", src1_pattern), lanes)))
        issue(gather_pattern, (dst, src0), src1_pattern, lanes, params)
    elif repeats:
        count = Scalar(current.new_scalar(uint64))
        issue(gather_bits, (dst, src0, src1_pattern, count), elements_left(dst), lanes, params)
    current.state[gather_mask] = count
    return count


def get_gather_mask_remain_count() -> Any:
    """What the last `gather_mask` returned."""
    if gather_mask not in recorder().state:
        raise fault("state", "get_gather_mask_remain_count needs a gather_mask before it")
    return recorder().state[gather_mask]


def bilinear_interpolation(
    dst: LocalTensor,
    src0: LocalTensor,
    src0_offset: LocalTensor,
    src1: LocalTensor,
    mask: Mask,
    h_repeat: int,
    repeat_mode: bool,
    dst_blk_stride: int,
    v_r_offset: int,
    v_repeat: int,
    shared_tmp_buffer: LocalTensor,
) -> None:
    """Gathers blocks of `src0`, weights them by `src1`, and sums each `h_repeat` repeats into one."""
    current = recorder()
    tensors = dst, src0, src0_offset, src1, shared_tmp_buffer, as_operand(0, uint32)
    fields = masked(current, mask, v_repeat), h_repeat, bool(repeat_mode), dst_blk_stride, v_r_offset
    issue(gathers.bilinear_interpolation, tensors, elements_left(src0), *fields, current.registers.saturate)
