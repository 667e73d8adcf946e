"""Runs a script that was written for pyasc: `import asc` gives the emulator, and torch's "npu" is the CPU."""

import argparse
import runpy
import sys
import traceback
from pathlib import Path
from unittest.mock import patch

import jax

from ascend_jax.compat import pyasc
from ascend_jax.errors import KernelError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", action="store_true", help="print the timeline of each launch")
    parser.add_argument("--check", choices=("error", "warn", "off"), help="what a launch does about its faults")
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT is a module, as in -m pytest")
    parser.add_argument("script", metavar="SCRIPT", help="a Python file; these options go before it")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="...", help="the script's own arguments")


def main(options: argparse.Namespace) -> int:
    script = options.script
    folder = Path.cwd() if options.is_module else Path(script).resolve(strict=True).parent
    jax.devices()  # before the script turns logging on, and hears of every backend that is absent
    with (
        pyasc(options.check, options.profile),
        patch.object(sys, "argv", [script, *options.arguments]),
        patch.object(sys, "path", [str(folder), *sys.path]),
    ):
        try:
            if options.is_module:
                runpy.run_module(script, run_name="__main__", alter_sys=True)
            else:
                runpy.run_path(script, run_name="__main__")
        except Exception as error:
            if options.traceback:
                raise
            _report(error)
            return 1
    return 0


def _report(error: Exception) -> None:
    """A kernel's findings name their own lines. Any other error is the script's, and is shown as Python would."""
    if isinstance(error, KernelError):
        print(error, file=sys.stderr)
        return
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__") in _LAUNCHERS:
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


_LAUNCHERS = (__name__, runpy.__name__)
