"""The modules that `import asc` finds while a pyasc program runs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import patch

import ascend_jax
from ascend_jax import adv, dtypes
from ascend_jax.compat import npu, runtime
from ascend_jax.isa.program import Program
from ascend_jax.lang.options import forced
from ascend_jax.timing import estimate

# pyasc spreads its names over these modules. Here each of them has all.
_LANGUAGE = {
    "core": "array constexpr dtype enums ir_value memory_allocator ops properties range struct tensor types utils",
    "basic": "",
    "fwk": "tpipe",
}
_ADV = "activation math matmul normalization quantization sort tiling types"
_KNOWN_TYPES = SimpleNamespace(bool_=dtypes.int8, **{name: getattr(dtypes, name) for name in dtypes.__all__})
_ONLY_IN_PYASC = SimpleNamespace(KnownTypes=_KNOWN_TYPES, JITFunction=ascend_jax.Kernel, bool_=dtypes.int8)


def _module(name: str, *sources: Any) -> ModuleType:
    """A package with the public names of `sources`."""
    module = ModuleType(name)
    for source in sources:
        vars(module).update({key: value for key, value in vars(source).items() if not key.startswith("_")})
    module.__path__, module.__spec__ = [], ModuleSpec(name, None, is_package=True)
    return module


def _modules() -> dict[str, ModuleType]:
    language = ["asc", "asc.language", "asc.runtime.jit"]
    for package, children in _LANGUAGE.items():
        language += [f"asc.language.{package}", *(f"asc.language.{package}.{child}" for child in children.split())]
    sources: dict[str, tuple[Any, ...]] = {"asc.runtime": (), "asc.lib": (), "torch_npu": ()}
    sources |= dict.fromkeys(language, (ascend_jax, _ONLY_IN_PYASC))
    sources |= dict.fromkeys(["asc.language.adv", *(f"asc.language.adv.{child}" for child in _ADV.split())], (adv,))
    sources |= {"asc.runtime.config": (runtime,), "asc.lib.runtime": (runtime,), "asc.lib.host": (adv.host,)}
    modules = {name: _module(name, *parts) for name, parts in sources.items()}
    modules |= {"asc.adv": modules["asc.language.adv"], "torch_npu.npu": npu.device_module()}
    for name, module in modules.items():
        parent, _, child = name.rpartition(".")
        if parent and not callable(getattr(modules[parent], child, None)):  # `core.range` is the function
            setattr(modules[parent], child, module)
    return modules


def _timeline_printer(program: Program) -> Callable[[], None]:
    return partial(print, estimate(program).report())


@contextmanager
def pyasc(check: str | None = None, profile: bool = False) -> Iterator[None]:
    """Within the block `import asc` gives this package, and torch's "npu" is the CPU.

    `check` overrides that option of every launch, and `profile` prints each launch's timeline.
    """
    modules = _modules()
    hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in modules}
    options = ({"check": check} if check else {}) | ({"observer": _timeline_printer} if profile else {})
    sys.modules.update(modules)
    try:
        with patch.dict(forced, options), npu.npu_is_cpu():
            yield
    finally:
        runtime.choices.forget()
        for name in modules:
            sys.modules.pop(name, None)
        sys.modules.update(hidden)
