"""The chips that can be targeted."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax

from ascend_jax.arch.rates import A2_RATES, A5_RATES, Rates

KIB = 1024


@dataclass(frozen=True, eq=False)
class Chip:
    """One chip. Copy it with `dataclasses.replace` for a what-if, and pass the copy to `target`."""

    name: str
    arch: str  # the instruction set: "a2" or "a5"
    cube_cores: int
    vector_cores: int
    clock_mhz: float
    l2_bytes: int
    ub_bytes: int = 192 * KIB
    l1_bytes: int = 512 * KIB
    l0a_bytes: int = 64 * KIB
    l0b_bytes: int = 64 * KIB
    l0c_bytes: int = 128 * KIB
    bias_bytes: int = 1 * KIB
    fixpipe_bytes: int = 7 * KIB
    rates: Rates = A2_RATES

    def with_rates(self, **changes: Any) -> "Chip":
        """A copy for a what-if: `chip.with_rates(hbm_gb_per_s=3000)`."""
        return replace(self, rates=replace(self.rates, **changes))

    @cached_property
    def buffer_bytes(self) -> tuple[int, ...]:
        """The on-chip sizes, indexed by `Buffer`."""
        cube = (self.l0a_bytes, self.l0b_bytes, self.l0c_bytes, self.bias_bytes, self.fixpipe_bytes)
        return (self.ub_bytes, self.l1_bytes, *cube)


_B1 = Chip("910B1", "a2", cube_cores=24, vector_cores=48, clock_mhz=1850, l2_bytes=192 * KIB**2)
_B3 = replace(_B1, name="910B3", cube_cores=20, vector_cores=40, clock_mhz=1800)
_950 = Chip(
    "950",
    "a5",
    cube_cores=32,
    vector_cores=64,
    clock_mhz=1650,
    l2_bytes=128 * KIB**2,
    ub_bytes=248 * KIB,
    l0c_bytes=256 * KIB,
    bias_bytes=4 * KIB,
    fixpipe_bytes=16 * KIB,
    rates=A5_RATES,
)
_B4 = replace(_B3, name="910B4", clock_mhz=1500, l2_bytes=96 * KIB**2)

CHIPS = {
    "a2": _B1,
    "a3": replace(_B1, name="A3"),
    "a5": _950,
    "910B1": _B1,
    "910B2": replace(_B1, name="910B2", clock_mhz=1800),
    "910B3": _B3,
    "910B4": _B4.with_rates(hbm_gb_per_s=A2_RATES.hbm_gb_per_s / 2),
    "950": _950,
}

# Part of the key of JAX's caches, so that a user's own `jax.jit` traces again for another chip.
_current = jax.make_user_context(_B1)


def current_chip() -> Chip:
    return _current.value


def get_chip(chip: str | Chip) -> Chip:
    if isinstance(chip, Chip):
        return chip
    for name, known in CHIPS.items():
        if name.lower() == str(chip).lower().removeprefix("ascend"):
            return known
    raise ValueError(f"unknown target {chip!r}; choose from {', '.join(CHIPS)}")


@contextmanager
def target(chip: str | Chip) -> Iterator[Chip]:
    """Kernels traced inside the block are for this chip: `with asc.target("a5"): ...`."""
    with _current(get_chip(chip)):
        yield _current.value
