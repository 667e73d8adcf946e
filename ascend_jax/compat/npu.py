"""Makes torch's "npu" device mean the CPU. It waits for the script to import torch, which is slow to load."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any
from unittest.mock import patch

from ascend_jax.compat import runtime

_DEVICE_CALLS = ("is_available", "device_count", "current_device", "current_stream", "set_device", "synchronize")


def _on_cpu(value: Any) -> Any:
    return "cpu" if isinstance(value, str) and value.partition(":")[0] == "npu" else value


def _adapt(torch: Any, undo: ExitStack) -> None:
    class NpuIsCpu(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            return function(*map(_on_cpu, args), **{name: _on_cpu(value) for name, value in (kwargs or {}).items()})

    undo.enter_context(NpuIsCpu())
    undo.enter_context(patch.object(torch, "npu", device_module(), create=True))
    undo.enter_context(patch.object(torch.Tensor, "npu", lambda self, *args, **kwargs: self, create=True))


def device_module() -> ModuleType:
    module = ModuleType("torch_npu.npu")
    vars(module).update({name: getattr(runtime, name) for name in _DEVICE_CALLS}, empty_cache=runtime.synchronize)
    return module


class _AfterImport:
    """A finder that calls back once a module has been loaded."""

    def __init__(self, name: str, callback: Callable[[ModuleType], None]) -> None:
        self._name, self._callback = name, callback

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self._name else None
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_call(module: ModuleType) -> None:
                load(module)
                self._callback(module)

            spec.loader.exec_module = load_and_call  # type: ignore[method-assign]
        return spec


@contextmanager
def npu_is_cpu() -> Iterator[None]:
    with ExitStack() as undo:
        if "torch" in sys.modules:
            _adapt(sys.modules["torch"], undo)
        else:
            finder = _AfterImport("torch", lambda torch: _adapt(torch, undo))
            sys.meta_path.insert(0, finder)
            undo.callback(sys.meta_path.remove, finder)
        yield
