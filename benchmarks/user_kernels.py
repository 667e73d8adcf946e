"""Kernels in the styles that users write, none of them tuned for the emulator."""

import jax.numpy as jnp

import ascend_jax as asc

P, E = asc.TPosition, asc.HardEvent


def tensors(*addresses):
    views = [asc.GlobalTensor() for _ in addresses]
    for view, address in zip(views, addresses):
        view.set_global_buffer(address)
    return views


def fence(event):
    asc.set_flag(event, 0)
    asc.wait_flag(event, 0)


def my_share(count):
    return range(asc.get_block_idx(), count, asc.get_block_num())


def ub(slot, dtype=asc.float32):
    return asc.LocalTensor(dtype, P.VECIN, slot * 32768, 32768 // dtype.sizeof())


def load(local, far, count):
    size = asc.DataCopyExtParams(1, count * far.dtype.sizeof(), 0, 0)
    asc.data_copy_pad(local, far, size, asc.DataCopyPadExtParams(far.dtype))


def store(far, local, count):
    fence(E.V_MTE3)
    asc.data_copy_pad(far, local, asc.DataCopyExtParams(1, count * far.dtype.sizeof(), 0, 0))
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@asc.jit
def fractal_matmul_kernel(a, b, c, m: int, n: int, k: int):
    """96 x 64 x 128 tiles, loaded into L0 one fractal at a time."""
    ga, gb, gc = tensors(a, b, c)
    a1, b1 = asc.LocalTensor(a.dtype, P.A1, 0, 96 * 128), asc.LocalTensor(a.dtype, P.B1, 32768, 128 * 64)
    a2, b2 = asc.LocalTensor(a.dtype, P.A2, 0, 96 * 128), asc.LocalTensor(a.dtype, P.B2, 0, 128 * 64)
    c0 = asc.LocalTensor(asc.float32, P.CO1, 0, 96 * 64)
    across = (n + 63) // 64
    for tile in my_share((m + 95) // 96 * across):
        top, left = tile // across * 96, tile % across * 64
        rows, cols = min(96, m - top), min(64, n - left)
        mf, nf = (rows + 15) // 16, (cols + 15) // 16
        for along in range(0, k, 128):
            depth = min(128, k - along)
            kf = (depth + 15) // 16
            asc.data_copy(a1, ga[top * k + along :], asc.Nd2NzParams(1, rows, depth, 0, k, mf * 16, 1, 0))
            asc.data_copy(b1, gb[along * n + left :], asc.Nd2NzParams(1, depth, cols, 0, n, kf * 16, 1, 0))
            fence(E.MTE2_MTE1)
            for j in range(kf):
                for i in range(mf):
                    asc.load_data(a2[(i * kf + j) * 256 :], a1[(j * mf + i) * 256 :], asc.LoadData2DParams())
                for i in range(nf):
                    flipped = asc.LoadData2DParams(if_transpose=True)
                    asc.load_data(b2[(j * nf + i) * 256 :], b1[(i * kf + j) * 256 :], flipped)
            fence(E.MTE1_M)
            asc.mmad(c0, a2, b2, asc.MmadParams(m=rows, n=cols, k=depth, cmatrix_init_val=along == 0))
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.fixpipe(gc[top * n + left :], c0, asc.FixpipeParamsV220(cols, rows, mf * 16, n))
        fence(E.FIX_M)


def fractal_matmul(a, b):
    (m, k), n = a.shape, b.shape[1]
    return fractal_matmul_kernel[20](a, b, jnp.zeros((m, n), jnp.float32), m, n, k).c


@asc.jit
def tiny_tiles_kernel(x, y, z, n: int):
    gx, gy, gz = tensors(x, y, z)
    for tile in my_share((n + 63) // 64):
        count = min(64, n - tile * 64)
        load(ub(0), gx[tile * 64 :], count)
        load(ub(1), gy[tile * 64 :], count)
        fence(E.MTE2_V)
        asc.add(ub(2), ub(0), ub(1), count)
        asc.relu(ub(2), ub(2), count)
        store(gz[tile * 64 :], ub(2), count)


def tiny_tiles(x, y):
    return tiny_tiles_kernel[8](x, y, jnp.zeros_like(x), x.size).z


def softmax_of_row(y, x, count):
    """With its maximum and its sum read back as scalars."""
    row, result, scratch = ub(0), ub(1), ub(2)
    load(row, x, count)
    fence(E.MTE2_V)
    asc.reduce_max(result, row, scratch, count)
    asc.adds(row, row, -result.get_value(0), count)
    asc.exp(row, row, count)
    asc.reduce_sum(result, row, scratch, count)
    asc.muls(row, row, 1.0 / result.get_value(0), count)
    store(y, row, count)


@asc.jit
def row_softmax_kernel(x, y, rows: int, cols: int):
    gx, gy = tensors(x, y)
    for index in my_share(rows):
        softmax_of_row(gy[index * cols :], gx[index * cols :], cols)


def row_softmax(x):
    return row_softmax_kernel[40](x, jnp.zeros_like(x), *x.shape).y


@asc.jit
def ragged_softmax_kernel(x, y, cols: int, lengths: asc.ConstExpr[tuple]):
    """Each row of a padded batch has a length of its own."""
    gx, gy = tensors(x, y)
    for index in my_share(len(lengths)):
        softmax_of_row(gy[index * cols :], gx[index * cols :], lengths[index])


def ragged_softmax(x, lengths):
    return ragged_softmax_kernel[40](x, jnp.zeros_like(x), x.shape[1], lengths).y


@asc.jit
def decay_kernel(x, y, rows: int, cols: int):
    """One long serial chain: y[t] = 0.9 * y[t - 1] + x[t]."""
    gx, gy = tensors(x, y)
    asc.duplicate(ub(1), 0.0, cols)
    for index in range(rows):
        load(ub(0), gx[index * cols :], cols)
        fence(E.MTE2_V)
        asc.muls(ub(1), ub(1), 0.9, cols)
        asc.add(ub(1), ub(1), ub(0), cols)
        store(gy[index * cols :], ub(1), cols)


def decay(x):
    return decay_kernel[1](x, jnp.zeros_like(x), *x.shape).y


LANES = 0x9D2C_5680_F0F0_1235


@asc.jit
def masked_add_kernel(x, y, n: int):
    """Adds y to x in place, in the lanes of a bit mask."""
    gx, gy = tensors(x, y)
    for tile in my_share(n // 4096):
        load(ub(0), gx[tile * 4096 :], 4096)
        load(ub(1), gy[tile * 4096 :], 4096)
        fence(E.MTE2_V)
        asc.add(ub(0), ub(0), ub(1), [LANES, 0], 64, asc.BinaryRepeatParams())
        store(gx[tile * 4096 :], ub(0), 4096)


def masked_add(x, y):
    return masked_add_kernel[16](x, y, x.size).x


@asc.jit
def stencil_kernel(x, y, n: int):
    """Five taps, on tiles with a ragged last one."""
    gx, gy = tensors(x, y)
    for tile in my_share((n + 2999) // 3000):
        count = min(3000, n - tile * 3000)
        for tap in range(5):
            load(ub(0), gx[tile * 3000 + tap :], count)
            fence(E.MTE2_V)
            if tap:
                asc.max(ub(1), ub(1), ub(0), count)
            else:
                asc.abs(ub(1), ub(0), count)
            fence(E.V_MTE2)
        store(gy[tile * 3000 :], ub(1), count)


def stencil(x):
    return stencil_kernel[24](x, jnp.zeros(x.size - 4, x.dtype), x.size - 4).y


@asc.jit
def paged_rows_kernel(table, pages, y, count: int, cols: int):
    """Reads each row at an offset that it finds in GM."""
    gt, gp, gy = tensors(table, pages, y)
    for index in my_share(count):
        load(ub(0), gt[gp.get_value(index) * cols :], cols)
        fence(E.MTE2_V)
        asc.relu(ub(0), ub(0), cols)
        store(gy[index * cols :], ub(0), cols)


def paged_rows(table, pages):
    cols = table.shape[1]
    return paged_rows_kernel[32](table, pages, jnp.zeros((pages.size, cols), table.dtype), pages.size, cols).y


@asc.jit
def bag_kernel(table, ids, y, bags: int, size: int, cols: int):
    """Sums the rows that each bag names."""
    gt, gi, gy = tensors(table, ids, y)
    for bag in my_share(bags):
        asc.duplicate(ub(1), 0.0, cols)
        for index in range(size):
            load(ub(0), gt[gi.get_value(bag * size + index) * cols :], cols)
            fence(E.MTE2_V)
            asc.add(ub(1), ub(1), ub(0), cols)
            fence(E.V_MTE2)
        store(gy[bag * cols :], ub(1), cols)


def bag_sums(table, ids):
    cols = table.shape[1]
    return bag_kernel[40](table, ids, jnp.zeros((len(ids), cols), table.dtype), *ids.shape, cols).y


@asc.jit
def scatter_add_kernel(x, ids, y, rows: int, cols: int):
    gx, gi, gy = tensors(x, ids, y)
    asc.set_atomic_add(x.dtype)
    for index in my_share(rows):
        load(ub(0), gx[index * cols :], cols)
        fence(E.MTE2_V)
        store(gy[gi.get_value(index) * cols :], ub(0), cols)
    asc.set_atomic_none()


def segment_sums(x, ids, segments):
    return scatter_add_kernel[32](x, ids, jnp.zeros((segments, x.shape[1]), x.dtype), *x.shape).y


@asc.jit
def log_sum_exp_kernel(x, y, rows: int, cols: int):
    """Each row in pieces, with a running maximum and a sum that is rescaled to it."""
    gx, gy = tensors(x, y)
    piece, part, scratch, top, total = map(ub, range(5))
    for index in my_share(rows):
        asc.duplicate(top, -1e30, 1)
        asc.duplicate(total, 0.0, 1)
        for start in range(0, cols, 2048):
            count = min(2048, cols - start)
            load(piece, gx[index * cols + start :], count)
            fence(E.MTE2_V)
            asc.reduce_max(part, piece, scratch, count)
            asc.max(part, part, top, 1)
            asc.sub(top, top, part, 1)
            asc.exp(top, top, 1)
            asc.mul(total, total, top, 1)
            asc.adds(top, part, 0.0, 1)
            asc.adds(piece, piece, -top.get_value(0), count)
            asc.exp(piece, piece, count)
            asc.reduce_sum(part, piece, scratch, count)
            asc.add(total, total, part, 1)
            fence(E.V_MTE2)
        asc.ln(total, total, 1)
        asc.add(total, total, top, 1)
        store(gy[index:], total, 1)


def log_sum_exp(x):
    return log_sum_exp_kernel[40](x, jnp.zeros(len(x), x.dtype), *x.shape).y


SERIES = tuple(1 / power for power in range(13, 0, -1))


@asc.jit
def polynomial_kernel(x, y, n: int):
    gx, gy = tensors(x, y)
    for tile in my_share(n // 4096):
        load(ub(0), gx[tile * 4096 :], 4096)
        fence(E.MTE2_V)
        asc.duplicate(ub(1), SERIES[0], 4096)
        for coefficient in SERIES[1:]:
            asc.mul(ub(1), ub(1), ub(0), 4096)
            asc.adds(ub(1), ub(1), coefficient, 4096)
        store(gy[tile * 4096 :], ub(1), 4096)


def polynomial(x):
    return polynomial_kernel[40](x, jnp.zeros_like(x), x.size).y
