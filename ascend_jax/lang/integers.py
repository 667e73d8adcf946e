"""Numbers that the chip computes at run time and the tracer already knows.

They follow C, where literals and `ConstExpr` follow Python. As in pyasc, the run-time operand sets the type of a
result, and between two run-time operands the left one does.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

import numpy as np

from ascend_jax.dtypes import DataType, as_dtype, float32, int32
from ascend_jax.errors import Severity, fault
from ascend_jax.lang.recorder import active

_index = operator.index  # gives a plain int, whose arithmetic is exact
Binary = Callable[[Any, Any], Any]


def _report(severity: Severity, message: str) -> None:
    current = active.get()
    if current is None:
        raise OverflowError(message)
    current.trace.report("range", severity, message)


def warn_of_lost_fraction(value: Any, dtype: DataType) -> None:
    _report(
        "warning",
        f"arithmetic between a run-time {dtype} and {value!r} is done in {dtype}, and loses the fraction: "
        "cast the integer with .cast(asc.float32), or make it a ConstExpr",
    )


def _divide(a: int, b: int) -> int:
    if not b:
        raise fault("range", "a run-time integer is divided by zero")
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _remainder(a: int, b: int) -> int:
    return a % b if a >= 0 < b else a - _divide(a, b) * b


def _ceildiv(a: int, b: int) -> int:
    return -(-a // b) if b else _divide(a, b)


def _shift(shift: Binary, bits: int) -> Binary:
    def checked(a: int, count: int) -> int:
        if not 0 <= count < bits:
            raise fault("range", f"a run-time integer of {bits} bits cannot be shifted by {count}")
        return shift(a, count)

    return checked


def _power(a: int, b: int) -> int:
    if b < 0 or (b > 64 and abs(a) > 1):
        raise fault("range", f"{a} ** {b} is not a run-time integer")
    return a**b


def _operators(kind: type[RuntimeInt], symbol: str, exact: Binary, modular: bool, on_floats: Binary | None) -> Any:
    """An operator and its reflection. A `modular` one gives the same bits whether or not operands wrap first."""
    low, high = kind.low, kind.high

    def general(self: int, other: Any, swap: bool) -> Any:
        is_float = isinstance(other, float | np.floating)
        if not (on_floats if is_float else isinstance(other, int | np.integer)):
            return NotImplemented
        if swap and isinstance(other, RuntimeInt):
            return NotImplemented  # the left operand sets the type
        own, operand = _index(self), int(other) if modular else _index(kind.fit(int(other)))
        if is_float and operand != other:
            warn_of_lost_fraction(other, kind.dtype)
        a, b = (operand, own) if swap else (own, operand)
        result = exact(a, b)
        if is_float and on_floats and operand == other and result != on_floats(a, b):
            warn_of_lost_fraction(other, kind.dtype)
        return kind.fit(result, f"{a} {symbol} {b} = ")

    def forward(self: int, other: Any) -> Any:
        if type(other) is int or type(other) is kind:
            result = exact(_index(self), _index(other))
            if low <= result <= high:
                return kind(result)
        return general(self, other, False)

    def reflected(self: int, other: Any) -> Any:
        if type(other) is int:
            result = exact(other, _index(self))
            if low <= result <= high:
                return kind(result)
        return general(self, other, True)

    return forward, reflected


def _ordering(test: Binary) -> Binary:
    def method(self: RuntimeInt, other: Any) -> Any:
        if type(other) is int or type(other) is type(self):
            return test(self, other)
        if isinstance(other, RuntimeInt) or (isinstance(other, float) and np.isfinite(other)):
            return test(self, self.wrap(int(other)))
        return test(self, other)

    return method


class RuntimeInt(int):
    """A kernel's integer argument, block index or loop counter: an int32. `integer_type` gives the other widths."""

    __slots__ = ()
    dtype: ClassVar[DataType]
    low: ClassVar[int]
    high: ClassVar[int]

    @classmethod
    def wrap(cls, value: int) -> RuntimeInt:
        return cls((value - cls.low) % (cls.high - cls.low + 1) + cls.low)

    @classmethod
    def fit(cls, value: int, origin: str = "") -> RuntimeInt:
        """Wraps as the chip would, and says so. C defines the wrap of an unsigned type, so that is only a warning."""
        if cls.low <= value <= cls.high:
            return cls(value)
        wrapped = cls.wrap(value)
        _report(
            "error" if cls.low else "warning",
            f"integer overflow: {origin}{value} does not fit a run-time {cls.dtype}, and becomes {wrapped}",
        )
        return wrapped

    def cast(self, dtype: DataType) -> Any:
        return number(self, as_dtype(dtype))

    def logical_and(self, other: Any) -> bool:
        return bool(self and other)

    def logical_or(self, other: Any) -> bool:
        return bool(self or other)

    def ceildiv(self, other: Any) -> Any:
        if not isinstance(other, int):
            return ceildiv_by_operators(self, other)
        return self.fit(_ceildiv(_index(self), _index(other)))

    def __ceil__(self) -> RuntimeInt:
        _report(
            "warning", "math.ceil changes no run-time integer, and their `/` has already truncated: use a.ceildiv(b)"
        )
        return self

    def __neg__(self) -> RuntimeInt:
        return self.fit(-_index(self))

    def __pos__(self) -> RuntimeInt:
        return self

    def __abs__(self) -> RuntimeInt:
        return self.fit(abs(_index(self)))

    def __invert__(self) -> RuntimeInt:
        return self.wrap(~_index(self))

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    __lt__, __le__, __gt__, __ge__ = map(_ordering, (int.__lt__, int.__le__, int.__gt__, int.__ge__))


