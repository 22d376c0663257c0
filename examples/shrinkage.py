"""KL risk against signal strength, for four predictives centred at the same shrinkage estimate.

Run ``python examples/shrinkage.py [figure.png]``. Every risk is computed by quadrature.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import pymc_predictive as pp

DIMENSION = 100
NOISE = {"sigma_past": 1.0, "sigma_future": 0.5}
LINES = {
    "plugin": {"label": "Plugin", "color": "#D55E00"},
    "flattened": {"label": "Flattened", "color": "#0072B2", "linewidth": 3},
    "ideal": {"label": "Ideal (knows the risk)", "color": "black", "linestyle": ":"},
    "bayes": {"label": "Exact Bayes", "color": "#56C9A0", "linestyle": "--"},
}


def risks(signals):
    """The risks at the harmonic prior's posterior mean, for each value of |theta|^2 / n."""
    found = [
        pp.gaussian.shrinkage_risk(np.full(DIMENSION, signal**0.5), estimator="harmonic", **NOISE)
        for signal in signals
    ]
    return xr.concat(found, "signal").assign_coords(signal=signals)


def plot(found):
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    for name, style in LINES.items():
        one = found.sel(predictive=name)
        left.plot(one["signal"], one["risk"], **style)
        if name != "plugin":
            right.plot(one["signal"], one["gap"], **style)
    left.set(title=f"Risk in {DIMENSION} dimensions", ylabel="KL risk (nats)", ylim=(0, None))
    right.set(title="Close-up: the gap to the ideal", ylabel="Risk minus ideal risk (nats)")
    for axes in (left, right):
        axes.set_xlabel(r"Signal strength $|\theta|^2 / (n \sigma_p^2)$")
        axes.spines[["top", "right"]].set_visible(False)
    left.legend(frameon=False)
    return figure


def main(path="shrinkage.png"):
    found = risks(np.linspace(0, 2, 41) ** 2)
    print(found["risk"].isel(signal=[0, 10, 20, 40]).to_pandas().round(2))
    plot(found).savefig(path, dpi=130)


if __name__ == "__main__":
    main(*sys.argv[1:])
