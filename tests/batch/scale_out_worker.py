"""Runs a batch on all devices and on one, and holds both to NumPy. Arguments: [coordinator, processes, this one]."""

import sys

import jax
import jax.numpy as jnp
import numpy as np

import ascend_jax as asc

if sys.argv[1:]:
    address, processes, index = sys.argv[1], *map(int, sys.argv[2:])
    jax.distributed.initialize(address, processes, index, coordinator_bind_address=address, initialization_timeout=60)


def layer(ids, table, weights, bits):
    return asc.kernels.matmul(asc.kernels.embedding(table, ids), weights), bits


rng = np.random.default_rng(0)
ids, (table, weights) = rng.integers(0, 16, (13, 4), np.int32), rng.integers(-8, 8, (2, 16, 16)).astype(np.float16)
bits = np.arange(0x7F70, 0x7F70 + 13 * 4, dtype=np.uint16).reshape(13, 4)  # NaNs with payloads among them
for mesh in (jax.make_mesh((2, 2), ("x", "y")), None):
    arguments = ids, table, weights, bits.view(jnp.bfloat16)
    products, moved = asc.run_batch(layer, *arguments, in_axes=(0, None, None, 0), chunk=8, mesh=mesh)
    np.testing.assert_array_equal(products, table[ids].astype(np.float32) @ weights)
    np.testing.assert_array_equal(moved.view(np.uint16), bits)

seen = []
asc.run_batch(lambda x: jax.debug.callback(seen.append, x) or x, np.arange(8, dtype=np.int32), mesh=jax.devices())
jax.effects_barrier()
print("this process ran", *sorted(map(int, seen)))
