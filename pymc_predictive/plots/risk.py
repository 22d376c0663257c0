"""Simulated risk, with its error."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from pymc_predictive.errors import PredictiveError
from pymc_predictive.plots.canvas import axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABEL = "KL risk in nats (± 2 standard errors)"


def plot_risk(risk: xr.Dataset, *, ax: "Axes | None" = None) -> "Axes":
    """Draw each predictive's risk: a curve along a grid of truths, or else one point.

    Parameters
    ----------
    risk : Dataset
        From `risk`: ``risk`` and ``mcse`` along ``predictive`` and at most one other dim.
    ax : Axes, optional
        By default, those of a new figure.

    Examples
    --------
    >>> dims, coords = ("predictive", "n"), {"predictive": ["plugin", "mixture"], "n": [5, 10]}
    >>> values = np.array([[0.1, 0.05], [0.09, 0.048]])
    >>> found = xr.Dataset({"risk": (dims, values), "mcse": (dims, values / 50)}, coords)
    >>> pp.plot_risk(found).get_xlabel()
    'n'
    """
    dims = risk["risk"].dims if isinstance(risk, xr.Dataset) and {"risk", "mcse"} <= {*risk} else ()
    if "predictive" not in dims or len(dims) > 2:
        raise PredictiveError(
            "plot_risk needs a Dataset with risk and mcse along predictive and at most one other "
            "dim. Choose along any further dim with sel."
        )
    risk, ax = risk[["risk", "mcse"]].transpose("predictive", ...), axes(ax)
    finite = np.isfinite(risk["risk"].values)
    values, errors = (np.where(finite, risk[name].values, np.nan) for name in ("risk", "mcse"))
    names = [
        literal(name) + ("" if shown.all() else f" ({'partly ' * bool(shown.any())}not finite)")
        for name, shown in zip(risk["predictive"].values, finite, strict=True)
    ]
    if len(dims) == 1:
        for k, (value, error) in enumerate(zip(values, errors, strict=True)):
            ax.errorbar(value, k, xerr=2 * error, marker="o", capsize=3)
        ax.set_yticks(range(len(names)), names)
        ax.set(xlabel=_LABEL, ylim=(len(names) - 0.5, -0.5))
        return ax
    dim = risk["risk"].dims[1]
    grid = risk[dim].values
    numeric = grid.dtype.kind in "iuf"
    places = grid if numeric else np.arange(len(grid))
    order = np.argsort(places)
    for name, value, error in zip(names, values[:, order], errors[:, order], strict=True):
        ax.errorbar(places[order], value, 2 * error, fmt="o-", markersize=4, capsize=3, label=name)
    if not numeric:
        ax.set_xticks(places, [literal(label) for label in grid])
    ax.set(xlabel=literal(dim), ylabel=_LABEL)
    ax.legend(frameon=False)
    return ax
