"""Cross-core flags, which count: they can overflow, and their sets can overtake each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ascend_jax.check.analysis import Analysis
from ascend_jax.check.dependence import Pairs
from ascend_jax.check.wording import finding, flag_name, mention, once_each
from ascend_jax.errors import Finding
from ascend_jax.isa.op import Action
from ascend_jax.isa.sync import POLLED

COUNTER_LIMIT = 15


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


def overtakings(analysis: Analysis) -> Iterator[Finding]:
    """Sets of one flag on two pipes, or waits, pair up with the other side in whichever order they run."""
    pipe = analysis.table.pipe
    first, second = analysis.successive(lambda sync: sync.action >= Action.CROSS_SET and (sync.action, sync.id))
    loose = (pipe[first] != pipe[second]) & ~analysis.clocks.ordered(first, second)
    pairs = zip(first[loose].tolist(), second[loose].tolist())
    for (one, other), count in once_each(pairs, lambda pair: tuple(map(analysis.location, pair))):
        message = (
            f"on {analysis.core(one)}, {mention(analysis, other)} on {analysis.op(other).pipe.name} can overtake "
            f"{mention(analysis, one)} on {analysis.op(one).pipe.name}. Both use {flag_name(analysis.sync(one))}, so "
            "they may pair up with the other core's calls in either order. Mend: give each pipe its own id"
        )
        yield finding(analysis, "flag", message, (one, other), count, "warning")
