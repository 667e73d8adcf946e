"""Copies and transposes within UB."""

from collections.abc import Sequence
from typing import Any

from ascend_jax.dtypes import DataType
from ascend_jax.errors import fault
from ascend_jax.isa.op import require_range
from ascend_jax.isa.vector import moves
from ascend_jax.lang.operands import dtype_of
from ascend_jax.lang.recorder import issue, member, recorder
from ascend_jax.lang.tensor import LocalTensor, Tensor
from ascend_jax.lang.vector.mask import Mask, call_form, integer
from ascend_jax.lang.vector.operands import tensor_at
from ascend_jax.lang.vector.params import (
    CopyRepeatParams,
    TransDataTo5HDParams,
    TransposeParamsExt,
    TransposeType,
)

__all__ = ["copy", "de_interleave", "interleave", "trans_data_to_5hd", "transpose"]

Blocks = Sequence[LocalTensor] | Sequence[int] | LocalTensor


def copy(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask = None,
    repeat_time: int | None = None,
    repeat_params: CopyRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    count: int | None = None,
) -> None:
    """A masked, strided copy. In counter mode the mask is the number of elements in each repeat."""
    lanes = call_form(recorder(), mask, repeat_time, repeat_params, is_set_mask, count)
    issue(moves.copy, (dst, src), lanes, repeat_params)


def transpose(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor | None = None,
    params: TransposeParamsExt | None = None,
) -> None:
    """One 16x16 tile of 16-bit elements; with `params`, also NCHW to NHWC and back."""
    kind = member(TransposeType, params.transpose_type) if params else TransposeType.TRANSPOSE_ND2ND_B16
    if kind == TransposeType.TRANSPOSE_ND2ND_B16:
        issue(moves.transpose_tile, (dst, src))
    elif params and kind in (TransposeType.TRANSPOSE_NCHW2NHWC, TransposeType.TRANSPOSE_NHWC2NCHW):
        require_range("h_size", integer("h_size", params.h_size), 0, 4095)
        sizes = params.n_size, params.c_size, int(params.h_size) * integer("w_size", params.w_size)
        tensors: Any = dst, src, shared_tmp_buffer
        issue(moves.transpose_channels, tensors, *sizes, kind == TransposeType.TRANSPOSE_NCHW2NHWC)
    elif kind != TransposeType.TRANSPOSE_TYPE_NONE:
        raise fault("unsupported", f"the chip's transpose does not take {kind.name}")


def _block_list(blocks: Any, dtype: DataType | None, operands: list[LocalTensor]) -> moves.BlockList:
    """Adds to `operands` one tensor for each allocation that the blocks lie in."""
    if isinstance(blocks, Tensor):
        blocks = [blocks.get_value(index) for index in range(moves.TILE)]
    if len(blocks) != moves.TILE:
        raise fault("range", f"trans_data_to_5hd takes lists of {moves.TILE} blocks, not {len(blocks)}")
    owners: dict[Any, int] = {}
    entries = []
    for block in blocks:
        tensor: Any = block if isinstance(block, Tensor) else tensor_at(integer("an address", block), dtype)
        owner = owners.setdefault((dtype_of(tensor), tensor.place[2]), len(operands))
        operands += [tensor] * (owner == len(operands))
        entries.append((owner, tensor.place[1] - operands[owner].place[1]))
    return tuple(entries)


def trans_data_to_5hd(
    dst_list: Blocks | None = None,
    src_list: Blocks | None = None,
    params: TransDataTo5HDParams = TransDataTo5HDParams(),  # noqa: B008
    *,
    dst: LocalTensor | None = None,
    src: LocalTensor | None = None,
    dtype: DataType | None = None,
) -> None:
    """Transposes 16 blocks a repeat. Each side is 16 tensors, 16 addresses, or a uint64 tensor of addresses."""
    operands: list[LocalTensor] = []
    lists = [_block_list(blocks, dtype, operands) for blocks in (dst or dst_list, src or src_list)]
    issue(moves.trans_data_to_5hd, operands, *lists, params)


def interleave(dst0: LocalTensor, dst1: LocalTensor, src0: LocalTensor, src1: LocalTensor, count: int) -> None:
    """Zips `count` elements of each source: the first half goes to `dst0`, the second to `dst1`."""
    issue(moves.interleave, (dst0, dst1, src0, src1), "interleave", integer("count", count))


def de_interleave(dst0: LocalTensor, dst1: LocalTensor, src0: LocalTensor, src1: Any = None, count: Any = None) -> None:
    """Even elements go to `dst0` and odd ones to `dst1`: from `(src0, src1, count)`, or from `(src, count)`."""
    if isinstance(src1, LocalTensor):
        issue(moves.interleave, (dst0, dst1, src0, src1), "de_interleave", integer("count", count))
    else:
        issue(moves.split_pairs, (dst0, dst1, src0), integer("count", count if src1 is None else src1))
