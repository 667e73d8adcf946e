"""Convolutions from NC1HWC0 and FRACTAL_Z, as a matrix product whose A side img2col makes."""

import math
import re
from dataclasses import dataclass

import ascend_jax as asc
from ascend_jax.arch.sizes import ceil_div, round_up
from ascend_jax.kernels.windows import Axis

from .matmul import blocks_of, lines_of
from .operands import Matrix, is_950
from .product import Product, Span, Tile, narrowing
from .replay import Tensors
from .rows import Fields, Rebuilt, array, block, in_gm, jit

_LIST = r"\d+(?:\s*[x×,]\s*\d+(?!\s*[x×]\s*\d+\s*(?:filter|kernel)))*"


def _numbers(text: str, *patterns: str) -> list[int]:
    found = next(filter(None, (re.search(pattern, text, re.IGNORECASE) for pattern in patterns)), None)
    return [int(number) for number in re.findall(r"\d+", found[1])] if found else []


def _stated(text: str, word: str) -> list[int]:
    """From `stride 2`, `strides (2, 1)`, `stride and dilation of 1` and so on."""
    return _numbers(text, rf"{word}\w*(?:(?:,| and|, and) (?:stride|dilation|pad)\w*)*[^\d,;]{{0,12}}({_LIST})")


def axes_of(fields: Fields) -> tuple[Axis, Axis]:
    """Height and width. The shapes settle what the `op` text leaves out."""
    text, (images, c1, *sizes, c0) = fields["op"], fields["x_shape_nc1hwc0"]
    taps = (fields.get("k") or fields["w_shape_fractal_z"][0] * c0) // (c1 * c0)
    pairs = [(int(h), int(w)) for h, w in re.findall(r"(?=\b(\d+)\s*(?:[x×,]|by)\s*(\d+))", text)]
    window = next((pair for pair in pairs if math.prod(pair) == taps), (math.isqrt(taps), taps // math.isqrt(taps)))
    strides, dilations = ((_stated(text, word) or [1]) * 2 for word in ("strid", "dilat"))
    pads = _stated(text, "pad") or [0]
    stated = pads[:4] if len(pads) >= 4 else [(pads * 2)[i // 2] for i in range(4)]
    same = [dilations[i // 2] * (window[i // 2] - 1) // 2 for i in range(4)]
    choices = [
        tuple(Axis(sizes[i], window[i], strides[i], dilations[i], *pads[2 * i : 2 * i + 2]) for i in (0, 1))
        for pads in (stated, same, [0] * 4)
    ]
    return next((axes for axes in choices if images * axes[0].outputs * axes[1].outputs == fields.get("m")), choices[0])


@dataclass
class FeatureMap:
    """A tile's `part` is its span of one image's output pixels."""

    dtype: asc.DataType
    height: Axis
    width: Axis
    c0: int
    base_m: int
    base_k: int
    steps: int

    def __post_init__(self) -> None:
        self.per_plane = self.height.taps * self.width.taps * self.c0  # columns of A from C0 channels
        chunk = self.steps * self.base_k
        planes = ceil_div(chunk + self.per_plane - math.gcd(chunk, self.per_plane), self.per_plane)
        rows = self._rows((self.width.outputs - 1, self.base_m))
        self.l1_elements = planes * min(len(rows), self.height.size) * self.width.size * self.c0

    def _rows(self, part: Span) -> range:
        """Of the input, padding included."""
        first, last = (pixel // self.width.outputs * self.height.stride for pixel in (part[0], sum(part) - 1))
        return range(first - self.height.before, last - self.height.before + self.height.extent(1, self.height.taps))

    def _inside(self, part: Span) -> range:
        return range(max(self._rows(part).start, 0), min(self._rows(part).stop, self.height.size))

    def _planes(self, chunk: Span) -> range:
        return range(chunk[0] // self.per_plane, ceil_div(sum(chunk), self.per_plane))

    def load(self, l1: asc.LocalTensor, tensors: Tensors, part: Span, chunk: Span) -> None:
        rows, planes, (height, width) = self._inside(part), self._planes(chunk), (self.height.size, self.width.size)
        source = tensors[0][(planes.start * height + rows.start) * width * self.c0 :]
        asc.data_copy(l1, source, asc.DataCopyParams(len(planes), len(rows) * width, (height - len(rows)) * width))

    def feed(self, l0: asc.LocalTensor, l1: asc.LocalTensor, part: Span, chunk: Span, step: Span) -> None:
        rows, inside, planes, height, width = (
            self._rows(part),
            self._inside(part),
            self._planes(chunk),
            self.height,
            self.width,
        )
        params = asc.LoadData3DParamsV2(
            pad_list=(width.before, width.after, inside.start - rows.start, rows.stop - inside.stop),
            l1_h=len(inside),
            l1_w=width.size,
            channel_size=len(planes) * self.c0,
            k_extension=step[1],
            m_extension=min(round_up(part[1], 16), round_up(sum(part), width.outputs) - part[0]),
            k_start_pt=step[0] - planes.start * self.per_plane,
            m_start_pt=part[0] % width.outputs,
            stride_w=width.stride,
            stride_h=height.stride,
            filter_w=width.taps,
            filter_h=height.taps,
            dilation_filter_w=width.dilation,
            dilation_filter_h=height.dilation,
        )
        if is_950():
            asc.set_load_data_repeat(asc.LoadDataRepeatParam())
        asc.load_data(l0, l1, params)


def convolution(fields: Fields, cores: dict[str, int]) -> Rebuilt:
    (height, width), (images, c1, _, _, c0) = axes_of(fields), fields["x_shape_nc1hwc0"]
    x_type, w_type, y_type = (asc.DataType(name) for role, name in fields["dtypes"].items() if role != "accumulator")
    pixels, blocks, (base_m, base_n, base_k) = height.outputs * width.outputs, cores["cube"], fields["base_m_n_k"]
    m, k = images * pixels, c1 * height.taps * width.taps * c0
    n = fields.get("n") or math.prod(fields["w_shape_fractal_z"]) // k
    a_steps, b_steps = (steps or 1 for steps in fields["base_k_steps_per_l1_load"].values())
    fmap = FeatureMap(x_type, height, width, c0, base_m, base_k, a_steps)
    weights = Matrix(1, w_type, n, k, base_n, base_k, b_steps, fractal=True)  # FRACTAL_Z is NZ of [n, k]

    def store(tile: Tile, result: asc.LocalTensor, unit_flag: int) -> None:
        stride = pixels * 16 if is_950() else pixels * y_type.sizeof() // 2
        options = {"quant_pre": narrowing(y_type, result.dtype), "unit_flag": unit_flag}
        params = asc.FixpipeParamsV220(round_up(tile.cols, 16), tile.rows, round_up(tile.rows, 16), stride, **options)
        asc.fixpipe(tile.tensors[2], result, params, asc.FixpipeConfig(asc.CO2Layout.NZ))

    product = Product({"schedule": "load on demand"} | fields, (fmap, weights), k, (base_m, base_n, base_k), store)
    x_shape, n_padded = fields["x_shape_nc1hwc0"], round_up(n, 16)

    @jit
    def convolve(x: asc.GlobalAddress, w: asc.GlobalAddress, y: asc.GlobalAddress) -> None:
        gm = in_gm(x, fields, "a", "x"), in_gm(w, fields, "b", "w"), in_gm(y, fields, "c", "y")
        tiles = []
        for (first, count), columns in blocks_of(fields, m, n, blocks, block()):
            for image in range(first // pixels, ceil_div(first + count, pixels)):
                start, stop = max(first - image * pixels, 0), min(first + count - image * pixels, pixels)
                lines = lines_of(fields, ((start, stop - start), columns), base_m, base_n, m_outermost=True)
                for part, (left, cols) in (cell for line in lines for cell in line):
                    in_y = (image * n_padded + left) * pixels + part[0] * 16
                    starts = image * math.prod(x_shape[1:]), weights.start_of(left), in_y
                    tiles.append(Tile(tuple(t[at:] for t, at in zip(gm, starts)), part[1], cols, (part, cols)))
        product.run(tiles)

    arrays = array(x_type, *x_shape), array(w_type, k, n_padded), array(y_type, m, n_padded)
    return Rebuilt.whole(convolve[blocks].trace(*arrays, kernel_type=asc.KernelType.AIC_ONLY))
