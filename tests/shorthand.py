"""Two things that nearly every test kernel does."""

import ascend_jax as asc
from ascend_jax.kernels.streams import global_tensor as gm

__all__ = ["fence", "gm"]


def fence(*events):
    """A set and its wait for each `HardEvent`, or name of one."""
    for event in events:
        event = asc.HardEvent[event] if isinstance(event, str) else event
        asc.set_flag(event, 0)
        asc.wait_flag(event, 0)
