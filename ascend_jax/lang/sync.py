"""Flags, barriers, and which core this is."""

from enum import IntEnum
from typing import Any

from ascend_jax.arch import Pipe, Unit
from ascend_jax.arch.parts import PIPES_OF
from ascend_jax.errors import fault
from ascend_jax.isa import sync
from ascend_jax.isa.op import Action
from ascend_jax.lang.integers import RuntimeInt
from ascend_jax.lang.recorder import Recorder, issue, member, recorder


class HardEvent(IntEnum):
    MTE2_MTE1 = 0
    MTE1_MTE2 = 1
    MTE1_M = 2
    M_MTE1 = 3
    MTE2_V = 4
    V_MTE2 = 5
    MTE3_V = 6
    V_MTE3 = 7
    M_V = 8
    V_M = 9
    V_V = 10
    MTE3_MTE1 = 11
    MTE1_MTE3 = 12
    MTE1_V = 13
    MTE2_M = 14
    M_MTE2 = 15
    V_MTE1 = 16
    M_FIX = 17
    FIX_M = 18
    MTE3_MTE2 = 19
    MTE2_MTE3 = 20
    S_V = 21
    V_S = 22
    S_MTE2 = 23
    MTE2_S = 24
    S_MTE3 = 25
    MTE3_S = 26
    MTE2_FIX = 27
    FIX_MTE2 = 28
    FIX_S = 29
    M_S = 30
    FIX_MTE3 = 31
    MTE1_FIX = 32
    FIX_MTE1 = 33
    FIX_FIX = 34


class PipeID(IntEnum):
    PIPE_S = 0
    PIPE_V = 1
    PIPE_M = 2
    PIPE_MTE1 = 3
    PIPE_MTE2 = 4
    PIPE_MTE3 = 5
    PIPE_ALL = 6
    PIPE_FIX = 10


class MemDsbT(IntEnum):
    ALL = 0
    DDR = 1
    UB = 2
    SEQ = 3


Event = tuple[Pipe, Pipe]
EVENTS: dict[HardEvent, Event] = {
    event: (Pipe[source], Pipe[target]) for event in HardEvent for source, target in [event.name.split("_")]
}
_PIPES = {pipe: Pipe[pipe.name.removeprefix("PIPE_")] for pipe in PipeID}


def _skips(current: Recorder, *pipes: Pipe) -> bool:
    """Whether this is the other kind of core's business, which Ascend C compiles away."""
    if current.unit is None or PIPES_OF[current.unit].issuperset(pipes):
        return False
    if current.unit == Unit.CUBE:
        return True
    return current.trace.mixed and PIPES_OF[Unit.CUBE].issuperset(pipes)


def flag(name: str, action: Action, event: Event, event_id: int) -> None:
    if not _skips(recorder(), *event):
        issue(sync.flag, (), name, action, event, event_id)


def set_flag(event: HardEvent, event_id: int = 0) -> None:
    """Raises the flag once all earlier work on the event's first pipe is done."""
    flag("set_flag", Action.SET, EVENTS[member(HardEvent, event)], event_id)


def wait_flag(event: HardEvent, event_id: int = 0) -> None:
    """Stalls the event's second pipe until the flag is up, and clears it."""
    flag("wait_flag", Action.WAIT, EVENTS[member(HardEvent, event)], event_id)


def barrier(name: str, pipe: Pipe) -> None:
    if pipe == Pipe.ALL or not _skips(recorder(), pipe):
        issue(sync.barrier, (), name, pipe)


def pipe_barrier(pipe: PipeID) -> None:
    """Later work on the pipe starts only after earlier work on it has finished."""
    barrier("pipe_barrier", _PIPES[member(PipeID, pipe)])


def data_sync_barrier(arg0: MemDsbT) -> None:
    barrier("data_sync_barrier", Pipe.ALL)


