"""A core's control registers. They are known while tracing, so builders take the ones that they need as fields."""

from typing import Any, NamedTuple

from ascend_jax.dtypes import DataType

ALL_LANES = 2**128 - 1


class Registers(NamedTuple):
    # Vector unit
    mask: int = ALL_LANES  # in counter mode, an element count
    mask_counter: bool = False
    saturate: bool = False  # float16 and bfloat16 results
    saturate_integers: bool = False
    saturate_casts: bool = True  # casts to integers
    deq_scale: Any = None
    # Movement
    atomic: tuple[str, DataType] | None = None  # "add", "max" or "min"
    store_atomic: tuple[int, int] = (0, 0)  # only ever read back
    pad_value: Any = None  # bits, a run-time value, or a number that has no type yet
    loop_modes: Any = None  # the 950's loops around copies, by direction
    # img2col: register words, for sets A and B
    fmatrix: tuple[int, int] = (0, 0)
    l3d_rpt: tuple[int, int] = (1 << 16, 1 << 16)
    padding: tuple[Any, Any] = (0, 0)
    boundary: int = 0
    load_repeat: tuple[int, int, int] = (0, 1, 0)  # the 950's library writes these into L3D_RPT at each load
    # Cube and fixpipe
    hf32: bool = False
    hf32_ties_away: bool = False
    fixpipe_nz2nd: tuple[int, int, int] = (1, 0, 0)
    fixpipe_quant: Any = 0
    fixpipe_table: int | None = None
