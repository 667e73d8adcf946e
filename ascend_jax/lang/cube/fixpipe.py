"""fixpipe, and data_copy out of L0C: the same instruction with its registers exposed."""

from __future__ import annotations

import operator
from functools import cache
from typing import Any, NamedTuple

from ascend_jax.arch import Buffer, TPosition
from ascend_jax.dtypes import uint64
from ascend_jax.errors import fault
from ascend_jax.isa.cube import fixpipe as unit
from ascend_jax.isa.cube.fixpipe import CO2Layout, FixpipeParamsV220, Route
from ascend_jax.isa.cube.quantise import PER_COLUMN, SCALED, QuantModes
from ascend_jax.isa.movement.rules import require_chip
from ascend_jax.isa.op import require_range
from ascend_jax.lang.cube.operands import hold_word, transfer, transfer_to, whole_buffer, word, wrong_params
from ascend_jax.lang.held import Held
from ascend_jax.lang.recorder import Addressed, recorder
from ascend_jax.lang.tensor import LocalTensor, Tensor


class FixpipeConfig(NamedTuple):
    layout: CO2Layout = CO2Layout.ROW_MAJOR
    is_to_ub: bool = False

    @staticmethod
    def cfg_nz() -> FixpipeConfig:
        return CFG_NZ

    @staticmethod
    def cfg_row_major() -> FixpipeConfig:
        return CFG_ROW_MAJOR


CFG_NZ, CFG_ROW_MAJOR, CFG_COLUMN_MAJOR = map(FixpipeConfig, CO2Layout)


class Nz2NdParams(NamedTuple):
    nd_num: int = 1
    src_nd_stride: int = 0
    dst_nd_stride: int = 0


class Nz2DnParams(NamedTuple):
    dn_num: int = 1
    src_nz_matrix_stride: int = 0
    dst_dn_matrix_stride: int = 0
    src_nz_c0_stride: int = 1


class FixpipeParamsArch3510(NamedTuple):
    """The 950's own form of `FixpipeParamsV220`. `params` says how many matrices there are, and where."""

    n_size: int = 0
    m_size: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    quant_pre: QuantModes = QuantModes.NoQuant
    deq_scalar: Any = 0
    relu_en: bool = False
    unit_flag: int = 0
    dual_dst_ctl: int = 0
    sub_block_id: int = 0
    params: Nz2NdParams | Nz2DnParams = Nz2NdParams()
    is_channel_split: bool = False


class DataCopyCO12DstParams(NamedTuple):
    """An NZ `dst_stride` counts blocks on both chips."""

    n_size: int = 0
    m_size: int = 0
    dst_stride: int = 0
    src_stride: int = 0
    quant_pre: QuantModes = QuantModes.NoQuant
    relu_pre: int = 0
    channel_split: bool = False
    nz2nd_en: bool = False
    unit_flag: int = 0
    clip_relu_pre: int = 0
    elt_wise_op: int = 0
    sid: int = 0


_route = cache(Route)


def _issue(
    dst: Tensor, src: Tensor, table: Addressed | None, params: FixpipeParamsV220, route: Route, sub_block_id: int = 0
) -> None:
    if params.quant_pre not in SCALED:
        transfer_to(sub_block_id, unit.fixpipe, (dst, src), params, route)
        return
    scale = params.deq_scalar
    held = scale if isinstance(scale, Held) else hold_word(scale)
    words = table if params.quant_pre in PER_COLUMN else word(recorder(), held)
    if words is None:
        raise fault("state", f"{QuantModes(params.quant_pre).name} needs a table with a word for each column")
    transfer_to(sub_block_id, unit.fixpipe_scaled, (dst, src, words), params._replace(deq_scalar=0), route)


def _issue_3510(dst: Tensor, src: Tensor, table: Addressed | None, params: FixpipeParamsArch3510, route: Route) -> None:
    require_chip("FixpipeParamsArch3510", recorder().arch, "a5")
    if isinstance(params.params, Nz2DnParams):
        route = route._replace(src_row_stride=params.params.src_nz_c0_stride)
    flags = params.relu_en, params.unit_flag, params.is_channel_split
    plain = FixpipeParamsV220(*params[:6], *params.params[:3], *flags)
    if not (isinstance(dst, LocalTensor) and dst.type.buffer == Buffer.UB):  # other paths ignore both fields
        _issue(dst, src, table, plain, route)
    elif params.dual_dst_ctl:
        require_range("dual_dst_ctl", params.dual_dst_ctl, 0, 2)
        transfer(unit.fixpipe_halves, (dst, src, dst), plain, route, params.dual_dst_ctl == 1, sub_block=1)
    else:
        _issue(dst, src, table, plain, route, params.sub_block_id)


