from shorthand import fence, gm

import ascend_jax as asc

P, E = asc.TPosition, asc.HardEvent


def through_ub(dst, src, count, change=lambda local: None):
    """Copies `count` elements from GM to GM, and lets `change` work on them on the way."""
    local = asc.LocalTensor(src.dtype, P.VECIN, 0, count)
    asc.data_copy(local, gm(src), count)
    fence(E.MTE2_V)
    change(local)
    fence(E.V_MTE3)
    asc.data_copy(gm(dst), local, count)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def kinds(error):
    return [finding.kind for finding in error.value.findings]
