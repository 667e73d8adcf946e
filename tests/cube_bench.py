"""A bare core with known contents, and the fractal formulas, for tests that follow it element by element."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import ascend_jax as asc

BUFFERS = {"ub": "VECIN", "l1": "A1", "l0a": "A2", "l0b": "B2", "l0c": "CO1", "bias": "C2", "fixpipe": "C2PIPE2GM"}
GM_BYTES = 1 << 15


def nz(r, c, strip_fractals, w):
    return (c // w * strip_fractals + r // 16) * 16 * w + r % 16 * w + c % w


def zz(r, c, strip_fractals, c0):
    return (r // 16 * strip_fractals + c // c0) * 16 * c0 + r % 16 * c0 + c % c0


def cd(a, b):
    return -(-a // b)


@cache
def _noise(nbytes, seed):
    return np.random.default_rng(seed).integers(0, 256, nbytes, np.uint8)


def nibbles(data):
    return np.stack([data & 15, data >> 4], -1).ravel()


class Bench:
    """`bench(name, dtype)` is a buffer as a NumPy array, to set before `run` and to change into what is expected."""

    def __init__(self, arch="a2"):
        self.state = asc.CoreState.create(arch)
        sizes = {name: getattr(self.state, name).size for name in BUFFERS} | {"gm": GM_BYTES}
        self.memory = {name: _noise(size, seed).copy() for seed, (name, size) in enumerate(sizes.items())}

    def __call__(self, name, dtype=np.uint8):
        return self.memory[name].view(dtype)

    def tensor(self, name, dtype):
        if name == "gm":
            return self.gm.reinterpret_cast(dtype)
        return asc.LocalTensor(dtype, asc.TPosition[BUFFERS[name]])

    def run(self, calls):
        """Runs `calls(tensor)`, where `tensor(name, dtype)` is a whole buffer."""

        def kernel(address):
            self.gm = asc.GlobalTensor()
            self.gm.set_global_buffer(address)
            calls(self.tensor)

        before = replace(self.state, **{name: self(name).copy() for name in BUFFERS})
        self.state, (gm,) = asc.execute(kernel, before, self("gm").copy())
        self.after = {name: np.array(getattr(self.state, name)) for name in BUFFERS} | {"gm": np.array(gm)}

    def check(self):
        """Every byte of every buffer is as expected."""
        for name, expected in self.memory.items():
            np.testing.assert_array_equal(self.after[name], expected, name)


def refused(arch, calls):
    """The one finding that stops `calls`."""
    with pytest.raises(asc.KernelError) as caught:
        Bench(arch).run(calls)
    (finding,) = caught.value.findings
    return finding
