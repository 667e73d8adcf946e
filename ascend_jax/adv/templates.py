"""The vendor's named `MatmulConfig`s. Each is a list of parameters, most of them fields under another name."""

from collections.abc import Callable
from typing import Any

from ascend_jax.adv.config import MatmulConfig, MatmulType
from ascend_jax.adv.enums import IterateOrder, MatmulConfigMode
from ascend_jax.adv.tilings import MatmulApiStaticTiling

__all__ = [
    "get_basic_config",
    "get_ib_share_norm_config",
    "get_matmul_api_tiling",
    "get_mdl_config",
    "get_mm_config",
    "get_normal_config",
    "get_special_basic_config",
    "get_special_mdl_config",
]

_FIELD_OF = {
    "intrinsics_limit": "intrinsics_check",
    "batch_loop": "is_n_batch",
    "is_b_batch": "is_n_batch",
    "bmm_mode": "batch_mode",
    "is_vec_nd2_nz": "en_vec_nd2nz",
    "en_vec_nd2_nz": "en_vec_nd2nz",
    "is_double_cache": "enable_double_cache",
    "is_msg_reuse": "enable_reuse",
    "do_mte2_pre_load": "do_mte2_preload",
    "enable_l1_cache": "enable_l1_cache_ub",
    "is_a2_b2_shared": "is_a2b2_shared",
}
_MODE_FIELDS = dict(zip(MatmulConfigMode, ("do_norm", "do_multi_data_load", "do_special_mdl", "do_ib_share_norm")))


def _config(values: dict[str, Any]) -> MatmulConfig:
    return MatmulConfig(**{_FIELD_OF.get(name, name): value for name, value in values.items() if value is not None})


def _template(parameters: str, **defaults: Any) -> Callable[..., MatmulConfig]:
    names = parameters.split()

    def get_config(*args: Any, **kwargs: Any) -> MatmulConfig:
        if len(args) > len(names) or kwargs.keys() - names[len(args) :]:
            raise TypeError(f"this configuration takes {', '.join(names)}")
        return _config(defaults | dict(zip(names, args)) | kwargs)

    get_config.__doc__ = f"A `MatmulConfig` from {', '.join(names)}."
    return get_config


_TILE, _COMMON = "basic_m basic_n basic_k", "intrinsics_limit batch_loop"
get_basic_config = _template(f"{_TILE} {_COMMON} bmm_mode")
get_special_basic_config = _template(
    f"{_TILE} single_core_m single_core_n single_core_k step_m step_n {_COMMON} bmm_mode"
)
get_ib_share_norm_config = _template(f"{_COMMON} is_vec_nd2_nz bmm_mode is_double_cache en_unit_flag")
get_normal_config = _template(
    f"{_COMMON} is_vec_nd2_nz bmm_mode is_msg_reuse iterate_order schedule_type en_unit_flag",
    iterate_order=IterateOrder.ORDER_M,
)
get_mdl_config = _template(
    f"{_COMMON} do_mte2_preload is_vec_nd2_nz is_per_tensor has_anti_quant_offset en_unit_flag is_msg_reuse "
    "enable_ub_reuse enable_l1_cache_ub enable_mix_dual_master enable_kdim_reorder_load",
    en_unit_flag=False,
    enable_ub_reuse=True,
)
get_special_mdl_config = _template(f"{_COMMON} do_mte2_pre_load is_vec_nd2_nz is_per_tensor has_anti_quant_offset")


def get_mm_config(*parts: Any, **named_parts: Any) -> MatmulConfig:
    """A `MatmulConfig` from a `MatmulConfigMode` and any of the four `Matmul*Params`."""
    values: dict[str, Any] = {}
    for part in (*parts, *named_parts.values()):
        values |= {_MODE_FIELDS[part]: True} if isinstance(part, MatmulConfigMode) else part._asdict()
    return _config(values)


def get_matmul_api_tiling(
    mm_cfg: MatmulConfig,
    a_type: MatmulType,
    b_type: MatmulType,
    c_type: MatmulType,
    bias_type: MatmulType | None = None,
    l1_size: int | None = None,
) -> MatmulApiStaticTiling:
    """The shapes that a configuration fixes, as a tiling."""
    sizes = {f"base_{axis}": getattr(mm_cfg, f"basic_{axis}") for axis in "mnk"}
    sizes |= {f"single_core_{axis}": getattr(mm_cfg, f"single_core_{axis}") for axis in "mnk"}
    return MatmulApiStaticTiling(**{name: size for name, size in sizes.items() if size})
