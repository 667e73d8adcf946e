"""Smooth costs of layouts and tilings, and gradient descent on them. docs/gradients.md shows the method."""

from ascend_jax.relaxed.costs import (
    bank_conflicts,
    burst_efficiency,
    capacity_penalty,
    lines_touched,
    padding_waste,
    pipeline_time,
    transfer_cycles,
)
from ascend_jax.relaxed.descent import Descent, descend
from ascend_jax.relaxed.products import conv2d_time, matmul_time
from ascend_jax.relaxed.soft import EXACT, Soft

__all__ = [
    "EXACT",
    "Descent",
    "Soft",
    "bank_conflicts",
    "burst_efficiency",
    "capacity_penalty",
    "conv2d_time",
    "descend",
    "lines_touched",
    "matmul_time",
    "padding_waste",
    "pipeline_time",
    "transfer_cycles",
]
