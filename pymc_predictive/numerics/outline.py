"""Where each law lives: its bounds, its bulk, and the points at which to cut an integral."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pymc_predictive.numerics.scalar import Floats, Rows, ScalarLaws

Mask: TypeAlias = NDArray[np.bool_]

TINY = float(np.finfo(float).tiny)
EDGE_ULPS = 4096
"""Nearer to a bound than this many floats, nodes are too coarse to integrate between."""


class Outline(NamedTuple):
    """The support (lower, upper], a typical point, the width of the bulk, and knots (r, k)."""

    lower: Floats
    upper: Floats
    centre: Floats
    width: Floats
    knots: Floats

    def take(self, index: Rows) -> "Outline":
        return Outline(*(field[index] for field in self))


def chunks(count: int, size: int) -> Iterator[slice]:
    """Cover ``range(count)`` with slices."""
    return (slice(start, start + size) for start in range(0, count, size))


def resolution(y: Floats) -> Floats:
    """The gap between floats at y, never subnormal."""
    return np.fmax(np.spacing(np.abs(y)), TINY)


def touches(y: Floats, bound: Floats) -> Mask:
    """Whether y is so near the bound that only extrapolation can serve between them."""
    return np.abs(y - bound) < EDGE_ULPS * resolution(bound)


def support(laws: ScalarLaws, rows: Rows) -> tuple[Floats, Floats]:
    """The bounds, with the lower one moved below the least integer of a discrete law."""
    lower, upper = (np.asarray(bound, dtype=float) for bound in laws.bounds(rows))
    return (np.ceil(lower) - 1, np.floor(upper)) if laws.discrete else (lower, upper)


def log_density(laws: ScalarLaws, rows: Rows, y: Floats) -> Floats:
    """``logp``, where overflow far out or a pole hit exactly counts as no mass."""
    logp = laws.logp(rows, y)
    return np.where(logp < np.inf, logp, -np.inf)


def location(laws: ScalarLaws, rows: Rows) -> tuple[Floats, Floats]:
    """A centre and a positive scale, from the moments where they are known and finite."""
    known = laws.moments(rows)
    centre, var = np.full((2, len(rows)), np.nan) if known is None else np.array(known, float)
    scale = np.sqrt(var)
    unknown = ~(np.isfinite(centre + scale) & (scale > 0))
    if unknown.any():
        _, low, centre[unknown], high, _ = marks = _marks(laws, rows[unknown]).T
        scale[unknown] = np.where(high > low, (high - low) / 2.56, np.ptp(marks, axis=0) / 4)
    return centre, scale


def outline(laws: ScalarLaws, rows: Rows, thorough: bool = False) -> Outline:
    """Sketch each law; ``thorough`` also cuts at every landmark and every peak it can find."""
    rows, inverse = np.unique(rows, return_inverse=True)
    lower, upper = support(laws, rows)
    marks = _marks(laws, rows)
    centre, width = marks[:, 2], np.ptp(marks, axis=1)
    columns = [marks, centre - 2 * width, centre + 2 * width, laws.breaks(rows), laws.atoms(rows)]
    if not laws.discrete:
        columns.append((lower + upper) / 2)
    if thorough:
        columns += [laws.landmarks(rows), _peaks(laws, rows, centre, width)]
    knots = np.column_stack(columns)
    if laws.discrete:
        knots = np.floor(knots)
    else:
        knots[touches(knots, lower[:, None]) | touches(knots, upper[:, None])] = np.nan
    return Outline(lower, upper, centre, width, knots).take(inverse)


def _marks(laws: ScalarLaws, rows: Rows) -> Floats:
    """Rough 0, 10, 50, 90 and 100% points, (r, 5), not all equal."""
    points = np.sort(np.asarray(laws.landmarks(rows), dtype=float), axis=1)
    picks = np.rint(np.array([0, 0.1, 0.5, 0.9, 1]) * (points.shape[1] - 1)).astype(int)
    marks = np.clip(points[:, picks], -1e300, 1e300)
    alone = marks[:, 0] == marks[:, -1]
    if alone.any():
        # The scale is the distance at which an octave holds the most mass.
        steps = 2.0 ** np.arange(0 if laws.discrete else -60, 61, 3)
        steps = np.concatenate([steps, -steps])
        point = marks[alone, :1]
        y = point + steps
        mass = log_density(laws, rows[alone], y) + np.log(np.abs(steps))
        best = np.where(y == point, -np.inf, mass).argmax(axis=1)
        marks[alone] = point + np.abs(steps[best, None]) * np.array([-3, -1, 0, 1, 3])
    return marks


def _peaks(laws: ScalarLaws, rows: Rows, centre: Floats, width: Floats) -> Floats:
    """The highest local maxima of the log density, which shows a mode from far away."""

    def heights(y: Floats) -> Floats:
        points = (np.rint(y) if laws.discrete else y).reshape(len(rows), -1)
        return log_density(laws, rows, points).reshape(y.shape)

    grid = centre[:, None] + width[:, None] * np.sinh(np.linspace(-24, 24, 1537)) / 8
    height = heights(grid)
    middle = height[:, 1:-1]
    is_peak = (middle > height[:, :-2]) & (middle >= height[:, 2:])
    best = np.argsort(np.where(is_peak, -middle, np.inf), axis=1)[:, :8]
    peaks, left, right = (np.take_along_axis(grid, best + shift, 1) for shift in (1, 0, 2))
    step = np.maximum(peaks - left, right - peaks)
    for _ in range(16):
        step = step / 4
        peaks = peaks + step * (
            heights(peaks[..., None] + step[..., None] * np.arange(-3, 4)).argmax(axis=2) - 3
        )
    return np.rint(peaks) if laws.discrete else peaks
