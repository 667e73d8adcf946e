"""ResNet-18, and timm's other ResNets of basic blocks, in half precision."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ascend_jax.models.backends import Backend, emulated
from ascend_jax.models.checkpoint import Checkpoint, Weights

DEFAULT = "timm/resnet18.a1_in1k"
_ARCHITECTURES = ("resnet18", "resnet34")
_BATCH_NORM_EPS = 1e-5


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ResNet:
    """`ResNet.load().logits(images)`. Each batch norm is folded into the convolution before it."""

    layers: dict[str, tuple[jax.Array, jax.Array]]  # weights and bias
    size: int = field(metadata={"static": True})
    crop: float = field(metadata={"static": True})
    mean: jax.Array
    std: jax.Array

    @classmethod
    def load(cls, source: str | Path = DEFAULT) -> ResNet:
        """From a folder or a hub name that has timm's config.json and model.safetensors."""
        checkpoint = Checkpoint(source)
        config = checkpoint.config()
        if config.get("architecture") not in _ARCHITECTURES:
            raise ValueError(f"{source} is not timm's {' or '.join(_ARCHITECTURES)}, by its config.json")
        weights, inputs = checkpoint.weights(), config["pretrained_cfg"]
        convolutions = [name.removesuffix(".weight") for name, value in weights.items() if value.ndim == 4]
        layers = {name: _folded(weights, name) for name in convolutions}
        layers["fc"] = jnp.asarray(weights["fc.weight"], jnp.float16), jnp.asarray(weights["fc.bias"])
        return cls(layers, inputs["input_size"][-1], inputs["crop_pct"], *jnp.array([inputs["mean"], inputs["std"]]))

    def prepare(self, photograph: Any = None) -> jax.Array:
        """An image file or a uint8 array, cropped and normalised to [1, 3, size, size]. By default, a cat."""
        from PIL import Image, ImageOps

        if photograph is None:
            from skimage import data

            photograph = data.chelsea()
        image = Image.open(photograph) if isinstance(photograph, str | Path) else Image.fromarray(photograph)
        side = int(self.size / self.crop)
        square = ImageOps.fit(ImageOps.exif_transpose(image).convert("RGB"), (side, side), Image.Resampling.BICUBIC)
        centre = slice((side - self.size) // 2, (side + self.size) // 2)
        pixels = (np.asarray(square, np.float32)[centre, centre] / 255 - self.mean) / self.std
        return jnp.asarray(pixels.transpose(2, 0, 1)[None], jnp.float16)

    def logits(self, images: jax.Array, run: Backend = emulated) -> jax.Array:
        """float32 [N, classes] for half [N, 3, H, W]."""

        def convolve(name: str, x: jax.Array, stride: int = 1, activation: str | None = None) -> jax.Array:
            w, bias = self.layers[name]
            options = {"stride": stride, "padding": w.shape[-1] // 2, "bias": bias, "activation": activation}
            return run(name, "conv2d", x, w, **options, out_dtype=jnp.float16)

        x = run("maxpool", "max_pool2d", convolve("conv1", images, 2, "relu"), window=3, stride=2, padding=1)
        for block in sorted(name.removesuffix(".conv2") for name in self.layers if name.endswith(".conv2")):
            shortcut = f"{block}.downsample.0"
            y = convolve(f"{block}.conv1", x, 2 if shortcut in self.layers else 1, "relu")
            y = convolve(f"{block}.conv2", y)
            x = run(f"{block}.add", "add", convolve(shortcut, x, 2) if shortcut in self.layers else x, y, relu=True)
        features = run("pool", "mean", x, axis=(2, 3))
        return run("fc", "matmul", features, *self.layers["fc"], transpose_b=True, out_dtype=jnp.float32)


def _folded(weights: Weights, convolution: str) -> tuple[jax.Array, jax.Array]:
    norm = convolution.replace("conv", "bn").replace("downsample.0", "downsample.1")
    scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _BATCH_NORM_EPS)
    bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
    return jnp.asarray(weights[f"{convolution}.weight"] * scale[:, None, None, None], jnp.float16), jnp.asarray(bias)
