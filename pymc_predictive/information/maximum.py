"""The maximum of a likelihood, found without draws, and the posterior's expansion around it."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from pymc_predictive.bridge import calculus
from pymc_predictive.bridge.graph import ModelGraph
from pymc_predictive.bridge.posterior import log_density, transforms
from pymc_predictive.errors import PredictiveError
from pymc_predictive.information.chart import Chart, Point, continuous
from pymc_predictive.information.derivatives import Derivatives
from pymc_predictive.program.node import variables

_STARTS = 4
_HESSIANS = 60
_SINGULAR = 1e-10
# Within this many nats of the top, the objective's rounding would mislead a line search.
_CLOSE = 1e-6
_STEP_LENGTHS = 2.0 ** np.r_[3:-5:-1, -6:-40:-3]
_HALVINGS = 20
# Beyond these limits, the expansion has little or nothing over the MLE plugin.
_REACH, _LEAST_FALL = 3.0, 1.5  # Standard errors, and nats; a normal likelihood falls by 4.5.
_LARGEST_SHIFT = 2.0  # In standard errors.
_STRONGEST_PRIOR = 0.6  # Its curvature, as a share of the likelihood's.
_RIVAL_NATS = 7.0


def _refusal(cause: str, advice: str = "Sample the posterior") -> PredictiveError:
    return PredictiveError(
        f"The expansion around the MLE does not apply: {cause}. {advice}, and use extended_plugin."
    )


def _whitening(information: np.ndarray) -> tuple[np.ndarray, float]:
    """A root of the inverse information with its signs dropped, and the least scaled eigenvalue.

    The root's first column is the direction of that eigenvalue.
    """
    scale = np.sqrt(np.abs(np.diagonal(information)))
    scale[scale == 0] = 1.0
    values, vectors = np.linalg.eigh(information / scale / scale[:, None])
    return vectors / np.sqrt(np.maximum(np.abs(values), _SINGULAR)) / scale[:, None], values[0]


def _ascend(objective: Derivatives, x: np.ndarray) -> np.ndarray:
    """Newton's method, with BFGS updates in between so that Hessians cost no more than slopes."""
    basis, close = np.eye(len(x)), 0
    slope = objective(x, basis)[0]
    for _ in range(_HESSIANS):
        information = -objective.hessian(x, basis)
        if not np.isfinite(information.sum() + slope.sum()):
            break
        root = _whitening(information)[0]
        inverse = root @ root.T
        if slope @ inverse @ slope < _CLOSE:
            x, close = x + inverse @ slope, close + 1
            if close == 2:
                break
            slope = objective(x, basis)[0]
            continue
        for update in range(len(x)):
            steps = (inverse @ slope)[:, None] * np.r_[0, _STEP_LENGTHS]
            heights = np.nan_to_num(objective(x[:, None] + steps)[0], nan=-np.inf, posinf=-np.inf)
            if not heights.argmax() and not update:
                return x
            step = steps[:, heights.argmax()]
            x, before, slope = x + step, slope, objective(x + step, basis)[0]
            if not (bend := step @ (before - slope)) > _CLOSE:
                break
            mirror = basis - np.outer(step, before - slope) / bend
            inverse = mirror @ inverse @ mirror.T + np.outer(step, step) / bend
    return x


def _wrapped(angle: np.ndarray) -> np.ndarray:
    return np.arctan2(np.sin(angle), np.cos(angle))


def _maxima(graph: ModelGraph, objective: Derivatives, chart: Chart) -> list[tuple[float, Point]]:
    """The ends of several ascents with their heights, the highest first."""
    centre = np.nan_to_num(chart.point, nan=0.0, posinf=0.0, neginf=0.0)
    jitter = np.random.default_rng(0).uniform(-1, 1, (_STARTS, len(centre)))
    # Opposite starts find both of two mirrored maxima.
    jitter[0], jitter[-1] = 0.0, -jitter[-2]
    found = []
    for x in (_ascend(objective, start) for start in centre + jitter):
        if np.isfinite(height := float(objective(x)[0])):
            point = chart.latents(graph, x)
            angles = (name for name in point if calculus.is_angle(graph, name))
            found.append((height, point | {k: _wrapped(point[k]) for k in angles}))
    if not found:
        raise PredictiveError("The likelihood is zero wherever the search began. Give `start`.")
    return sorted(found, key=lambda x: -x[0])


@dataclass(frozen=True)
class Laplace:
    """The posterior's mean and covariance to first order (Tierney and Kadane, 1986)."""

    mle: Point
    chart: Chart
    shift: np.ndarray
    """The posterior mean less the MLE."""
    root: np.ndarray
    """A square root of the inverse observed information."""

    @property
    def largest_shift(self) -> float:
        """The most that a coordinate is shifted, in its standard errors."""
        return float(np.max(np.abs(self.shift) / np.linalg.norm(self.root, axis=1)))


