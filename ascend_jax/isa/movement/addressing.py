"""Addressing for copies and the cube. An axis is a vector of element offsets, and an access is a grid of axes."""

import math

import numpy as np

from ascend_jax.dtypes import uint8, uint32
from ascend_jax.errors import fault
from ascend_jax.layout.access import Access, Operand

BLOCK = 32  # bytes
FRACTAL = 512  # bytes: ROWS blocks
ROWS = 16
MAX_LANES = 1 << 24


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, b: int) -> int:
    return ceil_div(a, b) * b


def per_block(operand: Operand) -> int:
    """C0: how many elements fill a block."""
    return 8 * BLOCK // operand.dtype.bitwidth


def as_lanes(operand: Operand) -> Operand:
    """The operand as JAX holds it, for moves that keep blocks whole: int4 as bytes, 64-bit elements as words."""
    return operand.as_type({4: uint8, 64: uint32}.get(operand.dtype.bitwidth, operand.dtype))


def steps(count: int, stride: int = 1, start: int = 0) -> np.ndarray:
    return start + np.arange(count) * stride


def strips(index: np.ndarray, width: int, pitch: int, inner: int = 1) -> np.ndarray:
    """An axis cut into strips of `width` elements `inner` apart, which start `pitch` apart."""
    return index // width * pitch + index % width * inner


def nz(rows: np.ndarray, cols: np.ndarray, strip_rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The axes of a matrix stored in column strips of `strip_rows` rows each."""
    return rows * width, strips(cols, width, strip_rows * width)


def zz(rows: np.ndarray, cols: np.ndarray, strip_fractals: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The axes of a matrix stored in row strips of `strip_fractals` fractals each."""
    return strips(rows, ROWS, strip_fractals * ROWS * width, width), strips(cols, width, ROWS * width)


def require_lanes(lanes: int) -> None:
    if lanes > MAX_LANES:
        raise fault("bounds", f"this instruction would touch {lanes} elements, far more than an on-chip buffer holds")


def grid(operand: Operand, *axes: np.ndarray) -> Access:
    require_lanes(math.prod(map(len, axes)))
    return operand.table(*np.ix_(*axes))


def dense(operand: Operand, shape: tuple[int, ...]) -> Access:
    """A row-major array."""
    return grid(operand, *(steps(size, math.prod(shape[axis + 1 :])) for axis, size in enumerate(shape)))


def spread(operand: Operand, shape: tuple[int, ...], element: int = 0) -> Access:
    """One element in every lane."""
    return grid(operand, *(steps(size, 0, 0 if axis else element) for axis, size in enumerate(shape)))
