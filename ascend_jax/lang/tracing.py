"""Runs a kernel's Python once for each core, and collects the `Program`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from enum import Enum
from typing import Any, Protocol

from ascend_jax.arch import Buffer, Unit
from ascend_jax.collector import collector_paused
from ascend_jax.dtypes import uint8
from ascend_jax.errors import Finding, KernelError, Kind, Location, Severity, Site, fault, user_site
from ascend_jax.flow.oracle import Blocked, Oracle
from ascend_jax.isa.op import Op
from ascend_jax.isa.program import Array, Core, Program, Region
from ascend_jax.lang.recorder import Addressed, Recorder, Slot, active, tensor_type
from ascend_jax.lang.tensor import GlobalAddress

MAX_BLOCKS = 65535
_MOST_WORKSPACE = 2**31 - 1
_WORKSPACE_ALIGNMENT = 512
# Set by the tuner, which screens candidates on one block.
first_block_only = ContextVar("first_block_only", default=False)


class KernelType(Enum):
    AIV_ONLY = 0
    AIC_ONLY = 1
    MIX_AIV_HARD_SYNC = 2
    MIX_AIC_HARD_SYNC = 3
    MIX_AIV_1_0 = 4
    MIX_AIC_1_0 = 5
    MIX_AIC_1_1 = 6
    MIX_AIC_1_2 = 7

    @property
    def cores(self) -> tuple[int, int]:
        """Cube and vector cores in a block."""
        return ((0, 1), (1, 0), (0, 1), (1, 0), (0, 1), (1, 0), (1, 1), (1, 2))[self.value]


class _Retrace(BaseException):  # not an Exception, so that a kernel's own handlers let it through
    def __init__(self, kernel_type: KernelType, guessed: bool = True) -> None:
        self.kernel_type, self.guessed = kernel_type, guessed


class Serving(BaseException):
    """Ends a core's own Python: from here on a `Server` gives it its work."""


class Server(Protocol):
    def serve(self) -> bool:
        """Records the work that has been asked for so far, and says whether there was any."""

    def close(self) -> None: ...