def ceildiv_by_operators(a: Any, b: Any) -> Any:
    """Division that rounds up, from one that truncates."""
    return a // b + ((a % b != 0) & ((a < 0) == (b < 0)))


def _define(kind: type[RuntimeInt], dtype: DataType) -> type[RuntimeInt]:
    bits = dtype.bitwidth
    kind.dtype, kind.low = dtype, -(1 << bits - 1) if dtype.is_signed() else 0
    kind.high = kind.low + (1 << bits) - 1
    table: dict[str, tuple[str, Binary, bool, Binary | None]] = {
        "add": ("+", operator.add, True, operator.add),
        "sub": ("-", operator.sub, True, operator.sub),
        "mul": ("*", operator.mul, True, operator.mul),
        "truediv": ("/", _divide, False, operator.truediv),
        "floordiv": ("/", _divide, False, operator.floordiv),
        "mod": ("%", _remainder, False, operator.mod),
        "pow": ("**", _power, True, None),
        "lshift": ("<<", _shift(operator.lshift, max(bits, 32)), True, None),
        "rshift": (">>", _shift(operator.rshift, max(bits, 32)), False, None),
        "and": ("&", operator.and_, True, None),
        "or": ("|", operator.or_, True, None),
        "xor": ("^", operator.xor, True, None),
    }
    for name, row in table.items():
        for prefix, method in zip(("", "r"), _operators(kind, *row)):
            setattr(kind, f"__{prefix}{name}__", method)
    return kind


_define(RuntimeInt, int32)


@cache
def integer_type(dtype: DataType) -> type[RuntimeInt]:
    return RuntimeInt if dtype is int32 else _define(type(f"Runtime_{dtype}", (RuntimeInt,), {"__slots__": ()}), dtype)


def _rounded(compute: Binary, swap: bool = False) -> Binary:
    def method(self: RuntimeFloat, other: Any) -> Any:
        if not isinstance(other, int | float | np.number):
            return NotImplemented
        with np.errstate(all="ignore"):
            pair = [self.dtype.numpy.type(float(value)) for value in (self, other)]
            return RuntimeFloat(compute(*(pair[::-1] if swap else pair)), self.dtype)

    return method


class RuntimeFloat(float):
    """A float that is rounded to its type after each operation. `/` and `//` are the same division."""

    __slots__ = ("dtype",)
    dtype: DataType

    def __new__(cls, value: Any, dtype: DataType = float32) -> RuntimeFloat:
        with np.errstate(over="ignore"):
            rounded = super().__new__(cls, dtype.numpy.type(float(value)))
        rounded.dtype = dtype
        return rounded

    def cast(self, dtype: DataType) -> Any:
        return number(self, as_dtype(dtype))

    def __neg__(self) -> RuntimeFloat:
        return RuntimeFloat(-float(self), self.dtype)

    __add__, __radd__ = _rounded(operator.add), _rounded(operator.add, True)
    __sub__, __rsub__ = _rounded(operator.sub), _rounded(operator.sub, True)
    __mul__, __rmul__ = _rounded(operator.mul), _rounded(operator.mul, True)
    __truediv__ = __floordiv__ = _rounded(operator.truediv)
    __rtruediv__ = __rfloordiv__ = _rounded(operator.truediv, True)


def number(value: Any, dtype: DataType) -> Any:
    """`value` as a run-time number of this type. A run-time value is converted as a cast in C would."""
    if not isinstance(value, int | float | np.number):
        return value.cast(dtype)
    if dtype.is_float():
        return RuntimeFloat(value, dtype)
    kind = integer_type(dtype)
    return kind.wrap(int(value)) if isinstance(value, RuntimeInt) else kind.fit(int(value))


def at_run_time(value: Any) -> Any:
    """A literal where pyasc turns it into a run-time value; anything else as it is."""
    if type(value) is int and RuntimeInt.low <= value <= RuntimeInt.high:
        return RuntimeInt(value)
    return RuntimeFloat(value) if type(value) is float else value
