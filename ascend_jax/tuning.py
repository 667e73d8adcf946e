"""Searches a kernel's tile sizes, buffer counts and core split for the fastest that the checker accepts."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ascend_jax.check import check
from ascend_jax.collector import collector_paused
from ascend_jax.errors import Finding, KernelError
from ascend_jax.isa.program import Program
from ascend_jax.lang.jit import Kernel
from ascend_jax.lang.tracing import first_block_only
from ascend_jax.timing import estimate
from ascend_jax.timing.screening import screen

Settings = dict[str, Any]
Space = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]
Tracer = Callable[[Settings], list[Program]]
MAX_CANDIDATES = 100_000
_REFUSALS = (KernelError, ValueError, AssertionError)  # how a kernel says that settings do not suit it


class Candidate(NamedTuple):
    settings: Settings
    microseconds: float
    note: str  # what bounds it, or why it was dropped


@dataclass(frozen=True)
class Ranking(Sequence[Candidate]):
    """The candidates that were simulated in full and passed the checker, fastest first. `print` it for a table."""

    ranked: list[Candidate]
    screened: list[Candidate]  # left behind on their first block's time, and so never checked
    dropped: list[Candidate]

    @property
    def best(self) -> Settings:
        return self.ranked[0].settings

    def __len__(self) -> int:
        return len(self.ranked)

    def __getitem__(self, index: Any) -> Any:
        return self.ranked[index]

    def __repr__(self) -> str:
        names = list(dict.fromkeys(name for candidate in self for name in candidate.settings))
        rows = [["us", *names]]
        rows += [[f"{c.microseconds:.2f}", *(str(c.settings.get(name, "")) for name in names)] for c in self]
        widths = [max(map(len, column)) for column in zip(*rows)]
        notes = ["bound by", *(c.note.removeprefix("Bound by ").replace(":", ",").split(",")[0] for c in self)]
        lines = ["  ".join([*map(str.rjust, row, widths), note]) for row, note in zip(rows, notes)]
        counts = f"{len(self)} ranked, {len(self.screened)} slower on their first block, {len(self.dropped)} dropped"
        return "\n".join([*lines, counts])


def tune(
    kernel: Any, /, *args: Any, space: Space | None = None, top: int = 10, progress: bool = True, **fixed: Any
) -> Ranking:
    """Ranks the settings in `space` for a ready kernel or an `@asc.jit` one, by their predicted time.

    `space` maps keywords, `blocks` among them, to the values to try, or lists whole settings. Ready kernels bring their
    own. At least the `top` most promising are simulated in full and checked. Arrays may be `jax.ShapeDtypeStruct`s.

    >>> asc.tune(vadd, x, y, z, space={"blocks": [8, 24, 48], "tile": [1024, 4096]}).best
    """
    from tqdm.auto import tqdm

    if top < 1:
        raise ValueError(f"top must be at least 1, not {top}")
    trace, choices = _tracer(kernel, args, fixed), _choices(kernel, space, fixed)
    screened, dropped = [], []
    for settings in tqdm(choices, "screening", disable=not progress, leave=False, delay=0.5):
        try:
            screened.append(Candidate(settings, _screen(trace, settings), ""))
        except _REFUSALS as refusal:
            dropped.append(_dropped(settings, refusal))
    screened.sort(key=lambda candidate: candidate.microseconds)

    ranked: list[Candidate] = []
    optimism = math.inf  # the least ratio so far of a full time to a screened one
    with tqdm(desc="simulating", total=min(top, len(screened)), disable=not progress, leave=False, delay=0.5) as bar:
        while screened and len(ranked) < 2 * top:
            settings, hoped, _ = screened[0]
            if len(ranked) >= top and hoped * optimism >= min(candidate.microseconds for candidate in ranked):
                break
            del screened[0]
            try:
                ranked.append(_simulate(trace, settings))
            except _REFUSALS as refusal:
                dropped.append(_dropped(settings, refusal))
                continue
            optimism = min(optimism, ranked[-1].microseconds / (hoped or 1))
            bar.total = max(bar.total or 0, len(ranked))
            bar.update()
    if not ranked:
        raise ValueError(
            f"all {len(dropped)} candidates were dropped; {dropped[0].settings} for this: {dropped[0].note}"
        )
    return Ranking(sorted(ranked, key=lambda candidate: candidate.microseconds), screened, dropped)


def _tracer(kernel: Any, args: tuple[Any, ...], fixed: Settings) -> Tracer:
    if not (isinstance(kernel, Kernel) or hasattr(kernel, "programs")):
        raise TypeError(f"tune takes a ready kernel or an @asc.jit kernel without its [blocks], not {kernel!r}")

    def trace(settings: Settings) -> list[Program]:
        keywords = fixed | settings
        if isinstance(kernel, Kernel):
            programs = [kernel[keywords.pop("blocks", 1)].trace(*args, **keywords)]
        else:
            programs = kernel.programs(*args, **keywords)
        _raise_errors(finding for program in programs for finding in program.findings)
        return programs

    return trace


def _choices(kernel: Any, space: Space | None, fixed: Settings) -> list[Settings]:
    if space is None:
        space = {name: values for name, values in getattr(kernel, "space", {}).items() if name not in fixed}
    choices: Iterable[Mapping[str, Any]]
    if isinstance(space, Mapping):
        for name, values in space.items():
            if isinstance(values, str) or not isinstance(values, Iterable):
                raise TypeError(f"space[{name!r}] must list the values to try, not be {values!r}")
        axes = (itertools.islice(values, MAX_CANDIDATES + 1) for values in space.values())
        choices = (dict(zip(space, values)) for values in itertools.product(*axes))
    else:
        choices = space
    listed = [dict(choice) for choice in itertools.islice(choices, MAX_CANDIDATES + 1)]
    if not any(listed):
        raise ValueError("there is nothing to try: give the values for some keywords, as in space={'blocks': [8, 24]}")
    if len(listed) > MAX_CANDIDATES:
        raise ValueError(f"the space has more than {MAX_CANDIDATES:,} candidates")
    return listed


@collector_paused()
def _screen(trace: Tracer, settings: Settings) -> float:
    token = first_block_only.set(True)
    try:
        programs = trace(settings)
    finally:
        first_block_only.reset(token)
    try:
        return sum(map(screen, programs))
    except ValueError:  # the first block waits for others
        return sum(estimate(program).microseconds for program in trace(settings))


@collector_paused()
def _simulate(trace: Tracer, settings: Settings) -> Candidate:
    programs = trace(settings)
    _raise_errors(finding for program in programs for finding in check(program))
    timelines = sorted(map(estimate, programs), key=lambda timeline: timeline.microseconds)
    return Candidate(settings, sum(t.microseconds for t in timelines), timelines[-1].bound if timelines else "")


def _raise_errors(findings: Iterable[Finding]) -> None:
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise KernelError(errors)


def _dropped(settings: Settings, refusal: Exception) -> Candidate:
    return Candidate(settings, math.inf, str(refusal).partition("\n")[0] or type(refusal).__name__)
