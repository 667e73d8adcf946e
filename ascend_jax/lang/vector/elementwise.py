"""Element-wise calls. Each ends in `count`, or in `mask, repeat_times, repeat_params`."""

from collections.abc import Callable
from typing import Any

from ascend_jax.dtypes import DataType, float16
from ascend_jax.errors import fault
from ascend_jax.isa.op import require_range
from ascend_jax.isa.vector.elementwise import ACCUMULATING, Variant, elementwise
from ascend_jax.lang.recorder import Addressed, Recorder, issue, recorder
from ascend_jax.lang.scalar import Scalar, as_operand
from ascend_jax.lang.tensor import LocalTensor, Tensor
from ascend_jax.lang.vector.mask import Mask, call_form
from ascend_jax.lang.vector.params import BinaryRepeatParams, UnaryRepeatParams

__all__ = [
    "abs",
    "abs_sub",
    "add",
    "add_deq_relu",
    "add_relu",
    "add_relu_cast",
    "adds",
    "ands",
    "axpy",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "div",
    "divs",
    "exp",
    "exp_sub",
    "fused_mul_add",
    "fused_mul_add_relu",
    "leaky_relu",
    "ln",
    "max",
    "maxs",
    "min",
    "mins",
    "mul",
    "mul_add_dst",
    "mul_cast",
    "muls",
    "muls_cast",
    "neg",
    "ors",
    "prelu",
    "reciprocal",
    "relu",
    "rsqrt",
    "shift_left",
    "shift_right",
    "sqrt",
    "sub",
    "sub_relu",
    "sub_relu_cast",
    "subs",
]

Call = Callable[..., None]


def dtype_of(tensor: Any) -> DataType:
    try:
        return tensor.type.dtype
    except AttributeError:
        raise fault("state", f"expected a tensor that has been given its memory, not {tensor!r}") from None


def scalar_operand(current: Recorder, value: Any, dtype: DataType) -> Addressed:
    """A number, a value that the kernel has read or, on the 950, a tensor's first element."""
    if isinstance(value, Tensor) and current.arch == "a5" and dtype_of(value) is dtype:
        return value
    if not hasattr(value, "__float__"):
        raise fault("unsupported", f"expected a {dtype} scalar, not {value!r}")
    return as_operand(value, dtype)


def deq_scale(current: Recorder, name: str) -> Addressed:
    scale = current.state.get("deq_scale", current.registers.deq_scale)
    if not isinstance(scale, float | Scalar):
        raise fault("state", f"{name} multiplies by a scale that is not set: call set_deq_scale(scale) first")
    return as_operand(scale, float16)


def _named(call: Call, name: str, doc: str) -> Call:
    call.__name__ = call.__qualname__ = name
    call.__doc__ = f"`{doc}`, on `count` elements or on the lanes of `mask, repeat_times, repeat_params`."
    return call


def _unary(name: str, doc: str) -> Call:
    variant = Variant(name)

    def call(
        dst: LocalTensor,
        src: LocalTensor,
        mask: Mask = None,
        repeat_times: int | None = None,
        repeat_params: UnaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        count: int | None = None,
    ) -> None:
        current = recorder()
        lanes = call_form(current, mask, repeat_times, repeat_params, is_set_mask, count)
        issue(elementwise, (dst, src), variant, lanes, repeat_params, current.registers.saturate)

    return _named(call, name, doc)


def _binary(name: str, doc: str) -> Call:
    scaled = name == "add_deq_relu"
    plain, carried = Variant(name, scalar=3 if scaled else 0), Variant(name, carried=name in ACCUMULATING)

    def call(
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        mask: Mask = None,
        repeat_times: int | None = None,
        repeat_params: BinaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        count: int | None = None,
    ) -> None:
        current = recorder()
        lanes = call_form(current, mask, repeat_times, repeat_params, is_set_mask, count)
        tensors = (dst, src0, src1, deq_scale(current, name)) if scaled else (dst, src0, src1)
        still = repeat_params is not None and repeat_params[3::2] == (0, 0) and repeat_params[0] == repeat_params[2]
        variant = carried if still and not scaled and dst.place[:2] == src1.place[:2] else plain
        issue(elementwise, tensors, variant, lanes, repeat_params, current.registers.saturate)

    return _named(call, name, doc)


