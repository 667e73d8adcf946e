"""Spares speculating steps their guards, by asking that their operands be zero or not too small.

A product of numbers above 2**-63 is normal, for example. Such demands pass back along a chain of steps, until an array
has to be screened: its elements that fall short become NaN. One screen then stands for the guards of the whole chain.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Set
from typing import Any, NamedTuple

import numpy as np

from ascend_jax.engine.assemble import bytes_read, has_whole_lanes, is_broadcast
from ascend_jax.engine.plan import Plan
from ascend_jax.engine.steps import Assembly, Step
from ascend_jax.flow.graph import Constant
from ascend_jax.numerics.speculation import ANY, NORMAL, ROUGH, SUMMABLE, Quick

# Data is taken to be zero or within this power of two of 1, so no screen asks for more.
_ORDINARY = 40
_DIVISOR_CEILING = 30  # lower, to leave more room for the small terms of a softmax
_CANCELLED = 24  # a sum is zero or less than this power of two below either term
_SWALLOWS_ROUGH = -70  # a term with this floor is not changed by a rough one
_HALF_FLOOR = -24


class Screen(NamedTuple):
    floor: int
    ceiling: int | None = None


class Guards(NamedTuple):
    modes: dict[int, Quick]  # by step
    screens: dict[int, Screen]  # by array
    through_screen: dict[int, set[int]]  # by array, the steps that read it so


class _Operand(NamedTuple):
    arrays: set[int]  # other than constants
    sizes: np.ndarray  # the powers of two of its constants, with -inf for zero
    is_broadcast: bool  # and so costs nothing to screen

    @property
    def floor(self) -> int:
        return math.floor(self.sizes[self.sizes > -np.inf].min(initial=127))


def place_guards(plan: Plan, quick: Set[int], looped: Set[int]) -> Guards:
    """The steps in `quick` speculate. Those in `looped` keep their guards, so that all turns stay alike."""
    guards, steps = Guards({}, {}, {}), plan.steps()
    sums = {id for id in quick - looped if (compute := steps[id].compute) and compute.maths.form == "sum"}
    demands: dict[int, dict[int, Screen]] = defaultdict(dict)  # array -> reader -> what it asks
    for id, step in reversed(steps.items()):
        floor = max((demand.floor for demand in demands[id].values()), default=ANY)
        asked, given = list[Screen](), _natural_floor(step)
        if id in quick and id not in looped and (unguarded := _unguarded(plan, step, floor)):
            guards.modes[id], given, asked = unguarded
        elif id in quick and step.compute and step.compute.maths.rounds:
            guards.modes[id] = Quick()
        _screen(guards, id, demands[id], given)
        for index, operand in enumerate(step.operands):
            for array in {box[0] for box in operand.boxes}:
                # A speculating sum's result is whole multiples of the least normal number, as a sum's terms must be.
                met = not asked or {id, array} <= sums
                demand = Screen(ANY) if met else asked[index]
                demands[array][id] = _strictest([demand, demands[array].get(id, demand)])
    for id, readers in demands.items():
        if id not in steps and id >= 0 and not isinstance(plan.arrays[id], Constant):
            _screen(guards, id, readers, ANY)
    return guards


def _unguarded(plan: Plan, step: Step, wanted: int) -> tuple[Quick, int, list[Screen]] | None:
    """Its mode, its result's floor and its demands. If the wanted floor asks too much, it promises `NORMAL`."""
    form = step.compute.maths.form if step.compute else ""
    operands = [found for operand in step.operands if form in _RULES and (found := _operand(plan, operand))]
    if len(operands) < len(step.operands):
        return None
    for floor in (wanted, min(wanted, NORMAL)):
        asked = _RULES[form](floor, *operands)
        if floor <= -_ORDINARY and asked and all(map(_can_meet, operands, asked)):
            checks_itself = form == "exp" or (form == "div" and asked[1].ceiling is None)
            return Quick(False, floor if checks_itself else ROUGH), max(floor, NORMAL), asked
    return None


def _natural_floor(step: Step) -> int:
    widens = step.compute and step.compute.maths.form == "convert" and step.operands[0].dtype == np.float16
    return _HALF_FLOOR if widens else ANY


def _strictest(screens: list[Screen]) -> Screen:
    ceilings = [screen.ceiling for screen in screens if screen.ceiling is not None]
    return Screen(max(screen.floor for screen in screens), min(ceilings, default=None))


