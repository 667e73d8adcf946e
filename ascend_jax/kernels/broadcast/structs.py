"""What the broadcast planner hands to the kernel. The names are the vendor's."""

from enum import IntEnum
from typing import NamedTuple

MAX_DIM = 9


def dims(*values: int) -> tuple[int, ...]:
    return values + (0,) * (MAX_DIM - len(values))


class AB_PATTERN(IntEnum):
    """The axes once neighbours of one kind have merged: an A axis is kept, and a B axis is broadcast."""

    A = 100
    AB = 11
    ABA = 20
    ABAB = 31
    ABABA = 40


class BroadcastPolicy(NamedTuple):
    patternID: int = -1
    loopABCount: int = -1
    loopInnerABCount: int = -1


BROADCAST_POLICY0 = BroadcastPolicy(AB_PATTERN.AB, 10, 1)
BROADCAST_POLICY1 = BroadcastPolicy(AB_PATTERN.ABA, 10, 1)


class BroadcastOpTilingData(NamedTuple):
    factorACntPerCore: int = 1  # elements along A for each core
    factorATotalCnt: int = 1  # A0 again
    factorBCntPerCore: int = 1
    factorBTotalCnt: int = 1
    A0: int = 1  # cores along A
    A11: int = 1  # copy-ins for each core
    A12: int = 1  # pieces of A2 elements in each copy-in
    A2: int = 1  # the tile's extent along A
    B0: int = 1  # cores along B
    B1: int = 1  # times that each tile is written
    B2: int = 1  # the tile's extent along B
    basicBlock: int = 1  # the most bytes that one buffer may take
    coreNum: int = 1
    shape: tuple[int, ...] = dims(1)
    dstShape: tuple[int, ...] = dims(1)
    stride: tuple[int, ...] = dims()  # of one core's share, not of the arrays
    dstStride: tuple[int, ...] = dims()


class BroadcastParam(NamedTuple):
    workspaceAddr: int = 0  # where in the workspace a pass that is not the last puts its result, in bytes
    workspaceSize: int = 0
    tilingData: BroadcastOpTilingData = BroadcastOpTilingData()
    nBufferNum: int = 2
