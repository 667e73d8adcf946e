"""Distances in units in the last place, and the account of many of them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ascend_jax.batch.samples import is_float


def _steps_from_zero(x: np.ndarray) -> np.ndarray:
    bits = x.view(f"i{x.itemsize}").astype(np.int64)
    magnitude = bits & (1 << 8 * x.itemsize - 1) - 1
    return np.where(bits < 0, -magnitude, magnitude)


def _apart(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`abs(a - b)` for integers, without overflow and with no small difference lost to rounding."""
    return (np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64)).astype(float)


def ulps(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """How many values of `found`'s type lie between it and `expected` rounded to that type.

    The two zeros are equal, and so are all NaNs. A NaN is infinitely far from any number.
    """
    with np.errstate(all="ignore"):
        if is_float(found.dtype):
            expected = expected.astype(found.dtype)
            distance = _apart(_steps_from_zero(found), _steps_from_zero(expected))
        elif np.result_type(found, expected).kind in "iu":
            distance = _apart(found, expected)
        else:
            distance = np.abs(found - np.rint(expected.astype(float)))
        missing, wanted = np.isnan(found), np.isnan(expected)
    return np.where(missing | wanted, np.where(missing == wanted, 0, np.inf), distance)


class Worst(NamedTuple):
    """The first element that is furthest from the reference. `function(*arguments)` runs its trial again."""

    ulps: float
    trial: int
    kind: str
    arguments: tuple[Any, ...]
    output: str  # its path in the result, such as ".z"; empty if the result is one array
    position: tuple[int, ...]
    found: Any
    expected: Any


@dataclass(repr=False)
class DifferentialReport:
    """`print` it for a table. `counts[kind][bound]` elements are at most `bound` ulps off, and more than half that."""

    trials: int
    counts: dict[str, Counter[float]] = field(default_factory=dict)
    worst: Worst | None = None  # None if the results have no elements

    @property
    def max_ulps(self) -> float:
        return self.worst.ulps if self.worst else 0.0

    @property
    def histogram(self) -> dict[float, int]:
        """The counts of all kinds together. The bounds are 0, the powers of two, and infinity for a wrong NaN."""
        return dict(sorted(sum(self.counts.values(), Counter()).items()))

    def count(self, kind: str, distances: np.ndarray) -> None:
        wrong = distances[distances > 0]
        bounds, counts = np.unique(np.exp2(np.ceil(np.log2(wrong))), return_counts=True)
        tally = self.counts.setdefault(kind, Counter())
        tally.update({0.0: distances.size - wrong.size, **dict(zip(bounds.tolist(), counts.tolist()))})

    def __repr__(self) -> str:
        rows = [["ulps", *self.counts]]
        for bound in self.histogram:
            label = "NaN or not" if bound == np.inf else f"{'<= ' * (bound > 2)}{bound:,.0f}"
            rows.append([label, *(f"{tally[bound]:,}" for tally in self.counts.values())])
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        if self.worst and self.max_ulps:
            worst = self.worst
            lines.append(
                f"worst of {self.trials:,} trials: {worst.ulps:,.0f} ulps in trial {worst.trial} ({worst.kind}), "
                f"where result{worst.output}{list(worst.position)} is {worst.found}, not {worst.expected}"
            )
        return "\n".join(lines)
