"""Decimal text to the nearest float64, in compiled code."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from widemargin.runtime.compiler import helper

type Bytes = NDArray[np.uint8]

ZERO, NINE, POINT, COMMA, PLUS, MINUS, SPACE, TAB, NEWLINE, _LOWER_E, _UPPER_E = b"09.,+- \t\neE"

_FULL_MANTISSA = 10**17  # One more digit still fits in 63 bits.
_WIDEST_EXPONENT = 270  # Within it, no partial product overflows or underflows.
_EXACT_POWERS = np.array([float(10**exponent) for exponent in range(23)])
_POWERS = np.array(
    [
        (float(power), float(power - Fraction(float(power))))
        for power in (Fraction(10) ** exponent for exponent in range(-_WIDEST_EXPONENT, _WIDEST_EXPONENT + 1))
    ]
)
"""Each power of ten as the sum of two floats, good to 106 bits."""


@helper
def byte_at(text: Bytes, position: int) -> int:
    """An unsigned index spares Numba's test for a negative one."""
    return np.int64(text[np.uint64(position)])  # type: ignore[return-value]


@helper
def scan_number(text: Bytes, position: int, other_mark: int) -> tuple[float, int, int]:
    """Read the number at `position`, whose decimal mark is a point or `other_mark`. `text` must end in a non-digit.

    Returns its value, the position after it and the position of its mark, or −1. The value is NaN if there is no
    number, and in the rare case that it cannot be rounded for certain here: the caller then asks Python's `float`.
    """
    is_negative = byte_at(text, position) == MINUS
    position += int(is_negative or byte_at(text, position) == PLUS)
    first, mark, mantissa, exponent, is_cut = position, -1, 0, 0, False
    while True:
        byte = byte_at(text, position)
        if ZERO <= byte <= NINE:
            if mantissa < _FULL_MANTISSA:
                mantissa = 10 * mantissa + (byte - ZERO)
            else:
                exponent += 1
                is_cut = True
        elif mark < 0 and (byte == POINT or byte == other_mark):  # noqa: SIM109 (a tuple would compile to a loop)
            mark = position
        else:
            break
        position += 1
    if position - first == int(mark >= 0):
        return math.nan, position, mark
    if mark >= 0:
        exponent -= position - mark - 1
    if byte == _LOWER_E or byte == _UPPER_E:  # noqa: SIM109
        sign = byte_at(text, position + 1)
        start = position + 1 + int(sign == MINUS or sign == PLUS)  # noqa: SIM109
        written, position = scan_whole_number(text, start)
        if position == start:
            return math.nan, position, mark
        exponent += -written if sign == MINUS else written
    value = _nearest(mantissa, exponent, is_cut)
    return -value if is_negative else value, position, mark


@helper
def scan_whole_number(text: Bytes, position: int) -> tuple[int, int]:
    """The digits at `position` as a number, which stops growing at 10¹⁷, and the position after them."""
    number = 0
    while ZERO <= byte_at(text, position) <= NINE:
        number = min(10 * number + (byte_at(text, position) - ZERO), _FULL_MANTISSA)
        position += 1
    return number, position


@helper
def _nearest(mantissa: int, exponent: int, is_cut: bool) -> float:
    """mantissa × 10^exponent, correctly rounded, or NaN."""
    high = float(mantissa)
    if mantissa <= 2**53 and abs(exponent) <= 22:  # Clinger: both are exact, so one operation rounds once.
        return float(high * _EXACT_POWERS[exponent] if exponent >= 0 else high / _EXACT_POWERS[-exponent])
    if abs(exponent) > _WIDEST_EXPONENT:
        return math.nan
    power, power_rest = _POWERS[exponent + _WIDEST_EXPONENT, 0], _POWERS[exponent + _WIDEST_EXPONENT, 1]
    product = high * power
    rest = _product_error(high, power) + (high * power_rest + float(mantissa - int(high)) * power)
    # The true value is within `doubt` of product + rest. If both ends round alike, so does it.
    doubt = product * 1e-29 + (power if is_cut else 0.0)
    below, above = product + (rest - doubt), product + (rest + doubt)
    return float(below) if below == above else math.nan


@helper
def _product_error(a: float, b: float) -> float:
    """a × b minus its rounded value, exactly (Dekker)."""
    a_high, b_high = _upper_half(a), _upper_half(b)
    a_low, b_low = a - a_high, b - b_high
    return ((a_high * b_high - a * b) + a_high * b_low + a_low * b_high) + a_low * b_low


@helper
def _upper_half(x: float) -> float:
    scaled = x * (2.0**27 + 1)
    return scaled - (scaled - x)
