"""The vector unit's enums and parameter structs, as pyasc has them."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

__all__ = [
    "CMPMODE",
    "MASK_PLACEHOLDER",
    "BinaryConfig",
    "BinaryRepeatParams",
    "BrcbRepeatParams",
    "CopyRepeatParams",
    "DivAlgo",
    "DivConfig",
    "ExpAlgo",
    "ExpConfig",
    "GatherMaskMode",
    "GatherMaskParams",
    "GatherRepeatParams",
    "LnAlgo",
    "LnConfig",
    "MaskMode",
    "ReciprocalAlgo",
    "ReciprocalConfig",
    "ReduceOrder",
    "RoundMode",
    "RsqrtAlgo",
    "RsqrtConfig",
    "SaturationMode",
    "SelMode",
    "SqrtAlgo",
    "SqrtConfig",
    "TransDataTo5HDParams",
    "TransposeParamsExt",
    "TransposeType",
    "UnaryRepeatParams",
    "VdeqInfo",
]

MASK_PLACEHOLDER = 0


class PrecisionAlgo(IntEnum):
    """How the 950 computes div, exp, ln, sqrt and their kin. All but the `FTZ_FALSE` ones flush subnormals."""

    INTRINSIC = 0
    PRECISION_1ULP_FTZ_TRUE = 1
    PRECISION_1ULP_FTZ_FALSE = 2
    PRECISION_0ULP_FTZ_TRUE = 3
    PRECISION_0ULP_FTZ_FALSE = 4


class PrecisionConfig(NamedTuple):
    algo: PrecisionAlgo = PrecisionAlgo.INTRINSIC


DivAlgo = ExpAlgo = LnAlgo = ReciprocalAlgo = RsqrtAlgo = SqrtAlgo = PrecisionAlgo
DivConfig = ExpConfig = LnConfig = ReciprocalConfig = RsqrtConfig = SqrtConfig = PrecisionConfig


class MaskMode(IntEnum):
    NORMAL = 0
    COUNTER = 1


class SaturationMode(IntEnum):
    FLOAT = 0
    INT = 2
    CAST = 3


class RoundMode(IntEnum):
    CAST_NONE = 0
    CAST_RINT = 1
    CAST_FLOOR = 2
    CAST_CEIL = 3
    CAST_ROUND = 4
    CAST_TRUNC = 5
    CAST_ODD = 6
    CAST_HYBRID = 7


class ReduceOrder(IntEnum):
    ORDER_VALUE_INDEX = 0
    ORDER_INDEX_VALUE = 1
    ORDER_ONLY_VALUE = 2
    ORDER_ONLY_INDEX = 3


class CMPMODE(IntEnum):
    LT = 0
    GT = 1
    EQ = 2
    LE = 3
    GE = 4
    NE = 5


class SelMode(IntEnum):
    VSEL_CMPMASK_SPR = 0
    VSEL_TENSOR_SCALAR_MODE = 1
    VSEL_TENSOR_TENSOR_MODE = 2


class GatherMaskMode(IntEnum):
    DEFAULT = 0


class TransposeType(IntEnum):
    TRANSPOSE_TYPE_NONE = 0
    TRANSPOSE_NZ2ND_0213 = 1
    TRANSPOSE_NZ2NZ_0213 = 2
    TRANSPOSE_NZ2NZ_012_WITH_N = 3
    TRANSPOSE_NZ2ND_012_WITH_N = 4
    TRANSPOSE_NZ2ND_012_WITHOUT_N = 5
    TRANSPOSE_NZ2NZ_012_WITHOUT_N = 6
    TRANSPOSE_ND2ND_ONLY = 7
    TRANSPOSE_ND_UB_GM = 8
    TRANSPOSE_GRAD_ND_UB_GM = 9
    TRANSPOSE_ND2ND_B16 = 10
    TRANSPOSE_NCHW2NHWC = 11
    TRANSPOSE_NHWC2NCHW = 12


class UnaryRepeatParams(NamedTuple):
    """Strides, start to start, in blocks of 32 bytes."""

    dst_blk_stride: int = 1
    src_blk_stride: int = 1
    dst_rep_stride: int = 8
    src_rep_stride: int = 8


class BinaryConfig(NamedTuple):
    """On the 950: which of two source tensors stands for the scalar, by its first element."""

    scalar_tensor_index: int = 1


class BinaryRepeatParams(NamedTuple):
    """Strides, start to start, in blocks of 32 bytes."""

    dst_blk_stride: int = 1
    src0_blk_stride: int = 1
    src1_blk_stride: int = 1
    dst_rep_stride: int = 8
    src0_rep_stride: int = 8
    src1_rep_stride: int = 8


class BrcbRepeatParams(NamedTuple):
    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


class GatherRepeatParams(NamedTuple):
    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


class CopyRepeatParams(NamedTuple):
    """Block strides, then repeat strides."""

    dst_stride: int = 0
    src_stride: int = 0
    dst_repeat_size: int = 0
    src_repeat_size: int = 0


class GatherMaskParams(NamedTuple):
    src0_block_stride: int = 1
    repeat_times: int = 1
    src0_repeat_stride: int = 0
    src1_repeat_stride: int = 0


class TransDataTo5HDParams(NamedTuple):
    dst_high_half: bool = False
    src_high_half: bool = False
    repeat_times: int = 1
    dst_rep_stride: int = 0
    src_rep_stride: int = 0


class TransposeParamsExt(NamedTuple):
    n_size: int = 0
    c_size: int = 0
    h_size: int = 0
    w_size: int = 0
    transpose_type: TransposeType = TransposeType.TRANSPOSE_ND2ND_B16


class VdeqInfo(NamedTuple):
    """Quantisation parameters for the 16 lanes of a block."""

    scale: Sequence[float] = (1.0,) * 16
    offset: Sequence[int] = (0,) * 16
    sign_mode: Sequence[bool] = (False,) * 16
