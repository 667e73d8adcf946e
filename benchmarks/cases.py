"""What is timed: each emulated kernel beside the same maths in `jax.numpy`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import user_kernels as user
from jax import lax

from ascend_jax import kernels

F16, F32 = np.float16, np.float32


class Case(NamedTuple):
    emulated: Callable
    plain: Callable
    arrays: list  # (shape, dtype), or (shape, dtype, limit) for integers below a limit
    tolerance: float = 1e-3  # of the largest result


def make_arrays(case):
    rng = np.random.default_rng(0)
    return [
        jnp.asarray((rng.integers(0, limit[0], shape) if limit else rng.standard_normal(shape, F32)).astype(dtype))
        for shape, dtype, *limit in case.arrays
    ]


def dot(a, b):
    wide = jnp.int32 if a.dtype == jnp.int8 else jnp.float32
    return jnp.matmul(a, b, preferred_element_type=wide, precision="highest")


def conv(x, w, stride=1, padding=1):
    pads = [(padding, padding)] * 2
    return lax.conv_general_dilated(x, w, (stride, stride), pads, precision="highest", preferred_element_type=F32)


def attention(q, k, v, causal=False):
    scores = dot(q, jnp.swapaxes(k, -1, -2)) / np.sqrt(q.shape[-1], dtype=F32)
    if causal:
        scores = jnp.where(jnp.tri(q.shape[-2], dtype=bool), scores, -jnp.inf)
    return dot(jax.nn.softmax(scores).astype(v.dtype), v).astype(q.dtype)


def in_float32(function):
    return lambda *arrays: function(*(array.astype(F32) for array in arrays)).astype(arrays[0].dtype)


def rms_norm(x, gamma):
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * gamma


def layer_norm(x, gamma, beta):
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * gamma + beta


def decay(x):
    return lax.scan(lambda state, row: (state * 0.9 + row,) * 2, jnp.zeros_like(x[0]), x)[1]


def masked_add(x, y):
    lanes = np.array([user.LANES >> lane & 1 for lane in range(64)], bool)
    return jnp.where(lanes, (x + y).reshape(-1, 64), x.reshape(-1, 64)).ravel()


def stencil(x):
    result = jnp.abs(x[:-4])
    for tap in range(1, 5):
        result = jnp.maximum(result, x[tap : x.size - 4 + tap])
    return result


def matmul_case(m, n, k, dtype=F16, emulated=None, batch=()):
    limit = (100,) if dtype == np.int8 else ()
    emulated = emulated or kernels.matmul
    emulated = jax.vmap(emulated) if batch else emulated
    return Case(emulated, dot, [((*batch, m, k), dtype, *limit), ((*batch, k, n), dtype, *limit)])


def conv_case(images, channels, size, filters, taps=3, stride=1):
    options = {"stride": stride, "padding": taps // 2}
    shapes = [((images, channels, size, size), F16), ((filters, channels, taps, taps), F16)]
    return Case(partial(kernels.conv2d, **options), partial(conv, **options), shapes)


def attention_case(*shape, causal=False):
    return Case(partial(kernels.attention, causal=causal), partial(attention, causal=causal), [(shape, F16)] * 3, 5e-3)


def rows_case(name, plain, rows, cols, dtype=F32, vectors=0):
    return Case(getattr(kernels, name), in_float32(plain), [((rows, cols), dtype)] + [((cols,), dtype)] * vectors, 2e-3)


def add_case(size, dtype=F32):
    return Case(kernels.add, jnp.add, [((size,), dtype)] * 2, 0)


def embedding_case(count):
    return Case(kernels.embedding, lambda table, ids: table[ids], [((30000, 768), F32), ((count,), np.int32, 30000)], 0)


def swiglu_case(*shape):
    return Case(kernels.swiglu, lambda gate, up: jax.nn.silu(gate) * up, [(shape, F32)] * 2)


def ragged_rows_case(rows, cols):
    lengths = np.random.default_rng(0).integers(1, cols + 1, rows)

    def plain(x):
        return jax.nn.softmax(x, where=jnp.arange(cols) < lengths[:, None])

    return Case(partial(user.ragged_softmax, lengths=tuple(lengths.tolist())), plain, [((rows, cols), F32)])


def batched(case, count):
    """Over the first array. The others are shared."""
    (shape, *kind), *shared = case.arrays
    over_first = partial(jax.vmap, in_axes=(0, *[None] * len(shared)))
    return Case(over_first(case.emulated), over_first(case.plain), [((count, *shape), *kind), *shared], case.tolerance)


def gradient(case, loss=lambda squares: squares.mean() * 1024):
    """In the first array. The loss is scaled to keep a gradient in halves within their range."""

    def of(function):
        return jax.grad(lambda *arrays: loss(function(*arrays).astype(F32) ** 2))

    return Case(of(case.emulated), of(case.plain), case.arrays, 2e-2)


def differentiable_conv(case):
    """JAX cannot transpose a convolution whose result is wider than its operands."""
    return case._replace(plain=lambda x, w: lax.conv_general_dilated(x, w, (1, 1), "SAME", precision="highest"))


def broadcast_case(shape, to):
    return Case(partial(kernels.broadcast_to, shape=to), partial(jnp.broadcast_to, shape=to), [(shape, F32)], 0)


def pool_case(name, shape, window, stride, padding, dtype=F16):
    def plain(x):
        sizes = (1, 1, window, window), (1, 1, stride, stride), [(0, 0)] * 2 + [(padding, padding)] * 2
        if name == "max_pool2d":
            return lax.reduce_window(x, -np.inf, lax.max, *sizes)
        return (lax.reduce_window(x.astype(F32), 0.0, lax.add, *sizes) / window**2).astype(x.dtype)

    return Case(partial(getattr(kernels, name), window=window, stride=stride, padding=padding), plain, [(shape, dtype)])


def top_k_case(rows, cols, k):
    return Case(lambda x: kernels.top_k(x, k)[1], lambda x: lax.top_k(x, k)[1], [((rows, cols), F32)], 0)


def dispatch(x, experts):
    return x[jnp.argsort(experts.ravel()) // experts.shape[1]]


def combine(rows, slots, weights):
    return (rows[slots] * weights[..., None]).sum(1)


def combine_case(tokens, cols, choices, dtype=F32):
    slots = tokens * choices
    arrays = [((slots, cols), dtype), ((tokens, choices), np.int32, slots), ((tokens, choices), F32)]
    return Case(kernels.moe_combine, lambda *arrays: combine(*arrays).astype(dtype), arrays, 2e-3)


def conv3d(x, w):
    return lax.conv_general_dilated(x, w, (1, 1, 1), "SAME", precision="highest", preferred_element_type=F32)


def grouped_case(sizes, n, k):
    def plain(a, b):
        return jnp.concatenate([dot(*pair) for pair in zip(jnp.split(a, np.cumsum(sizes[:-1])), b)])

    arrays = [((sum(sizes), k), F16), ((len(sizes), k, n), F16)]
    return Case(partial(kernels.grouped_matmul, group_sizes=sizes), plain, arrays)


GROUPS = {
    "ready": {
        "matmul 1024³ half": matmul_case(1024, 1024, 1024),
        "matmul 1000×1030×1100 half": matmul_case(1000, 1030, 1100),
        "matmul 768×512×640 float": matmul_case(768, 512, 640, F32),
        "matmul 512³ int8": matmul_case(512, 512, 512, np.int8),
        "matmul 512³ int8, dequantised": Case(
            lambda a, b, scale: kernels.matmul(a, b, scale=scale / 1024),
            lambda a, b, scale: (dot(a, b) * (scale / 1024)).astype(F16),
            [((512, 512), np.int8, 100)] * 2 + [((512,), F32)],
            2e-3,
        ),
        "matmul + bias + gelu 512×3072×768 half": Case(
            partial(kernels.matmul, activation="gelu"),
            lambda a, b, bias: jax.nn.gelu(dot(a, b) + bias),
            [((512, 768), F16), ((768, 3072), F16), ((3072,), F32)],
        ),
        "matmul batch of 32, 256³ half": Case(kernels.matmul, dot, [((32, 256, 256), F16)] * 2),
        "matmul split-K 256×256×8192 half": matmul_case(256, 256, 8192, emulated=partial(kernels.matmul, split_k=8)),
        "grouped matmul, 6 groups, 1500×512×512": grouped_case((300, 17, 512, 129, 400, 142), 512, 512),
        "conv 3×3, 56×56, 64→64": conv_case(1, 64, 56, 64),
        "conv 3×3 stride 2, 4×37×37, 50→70": conv_case(4, 50, 37, 70, stride=2),
        "conv 3×3×3, 8×28×28, 32→64": Case(
            partial(kernels.conv3d, padding=1), conv3d, [((1, 32, 8, 28, 28), F16), ((64, 32, 3, 3, 3), F16)]
        ),
        "attention S=1024 D=128": attention_case(1024, 128),
        "attention causal, 8 heads, S=1024 D=64": attention_case(8, 1024, 64, causal=True),
        "add 4M float": add_case(4 << 20),
        "add 3,000,017 half": add_case(3_000_017, F16),
        "add 4,000,037 float": add_case(4_000_037),
        "softmax 64×50257 float": rows_case("softmax", jax.nn.softmax, 64, 50257),
        "softmax 4096×1024 float": rows_case("softmax", jax.nn.softmax, 4096, 1024),
        "softmax 3001×1003 float": rows_case("softmax", jax.nn.softmax, 3001, 1003),
        "softmax 4096×1024 half": rows_case("softmax", jax.nn.softmax, 4096, 1024, F16),
        "rms_norm 4096×1024 float": rows_case("rms_norm", rms_norm, 4096, 1024, vectors=1),
        "rms_norm 3001×1003 half": rows_case("rms_norm", rms_norm, 3001, 1003, F16, vectors=1),
        "layer_norm 4096×768 float": rows_case("layer_norm", layer_norm, 4096, 768, vectors=2),
        "layer_norm 80000×21 float": rows_case("layer_norm", layer_norm, 80000, 21, vectors=2),
        "gelu 1024×3072 float": rows_case("gelu", jax.nn.gelu, 1024, 3072),
        "swiglu 1024×3072 float": swiglu_case(1024, 3072),
        "max_pool 3×3 stride 2, 4×64×112×112": pool_case("max_pool2d", (4, 64, 112, 112), 3, 2, 1),
        "avg_pool 2×2, 8×128×56×56": pool_case("avg_pool2d", (8, 128, 56, 56), 2, 2, 0),
        "mean 16384×49 half": rows_case("mean", partial(jnp.mean, axis=-1), 16384, 49, F16),
        "top_k 8 of 4096×256": top_k_case(4096, 256, 8),
        "top_k 50 of 8×50257": top_k_case(8, 50257, 50),
        "embedding 2048 of 30000×768": embedding_case(2048),
        "moe_dispatch 2048×1024, 2 of 8": Case(
            lambda x, experts: kernels.moe_dispatch(x, experts, 8).rows,
            dispatch,
            [((2048, 1024), F32), ((2048, 2), np.int32, 8)],
            0,
        ),
        "moe_combine 2048×1024, 2 each": combine_case(2048, 1024, 2),
        "moe_combine 700×1000, 6 each, half": combine_case(700, 1000, 6, F16),
        "atomic_copy 4M float": Case(kernels.atomic_copy, jnp.add, [((4 << 20,), F32)] * 2, 0),
        "all_reduce 8×512K float": Case(
            kernels.all_reduce, lambda x: jnp.broadcast_to(x.sum(0), x.shape), [((8, 1 << 19), F32)]
        ),
        "broadcast 4096×1 to 4096×1024": broadcast_case((4096, 1), (4096, 1024)),
        "broadcast 1×1003 to 3001×1003": broadcast_case((1, 1003), (3001, 1003)),
    },
    "user": {
        "matmul by fractals 960×704×896": matmul_case(960, 704, 896, emulated=user.fractal_matmul),
        "matmul by fractals 700×900×650": matmul_case(700, 900, 650, emulated=user.fractal_matmul),
        "tiles of 64, 500,003 floats": Case(user.tiny_tiles, lambda x, y: jax.nn.relu(x + y), [((500_003,), F32)] * 2),
        "softmax by rows 2000×1500": Case(user.row_softmax, jax.nn.softmax, [((2000, 1500), F32)]),
        "rows of differing lengths, 1000 of up to 1500": ragged_rows_case(1000, 1500),
        "serial chain 3000×512": Case(user.decay, decay, [((3000, 512), F32)]),
        "bit-masked add 2M": Case(user.masked_add, masked_add, [((2 << 20,), F32)] * 2),
        "stencil 2,000,003": Case(user.stencil, stencil, [((2_000_003,), F32)]),
        "rows at run-time offsets 3000×700": Case(
            user.paged_rows, lambda t, at: jax.nn.relu(t[at]), [((5000, 700), F32), ((3000,), np.int32, 5000)]
        ),
        "600 bags of 10 rows of 300": Case(
            user.bag_sums, lambda table, ids: table[ids].sum(1), [((5000, 300), F32), ((600, 10), np.int32, 5000)]
        ),
        "atomic add of 4000×500 into 100 rows": Case(
            partial(user.segment_sums, segments=100),
            partial(jax.ops.segment_sum, num_segments=100),
            [((4000, 500), F32), ((4000,), np.int32, 100)],
        ),
        "running log-sum-exp 150×20000": Case(
            user.log_sum_exp, partial(jax.nn.logsumexp, axis=1), [((150, 20000), F32)]
        ),
        "polynomial of degree 12, 2M": Case(
            user.polynomial, lambda x: jnp.polyval(jnp.array(user.SERIES), x), [((2 << 20,), F32)]
        ),
    },
    "transforms": {
        "vmap 1024 matmuls of 64³": matmul_case(64, 64, 64, batch=(1024,)),
        "vmap 16 convs": batched(conv_case(1, 64, 56, 64), 16),
        "vmap 8 softmaxes of 512×1024": batched(rows_case("softmax", jax.nn.softmax, 512, 1024), 8),
        "vmap 1024 layer_norms of 8×256": batched(rows_case("layer_norm", layer_norm, 8, 256, vectors=2), 1024),
        "vmap 1024 gelus of 8×256": batched(rows_case("gelu", jax.nn.gelu, 8, 256), 1024),
        "grad matmul 1024³": gradient(matmul_case(1024, 1024, 1024)),
        "grad conv 56×56": gradient(differentiable_conv(conv_case(1, 64, 56, 64))),
        "grad softmax 4096×1024": gradient(rows_case("softmax", jax.nn.softmax, 4096, 1024)),
        "grad softmax 4096×1024 half": gradient(rows_case("softmax", jax.nn.softmax, 4096, 1024, F16), jnp.sum),
        "grad softmax 3001×1003": gradient(rows_case("softmax", jax.nn.softmax, 3001, 1003)),
        "grad layer_norm 4096×768": gradient(rows_case("layer_norm", layer_norm, 4096, 768, vectors=2)),
        "grad rms_norm 4096×1024": gradient(rows_case("rms_norm", rms_norm, 4096, 1024, vectors=1)),
        "grad gelu 1024×3072": gradient(rows_case("gelu", jax.nn.gelu, 1024, 3072)),
        "grad swiglu 1024×3072": gradient(swiglu_case(1024, 3072)),
        "grad attention S=1024 D=128": gradient(attention_case(1024, 128), jnp.sum),
        "grad embedding 2048 of 30000×768": gradient(embedding_case(2048)),
        # In float32, because halves often tie, and tied maxima share a gradient that JAX gives to the first.
        "grad max_pool 4×64×112×112": gradient(pool_case("max_pool2d", (4, 64, 112, 112), 3, 2, 1, F32)),
    },
    "gpu-batches": {
        "vmap 64 matmuls of 1024³": matmul_case(1024, 1024, 1024, batch=(64,)),
        "vmap 256 convs": batched(conv_case(1, 64, 56, 64), 256),
    },
}
