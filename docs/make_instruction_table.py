"""Writes instructions.md by trying every instruction on every element type: `python docs/make_instruction_table.py`."""

import itertools
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path

import ascend_jax as asc
from ascend_jax import dtypes
from ascend_jax.compat.vocabulary import BASIC_API
from ascend_jax.isa.vector.formulas import FORMULAS
from ascend_jax.lang.recorder import recorder

PAGE = Path(__file__).with_name("instructions.md")
CHIPS = ("a2", "a5")
DTYPES = list(dict.fromkeys(t for name in dtypes.__all__ if isinstance(t := getattr(asc, name), asc.DataType)))
DTYPES.sort(key=lambda dtype: (dtype.is_int(), dtype.is_unsigned(), dtype.bitwidth))
SHORT = {"bfloat": "bf", "hifloat": "hif", "float8_": "", "float": "f", "uint": "u", "int": "i"}
POSITIONS = {"UB": "VECCALC", "L1": "A1", "L0A": "A2", "L0B": "B2", "L0C": "CO1", "bias": "C2", "fixpipe": "C2PIPE2GM"}


def tensor(buffer, dtype):
    if buffer != "GM":
        return asc.LocalTensor(dtype, asc.TPosition[POSITIONS[buffer]])
    view = asc.GlobalTensor()
    view.set_global_buffer(recorder().trace.address(0))
    return view.reinterpret_cast(dtype)


def words(x):
    return x.reinterpret_cast(asc.uint32)


def elementwise(name, y, x):
    """Whichever of the three signatures the call has."""
    parameters = getattr(asc, name).__annotations__
    others = [x] if "src1" in parameters else [1] if "scalar" in parameters else []
    getattr(asc, name)(y, x, *others, 128)


