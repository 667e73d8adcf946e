"""Ranks a kernel's settings by their predicted time, leaving out those that do not fit or that the checker refuses."""

import argparse
import sys
from typing import Any

from ascend_jax.cli.jobs import add_job_arguments, load_job, parse_value
from ascend_jax.tuning import tune


def configure(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    parser.add_argument(
        "--try",
        dest="space",
        action="append",
        default=[],
        metavar="NAME=A,B,...",
        help="values to try for a keyword, or for blocks; may be repeated. Ready kernels bring their own",
    )
    parser.add_argument("--top", type=int, default=10, help="how many to simulate in full and check, at least (10)")


def main(options: argparse.Namespace) -> None:
    job = load_job(options)
    space = dict(map(_values, options.space)) or None
    if space is None and not getattr(job.kernel, "space", None):
        raise ValueError(f"say what to try for {job.name}, as in --try blocks=8,24,48")
    fixed = job.kwargs | ({} if job.blocks is None else {"blocks": job.blocks})
    print(tune(job.kernel, *job.args, space=space, top=options.top, progress=sys.stderr.isatty(), **fixed))


def _values(text: str) -> tuple[str, list[Any]]:
    name, _, values = text.partition("=")
    if not (name.isidentifier() and values):
        raise ValueError(f"--try takes NAME=A,B,..., not {text!r}")
    parsed = parse_value(f"[{values}]") if "(" in values else [parse_value(value) for value in values.split(",")]
    return name, parsed
