"""What a predictive loses against what it takes to hold."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.evaluation.kl import kl
from pymc_predictive.plots.canvas import axes, by_name, literal
from pymc_predictive.predictive.core import Predictive

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROUNDING = 1e-14


def plot_tradeoff(
    reference: Any,
    predictives: Mapping[str, Predictive | Sequence[Predictive]],
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw KL loss, averaged over the rows, against bytes, on logarithmic axes.

    Error bars are twice the rows' mean ``mcse``. A loss of zero or infinity has no place on the
    axis, and is drawn as a vertical line at its bytes.

    Parameters
    ----------
    reference : Predictive, SciPy distribution or PyMC ``.dist()``
        The first argument of `kl`: the truth, or the full mixture.
    predictives : dict
        By name, a predictive, or a list that is joined by a line, such as `compress` at several
        sizes.
    ax : Axes, optional
        By default, those of a new figure.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Flat("mu"), 1, observed=[0.0])
    ...     draws = xr.Dataset({"mu": ("draw", [-1.0, 0.0, 2.0])})
    ...     mix, ext = pp.mixture(draws), pp.extended_plugin(draws)
    >>> ax = pp.plot_tradeoff(mix, {"extended plugin": ext, "mixture": mix})
    >>> sorted(ax.get_legend_handles_labels()[1])
    ['extended plugin', 'mixture (no loss)']
    """
    curves = {name: _points(reference, x) for name, x in by_name(predictives).items()}
    ax = axes(ax)
    handles: list[Any] = []
    for name, (size, loss, error) in curves.items():
        shown = (loss > _ROUNDING) & (loss < np.inf)
        label = literal(name) if shown.any() else None
        bars = ax.errorbar(size[shown], loss[shown], 2 * error[shown], fmt="o-", label=label)
        handles += [bars] if shown.any() else []
        color = bars.lines[0].get_color()
        for nbytes, lost in zip(size[~shown], loss[~shown], strict=True):
            label = literal(f"{name} ({'no' if lost <= _ROUNDING else 'infinite'} loss)")
            handles.append(ax.axvline(nbytes, color=color, linestyle=":", label=label))
    ax.set(xscale="log", yscale="log", xlabel="bytes", ylabel="KL loss in nats, mean over rows")
    ax.legend(handles=handles, frameon=False)
    return ax


def _points(reference: Any, predictives: Predictive | Sequence[Predictive]) -> np.ndarray:
    """The bytes, the loss and its error, in order of bytes."""
    points = []
    for x in predictives if isinstance(predictives, Sequence) else [predictives]:
        if x is reference:
            points.append((x.nbytes, 0.0, 0.0))
        else:
            found = kl(reference, x)
            points.append((x.nbytes, found["kl"].values.mean(), found["mcse"].values.mean()))
    if not points:
        raise PredictiveError("A list of predictives to plot is empty.")
    return np.array(sorted(points)).T
