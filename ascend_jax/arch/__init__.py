"""Chips as frozen data."""

from ascend_jax.arch.chips import CHIPS, Chip, current_chip, get_chip, target
from ascend_jax.arch.parts import ON_CHIP, Buffer, Pipe, TPosition, Unit

__all__ = ["CHIPS", "ON_CHIP", "Buffer", "Chip", "Pipe", "TPosition", "Unit", "current_chip", "get_chip", "target"]
