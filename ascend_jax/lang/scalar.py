"""Values that a kernel reads, and arithmetic on them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ascend_jax.dtypes import DataType, float32, int32
from ascend_jax.errors import fault
from ascend_jax.isa import scalar as scalar_unit
from ascend_jax.lang.integers import RuntimeInt
from ascend_jax.lang.recorder import Addressed, Slot, issue, recorder


def _binary(name: str, on_integers: Callable[[Any, Any], Any], swap: bool = False) -> Callable[[Scalar, Any], Any]:
    def method(self: Scalar, other: Any) -> Any:
        if not (isinstance(other, Scalar) or hasattr(other, "__float__")):
            return NotImplemented
        dtype = _common_type(self, other)
        if dtype.is_int() and (self.known is not None or (dtype.bitwidth == 64 and name not in scalar_unit.WIDE)):
            pair = self.value(), (other.value() if isinstance(other, Scalar) else other)
            return on_integers(*(pair[::-1] if swap else pair))
        operands = [as_operand(value, dtype) for value in ((other, self) if swap else (self, other))]
        return _compute(name, int32 if name in scalar_unit.COMPARISONS else dtype, *operands)

    return method


def _common_type(scalar: Scalar, other: Any) -> DataType:
    """The run-time operand sets the type. Between two, a float beats an integer and the wider beats the narrower."""
    if isinstance(other, Scalar):
        return max(scalar.dtype, other.dtype, key=lambda dtype: (dtype.is_float(), dtype.bitwidth))
    return float32 if scalar.dtype.is_int() and not hasattr(other, "__index__") else scalar.dtype


def _compute(name: str, dtype: DataType, *operands: Addressed) -> Scalar:
    result = Scalar(recorder().new_scalar(dtype))
    issue(scalar_unit.arithmetic, (result, *operands), name)
    return result


class Scalar:
    """A value that is known only when the kernel runs.

    As data or as an offset into GM it is part of the program. Where Python needs the number itself (a branch, a loop
    count, a size) it is computed on the spot, and the program is then valid only for that number.
    """

    __slots__ = ("known", "place", "type")
    __array_ufunc__ = None  # NumPy scalars then defer to the reflected operators

    def __init__(self, slot: Slot) -> None:
        self.type, self.place = slot.type, slot.place
        self.known: Any = None

    @property
    def dtype(self) -> DataType:
        return self.type.dtype

    def value(self) -> Any:
        if self.known is None:
            current = recorder()
            number = current.trace.resolve(current, self)
            self.known = RuntimeInt(number) if self.dtype.is_int() else float(number)
        return self.known

    def cast(self, dtype: DataType, mode: str | None = None) -> Scalar:
        """Converts as C does, unless `mode` names a rounding."""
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
        return result

    def ceildiv(self, other: Any) -> Any:
        return (self + other - 1) // other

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
    __and__ = __rand__ = _binary("and", operator.and_)
    __or__ = __ror__ = _binary("or", operator.or_)
    __xor__ = __rxor__ = _binary("xor", operator.xor)
    __lt__, __le__ = _binary("lt", operator.lt), _binary("le", operator.le)
    __gt__, __ge__ = _binary("gt", operator.gt), _binary("ge", operator.ge)
    __eq__, __ne__ = _binary("eq", operator.eq), _binary("ne", operator.ne)  # type: ignore[assignment]


def as_operand(value: Any, dtype: DataType) -> Addressed:
    """A number or a `Scalar` as an instruction's operand: one element of `dtype`."""
    return value.cast(dtype) if isinstance(value, Scalar) else recorder().constant(value, dtype)
