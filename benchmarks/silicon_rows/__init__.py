"""Rebuilds a published measurement as a kernel, from its fields alone."""

import ascend_jax as asc

from .convolution import convolution
from .elementwise import bank_loop, elementwise, relayout
from .loads import loads
from .matmul import matmul
from .rows import Rebuilt, Row, chip_of
from .topk import topk

__all__ = ["Rebuilt", "Row", "measured_microseconds", "rebuild"]

# The first of these fields that a row's kernel has tells its kind. With none, it is element-wise.
_BUILDERS = {
    "x_shape_nc1hwc0": convolution,
    "base_m_n_k": matmul,
    "l1_tile_m_n_k": matmul,
    "src0": bank_loop,
    "dst_block_stride": relayout,
    "rows_per_step": topk,
    "pattern": loads,
}


def rebuild(row: Row) -> Rebuilt:
    builder = next((builder for field, builder in _BUILDERS.items() if field in row["kernel"]), elementwise)
    with asc.target(chip_of(row)):
        return builder(row["kernel"], row.get("cores_used") or {})


def measured_microseconds(row: Row) -> float | None:
    measured = row.get("measured") or {}
    return measured.get("task_us", measured.get("loop_us"))
