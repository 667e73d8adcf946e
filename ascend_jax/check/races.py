"""Conflicts that nothing orders."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ascend_jax.arch import Buffer, Pipe, Unit
from ascend_jax.arch.sizes import FRACTAL_ROWS, ceil_div
from ascend_jax.check.analysis import Analysis
from ascend_jax.check.uses import CACHE_LINE, Use, shared_bytes
from ascend_jax.check.wording import byte_ranges, event_name, finding, flag_name, mention, once_each, tensor_name
from ascend_jax.errors import Finding, Location
from ascend_jax.isa.op import Action, Op

# An accumulation of fewer fractals than this is still in flight when the next one starts.
SAFE_FRACTALS = 10
_VERBS = {Use.READ: "reads", Use.WRITE: "writes", Use.ATOMIC: "atomically updates", Use.LINE: "writes back"}
_CUBE_EVENTS = {
    frozenset(Pipe[name] for name in pair.split("_"))
    for pair in ("M_MTE1", "M_MTE2", "M_FIX", "MTE1_MTE2", "MTE1_MTE3", "MTE1_FIX", "MTE2_MTE3", "MTE2_FIX")
}


def _fractals(op: Op) -> int:
    return math.prod(ceil_div(op.facts.get(side, 0), FRACTAL_ROWS) for side in "mn")


def _safe_anyway(analysis: Analysis) -> np.ndarray:
    """The conflicts that the hardware or the compiler orders unasked."""
    table, uses = analysis.table, analysis.uses
    (first, second), (earlier, later) = analysis.conflicts, analysis.pairs
    pipe, same_core = table.pipe[later], table.core[earlier] == table.core[later]
    same_pipe = table.pipe[earlier] == pipe
    large = table.column(lambda op: op.pipe == Pipe.M and _fractals(op) >= SAFE_FRACTALS)
    in_order = (
        (uses.kind[first] == Use.READ)
        | (pipe == Pipe.S)
        | ((pipe == Pipe.V) & analysis.vector_is_serial)
        | ((pipe == Pipe.M) & (large[earlier] | (uses.kind[second] != Use.READ)))
    )
    flagged = table.column(lambda op: bool(op.facts.get("unit_flag")))
    handed_over = flagged[earlier] & flagged[later] & (uses.space[first] == Buffer.L0C)
    return analysis.auto_synced | (same_core & np.where(same_pipe, in_order, handed_over))


def races(analysis: Analysis) -> Iterator[Finding]:
    (first, second), (earlier, later), uses = analysis.conflicts, analysis.pairs, analysis.uses
    open_pairs = np.flatnonzero(~_safe_anyway(analysis))
    racing = open_pairs[~analysis.clocks.ordered(earlier[open_pairs], later[open_pairs])]
    # Of the ways in which two instructions clash, the one to tell is on their own bytes, and has a read if any has.
    kinds = uses.kind[first[racing]], uses.kind[second[racing]]
    by_line = np.maximum(*kinds) == Use.LINE
    racing = racing[np.lexsort((np.where(by_line, -sum(kinds), kinds[1]), by_line, earlier[racing], later[racing]))]
    distinct = (np.diff(earlier[racing], prepend=-1) != 0) | (np.diff(later[racing], prepend=-1) != 0)

    def lines(pair: int) -> tuple[Location, Location, bool]:
        one, other = earlier[pair], later[pair]
        return analysis.location(one), analysis.location(other), analysis.core(one) is analysis.core(other)

    # A race within one pipe is often only the echo of a missing flag, so it comes after.
    pipe = analysis.table.pipe
    found = once_each(racing[distinct].tolist(), lines)
    for pair, count in sorted(found, key=lambda item: pipe[earlier[item[0]]] == pipe[later[item[0]]]):
        rows = sorted((first[pair], second[pair]), key=uses.instruction.__getitem__)
        yield _race(analysis, rows[0], rows[1], count)


def _race(analysis: Analysis, first: int, second: int, count: int) -> Finding:
    uses = analysis.uses
    earlier, later = int(uses.instruction[first]), int(uses.instruction[second])
    same_core = analysis.core(earlier) is analysis.core(later)
    one, other = (
        f"{mention(analysis, number)} on {analysis.op(number).pipe.name}"
        + ("" if same_core else f" of {analysis.core(number)}")
        for number in (earlier, later)
    )
    kinds = uses.kind[[first, second]]
    tensor = tensor_name(analysis, earlier, uses.operand[first])
    where = f"{byte_ranges(shared_bytes(uses.runs(first), uses.runs(second)))} of {tensor}"
    clash = f"{other} {_VERBS[kinds[1]]} {where}, which {one} {_VERBS[kinds[0]]}, and nothing orders the two"
    if not same_core:
        return finding(
            analysis, "race", f"{clash}. {_cross_core_mend(kinds, uses.space[first])}", (earlier, later), count
        )
    notes, more = _near_misses(analysis, earlier, later)
    message = f"on {analysis.core(later)}, {clash}. {notes}Mend: {_mend(analysis, earlier, later)}"
    return finding(analysis, "race", message, (earlier, later, *more), count)


def _cross_core_mend(kinds: np.ndarray, space: int) -> str:
    if Use.LINE in kinds:
        return (
            f"A scalar store owns its whole {CACHE_LINE}-byte cache line. "
            "Mend: give each core its own lines, or store from UB with data_copy_pad"
        )
    order = "order the cores with cross_core_set_flag and cross_core_wait_flag, or sync_all"
    if Use.READ in kinds:
        return f"Mend: {order}"
    atomic = " make both stores atomic," if space >= Buffer.GM else ""
    return f"Mend: give each core its own bytes,{atomic} or {order}"


def _mend(analysis: Analysis, earlier: int, later: int) -> str:
    source, target = analysis.op(earlier).pipe, analysis.op(later).pipe
    if source == target:
        barrier = f"put pipe_barrier(PIPE_{source.name}) between these lines"
        if source == Pipe.M:
            return f"{barrier}: an accumulation of under {SAFE_FRACTALS} fractals is still in flight at the next"
        return f"{barrier}: a pipe starts its work in order, but overlaps it"
    if analysis.core(later).unit == Unit.CUBE and {source, target} not in _CUBE_EVENTS:
        return "put pipe_barrier(PIPE_ALL) between these lines"
    return f"set and wait {event_name((source, target))} between these lines"


def _near_misses(analysis: Analysis, earlier: int, later: int) -> tuple[str, list[int]]:
    """Why the flag or barrier that was probably meant to order a pair does not, and the instructions named."""
    source, target = analysis.op(earlier).pipe, analysis.op(later).pipe
    if source == target:
        return "", []
    syncs = [(n, sync) for n in range(later - 1, earlier, -1) if (sync := analysis.op(n).sync)]
    waits = [(n, sync) for n, sync in syncs if sync.action == Action.WAIT and n in analysis.releases]
    for wait, sync in waits:
        if sync.event == (source, target):
            (flag,) = analysis.releases[wait]
            pairing = f"{mention(analysis, wait)} on {flag_name(sync)} pairs with {mention(analysis, flag)}"
            return f"The {pairing}, which comes too early. ", [flag, wait]
    for wait, sync in waits:
        if sync.event and analysis.op(wait).name == "wait_flag" and {source, target} & {*sync.event}:
            waited = f"The event of {mention(analysis, wait)} is {event_name(sync.event)}"
            return f"{waited}, which does not make {target.name} wait for {source.name}. ", [wait]
    for barrier, sync in syncs:
        pipe = analysis.op(barrier).pipe
        if sync.action == Action.BARRIER and pipe in (source, target):
            other = ({source, target} - {pipe}).pop()
            name = "the scalar pipe" if other == Pipe.S else other.name
            return f"The {mention(analysis, barrier)} orders {pipe.name} with itself, not {name}. ", [barrier]
    return "", []
