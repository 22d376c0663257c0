"""Densities exp(sum of theta_j phi_j(t)) on [-1, 1], where phi_j = sqrt(2j + 1) P_j."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.polynomial.legendre import leggauss

from pymc_predictive.numerics.tracing import Array, elementwise

_PANELS = 96
_NODES, _WEIGHTS = leggauss(8)
_CHUNK = 512
_ITERATIONS = 300


def basis(t: Array, degree: int) -> list[Array]:
    """Return phi_0 to phi_degree, by Bonnet's recursion."""
    values = [np.ones_like(t), t]
    for j in range(1, degree):
        values.append((2 * j + 1) / (j + 1) * t * values[j] - j / (j + 1) * values[j - 1])
    return [np.sqrt(2 * j + 1) * x for j, x in enumerate(values)]


def series(t: Array, theta: Sequence[Array]) -> Array:
    """Return the log density."""
    return sum(c * phi for c, phi in zip(theta, basis(t, len(theta) - 1), strict=True))


def _edges(panels: int) -> Array:
    """Panels shrink towards the ends, where a polynomial is steepest."""
    return -np.cos(np.linspace(0, np.pi, panels + 1))


def _gauss(lower: Array, upper: Array) -> tuple[Array, Array]:
    half = (upper - lower)[..., None] / 2
    return lower[..., None] + half * (1 + _NODES), half * _WEIGHTS


@cache
def _rule(degree: int, panels: int = _PANELS) -> tuple[Array, Array, Array]:
    """Nodes, the logarithms of their weights, and the basis there as (degree + 1, nodes)."""
    edges = _edges(panels)
    nodes, weights = (x.ravel() for x in _gauss(edges[:-1], edges[1:]))
    return nodes, np.log(weights), np.array(basis(nodes, degree))


def _masses(theta: Array, panels: int = _PANELS) -> tuple[Array, Array]:
    """Each row's share of mass at the nodes, and the logarithm of its total."""
    _, log_weights, phi = _rule(theta.shape[1] - 1, panels)
    terms = theta @ phi + log_weights
    peak = terms.max(axis=1, keepdims=True)
    masses = np.exp(terms - peak)
    total = masses.sum(axis=1, keepdims=True)
    return masses / total, (np.log(total) + peak)[:, 0]


def _by_row(theta: Sequence[Array]) -> tuple[Array, Array]:
    """Each element's row, and the rows of coefficients; a run of equal elements shares one."""
    stacked = np.stack(np.broadcast_arrays(*theta), axis=-1)
    rows = stacked.reshape(-1, len(theta))
    first = np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)]
    return (np.cumsum(first) - 1).reshape(stacked.shape[:-1]), rows[first]


def _chunks(rows: Array) -> list[Array]:
    return np.split(rows, range(_CHUNK, len(rows), _CHUNK))


def _moments(theta: Sequence[Array]) -> Array:
    owner, rows = _by_row(theta)
    nodes, parts = _rule(1)[0], []
    for part in _chunks(rows):
        masses = _masses(part)[0]
        centre = masses @ nodes
        parts.append([centre, np.sum(masses * (nodes - centre[:, None]) ** 2, axis=1)])
    return np.hstack(parts)[:, owner]


@elementwise
def mean(*theta: Array) -> Array:
    """Return the mean of t."""
    return _moments(theta)[0]


@elementwise
def variance(*theta: Array) -> Array:
    """Return the variance of t."""
    return _moments(theta)[1]


@elementwise
@np.errstate(all="ignore")
def quantile(level: Array, *theta: Array) -> Array:
    """Return the t below which this much mass lies, to the absolute accuracy that draws need."""
    owner, rows = _by_row(theta)
    owner, level = np.broadcast_arrays(owner, level)
    shape, owner, level = level.shape, owner.ravel(), level.ravel()
    by_panel = (_masses(x)[0].reshape(len(x), _PANELS, -1).sum(axis=2) for x in _chunks(rows))
    masses = np.concatenate(list(by_panel))
    before = np.cumsum(masses, axis=1) - masses
    # Offsets keep the rows apart, so that one search serves them all.
    found = np.searchsorted(
        (before + 2 * np.arange(len(rows))[:, None]).ravel(), level + 2 * owner, "right"
    )
    panel = found - 1 - _PANELS * owner
    lower, upper = _edges(_PANELS)[panel], _edges(_PANELS)[panel + 1]
    rest = level - before[owner, panel]
    t = lower + (upper - lower) * np.fmin(rest / masses[owner, panel], 1)
    active = np.arange(len(t))
    for _ in range(_ITERATIONS):
        own, (nodes, weights) = rows[owner[active]].T, _gauss(lower[active], t[active])
        mass = np.sum(np.exp(series(nodes, own[..., None])) * weights, axis=1)
        step = np.nan_to_num((rest[active] - mass) / np.exp(series(t[active], own)))
        old, t[active] = t[active], np.clip(t[active] + step, lower[active], upper[active])
        active = active[np.abs(t[active] - old) > 1e-6 * (upper - lower)[active]]
        if not active.size:
            break
    return t.reshape(shape)


def fits(eta: Array) -> Iterator[Array]:
    """Yield theta for each degree in turn, matching the first of the (rows, degree) moments.

    Each fit starts from the one before. A row is NaN from the degree at which it has no fit that
    rounding and the quadrature leave trustworthy.
    """
    theta = np.zeros((len(eta), 1))
    for degree in range(1, eta.shape[1] + 1):
        parts = zip(_chunks(np.pad(theta, ((0, 0), (0, 1)))), _chunks(eta[:, :degree]), strict=True)
        theta = np.concatenate([_newton(start, target) for start, target in parts])
        yield theta


@np.errstate(all="ignore")
def _newton(theta: Array, eta: Array) -> Array:
    """Minimise the convex psi(theta) - theta . eta, halving each step until it descends."""
    degree = eta.shape[1]
    phi = _rule(degree)[2][1:]
    products = (phi[:, None] * phi).reshape(degree**2, -1)
    theta, settled = theta.copy(), np.zeros(len(theta), bool)
    active = np.flatnonzero(np.isfinite(theta.sum(axis=1) + eta.sum(axis=1)))
    for _ in range(_ITERATIONS):
        if not active.size:
            break
        masses, psi = _masses(theta[active])
        moments = masses @ phi.T
        second = (masses @ products.T).reshape(-1, degree, degree)
        values, vectors = np.linalg.eigh(second - moments[:, None] * moments[..., None])
        residual = eta[active] - moments
        along = np.einsum("ri,rij->rj", residual, vectors) / np.maximum(values, 1e-15)
        step = np.einsum("rij,rj->ri", vectors, along)
        slack = 1e-14 * (1 + np.abs(theta[active]).sum(axis=1))
        done = np.sum(step * residual, axis=1) < 1e-14
        settled[active] = done & (values[:, 0] > 1e-14)
        todo = np.arange(len(active))
        for _ in range(60):
            tried = theta[active[todo]] + np.pad(step[todo], ((0, 0), (1, 0)))
            rise = _masses(tried)[1] - psi[todo] - np.sum(step[todo] * eta[active[todo]], axis=1)
            descends = rise <= slack[todo]
            theta[active[todo[descends]]] = tried[descends]
            todo, step = todo[~descends], step / 2
            if not todo.size:
                break
        active = active[~done]
    theta[:, 0] -= _masses(theta)[1]
    # Newton's method can hide mass between the nodes, where a finer rule finds it.
    settled &= np.abs(_masses(theta, 3 * _PANELS)[1]) < 1e-9
    return np.where(settled[:, None], theta, np.nan)
