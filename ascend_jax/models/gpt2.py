"""distilgpt2, and the other sizes of GPT-2, in half precision."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from ascend_jax.models.backends import Backend, emulated
from ascend_jax.models.checkpoint import Checkpoint

DEFAULT = "distilbert/distilgpt2"
_PARTS = ("ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj")
# What the layers below compute. A config may leave these out, but not change them.
_FIXED = {
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GPT2:
    """`GPT2.load().generate(ids, count)`."""

    tokens: jax.Array
    positions: jax.Array
    layers: dict[str, tuple[jax.Array, jax.Array]]  # weights and bias
    depth: int = field(metadata={"static": True})
    heads: int = field(metadata={"static": True})
    eps: float = field(metadata={"static": True})

    @classmethod
    def load(cls, source: str | Path = DEFAULT) -> GPT2:
        """From a folder or a hub name that has the config.json and model.safetensors of transformers."""
        checkpoint = Checkpoint(source)
        config = checkpoint.config()
        if config.get("model_type") != "gpt2":
            raise ValueError(f"{source} is not a GPT-2, by its config.json")
        if changed := [name for name, value in _FIXED.items() if config.get(name, value) != value]:
            raise ValueError(f"{source} sets {changed[0]} to {config[changed[0]]!r}, which is not supported")
        weights, depth = checkpoint.weights("transformer."), config["n_layer"]

        def half(name: str) -> jax.Array:
            return jnp.asarray(weights[name], jnp.float16)

        names = ["ln_f", *(f"h.{block}.{part}" for block in range(depth) for part in _PARTS)]
        layers = {name: (half(f"{name}.weight"), half(f"{name}.bias")) for name in names}
        return cls(
            half("wte.weight"), half("wpe.weight"), layers, depth, config["n_head"], config["layer_norm_epsilon"]
        )

    def logits(self, ids: jax.Array | np.ndarray, position: int, run: Backend = emulated) -> jax.Array:
        """float32 scores of the token that follows `ids[: position + 1]`. Later ids change nothing."""

        def norm(name: str, x: jax.Array) -> jax.Array:
            return run(name, "layer_norm", x, *self.layers[name], eps=self.eps)

        def linear(name: str, x: jax.Array, activation: str | None = None) -> jax.Array:
            return run(name, "matmul", x, *self.layers[name], activation=activation, out_dtype=jnp.float16)

        x = run("wpe", "add", run("wte", "embedding", self.tokens, ids), self.positions[: len(ids)])
        for block in (f"h.{index}" for index in range(self.depth)):
            qkv = linear(f"{block}.attn.c_attn", norm(f"{block}.ln_1", x))
            y = run(f"{block}.attn", "attention", *_split_heads(qkv, self.heads), causal=True)
            x = run(f"{block}.attn.add", "add", x, linear(f"{block}.attn.c_proj", y.swapaxes(0, 1).reshape(x.shape)))
            y = linear(f"{block}.mlp.c_fc", norm(f"{block}.ln_2", x), "gelu")
            x = run(f"{block}.mlp.add", "add", x, linear(f"{block}.mlp.c_proj", y))
        last = norm("ln_f", x[position][None])
        return run("lm_head", "matmul", last, self.tokens, transpose_b=True, out_dtype=jnp.float32)[0]

    def generate(self, prompt: Sequence[int], count: int, run: Backend = emulated) -> Iterator[tuple[int, jax.Array]]:
        """Yields `count` greedy tokens, each with its logits. All steps run at one length, so kernels compile once."""
        length, most = len(prompt) + count - 1, len(self.positions)
        if not len(prompt) or count < 1 or length > most:
            raise ValueError(
                f"cannot add {count} tokens to a prompt of {len(prompt)}: each takes one or more, "
                f"and the model reads {most} at most"
            )
        ids = np.zeros(length + 1, np.int32)
        ids[: len(prompt)] = prompt
        for position in range(len(prompt) - 1, length):
            logits = self.logits(ids[:length].copy(), position, run)
            ids[position + 1] = token = int(np.argmax(np.asarray(logits)))
            yield token, logits


def _split_heads(qkv: jax.Array, heads: int) -> jax.Array:
    """[S, 3 * heads * D] to [3, heads, S, D]."""
    return qkv.reshape(len(qkv), 3, heads, -1).transpose(1, 2, 0, 3)
