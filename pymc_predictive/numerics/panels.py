"""Rules that integrate, or sum, density times function over one panel (lo, hi] each."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import roots_jacobi

from pymc_predictive.numerics.outline import EDGE_ULPS, Outline, log_density, resolution
from pymc_predictive.numerics.scalar import Floats, Rows, ScalarLaws

Function: TypeAlias = Callable[[Rows, Floats, Floats], Floats]
"""Maps rows (r,), points (r, m) and the log density there to values (r, m, k)."""

_ORDER = 20
# Lobatto nodes include the ends, so no jump or mode can hide between two panels.
_NODES = np.r_[0, (1 + roots_jacobi(_ORDER - 2, 1, 1)[0]) / 2, 1]
_LOG_UNDERFLOW = -700.0


class Estimate(NamedTuple):
    """Per panel: the integral, that of the absolute value, and the error, over exp(shift).

    Column 0 is the mass. ``cut`` is where to divide the panel, or NaN if that cannot help.
    """

    shift: Floats
    value: Floats
    size: Floats
    error: Floats
    cut: Floats


def sample(
    laws: ScalarLaws, rows: Rows, y: Floats, log_step: Floats, function: Function | None
) -> tuple[Floats, Floats]:
    """The log of density times step, (r, m), and a column of ones before the function's."""
    logp = log_density(laws, rows, y)
    log_mass = np.where(log_step < np.inf, logp + log_step, -np.inf)
    ones = np.ones((*y.shape, 1))
    if function is None:
        return log_mass, ones
    # Where the mass underflows, so may whatever the function is built from.
    values = function(rows, y, logp)
    values = np.where(np.isfinite(values) | (log_mass[..., None] > _LOG_UNDERFLOW), values, 0.0)
    return log_mass, np.concatenate([ones, values], axis=2)


