"""Reproduce Figure 4 and Table II of Okudo and Komaki on the spiked covariance model.

"Bayes Extended Estimators for Curved Exponential Families" names no prior, so the numbers here
are those of this package's prior. Run ``python examples/okudo_komaki.py --help`` for the options.
"""

import argparse
import timeit
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm

import pymc_predictive as pp

# The dimension l, the sample size n, the draws kept, and the draws discarded before them.
SETTINGS = [(5, 20, 1000, 250), (80, 320, 2000, 500)]
SPIKES = [0.5, 1.0, 2.0, 5.0]
PREDICTIVES = {
    "paper's plugin": pp.models.spiked_plugin,
    "best plugin": partial(pp.models.spiked_plugin, point="best"),
    "extended plugin": pp.extended_plugin,
    "mixture": pp.mixture,
}


def study(size, n, draws, tune, trials, folder):
    return pp.risk(
        pp.models.spiked_covariance(np.zeros((n, size))),
        [{"spike": spike, "direction": np.eye(size)[0]} for spike in SPIKES],
        PREDICTIVES,
        trials=trials,
        sampler=pp.models.spiked_sampler(draws, tune),
        random_seed=size,
        checkpoint=folder and folder / f"spiked_{size}.jsonl",
    )


def risk_table(result):
    """Risks and paired gaps in thousandths of a nat, with their standard errors."""

    def cells(value, error, digits):
        pairs = zip(1000 * value.values, 1000 * error.values, strict=True)
        return [f"{x:.{digits}f} ({se:.{digits}f})" for x, se in pairs]

    columns = {}
    for name in PREDICTIVES:
        own = result.sel(predictive=name)
        columns[name] = cells(own["risk"], own["mcse"], 1)
    for name in ("paper's plugin", "best plugin", "mixture"):
        gap = result.sel(predictive=name, baseline="extended plugin")
        columns[f"{name} - extended"] = cells(gap["difference"], gap["difference_mcse"], 2)
    return pd.DataFrame(columns, result.indexes["spike"])


def draw_panels(result, top, bottom):
    """The paper's panel, and below it the paired gaps, which at l = 80 it is too coarse to show."""
    for name in PREDICTIVES:
        own = result.sel(predictive=name, baseline="mixture")
        style = {"marker": "o", "markersize": 4, "capsize": 2, "label": name}
        top.errorbar(SPIKES, own["risk"], 2 * own["mcse"], **style)
        bottom.errorbar(SPIKES, own["difference"], 2 * own["difference_mcse"], **style)
    top.set(ylabel="KL risk (nats)")
    bottom.set(xlabel="spike $\\lambda$", ylabel="risk minus the mixture's")
    bottom.set_yscale("symlog", linthresh=1e-4)


def cost_table(size, n, draws, tune):
    """The time to evaluate 1000 new outcomes, and the size of each predictive, at spike 1."""
    with pp.models.spiked_covariance(np.zeros((n, size))):
        truth = pp.truth({"spike": 1.0, "direction": np.eye(size)[0]})
        pm.set_data({"observed": truth.draw(n, random_seed=1).values})
        step = pp.models.SpikedGibbs()
        quiet = {"progressbar": False, "compute_convergence_checks": False}
        idata = pm.sample(draws, tune=tune, chains=1, step=step, random_seed=1, **quiet)
        predictives = {"mixture": pp.mixture(idata), "extended plugin": pp.extended_plugin(idata)}
    outcomes = truth.draw(1000, random_seed=2)
    columns = {}
    for name, predictive in predictives.items():
        seconds = min(timeit.repeat(partial(predictive.logp, outcomes), number=1, repeat=10))
        columns[name] = {"time (s)": f"{seconds:.2g}", "size (bytes)": f"{predictive.nbytes:,}"}
    return pd.DataFrame(columns)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000, help="data sets for each spike")
    parser.add_argument("--figure", type=Path, default=Path("okudo_komaki.png"))
    parser.add_argument("--checkpoints", type=Path, help="a folder in which to keep progress")
    options = parser.parse_args()

    figure, axes = plt.subplots(2, 2, figsize=(9, 6.5), sharex=True, layout="constrained")
    for setting, (top, bottom) in zip(SETTINGS, axes.T, strict=True):
        title = "l = {}, n = {}".format(*setting)
        result = study(*setting, options.trials, options.checkpoints)
        print(f"\nFigure 4, {title}: 1000 x risk (standard error), {options.trials} trials")
        print(risk_table(result).to_string(), flush=True)
        draw_panels(result, top, bottom)
        top.set_title(title)
    axes[0, 0].legend()
    figure.savefig(options.figure, dpi=110)
    print(f"\nTable II\n{cost_table(*SETTINGS[-1]).to_string()}")


if __name__ == "__main__":
    main()
