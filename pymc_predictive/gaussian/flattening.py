"""A Gaussian at an estimate of the mean, widened by an estimate of that estimate's error."""

from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from pymc_predictive.gaussian.design import Design, Problem
from pymc_predictive.gaussian.estimators import Fit, RiskEstimate, Rule, estimator_for
from pymc_predictive.gaussian.inputs import Labels, finite_array, require_choice, require_same_order
from pymc_predictive.gaussian.members import Gaussian
from pymc_predictive.predictive.core import Predictive, Seed

Covariance = Literal["isotropic", "diagonal", "full"]
CLASSES = get_args(Covariance)


def flattened(
    x: ArrayLike,
    *,
    sigma_past: float,
    sigma_future: float,
    estimator: Rule = "james_stein_plus",
    risk_estimate: RiskEstimate = None,
    covariance: Covariance = "isotropic",
    design_past: ArrayLike | None = None,
    design_future: ArrayLike | None = None,
    random_seed: Seed = 0,
) -> Predictive:
    """The flattened Gaussian predictive of Mukherjee and Johnstone.

    From ``x ~ N(A theta, sigma_past^2 I)`` it predicts the whole vector
    ``y ~ N(B theta, sigma_future^2 I)``. It is centred at an estimate of ``B theta``, and its
    variance is ``c sigma_future^2``, with ``c = 1 + max(U, 0) / (len(y) sigma_future^2)`` for an
    estimate ``U`` of the centre's squared error.

    Parameters
    ----------
    x : array_like
        The observed vector. The labels of a Series or DataArray are kept.
    sigma_past, sigma_future : float
        The known standard deviations of the noise.
    estimator : {"james_stein_plus", "james_stein", "harmonic", "identity"} or callable
        The named ones shrink least squares towards zero; all but ``"identity"`` need 3 dimensions.
        A function takes ``x`` and returns an estimate of ``theta``.
    risk_estimate : float, array_like or callable, optional
        ``U`` for your own estimator, or a function of ``x`` that gives it; ``"diagonal"`` needs one
        for each future row. The default is Stein's unbiased estimate, by finite differences in
        random directions. An estimator that is seen to jump is then refused.
    covariance : {"isotropic", "diagonal", "full"}
        The class G[1], G[p] or G. ``"diagonal"`` estimates each row's error by itself, which is
        noisy. ``"full"`` adds the covariance of least squares, scaled to have the trace ``U``.
    design_past, design_future : array_like, optional
        ``A`` and ``B``, of any rank, provided that ``B theta`` is estimable. By default ``A`` is
        the identity and ``B`` is ``A``. Labelled columns are matched by name.
    random_seed : optional
        The seed of the random directions.

    Returns
    -------
    Predictive
        Its ``attrs`` hold ``flattening`` (the mean of ``c`` over rows), ``risk_estimate``,
        ``unclipped_risk_estimate`` and its ``mcse``.

    Examples
    --------
    >>> y = pp.gaussian.flattened([2.0, 0.0, -2.0, 0.0], sigma_past=1, sigma_future=1)
    >>> y.mean().values, y.attrs["risk_estimate"], y.attrs["flattening"]
    (array([ 1.5,  0. , -1.5,  0. ]), 3.5, 1.875)
    """
    require_choice(covariance, "covariance", CLASSES)
    past = finite_array(x, "x", (None,))
    problem = Problem.of(sigma_past, sigma_future, (len(past), None), design_past, design_future)
    require_same_order(x, design_past, 0, "x and design_past")
    rule = estimator_for(problem, estimator, risk_estimate, np.random.default_rng(random_seed))
    fit = rule.fit(past, by_row=covariance == "diagonal")
    member, notes = flatten(fit, problem.sigma_future, covariance, problem.design)
    labels = Labels.of_rows(x if design_future is None else design_future)
    return member.predictive("flattened", labels, notes)


def flatten(
    fit: Fit, sigma: float, covariance: Covariance, design: Design
) -> tuple[Gaussian, dict[str, Any]]:
    """The member of a class for future noise ``sigma``, with its figures.

    The fit's squared error is by row for the diagonal class, whose scales overwrite it to save
    a long vector, and a total otherwise.
    """
    errors = np.asarray(fit.squared_error)
    unclipped = errors.sum()
    clipped = np.maximum(errors, 0.0, out=errors)
    total, rows = np.sum(clipped), fit.mean.size
    notes = {
        "flattening": 1 + total / (rows * sigma**2),
        "risk_estimate": total,
        "unclipped_risk_estimate": unclipped,
        "mcse": fit.mcse,
    }
    if covariance == "diagonal":
        clipped += sigma**2
        return Gaussian(fit.mean, np.sqrt(clipped, out=clipped)), notes
    if covariance == "full" and design.loadings is not None and design.loadings.any():
        # The shape is that of least squares: one x is too little to estimate a whole matrix.
        factor = design.loadings * np.sqrt(total / design.leverage.sum())
        return Gaussian(fit.mean, sigma, factor), notes
    return Gaussian(fit.mean, sigma * np.sqrt(notes["flattening"])), notes
