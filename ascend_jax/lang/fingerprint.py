"""Notices when anything that a kernel's Python depends on has changed since it was traced."""

from __future__ import annotations

import dis
import operator
import os
import sys
import sysconfig
from array import array
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from enum import Enum
from functools import lru_cache, partial
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np

from ascend_jax.arch import Chip
from ascend_jax.dtypes import DataType

_LIBRARIES = (*{sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")}, "<frozen")
_ATOMS = frozenset({int, bool, str, bytes, type(None), range, DataType, Chip})
_CONTAINERS = (tuple, list, set, frozenset, dict, MappingProxyType, deque, bytearray, array)
_PLAIN_PACKAGES = ("ascend_jax", "types", "argparse", "collections")  # whose objects are no more than their fields
_MISSING = object()


@lru_cache(maxsize=1 << 10)
def _is_library(module_name: str | None) -> bool:
    """Installed code is taken not to change under a running program."""
    module = sys.modules.get(module_name or "")
    path = getattr(module, "__file__", None) or ""
    package = (module_name or "").partition(".")[0]
    return package in ("ascend_jax", "asc", *sys.builtin_module_names) or (
        package != "__main__" and path.startswith(_LIBRARIES)
    )


@lru_cache(maxsize=1 << 10)
def _names(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The globals that a function reads, and all the attribute names that it uses."""
    codes = list(nested_code(code))
    loads = (i.argval for c in codes for i in dis.get_instructions(c) if i.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    return tuple(dict.fromkeys(loads)), tuple(dict.fromkeys(name for c in codes for name in c.co_names))


def _texts(code: CodeType) -> list[str]:
    """A function's string constants, with which it may look things up."""
    return [text for part in nested_code(code) for text in part.co_consts if type(text) is str and text.isidentifier()]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def fingerprint(value: Any, seen: dict[int, Any] | None = None, attributes: tuple[str, ...] = ()) -> Hashable:
    """Equal for values that trace alike. It follows containers, objects, and what the user's functions refer to."""
    kind: Any = type(value)
    if kind in _ATOMS or isinstance(value, Enum):
        return kind, value
    if isinstance(value, float | np.generic):
        return kind, repr(value)  # tells -0.0 from 0.0, and NaN equals itself
    if kind is ModuleType and _is_library(value.__name__):
        return value
    seen = {} if seen is None else seen
    if id(value) in seen and kind is not ModuleType:
        return seen[id(value)][0]
    seen[id(value)] = len(seen), value  # holding the value keeps its id from being used again
    inner: Callable[[Any], Hashable] = partial(fingerprint, seen=seen, attributes=attributes)
    if isinstance(value, _CONTAINERS):
        values = value.values() if isinstance(value, dict | MappingProxyType) else ()
        return kind, *map(inner, value), *map(inner, values), inner(getattr(value, "__dict__", None))
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, hash(value.tobytes())
    if kind is FunctionType:
        return _of_function(value, seen)
    if isinstance(value, MethodType | partial):
        return inner(value.__reduce__()[2] if isinstance(value, partial) else (value.__func__, value.__self__))
    if kind is ModuleType:
        # A helper that is handed the module may read any of its settings.
        settings = (name for name, part in vars(value).items() if name[:2] != "__" and _is_fixed(part))
        parts = [vars(value).get(name, _MISSING) for name in (*attributes, *settings)]
        return value, *(part if isinstance(part, ModuleType) and id(part) in seen else inner(part) for part in parts)
    if isinstance(value, type):
        own = [base for base in value.__mro__ if not _is_library(base.__module__)]
        return value, *(inner(v) for base in own for k, v in vars(base).items() if k[:2] != "__" or k in _CALLED)
    if isinstance(value, staticmethod | classmethod | property):
        return inner(value.fget if isinstance(value, property) else value.__func__)
    if hasattr(value, "__wrapped__"):
        return inner(value.__wrapped__)
    return _of_object(value, inner)


_CALLED = ("__init__", "__call__", "__post_init__", "__getitem__", "__iter__", "__len__", "__enter__", "__exit__")


def _references(function: FunctionType) -> list[Callable[[], Any]]:
    """What fetches each thing that a function refers to."""
    library = _is_library(function.__module__) and not hasattr(function, "__kernel__")
    names = () if library else _names(function.__code__)[0]
    defaults = [name for name in ("__defaults__", "__kwdefaults__") if getattr(function, name)]
    used = () if library else _names(function.__code__)[1]
    tables = [function.__globals__] * ("globals" in used) + [os.environ] * ("environ" in used or "getenv" in used)
    return [
        *(partial(table.get, text) for table in tables for text in _texts(function.__code__)),
        *(partial(function.__globals__.get, name, _MISSING) for name in names),
        *(partial(cell_value, cell) for cell in function.__closure__ or ()),
        *(partial(getattr, function, name) for name in defaults),
        *(partial(vars(function).get, name) for name in vars(function) if not library and name[:2] != "__"),
    ]


def _of_function(function: FunctionType, seen: dict[int, Any]) -> Hashable:
    attributes = _names(function.__code__)[1]
    return function.__code__, *(fingerprint(fetch(), seen, attributes) for fetch in _references(function))


def _is_fixed(value: Any) -> bool:
    """Whether being the same object means being the same."""
    if isinstance(value, ModuleType | type):
        return _is_library(value.__name__ if isinstance(value, ModuleType) else value.__module__)
    if type(value) is tuple:
        return all(map(_is_fixed, value))
    return value is _MISSING or type(value) in _ATOMS or isinstance(value, Enum | float | np.generic)


class Surroundings:
    """A kernel's fingerprint, taken quickly: most of what it refers to cannot change without being replaced."""

    def __init__(self, function: Any) -> None:
        self._function: Any = function if type(function) is FunctionType else lambda: function
        self._numbers: dict[Hashable, int] = {}
        self._fetchers: list[Callable[[], Any]] = [lambda: None]
        self._values: list[Any] = [_MISSING]

    def __call__(self) -> Hashable:
        if not all(map(operator.is_, map(operator.call, self._fetchers), self._values)):
            self._survey()
        seen: dict[int, Any] = {}
        return self._number, *[fingerprint(value, seen, attributes) for value, attributes in self._changeable]

    def _survey(self) -> None:
        functions, fetchers, values, changeable = [self._function], [], [], []
        fixed: list[Hashable] = []
        for function in functions:
            for fetch in _references(function):
                fetchers.append(fetch)
                values.append(value := fetch())
                if type(value).__name__ == "Kernel":
                    value = getattr(value, "__wrapped__", value)
                if type(value) is FunctionType:
                    functions += [value] * (value not in functions)
                    fixed.append((value.__code__, functions.index(value)))
                elif _is_fixed(value):
                    fixed.append(fingerprint(value))
                else:
                    fixed.append(None)
                    changeable.append((value, _names(function.__code__)[1]))
        self._number = self._numbers.setdefault(tuple(fixed), len(self._numbers))
        self._changeable, self._values, self._fetchers = changeable, values, fetchers


class _Identity:
    """Stands for an object whose insides cannot be seen, and keeps it alive so that no other gets its id."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def _of_object(value: Any, inner: Callable[[Any], Hashable]) -> Hashable:
    kind: Any = type(value)
    if isinstance(value, int | str):
        return kind, value
    if isinstance(value, jax.Array):
        return _Identity(value)
    if hasattr(value, "__array__"):
        return inner(np.asarray(value.detach() if hasattr(value, "detach") else value))
    plain = kind.__module__.partition(".")[0] in _PLAIN_PACKAGES or not _is_library(kind.__module__)
    if not plain:
        return _Identity(value)
    slots = (getattr(value, name, _MISSING) for base in kind.__mro__ for name in vars(base).get("__slots__", ()))
    return inner(kind), inner(getattr(value, "__dict__", None)), *map(inner, slots)
