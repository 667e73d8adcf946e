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
LoadImageToLocalParams = _absent("LoadImageToLocalParams", _AIPP)
load_image_to_local = _absent("load_image_to_local", _AIPP)
load_data_with_sparse = _absent("load_data_with_sparse", _SPARSE)
mmad_with_sparse = _absent("mmad_with_sparse", _SPARSE)
atomic_add = _absent("atomic_add", _STORES)
atomic_cas = _absent("atomic_cas", _STORES)
atomic_exch = _absent("atomic_exch", _STORES)
atomic_max = _absent("atomic_max", _STORES)
atomic_min = _absent("atomic_min", _STORES)
LoadData2DMxParams = _absent("LoadData2DMxParams", _MX)
mmad_mx = _absent("mmad_mx", _MX)
LoadData3DParamsV1 = _absent("LoadData3DParamsV1", "neither A2 nor the 950 has it; use LoadData3DParamsV2")
