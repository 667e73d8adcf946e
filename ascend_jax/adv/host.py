"""pyasc's `asc.lib.host`: classes that work out a `TCubeTiling`. The choice of tiles is ours, not the vendor's."""

from __future__ import annotations

from enum import Enum
from typing import Any, NamedTuple

from ascend_jax.adv.enums import IterateOrder, ScheduleType
from ascend_jax.adv.splits import Limits, split_between_cores, tile_sizes
from ascend_jax.adv.tilings import TCubeTiling
from ascend_jax.arch import Chip, current_chip
from ascend_jax.arch.chips import get_chip
from ascend_jax.arch.sizes import ceil_div

__all__ = [
    "BatchMatmulTiling",
    "CubeFormat",
    "DataType",
    "DequantType",
    "MatmulApiTiling",
    "MatmulConfigParams",
    "MatrixMadType",
    "MatrixTraverse",
    "MultiCoreMatmulTiling",
    "PlatformAscendC",
    "PlatformAscendCManager",
    "ScheduleType",
    "TPosition",
    "get_ascendc_platform",
]

_BITS = {"FLOAT": 32, "FLOAT16": 16, "INT8": 8, "INT32": 32, "UINT8": 8, "INT16": 16, "UINT16": 16, "UINT32": 32}
_BITS |= {"INT64": 64, "UINT64": 64, "DOUBLE": 64, "BOOL": 8, "BF16": 16, "BFLOAT16": 16, "INT4": 4}


def _enumeration(name: str, members: Any) -> Any:
    return Enum(name, members, start=0)


CubeFormat = _enumeration("CubeFormat", "ND NZ ZN ZZ NN ND_ALIGN SCALAR VECTOR ROW_MAJOR COLUMN_MAJOR")
DataType = _enumeration("DataType", [f"DT_{name}" for name in (*_BITS, "UNDEFINED")])
DequantType = _enumeration("DequantType", "SCALAR TENSOR")
MatrixMadType = _enumeration("MatrixMadType", "NORMAL HF32 MXMODE")
MatrixTraverse = _enumeration("MatrixTraverse", "NOSET FIRSTM FIRSTN")
TPosition = _enumeration("TPosition", "GM A1 A2 B1 B2 C1 C2 CO1 CO2 VECIN VECOUT VECCALC LCM SPM SHM TSCM MAX")


class PlatformAscendC(NamedTuple):
    chip: Chip


class PlatformAscendCManager:
    @staticmethod
    def get_instance(soc_version: str | None = None) -> PlatformAscendC:
        return PlatformAscendC(current_chip() if soc_version is None else get_chip(soc_version))


get_ascendc_platform = PlatformAscendCManager.get_instance


class MatmulConfigParams(NamedTuple):
    mm_config_type: int = 1
    enable_l1_cache_ub: bool = False
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT
    traverse: Any = MatrixTraverse.NOSET
    en_vec_nd2nz: bool = False


def _itemsize(data_type: Any) -> int:
    return ceil_div(_BITS[data_type.name.removeprefix("DT_")], 8)


