"""Random tilings of products and convolutions, sensible or not: what the engine merges.

The data is small whole numbers, so the order of a sum does not matter.
"""

import numpy as np
from shorthand import gm

import ascend_jax as asc

P = asc.TPosition


def _local(position, dtype=asc.float16, address=0):
    return asc.LocalTensor(dtype, position, address)


def _cuts(rng, size, step):
    """Start and length of each tile."""
    tile = step * int(rng.integers(1, 3))
    return [(start, min(tile, size - start)) for start in range(0, size, tile)]


def _whole_numbers(rng, *shape):
    return rng.integers(-4, 5, shape).astype(np.float16)


def _fractals(count):
    return (count + 15) // 16


def product_program(seed):
    """Some tiles of A @ B.T, each over some of the depth in any order, with partial sums stored on the way."""
    rng = np.random.default_rng(seed)
    m, n, k = (int(size) for size in rng.integers(2, 70, 3))
    rows, columns, depths = (_cuts(rng, size, 16) for size in (m, n, k))
    skip, shuffle, peek = rng.random(3) < 0.35
    tiles = [
        (row, column, [depths[at] for at in (rng.permutation if shuffle else np.arange)(len(depths))])
        for row in rows
        for column in columns
        if not (skip and rng.random() < 0.3)
    ]
    drops = rng.random(len(tiles)) < 0.3 * skip

    def kernel(a, b, c, early):
        accumulator = _local(P.CO1, asc.float32)
        for ((top, height), (left, width), parts), drop in zip(tiles, drops):
            store = asc.FixpipeParamsV220(width, height, 16 * _fractals(height), n)
            for index, (along, depth) in enumerate(parts[int(drop and len(parts) > 1) :]):
                strips, l1 = _fractals(depth), _local(P.A1)
                for strip in range(_fractals(height)):
                    part = asc.Nd2NzParams(1, min(16, height - 16 * strip), depth, 0, k, 16, 1, 0)
                    asc.data_copy(l1[256 * strip * strips :], gm(a)[(top + 16 * strip) * k + along :], part)
                asc.load_data(_local(P.A2), l1, asc.LoadData2DParams(0, strips * _fractals(height), 1))
                part = asc.Nd2NzParams(1, width, depth, 0, k, 16 * _fractals(width), 1, 0)
                asc.data_copy(l1, gm(b)[left * k + along :], part)
                asc.load_data(_local(P.B2), l1, asc.LoadData2DParams(0, strips * _fractals(width), 1))
                sizes = asc.MmadParams(m=max(height, 2), n=width, k=depth, cmatrix_init_val=index == 0)
                asc.mmad(accumulator, _local(P.A2), _local(P.B2), sizes)
                if peek and index == 1:
                    asc.fixpipe(gm(early)[top * n + left :], accumulator, store)
            asc.fixpipe(gm(c)[top * n + left :], accumulator, store)

    arrays = [_whole_numbers(rng, m, k), _whole_numbers(rng, n, k), *np.ones((2, m, n), np.float32)]
    return asc.jit(kernel)[1].trace(*arrays), arrays


def convolution_program(seed):
    """Bands of an image's output rows, which may overlap, leave gaps, or pad where the image has real rows."""
    rng = np.random.default_rng(seed)
    height, width, blocks = (int(size) for size in rng.integers([8, 5, 1], [15, 8, 3]))
    taps, stride, dilation, pad = (int(size) for size in rng.integers([2, 1, 1, 0], [4, 3, 3, 3]))
    reach, odd = dilation * (taps - 1) + 1, rng.random() < 0.5
    out_height, out_width = (height + 2 * pad - reach) // stride + 1, width + pad - 1
    bands, row = [], 0
    while row < out_height:
        count = min(int(rng.integers(1, 4)), out_height - row)
        first, end = row * stride - pad, (row + count - 1) * stride - pad + reach
        cut = [int(odd and rng.random() < 0.2) for _ in range(2)]
        low, high = max(first + cut[0], 0), min(end - cut[1], height)
        if high > low:
            bands.append((low, high - low, low - first, end - high, count * out_width))
        row += count + (int(rng.integers(-1, 2)) if odd and count > 1 else 0)
    depth, pad_value = blocks * taps * 2 * 16, float(odd and rng.integers(2))

    def kernel(image, weights, out):
        asc.load_data(_local(P.B2), gm(weights), asc.LoadData2DParams(0, depth // 16, 1))
        stored = 0
        for low, held, top, bottom, m in bands:
            gaps = asc.DataCopyParams(blocks, held * width, (height - held) * width, 0)
            asc.data_copy(_local(P.A1), gm(image)[low * width * 16 :], gaps)
            window = asc.LoadData3DParamsV2(
                [pad, 0, top, bottom], held, width, 16 * blocks, depth, m, 0, 0, 1, stride, 2, taps, 1, dilation
            )
            asc.load_data(_local(P.A2), _local(P.A1), window._replace(pad_value=pad_value))
            asc.mmad(_local(P.CO1, asc.float32), _local(P.A2), _local(P.B2), asc.MmadParams(m=m, n=16, k=depth))
            store = asc.FixpipeParamsV220(16, m, 16 * _fractals(m), 16)
            asc.fixpipe(gm(out)[16 * stored :], _local(P.CO1, asc.float32), store)
            stored += m

    out = np.zeros((sum(band[-1] for band in bands), 16), np.float32)
    arrays = [_whole_numbers(rng, blocks, height, width, 16), _whole_numbers(rng, depth, 16), out]
    return asc.jit(kernel)[1].trace(*arrays), arrays
