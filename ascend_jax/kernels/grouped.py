"""A matrix product for each group of rows, as the experts of a mixture need. The kernel reads the sizes itself."""

from typing import Any, NamedTuple

import jax
import numpy as np

import ascend_jax as asc
from ascend_jax.arch.sizes import ceil_div
from ascend_jax.kernels.cube import CUBE_TYPES, TILE_SPACE, Cube, Tile
from ascend_jax.kernels.gemm import Storage, stored
from ascend_jax.kernels.host import Array, ReadyKernel, common_dtype, launch, require
from ascend_jax.kernels.panels import GmMatrix
from ascend_jax.kernels.products import Epilogue
from ascend_jax.kernels.streams import global_tensor, my_share
from ascend_jax.kernels.tiling import block_count, spans


class GroupedPlan(NamedTuple):
    groups: int
    n: int
    k: int
    tile: Tile
    a: Storage
    b: Storage
    relu: bool


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def grouped_matmul_kernel(
    a: asc.GlobalAddress, b: asc.GlobalAddress, sizes: asc.GlobalAddress, out: asc.GlobalAddress, plan: GroupedPlan
) -> None:
    cube, tasks, first = Cube(asc.TPipe(), a.dtype, plan.tile), [], 0
    for group in range(plan.groups):
        size = int(global_tensor(sizes).get_value(group))
        for row, m in spans(size, plan.tile.m):
            tasks += [(group, first + row, m, col, n) for col, n in spans(plan.n, plan.tile.n)]
        first += size
    for task in my_share(len(tasks)):
        group, row, m, col, n = tasks[task]
        product = cube.multiply(plan.a.matrix(a, 0).at(row, 0), plan.b.matrix(b, group).at(0, col), m, n, plan.k)
        cube.store(product, GmMatrix(global_tensor(out), plan.n).at(row, col), plan.relu)


@ReadyKernel
def grouped_matmul(
    a: Array,
    b: Array,
    group_sizes: Any,
    *,
    activation: str | None = None,
    transpose_b: bool = False,
    out_dtype: Any = None,
    tile_m: int = 128,
    tile_n: int = 256,
    tile_k: int | None = None,
    blocks: int | None = None,
) -> jax.Array:
    """Multiplies the next `group_sizes[g]` rows of `a` [M, K] by `b[g]` [K, N], as `lax.ragged_dot` does.

    Rows after the last group give zeros. The sizes steer the kernel's loops, so they cannot be traced values.
    """
    dtype = common_dtype(CUBE_TYPES, a=a, b=b)
    require(a.ndim == 2 and b.ndim == 3, f"a must be [M, K] and b [G, K, N], not shapes {a.shape} and {b.shape}")
    (m, k), (depth, n) = a.shape, b.shape[:0:-1] if transpose_b else b.shape[1:]
    require(k == depth, f"cannot multiply shapes {a.shape} and {b.shape}: K is {k} in a, but {depth} in b")
    counts = isinstance(group_sizes, tuple) and all(isinstance(size, int) and size >= 0 for size in group_sizes)
    require(counts and len(group_sizes) == len(b), f"group_sizes must be {len(b)} integers of 0 or more")
    require(sum(group_sizes) <= m, f"the groups have {sum(group_sizes)} rows in all, but a has {m}")
    epilogue = Epilogue.of(dtype, n, None, None, activation, out_dtype)
    if k == 0:
        return epilogue.zeros(m, n)

    tile = Tile.fit(dtype, (m, n, k), tile_m, tile_n, tile_k)
    (a, a_storage), (b, b_storage) = stored(a, False), stored(b, transpose_b)
    if b_storage.fractal:
        tile = tile.in_squares(dtype)
    plan = GroupedPlan(len(group_sizes), n, k, tile, a_storage, b_storage, epilogue.relu)
    tiles = sum(ceil_div(size, tile.m) for size in group_sizes) * ceil_div(n, tile.n)
    arrays = a, b, np.array(group_sizes, np.int32), epilogue.zeros(m, n)
    blocks = block_count(blocks, tiles, asc.current_chip().cube_cores)
    return epilogue.finish(launch(grouped_matmul_kernel, blocks, *arrays, plan).out)


grouped_matmul.space = TILE_SPACE
