"""Options of `@asc.jit`. A launch may also take them as keywords."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from ascend_jax.isa.program import Program
from ascend_jax.lang.tracing import KernelType

forced: dict[str, Any] = {}  # options that `ascend-jax python` gives every launch, whatever the script says


@dataclass(frozen=True)
class Options:
    check: Literal["error", "warn", "off"] = "error"
    auto_sync: bool = True
    kernel_type: KernelType | None = None  # None: worked out from what the kernel does
    matmul_cube_only: bool = False
    insert_sync: bool | None = None
    max_instructions: int = 4_000_000
    # Sees each program that passes its checks, and returns what to call at each launch of it.
    observer: Callable[[Program], Callable[[], None]] | None = None
    # pyasc's options for its own compiler, which change nothing here.
    always_compile: bool = False
    auto_sync_log: str = ""
    bisheng_options: Any = None
    capture_exceptions: bool = True
    debug: bool = False
    ir_multithreading: bool = True
    opt_level: int = 3
    print_ir_before_all: bool = False
    run_passes: bool = True
    strip_loc: bool = False
    verify_sync: bool = False

    def __post_init__(self) -> None:
        if self.check not in ("error", "warn", "off"):
            raise ValueError(f"check must be 'error', 'warn' or 'off', not {self.check!r}")
        if not isinstance(self.kernel_type, KernelType | None):
            raise TypeError(f"kernel_type must be an asc.KernelType, not {self.kernel_type!r}")
