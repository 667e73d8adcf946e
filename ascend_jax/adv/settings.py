"""The calls that tell a `Matmul` what to multiply."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, Concatenate, NoReturn, ParamSpec, TypeVar

import ascend_jax as asc
from ascend_jax.adv import staging
from ascend_jax.adv.config import NOT_EMULATED, MatmulConfig, MatmulType
from ascend_jax.adv.enums import IterateOrder, MatmulPolicy, ScheduleType
from ascend_jax.adv.library import on_behalf_of
from ascend_jax.adv.problem import Problem, Span
from ascend_jax.adv.service import Direct, Remote
from ascend_jax.adv.tilings import TCubeTiling
from ascend_jax.errors import fault, user_site
from ascend_jax.kernels.cube import CUBE_TYPES, accumulator_of

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S", bound="Settings")


def registered(method: Callable[Concatenate[S, P], R]) -> Callable[Concatenate[S, P], R]:
    """A method that issues instructions, which count as the calling line's."""

    @wraps(method)
    def call(self: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if not hasattr(self, "link"):
            raise fault("state", f"call asc.adv.register_matmul before {method.__name__}")
        with on_behalf_of(user_site()):
            return method(self, *args, **kwargs)

    return call


class Settings:
    link: Direct | Remote  # from register_matmul
    channel: int

    def __init__(
        self,
        a: MatmulType,
        b: MatmulType,
        c: MatmulType,
        bias: MatmulType | None = None,
        matmul_config: MatmulConfig | None = None,
        matmul_policy: int = MatmulPolicy.MatmulPolicy,
    ) -> None:
        self.a, self.b, self.c, self.config = a, b, c, matmul_config or MatmulConfig()
        if a.dtype is not b.dtype or a.dtype not in CUBE_TYPES:
            types = ", ".join(map(str, CUBE_TYPES))
            raise fault("unsupported", f"a Matmul takes two matrices of one of {types}; not {a.dtype} and {b.dtype}")
        for option in NOT_EMULATED:
            if getattr(self.config, option):
                raise fault("unsupported", f"MatmulConfig.{option} is not emulated")
        if matmul_policy or self.config.schedule_type != ScheduleType.INNER_PRODUCT:
            choice = MatmulPolicy(matmul_policy) if matmul_policy else ScheduleType(self.config.schedule_type)
            raise fault("unsupported", f"{choice.name} is not emulated")
        self._problem = Problem()
        self._tiles: Iterator[Span] | None = None  # those that iterate has yet to make
        self._batches: tuple[int, int] | None = None
        self._workspace: asc.GlobalTensor | None = None

    def init(self, tiling: TCubeTiling) -> None:
        sizes = {name: operator.index(value) for name, value in vars(tiling).items()}
        for axis in "mnk":  # what the configuration fixes comes first
            sizes[f"base_{axis}"] = int(getattr(self.config, f"basic_{axis}")) or sizes[f"base_{axis}"]
            single = f"single_core_{axis}"
            sizes[single] = sizes[single] if sizes[single] > 0 else int(getattr(self.config, single))
        for whole, axis in (("m", "m"), ("n", "n"), ("k_a", "k"), ("k_b", "k")):
            sizes[whole] = sizes[whole] if sizes[whole] > 0 else sizes[f"single_core_{axis}"]
        if sizes["iterate_order"] < 0 and self.config.iterate_order != IterateOrder.UNDEF:
            sizes["iterate_order"] = self.config.iterate_order
        self._problem.sizes, self._tiles = sizes, None

    def _resize(self, **sizes: Any) -> None:
        self._problem.sizes |= {name: operator.index(size) for name, size in sizes.items()}
        self._tiles = None

    def set_org_shape(self, org_m: int, org_n: int, org_ka: int, org_kb: int | None = None, org_kc: Any = None) -> None:
        """The shapes of the whole matrices, which give the row lengths. `org_kc` is the result's, if not `org_n`."""
        self._resize(m=org_m, n=org_n, k_a=org_ka, k_b=org_ka if org_kb is None else org_kb, k_c=org_kc or 0)

    def set_single_shape(self, single_m: int, single_n: int, single_k: int) -> None:
        self.set_tail(single_m, single_n, single_k)

    def set_tail(self, tail_m: int = -1, tail_n: int = -1, tail_k: int = -1) -> None:
        """This core's share of the product; -1 leaves a size as it is."""
        tails = {"single_core_m": tail_m, "single_core_n": tail_n, "single_core_k": tail_k}
        self._resize(**{name: size for name, size in tails.items() if size != -1})

    def _operand(self, tensor: Any, *dtypes: asc.DataType) -> asc.GlobalTensor:
        data = staging.in_gm(tensor)
        if data.dtype not in dtypes:
            raise fault("unsupported", f"this Matmul takes {' or '.join(map(str, dtypes))} here, not {data.dtype}")
        return data

    @registered
    def set_tensor_a(self, tensor: Any, transpose: bool = False) -> None:
        self._problem.a, self._tiles = (self._operand(tensor, self.a.dtype), bool(transpose)), None

    @registered
    def set_tensor_b(self, tensor: Any, transpose: bool = False) -> None:
        self._problem.b, self._tiles = (self._operand(tensor, self.b.dtype), bool(transpose)), None

    @registered
    def set_bias(self, tensor: Any) -> None:
        """A value for each column of the result."""
        if self._problem.sizes.get("is_bias") == 0:
            raise fault("state", "set_bias needs a tiling with is_bias=1, which enable_bias(True) gives on the host")
        sums = accumulator_of(self.a.dtype)
        self._problem.bias = self._operand(tensor, *dict.fromkeys([sums] if sums.is_int() else [sums, self.a.dtype]))

    def disable_bias(self) -> None:
        self._problem.bias = None

    def set_quant_scalar(self, quant_scalar: int) -> None:
        """Fixpipe's 64-bit word for all columns. Its low half holds a float32 scale."""
        self._problem.scale = operator.index(quant_scalar)

    @registered
    def set_quant_vector(self, quant_vector: asc.GlobalTensor) -> None:
        """Such a word for each column."""
        self._problem.scale = self._operand(quant_vector, asc.uint64, asc.int64)

    def set_hf32(self, enable_hf32: bool = False, trans_mode: int = 0) -> None:
        self._problem.hf32 = bool(enable_hf32), bool(trans_mode)

    def set_batch_num(self, batch_a: int, batch_b: int) -> None:
        self._batches = operator.index(batch_a), operator.index(batch_b)

    def set_workspace(self, addr: Any, size: int | None = None) -> None:
        """Where `iterate_n_batch` leaves its results."""
        self._workspace = asc.GlobalTensor.at(addr.type, addr.place).reinterpret_cast(self.c.dtype)

    def set_self_define_data(self, data_ptr: Any) -> None:
        """Only C++ callbacks read this, and pyasc has none."""

    def set_user_def_info(self, tiling_ptr: Any) -> None:
        """Likewise."""

    def set_sparse_index(self, index_global: asc.GlobalTensor) -> NoReturn:
        raise fault("unsupported", "a sparse Matmul is not emulated")
