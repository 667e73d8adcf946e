"""The ready matmul's and convolution's time, in microseconds, as smooth functions of their tiles.

They follow the slowest core through the kernel's loops in closed form. They are for ranking: `asc.estimate` decides.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp

from ascend_jax.arch import current_chip
from ascend_jax.arch.sizes import BLOCK_BYTES, FRACTAL_BYTES, FRACTAL_ROWS, ceil_div, round_up
from ascend_jax.dtypes import DataType, as_dtype, float32
from ascend_jax.kernels.conv import WEIGHT_BYTES
from ascend_jax.kernels.cube import MAX_PANEL_TERMS, PANEL_BYTES
from ascend_jax.kernels.panels import square_of
from ascend_jax.kernels.windows import Axis
from ascend_jax.layout import c0_of
from ascend_jax.relaxed.costs import capacity_penalty, lines_touched, pipeline_time, transfer_cycles
from ascend_jax.relaxed.descent import Cost
from ascend_jax.relaxed.soft import Soft
from ascend_jax.timing.costs import gathering_cycles
from ascend_jax.timing.memory import LINE

_RESULT_BYTES = 4


@dataclass
class _Core:
    """One core's share of a product whose result is cut into `bands` of `m` rows, and those into tiles."""

    soft: Soft
    dtype: DataType
    shape: tuple[int, int]  # N and K
    tile: tuple[Any, Any, Any]
    m: Any
    bands: Any

    @cached_property
    def across(self) -> jax.Array:
        return self.soft.parts(self.shape[0], self.tile[1])

    @cached_property
    def cores(self) -> jax.Array:
        return jnp.minimum(self.bands * self.across, current_chip().cube_cores)

    @cached_property
    def tiles(self) -> jax.Array:
        return self.soft.parts(self.bands * self.across, current_chip().cube_cores)

    @cached_property
    def fill(self) -> jax.Array:
        """How much of their width its tiles use: the first is whole, and the others share the ragged edge."""
        return (1 + (self.tiles - 1) * self.shape[0] / self.across / self.tile[1]) / self.tiles

    def depth(self, room: Any) -> jax.Array:
        """The terms of a panel in L1 that has `room` for so many."""
        steps = jnp.maximum(self.soft.floor(jnp.minimum(room, MAX_PANEL_TERMS) / self.tile[2]), 1)
        return jnp.minimum(steps * self.tile[2], self.shape[1])

    def transfer(self, bursts: Any, length: Any, rate: float, pitch: int = LINE) -> jax.Array:
        return transfer_cycles(bursts, length, rate, pitch_bytes=pitch, rivals=self.cores - 1, soft=self.soft)

    def buffers(self, share: Any) -> jax.Array:
        """For a tile that takes `share` of its memory."""
        return 2 - self.soft.step(2 * share - 1)

    def multiplying(self, terms: Any, gathering: float) -> jax.Array:
        """The cycles to take `terms` from L1 through L0 and the cube."""
        chip, soft, size = current_chip(), self.soft, self.dtype.sizeof()
        rates, steps = chip.rates, soft.parts(terms, self.tile[2])
        m, n, k = soft.parts(self.m, FRACTAL_ROWS) * FRACTAL_ROWS, self.tile[1] * self.fill, terms / steps
        loads = k * size * (m / rates.l0a_rate + m * gathering / FRACTAL_BYTES + n / rates.l0b_rate)
        blocks = m * n / FRACTAL_ROWS**2 * k * size / BLOCK_BYTES
        cube = blocks * (rates.float32_block_cycles if self.dtype is float32 else 1) + rates.mmad_cycles
        waits = rates.l0_latency + rates.mmad_latency + 2 * rates.flag_latency
        share = self.tile[2] * size * jnp.maximum(self.tile[0] / chip.l0a_bytes, self.tile[1] / chip.l0b_bytes)
        return steps * soft.max(loads, cube, (loads + cube + waits) / self.buffers(share))

    def microseconds(self, first_load: Any, loads: Any, depth: Any, gathering: float = 0) -> jax.Array:
        """`loads` is the time of all its loads from GM, and `first_load` that of those before its first mmad."""
        chip, soft, (columns, terms), (tile_m, tile_n, tile_k) = current_chip(), self.soft, self.shape, self.tile
        rates, size = chip.rates, self.dtype.sizeof()
        last = jnp.maximum(terms - (soft.parts(terms, depth) - 1) * depth, 1)
        store = self.transfer(self.m, tile_n * _RESULT_BYTES, rates.fixpipe_rate, columns * _RESULT_BYTES) * self.fill
        result_bytes = tile_m * tile_n * _RESULT_BYTES
        stages = self.multiplying(terms, gathering), store + rates.fixpipe_latency
        working = pipeline_time(stages, self.tiles, self.buffers(result_bytes / chip.l0c_bytes), soft=soft)
        starved = loads + self.multiplying(last, gathering) + stages[1]
        # A buffer is filled and drained in turn. With two panels a tile, the same buffer always gets the longer.
        turns = jnp.minimum(soft.parts(terms, depth) / 2, jnp.maximum(terms / depth / 2, 1)) * self.tiles
        turn = loads / self.tiles * depth / terms + rates.load_latency + self.multiplying(depth, gathering)
        cycles = (
            soft.max(first_load + working, starved, turns * turn + stages[1]) + rates.load_latency + rates.miss_latency
        )
        for nbytes, room in (
            (tile_m * tile_k * size, chip.l0a_bytes),
            (tile_n * tile_k * size, chip.l0b_bytes),
            (result_bytes, chip.l0c_bytes),
        ):
            cycles *= capacity_penalty(nbytes, room, soft=soft)
        return rates.launch_us + rates.launch_us_per_core * (self.cores - 1) + cycles / chip.clock_mhz


