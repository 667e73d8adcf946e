"""A model's files, in a folder or on the Hugging Face hub. Only JSON and safetensors are read, so no code runs."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


class Weights(dict[str, np.ndarray]):
    def __missing__(self, name: str) -> np.ndarray:
        raise ValueError(f"the checkpoint has no tensor {name}: is it for another kind of model?")


@dataclass(frozen=True)
class Checkpoint:
    source: str | Path  # a folder, or else a name on the hub

    def file(self, name: str) -> Path:
        if isinstance(self.source, Path) or Path(self.source).is_dir():
            return Path(self.source, name).resolve(strict=True)
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(self.source, name))

    def config(self) -> dict[str, Any]:
        return json.loads(self.file("config.json").read_bytes())

    def weights(self, prefix: str = "") -> Weights:
        """The tensors in float32, without `prefix` in their names."""
        from safetensors.numpy import load_file

        tensors = load_file(self.file("model.safetensors"))
        return Weights({name.removeprefix(prefix): np.asarray(value, np.float32) for name, value in tensors.items()})
