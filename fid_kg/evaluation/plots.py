"""Geometry for the report's SVG plots. The template draws and escapes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

COLOURS = ("#6b7280", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a4fbf")
_MAX_POINTS = 300

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    """Round ticks that cover some values."""

    ticks: list[float]

    @classmethod
    def covering(cls, values: Iterable[float]) -> "Axis":
        known = list(values)
        low, high = min(known), max(known)
        if low == high:
            high = low + 1
        magnitude = 10.0 ** math.floor(math.log10((high - low) / 5))
        step = next(size * magnitude for size in (1, 2, 5, 10) if (high - low) / (size * magnitude) <= 6)
        return cls([round(n * step, 12) for n in range(math.floor(low / step), math.ceil(high / step) + 1)])

    def place(self, value: float, start: float, end: float) -> float:
        """The pixel of `value`, where the first tick is at `start` and the last at `end`."""
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(start + share * (end - start), 1)


@dataclass(frozen=True)
class LinePlot:
    title: str
    x: Axis
    y: Axis
    lines: list[list[Point]]  # one for each run, which may be empty


def _thinned(points: list[Point]) -> list[Point]:
    size = math.ceil(len(points) / _MAX_POINTS) or 1
    windows = (points[start : start + size] for start in range(0, len(points), size))
    return [(fmean(x for x, _ in window), fmean(y for _, y in window)) for window in windows]


def curve_plot(title: str, curves: Sequence[Sequence[Mapping[str, Any]]], key: str) -> LinePlot | None:
    lines = [
        _thinned(
            [(row["step"], row[key]) for row in curve if row.get(key) is not None and math.isfinite(row[key])]
        )
        for curve in curves
    ]
    if not (points := [point for line in lines for point in line]):
        return None
    x, y = (Axis.covering([0, *values]) for values in zip(*points, strict=True))
    return LinePlot(title, x, y, lines)
