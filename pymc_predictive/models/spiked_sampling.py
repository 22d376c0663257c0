"""The Gibbs sampler of the spiked covariance model, for ``pm.sample`` and for ``risk``."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep

from pymc_predictive.errors import PredictiveError
from pymc_predictive.gaussian.inputs import finite_array, whole
from pymc_predictive.models.reading import Sampler
from pymc_predictive.models.spiked import spiked_observations
from pymc_predictive.models.spiked_chain import chain


def _scatter(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues, in rising order, and eigenvectors of x'x."""
    x = finite_array(x, "observed", (None, None))
    values, vectors = np.linalg.eigh(x.T @ x)
    return np.maximum(values, 0.0), vectors


def spiked_sampler(draws: int = 1000, tune: int = 250) -> Sampler:
    """The compiled Gibbs sampler of a `spiked_covariance`, as a ``sampler`` for `risk`.

    Parameters
    ----------
    draws, tune : int
        The numbers of draws kept, and of those discarded before them.

    Examples
    --------
    >>> model = pp.models.spiked_covariance(np.zeros((20, 3)))
    >>> result = pp.risk(
    ...     model, {"spike": 2.0, "direction": [1, 0, 0]}, ["extended_plugin"], trials=2,
    ...     sampler=pp.models.spiked_sampler(100, 20), cores=1,
    ... )
    """
    draws, tune = whole(draws, "draws", 1), whole(tune, "tune", 0)

    def sampler(observed: Any, model: Any, rng: np.random.Generator) -> dict[str, np.ndarray]:
        x = spiked_observations(model)
        values, vectors = _scatter(x)
        spikes, directions = chain(values, len(x), np.eye(len(values))[-1], tune + draws, rng)
        return {"spike": spikes[tune:], "direction": directions[tune:] @ vectors.T}

    return sampler


class SpikedGibbs(BlockedStep):
    """The Gibbs sampler of a `spiked_covariance`, as a step method for ``pm.sample``.

    Parameters
    ----------
    vars : list, optional
        Both latents, which it always updates together.
    model : pymc.Model, optional
        By default, the model in context. Later ``pm.set_data`` calls reach the step.
    rng : optional
        A seed; ``pm.sample`` sets its own.

    Examples
    --------
    >>> with pp.models.spiked_covariance(np.eye(3)) as model:
    ...     step = pp.models.SpikedGibbs()  # then pm.sample(step=step)
    >>> point, _ = step.step({"spike_log__": 0.0, "direction": np.ones(3)})
    >>> point["direction"].shape
    (3,)
    """

    name = "spiked_gibbs"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {}

    def __init__(self, vars: Any = None, *, model: Any = None, rng: Any = None) -> None:
        model = pm.modelcontext(model)
        self._decompose(spiked_observations(model))
        if vars is not None and len(vars) != len(model.value_vars):
            raise PredictiveError("SpikedGibbs updates spike and direction together. Omit vars.")
        self.vars, self.rng = model.value_vars, np.random.default_rng(rng)
        self._container = model["observed"]

    def _decompose(self, x: np.ndarray) -> None:
        self._x, (self._values, self._vectors) = x.copy(), _scatter(x)

    def step(self, point: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        if not np.array_equal(x := self._container.get_value(borrow=True), self._x):
            self._decompose(x)
        if not (length := np.linalg.norm(point["direction"])) > 0:
            raise PredictiveError("The initial direction must be a non-zero vector.")
        start = point["direction"] @ self._vectors / length
        spikes, directions = chain(self._values, len(x), start, 1, self.rng)
        drawn = {"spike_log__": np.log(spikes[0]), "direction": self._vectors @ directions[0]}
        return point | {name: np.asarray(x) for name, x in drawn.items()}, [{}]