def fixpipe(
    dst: Tensor, src: LocalTensor, *arguments: Any, cbuf_workspace: Any = None, params: Any = None, config: Any = None
) -> None:
    """`fixpipe(dst, src, [cbuf_workspace,] params, config=CFG_ROW_MAJOR)`: moves a result out of L0C.

    `cbuf_workspace`, in L1, holds the words of the per-column quantisation modes.
    """
    if arguments and isinstance(arguments[0], Tensor):
        cbuf_workspace, arguments = arguments[0], arguments[1:]
    params, config, *extra = *(arguments[:1] or (params,)), *(arguments[1:] or (config or CFG_ROW_MAJOR,))
    config = config() if callable(config) else config
    if extra or type(config) is not FixpipeConfig:
        raise wrong_params("after its parameters, fixpipe", extra or config, FixpipeConfig)
    route = _route(config.layout, recorder().registers.saturate)
    if type(params) is FixpipeParamsArch3510:
        _issue_3510(dst, src, cbuf_workspace, params, route)
    elif type(params) is FixpipeParamsV220:
        _issue(dst, src, cbuf_workspace, params, route)
    else:
        raise wrong_params("fixpipe", params, FixpipeParamsV220, FixpipeParamsArch3510)


def copy_from_l0c(dst: Tensor, src: Tensor, params: DataCopyCO12DstParams) -> None:
    if params.relu_pre not in (0, 1) or params.clip_relu_pre or params.elt_wise_op:
        raise fault("unsupported", "data_copy out of L0C has plain relu only: no leaky relu, clip or elt_wise_op")
    current = recorder()
    registers = current.registers
    table = None
    if params.quant_pre in PER_COLUMN and registers.fixpipe_table is not None:
        table = whole_buffer(current, TPosition.C2PIPE2GM, uint64, registers.fixpipe_table)
    full = FixpipeParamsV220(
        params.n_size,
        params.m_size,
        params.src_stride,
        params.dst_stride,
        params.quant_pre,
        registers.fixpipe_quant,
        *registers.fixpipe_nz2nd,
        bool(params.relu_pre),
        params.unit_flag,
        params.channel_split,
    )
    layout = CO2Layout.ROW_MAJOR if params.nz2nd_en else CO2Layout.NZ
    _issue(dst, src, table, full, _route(layout, registers.saturate, "data_copy"))


def set_fixpipe_nz2nd_flag(nd_num: int, src_nd_stride: int, dst_nd_stride: int) -> None:
    """Sets the matrices that data_copy out of L0C moves when `nz2nd_en` is true."""
    recorder().set_registers(fixpipe_nz2nd=tuple(map(operator.index, (nd_num, src_nd_stride, dst_nd_stride))))


def set_fix_pipe_pre_quant_flag(config: int) -> None:
    """Sets the quantisation word of data_copy out of L0C."""
    recorder().set_registers(fixpipe_quant=hold_word(config))


def set_fix_pipe_config(*tensors: Any, is_unit_flag: bool = False) -> None:
    """`set_fix_pipe_config([relu_pre,] quant_pre, is_unit_flag=False)`: where data_copy out of L0C finds its words.

    With `is_unit_flag`, which clears flags that earlier kernels left, any tensor will do.
    """
    if tensors and isinstance(tensors[-1], bool):
        tensors, is_unit_flag = tensors[:-1], tensors[-1]
    table = tensors[-1] if tensors else None
    if isinstance(table, LocalTensor) and table.type.buffer == Buffer.FIXPIPE:
        recorder().set_registers(fixpipe_table=table.place[1])
    elif not is_unit_flag:
        raise fault("unsupported", f"set_fix_pipe_config takes a tensor at position C2PIPE2GM, not {table!r}")
