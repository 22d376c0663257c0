"""The spiked covariance model of Okudo and Komaki, and its two plugins."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_predictive.errors import PredictiveError
from pymc_predictive.gaussian.inputs import finite_array, require_choice
from pymc_predictive.models.reading import observations
from pymc_predictive.predictive.constructors import read
from pymc_predictive.predictive.core import Predictive


def spiked_covariance(x: ArrayLike) -> pm.Model:
    """The model ``y ~ MvNormal(0, I + spike * u u')``, where ``u = direction / |direction|``.

    The paper names no prior. Here ``u`` is uniform on the sphere, since ``direction`` is standard
    normal, and ``1 / (1 + spike)`` is uniform on (0, 1). The container is ``"observed"``.

    Parameters
    ----------
    x : array_like
        The observations, one in each row. For `risk`, zeros will do.

    Examples
    --------
    >>> model = pp.models.spiked_covariance(np.zeros((20, 3)))
    >>> pp.truth({"spike": 4.0, "direction": [1, 0, 0]}, model).var().values
    array([5., 1., 1.])
    """
    x = finite_array(x, "x", (None, None))
    size = x.shape[1]
    with pm.Model(coords={"coordinate": range(size)}) as model:
        dims = "replicate", "coordinate"
        observed = pm.Data("observed", x, dims=dims)
        spike = pm.CustomDist(
            "spike", dist=_odds_of_uniform, default_transform=pm.distributions.transforms.log
        )
        direction = pm.Normal("direction", dims="coordinate", initval=np.ones(size))
        u = direction / pt.sqrt(pt.sum(direction**2))
        cov = np.eye(size) + spike * pt.outer(u, u)
        pm.MvNormal("y", np.zeros(size), cov, observed=observed, dims=dims)
    return model


def _odds_of_uniform(size: Any) -> Any:
    return pt.exp(pm.Logistic.dist(0.0, 1.0, size=size))


def spiked_observations(model: Any) -> np.ndarray:
    """The present observations of a `spiked_covariance`."""
    return observations(model, ["spike", "direction"], "spiked_covariance")


def spiked_plugin(idata: Any, model: pm.Model | None = None, *, point: str = "paper") -> Predictive:
    """A plugin of the `spiked_covariance` model, in closed form.

    Both kinds point along the first eigenvector of the posterior mean of the covariance.

    Parameters
    ----------
    idata, model
        As for `mixture`.
    point : {"paper", "best"}
        Okudo and Komaki take the posterior mean of ``spike``. The best plugin takes the first
        eigenvalue less one, which is smaller; `plugin` finds the same by a slower search.

    Examples
    --------
    >>> model = pp.models.spiked_covariance(np.zeros((20, 2)))
    >>> draws = xr.Dataset(
    ...     {"spike": ("draw", [4.0, 2.0]), "direction": (("draw", "coordinate"), np.eye(2))}
    ... )
    >>> [pp.models.spiked_plugin(draws, model, point=x).var().values for x in ("paper", "best")]
    [array([4., 1.]), array([3., 1.])]
    """
    require_choice(point, "point", ("paper", "best"))
    if idata is None:
        raise PredictiveError("A trace is needed. For a single point, use truth.")
    reading = read(idata, model, None, None)
    spiked_observations(reading.graph.model)
    draws = reading.draws(["spike", "direction"], None).values
    spike, direction = draws["spike"], draws["direction"]
    scaled = direction * (spike / np.sum(direction**2, axis=0))
    values, vectors = np.linalg.eigh(scaled @ direction.T / len(spike))
    found = {"spike": spike.mean() if point == "paper" else values[-1], "direction": vectors[:, -1]}
    return Predictive(reading.at_point("plugin", found))
