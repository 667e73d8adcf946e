"""What the small kernels of these tests share."""

import numpy as np
from shorthand import gm

import ascend_jax as asc

Event, Pipe, Position = asc.HardEvent, asc.PipeID, asc.TPosition


def ub(slot, dtype=asc.float32, count=64):
    return asc.LocalTensor(dtype, Position.VECCALC, 1024 * slot, count)


def trace(body, *args, blocks=1, target="a2", dtype=np.float32, size=1024, **options):
    """The program of `body(x, y, *args)`, on two global tensors."""

    @asc.jit(**options)
    def kernel(x: asc.GlobalAddress, y: asc.GlobalAddress):
        body(gm(x), gm(y), *args)

    with asc.target(target):
        return kernel[blocks].trace(np.zeros(size, dtype), np.zeros(size, dtype))


def findings(body, *args, severity="error", **options):
    return [finding for finding in asc.check(trace(body, *args, **options)) if finding.severity == severity]


def only(kind, body, *args, says=(), lines=(), **options):
    """The one finding, which is of `kind`, has the phrases in `says`, and points at lines with the text in `lines`."""
    (finding,) = findings(body, *args, **options)
    assert finding.kind == kind, finding
    assert all(phrase in finding.message for phrase in says), finding
    assert all(any(text in location.text for location in finding.locations) for text in lines), finding
    return finding


def clean(body, *args, **options):
    assert not [finding for finding in asc.check(trace(body, *args, **options)) if finding.severity != "hint"]
