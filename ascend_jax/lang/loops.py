"""Loops whose counters are run-time values, and what a rewritten kernel calls in place of Python's own."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

from ascend_jax.errors import fault
from ascend_jax.lang.integers import RuntimeFloat, RuntimeInt, at_run_time
from ascend_jax.lang.scalar import Scalar

_RUN_TIME = (RuntimeInt, RuntimeFloat, Scalar)


class RuntimeRange(Sequence[int]):
    """`range`, with counters that are run-time int32s. Inside a kernel the builtin is this."""

    def __init__(self, *bounds: Any) -> None:
        self._range = static_range(*bounds)
        if self._range and abs(self._range.start) + abs(self._range.stop) > RuntimeInt.high:
            RuntimeInt.fit(max(self._range.start, self._range.stop, key=abs), "the loop bound ")

    def __iter__(self) -> Iterator[int]:
        return map(RuntimeInt, self._range)

    def __len__(self) -> int:
        return len(self._range)

    def __contains__(self, value: Any) -> bool:
        return (operator.index(value) if isinstance(value, int) else value) in self._range

    def __getitem__(self, index: Any) -> Any:
        item = self._range[index]
        return RuntimeRange(item.start, item.stop, item.step) if isinstance(item, range) else RuntimeInt(item)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._range, name)


def static_range(*bounds: Any) -> range:
    """A loop that pyasc unrolls: its counter is a literal, and keeps Python's arithmetic."""
    return range(*[int(bound) if isinstance(bound, float) else bound for bound in bounds])


class Iteration(Iterable[Any]):
    """What `with ... as count:` loops over in a kernel. A plain `for` does the same."""

    def __init__(self, steps: Iterator[Any]) -> None:
        self._steps = steps

    def __iter__(self) -> Iterator[Any]:
        return self._steps

    def __enter__(self) -> Any:
        raise fault(
            "unsupported",
            "this `with` is a loop only in an @asc.jit function whose source can be read, and without break or "
            "continue: write `for count in ...:` instead",
        )

    def __exit__(self, *error: Any) -> None:
        pass


def contexts(manager: Any) -> Iterable[Any]:
    """One context for each time that the body of a `with` runs."""
    return map(nullcontext, manager) if isinstance(manager, Iteration) else (manager,)


def _extreme(pick: Callable[..., Any]) -> Callable[..., Any]:
    def function(*values: Any, **options: Any) -> Any:
        chosen = pick(*values, **options)
        if type(chosen) is int:
            for value in values:
                if isinstance(value, RuntimeInt) and value.low <= chosen <= value.high:
                    return type(value)(chosen)
        return chosen

    return function


BUILTINS: dict[str, Any] = {"range": RuntimeRange, "min": _extreme(min), "max": _extreme(max)}


def builtin(function: Any, name: str) -> Any:
    """The kernel's version of a builtin, unless the user has given its name to something else."""
    return BUILTINS[name] if function is getattr(builtins, name) else function


def _deferring(compute: Callable[[Any, Any], Any], reflection: str) -> Callable[[float, Any], Any]:
    def method(self: float, other: Any) -> Any:
        return getattr(other, reflection)(float(self)) if isinstance(other, RuntimeInt) else compute(float(self), other)

    return method


class _LeftLiteral(float):
    """Python's float takes any int as it is, and would not let a run-time one on its right set the type."""

    __add__, __sub__ = _deferring(operator.add, "__radd__"), _deferring(operator.sub, "__rsub__")
    __mul__, __mod__ = _deferring(operator.mul, "__rmul__"), _deferring(operator.mod, "__rmod__")
    __truediv__ = _deferring(operator.truediv, "__rtruediv__")
    __floordiv__ = _deferring(operator.floordiv, "__rfloordiv__")
    __lt__, __le__ = _deferring(operator.lt, "__gt__"), _deferring(operator.le, "__ge__")
    __gt__, __ge__ = _deferring(operator.gt, "__lt__"), _deferring(operator.ge, "__le__")


def left(value: Any) -> Any:
    return _LeftLiteral(value) if type(value) is float else value


class Branch:
    """Watches what a branch or a loop depends on. If that is known only at run time, so is whatever it assigns."""

    at_run_time = False

    def note(self, value: Any) -> Any:
        if isinstance(value, (*_RUN_TIME, RuntimeRange)):
            self.at_run_time = True
        return value

    def settle(self, value: Any) -> Any:
        return at_run_time(value) if self.at_run_time else value
