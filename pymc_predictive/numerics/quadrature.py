"""Expectations under scalar laws: a cheap rule for smooth ones, adaptive panels for the rest."""

import numpy as np
from scipy.special import expit

from pymc_predictive.errors import PredictiveError
from pymc_predictive.numerics.adaptive import integrate, lacks_mass, require_mass
from pymc_predictive.numerics.outline import Mask, chunks, location, outline, support
from pymc_predictive.numerics.panels import Function, sample
from pymc_predictive.numerics.scalar import Floats, Rows, ScalarLaws

_WORST_ERROR = 1e-4
# The coarsest trapezoid rule: its step, and its nodes to each side, out to a standard score of 56.
_STEP, _REACH = 0.64, 17


@np.errstate(all="ignore")
def expectation(
    laws: ScalarLaws,
    rows: Rows,
    function: Function,
    *,
    breaks: Floats | None = None,
    rtol: float = 1e-10,
    atol: float = 0.0,
) -> tuple[Floats, Floats]:
    """The expectation of ``function(rows, y, logp)`` under each law, and its error, each (r, k).

    The aim is an error below ``atol`` plus ``rtol`` times the expected absolute value.
    ``breaks``, (r, b), are points where the function jumps or bends. A divergent expectation
    is infinite, or NaN if both signs diverge.
    """
    if not len(rows):
        empty = function(rows, np.empty((0, 1)), np.empty((0, 1)))[:, 0]
        return empty, empty.copy()
    breaks = np.empty((len(rows), 0)) if breaks is None else breaks
    parts = [
        _expectation(laws, rows[part], function, breaks[part], rtol, atol)
        for part in chunks(len(rows), 1024)
    ]
    values, errors = np.concatenate(parts, axis=1)
    return values, errors


@np.errstate(all="ignore")
def moments(laws: ScalarLaws, rows: Rows) -> tuple[Floats, Floats]:
    """The mean and variance of each law; the variance is infinite wherever it diverges."""
    known = laws.moments(rows)
    if known is not None:
        return known
    distinct, inverse = np.unique(rows, return_inverse=True)
    centre = np.empty(len(distinct))
    for part in chunks(len(distinct), 4096):
        centre[part] = location(laws, distinct[part])[0]

    def powers(rows: Rows, y: Floats, logp: Floats) -> Floats:
        offset = y - centre[np.searchsorted(distinct, rows), None]
        return np.stack([offset, offset**2], axis=2)

    first, second = expectation(laws, distinct, powers)[0].T
    var = np.where(np.isinf(second), np.inf, np.maximum(second - first**2, 0))
    return (centre + first)[inverse], var[inverse]


def _expectation(
    laws: ScalarLaws, rows: Rows, function: Function, breaks: Floats, rtol: float, atol: float
) -> Floats:
    """Values and errors, (2, r, k), each row by the cheapest method that finds all its mass."""
    lower, upper = (bound[:, None] for bound in support(laws, rows))
    bends = np.hstack([breaks, laws.breaks(rows)])
    smooth = ~((lower < bends) & (bends < upper)).any(axis=1)
    todo = ~smooth | np.isfinite(laws.atoms(rows)).any(axis=1)
    found = []
    if not todo.all():
        easy = np.flatnonzero(~todo)
        rule = _lattice if laws.discrete else _trapezoid
        sums = rule(laws, rows[easy], function, rtol, atol)
        todo[easy] = ~_settled(sums, rtol, atol)
        found.append((easy, sums))
    for thorough in False, True:
        hard = np.flatnonzero(todo)
        for part in chunks(len(hard), 64 if thorough else 256):
            index = hard[part]
            shape = outline(laws, rows[index], thorough)
            # Look as far out as a normal law has mass, in case the function is infinite there.
            outposts = shape.centre[:, None] + shape.width[:, None] * np.array([-8, 8])
            extra = np.hstack([breaks[index], outposts])
            extra = np.floor(extra) if laws.discrete else extra
            shape = shape._replace(knots=np.hstack([shape.knots, extra]))
            far = np.full(len(index), np.inf)
            shift, *scaled = integrate(laws, rows[index], shape, -far, far, function, rtol, atol)
            sums = np.array(scaled) * np.exp(shift)[:, None]
            todo[index] = lacks_mass(sums[0, :, 0], sums[2, :, 0], 10 * rtol)
            found.append((index, sums))

    merged = np.empty((3, len(rows), found[0][1].shape[2]))
    for index, sums in found:
        merged[:, index] = sums
    value, size, error = merged
    mass = value[:, :1]
    require_mass(mass[:, 0], error[:, 0])
    error = np.where(np.isfinite(value), error + np.abs(mass - 1) * size, 0.0)
    failed = error > max(_WORST_ERROR, rtol) * size + atol
    if failed.any():
        worst = (error / size)[failed].max()
        raise PredictiveError(
            f"Numerical integration reached a relative error of only {worst:.1g}: the density or "
            "the integrand is too rough, or the integral converges too slowly. "
            "Estimate the quantity from draws instead."
        )
    return np.array([value / mass, error])[..., 1:]


def _settled(sums: Floats, rtol: float, atol: float) -> Mask:
    """Whether (value, size, error) is finite, meets the tolerance and holds all the mass."""
    value, size, error = sums
    accurate = ((error <= rtol * size + atol) & np.isfinite(value)).all(axis=1)
    return accurate & (np.abs(value[:, 0] - 1) <= rtol)


