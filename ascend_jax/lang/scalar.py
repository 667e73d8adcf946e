"""Values that a kernel reads, and arithmetic on them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from ascend_jax.dtypes import DataType, as_dtype, int32
from ascend_jax.errors import fault
from ascend_jax.isa import scalar as scalar_unit
from ascend_jax.lang.integers import (
    RuntimeFloat,
    RuntimeInt,
    ceildiv_by_operators,
    integer_type,
    number,
    warn_of_lost_fraction,
)
from ascend_jax.lang.recorder import Addressed, Slot, issue, recorder


class Multiple(NamedTuple):
    """`base * factor + rest`. As an offset it is held to its range by its base, so that no overflow hides in it."""

    base: Scalar
    factor: int
    rest: int

    def base_range(self, first: int, last: int) -> tuple[int, int]:
        """The bases that give `first..last` without overflow."""
        kind = integer_type(self.base.dtype)
        first, last = max(first, kind.low) - self.rest, min(last, kind.high) - self.rest
        return -(-first // self.factor), last // self.factor


def _multiple(value: Scalar, operation: str, number: int) -> Multiple | None:
    base, factor, rest = value.multiple or (value, 1, 0)
    if operation == "mul" and number > 1 and rest * number < 2**31:
        return Multiple(base, factor * number, rest * number)
    if operation == "add" and factor > 1 and 0 <= rest + number < 2**31:
        return Multiple(base, factor, rest + number)
    return None


def _binary(name: str, on_integers: Callable[[Any, Any], Any], swap: bool = False) -> Callable[[Scalar, Any], Any]:
    def method(self: Scalar, other: Any) -> Any:
        if not hasattr(other, "__float__"):
            return NotImplemented
        # The run-time operand sets the type; between two, the left one does.
        dtype = other.dtype if swap and isinstance(other, RuntimeInt | RuntimeFloat) else self.dtype
        pair = (other, self) if swap else (self, other)
        if dtype.is_int():
            if name not in scalar_unit.COMPARISONS and (inexact := [v for v in pair if _may_have_fraction(v)]):
                warn_of_lost_fraction(inexact[0], dtype)
            known = all(value.known is not None for value in pair if isinstance(value, Scalar))
            if known or (dtype.bitwidth == 64 and name not in scalar_unit.WIDE):
                return on_integers(*(number(v.value() if isinstance(v, Scalar) else v, dtype) for v in pair))
        operands = [as_operand(value, dtype) for value in pair]
        result = _compute(name, int32 if name in scalar_unit.COMPARISONS else dtype, *operands)
        if dtype is self.dtype and dtype.is_int() and isinstance(other, int):
            result.multiple = _multiple(self, name, operator.index(other))
        return result

    return method


def _may_have_fraction(value: Any) -> bool:
    return value.dtype.is_float() if isinstance(value, Scalar) else int(value) != value


def _compute(name: str, dtype: DataType, *operands: Addressed) -> Scalar:
    result = Scalar(recorder().new_scalar(dtype))
    issue(scalar_unit.arithmetic, (result, *operands), name)
    return result


class Scalar:
    """A value that is known only when the kernel runs.

    As data or as an offset into GM it is part of the program. Where Python needs the number itself (a branch, a loop
    count, a size) it is computed on the spot, and the program is then valid only for that number.
    """

    __slots__ = ("known", "multiple", "place", "type")
    __array_ufunc__ = None  # NumPy scalars then defer to the reflected operators

    def __init__(self, slot: Slot) -> None:
        self.type, self.place = slot.type, slot.place
        self.known: Any = None
        self.multiple: Multiple | None = None

    @property
    def dtype(self) -> DataType:
        return self.type.dtype

    def value(self) -> Any:
        if self.known is None:
            current = recorder()
            value = current.trace.resolve(current, self)
            self.known = number(int(value) if self.dtype.is_int() else float(value), self.dtype)
        return self.known

    def cast(self, dtype: DataType, mode: str | None = None) -> Scalar:
        """Converts as C does, unless `mode` names a rounding."""
        dtype = as_dtype(dtype)
        if dtype is self.dtype and mode is None:
            return self
        result = Scalar(recorder().new_scalar(dtype))
        issue(scalar_unit.convert, (result, self), mode or ("TRUNC" if dtype.is_int() else "RINT"))
        return result

    def as_index(self) -> Scalar:
        if not self.dtype.is_int():
            raise fault("unsupported", f"an offset must be an integer, not {self.dtype}")
        if self.dtype is int32:
            return self
        result = Scalar(recorder().new_scalar(int32))
        issue(scalar_unit.narrow_index, (result, self))
        result.multiple = self.multiple
        return result

    def ceildiv(self, other: Any) -> Any:
        return ceildiv_by_operators(self, other)

    def logical_and(self, other: Any) -> Any:
        return (self != 0) & (other != 0)

    def logical_or(self, other: Any) -> Any:
        return (self != 0) | (other != 0)

    def sqrt(self) -> Scalar:
        return _compute("sqrt", self.dtype, self)

    def __neg__(self) -> Any:
        return 0 - self if self.dtype.is_int() else _compute("neg", self.dtype, self)

    def __pos__(self) -> Scalar:
        return self

    def __abs__(self) -> Scalar:
        return _compute("abs", self.dtype, self)

    def __invert__(self) -> Any:
        return -1 - self

    def __index__(self) -> int:
        return int(self.as_index().value() if self.dtype.is_float() else self.value())

    def __int__(self) -> int:
        return int(self.value())

    def __float__(self) -> float:
        return float(self.value())

    def __bool__(self) -> bool:
        return bool(self.value())

    def __hash__(self) -> int:
        return hash(self.value())

    def __format__(self, specification: str) -> str:
        return format(self.value(), specification) if specification else repr(self)

    def __repr__(self) -> str:
        return f"<run-time {self.dtype}>"

    __add__, __radd__ = _binary("add", operator.add), _binary("add", operator.add, True)
    __sub__, __rsub__ = _binary("sub", operator.sub), _binary("sub", operator.sub, True)
    __mul__, __rmul__ = _binary("mul", operator.mul), _binary("mul", operator.mul, True)
    __truediv__ = __floordiv__ = _binary("div", operator.floordiv)
    __rtruediv__ = __rfloordiv__ = _binary("div", operator.floordiv, True)
    __mod__, __rmod__ = _binary("mod", operator.mod), _binary("mod", operator.mod, True)
    __lshift__, __rlshift__ = _binary("lshift", operator.lshift), _binary("lshift", operator.lshift, True)
    __rshift__, __rrshift__ = _binary("rshift", operator.rshift), _binary("rshift", operator.rshift, True)
    __and__, __rand__ = _binary("and", operator.and_), _binary("and", operator.and_, True)
    __or__, __ror__ = _binary("or", operator.or_), _binary("or", operator.or_, True)
    __xor__, __rxor__ = _binary("xor", operator.xor), _binary("xor", operator.xor, True)
    __lt__, __le__ = _binary("lt", operator.lt), _binary("le", operator.le)
    __gt__, __ge__ = _binary("gt", operator.gt), _binary("ge", operator.ge)
    __eq__, __ne__ = _binary("eq", operator.eq), _binary("ne", operator.ne)  # type: ignore[assignment]


def as_operand(value: Any, dtype: DataType) -> Addressed:
    """A number or a `Scalar` as an instruction's operand: one element of `dtype`."""
    return value.cast(dtype) if isinstance(value, Scalar) else recorder().constant(value, dtype)
