"""Predicts a program's time on silicon."""

from ascend_jax.timing.paths import LineTime
from ascend_jax.timing.timeline import Roofline, Timeline, estimate

__all__ = ["LineTime", "Roofline", "Timeline", "estimate"]
