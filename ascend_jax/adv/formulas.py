"""The maths functions, from the vector unit's arithmetic, `exp`, `ln` and `sqrt`.

Each polynomial is the Chebyshev interpolant of its function on the range where it is used.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

import ascend_jax as asc
from ascend_jax.adv.lanes import Lanes, exp, ln, piecewise, sqrt, where
from ascend_jax.kernels import rows

Formula = Callable[[Lanes], Lanes]
_RINT, _FLOOR = asc.RoundMode.CAST_RINT, asc.RoundMode.CAST_FLOOR
_HUGE = 1e9  # from here on, x * x + 1 is x * x


def _polynomial(function: Callable[[float], float], low: float, high: float, degree: int) -> Formula:
    middle = (low + high) / 2 if low > 0 else 0.0

    @cache
    def coefficients() -> list[float]:
        shifted = np.vectorize(lambda t: function(t + middle))
        series = np.polynomial.Chebyshev.interpolate(shifted, degree, (low - middle, high - middle))
        return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()

    def evaluate(x: Lanes) -> Lanes:
        first, second, *rest = coefficients()
        x = x - middle if middle else x
        total = x * first + second
        for coefficient in rest:
            total = total * x + coefficient
        return total

    return evaluate


def _odd_polynomial(function: Callable[[float], float], limit: float, degree: int) -> Formula:
    ratio = _polynomial(lambda z: function(math.sqrt(z)) / math.sqrt(z), 0, limit**2, degree)
    return lambda x: x * ratio(x * x)


def _signed(x: Lanes, magnitude: Lanes) -> Lanes:
    return where(x < 0, -magnitude, magnitude)


def _odd(x: Lanes, limit: float, small: Formula, large: Formula) -> Lanes:
    return piecewise(x, abs(x) < limit, small, lambda x: _signed(x, large(abs(x))), limit)


def _split(value: float, parts: int) -> list[float]:
    """Terms of 8 bits, whose products with a 16-bit number are exact in float32, and then the remainder."""
    if parts == 1:
        return [value]
    fraction, exponent = math.frexp(value)
    head = math.ldexp(round(fraction * 256), exponent - 8)
    return [head, *_split(value - head, parts - 1)]


_PI_TERMS = _split(math.pi, 5)
_near_sin = _odd_polynomial(math.sin, 1.6, 5)
_near_sinh = _odd_polynomial(math.sinh, 1, 4)
_near_tanh = _odd_polynomial(math.tanh, 0.625, 5)
_near_atan = _odd_polynomial(math.atan, 1, 9)
_near_erf = _odd_polynomial(math.erf, 1, 6)
_near_log1p = _polynomial(lambda u: math.log1p(u) / u, 0, 1, 10)
_ERFC_END = 10.5  # where it underflows
_scaled_erfc = _polynomial(lambda t: math.erfc(2 / t - 2) * math.exp((2 / t - 2) ** 2) / t, 0.16, 2 / 3, 8)
_near_lgamma = _polynomial(lambda z: math.lgamma(z) / ((z - 1) * (z - 2)), 0.5, 3, 18)


def _is_odd(whole: Lanes) -> Lanes:
    """1 or 0."""
    return whole - (whole * 0.5).rounded(_FLOOR) * 2


def _sine(x: Lanes, phase: float) -> Lanes:
    """sin(x + phase * pi)."""
    turns = (x * (1 / math.pi) + phase).rounded(_RINT)
    multiple = turns - phase
    for term in _PI_TERMS:
        x = x - multiple * term
    return _near_sin(x) * (1 - _is_odd(turns) * 2)


def sin(x: Lanes) -> Lanes:
    return _sine(x, 0)


def cos(x: Lanes) -> Lanes:
    return _sine(x, 0.5)


def tan(x: Lanes) -> Lanes:
    return sin(x) / cos(x)


def atan(x: Lanes) -> Lanes:
    return _odd(x, 1, _near_atan, lambda a: math.pi / 2 - _near_atan(1 / a))


def asin(x: Lanes) -> Lanes:
    return atan(x / sqrt((1 - x) * (1 + x)))


def acos(x: Lanes) -> Lanes:
    return atan(sqrt((1 - x) / (1 + x))) * 2


def _half_exp(x: Lanes) -> Lanes:
    """exp(x) / 2, which is finite for a little longer than exp(x)."""
    root = exp(x * 0.5)
    return root * 0.5 * root


def sinh(x: Lanes) -> Lanes:
    return _odd(x, 1, _near_sinh, lambda a: _half_exp(a) - exp(-a) * 0.5)


def cosh(x: Lanes) -> Lanes:
    return _half_exp(x) + _half_exp(-x)


def tanh(x: Lanes) -> Lanes:
    def large(a: Lanes) -> Lanes:
        decay = exp(a * -2)
        return (1 - decay) / (1 + decay)

    return _odd(x, 0.625, _near_tanh, large)


def _log1p(u: Lanes) -> Lanes:
    return piecewise(u, abs(u - 0.5) < 0.5, lambda u: u * _near_log1p(u), lambda u: ln(u + 1), 1)


def _ln_twice(a: Lanes) -> Lanes:
    return ln(a) + math.log(2)


def asinh(x: Lanes) -> Lanes:
    a = abs(x)
    return _signed(x, piecewise(a, a > _HUGE, _ln_twice, lambda a: _log1p(a + a * a / (sqrt(a * a + 1) + 1)), 1))


def acosh(x: Lanes) -> Lanes:
    return piecewise(x, x > _HUGE, _ln_twice, lambda x: _log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)), 2)


def atanh(x: Lanes) -> Lanes:
    a = abs(x)
    return _signed(x, _log1p(a * 2 / (1 - a)) * 0.5)


def _far_erfc(a: Lanes) -> Lanes:
    a = a.apply(asc.mins, a, _ERFC_END)
    t = 2 / (a + 2)
    return exp(-a * a) * t * _scaled_erfc(t)


def erf(x: Lanes) -> Lanes:
    return _odd(x, 1, _near_erf, lambda a: 1 - _far_erfc(a))


def erfc(x: Lanes) -> Lanes:
    def far(x: Lanes) -> Lanes:
        tail = _far_erfc(abs(x))
        return where(x < 0, 2 - tail, tail)

    return piecewise(x, abs(x) < 1, lambda x: 1 - _near_erf(x), far, 1)


def _angle(x: Lanes) -> Lanes:
    """pi * x, less its whole multiples of pi."""
    return (x - x.rounded(_RINT)) * math.pi


def _reflected(x: Lanes, function: Formula, mirror: Callable[[Lanes, Lanes], Lanes]) -> Lanes:
    """Below 1/2, a function of the gamma family follows from its value at 1 - x and from the angle."""
    left = x < 0.5
    value = function(where(left, 1 - x, x))
    return where(left, mirror(value, _angle(where(left, x, 0.25))), value)


def _stirling(z: Lanes) -> Lanes:
    w = 1 / (z * z)
    return (z - 0.5) * (ln(z) - 1) + (((w * (-1 / 1680) + 1 / 1260) * w - 1 / 360) * w + 1 / 12) / z + _STIRLING


_STIRLING = (math.log(2 * math.pi) - 1) / 2


def lgamma(x: Lanes) -> Lanes:
    def right(z: Lanes) -> Lanes:
        return piecewise(z, z < 3, lambda z: _near_lgamma(z) * (z - 1) * (z - 2), _stirling, 3)

    return _reflected(x, right, lambda value, angle: math.log(math.pi) - ln(abs(_near_sin(angle))) - value)


def digamma(x: Lanes) -> Lanes:
    def right(z: Lanes) -> Lanes:
        steps = 1 / z + 1 / (z + 1) + 1 / (z + 2) + 1 / (z + 3)
        z = z + 4
        w = 1 / (z * z)
        return ln(z) - 0.5 / z - (((w * (-1 / 240) + 1 / 252) * w - 1 / 120) * w + 1 / 12) * w - steps

    return _reflected(x, right, lambda value, angle: value - cos(angle) / _near_sin(angle) * math.pi)


def sign(x: Lanes) -> Lanes:
    return where(x > 0, x.full(1), where(x < 0, x.full(-1), x.rounded(_RINT)))


def frac(x: Lanes) -> Lanes:
    return x - x.rounded(asc.RoundMode.CAST_TRUNC)


def power(x: Lanes, y: Lanes) -> Lanes:
    if x.tensor.dtype.is_int():
        return _integer_power(x, y)
    magnitude = where(abs(x).equals(1), x.full(1), exp(y * ln(abs(x))))
    of_negative = where(y.equals(y.rounded(_RINT)), magnitude, math.nan)
    of_negative = where(_is_odd(y).equals(1), -of_negative, of_negative)
    return where(y.equals(0), x.full(1), where(x < 0, of_negative, magnitude))


def _integer_power(x: Lanes, y: Lanes) -> Lanes:
    """By squaring, a bit of the exponent at a time."""
    result = x.full(1)
    for _ in range(31):
        rest = y.apply(asc.shift_right, y, 1)
        result = result * ((y - rest * 2) * (x - 1) + 1)
        x, y = x * x, rest
    return result


def xor(a: Lanes, b: Lanes) -> Lanes:
    both = a.apply(asc.bitwise_and, a, b)
    return a.apply(asc.bitwise_and, a.apply(asc.bitwise_or, a, b), a.apply(asc.bitwise_not, both))


def sigmoid(x: Lanes) -> Lanes:
    return 1 / (exp(-x.apply(asc.maxs, x, rows.SILU_FLOOR)) + 1)


def _from_rows(routine: Callable[..., None]) -> Formula:
    def formula(x: Lanes) -> Lanes:
        result = x.blank()
        routine(result.matrix, x.matrix, x.matrix)
        return result

    return formula


gelu, silu = _from_rows(rows.gelu), _from_rows(rows.silu)
