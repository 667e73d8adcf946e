"""What a `Matmul` has been told to multiply, and the tiles that this makes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ascend_jax as asc
from ascend_jax.adv.config import MatmulType
from ascend_jax.adv.enums import CubeFormat, IterateOrder, LayoutMode
from ascend_jax.adv.worker import Factors
from ascend_jax.arch.sizes import FRACTAL_ROWS, round_up
from ascend_jax.errors import fault
from ascend_jax.kernels.panels import GmMatrix
from ascend_jax.kernels.tiling import spans
from ascend_jax.layout import c0_of


class Span(NamedTuple):
    """A tile of the result."""

    row: int
    col: int
    m: int
    n: int


class Stored(NamedTuple):
    """A batch of matrices of `rows` by `cols` stored elements."""

    data: Any
    kind: MatmulType
    rows: int
    cols: int
    transposed: bool = False

    @property
    def strip(self) -> int:
        return max(c0_of(self.data.dtype), FRACTAL_ROWS)

    def matrix(self, pitch: int | None = None, offset: int = 0) -> GmMatrix:
        fractal = self.kind.format == CubeFormat.NZ
        pitch = round_up(self.rows, FRACTAL_ROWS) if fractal else pitch or self.cols
        return GmMatrix(self.data[offset:], pitch, self.transposed, fractal)

    def item(self, index: int, rows: int, axes: tuple[int, ...], stride: int = 0) -> GmMatrix:
        """Matrix `index`, of `rows` stored rows. `axes` are the b, s, n, g and d of the layouts that have heads."""
        batch, sequence, groups, group, width = axes
        heads, layout = groups * group, self.kind.layout
        if layout in (LayoutMode.NONE, LayoutMode.NORMAL):
            pitch, offset = self.cols, index * rows * self.cols
            if self.kind.format == CubeFormat.NZ:
                offset = index * round_up(self.rows, FRACTAL_ROWS) * round_up(self.cols, c0_of(self.data.dtype))
        elif min(axes) < 1:
            raise fault("state", f"{LayoutMode(layout).name} needs the tiling's layout_info fields, not {axes}")
        elif layout == LayoutMode.BSNGD:
            pitch, offset = heads * width, (index // heads * sequence * heads + index % heads) * width
        elif layout == LayoutMode.SBNGD:
            pitch, offset = batch * heads * width, index * width
        else:
            pitch, offset = width, index * sequence * width
        return self.matrix(pitch, index * stride if stride else offset)


def result_at(out: GmMatrix, row: int, col: int) -> GmMatrix:
    """As `GmMatrix.at`, but a result's fractals are at least 16 wide."""
    if not out.fractal:
        return out.at(row, col)
    return out._replace(data=out.data[col * out.pitch + row * max(c0_of(out.data.dtype), FRACTAL_ROWS) :])


@dataclass
class Problem:
    sizes: dict[str, int] = field(default_factory=dict)  # the tiling's fields, and `k_c` for the result's row length
    a: tuple[asc.GlobalTensor, bool] | None = None  # and whether it is transposed
    b: tuple[asc.GlobalTensor, bool] | None = None
    bias: asc.GlobalTensor | None = None
    scale: Any = None
    hf32: tuple[bool, bool] = (False, False)

    def size(self, *names: str) -> tuple[int, ...]:
        for name in names:
            if name not in self.sizes:
                raise fault("state", "this Matmul has no tiling: give one to register_matmul or to init")
            if self.sizes[name] < 1:
                raise fault("range", f"{name} is {self.sizes[name]}, but a Matmul's sizes must be positive")
        return tuple(self.sizes[name] for name in names)

    @property
    def single(self) -> tuple[int, ...]:
        return self.size("single_core_m", "single_core_n", "single_core_k")

    def axes(self, matrix: str) -> tuple[int, ...]:
        names = ("b", "s1", "n", "g", "s2") if matrix == "c" else "bsngd"
        return tuple(self.sizes[f"{matrix}_layout_info_{axis}"] for axis in names)

    def operands(self, a: MatmulType, b: MatmulType) -> tuple[Stored, Stored]:
        if self.a is None or self.b is None:
            raise fault("state", "call set_tensor_a and set_tensor_b first")
        m, k_a, k_b, n = self.size("m", "k_a", "k_b", "n")
        left = Stored(self.a[0], a, k_a, m, True) if self.a[1] else Stored(self.a[0], a, m, k_a)
        right = Stored(self.b[0], b, n, k_b, True) if self.b[1] else Stored(self.b[0], b, k_b, n)
        return left, right

    def result(self, data: Any, kind: MatmulType) -> Stored:
        m, n = self.size("m", "n")
        return Stored(data, kind, m, self.sizes.get("k_c") or n)

    def tiles(self) -> Iterator[Span]:
        (m, n, _), (base_m, base_n) = self.single, self.size("base_m", "base_n")
        rows, cols = spans(m, base_m), spans(n, base_n)
        if self.sizes["iterate_order"] == IterateOrder.ORDER_N:
            return (Span(row, col, height, width) for row, height in rows for col, width in cols)
        return (Span(row, col, height, width) for col, width in cols for row, height in rows)

    def factors(self, a: GmMatrix, b: GmMatrix, tile: Span, bias_offset: int = 0) -> Factors:
        bias = self.bias and self.bias[bias_offset + tile.col :]
        base_m, base_n = self.size("base_m", "base_n")
        operands = a.at(tile.row, 0), b.at(0, tile.col), bias
        return Factors(*operands, tile.m, tile.n, self.single[2], (base_m, base_n), self.hf32)

    def scale_of(self, tile: Span) -> Any:
        return self.scale[tile.col :] if isinstance(self.scale, asc.GlobalTensor) else self.scale