def block_list(x):
    return [x[256 // x.dtype.bitwidth * block :] for block in range(16)]


def cast_deq(y, x):
    asc.set_deq_scale(*((1.0,) if (x.dtype, y.dtype) == (asc.int32, asc.float16) else (1.0, 0, True)))
    asc.cast_deq(y, x, 128, is_vec_deq=False)


def any_of(options, call):
    """Succeeds if `call` does with some option."""
    *others, last = options
    for option in others:
        with suppress(asc.KernelError):
            return call(option)
    return call(last)


def load_3d(y, x):
    asc.set_load_data_repeat(asc.LoadDataRepeatParam(dst_stride=1))
    channels = 256 // x.dtype.bitwidth
    asc.load_data(y, x, asc.LoadData3DParamsV2((0, 0, 0, 0), 1, 16, channels, channels, 16))


def atomic(y, x):
    asc.set_atomic_add(x.dtype)
    try:
        asc.data_copy(y, x, 64)
    finally:
        asc.set_atomic_none()


def fixpipe(y, x):
    modes = [mode for mode in asc.QuantModes if not mode.name.startswith("V")]
    any_of(modes, lambda mode: asc.fixpipe(y, x, asc.FixpipeParamsV220(32, 16, 16, 32, mode)))


NCHW = asc.TransposeParamsExt(1, 2, 8, 8, asc.TransposeType.TRANSPOSE_NCHW2NHWC)
PARTS = ["pair_reduce_sum", "repeat_reduce_sum", "block_reduce_sum", "block_reduce_max", "block_reduce_min"]
WHOLES = ["whole_reduce_sum", "whole_reduce_max", "whole_reduce_min"]

# Each probe takes a destination and a source. These are tried on every pair of types.
CONVERTING = {name: partial(elementwise, name) for name in FORMULAS} | {
    "cast": lambda y, x: any_of(asc.RoundMode, lambda mode: asc.cast(y, x, mode, 128)),
    "cast_deq": cast_deq,
}
CONVERTING |= {name: lambda y, x, f=name: getattr(asc, f)(y, x, *[1] * (5 + (f[0] == "r"))) for name in PARTS + WHOLES}
# These have one type.
VECTOR = {
    name: lambda y, x, f=name: getattr(asc, f)(y, x, x, 64) for name in ("reduce_sum", "reduce_max", "reduce_min")
}
VECTOR |= {
    "mull": lambda y, x: asc.mull(y, y, x, x, 64),
    "truncate": lambda y, x: asc.truncate(y, x, 64),
    "compare": lambda y, x: asc.compare(y.reinterpret_cast(asc.uint8), x, x, asc.CMPMODE.EQ, 256),
    "compare_scalar": lambda y, x: asc.compare_scalar(y.reinterpret_cast(asc.uint8), x, 1, asc.CMPMODE.EQ, 256),
    "select": lambda y, x: asc.select(y, words(x), x, x, asc.SelMode.VSEL_CMPMASK_SPR, 64),
    "duplicate": lambda y, x: asc.duplicate(y, 1, 64),
    "create_vec_index": lambda y, x: asc.create_vec_index(y, 1, 64),
    "brcb": lambda y, x: asc.brcb(y, x, 1, asc.BrcbRepeatParams()),
    "copy": lambda y, x: asc.copy(y, x, 1, 1, asc.CopyRepeatParams(1, 1, 8, 8)),
    "gather": lambda y, x: asc.gather(y, x, words(x), 0, 64),
    "gatherb": lambda y, x: asc.gatherb(y, x, words(x), 1, asc.GatherRepeatParams()),
    "gather_mask": lambda y, x: asc.gather_mask(y, x, 1, False, 0, asc.GatherMaskParams()),
    "scatter": lambda y, x: asc.scatter(y, x, words(x), 0, 64),
    "bilinear_interpolation": lambda y, x: asc.bilinear_interpolation(y, x, words(x), x, 1, 1, True, 1, 128, 1, x),
    "interleave": lambda y, x: asc.interleave(y, y, x, x, 64),
    "de_interleave": lambda y, x: asc.de_interleave(y, y, x, x, 64),
    "transpose": asc.transpose,
    "transpose (NCHW or NHWC)": lambda y, x: asc.transpose(y, x, x, NCHW),
    "trans_data_to_5hd": lambda y, x: asc.trans_data_to_5hd(block_list(y), block_list(x)),
    "sort32": lambda y, x: asc.sort32(y, x, words(x), 1),
    "sort": lambda y, x: asc.sort(y, x, words(x), x, 1),
    "mrg_sort": lambda y, x: asc.mrg_sort(y, asc.MrgSortSrcList(x.dtype, x, x), asc.MrgSort4Info([1, 1], False, 3)),
}
# These are also tried on every pair of buffers.
MOVEMENT = {
    "data_copy": lambda y, x: asc.data_copy(y, x, 256),
    "data_copy (atomic)": atomic,
    "data_copy (ND to NZ)": lambda y, x: asc.data_copy(y, x, asc.Nd2NzParams(1, 1, 64, 0, 64, 1, 1, 1)),
    "data_copy (DN to NZ)": lambda y, x: asc.data_copy(y, x, asc.Dn2NzParams(1, 1, 64, 0, 64, 1, 1, 1)),
    "data_copy (NZ to ND)": lambda y, x: asc.data_copy(y, x, asc.Nz2NdParamsFull(1, 1, 64, 1, 1, 64, 1)),
    "data_copy_pad": lambda y, x: any_of(
        [None, asc.DataCopyPadExtParams()], partial(asc.data_copy_pad, y, x, asc.DataCopyExtParams(1, 32))
    ),
    "load_data (2D)": lambda y, x: asc.load_data(y, x, asc.LoadData2DParams()),
    "load_data (2D, V2)": lambda y, x: asc.load_data(y, x, asc.LoadData2DParamsV2(0, 0, 1, 1, 1, 1)),
    "load_data (3D)": load_3d,
    "load_data_with_transpose": lambda y, x: any_of(
        [asc.LoadData2dTransposeParamsV2(repeat_times=1), asc.LoadData2dTransposeParams()],
        partial(asc.load_data_with_transpose, y, x),
    ),
}


def accepts(probe, buffers, src, dst):
    asc.set_deq_scale(1.0)
    try:
        probe(tensor(buffers[1], dst), tensor(buffers[0], src))
    except asc.KernelError as error:
        if error.findings[0].kind != "unsupported":
            raise
        return False
    return True


def short(dtype):
    name = dtype.name
    for long, brief in SHORT.items():
        name = name.replace(long, brief)
    return name


def types_of(probe, buffers, converts):
    """The types that it takes, and then its conversions by source."""
    pairs = itertools.product(DTYPES, DTYPES) if converts else zip(DTYPES, DTYPES)
    same, converted = [], defaultdict(list)
    for src, dst in pairs:
        if accepts(probe, buffers, src, dst):
            (same if src is dst else converted[src]).append(short(dst))
    if len(same) == len(DTYPES):
        return "all"
    conversions = [f"{short(src)} → {' '.join(targets)}" for src, targets in converted.items()]
    return "; ".join([" ".join(same)] * bool(same) + conversions)


def survey():
    """{section: {row: cell}} for the chip that is being traced, and the names that it refuses outright."""
    vector = {name: types_of(probe, ("UB", "UB"), name in CONVERTING) for name, probe in (CONVERTING | VECTOR).items()}
    buffers = ["GM", *POSITIONS]
    movement = {
        f"{name}, {path[0]} → {path[1]}": types_of(probe, path, False)
        for name, probe in MOVEMENT.items()
        for path in itertools.product(buffers, buffers[:1] if "atomic" in name else buffers)
    }
    fill = asc.InitConstValueParams(1, 1)
    for to in POSITIONS:
        movement[f"init_const_value, {to}"] = types_of(lambda y, x: asc.init_const_value(y, fill), (to, to), False)
    shape = asc.MmadParams(16, 16, 64)
    cube = {"mmad": types_of(lambda y, x: asc.mmad(y, x, tensor("L0B", x.dtype), shape), ("L0A", "L0C"), True)}
    cube |= {f"fixpipe, L0C → {to}": types_of(fixpipe, ("L0C", to), True) for to in ("GM", "L1", "UB")}
    return {"Vector unit": dict(sorted(vector.items())), "Data movement": movement, "Cube": cube}


def refuses(name):
    """Whether a call raises `unsupported` whatever it is given."""
    try:
        getattr(asc, name)()
    except asc.KernelError as error:
        return error.findings[0].kind == "unsupported" and name in error.findings[0].message
    except (TypeError, AttributeError):
        pass
    return False


def inside_kernel(chip, function):
    """`function()` on a core with both units. What it issues is dropped, not run."""
    results = []

    def body(address):
        results.append(function())
        recorder().core.instructions.clear()
        recorder().program.findings.clear()

    asc.execute(body, asc.CoreState.create(chip), asc.CoreState.create(chip).ub)
    return results[0]


def table(rows_by_chip):
    """Instructions with the same types share a row."""
    names = defaultdict(list)
    for name in rows_by_chip[0]:
        cells = tuple(rows[name] or "none" for rows in rows_by_chip)
        if set(cells) != {"none"}:
            names[cells].append(name)
    lines = ["| Instruction | A2/A3 | 950 |", "|---|---|---|"]
    for (a2, a5), group in names.items():
        separator = "<br>" if "," in "".join(group) else ", "
        lines.append(f"| {separator.join(group)} | {a2} | {'the same' if a5 == a2 else a5} |")
    return lines


def page():
    surveys = [inside_kernel(chip, survey) for chip in CHIPS]
    absent = [name for name in BASIC_API if not hasattr(asc, name)]
    refused = inside_kernel("a2", lambda: [name for name in BASIC_API if name not in absent and refuses(name)])
    lines = [
        "# Instructions by chip and type",
        "",
        "`python docs/make_instruction_table.py` writes this page by calling each instruction on every element type.",
        "Any other type raises an `unsupported` error. `a → b c` converts type `a` to `b` or `c`.",
        "On the 950, most vector instructions take 8-bit and 64-bit types in their count form only.",
    ]
    for section in surveys[0]:
        lines += ["", f"## {section}", "", *table([found[section] for found in surveys])]
    emulated = len(BASIC_API) - len(absent) - len(refused)
    lines += [
        "",
        "## What is missing of pyasc's basic API",
        "",
        f"{emulated} of its {len(BASIC_API)} names are emulated.",
        "",
    ]
    for label, names in (("Raise `unsupported`", refused), ("Not defined", absent)):
        lines += [f"- {label}: {', '.join(f'`{name}`' for name in names)}."] * bool(names)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
