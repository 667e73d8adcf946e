"""The structs that describe a library call's shapes."""

from typing import Any

from ascend_jax.dtypes import float32, int32
from ascend_jax.lang.struct import Field, Struct

__all__ = ["MatmulApiStaticTiling", "RmsNormTiling", "SoftmaxTiling", "TCubeTiling"]


class TCubeTiling(Struct):
    """The whole product is m by n by k, a core's share `single_core_*`, and a tile of that `base_*`."""

    used_core_num = Field(int32, 0)
    m = Field(int32, 0)
    n = Field(int32, 0)
    k_a = Field(int32, 0)
    k_b = Field(int32, 0)
    single_core_m = Field(int32, 0)
    single_core_n = Field(int32, 0)
    single_core_k = Field(int32, 0)
    base_m = Field(int32, 0)
    base_n = Field(int32, 0)
    base_k = Field(int32, 0)
    depth_a1 = Field(int32, 0)
    depth_b1 = Field(int32, 0)
    step_m = Field(int32, 0)
    step_n = Field(int32, 0)
    is_bias = Field(int32, 0)
    trans_length = Field(int32, 0)
    iterate_order = Field(int32, 0)
    share_mode = Field(int32, 0)
    share_l1_size = Field(int32, 0)
    share_l0c_size = Field(int32, 0)
    share_ub_size = Field(int32, 0)
    batch_m = Field(int32, 0)
    batch_n = Field(int32, 0)
    single_batch_m = Field(int32, 0)
    single_batch_n = Field(int32, 0)
    step_k_a = Field(int32, 0)
    step_k_b = Field(int32, 0)
    depth_a_l1_cache_ub = Field(int32, 0)
    depth_b_l1_cache_ub = Field(int32, 0)
    db_l0a = Field(int32, 0)
    db_l0b = Field(int32, 0)
    db_l0c = Field(int32, 0)
    a_layout_info_b = Field(int32, 0)
    a_layout_info_s = Field(int32, 0)
    a_layout_info_n = Field(int32, 0)
    a_layout_info_g = Field(int32, 0)
    a_layout_info_d = Field(int32, 0)
    b_layout_info_b = Field(int32, 0)
    b_layout_info_s = Field(int32, 0)
    b_layout_info_n = Field(int32, 0)
    b_layout_info_g = Field(int32, 0)
    b_layout_info_d = Field(int32, 0)
    c_layout_info_b = Field(int32, 0)
    c_layout_info_s1 = Field(int32, 0)
    c_layout_info_n = Field(int32, 0)
    c_layout_info_g = Field(int32, 0)
    c_layout_info_s2 = Field(int32, 0)
    batch_num = Field(int32, 0)


class MatmulApiStaticTiling(TCubeTiling):
    """A tiling that is fixed at compile time. -1 stands for a field that is not."""

    mx_type_para = Field(int32, -1)

    def __init__(self, **fields: Any) -> None:
        super().__init__(**dict.fromkeys(self.struct_fields, -1) | fields)


class SoftmaxTiling(Struct):
    """`softmax` reads `src_m` and `src_k`, and those only if its source has no `ShapeInfo`."""

    src_m = Field(int32, 0)
    src_k = Field(int32, 0)
    src_size = Field(int32, 0)
    out_max_m = Field(int32, 0)
    out_max_k = Field(int32, 0)
    out_max_size = Field(int32, 0)
    split_m = Field(int32, 0)
    split_k = Field(int32, 0)
    split_size = Field(int32, 0)
    reduce_m = Field(int32, 0)
    reduce_k = Field(int32, 0)
    reduce_size = Field(int32, 0)
    range_m = Field(int32, 0)
    tail_m = Field(int32, 0)
    tail_split_size = Field(int32, 0)
    tail_reduce_size = Field(int32, 0)


class RmsNormTiling(Struct):
    """`rmsnorm` reads the first four fields: the shape is b by s by h, where h may have been padded."""

    b_length = Field(int32, 0)
    s_length = Field(int32, 0)
    h_length = Field(int32, 0)
    original_h_length = Field(int32, 0)
    reciprocal_of_h_length = Field(float32, 0)
    main_bsh_length = Field(int32, 0)
    main_bs_length = Field(int32, 0)
    main_bs_length_align = Field(int32, 0)
    loop_round = Field(int32, 0)
    input_tail_pos = Field(int32, 0)
    tail_bsh_length = Field(int32, 0)
    tail_bs_length = Field(int32, 0)
