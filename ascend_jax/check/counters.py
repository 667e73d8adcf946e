"""Cross-core flags, which count: they can overflow, and their sets can overtake each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, repeat

import numpy as np

from ascend_jax.check.analysis import Analysis
from ascend_jax.check.wording import finding, flag_name, mention, once_each
from ascend_jax.errors import Finding
from ascend_jax.isa.op import Action
from ascend_jax.isa.sync import POLLED

COUNTER_LIMIT = 15

Signal = tuple[int, tuple[int, ...]]


def _late_signals(analysis: Analysis) -> Iterator[Signal]:
    """Each signal that overflows its counter unless a certain wait comes first: that wait, or -1, and its sets."""
    order, table = analysis.order, analysis.table
    waits = defaultdict(list)
    for wait in table.where(lambda op: op.sync and op.sync.action == Action.CROSS_WAIT and op.sync.mode != POLLED):
        if wait in analysis.releases:
            waits[order.counter(int(table.core[wait]), analysis.sync(wait))].append(wait)
    for counter in dict.fromkeys([*waits, *(key for key in order.raised if key[1] in (None, 4))]):
        arrivals = [analysis.releases[wait] for wait in waits[counter]]
        arrivals += [tuple(map(table.number, sets)) for sets in order.raised.get(counter, ())]
        yield from zip(chain(waits[counter], repeat(-1)), arrivals[COUNTER_LIMIT:])


def _not_held_back(analysis: Analysis, signals: list[Signal], tried: slice) -> list[Signal]:
    """A signal lands with the last of its sets, so it is enough that one of them follows the wait."""
    rows = [(k, wait, flag) for k, (wait, sets) in enumerate(signals) for flag in sets[tried]]
    which, waits, sets = np.array(rows, np.int64).reshape(-1, 3).T
    held = np.bincount(which, (waits >= 0) & analysis.clocks.ordered(np.maximum(waits, 0), sets), len(signals))
    return [signals[k] for k in np.flatnonzero(held == 0)]


def overflows(analysis: Analysis) -> Iterator[Finding]:
    signals = list(_late_signals(analysis))
    for tried in slice(1), slice(1, None):  # the first set nearly always settles it
        signals = _not_held_back(analysis, signals, tried)
    for flag, count in once_each((sets[0] for _, sets in signals), analysis.location):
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
