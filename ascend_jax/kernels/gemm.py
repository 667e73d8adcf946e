"""GmMatrix products: plain, batched, split along K, and grouped."""

import math
from itertools import product as combinations
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

import ascend_jax as asc
from ascend_jax.arch.sizes import FRACTAL_ROWS, ceil_div, round_up
from ascend_jax.kernels.cube import CUBE_TYPES, TILE_SPACE, Cube, Tile, accumulator_of
from ascend_jax.kernels.host import Array, ReadyKernel, common_dtype, launch, positive, require
from ascend_jax.kernels.panels import MAX_FIELD, GmMatrix
from ascend_jax.kernels.products import Columns, Epilogue, broadcast_batches
from ascend_jax.kernels.streams import global_tensor, my_share
from ascend_jax.kernels.tiling import block_count, spans


class Storage(NamedTuple):
    """How a batch of matrices lies in GM."""

    size: int  # of one matrix, in elements
    pitch: int
    transposed: bool
    fractal: bool

    def matrix(self, address: asc.GlobalAddress, index: int) -> GmMatrix:
        return GmMatrix(global_tensor(address + index * self.size), self.pitch, self.transposed, self.fractal)


def stored(x: jax.Array, transposed: bool) -> tuple[jax.Array, Storage]:
    """Rows too long for the copy's stride field would have to move one by one, so those matrices go as NZ."""
    rows, cols = x.shape[-2:]
    if cols <= MAX_FIELD:
        return x, Storage(rows * cols, cols, transposed, False)
    x = asc.layout.pack(x, "NZ")
    return x, Storage(math.prod(x.shape[-4:]), round_up(rows, FRACTAL_ROWS), transposed, True)


class MatmulPlan(NamedTuple):
    m: int
    n: int
    k: int
    tile: Tile
    a: Storage
    b: Storage
    batches: tuple[tuple[int, ...], ...]  # for each product, its matrix of a and of b
    split: int  # the terms that one core sums
    relu: bool

    def tasks(self) -> list[Any]:
        tiles = spans(self.m, self.tile.m), spans(self.n, self.tile.n), spans(self.k, self.split)
        return list(combinations(range(len(self.batches)), *tiles))


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def matmul_kernel(
    a: asc.GlobalAddress,
    b: asc.GlobalAddress,
    bias: asc.GlobalAddress | None,
    scales: asc.GlobalAddress | None,
    out: asc.GlobalAddress,
    plan: MatmulPlan,
) -> None:
    cube, columns = Cube(asc.TPipe(), a.dtype, plan.tile, bias=bias is not None), Columns(bias, scales, plan.relu)
    if plan.split < plan.k:
        asc.set_atomic_add(out.dtype)
    tasks = plan.tasks()
    for task in my_share(len(tasks)):
        batch, (row, m), (col, n), (first, k) = tasks[task]
        a_index, b_index = plan.batches[batch]
        left, right = plan.a.matrix(a, a_index).at(row, first), plan.b.matrix(b, b_index).at(first, col)
        product = cube.multiply(left, right, m, n, k, columns.bias(col) if first == 0 else None)
        columns.store(cube, product, GmMatrix(global_tensor(out), plan.n), batch * plan.m + row, col)
    if plan.split < plan.k:
        asc.set_atomic_none()


@ReadyKernel
def matmul(
    a: Array,
    b: Array,
    bias: Array | None = None,
    *,
    scale: Array | None = None,
    activation: str | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    out_dtype: Any = None,
    split_k: int = 1,
    tile_m: int = 128,
    tile_n: int = 256,
    tile_k: int | None = None,
    blocks: int | None = None,
) -> jax.Array:
    """`activation((a @ b + bias) * scale)` for `a` [..., M, K] and `b` [..., K, N], whose leading axes broadcast.

    The result is float32, or int32 for int8, unless `out_dtype` narrows it. `scale` [N] dequantises int8 to half.
    `split_k` shares each tile's sum among that many cores, which add their parts atomically.
    """
    dtype = common_dtype(CUBE_TYPES, a=a, b=b)
    require(a.ndim >= 2 and b.ndim >= 2, f"matmul takes matrices, not shapes {a.shape} and {b.shape}")
    m, k = a.shape[:-3:-1] if transpose_a else a.shape[-2:]
    depth, n = b.shape[:-3:-1] if transpose_b else b.shape[-2:]
    require(k == depth, f"cannot multiply shapes {a.shape} and {b.shape}: K is {k} in a, but {depth} in b")
    batch, batches = broadcast_batches(a=a.shape[:-2], b=b.shape[:-2])
    epilogue = Epilogue.of(dtype, n, bias, scale, activation, out_dtype)
    if positive("split_k", split_k) > 1:
        plain = not epilogue.relu and epilogue.dtype is accumulator_of(dtype)
        require(plain, "split_k adds up partial sums in GM, so it takes no ReLU, scale or narrower out_dtype")
    shape = (*batch, m, n)
    if k == 0:  # one term of zero, so that the epilogue still runs
        a, b = jnp.zeros((math.prod(shape[:-1]), 1), a.dtype), jnp.zeros((1, n), b.dtype)
        k, transpose_a, transpose_b = 1, False, False
    if b.ndim == 2 and not transpose_a:  # the whole batch is one tall matrix
        m, batches = math.prod(shape[:-1]), [(0, 0)]
        a = a.reshape(m, k)

    tile = Tile.fit(dtype, (m, n, ceil_div(k, split_k)), tile_m, tile_n, tile_k)
    (a, a_storage), (b, b_storage) = stored(a, transpose_a), stored(b, transpose_b)
    if a_storage.fractal or b_storage.fractal:
        tile = tile.in_squares(dtype)
    split = round_up(ceil_div(k, split_k), tile.k)
    plan = MatmulPlan(m, n, k, tile, a_storage, b_storage, tuple(batches), split, epilogue.relu)
    arrays = a, b, epilogue.bias, epilogue.scales, epilogue.zeros(*shape)
    blocks = block_count(blocks, len(plan.tasks()), asc.current_chip().cube_cores)
    return epilogue.finish(launch(matmul_kernel, blocks, *arrays, plan).out)


matmul.space = {**TILE_SPACE, "split_k": (1, 2, 4, 8)}
