"""Boxes: strided copies. Many small ones coalesce into the few large ones that XLA runs well."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

Mode = tuple[int, int, int]  # count, destination stride, source stride; strides in bytes
Modes = tuple[Mode, ...]  # by falling destination stride


@dataclass(frozen=True, eq=False)
class Table:
    """Irregular offsets, which a box repeats itself at."""

    dst: np.ndarray
    src: np.ndarray


# Source array, table, modes, and the first destination and source byte. The last mode is the bytes of a lane.
Box = tuple[int, Table | None, Modes, int, int]

_MOST_SHAPES = 48  # boxes of more shapes than this are irregular, and not worth the search
_MOST_RUNS = 4096
_MOST_BOXES_IN_TILE = 16
_MOST_TRIED = 1 << 20


def volume(box: Box) -> int:
    return math.prod(count for count, _, _ in box[2]) * (box[1].dst.size if box[1] else 1)


@lru_cache(maxsize=1 << 14)
def normalise(modes: Modes) -> Modes:
    merged: list[Mode] = []
    for count, dst, src in sorted((mode for mode in modes if mode[0] > 1), key=lambda mode: mode[1:]):
        if merged and (dst, src) == (merged[-1][0] * merged[-1][1], merged[-1][0] * merged[-1][2]):
            merged[-1] = (merged[-1][0] * count, *merged[-1][1:])
        else:
            merged.append((count, dst, src))
    return tuple(merged[::-1])


def progression(dst: np.ndarray, src: np.ndarray) -> Modes | None:
    """The modes, outermost first, that generate these pairs of offsets in this order; None if there are none."""
    modes: list[Mode] = []
    while len(dst) > 1:
        dst_steps, src_steps = np.diff(dst), np.diff(src)
        broken = np.append((dst_steps != dst_steps[0]) | (src_steps != src_steps[0]), True)
        count = int(broken.argmax()) + 1
        if len(dst) % count or broken.reshape(-1, count)[:, :-1].any():
            return None
        modes.append((count, int(dst_steps[0]), int(src_steps[0])))
        dst, src = dst[::count], src[::count]
    return tuple(modes[::-1])


def fit(dst: np.ndarray, src: np.ndarray, width: int) -> list[Box]:
    """Boxes, on array 0, that copy lanes of `width` bytes from `src` to `dst`."""
    if (np.diff(dst) < 0).any():
        order = np.argsort(dst, kind="stable")
        dst, src = dst[order], src[order]
    lane = (width, 1, 1)
    if (modes := progression(dst, src)) is not None:
        return [(0, None, normalise((*modes, lane)), int(dst[0]), int(src[0]))]
    # Runs that are contiguous, or that repeat one lane, whichever are fewer.
    adjacent, steps = np.diff(dst) == width, np.diff(src)
    step = max((width, 0), key=lambda step: np.count_nonzero(adjacent & (steps == step)))
    starts = np.flatnonzero(np.append(True, ~(adjacent & (steps == step))))
    counts = np.diff(starts, append=len(dst))
    if len(starts) <= _MOST_RUNS:
        runs = zip(counts.tolist(), dst[starts].tolist(), src[starts].tolist())
        boxes = coalesce([(0, None, normalise(((count, width, step), lane)), d, s) for count, d, s in runs])
        if len(boxes) <= _MOST_BOXES_IN_TILE:
            return boxes
    count = int(np.gcd.reduce(counts))
    table = Table(dst[::count] - dst[0], src[::count] - src.min())
    return [(0, table, normalise(((count, width, step), lane)), int(dst[0]), int(src.min()))]


def coalesce(boxes: Sequence[Box]) -> list[Box]:
    """The same copies in as few boxes as a greedy search finds, by rising destination."""
    if len(boxes) < 2:
        return list(boxes)
    by_array: dict[int, list[Box]] = defaultdict(list)
    for box in boxes:
        by_array[box[0]].append(box)
    merged = []
    for some in by_array.values():
        # The boxes of each shape mostly form one grid. Taking it whole can block a merge, so that is a first try.
        quick = _grids(some)
        if quick is None or len(quick := _abut(quick)) > 1:
            thorough = _merge(some)
            quick = quick if quick and len(quick) <= len(thorough) else thorough
        merged += quick
    return sorted(merged, key=lambda box: box[3])


def offsets(table: Table | None, modes: Modes) -> tuple[np.ndarray, np.ndarray]:
    """Every destination and source offset that a box reaches from its first."""
    dsts, srcs = (table.dst, table.src) if table else (np.zeros(1, int), np.zeros(1, int))
    for count, dst_stride, src_stride in modes:
        dsts, srcs = (np.add.outer(at, np.arange(count) * by) for at, by in ((dsts, dst_stride), (srcs, src_stride)))
    return dsts.ravel(), srcs.ravel()


def as_one(boxes: Sequence[Box]) -> Box | None:
    """The one box that a few boxes of an array make together, however they interlock. It tries every run of bytes."""
    if len(boxes) > _MOST_SHAPES or len({box[0] for box in boxes}) > 1 or any(box[1] for box in boxes):
        return None
    shared: Modes = ()
    rests = [box[2] for box in boxes]
    while all(rests) and len({rest[-1][1:] for rest in rests}) == 1:
        count, (_, dst, src) = math.gcd(*(rest[-1][0] for rest in rests)), rests[0][-1]
        if count == 1:
            break
        shared += ((count, dst, src),)
        rests = [normalise((*rest[:-1], (rest[-1][0] // count, dst * count, src * count))) for rest in rests]
    if sum(math.prod(mode[0] for mode in rest) for rest in rests) > _MOST_TRIED:
        return None
    points = [np.add(offsets(None, rest), np.reshape(box[3:], (2, 1))) for rest, box in zip(rests, boxes)]
    dst, src = (joined := np.concatenate(points, 1))[:, np.argsort(joined[0], kind="stable")]
    modes = progression(dst, src)
    return None if modes is None else (boxes[0][0], None, normalise(modes + shared), int(dst[0]), int(src[0]))


def _by_shape(boxes: Iterable[Box]) -> dict[tuple[int, Table | None, Modes], list[tuple[int, int]]]:
    shapes = defaultdict(list)
    for box in boxes:
        shapes[box[:3]].append(box[3:])
    for points in shapes.values():
        points.sort()
    return shapes


def _grids(boxes: list[Box]) -> list[Box] | None:
    if len(boxes) < 16:
        return None
    grids = []
    for (array, table, modes), points in _by_shape(boxes).items():
        outer = progression(*np.fromiter(itertools.chain.from_iterable(points), np.int64).reshape(-1, 2).T)
        if outer is None:
            return None
        grids.append((array, table, normalise(outer + modes), *points[0]))
    return grids


def _merge(boxes: list[Box]) -> list[Box]:
    while len(boxes := _abut(boxes)) > 1:
        stacked = _stack(boxes)
        if len(stacked) == len(boxes) or len({box[2] for box in stacked}) > _MOST_SHAPES:
            break
        boxes = stacked
    return boxes


@lru_cache(maxsize=1 << 14)
def _along(modes: Modes, step: tuple[int, int]) -> tuple[int, Modes]:
    """A box's extent in the direction of `step`, and its cross-section."""
    for index, mode in enumerate(modes):
        if mode[1:] == step:
            return mode[0], modes[:index] + modes[index + 1 :]
    return 1, modes


