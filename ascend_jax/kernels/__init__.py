"""Ready kernels: arrays in, arrays out. Each is written in the public language, so each is also an example."""

from ascend_jax.kernels.conv import conv2d as conv2d
from ascend_jax.kernels.conv import conv3d as conv3d
from ascend_jax.kernels.flash import attention as attention
from ascend_jax.kernels.gemm import matmul as matmul
from ascend_jax.kernels.grouped import grouped_matmul as grouped_matmul
from ascend_jax.kernels.host import ReadyKernel as ReadyKernel
