"""Looks inside a traced kernel: its state at any line, its memory, and what made an output."""

from ascend_jax.debug.debugger import Debugger
from ascend_jax.debug.explain import Explanation, explain
from ascend_jax.debug.memory import MemoryMap, memory_map
from ascend_jax.debug.tensors import show

__all__ = ["Debugger", "Explanation", "MemoryMap", "explain", "memory_map", "show"]
