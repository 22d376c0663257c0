"""The extended plugin without sampling against the one from pm.sample, and the cost of geometry."""

import time

import numpy as np
import pymc as pm
from scipy import special

import pymc_predictive as pp
from tests.benchmarks.harness import duration, ratio, seconds, table
from tests.information.cases import spiked


def logistic(rng, rows):
    x = rng.normal(size=(rows, 5))
    with pm.Model() as model:
        logits = pm.Data("x", x) @ pm.Normal("b", 0, 2.5, shape=5)
        pm.Bernoulli("y", logit_p=logits, observed=rng.random(rows) < special.expit(x.mean(axis=1)))
    return model


def decay(rng, rows):
    hours = rng.uniform(0, 4, rows)
    with pm.Model() as model:
        rate = pm.HalfNormal("rate", 2)
        mean = pm.HalfNormal("level", 30) * pm.math.exp(-rate * pm.Data("hours", hours))
        pm.Normal(
            "y", mean, pm.HalfNormal("noise", 5), observed=rng.normal(10 * np.exp(-hours / 2))
        )
    return model


def against_sampling(build, rows):
    model = build(np.random.default_rng(0), rows)
    quick_time, quick = seconds(lambda: pp.asymptotic_plugin(model))
    start = time.perf_counter()
    trace = pm.sample(model=model, chains=4, cores=1, random_seed=0, progressbar=False)
    sampled = pp.extended_plugin(trace, model)
    sampled.mean()
    sampling_time = time.perf_counter() - start

    draws = trace["posterior"]
    halves = [pp.extended_plugin(draws.isel(chain=c), model) for c in ([0, 1], [2, 3])]
    # Two halves are twice as far apart as their average is from the limit, and KL is quadratic.
    noise = float(pp.kl(*halves)["kl"].mean()) / 4
    others = {"quick": quick, "mle": pp.plugin(trace, model, point="mle")}
    ours, plain = pp.kl(sampled, others)["kl"].values.mean(axis=-1)
    assert ours < plain, "the expansion should be closer than the MLE plugin"
    times = duration(quick_time), duration(sampling_time), ratio(sampling_time / quick_time)
    return f"{build.__name__}, {rows} rows", *times, f"{ours:.1e}", f"{noise:.1e}", f"{plain:.1e}"


def spiked_geometry(size):
    model, point = spiked(size), {"strength": 2.0, "z": np.linspace(0, 1, size - 1)}
    family = pp.families.MvNormal(mu=0)
    cost, found = seconds(lambda: pp.geometry(point, model, family=family))
    exact = (size - 1) * 1.5**2 / 4 + np.array([0, (2 * size + 1) / 4])
    error = np.abs([found["gain_extended"], found["gain_mixture"]] / exact - 1).max()
    assert error < 1e-9
    return size, found.sizes["statistic"], duration(cost), f"{error:.0e}"


def main():
    table(
        "Extended plugin without sampling (KL per row, from the one on 4000 draws)",
        ["Model", "asymptotic_plugin", "pm.sample, with compilation", "Speed-up", "KL",
         "Monte Carlo error of the draws", "KL of the MLE plugin"],
        (against_sampling(build, rows) for build in (logistic, decay) for rows in (100, 1000)),
    )  # fmt: skip
    table(
        "geometry of the spiked covariance model",
        ["Dimensions", "Statistics", "Time", "Relative error of the gains"],
        map(spiked_geometry, (5, 20)),
    )
