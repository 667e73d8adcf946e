"""Pretrained models whose every layer is an emulated kernel. Reading checkpoints needs the `models` extra."""

from ascend_jax.models.backends import Recording, emulated, plain
from ascend_jax.models.gpt2 import GPT2
from ascend_jax.models.resnet import ResNet

__all__ = ["GPT2", "Recording", "ResNet", "emulated", "plain"]
