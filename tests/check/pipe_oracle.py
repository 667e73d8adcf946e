"""Runs a program on `CoreState` under many legal orders of its pipes. It shares no logic with the checker.

An instruction reads when it starts and writes when it finishes. Besides its value, each byte carries a tag that says
which instruction wrote it, so that a race shows even where the two values happen to be equal.
"""

import itertools
from collections import Counter, defaultdict, deque
from dataclasses import replace
from functools import cache

import numpy as np

import ascend_jax as asc
from ascend_jax.arch import Buffer, Pipe, Unit
from ascend_jax.isa.op import Action
from ascend_jax.machine import shared_memories

HANGS, OUTPUT_VARIES, DATAFLOW_VARIES, HARMLESS = "hangs", "output varies", "dataflow varies", "harmless"
START, FINISH = range(2)


@cache
def _byte_offsets(access):
    return np.unique(access.touched[:, None] + np.arange(access.dtype.itemsize))


def _index(access, address, size):
    offsets = _byte_offsets(access)
    if len(offsets) and offsets[-1] - offsets[0] + 1 == len(offsets):
        return slice(max(address + offsets[0], 0), max(address + offsets[-1] + 1, 0))
    at = offsets + address
    return at[(at >= 0) & (at < size)]


class Oracle:
    """For one program's arrays, and for any mutant of that program."""

    def __init__(self, program, arrays):
        self.shared = {space: np.asarray(data) for space, data in shared_memories(program, arrays).items()}
        self.blank = asc.CoreState.create(program.chip)
        self.results = {}

    def verdict(self, program, thorough=False):
        first, verdict = None, HARMLESS
        for choose in _schedules(program, thorough):
            run = _Run(self, program)
            if not run.complete(choose):
                return HANGS
            outputs = [data.tobytes() for (_, space), (data, _) in sorted(run.memories.items()) if space >= Buffer.GM]
            first = first or (outputs, run.seen)
            # Atomic sums of floats may round differently, so outputs count only where the dataflow varies.
            if run.seen != first[1]:
                if outputs != first[0]:
                    return OUTPUT_VARIES
                verdict = DATAFLOW_VARIES
        return verdict


def _schedules(program, thorough):
    """Each picks one of the possible moves (core, pipe, phase, index).

    The most adverse starve one pipe, on all cores or on one: it moves only when nothing else can. A thorough search
    also keeps each instruction in turn in flight for as long as possible.
    """
    yield lambda moves: min(moves, key=lambda move: (move[3], move[0]))
    pipes = sorted({at.op.pipe for core in program.cores for at in core.instructions if at.op.assigns})
    for pipe in pipes:
        # It takes one instruction at a time, or starts all that it can and finishes the newest.
        for phase, age in (-1, 1), (1, -1):
            yield lambda moves, p=pipe, a=phase, b=age: min(moves, key=lambda m: (m[1] == p, a * m[2], b * m[3]))
    for core, pipe in itertools.product(range(len(program.cores)) if len(program.cores) > 1 else (), pipes):
        if any(at.op.pipe == pipe and _touches_gm(at) for at in program.cores[core].instructions):
            yield lambda moves, slow=(core, pipe): min(moves, key=lambda m: (m[:2] == slow, -m[2]))
    serial = (Pipe.S, Pipe.V) if program.auto_sync else (Pipe.S,)
    for core, each in enumerate(program.cores if thorough else ()):
        for index, at in enumerate(each.instructions):
            if at.op.assigns and at.op.pipe not in serial:
                yield lambda moves, slow=(core, at.op.pipe, FINISH, index): min(moves, key=slow.__eq__)
    for seed in range(4 if thorough else 1):
        rng = np.random.default_rng(seed)
        yield lambda moves, rng=rng: moves[rng.integers(len(moves))]


def _touches_gm(instruction):
    return any(place[0] >= Buffer.GM for place in instruction.places)


