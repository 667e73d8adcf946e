"""Tiny checkpoints with random weights, against references that are written from the papers."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

from ascend_jax.cli import main
from ascend_jax.models import GPT2, Recording, ResNet, plain

INPUTS = {"input_size": [3, 16, 16], "crop_pct": 0.8, "mean": [0.5] * 3, "std": [0.25] * 3}


def save(folder, config, shapes):
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    weights = {name: np.abs(value) + 1 if "running_var" in name else value for name, value in weights.items()}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(weights, folder / "model.safetensors")
    return folder, weights


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    shapes = {"fc.weight": (10, 16), "fc.bias": 10}
    for convolution, norm, shape in [
        ("conv1", "bn1", (8, 3, 7, 7)),
        ("layer1.0.conv1", "layer1.0.bn1", (8, 8, 3, 3)),
        ("layer1.0.conv2", "layer1.0.bn2", (8, 8, 3, 3)),
        ("layer2.0.conv1", "layer2.0.bn1", (16, 8, 3, 3)),
        ("layer2.0.conv2", "layer2.0.bn2", (16, 16, 3, 3)),
        ("layer2.0.downsample.0", "layer2.0.downsample.1", (16, 8, 1, 1)),
    ]:
        shapes[f"{convolution}.weight"] = shape
        shapes |= {f"{norm}.{name}": shape[0] for name in ("weight", "bias", "running_mean", "running_var")}
    return save(tmp_path_factory.mktemp("resnet"), {"architecture": "resnet18", "pretrained_cfg": INPUTS}, shapes)


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    layers = {"ln_1": (16,), "attn.c_attn": (16, 48), "attn.c_proj": (16, 16), "ln_2": (16,)}
    layers |= {"mlp.c_fc": (16, 64), "mlp.c_proj": (64, 16)}
    layers = {f"h.0.{name}": shape for name, shape in layers.items()} | {"ln_f": (16,)}
    shapes = {"wte.weight": (50, 16), "wpe.weight": (8, 16)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1]}
    config = {"model_type": "gpt2", "n_layer": 1, "n_head": 2, "layer_norm_epsilon": 1e-5}
    return save(tmp_path_factory.mktemp("gpt2"), config, shapes)


@jax.jit
def resnet_reference(w, x):
    def layer(x, convolution, norm, stride=1):
        kernel = w[f"{convolution}.weight"]
        x = jax.lax.conv_general_dilated(x, kernel, (stride, stride), [(kernel.shape[-1] // 2,) * 2] * 2)
        gain, bias, mean, var = (
            w[f"{norm}.{n}"][:, None, None] for n in ("weight", "bias", "running_mean", "running_var")
        )
        return (x - mean) / jnp.sqrt(var + 1e-5) * gain + bias

    def branch(x, block, stride):
        x = jax.nn.relu(layer(x, f"{block}.conv1", f"{block}.bn1", stride))
        return layer(x, f"{block}.conv2", f"{block}.bn2")

    x = jnp.pad(jax.nn.relu(layer(x, "conv1", "bn1", 2)), [(0, 0), (0, 0), (1, 1), (1, 1)])
    x = jnp.stack([x[..., i : i + 8 : 2, j : j + 8 : 2] for i in range(3) for j in range(3)]).max(0)
    x = jax.nn.relu(x + branch(x, "layer1.0", 1))
    x = jax.nn.relu(layer(x, "layer2.0.downsample.0", "layer2.0.downsample.1", 2) + branch(x, "layer2.0", 2))
    return x.mean((2, 3)) @ w["fc.weight"].T + w["fc.bias"]


def gpt2_reference(w, ids):
    def norm(x, name):
        return (x - x.mean(-1)[:, None]) / np.sqrt(x.var(-1)[:, None] + 1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]

    def linear(x, name):
        return x @ w[f"h.0.{name}.weight"] + w[f"h.0.{name}.bias"]

    x = (w["wte.weight"][ids] + w["wpe.weight"][: len(ids)]).astype(np.float64)
    q, k, v = (np.split(part, 2, axis=1) for part in np.split(linear(norm(x, "h.0.ln_1"), "attn.c_attn"), 3, axis=1))
    weights = [np.tril(np.exp(q[head] @ k[head].T / np.sqrt(8))) for head in range(2)]
    x = x + linear(np.hstack([p / p.sum(1)[:, None] @ values for p, values in zip(weights, v)]), "attn.c_proj")
    y = linear(norm(x, "h.0.ln_2"), "mlp.c_fc")
    x = x + linear(y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3))), "mlp.c_proj")
    return norm(x, "ln_f")[-1] @ w["wte.weight"].T


def test_resnet(resnet):
    folder, weights = resnet
    model, calls = ResNet.load(folder), Recording()
    images = jnp.asarray(np.random.default_rng(1).normal(size=(1, 3, 16, 16)), jnp.float16)
    expected = resnet_reference(weights, images.astype(jnp.float32))
    np.testing.assert_allclose(model.logits(images, calls), expected, atol=5e-3)
    np.testing.assert_allclose(jax.jit(ResNet.logits, static_argnums=2)(model, images, plain), expected, atol=5e-3)
    assert [call.kernel for call in calls].count("conv2d") == 6


def test_gpt2(gpt2):
    folder, weights = gpt2
    model, ids = GPT2.load(folder), [3, 49, 0]
    for token, logits in model.generate(ids.copy(), 3):
        expected = gpt2_reference(weights, ids)
        np.testing.assert_allclose(logits, expected, atol=5e-3)
        assert token == expected.argmax()
        ids.append(token)
    last = jax.jit(GPT2.logits, static_argnums=3)(model, np.array(ids[:-1]), 4, plain)
    np.testing.assert_allclose(last, expected, atol=5e-3)


def test_command_line(resnet, tmp_path, capsys):
    image = pytest.importorskip("PIL.Image")
    image.fromarray(np.random.default_rng(2).integers(0, 256, (30, 40), np.uint8)).save(tmp_path / "grey.png")
    assert main(["model", "resnet18", str(tmp_path / "grey.png"), "--weights", str(resnet[0])]) == 0
    out = capsys.readouterr().out
    assert out.count("%  class ") == 5
    assert "the same top 5" in out
    assert float(out.split("total")[1]) > 0


def test_refusals(resnet, gpt2, tmp_path):
    with pytest.raises(ValueError, match="not a GPT-2"):
        GPT2.load(resnet[0])
    with pytest.raises(ValueError, match="not timm's resnet18"):
        ResNet.load(gpt2[0])
    with pytest.raises(FileNotFoundError, match=r"config\.json"):
        ResNet.load(tmp_path)
    with pytest.raises(ValueError, match="8 at most"):
        next(GPT2.load(gpt2[0]).generate([1, 2, 3], 7))
