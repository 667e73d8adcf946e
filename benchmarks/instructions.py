"""Times each instruction family, inside a plain multi-core kernel, beside the same maths in jitted `jax.numpy`.

    python benchmarks/instructions.py [--match REGEX] [--cpu-time]

On a busy machine, pin it with `taskset -c 0` and give `--cpu-time`.
"""

import argparse
import re
import statistics
import time

import jax
import numpy as np
from instruction_families import FAMILIES, TILE
from interleave import interleaved

TILES = {"small": 4, "large": 512}


def measure(name, family, tiles, clock):
    """Seconds for a warm call of each side, and for the emulator's first."""
    rng = np.random.default_rng(0)
    arrays = [jax.device_put(make(rng, (tiles, TILE))) for make in family.inputs]
    emulated, plain = jax.jit(family.emulated), jax.jit(family.plain)
    start = clock()
    result = jax.block_until_ready(emulated(*arrays))
    first_call = clock() - start
    result, expected = (np.asarray(x, np.float64).ravel() for x in (result, plain(*arrays)))
    error = np.abs(result - expected).max() / np.abs(expected).max()
    if not error <= family.tolerance:
        raise SystemExit(f"{name}: the result is off by {error:.1e} of the largest value")
    return *interleaved([emulated, plain], arrays, seconds=0.2, clock=clock), first_call


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--match", default="", help="only the families whose name matches")
    parser.add_argument("--cpu-time", action="store_true", help="count this process's CPU time, not the wall clock")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}.\n")
    columns = "".join(f" {tiles * TILE // 1024} Ki elements, ms | jax.numpy, ms | ratio |" for tiles in TILES.values())
    print(f"| family |{columns} first large call, s |\n|---|{'--:|' * (3 * len(TILES) + 1)}")
    ratios = []
    for name, family in FAMILIES.items():
        if re.search(options.match, name):
            times = [measure(name, family, tiles, clock) for tiles in TILES.values()]
            ratios.append([ours / theirs for ours, theirs, _ in times])
            cells = "".join(
                f" {ours * 1e3:.3f} | {theirs * 1e3:.3f} | {ours / theirs:.2f} |" for ours, theirs, _ in times
            )
            print(f"| {name} |{cells} {times[-1][-1]:.2f} |", flush=True)
    means = "".join(f" | | **{statistics.geometric_mean(column):.2f}** |" for column in zip(*ratios))
    print(f"| **geometric mean** |{means} |")


if __name__ == "__main__":
    main()
