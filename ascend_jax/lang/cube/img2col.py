"""img2col as pure JAX functions, outside any kernel: from plain arguments, or from the registers' words."""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ascend_jax.arch.sizes import FRACTAL_ROWS, ceil_div
from ascend_jax.arrays import as_jax
from ascend_jax.isa.contraction import Window, take_pixels
from ascend_jax.isa.cube.words import unpack_fmatrix, unpack_l3d_rpt, unpack_padding
from ascend_jax.isa.program import POISON
from ascend_jax.layout.moving import move

MAX_ELEMENTS = 2**31 - 1


def _cut(
    pixels: jax.Array,
    pad_value: jax.Array,
    window: Window,
    image: tuple[Any, Any, Any],
    row: jax.Array,
    tap: jax.Array,
    count: int,
    wanted: Any = True,
) -> jax.Array:
    """Rows and column blocks of the matrix of `count` images [C1, H, W], one under the other. The rest is poison."""
    c1, height, width = image
    out_height, out_width = (jnp.maximum(size, 0) for size in window.output(height, width))
    per_image, row = out_height * out_width, row[:, None]
    pixel, inside = window.source(height, width, row % per_image, tap)
    pixel += row // per_image * (c1 * height * width)
    exists = wanted & (row >= 0) & (row < count * per_image) & (tap >= 0) & (tap < c1 * math.prod(window.filter))
    poison = np.full((1, pixels.shape[1] * pixels.dtype.itemsize), POISON, np.uint8).view(pixels.dtype)
    # Poison is one more pixel, after the last: `take_pixels` clips an index to it.
    with_poison = move(lambda *parts: jnp.concatenate(parts), pixels, jnp.asarray(poison))
    taken = take_pixels(with_poison[None, None], pad_value, jnp.where(exists, pixel, len(pixels)), inside | ~exists)
    return taken.reshape(len(row), -1)


@partial(jax.jit, static_argnums=(4, 5, 6))
def _img2col(
    fmap: jax.Array, pad_value: jax.Array, pos_m: Any, pos_k: Any, window: Window, rows: int, cols: int
) -> jax.Array:
    *batch, c1, height, width, c0 = fmap.shape
    taps = pos_k // c0 + jnp.arange(ceil_div(cols + c0 - 1, c0))
    image, pixels = (c1, height, width), fmap.reshape(-1, c0)
    blocks = _cut(pixels, pad_value, window, image, pos_m + jnp.arange(rows), taps, math.prod(batch))
    return move(lambda x, start: jax.lax.dynamic_slice_in_dim(x, start, cols, 1), blocks, indices=(pos_k % c0,))


def _integers(name: str, values: Any, count: int, lowest: int) -> Any:
    numbers = tuple(map(operator.index, values if np.ndim(values) else (values,) * count))
    if len(numbers) != count or min(numbers) < lowest:
        raise ValueError(f"{name} takes {count} integers of at least {lowest}, not {values!r}")
    return numbers


def _extent(name: str, start: Any, size: int | None, edge: int) -> int:
    if isinstance(start, jax.core.Tracer):
        if size is None:
            raise ValueError(f"with a traced start, the number of {name} must be given")
        return operator.index(size)
    first = operator.index(start)
    size = edge - first if size is None else operator.index(size)
    if first < 0 or size < 0 or first + size > edge:
        raise ValueError(f"{name} {first}..{first + size} lie outside the img2col matrix, which has {edge}")
    return size


def _elements(name: str, array: Any) -> jax.Array:
    array = as_jax(array)
    if array.dtype.itemsize > 4 or array.dtype == bool or "int4" in array.dtype.name or not array.size:
        raise ValueError(f"{name} must hold numbers of 1, 2 or 4 bytes, not {array.dtype}{list(array.shape)}")
    return array


def _pad_element(value: Any, dtype: np.dtype) -> jax.Array:
    if isinstance(value, jax.Array):
        return value.astype(dtype).reshape(())
    element = np.asarray(value).astype(dtype).reshape(())
    if jnp.issubdtype(dtype, jnp.integer) and element != value:
        raise ValueError(f"pad_value {value!r} is not a value of {dtype}")
    return jnp.asarray(element)