class _Run:
    def __init__(self, oracle, program):
        self.oracle, self.program = oracle, program
        self.memories = {}
        for space in range(Buffer.GM, Buffer.GM + len(program.arrays)):
            self.memory(0, space)
        self.seen = {}  # by instruction and phase: the tags that it read, or overwrote
        self.issued = [0] * len(program.cores)
        self.queues = [defaultdict(deque) for _ in program.cores]
        self.flying = [defaultdict(dict) for _ in program.cores]
        self.armed = [defaultdict(deque) for _ in program.cores]  # sets, which hold nothing back
        self.flags, self.reports = Counter(), Counter()

    def memory(self, core, space):
        key = core if space <= Buffer.SCALARS else -1, space
        if key not in self.memories:
            sizes = (*self.program.chip.buffer_bytes, self.program.cores[core].scalar_bytes)
            data = np.full(sizes[space], 0xFF, np.uint8) if key[0] >= 0 else self.oracle.shared[space].copy()
            self.memories[key] = data, np.zeros(len(data), np.int32)
        return self.memories[key]

    def at(self, core, index):
        return self.program.cores[core].instructions[index]

    def locate(self, core, index, access):
        op, places, _ = self.at(core, index)
        space, address, _ = places[access.operand.index]
        if op.indirect and op.indirect.operand == access.operand.index:
            scalar = self.memory(core, Buffer.SCALARS)[0][places[-1][1] :][:4]
            address += int(scalar.view(np.int32)[0]) * op.indirect.scale
        data, tags = self.memory(core, space)
        return data, tags, _index(access, address, len(data))

    def compute(self, core, index):
        """The bytes that an instruction would write now."""
        op, places, _ = instruction = self.at(core, index)
        reads = [self.locate(core, index, access) for access in op.reads]
        key = op, hash(tuple(data[where].tobytes() for data, _, where in reads))
        if key not in self.oracle.results:
            memories = {space: self.memory(core, space)[0] for space, _, _ in places}
            own = {Buffer(space).name.lower(): data for space, data in memories.items() if space <= Buffer.SCALARS}
            state, shared = replace(self.oracle.blank, **own).step(instruction, memories)
            self.oracle.results[key] = [
                np.asarray(state.buffer(space) if space <= Buffer.SCALARS else shared[space])[where].copy()
                for access in op.writes
                for space, where in [(places[access.operand.index][0], self.locate(core, index, access)[2])]
            ]
        return self.oracle.results[key]

    def observe(self, core, index, phase, accesses):
        located = (self.locate(core, index, access) for access in accesses if access.operand.buffer != Buffer.SCALARS)
        self.seen[core, index, phase] = hash(tuple(tags[where].tobytes() for _, tags, where in located))

    def start(self, core, pipe, index):
        op = self.at(core, index).op
        self.observe(core, index, START, [a for a in op.reads if not (op.atomic and a.operand.buffer == Buffer.GM)])
        self.flying[core][pipe][index] = self.compute(core, index)

    def finish(self, core, pipe, index):
        op, results = self.at(core, index).op, self.flying[core][pipe].pop(index)
        tag = 1 + index * len(self.program.cores) + core
        if op.atomic:  # it combines with what GM holds now
            results = self.compute(core, index)
            self.observe(core, index, FINISH, [a for a in op.reads if a.operand.buffer != Buffer.GM])
        else:
            self.observe(core, index, FINISH, op.writes)
        for access, result in zip(op.writes, results):
            data, tags, where = self.locate(core, index, access)
            if len(data[where]) == len(result):  # a race may have sent a run-time offset out of the array
                data[where] = result
            tags[where] = tags[where] + (tag * 40503 & 0xFFFFF) if op.atomic else tag

    def must_wait(self, core, pipe):
        """Whether the work in flight on a pipe keeps the next instruction from starting."""
        flying = self.flying[core][pipe]
        if pipe == Pipe.M:
            facts = [self.at(core, index).op.facts for index in flying]
            return any(-(-fact["m"] // 16) * -(-fact["n"] // 16) >= 10 for fact in facts)
        automatic = self.program.auto_sync or self.program.chip.arch == "a5"
        return bool(flying) and (pipe == Pipe.S or (pipe == Pipe.V and automatic))

    def unfinished(self, core):
        stages = self.queues[core], self.flying[core], self.armed[core]
        return [index for pipes in stages for work in pipes.values() for index in work]

    def clash(self, core, earlier, later):
        one, other = self.at(core, earlier).op, self.at(core, later).op
        pairs = [
            *itertools.product(one.writes, other.reads + other.writes),
            *itertools.product(one.reads, other.writes),
        ]
        for a, b in pairs:
            if a.operand.buffer == b.operand.buffer:
                (data, _, here), (same, _, there) = self.locate(core, earlier, a), self.locate(core, later, b)
                if data is same and np.isin(np.r_[there], np.r_[here]).any():
                    return True
        return False

    def compiler_stalls(self, core, index):
        """Auto-sync: a scalar access waits for a pipe to get through the last instruction that it conflicts with."""
        pipe = lambda earlier: self.at(core, earlier).op.pipe  # noqa: E731
        busy = self.unfinished(core)
        oldest = {pipe(earlier): earlier for earlier in sorted(busy, reverse=True)}
        return any(
            earlier >= oldest.get(pipe(earlier), index) and self.clash(core, earlier, index)
            for earlier in range(min(busy, default=index), index)
        )

    def synchronise(self, core, index):
        """Performs a flag or a barrier, if it can go on."""
        op = self.at(core, index).op
        action, event, flag_id, _ = op.sync
        if action in (Action.WAIT, Action.CROSS_WAIT):
            if not self.flags[core, event, flag_id]:
                return False
            self.flags[core, event, flag_id] -= 1
        elif action == Action.BARRIER:
            return not (self.unfinished(core) if op.pipe == Pipe.ALL else self.flying[core][op.pipe])
        else:
            self.armed[core][op.pipe].append(index)
        return True

    def fire(self, core, index):
        action, event, flag_id, mode = self.at(core, index).op.sync
        if action == Action.SET:
            self.flags[core, event, flag_id] += 1
        else:
            self.report(core, flag_id, mode)

    def report(self, core, flag_id, mode):
        assert mode in (0, 1, 2)
        own, cores = self.program.cores[core], list(enumerate(self.program.cores))
        near = [(k, other) for k, other in cores if mode == 0 or other.block == own.block]
        senders = [k for k, other in near if other.unit == own.unit]
        self.reports[core, flag_id] += 1
        if all(self.reports[k, flag_id] for k in senders):
            self.reports.subtract((k, flag_id) for k in senders)
            self.flags.update((k, None, flag_id) for k, other in near if (other.unit == own.unit) == (mode != 2))

    def issue(self, core):
        """Hands instructions to their pipes until the scalar unit stalls."""
        instructions, start = self.program.cores[core].instructions, self.issued[core]
        automatic = self.program.auto_sync and self.program.cores[core].unit == Unit.VECTOR
        while (index := self.issued[core]) < len(instructions):
            op = instructions[index].op
            before = instructions[index - 1].op
            fenced = index and before.name == "reduce_sum" and before.facts["fenced"]
            if fenced and (self.queues[core][Pipe.V] or self.flying[core][Pipe.V]):
                break
            if op.pipe == Pipe.ALL or (op.pipe == Pipe.S and op.sync and op.sync.action != Action.SET):
                if not self.synchronise(core, index):
                    break
            elif op.pipe == Pipe.S and op.assigns and automatic:
                if self.compiler_stalls(core, index):
                    break
                self.start(core, Pipe.S, index)
                self.finish(core, Pipe.S, index)
            elif op.sync or op.assigns:
                self.queues[core][op.pipe].append(index)
            self.issued[core] += 1
        return self.issued[core] > start

    def settle(self):
        """Lets every flag and barrier take effect as early as it can."""
        moved = True
        while moved:
            moved = False
            for core, queues in enumerate(self.queues):
                moved |= self.issue(core)
                for queue in queues.values():
                    while queue and self.at(core, queue[0]).op.sync and self.synchronise(core, queue[0]):
                        queue.popleft()
                        moved = True
                for pipe, sets in self.armed[core].items():
                    while sets and all(index > sets[0] for index in self.flying[core][pipe]):
                        self.fire(core, sets.popleft())
                        moved = True

    def moves(self):
        for core, queues in enumerate(self.queues):
            for pipe, queue in queues.items():
                if queue and not self.at(core, queue[0]).op.sync and not self.must_wait(core, pipe):
                    yield core, pipe, START, queue[0]
                flying = list(self.flying[core][pipe])
                for index in flying[:1] if pipe == Pipe.M else flying:
                    yield core, pipe, FINISH, index

    def complete(self, choose):
        """False if the program hangs."""
        self.settle()
        while moves := list(self.moves()):
            core, pipe, phase, index = choose(moves)
            if phase == START:
                self.start(core, pipe, self.queues[core][pipe].popleft())
            else:
                self.finish(core, pipe, index)
            self.settle()
        cores = enumerate(self.program.cores)
        return all(self.issued[k] == len(core.instructions) and not self.unfinished(k) for k, core in cores)
