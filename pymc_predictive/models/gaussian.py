"""The Gaussian models M.1 and M.2 of Mukherjee and Johnstone, whose noise is known."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from pymc_predictive.gaussian.inputs import finite_array, positive


def gaussian_sequence(
    x: ArrayLike, *, sigma: float = 1.0, prior_scale: float | None = None
) -> pm.Model:
    """The sequence model M.2: ``y ~ Normal(theta, sigma)``, one observation of each mean.

    Its containers are ``"observed"`` and ``"sigma"``, and its dim is ``"coordinate"``.

    Parameters
    ----------
    x : array_like
        The observed vector.
    sigma : float
        The noise of the observations. Give the future's to ``at``, or to `risk` as ``future``.
    prior_scale : float, optional
        The standard deviation of the centred normal prior on ``theta``. By default it is a latent
        variable ``tau`` with a standard half-Cauchy prior.

    Examples
    --------
    >>> model = pp.models.gaussian_sequence([0.5, -1.0, 2.0])
    >>> truth = pp.truth({"theta": [0.0, 0.0, 3.0]}, model, event_dims="coordinate")
    >>> truth.at({"sigma": 0.5}).std().values
    array([0.5, 0.5, 0.5])
    """
    x = finite_array(x, "x", (None,))
    with pm.Model() as model:
        model.add_coord("coordinate", length=len(x))
        _observe(x, _means(prior_scale, "coordinate"), sigma, "coordinate")
    return model


def gaussian_regression(
    x: ArrayLike, design: ArrayLike, *, sigma: float = 1.0, prior_scale: float | None = None
) -> pm.Model:
    """The regression model M.1: ``y ~ Normal(design @ theta, sigma)``.

    Its containers are ``"observed"``, ``"design"`` and ``"sigma"``, and its dims are ``"row"`` and
    ``"coefficient"``.

    Parameters
    ----------
    x : array_like
        The observed vector.
    design : array_like
        A row for each observation, of any rank. Give the future's to ``at``, or to `risk` as
        ``future``.
    sigma, prior_scale
        As for `gaussian_sequence`.

    Examples
    --------
    >>> model = pp.models.gaussian_regression([0.9, 3.2], [[1.0, 0.0], [1.0, 1.0]])
    >>> truth = pp.truth({"theta": [1.0, 2.0]}, model, event_dims="row")
    >>> truth.at({"design": [[1.0, 5.0]], "sigma": 0.5}).mean().values
    array([11.])
    """
    x = finite_array(x, "x", (None,))
    design = finite_array(design, "design", (len(x), None))
    with pm.Model() as model:
        model.add_coord("row", length=len(x))
        model.add_coord("coefficient", length=design.shape[1])
        rows = pm.Data("design", design, dims=("row", "coefficient"))
        _observe(x, rows @ _means(prior_scale, "coefficient"), sigma, "row")
    return model


def _means(prior_scale: float | None, dim: str) -> TensorVariable:
    scale = pm.HalfCauchy("tau", 1) if prior_scale is None else positive(prior_scale, "prior_scale")
    return pm.Normal("theta", 0, scale, dims=dim)


def _observe(x: np.ndarray, mean: TensorVariable, sigma: float, dim: str) -> None:
    noise = pm.Data("sigma", positive(sigma, "sigma"))
    pm.Normal("y", mean, noise, observed=pm.Data("observed", x, dims=dim), dims=dim)
