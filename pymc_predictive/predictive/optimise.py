"""Minimise a function of the latent variables, using the posterior's spread as the metric.

The evaluator is vectorised over draws, so a whole finite-difference gradient is one sweep. That
needs no compilation, and works for operations that PyTensor cannot differentiate.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.program.draws import Draws, even_slices
from pymc_predictive.program.evaluator import Evaluator
from pymc_predictive.program.node import Node

Objective = Callable[[Draws], np.ndarray]
"""The value to minimise, for each of some draws."""

MOST_COORDINATES = 20_000
_CANDIDATES = 200
_STEP = 1e-4
_ITERATIONS = 2000
_DENSE_METRIC = 500
# The search ends once this many steps together add less than this share to its progress.
_PATIENCE, _STALL = 10, 1e-5


@dataclass
class Space:
    """The continuous latents as one unconstrained vector."""

    forward: Mapping[str, Node]
    backward: Mapping[str, Node]
    evaluator: Evaluator

    def _evaluate(
        self, nodes: Mapping[str, Node], values: Mapping[str, np.ndarray], count: int
    ) -> dict[str, np.ndarray]:
        base = self.evaluator
        return replace(base, draws=Draws.independent(values, count)).by_draw(nodes)

    def minimise(self, objective: Objective, draws: Draws, what: str) -> Draws:
        """The minimiser that is reached from the draws' mean or, if better, from the best draw."""
        # Draws spread evenly by weight give the start and the metric.
        edges = np.cumsum(draws.weights)
        spread = np.unique(np.searchsorted(edges, (np.arange(2000) + 0.5) / 2000 * edges[-1]))
        draws = draws.subset(spread, np.ones(len(spread)))
        tried = np.unique(np.linspace(0, len(draws) - 1, _CANDIDATES).astype(int))
        scores = objective(draws.subset(tried, np.ones(len(tried))))
        best = tried[np.argmin(np.where(np.isnan(scores), np.inf, scores))]
        start = draws.subset(np.array([best]), np.ones(1))
        if not self.forward:
            return Draws.independent(start.values, 1)

        free = self._evaluate(self.forward, draws.values, len(draws))
        flat = np.concatenate([x.reshape(-1, len(draws)) for x in free.values()])
        if len(flat) > MOST_COORDINATES:
            raise PredictiveError(
                f"Finding {what} would optimise {len(flat)} numbers, above the limit of "
                f'{MOST_COORDINATES}. Use point="mean", or give the point as a dict.'
            )
        # A draw on the edge of its support is infinitely far away in these coordinates.
        flat = np.nan_to_num(flat, nan=0.0, posinf=36.0, neginf=-36.0)
        stretch = _metric(flat)
        splits = np.cumsum([prod(x.shape[:-1]) for x in free.values()])[:-1]

        def points(coordinates: np.ndarray) -> Draws:
            count, vectors = coordinates.shape[1], np.split(coordinates, splits)
            values = {
                name: np.broadcast_to(x, (*x.shape[:-1], count)) for name, x in start.values.items()
            }
            given = {
                f"{k}::free": v.reshape(*free[k].shape[:-1], count)
                for k, v in zip(free, vectors, strict=True)
            }
            return Draws.independent(
                values | self._evaluate(self.backward, values | given, count), count
            )

        # From the mean, whatever the objective does not determine stays typical of the posterior.
        starts = np.column_stack([flat.mean(axis=1), flat[:, best]])
        origin = starts[:, [np.argmin(np.nan_to_num(objective(points(starts)), nan=np.inf))]]
        # Tolerances are relative to how much the objective varies over the posterior.
        finite = scores[np.isfinite(scores)]
        unit = np.mean(finite) - np.min(objective(points(origin))) if finite.size else 0.0
        unit = min(unit, 1.0) if unit > 0 else 1.0
        found = _descend(lambda z: objective(points(origin + stretch(z))) / unit, len(flat), what)
        return points(origin + stretch(found[:, None]))


def _metric(flat: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The map from whitened steps to steps in the unconstrained space."""
    scale = flat.std(axis=1, keepdims=True)
    scale = np.where(
        scale > 1e-12 * np.abs(flat[:, :1]), scale, 0.1 * np.maximum(np.abs(flat[:, :1]), 1)
    )
    size, count = flat.shape
    if size > min(_DENSE_METRIC, count // 4):
        return lambda z: scale * z
    standard = (flat - flat.mean(axis=1, keepdims=True)) / scale
    correlation = standard @ standard.T / count
    np.fill_diagonal(correlation, 1 + 1e-8)
    factor = scale * np.linalg.cholesky(correlation)
    return lambda z: factor @ z


def _descend(objective: Callable[[np.ndarray], np.ndarray], size: int, what: str) -> np.ndarray:
    from scipy.optimize import minimize

    def value_and_gradient(z: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = np.empty(size)
        for part in even_slices(size, max(1, 2**21 // size)):
            count = part.stop - part.start
            steps = _STEP * np.eye(size, count, -part.start)
            values = objective(z[:, None] + np.hstack([np.zeros((size, 1)), steps, -steps]))
            with np.errstate(invalid="ignore"):
                gradient[part] = (values[1 : count + 1] - values[count + 1 :]) / (2 * _STEP)
        if np.isfinite(gradient).all() and np.isfinite(values[0]):
            return values[0], gradient
        # Outside the valid parameters, a high wall sends the line search back.
        return first + 1e3 * (1 + np.abs(z).sum()), np.zeros(size)

    first = float(objective(np.zeros((size, 1)))[0])
    if not np.isfinite(first):
        raise PredictiveError(
            f'The objective of {what} is not finite at any draw. Use point="mean".'
        )
    history = [first]

    def stop_when_stalled(intermediate_result: Any) -> None:
        history.append(intermediate_result.fun)
        if len(history) > _PATIENCE and history[-_PATIENCE] - history[-1] < _STALL * (
            first - history[-1]
        ):
            raise StopIteration

    options = {
        "maxiter": _ITERATIONS,
        "maxfun": 2 * _ITERATIONS,
        "gtol": 1e-8,
        "ftol": 1e-15,
        "maxcor": 30,
    }
    result = minimize(
        value_and_gradient,
        np.zeros(size),
        jac=True,
        method="L-BFGS-B",
        options=options,
        callback=stop_when_stalled,
    )
    if np.abs(result.jac).max() > 0.1 + 1e-3 * abs(result.fun):
        raise PredictiveError(
            f"The search for {what} did not converge. There may be no such point, as when a group "
            'scale shrinks to zero. Use point="mean", or give the point as a dict.'
        )
    return result.x
