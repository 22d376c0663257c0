"""Densities, quantiles and draws beside PyMC, JAX and SciPy. Our times include ``at``."""

import os
import subprocess
import sys
import tempfile

import numpy as np
from scipy import optimize, stats

import pymc_predictive as pp
from tests.benchmarks.harness import duration, ratio, seconds, table
from tests.benchmarks.peers import jax_logp
from tests.benchmarks.problems import LIKELIHOODS, covariance, regression

GLMS = ("linear", "logistic", "hierarchical Poisson")


def compared(work, ours, peer, theirs):
    return work, duration(ours), peer, duration(theirs), ratio(theirs / ours)


def agree(a, b):
    np.testing.assert_allclose(a, b, rtol=0, atol=1e-9)


def logp(problem, build=pp.mixture):
    predictive = build(problem.trace, problem.model)
    return seconds(lambda: predictive.at(problem.new).logp(problem.y))


def densities():
    problems = [(name, lambda name=name: regression(name)) for name in LIKELIHOODS]
    problems[3:3] = [("spiked", lambda: covariance(1)), ("factor model", lambda: covariance(3))]
    for name, make in problems:
        problem = make()
        (ours, found), (pymc, expected) = logp(problem), seconds(problem.pymc_logp, budget=0)
        agree(found, expected)
        yield compared(f"Mixture `logp`, {name}", ours, "PyMC", pymc)
        if name in (*GLMS, "spiked"):
            theirs, expected = jax_logp(name, problem)
            agree(found, expected)
            yield compared("", ours, "JAX", theirs)
        if name == "linear":
            ours, found = logp(problem, pp.extended_plugin)
            means = problem.draws["a"][:, None] + problem.draws["b"] @ problem.new["X"].T
            sd = np.sqrt(means.var(0) + np.mean(problem.draws["s"] ** 2))
            agree(found, stats.norm.logpdf(problem.y, means.mean(0), sd))
            yield compared("Extended plugin `logp`, linear", ours, "PyMC", pymc)
        if name == "spiked":
            ext = pp.extended_plugin(problem.trace, problem.model)
            frozen = stats.multivariate_normal(ext.params["mu"], ext.params["cov"])
            ours, found = seconds(lambda ext=ext, y=problem.y: ext.logp(y))
            theirs, expected = seconds(lambda frozen=frozen, y=problem.y: frozen.logpdf(y))
            agree(found, expected)
            yield compared("Extended plugin `logp`, spiked", ours, "frozen SciPy", theirs)


def quantiles_and_draws():
    one = regression("linear", rows=1)
    mix, (a, b, s) = pp.mixture(one.trace, one.model), map(one.draws.get, "abs")

    def brentq():
        mu = a + b @ one.new["X"][0]
        bracket = mu.min() - 10 * s.max(), mu.max() + 10 * s.max()
        return optimize.brentq(
            lambda y: stats.norm.cdf(y, mu, s).mean() - 0.95, *bracket, xtol=1e-10
        )

    (ours, found), (theirs, expected) = (
        seconds(lambda: mix.at(one.new).quantile(0.95)),
        seconds(brentq),
    )
    agree(found, expected)
    yield compared("One-row quantile", ours, "`brentq`", theirs)

    small = regression("linear", rows=1, draws=1000)
    few = pp.mixture(small.trace, small.model)
    ours = seconds(lambda: few.at(small.new).draw(1000))[0]
    yield compared("`draw`, 1000 at one row", ours, "PyMC", seconds(small.pymc_draws)[0])

    for name in ("linear", "hierarchical Poisson"):
        problem = regression(name)
        yield from many_rows(name, problem, pp.mixture(problem.trace, problem.model))


def many_rows(name, problem, mix):
    ours, found = seconds(lambda: mix.at(problem.new).interval(0.9), budget=0)
    theirs, noisy = seconds(
        lambda: np.quantile(problem.pymc_draws(), [0.05, 0.95], axis=0), budget=0
    )
    assert abs(found - noisy).mean() < 0.1
    yield compared(f"`interval` at 20,000 rows, {name}", ours, "PyMC draws", theirs)
    ours, found = seconds(lambda: mix.at(problem.new).draw(4000), budget=0)
    theirs, expected = seconds(problem.pymc_draws, budget=0)
    assert abs(found.mean("draw") - expected.mean(0)).mean() < 0.05
    yield compared(f"`draw`, 4000 at 20,000 rows, {name}", ours, "PyMC", theirs)


FIRST_ANSWER = """
import sys, time
import pymc as pm
from tests.benchmarks.problems import Problem, np
rng = np.random.default_rng(0)
with pm.Model() as model:
    X, y = pm.Data("X", rng.normal(size=(100, 3))), pm.Data("y_data", rng.normal(size=100))
    pm.Normal("y", X @ pm.Normal("b", shape=3), pm.HalfNormal("s"), observed=y)
draws = {"b": rng.normal(size=(4000, 3)), "s": rng.gamma(9, 0.1, 4000)}
problem = Problem(model, draws, {"X": rng.normal(size=(50, 3))}, rng.normal(size=50))
start = time.perf_counter()
if sys.argv[1] == "ours":
    import pymc_predictive as pp
    found = pp.mixture(problem.trace, model).at(problem.new).logp(problem.y)
else:
    found = problem.pymc_logp()
print(time.perf_counter() - start, float(found.sum()))
"""


def first_answers():
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
        for caches in ("cold", "warm"):
            (ours, found), (theirs, expected) = (
                map(
                    float,
                    subprocess.check_output(
                        [sys.executable, "-c", FIRST_ANSWER, side], env=env
                    ).split(),
                )
                for side in ("ours", "pymc")
            )
            assert abs(found - expected) < 1e-5
            yield compared(
                f"First answer in a fresh process, {caches} caches", ours, "PyMC", theirs
            )


def main():
    sections = (densities(), quantiles_and_draws(), first_answers())
    rows = (row for section in sections for row in section)
    table("Evaluation", ["Work", "Ours", "Peer", "Peer's time", "Ratio"], rows)
