"""Names of Ascend C that are not emulated. Each raises an error that says so."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NoReturn

from ascend_jax.errors import fault


def _absent(name: str, reason: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **named: Any) -> NoReturn:
        raise fault("unsupported", f"{name}: {reason}")

    refuse.__name__ = refuse.__qualname__ = name
    refuse.__doc__ = f"Raises an error: {reason}."
    refuse.unsupported = reason  # type: ignore[attr-defined]
    return refuse


class AippInputFormat(IntEnum):
    YUV420SP_U8 = 0
    XRGB8888_U8 = 1
    RGB888_U8 = 4
    YUV400_U8 = 9


class AtomicDtype(IntEnum):
    ATOMIC_NONE = 0
    ATOMIC_F32 = 1
    ATOMIC_F16 = 2
    ATOMIC_S16 = 3
    ATOMIC_S32 = 4
    ATOMIC_S8 = 5
    ATOMIC_BF16 = 6


class AtomicOp(IntEnum):
    ATOMIC_SUM = 0


_STORES = "atomic scalar stores are not emulated; use set_atomic_add with a copy"
_AIPP = "image pre-processing (AIPP) is not emulated"
_SPARSE = "sparse weights are not emulated"
_MX = "the 950's microscaling (MX) formats are not emulated"

AippChannelPaddingParams = _absent("AippChannelPaddingParams", _AIPP)
AippColorSpaceConvParams = _absent("AippColorSpaceConvParams", _AIPP)
AippDataTypeConvParams = _absent("AippDataTypeConvParams", _AIPP)
AippPaddingParams = _absent("AippPaddingParams", _AIPP)
AippParams = _absent("AippParams", _AIPP)
AippSingleLineParams = _absent("AippSingleLineParams", _AIPP)
AippSwapParams = _absent("AippSwapParams", _AIPP)
LoadImageToLocalParams = _absent("LoadImageToLocalParams", _AIPP)
load_image_to_local = _absent("load_image_to_local", _AIPP)
set_aipp_functions = _absent("set_aipp_functions", _AIPP)
load_data_with_sparse = _absent("load_data_with_sparse", _SPARSE)
mmad_with_sparse = _absent("mmad_with_sparse", _SPARSE)
get_store_atomic_config = _absent("get_store_atomic_config", _STORES)
set_store_atomic_config = _absent("set_store_atomic_config", _STORES)
LoadData2DMxParams = _absent("LoadData2DMxParams", _MX)
mmad_mx = _absent("mmad_mx", _MX)
LoadData3DParamsV1 = _absent("LoadData3DParamsV1", "neither A2 nor the 950 has it; use LoadData3DParamsV2")
