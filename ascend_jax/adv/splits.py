"""Chooses each core's share of a product, and the tiles of a share.

Many kernels leave out tails, so sizes that divide evenly are preferred to ones that are somewhat faster.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ascend_jax.arch import Chip
from ascend_jax.arch.sizes import BLOCK_BYTES, FRACTAL_ROWS, ceil_div, round_up

Shape = tuple[int, int, int]
_UNSET = (-1, -1, -1)
_RAGGED = 2.1  # how much faster a split with a tail must be to win
_LARGEST_SIDE = 256  # of a tile: the bias table holds no more columns


class Limits(NamedTuple):
    """What the caller asks of the sizes along m, n and k; -1 asks nothing."""

    fixed: Shape = _UNSET
    least: Shape = _UNSET
    most: Shape = _UNSET

    def allowed(self, axis: int, sizes: Iterable[int]) -> list[int]:
        if self.fixed[axis] > 0:
            return [int(self.fixed[axis])]
        most = self.most[axis] if self.most[axis] > 0 else math.inf
        return sorted({int(min(max(size, self.least[axis]), most)) for size in sizes})


def _side(itemsize: int) -> int:
    return max(FRACTAL_ROWS, BLOCK_BYTES // itemsize)


def split_between_cores(
    shape: Shape, cores: int, limits: Limits, steps: Sequence[int], itemsize: int, split_k: bool
) -> Shape:
    """One core's share. Along each axis it is a multiple of the step, if one is given, or the whole."""
    choices = []
    for axis, (size, step) in enumerate(zip(shape, steps)):
        parts = range(1, (cores if axis < 2 or split_k else 1) + 1)
        sizes = (round_up(ceil_div(size, count), step if step > 0 else _side(itemsize)) for count in parts)
        choices.append({min(size, choice) for choice in limits.allowed(axis, sizes)})

    def cost(single: Shape) -> tuple[int, float, int]:
        used = math.prod(map(ceil_div, shape, single))
        # A mixed launch has two vector cores to a block, so an odd count is awkward too.
        ragged = any(size % part for size, part in zip(shape, single)) + (used % 2 and used > 1)
        m, n, k = single
        return max(used - cores, 0), math.prod(single) * _RAGGED**ragged, (m + n) * k + m * n

    return min(itertools.product(*choices), key=cost)  # type: ignore[arg-type, return-value]


def tile_sizes(chip: Chip, single: Shape, limits: Limits, itemsize: int, most: int, wanted: int) -> Shape:
    """A tile of at most `most` elements, and of at most `wanted` if the limits allow."""
    side = _side(itemsize)
    rows, cols = (
        limits.allowed(axis, range(side, min(round_up(single[axis], side), _LARGEST_SIDE) + 1, side)) for axis in (0, 1)
    )
    fitting = [(m, n) for m in rows for n in cols if m * n <= most]
    if not fitting:
        raise ValueError(f"no tile of at least {rows[0]}x{cols[0]} fits in {4 * most} bytes of L0C")

    def cost(tile: tuple[int, int]) -> tuple[int, int, int, int]:
        counts = [ceil_div(size, part) for size, part in zip(single, tile)]
        ragged = sum(size % part > 0 and size % side == 0 for size, part in zip(single, tile))
        return max(math.prod(tile) - wanted, 0), ragged, math.prod(counts), sum(tile)

    m, n = min(fitting, key=cost)
    room = min(chip.l0a_bytes // m, chip.l0b_bytes // n) // itemsize
    (k,) = limits.allowed(2, [min(max(room // 2 // side, 1) * side, round_up(single[2], side))])
    if k > room:
        raise ValueError(f"a {m}x{n}x{k} tile does not fit in L0A and L0B")
    return m, n, k