def _of_any_tile(fitted_cost: Callable[[Soft, Any], jax.Array], dtype: DataType, size: tuple[int, int, int]) -> Cost:
    """The kernel cuts a tile down to the product's `size`. While soft, a slope leads off that plateau."""

    def cost(soft: Soft, tile_m: Any, tile_n: Any, tile_k: Any) -> jax.Array:
        wanted = jnp.array([tile_m, tile_n, tile_k], float)
        tile = jnp.minimum(wanted, jnp.array([round_up(extent, square_of(dtype)) for extent in size], float))
        return fitted_cost(soft, tuple(tile)) * (wanted / tile).prod() ** soft.softness

    return cost


def matmul_time(a: Any, b: Any) -> Cost:
    """`cost(soft, tile_m, tile_n, tile_k)` of `asc.kernels.matmul(a, b)`. Takes matrices or `ShapeDtypeStruct`s."""
    if len(a.shape) != 2 or len(b.shape) != 2 or a.shape[1] != b.shape[0] or not all(a.shape + b.shape):
        raise ValueError(f"matmul_time takes shapes [M, K] and [K, N] with elements, not {a.shape} and {b.shape}")
    dtype, (m, k), n = as_dtype(a.dtype), a.shape, b.shape[1]
    size = dtype.sizeof()

    def cost(soft: Soft, tile: Any) -> jax.Array:
        rates = current_chip().rates
        core = _Core(soft, dtype, (n, k), tile, jnp.minimum(tile[0], m), soft.parts(m, tile[0]))
        depth = core.depth(PANEL_BYTES / size / (tile[0] + tile[1]))
        left = core.transfer(core.m, depth * size, rates.nd2nz_rate, k * size)
        right = core.transfer(depth, tile[1] * size, rates.nd2nz_rate, n * size)
        # In the first round some cores fetch A while others fetch B, and all wait. Later, they share the fetching.
        lines = soft.max(core.m * depth * size / LINE, depth * lines_touched(tile[1] * size, n * size, soft=soft))
        left_over = jnp.maximum((m + n) * k * size / LINE / core.cores - lines * k / depth, 0)
        misses = (lines * k / depth + left_over) * rates.nd2nz_miss_cycles
        first = left + right + lines * rates.nd2nz_miss_cycles
        return core.microseconds(first, (left + right * core.fill) * k / depth * core.tiles + misses, depth)

    return _of_any_tile(cost, dtype, (m, n, k))


def conv2d_time(x: Any, w: Any, stride: int = 1, padding: int = 0, dilation: int = 1) -> Cost:
    """The same for `asc.kernels.conv2d`, where L1 holds all the channels of a tile's pixels."""
    if len(x.shape) != 4 or len(w.shape) != 4 or x.shape[1] != w.shape[1] or not all(x.shape + w.shape):
        raise ValueError(f"conv2d_time takes shapes NCHW and OCHW with elements, not {x.shape} and {w.shape}")
    height, width = (Axis(*sizes, stride, dilation, padding, padding) for sizes in zip(x.shape[2:], w.shape[2:]))
    dtype, filters, c0 = as_dtype(x.dtype), w.shape[0], c0_of(as_dtype(x.dtype))
    channel_blocks = ceil_div(x.shape[1], c0)
    terms = channel_blocks * c0 * height.taps * width.taps
    if not (height.outputs and width.outputs):
        raise ValueError(f"a filter of shape {w.shape} does not fit in padded images of shape {x.shape}")

    def cost(soft: Soft, tile: Any) -> jax.Array:
        rates = current_chip().rates
        rows = jnp.clip(soft.floor(tile[0] / width.outputs), 1, height.outputs)
        bands = x.shape[0] * soft.parts(height.outputs, rows) * soft.parts(width.outputs, tile[0])
        core = _Core(soft, dtype, (filters, terms), tile, jnp.minimum(rows * width.outputs, tile[0]), bands)
        depth = core.depth(WEIGHT_BYTES / dtype.sizeof() / tile[1])
        pixels = ((rows - 1) * stride + height.extent(1, height.taps)) * width.size
        window, weights = (
            core.transfer(bursts, blocks * BLOCK_BYTES, rates.l1_load_rate)
            for bursts, blocks in ((channel_blocks, pixels), (depth / c0, tile[1]))
        )
        missing = BLOCK_BYTES / LINE * rates.l1_miss_cycles  # for each block that comes from HBM
        window += channel_blocks * pixels * missing
        cold = depth / c0 * tile[1] * missing
        loads = window * soft.parts(core.tiles, core.across) + (weights * core.fill * core.tiles + cold) * terms / depth
        return core.microseconds(window + weights + cold, loads, depth, gathering_cycles(stride, width.outputs))

    return _of_any_tile(cost, dtype, (height.outputs * width.outputs, filters, terms))
