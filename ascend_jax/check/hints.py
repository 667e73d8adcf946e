"""Flags and barriers that order nothing.

Each conflict is credited to the first chain of waits and barriers that orders it. A line gets a hint only if none of
its passes has any credit, so all the lines that get one can be deleted together.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ascend_jax.arch import Pipe
from ascend_jax.check.analysis import WRITTEN_BY_HAND, Analysis
from ascend_jax.check.clocks import PIPES
from ascend_jax.check.flags import early_sets
from ascend_jax.check.table import connected
from ascend_jax.check.wording import finding, flag_name
from ascend_jax.errors import Finding
from ascend_jax.isa.op import Action


def _credited(analysis: Analysis) -> np.ndarray:
    table, clocks = analysis.table, analysis.clocks
    _, waits, sets = early_sets(analysis)
    earlier, later = np.concatenate([analysis.pairs, (waits, sets)], axis=1)
    local = (table.core[earlier] == table.core[later]) & (earlier >= 0)
    earlier, later = earlier[local], later[local]
    # Another core may rely on anything that a cross-core set is known to follow.
    reports = np.array(table.where(lambda op: op.sync and op.sync.action == Action.CROSS_SET), np.int64)
    known = clocks.known_at(reports).ravel() - 1
    told = known >= table.base[table.core[reports]].repeat(PIPES)
    credited = np.zeros(len(table) + 1, bool)
    credited[clocks.carriers(earlier, clocks.entries(earlier), later)] = True
    credited[clocks.carriers(known[told], np.flatnonzero(told) % PIPES, reports.repeat(PIPES)[told])] = True
    # The vendor asks for a barrier on all pipes at the end of a kernel.
    last = table.base[1:][np.diff(table.base) > 0] - 1
    credited[last[table.pipe[last] == Pipe.ALL]] = True
    return credited[:-1]


def hints(analysis: Analysis) -> Iterator[Finding]:
    table = analysis.table
    by_hand = table.column(lambda op: op.name in WRITTEN_BY_HAND)
    # Any flag might be what orders the accesses at run-time offsets.
    if not by_hand.any() or analysis.uses.indirect.any():
        return
    needed, syncs = _credited(analysis), np.flatnonzero(by_hand)
    waits = syncs[table.column(lambda op: op.name == "wait_flag")[syncs]]
    sets = np.array([analysis.releases[wait][0] for wait in waits.tolist()], np.int64)
    lone_sets = np.setdiff1d(syncs[table.column(lambda op: op.sync and op.sync.action == Action.SET)[syncs]], sets)
    needed[lone_sets] = True  # a queue or a library call is on the other end
    needed[waits] |= ~by_hand[sets]
    sites = (table.instructions[number][2] for number in syncs.tolist())
    ids: dict[tuple[int, int], int] = {}
    site = np.zeros(len(table), np.int64)
    site[syncs] = [ids.setdefault((id(code), offset), len(ids)) for code, offset in sites]
    # A set and its wait go together, and so do a loop's flags and those that prime and drain them.
    links = np.divmod(np.unique((site[waits] * len(ids) + site[sets])[by_hand[sets]]), len(ids))
    family = connected(len(ids), zip(*(ends.tolist() for ends in links)))[site[syncs]]
    for spare in np.setdiff1d(family, family[needed[syncs]]).tolist():
        numbers = syncs[family == spare]
        first, examples = int(numbers[0]), np.sort(numbers[np.unique(site[numbers], return_index=True)[1]])
        sync = analysis.sync(first)
        what = f"the flag {flag_name(sync)}" if sync.event else f"the barrier on PIPE_{analysis.op(first).pipe.name}"
        message = f"{what} orders nothing that is not ordered without it, so it can be deleted"
        count = len(numbers) // (2 if sync.event else 1)
        yield finding(analysis, "flag", message, examples.tolist(), count, "hint")
