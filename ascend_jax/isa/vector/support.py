"""Which element types an instruction takes on each chip."""

from typing import NamedTuple

from ascend_jax.dtypes import DataType
from ascend_jax.errors import fault
from ascend_jax.isa.vector.lanes import Lanes
from ascend_jax.layout.access import Operand

CHIP_NAMES = {"a2": "A2/A3", "a5": "the 950"}

FLOATS = "float16 float32"
SIGNED = "int16 int32"
UNSIGNED = "uint16 uint32"
BYTES = "int8 uint8"
LONGS = "int64 uint64"
FLOAT8S = "float8_e4m3fn float8_e5m2 float8_e8m0fnu hifloat8"
WORDS = f"{SIGNED} {UNSIGNED} {FLOATS} bfloat16"


class Types(NamedTuple):
    """Type names, separated by spaces. `a>b` stands for sources of type `a` and a destination of type `b`."""

    a2: str = ""
    a5_adds: str = ""
    a5_count_form_adds: str = ""

    def on(self, arch: str, count_form: bool) -> list[str]:
        return " ".join(self[: 1 if arch == "a2" else 3 if count_form else 2]).split()

    def require(self, name: str, arch: str, lanes: Lanes | None, dst: Operand, *srcs: Operand) -> None:
        require_same_type(name, *srcs)
        given = signature(srcs[0].dtype if srcs else dst.dtype, dst.dtype)
        allowed = self.on(arch, lanes is None or lanes.count_form)
        if given in allowed:
            return
        if not allowed:
            raise fault("unsupported", f"{name} does not exist on {CHIP_NAMES[arch]}")
        only = " except with a count" if given in self.on(arch, True) else ""
        given, takes = (text.replace(">", " to ") for text in (given, ", ".join(allowed)))
        raise fault("unsupported", f"{name} on {CHIP_NAMES[arch]} does not take {given}{only}; it takes {takes}")


def signature(src: DataType, dst: DataType) -> str:
    return dst.name if src is dst else f"{src}>{dst}"


def require_same_type(name: str, *operands: Operand) -> None:
    names = list(dict.fromkeys(operand.dtype.name for operand in operands))
    if len(names) > 1:
        raise fault("unsupported", f"{name} takes operands of one type, not {' and '.join(names)}")


def require_type(name: str, role: str, operand: Operand, allowed: str) -> None:
    if operand.dtype.name not in allowed.split():
        raise fault("unsupported", f"{name} takes {role} of {' or '.join(allowed.split())}, not {operand.dtype}")
