"""Models with realistic posteriors, and PyMC's own route to their predictive."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import logsumexp

from tests.helpers import as_trace, posterior


@dataclass
class Problem:
    model: pm.Model
    draws: dict
    new: dict
    """Covariates at which to predict."""
    y: np.ndarray

    def __post_init__(self):
        self.posterior = posterior(self.model, chains=4, **self.draws)
        self.trace = as_trace(posterior=self.posterior)

    def _moved(self):
        model = self.model.copy()
        pm.set_data(self.new | {"y_data": self.y}, model=model)
        return model

    def pymc_logp(self):
        found = pm.compute_log_likelihood(
            self.trace, model=self._moved(), extend_inferencedata=False, progressbar=False
        )
        terms = found["y"].values
        return logsumexp(terms, axis=(0, 1)) - np.log(terms.shape[0] * terms.shape[1])

    def pymc_draws(self):
        found = pm.sample_posterior_predictive(
            self.trace, model=self._moved(), progressbar=False, return_inferencedata=False
        )
        return found["y"].reshape(-1, *self.y.shape)


LIKELIHOODS = {
    "linear": lambda m, s, **k: pm.Normal("y", m, s, **k),
    "logistic": lambda m, s, **k: pm.Bernoulli("y", logit_p=m, **k),
    "hierarchical Poisson": lambda m, s, **k: pm.Poisson("y", pt.exp(m), **k),
    "StudentT": lambda m, s, **k: pm.StudentT("y", 3 + s, mu=m, sigma=s, **k),
    "NegativeBinomial": lambda m, s, **k: pm.NegativeBinomial("y", mu=pt.exp(m), alpha=5 * s, **k),
    "Weibull": lambda m, s, **k: pm.Weibull("y", 1 + s, pt.exp(m), **k),
    "ZeroInflatedPoisson": lambda m, s, **k: pm.ZeroInflatedPoisson(
        "y", pt.tanh(s), pt.exp(m), **k
    ),
    "Censored": lambda m, s, **k: pm.Censored(
        "y", pm.Normal.dist(m, s), lower=None, upper=1.0, **k
    ),
    "OrderedLogistic": lambda m, s, **k: pm.OrderedLogistic(
        "y", m, s * np.linspace(-2, 2, 4), compute_p=False, **k
    ),
    "NormalMixture": lambda m, s, **k: pm.NormalMixture(
        "y", [0.25, 0.75], m[:, None] * np.array([1.0, -1.0]), s, **k
    ),
}


def regression(name, rows=20_000, draws=4000, covariates=10, groups=200):
    import pymc_predictive as pp

    rng = np.random.default_rng(0)
    grouped = "hierarchical" in name

    def covariates_of(n):
        found = {"X": rng.normal(size=(n, covariates))}
        return found | ({"g": rng.integers(groups, size=n)} if grouped else {})

    with pm.Model() as model:
        data = {key: pm.Data(key, value) for key, value in covariates_of(500).items()}
        mean = pm.Normal("a") + data["X"] @ pm.Normal("b", shape=covariates)
        if grouped:
            mean += pm.Normal("u", shape=groups)[data["g"]]
        scale = None if name in ("logistic", "hierarchical Poisson") else pm.HalfNormal("s")
        discrete = any(part in name for part in ("logistic", "Poisson", "Binomial", "Ordered"))
        observed = pm.Data("y_data", np.ones(500, int if discrete else float))
        LIKELIHOODS[name](mean, scale, observed=observed, shape=mean.shape)
    centre = {
        "a": 0.3,
        "b": rng.normal(0, 0.2, covariates),
        "u": rng.normal(0, 0.3, groups),
        "s": 1.0,
    }
    centre = {rv.name: np.asarray(centre[rv.name]) for rv in model.free_RVs}
    values = {key: x + rng.normal(0, 0.04, (draws, *x.shape)) for key, x in centre.items()}
    new = covariates_of(rows)
    return Problem(
        model, values, new, pp.truth(centre, model).at(new).draw(1, random_seed=0).values[0]
    )


def covariance(rank, dims=80, draws=2000, points=1000):
    """The spiked model of Okudo and Komaki's Table II at rank 1, and a factor model above that."""
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        if rank == 1:
            u = pm.Normal("u", shape=dims)
            mean, cov = np.zeros(dims), pt.eye(dims) + pm.HalfNormal("lam") * pt.outer(u, u)
        else:
            W = pm.Normal("W", shape=(dims, rank))
            mean, cov = (
                pm.Normal("m", shape=dims),
                W @ W.T + pt.diag(pm.HalfNormal("d", shape=dims)),
            )
        observed = pm.Data("y_data", np.zeros((320, dims)))
        pm.MvNormal("y", mean, cov, observed=observed, shape=observed.shape)
    centre = {
        "u": rng.normal(0, dims**-0.5, dims),
        "lam": np.array(2.0),
        "W": rng.normal(0, 0.3, (dims, rank)),
    }
    centre |= {"m": rng.normal(0, 0.2, dims), "d": np.ones(dims)}
    values = {
        rv.name: centre[rv.name] + rng.normal(0, 0.03, (draws, *centre[rv.name].shape))
        for rv in model.free_RVs
    }
    return Problem(model, values, {}, rng.normal(size=(points, dims)))
