"""How work gets to the cube: at once on a cube core, or as requests that a vector core sends to its block's.

Cores are traced one after another, but a cube core serves its two vector cores in turn. So requests are kept, and
recorded on the cube core when the launch has been traced, or sooner if a kernel branches on a result.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ascend_jax.adv.library import NAME, on_behalf_of
from ascend_jax.adv.worker import Worker
from ascend_jax.arch import Pipe, Unit
from ascend_jax.errors import Site, fault, user_site
from ascend_jax.isa import sync
from ascend_jax.isa.op import Action
from ascend_jax.lang.pipe import TPipe
from ascend_jax.lang.recorder import Recorder, active, issue, recorder
from ascend_jax.lang.tracing import Serving

Work = Callable[[Worker], None]
_FIRST_WORD = 1 << 32  # beyond the words of GM that ib_set and its kin poll


def _polled(action: Action, word: int, pipe: Pipe = Pipe.S) -> None:
    issue(sync.cross_core_flag, (), NAME, action, word, sync.POLLED, pipe)


class _Request(NamedTuple):
    work: Work
    site: Site
    barriers: int  # how many times its sender had waited for other cores
    word: int
    reply: int | None


class _Server:
    def __init__(self, cube: Recorder, pipe: TPipe) -> None:
        self._cube, self._worker, self._site = cube, Worker(pipe), user_site()
        self.clients: dict[int, Remote] = {}  # by sub-block
        self._served = [0, 0]
        self._last = 0

    @contextmanager
    def _on_cube(self, site: Site) -> Iterator[None]:
        token = active.set(self._cube)
        try:
            with on_behalf_of(site):
                yield
        finally:
            active.reset(token)

    def _next(self, closing: bool) -> int | None:
        """Whose turn it is. A tile in L0C is finished first, and work before a barrier goes ahead of work after it."""
        heads = {
            sub: client.requests[self._served[sub] : self._served[sub] + 1] for sub, client in self.clients.items()
        }
        turns = {sub: (head[0].barriers, sub == self._last) for sub, head in heads.items() if head}
        if self._worker.owner is not None and (self._last in turns or not closing):
            return self._last if self._last in turns else None
        sub = min(turns, key=turns.__getitem__, default=None)
        return sub if sub is None or closing or self._all_past(turns[sub][0]) else None

    def _all_past(self, barriers: int) -> bool:
        """Whether all the requests from before so many barriers are known."""
        past = [client for client in self.clients.values() if client.finished or client.barriers() >= barriers]
        return not barriers or len(past) == self._cube.trace.vectors_per_block

    def serve(self, closing: bool = False) -> bool:
        before = sum(self._served)
        while (sub := self._next(closing)) is not None:
            request = self.clients[sub].requests[self._served[sub]]
            self._served[sub] += 1
            self._last = sub
            with self._on_cube(request.site):
                _polled(Action.CROSS_WAIT, request.word)
                request.work(self._worker)
                if request.reply:
                    _polled(Action.CROSS_SET, request.reply, Pipe.FIX)
        return sum(self._served) > before

    def close(self) -> None:
        self.serve(closing=True)
        with self._on_cube(self._site):
            if not self.clients:
                raise fault(
                    "deadlock",
                    "the cube core waits here for requests, but its vector cores never call register_matmul. "
                    "A Matmul that runs on the cube core alone needs @asc.jit(matmul_cube_only=True)",
                )
            self._worker.close()
            while self._cube.on_exit:
                self._cube.on_exit.pop()()


class Direct:
    """A core that has the cube unit itself."""

    def __init__(self, pipe: TPipe) -> None:
        self._worker = Worker(pipe)
        site = user_site()
        recorder().on_exit.append(lambda: self._close(site))

    def _close(self, site: Site) -> None:
        with on_behalf_of(site):
            self._worker.close()

    def submit(self, work: Work, after: Pipe = Pipe.MTE3, channel: int | None = None) -> None:
        work(self._worker)

    def wait(self, channel: int) -> None:
        pass


class Remote:
    """A vector core. Its requests and their replies are flags in GM, as the vendor's messages are."""

    def __init__(self, server: _Server) -> None:
        core = recorder().core
        self._instructions = core.instructions
        self.requests: list[_Request] = []
        self.finished = False
        server.clients[core.sub_block] = self
        recorder().on_exit.append(lambda: setattr(self, "finished", True))
        self._words = _FIRST_WORD + ((2 * core.block + core.sub_block) << 16)
        self._barriers = self._seen = 0

    def barriers(self) -> int:
        """How many times this core has waited for others, the cube's replies aside."""
        for op, _, _ in self._instructions[self._seen :]:
            self._barriers += bool(op.sync and op.sync.action == Action.CROSS_WAIT and op.name != NAME)
        self._seen = len(self._instructions)
        return self._barriers

    def submit(self, work: Work, after: Pipe = Pipe.MTE3, channel: int | None = None) -> None:
        """The work starts once `after` has finished all before it. With a `channel`, the cube core replies on it."""
        _polled(Action.CROSS_SET, self._words + after, after)
        reply = None if channel is None else self._reply(channel)
        self.requests.append(_Request(work, user_site(), self.barriers(), self._words + after, reply))

    def wait(self, channel: int) -> None:
        _polled(Action.CROSS_WAIT, self._reply(channel))

    def _reply(self, channel: int) -> int:
        return self._words + len(Pipe) + channel


def connect(pipe: TPipe) -> Direct | Remote:
    """This core's way to the cube. On the cube core of a mixed launch it does not return, as in Ascend C."""
    current = recorder()
    trace, block = current.trace, current.core.block
    if connect in current.state:
        return current.state[connect]
    trace.needs_both_units()
    if current.unit == Unit.CUBE and trace.mixed:
        trace.servers[block], trace.guessed = _Server(current, pipe), False
        raise Serving
    if current.unit != Unit.VECTOR:
        return current.state.setdefault(connect, Direct(pipe))
    server = trace.servers.get(block)
    if not isinstance(server, _Server):
        raise fault("deadlock", "no cube core serves this Matmul: it must reach register_matmul too, in a mixed launch")
    return current.state.setdefault(connect, Remote(server))
