"""Loads of fractals into L1 and L0."""

from typing import Any

from ascend_jax.isa.cube import load2d
from ascend_jax.isa.cube.load2d import (
    LoadData2DParams,
    LoadData2DParamsV2,
    LoadData2dTransposeParams,
    LoadData2dTransposeParamsV2,
)
from ascend_jax.isa.movement.modes import Builder
from ascend_jax.isa.movement.rules import require_chip
from ascend_jax.lang.cube.load3d import IsResetLoad3dConfig, LoadData3DParamsV2, LoadData3DParamsV2Pro, load_image
from ascend_jax.lang.cube.operands import wrong_params
from ascend_jax.lang.recorder import issue, recorder
from ascend_jax.lang.tensor import LocalTensor

_PLAIN: dict[type, Builder] = {LoadData2DParams: load2d.load_2d, LoadData2DParamsV2: load2d.load_window}
_TRANSPOSING: dict[type, Builder] = {
    LoadData2dTransposeParams: load2d.load_transposed,
    LoadData2dTransposeParamsV2: load2d.load_transposed_v2,
}
_IMAGES = LoadData3DParamsV2, LoadData3DParamsV2Pro
_SET_BOTH = IsResetLoad3dConfig()


def load_data(dst: LocalTensor, src: Any, params: Any, default_config: IsResetLoad3dConfig = _SET_BOTH) -> None:
    """Loads fractals (2D), or a window of an image's img2col matrix (3D), as the type of `params` says."""
    if build := _PLAIN.get(type(params)):
        issue(build, (dst, src), params)
    elif type(params) in _IMAGES:
        load_image(dst, src, params, default_config, with_stride=False)
    else:
        raise wrong_params("load_data", params, *_PLAIN, *_IMAGES)


def load_data_with_stride(
    dst: LocalTensor, src: LocalTensor, params: Any, default_config: IsResetLoad3dConfig = _SET_BOTH
) -> None:
    """The 950's 3D load that keeps what `set_load_data_repeat_with_stride` set."""
    require_chip("load_data_with_stride", recorder().arch, "a5")
    if type(params) not in _IMAGES:
        raise wrong_params("load_data_with_stride", params, *_IMAGES)
    load_image(dst, src, params, default_config, with_stride=True)


def load_data_with_transpose(dst: LocalTensor, src: LocalTensor, params: Any) -> None:
    """Loads squares of one, two or four fractals from L1 into L0, and transposes each."""
    if type(params) not in _TRANSPOSING:
        raise wrong_params("load_data_with_transpose", params, *_TRANSPOSING)
    issue(_TRANSPOSING[type(params)], (dst, src), params)