@np.errstate(all="ignore")
def expand(graph: ModelGraph, start: Mapping[str, Any]) -> Laplace:
    """Find the MLE and expand around it, or say why that would mislead."""
    node = log_density(graph, priors=False)
    names = continuous(graph, variables([node], "latent"))
    initial = calculus.initial_point(graph, start)
    initial = {name: initial[name] for name in names}
    Chart.of(graph, initial, ()).log_prior(graph)  # Hyperparameters are refused before the search.
    free = Chart.of(graph, initial, names)
    (height, mle), *others = _maxima(graph, free.derivatives([node], graph.evaluator), free)

    chart = Chart.own(graph, mle, "The MLE of ")
    likelihood, prior = chart.derivatives([node], graph.evaluator), chart.log_prior(graph)
    root = _inverse_root(chart, likelihood)
    _require_fall(graph, chart, root, likelihood, prior)
    for other, point in others:
        gap = np.linalg.solve(root, Chart.of(graph, point, chart.backward).point - chart.point)
        if other > height - _RIVAL_NATS and np.linalg.norm(gap) > 1:
            raise _refusal(
                f"the likelihood has several maxima, which differ in {chart.involved(root @ gap)}",
                "Constrain the model to one of them, or sample the posterior",
            )

    skew = sum(likelihood(chart.point, column, column, root)[0] for column in root.T)
    found = Laplace(mle, chart, root @ (prior(chart.point, root)[0] + skew / 2), root)
    if not found.largest_shift <= _LARGEST_SHIFT:
        raise _refusal(
            f"the posterior mean is {found.largest_shift:.2g} standard errors from the MLE. The "
            "prior disagrees with the data, or the data is too little"
        )
    if not np.linalg.norm(prior.hessian(chart.point, root), 2) <= _STRONGEST_PRIOR:
        raise _refusal("the prior is not much weaker than the data")
    return found


def _inverse_root(chart: Chart, likelihood: Derivatives) -> np.ndarray:
    basis = np.eye(len(chart.point))
    slope, information = likelihood(chart.point, basis)[0], -likelihood.hessian(chart.point, basis)
    if not np.isfinite(information.sum() + slope.sum()):
        raise _refusal("the likelihood is not smooth at its maximum")
    root, least = _whitening(information)
    errors = np.linalg.norm(root, axis=1)
    if np.linalg.norm(slope @ root) > 1e-3:
        raise _refusal(
            f"the likelihood still rises along {chart.involved(slope * errors)}, so the "
            "MLE is on a boundary or was not reached",
            "Give a better `start`, or sample the posterior",
        )
    if least < _SINGULAR:
        raise _refusal(
            f"the information is singular along {chart.involved(root[:, 0] / errors)}, which the "
            "data does not identify"
        )
    return root


def _require_fall(
    graph: ModelGraph, chart: Chart, root: np.ndarray, likelihood: Derivatives, prior: Derivatives
) -> None:
    """The expansion is blind to a plateau, and to a boundary where the likelihood is still high.

    A boundary at which it vanishes, as at a Poisson rate of zero, does no harm however near.
    """
    steps = _REACH * root @ root.T / np.linalg.norm(root, axis=1)
    steps = np.hstack([steps, -steps])
    # An ordering shows only in its transform, and an angle has no boundary.
    forward = transforms(graph, chart.names)[0]
    free = chart.derivatives([np.sum(x) for x in forward.values()], graph.evaluator)
    angles = [calculus.is_angle(graph, name) for name in chart.names]
    on_circle = np.repeat(angles, [prod(shape) for shape in chart.shapes.values()])
    top = likelihood(chart.point)[0]

    def fall(shares: np.ndarray) -> np.ndarray:
        """How much lower the likelihood is at a share of each step; NaN beyond a boundary."""
        tried = chart.point[:, None] + steps * shares
        tried[on_circle] = _wrapped(tried[on_circle])
        (height,) = likelihood(tried)
        return np.where(np.isfinite(sum(free(tried) + prior(tried), height)), top - height, np.nan)

    cut = np.isnan(fall(np.ones(1)))
    inside = 1.0 - cut
    for k in range(1, _HALVINGS if cut.any() else 0):
        further = inside + cut * 0.5**k
        inside = np.where(np.isnan(fall(further)), inside, further)
    shallow = ~(fall(inside) >= _LEAST_FALL)
    for where, cause in (
        (shallow & cut, "is on a boundary, or so near one that the likelihood is still high there"),
        (shallow, "is infinite, or the data is too little for the likelihood to fall away from it"),
    ):
        if where.any():
            raise _refusal(f"the MLE of {chart.involved(where.reshape(2, -1).sum(axis=0))} {cause}")
