"""Ready kernels: arrays in, arrays out. Each is written in the public language, so each is also an example."""

from ascend_jax.kernels.host import ReadyKernel as ReadyKernel
