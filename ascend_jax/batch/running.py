"""`run_batch`: `jax.vmap` for more inputs than memory holds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from ascend_jax.arrays import is_array
from ascend_jax.batch.chunks import Chunks, Devices, on_host


def run_batch(
    function: Callable[..., Any],
    /,
    *arguments: Any,
    in_axes: int | Sequence[int | None] = 0,
    chunk: int | None = None,
    memory: int | None = None,
    mesh: Devices = None,
    progress: bool = True,
) -> Any:
    """Runs a launch, a ready kernel or any JAX function on each input, and stacks the results in NumPy arrays.

    `in_axes` gives each argument's batch axis, or None for one that all inputs share. What is not an array is always
    shared. A chunk holds as many inputs as fit in `memory` bytes on each device of `mesh`, or at most `chunk`.

    >>> asc.run_batch(asc.kernels.matmul, activations, weights, in_axes=(0, None))
    >>> asc.run_batch(vadd[8], xs, ys, z, n, in_axes=(0, 0, None, None), mesh=jax.devices()).z
    """
    axes = in_axes if isinstance(in_axes, Sequence) else [in_axes] * len(arguments)
    if len(axes) != len(arguments):
        raise ValueError(f"in_axes has {len(axes)} entries, but there are {len(arguments)} arguments")
    stacks: list[np.ndarray] = []
    counts: dict[int, str] = {}

    def describe(name: str, axis: int | None, leaf: Any) -> Any:
        if not is_array(leaf):
            return leaf
        array = on_host(leaf, name)
        if axis is None:
            return array
        if not -array.ndim <= axis < array.ndim:
            raise ValueError(f"{name} has shape {array.shape}, so no axis {axis}; to share it, put None in in_axes")
        stacks.append(np.moveaxis(array, axis, 0))
        counts.setdefault(array.shape[axis], name)
        return jax.ShapeDtypeStruct(stacks[-1].shape[1:], array.dtype.newbyteorder("="))

    one = [jax.tree.map(partial(describe, f"argument {at}", axes[at]), value) for at, value in enumerate(arguments)]
    if not counts:
        raise ValueError("no argument is an array with a batch axis")
    if len(counts) > 1:
        sizes = ", ".join(f"{name} has {count}" for count, name in counts.items())
        raise ValueError(f"the numbers of inputs differ: {sizes}; to share an argument, put None in in_axes")

    chunks = Chunks(function, one, len(stacks[0]), chunk, memory, mesh)
    results = jax.tree.map(lambda result: np.empty((chunks.count, *result.shape), result.dtype), chunks.result)
    for span in chunks.spans(progress):
        for whole, part in zip(jax.tree.leaves(results), jax.tree.leaves(chunks([stack[span] for stack in stacks]))):
            whole[span] = part
    return results
