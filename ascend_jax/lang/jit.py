"""`@asc.jit`, and launching what it makes."""

from __future__ import annotations

import inspect
import operator
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import fields, replace
from functools import cached_property, update_wrapper
from inspect import Parameter
from types import MethodType
from typing import Any, overload

from ascend_jax.arch import current_chip
from ascend_jax.collector import collector_paused
from ascend_jax.isa.program import Program, describe
from ascend_jax.lang.arguments import Arguments, role_of
from ascend_jax.lang.fingerprint import Surroundings
from ascend_jax.lang.insert_sync import insert_sync
from ascend_jax.lang.integers import at_run_time
from ascend_jax.lang.options import Options, forced
from ascend_jax.lang.recorder import active
from ascend_jax.lang.rewrite import rewritten
from ascend_jax.lang.runner import Runner
from ascend_jax.lang.tracing import MAX_BLOCKS, KernelType, Trace, trace_kernel

_OPTION_NAMES = frozenset(field.name for field in fields(Options))
_MOST_CACHED = 64
_MOST_VARIANTS = 8  # of one launch, for different values in its control flow


class Kernel:
    """A kernel. `kernel[blocks](...)` launches it; inside another kernel it is an ordinary function."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        if inspect.isgeneratorfunction(function):
            raise TypeError(f"{function.__name__} yields, so a launch would run none of it")
        self.__name__ = type(function).__name__  # unless it has a name of its own
        update_wrapper(self, function)
        self.function, self.options = function, options
        self.signature = inspect.signature(function)
        self.roles = {name: role_of(p.annotation) for name, p in self.signature.parameters.items()}
        self.variadic = any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in self.signature.parameters.values())
        self.runners: OrderedDict[Hashable, list[Runner]] = OrderedDict()
        self.surroundings = Surroundings(function)
        vars(function)["__kernel__"] = True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if active.get() is None:
            name = self.__name__
            raise TypeError(f"{name} is a kernel: launch it with a block count, as in {name}[8](...)")
        # As in pyasc, literals that go into or come out of a jit function become run-time values.
        fixed = self._fixed
        result = self.body(
            *[value if index in fixed else at_run_time(value) for index, value in enumerate(args)],
            **{name: value if name in fixed else at_run_time(value) for name, value in kwargs.items()},
        )
        return tuple(map(at_run_time, result)) if type(result) is tuple else at_run_time(result)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    @cached_property
    def body(self) -> Callable[..., Any]:
        return rewritten(self.function)

    @cached_property
    def _fixed(self) -> set[int | str]:
        """The positions and names of the `ConstExpr` parameters."""
        return {key for place in enumerate(self.roles) if self.roles[place[1]] == "constant" for key in place}

    def __getitem__(self, launch: Any) -> Launch:
        """Takes the number of blocks; pyasc's stream may follow it."""
        blocks = operator.index(launch[0] if isinstance(launch, tuple) else launch)
        if not 1 <= blocks <= MAX_BLOCKS:
            raise ValueError(f"a launch has 1 to {MAX_BLOCKS} blocks, not {blocks}")
        return Launch(self, blocks)


class Launch:
    """A kernel with its number of blocks."""

    def __init__(self, kernel: Kernel, blocks: int) -> None:
        self.kernel, self.blocks = kernel, blocks

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Checks the kernel, runs it, and returns its array arguments as they are afterwards, in a named tuple.

        NumPy and torch arguments are also updated in place. On JAX arrays this is a pure function.
        """
        arguments, options = self._bind(args, kwargs)
        runners = self.kernel.runners
        launch, surroundings = (self.blocks, current_chip(), options, arguments.key), self.kernel.surroundings()
        variants = runners.get((launch, surroundings), [])
        runner = next((runner for runner in variants if runner.valid_for(arguments)), None)
        if runner is None:
            with collector_paused():
                runner = Runner(self._trace(arguments, options), arguments, options)
            # A kernel that changes what it refers to, as by logging to a list, is not traced again for that.
            for key in (surroundings, self.kernel.surroundings()):
                runners[launch, key] = [runner, *variants[: _MOST_VARIANTS - 1]]
            while len(runners) > _MOST_CACHED:
                runners.popitem(last=False)
        return runner(arguments)

    def trace(self, *args: Any, **kwargs: Any) -> Program:
        """The `Program` of this launch. Arrays may be `jax.ShapeDtypeStruct`s. Faults are kept for `asc.check`."""
        return self._trace(*self._bind(args, kwargs)).program

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Arguments, Options]:
        kernel = self.kernel
        options = kernel.options
        overrides = {name: kwargs.pop(name) for name in _OPTION_NAMES.intersection(kwargs) - kernel.roles.keys()}
        if overrides or forced:
            options = replace(options, **overrides | forced)
        if not (kwargs or kernel.variadic) and len(args) == len(kernel.roles):
            return Arguments(dict(zip(kernel.roles, args)), kernel.roles), options
        try:
            bound = kernel.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{kernel.__name__}: {error}") from None
        bound.apply_defaults()
        values: dict[str, Any] = {}
        roles: dict[str, str] = {}
        for parameter, given in bound.arguments.items():
            kind = kernel.signature.parameters[parameter].kind
            if kind is Parameter.VAR_POSITIONAL:
                named = {f"{parameter}_{index}": value for index, value in enumerate(given)}
            else:
                named = given if kind is Parameter.VAR_KEYWORD else {parameter: given}
            values |= named
            roles |= dict.fromkeys(named, kernel.roles[parameter])
        return Arguments(values, roles, len(bound.args) if kernel.variadic else None), options

    def _trace(self, arguments: Arguments, options: Options) -> Trace:
        kernel = self.kernel
        arrays = tuple(map(describe, arguments.names, arguments.arrays))
        positional = arguments.positional
        if positional is None:
            positional = sum(p.kind is not p.KEYWORD_ONLY for p in kernel.signature.parameters.values())

        def body(trace: Trace) -> None:
            values = list(arguments.for_core(trace).items())
            kernel.body(*(value for _, value in values[:positional]), **dict(values[positional:]))

        trace = trace_kernel(
            body,
            lambda: Program(kernel.__name__, current_chip(), arrays, options.auto_sync, self.blocks),
            arguments.arrays,
            KernelType.AIC_ONLY if options.matmul_cube_only else options.kernel_type,
            options.max_instructions,
        )
        if trace.has_automatic_tensors if options.insert_sync is None else options.insert_sync:
            insert_sync(trace.program, trace.servers)
        return trace


@overload
def jit(function: Callable[..., Any], /, **options: Any) -> Kernel: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], Kernel]: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Makes a kernel of a function. The options are the fields of `Options`.

    >>> @asc.jit(auto_sync=False)
    ... def double(x: asc.GlobalAddress, n: int): ...
    >>> double[8](x, x.size).x
    """
    if unknown := options.keys() - _OPTION_NAMES:
        raise TypeError(f"asc.jit has no option {', '.join(sorted(unknown))}")
    if function is None:
        return lambda function: Kernel(function, Options(**options))
    return Kernel(function, Options(**options))
