"""Flags that are misused: set twice, left set, or absent from the core."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ascend_jax.arch.parts import PIPES_OF, Pipe
from ascend_jax.check.analysis import Analysis
from ascend_jax.check.wording import event_name, finding, flag_name, mention, once_each
from ascend_jax.errors import Finding, Severity
from ascend_jax.isa.op import Action, Op
from ascend_jax.isa.sync import POLLED


def absent_events(analysis: Analysis) -> Iterator[Finding]:
    table = analysis.table
    units = np.array([core.unit for core in analysis.program.cores])[table.core]
    for unit, pipes in PIPES_OF.items():

        def lacking(op: Op, pipes: frozenset[Pipe] = pipes) -> bool:
            return op.sync is not None and not {*pipes, Pipe.ALL}.issuperset(op.sync.event or (op.pipe,))

        numbers = np.flatnonzero(table.column(lacking) & (units == unit)).tolist()
        for number, count in once_each(numbers, analysis.location):
            event, op = analysis.sync(number).event, analysis.op(number)
            what = f"event {event_name(event)}" if event else f"PIPE_{op.pipe.name}"
            names = ", ".join(pipe.name for pipe in sorted(pipes))
            message = f"{op.name} names {what}, which {analysis.core(number)} lacks: its pipes are {names}"
            yield finding(analysis, "flag", message, [number], count)


def early_sets(analysis: Analysis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sets that stand before the wait for the previous set of their flag: previous, its wait or -1, and the set."""
    table = analysis.table
    previous, again = analysis.successive(lambda sync: sync.action == Action.SET and (sync.event, sync.id))
    wait_of = np.full(len(table), -1)
    wait_of[[sources[0] for sources in analysis.releases.values()]] = list(analysis.releases)
    waits = wait_of[previous]
    # Where the program stops short, a missing wait follows from that.
    early = (waits > again) | ((waits < 0) & (analysis.program.complete and not analysis.order.stuck))
    return previous[early], waits[early], again[early]


def double_sets(analysis: Analysis) -> Iterator[Finding]:
    previous, waits, again = early_sets(analysis)
    doubled = (waits < 0) | ~analysis.clocks.ordered(np.maximum(waits, 0), again)
    pairs = zip(previous[doubled].tolist(), again[doubled].tolist())
    for (first, second), count in once_each(pairs, lambda pair: tuple(map(analysis.location, pair))):
        message = (
            f"on {analysis.core(second)}, {mention(analysis, second)} sets {flag_name(analysis.sync(second))} while it "
            f"is still set by {mention(analysis, first)}. A flag is one bit, so one of the two is lost. "
            "Mend: wait for the first before the second, or give them different ids"
        )
        yield finding(analysis, "flag", message, (first, second), count)


def left_set(analysis: Analysis) -> Iterator[Finding]:
    order, number = analysis.order, analysis.table.number
    raised = dict.fromkeys(number(sets[0]) for queue in order.raised.values() for sets in queue)
    unanswered = [number(at) for senders in order.reported.values() for queue in senders.values() for at in queue]
    fates = (
        (raised, "nothing waits for it, so the next kernel would find it set. Mend: wait for it before the end"),
        (unanswered, "the other cores that its mode needs never set it. Mend: set it equally often on all of them"),
    )
    for numbers, fate in fates:
        for flag, count in once_each(numbers, analysis.location):
            sync = analysis.sync(flag)
            message = f"on {analysis.core(flag)}, {mention(analysis, flag)} sets {flag_name(sync)}, but {fate}"
            severity: Severity = "warning" if sync.mode == POLLED else "error"
            yield finding(analysis, "flag", message, [flag], count, severity)
