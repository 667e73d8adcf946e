"""Element-wise formulas, written with Python's operators, in which each operator is one vector instruction."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import ascend_jax as asc
from ascend_jax.adv.library import scratch
from ascend_jax.arch.sizes import REPEAT_BYTES, round_up
from ascend_jax.errors import fault
from ascend_jax.isa.op import Assign, Maths, Op
from ascend_jax.isa.vector import casts
from ascend_jax.kernels.matrices import Matrix, convert
from ascend_jax.kernels.tiling import round_down, spans
from ascend_jax.lang.recorder import issue, recorder
from ascend_jax.lang.vector.casts import mode_name
from ascend_jax.lang.vector.mask import counted
from ascend_jax.layout.access import Operand

REGISTERS = 14  # the most values that any formula holds at once
_REGISTER_BYTES = 4  # for each element
_LANES = REPEAT_BYTES // _REGISTER_BYTES


@cache
def _flat(maths: Maths) -> Maths:
    return replace(maths, selectors=(0,))


def _step(arch: str, dst: Operand, src: Operand, *fields: Any) -> Op | None:
    """A cast to whole numbers with the slope of a staircase, 0. That of `asc.cast` is 1, which suits quantisation."""
    op = casts.cast(arch, dst, src, *fields)
    assert op
    (assign,) = op.assigns
    assert assign.compute
    maths, params = _flat(assign.compute.maths), assign.compute.params
    return replace(op, assigns=[Assign(assign.dst, *assign.srcs, maths=maths, params=params)])


def _round(dst: asc.LocalTensor, src: asc.LocalTensor, mode: asc.RoundMode, count: int) -> None:
    issue(_step, (dst, src), mode_name(mode), counted(recorder(), count), None, False)


def _arithmetic(on_tensors: Callable[..., None], on_scalar: Callable[..., None]) -> Callable[[Lanes, Any], Lanes]:
    return lambda self, other: self.apply(on_tensors if isinstance(other, Lanes) else on_scalar, self, other)


def _comparison(mode: asc.CMPMODE) -> Callable[[Lanes, Any], Lanes]:
    def method(self: Lanes, other: Any) -> Lanes:
        compare = asc.compare if isinstance(other, Lanes) else asc.compare_scalar
        return self.apply(compare, self, other, mode, dtype=asc.uint8)

    return method


class Lanes:
    """`count` values in a register, a part of the scratch. It is free again when nothing refers to them."""

    def __init__(self, free: list[asc.LocalTensor], count: int, dtype: asc.DataType) -> None:
        self._free, self.count = free, count
        self.tensor = free.pop().reinterpret_cast(dtype)

    def __del__(self) -> None:
        self._free.append(self.tensor)

    def blank(self, dtype: asc.DataType | None = None) -> Lanes:
        return Lanes(self._free, self.count, dtype or self.tensor.dtype)

    def apply(self, instruction: Callable[..., None], *operands: Any, dtype: asc.DataType | None = None) -> Lanes:
        """`instruction(result, *operands, count)`."""
        result = self.blank(dtype)
        instruction(result.tensor, *[x.tensor if isinstance(x, Lanes) else x for x in operands], self.count)
        return result

    def full(self, value: Any) -> Lanes:
        return value if isinstance(value, Lanes) else self.apply(asc.duplicate, value)

    def rounded(self, mode: asc.RoundMode) -> Lanes:
        return self.apply(_round, self, mode)

    @property
    def matrix(self) -> Matrix:
        return Matrix.packed(self.tensor, 1, self.count)

    __add__ = __radd__ = _arithmetic(asc.add, asc.adds)
    __mul__ = __rmul__ = _arithmetic(asc.mul, asc.muls)
    __lt__, __gt__, equals = map(_comparison, (asc.CMPMODE.LT, asc.CMPMODE.GT, asc.CMPMODE.EQ))

    def __sub__(self, other: Any) -> Lanes:
        return self.apply(asc.sub, self, other) if isinstance(other, Lanes) else self + -other

    def __rsub__(self, other: Any) -> Lanes:
        return -self + other

    def __truediv__(self, other: Any) -> Lanes:
        return self.apply(asc.div, self, self.full(other))

    def __rtruediv__(self, other: Any) -> Lanes:
        return self.full(other) / self

    def __neg__(self) -> Lanes:
        return self * -1

    def __abs__(self) -> Lanes:
        return self.apply(asc.abs, self)


def exp(x: Lanes) -> Lanes:
    return x.apply(asc.exp, x)


def ln(x: Lanes) -> Lanes:
    return x.apply(asc.ln, x)


def sqrt(x: Lanes) -> Lanes:
    return x.apply(asc.sqrt, x)


def where(bits: Lanes, chosen: Lanes, otherwise: Any) -> Lanes:
    by_tensor = isinstance(otherwise, Lanes)
    mode = asc.SelMode.VSEL_TENSOR_TENSOR_MODE if by_tensor else asc.SelMode.VSEL_TENSOR_SCALAR_MODE
    return chosen.apply(asc.select, bits, chosen, otherwise, mode)


def piecewise(
    x: Lanes, bits: Lanes, first: Callable[[Lanes], Lanes], second: Callable[[Lanes], Lanes], at: float
) -> Lanes:
    """`first(x)` where the bits are set, else `second(x)`.

    In the other's lanes each sees `at`, where both are smooth, so that an overflow there cannot spoil a gradient.
    """
    return where(bits, first(where(bits, x, at)), second(where(bits, x.full(at), x)))


def element_count(src: asc.LocalTensor, count: Any) -> int:
    total = operator.index(src.get_size() if count is None else count)
    if total < 0:
        raise fault("range", f"count is {total}, but cannot be negative")
    return total


def evaluate(
    formula: Callable[..., Lanes], dst: asc.LocalTensor, srcs: list[asc.LocalTensor], count: Any, temp_buffer: Any
) -> None:
    """`dst = formula(*srcs)`, a part at a time. Floats are worked on as float32, and rounded once at the end."""
    total, dtype = element_count(srcs[0], count), asc.float32 if dst.dtype.is_float() else dst.dtype
    per_element = REGISTERS * _REGISTER_BYTES
    room = scratch(temp_buffer, round_up(max(total, 1), _LANES) * per_element, _LANES * per_element)
    most = round_down(operator.index(room.get_length()) // per_element, _LANES)
    for start, size in spans(total, most):
        free = [room[index * most * _REGISTER_BYTES :] for index in range(REGISTERS)]
        # Comparisons take whole repeats.
        values = [Lanes(free, round_up(size, _LANES), dtype) for _ in srcs]
        for value, src in zip(values, srcs):
            if size < value.count:
                asc.duplicate(value.tensor, 1, value.count)
            convert(Matrix.packed(value.tensor, 1, size), Matrix.packed(src[start:], 1, size))
        convert(Matrix.packed(dst[start:], 1, size), Matrix.packed(formula(*values).tensor, 1, size))