def _terms(log_mass: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
    """A shift, the finite terms over exp(shift), and the sum of the non-finite ones."""
    shift = log_mass.max(axis=1, initial=-np.finfo(float).max)
    finite = np.isfinite(values)
    terms = np.exp(log_mass - shift[:, None])[..., None] * np.where(finite, values, 0.0)
    return shift, terms, np.where(finite, 0.0, values).sum(axis=1)


def point_rule(laws: ScalarLaws, rows: Rows, y: Floats, function: Function | None) -> Estimate:
    """The contribution of the atoms at y, (r,)."""
    shift, terms, infinite = _terms(*sample(laws, rows, y[:, None], np.zeros(1), function))
    value = terms[:, 0]
    return Estimate(shift, value + infinite, np.abs(value), np.zeros_like(value), y * np.nan)


def _interpolation(nodes: Floats, count: Floats) -> Floats:
    """Weights (p, 4, n) for the mean and the three top coefficients of the interpolant.

    The basis is Gram's, orthonormal over ``count`` integers, and Legendre's in the limit.
    """
    degree = np.arange(_ORDER)[:, None]
    link = np.sqrt(degree**2 * (1 - (degree / count) ** 2) / (4 * degree**2 - 1))[..., None]
    basis = [np.zeros_like(nodes), np.ones_like(nodes)]
    for j in range(1, _ORDER):
        basis.append(((2 * nodes - 1) * basis[-1] - link[j - 1] * basis[-2]) / link[j])
    wanted = np.eye(_ORDER)[None, :, [0, -3, -2, -1]]
    return np.linalg.solve(np.stack(basis[1:], axis=1), wanted).swapaxes(1, 2)


_LOBATTO = _interpolation(_NODES[None], np.array([np.inf]))


def _anchor(shape: Outline, lo: Floats, hi: Floats) -> Floats:
    """The bound or centre from which the panel spans many octaves; NaN if there is none."""
    anchors = np.stack([shape.lower, shape.upper, shape.centre])
    near = np.maximum(lo - anchors, anchors - hi)
    near[2, near[2] < shape.width / 1000] = 0
    ratio = np.where(near > 0, (hi - lo) / near, 0)
    return np.where(ratio.max(axis=0) > 7, np.choose(ratio.argmax(axis=0), anchors), np.nan)


def inner_rule(
    laws: ScalarLaws, rows: Rows, shape: Outline, lo: Floats, hi: Floats, function: Function | None
) -> Estimate:
    """Interpolate by a polynomial, in y or in the log of the distance to an anchor.

    The weights belong to the nodes as rounded, to floats or to integers. One rule thus
    serves sums, and stays accurate where the scale is tiny beside the location.
    """
    anchor = _anchor(shape, lo, hi)[:, None]
    lo, hi, curved = lo[:, None], hi[:, None], np.isfinite(anchor)
    width, start = hi - lo, lo - anchor
    span = np.log(np.abs(hi - anchor)) - np.log(np.abs(start))

    def place(fraction: Floats) -> Floats:
        distance = np.exp(np.log(np.abs(start)) + span * fraction)
        return np.where(curved, anchor + np.copysign(distance, start), lo + width * fraction)

    if laws.discrete:
        index = np.arange(_ORDER)
        y = np.minimum(lo + 1 + index + np.rint(np.maximum(width - _ORDER, 0) * _NODES), hi)
        nodes, count = (y - lo - 0.5) / width, width[:, 0]
        log_step = np.where(index < width, np.log(width), -np.inf)
        divisible = count > np.maximum(_ORDER, 16 * resolution(hi[:, 0]))
    else:
        # Stay off the ends themselves, where a break or an atom may sit.
        y = place(np.clip(_NODES, 1e-14, 1 - 1e-14))
        y = np.clip(y, np.nextafter(lo, hi), np.nextafter(hi, lo))
        log_distance = np.log(np.abs(y - anchor))
        nodes = np.where(curved, (log_distance - np.log(np.abs(start))) / span, (y - lo) / width)
        log_step = np.where(curved, log_distance + np.log(np.abs(span)), np.log(width))
        count = np.full(len(y), np.inf)
        divisible = (width > 16 * resolution(np.maximum(-lo, hi)))[:, 0]

    weights = np.repeat(_LOBATTO, len(y), axis=0)
    moved = (np.abs(nodes - _NODES).max(axis=1) > 1e-13) & (np.diff(nodes) > 1e-3).all(axis=1)
    if moved.any():
        weights[moved] = _interpolation(nodes[moved], count[moved])
    complete = count <= _ORDER
    weights[complete] = 0
    weights[complete, 0] = 1 / width[complete]

    log_mass, values = sample(laws, rows, y, log_step, function)
    shift, terms, infinite = _terms(log_mass, values)
    sums = weights @ terms
    size = (np.abs(weights[:, :1]) @ np.abs(terms))[:, 0]

    # Where the mass falls steeply from one end, cut where it has become negligible.
    peak = log_mass.argmax(axis=1)
    fall = shift - np.where(peak == 0, log_mass[:, 1], log_mass[:, -2])
    reach = np.clip(25 * _NODES[1] / fall, _NODES[1], 0.5)
    fraction = np.where(peak == 0, reach, np.where(peak == _ORDER - 1, 1 - reach, 0.5))
    cut = place(fraction[:, None])
    cut = np.clip(np.rint(cut), lo + 1, hi - 1) if laws.discrete else cut
    cut = np.where((lo < cut) & (cut < hi), cut, lo + width / 2)[:, 0]
    error = np.abs(sums[:, 1:]).sum(axis=1)
    return Estimate(shift, sums[:, 0] + infinite, size, error, np.where(divisible, cut, np.nan))


def end_rule(
    laws: ScalarLaws, rows: Rows, shape: Outline, lo: Floats, hi: Floats, function: Function | None
) -> Estimate:
    """Extrapolate to a bound or to infinity, from the power law that three probes show."""
    leftward = np.isinf(lo) if laws.discrete else lo == shape.lower
    edge, end = np.where(leftward, hi, lo), np.where(leftward, lo, hi)
    outward = np.isinf(end)
    anchor, sense = np.where(outward, shape.centre, end), np.where(outward, 1.0, -1.0)
    side = np.sign(edge - anchor)
    distance = np.abs(edge + 0.5 * laws.discrete - anchor)
    nearest = np.where(outward, 0, resolution(anchor))
    first = np.maximum(distance * (1 + 1e-9 * sense), 256 * nearest)
    y = anchor[:, None] + (side * first)[:, None] * 16.0 ** (sense[:, None] * np.arange(3))
    y = np.rint(y) if laws.discrete else y
    log_step = np.log(np.abs(y - anchor[:, None]))
    log_mass, values = sample(laws, rows, y, log_step, function)
    shift, terms, infinite = _terms(log_mass, values)

    # In u, the log of the distance counted from the edge, a power law is exp(-rate * u).
    u = (sense[:, None] * (log_step - np.log(distance)[:, None]))[..., None]
    value, error, rates = _exponential_integral(u, terms)
    # A logarithm in the function is no power, but is linear in u.
    mass, mass_error, rate = value[:, :1], error[:, :1], rates[:, 0, :1]
    slopes = np.diff(values, axis=1) / np.diff(u, axis=1)
    level = values[:, 0] + slopes[:, 0] * (1 / rate - u[:, 0])
    bend = np.abs(slopes[:, 1] - slopes[:, 0]) / (u[:, 1] - u[:, 0])
    linear_error = mass_error * (np.abs(level) + np.abs(slopes[:, 0] / rate)) + (
        mass * bend * (1 / rate + u[:, 1] - u[:, 0]) ** 2
    )
    value = np.where(linear_error < error, mass * level, value)
    error = np.fmin(linear_error, error)

    # A power law is believed only far from the bulk, and divergence only at the very end.
    octaves = sense * (np.log2(distance) - np.log2(shape.width))
    target = distance * 2 ** (sense * np.clip(octaves, 3, 100))
    cut = anchor + side * np.clip(target, EDGE_ULPS * nearest, np.where(outward, 1e300, np.inf))
    cut = np.rint(cut) if laws.discrete else cut
    last = np.where(
        outward, (octaves > 250) | (distance > 1e299), distance < 2 * EDGE_ULPS * nearest
    )
    largest = np.abs(terms).max(axis=1)
    decays = np.isfinite(error)
    value = np.where(decays, value, 0.0)
    believed = decays & ((octaves > 20) | last)[:, None]
    error = np.where(believed, error, np.abs(value) + largest)
    # Values at the level of rounding noise may grow by chance.
    grows = (rates[:, 1] < 1e-9) & (np.abs(values[:, 2]) > 1e-12) & (terms[:, 2] != 0)
    grows &= ~(linear_error < 1e-3 * np.abs(value))
    final = (last | (shift < _LOG_UNDERFLOW / 2))[:, None]
    error[grows & ~final] = np.inf
    infinite += np.where(grows & final, terms[:, 2] * np.inf, 0.0)
    return Estimate(shift, value + infinite, np.abs(value), error, np.where(last, np.nan, cut))


def _exponential_integral(u: Floats, terms: Floats) -> tuple[Floats, Floats, Floats]:
    """The integral over u > 0, its error (infinite without decay), and the two decay rates."""
    rates = -np.diff(np.log(np.abs(terms)), axis=1) / np.diff(u, axis=1)
    rate, step = rates[:, 0], u[:, 1] - u[:, 0]
    value = terms[:, 0] * np.exp(rate * u[:, 0]) / rate
    # A mixture of powers has a drifting rate. Its second-order effect is the error.
    drift = (rates[:, 1] - rate) / rate
    error = np.abs(value * drift) * (1 / (step * rate) + 1)
    regular = (rates > 1e-9).all(axis=1) & (np.abs(np.sign(terms).sum(axis=1)) == 3)
    return value, np.where(regular & np.isfinite(error), error, np.inf), rates
