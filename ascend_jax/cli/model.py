"""Runs a pretrained model with every layer on the emulated chip. Prints its answer, its error against plain JAX, and
each layer's predicted time on silicon. Needs the `models` extra."""

import argparse
from pathlib import Path

import jax
import numpy as np

from ascend_jax.arch import current_chip
from ascend_jax.models import GPT2, Recording, ResNet, gpt2, plain, resnet
from ascend_jax.models.backends import Call
from ascend_jax.models.checkpoint import Checkpoint

PROMPT = "The quick brown fox jumps over the"
IMAGENET_NAMES = "microsoft/resnet-50"  # timm's checkpoints do not name their classes
TOP = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", choices=("resnet18", "distilgpt2"))
    parser.add_argument("input", nargs="?", help=f"an image file (default: a cat), or a prompt (default: {PROMPT!r})")
    parser.add_argument("--weights", help=f"a folder or a hub name (default: {resnet.DEFAULT} or {gpt2.DEFAULT})")
    parser.add_argument("--labels", help="a folder or a hub name whose config.json has an id2label for the classes")
    parser.add_argument("--tokens", type=int, default=12, help="how many to generate (default: 12)")


def main(options: argparse.Namespace) -> None:
    calls = _classify(options) if options.model == "resnet18" else _continue(options)
    times = [call.microseconds() for call in calls]
    print(f"\n{'layer':24}{'kernel':12}{'predicted µs on ' + current_chip().name:>24}")
    for call, time in zip(calls, times):
        print(f"{call.layer:24}{call.kernel:12}{time:24.1f}")
    print(f"{'total':36}{sum(times):24.1f}")


def _classify(options: argparse.Namespace) -> list[Call]:
    model, calls = ResNet.load(options.weights or resnet.DEFAULT), Recording()
    labels = options.labels or (None if options.weights else IMAGENET_NAMES)
    names = Checkpoint(labels).config().get("id2label", {}) if labels else {}
    image = model.prepare(options.input and Path(options.input))
    logits, expected = model.logits(image, calls), jax.jit(ResNet.logits, static_argnums=2)(model, image, plain)
    chances = np.asarray(calls("softmax", "softmax", logits))[0]
    top, plain_top = (np.argsort(-np.asarray(scores)[0])[:TOP].tolist() for scores in (logits, expected))
    for index in top:
        print(f"{chances[index]:6.1%}  {names.get(str(index), f'class {index}')}")
    _compare(f"top {TOP}", top == plain_top, logits, expected)
    return calls


def _continue(options: argparse.Namespace) -> list[Call]:
    from tokenizers import Tokenizer

    source, prompt = options.weights or gpt2.DEFAULT, PROMPT if options.input is None else options.input
    model, tokenizer = GPT2.load(source), Tokenizer.from_file(Checkpoint(source).file("tokenizer.json")).compile()
    ids = tokenizer.encode(prompt).ids
    tokens, logits = zip(*model.generate(ids, options.tokens))
    print(tokenizer.decode([*ids, *tokens]))
    # The plain model reads the same tokens: if it picks each next one too, its own greedy text is the same.
    text, step = np.array([*ids, *tokens[:-1]], np.int32), jax.jit(GPT2.logits, static_argnums=3)
    expected = np.stack([step(model, text, position, plain) for position in range(len(ids) - 1, len(text))])
    _compare("greedy tokens", np.array_equal(expected.argmax(-1), tokens), np.stack(logits), expected)
    calls = Recording()
    model.logits(text, len(text) - 1, calls)
    return calls


def _compare(answer: str, same: bool, logits: jax.Array | np.ndarray, expected: jax.Array | np.ndarray) -> None:
    error, largest = np.abs(logits - expected).max(), np.abs(expected).max()
    print(
        f"\nAgainst plain JAX: {'the same' if same else 'DIFFERENT'} {answer}; logits of up to {largest:.3g} ", end=""
    )
    print(f"differ by at most {error:.2g}.")
