"""Addressing for copies and the cube. An axis is a vector of element offsets, and an access is a grid of axes."""

import math

import numpy as np

from ascend_jax.arch.sizes import FRACTAL_ROWS
from ascend_jax.dtypes import uint8, uint32
from ascend_jax.errors import fault
from ascend_jax.layout.access import Access, Operand

MAX_LANES = 1 << 24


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
    fractal = FRACTAL_ROWS * width
    return strips(rows, FRACTAL_ROWS, strip_fractals * fractal, width), strips(cols, width, fractal)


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
