"""Flags that are misused: set twice, left set, counted too high, or absent from the core."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ascend_jax.arch.parts import PIPES_OF, Pipe
from ascend_jax.check.analysis import Analysis
from ascend_jax.check.dependence import Pairs
from ascend_jax.check.wording import event_name, finding, flag_name, mention, once_each
from ascend_jax.errors import Finding, Severity
from ascend_jax.isa.op import Action, Op
from ascend_jax.isa.sync import EVENT_IDS, POLLED

COUNTER_LIMIT = 15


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


def _flag_code(op: Op) -> int:
    if not (op.sync and op.sync.event):
        return -1
    source, target = op.sync.event
    return (source * len(Pipe) + target) * EVENT_IDS + op.sync.id


def early_sets(analysis: Analysis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sets that stand before the wait for the previous set of their flag: previous, its wait or -1, and the set."""
    table = analysis.table
    code = table.column(_flag_code, np.int64)
    is_set = table.column(lambda op: op.sync is not None and op.sync.action == Action.SET)
    sets = np.sort(analysis.sequence[is_set[analysis.sequence]])
    sets = sets[np.argsort(code[sets], kind="stable")]
    same_flag = (np.diff(code[sets]) == 0) & (np.diff(table.core[sets]) == 0)
    previous, again = sets[:-1][same_flag], sets[1:][same_flag]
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


def _counter_reuse(analysis: Analysis) -> tuple[Pairs, list[tuple[int, ...]]]:
    """The signals that overflow a counter unless an earlier wait comes first: each with that wait, or with -1."""
    order, table = analysis.order, analysis.table
    waits = defaultdict(list)
    for wait in table.where(lambda op: op.sync and op.sync.action == Action.CROSS_WAIT and op.sync.mode != POLLED):
        if wait in analysis.releases:
            waits[order.counter(int(table.core[wait]), analysis.sync(wait))].append(wait)
    signals: list[tuple[int, ...]] = []
    needed: list[int] = []
    for counter in dict.fromkeys([*waits, *(key for key in order.raised if key[1] in (None, 4))]):
        arrivals = [analysis.releases[wait] for wait in waits[counter]]
        arrivals += [tuple(map(table.number, sets)) for sets in order.raised.get(counter, ())]
        signals += arrivals[COUNTER_LIMIT:]
        needed += (waits[counter] + [-1] * len(arrivals))[: len(arrivals[COUNTER_LIMIT:])]
    which = np.repeat(np.arange(len(signals)), [len(sets) for sets in signals])
    return (np.array(needed, np.int64)[which], which), signals


def overflows(analysis: Analysis) -> Iterator[Finding]:
    (waits, which), signals = _counter_reuse(analysis)
    sets = np.array([number for sets in signals for number in sets], np.int64)
    # A signal lands with the last of its sets, so one of them that follows the wait is enough.
    held_back = np.bincount(which, (waits >= 0) & analysis.clocks.ordered(np.maximum(waits, 0), sets), len(signals))
    for flag, count in once_each((signals[k][0] for k in np.flatnonzero(held_back == 0)), analysis.location):
        message = (
            f"on {analysis.core(flag)}, {mention(analysis, flag)} can take the counter of "
            f"{flag_name(analysis.sync(flag))} past {COUNTER_LIMIT}: nothing stops it from running that far ahead of "
            f"the waits. Mend: wait for a flag back from the receiver at least every {COUNTER_LIMIT} sets"
        )
        yield finding(analysis, "flag", message, [flag], count)
