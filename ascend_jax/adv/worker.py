"""The cube core's side of a `Matmul`, on the inner loop of the ready kernels."""

from __future__ import annotations

from typing import Any, NamedTuple

import ascend_jax as asc
from ascend_jax.arch import Buffer
from ascend_jax.arch.sizes import BLOCK_BYTES, FRACTAL_ROWS, round_up
from ascend_jax.errors import fault
from ascend_jax.kernels.cube import NARROWING, PANEL_BYTES, Cube, Product, Tile
from ascend_jax.kernels.panels import GmMatrix
from ascend_jax.kernels.tiling import round_down
from ascend_jax.lang.recorder import recorder
from ascend_jax.layout import c0_of

_ANY_DEPTH = 1 << 20
_L1_FOR_TABLES = 16 * 1024  # bias and scales
_SET_ATOMIC = {1: asc.set_atomic_add, 2: asc.set_atomic_max, 3: asc.set_atomic_min}
_SCALING = {
    (asc.int32, asc.float16): "DEQF16",
    (asc.int32, asc.bfloat16): "QS322BF16_PRE",
    (asc.int32, asc.int8): "REQ8",
    (asc.int32, asc.uint8): "REQ8",
    (asc.float32, asc.int8): "QF322B8_PRE",
    (asc.float32, asc.uint8): "QF322B8_PRE",
    (asc.float32, asc.float16): "QF322F16_PRE",
    (asc.float32, asc.bfloat16): "QF322BF16_PRE",
    (asc.float32, asc.float32): "QF322F32_PRE",
}


class Factors(NamedTuple):
    """The operands of one tile."""

    a: GmMatrix
    b: GmMatrix
    bias: asc.GlobalTensor | None
    m: int
    n: int
    k: int
    base: tuple[int, int]  # the largest tile
    hf32: tuple[bool, bool]  # whether it is on, and whether ties go away from zero


class Result(NamedTuple):
    """Where a tile goes, and how."""

    out: GmMatrix
    atomic: int
    scale: Any  # None, fixpipe's word for all columns, or a tensor with one for each


class Worker:
    """Holds one product at a time. All the `Matmul`s of a core share its buffers, which are cut anew for each."""

    def __init__(self, pipe: asc.TPipe) -> None:
        self._kernels_pipe = pipe
        self._cut_for: Any = None
        self._cube: Cube | None = None
        self._product: Product | None = None
        self.owner: Any = None  # whose product it holds

    def _cube_for(self, dtype: asc.DataType, base: tuple[int, int]) -> Cube:
        if self._cube is None or self._cut_for != (dtype, base):
            if self._cube:
                self.close()
                asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            m, n = (round_up(extent, FRACTAL_ROWS) for extent in base)
            try:
                tile = Tile.fit(dtype, (m, n, _ANY_DEPTH), m, n, None)
            except ValueError as error:
                raise fault("capacity", f"base_m and base_n are too large: {error}") from None
            pipe = self._kernels_pipe.remainder()
            room = round_down((recorder().chip.l1_bytes - pipe.used(Buffer.L1) - _L1_FOR_TABLES) // 2, BLOCK_BYTES)
            with_bias = round_up(n, 32) * 4 <= recorder().chip.bias_bytes
            self._cube = Cube(pipe, dtype, tile, bias=with_bias, panel_bytes=min(room, PANEL_BYTES))
            self._cut_for = dtype, base
        return self._cube

    def multiply(self, owner: Any, factors: Factors, accumulate: bool = False) -> None:
        a, b, bias, m, n, k, base, hf32 = factors
        if not accumulate:
            self.discard()
        cube = self._cube_for(a.data.dtype, base)
        if bias and not hasattr(cube, "biases"):
            raise fault("capacity", f"a bias of base_n = {base[1]} values does not fit in the bias table")
        product = self._held(owner) if accumulate else cube.start(m, n, bias)
        if (product.m, product.n) != (m, n):
            raise fault("state", f"en_partial_sum adds a {m}x{n} tile to one of {product.m}x{product.n}")
        current = recorder()
        before = current.registers
        current.set_registers(hf32=hf32[0], hf32_ties_away=hf32[1])
        cube.accumulate(product, a, b, k)
        current.set_registers(hf32=before.hf32, hf32_ties_away=before.hf32_ties_away)
        self._product, self.owner = product, owner

    def _held(self, owner: Any) -> Product:
        if self._product is None or self.owner != owner:
            raise fault(
                "state",
                "this Matmul has no tile in L0C: iterate makes one, and get_tensor_c or another Matmul's work ends it",
            )
        return self._product

    def store(self, owner: Any, *results: Result) -> None:
        product, cube = self._held(owner), self._cube
        assert cube
        cube.products.enque(product.data)
        data = cube.products.deque(cube.accumulator)
        for out, atomic, scale in results:
            dtype, per_column = out.data.dtype, isinstance(scale, asc.GlobalTensor)
            mode = _quant_mode(cube.accumulator, dtype, scale)
            word = 0 if per_column or scale is None else scale
            params = asc.FixpipeParamsV220(product.n, product.m, product.pitch, _stride(out), mode, word)
            table = [cube.fetch_scales(scale.reinterpret_cast(asc.uint32), product.n)] if per_column else []
            if atomic:
                _SET_ATOMIC[atomic](dtype)
            asc.fixpipe(out.data, data, *table, params, asc.CFG_NZ if out.fractal else asc.CFG_ROW_MAJOR)
            if atomic:
                asc.set_atomic_none()
        self.discard()

    def discard(self) -> None:
        if self._cube and self._product:
            self._cube.products.free_tensor(self._product.data)
        self._product = self.owner = None

    def close(self) -> None:
        self.discard()
        if self._cube:
            self._cube.pipe.close()
        self._cube = None


def _stride(out: GmMatrix) -> int:
    """Between strips, a row of NZ is 16 elements or a whole block. The A2 counts it in blocks."""
    if not out.fractal:
        return out.pitch
    c0 = c0_of(out.data.dtype)
    return out.pitch * max(FRACTAL_ROWS, c0) // (c0 if recorder().arch == "a2" else 1)


def _quant_mode(accumulator: asc.DataType, dtype: asc.DataType, scale: Any) -> asc.QuantModes:
    if scale is None and dtype is accumulator:
        return asc.QuantModes.NoQuant
    if scale is None and accumulator is asc.float32 and dtype in NARROWING:
        return NARROWING[dtype]
    if (accumulator, dtype) not in _SCALING:
        raise fault("unsupported", f"a Matmul cannot quantise sums of {accumulator} to {dtype}")
    if scale is None:
        raise fault("state", f"sums of {accumulator} become {dtype} only after set_quant_scalar or set_quant_vector")
    return asc.QuantModes["V" * isinstance(scale, asc.GlobalTensor) + _SCALING[accumulator, dtype]]
