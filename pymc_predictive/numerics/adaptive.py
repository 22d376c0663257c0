"""Adaptive integration of many densities at once, in the log domain."""

from typing import NamedTuple

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.numerics.outline import Mask, Outline, chunks
from pymc_predictive.numerics.panels import Estimate, Function, end_rule, inner_rule, point_rule
from pymc_predictive.numerics.scalar import Floats, Rows, ScalarLaws

# Thousands of kinks would be divided for ever. So after _FREE_CUTS cuts the tolerance
# loosens quickly, and at _MOST_CUTS the integral stops with the error it has.
_FREE_CUTS, _MOST_CUTS = 100, 400


class Integral(NamedTuple):
    """Integrals (r, 1 + k), those of the absolute value, and errors, all over exp(shift)."""

    shift: Floats
    value: Floats
    size: Floats
    error: Floats


def integrate(
    laws: ScalarLaws,
    rows: Rows,
    shape: Outline,
    lo: Floats,
    hi: Floats,
    function: Function | None = None,
    rtol: float = 1e-10,
    atol: float = 0.0,
) -> Integral:
    """Integrate the density (column 0), and density times function, over each (lo, hi]."""
    job, left, right, pool = _first_panels(laws, rows, shape, lo, hi, function)
    count, columns = len(rows), pool.value.shape[1]
    result = Integral(np.full(count, -np.inf), *np.zeros((3, count, columns)))
    cuts, added, stalls, last_total = np.zeros((4, count))
    while len(job):
        live, starts, owner, panels = np.unique(
            job, return_index=True, return_inverse=True, return_counts=True
        )
        shift = np.maximum.reduceat(pool.shift, starts)
        factor = np.exp(pool.shift - shift[owner])[:, None]
        scaled = [np.where(np.isfinite(x), x * factor, x) for x in pool[1:4]]
        value, size = (np.add.reduceat(x, starts) for x in scaled[:2])
        # Each panel's error is generous, and their signs are unrelated.
        error = np.hypot.reduceat(scaled[2], starts)
        for field, update in zip(result, (shift, value, size, error), strict=True):
            field[live] = update

        # A log density of -1e6 carries no more than ten digits of the density.
        tolerance = (rtol + 4e-16 * np.abs(shift))[:, None] * size + atol
        tolerance[~np.isfinite(value)] = np.inf
        divisible = np.isfinite(pool.cut) & (cuts[job] < _MOST_CUTS)
        unbounded = divisible & np.isinf(pool.error).any(axis=1)
        excess = np.fmax.reduce(scaled[2] / tolerance[owner], axis=1, initial=0.0)
        excess = np.where(divisible & ~unbounded, np.minimum(excess, 1e100), 0.0)
        total = np.hypot.reduceat(excess, starts)
        # A small error that many cuts fail to reduce, twice running, is noise in the density.
        stalled = (added[live] >= 4) & (total > 0.8 * last_total[live]) & (total * rtol < 2e-5)
        stalls[live], last_total[live] = np.where(stalled, stalls[live] + 1, 0), total
        unmet = (total > np.maximum(cuts[live] / _FREE_CUTS, 1) ** 8) & (stalls[live] < 2)
        split = unbounded | (unmet[owner] & (excess > (total / np.sqrt(4 * panels))[owner]))
        if not split.any():
            break

        added[:] = np.bincount(job[split], minlength=count)
        cuts += added
        keep = ~split & (added[job] > 0)
        cut = pool.cut[split]
        halves = np.tile(job[split], 2), np.r_[left[split], cut], np.r_[cut, right[split]]
        fresh = _estimate(laws, rows, shape, *halves, function)
        job, left, right, pool = _merge([tuple(x[keep] for x in (job, left, right, *pool)), *fresh])
    return result


def lacks_mass(mass: Floats, error: Floats, tolerance: float) -> Mask:
    """Whether the total mass is further from 1 than its error explains."""
    return ~(np.abs(mass - 1) <= np.minimum(tolerance + 10 * error, 1e-4))


def require_mass(mass: Floats, error: Floats) -> None:
    """Refuse laws of which some mass was never found."""
    lacking = lacks_mass(mass, error, 1e-6)
    if lacking.any():
        raise PredictiveError(
            f"Numerical integration found a total probability of {mass[lacking][0]:.7g}, not 1. "
            "The density is not normalised, has a narrow mode that could not be located, or "
            "piles up nearer to a bound than floats can resolve. "
            "Check the likelihood's logp and give it a random method, or estimate from draws."
        )


def _first_panels(
    laws: ScalarLaws, rows: Rows, shape: Outline, lo: Floats, hi: Floats, function: Function | None
) -> tuple[Rows, Floats, Floats, Estimate]:
    """The panels between knots, and the atoms as panels that cannot be divided."""
    start, stop = np.maximum(lo, shape.lower)[:, None], np.minimum(hi, shape.upper)[:, None]
    knots = np.where(np.isfinite(shape.knots), shape.knots, start)
    edges = np.sort(np.clip(np.hstack([start, knots, stop]), start, stop), axis=1)
    job, column = np.nonzero(edges[:, 1:] > edges[:, :-1])
    parts = _estimate(laws, rows, shape, job, edges[job, column], edges[job, column + 1], function)
    if not laws.discrete:
        atoms = np.sort(laws.atoms(rows), axis=1)
        inside = (lo[:, None] < atoms) & (atoms <= hi[:, None]) & np.isfinite(atoms)
        job, column = np.nonzero(inside & (np.diff(atoms, axis=1, prepend=np.nan) != 0))
        if len(job):
            y = atoms[job, column]
            parts.append((job, y, y, *point_rule(laws, rows[job], y, function)))
    nothing = (job[:0], lo[:0], lo[:0], lo[:0], *np.zeros((3, 0, 1)), lo[:0])
    return _merge(parts or [nothing])


def _estimate(
    laws: ScalarLaws,
    rows: Rows,
    shape: Outline,
    job: Rows,
    lo: Floats,
    hi: Floats,
    function: Function | None,
) -> list[tuple]:
    """Apply the fitting rule to each panel, giving batches of (job, lo, hi, *estimate)."""
    shape = shape._replace(knots=shape.knots[:, :0])
    at_end = np.isinf(lo) | np.isinf(hi)
    if not laws.discrete:
        at_end |= (lo == shape.lower[job]) | (hi == shape.upper[job])
    parts = []
    for rule, chosen in (inner_rule, np.flatnonzero(~at_end)), (end_rule, np.flatnonzero(at_end)):
        for part in chunks(len(chosen), 2048):
            index = chosen[part]
            owner, left, right = job[index], lo[index], hi[index]
            estimate = rule(laws, rows[owner], shape.take(owner), left, right, function)
            parts.append((owner, left, right, *estimate))
    return parts


def _merge(parts: list[tuple]) -> tuple[Rows, Floats, Floats, Estimate]:
    """Join batches of panels, ordered by job."""
    fields = [np.concatenate(field) for field in zip(*parts, strict=True)]
    order = np.argsort(fields[0], kind="stable")
    job, lo, hi, *estimate = (field[order] for field in fields)
    return job, lo, hi, Estimate(*estimate)
