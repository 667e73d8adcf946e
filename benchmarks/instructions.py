"""Every instruction family at a small and a large size, beside `jax.numpy`: the "instructions" table of speed.py."""

import re
import statistics

import jax
import numpy as np
from instruction_families import FAMILIES, TILE
from interleave import first_call, interleaved

TILES = {"small": 4, "large": 512}


def measure(name, family, tiles):
    """Seconds for a warm call of each side, and for the emulator's first."""
    rng = np.random.default_rng(0)
    arrays = [jax.device_put(make(rng, (tiles, TILE))) for make in family.inputs]
    emulated, plain = jax.jit(family.emulated), jax.jit(family.plain)
    seconds, result = first_call(emulated, arrays)
    result, expected = (np.asarray(x, np.float64).ravel() for x in (result, plain(*arrays)))
    error = np.abs(result - expected).max() / np.abs(expected).max()
    if not error <= family.tolerance:
        raise SystemExit(f"{name}: the result is off by {error:.1e} of the largest value")
    return *interleaved([emulated, plain], arrays, seconds=0.2), seconds


def table(pattern):
    columns = "".join(f" {tiles * TILE // 1024} Ki elements, ms | ratio |" for tiles in TILES.values())
    yield f"| instruction family |{columns} first large call, s |"
    yield f"|---|{'--:|' * (2 * len(TILES) + 1)}"
    ratios = []
    for name, family in FAMILIES.items():
        if re.search(pattern, name):
            times = [measure(name, family, tiles) for tiles in TILES.values()]
            ratios.append([ours / theirs for ours, theirs, _ in times])
            cells = "".join(f" {ours * 1e3:.3f} | {ours / theirs:.2f} |" for ours, theirs, _ in times)
            yield f"| {name} |{cells} {times[-1][-1]:.2f} |"
    means = "".join(f" | **{statistics.geometric_mean(column):.2f}** |" for column in zip(*ratios))
    yield f"| **geometric mean** |{means} |"
