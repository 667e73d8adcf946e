"""Sorts a launch's arguments into arrays, run-time floats and constants, and hands them to the kernel."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import jax
import numpy as np

from ascend_jax.arrays import is_array, not_an_array, same_memory, unwrap
from ascend_jax.dtypes import as_dtype, float32
from ascend_jax.lang.constants import ConstExpr
from ascend_jax.lang.fingerprint import fingerprint
from ascend_jax.lang.integers import RuntimeInt, integer_type
from ascend_jax.lang.struct import Struct
from ascend_jax.lang.tensor import GlobalTensor
from ascend_jax.lang.tracing import Trace


def role_of(annotation: Any) -> str:
    """What an annotation, which may be a string, says a parameter is."""
    text = annotation if isinstance(annotation, str) else getattr(annotation, "__name__", repr(annotation))
    return "constant" if "ConstExpr" in text else "address" if text.endswith("GlobalAddress") else "any"


class Arguments:
    """One call's arguments. The float scalars travel as arrays, so that they can be traced and cost no new program."""

    def __init__(self, values: Mapping[str, Any], roles: Mapping[str, str], positional: int | None = None) -> None:
        self.parameters, self.positional = (
            tuple(values),
            positional,
        )  # a count, if the kernel's signature leaves it open
        self.arrays: list[Any] = []
        self.names: list[str] = []
        self.addresses: dict[str, int] = {}  # parameter -> array
        self.scalars: dict[str, int] = {}
        self.integers: dict[str, tuple[type[RuntimeInt], int]] = {}
        self.structs: dict[str, Struct] = {}
        self.constants: dict[str, Any] = {}
        self.given: dict[str, Any] = {}  # the arrays as the caller gave them
        key: list[Hashable] = []
        for name, value in values.items():
            role = roles[name]
            if role == "constant" or type(value) is ConstExpr:
                value = self.constants[name] = ConstExpr.unwrap(value)
                key.append(("constant", fingerprint(value)))
            elif is_array(value) and (role == "address" or value.ndim):
                self.given[name] = value
                array = unwrap(value)
                index = self.addresses[name] = self._index(name, array)
                key.append((index, array.shape, array.dtype))
            elif role == "address" and value is not None:
                raise not_an_array(name, value)
            else:
                key.append(self._other(name, value))
        self.key = tuple(key), self.parameters

    def _index(self, name: str, array: Any) -> int:
        """One NumPy array passed twice is one array in GM. JAX arrays are values, so each is its own."""
        if isinstance(array, np.ndarray):
            for index, other in enumerate(self.arrays):
                if isinstance(other, np.ndarray) and same_memory(array, other):
                    return index
        self.arrays.append(array)
        self.names.append(name)
        return len(self.arrays) - 1

    def _struct(self, name: str, struct: Struct) -> tuple[Any, ...]:
        self.structs[name] = struct
        fixed = []
        for path, dtype, value in struct.leaves(name):
            if dtype is float32:
                self._other(path, value.astype(np.float32) if isinstance(value, jax.core.Tracer) else value)
            else:
                fixed.append(repr(value) if dtype.is_float() else value)
        return type(struct), *fixed

    def _other(self, name: str, value: Any) -> Any:
        if isinstance(value, Struct):
            return self._struct(name, value)
        abstract = isinstance(value, jax.core.Tracer | jax.ShapeDtypeStruct)
        if is_array(value) and not abstract:
            value = np.asarray(unwrap(value))[()]
        if isinstance(value, float):
            value = np.float32(value)
        if abstract or isinstance(value, np.floating):
            self.scalars[name] = self._index(name, value)
            return value.dtype
        if isinstance(value, int | np.integer) and not isinstance(value, bool) and not hasattr(value, "name"):
            kind = integer_type(as_dtype(value.dtype)) if isinstance(value, np.integer) else RuntimeInt
            self.integers[name] = kind, int(value)
            return self.integers[name]
        self.constants[name] = value
        return fingerprint(value)

    def for_core(self, trace: Trace) -> dict[str, Any]:
        """What the kernel's parameters are on the core being traced."""
        values = self.constants | {name: trace.address(index) for name, index in self.addresses.items()}
        for name, (kind, value) in self.integers.items():
            values[name] = kind.fit(value, f"argument {name} = ")
        for name, index in self.scalars.items():
            address = trace.address(index)
            values[name] = GlobalTensor.at(address.type, address.place).get_value(0)
        for name, struct in self.structs.items():
            values[name] = struct.on_core(name, values)
        return {name: values[name] for name in self.parameters}
