"""The Fisher circle of Okudo and Komaki: a bivariate normal whose mean is on the unit circle."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special, stats

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families import Normal
from pymc_predictive.gaussian.inputs import finite_array, positive, whole
from pymc_predictive.models.reading import Sampler, observations
from pymc_predictive.predictive.constructors import extended_plugin, mixture, plugin
from pymc_predictive.predictive.core import Predictive

# The mixture keeps full accuracy for outcomes up to this many sigmas from the circle.
_REACH = 40
_RICE_NODES = 200


def fisher_circle(x: ArrayLike, *, sigma: float = 1.0) -> pm.Model:
    """The model ``y ~ Normal((cos angle, sin angle), sigma)``, with a uniform prior on ``angle``.

    Its containers are ``"observed"`` and ``"sigma"``. Predict with ``event_dims="coordinate"``.

    Parameters
    ----------
    x : array_like
        The observations, of shape (n, 2). For `risk`, zeros will do.
    sigma : float
        The known standard deviation of each coordinate.

    Examples
    --------
    >>> model = pp.models.fisher_circle(np.zeros((5, 2)), sigma=2)
    >>> pp.truth({"angle": 0.0}, model, event_dims="coordinate").mean().values
    array([1., 0.])
    """
    x = finite_array(x, "x", (None, 2))
    with pm.Model(coords={"coordinate": ["cos", "sin"]}) as model:
        dims = "replicate", "coordinate"
        observed = pm.Data("observed", x, dims=dims)
        noise = pm.Data("sigma", np.float64(positive(sigma, "sigma")))
        angle = pm.Uniform(
            "angle", -np.pi, np.pi, default_transform=pm.distributions.transforms.circular
        )
        mean = pm.math.stack([pm.math.cos(angle), pm.math.sin(angle)])
        pm.Normal("y", mean, noise, observed=observed, dims=dims)
    return model


def _von_mises(model: Any) -> tuple[float, float, float]:
    """The posterior's direction and concentration, and sigma."""
    total = observations(model, ["angle"], "fisher_circle").sum(axis=0)
    sigma = float(model["sigma"].get_value())
    return np.arctan2(total[1], total[0]), np.hypot(*total) / sigma**2, sigma


def circle_posterior(model: pm.Model) -> Any:
    """The exact posterior of the angle in a `fisher_circle`, as SciPy's von Mises distribution.

    Examples
    --------
    >>> model = pp.models.fisher_circle([[0.0, 1.0], [0.0, 3.0]])
    >>> {name: round(float(x), 4) for name, x in pp.models.circle_posterior(model).kwds.items()}
    {'loc': 1.5708, 'kappa': 4.0}
    """
    direction, kappa, _ = _von_mises(model)
    return stats.vonmises(loc=direction, kappa=kappa)


def circle_sampler(draws: int = 1000) -> Sampler:
    """Independent draws from `circle_posterior`, as a ``sampler`` for `risk`.

    Examples
    --------
    >>> model = pp.models.fisher_circle(np.zeros((5, 2)))
    >>> result = pp.risk(
    ...     model, {"angle": 0.0}, ["mixture"], trials=2, event_dims="coordinate",
    ...     sampler=pp.models.circle_sampler(100), cores=1,
    ... )
    """
    draws = whole(draws, "draws", 1)

    def sampler(observed: Any, model: Any, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {"angle": rng.vonmises(*_von_mises(model)[:2], size=draws)}

    return sampler


def circle_predictives(model: pm.Model) -> dict[str, Predictive]:
    """The exact plugin, extended plugin and mixture of a `fisher_circle`, with no sampling.

    The extended plugin holds ``sigma`` fixed, as in the paper. The posterior is integrated by the
    trapezoidal rule, which on a circle agrees with the Bessel-function formulas to rounding error.

    Examples
    --------
    >>> exact = pp.models.circle_predictives(pp.models.fisher_circle([[1.0, 0.0], [3.0, 0.0]]))
    >>> [round(float(x.mean()[0]), 4) for x in exact.values()]
    [1.0, 0.8635, 0.8635]
    """
    direction, kappa, sigma = _von_mises(model)
    if not kappa:
        raise PredictiveError("The observations sum to zero, so no angle is the plugin's.")
    # The rule's relative error is about exp(-count^2 / 2k), for a concentration k.
    count = 32 + int(9 * np.sqrt(kappa + (1 + _REACH * sigma) / sigma**2))
    offsets = np.linspace(-np.pi, np.pi, count, endpoint=False)
    nodes = xr.Dataset({"angle": ("draw", np.angle(np.exp(1j * (direction + offsets))))})
    weights = np.exp(-2 * kappa * np.sin(offsets / 2) ** 2)
    shared: dict[str, Any] = {"model": model, "event_dims": "coordinate"}
    family = Normal(sigma=sigma)
    return {
        "plugin": plugin(None, point={"angle": direction}, **shared),
        "extended_plugin": extended_plugin(nodes, weights=weights, family=family, **shared),
        "mixture": mixture(nodes, weights=weights, **shared),
    }


def circle_risk(n: int, *, sigma: float = 1.0) -> xr.DataArray:
    """The exact KL risks of `circle_predictives` after ``n`` observations, at any angle.

    Examples
    --------
    >>> pp.models.circle_risk(5).values.round(5)
    array([0.1225 , 0.11106, 0.10118])
    """
    n, variance = whole(n, "n", 1), positive(sigma, "sigma") ** 2
    (kappa, weights, excess), (_, _, later) = _rice(n / variance), _rice((n + 1) / variance)
    resultant = special.i1e(kappa) / special.i0e(kappa)
    risks = {
        "plugin": weights @ (1 - resultant) / variance,
        "extended_plugin": weights @ (1 - resultant**2) / (2 * variance),
        "mixture": excess - later,
    }
    return xr.DataArray(list(risks.values()), {"predictive": list(risks)}, name="risk")


def _rice(v: float) -> tuple[np.ndarray, np.ndarray, float]:
    """A rule for the posterior's concentration, whose law is Rice's, and E[log I0] - v."""
    nodes, weights = special.roots_legendre(_RICE_NODES)
    lower, upper = max(-v, -12 * np.sqrt(v)), 12 * np.sqrt(v)
    shift = lower + (upper - lower) * (nodes + 1) / 2
    kappa = v + shift
    weights = weights * kappa * np.exp(-(shift**2) / (2 * v)) * special.i0e(kappa)
    weights /= weights.sum()
    return kappa, weights, weights @ (shift + np.log(special.i0e(kappa)))
