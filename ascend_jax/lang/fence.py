"""The flags that the vendor's library sets inside some calls."""

from ascend_jax.isa.op import Action
from ascend_jax.lang.pipe import TPipe
from ascend_jax.lang.recorder import recorder
from ascend_jax.lang.sync import EVENTS, HardEvent, flag

_RESERVED_ID = 6


def library_fence(name: str, event: HardEvent) -> None:
    """A set and its wait, on an id that the kernel is not using."""
    pipe = recorder().state.get(TPipe)
    event_id = pipe.fetch_event_id(event) if pipe else _RESERVED_ID
    for action in (Action.SET, Action.WAIT):
        flag(name, action, EVENTS[event], event_id)
