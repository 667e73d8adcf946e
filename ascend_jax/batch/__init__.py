"""Kernels over many inputs: in chunks, over devices and hosts, and against a reference."""

from ascend_jax.batch.differential import differential_test
from ascend_jax.batch.report import DifferentialReport
from ascend_jax.batch.running import run_batch

__all__ = ["DifferentialReport", "differential_test", "run_batch"]
