"""The `ascend-jax` command. A subcommand is a module here with `configure(parser)` and `main(options)`."""

import argparse
import importlib
import sys
from collections.abc import Sequence

import jax
from platformdirs import user_cache_dir

from ascend_jax.arch import target
from ascend_jax.cli.failures import Parser, one_line

COMMANDS = {
    "demo": "run a convolution and a matmul, and compare them with jax.numpy",
    "run": "run a kernel on .npy files",
    "check": "report a kernel's races, hangs and other faults",
    "profile": "predict a kernel's time on silicon",
    "tune": "search for a kernel's fastest tiling",
    "python": "run a pyasc script on the emulator",
    "model": "run a pretrained model on emulated kernels",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    command = _top_parser().parse_args(arguments[:1]).command
    module = importlib.import_module(f"ascend_jax.cli.{command}")
    parser = Parser(prog=f"ascend-jax {command}", description=module.__doc__)
    module.configure(parser)
    parser.add_argument("--target", default="a2", help="a2 (the default), a5, or a chip such as 910B4")
    parser.add_argument("--traceback", action="store_true", help="show where an error came from")
    options = parser.parse(arguments[1:])
    _cache_compilations()
    try:
        with target(options.target):
            return module.main(options) or 0
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if options.traceback:
            raise
        print(f"{parser.prog}: {one_line(error)}", file=sys.stderr)
        return 1


def _top_parser() -> Parser:
    parser = Parser(
        prog="ascend-jax",
        description="An emulator of Huawei Ascend AI cores.",
        epilog="commands:\n" + "\n".join(f"  {name:9}{summary}" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="`ascend-jax COMMAND -h` tells more")
    return parser


def _cache_compilations() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", user_cache_dir("ascend-jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
