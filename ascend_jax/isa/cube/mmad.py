"""mmad: C = A @ B, plus zero, a bias or the old C."""

from typing import Any, NamedTuple, Self

import numpy as np

from ascend_jax import numerics
from ascend_jax.arch import Buffer, Pipe
from ascend_jax.arch.sizes import FRACTAL_ROWS, ceil_div, round_up
from ascend_jax.dtypes import bfloat16, float8_e4m3fn, float8_e5m2, float16, float32, hifloat8, int4, int8, int32
from ascend_jax.errors import fault
from ascend_jax.isa.contraction import MATMUL
from ascend_jax.isa.cube.nibbles import UNPACK
from ascend_jax.isa.movement.addressing import as_lanes, dense, grid, nz, steps, zz
from ascend_jax.isa.movement.conversion import converted, unchanged
from ascend_jax.isa.movement.rules import CHIP_NAMES, U12, require_chip, require_fields, require_multiple
from ascend_jax.isa.op import Assign, Maths, Op, per_block, temporary
from ascend_jax.layout.access import Access, Operand

_FP8 = float8_e4m3fn, float8_e5m2
_COMMON = {(dtype, dtype): float32 for dtype in (float16, bfloat16, float32)} | {(int8, int8): int32}
# The accumulator's type, by those of A and B.
ACCUMULATORS = {
    "a2": _COMMON | {(int4, int4): int32},
    "a5": _COMMON | {(a, b): float32 for a in _FP8 for b in _FP8} | {(hifloat8, hifloat8): float32},
}
HF32_FRACTION_BITS = {"a2": 11, "a5": 10}
ROUND_TO_HF32 = Maths(numerics.round_to_hf32, unchanged)


class _MmadFields(NamedTuple):
    m: int = 0
    n: int = 0
    k: int = 0
    is_bias: bool = False
    fm_offset: int = 0
    en_ssparse: bool = False
    en_winograd_a: bool = False
    en_winograd_b: bool = False
    unit_flag: int = 0
    cmatrix_source: bool = False
    cmatrix_init_val: bool = True
    k_direction_align: bool = False
    disable_gemv: bool = False


class MmadParams(_MmadFields):
    """Six positional arguments are `m, n, k, unit_flag, cmatrix_source, cmatrix_init_val`, as in Ascend C."""

    __slots__ = ()

    def __new__(cls, *values: Any, **named: Any) -> Self:
        if len(values) == 6:
            values = (*values[:3], False, 0, False, False, False, *values[3:])
        return _MmadFields.__new__(cls, *values, **named)


def require_unit_flag(unit_flag: int) -> None:
    if unit_flag not in (0, 2, 3):
        raise fault("range", f"unit_flag is {unit_flag}, but must be 0, 2 or 3")


def _require_operands(arch: str, c: Operand, a: Operand, b: Operand, bias: Operand | None) -> None:
    for name, operand, buffer in ("dst", c, "L0C"), ("fm", a, "L0A"), ("filter", b, "L0B"), ("bias", bias, "BIAS"):
        if operand and operand.buffer != Buffer[buffer]:
            raise fault("unsupported", f"mmad's {name} must lie in {buffer}, not in {operand.buffer.name}")
    if ACCUMULATORS[arch].get((a.dtype, b.dtype)) is not c.dtype:
        raise fault("unsupported", f"{CHIP_NAMES[arch]} has no mmad of {a.dtype} by {b.dtype} into {c.dtype}")
    if bias and (bias.dtype is not c.dtype or a.dtype is int4):
        raise fault("unsupported", f"an mmad of {a.dtype} takes no bias of {bias.dtype}")


def _left_axes(arch: str, a: Operand, params: MmadParams) -> tuple[np.ndarray, np.ndarray]:
    rows, cols, c0 = np.arange(params.m), np.arange(params.k), per_block(a)
    if params.m == 1 and not params.disable_gemv:
        return rows, cols
    if arch == "a5":
        return nz(rows, cols, round_up(params.m, FRACTAL_ROWS), c0)
    k = round_up(params.k, FRACTAL_ROWS) if params.k_direction_align else params.k
    return zz(rows, cols, ceil_div(k, c0), c0)


def _factor(
    operand: Operand, axes: tuple[np.ndarray, np.ndarray], order: int, hf32: tuple[int, str] | None
) -> tuple[list[Assign], Access]:
    """A matrix whose second axis is K, in a type that XLA multiplies; transposed if `order` is -1."""
    count, k = map(len, axes)
    if operand.dtype is int4:
        held, packed = temporary(int8), grid(as_lanes(operand), axes[0] // 2, axes[1][::2] // 2)
        unpack = Assign(dense(held, (*packed.shape, 2)), packed, maths=UNPACK, item_axes=2)
        return [unpack], grid(held, *(steps(count, k), steps(k))[::order])
    matrix = grid(operand, *axes[::order])
    if operand.dtype is not hifloat8 and not hf32:
        return [], matrix
    wide = dense(temporary(float32), matrix.shape)
    return [Assign(wide, matrix, maths=ROUND_TO_HF32, params=hf32) if hf32 else converted(wide, matrix)], wide


def _product(
    arch: str, c: Operand, a: Operand, b: Operand, bias: Operand | None, params: MmadParams, zero: bool, ties: str
) -> Op | None:
    _require_operands(arch, c, a, b, bias)
    require_fields(params, {"m": U12, "n": U12, "k": U12})
    require_unit_flag(params.unit_flag)
    for field in "fm_offset", "en_ssparse", "en_winograd_a", "en_winograd_b":
        if getattr(params, field):
            raise fault("unsupported", f"mmad has no {field} on {CHIP_NAMES[arch]}")
    if params.disable_gemv:
        require_chip("disable_gemv", arch, "a5")
    m, n, k = params[:3]
    if a.dtype is int4:
        require_multiple("k", k, 2, "for int4")
    if not (m and n and k):
        return None
    hf32 = (HF32_FRACTION_BITS[arch], ties) if ties and a.dtype is float32 else None
    before_a, left = _factor(a, _left_axes(arch, a, params), 1, hf32)
    before_b, right = _factor(b, nz(np.arange(n), np.arange(k), round_up(n, FRACTAL_ROWS), per_block(b)), -1, hf32)
    result = grid(c, *nz(np.arange(m), np.arange(n), round_up(m, FRACTAL_ROWS), FRACTAL_ROWS))
    init = [] if zero else [grid(bias, steps(m, 0), steps(n)) if bias else result]
    product = Assign(result, left, right, *init, maths=MATMUL, item_axes=0)
    facts = {
        "m": m,
        "n": n,
        "k": k,
        "unit_flag": params.unit_flag,
        "hf32": bool(hf32),
        "accumulates": not (zero or bias),
    }
    warning = "mmad ignores its bias while cmatrix_init_val is true" if bias and zero else ""
    return Op("mmad", Pipe.M, [*before_a, *before_b, product], facts, {c.index: 1024}, warning=warning)


def mmad(arch: str, c: Operand, a: Operand, b: Operand, params: MmadParams, hf32_ties: str) -> Op | None:
    """`hf32_ties` is how HF32 rounds, or "" while that mode is off."""
    return _product(arch, c, a, b, None, params, params.cmatrix_init_val and not params.is_bias, hf32_ties)


def mmad_with_bias(
    arch: str, c: Operand, a: Operand, b: Operand, bias: Operand, params: MmadParams, hf32_ties: str
) -> Op | None:
    zero = params.cmatrix_init_val and not (params.is_bias and arch == "a5")
    return _product(arch, c, a, b, bias, params, zero, hf32_ties)
