"""Matrix products: blocks of C for each core, or tiles dealt out in turn, with an optional vector epilogue."""

import re

import ascend_jax as asc
from ascend_jax import HardEvent, PipeID
from ascend_jax.arch.sizes import ceil_div, round_up

from .elementwise import GELU, apply_in_turn
from .operands import Matrix, ScaledMatrix
from .product import Product, Span, Tile, narrowing
from .rows import Fields, Rebuilt, array, block, fence, in_gm, in_ub, jit, load_rows, pieces, store_rows

Cell = tuple[Span, Span]  # of C: its rows and its columns
HANDOVER = 8
# Where a row leaves the choice to a library:
_DEFAULT_BASE = (128, 256, 64)
_DEFAULT_STEPS = 2


def blocks_of(fields: Fields, m: int, n: int, cores: int, core: int) -> list[Cell]:
    """A core's blocks of C."""
    height, width = fields["core_block_m_n"]
    bands, columns = pieces(0, m, height), pieces(0, n, width)
    per_round, mine = ceil_div(len(bands), fields.get("rounds") or 1), []
    for first in range(0, len(bands), per_round):
        some = bands[first : first + per_round]
        if re.search(r"\bn fastest", fields.get("core_split", "")):
            mine += [(band, column) for band in some for column in columns][core::cores]
        else:
            mine += [(band, column) for column in columns for band in some][core::cores]
    return mine


def lines_of(fields: Fields, cell: Cell, base_m: int, base_n: int, m_outermost: bool = False) -> list[list[Cell]]:
    """A block's tiles, by turn of its outermost loop."""
    (top, rows), (left, cols) = cell
    bands, columns = pieces(top, top + rows, base_m), pieces(left, left + cols, base_n)
    stated = re.search(r"\b([mn]) tiles outermost", fields.get("schedule", ""))
    if stated[1] == "m" if stated else m_outermost:
        return [[(band, column) for column in columns] for band in bands]
    return [[(band, column) for band in bands] for column in columns]


def _in_strips(text: str, bands: list[Span], columns: list[Span]) -> list[Cell]:
    strip = re.search(r"(\d+) tiles? wide along ([mn])", text)
    wide, along_m = (int(strip[1]), strip[2] == "m") if strip else (1, True)
    across, along = (bands, columns) if along_m else (columns, bands)
    cells = []
    for number, first in enumerate(range(0, len(across), wide)):
        for far in reversed(along) if number % 2 and "reversed" in text else along:
            cells += [(near, far) if along_m else (far, near) for near in across[first : first + wide]]
    return cells


def _operand(fields: Fields, side: int, outer: int, base: int, base_k: int) -> Matrix:
    name = "ab"[side]
    stored = re.search(rf"{name} (?:is )?stored (?:as |in )?(\[\s*k|\[|nz|zn)", fields.get("layout", "").lower())
    form = stored[1] if stored else "["
    if "l1_tile_m_n_k" in fields:
        steps = fields["l1_tile_m_n_k"][2] // base_k
    else:
        steps = (fields.get("base_k_steps_per_l1_load") or {}).get(name) or _DEFAULT_STEPS
    fractal = form in ("nz", "zn")
    k_first = form.endswith("k") or (fractal and side == 1)
    arguments = side, asc.DataType(fields["dtypes"][name]), outer, fields["k"], base, base_k, steps, k_first, fractal
    scaled = fields.get("data_loads_per_scale_load")
    return ScaledMatrix(*arguments, scaled) if scaled else Matrix(*arguments)


def _finish_on_vector_core(epilogue: Fields, cells: list[Cell], c: asc.GlobalTensor, n: int, from_gm: bool) -> None:
    """Each of a block's two vector cores takes half the rows of every tile."""
    most = max((ceil_div(rows, 2) * cols for (_, rows), (_, cols) in cells), default=0) * c.dtype.sizeof()
    x, y = in_ub(c.dtype, 0), in_ub(c.dtype, most if 2 * most <= asc.current_chip().ub_bytes else 0)
    for (top, rows), (left, cols) in cells:
        half = rows // 2
        corner = c[(top + int(asc.get_sub_block_idx()) * half) * n + left :]
        asc.cross_core_wait_flag(HANDOVER)
        if from_gm:
            load_rows(x, corner, half, cols, n)
            fence(HardEvent.MTE2_V)
        apply_in_turn(epilogue.get("float32_vector_ops") or GELU, y, x, half * cols)
        fence(HardEvent.V_MTE3)
        store_rows(corner, y, half, cols, n)


