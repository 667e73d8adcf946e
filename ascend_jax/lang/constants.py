"""Values that are fixed when a kernel is compiled."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from ascend_jax.lang.recorder import active

T = TypeVar("T")


class ConstExpr(Generic[T]):
    """Marks a parameter, or wraps a value, that is fixed when the kernel is compiled and keeps Python's arithmetic."""

    value: T

    def __new__(cls, value: Any = None) -> Any:
        """Inside a kernel there is nothing to mark, so it is the value itself."""
        if active.get():
            return ConstExpr.unwrap(value)
        wrapper = super().__new__(cls)
        wrapper.value = ConstExpr.unwrap(value)
        return wrapper

    def __repr__(self) -> str:
        return f"ConstExpr({self.value!r})"

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    @staticmethod
    def unwrap(value: Any) -> Any:
        return value.value if isinstance(value, ConstExpr) else value
