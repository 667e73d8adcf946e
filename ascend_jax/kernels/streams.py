"""The pipeline that the vector kernels share: tiles stream from GM through UB and back, double-buffered."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import ascend_jax as asc
from ascend_jax.arch.sizes import BLOCK_BYTES, ceil_div
from ascend_jax.kernels.host import positive
from ascend_jax.kernels.matrices import Matrix, convert, padded
from ascend_jax.kernels.tiling import share, tile_size, usable_ub

BUFFERS = 2
LEAST_TILE = 2048  # elements; a smaller transfer costs mostly its start-up
BLOCK_CHOICES = (None, 1, 4, 8, 16, 32)
FLAT_SPACE = {"tile": (512, 1024, 2048, 4096, 6144, 8192, 12288, 16384), "blocks": BLOCK_CHOICES}


class Window(NamedTuple):
    """A rectangle of an array in GM, in elements. Its rows start `pitch` apart."""

    start: int
    cols: int
    rows: int = 1
    pitch: int = 0


def my_share(tasks: int) -> range:
    return share(tasks, int(asc.get_block_idx()), int(asc.get_block_num()))


def my_windows(count: int, tile: int) -> list[Window]:
    """This core's tiles of a flat array."""
    count, tile = int(count), int(tile)
    return [Window(index * tile, min(tile, count - index * tile)) for index in my_share(ceil_div(count, tile))]


def flat_tile(tile: int | None, count: int, element_bytes: int) -> int:
    """The caller's choice, or a tile for a kernel that takes `element_bytes` of UB for each of its elements."""
    if tile is not None:
        return positive("tile", tile)
    return tile_size(count, usable_ub() // element_bytes, LEAST_TILE, step=512)  # GM is fastest on 512-byte lines


def global_tensor(address: asc.GlobalAddress) -> asc.GlobalTensor:
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def local_tensor(pipe: asc.TPipe, size: int, dtype: asc.DataType = asc.float32) -> asc.LocalTensor:
    """Room in UB that only the vector pipe uses, and that therefore needs no queue."""
    buffer = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(buf=buffer, len=max(size, 1) * dtype.sizeof())
    return buffer.get(dtype)


def load(dst: asc.LocalTensor, src: asc.GlobalTensor, window: Window) -> None:
    """Copies a window of any alignment into a packed matrix."""
    rows, length, gap = _bursts(window, src.dtype.sizeof())
    params = asc.DataCopyExtParams(rows, length, gap, 0)
    asc.data_copy_pad(dst, src[window.start :], params, asc.DataCopyPadExtParams(src.dtype))


def store(dst: asc.GlobalTensor, src: Matrix, window: Window) -> None:
    """Copies the top left of a matrix into a window."""
    size = dst.dtype.sizeof()
    unused = (src.pitch - padded(window.cols, dst.dtype)) * size // BLOCK_BYTES if window.rows > 1 else 0
    rows, length, gap = _bursts(window, size, may_join=not unused)
    asc.data_copy_pad(dst[window.start :], src.tensor, asc.DataCopyExtParams(rows, length, unused, gap))


def _bursts(window: Window, size: int, may_join: bool = True) -> tuple[int, int, int]:
    """How many bursts, the bytes of each, and the bytes between them in GM."""
    length = window.cols * size
    if window.rows == 1 or (may_join and window.pitch == window.cols and length % BLOCK_BYTES == 0):
        return 1, window.rows * length, 0
    return window.rows, length, window.pitch * size - length


def stream_bytes(dtype: asc.DataType, working: asc.DataType | None = None, buffers: int = BUFFERS) -> int:
    """The UB that a `Reader` or a `Writer` takes for each element of its tile."""
    return buffers * dtype.sizeof() + (working.sizeof() if working and working != dtype else 0)


class _Stream:
    """An array, and a queue of tiles of `size` elements. The kernel sees them in the `working` type."""

    position: asc.TPosition

    def __init__(
        self,
        pipe: asc.TPipe,
        address: asc.GlobalAddress,
        size: int,
        working: asc.DataType | None = None,
        buffers: int = BUFFERS,
    ) -> None:
        self.array, self.dtype = global_tensor(address), address.dtype
        self.queue = asc.TQue(self.position, 1)
        pipe.init_buffer(que=self.queue, num=buffers, len=max(size, 1) * self.dtype.sizeof())
        self.converted = local_tensor(pipe, size, working) if working and working != self.dtype else None


class Reader(_Stream):
    position = asc.TPosition.VECIN

    @contextmanager
    def read(self, *windows: Window) -> Iterator[Matrix]:
        """The rows of the windows, one below the other. The kernel may overwrite them."""
        tile = _receive(self.queue, self.array, windows)
        if self.converted is None:
            yield tile
            self.queue.free_tensor(tile.tensor)
        else:
            converted = Matrix.packed(self.converted, tile.rows, tile.cols)
            convert(converted, tile)
            self.queue.free_tensor(tile.tensor)
            yield converted


class Writer(_Stream):
    position = asc.TPosition.VECOUT

    @contextmanager
    def write(self, *windows: Window) -> Iterator[Matrix]:
        """A matrix for the kernel to fill, which then goes to each window. The first window is the largest."""
        rows, cols = windows[0].rows, windows[0].cols
        if self.converted is None:
            tile = Matrix.packed(self.queue.alloc_tensor(self.dtype), rows, cols)
            yield tile
        else:
            converted = Matrix.packed(self.converted, rows, cols)
            yield converted
            tile = Matrix.packed(self.queue.alloc_tensor(self.dtype), rows, cols)
            convert(tile, converted)
        self.queue.enque(tile.tensor)
        tensor = self.queue.deque(self.dtype)
        for window in windows:
            store(self.array, tile, window)
        self.queue.free_tensor(tensor)


class Relay:
    """A queue for tiles that go from GM back to GM without touching the vector pipe."""

    def __init__(self, pipe: asc.TPipe, size: int, dtype: asc.DataType) -> None:
        self.queue = asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 1)
        pipe.init_buffer(que=self.queue, num=BUFFERS, len=max(size, 1) * dtype.sizeof())

    @contextmanager
    def carry(self, src: asc.GlobalTensor, *windows: Window) -> Iterator[Matrix]:
        """The rows of the windows, one below the other, ready to be stored."""
        tile = _receive(self.queue, src, windows)
        yield tile
        self.queue.free_tensor(tile.tensor)


def _receive(queue: asc.TQueBind, src: asc.GlobalTensor, windows: tuple[Window, ...]) -> Matrix:
    tensor = queue.alloc_tensor(src.dtype)
    pitch, rows = padded(windows[0].cols, src.dtype), 0
    for window in windows:
        load(tensor[rows * pitch :], src, window)
        rows += window.rows
    queue.enque(tensor)
    return Matrix(queue.deque(src.dtype), rows, windows[0].cols, pitch)
