"""Cutting work into tiles and dealing them to cores. Nothing here divides a negative number, so C's rules suit it."""

from ascend_jax.kernels.host import positive

BLOCK_BYTES = 32
REPEAT_BYTES = 256
MAX_REPEATS = 255


def ceil_div(count: int, size: int) -> int:
    return (count + size - 1) // size


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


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
