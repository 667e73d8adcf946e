"""Run-time values in control registers."""

from ascend_jax.errors import fault
from ascend_jax.lang.recorder import recorder
from ascend_jax.lang.scalar import Scalar


class Held:
    """A value that the kernel has read and put in a register. It stays data, and lasts only as long as that kernel."""

    __slots__ = ("_core", "_scalar")

    def __init__(self, scalar: Scalar) -> None:
        self._scalar, self._core = scalar, recorder().core

    def scalar(self) -> Scalar:
        if self._core is not recorder().core:
            raise fault(
                "state", "a register holds a value that an earlier asc.execute read with get_value: set it again"
            )
        return self._scalar
