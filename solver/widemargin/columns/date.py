"""Dates, times of day and durations: elapsed time, and the hour, weekday and month where they vary."""

import math
from collections.abc import Callable
from datetime import timedelta
from typing import Any, Literal, Self

import numpy as np
from msgspec.structs import replace

from widemargin.columns.base import FILLED, OUTSIDE, UNUSABLE, USUAL, FeatureRow, Scalar, put
from widemargin.columns.cells import Cells
from widemargin.columns.notation import Notation, only_reading, order_choice
from widemargin.columns.number import Number, encode_number
from widemargin.columns.scaling import Scaling, distribution, spread, tame_range
from widemargin.columns.spelling import ABSENT, UNREADABLE, Missing, Readings, spelled
from widemargin.columns.times import DAY, EPOCH, HOUR, date_readings, duration_readings, time_readings
from widemargin.kernels.matrix import Doubles
from widemargin.runtime.compiler import helper
from widemargin.text import shown

type Form = Literal["date", "time", "duration"]
PARSERS: dict[Form, Callable[[str], Readings]] = {
    "date": date_readings,
    "time": time_readings,
    "duration": duration_readings,
}

_EXAMPLES = {"date": "2024-05-31 or 2024-05-31 18:30", "time": "18:30", "duration": "1:30:00, or seconds"}
_WEEK, _YEAR = 7 * DAY, 365.2425 * DAY
_FIRST_MOMENT, _LAST_MOMENT = -62_135_596_800, 253_402_300_799  # The years 1 and 9999.
_HOUR_FEATURES, _WEEKDAY_FEATURES, _MONTH_FEATURES = 2 + 24, 1 + 7, 2 + 12
PART_FEATURES = {"hour": _HOUR_FEATURES, "weekday": _WEEKDAY_FEATURES, "month": _MONTH_FEATURES}
_HOUR, _WEEKDAY, _MONTH, _ELAPSED = range(4)
# The hour is often the strongest input that a table has, and the month seldom says what its other columns do not.
_HOUR_SCALE, _WEEKDAY_SCALE, _MONTH_SCALE = 2.0, 1.0, 0.5
_FUTURE_REACH = 0.5  # Every live row is later than training, and must stay near enough to the newest training rows.


