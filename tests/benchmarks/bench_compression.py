"""Compression against thinning and kernel thinning, at rows that none of them saw."""

import time
from functools import cache, cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from goodpoints import kt
from scipy.spatial.distance import cdist
from scipy.special import expit

import pymc_predictive as pp
from pymc_predictive.numerics.autocorrelation import variance_of_mean
from pymc_predictive.predictive.compression.probes import in_bulk
from pymc_predictive.predictive.core import state_of
from tests.benchmarks.harness import duration, ratio, seconds, table
from tests.benchmarks.problems import Problem

REGRESSIONS = ("linear", "logistic", "hierarchical Poisson", "StudentT")
MODELS = (*REGRESSIONS, "Gaussian mixture", "spiked covariance")
SIZES = (16, 64, 256)
JUDGED_ROWS = 2000
DRAWS, TRAINING_ROWS, NEW_ROWS, COVARIATES, GROUPS = 4000, 1000, 20_000, 10, 50


def regression(name, rng):
    slopes, effects = rng.normal(0, 0.2, COVARIATES), rng.normal(0, 0.3, GROUPS)
    grouped = name == "hierarchical Poisson"

    def simulate(rows):
        data = {"X": rng.normal(size=(rows, COVARIATES))}
        mean = 0.5 + data["X"] @ slopes
        if grouped:
            data["g"] = rng.integers(GROUPS, size=rows)
            return data, rng.poisson(np.exp(mean + effects[data["g"]]))
        if name == "logistic":
            return data, rng.binomial(1, expit(mean))
        return data, mean + (rng.normal(size=rows) if name == "linear" else rng.standard_t(4, rows))

    data, y = simulate(TRAINING_ROWS)
    with pm.Model(coords={"group": range(GROUPS)}) as model:
        mean = pm.Normal("a") + pm.Data("X", data["X"]) @ pm.Normal("b", shape=COVARIATES)
        given = {"observed": pm.Data("y_data", y), "shape": mean.shape}
        if grouped:
            effect = pm.HalfNormal("tau") * pm.Normal("z", dims="group")
            pm.Poisson("y", pt.exp(mean + effect[pm.Data("g", data["g"])]), **given)
        elif name == "logistic":
            pm.Bernoulli("y", logit_p=mean, **given)
        elif name == "linear":
            pm.Normal("y", mean, pm.HalfNormal("s"), **given)
        else:
            pm.StudentT("y", pm.Gamma("nu", 2, 0.1), mu=mean, sigma=pm.HalfNormal("s"), **given)
    return model, *simulate(NEW_ROWS)


def gaussian_mixture(rng):
    y = rng.normal(rng.choice([-3.0, 0.0, 4.0], 300), 1)
    with pm.Model() as model:
        centres = pm.Normal("centres", [-3, 0, 3], 2)
        shares = pm.Dirichlet("shares", np.full(3, 2.0))
        pm.NormalMixture("y", shares, centres, pm.LogNormal("s", 0, 0.5, shape=3), observed=y)
    return model, {}, None


def spiked_covariance(rng, dims=20):
    y = rng.normal(size=(80, dims)) + rng.normal(size=(80, 1)) * rng.normal(0, 0.5, dims)
    with pm.Model() as model:
        u = pm.Normal("u", shape=dims)
        pm.MvNormal("y", np.zeros(dims), pt.eye(dims) + pt.outer(u, u), observed=y)
    return model, {}, None


@cache
def fitted(name):
    rng = np.random.default_rng(0)
    others = {"Gaussian mixture": gaussian_mixture, "spiked covariance": spiked_covariance}
    model, new, y = regression(name, rng) if name in REGRESSIONS else others[name](rng)
    trace = pm.sample(
        DRAWS // 4, tune=400, chains=4, nuts_sampler="nutpie", model=model, random_seed=0,
        progressbar=False, compute_convergence_checks=False,
    )  # fmt: skip
    arrays = {rv.name: trace.posterior[rv.name].values for rv in model.free_RVs}
    return Problem(model, {k: x.reshape(DRAWS, *x.shape[2:]) for k, x in arrays.items()}, new, y)


class Judge:
    """A model's mixture, and outcomes from it at new rows, on which subsets are compared."""

    def __init__(self, name):
        self.problem = fitted(name)
        self.mixture = pp.mixture(self.problem.posterior, self.problem.model)
        self.rows = {key: x[:JUDGED_ROWS] for key, x in self.problem.new.items()}
        self.placed = self.mixture.at(self.rows)
        self.y = self.placed.draw(20 if self.rows else 20 * JUDGED_ROWS, random_seed=1)
        self.logp = self.placed.logp(self.y)

    def kl(self, predictive):
        """The mean of q/p - 1 - log(q/p), with its standard error."""
        gap = (predictive.at(self.rows).logp(self.y) - self.logp).values.reshape(len(self.y), -1)
        terms = (np.expm1(gap) - gap).mean(axis=0 if self.rows else 1)
        return terms.mean(), terms.std() / np.sqrt(len(terms))

    def on(self, chosen):
        weights = np.bincount(chosen, minlength=DRAWS).reshape(4, -1)
        return pp.mixture(self.problem.posterior, self.problem.model, weights=weights)

    @cached_property
    def tails(self):
        """For each tail: the 1e-4 points, the probabilities, and the relative error allowed."""
        ensemble, found = state_of(self.placed).ensemble, {}
        draws, points = ensemble.draws, self.placed.quantile([1e-4, 1 - 1e-4]).values
        for name, y in zip(("logcdf", "logccdf"), points, strict=True):
            terms = np.exp(ensemble.log_by_draw(name, y.reshape(-1, 1))[:, 0])
            variance = variance_of_mean(terms, draws.weights, draws.chain, draws.position)
            mean = np.maximum(terms.mean(axis=1), 1e-300)
            found[name] = y, mean, np.maximum(np.sqrt(variance) / mean, 0.03)
        return found

    def tail_errors(self, predictive):
        """Each tail's error at the new rows, as a multiple of what is allowed."""
        placed, errors = predictive.at(self.rows), []
        for name, (y, mean, allowed) in self.tails.items():
            found = np.maximum(np.exp(getattr(placed, name)(y).values), 1e-300)
            errors.append(np.abs(found / mean - 1) / allowed)
        return np.concatenate(errors)


