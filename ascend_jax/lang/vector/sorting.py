"""Sorting and merging. Both work on 8-byte records of a score and its uint32 index."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from ascend_jax.arch import Pipe
from ascend_jax.dtypes import DataType, float32, uint16
from ascend_jax.errors import fault
from ascend_jax.isa.op import require_range
from ascend_jax.isa.vector import sorting
from ascend_jax.isa.vector.sorting import RECORD_BYTES, RUN
from ascend_jax.lang.integers import RuntimeInt
from ascend_jax.lang.operands import dtype_of
from ascend_jax.lang.recorder import issue, recorder
from ascend_jax.lang.scalar import Scalar
from ascend_jax.lang.sync import barrier
from ascend_jax.lang.tensor import LocalTensor
from ascend_jax.lang.vector.mask import integer

__all__ = [
    "MrgSort4Info",
    "MrgSortSrcList",
    "get_mrg_sort_result",
    "get_sort_len",
    "get_sort_offset",
    "mrg_sort",
    "sort",
    "sort32",
]

_WAYS = 4
_LISTS_OF = {0b0011: 2, 0b0111: 3, 0b1111: 4}


class MrgSortSrcList(NamedTuple):
    dtype: DataType
    src1: LocalTensor
    src2: LocalTensor
    src3: LocalTensor | None = None
    src4: LocalTensor | None = None


class MrgSort4Info(NamedTuple):
    element_lengths: Sequence[int]
    if_exhausted_suspension: bool = False
    valid_bit: int = 15
    repeat_times: int = 1


def get_sort_len(elem_count: int, dtype: DataType = float32) -> int:
    """How many elements of `dtype` hold `elem_count` records."""
    return elem_count * (RECORD_BYTES // dtype.sizeof())


def get_sort_offset(elem_offset: int, dtype: DataType = float32) -> int:
    return get_sort_len(elem_offset, dtype)


def sort32(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, repeat_time: int) -> None:
    """Each repeat sorts 32 scores of `src0`, with their indices from `src1`, into records."""
    issue(sorting.sort32, (dst, src0, src1), "sort32", repeat_time)


def _merge(dst: LocalTensor, sort_list: MrgSortSrcList, params: MrgSort4Info) -> None:
    current, repeats = recorder(), integer("repeat_times", params.repeat_times)
    ways = _LISTS_OF.get(integer("valid_bit", params.valid_bit))
    if ways is None or len(params.element_lengths) < ways:
        raise fault("range", f"valid_bit is {params.valid_bit}, but must be 3, 7 or 15, with a length for each list")
    lists: list[Any] = list(sort_list[1 : 1 + ways])
    lengths = [integer("element_lengths", length) for length in params.element_lengths[:ways]]
    for length in lengths:
        require_range("element_lengths", length, 0, 4095)
    require_range("repeat_times", repeats, 0, 255)
    if repeats > 1:
        steps = {b.place[1] - a.place[1] for a, b in pairwise(filter(dtype_of, lists))}
        if ways < _WAYS or params.if_exhausted_suspension or len(steps | {RECORD_BYTES * n for n in lengths}) > 1:
            raise fault("range", "mrg_sort repeats only four adjacent lists of one length, without suspension")
    taken: list[Any] = [RuntimeInt(length * (repeats > 0)) for length in lengths] + [RuntimeInt(0)] * (_WAYS - ways)
    used = [way for way in range(ways) if lengths[way]]
    suspends = used if params.if_exhausted_suspension and repeats else []
    for way in suspends:
        taken[way] = Scalar(current.new_scalar(uint16))
    tensors = dst, *(lists[way] for way in used), *(taken[way] for way in suspends)
    issue(sorting.mrg_sort, tensors, tuple(lengths[way] for way in used), repeats)
    current.state[get_mrg_sort_result] = tuple(taken)


def _merge_by_fields(
    dst: LocalTensor,
    sort_list: MrgSortSrcList,
    element_count_list: Sequence[int],
    sorted_num: list[Any],
    valid_bit: int,
    repeat_time: int,
    is_exhausted_suspension: bool = False,
) -> None:
    _merge(dst, sort_list, MrgSort4Info(element_count_list, is_exhausted_suspension, valid_bit, repeat_time))
    if is_exhausted_suspension:
        sorted_num[:] = get_mrg_sort_result()


def mrg_sort(dst: LocalTensor, sort_list: MrgSortSrcList, *args: Any, **kwargs: Any) -> None:
    """Merges up to four descending lists of records.

    It takes `params`, or `element_count_list, sorted_num, valid_bit, repeat_time, is_exhausted_suspension`.
    """
    (_merge if len(args) + len(kwargs) == 1 else _merge_by_fields)(dst, sort_list, *args, **kwargs)


def get_mrg_sort_result() -> tuple[Any, ...]:
    """How many records each of the four lists gave to the last `mrg_sort`."""
    if get_mrg_sort_result not in recorder().state:
        raise fault("state", "get_mrg_sort_result needs a mrg_sort before it")
    return recorder().state[get_mrg_sort_result]


def sort(
    dst: LocalTensor,
    concat: LocalTensor,
    index: LocalTensor,
    tmp: LocalTensor,
    repeat_time: int,
    is_full_sort: bool = False,
) -> None:
    """`sort32`; with `is_full_sort`, then rounds of merges between `dst` and `tmp`, until one list is left."""
    total, step = RUN * integer("repeat_time", repeat_time), 8 * RECORD_BYTES // dtype_of(dst).bitwidth
    runs = [RUN * _WAYS**rounds for rounds in range(_WAYS) if is_full_sort and RUN * _WAYS**rounds < total]
    here, there = (tmp, dst) if len(runs) % 2 else (dst, tmp)
    issue(sorting.sort32, (here, concat, index), "sort", repeat_time)
    for run in runs:
        barrier("sort", Pipe.V)
        groups = total // (_WAYS * run)
        for start, end, repeats in ((0, _WAYS * run, groups), (groups * _WAYS * run, total, 1)):
            starts = range(start, end, run) if repeats else range(0)
            if starts:
                lists = [here[first * step :] for first in starts]
                lengths = tuple(min(run, end - first) for first in starts)
                issue(sorting.mrg_sort, (there[start * step :], *lists), lengths, repeats)
        here, there = there, here
