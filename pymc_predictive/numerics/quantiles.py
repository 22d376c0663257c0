"""Quantiles by Newton's method on the normal score of the tail, inside a bracket."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri_exp

from pymc_predictive.errors import PredictiveError
from pymc_predictive.numerics.outline import TINY, Mask, chunks, location, resolution, support
from pymc_predictive.numerics.scalar import Floats, Rows, ScalarLaws
from pymc_predictive.numerics.tails import log_tail

_HUGE = 1e308
_BULK = 30
"""Beyond this many scales from the centre, steps are taken in the log of the distance."""
_OVERSHOOT = 1e-7
_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


@np.errstate(all="ignore")
def quantile(laws: ScalarLaws, rows: Rows, q: Floats) -> Floats:
    """The least y with cdf(y) >= q, for q of shape (r, m); 0 and 1 give the support's ends."""
    result = np.empty(q.shape)
    for part in chunks(len(rows), max(8192 // max(q.shape[1], 1), 1)):
        frame = np.array([*support(laws, rows[part]), *location(laws, rows[part])])
        frame, owners = np.repeat(frame, q.shape[1], axis=1), np.repeat(rows[part], q.shape[1])
        level = q[part].ravel()
        # Up to 0.99 the cdf keeps enough digits, and a central interval needs only one tail.
        upper = level > 0.99
        tail = np.where(upper, 1 - level, level)
        end = tail == 0
        y = _solve(laws, owners, frame, np.where(end, 1e-100, tail), upper)
        if end.any():
            y[end] = _support_end(laws, owners[end], frame[:, end], y[end], upper[end])
        result[part] = y.reshape(result[part].shape)
    return result


def _support_end(laws: ScalarLaws, rows: Rows, frame: Floats, y: Floats, upper: Mask) -> Floats:
    """The bound, unless it is loose: the density stops dead at the extreme quantile y."""
    bound = np.where(upper, frame[1], frame[0] + laws.discrete)
    centre, scale = frame[2:]
    margin = 1.0 if laws.discrete else 1e-9 * scale + 16 * resolution(y)
    possible = (np.abs(y - centre) < 1e9 * scale) & (np.abs(y - bound) >= margin)
    beyond = np.where(possible, y + np.where(upper, margin, -margin), np.rint(centre))
    return np.where(possible & np.isneginf(laws.logp(rows, beyond[:, None])[:, 0]), y, bound)


def _tails(laws: ScalarLaws, rows: Rows, y: Floats, upper: Mask) -> Floats:
    """The lower or upper log tail of each row, at y of shape (r, m)."""
    result = np.empty(y.shape)
    for side, chosen in (False, ~upper), (True, upper):
        if chosen.any():
            result[chosen] = log_tail(laws, rows[chosen], y[chosen], side)
    return result


@dataclass
class _Search:
    """Unfinished searches, one per entry of the last axis of every field."""

    index: Rows
    rows: Rows
    frame: Floats
    """The lower and upper bound, the centre and the scale of the law."""
    sign: Floats
    """1 where the lower tail is used, -1 where the upper one is."""
    score: Floats
    goal: Floats
    """The quantile is reached where ``sign`` times the log tail is at least this."""
    lo: Floats
    hi: Floats
    y: Floats
    """The next point to try."""
    answer: Floats
    """NaN until the search is over."""
    previous: Floats
    """The last point, the slope of the normal score there, and how far that score missed."""
    failures: Floats


def _solve(laws: ScalarLaws, rows: Rows, frame: Floats, tail: Floats, upper: Mask) -> Floats:
    """The least y at which the lower tail has risen, or the upper one fallen, to ``tail``."""
    sign = np.where(upper, -1.0, 1.0)
    score = sign * ndtri_exp(np.log(tail))
    # A tie up to rounding counts as reached; near 1, the rounding is that of q itself.
    goal = sign * np.log(tail) - (1e-10 if laws.tails == "none" else 1e-12)
    lo, hi, y = frame[0], frame[1], _start(score, *frame)
    if laws.discrete:
        goal -= upper * np.minimum(4e-16 / tail, 1e-3)
        y = np.clip(np.rint(y), lo + 1, hi - 1)
    else:
        lo, hi = _bracket_atoms(laws, rows, lo, hi, goal, upper)
    result, blank = np.full(len(rows), np.nan), np.full((4, len(rows)), np.nan)
    index, failures = np.arange(len(rows)), np.zeros(len(rows))
    search = _Search(
        index, rows, frame, sign, score, goal, lo, hi, y, blank[0], blank[1:], failures
    )
    for iteration in range(400):
        _keep_in_bracket(search, laws.discrete)
        active = np.isnan(search.answer) & ~np.isnan(search.goal)
        if not active.all():
            result[search.index] = search.answer
            if not active.any():
                return result
            search = _Search(*(field[..., active] for field in vars(search).values()))
        log_mass = _tails(laws, search.rows, search.y[:, None], search.sign < 0)[:, 0]
        if np.isnan(log_mass).any():
            break
        logp = laws.logp(search.rows, search.y[:, None])[:, 0]
        _advance(search, np.minimum(log_mass, 0), logp, laws.discrete, easy=0 < iteration < 3)
    raise PredictiveError(
        "A quantile could not be found, because the likelihood's cdf is NaN or not monotone. "
        "Check its parameters and its logcdf, or estimate the quantile from draws."
    )


def _advance(search: _Search, log_mass: Floats, logp: Floats, discrete: bool, easy: bool) -> None:
    """Use the tail and density at ``search.y`` to finish, or to propose the next point."""
    y, sign, (last_y, last_slope, last_miss) = search.y, search.sign, search.previous
    reached = sign * log_mass >= search.goal
    search.lo = lo = np.where(reached, search.lo, y)
    search.hi = hi = np.where(reached, y, search.hi)

    z = sign * ndtri_exp(log_mass)
    miss = search.score - z
    slope = np.exp(logp + z * z / 2 + _LOG_ROOT_TWO_PI)
    arm = _arm(y, *search.frame)
    step = miss / (slope * arm)
    # The change of slope since the last point gives the second-order term of the step.
    stretch = np.log1p((last_y - y) / arm)
    bend = step * (np.log(last_slope / slope) / stretch + 1) / 2
    step = np.where(np.abs(bend) < 0.3, step * (1 - bend), step)
    root = np.where(step < -1, y - arm + arm * np.exp(step), y + arm * np.expm1(step))
    stalled = np.abs(miss) > 0.7 * last_miss
    search.previous = np.array([y, slope, np.abs(miss)])

    if discrete:
        # The mass at y gives the tail at y - 1, and may show that y is the answer.
        share = 0.999 * np.exp(logp - log_mass)
        done = reached & (sign * (log_mass + np.log1p(-sign * share)) < search.goal)
        usable = ~stalled & (lo - 1 < root) & (root < hi + 1)
        search.y = np.where(usable, np.clip(np.ceil(root), lo + 1, hi - 1), np.nan)
        search.answer = np.where(done, y, np.nan)
        return
    size = np.maximum(np.abs(miss), np.abs(step))
    close = ((size < 1e-6) & (size * np.abs(bend) < 1e-11)) | (size < 1e-10)
    # After a hard search, a root met from above may be the far side of a gap: look just below.
    back = _OVERSHOOT * np.minimum(1 / slope, np.abs(arm)) + resolution(y)
    done = close & (~reached | easy | (lo >= root - 2 * back))
    ahead = np.where(root == y, np.nextafter(y, np.where(reached, lo, hi)), root)
    ahead = np.where(close, root - back, np.where(stalled, np.nan, ahead))
    lower, upper = search.frame[:2]
    search.y = np.clip(ahead, lower + resolution(lower), upper - resolution(upper))
    search.answer = np.where(done, root, np.nan)


def _keep_in_bracket(search: _Search, discrete: bool) -> None:
    """Bisect where the proposal is unusable, and finish where the bracket has closed."""
    lo, hi = search.lo, search.hi
    stray = ~((lo < search.y) & (search.y < hi)) & np.isnan(search.answer)
    if not stray.any():
        return
    lower, upper, _, scale = search.frame
    search.failures += stray
    y = _bisect(lo, hi, 2 ** np.minimum(search.failures, 9), *search.frame)
    y = np.clip(np.floor(y), lo + 1, hi - 1) if discrete else y
    tolerance = 0 if discrete else 1e-14 * np.minimum(scale, np.minimum(hi - lower, upper - lo))
    closed = stray & ~np.isnan(search.goal) & ~((lo < y) & (y < hi) & (hi - lo > tolerance + TINY))
    underflows = (hi <= lower + TINY) | (hi <= -_HUGE)
    search.answer = np.where(closed, np.where(underflows, lower, hi), search.answer)
    search.y = np.where(stray, y, search.y)
    search.previous[2, stray] = np.nan


def _bracket_atoms(
    laws: ScalarLaws, rows: Rows, lo: Floats, hi: Floats, goal: Floats, upper: Mask
) -> tuple[Floats, Floats]:
    """Shrink (lo, hi] until it is a single atom or has none inside."""
    atoms = laws.atoms(rows)
    used = np.isfinite(atoms)
    if not used.any():
        return lo, hi
    atoms = np.where(used, atoms, np.nan)
    points = np.hstack([atoms - resolution(atoms), atoms])
    reached = np.where(upper, -1, 1)[:, None] * _tails(laws, rows, points, upper) >= goal[:, None]
    return (
        np.fmax(lo, np.fmax.reduce(np.where(reached, np.nan, points), axis=1)),
        np.fmin(hi, np.fmin.reduce(np.where(reached, points, np.nan), axis=1)),
    )


def _arm(y: Floats, lower: Floats, upper: Floats, centre: Floats, scale: Floats) -> Floats:
    """The signed distance to y from the nearer bound, or from a point behind the bulk."""
    arm = np.where(y - lower < upper - y, y - lower, y - upper)
    behind = y - centre + np.copysign(_BULK * scale, y - centre)
    return np.where(np.abs(arm) < np.abs(behind), arm, behind)


def _start(score: Floats, lower: Floats, upper: Floats, centre: Floats, scale: Floats) -> Floats:
    """The quantile of a normal law, or of a log-normal one if a bound is near."""
    arm = _arm(centre, lower, upper, centre, scale)
    spread = np.copysign(np.sqrt(np.log1p((scale / arm) ** 2)), arm)
    skewed = centre + arm * np.expm1(spread * score - spread**2 / 2)
    return np.where(np.abs(arm) < (_BULK - 1) * scale, skewed, centre + scale * score)


def _bisect(
    lo: Floats,
    hi: Floats,
    octaves: Floats,
    lower: Floats,
    upper: Floats,
    centre: Floats,
    scale: Floats,
) -> Floats:
    """A point between lo and hi: geometric in a wide bracket, ``octaves`` towards an open end."""
    y = lo / 2 + hi / 2
    a, b = np.arcsinh((lo - centre) / scale), np.arcsinh((hi - centre) / scale)
    a, b = np.clip(a, -709, 709), np.clip(b, -709, 709)
    wide = np.clip((a + b) / 2, np.minimum(b, 0) - octaves, np.maximum(a, 0) + octaves)
    wide = np.where(np.isinf(hi), np.maximum(a, 0) + octaves / 2, wide)
    wide = np.where(np.isinf(lo), np.minimum(b, 0) - octaves / 2, wide)
    y = np.where((b - a > 2) | np.isinf(hi - lo), centre + scale * np.sinh(wide), y)
    for bound, near, far in (lower, lo, hi), (upper, hi, lo):
        least = np.maximum(np.abs(near - bound), resolution(bound))
        most = np.abs(far - bound)
        distance = np.maximum(np.sqrt(least) * np.sqrt(most), most * 2 ** (-octaves / 2))
        hugs = (most > 4 * least) & (most < _BULK * scale)
        y = np.where(hugs, bound + np.copysign(distance, far - bound), y)
    return np.clip(y, -_HUGE, _HUGE)