class Date(Scalar, frozen=True, tag="date"):
    """Each of `hour`, `weekday` and `month` is the scale of that part's features, or None if it has none.

    The hour and the month are each a point on a circle, so that neighbours are alike, and then one-hot, so that each
    can differ. The weekday is a flag for the weekend, and then one-hot from Monday. The features of `elapsed` follow.
    """

    form: Form = "date"
    day_first: bool | None = None
    """How training wrote dates such as 03/04/2024, if it did."""
    hour: float | None = None
    weekday: float | None = None
    month: float | None = None
    elapsed: Number = Number("seconds")

    role = "date"

    @property
    def feature_count(self) -> int:
        return (
            sum(count for part, count in PART_FEATURES.items() if getattr(self, part) is not None)
            + self.elapsed.feature_count
        )

    @property
    def typical(self) -> str:
        return self._written(self.elapsed.typical)

    def read(self, cells: Cells, notation: Notation) -> Doubles:
        if cells.typed is not None and cells.typed.dtype.kind == ("m" if self.form == "duration" else "M"):
            seconds: Doubles = (cells.typed - np.zeros((), cells.typed.dtype)) / np.timedelta64(1, "s")
            return seconds % DAY if self.form == "time" else seconds
        readings = self.readings_of(cells, notation.missing)
        if (is_word := np.isinf(readings[0])).any():
            problem = f"expected a {self.form} such as {_EXAMPLES[self.form]}, but got {shown(cells.first(is_word))}"
            raise cells.error(is_word, problem)
        return notation.day_first.resolve(cells, readings, order_choice(self.day_first))

    def readings_of(self, cells: Cells, missing: Missing) -> Doubles:
        """2 × rows: NaN where a cell is missing, and infinite where it cannot be read."""
        found, codes = cells.parsed(lambda cell: self._readings(cell, missing))
        return np.array(found, np.float64).reshape(-1, 2).T[:, codes]

    def reader(self, missing: Missing) -> Callable[[Any], float]:
        return lambda cell: only_reading(self._readings(cell, missing))

    def _readings(self, cell: Any, missing: Missing) -> Readings:
        found = PARSERS[self.form](text := spelled(cell))
        return ABSENT if (found == UNREADABLE or missing.extra) and text in missing else found

    def fit(self, cells: Cells, weights: Doubles, notation: Notation, scaling: Scaling) -> Self:
        """Seconds are of no use unscaled, so `scaling` only says whether straight lines must stay straight."""
        values = self.read(cells, notation)
        is_straight, present = scaling != "rank", ~np.isnan(values)
        elapsed = self.elapsed.fit_values(values, weights, "robust" if is_straight else "rank")
        if self.form == "duration" or not present.any():
            return replace(self, elapsed=elapsed)
        seconds, totals = distribution(values[present], weights[present])
        first, last = tame_range(seconds, totals)
        if not is_straight and first < last:
            tame = spread(seconds.clip(first, last), totals)
            levels = tuple(float((end - tame.mean[0]) / tame.deviation[0]) for end in (first, last))
            elapsed = replace(elapsed, knots=(first, last), levels=levels, reach=_FUTURE_REACH)
        # A part that training did not go all the way round would only repeat the elapsed time, and be unseen later.
        has_hours = np.ptp(seconds // HOUR % 24) > 0 and (self.form == "time" or last - first >= DAY)
        has_weekdays = np.ptp(seconds // DAY % 7) > 0 and last - first >= _WEEK
        has_months = np.ptp(seconds.astype("M8[s]").astype("M8[M]").astype(int) % 12) > 0 and last - first > 0.9 * _YEAR
        return replace(
            self,
            hour=_HOUR_SCALE if has_hours else None,
            weekday=_WEEKDAY_SCALE if has_weekdays else None,
            month=_MONTH_SCALE if has_months else None,
            elapsed=elapsed,
        )

    def parameters(self) -> list[float]:
        scales = (math.nan if scale is None else scale for scale in (self.hour, self.weekday, self.month))
        return [*scales, *self.elapsed.parameters()]

    def _written(self, seconds: float) -> str:
        span = timedelta(seconds=round(min(max(seconds, _FIRST_MOMENT), _LAST_MOMENT)))
        return str(EPOCH + span).removesuffix(" 00:00:00") if self.form == "date" else str(span)

    def _range(self) -> list[str]:
        return [self._written(end) for end in (self.elapsed.low, self.elapsed.high) if end is not None]

    def expects(self) -> str:
        return f"a {self.form}" + (", from {} to {}".format(*ends) if (ends := self._range()) else "")

    def treatment(self) -> str:
        parts = [part for part in ("hour", "weekday", "month") if getattr(self, part) is not None]
        order = {None: "", True: "; the day comes first", False: "; the month comes first"}[self.day_first]
        return ", ".join(["seconds" if self.form == "duration" else "elapsed time", *parts]) + order

    def description(self) -> dict[str, Any]:
        return super().description() | {"form": self.form} | dict(zip(("low", "high"), self._range(), strict=False))


@helper
def encode_date(parameters: Doubles, seconds: float, out: FeatureRow, first: int) -> int:
    hour, weekday, month = parameters[_HOUR], parameters[_WEEKDAY], parameters[_MONTH]
    is_dated = _FIRST_MOMENT <= seconds <= _LAST_MOMENT
    whole = math.floor(seconds) if is_dated else 0
    if not math.isnan(hour):
        if is_dated:
            _put_cycle(out, first, seconds / DAY, whole // HOUR % 24, hour)
        first += _HOUR_FEATURES
    if not math.isnan(weekday):
        if is_dated:
            day = (whole // DAY + 3) % 7  # 1970 began on a Thursday.
            put(out, first, 2 * weekday * (day >= 5))
            put(out, first + 1 + day, weekday)
        first += _WEEKDAY_FEATURES
    if not math.isnan(month):
        if is_dated:
            _put_cycle(out, first, seconds / _YEAR, _month_of(whole // DAY), month)
        first += _MONTH_FEATURES
    status = encode_number(parameters[_ELAPSED:], seconds, out, first)
    if not is_dated and status != FILLED:
        return UNUSABLE
    return USUAL if status == OUTSIDE else status  # Time moves on, and that is no sign of trouble.


@helper
def _put_cycle(out: FeatureRow, first: int, turns: float, step: int, scale: float) -> None:
    angle = 2 * math.pi * (turns - math.floor(turns))
    put(out, first, scale * math.cos(angle))
    put(out, first + 1, scale * math.sin(angle))
    put(out, first + 2 + step, scale)


@helper
def _month_of(day: int) -> int:
    """From 0, for a day since 1970, by Hinnant's `civil_from_days`, whose 400-year eras begin on the first of March."""
    of_era = (day + 719_468) % 146_097
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (365 * year + year // 4 - year // 100)
    return ((5 * of_year + 2) // 153 + 2) % 12
