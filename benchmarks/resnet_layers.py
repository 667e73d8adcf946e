"""Times each convolution of pretrained ResNet-18, on the activations of a photograph, against jitted lax.conv.

Then times the whole model. Needs the `models` extra. Exits with 1 if a result is wrong.
"""

import argparse
import statistics
from collections.abc import Callable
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


def compare(
    name: str, ours: Callable[[], jax.Array], theirs: Callable[[], jax.Array], rounds: int
) -> tuple[float, float]:
    """Prints a row, and returns the ratio of the median times and the error."""
    (first, result), expected = first_call(ours), theirs()
    error = float(jnp.abs(result - expected).max() / jnp.abs(expected).max())
    warm, limit = (1e3 * seconds for seconds in interleaved([ours, theirs], seconds=0, rounds=rounds))
    print(f"{name:48}{first * 1e3:9.0f}{warm:9.2f}{limit:9.2f}{warm / limit:7.2f}{error:9.0e}", flush=True)
    return warm / limit, error


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", default=resnet.DEFAULT, help="a folder or a hub name")
    parser.add_argument("--image", help="a photograph (default: scikit-image's cat)")
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()
    model, calls = ResNet.load(options.weights), Recording(plain)
    image = model.prepare(options.image)
    model.logits(image, calls)

    print(f"{'ms on ' + jax.devices()[0].device_kind:48}{'first':>9}{'warm':>9}{'plain':>9}{'ratio':>7}{'error':>9}")
    rows = []
    for call in calls:
        if call.kernel == "conv2d":
            (x, w), stride, padding = call.args, call.options["stride"], call.options["padding"]
            name = f"{call.layer:23}{x.shape[-1]:3}², {w.shape[1]}→{len(w)}, {w.shape[2]}×{w.shape[3]}/{stride}"
            both = (partial(convolve, x, w, stride, padding) for convolve in (asc.kernels.conv2d, reference))
            rows.append(compare(name, *both, options.rounds))
    ratios, errors = zip(*rows)
    print(
        f"{len(rows)} convolutions: geometric mean {statistics.geometric_mean(ratios):.2f}×, worst {max(ratios):.2f}×"
    )
    whole = partial(jax.jit(ResNet.logits, static_argnums=2), model, image, plain)
    compare("the whole model", partial(model.logits, image), whole, options.rounds)
    return 0 if all(error <= TOLERANCE for error in errors) else 1


if __name__ == "__main__":
    raise SystemExit(main())