def _terms(laws: ScalarLaws, rows: Rows, y: Floats, log_step: Floats, function: Function) -> Floats:
    log_mass, values = sample(laws, rows, y, log_step, function)
    return np.exp(log_mass)[..., None] * values


def _lattice(laws: ScalarLaws, rows: Rows, function: Function, rtol: float, atol: float) -> Floats:
    """Sum over at most 64 evenly spaced integers around the bulk, and glance far beyond."""
    lower, upper = support(laws, rows)
    first, last = lower + 1, upper
    outposts = np.empty((len(rows), 0))
    if not (upper - lower <= 32).all():
        centre, scale = location(laws, rows)
        first = np.maximum(first, np.floor(centre - 9 * scale))
        last = np.minimum(last, np.ceil(centre + 9 * scale + 12))
        outposts = np.rint(centre[:, None] + (scale[:, None] + 1) * np.array([-30, 30]))
    count = int(np.fmin(last - first + 1, 64).max(initial=2))
    # An odd stride lets the two halves of the nodes disagree on anything that alternates.
    stride = (np.ceil((last - first + 1) / count) // 2 * 2 + 1)[:, None]
    y = first[:, None] + stride * np.arange(count)
    points = np.clip(np.hstack([y, outposts]), lower[:, None] + 1, upper[:, None])
    used = (points < y[:, :1]) | (points > y[:, -1:])
    used[:, :count] = y <= upper[:, None]
    terms = _terms(laws, rows, points, np.where(used, np.log(stride), -np.inf), function)
    terms, far_terms = np.split(terms, [count], axis=1)
    halves = terms[:, ::2].sum(axis=1) - terms[:, 1::2].sum(axis=1)
    error = np.where(stride > 1, np.abs(halves), 0.0) + np.abs(far_terms).sum(axis=1)
    for beyond, end in (first > lower + 1, terms[:, :2]), (y[:, -1] < upper, terms[:, -2:]):
        error += np.where(beyond[:, None], 10 * np.abs(end).sum(axis=1), 0.0)
    return np.array([terms.sum(axis=1), np.abs(terms).sum(axis=1), error])


def _trapezoid(
    laws: ScalarLaws, rows: Rows, function: Function, rtol: float, atol: float
) -> Floats:
    """Halve the trapezoid rule's step, in a variable that makes each law roughly normal."""
    frame = np.array([*support(laws, rows), *location(laws, rows)])[..., None]

    def terms_at(index: Rows, t: Floats) -> Floats:
        y, slope = _unfold(3 * np.sinh(t / 3), *frame[:, index])
        return _terms(laws, rows[index], y, np.log(_STEP * slope * np.cosh(t / 3)), function)

    active = np.arange(len(rows))
    terms = terms_at(active, _STEP * np.arange(-_REACH, _REACH + 1.0))
    size = np.abs(terms).sum(axis=1)
    sums = np.array([terms.sum(axis=1), size, np.full_like(size, np.inf)])
    change = np.abs(sums[0] - 2 * terms[:, ::2].sum(axis=1))

    # Refine only between the outermost nodes that matter; tails too heavy for the grid drop out.
    matters = (np.abs(terms) > (rtol * size + atol)[:, None] / 100).any(axis=2)
    first, last = matters.argmax(axis=1) - 1, 2 * _REACH + 1 - matters[:, ::-1].argmax(axis=1)
    active = active[(first >= 0) & (last <= 2 * _REACH)]
    for parts in 1, 2, 4:
        if not len(active):
            break
        span = (last - first)[active].max()
        start = np.minimum(first[active], 2 * _REACH - span)[:, None] - _REACH
        terms = terms_at(active, _STEP * (start + (np.arange(span * parts) + 0.5) / parts)) / parts
        value, size, _ = sums[:, active]
        step = np.abs(terms.sum(axis=1) - value) / 2
        # The change measures the previous level's error; fast convergence earns a discount.
        error = step * np.fmin(np.maximum(step / change[active], 1e-3), 1)
        change[active] = step
        sums[:, active] = (
            (value + terms.sum(axis=1)) / 2,
            (size + np.abs(terms).sum(axis=1)) / 2,
            error,
        )
        active = active[~_settled(sums[:, active], rtol, atol)]
    return sums


def _unfold(
    z: Floats, lower: Floats, upper: Floats, centre: Floats, scale: Floats
) -> tuple[Floats, Floats]:
    """Map standard scores to y and dy/dz, as a normal, log-normal or logit-normal law would."""
    below, above = centre - lower, upper - centre
    has_lower, has_upper = below < 100 * scale, above < 100 * scale
    room = 1 / (has_lower / below + has_upper / above)
    spread = np.sqrt(np.log1p((scale / room) ** 2))
    x = spread * z
    distance = room * np.exp(np.where(has_lower, x, -x) - spread**2 / 2)
    logit = x + np.log(below / above)
    cases = [has_lower & has_upper, has_lower, has_upper]
    from_lower, from_upper = (upper - lower) * expit(logit), (upper - lower) * expit(-logit)
    between = np.where(logit < 0, lower + from_lower, upper - from_upper)
    y = np.select(cases, [between, lower + distance, upper - distance], centre + scale * z)
    slopes = [spread * from_lower * expit(-logit), spread * distance, spread * distance]
    inside = np.clip(y, np.nextafter(lower, upper), np.nextafter(upper, lower))
    return inside, np.select(cases, slopes, scale)
