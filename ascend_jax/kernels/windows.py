"""The part of an image that a tile of a convolution reads, and img2col from it."""

from collections.abc import Callable
from typing import NamedTuple

import ascend_jax as asc
from ascend_jax.arch.sizes import BLOCK_BYTES, FRACTAL_ROWS, ceil_div, round_up
from ascend_jax.kernels.panels import MAX_FIELD, copy_rows, copy_run
from ascend_jax.layout import c0_of

# The widths of img2col's fields. A window stays within them, so the convolution itself has no limits.
MAX_STRIDE = 63
MAX_BYTE_FIELD = 255  # taps, dilation and padding
MAX_CHANNEL_BLOCKS = 2047

Span = tuple[int, int]  # a start and a count


class Reach(NamedTuple):
    """Along one axis, what some outputs read through some taps: padding, pixels of the image, padding."""

    before: int
    start: int
    pixels: int
    after: int
    taps: int
    stride: int
    dilation: int


class Axis(NamedTuple):
    """One spatial axis of a convolution."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def outputs(self) -> int:
        spare = self.before + self.size + self.after - self.extent(1, self.taps)
        return 0 if spare < 0 else spare // self.stride + 1

    @property
    def most_outputs(self) -> int:
        return self.outputs if self.stride <= MAX_STRIDE else 1

    @property
    def most_taps(self) -> int:
        return min(self.taps, MAX_BYTE_FIELD) if self.dilation <= MAX_BYTE_FIELD else 1

    def extent(self, outputs: int, taps: int) -> int:
        return (outputs - 1) * self.stride + (taps - 1) * self.dilation + 1

    def slack(self) -> int:
        """Pixels that a window takes beyond its last tap, so that neighbouring windows leave no gap."""
        return self.stride - 1 if self.stride <= MAX_STRIDE else 0

    def reach(self, outputs: Span, taps: Span) -> Reach:
        low = outputs[0] * self.stride + taps[0] * self.dilation - self.before
        extent = self.extent(outputs[1], taps[1])
        before, after = min(max(-low, 0), extent), min(max(low + extent - self.size, 0), extent)
        count = extent - before - after
        if count:
            count = min(count + self.slack(), self.size - max(low, 0))
        stride = self.stride if self.stride <= MAX_STRIDE else 1
        dilation = self.dilation if self.dilation <= MAX_BYTE_FIELD else 1
        return Reach(before, max(low, 0), count, after, taps[1], stride, dilation)


class Slab(NamedTuple):
    """The size of the largest window: it serves `rows` x `cols` outputs, for some of the filter."""

    rows: int = 1
    cols: int = 1
    channel_blocks: int = 1
    filter_rows: int = 1
    filter_cols: int = 1

    def nbytes(self, height: Axis, width: Axis) -> int:
        rows = height.extent(self.rows, self.filter_rows) + height.slack()
        return self.channel_blocks * rows * (width.extent(self.cols, self.filter_cols) + width.slack()) * BLOCK_BYTES

    @classmethod
    def fit(cls, height: Axis, width: Axis, channel_blocks: int, c0: int, pixels: int, room: int) -> "Slab":
        """Grows a window, in the order that saves most traffic, until it fills `room` bytes or a tile of `pixels`."""
        slab = cls()

        def grow(field: str, most: int) -> int:
            nonlocal slab
            low, high = getattr(slab, field), most
            while low < high:
                wider = slab._replace(**{field: (low + high + 1) // 2})
                terms = wider.channel_blocks * wider.filter_rows * wider.filter_cols * c0
                if wider.nbytes(height, width) <= room and terms <= MAX_FIELD:
                    slab, low = wider, getattr(wider, field)
                else:
                    high = getattr(wider, field) - 1
            return low

        grow("cols", min(width.most_outputs, FRACTAL_ROWS))
        # Terms run over (channel block, filter row, filter column), and a slab's must be consecutive.
        whole_filter = grow("filter_cols", width.most_taps) == width.taps
        whole_filter = whole_filter and grow("filter_rows", height.most_taps) == height.taps
        grow("cols", min(width.most_outputs, pixels))
        if whole_filter:
            grow("channel_blocks", min(channel_blocks, MAX_CHANNEL_BLOCKS))
        if grow("cols", width.most_outputs) == width.outputs:
            grow("rows", min(height.most_outputs, pixels // width.outputs))
        return slab


def pixel_lanes(channels: int, c0: int, height: Axis, width: Axis, slab: Slab) -> int:
    """The channels in a block: C0, or as few as 4 for an image whose windows are plain runs of whole rows."""
    whole_rows = slab.cols == width.outputs and slab.filter_cols == width.taps
    whole_rows = whole_rows and width.reach((0, width.outputs), (0, width.taps)).pixels == width.size
    if whole_rows and max(height.before, height.after, width.before, width.after) <= MAX_BYTE_FIELD:
        return min(c0, max(4, 1 << (channels - 1).bit_length()))
    return c0


class Window(NamedTuple):
    """An image [C1, H, W, C0] in L1, seen as its img2col matrix from row `pixel` and column `term` on."""

    data: asc.LocalTensor
    channels: int
    rows: Reach
    cols: Reach
    pixel: int = 0
    term: int = 0
    k_major: bool = True

    @classmethod
    def fetch(
        cls, l1: asc.LocalTensor, image: asc.GlobalTensor, size: Span, channels: int, rows: Reach, cols: Reach
    ) -> "Window":
        """Copies the reached pixels of an image [C1, *size, C0] into L1."""
        c0, (height, width) = c0_of(l1.dtype), size
        channel_blocks = ceil_div(channels, c0)
        held_rows, held_cols, corner = rows, cols, 0
        if not (rows.pixels and cols.pixels) or max(rows.before, rows.after, cols.before, cols.after) > MAX_BYTE_FIELD:
            # More padding than img2col can add, so the zeros go into L1.
            held_rows, held_cols = (
                r._replace(before=0, pixels=r.before + r.pixels + r.after, after=0) for r in (rows, cols)
            )
            corner = rows.before * held_cols.pixels + cols.before
            blocks = channel_blocks * held_rows.pixels * held_cols.pixels
            asc.init_const_value(l1.reinterpret_cast(asc.half), asc.InitConstValueParams(1, blocks, 0, 0))
            asc.pipe_barrier(asc.PipeID.PIPE_MTE2)
        if channels < c0:  # whole rows of narrow pixels
            copy_run(l1, image[rows.start * width * channels :], rows.pixels * width * channels)
        elif rows.pixels and cols.pixels:
            dst, src = l1[corner * c0 :], image[(rows.start * width + cols.start) * c0 :]
            plane = held_rows.pixels * held_cols.pixels
            if held_cols.pixels == cols.pixels == width:
                copy_rows(dst, src, channel_blocks, rows.pixels * width, plane, height * width)
            else:
                for row in range(rows.pixels):
                    from_row = dst[row * held_cols.pixels * c0 :], src[row * width * c0 :]
                    copy_rows(*from_row, channel_blocks, cols.pixels, plane, height * width)
        return cls(l1, channels, held_rows, held_cols)

    def from_pixel(self, pixel: int) -> Callable[[int], "Window"]:
        """The left operand of the tile whose first output is `pixel`."""
        return lambda term: self._replace(pixel=pixel, term=term)

    def load_left(self, l0: asc.LocalTensor, m: int, first: int, k: int) -> None:
        rows, cols = self.rows, self.cols
        if asc.current_chip().arch == "a5":
            asc.set_load_data_repeat(asc.LoadDataRepeatParam())
        params = asc.LoadData3DParamsV2(
            pad_list=(cols.before, cols.after, rows.before, rows.after),
            l1_h=rows.pixels,
            l1_w=cols.pixels,
            channel_size=self.channels,
            k_extension=k,
            m_extension=round_up(m, FRACTAL_ROWS),
            k_start_pt=self.term + first,
            m_start_pt=self.pixel,
            stride_w=cols.stride,
            stride_h=rows.stride,
            filter_w=cols.taps,
            filter_h=rows.taps,
            dilation_filter_w=cols.dilation,
            dilation_filter_h=rows.dilation,
        )
        asc.load_data(l0, self.data, params)
