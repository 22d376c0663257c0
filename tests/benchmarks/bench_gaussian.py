"""The flattened predictives at a million dimensions, against their bare NumPy formulas."""

from functools import partial

import numpy as np

import pymc_predictive as pp
from tests.benchmarks.harness import duration, ratio, seconds, table

N, PAST, FUTURE = 10**6, 1.0, 0.5


def bare(x, covariance):
    """The mean and variance of the flattened James-Stein predictive, with no checks."""
    w = x @ x / PAST**2
    factor = (N - 2) / w
    if covariance == "isotropic":
        error = PAST**2 * (N - (N - 2) * factor) / N
    else:
        error = (factor**2 + 4 * factor / w) * x * x + (1 - 2 * factor) * PAST**2
    return (1 - factor) * x, FUTURE**2 + np.maximum(error, 0)


def bare_logp(y, mean, var):
    return -0.5 * np.sum((y - mean) ** 2 / var + np.log(2 * np.pi * var))


def bare_kl(theta, mean, var):
    return 0.5 * np.sum((FUTURE**2 + (mean - theta) ** 2) / var - 1 + np.log(var / FUTURE**2))


def bare_draw(mean, var):
    return mean + np.sqrt(var) * np.random.default_rng(0).standard_normal(N)


def rows(covariance, theta, x, y, truth):
    build = partial(
        pp.gaussian.flattened, x, sigma_past=PAST, sigma_future=FUTURE, covariance=covariance
    )
    found, moments = build(), bare(x, covariance)
    jobs = {
        "build": (build, lambda: bare(x, covariance), None),
        "build, logp": (lambda: build().logp(y), lambda: bare_logp(y, *bare(x, covariance)), 1e-10),
        "logp": (lambda: found.logp(y), lambda: bare_logp(y, *moments), 1e-10),
        "kl": (lambda: pp.kl(truth, found)["kl"], lambda: bare_kl(theta, *moments), 1e-10),
        "draw": (lambda: found.draw(1, random_seed=0), lambda: bare_draw(*moments), None),
    }
    np.testing.assert_allclose(np.std((found.draw(1)[0] - moments[0]) / moments[1] ** 0.5), 1, 0.01)
    for name, (ours, theirs, tolerance) in jobs.items():
        (time, answer), (bare_time, bare_answer) = seconds(ours), seconds(theirs)
        if tolerance:
            np.testing.assert_allclose(answer, bare_answer, rtol=tolerance)
        yield covariance, name, duration(time), duration(bare_time), ratio(time / bare_time)


def main():
    rng = np.random.default_rng(0)
    theta = rng.normal(size=N)
    x, y = rng.normal(theta, PAST), rng.normal(theta, FUTURE)
    model = pp.models.gaussian_sequence(x, sigma=FUTURE)
    truth = pp.truth({"theta": theta}, model, event_dims="coordinate")
    table(
        f"Flattened predictives in {N:,} dimensions",
        ["Covariance", "Task", "pymc_predictive", "Bare NumPy", "Time over NumPy's"],
        (row for kind in ("isotropic", "diagonal") for row in rows(kind, theta, x, y, truth)),
    )
