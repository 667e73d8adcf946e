"""The parts of an AI core: memories, the positions that name them, pipes, and the two kinds of core."""

from enum import IntEnum


class Buffer(IntEnum):
    """An address space. A program's array `i` is space `GM + i`."""

    UB = 0
    L1 = 1
    L0A = 2
    L0B = 3
    L0C = 4
    BIAS = 5
    FIXPIPE = 6
    # The next four are bookkeeping: no kernel addresses them, and they cannot race.
    SCALARS = 7  # a core's run-time scalars, each written once, and the compare register
    CONSTANTS = 8  # the program's immediates
    OFFSETS = 9  # run-time GM offsets, which a launch holds to their ranges
    LOG = 10  # what printf and dump_tensor show
    GM = 11


ON_CHIP = tuple(Buffer)[: Buffer.SCALARS]


class TPosition(IntEnum):
    GM = 0
    A1 = 1
    A2 = 2
    B1 = 3
    B2 = 4
    C1 = 5
    C2 = 6
    CO1 = 7
    CO2 = 8
    VECIN = 9
    VECOUT = 10
    VECCALC = 11
    MAX = 12
    C2PIPE2GM = 13


BUFFER_OF = {
    TPosition.A1: Buffer.L1,
    TPosition.B1: Buffer.L1,
    TPosition.C1: Buffer.L1,
    TPosition.A2: Buffer.L0A,
    TPosition.B2: Buffer.L0B,
    TPosition.CO1: Buffer.L0C,
    TPosition.C2: Buffer.BIAS,
    TPosition.C2PIPE2GM: Buffer.FIXPIPE,
    TPosition.VECIN: Buffer.UB,
    TPosition.VECOUT: Buffer.UB,
    TPosition.VECCALC: Buffer.UB,
}

# Start alignment in bytes. An instruction may ask for another.
ALIGNMENT = {
    Buffer.UB: 32,
    Buffer.L1: 32,
    Buffer.L0A: 512,
    Buffer.L0B: 512,
    Buffer.L0C: 64,
    Buffer.BIAS: 64,
    Buffer.FIXPIPE: 128,
}


class Pipe(IntEnum):
    S = 0
    V = 1
    M = 2
    MTE1 = 3
    MTE2 = 4
    MTE3 = 5
    FIX = 6
    ALL = 7  # only for barriers


class Unit(IntEnum):
    """A kind of core."""

    CUBE = 0
    VECTOR = 1


PIPES_OF = {
    Unit.CUBE: frozenset({Pipe.S, Pipe.M, Pipe.MTE1, Pipe.MTE2, Pipe.MTE3, Pipe.FIX}),
    Unit.VECTOR: frozenset({Pipe.S, Pipe.V, Pipe.MTE2, Pipe.MTE3}),
}
