"""One record per family: some of its members, and the same laws as SciPy knows them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from pymc_predictive import families
from pymc_predictive.families.low_rank_normal import LowRankNormal


@dataclass(frozen=True)
class Record:
    family: type
    scipy: Callable
    """Takes one member's parameters to a frozen SciPy distribution."""
    values: dict
    """Three ordinary members along axis 0; a structural parameter has length one."""
    fixable: tuple = ()
    """The parameters that may be fixed alone."""
    edges: tuple = ()
    """Members on the rim of the parameter space."""

    @property
    def name(self):
        return self.family.__name__

    @property
    def draws(self):
        return {name: np.array(x, dtype=float) for name, x in self.values.items()}

    def member(self, index):
        return {name: x[index % len(x), ...] for name, x in self.draws.items()}

    @property
    def structural(self):
        return {name: self.member(0)[name] for name in self.family.structural}


def _categorical(p):
    return stats.rv_discrete(values=(np.arange(len(p)), p))


MEANS = [[0, 1, -1], [2, -1, 0.5], [1, 3, 0]]
SIMPLICES = [[0.2, 0.3, 0.5], [0.7, 0.1, 0.2], [0.25, 0.6, 0.15]]
COVARIANCES = [
    [[1, 0.5, 0.1], [0.5, 2, -0.4], [0.1, -0.4, 1.5]],
    [[2, 0, 0], [0, 1, 0], [0, 0, 0.5]],
    [[1, -0.3, 0.6], [-0.3, 1, 0], [0.6, 0, 3]],
]

# fmt: off
TARGETS = [
    Record(families.Normal, lambda mu, sigma: stats.norm(mu, sigma),
           {"mu": [0.5, 1, 3], "sigma": [1.2, 0.5, 2]}, ("mu", "sigma")),
    Record(families.LogNormal, lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
           {"mu": [0.2, 1, -1], "sigma": [0.6, 0.5, 0.3]}, ("mu", "sigma")),
    Record(families.HalfNormal, lambda sigma: stats.halfnorm(scale=sigma), {"sigma": [0.7, 2, 3]}),
    Record(families.Exponential, lambda lam: stats.expon(scale=1 / lam), {"lam": [0.5, 1.5, 4]}),
    Record(families.Gamma, lambda alpha, beta: stats.gamma(alpha, scale=1 / beta),
           {"alpha": [2, 25, 0.8], "beta": [1.5, 8, 0.5]}, ("alpha", "beta"),
           ({"alpha": 1, "beta": 2},)),
    Record(families.InverseGamma, lambda alpha, beta: stats.invgamma(alpha, scale=beta),
           {"alpha": [9, 5, 7], "beta": [3, 2, 0.5]}, ("alpha", "beta"),
           ({"alpha": 0.5, "beta": 2}, {"alpha": 1.5, "beta": 2})),
    Record(families.Beta, lambda alpha, beta: stats.beta(alpha, beta),
           {"alpha": [2, 5, 0.9], "beta": [3, 2, 8]}, ("alpha", "beta"),
           ({"alpha": 1, "beta": 1},)),
    Record(families.VonMises, lambda mu, kappa: stats.vonmises(kappa, mu),
           {"mu": [3, -3, 2], "kappa": [2, 10, 5]}, ("mu",), ({"mu": 1, "kappa": 0},)),
    Record(families.Wald, lambda mu, lam: stats.invgauss(mu / lam, scale=lam),
           {"mu": [1.2, 2, 0.5], "lam": [3, 1, 2]}, ("mu", "lam")),
    Record(families.Poisson, lambda mu: stats.poisson(mu), {"mu": [1.5, 2, 6]}, (), ({"mu": 0},)),
    Record(families.Bernoulli, lambda p: stats.bernoulli(p), {"p": [0.1, 0.5, 0.8]}, (),
           ({"p": 0}, {"p": 1})),
    Record(families.Binomial, lambda n, p: stats.binom(int(n), p),
           {"n": [10], "p": [0.1, 0.5, 0.8]}, ("n",),
           ({"n": 3, "p": 0}, {"n": 3, "p": 1}, {"n": 0, "p": 0.3})),
    Record(families.Geometric, lambda p: stats.geom(p), {"p": [0.3, 0.5, 0.8]}, (), ({"p": 1},)),
    Record(families.NegativeBinomial, lambda mu, alpha: stats.nbinom(alpha, alpha / (mu + alpha)),
           {"mu": [1.5, 2, 6], "alpha": [3]}, ("alpha",), ({"mu": 0, "alpha": 2},)),
    Record(families.Categorical, _categorical, {"p": SIMPLICES}, (), ({"p": [0, 1, 0]},)),
    Record(families.Multinomial, lambda n, p: stats.multinomial(int(n), p),
           {"n": [6], "p": SIMPLICES}, ("n",), ({"n": 6, "p": [0, 0.5, 0.5]},)),
    Record(families.Dirichlet, lambda a: stats.dirichlet(a),
           {"a": [[1, 2, 3], [4, 1, 0.8], [10, 10, 20]]}),
    Record(families.MvNormal, lambda mu, cov: stats.multivariate_normal(mu, cov),
           {"mu": MEANS, "cov": COVARIANCES}, ("mu", "cov")),
    Record(families.IsotropicNormal, lambda mu, sigma: stats.multivariate_normal(mu, sigma**2),
           {"mu": MEANS, "sigma": [1.2, 0.5, 2]}, ("mu", "sigma")),
]
LOW_RANK = Record(
    LowRankNormal,
    lambda mu, diag, factor: stats.multivariate_normal(mu, np.diag(diag) + factor @ factor.T),
    {"mu": MEANS, "diag": SIMPLICES, "factor": np.array(COVARIANCES)[..., :2]},
)
# fmt: on

RECORDS = [*TARGETS, LOW_RANK]
SCALARS = [record for record in RECORDS if record.family.event_ndim == 0]
BY_NAME = {record.name: record for record in RECORDS}
