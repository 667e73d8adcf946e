"""data_copy, data_copy_pad and init_const_value."""

import operator
from typing import Any

from ascend_jax.arch import TPosition
from ascend_jax.dtypes import DataType
from ascend_jax.errors import fault
from ascend_jax.isa.movement import blocks, fractal, padded, slices
from ascend_jax.isa.movement.blocks import DataCopyParams
from ascend_jax.isa.movement.fill import InitConstValueParams
from ascend_jax.isa.movement.fill import fill as build_fill
from ascend_jax.isa.movement.fractal import Dn2NzParams, Nd2NzParams, Nz2NdParamsFull
from ascend_jax.isa.movement.modes import Builder
from ascend_jax.isa.movement.padded import Bursts, DataCopyPadExtParams, DataCopyPadParams, PaddingMode
from ascend_jax.isa.movement.rules import require_chip
from ascend_jax.isa.movement.slices import NdDmaConfig, NdDmaLoopInfo, NdDmaParams, SliceInfo
from ascend_jax.lang.cube.enhanced import DataCopyEnhancedParams
from ascend_jax.lang.cube.fixpipe import DataCopyCO12DstParams, copy_from_l0c
from ascend_jax.lang.cube.operands import Untyped, hold, hold_word, transfer, transfer_to, undefined, word, wrong_params
from ascend_jax.lang.held import Held
from ascend_jax.lang.operands import dtype_of
from ascend_jax.lang.recorder import issue, recorder
from ascend_jax.lang.scalar import Scalar, as_operand
from ascend_jax.lang.tensor import LocalTensor, Tensor

_COPIES: dict[type, Builder] = {
    DataCopyParams: blocks.copy_bursts,
    Nd2NzParams: fractal.copy_nd_to_nz,
    Dn2NzParams: fractal.copy_dn_to_nz,
    Nz2NdParamsFull: fractal.copy_nz_to_nd,
}


def data_copy(
    dst: Tensor,
    src: Tensor,
    count: Any = None,
    enhanced_params: Any = None,
    dim_value: int = 1,
    *,
    repeat_params: Any = None,
    intri_params: Any = None,
    slice_list1: Any = None,
    slice_list2: Any = None,
    enable_small_c0: bool = False,
    config: NdDmaConfig | None = None,
) -> None:
    """Copies whole blocks. The third argument is an element count, a parameter struct, or the destination's slices.

    The fourth is then nothing, `DataCopyEnhancedParams`, or the source's slices.
    """
    params = count if count is not None else repeat_params or intri_params or slice_list1
    kind = type(params)
    if kind is list or kind is tuple:
        _copy_slices(dst, src, params, enhanced_params or slice_list2, operator.index(dim_value))
    elif enhanced_params is not None and type(enhanced_params) is not DataCopyEnhancedParams:
        raise wrong_params("as its fourth argument, data_copy", enhanced_params, DataCopyEnhancedParams)
    elif enable_small_c0 and kind in (Nd2NzParams, Dn2NzParams):
        transfer(_COPIES[kind], (dst, src), params, True)
    elif kind in _COPIES:
        transfer(_COPIES[kind], (dst, src), params)
    elif hasattr(params, "__index__"):
        transfer(blocks.copy_count, (dst, src), operator.index(params))
    elif kind is DataCopyCO12DstParams:
        copy_from_l0c(dst, src, params)
    elif kind is NdDmaParams:
        pad, loops = as_operand(params.constant_value, dtype_of(dst)), NdDmaLoopInfo(*map(tuple, params.loop_info))
        issue(slices.copy_nd, (dst, src, pad), loops, config or NdDmaConfig())
    else:
        raise wrong_params("data_copy", params, int, *_COPIES, DataCopyCO12DstParams, NdDmaParams, list)


