"""Lays out a group of chains as a few large matrix products.

A chain multiplies a panel of A's rows by a panel of B's columns. Row panels that meet the same column panels are
stacked, whatever their heights, and so are those columns: all their chains are then tiles of one product.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from ascend_jax.engine.batches import Laid
from ascend_jax.engine.boxes import Box, normalise
from ascend_jax.engine.rewrite import Chain
from ascend_jax.engine.steps import Assembler, Assembly, Step, assembly, spread_of
from ascend_jax.flow.graph import Constant
from ascend_jax.flow.views import View
from ascend_jax.isa.contraction import CONVOLVE, IMG2COL, MATMUL
from ascend_jax.isa.op import Signature, intern_compute

_MOST_SHAPES = 4


class _Panel(NamedTuple):
    address: tuple[int, int]
    extent: int  # rows of A, or columns of B
    pieces: list[tuple[View, int]]  # along the depth


class _Product(NamedTuple):
    rows: list[int]  # panels
    columns: list[int]


def lay_out_products(chains: dict[int, Chain], assembler: Assembler, arrays: Sequence[Any]) -> list[Laid]:
    panels: list[_Panel] = []
    known: dict[Any, int] = {}

    def panel(side: int, links: list[tuple[View, View, int]], extent: int, copy: int = 0) -> int:
        pieces = [(b if side else a, depth) for a, b, depth in links]
        index = known.setdefault((side, copy, extent, *pieces), len(panels))
        if index == len(panels):
            panels.append(_Panel(assembler.address(pieces[0][0]), extent, pieces))
        return index

    tiles: dict[tuple[int, int], int] = {}
    copies: Counter[tuple[int, int]] = Counter()
    for id, chain in chains.items():
        links = sorted(chain.links, key=lambda link: assembler.address(link[0]))
        m, n = chain.compute.result.shape
        pair = panel(0, links, m), panel(1, links, n)
        # Chains that differ only in what they start from need a tile each.
        tiles[panel(0, links, m, copies[pair]) if copies[pair] else pair[0], pair[1]] = id
        copies[pair] += 1

    def by_address(indices: Any) -> list[int]:
        return sorted(indices, key=lambda index: panels[index].address)

    partners, stacks = defaultdict(set), defaultdict(list)
    for row, column in tiles:
        partners[row].add(column)
    for row in by_address(partners):
        stacks[frozenset(partners[row])].append(row)
    batches = _by_shape([_Product(rows, by_address(columns)) for columns, rows in stacks.items()], panels)
    if len(batches) > _MOST_SHAPES:  # a triangle, say: better one batch of tiles than a product for each row
        pairs = sorted(tiles, key=lambda pair: (panels[pair[0]].address, panels[pair[1]].address))
        batches = min(batches, _by_shape([_Product([row], [column]) for row, column in pairs], panels), key=len)
    return [_lay_out(shape, batch, panels, tiles, chains, assembler, arrays) for shape, batch in batches.items()]


def _by_shape(products: list[_Product], panels: list[_Panel]) -> dict[tuple[int, ...], list[_Product]]:
    batches = defaultdict(list)
    for product in products:
        batches[tuple(sum(panels[index].extent for index in side) for side in product)].append(product)
    return batches


def _lay_out(
    shape: tuple[int, ...],
    batch: list[_Product],
    panels: list[_Panel],
    tiles: dict[tuple[int, int], int],
    chains: dict[int, Chain],
    assembler: Assembler,
    arrays: Sequence[Any],
) -> Laid:
    first = next(iter(chains.values()))
    (m, n), k = shape, first.depth
    shapes = [(m, k), (k, n), (m, n)][: 3 if first.init else 2]
    sources = tuple(Signature(item.dtype, shape) for item, shape in zip(first.compute.sources, shapes))
    result = Signature(first.compute.result.dtype, (m, n))
    boxes: list[list[Box]] = [[] for _ in sources]

    def window(item: Signature, index: int, top: int, left: int, rows: int, columns: int) -> tuple[int, Any]:
        pitch, width = item.shape[1], item.dtype.itemsize
        return index * item.nbytes + (top * pitch + left) * width, spread_of(((rows, pitch), (columns, 1)), width)

    homes = {}
    for index, product in enumerate(batch):
        rows, columns = (list(zip(side, _starts(panels[at].extent for at in side))) for side in product)
        for side, placed in enumerate((rows, columns)):
            for at, start in placed:
                _, extent, pieces = panels[at]
                for (view, depth), along in zip(pieces, _starts(depth for _, depth in pieces)):
                    corner = (along, start, depth, extent) if side else (start, along, extent, depth)
                    assembler.add(boxes[side], view, *window(sources[side], index, *corner))
        for (row, top), (column, left) in itertools.product(rows, columns):
            id = tiles[row, column]
            homes[id] = window(result, index, top, left, panels[row].extent, panels[column].extent)
            if init := chains[id].init:
                assembler.add(boxes[2], init, *homes[id])
    operands = tuple(assembly(item.dtype, (len(batch), *item.shape), some) for item, some in zip(sources, boxes))
    step = Step(intern_compute(MATMUL, (), sources, result), operands, result.dtype, len(batch) * result.nbytes)
    return _as_convolution(step, arrays) or step, homes


def _starts(extents: Any) -> Any:
    return itertools.accumulate(extents, initial=0)


def _as_convolution(product: Step, arrays: Sequence[Any]) -> Step | None:
    """A product whose A is all of a zero-padded img2col need not build that matrix."""
    a, *others = product.operands
    if len(a.boxes) != 1 or a.shape[0] != 1 or a.dtype.name not in ("float16", "bfloat16", "float32"):
        return None
    unfold = arrays[a.boxes[0][0]]
    if not (isinstance(unfold, Step) and unfold.compute and unfold.compute.maths is IMG2COL):
        return None
    image, pad_value = unfold.operands
    (rows, columns), row_bytes = unfold.compute.result.shape, unfold.compute.result.shape[1] * a.dtype.itemsize
    # The channels may have come in several parts, each an item of the img2col.
    parts, images = a.shape[2] // columns, a.shape[1] // rows
    modes = (
        (images, parts * rows * row_bytes, parts * rows * row_bytes),
        (rows, parts * row_bytes, row_bytes),
        (parts, row_bytes, rows * row_bytes),
        (row_bytes, 1, 1),
    )
    whole = a.shape[1:] == (images * rows, parts * columns) and (a.dtype, a.nbytes) == (unfold.dtype, unfold.nbytes)
    if not (whole and a.boxes[0][1:] == (None, normalise(modes), 0, 0) and _is_zero(pad_value, arrays)):
        return None
    image = image._replace(shape=(images, parts * image.shape[1], *image.shape[2:]))
    assert product.compute
    sources = (Signature(image.dtype, image.shape[1:]), *product.compute.sources[1:])
    compute = intern_compute(CONVOLVE, unfold.compute.params, sources, product.compute.result)
    return product._replace(compute=compute, operands=(image, *others))


def _is_zero(scalars: Assembly, arrays: Sequence[Any]) -> bool:
    if len(scalars.boxes) != 1:
        return False
    ((array, table, modes, _, src),) = scalars.boxes
    width = scalars.dtype.itemsize
    uniform = not table and all(stride == 0 or (count, stride) == (width, 1) for count, _, stride in modes)
    return uniform and isinstance(arrays[array], Constant) and not any(arrays[array].data[src : src + width])