def _abut(boxes: list[Box]) -> list[Box]:
    """Joins boxes that continue each other along an axis that one of them has, innermost axes first."""
    count = 0
    while 1 < len(boxes) != count:
        count = len(boxes)
        for step in sorted({mode[1:] for modes in {box[2] for box in boxes} for mode in modes})[:_MOST_SHAPES]:
            boxes = _abut_along(boxes, step)
    return boxes


def _abut_along(boxes: list[Box], step: tuple[int, int]) -> list[Box]:
    dst_step, src_step = step
    joined: list[list] = []
    ends: dict[tuple, list] = {}  # where a run would go on -> the run
    for box in sorted(boxes, key=lambda box: box[3]):
        array, table, modes, dst, src = box
        count, section = _along(modes, step)
        run = ends.pop((dst, src, section, array, table), None)
        if run is None:
            joined.append(run := [box, section, count, False])
        else:
            run[2:] = run[2] + count, True
        ends[dst + count * dst_step, src + count * src_step, section, array, table] = run
    return [
        (box[0], box[1], normalise((*section, (count, *step))), box[3], box[4]) if grown else box
        for box, section, count, grown in joined
    ]


def _stack(boxes: list[Box]) -> list[Box]:
    """Makes a new axis of each evenly spaced run of boxes of one shape."""
    stacked = []
    for (array, table, modes), points in _by_shape(boxes).items():
        steps = [(b[0] - a[0], b[1] - a[1]) for a, b in itertools.pairwise(points)]
        first = 0
        while first < len(points):
            last = first
            while last < len(steps) and steps[last] == steps[first]:
                last += 1
            if last == first + 1 and steps[last : last + 2] == steps[last : last + 1] * 2 != []:
                last = first  # a pair would rob the longer run that follows of its first box
            outer = ((last - first + 1, *steps[first]),) if last > first else ()
            stacked.append((array, table, normalise(outer + modes), *points[first]))
            first = last + 1
    return stacked


def overlapping(modes: Iterable[tuple[int, int]]) -> bool:
    """Whether axes of these counts and strides fail to nest, each within one step of the next."""
    span = 1
    for stride, count in sorted((abs(stride), count) for count, stride in modes if stride):
        if stride < span:
            return True
        span += (count - 1) * stride
    return False
