"""Routines on float32 matrices in UB, for any kernel to call. `scratch` has `scratch_size(rows, cols)` elements."""

import math

import ascend_jax as asc
from ascend_jax.arch.sizes import round_up
from ascend_jax.kernels.matrices import (
    BRCB_VALUES,
    Matrix,
    apply,
    apply_per_row,
    reduction_size,
    row_maxima,
    row_sums,
    spread_size,
)

# Below these, GELU and SiLU are under 2e-36 and exp is about to overflow, which would make their gradients NaN.
GELU_FLOOR = -10.0
SILU_FLOOR = -87.0


def scratch_size(rows: int, cols: int) -> int:
    return 2 * round_up(rows, BRCB_VALUES) + max(reduction_size(rows, cols), spread_size(rows, cols))


def split_scratch(scratch: asc.LocalTensor, rows: int) -> tuple[asc.LocalTensor, ...]:
    """Two parts with a value for each row, and the rest, which reductions and broadcasts take in turn."""
    size = round_up(rows, BRCB_VALUES)
    return scratch, scratch[size:], scratch[2 * size :]


def softmax(dst: Matrix, src: Matrix, scratch: asc.LocalTensor) -> None:
    """`dst` may be `src`."""
    values, _, rest = split_scratch(scratch, src.rows)
    row_maxima(values, src, rest)
    apply_per_row(asc.sub, dst, src, values, rest)
    apply(asc.exp, dst, dst)
    row_sums(values, dst, rest)
    apply_per_row(asc.div, dst, dst, values, rest)


def center(dst: Matrix, src: Matrix, scratch: asc.LocalTensor) -> None:
    """Takes each row's mean from it. `dst` may be `src`. With `rms_norm` after it, this is LayerNorm."""
    values, _, rest = split_scratch(scratch, src.rows)
    row_sums(values, src, rest)
    asc.muls(values, values, 1 / src.cols, src.rows)
    apply_per_row(asc.sub, dst, src, values, rest)


def rms_norm(dst: Matrix, src: Matrix, scratch: asc.LocalTensor, eps: float) -> None:
    """Divides each row by its root mean square. `dst` must not be `src`."""
    values, ones, rest = split_scratch(scratch, src.rows)
    apply(asc.mul, dst, src, src)
    row_sums(values, dst, rest)
    inverse_rms(values, ones, src.rows, src.cols, eps)
    apply_per_row(asc.mul, dst, src, values, rest)


def gelu(dst: Matrix, src: Matrix, spare: Matrix) -> None:
    """The tanh form, as x / (1 + exp(-2u)) for tanh(u). `spare` may be `src`; `dst` must be neither."""
    slope = -2 * math.sqrt(2 / math.pi)
    apply(asc.maxs, spare, src, GELU_FLOOR)
    apply(asc.mul, dst, spare, spare)
    apply(asc.muls, dst, dst, slope * 0.044715)
    apply(asc.adds, dst, dst, slope)
    apply(asc.mul, dst, dst, spare)
    _divide_by_one_plus_exp(dst, spare)


def silu(dst: Matrix, src: Matrix, spare: Matrix) -> None:
    """x / (1 + exp(-x)). `spare` may be `src`; `dst` must be neither."""
    apply(asc.maxs, spare, src, SILU_FLOOR)
    apply(asc.muls, dst, spare, -1.0)
    _divide_by_one_plus_exp(dst, spare)


def _divide_by_one_plus_exp(exponent: Matrix, x: Matrix) -> None:
    apply(asc.exp, exponent, exponent)
    apply(asc.adds, exponent, exponent, 1.0)
    apply(asc.div, exponent, x, exponent)


def shifted_exp(dst: Matrix, src: Matrix, shift: Matrix) -> None:
    apply(asc.sub, dst, src, shift)
    apply(asc.exp, dst, dst)


def inverse_rms(sums: asc.LocalTensor, ones: asc.LocalTensor, count: int, cols: int, eps: float) -> None:
    """Turns sums of `cols` squares into 1 / sqrt(mean + eps). The chip's `rsqrt` is too coarse for this."""
    asc.muls(sums, sums, 1 / cols, count)
    asc.adds(sums, sums, eps, count)
    asc.sqrt(sums, sums, count)
    asc.duplicate(ones, 1.0, count)
    asc.div(sums, ones, sums, count)