def matmul(fields: Fields, cores: dict[str, int]) -> Rebuilt:
    m, n, k, blocks = fields["m"], fields["n"], fields["k"], cores["cube"]
    base_m, base_n, base_k = fields.get("base_m_n_k") or fields.get("l0_tile_m_n_k") or _DEFAULT_BASE
    base_m, base_n = min(base_m, m), min(base_n, n)
    a, b = _operand(fields, 0, m, base_m, base_k), _operand(fields, 1, n, base_n, base_k)
    c_type, epilogue = asc.DataType(fields["dtypes"]["c"]), fields.get("epilogue")
    via_gm = not epilogue or not re.search(r"\bUB\b", epilogue.get("handover", "").split(";")[0])

    def lines(core: int) -> list[list[Cell]]:
        if not fields.get("core_block_m_n"):
            return [_in_strips(fields.get("core_split", ""), pieces(0, m, base_m), pieces(0, n, base_n))[core::blocks]]
        cells = blocks_of(fields, m, n, blocks, core)
        return [line for cell in cells for line in lines_of(fields, cell, base_m, base_n)]

    def store(tile: Tile, result: asc.LocalTensor, unit_flag: int) -> None:
        target, pitch, layout = tile.tensors[2], n, asc.CO2Layout.ROW_MAJOR
        if not via_gm:  # L0C to another core's UB cannot be traced; half the bytes to L1 take as long as two halves
            target, pitch, layout = asc.LocalTensor(asc.float16, asc.TPosition.A1, 0), tile.rows * 16, asc.CO2Layout.NZ
        options = {"quant_pre": narrowing(target.dtype, result.dtype), "unit_flag": unit_flag}
        params = asc.FixpipeParamsV220(tile.cols, tile.rows, round_up(tile.rows, 16), pitch, **options)
        asc.fixpipe(target, result, params, asc.FixpipeConfig(layout))
        if epilogue:
            asc.cross_core_set_flag(HANDOVER, 2, PipeID.PIPE_FIX)

    def build(turns: int) -> asc.Program:
        product = Product(fields, (a, b), k, (base_m, base_n, base_k), store)

        @jit
        def multiply(
            x: asc.GlobalAddress,
            y: asc.GlobalAddress,
            z: asc.GlobalAddress,
            xs: asc.GlobalAddress,
            ys: asc.GlobalAddress,
        ) -> None:
            gm = [in_gm(address, fields, name) for address, name in zip((x, y, z, xs, ys), "abcab")]
            core = block() // int(asc.get_task_ratio())
            cells = [cell for line in lines(core)[:turns] for cell in line]
            if epilogue and asc.ascend_is_aiv():
                return _finish_on_vector_core(epilogue, cells, gm[2], n, via_gm)
            first_chunk = core % ceil_div(k, a.steps * base_k) if fields.get("k_order_rotated_per_core") else 0
            tiles = []
            for (top, rows), (left, cols) in cells:
                starts = a.start_of(top), b.start_of(left), top * n + left, top * (k // 32), left * (k // 32)
                tensors = tuple(tensor[start:] for tensor, start in zip(gm, starts))
                tiles.append(Tile(tensors, rows, cols, (rows, cols), first_chunk))
            product.run(tiles)

        inputs = [array(side.dtype, round_up(side.outer, 32), round_up(k, 32)) for side in (a, b)]
        scales = [array(side.dtype, side.outer, ceil_div(k, 32)) for side in (a, b)]
        kind = asc.KernelType.MIX_AIC_1_2 if epilogue else asc.KernelType.AIC_ONLY
        return multiply[blocks].trace(*inputs, array(c_type, m, n), *scales, kernel_type=kind)

    if blocks > 1:
        return Rebuilt.whole(build(len(lines(0))))
    return Rebuilt.sampled(build, len(lines(0)), 10 * ceil_div(m, base_m) * ceil_div(n, base_n) * ceil_div(k, base_k))
