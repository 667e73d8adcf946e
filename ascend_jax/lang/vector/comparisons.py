"""Compare and select."""

from typing import Any

from ascend_jax.arch import Buffer
from ascend_jax.dtypes import uint8, uint32
from ascend_jax.errors import fault
from ascend_jax.isa import scalar as scalar_unit
from ascend_jax.isa.vector import compare as unit
from ascend_jax.isa.vector.lanes import Lanes
from ascend_jax.lang.operands import dtype_of
from ascend_jax.lang.recorder import Addressed, Recorder, Slot, issue, member, recorder
from ascend_jax.lang.scalar import Scalar
from ascend_jax.lang.tensor import LocalTensor, Tensor
from ascend_jax.lang.vector.mask import Mask, call_form, integer, is_count_form, masked
from ascend_jax.lang.vector.operands import scalar_comes_first, scalar_operand, tensor_at, use_library_scratch
from ascend_jax.lang.vector.params import CMPMODE, BinaryConfig, BinaryRepeatParams, SelMode, UnaryRepeatParams

__all__ = ["compare", "compare_scalar", "compares", "get_cmp_mask", "select", "set_cmp_mask"]

_REGISTER = Slot(Buffer.SCALARS, uint8, 0)
_SELECT_SCRATCH_BYTES = 128


def _lanes(current: Recorder, mask: Mask, repeats: Any, params: Any, is_set_mask: bool, count: Any) -> Lanes:
    """A2 neither reads nor sets the mask's bits when it compares into a tensor."""
    if current.arch != "a2":
        return call_form(current, mask, repeats, params, is_set_mask, count)
    if is_count_form(mask, repeats, params, count):
        return Lanes(integer("count", mask if count is None else count), counter=True, count_form=True)
    lanes = masked(current, None, repeats, is_set_mask=False)
    return lanes if lanes.counter else Lanes(repeats=lanes.repeats)


def _with_scalar(
    current: Recorder, src0: Any, src1: Any, config: BinaryConfig | None
) -> tuple[Addressed, Addressed, int]:
    """The two sources, and the index of the one that is a scalar."""
    if scalar_comes_first(current, src0, config):
        return scalar_operand(current, src0, dtype_of(src1)), src1, 1
    return src0, scalar_operand(current, src1, dtype_of(src0)), 2


def _compare_to_tensor(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    cmp_mode: CMPMODE,
    mask: Mask = None,
    repeat_times: int | None = None,
    repeat_params: BinaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    count: int | None = None,
) -> None:
    lanes = _lanes(recorder(), mask, repeat_times, repeat_params, is_set_mask, count)
    issue(unit.compare, (dst, src0, src1), 0, member(CMPMODE, cmp_mode).name, lanes, repeat_params)


def _compare_to_register(
    src0: LocalTensor,
    src1: LocalTensor,
    cmp_mode: CMPMODE,
    mask: Mask,
    repeat_params: BinaryRepeatParams,
    is_set_mask: bool = True,
) -> None:
    lanes = masked(recorder(), mask, 1, is_set_mask)
    issue(unit.compare, (_REGISTER, src0, src1), 0, member(CMPMODE, cmp_mode).name, lanes, repeat_params)


def compare(*args: Any, **kwargs: Any) -> None:
    """One bit a lane.

    `(dst, src0, src1, cmp_mode, count)` or `(dst, src0, src1, cmp_mode, mask, repeat_times, repeat_params)` write a
    tensor. `(src0, src1, cmp_mode, mask, repeat_params)` runs one repeat into the compare register.
    """
    tensors = sum(isinstance(argument, Tensor) for argument in (*args, *kwargs.values()))
    (_compare_to_register if tensors == 2 else _compare_to_tensor)(*args, **kwargs)


