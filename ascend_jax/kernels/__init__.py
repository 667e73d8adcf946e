"""Ready kernels: arrays in, arrays out. Each is written in the public language, so each is also an example."""

from ascend_jax.kernels.broadcast import broadcast_to as broadcast_to
from ascend_jax.kernels.collectives import all_reduce as all_reduce
from ascend_jax.kernels.collectives import atomic_copy as atomic_copy
from ascend_jax.kernels.conv import conv2d as conv2d
from ascend_jax.kernels.conv import conv3d as conv3d
from ascend_jax.kernels.elementwise import add as add
from ascend_jax.kernels.elementwise import gelu as gelu
from ascend_jax.kernels.elementwise import relu as relu
from ascend_jax.kernels.elementwise import silu as silu
from ascend_jax.kernels.elementwise import swiglu as swiglu
from ascend_jax.kernels.flash import attention as attention
from ascend_jax.kernels.gemm import matmul as matmul
from ascend_jax.kernels.grouped import grouped_matmul as grouped_matmul
from ascend_jax.kernels.host import ReadyKernel as ReadyKernel
from ascend_jax.kernels.lookup import embedding as embedding
from ascend_jax.kernels.lookup import moe_combine as moe_combine
from ascend_jax.kernels.lookup import moe_dispatch as moe_dispatch
from ascend_jax.kernels.norms import layer_norm as layer_norm
from ascend_jax.kernels.norms import rms_norm as rms_norm
from ascend_jax.kernels.pooling import avg_pool2d as avg_pool2d
from ascend_jax.kernels.pooling import max_pool2d as max_pool2d
from ascend_jax.kernels.reductions import mean as mean
from ascend_jax.kernels.softmaxes import softmax as softmax
from ascend_jax.kernels.sorting import top_k as top_k
