"""Flags and barriers."""

from ascend_jax.arch import Pipe
from ascend_jax.errors import fault
from ascend_jax.isa.op import Action, Op, Sync, require_range

EVENT_IDS = 8
CROSS_CORE_IDS = 16
# Not a hardware mode: the flag is a word of GM that any core polls, and its id names the word.
POLLED = -1


def flag(arch: str, name: str, action: Action, event: tuple[Pipe, Pipe], event_id: int) -> Op | None:
    require_range("event_id", event_id, 0, EVENT_IDS - 1)
    source, target = event
    if source == target:
        return barrier(arch, name, source) if action == Action.SET else None
    return Op(name, source if action == Action.SET else target, sync=Sync(action, event, event_id))


def barrier(arch: str, name: str, pipe: Pipe) -> Op:
    if pipe == Pipe.S:
        raise fault("flag", "there is no barrier on PIPE_S: the scalar pipe already runs in order")
    return Op(name, pipe, sync=Sync(Action.BARRIER))


def cross_core_flag(arch: str, name: str, action: Action, flag_id: int, mode: int, pipe: Pipe) -> Op:
    if mode not in (0, 1, 2, POLLED) and (mode, arch) != (4, "a5"):
        raise fault("unsupported", f"cross-core flags have modes 0, 1 and 2, and 4 on the 950; not {mode} on {arch}")
    if mode != POLLED:
        require_range("flag_id", flag_id, 0, 0xFFFF)
        flag_id %= CROSS_CORE_IDS * (2 if mode == 4 else 1)
    if action == Action.CROSS_SET and pipe in (Pipe.S, Pipe.ALL) and mode != POLLED:
        raise fault("flag", f"cross_core_set_flag reports on one data pipe, which PIPE_{pipe.name} is not")
    if action == Action.CROSS_WAIT and (arch == "a2" or pipe == Pipe.ALL):
        pipe = Pipe.S  # all later issue stops
    return Op(name, pipe, sync=Sync(action, None, flag_id, mode))
