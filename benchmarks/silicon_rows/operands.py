"""The sides of a matrix product, in each way that GM may store them."""

from dataclasses import dataclass

import ascend_jax as asc
from ascend_jax.arch.sizes import ceil_div, round_up

from .product import Span
from .replay import Tensors


def is_950() -> bool:
    return asc.current_chip().arch == "a5"


@dataclass
class Matrix:
    """`outer` is m for A and n for B. A tile's `part` is its extent along that axis."""

    side: int
    dtype: asc.DataType
    outer: int
    k: int
    base_outer: int
    base_k: int
    steps: int
    k_first: bool = False  # stored as [k, outer]
    fractal: bool = False  # stored as NZ

    def __post_init__(self) -> None:
        self.c0 = 32 // self.dtype.sizeof()
        self.l1_elements = round_up(self.base_outer, 32 if self.c0 == 32 else 16) * self.steps * self.base_k

    def start_of(self, outer: int, k: int = 0) -> int:
        (row, col), (rows, cols) = self._stored(outer, k), self._stored(self.outer, self.k)
        return col * round_up(rows, 16) + row * self.c0 if self.fractal else row * cols + col

    def _stored(self, outer: int, k: int) -> tuple[int, int]:
        return (k, outer) if self.k_first else (outer, k)

    def load(self, l1: asc.LocalTensor, tensors: Tensors, part: int, chunk: Span) -> None:
        source = tensors[self.side][self.start_of(0, chunk[0]) :]
        (rows, cols), (all_rows, pitch) = self._stored(part, chunk[1]), self._stored(self.outer, self.k)
        padded = round_up(rows, 16)
        if self.fractal:
            asc.data_copy(
                l1, source, asc.DataCopyParams(ceil_div(cols, self.c0), padded, round_up(all_rows, 16) - padded)
            )
        elif pitch < 2**16:
            asc.data_copy(l1, source, asc.Nd2NzParams(1, rows, cols, 0, pitch, padded, 1, 0))
        else:  # more than the field holds
            for row in range(rows):
                asc.data_copy(
                    l1[row * self.c0 :], source[row * pitch :], asc.Nd2NzParams(1, 1, cols, 0, cols, padded, 1, 0)
                )

    def feed(self, l0: asc.LocalTensor, l1: asc.LocalTensor, part: int, chunk: Span, step: Span) -> None:
        c0, first = self.c0, step[0] - chunk[0]
        (top, left), (rows, cols) = self._stored(0, first), self._stored(part, step[1])
        height = round_up(self._stored(part, chunk[1])[0], 16)
        down, across = ceil_div(rows, 16), ceil_div(cols, c0)
        if is_950():
            shape = top // 16, left // c0, down, across, height // 16, ceil_div(part, 16), self.k_first
            asc.load_data(l0, l1, asc.LoadData2DParamsV2(*shape))
        elif self.k_first and c0 == 32:
            for square in range(ceil_div(rows, 32)):
                params = asc.LoadData2dTransposeParams(top // 32 + square, across, height // 32, 1, 0)
                asc.load_data_with_transpose(l0[square * across * 1024 :], l1, params)
        elif self.k_first or self.side == 0:
            window = {"m_start_pt": top, "m_extension": down * 16, "k_extension": across * c0}
            params = asc.LoadData3DParamsV2(l1_w=height, channel_size=across * c0, en_transpose=self.k_first, **window)
            asc.load_data(l0, l1[left * height :], params)
        else:
            for strip in range(across):
                asc.load_data(
                    l0[strip * height * c0 :], l1[(left + strip * c0) * height :], asc.LoadData2DParams(0, down, 1)
                )


@dataclass
class ScaledMatrix(Matrix):
    """With a byte of scale for each 32 of k. The scales are fetched into L1, but the multiply leaves them out."""

    loads_per_scale_load: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.scales_at = self.l1_elements
        self.scales = self.loads_per_scale_load * self.steps * self.base_k // 32  # to a row
        self.l1_elements += round_up(self.base_outer, 16) * round_up(self.scales, 32)

    def load(self, l1: asc.LocalTensor, tensors: Tensors, part: int, chunk: Span) -> None:
        super().load(l1, tensors, part, chunk)
        first, pitch = chunk[0] // 32, self.k // 32
        if first % self.scales == 0:
            params = asc.Nd2NzParams(1, part, min(self.scales, pitch - first), 0, pitch, round_up(part, 16), 1, 0)
            asc.data_copy(l1[self.scales_at :], tensors[3 + self.side][first:], params)
