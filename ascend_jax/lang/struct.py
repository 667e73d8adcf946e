"""Typed records, such as tilings, that a launch copies to each core."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import jax
import numpy as np

from ascend_jax.dtypes import DataType, as_dtype
from ascend_jax.lang.integers import integer_type, number
from ascend_jax.lang.recorder import active

_NO_DEFAULT: Any = object()


class Field:
    """A number in a `Struct`. `name` and `enum` say how pyasc spells it in C++."""

    def __init__(
        self, dtype: DataType, default: Any = _NO_DEFAULT, name: str | None = None, enum: str | None = None
    ) -> None:
        self.dtype, self.default, self.name = as_dtype(dtype), default, name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self  # an instance's own value comes first; this tells type checkers that it may be anything

    def convert(self, value: Any) -> Any:
        if active.get():
            return number(value, self.dtype)
        if self.dtype.is_float():
            return value if isinstance(value, jax.core.Tracer) else float(self.dtype.numpy.type(float(value)))
        whole = operator.index(value)
        if not -(1 << self.dtype.bitwidth - 1) <= whole < 1 << self.dtype.bitwidth:
            raise OverflowError(f"{whole} does not fit in {self.dtype}")
        return operator.index(integer_type(self.dtype).wrap(whole))

    def layout(self) -> np.dtype:
        return self.dtype.numpy


class StructField(Field):
    """One `Struct` inside another."""

    def __init__(self, struct_cls: type[Struct], default: Struct | None = None, name: str | None = None) -> None:
        self.struct_cls, self.default, self.name = struct_cls, default, name

    def convert(self, value: Any) -> Struct:
        if value is not None and not isinstance(value, self.struct_cls):
            raise TypeError(f"expected a {self.struct_cls.__name__}, not {type(value).__name__}")
        return self.struct_cls(**({} if value is None else vars(value)))

    def layout(self) -> np.dtype:
        return self.struct_cls.layout()


class Struct:
    """Subclass it with `Field`s. On the host they hold Python numbers; in a kernel, run-time values of their types.

    >>> class Tiling(asc.Struct):
    ...     rows = asc.Field(asc.int32, default=0)
    ...     scale = asc.Field(asc.float32, default=1.0)
    """

    struct_fields: ClassVar[dict[str, Field]] = {}
    _aligned: ClassVar[bool] = True

    def __init_subclass__(cls, pack: int = 8) -> None:
        cls.struct_fields = cls.struct_fields | {k: v for k, v in vars(cls).items() if isinstance(v, Field)}
        cls._aligned = pack > 1

    def __init__(self, **fields: Any) -> None:
        for name, value in ({name: field.default for name, field in self.struct_fields.items()} | fields).items():
            if value is _NO_DEFAULT:
                raise TypeError(f"{type(self).__name__} needs a value for {name}")
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.struct_fields:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        try:
            vars(self)[name] = self.struct_fields[name].convert(value)
        except (TypeError, OverflowError) as error:
            raise type(error)(f"{type(self).__name__}.{name}: {error}") from None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value}' for name, value in vars(self).items())})"

    @classmethod
    def layout(cls) -> np.dtype:
        return np.dtype([(name, field.layout()) for name, field in cls.struct_fields.items()], align=cls._aligned)

    def pack(self) -> bytes:
        """The bytes that C would hold."""
        record = np.zeros(1, self.layout())
        record[0] = _as_tuple(self)
        return record.tobytes()

    def leaves(self, prefix: str) -> Iterator[tuple[str, DataType, Any]]:
        """The dotted path, type and value of each number."""
        for name, value in vars(self).items():
            if isinstance(value, Struct):
                yield from value.leaves(f"{prefix}.{name}")
            else:
                yield f"{prefix}.{name}", self.struct_fields[name].dtype, value

    def on_core(self, prefix: str, loaded: dict[str, Any]) -> Self:
        """A core's own copy. `loaded` has, by path, the fields that the core has read from GM."""
        copy = object.__new__(type(self))
        for name, value in vars(self).items():
            path = f"{prefix}.{name}"
            if isinstance(value, Struct):
                vars(copy)[name] = value.on_core(path, loaded)
            else:
                vars(copy)[name] = loaded.pop(path) if path in loaded else number(value, self.struct_fields[name].dtype)
        return copy


def _as_tuple(value: Any) -> Any:
    return tuple(map(_as_tuple, vars(value).values())) if isinstance(value, Struct) else value
