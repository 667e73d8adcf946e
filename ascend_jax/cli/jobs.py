"""A kernel and its arguments, as the command line names them."""

import argparse
import ast
import difflib
import importlib.util
import os
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ascend_jax import kernels
from ascend_jax.cli import npy
from ascend_jax.cli.failures import USER_MODULE
from ascend_jax.compat import pyasc
from ascend_jax.dtypes import as_dtype
from ascend_jax.isa.program import Program
from ascend_jax.kernels import ReadyKernel
from ascend_jax.lang.jit import Kernel

_SHAPE = re.compile(r"(\w+)\[([\d, ]*)\]")
_KEYWORD = re.compile(r"(\w+)=(.*)", re.DOTALL)
_TYPED_FILE = re.compile(r"(.+\.npy):(\w+)", re.IGNORECASE)


@dataclass
class Job:
    """`kernel` is a ready kernel, an `@asc.jit` kernel or a plain function. Shapes are `jax.ShapeDtypeStruct`s."""

    name: str
    kernel: Any
    args: list[Any]
    kwargs: dict[str, Any]
    blocks: int | None

    @property
    def is_jit(self) -> bool:
        return isinstance(self.kernel, Kernel)

    def programs(self, **overrides: Any) -> list[Program]:
        """What the job launches. `overrides` replace keywords, `blocks` among them."""
        function, kwargs = self._bound(overrides)
        if self.is_jit:
            return [function.trace(*self.args, **kwargs)]
        if not isinstance(function, ReadyKernel):
            raise TypeError(f"{self.name} is a plain function; name a ready kernel or one decorated with @asc.jit")
        return function.programs(*self.args, **kwargs)

    def run(self, **overrides: Any) -> Any:
        job = self.filled()
        function, kwargs = job._bound(overrides)
        return function(*job.args, **kwargs)

    def filled(self) -> "Job":
        """With zeros for shapes. A launch gets read-only arrays, so that what it writes comes back as new ones."""

        def fill(value: Any) -> Any:
            if isinstance(value, jax.ShapeDtypeStruct):
                value = np.zeros(value.shape, value.dtype)
            if isinstance(value, np.ndarray) and self.is_jit:
                value.flags.writeable = False
            return value

        return replace(
            self, args=[*map(fill, self.args)], kwargs=dict(zip(self.kwargs, map(fill, self.kwargs.values())))
        )

    def _bound(self, overrides: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        kwargs = self.kwargs | ({} if self.blocks is None else {"blocks": self.blocks}) | overrides
        return (self.kernel[kwargs.pop("blocks", 1)] if self.is_jit else self.kernel), kwargs


def add_job_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kernel", help=f"file.py:function, or one of {', '.join(ready_kernels())}")
    parser.add_argument(
        "arguments",
        nargs="*",
        default=[],
        metavar="ARGUMENT",
        help="a .npy file, a shape such as 'float16[64,64]', a number or a tuple; NAME=... passes it by keyword",
    )
    parser.add_argument("--blocks", type=int, help="how many blocks to launch (for an @asc.jit kernel, 1 by default)")


def load_job(options: argparse.Namespace) -> Job:
    kernel, args, kwargs = load_kernel(options.kernel), [], {}
    for name, text in map(split_keyword, options.arguments):
        if name:
            kwargs[name] = parse_value(text)
        else:
            args.append(parse_value(text))
    return Job(options.kernel, kernel, args, kwargs, options.blocks)


def split_keyword(text: str) -> tuple[str | None, str]:
    keyword = None if os.path.isfile(text) else _KEYWORD.fullmatch(text)
    return (keyword[1], keyword[2]) if keyword else (None, text)


def ready_kernels() -> dict[str, ReadyKernel]:
    return {name: value for name, value in sorted(vars(kernels).items()) if isinstance(value, ReadyKernel)}


def load_kernel(name: str) -> Any:
    path, colon, function = name.rpartition(":")
    if name.endswith(".py"):
        raise ValueError(f"name the kernel in the file too, as in {name}:my_kernel")
    known = vars(_import_file(Path(path))) if colon else ready_kernels()
    if not callable(known.get(function)):
        close = difflib.get_close_matches(function, [key for key in known if callable(known[key])], 1)
        problem = f"{path} has no function {function!r}" if colon else f"no ready kernel is called {name!r}"
        raise ValueError(problem + (f"; did you mean {close[0]}?" if close else ""))
    return known[function]


def _import_file(path: Path) -> Any:
    spec = importlib.util.spec_from_file_location(USER_MODULE, path)
    if spec is None or spec.loader is None:
        raise ValueError(f"{path} is not a Python file")
    sys.path.insert(0, str(path.resolve().parent))  # as for a script, so that it finds its neighbours
    module = sys.modules[USER_MODULE] = importlib.util.module_from_spec(spec)
    with pyasc():  # the file may have been written for it
        spec.loader.exec_module(module)
    return module


def parse_value(text: str) -> Any:
    """An array from a file, a `jax.ShapeDtypeStruct`, a Python literal, or else the word itself."""
    if shape := _SHAPE.fullmatch(text):
        extents = tuple(int(extent) for extent in shape[2].replace(",", " ").split())
        return jax.ShapeDtypeStruct(extents, as_dtype(shape[1]).numpy)
    if typed := _TYPED_FILE.fullmatch(text):
        return npy.load(typed[1], typed[2])
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        pass
    if text.lstrip("+-").lower() in ("inf", "nan"):
        return float(text)
    return text if text.isidentifier() and not os.path.isfile(text) else npy.load(text)