def _screen(guards: Guards, array: int, demands: dict[int, Screen], given: int) -> None:
    unmet = {reader: asked for reader, asked in demands.items() if asked.floor > given or asked.ceiling is not None}
    if unmet:
        guards.screens[array] = _strictest(list(unmet.values()))
        guards.through_screen[array] = set(unmet)


def _operand(plan: Plan, operand: Assembly) -> _Operand | None:
    """None unless it is made of whole elements of float32 arrays, outside any loop."""
    ids = {box[0] for box in operand.boxes}
    if operand.dtype != np.float32 or not has_whole_lanes(operand) or min(ids, default=-1) < 0:
        return None
    sources: dict[int, Any] = {id: plan.arrays[id] for id in ids}
    arrays = {id for id in ids if not isinstance(sources[id], Constant)}
    if any(sources[id].dtype != np.float32 for id in arrays):
        return None
    constants = b"".join(bytes_read(sources[box[0]].data, box) for box in operand.boxes if box[0] not in arrays)
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = np.log2(abs(np.frombuffer(constants, np.float32).astype(np.float64)))
    return _Operand(arrays, sizes[~np.isnan(sizes)], is_broadcast(operand))


def _can_meet(operand: _Operand, demand: Screen) -> bool:
    too_large = demand.ceiling is not None and (operand.sizes > demand.ceiling).any()
    return operand.floor >= demand.floor and not too_large and not (operand.arrays and demand.floor > -_ORDINARY)


def _symmetric(rule: Callable[..., list[Screen]]) -> Callable[..., list[Screen]]:
    """For a rule that wants the operand that is cheaper to screen second."""

    def either_way(floor: int, a: _Operand, b: _Operand) -> list[Screen]:
        swap = (not a.arrays, a.is_broadcast) > (not b.arrays, b.is_broadcast)
        return rule(floor, b, a)[::-1] if swap else rule(floor, a, b)

    return either_way


def _add(floor: int, a: _Operand, b: _Operand) -> list[Screen]:
    if floor == ROUGH:
        return [Screen(ANY)] * 2
    floor = max(floor, NORMAL)
    if not b.arrays and b.sizes.min(initial=127) >= max(_SWALLOWS_ROUGH, floor + _CANCELLED):
        return [Screen(ROUGH), Screen(ANY)]
    return [Screen(floor), Screen(floor + _CANCELLED)]


def _mul(floor: int, a: _Operand, b: _Operand) -> list[Screen]:
    if floor == ROUGH:
        return [Screen(NORMAL)] * 2
    floor = max(floor, NORMAL)
    share = b.floor if not b.arrays else -_ORDINARY if b.is_broadcast and not a.is_broadcast else -(-floor // 2)
    return [Screen(max(floor - share, NORMAL)), Screen(max(share, NORMAL))]


def _mul_add(floor: int, a: _Operand, b: _Operand, term: _Operand) -> list[Screen]:
    """The term may be a running total, so the product takes the stricter demand."""
    of_term, of_product = _symmetric(_add)(floor, term, _Operand({0}, np.zeros(0), False))
    return [*_symmetric(_mul)(of_product.floor, a, b), of_term]


def _fused_mul_add(floor: int, a: _Operand, term: _Operand, b: _Operand) -> list[Screen]:
    of_a, of_b, of_term = _mul_add(floor, a, b, term)
    return [of_a, of_term, of_b]


def _div(floor: int, a: _Operand, b: _Operand) -> list[Screen]:
    if floor == ROUGH or not b.is_broadcast:
        return [Screen(NORMAL)] * 2
    ceiling = _DIVISOR_CEILING if b.arrays else math.ceil(b.sizes.max(initial=0).clip(max=128))
    return [Screen(max(floor, NORMAL) + ceiling), Screen(NORMAL, ceiling)]


def _max(floor: int, a: _Operand, b: _Operand) -> list[Screen]:
    """It gains only where a screen is wanted anyway, and where no two zeros have to be put in order."""
    return [Screen(floor)] * 2 if floor >= NORMAL and not b.arrays and -np.inf not in b.sizes else []


# By form: what operands must be for plain arithmetic to be exact, and for its result to have a floor.
_RULES: dict[str, Callable[..., list[Screen]]] = {
    "add": _symmetric(_add),
    "mul": _symmetric(_mul),
    "a * b + c": _mul_add,
    "a * c + b": _fused_mul_add,
    "div": _div,
    "max": _symmetric(_max),
    "exp": lambda floor, x: [Screen(ROUGH)],
    "sum": lambda floor, x: [Screen(SUMMABLE)] if floor <= NORMAL else [],
}
