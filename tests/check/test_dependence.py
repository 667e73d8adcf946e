import numpy as np
import pytest
from check.faulty import trace, ub

import ascend_jax as asc
from ascend_jax.check.dependence import dependences


def test_dependences():
    def body(x, y):
        asc.data_copy(ub(0), x, 64)
        asc.data_copy(ub(1), x, 64)
        asc.add(ub(2), ub(0), ub(1), 64)
        asc.data_copy(y, ub(2), 64)
        asc.data_copy(ub(0), y, 64)

    assert dependences(trace(body).cores[0].instructions) == [[], [], [0, 1], [2], [0, 2, 3]]
    assert dependences([]) == []


@pytest.mark.parametrize("seed", range(3))
def test_dependences_order_every_conflict_among_crowded_ranges(seed):
    starts, lengths = 8 * np.random.default_rng(seed).integers(1, 60, (2, 300))

    def body(x, y):
        for k, (start, length) in enumerate(zip(starts.tolist(), lengths.tolist())):
            tile = ub(0, count=1024)[start:]
            asc.data_copy(*((y[512 * k :], tile) if k % 3 == 0 else (tile, x)), length)

    found = dependences(trace(body, size=512 * 300).cores[0].instructions)
    stores, ends = np.arange(300) % 3 == 0, starts + lengths
    conflicts = np.tril((starts[:, None] < ends) & (ends[:, None] > starts) & ~(stores[:, None] & stores), -1)
    assert all(conflicts[later, earlier].all() for later, earlier in enumerate(found))
    # Ordering an instruction after another also orders what follows it on its pipe, and what precedes the other.
    after = np.zeros((300, 300), bool)
    for later, earlier in enumerate(found):
        peers = np.flatnonzero(stores[:later] == stores[later])
        after[later] = after[[*earlier, *peers[-1:]]].any(0)
        for one in earlier:
            after[later, : one + 1] |= stores[: one + 1] == stores[one]
    assert after[conflicts].all()
