"""Finds what would go wrong with a program on the chip, for every interleaving of its pipes and cores at once."""

from collections.abc import Iterator
from typing import get_args

from ascend_jax.check import counters, deadlock, flags
from ascend_jax.check.analysis import Analysis
from ascend_jax.check.hints import hints
from ascend_jax.check.overlap import overlaps
from ascend_jax.check.races import races
from ascend_jax.check.state import modes_left_on
from ascend_jax.check.uninitialised import uninitialised
from ascend_jax.check.unit_flags import unit_flags
from ascend_jax.collector import collector_paused
from ascend_jax.errors import Finding, Severity
from ascend_jax.isa.program import Program

__all__ = ["check"]


@collector_paused()
def check(program: Program) -> list[Finding]:
    """Everything that is wrong with a traced kernel: errors, then warnings, then hints.

    >>> for finding in asc.check(kernel[8].trace(x, y)):
    ...     print(finding)
    """
    if not isinstance(program, Program):
        raise TypeError(f"check takes a program, as from kernel[blocks].trace(...), not {type(program).__name__}")
    if check not in program.analyses:
        findings = [*program.findings, *(modes_left_on(program) if program.complete else ())]
        if len(program):
            analysis = Analysis(program)
            findings += _faults(analysis)
            # In a broken kernel, a flag that orders nothing is more likely misplaced than spare.
            if not any(finding.severity == "error" for finding in findings):
                findings += hints(analysis)
        program.analyses[check] = sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))
    return list(program.analyses[check])


def _faults(analysis: Analysis) -> Iterator[Finding]:
    if too_many_cores := list(deadlock.oversubscription(analysis)):
        yield from too_many_cores  # clocks across thousands of cores would take long, and to no purpose
        return
    yield from races(analysis)
    yield from overlaps(analysis)
    if not analysis.program.complete:
        return
    yield from deadlock.deadlocks(analysis)
    yield from flags.absent_events(analysis)
    yield from flags.double_sets(analysis)
    yield from counters.overflows(analysis)
    yield from counters.overtakings(analysis)
    if not analysis.order.stuck:
        yield from flags.left_set(analysis)
        yield from unit_flags(analysis)
        yield from uninitialised(analysis)