def _copy_slices(dst: Tensor, src: Tensor, dst_slices: Any, src_slices: Any, rank: int) -> None:
    lists = [tuple(infos or ())[:rank] for infos in (dst_slices, src_slices)]
    if rank < 1 or any([type(info) for info in infos] != [SliceInfo] * rank for infos in lists):
        raise fault("range", f"with dim_value {rank}, data_copy takes two lists of that many SliceInfo")
    if rank > 1 and not lists[1][0].shape_value:
        lists = [
            tuple(info._replace(shape_value=tensor.get_shape_info().shape(axis)) for axis, info in enumerate(infos))
            for tensor, infos in zip((dst, src), lists)
        ]
    transfer(slices.copy_slices, (dst, src), *lists)


def data_copy_l1_to_ub(dst: LocalTensor, src: LocalTensor, count: Any, sub_block_id: int = 0) -> None:
    """On the 950's cube core: copies a count of elements, or `DataCopyParams`, into one vector core's UB."""
    if [isinstance(tensor, LocalTensor) and tensor.type.buffer.name for tensor in (dst, src)] != ["UB", "L1"]:
        raise fault("unsupported", f"data_copy_l1_to_ub goes from L1 to UB, not from {src!r} to {dst!r}")
    if type(count) is DataCopyParams:
        transfer_to(sub_block_id, blocks.copy_bursts, (dst, src), count)
    else:
        transfer_to(sub_block_id, blocks.copy_count, (dst, src), operator.index(count))


def nd_dma_dci() -> None:
    """Flushes the cache of the 950's N-dimensional DMA. Here that DMA always reads GM itself."""
    require_chip("nd_dma_dci", recorder().arch, "a5")


def data_copy_pad(
    dst: Tensor,
    src: Tensor,
    data_copy_params: Bursts,
    pad_params: Any = None,
    *,
    nd2nz_params: Nd2NzParams | None = None,
    mode: PaddingMode = PaddingMode.Normal,
) -> None:
    """Copies bursts of any number of bytes. Into UB it needs `pad_params`, and writes whole blocks."""
    if nd2nz_params or type(pad_params) is Nd2NzParams:
        transfer(padded.copy_pad_to_nz, (dst, src), data_copy_params, nd2nz_params or pad_params)
        return
    if pad_params is None:
        transfer(padded.copy_pad_out, (dst, src), data_copy_params, mode)
        return
    if type(pad_params) not in (DataCopyPadExtParams, DataCopyPadParams):
        raise wrong_params("data_copy_pad", pad_params, DataCopyPadExtParams, DataCopyPadParams)
    current = recorder()
    is_pad, left, right, value = pad_params[-4:]
    if is_pad:
        integer = value.dtype.is_int() if type(value) is Scalar else hasattr(value, "__index__")
        as_bits = integer and type(pad_params) is DataCopyPadParams
        current.set_registers(pad_value=hold_word(value) if as_bits else hold(value, dtype_of(dst)))
    held = current.registers.pad_value
    if held is None or not (left or right or current.arch == "a5"):
        pad = undefined(current)
    else:
        pad = word(current, _pad_bits(held, dtype_of(dst)), dtype_of(dst))
    transfer(padded.copy_pad_in, (dst, src, pad), data_copy_params, left, right, mode)


def _pad_bits(held: Any, dtype: DataType) -> int | Held:
    bits = hold(held.number(), dtype) if isinstance(held, Untyped) else held
    if dtype.bitwidth == 64 and (bits.scalar() if isinstance(bits, Held) else bits):
        raise fault("range", f"data_copy_pad pads {dtype} with 0 only")
    return bits


def set_pad_value(padding_value: Any, pos: TPosition = TPosition.MAX) -> None:
    """Sets what data_copy_pad pads with while `is_pad` is false. It takes the type of each copy."""
    recorder().set_registers(pad_value=Untyped.of(padding_value))


def init_const_value(dst: LocalTensor, init_const_value_params: InitConstValueParams) -> None:
    """Fills L1, or on A2 also L0A or L0B."""
    if type(init_const_value_params) is not InitConstValueParams:
        raise wrong_params("init_const_value", init_const_value_params, InitConstValueParams)
    *fields, value = init_const_value_params
    issue(build_fill, (dst, as_operand(value, dtype_of(dst))), *fields)