def _with_scalar(name: str, doc: str) -> Call:
    scalar_first, scalar_last, rounding = Variant(name, 1), Variant(name, 2), Variant(name, 2, rounds=True)
    shifts = name.startswith("shift")

    def call(
        dst: LocalTensor,
        src: Any,
        scalar: Any,
        mask: Mask = None,
        repeat_times: int | None = None,
        repeat_params: UnaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        count: int | None = None,
        round_en: bool = False,
    ) -> None:
        current = recorder()
        lanes = call_form(current, mask, repeat_times, repeat_params, is_set_mask, count)
        if current.arch == "a5" and not isinstance(src, Tensor):
            variant, tensors = scalar_first, (dst, scalar_operand(current, src, dtype_of(scalar)), scalar)
        else:
            if shifts and not isinstance(scalar, Scalar | Tensor):
                require_range("the shift", int(scalar), 0, dtype_of(src).bitwidth)
            variant = rounding if round_en else scalar_last
            tensors = (dst, src, scalar_operand(current, scalar, dtype_of(src)))
        issue(elementwise, tensors, variant, lanes, repeat_params, current.registers.saturate)

    return _named(call, name, doc)


abs = _unary("abs", "dst = |src|")
bitwise_not = _unary("bitwise_not", "dst = ~src")
exp = _unary("exp", "dst = exp(src)")
ln = _unary("ln", "dst = ln(src)")
neg = _unary("neg", "dst = -src")
reciprocal = _unary("reciprocal", "dst = 1 / src")
relu = _unary("relu", "dst = max(src, 0)")
rsqrt = _unary("rsqrt", "dst = 1 / sqrt(src)")
sqrt = _unary("sqrt", "dst = sqrt(src)")

abs_sub = _binary("abs_sub", "dst = |src0 - src1|")
add = _binary("add", "dst = src0 + src1")
add_deq_relu = _binary("add_deq_relu", "dst = relu((src0 + src1) * deq_scale)")
add_relu = _binary("add_relu", "dst = relu(src0 + src1)")
add_relu_cast = _binary("add_relu_cast", "dst = cast(relu(src0 + src1))")
bitwise_and = _binary("bitwise_and", "dst = src0 & src1")
bitwise_or = _binary("bitwise_or", "dst = src0 | src1")
div = _binary("div", "dst = src0 / src1")
exp_sub = _binary("exp_sub", "dst = exp(src0 - src1)")
fused_mul_add = _binary("fused_mul_add", "dst = src0 * dst + src1")
fused_mul_add_relu = _binary("fused_mul_add_relu", "dst = relu(src0 * dst + src1)")
max = _binary("max", "dst = max(src0, src1)")
min = _binary("min", "dst = min(src0, src1)")
mul = _binary("mul", "dst = src0 * src1")
mul_add_dst = _binary("mul_add_dst", "dst += src0 * src1")
mul_cast = _binary("mul_cast", "dst = cast(src0 * src1)")
prelu = _binary("prelu", "dst = src0 * src1 if src0 < 0 else src0")
sub = _binary("sub", "dst = src0 - src1")
sub_relu = _binary("sub_relu", "dst = relu(src0 - src1)")
sub_relu_cast = _binary("sub_relu_cast", "dst = cast(relu(src0 - src1))")

adds = _with_scalar("adds", "dst = src + scalar")
ands = _with_scalar("ands", "dst = src & scalar")
axpy = _with_scalar("axpy", "dst += src * scalar")
divs = _with_scalar("divs", "dst = src / scalar")
leaky_relu = _with_scalar("leaky_relu", "dst = src * scalar if src < 0 else src")
maxs = _with_scalar("maxs", "dst = max(src, scalar)")
mins = _with_scalar("mins", "dst = min(src, scalar)")
muls = _with_scalar("muls", "dst = src * scalar")
muls_cast = _with_scalar("muls_cast", "dst = cast(src * scalar)")
ors = _with_scalar("ors", "dst = src | scalar")
shift_left = _with_scalar("shift_left", "dst = src << scalar")
shift_right = _with_scalar("shift_right", "dst = src >> scalar")
subs = _with_scalar("subs", "dst = src - scalar")
