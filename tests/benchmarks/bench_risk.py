"""Trials per second of `risk`, against loops of ``set_data`` and ``pm.sample``."""

import os
import time
import warnings
from importlib.util import find_spec

import numpy as np
import pymc as pm

import pymc_predictive as pp
from tests.benchmarks.harness import ratio, table

TRUTH = {"mu": 1.0, "sigma": 2.0}
SIZE = 20
SAMPLING = {"draws": 200, "tune": 200, "chains": 1}
QUIET = {"progressbar": False, "compute_convergence_checks": False}
CONSTRUCTORS = {"plugin": pp.plugin, "extended_plugin": pp.extended_plugin, "mixture": pp.mixture}


def normal_model():
    with pm.Model() as model:
        mu, sigma = pm.Normal("mu", 0, 5), pm.HalfNormal("sigma", 5)
        pm.Normal("y", mu, sigma, observed=pm.Data("observed", np.zeros(SIZE)))
    return model


def loop(trials, options):
    """Trials per second after the first, with and without the scoring, and the losses."""
    rng, losses, fitting, scoring = np.random.default_rng(1), [], [], []
    with normal_model():
        truth, chosen = pp.truth(TRUTH), options()
        for _ in range(trials + 1):
            start = time.perf_counter()
            pm.set_data({"observed": rng.normal(TRUTH["mu"], TRUTH["sigma"], SIZE)})
            idata = pm.sample(**SAMPLING, **QUIET, **chosen, random_seed=int(rng.integers(2**30)))
            fitted = time.perf_counter()
            predictives = {name: build(idata) for name, build in CONSTRUCTORS.items()}
            losses.append(pp.kl(truth, predictives)["kl"].values)
            fitting.append(fitted - start)
            scoring.append(time.perf_counter() - fitted)
    fit, score = np.mean(fitting[1:]), np.mean(scoring[1:])
    return 1 / (fit + score), 1 / fit, np.array(losses)


def engine(trials, sampler, cores):
    """Trials per second beyond the start-up, the seconds of that, and the result."""

    def timed(count):
        start = time.perf_counter()
        options = {"sampler": sampler, "cores": cores, "random_seed": 1, "progressbar": False}
        result = pp.risk(normal_model(), TRUTH, trials=count, **SAMPLING, **options)
        return time.perf_counter() - start, result

    few = 2 * cores
    startup = min(timed(few)[0] for _ in range(2))
    whole, result = timed(trials + few)
    return trials / (whole - startup), startup, result


def rows(scale):
    nutpie = bool(find_spec("nutpie"))
    settings = {
        "one `pm.NUTS()` reused": (60, lambda: {"step": pm.NUTS(), "nuts_sampler": "pymc"}),
        '`nuts_sampler="pymc"`': (15, lambda: {"nuts_sampler": "pymc"}),
    }
    if nutpie:
        settings['`nuts_sampler="nutpie"`'] = (3, lambda: {"nuts_sampler": "nutpie"})
    loops = {name: loop(max(2, int(n * scale)), x) for name, (n, x) in settings.items()}
    fastest = max(rate for rate, _, _ in loops.values())
    for name, (rate, unscored, _) in loops.items():
        label = f"`set_data` + `pm.sample`, {name}"
        yield label, f"{rate:.3g} ({unscored:.3g} unscored)", ratio(rate / fastest), ""

    losses = max((x for _, _, x in loops.values()), key=len)
    for sampler, trials in [("pymc", 120), ("nutpie", 700)][: 1 + nutpie]:
        results = []
        for cores in sorted({1, os.cpu_count()}):
            rate, startup, result = engine(int(trials * cores * scale), sampler, cores)
            error = np.hypot(result["mcse"], losses.std(axis=0, ddof=1) / np.sqrt(len(losses)))
            assert (abs(result["risk"] - losses.mean(axis=0)) < 4 * error).all()
            results.append(result["loss"].values)
            label = f'`risk`, `sampler="{sampler}"`, `cores={cores}`'
            yield label, f"{rate:.3g}", ratio(rate / fastest), f"{startup:.2g} s"
        np.testing.assert_array_equal(results[0], results[-1][: len(results[0])])


def main(scale=1.0):
    title = f"Risk of three predictives: 2 parameters, {SIZE} observations, 200 + 200 draws"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*divergences")
        table(title, ["Method", "Trials per second", "Speed-up", "Start-up"], rows(scale))
