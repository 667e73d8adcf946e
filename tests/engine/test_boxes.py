import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend_jax.engine.boxes import as_one, coalesce, fit, normalise

quick = settings(max_examples=60, deadline=None, derandomize=True)


def copies(boxes):
    """Every (array, destination byte, source byte) that the boxes copy."""
    found = []
    for array, table, modes, dst, src in boxes:
        corners = zip(table.dst, table.src) if table else [(0, 0)]
        for (d, s), index in itertools.product(corners, np.ndindex(*(count for count, _, _ in modes))):
            steps = [(i * mode[1], i * mode[2]) for i, mode in zip(index, modes)]
            found.append((array, dst + d + sum(a for a, _ in steps), src + s + sum(b for _, b in steps)))
    return sorted(found)


@quick
@given(st.lists(st.integers(0, 12), min_size=1, max_size=60), st.sampled_from([1, 2, 4]), st.booleans())
def test_fit_copies_exactly_the_lanes(sources, width, cumulative):
    src = (np.cumsum(np.array(sources) // 6) if cumulative else np.array(sources)) * width
    dst = np.arange(len(src)) * width
    assert copies(fit(dst, src, width)) == [(0, d + i, s + i) for d, s in zip(dst, src) for i in range(width)]


def tiles(rows, cols, tile_rows, tile_cols, pitch):
    for top, left in itertools.product(range(0, rows, tile_rows), range(0, cols, tile_cols)):
        modes = (min(tile_rows, rows - top), cols, pitch), (min(tile_cols, cols - left), 1, 1)
        yield 0, None, normalise(modes), top * cols + left, top * pitch + left


@quick
@given(*[st.integers(2, 30)] * 2, *[st.integers(2, 9)] * 2, st.integers(0, 3))
def test_ragged_tiles_become_one_box(rows, cols, tile_rows, tile_cols, gap):
    boxes = list(tiles(rows, cols, tile_rows, tile_cols, cols + gap))
    assert coalesce(boxes) == [(0, None, normalise(((rows, cols, cols + gap), (cols, 1, 1))), 0, 0)]


@quick
@given(st.randoms(use_true_random=False), st.integers(1, 5), st.integers(1, 5))
def test_coalescing_keeps_the_copies_of_any_tiles(random, tile_rows, tile_cols):
    boxes = [
        (random.randrange(2), *box[1:]) for box in tiles(13, 17, tile_rows, tile_cols, 20) if random.random() < 0.8
    ]
    assert copies(coalesce(boxes)) == copies(boxes)


@quick
@given(st.randoms(use_true_random=False), st.integers(1, 5), st.integers(1, 5), st.sampled_from([0, 17, 20]))
def test_tiles_are_one_box_only_if_all_keep_in_step(random, tile_rows, tile_cols, pitch):
    boxes = random.sample(every := list(tiles(6, 8, tile_rows, tile_cols, pitch)), len(every))
    assert as_one(boxes) == (0, None, normalise(((6, 8, pitch), (8, 1, 1))), 0, 0)
    boxes[0] = (*boxes[0][:4], boxes[0][4] + 1)
    assert (one := as_one(boxes)) is None or copies([one]) == copies(boxes)
