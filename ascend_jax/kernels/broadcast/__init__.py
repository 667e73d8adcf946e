"""Broadcast: the structs and the planner of the vendor's ATVC library, and a kernel that they drive."""

from ascend_jax.kernels.broadcast.kernel import broadcast_kernel, broadcast_to
from ascend_jax.kernels.broadcast.planner import BroadcastPlan, plan_broadcast
from ascend_jax.kernels.broadcast.structs import (
    AB_PATTERN,
    BROADCAST_POLICY0,
    BROADCAST_POLICY1,
    BroadcastOpTilingData,
    BroadcastParam,
    BroadcastPolicy,
)

__all__ = [
    "AB_PATTERN",
    "BROADCAST_POLICY0",
    "BROADCAST_POLICY1",
    "BroadcastOpTilingData",
    "BroadcastParam",
    "BroadcastPlan",
    "BroadcastPolicy",
    "broadcast_kernel",
    "broadcast_to",
    "plan_broadcast",
]