def kernels(judge):
    """Gaussian kernels on the standardised draws, and one built from their predictive densities."""
    points = np.hstack([x.reshape(DRAWS, -1) for x in judge.problem.draws.values()])
    points = (points - points.mean(axis=0)) / points.std(axis=0)
    squares = cdist(points, points, "sqeuclidean")
    for width in (0.5, 2, 8):
        yield f"Gaussian, {width} x median", np.exp(-squares / (width * np.median(squares[::20])))
    probes = in_bulk(state_of(judge.mixture).source, None, "y", 2048, np.random.default_rng(0))
    deviations = probes.scan(np.arange(DRAWS))[0] * np.sqrt(probes.importance)[:, None]
    yield "density ratios", deviations.T @ deviations / len(deviations)


def kernel_thinned(gram, size):
    # Halving needs a power of two, so a few draws enter twice; the target is still the whole trace.
    padded = np.arange(4096) % DRAWS

    def kernel(one, others):
        return gram[one[:, 0].astype(int), others[:, 0].astype(int)]

    halvings, target = int(np.log2(4096 // size)), gram.mean(axis=1)[padded]
    return padded[kt.thin(padded[:, None], halvings, kernel, kernel, seed=0, meanK=target)]


def shown(estimate):
    return "{:.1e} ± {:.0e}".format(*estimate)


def against_thinning(name, judge):
    # The kernel is tuned at 64 draws on the very outcomes that judge it, which favours it.
    tried = (
        (judge.kl(judge.on(kernel_thinned(gram, 64))), label, gram)
        for label, gram in kernels(judge)
    )
    at_64, label, gram = min(tried, key=lambda entry: entry[0])
    for size in SIZES:
        ours = judge.kl(pp.compress(judge.mixture, size=size, random_seed=0))
        starts = np.linspace(0, DRAWS // size, 5, endpoint=False, dtype=int)
        thinned = [judge.kl(judge.on(k + np.arange(size) * DRAWS // size))[0] for k in starts]
        thinned = np.mean(thinned), np.std(thinned, ddof=1) / np.sqrt(len(starts))
        kernel = at_64 if size == 64 else judge.kl(judge.on(kernel_thinned(gram, size)))
        gains = (ratio(other[0] / ours[0]) for other in (thinned, kernel))
        yield name, size, *map(shown, (ours, thinned, kernel)), *gains, label


@cache
def compressed(judge):
    """By default, and at the same KL without the check on tails; each with the time it took."""
    found, options = {}, {}
    for label in ("default", "tol alone"):
        start = time.perf_counter()
        small = pp.compress(judge.mixture, random_seed=0, **options)
        found[label] = small, time.perf_counter() - start
        options = {"tol": small.attrs["tol"]}
    return found


def accuracy(name, judge):
    for label, (small, took) in compressed(judge).items():
        tails = "none", "none"
        if name != "spiked covariance":
            errors = judge.tail_errors(small)
            tails = f"{(errors <= 1).mean():.2%}", f"{errors.max():.2f}"
        smaller = ratio(judge.mixture.nbytes / small.nbytes)
        kl = shown(judge.kl(small)), f"{small.attrs['tol']:.1e}"
        yield name, label, small.weights.size, smaller, *kl, *tails, duration(took)


def speed(name, judge):
    problem = judge.problem
    theirs, expected = seconds(problem.pymc_logp)
    for label, (small, _) in compressed(judge).items():
        ours, found = seconds(lambda small=small: small.at(problem.new).logp(problem.y))
        assert np.mean((found.values - expected) ** 2) / 2 < 3 * small.attrs["tol"]
        yield name, label, duration(theirs), duration(ours), ratio(theirs / ours)


def main():
    judges = {name: Judge(name) for name in MODELS}

    def rows(measure, names=MODELS):
        return (row for name in names for row in measure(name, judges[name]))

    header = (
        "model, draws, compress, thinning, kernel thinning, gain on thinning, on kernel, kernel"
    )
    table("KL at unseen rows", header.split(", "), rows(against_thinning))
    header = "model, setting, draws, smaller, KL at unseen rows, tol, tails held, worst tail, time"
    table("At the trace's Monte Carlo error", header.split(", "), rows(accuracy))
    header = "model, setting, PyMC, compressed, speed-up"
    table(f"logp at {NEW_ROWS:,} new rows", header.split(", "), rows(speed, REGRESSIONS[:3]))
