"""The host side of a ready kernel: arrays in, arrays out, as one cached JAX function."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import ContextVar
from functools import cache, update_wrapper
from types import SimpleNamespace
from typing import Annotated, Any, TypeAlias, get_args, get_type_hints

import jax
import jax.numpy as jnp
import numpy as np

from ascend_jax import compiling
from ascend_jax.arch import current_chip
from ascend_jax.arrays import as_array
from ascend_jax.dtypes import DataType, as_dtype, bfloat16, float16, float32
from ascend_jax.isa.program import Program
from ascend_jax.lang.fingerprint import fingerprint

# A parameter with one of these annotations takes an array. Every other one is a compile-time option.
Array: TypeAlias = Annotated[jax.Array, "data"]
Indices: TypeAlias = Annotated[jax.Array, "indices"]  # any integer type, held as int32

FLOATS = (float16, bfloat16, float32)

_collected: ContextVar[list[Program] | None] = ContextVar("collected", default=None)


class ReadyKernel:
    """A function of arrays that launches kernels. As a decorator: `@ReadyKernel`."""

    __name__: str
    __wrapped__: Callable[..., Any]  # for one ready kernel to call another

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.signature = inspect.signature(function)
        hints = get_type_hints(function, include_extras=True)
        self._converters = {
            name: convert
            for name in self.signature.parameters
            for kind, convert in ((Array, _as_data), (Indices, _as_indices))
            if kind in (hints.get(name), *get_args(hints.get(name)))
        }
        self.space: Mapping[str, Sequence[Any]] = {}  # the tilings that `asc.tune` tries by default
        self._check_values: Callable[..., None] | None = None
        self._places = cache(self._places_in_call)

        def call(key: Any, options: Any, names: tuple[str, ...], *arrays: Any) -> Any:
            return function(**dict(zip(names, arrays)), **dict(options))

        call.__name__ = function.__name__
        self._jitted = compiling.jit(call, static=3)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        options, arrays = self._bind(args, kwargs)
        if self._check_values:
            self._check_values(**arrays, **dict(options))
        contents = [fingerprint(value) for _, value in options if type(value) is not int]
        result = self._jitted((current_chip(), *contents), options, tuple(arrays), *arrays.values())
        if np.ndarray in map(type, arrays.values()):
            jax.block_until_ready(result)  # JAX may read NumPy memory in place, and the caller is free to change it
        return result

    def checked_by(self, check: Callable[..., None]) -> None:
        """A decorator for a function that sees every call's arguments, values and all, before the compiled code."""
        self._check_values = check

    def programs(self, *args: Any, **kwargs: Any) -> list[Program]:
        """The program of each launch that the call would make. Takes arrays or `jax.ShapeDtypeStruct`s."""
        options, arrays = self._bind(args, kwargs)
        programs: list[Program] = []
        token = _collected.set(programs)
        try:
            jax.eval_shape(lambda arrays: self.__wrapped__(**arrays, **dict(options)), arrays)
        finally:
            _collected.reset(token)
        return programs

    def trace(self, *args: Any, **kwargs: Any) -> Program:
        """The program that the call would launch, for `asc.check` and `asc.estimate`."""
        programs = self.programs(*args, **kwargs)
        if len(programs) != 1:
            raise ValueError(f"this call of {self.__name__} makes {len(programs)} launches; .programs(...) lists them")
        return programs[0]

    def _places_in_call(self, count: int, *keywords: str) -> list[tuple[str, int, Any]]:
        """For each parameter that such a call gives: its name, its place among the arguments, and its default."""
        try:
            bound = self.signature.bind(*range(count), **{name: at for at, name in enumerate(keywords, count)})
        except TypeError as error:
            raise TypeError(f"{self.__name__}({', '.join(self.signature.parameters)}): {error}") from None
        return [(name, at, self.signature.parameters[name].default) for name, at in bound.arguments.items()]

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        options, arrays, values = [], {}, (*args, *kwargs.values())
        for name, at, default in self._places(len(args), *kwargs):
            if name in self._converters and values[at] is not default:
                arrays[name] = self._converters[name](name, values[at])
            else:
                options.append((name, _as_option(name, values[at])))
        return tuple(options), arrays

    def __repr__(self) -> str:
        return f"<ready kernel {self.__name__}({', '.join(self.signature.parameters)})>"


