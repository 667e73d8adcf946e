"""Runs programs that were written for pyasc. Nothing here takes effect until `pyasc()` is entered."""

from ascend_jax.compat.alias import pyasc as pyasc
from ascend_jax.compat.lint import refusals as refusals