def cross_core_set_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Reports to the cores that `mode_id` names, once earlier work on `pipe` is done."""
    current = recorder()
    if mode_id in (2, 4):
        current.trace.needs_both_units()
    if _PIPES[member(PipeID, pipe)] != Pipe.ALL and _skips(current, _PIPES[pipe]):
        raise fault("flag", f"{current.core} has no {PipeID(pipe).name}, so this flag would never be set")
    issue(sync.cross_core_flag, (), "cross_core_set_flag", Action.CROSS_SET, flag_id, mode_id, _PIPES[pipe])


def cross_core_wait_flag(flag_id: int, mode_id: int = 0, pipe: PipeID = PipeID.PIPE_S) -> None:
    issue(sync.cross_core_flag, (), "cross_core_wait_flag", Action.CROSS_WAIT, flag_id, mode_id, _PIPES[pipe])


def _sync_all_flag(action: Action, flag_id: int, mode: int) -> None:
    pipe = Pipe.S if action == Action.CROSS_WAIT else Pipe.FIX if recorder().unit == Unit.CUBE else Pipe.MTE3
    issue(sync.cross_core_flag, (), "sync_all", action, flag_id, mode, pipe)


def sync_all(gm_workspace: Any = None, ub_workspace: Any = None, used_cores: int = 0, is_aiv_only: bool = True) -> None:
    """Waits for every vector core; with `is_aiv_only=False`, for the cube cores too."""
    if isinstance(gm_workspace, bool):
        is_aiv_only = gm_workspace
    current = recorder()
    if used_cores and used_cores != current.trace.blocks * get_task_ratio():
        raise fault("unsupported", "sync_all over only some of the cores is not emulated")
    barrier("sync_all", Pipe.ALL)
    report, wait = Action.CROSS_SET, Action.CROSS_WAIT
    if is_aiv_only:
        steps = [] if current.unit == Unit.CUBE else [(report, 14, 0), (wait, 14, 0)]
    elif current.unit == Unit.CUBE:
        steps = [(wait, 12, 2), (report, 11, 0), (wait, 11, 0), (report, 13, 2)]
    else:
        steps = [(report, 12, 2), (wait, 13, 2)]
    for step in steps:
        _sync_all_flag(*step)


def _polled_flag(name: str, action: Action, word: int) -> None:
    barrier(name, Pipe.ALL)
    issue(sync.cross_core_flag, (), name, action, word, sync.POLLED, Pipe.S)


def ib_set(gm_workspace: Any, ub_workspace: Any, block_idx: int, event_id: int, is_aiv_only: bool = True) -> None:
    _polled_flag("ib_set", Action.CROSS_SET, int(block_idx) << 8 | int(event_id))


def ib_wait(gm_workspace: Any, ub_workspace: Any, block_idx: int, event_id: int, is_aiv_only: bool = True) -> None:
    _polled_flag("ib_wait", Action.CROSS_WAIT, int(block_idx) << 8 | int(event_id))


def wait_pre_block(gm_workspace: Any, ub_workspace: Any) -> None:
    if block := int(get_block_idx()):
        _polled_flag("wait_pre_block", Action.CROSS_WAIT, -block)


def notify_next_block(gm_workspace: Any, ub_workspace: Any) -> None:
    block = int(get_block_idx()) + 1
    if block < get_block_num() * get_task_ratio():
        _polled_flag("notify_next_block", Action.CROSS_SET, -block)


def get_task_ratio() -> int:
    """Vector cores per block, on a vector core of a mixed launch; otherwise 1."""
    current = recorder()
    return RuntimeInt(current.trace.vectors_per_block if current.unit == Unit.VECTOR else 1)


get_sub_block_num = get_task_ratio


def get_sub_block_idx() -> int:
    return RuntimeInt(recorder().core.sub_block)


def get_block_idx() -> int:
    """This core's index. The vector cores of a 1:2 launch count to twice the number of blocks."""
    core = recorder().core
    return get_task_ratio() * core.block + core.sub_block


def get_block_num() -> int:
    return RuntimeInt(recorder().trace.blocks)


def _is(unit: Unit) -> bool:
    current = recorder()
    current.trace.needs_both_units()
    return current.unit in (unit, None)


def ascend_is_aic() -> bool:
    return _is(Unit.CUBE)


def ascend_is_aiv() -> bool:
    return _is(Unit.VECTOR)
