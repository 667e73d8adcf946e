"""The four signatures of element-wise calls, as functions that make a call from its name."""

from collections.abc import Callable, Sequence
from typing import Any

from ascend_jax.arch import Pipe
from ascend_jax.arch.sizes import BLOCK_BYTES, MAX_REPEATS, ceil_div
from ascend_jax.errors import fault
from ascend_jax.isa.op import require_range
from ascend_jax.isa.vector.elementwise import ACCUMULATING, Variant, elementwise
from ascend_jax.isa.vector.formulas import FORMULAS
from ascend_jax.isa.vector.lanes import Lanes
from ascend_jax.lang.operands import dtype_of
from ascend_jax.lang.recorder import Addressed, Recorder, issue, recorder
from ascend_jax.lang.scalar import Scalar
from ascend_jax.lang.sync import barrier
from ascend_jax.lang.tensor import LocalTensor, Tensor
from ascend_jax.lang.vector.mask import Mask, call_form, call_form_or_register, integer
from ascend_jax.lang.vector.operands import deq_scale, scalar_comes_first, scalar_operand, use_library_scratch
from ascend_jax.lang.vector.params import BinaryConfig, BinaryRepeatParams, PrecisionConfig, UnaryRepeatParams

Call = Callable[..., None]


def _named(call: Call, name: str, doc: str) -> Call:
    call.__name__ = call.__qualname__ = name
    call.__doc__ = f"`{doc}`, on `count` elements or on the lanes of `mask, repeat_times, repeat_params`."
    return call


def _configured(current: Recorder, name: str, config: PrecisionConfig) -> Variant:
    if current.arch != "a5" or not FORMULAS[name].flushes:
        raise fault("unsupported", f"{name} takes no config on this chip")
    return Variant(name, keeps_subnormals=config.algo.name.endswith("FTZ_FALSE"))


def unary(name: str, doc: str) -> Call:
    plain = Variant(name)

    def call(
        dst: LocalTensor,
        src: LocalTensor,
        mask: Mask = None,
        repeat_times: int | None = None,
        repeat_params: UnaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        count: int | None = None,
        config: PrecisionConfig | None = None,
    ) -> None:
        current = recorder()
        lanes = call_form(current, mask, repeat_times, repeat_params, is_set_mask, count)
        _run(current, (dst, src), _configured(current, name, config) if config else plain, lanes, repeat_params)

    return _named(call, name, doc)


def _run(current: Recorder, tensors: Sequence[Addressed], variant: Variant, lanes: Lanes, params: Any) -> None:
    registers = current.registers
    issue(elementwise, tensors, variant, lanes, params, registers.saturate, registers.saturate_integers)


def _accumulate(current: Recorder, tensors: Sequence[LocalTensor], name: str, lanes: Lanes, params: Any) -> None:
    """With a repeat stride of 0 on the destination or on src1, a repeat may read what an earlier one wrote."""
    width = 2048 // min(dtype_of(tensor).bitwidth for tensor in tensors)
    gap, strides = tensors[2].place[1] - tensors[0].place[1], [BLOCK_BYTES * int(stride) for stride in params[3:]]
    closing = strides[0] - strides[2]
    meeting = gap // closing if closing and gap % closing == 0 and gap * closing >= 0 else -1
    # Where only one of them stands still they meet in one repeat, and the instruction is cut in two there.
    cut = meeting + (closing > 0)
    repeats = ceil_div(lanes.mask, width) if lanes.counter else lanes.repeats
    if params.dst_blk_stride != params.src1_blk_stride or not 0 < cut < repeats <= MAX_REPEATS:
        carried = gap == closing == 0 and params.dst_blk_stride == params.src1_blk_stride
        return _run(current, tensors, Variant(name, carried=carried), lanes, params)
    first, second = lanes.split(cut, width)
    _run(current, tensors, Variant(name), first, params)
    barrier(name, Pipe.V)
    rest = [tensor[cut * stride * width // 256 :] for tensor, stride in zip(tensors, strides)]
    _run(current, rest, Variant(name), second, params)


def binary(name: str, doc: str) -> Call:
    plain, accumulates, scaled = Variant(name), name in ACCUMULATING, name == "add_deq_relu"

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
        config: PrecisionConfig | None = None,
    ) -> None:
        current, tensors = recorder(), (dst, src0, src1)
        lanes = call_form(current, mask, repeat_times, repeat_params, is_set_mask, count)
        variant = _configured(current, name, config) if config else plain
        if accumulates and type(repeat_params) is BinaryRepeatParams and 0 in repeat_params[3::2]:
            _accumulate(current, tensors, name, lanes, repeat_params)
        elif scaled:
            use_library_scratch(current, name, min(4 * lanes.mask if lanes.counter else 256 * lanes.repeats, 8192))
            _run(current, (*tensors, deq_scale(current, name)), Variant(name, scalar=3), lanes, repeat_params)
        else:
            _run(current, tensors, variant, lanes, repeat_params)

    return _named(call, name, doc)


def with_scalar(name: str, doc: str) -> Call:
    scalar_first, scalar_last = Variant(name, 1), Variant(name, 2)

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
        config: BinaryConfig | None = None,
    ) -> None:
        current = recorder()
        lanes = call_form(current, mask, repeat_times, repeat_params, is_set_mask, count)
        if scalar_comes_first(current, src, config):
            _run(
                current,
                (dst, scalar_operand(current, src, dtype_of(scalar)), scalar),
                scalar_first,
                lanes,
                repeat_params,
            )
        else:
            _run(current, (dst, src, scalar_operand(current, scalar, dtype_of(src))), scalar_last, lanes, repeat_params)

    return _named(call, name, doc)


def shift(name: str, doc: str) -> Call:
    def call(
        dst: LocalTensor,
        src: LocalTensor,
        scalar: Any,
        mask: Mask = None,
        repeat_times: int | None = None,
        repeat_params: UnaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        count: int | None = None,
        round_en: bool = False,
    ) -> None:
        current, dtype = recorder(), dtype_of(src)
        lanes = call_form_or_register(current, mask, repeat_times, repeat_params, is_set_mask, count)
        if isinstance(scalar, Tensor) and current.arch == "a5":
            return _run(current, (dst, src, scalar), Variant(name), lanes, repeat_params)
        if not isinstance(scalar, Scalar):
            require_range("the shift", integer("the shift", scalar), 0, dtype.bitwidth if current.arch == "a2" else 127)
        variant = Variant(name, 2, rounds=bool(round_en) and name == "shift_right")
        _run(current, (dst, src, scalar_operand(current, scalar, dtype)), variant, lanes, repeat_params)

    return _named(call, name, doc)