class MatmulApiTiling:
    """The tiling of one core. Each setter returns 0, as the vendor's do."""

    def __init__(self, platform: PlatformAscendC | None = None) -> None:
        self._chip = (platform or get_ascendc_platform()).chip
        self._fields: dict[str, int] = {}
        self._shape = (-1, -1, -1)
        self._itemsize, self._result_itemsize, self._result_in_ub = 2, 4, False
        self._ub_size = self._l0c_size = -1
        self._base = Limits()

    def _set(self, **fields: int) -> int:
        self._fields |= {name: int(value) for name, value in fields.items()}
        return 0

    def set_a_type(self, pos: Any, type: Any, data_type: Any, is_trans: bool = False) -> int:
        self._itemsize = _itemsize(data_type)
        return 0

    set_b_type = set_a_type

    def set_c_type(self, pos: Any, type: Any, data_type: Any) -> int:
        self._result_itemsize, self._result_in_ub = _itemsize(data_type), pos.name.startswith(("VEC", "LCM"))
        return 0

    def enable_bias(self, is_bias_in: bool = False) -> int:
        return self._set(is_bias=is_bias_in)

    def set_shape(self, m: int, n: int, k: int) -> int:
        self._shape = int(m), int(n), int(k)
        return 0

    def set_org_shape(
        self, org_m_in: int, org_n_in: int, org_ka_in: int = 0, org_kb_in: int = 0, *, org_k_in: int = 0
    ) -> int:
        return self._set(m=org_m_in, n=org_n_in, k_a=org_ka_in or org_k_in, k_b=org_kb_in or org_ka_in or org_k_in)

    def set_fix_split(self, base_m_in: int = -1, base_n_in: int = -1, base_k_in: int = -1) -> int:
        self._base = self._base._replace(fixed=(base_m_in, base_n_in, base_k_in))
        return 0

    def set_split_range(
        self,
        max_base_m: int = -1,
        max_base_n: int = -1,
        max_base_k: int = -1,
        min_base_m: int = -1,
        min_base_n: int = -1,
        min_base_k: int = -1,
    ) -> int:
        most, least = (max_base_m, max_base_n, max_base_k), (min_base_m, min_base_n, min_base_k)
        self._base = self._base._replace(most=most, least=least)
        return 0

    def set_buffer_space(self, l1_size: int = -1, l0_c_size: int = -1, ub_size: int = -1, bt_size: int = -1) -> int:
        self._l0c_size, self._ub_size = l0_c_size, ub_size
        return 0

    def set_traverse(self, traverse: Any) -> int:
        return self._set(iterate_order=IterateOrder.ORDER_N if traverse.name == "FIRSTN" else IterateOrder.ORDER_M)

    def set_matmul_config_params(self, *args: Any, **kwargs: Any) -> None:
        given = [*args, *kwargs.values()]
        for value in given[0] if given and isinstance(given[0], MatmulConfigParams) else given:
            if isinstance(value, MatrixTraverse) and value != MatrixTraverse.NOSET:
                self.set_traverse(value)

    def _set_layout(self, matrix: str, **axes: int) -> int:
        return self._set(**{f"{matrix}_layout_info_{axis}": size for axis, size in axes.items()})

    def set_a_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        return self._set_layout("a", b=b, s=s, n=n, g=g, d=d)

    def set_b_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        return self._set_layout("b", b=b, s=s, n=n, g=g, d=d)

    def set_c_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        return self._set_layout("c", b=b, s1=s, n=n, g=g, s2=d)

    def set_batch_num(self, batch: int) -> int:
        return self._set(batch_num=batch)

    def set_batch_info_for_normal(self, batch_a: int, batch_b: int, m: int, n: int, k: int) -> int:
        self.set_a_layout(batch_a, m, 1, 1, k)
        self.set_b_layout(batch_b, n, 1, 1, k)
        self.set_c_layout(max(batch_a, batch_b), m, 1, 1, n)
        return self.set_batch_num(max(batch_a, batch_b))

    def _no_effect(self, *args: Any, **kwargs: Any) -> int:
        """No size in our tiling depends on this."""
        return 0

    set_bias_type = set_dequant_type = set_double_buffer = set_mad_type = set_sparse = _no_effect

    def _whole_shape(self) -> tuple[int, int, int]:
        m, n, k = (
            size if size > 0 else self._fields.get(name, 0) for size, name in zip(self._shape, ("m", "n", "k_a"))
        )
        if min(m, n, k) < 1:
            raise ValueError(f"a tiling needs set_shape or set_org_shape with positive sizes, not {m}x{n}x{k}")
        return m, n, k

    def _single_shape(self) -> tuple[int, int, int]:
        return self._whole_shape()

    def _counts(self) -> list[int]:
        return list(map(ceil_div, self._whole_shape(), self._single_shape()))

    def _base_shape(self) -> tuple[int, int, int]:
        elements = (self._l0c_size if self._l0c_size > 0 else self._chip.l0c_bytes) // 4
        wanted = elements
        if self._result_in_ub:  # leave room for two tiles and some more
            wanted = (self._ub_size if self._ub_size > 0 else self._chip.ub_bytes // 3) // self._result_itemsize
        return tile_sizes(self._chip, self._single_shape(), self._base, self._itemsize, elements, wanted)

    def get_base_m(self) -> int:
        return self._base_shape()[0]

    def get_base_n(self) -> int:
        return self._base_shape()[1]

    def get_base_k(self) -> int:
        return self._base_shape()[2]

    def get_tiling(self, tiling: TCubeTiling) -> int:
        """Fills `tiling` in. Where the vendor would return -1, this raises a ValueError that says why."""
        (m, n, k), (along_m, along_n, along_k) = self._whole_shape(), self._counts()
        fields = {"m": m, "n": n, "k_a": k, "k_b": k, "used_core_num": along_m * along_n * along_k}
        fields |= dict.fromkeys(("step_m", "step_n", "step_k_a", "step_k_b", "db_l0c"), 1)
        fields |= dict.fromkeys(("depth_a1", "depth_b1", "db_l0a", "db_l0b"), 2)
        for axis, single, base in zip("mnk", self._single_shape(), self._base_shape()):
            fields |= {f"single_core_{axis}": single, f"base_{axis}": base}
        for name, value in (fields | self._fields).items():
            setattr(tiling, name, value)
        return 0


class MultiCoreMatmulTiling(MatmulApiTiling):
    """Shares a product out between `set_dim` cores, in equal parts where that costs little."""

    _dim, _split_k = 1, False
    _single, _alignment = Limits(), (-1, -1, -1)

    def set_dim(self, dim: int) -> int:
        if dim < 1:
            raise ValueError(f"set_dim takes a positive number of cores, not {dim}")
        self._dim = int(dim)
        return 0

    def enable_multi_core_split_k(self, flag: bool) -> None:
        self._split_k = flag

    def set_single_shape(self, single_m_in: int = -1, single_n_in: int = -1, single_k_in: int = -1) -> int:
        self._single = self._single._replace(fixed=(single_m_in, single_n_in, single_k_in))
        return 0

    def set_single_range(
        self, max_m: int = -1, max_n: int = -1, max_k: int = -1, min_m: int = -1, min_n: int = -1, min_k: int = -1
    ) -> int:
        self._single = self._single._replace(most=(max_m, max_n, max_k), least=(min_m, min_n, min_k))
        return 0

    def set_align_split(self, align_m: int, align_n: int, align_k: int) -> int:
        self._alignment = align_m, align_n, align_k
        return 0

    def _single_shape(self) -> tuple[int, int, int]:
        cores = 1 if self._fields.get("batch_num") else self._dim  # a batch's matrices go to cores whole
        steps = [max(alignment, base) for alignment, base in zip(self._alignment, self._base.fixed)]
        return split_between_cores(self._whole_shape(), cores, self._single, steps, self._itemsize, self._split_k)

    def get_single_shape(self) -> tuple[int, int, int]:
        return self._single_shape()

    def get_core_num(self) -> tuple[int, int, int]:
        """The cores in use, and how many lie along m and along n."""
        along_m, along_n, along_k = self._counts()
        return along_m * along_n * along_k, along_m, along_n


class BatchMatmulTiling(MatmulApiTiling):
    """The tiling of one core's batch."""

    def get_core_num(self) -> tuple[int, int, int, int, int]:
        """The cores in use, and how many lie along m, n, and the two batch axes."""
        return 1, 1, 1, 1, 1
