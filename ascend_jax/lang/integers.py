"""Integers that the chip computes at run time. They follow C, where literals and `ConstExpr` follow Python."""

from __future__ import annotations


class RuntimeInt(int):
    """A kernel's integer argument, block index or loop counter."""

    __slots__ = ()
