"""data_copy, data_copy_pad and init_const_value."""

import operator
from typing import Any

from ascend_jax.arch import TPosition
from ascend_jax.dtypes import DataType
from ascend_jax.errors import fault
from ascend_jax.isa.movement import blocks, fractal, padded
from ascend_jax.isa.movement.blocks import DataCopyParams
from ascend_jax.isa.movement.fill import InitConstValueParams
from ascend_jax.isa.movement.fill import fill as build_fill
from ascend_jax.isa.movement.fractal import Dn2NzParams, Nd2NzParams, Nz2NdParamsFull
from ascend_jax.isa.movement.modes import Builder
from ascend_jax.isa.movement.padded import Bursts, DataCopyPadExtParams, DataCopyPadParams, PaddingMode
from ascend_jax.lang.cube.fixpipe import DataCopyCO12DstParams, copy_from_l0c
from ascend_jax.lang.cube.operands import bits_of, dtype_of, transfer, undefined, word, wrong_params
from ascend_jax.lang.recorder import issue, recorder
from ascend_jax.lang.scalar import as_operand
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
) -> None:
    """Copies whole blocks. The third argument is an element count, a parameter struct, or the destination's slices."""
    params = count if count is not None else repeat_params or intri_params or slice_list1
    if build := _COPIES.get(type(params)):
        transfer(build, (dst, src), params)
    elif hasattr(params, "__index__"):
        transfer(blocks.copy_count, (dst, src), operator.index(params))
    elif type(params) is DataCopyCO12DstParams:
        copy_from_l0c(dst, src, params)
    else:
        raise wrong_params("data_copy", params, int, *_COPIES, DataCopyCO12DstParams)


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
    if pad_params is None:
        transfer(padded.copy_pad_out, (dst, src), data_copy_params, mode)
        return
    if type(pad_params) not in (DataCopyPadExtParams, DataCopyPadParams):
        raise wrong_params("data_copy_pad", pad_params, DataCopyPadExtParams, DataCopyPadParams)
    current = recorder()
    is_pad, left, right, value = pad_params[-4:]
    if is_pad:
        as_bits = type(pad_params) is DataCopyPadParams and hasattr(value, "__index__")
        current.set_registers(pad_value=operator.index(value) if as_bits else bits_of(value, dtype_of(dst)))
    held = current.registers.pad_value
    if held is None or not (left or right or current.arch == "a5"):
        pad = undefined(current)
    else:
        pad = word(current, _pad_bits(held, dtype_of(dst)))
    transfer(padded.copy_pad_in, (dst, src, pad), data_copy_params, left, right, mode)


def _pad_bits(held: Any, dtype: DataType) -> int:
    """The register holds bits, or a (number, sign) from `set_pad_value`, which takes the type of the copy."""
    bits = bits_of(held[0], dtype) if isinstance(held, tuple) else held
    if bits and dtype.bitwidth == 64:
        raise fault("range", f"data_copy_pad pads {dtype} with 0 only")
    return bits


def set_pad_value(padding_value: Any, pos: TPosition = TPosition.MAX) -> None:
    """Sets what data_copy_pad pads with while `is_pad` is false."""
    recorder().set_registers(pad_value=(float(padding_value), str(float(padding_value))))


def init_const_value(dst: LocalTensor, init_const_value_params: InitConstValueParams) -> None:
    """Fills L1, or on A2 also L0A or L0B."""
    if type(init_const_value_params) is not InitConstValueParams:
        raise wrong_params("init_const_value", init_const_value_params, InitConstValueParams)
    *fields, value = init_const_value_params
    issue(build_fill, (dst, as_operand(value, dtype_of(dst))), *fields)
