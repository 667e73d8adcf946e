"""Chooses matmul and convolution tiles by gradient, beside exhaustive and random search.

The descent runs on a smooth model of the kernel's time. Its best candidates, a tenth as many as there are tiles that
fit, then go to the exact checker and timing model. Random search gets as many exact evaluations.

    python examples/tiles.py [plot.png]
"""

import itertools
import math
import sys
from contextlib import suppress

import jax
import matplotlib.pyplot as plt
import numpy as np

import ascend_jax as asc
from ascend_jax import kernels, relaxed

TILE = "tile_m", "tile_n", "tile_k"


def halves(*shapes):
    return [jax.ShapeDtypeStruct(shape, np.float16) for shape in shapes]


def matmul(m, k, n):
    return f"matmul {m}x{k}x{n}", kernels.matmul, relaxed.matmul_time, halves((m, k), (k, n)), {}


def conv(images, channels, side, filters, stride):
    arrays = halves((images, channels, side, side), (filters, channels, 3, 3))
    name = f"conv {images}x{channels}x{side}x{side} to {filters}, stride {stride}"
    return name, kernels.conv2d, relaxed.conv2d_time, arrays, {"stride": stride, "padding": 1}


JOBS = (
    matmul(512, 512, 512),
    matmul(1000, 320, 700),
    matmul(256, 2048, 384),
    conv(2, 64, 56, 64, 1),
    conv(4, 128, 28, 256, 2),
)


def exhaustive(kernel, arrays, options, space):
    """The time of every tile that fits, fastest first."""
    times = []
    for tile in itertools.product(*space.values()):
        with suppress(ValueError):
            times.append(asc.estimate(kernel.trace(*arrays, **options, **dict(zip(space, tile)))).microseconds)
    return np.sort(times)


def random_search(times, budget):
    """The expected best of `budget` different tiles."""
    chances = [math.comb(len(times) - 1 - rank, budget - 1) for rank in range(len(times))]
    return np.average(times, weights=np.array(chances, float))


def compare(axes, name, kernel, model, arrays, options):
    space = {side: kernel.space[side] for side in TILE}
    times = exhaustive(kernel, arrays, options, space)
    budget = len(times) // 10

    candidates = relaxed.descend(model(*arrays, **options), space).candidates[:budget]
    ranking = asc.tune(kernel, *arrays, space=candidates, top=budget, progress=False, **options)

    def excess(microseconds):
        return 100 * (microseconds / times[0] - 1)

    print(
        f"{name}: best of all {len(times)} is {times[0]:.2f} us. With {budget} evaluations, descent is "
        f"{excess(ranking[0].microseconds):.1f}% off at {tuple(ranking.best.values())}, "
        f"and random search {excess(random_search(times, budget)):.1f}%"
    )
    found = [next((c.microseconds for c in ranking if c.settings == tile), np.inf) for tile in candidates]
    counts = np.arange(1, len(times) + 1)
    axes.step(counts[: len(found)], excess(np.minimum.accumulate(found)), "o-", where="post", label="descent")
    axes.plot(counts, [excess(random_search(times, count)) for count in counts], label="random, mean")
    axes.axvline(budget, color="grey", linestyle=":", label="budget")
    axes.set(title=name.replace(" to", "\nto"), xscale="log", xlabel="exact evaluations", ylim=(-1, 30))


if __name__ == "__main__":
    figure, panels = plt.subplots(1, len(JOBS), figsize=(15, 3.5), sharey=True, layout="constrained")
    for panel, job in zip(panels, JOBS):
        compare(panel, *job)
    panels[0].set_ylabel("% slower than the best tile")
    panels[0].legend()
    figure.savefig(sys.argv[1] if sys.argv[1:] else "tiles.png")