def launch(kernel: Any, blocks: int, *args: Any, **options: Any) -> Any:
    """`kernel[blocks](*args)`, in the form that `ReadyKernel.trace` can see."""
    programs = _collected.get()
    if programs is None:
        return kernel[blocks](*args, **options)
    program = kernel[blocks].trace(*args, **options)
    programs.append(program)
    given = inspect.signature(kernel).bind_partial(*args).arguments | options
    return SimpleNamespace(**{array.name: given[array.name] for array in program.arrays})


def _native(value: Any) -> Any:
    """A JAX array, a shape and type, or a plain NumPy array."""
    array: Any = value if isinstance(value, jax.ShapeDtypeStruct) else as_array(value)
    return array.astype(array.dtype.newbyteorder("=")) if array.dtype.byteorder == ">" else array


@cache
def _is_supported(dtype: np.dtype) -> bool:
    return dtype == np.bool or (jnp.issubdtype(dtype, np.number) and jax.dtypes.itemsize_bits(dtype) in (8, 16, 32))


def _as_data(name: str, value: Any) -> Any:
    if isinstance(value, str):
        raise TypeError(f"{name} must be an array, not the word {value!r}")
    array = _native(value)
    if not _is_supported(array.dtype):
        raise TypeError(f"{name} is {array.dtype.name}, but ready kernels take numbers of 8 to 32 bits: cast it first")
    return array


def _as_indices(name: str, value: Any) -> Any:
    array = _native(value)
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{name} must hold integers, not {array.dtype.name}")
    if isinstance(array, jax.ShapeDtypeStruct):
        return jax.ShapeDtypeStruct(array.shape, np.int32)
    if array.dtype == np.int32:
        return array
    if not np.can_cast(array.dtype, np.int32):  # a huge index stays out of range, where wrapping might bring it in
        array = array.clip(-(2**31) if array.dtype.kind == "i" else 0, 2**31 - 1)
    return array.astype(np.int32)


def _as_option(name: str, value: Any) -> Any:
    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"{name} shapes the kernel, so it cannot be a traced value: pass a Python number")
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        value = value.tolist()
    return tuple(_as_option(name, item) for item in value) if isinstance(value, list | tuple) else value


def require(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)


def common_dtype(allowed: Collection[DataType], **arrays: jax.Array | None) -> DataType:
    """The one element type, among `allowed`, that all the arrays have. Those that are None are skipped."""
    names = {name: array.dtype.name for name, array in arrays.items() if array is not None}
    for name, dtype in names.items():
        if dtype not in [choice.name for choice in allowed]:
            raise TypeError(f"{name} is {dtype}, but this kernel takes {', '.join(choice.name for choice in allowed)}")
    first, *others = names.values()
    if any(other != first for other in others):
        raise TypeError(f"the arrays must have one type, but {' and '.join(f'{n} is {t}' for n, t in names.items())}")
    return as_dtype(first)


def positive(name: str, value: Any, multiple_of: int = 1) -> int:
    """An option that counts something, such as a tile size."""
    count = operator.index(value) if hasattr(value, "__index__") else 0
    kind = "integer" if multiple_of == 1 else f"multiple of {multiple_of}"
    require(count > 0 and count % multiple_of == 0, f"{name} must be a positive {kind}, not {value!r}")
    return count


def as_movable(x: jax.Array) -> jax.Array:
    """For a kernel that only moves data: one-byte types, such as bool and float8, as bytes that any chip takes."""
    return x.view(np.uint8) if x.dtype.itemsize == 1 else x


def fenced_indices(indices: jax.Array, count: int) -> jax.Array:
    """Brings an index that is out of range to just outside it, where its address cannot wrap back in."""
    return indices.clip(-1, count)


def require_indices(name: str, indices: Any, count: int) -> None:
    """Names a bad index if the values are known. If they are traced, the launch finds it when it runs."""
    if isinstance(indices, jax.core.Tracer) or not indices.size:
        return
    values = np.asarray(indices)
    low, high = values.min(), values.max()
    if low < 0 or high >= count:
        raise IndexError(f"{name} must be 0 to {count - 1}, but holds {low if low < 0 else high}")
