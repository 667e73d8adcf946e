"""Whatever goes wrong on the command line is told in one line."""

import argparse
import re
import traceback
from collections.abc import Sequence
from typing import NoReturn

from ascend_jax.errors import KernelError

USER_MODULE = "ascend_jax_user_kernel"
_EXTRAS = {"matplotlib": "plot"} | dict.fromkeys(
    ("huggingface_hub", "safetensors", "tokenizers", "PIL", "skimage"), "models"
)


class Parser(argparse.ArgumentParser):
    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        """Options may stand among the positional arguments, unless the command passes its tail on to a script."""
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf$)")  # before 3.14, -1e-3 is taken for an option
        passes_on = any(action.nargs in (argparse.REMAINDER, argparse.PARSER) for action in self._actions)
        return self.parse_args(arguments) if passes_on else self.parse_intermixed_args(arguments)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def one_line(error: Exception) -> str:
    if isinstance(error, KernelError):
        first, *others = sorted(error.findings, key=lambda finding: finding.severity != "error")
        where = " and ".join(map(str, first.locations))
        more = f" (and {len(others)} more: `ascend-jax check` lists them)" if others else ""
        return f"{first.severity}[{first.kind}]: {first.message}" + (f" at {where}" if where else "") + more
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ModuleNotFoundError) and (extra := _EXTRAS.get((error.name or "").partition(".")[0])):
        return f"{error}: install ascend-jax[{extra}]"
    text = " ".join(str(error).split("\n--------------------\n")[0].split())
    if not isinstance(error, ValueError | TypeError | OSError):
        text = f"{type(error).__name__}: {text}"
    return text + _users_line(error)


def _users_line(error: Exception) -> str:
    """The innermost line of a file that was loaded as `file.py:function`."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [f"{frame.f_code.co_filename}:{line}" for frame, line in frames if _is_users(frame.f_globals)]
    return f" at {lines[-1]}" if lines else ""


def _is_users(namespace: dict[str, object]) -> bool:
    return namespace.get("__name__") == USER_MODULE
