"""Names of Ascend C that are not emulated. Each raises an error that says so."""

from enum import IntEnum
from typing import Any

from ascend_jax.errors import absent


class AippInputFormat(IntEnum):
    YUV420SP_U8 = 0
    XRGB8888_U8 = 1
    RGB888_U8 = 4
    YUV400_U8 = 9


_STORES = "the 950's scalar atomics are not emulated; use set_atomic_add with a copy"
_AIPP = "image pre-processing (AIPP) is not emulated"
_SPARSE = "sparse weights are not emulated"
_MX = "the 950's microscaling (MX) formats are not emulated"


class AippParams:
    """Settings that only `load_image_to_local` reads, so a kernel that never calls it may make them."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        pass


def set_aipp_functions(*arguments: Any, **named: Any) -> None:
    """Changes nothing but what `load_image_to_local` would do."""


AippChannelPaddingParams = AippColorSpaceConvParams = AippDataTypeConvParams = AippParams
AippPaddingParams = AippSingleLineParams = AippSwapParams = AippParams
LoadImageToLocalParams = absent("LoadImageToLocalParams", _AIPP)
load_image_to_local = absent("load_image_to_local", _AIPP)
load_data_with_sparse = absent("load_data_with_sparse", _SPARSE)
mmad_with_sparse = absent("mmad_with_sparse", _SPARSE)
atomic_add = absent("atomic_add", _STORES)
atomic_cas = absent("atomic_cas", _STORES)
atomic_exch = absent("atomic_exch", _STORES)
atomic_max = absent("atomic_max", _STORES)
atomic_min = absent("atomic_min", _STORES)
LoadData2DMxParams = absent("LoadData2DMxParams", _MX)
mmad_mx = absent("mmad_mx", _MX)
LoadData3DParamsV1 = absent("LoadData3DParamsV1", "neither A2 nor the 950 has it; use LoadData3DParamsV2")
