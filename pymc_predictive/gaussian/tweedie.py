"""The flattened predictive at a posterior mean, with its error estimated by Tweedie's formula."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families import Normal
from pymc_predictive.families.averaging import pool
from pymc_predictive.gaussian.design import Design
from pymc_predictive.gaussian.estimators import Fit
from pymc_predictive.gaussian.flattening import CLASSES, Covariance, flatten
from pymc_predictive.gaussian.inputs import Labels, positive, require_choice
from pymc_predictive.gaussian.linear_mean import LinearMean, flat, reads_latents
from pymc_predictive.gaussian.members import Gaussian
from pymc_predictive.numerics.autocorrelation import variance_of_mean
from pymc_predictive.predictive.constructors import read
from pymc_predictive.predictive.core import Predictive
from pymc_predictive.predictive.queries import naming
from pymc_predictive.predictive.state import State
from pymc_predictive.program.ensemble import Ensemble
from pymc_predictive.program.node import Node, variables

# At the training rows a design only makes the estimate less noisy, and is not worth more entries.
_LARGEST_OPTIONAL_DESIGN = 2**24
_PROJECTIONS = 8


def flattened_posterior(
    idata: Any,
    model: Any = None,
    *,
    var_name: str | None = None,
    weights: Any = None,
    data: Any = None,
    sigma_future: float | None = None,
    covariance: Covariance = "isotropic",
) -> Predictive:
    """The `flattened` predictive at the posterior mean of a normal model with known noise.

    Its width comes from Stein's unbiased estimate of the posterior mean's squared error, which in
    the sequence model is ``|x - mean|^2 + 2 tr Cov - n sigma^2``. Unlike the posterior variance,
    that holds however wrong the prior is. The likelihood must be right, and the prior must not have
    been chosen from the observations. That is refused where the graph shows it, but a number
    worked out beforehand, such as NumPy's ``y.std()``, cannot be seen.

    Parameters
    ----------
    idata, model, var_name, weights
        As for `mixture`. Replicates count through their mean.
    data : mapping, optional
        Future values of the model's ``pm.Data``, as for `Predictive.at`. The mean must be linear
        in coefficients that do not read changed data, and estimable from the past rows.
    sigma_future : float, optional
        The future noise; by default the likelihood's, at ``data``.
    covariance : {"isotropic", "diagonal", "full"}
        As for `flattened`. Where the future noise differs by row, it is widened in proportion, and
        each row's squared error is weighted by the mean variance over its own.

    Returns
    -------
    Predictive
        Joint over all rows, with the ``attrs`` of `flattened`. Their ``mcse`` is the error that the
        finite trace leaves in the risk estimate, its small bias included.

    Examples
    --------
    >>> model = pp.models.gaussian_sequence([3.0, -3.0], prior_scale=1.0)
    >>> draws = xr.Dataset({"theta": (("draw", "coordinate"), [[1.0, -2.0], [2.0, -1.0]])})
    >>> y = pp.gaussian.flattened_posterior(draws, model, sigma_future=0.5)
    >>> y.mean().values, y.attrs["risk_estimate"], y.attrs["flattening"]
    (array([ 1.5, -1.5]), 3.5, 8.0)
    """
    from pymc_predictive.bridge.exogeneity import sole_observations
    from pymc_predictive.bridge.outcomes import find_outcome

    require_choice(covariance, "covariance", CLASSES)
    if idata is None:
        raise PredictiveError("A trace is needed. Without one, use gaussian.flattened.")
    reading = read(idata, model, var_name, None)
    past = reading.over_draws("mixture", weights)
    name, dims = past.pmap.var_name, past.pmap.dims
    with naming(name):
        _require_known_noise(past, covariance)
        outcome = find_outcome(reading.graph, var_name)
        observed = sole_observations(reading.graph, outcome)
        by_row = np.moveaxis(observed, list(map(outcome.order.index, dims)), range(len(dims)))
        future = reading.moved(past)
        future = future if data is None else future.at(data, None, None)
        member, notes = _flatten(
            past.source,
            by_row.reshape(past.source.size, -1),
            future.source,
            sigma_future,
            covariance,
        )
    order = list(map(dims.index, past.pmap.order))
    mean, sigma = (np.reshape(x, future.source.shape).transpose(order) for x in member[:2])
    labels = Labels(name, past.pmap.order, future.labels)
    return Gaussian(mean, sigma, member.factor).predictive("flattened", labels, notes)


def _require_known_noise(state: State, covariance: Covariance) -> None:
    law = state.pmap.law
    if not isinstance(law.family, Normal):
        raise PredictiveError(
            f"Tweedie's formula needs a Normal likelihood, but this is {law.name}. Use mixture or "
            "extended_plugin."
        )
    if (sigma := law.params["sigma"]) in reads_latents(sigma):
        unknown = list(variables([sigma], "latent"))
        raise PredictiveError(
            f"Tweedie's formula needs known noise, but sigma depends on {unknown}. Fix "
            "sigma, or use mixture or extended_plugin."
        )
    if np.count_nonzero(state.draws.weights) < 2:
        raise PredictiveError("The posterior variance needs at least 2 draws. Give a whole trace.")
    if covariance == "full" and law.batch_ndim != 1:
        raise PredictiveError(
            f"A full covariance needs one dim of rows, not {state.pmap.dims}. Flatten the outcome."
        )


def _flatten(
    past: Ensemble,
    replicates: np.ndarray,
    future: Ensemble,
    sigma_future: float | None,
    covariance: Covariance,
) -> tuple[Gaussian, Mapping[str, Any]]:
    """The member over flat rows. The work is done in units that make the future noise even."""
    if not future.size:
        raise PredictiveError("data has no rows to predict.")
    noise = (
        _noise(future)
        if sigma_future is None
        else np.full(future.size, positive(sigma_future, "sigma_future"))
    )
    sigma = float(np.sqrt(np.mean(noise**2)))
    unit = noise / sigma
    spread = _noise(past) / np.sqrt(replicates.shape[1])
    design, unbiased, variance = _least_squares(
        past, replicates.mean(axis=1), spread, future, unit, covariance
    )

    mean, var = _posterior_moments(future)
    residual = mean / unit - unbiased
    errors = residual**2 + 2 * var / unit**2 - variance
    mcse = _monte_carlo_error(future, (flat(future, "mu") - mean) / unit, residual)
    fit = Fit(mean, errors if covariance == "diagonal" else errors.sum(), mcse)
    member, notes = flatten(fit, sigma, covariance, design)
    factor = None if member.factor is None else member.factor * unit[:, None]
    return Gaussian(mean, member.sigma * unit, factor), notes


def _noise(rows: Ensemble) -> np.ndarray:
    rows.validate()
    return rows.evaluator.whole([flat(rows, "sigma")])[0]


def _least_squares(
    past: Ensemble,
    x: np.ndarray,
    spread: np.ndarray,
    future: Ensemble,
    unit: np.ndarray,
    covariance: Covariance,
) -> tuple[Design, np.ndarray, np.ndarray]:
    """The design, and an unbiased estimate of each future mean with its variance, in ``unit``."""
    if future.law is not past.law:
        raise PredictiveError(
            "The model's groups have been relabelled since it was fitted, and an unseen group's "
            "mean is not estimable. Restore the coords, and give future rows as data."
        )
    linear = LinearMean(past)
    before, after = past.evaluator.data, future.evaluator.data

    def changed(*nodes: Node) -> list[str]:
        return [k for k in variables(nodes, "data") if not np.array_equal(before[k], after[k])]

    if moved := changed(*linear.coefficients):
        raise PredictiveError(
            f"The mean is not linear in coefficients that stay the same at new {moved}, so it has "
            "no unbiased estimate there. Predict at the training rows, or use extended_plugin."
        )
    reduces = 0 < linear.size < past.size and (
        covariance == "full" or linear.size * past.size <= _LARGEST_OPTIONAL_DESIGN
    )
    if not (reduces or changed(past.law.params["mu"]) or future.shape != past.shape):
        return Design(past.size), x / unit, (spread / unit) ** 2
    if not linear.size:
        raise PredictiveError("The mean reads no latent variable, so it is known. Use truth.")
    (offset, first), (future_offset, second) = linear.at(past), linear.at(future)
    design = Design.of(first / spread[:, None], second / unit[:, None])
    fitted = design.forward(design.reduce((x - offset) / spread))
    return design, future_offset / unit + fitted, design.leverage


def _posterior_moments(rows: Ensemble) -> tuple[np.ndarray, np.ndarray]:
    def first(arrays: list[np.ndarray], weights: np.ndarray, _: Any) -> Any:
        return pool(arrays[0], np.zeros(1), weights)

    def merge(arrays: list[np.ndarray], weights: np.ndarray, _: Any) -> Any:
        return pool(arrays[0], arrays[1], weights)

    mean, var = rows.fold([rows.law.params["mu"]], first, merge)
    return mean, var


def _monte_carlo_error(rows: Ensemble, deviation: Node, residual: np.ndarray) -> float:
    """The root mean square of the risk estimate's noise, by the delta method, and of its bias.

    The bias is the summed variance of the estimated means, which random projections measure.
    """
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PROJECTIONS, len(residual)))
    nodes = {"influence": 2 * np.sum(deviation * (deviation + residual)), "sums": signs @ deviation}
    draws = rows.draws
    kept = [x[draws.weights > 0] for x in (draws.weights, draws.chain, draws.position)]
    noise, bias = (variance_of_mean(x, *kept) for x in rows.evaluator.by_draw(nodes).values())
    return float(np.sqrt(noise + bias.mean() ** 2))
