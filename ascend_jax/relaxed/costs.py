"""Costs with gradients in sizes and strides. Every constant is the current chip's, or the timing model's."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ascend_jax.arch import current_chip
from ascend_jax.layout import Layout, offsets
from ascend_jax.relaxed.soft import EXACT, Soft
from ascend_jax.timing.memory import LINE
from ascend_jax.timing.vector import GROUPS

_PENALTY = 4  # for the square of an overflow: a corner there would stop descent from sliding along the limit


def bank_conflicts(blocks: Layout, *, write: bool = False, soft: Soft = EXACT) -> jax.Array:
    """The cycles that one repeat needs to read or write the distinct 32-byte blocks of UB at these offsets.

    `make_layout((8,), (stride,))` is an operand of a vector instruction. The result is 1 if there is no conflict.
    """
    ports = GROUPS // 2 if write and current_chip().arch == "a5" else GROUPS  # there, two banks share a write port
    places = jnp.ravel(offsets(blocks))
    turns = 2 * jnp.pi * ((places[:, None] - places) % ports) / ports
    # Fejér's kernel: 1 where two blocks share a port, and 0 at every other whole distance.
    harmonics = jnp.arange(1 - ports, ports)
    shared = ((ports - abs(harmonics)) * jnp.cos(turns[..., None] * harmonics)).sum(-1) / ports**2
    return soft.max(*shared.sum(1))


def lines_touched(burst_bytes: Any, pitch_bytes: int = LINE, *, soft: Soft = EXACT) -> jax.Array:
    """The mean number of L2 lines under a burst, when rows of this pitch are cut into bursts: in the worst column."""
    grain = math.gcd(pitch_bytes, LINE)  # a row may start at any multiple of this
    ratio = jnp.maximum(burst_bytes / grain, grain / burst_bytes)
    grains = soft.parts(burst_bytes, grain) + soft.step(2 * jnp.abs(ratio - jnp.round(ratio)))
    return 1 + (grains - 1) * grain / LINE


def transfer_cycles(
    bursts: Any, burst_bytes: Any, rate: float, *, pitch_bytes: int = LINE, rivals: Any = 0, soft: Soft = EXACT
) -> jax.Array:
    """How long a transfer to or from L2 holds its pipe, at a `rate` from `chip.rates`, with `rivals` others going."""
    rates = current_chip().rates
    nbytes, requests = bursts * burst_bytes, bursts * lines_touched(burst_bytes, pitch_bytes, soft=soft)
    contest = soft.max(nbytes, requests * rates.l2_request_bytes) / LINE * rivals * rates.l2_line_cycles
    return soft.max(rates.transfer_cycles, soft.max(nbytes / rate, requests * rates.request_cycles) + contest)


def burst_efficiency(burst_bytes: Any, rate: float, *, pitch_bytes: int = LINE, soft: Soft = EXACT) -> jax.Array:
    """The share of `rate` that a long transfer reaches in bursts of this length."""
    return LINE * burst_bytes / rate / transfer_cycles(LINE, burst_bytes, rate, pitch_bytes=pitch_bytes, soft=soft)


def padding_waste(extent: Any, tile: Any, *, soft: Soft = EXACT) -> jax.Array:
    """The share of padding in the whole tiles that cover `extent`. A row's pitch is a tile that covers it alone."""
    return 1 - extent / (soft.parts(extent, tile) * tile)


def capacity_penalty(nbytes: Any, room: int, *, soft: Soft = EXACT) -> jax.Array:
    """A factor for a cost: 1 if `nbytes` fit in `room`, and beyond it a slope that sharpens into infinity."""
    excess = jnp.maximum(nbytes / room - 1, 0)
    sloped = 1 + _PENALTY * excess**2 / jnp.where(soft.softness > 0, soft.softness, 1)
    return jnp.where((nbytes > room) & (soft.softness == 0), jnp.inf, sloped)


def pipeline_time(stages: Sequence[Any], items: Any, buffers: Any = 2, *, soft: Soft = EXACT) -> jax.Array:
    """The time for `items` to pass through `stages` on different pipes, with up to `buffers` of them in flight."""
    whole = sum(stages)
    return whole + (items - 1) * soft.max(*stages, whole / buffers)
