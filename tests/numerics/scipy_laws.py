"""Finite mixtures of SciPy distributions and point masses, as scalar laws."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp


class Mixture:
    """The same mixture in every row; a number among the parts is an atom."""

    def __init__(self, *parts, weights=None, tails="exact", bounds=None, sampler=True, known=True):
        weights = np.full(len(parts), 1 / len(parts)) if weights is None else weights
        pairs = list(zip(weights, parts, strict=True))
        self.points = [(w, part) for w, part in pairs if np.isscalar(part)]
        self.parts = [(w, part) for w, part in pairs if not np.isscalar(part)]
        self.discrete = isinstance(self.parts[0][1].dist, stats.rv_discrete)
        self.tails, self.known, self.evaluations = tails, known, 0
        ends = [part.support() for _, part in self.parts] + [(x, x) for _, x in self.points]
        self.support = float(np.min(ends)), float(np.max(ends))
        self.stated_bounds = bounds or self.support
        rng = np.random.default_rng(0)
        draws = [part.rvs(int(200 * w), random_state=rng) for w, part in self.parts]
        self.draws = np.concatenate(draws + [np.full(int(200 * w), x) for w, x in self.points])
        if not sampler:
            self.draws = np.array([self.parts[0][1].median()])
        with np.errstate(divide="ignore"):
            members = [(w, *part.stats()) for w, part in self.parts]
        w, mean, var = np.array(members + [(w, x, 0) for w, x in self.points]).T
        with np.errstate(invalid="ignore"):
            self.mean = w @ mean
            self.var = w @ (var + (mean - self.mean) ** 2)

    def _average(self, method, y):
        assert not self.discrete or (np.floor(y) == y).all()
        logs = [np.log(w) + getattr(part, method)(y) for w, part in self.parts]
        return np.logaddexp.reduce(logs)

    def logp(self, rows, y):
        assert y.ndim == 2 and len(y) == len(rows)
        self.evaluations += y.size
        logp = self._average("logpmf" if self.discrete else "logpdf", y)
        for w, x in self.points:
            logp = np.where(y == x, np.log(w), logp)
        return logp

    def true_tail(self, y, upper):
        with np.errstate(all="ignore"):
            result = self._average("logsf" if upper else "logcdf", y)
            for w, x in self.points:
                result = np.where((x > y) == upper, np.logaddexp(result, np.log(w)), result)
        return result

    def log_tail(self, rows, y, upper):
        assert self.tails != "none"
        self.evaluations += y.size
        if self.tails == "exact":
            return self.true_tail(y, upper)
        return np.log(1 - np.exp(self.true_tail(y, not upper)))

    def bounds(self, rows):
        return tuple(np.full(len(rows), float(bound)) for bound in self.stated_bounds)

    def atoms(self, rows):
        return np.tile([np.nan, *(x for _, x in self.points)], (len(rows), 1))

    def breaks(self, rows):
        return np.empty((len(rows), 0))

    def moments(self, rows):
        return (np.full(len(rows), self.mean), np.full(len(rows), self.var)) if self.known else None

    def landmarks(self, rows):
        return np.tile(self.draws.astype(float), (len(rows), 1))


class Posterior:
    """A location-scale family averaged over draws, with parameters of shape (rows, draws)."""

    discrete = False

    def __init__(self, family, loc, scale, tails="exact"):
        self.family, self.tails, self.evaluations = family, tails, 0
        self.loc, self.scale = np.broadcast_arrays(loc, scale)

    def _average(self, method, rows, y):
        self.evaluations += y.size
        logs = method(y[..., None], self.loc[rows, None], self.scale[rows, None])
        return logsumexp(logs, axis=2) - np.log(self.loc.shape[1])

    def logp(self, rows, y):
        return self._average(self.family.logpdf, rows, y)

    def log_tail(self, rows, y, upper):
        return self._average(self.family.logsf if upper else self.family.logcdf, rows, y)

    def bounds(self, rows):
        return np.full(len(rows), -np.inf), np.full(len(rows), np.inf)

    def atoms(self, rows):
        return np.empty((len(rows), 0))

    breaks = atoms

    def moments(self, rows):
        mean, var = self.family.stats(self.loc[rows], self.scale[rows])
        return mean.mean(axis=1), var.mean(axis=1) + mean.var(axis=1)

    def landmarks(self, rows):
        picks = np.arange(200) % self.loc.shape[1]
        noise = self.family.rvs(size=200, random_state=0)
        return self.loc[rows][:, picks] + self.scale[rows][:, picks] * noise


def case(*parts, **options):
    return lambda **more: Mixture(*parts, **options | more)


EVERYWHERE = (-np.inf, np.inf)
CASES = {
    "normal": case(stats.norm(1, 2)),
    "near normal": case(stats.norm(0, 1), stats.norm(0.2, 1.1)),
    "far from zero": case(stats.norm(1e8, 0.5)),
    "tiny scale": case(stats.norm(0, 1e-8)),
    "huge scale": case(stats.logistic(0, 1e8)),
    "lognormal": case(stats.lognorm(1)),
    "wide lognormal": case(stats.lognorm(4)),
    "gamma": case(stats.gamma(3)),
    "exponential": case(stats.expon()),
    "gamma 0.1": case(stats.gamma(0.1)),
    "gamma 0.01": case(stats.gamma(0.01)),
    "bounded above": case(stats.weibull_max(2)),
    "beta": case(stats.beta(2, 5)),
    "beta with poles": case(stats.beta(0.3, 0.3)),
    "laplace": case(stats.laplace(0.3)),
    "cauchy": case(stats.cauchy()),
    "student 2.5": case(stats.t(2.5)),
    "separated modes": case(stats.norm(-50, 0.01), stats.norm(3, 1), stats.norm(1e4, 0.1)),
    "rare mode": case(stats.norm(), stats.norm(300, 1), weights=[0.9996, 0.0004]),
    "gap": case(stats.uniform(0, 1), stats.uniform(2, 3)),
    "loose bounds": case(stats.uniform(1, 2), bounds=EVERYWHERE),
    "hurdle": case(0.0, stats.gamma(0.7), weights=[0.3, 0.7]),
    "censored": case(-1.0, stats.truncnorm(-1, 2), 2.0, weights=[0.16, 0.82, 0.02]),
    "inner atom": case(stats.norm(), 0.5),
    "no sampler": case(stats.norm(5, 1e-4), sampler=False, known=False),
    "no sampler, two modes": case(stats.norm(), stats.norm(40, 2), sampler=False, known=False),
    "bernoulli": case(stats.bernoulli(0.3)),
    "binomial": case(stats.binom(1000, 0.99)),
    "rare counts": case(stats.poisson(1e-3)),
    "poisson": case(stats.poisson(5)),
    "poisson 1e3": case(stats.poisson(1e3)),
    "zero inflated": case(stats.randint(0, 1), stats.nbinom(1e3, 1e-3), weights=[0.2, 0.8]),
    "negative binomial": case(stats.nbinom(0.2, 1e-4)),
    "signed counts": case(stats.nbinom(5, 0.1, -60), bounds=EVERYWHERE, sampler=False, known=False),
    "loose counts": case(stats.randint(3, 300), bounds=(0, np.inf)),
}
MODES = ["exact", "rough", "none"]
ROW = np.array([0])


def posterior(family=stats.norm, rows=1, draws=100, tails="exact"):
    """Rows of very different location and scale, each a tight mixture."""
    rng = np.random.default_rng(1)
    unit = 10.0 ** np.linspace(0, 4, rows)[:, None]
    loc = unit * (rng.normal(0, 3, (rows, 1)) + rng.normal(0, 0.1, (rows, draws)))
    return Posterior(family, loc, unit * rng.lognormal(0, 0.05, (rows, draws)), tails)
