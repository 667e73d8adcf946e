"""A kernel against a reference, over seeded random inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import Any

import jax
import numpy as np

from ascend_jax.arrays import as_array, is_array
from ascend_jax.batch.chunks import Chunks, Devices, at_least, on_host
from ascend_jax.batch.report import DifferentialReport, Worst, ulps
from ascend_jax.batch.samples import KINDS


def differential_test(
    function: Callable[..., Any],
    reference: Callable[..., Any],
    /,
    *arguments: Any,
    trials: int = 1000,
    seed: int = 0,
    kinds: Sequence[str] = tuple(KINDS),
    memory: int | None = None,
    mesh: Devices = None,
    progress: bool = True,
) -> DifferentialReport:
    """Compares `function(*arguments)`, run in batches, with `reference(*arguments)`, run on each trial's NumPy arrays.

    An argument that is a `jax.ShapeDtypeStruct` is drawn afresh for each trial, by the `kinds` in turn. So is one that
    is a function of a `np.random.Generator`. All others are passed as they are. For a launch, whose result has all its
    arrays, the reference may return a dict of those to compare.

    >>> x = jax.ShapeDtypeStruct((8, 100), np.float16)
    >>> print(asc.differential_test(asc.kernels.softmax, lambda x: scipy.special.softmax(x.astype(float), -1), x))
    """
    trials, seed = at_least("trials", trials, 1), at_least("seed", seed, 0)
    if not kinds or not set(kinds) <= KINDS.keys():
        raise ValueError(f"kinds must list some of {', '.join(KINDS)}, not be {kinds!r}")
    leaves, structure = jax.tree.flatten(arguments)
    drawn = [at for at, leaf in enumerate(leaves) if isinstance(leaf, jax.ShapeDtypeStruct | FunctionType | partial)]
    if not drawn:
        raise ValueError("no argument varies: give one as a jax.ShapeDtypeStruct, or as a function of a Generator")
    leaves = [on_host(x, "an argument") if is_array(x) and at not in drawn else x for at, x in enumerate(leaves)]

    def kind_of(trial: int) -> str:
        return kinds[trial % len(kinds)]

    def draw(trial: int) -> list[np.ndarray]:
        rng = np.random.default_rng([seed, trial])
        return [_draw(leaves[at], kind_of(trial), rng) for at in drawn]

    def filled(values: Sequence[Any]) -> tuple[Any, ...]:
        """Arrays are copied, since a reference or a launch may write to them."""
        given = dict(zip(drawn, values))
        whole = (given.get(at, leaf) for at, leaf in enumerate(leaves))
        return jax.tree.unflatten(structure, [x.copy()[()] if isinstance(x, np.ndarray) else x for x in whole])

    one = filled([jax.ShapeDtypeStruct(x.shape, x.dtype.newbyteorder("=")) for x in draw(0)])
    chunks = Chunks(function, one, trials, None, memory, mesh)
    report = DifferentialReport(trials)
    for span in chunks.spans(progress):
        inputs = [draw(trial) for trial in range(span.start, span.stop)]
        results = chunks([np.stack(values) for values in zip(*inputs)])
        for row, (trial, values) in enumerate(enumerate(inputs, span.start)):
            with np.errstate(all="ignore"):
                wanted = reference(*filled(values))
            for output, stack, expected in _pairs(results, wanted):
                found = np.asarray(stack[row])
                distances = ulps(found, expected)
                report.count(kind_of(trial), distances)
                if distances.size and (report.worst is None or distances.max() > report.max_ulps):
                    at = tuple(map(int, np.unravel_index(distances.argmax(), distances.shape)))
                    where = trial, kind_of(trial), filled(values), output, at
                    report.worst = Worst(float(distances[at]), *where, found[at], expected[at])
    return report


def _draw(source: Any, kind: str, rng: np.random.Generator) -> np.ndarray:
    with np.errstate(all="ignore"):
        value = source(rng) if callable(source) else KINDS[kind](rng, source.shape, source.dtype)
    return on_host(value, "a drawn argument")


def _pairs(results: Any, wanted: Any) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """For each array that the reference gives: its name, the stack of the function's values, and the reference's."""
    named = [(jax.tree_util.keystr(path), stack) for path, stack in jax.tree.leaves_with_path(results)]
    if isinstance(wanted, Mapping) and hasattr(results, "_fields"):
        if not wanted or not wanted.keys() <= set(results._fields):
            raise ValueError(f"the reference gives {list(wanted)}, but the function's arrays are {results._fields}")
        named, wanted = [(f".{name}", getattr(results, name)) for name in wanted], list(wanted.values())
    arrays = [np.asarray(as_array(leaf)) for leaf in jax.tree.leaves(wanted)]
    if len(arrays) != len(named):
        raise ValueError(
            f"the function gives {len(named)} arrays and the reference {len(arrays)}; "
            "to compare some of a launch's, return a dict with their names"
        )
    for (name, stack), expected in zip(named, arrays):
        if expected.shape != stack.shape[1:]:
            raise ValueError(f"result{name} has shape {stack.shape[1:]}, but the reference's has {expected.shape}")
        yield name, stack, expected
