"""Element-wise calls. Each ends in `count`, or in `mask, repeat_times, repeat_params`."""

from ascend_jax.isa.vector.elementwise import long_multiply
from ascend_jax.lang.recorder import issue, recorder
from ascend_jax.lang.tensor import LocalTensor
from ascend_jax.lang.vector.mask import counted
from ascend_jax.lang.vector.signatures import binary, shift, unary, with_scalar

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
    "mull",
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


def mull(dst0: LocalTensor, dst1: LocalTensor, src0: LocalTensor, src1: LocalTensor, count: int) -> None:
    """The low and the high words of `src0 * src1`."""
    issue(long_multiply, (dst0, dst1, src0, src1), counted(recorder(), count))


abs = unary("abs", "dst = |src|")
bitwise_not = unary("bitwise_not", "dst = ~src")
exp = unary("exp", "dst = exp(src)")
ln = unary("ln", "dst = ln(src)")
neg = unary("neg", "dst = -src")
reciprocal = unary("reciprocal", "dst = 1 / src")
relu = unary("relu", "dst = max(src, 0)")
rsqrt = unary("rsqrt", "dst = 1 / sqrt(src)")
sqrt = unary("sqrt", "dst = sqrt(src)")

abs_sub = binary("abs_sub", "dst = |src0 - src1|")
add = binary("add", "dst = src0 + src1")
add_deq_relu = binary("add_deq_relu", "dst = relu((src0 + src1) * deq_scale)")
add_relu = binary("add_relu", "dst = relu(src0 + src1)")
add_relu_cast = binary("add_relu_cast", "dst = cast(relu(src0 + src1))")
bitwise_and = binary("bitwise_and", "dst = src0 & src1")
bitwise_or = binary("bitwise_or", "dst = src0 | src1")
div = binary("div", "dst = src0 / src1")
exp_sub = binary("exp_sub", "dst = exp(src0 - src1)")
fused_mul_add = binary("fused_mul_add", "dst = src0 * dst + src1")
fused_mul_add_relu = binary("fused_mul_add_relu", "dst = relu(src0 * dst + src1)")
max = binary("max", "dst = max(src0, src1)")
min = binary("min", "dst = min(src0, src1)")
mul = binary("mul", "dst = src0 * src1")
mul_add_dst = binary("mul_add_dst", "dst += src0 * src1")
mul_cast = binary("mul_cast", "dst = cast(src0 * src1)")
prelu = binary("prelu", "dst = src0 * src1 if src0 < 0 else src0")
sub = binary("sub", "dst = src0 - src1")
sub_relu = binary("sub_relu", "dst = relu(src0 - src1)")
sub_relu_cast = binary("sub_relu_cast", "dst = cast(relu(src0 - src1))")

adds = with_scalar("adds", "dst = src + scalar")
ands = with_scalar("ands", "dst = src & scalar")
axpy = with_scalar("axpy", "dst += src * scalar")
divs = with_scalar("divs", "dst = src / scalar")
leaky_relu = with_scalar("leaky_relu", "dst = src * scalar if src < 0 else src")
maxs = with_scalar("maxs", "dst = max(src, scalar)")
mins = with_scalar("mins", "dst = min(src, scalar)")
muls = with_scalar("muls", "dst = src * scalar")
muls_cast = with_scalar("muls_cast", "dst = cast(src * scalar)")
ors = with_scalar("ors", "dst = src | scalar")
shift_left = shift("shift_left", "dst = src << scalar")
shift_right = shift("shift_right", "dst = src >> scalar")
subs = with_scalar("subs", "dst = src - scalar")
