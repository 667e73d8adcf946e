"""Findings, the error that carries them, and the user's source lines that they point to."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from types import CodeType, FrameType
from typing import Any, Literal, NamedTuple, NoReturn

import jax

Kind = Literal[
    "race",
    "deadlock",
    "flag",
    "bounds",
    "alignment",
    "range",
    "capacity",
    "queue",
    "uninitialised",
    "unsupported",
    "state",
]
Severity = Literal["error", "warning", "hint"]

# A code object and a bytecode offset: far cheaper to take, on every call, than a line number.
Site = tuple[CodeType, int]

_PACKAGE, _JAX = (os.path.dirname(file) + os.sep for file in (__file__, jax.__file__))


@cache
def _is_internal(filename: str) -> bool:
    """The ready kernels are written as a user's are, so their lines count as the user's."""
    return filename.startswith((_PACKAGE, _JAX)) and not filename.startswith(_PACKAGE + "kernels")


def user_site(depth: int = 1) -> Site:
    """The innermost frame outside this package and JAX, looking outward from `depth` frames up."""
    frame: FrameType = sys._getframe(depth)
    while _is_internal(frame.f_code.co_filename) and frame.f_back:
        frame = frame.f_back
    return frame.f_code, frame.f_lasti


class Location(NamedTuple):
    file: str
    line: int

    @staticmethod
    @cache
    def _at(filename: str, code: CodeType, offset: int) -> Location:  # code objects compare without their file
        line = next((line for start, end, line in code.co_lines() if start <= offset < end), None)
        return Location(filename, line or code.co_firstlineno)

    @staticmethod
    def of(site: Site) -> Location:
        return Location._at(site[0].co_filename, *site)

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Finding:
    """One thing wrong with a kernel. `count` says how often it repeats, over loops and cores."""

    kind: Kind
    severity: Severity
    message: str
    locations: tuple[Location, ...] = ()
    count: int = 1

    def __str__(self) -> str:
        times = f" ({self.count} times)" if self.count > 1 else ""
        lines = [f"  {location}: {location.text}" for location in self.locations]
        return "\n".join([f"{self.severity}[{self.kind}]: {self.message}{times}", *lines])


class KernelError(Exception):
    """A kernel that would fail on the chip. `findings` says why."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(findings)
        super().__init__(self.findings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


class KernelWarning(UserWarning):
    """A finding that does not stop a launch."""


def fault(kind: Kind, message: str) -> KernelError:
    """An error at the user's current line, to be raised."""
    return KernelError([Finding(kind, "error", message, (Location.of(user_site()),))])


def absent(name: str, reason: str) -> Callable[..., NoReturn]:
    """Stands in for a name of the language that is not emulated."""

    def refuse(*arguments: Any, **named: Any) -> NoReturn:
        raise fault("unsupported", f"{name}: {reason}")

    refuse.__name__ = refuse.__qualname__ = name
    refuse.__doc__ = f"Raises an error: {reason}."
    return refuse