def compare_scalar(
    dst: LocalTensor,
    src0: Any,
    src1_scalar: Any,
    cmp_mode: CMPMODE,
    mask: Mask = None,
    repeat_times: int | None = None,
    repeat_params: UnaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    count: int | None = None,
    config: BinaryConfig | None = None,
) -> None:
    """`compare` with a scalar."""
    current = recorder()
    lanes = _lanes(current, mask, repeat_times, repeat_params, is_set_mask, count)
    a, b, scalar = _with_scalar(current, src0, src1_scalar, config)
    issue(unit.compare, (dst, a, b), scalar, member(CMPMODE, cmp_mode).name, lanes, repeat_params)


compares = compare_scalar


def get_cmp_mask(dst: LocalTensor) -> None:
    """Copies the compare register's 16 bytes to `dst`."""
    issue(unit.move_register, (dst, _REGISTER), "get_cmp_mask")


def set_cmp_mask(src: LocalTensor) -> None:
    issue(unit.move_register, (_REGISTER, src), "set_cmp_mask")


def _select(
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: Any,
    src1: Any,
    sel_mode: SelMode,
    mask: Mask = None,
    repeat_times: int | None = None,
    repeat_params: BinaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    count: int | None = None,
    config: BinaryConfig | None = None,
) -> None:
    current, mode, scalar = recorder(), member(SelMode, sel_mode), 0
    on_a2, reuses_bits = current.arch == "a2", mode == SelMode.VSEL_CMPMASK_SPR
    lanes = call_form(current, mask, repeat_times, repeat_params, is_set_mask or on_a2, count)
    if mode == SelMode.VSEL_TENSOR_SCALAR_MODE:
        src0, src1, scalar = _with_scalar(current, src0, src1, config)
    if not reuses_bits:
        use_library_scratch(current, "select", _SELECT_SCRATCH_BYTES)
    issue(unit.select, (dst, src0, src1, sel_mask, _REGISTER), scalar, reuses_bits, on_a2, lanes, repeat_params)


def _select_register_scalar(
    dst: LocalTensor, sel_mask: LocalTensor, src0: LocalTensor, repeat_times: int, repeat_params: BinaryRepeatParams
) -> None:
    lanes, scalar = masked(recorder(), None, repeat_times, is_set_mask=False), Slot(Buffer.SCALARS, dtype_of(dst), 0)
    issue(unit.select, (dst, src0, scalar, sel_mask, _REGISTER), 2, False, False, lanes, repeat_params)


def _select_by_register(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
    sel_mode: SelMode,
) -> None:
    current, mode = recorder(), member(SelMode, sel_mode)
    choices: Addressed = _REGISTER
    if mode == SelMode.VSEL_TENSOR_SCALAR_MODE:
        raise fault("unsupported", "select with a scalar in the compare register takes (dst, sel_mask, src0, ...)")
    if mode == SelMode.VSEL_TENSOR_TENSOR_MODE:
        address = Scalar(current.new_scalar(uint32))
        issue(scalar_unit.move, (address, Slot(Buffer.SCALARS, uint32, 0)), "select")
        choices = tensor_at(int(address), uint8)
    lanes = masked(current, None, repeat_times, is_set_mask=False)
    issue(unit.select, (dst, src0, src1, choices, _REGISTER), 0, choices is _REGISTER, False, lanes, repeat_params)


def select(*args: Any, **kwargs: Any) -> None:
    """A bit of 1 picks `src0`, and 0 picks `src1`.

    `(dst, sel_mask, src0, src1, sel_mode, count)` or `(..., sel_mode, mask, repeat_times, repeat_params)`. Two more
    forms use the mask and compare registers: `(dst, sel_mask, src0, repeat_times, repeat_params)`, where the latter
    holds the scalar, and `(dst, src0, src1, repeat_times, repeat_params, sel_mode)`, where it holds the bits or their
    address.
    """
    arguments = (*args, *kwargs.values())
    if len(arguments) == 5:
        _select_register_scalar(*args, **kwargs)
    elif len(arguments) == 6 and any(isinstance(argument, BinaryRepeatParams) for argument in arguments):
        _select_by_register(*args, **kwargs)
    else:
        _select(*args, **kwargs)
