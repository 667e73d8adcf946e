"""Small kernels of the kind that users write, and the comparison of gradients that all these tests make."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from shorthand import fence, gm

import ascend_jax as asc

LANES = 256
# Compiling is all the cost. With excess precision, a GPU would round some gradients through a cast and not others.
quick_jit = partial(
    jax.jit, compiler_options={"xla_backend_optimization_level": 0, "xla_allow_excess_precision": False}
)


class Ub:
    """Hands out tensors of UB."""

    def __init__(self):
        self.allocator = asc.LocalMemAllocator()

    def new(self, dtype=asc.float32, size=LANES):
        return self.allocator.alloc(asc.TPosition.VECCALC, dtype, size)

    def load(self, address, size=LANES):
        tensor = self.new(address.dtype, size)
        asc.data_copy(tensor, gm(address), size)
        fence("MTE2_V")
        return tensor

    def cast(self, tensor, dtype, mode="NONE"):
        result = self.new(dtype)
        asc.cast(result, tensor, getattr(asc.RoundMode, f"CAST_{mode}"), count=LANES)
        return result

    def store(self, address, tensor, size=LANES):
        fence("V_MTE3")
        asc.data_copy(gm(address), tensor, size)


@asc.jit
def scaled_product(x: asc.GlobalAddress, y: asc.GlobalAddress, z: asc.GlobalAddress, alpha: float, count: int):
    """z = alpha * x * y + y, through double-buffered queues."""
    tile, pipe = 32, asc.TPipe()
    queues = [asc.TQue(position, 2) for position in (asc.TPosition.VECIN, asc.TPosition.VECIN, asc.TPosition.VECOUT)]
    for queue in queues:
        pipe.init_buffer(queue, 2, tile * x.dtype.sizeof())
    share = count // asc.get_block_num()
    for start in range(asc.get_block_idx() * share, (asc.get_block_idx() + 1) * share, tile):
        for queue, source in zip(queues, (x, y)):
            tensor = queue.alloc_tensor(x.dtype)
            asc.data_copy(tensor, gm(source + start), tile)
            queue.enque(tensor)
        a, b, c = queues[0].deque(x.dtype), queues[1].deque(x.dtype), queues[2].alloc_tensor(x.dtype)
        asc.muls(c, a, alpha, count=tile)
        asc.mul(c, c, b, count=tile)
        asc.add(c, c, b, count=tile)
        queues[2].enque(c)
        queues[0].free_tensor(a)
        queues[1].free_tensor(b)
        c = queues[2].deque(x.dtype)
        asc.data_copy(gm(z + start), c, tile)
        queues[2].free_tensor(c)


def normal(seed, *shape, dtype=np.float32):
    return jnp.asarray(np.random.default_rng(seed).standard_normal(shape).astype(dtype))


def pulled_back(function, *arguments):
    """The result, and the gradient of a fixed random weighting of it in each argument."""

    def both(*arguments):
        result, pull = jax.vjp(function, *arguments)
        return result, pull(normal(99, *result.shape).astype(result.dtype))

    return jax.tree.map(lambda x: np.asarray(x, np.float32), quick_jit(both)(*arguments))


def assert_close(found, wanted, tolerance=1e-5):
    """To `tolerance` times each array's largest magnitude, which must not be zero."""
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        a, b = np.asarray(a, np.float32), np.asarray(b, np.float32)
        assert np.abs(b).max() > 0
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(b).max(), equal_nan=False)


def assert_same_gradients(emulated, plain, *arguments, tolerance=1e-5):
    assert_close(pulled_back(emulated, *arguments), pulled_back(plain, *arguments), tolerance)
