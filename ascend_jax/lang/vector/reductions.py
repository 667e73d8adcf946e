"""Reductions. As in pyasc, the pair and block ones take `(repeat, mask)`, and the others `(mask, repeat)`."""

from collections.abc import Callable

from ascend_jax.arch.sizes import REPEAT_BLOCKS
from ascend_jax.isa.vector import reductions, software_reductions
from ascend_jax.lang.recorder import issue, member, recorder
from ascend_jax.lang.tensor import LocalTensor
from ascend_jax.lang.vector.mask import Mask, call_form, call_form_or_register, masked
from ascend_jax.lang.vector.params import ReduceOrder

__all__ = [
    "block_reduce_max",
    "block_reduce_min",
    "block_reduce_sum",
    "pair_reduce_sum",
    "reduce_max",
    "reduce_min",
    "reduce_sum",
    "repeat_reduce_sum",
    "whole_reduce_max",
    "whole_reduce_min",
    "whole_reduce_sum",
]

_PARTS = {order: tuple(order.name.removeprefix("ORDER_").removeprefix("ONLY_").split("_")) for order in ReduceOrder}


def _of_groups(name: str) -> Callable[..., None]:
    def call(
        dst: LocalTensor,
        src: LocalTensor,
        repeat: int,
        mask: Mask,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        is_set_mask: bool = True,
    ) -> None:
        """One result for each block. `dst_rep_stride` counts groups of eight results."""
        current = recorder()
        lanes, strides = masked(current, mask, repeat, is_set_mask), (src_blk_stride, src_rep_stride)
        issue(reductions.reduce_groups, (dst, src), name, lanes, dst_rep_stride, strides, current.registers.saturate)

    call.__name__ = call.__qualname__ = name
    return call


def _of_repeats(name: str) -> Callable[..., None]:
    def call(
        dst: LocalTensor,
        src: LocalTensor,
        mask: Mask,
        repeat_time: int,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        order: ReduceOrder = ReduceOrder.ORDER_VALUE_INDEX,
        is_set_mask: bool = True,
    ) -> None:
        """Each repeat's value, lane index or both. `dst_rep_stride` counts whole results."""
        current = recorder()
        fields = masked(current, mask, repeat_time, is_set_mask), dst_rep_stride, (src_blk_stride, src_rep_stride)
        issue(
            reductions.reduce_repeats,
            (dst, src),
            name,
            *fields,
            current.registers.saturate,
            _PARTS[member(ReduceOrder, order)],
        )

    call.__name__ = call.__qualname__ = name
    return call


def _of_all(kind: str) -> Callable[..., None]:
    def call(
        dst: LocalTensor,
        src: LocalTensor,
        shared_tmp_buffer: LocalTensor,
        mask: Mask = None,
        repeat_time: int | None = None,
        src_rep_stride: int | None = None,
        cal_index: bool = False,
        *,
        count: int | None = None,
    ) -> None:
        """Writes the extreme of `count` elements, or of masked repeats; with `cal_index`, then its index's bits."""
        current = recorder()
        lanes = call_form(current, mask, repeat_time, src_rep_stride, True, count)
        if lanes.count_form:
            src_rep_stride, cal_index = REPEAT_BLOCKS, bool(cal_index or repeat_time)
        fields = kind, lanes, src_rep_stride, current.registers.saturate, cal_index
        issue(software_reductions.reduce_extreme, (dst, src, shared_tmp_buffer), *fields)

    call.__name__ = call.__qualname__ = f"reduce_{kind}"
    return call


block_reduce_max, block_reduce_min = _of_groups("block_reduce_max"), _of_groups("block_reduce_min")
block_reduce_sum, _pair_reduce_sum = _of_groups("block_reduce_sum"), _of_groups("pair_reduce_sum")
whole_reduce_max, whole_reduce_min = _of_repeats("whole_reduce_max"), _of_repeats("whole_reduce_min")
_whole_reduce_sum, _repeat_reduce_sum = _of_repeats("whole_reduce_sum"), _of_repeats("repeat_reduce_sum")
reduce_max, reduce_min = _of_all("max"), _of_all("min")


def pair_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: int,
    mask: Mask,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """Sums each pair of adjacent lanes. `dst_rep_stride` counts 128 bytes."""
    _pair_reduce_sum(dst, src, repeat_time, mask, dst_rep_stride, src_blk_stride, src_rep_stride, is_set_mask)


def whole_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: int,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """Sums each repeat, as a tree over adjacent lanes. `dst_rep_stride` counts elements."""
    strides = dst_rep_stride, src_blk_stride, src_rep_stride
    _whole_reduce_sum(dst, src, mask, repeat_time, *strides, ReduceOrder.ORDER_ONLY_VALUE, is_set_mask)


def repeat_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: int,
    mask: Mask,
    dst_blk_stride: int,
    src_blk_stride: int,
    dst_rep_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """`whole_reduce_sum` in another argument order. The chip ignores `dst_blk_stride`."""
    strides = dst_rep_stride, src_blk_stride, src_rep_stride
    _repeat_reduce_sum(dst, src, mask, repeat_time, *strides, ReduceOrder.ORDER_ONLY_VALUE, is_set_mask)


def reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    mask: Mask = None,
    repeat_time: int | None = None,
    src_rep_stride: int | None = None,
    *,
    count: int | None = None,
    is_set_mask: bool = True,
) -> None:
    """Writes the sum of `count` elements, or of masked repeats. The two forms can round differently."""
    current = recorder()
    lanes = call_form_or_register(current, mask, repeat_time, src_rep_stride, is_set_mask, count)
    fields = lanes, REPEAT_BLOCKS if src_rep_stride is None else src_rep_stride, current.registers.saturate
    issue(software_reductions.reduce_sum, (dst, src, shared_tmp_buffer), *fields)
