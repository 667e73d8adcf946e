"""Rows that sort each row of a matrix and keep its head."""

from collections.abc import Iterator

import ascend_jax as asc
from ascend_jax.arch.sizes import ceil_div, round_up

from .elementwise import stream
from .rows import Fields, Rebuilt, array, block, in_gm, in_ub, jit, load_rows, pieces, share, store_rows

RECORD = 8  # bytes of a value with its index


def _merge_row(records: asc.LocalTensor, spare: asc.LocalTensor, count: int, keep: int) -> None:
    """Runs of 32 become one run: four at a time while four are left, then two at a time."""
    per_record = RECORD // records.dtype.sizeof()

    def merge(runs: list[tuple[int, int]], repeats: int) -> None:
        lists = asc.MrgSortSrcList(records.dtype, *(records[start * per_record :] for start, _ in (runs * 2)[:4]))
        lengths = [length for _, length in runs] + [0] * (4 - len(runs))
        asc.mrg_sort(spare, lists, asc.MrgSort4Info(lengths, False, 2 ** len(runs) - 1, repeats))
        asc.data_copy(records, spare, round_up(sum(lengths) * repeats, 4) * per_record)

    run = 32
    while 4 * run <= count:
        merge(pieces(0, 4 * run, run), count // (4 * run))
        run *= 4
    done = run
    while done < count:
        while done + run > count:
            run //= 4
        merge([(0, min(done, keep)), (done, min(run, keep))], 1)
        done += run


def topk(fields: Fields, cores: dict[str, int]) -> Rebuilt:
    dtype, blocks = asc.DataType(fields["dtype"]), cores["vector"]
    rows, cols, keep, step = fields["rows"], round_up(fields["cols"], 32), fields["k"], fields["rows_per_step"]
    pitch, width = fields.get("gm_row_stride_elements", cols), dtype.sizeof()
    kept = round_up(keep, 32)
    sizes = [step * cols * width, step * kept * width, step * kept * 4]
    sets, row_bytes = fields.get("buffer_sets", 1), cols * RECORD

    @jit
    def sort_rows(x: asc.GlobalAddress, values: asc.GlobalAddress, indices: asc.GlobalAddress) -> None:
        source, outputs = in_gm(x, fields, "x", "input"), (in_gm(values, fields), in_gm(indices, fields))
        records, spare, order = in_ub(dtype, 0), in_ub(dtype, row_bytes), in_ub(asc.uint32, 2 * row_bytes)
        gather = asc.GatherMaskParams(1, ceil_div(keep * RECORD, 256), 8, 0)

        def stages(piece: tuple[int, int], slot: int) -> Iterator[None]:
            (top, count), base = piece, 3 * row_bytes + slot * sum(sizes)
            loaded, best, where = (in_ub(t, base + sum(sizes[:i])) for i, t in enumerate((dtype, dtype, asc.uint32)))
            load_rows(loaded, source[top * pitch :], count, cols, pitch)
            yield
            for row in range(count):
                asc.sort32(records, loaded[row * cols :], order, cols // 32)
                _merge_row(records, spare, cols, keep)
                asc.data_copy(spare, records, kept * RECORD // width)
                asc.gather_mask(best[row * kept :], spare, 1 if width == 4 else 3, False, 0, gather)
                asc.gather_mask(where[row * kept :], spare.reinterpret_cast(asc.uint32), 2, False, 0, gather)
            yield
            for output, result in zip(outputs, (best, where)):
                store_rows(output[top * keep :], result, count, keep, keep)

        mine = share(rows, blocks, block())
        stream(pieces(mine.start, mine.stop, step), sets, stages)

    arrays = array(dtype, rows, pitch), array(dtype, rows, keep), array(asc.uint32, rows, keep)
    return Rebuilt.whole(sort_rows[blocks].trace(*arrays))
