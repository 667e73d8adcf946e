"""The sizes that every chip shares, and rounding up to them."""

BLOCK_BYTES = 32
REPEAT_BLOCKS = 8
REPEAT_BYTES = REPEAT_BLOCKS * BLOCK_BYTES
MAX_REPEATS = 255
FRACTAL_ROWS = 16
FRACTAL_BYTES = FRACTAL_ROWS * BLOCK_BYTES


def ceil_div(count: int, size: int) -> int:
    """Divides no negative number, so it also suits a kernel's run-time integers, which truncate as in C."""
    return (count + size - 1) // size


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple
