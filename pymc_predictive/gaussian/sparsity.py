"""Predictives for sparse means, and their exact risks."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families import Normal
from pymc_predictive.gaussian.inputs import Labels, finite_array, positive, whole
from pymc_predictive.gaussian.members import Gaussian, from_formulas
from pymc_predictive.gaussian.thresholds import Threshold
from pymc_predictive.predictive.core import Predictive
from pymc_predictive.program import build
from pymc_predictive.program.law import outcome
from pymc_predictive.program.node import Node
from pymc_predictive.program.numpy_api import SymbolicGenerator


def sparse(
    x: ArrayLike, *, sparsity: float, sigma_past: float, sigma_future: float, rule: str = "cluster"
) -> Predictive:
    """A threshold predictive for the sequence model, where most means are zero.

    The threshold is ``sigma_past * sqrt(2 log(1 / sparsity))``, and coordinates are independent.

    ============  ========================================  ================================
    rule          above the threshold                       below it
    ============  ========================================  ================================
    ``plugin``    ``N(x, sigma_future^2)``                  ``N(0, sigma_future^2)``
    ``gaussian``  ``N(x, sigma_past^2 + sigma_future^2)``   ``N(0, sigma_future^2)``
    ``cluster``   ``N(x, sigma_past^2 + sigma_future^2)``   Bayes, for a few atoms near zero
    ============  ========================================  ================================

    Parameters
    ----------
    x, sigma_past, sigma_future
        As for `flattened`.
    sparsity : float
        The share of the means that may be nonzero.
    rule : {"cluster", "gaussian", "plugin"}
        See the table.

    Returns
    -------
    Predictive
        Its ``attrs`` hold the ``threshold``.

    Examples
    --------
    >>> y = pp.gaussian.sparse([0.3, 2.8, 5.0], sparsity=0.01, sigma_past=1, sigma_future=1)
    >>> y.mean().values.round(2), round(y.attrs["threshold"], 2)
    (array([0.  , 0.37, 5.  ]), 3.03)
    """
    past = finite_array(x, "x", (None,))
    unit, chosen = _threshold(rule, sparsity, sigma_past, sigma_future)
    labels, notes = Labels.of_rows(x), {"threshold": unit * chosen.level}
    if rule == "cluster":
        formulas = partial(_formulas, chosen, unit)
        return from_formulas("sparse", formulas, past, labels, notes, product=True)
    above = np.abs(past) > unit * chosen.level
    sigma = unit * np.sqrt(np.where(above, chosen.variance, chosen.ratio))
    return Gaussian(np.where(above, past, 0.0), sigma).predictive("sparse", labels, notes)


def sparse_risk(
    theta: ArrayLike,
    *,
    sparsity: float,
    sigma_past: float,
    sigma_future: float,
    rule: str = "cluster",
) -> xr.DataArray:
    """The exact KL risk of `sparse` in each coordinate. Their sum is the vector's risk.

    Parameters
    ----------
    theta : float or array_like
        The true means.
    sparsity, sigma_past, sigma_future, rule
        As for `sparse`.

    Examples
    --------
    >>> risk = pp.gaussian.sparse_risk([0, 2], sparsity=0.01, sigma_past=1, sigma_future=1)
    >>> risk.values.round(4)
    array([0.0086, 1.3785])
    """
    means = finite_array(theta, "theta", (None,) if np.ndim(theta) else ())
    unit, chosen = _threshold(rule, sparsity, sigma_past, sigma_future)
    distinct, inverse = np.unique(np.abs(means) / unit, return_inverse=True)
    _, dims, coords = Labels.of_rows(theta) if means.ndim else Labels("", (), {})
    return xr.DataArray(chosen.risk(distinct)[inverse], coords, dims, "risk")


def worst_sparse_risk(
    dimension: int,
    nonzero: int,
    *,
    sigma_past: float,
    sigma_future: float,
    rule: str = "cluster",
    sparsity: float | None = None,
) -> xr.Dataset:
    """The greatest KL risk of `sparse` over vectors with a bounded number of nonzero means.

    Parameters
    ----------
    dimension, nonzero : int
        The length of the vector, and the most entries that are not zero.
    sigma_past, sigma_future, rule
        As for `sparse`.
    sparsity : float, optional
        The share to which the rule is tuned; by default ``nonzero / dimension``.

    Returns
    -------
    Dataset
        ``risk``, and the size ``theta`` of the nonzero means that attain it.

    Examples
    --------
    >>> worst = pp.gaussian.worst_sparse_risk(1000, 10, sigma_past=1, sigma_future=1)
    >>> float(worst["risk"].round(2))
    24.47
    """
    n, s = whole(dimension, "dimension", 1), whole(nonzero, "nonzero", 1)
    if s > n:
        raise PredictiveError(f"nonzero can be at most the dimension, {n}, but is {s}.")
    share = s / n if sparsity is None else sparsity
    unit, chosen = _threshold(rule, share, sigma_past, sigma_future)
    theta, peak = chosen.worst()
    risk = (n - s) * chosen.risk(np.zeros(1))[0] + s * peak
    return xr.Dataset({"risk": risk, "theta": unit * theta})


def _threshold(rule: str, sparsity: float, past: float, future: float) -> tuple[float, Threshold]:
    unit = positive(past, "sigma_past")
    return unit, Threshold.of(rule, sparsity, (positive(future, "sigma_future") / unit) ** 2)


def _formulas(rule: Threshold, unit: float, x: Node) -> dict[str, Any]:
    """Each coordinate is one normal, or a mixture with a last axis over the atoms."""
    y, above, atoms = outcome(1), abs(x) > unit * rule.level, unit * rule.atoms
    wide, narrow = unit * np.sqrt([rule.variance, rule.ratio])
    joint = x[:, None] * (rule.atoms / unit) + (rule.log_prior - rule.atoms**2 / 2)
    log_weights = joint - build.reduce("logsumexp", joint, [-1], keepdims=True)
    formulas: dict[str, Any] = {}
    for name in ("logp", "logcdf", "logccdf"):
        normal = getattr(Normal(), name)
        mixed = build.reduce("logsumexp", log_weights + normal(y[:, None], atoms, narrow), [-1])
        formulas[name] = np.where(above, normal(y, x, wide), mixed)

    weights, rng = np.exp(log_weights), SymbolicGenerator()
    mean = np.sum(weights * atoms, axis=-1)
    var = narrow**2 + np.sum(weights * np.square(atoms - mean[:, None]), axis=-1)
    # Each atom that the uniform variate passes adds the step to the next one.
    passed = rng.variate("random", like=[x])[:, None] > np.cumsum(weights, axis=-1)
    atom = atoms[0] + np.sum(passed * np.diff(atoms, append=atoms[-1]), axis=-1)
    return formulas | {
        "mean": np.where(above, x, mean),
        "var": np.where(above, wide**2, var),
        "draw": rng.normal(np.where(above, x, atom), np.where(above, wide, narrow)),
    }
