"""Times each convolution of pretrained ResNet-18, on the activations of a photograph, against jitted lax.conv.

Then times the whole model. Needs the `models` extra. Exits with 1 if a result is wrong.
"""

import argparse
import statistics
from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax.numpy as jnp
from interleave import first_call, interleaved

import ascend_jax as asc
from ascend_jax.models import Recording, ResNet, plain, resnet

TOLERANCE = 1e-5  # of the largest output; float32 sums in another order


@partial(jax.jit, static_argnums=(2, 3))
def reference(x: jax.Array, w: jax.Array, stride: int, padding: int) -> jax.Array:
    pads = [(padding, padding)] * 2
    return jax.lax.conv_general_dilated(x, w, (stride, stride), pads, preferred_element_type=jnp.float32)


def compare(name: str, ours: Callable[[], jax.Array], theirs: Callable[[], jax.Array]) -> tuple[str, float, float]:
    """A row, the ratio of the median times, and the error."""
    (first, result), expected = first_call(ours), theirs()
    error = float(jnp.abs(result - expected).max() / jnp.abs(expected).max())
    warm, limit = (1e3 * seconds for seconds in interleaved([ours, theirs], seconds=0.3))
    return (
        f"| {name} | {warm:.3f} | {limit:.3f} | {warm / limit:.2f} | {first:.2f} | {error:.0e} |",
        warm / limit,
        error,
    )


def table(weights: str = resnet.DEFAULT, photograph: str | None = None) -> Iterator[str]:
    model, calls = ResNet.load(weights), Recording(plain)
    image = model.prepare(photograph)
    model.logits(image, calls)
    yield "| ResNet-18 | emulated, ms | plain JAX, ms | ratio | first call, s | error |"
    yield "|---|--:|--:|--:|--:|--:|"
    ratios = []
    for call in calls:
        if call.kernel == "conv2d":
            (x, w), stride, padding = call.args, call.options["stride"], call.options["padding"]
            name = f"{call.layer}: {x.shape[-1]}², {w.shape[1]}→{len(w)}, {w.shape[2]}×{w.shape[3]}/{stride}"
            row, ratio, error = compare(
                name, *(partial(f, x, w, stride, padding) for f in (asc.kernels.conv2d, reference))
            )
            if not error <= TOLERANCE:
                raise SystemExit(f"{name}: the result is off by {error:.1e} of the largest value")
            ratios.append(ratio)
            yield row
    yield f"| **geometric mean** | | | **{statistics.geometric_mean(ratios):.2f}** | | |"
    whole = partial(jax.jit(ResNet.logits, static_argnums=2), model, image, plain)
    yield compare("the whole model", partial(model.logits, image), whole)[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", default=resnet.DEFAULT, help="a folder or a hub name")
    parser.add_argument("--image", help="a photograph (default: scikit-image's cat)")
    options = parser.parse_args()
    for line in table(options.weights, options.image):
        print(line, flush=True)
