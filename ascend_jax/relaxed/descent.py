"""Gradient descent over settings that must end on listed values."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ascend_jax.relaxed.soft import EXACT, Soft

Cost = Callable[..., jax.Array]
MAX_SETTINGS = 10  # rounding tries 2 ** settings corners
_FINAL_SOFTNESS = 0.05


class Descent(NamedTuple):
    candidates: list[dict[str, Any]]  # the legal settings around where the descents ended, cheapest first
    costs: list[float]  # theirs, with no softness
    paths: dict[str, np.ndarray]  # each setting's continuous value, by step and start


def descend(
    cost: Cost,
    space: Mapping[str, Iterable[Any]],
    *,
    starts: int = 32,
    steps: int = 100,
    learning_rate: float = 0.2,
    seed: int = 0,
) -> Descent:
    """Minimises a positive `cost(soft, **settings)` with Adam from random starts, as `soft` sharpens, and rounds.

    `space` lists each setting's legal values. `learning_rate` counts the gaps between them. Candidates whose exact cost
    is infinite are dropped, and of those with equal costs one is kept. Confirm the first few with
    `asc.tune(kernel, *args, space=descent.candidates[:5])`.
    """
    import optax

    values = {name: np.unique(list(listed)) for name, listed in space.items()}
    if not 1 <= len(values) <= MAX_SETTINGS or not all(v.size and v.dtype.kind in "iuf" for v in values.values()):
        raise ValueError(f"space must list some numbers for each of 1 to {MAX_SETTINGS} settings")
    if starts < 1 or steps < 1:
        raise ValueError(f"starts and steps must be positive, not {starts} and {steps}")
    last = np.array([len(listed) - 1 for listed in values.values()])

    def settings(point: jax.Array) -> dict[str, jax.Array]:
        """A point's coordinates are places in the lists."""
        return {name: jnp.interp(point[..., i], jnp.arange(len(v)), v) for i, (name, v) in enumerate(values.items())}

    slopes = jax.vmap(jax.grad(lambda point, soft: jnp.log(cost(soft, **settings(point)))), (0, None))
    optimiser = optax.chain(optax.zero_nans(), optax.adam(optax.cosine_decay_schedule(learning_rate, steps), b2=0.9))

    def advance(carry: Any, softness: jax.Array) -> tuple[Any, jax.Array]:
        points, state = carry
        updates, state = optimiser.update(slopes(points, Soft(softness)), state)
        return (jnp.clip(points + updates, 0, last), state), points

    @partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})  # compiling is nearly all of its time
    def run(points: jax.Array) -> Any:
        schedule = jnp.geomspace(1, _FINAL_SOFTNESS, steps)
        (ends, _), path = jax.lax.scan(advance, (points, optimiser.init(points)), schedule)
        below = jnp.clip(jnp.floor(ends), 0, np.maximum(last - 1, 0))
        corners = jnp.minimum(below[:, None] + np.array(list(itertools.product((0, 1), repeat=len(last)))), last)
        corners = corners.reshape(-1, len(last))
        return corners, jax.vmap(lambda point: cost(EXACT, **settings(point)))(corners), settings(path)

    corners, costs, paths = jax.device_get(run(np.random.default_rng(seed).random((starts, len(last))) * last))
    finite = np.isfinite(costs)
    costs, firsts = np.unique(costs[finite], return_index=True)
    if not costs.size:
        raise ValueError("the cost is not finite at any legal settings near where the descents ended")
    ranked = corners[finite][firsts].astype(int)
    candidates = [{name: listed[at].item() for (name, listed), at in zip(values.items(), corner)} for corner in ranked]
    return Descent(candidates, costs.tolist(), paths)
