"""What is known only with theta: the ideal covariance, and the risks that it is compared with."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from pymc_predictive.errors import PredictiveError
from pymc_predictive.gaussian.design import Problem
from pymc_predictive.gaussian.estimators import (
    Custom,
    RiskEstimate,
    Rule,
    Spherical,
    estimator_for,
)
from pymc_predictive.gaussian.exact_risk import ExactRisk, ideal_member
from pymc_predictive.gaussian.flattening import CLASSES, Covariance, flatten
from pymc_predictive.gaussian.inputs import (
    Labels,
    finite_array,
    require_choice,
    require_same_order,
    whole,
)
from pymc_predictive.gaussian.members import Gaussian
from pymc_predictive.predictive.core import Predictive, Seed

_BLOCKS = 20
_TRIALS_PER_ROW = 10


def ideal(
    x: ArrayLike,
    theta: ArrayLike,
    *,
    sigma_past: float,
    sigma_future: float,
    estimator: Rule = "james_stein_plus",
    covariance: Covariance = "isotropic",
    design_past: ArrayLike | None = None,
    design_future: ArrayLike | None = None,
    trials: int = 1000,
    random_seed: Seed = 0,
) -> Predictive:
    """The Gaussian at an estimate, with the fixed covariance that an oracle would choose.

    With ``R`` the second moment of the estimate's error at ``theta``, that is ``sigma_future^2 I``
    plus the mean of R's diagonal, its diagonal, or all of it. ``R`` is exact for the named
    estimators, and simulated for your own.

    Parameters
    ----------
    x, sigma_past, sigma_future, estimator, covariance, design_past, design_future
        As for `flattened`.
    theta, trials, random_seed
        As for `shrinkage_risk`.

    Returns
    -------
    Predictive
        Its ``attrs`` hold the ideal ``flattening`` coefficient, and the ``risk`` with its ``mcse``.

    Examples
    --------
    >>> y = pp.gaussian.ideal(
    ...     np.ones(10), np.zeros(10), sigma_past=1, sigma_future=1, estimator="james_stein"
    ... )
    >>> round(y.attrs["flattening"], 6), round(y.attrs["risk"], 4)
    (1.2, 0.9116)
    """
    past = finite_array(x, "x", (None,))
    problem = Problem.of(sigma_past, sigma_future, (len(past), None), design_past, design_future)
    require_same_order(x, design_past, 0, "x and design_past")
    study = _Study.of(problem, theta, estimator, None, covariance, trials, random_seed)
    require_same_order(theta, x if design_past is None else design_past, -1, "theta and the data")
    if isinstance(study.rule, Spherical):
        member = ExactRisk(study.rule, study.theta).ideal(covariance)
        risk, mcse = member.widening(problem.sigma_future), 0.0
    else:
        seconds, _ = study.simulate(flattening=False)
        member = ideal_member(seconds.mean(axis=0), problem.sigma_future, covariance)
        risk, mcse = _jackknife(study.ideal_risk, seconds)
    notes = {"flattening": member.variance() / problem.sigma_future**2, "risk": risk, "mcse": mcse}
    labels = Labels.of_rows(x if design_future is None else design_future)
    return member._replace(mean=study.rule.mean(past)).predictive("flattened", labels, notes)


def shrinkage_risk(
    theta: ArrayLike,
    *,
    sigma_past: float,
    sigma_future: float,
    estimator: Rule = "james_stein_plus",
    risk_estimate: RiskEstimate = None,
    covariance: Covariance = "isotropic",
    design_past: ArrayLike | None = None,
    design_future: ArrayLike | None = None,
    trials: int = 1000,
    random_seed: Seed = 0,
) -> xr.Dataset:
    """The KL risks, at a known theta, of the plugin, `flattened` and `ideal` predictives.

    The named estimators are integrated by quadrature, except that their flattened risk is simulated
    with a design or a diagonal covariance. Your own estimator is simulated.

    Parameters
    ----------
    theta : array_like
        The true means, or with a design the true coefficients.
    sigma_past, sigma_future, estimator, risk_estimate, covariance, design_past, design_future
        As for `flattened`.
    trials : int
        The number of simulated data sets, rounded up to a multiple of 20. The full covariance of
        your own estimator needs 10 for each future row.
    random_seed : optional
        The seed of the simulation.

    Returns
    -------
    Dataset
        ``risk`` in nats and its ``gap`` above the ideal, with ``mcse`` and ``gap_mcse``, along
        ``predictive``. For ``"harmonic"`` without a design, that has ``"bayes"`` for `harmonic`.

    Examples
    --------
    >>> risks = pp.gaussian.shrinkage_risk(np.ones(100), sigma_past=1, sigma_future=0.5)
    >>> risks["risk"].round(2).to_series().to_dict()
    {'plugin': 102.49, 'flattened': 56.06, 'ideal': 55.75}
    """
    shape = None, len(finite_array(theta, "theta", (None,)))
    problem = Problem.of(sigma_past, sigma_future, shape, design_past, design_future)
    study = _Study.of(problem, theta, estimator, risk_estimate, covariance, trials, random_seed)
    require_same_order(theta, design_past, 1, "theta and design_past")
    rows = study.exact(study.rule) if isinstance(study.rule, Spherical) else study.simulated()
    risk, mcse, gap_mcse = np.transpose(list(rows.values()))
    columns = {"risk": risk, "mcse": mcse, "gap": risk - rows["ideal"][0], "gap_mcse": gap_mcse}
    return xr.Dataset({k: ("predictive", x) for k, x in columns.items()}, {"predictive": [*rows]})


@dataclass(frozen=True)
class _Study:
    """An estimator and a class at a known theta. Each risk comes with two standard errors."""

    rule: Spherical | Custom
    theta: np.ndarray
    covariance: Covariance
    trials: int
    rng: np.random.Generator

    @classmethod
    def of(
        cls,
        problem: Problem,
        theta: ArrayLike,
        estimator: Rule,
        risk_estimate: RiskEstimate,
        covariance: Covariance,
        trials: int,
        seed: Seed,
    ) -> "_Study":
        require_choice(covariance, "covariance", CLASSES)
        rng, trials = np.random.default_rng(seed), whole(trials, "trials", _BLOCKS)
        least = _TRIALS_PER_ROW * problem.design.rows
        if callable(estimator) and covariance == "full" and trials < least:
            raise PredictiveError(
                f"{trials} trials are too few to simulate the full covariance of your estimator. "
                f"Ask for at least {least}, or for a diagonal one."
            )
        truth = finite_array(theta, "theta", (problem.design.columns,))
        return cls(
            estimator_for(problem, estimator, risk_estimate, rng), truth, covariance, trials, rng
        )

    @property
    def sigma(self) -> float:
        return self.rule.problem.sigma_future

    def exact(self, rule: Spherical) -> dict[str, tuple[float, float, float]]:
        known, sequence = ExactRisk(rule, self.theta), rule.problem.design.past is None
        member = known.ideal(self.covariance)
        best, mcse = member.widening(self.sigma), 0.0
        if rule.name == "identity":
            flat = best
        elif sequence and self.covariance != "diagonal":
            flat = known.flattened()
        else:
            gaps = self._gaps(member)
            flat, mcse = best + gaps.mean(), gaps.std(ddof=1) / np.sqrt(len(gaps))
        plugin = len(member.mean) * (member.variance() / self.sigma**2 - 1) / 2
        rows = {
            "plugin": (plugin, 0.0, 0.0),
            "flattened": (flat, mcse, mcse),
            "ideal": (best, 0.0, 0.0),
        }
        if sequence and rule.name == "harmonic":
            rows["bayes"] = known.bayes(), 0.0, 0.0
        return rows

    def _gaps(self, best: Gaussian) -> np.ndarray:
        """The loss above the ideal member's, which varies far less than the loss itself."""
        truth = self.rule.problem.design.future_mean(self.theta)
        members = map(
            self._flattened, self.rule.problem.outcomes(self.theta, self.trials, self.rng)
        )
        return np.array(
            [
                x.loss(truth, self.sigma) - best._replace(mean=x.mean).loss(truth, self.sigma)
                for x in members
            ]
        )

    def _flattened(self, x: np.ndarray) -> Gaussian:
        fit = self.rule.fit(x, by_row=self.covariance == "diagonal")
        return flatten(fit, self.sigma, self.covariance, self.rule.problem.design)[0]

    def simulate(self, flattening: bool) -> tuple[np.ndarray, np.ndarray]:
        """For each block of trials, the errors' second moment and the mean flattened loss."""
        problem, size = self.rule.problem, -(-self.trials // _BLOCKS)
        truth, full = problem.design.future_mean(self.theta), self.covariance == "full"
        seconds, losses = np.zeros((_BLOCKS, *truth.shape * (1 + full))), np.zeros(_BLOCKS)
        for k, x in enumerate(problem.outcomes(self.theta, size * _BLOCKS, self.rng)):
            member = self._flattened(x) if flattening else Gaussian(self.rule.mean(x), self.sigma)
            error = member.mean - truth
            seconds[k // size] += np.outer(error, error) if full else error**2
            losses[k // size] += member.loss(truth, self.sigma)
        return seconds / size, losses / size

    def ideal_risk(self, second: np.ndarray) -> float:
        return ideal_member(second, self.sigma, self.covariance).widening(self.sigma)

    def simulated(self) -> dict[str, tuple[float, float, float]]:
        def risks(second: np.ndarray, flat: float) -> np.ndarray:
            total = np.trace(second) if second.ndim == 2 else second.sum()
            found = np.array([total / (2 * self.sigma**2), flat, self.ideal_risk(second)])
            return np.array([found, found - found[-1]])

        (risk, _), errors = _jackknife(risks, *self.simulate(flattening=True))
        return dict(
            zip(("plugin", "flattened", "ideal"), zip(risk, *errors, strict=True), strict=True)
        )


def _jackknife(statistic: Any, *blocks: np.ndarray) -> tuple[Any, Any]:
    """A function of means, freed of its leading bias, and its standard error."""
    means = [x.mean(axis=0) for x in blocks]
    left_out = np.array(
        [
            statistic(*(m + (m - x[k]) / (_BLOCKS - 1) for m, x in zip(means, blocks, strict=True)))
            for k in range(_BLOCKS)
        ]
    )
    estimate = _BLOCKS * statistic(*means) - (_BLOCKS - 1) * left_out.mean(axis=0)
    return estimate, np.sqrt(_BLOCKS - 1) * left_out.std(axis=0)