class Trace:
    """What the cores of one launch share while they are traced."""

    def __init__(
        self, program: Program, arrays: Sequence[Any], kernel_type: KernelType, guessed: bool, limit: int
    ) -> None:
        self.program, self.blocks, self.kernel_type, self.guessed = program, program.blocks, kernel_type, guessed
        cubes, self.vectors_per_block = kernel_type.cores
        self.mixed = bool(cubes and self.vectors_per_block)
        self.immediates: dict[Any, Slot] = {}
        # By instruction, its place in `program.offset_ranges`, which a core that is traced again takes again.
        self.offset_entries: dict[tuple[Core, int], int] = {}
        self.oracle = Oracle(program, arrays)
        self.limit = self.room = limit
        self._findings: dict[Any, tuple[Finding, int]] = {}
        self.site: Site | None = None  # while library code runs, the user's line that called it
        self.servers: dict[int, Server] = {}  # by block
        self.has_automatic_tensors = False
        self._workspaces: dict[Any, GlobalAddress] = {}
        self._workspace_bytes = 0
        program.arrays += (Array("workspace of asc.adv", uint8, (_MOST_WORKSPACE,), internal=True),)

    def address(self, index: int) -> GlobalAddress:
        array, space = self.program.arrays[index], Buffer.GM + index
        region = Region.plain(array.name, space, 0, array.nbytes)
        return GlobalAddress.at(tensor_type(Buffer.GM, array.dtype), (space, 0, region))

    def workspace(self, key: Any, nbytes: int) -> GlobalAddress:
        """GM for the library's own use. A core that is traced again gets the same bytes for the same key."""
        if key not in self._workspaces:
            self._workspaces[key] = self.address(len(self.program.arrays) - 1) + self._workspace_bytes
            self._workspace_bytes += nbytes + -nbytes % _WORKSPACE_ALIGNMENT
        return self._workspaces[key]

    def needs_both_units(self) -> None:
        if self.guessed and not self.mixed:
            raise _Retrace(KernelType.MIX_AIC_1_2)

    def runs_on(self, recorder: Recorder, op: Op) -> bool:
        """Whether a core runs an op that is for the other kind. In a mixed launch it skips it, as Ascend C does."""
        if recorder.unit is None or self.mixed:
            return recorder.unit is None
        if self.guessed:
            raise _Retrace(KernelType.AIC_ONLY if recorder.unit == Unit.VECTOR else KernelType.MIX_AIC_1_2)
        raise fault("unsupported", f"{op.name} does not run on a {recorder.unit.name.lower()} core")

    def resolve(self, recorder: Recorder, scalar: Addressed) -> Any:
        while True:
            try:
                return self.oracle.value(recorder.core, scalar.place, scalar.type.dtype)
            except Blocked:
                if not sum(server.serve() for server in self.servers.values()):
                    raise

    def report(self, kind: Kind, severity: Severity, message: str, other: Site | None = None, at: Any = None) -> None:
        """Notes a finding that tracing can go on from, once for each place."""
        sites = [at or self.site or user_site(), *([other] if other else [])]
        key = kind, severity, *((id(code), offset) for code, offset in sites)
        if key not in self._findings:
            self._findings[key] = Finding(kind, severity, message, tuple(map(Location.of, sites))), 0
        finding, count = self._findings[key]
        self._findings[key] = finding, count + 1

    def too_long(self) -> KernelError:
        return fault(
            "capacity",
            f"the kernel has passed the limit of {self.limit:,} instructions. If this loop does end, "
            "use larger tiles or raise the limit with @asc.jit(max_instructions=...)",
        )

    def run(self, body: Callable[[Trace], None], core: Core, unit: Unit | None) -> None:
        current = Recorder(self, core, unit)
        token = active.set(current)
        try:
            body(self)
            while current.on_exit:
                current.on_exit.pop()()
        except Serving:
            pass
        except AttributeError as error:
            if error.args == ("can't set attribute",):  # all that a named tuple says; pyasc would ignore the assignment
                error.args = ("a parameter struct cannot be changed: make a new one, as with params._replace(m=16)",)
            raise
        finally:
            active.reset(token)
        self.room -= len(core.instructions)

    def finish(self, error: KernelError | None = None) -> Program:
        *arrays, workspace = self.program.arrays
        used = [workspace._replace(shape=(self._workspace_bytes,))] if self._workspace_bytes else []
        self.program.arrays = (*arrays, *used)
        self.program.findings = [replace(finding, count=count) for finding, count in self._findings.values()]
        if error:
            self.program.findings += error.findings
            self.program.complete = False
        return self.program

    def run_all(self, body: Callable[[Trace], None]) -> None:
        blocks = 1 if first_block_only.get() else self.blocks
        cubes = [Core(Unit.CUBE, block) for block in range(blocks * self.kernel_type.cores[0])]
        vectors = [Core(Unit.VECTOR, b, sub) for b in range(blocks) for sub in range(self.vectors_per_block)]
        self.program.cores = cubes + vectors
        waiting = self._run_until_blocked(body, cubes)
        if self.guessed and self.mixed and not waiting and _idle(cubes):
            raise _Retrace(KernelType.AIV_ONLY, guessed=False)
        waiting += vectors
        while waiting:
            progress = len(self.program)
            waiting = self._run_until_blocked(body, waiting)
            if waiting and len(self.program) == progress:
                raise self._blocked
        for server in self.servers.values():
            server.close()
        if self.guessed and self.mixed and _idle(vectors):
            self.program.cores = cubes

    def _run_until_blocked(self, body: Callable[[Trace], None], cores: list[Core]) -> list[Core]:
        """Returns the cores that need a value which another has yet to make. They start again later."""
        waiting = []
        for core in cores:
            vars(core).update(vars(Core(core.unit, core.block, core.sub_block)))
            try:
                self.run(body, core, core.unit)
            except Blocked as blocked:
                self._blocked = blocked.error
                waiting.append(core)
        return waiting


def _idle(cores: list[Core]) -> bool:
    """Whether no core does work of its own kind, writes GM or signals its block's other cores."""
    ops = {instruction.op for core in cores for instruction in core.instructions}
    return not any(op.unit is not None or (op.sync and op.sync.mode in (2, 4)) for op in ops)


def trace_kernel(
    body: Callable[[Trace], None],
    blank: Callable[[], Program],
    arrays: Sequence[Any],
    kernel_type: KernelType | None,
    limit: int,
) -> Trace:
    """With no `kernel_type`, takes the kernel for a vector one until it shows otherwise."""
    attempt = _Retrace(kernel_type or KernelType.AIV_ONLY, kernel_type is None)
    with collector_paused():
        while True:
            trace = Trace(blank(), arrays, attempt.kernel_type, attempt.guessed, limit)
            try:
                trace.run_all(body)
                trace.finish()
                return trace
            except _Retrace as retrace:
                attempt = retrace
            except KernelError as error:
                trace.finish(error)
                return trace
