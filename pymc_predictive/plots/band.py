"""Predictive intervals along a covariate."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from pymc_predictive.errors import PredictiveError
from pymc_predictive.plots.canvas import TRUTH, Predictives, axes, by_name, literal
from pymc_predictive.predictive.core import Predictive, state_of
from pymc_predictive.predictive.state import State

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_band(
    predictives: Predictives,
    x: Any,
    *,
    truth: Predictive | None = None,
    ci_prob: float | Sequence[float] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the median and exact equal-tailed intervals of a scalar outcome along a covariate.

    Parameters
    ----------
    predictives : Predictive or dict of Predictive
        With one dim, usually a grid given to `Predictive.at`. The keys label the legend.
    x : str or array_like
        The name of a ``pm.Data`` vector or of the labelled dim, or a position for each row, in any
        order. A DataArray is matched by label.
    truth : Predictive, optional
        At the same rows; drawn with dashed grey lines.
    ci_prob : float or sequence of float, optional
        The probability inside each band; by default as in `Predictive.interval`.
    ax : Axes, optional
        By default, those of a new figure.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Flat("b") * pm.Data("x", [1.0, 2.0]), 1, observed=[1, 2])
    ...     mix = pp.mixture(xr.Dataset({"b": ("draw", [0.5, 1.0, 1.5])}))
    >>> ax = pp.plot_band(mix.at({"x": np.linspace(0, 5, 30)}), "x", ci_prob=[0.5, 0.9])
    >>> ax.get_ylabel()
    'y (median; 50%, 90% intervals)'
    """
    shown: dict[Any, Predictive] = {str(k): p for k, p in by_name(predictives).items()}
    shown |= {} if truth is None else {None: truth}
    places = [_positions(state_of(p), x) for p in shown.values()]
    ax = axes(ax)
    for (name, predictive), place in zip(shown.items(), places, strict=True):
        order = np.argsort(place, kind="stable")
        place, median = place[order], predictive.quantile(0.5).values[order]
        bands = [predictive.interval(prob) for prob in np.array(ci_prob, ndmin=1).tolist()]
        style: dict[str, Any] = {"color": TRUTH, "linestyle": "--"} if name is None else {}
        (line,) = ax.plot(place, median, label="truth" if name is None else literal(name), **style)
        style["color"] = line.get_color()
        for band in bands:
            ends = band.values[:, order]
            ax.plot(place, ends.T, linewidth=0.7, **style)
            if name is not None:
                ax.fill_between(place, *ends, alpha=0.15, linewidth=0, **style)
    inside = ", ".join(f"{100 * np.ptp(band['quantile'].values):.6g}%" for band in bands)
    outcome = state_of(next(iter(shown.values()))).pmap.var_name
    ax.set_ylabel(literal(f"{outcome} (median; {inside} interval{'s' * (len(bands) > 1)})"))
    if (label := x if isinstance(x, str) else getattr(x, "name", None)) is not None:
        ax.set_xlabel(literal(label))
    ax.legend(frameon=False)
    return ax


def _positions(state: State, x: Any) -> np.ndarray:
    pmap = state.pmap
    if len(pmap.dims) != 1:
        raise PredictiveError(f"A band needs one dim, but {pmap.var_name!r} has {pmap.dims}.")
    (dim,), (rows,) = pmap.dims, state.source.lengths
    if isinstance(x, xr.DataArray) and dim in x.indexes and dim in state.labels:
        ours, theirs = state.labels[dim], x.indexes[dim]
        if not ours.equals(theirs):
            if not (theirs.is_unique and ours.isin(theirs).all()):
                raise PredictiveError(f"x must have each of the labels of {dim!r} once.")
            x = x.isel({dim: theirs.get_indexer(ours)})
    data = {**pmap.data, **state.placement.data}
    place = np.asarray({**state.labels, **data}.get(x) if isinstance(x, str) else x)
    if place.shape != (rows,):
        raise PredictiveError(
            f"x must give one position for each of the {rows} rows of "
            f"{pmap.var_name!r}, or name a vector among the containers {list(data)}."
        )
    return place