def img2col(
    fmap: Any,
    filter: Sequence[int] | int = (1, 1),
    stride: Sequence[int] | int = (1, 1),
    dilation: Sequence[int] | int = (1, 1),
    pad: Sequence[int] | int = (0, 0, 0, 0),
    pad_value: Any = 0,
    pos_m: Any = 0,
    pos_k: Any = 0,
    rows: int | None = None,
    cols: int | None = None,
) -> jax.Array:
    """A window of the img2col matrix of an NC1HWC0 or NDC1HWC0 array; by default all of it.

    Rows run over (n, d, oh, ow) and columns over (c1, kh, kw, c0). Pairs are (h, w), and `pad` is (left, right, top,
    bottom). `pad_value`, `pos_m` and `pos_k` may be traced.
    """
    fmap = _elements("fmap", fmap)
    if fmap.ndim not in (5, 6):
        raise ValueError(f"fmap must be [N, C1, H, W, C0] or [N, D, C1, H, W, C0], not {list(fmap.shape)}")
    pairs = (_integers(*named, 2, 1) for named in (("filter", filter), ("stride", stride), ("dilation", dilation)))
    window = Window(*pairs, _integers("pad", pad, 4, 0))  # type: ignore[call-arg]
    *batch, c1, height, width, c0 = fmap.shape
    output = window.output(height, width)
    if min(output) < 1:
        raise ValueError(f"the filter does not fit the padded image of {height}x{width}: {window}")
    edges = math.prod((*batch, *output)), c1 * math.prod(window.filter) * c0
    rows, cols = _extent("rows", pos_m, rows, edges[0]), _extent("columns", pos_k, cols, edges[1])
    if max(rows * cols, *edges) > MAX_ELEMENTS:
        raise ValueError(f"{rows}x{cols} of a {edges[0]}x{edges[1]} matrix passes the limit of {MAX_ELEMENTS} elements")
    if not rows * cols:
        return jnp.zeros((rows, cols), fmap.dtype)
    return _img2col(fmap, _pad_element(pad_value, fmap.dtype), pos_m, pos_k, window, rows, cols)


def img2col_from_registers(
    source: Any,
    fmatrix: Any,
    l3d_rpt: Any,
    padding: Any,
    *,
    channel_size: Any,
    rows: int,
    cols: int,
    filter: tuple[Any, Any] = (1, 1),
    stride: tuple[Any, Any] = (1, 1),
    dilation: tuple[Any, Any] = (1, 1),
    pos_m: Any = 0,
    pos_k: Any = 0,
    repeats: int = 1,
) -> jax.Array:
    """The windows [repeats, rows, cols] that a 3D load takes from `source`, the elements of L1 from its start on.

    All but the result's shape may be traced, so one compiled function can sweep a batch of register words. `pos_k`
    counts whole blocks of C0, rounded down. Poison fills what lies past the matrix, `repeat_time` or `source`.
    """
    source = _elements("source", source)
    size = source.dtype.itemsize
    c0 = 32 // size
    if source.size % c0:
        raise ValueError(f"source must hold whole blocks of {c0} elements, not {source.size}")
    image, rpt = unpack_fmatrix(fmatrix), unpack_l3d_rpt(l3d_rpt)
    pad_value = unpack_padding(padding).bits.astype(f"uint{8 * size}").view(source.dtype)
    window, shape = Window(filter, stride, dilation, tuple(image[2:])), (channel_size // c0, image.height, image.width)

    def one_window(repeat: jax.Array) -> jax.Array:
        along_m, along_k = (repeat * rpt.repeat_stride * (rpt.repeat_mode == mode) for mode in (0, 1))
        row = pos_m + along_m * FRACTAL_ROWS + jnp.arange(rows)
        tap = pos_k // c0 + along_k + jnp.arange(ceil_div(cols, c0))
        return _cut(source.reshape(-1, c0), pad_value, window, shape, row, tap, 1, repeat < rpt.repeat_time)[:, :cols]

    return jax.vmap(one_window)(jnp.arange(repeats))
