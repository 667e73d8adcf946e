"""A stable merge of sorted lists as a bitonic network, whose stages vectorise where XLA's sort does not."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Records = tuple[Array, Array]  # keys, and the positions that break their ties


def _stage(_: Array, records: Records) -> Records:
    """Orders each lane of the first half with its partner in the second, and zips them: so all stages are alike."""
    (a, b), (i, j) = (jnp.split(x, 2, -1) for x in records)
    stays = (a < b) | (a == b) & (i < j)
    keys, positions = (
        jnp.stack([jnp.where(stays, x, y), jnp.where(stays, y, x)], -1).reshape(records[0].shape)
        for x, y in ((a, b), (i, j))
    )
    return keys, positions


def _padded(lists: Sequence[Array], ways: int, width: int) -> Array:
    """[..., list, lane]. What is added sorts last."""
    last = np.iinfo(lists[0].dtype).max
    lists = [*lists, *[lists[0][..., :0]] * (ways - len(lists))]
    edges = [(0, 0)] * (lists[0].ndim - 1)
    return jnp.stack([jnp.pad(x, [*edges, (0, width - x.shape[-1])], constant_values=last) for x in lists], -2)


def merged_order(lists: Sequence[Array]) -> Array:
    """The stable argsort of ascending integer lists laid end to end, along the last axis."""
    lengths, batch = [x.shape[-1] for x in lists], lists[0].shape[:-1]
    ways, width = (1 << (size - 1).bit_length() for size in (len(lists), max(lengths)))
    keys = _padded(lists, ways, width)
    positions = jnp.split(jnp.arange(sum(lengths), dtype=jnp.int32), np.cumsum(lengths[:-1], dtype=int))
    records = keys, jnp.broadcast_to(_padded(positions, ways, width), keys.shape)
    for _ in range(ways.bit_length() - 1):
        pairs = [x.reshape(-1, 2, width) for x in records]
        keys, order = (jnp.concatenate([x[:, 0], x[:, 1, ::-1]], -1) for x in pairs)
        width *= 2
        records = lax.fori_loop(0, width.bit_length() - 1, _stage, (keys, order))
    return records[1].reshape(*batch, -1)[..., : sum(lengths)]
