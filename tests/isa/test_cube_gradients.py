import jax
import numpy as np

import ascend_jax as asc


@asc.jit(check="off")
def convolve_and_add(x, w, out):
    """out += 0.5 * relu(img2col(x) @ w.T), through HF32, a scaled fixpipe and an atomic write."""
    x_gm, w_gm, out_gm = tensors = [asc.GlobalTensor() for _ in range(3)]
    for tensor, address in zip(tensors, (x, w, out)):
        tensor.set_global_buffer(address)
    l1, a, b, c = (asc.LocalTensor(asc.float32, asc.TPosition[name]) for name in ("A1", "A2", "B2", "CO1"))
    asc.data_copy(l1, x_gm, 128)
    asc.data_copy(l1[128:], w_gm, asc.Nd2NzParams(1, 16, 16, 0, 16, 16, 1, 0))
    asc.load_data(a, l1, asc.LoadData3DParamsV2([1, 0, 0, 0], 4, 4, 8, 16, 16, filter_w=2))
    asc.load_data(b, l1[128:], asc.LoadData2DParams(0, 2, 1))
    asc.set_hf32_mode(True)
    asc.mmad(c, a, b, asc.MmadParams(16, 16, 16))
    asc.set_atomic_add(asc.float32)
    asc.fixpipe(
        out_gm, c, asc.FixpipeParamsV220(16, 16, 16, 16, asc.QuantModes.QF322F32_PRE, 0x3F00_0000, relu_en=True)
    )
    asc.set_atomic_none()


def test_gradients_pass_through_the_cube_path():
    def plain(x, w, out):
        shifted = jax.numpy.pad(x, ((0, 0), (1, 0), (0, 0)))[:, :-1]
        return out + 0.5 * jax.nn.relu(jax.numpy.concatenate([shifted, x], -1).reshape(16, 16) @ w.T)

    def gradients(function):
        return jax.grad(lambda *arrays: (function(*arrays) ** 2).sum(), (0, 1, 2))(*arrays)

    rng = np.random.default_rng(0)
    arrays = [rng.integers(-3, 4, shape).astype(np.float32) for shape in ((4, 4, 8), (16, 16), (16, 16))]
    with asc.target("a5"):
        emulated = gradients(lambda *arrays: convolve_and_add[1](*arrays).out)
    for actual, expected in zip(emulated, gradients(plain)):
        np.testing.assert_array_equal(actual, expected)
