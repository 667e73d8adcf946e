"""Cutting work into tiles and dealing them to cores. Nothing here divides a negative number, so C's rules suit it."""

from ascend_jax.arch import current_chip
from ascend_jax.arch.sizes import ceil_div, round_up
from ascend_jax.kernels.host import positive


def round_down(count: int, multiple: int) -> int:
    return count // multiple * multiple


def spans(total: int, size: int) -> list[tuple[int, int]]:
    """The start and length of each tile. The last may be short."""
    return [(start, min(size, total - start)) for start in range(0, total, size)]


def share(tasks: int, core: int, cores: int) -> range:
    """The consecutive tasks of one core. The shares differ by one task at most."""
    each, extra = tasks // cores, tasks % cores
    first = core * each + min(core, extra)
    return range(first, first + each + (1 if core < extra else 0))


def block_count(blocks: int | None, tasks: int, cores: int) -> int:
    """The caller's choice, or else a block for each task until the chip is full."""
    return max(1, min(tasks, cores)) if blocks is None else positive("blocks", blocks)


def tile_size(total: int, most: int, least: int, step: int = 1) -> int:
    """A multiple of `step` that keeps every vector core busy, and that divides `total` if one nearly as large does."""
    fair = max(ceil_div(total, current_chip().vector_cores), least)
    size = max(step, min(round_up(min(fair, total), step), round_down(most, step)))
    return next((even for even in range(size, size * 2 // 3, -step) if total % even == 0), size)


def vector_blocks(blocks: int | None, tasks: int) -> int:
    return block_count(blocks, tasks, current_chip().vector_cores)


def usable_ub() -> int:
    """The bytes of UB below the top 8 KiB, which some instructions use as scratch."""
    return current_chip().ub_bytes - 8 * 1024
