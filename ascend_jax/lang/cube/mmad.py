"""mmad and its modes."""

from enum import IntEnum
from typing import Any

from ascend_jax.arch import TPosition
from ascend_jax.isa.cube import mmad as unit
from ascend_jax.isa.cube.mmad import MmadParams
from ascend_jax.lang.cube.operands import whole_buffer, wrong_params
from ascend_jax.lang.operands import dtype_of
from ascend_jax.lang.recorder import issue, recorder
from ascend_jax.lang.tensor import LocalTensor


class HF32Mode(IntEnum):
    DISABLE = 0
    ENABLE = 1


class HF32TransMode(IntEnum):
    NEAREST_EVEN = 0
    NEAREST_ZERO = 1


def mmad(dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, bias: Any = None, params: Any = None) -> None:
    """`mmad(dst, fm, filter, [bias,] params)`: multiplies L0A by L0B into L0C."""
    if params is None:
        bias, params = None, bias
    if type(params) is not MmadParams:
        raise wrong_params("mmad", params, MmadParams)
    current = recorder()
    registers = current.registers
    ties = "" if not registers.hf32 else "away" if registers.hf32_ties_away else "even"
    if bias is None and params.cmatrix_source and (params.is_bias or not params.cmatrix_init_val):
        bias, params = whole_buffer(current, TPosition.C2, dtype_of(dst)), params._replace(cmatrix_init_val=False)
    if bias is None:
        issue(unit.mmad, (dst, fm, filter), params, ties)
    else:
        issue(unit.mmad_with_bias, (dst, fm, filter, bias), params, ties)


def set_hf32_mode(hf32_mode: bool | HF32Mode) -> None:
    """While this is on, mmad rounds float32 inputs to HF32."""
    recorder().set_registers(hf32=bool(hf32_mode))


def set_hf32_trans_mode(trans_mode: bool | HF32TransMode) -> None:
    """Sets where that rounding sends ties: to even, or if true (`NEAREST_ZERO`) away from zero."""
    recorder().set_registers(hf32_ties_away=bool(trans_mode))


def set_mm_layout_transform(mm_layout_mode: bool) -> None:
    """Chooses whether the cube works along N or along M first. No value depends on it."""
    recorder()
