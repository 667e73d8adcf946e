"""Reports a kernel's races, hangs and other faults without running it. Exits with 1 if there is an error."""

import argparse
import json
from collections import Counter
from typing import Any, get_args

from ascend_jax.check import check
from ascend_jax.cli.jobs import add_job_arguments, load_job
from ascend_jax.compat import refusals
from ascend_jax.errors import Finding, Severity


def configure(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    parser.add_argument(
        "--pyasc", action="store_true", help="also list what pyasc would refuse; without arguments, only that"
    )
    parser.add_argument("--json", action="store_true", help="print the findings as a JSON list")
    parser.add_argument(
        "--fail-on",
        choices=get_args(Severity),
        default="error",
        help="the mildest finding that makes the exit status 1",
    )


def _as_json(finding: Finding) -> dict[str, Any]:
    locations = [{"file": at.file, "line": at.line, "text": at.text} for at in finding.locations]
    return {**vars(finding), "locations": locations}


def main(options: argparse.Namespace) -> int:
    job = load_job(options)
    if options.pyasc and not job.is_jit:
        raise ValueError("--pyasc reads a kernel that is decorated with @asc.jit: name it as file.py:function")
    programs = [] if options.pyasc and job.kernel.roles and not options.arguments else job.programs()
    findings = [finding for program in programs for finding in check(program)]
    findings += refusals(job.kernel, programs) if options.pyasc else []
    severities, counts = get_args(Severity), Counter(finding.severity for finding in findings)
    if options.json:
        print(json.dumps([_as_json(finding) for finding in findings], indent=2))
    else:
        tally = ", ".join(f"{counts[name]} {name}{'s' * (counts[name] > 1)}" for name in severities if counts[name])
        summary = f"{options.kernel}: {tally or 'no findings'} in {sum(map(len, programs)):,} instructions"
        print(*findings, summary, sep="\n\n")
    return int(any(counts[name] for name in severities[: severities.index(options.fail_on) + 1]))
