"""Predictive densities at one row, over the truth."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.evaluation.foreign import as_state
from pymc_predictive.numerics.quantiles import quantile
from pymc_predictive.plots.canvas import TRUTH, Predictives, axes, by_name, literal
from pymc_predictive.predictive import queries
from pymc_predictive.predictive.containers import as_floats
from pymc_predictive.predictive.core import Predictive, state_of
from pymc_predictive.predictive.state import State
from pymc_predictive.predictive.values import labelled
from pymc_predictive.program.ensemble import Ensemble
from pymc_predictive.program.scalar_view import ScalarView, sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS, _SIDE, _DRAWS = 600, 121, 4000
_MOST_MARKERS = 60
_TAIL = 0.002
_CONTOURS = {0.9: 1.0, 0.5: 2.0}
"""The probability inside each contour, and its line width."""


class _Row(NamedTuple):
    """One distribution to draw. The truth has no name."""

    name: str | None
    ensemble: Ensemble
    rows: np.ndarray

    def logp(self, points: np.ndarray) -> np.ndarray:
        return queries.logp(self.ensemble, points[None].astype(float), self.rows)[0]

    @property
    def style(self) -> dict[str, Any]:
        if self.name is None:
            return {"label": "truth", "color": TRUTH, "linestyle": "--"}
        return {"label": literal(self.name), "linestyle": "-"}


def plot_density(
    predictives: Predictives,
    *,
    truth: Any = None,
    row: int | Mapping[str, Any] | None = None,
    bounds: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Overlay exact predictive densities, for an outcome with one or two coordinates.

    Point masses are drawn as stems, as high as their probability. In two dimensions, the contours
    are those of highest density that hold about 50% and 90%.

    Parameters
    ----------
    predictives : Predictive or dict of Predictive
        The keys label the legend.
    truth : Predictive, SciPy distribution or PyMC ``.dist()``, optional
        Drawn in grey behind them.
    row : int or dict, optional
        Which row, if there are several: a flat position, or a label for each batch dim. Of rows
        that are predicted jointly, other than a pair, it chooses the one whose marginal is drawn.
    bounds : array_like, optional
        ``(low, high)``, or one such pair for each coordinate. By default they hold nearly all mass.
    ax : Axes, optional
        By default, those of a new figure.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Flat("mu"), 1, observed=[0.0])
    ...     mix = pp.mixture(xr.Dataset({"mu": ("draw", [-2.0, 2.0])}))
    ...     ax = pp.plot_density(mix, truth=pp.truth({"mu": 1.5}))
    >>> ax.get_legend_handles_labels()[1]
    ['truth', 'mixture']
    """
    states: dict[Any, State] = {str(k): state_of(x) for k, x in by_name(predictives).items()}
    first = next(iter(states.values()))
    if truth is not None:
        known = state_of(truth) if isinstance(truth, Predictive) else as_state(truth, first)
        states = {None: known, **states}
    with queries.naming(first.pmap.var_name):
        kinds = {(x.event_shape, x.law.discrete) for x in map(_drawable, states.values())}
        if len(kinds) > 1 or not kinds <= {((), False), ((), True), ((2,), False)}:
            raise PredictiveError(
                "Densities can be overlaid if all are of a count, all of a real number or all of "
                f"a real pair, but their (event shape, discrete) are {sorted(kinds)}."
            )
        shown = [_Row(name, _drawable(x), _flat_row(x, row)) for name, x in states.items()]
        event_shape = shown[0].ensemble.event_shape
        if bounds is not None:
            bounds = _checked(bounds, event_shape)
        ax = axes(ax)
        (_contours if event_shape else _curves)(ax, shown, bounds, first)
    return ax


def _drawable(state: State) -> Ensemble:
    return state.ensemble if state.source.event_shape == (2,) else state.ensemble.marginal


def _flat_row(state: State, row: int | Mapping[str, Any] | None) -> np.ndarray:
    source = _drawable(state)
    if not source.shape or (row is None and source.size == 1):
        return np.zeros(1, int)
    flat = np.arange(source.size).reshape(source.shape)
    places = labelled(flat, state.pmap.dims[: flat.ndim], state.labels, "", state.pmap.order)
    try:
        found = places.sel(row).values if isinstance(row, Mapping) else places.values.ravel()[row]
        return np.reshape(found, 1)
    except (KeyError, IndexError, ValueError):
        raise PredictiveError(
            f"row must choose one of the rows {dict(places.sizes)}, by position or with a dict of "
            f"labels, but is {row!r}."
        ) from None


def _checked(bounds: Any, event_shape: tuple[int, ...]) -> np.ndarray:
    array = as_floats(bounds, "bounds")
    valid = array.shape in ((2,), (*event_shape, 2)) and np.isfinite(array).all()
    if not valid or (np.diff(array) <= 0).any():
        raise PredictiveError(f"bounds must be finite (low, high) pairs, but is {bounds!r}.")
    return np.broadcast_to(array, (*event_shape, 2))


def _range(levels: np.ndarray) -> np.ndarray:
    """A view of every distribution, from (distributions, 4) far and near quantiles."""
    far_low, low, high, far_high = levels.T
    # A heavy tail would otherwise squeeze the bulk into a line.
    reach = np.where(high > low, 2 * (high - low), np.inf)
    return np.array([np.fmax(far_low, low - reach).min(), np.fmin(far_high, high + reach).max()])


def _curves(ax: "Axes", shown: list[_Row], bounds: np.ndarray | None, like: State) -> None:
    levels = np.array([[_TAIL, 0.1, 0.9, 1 - _TAIL]])
    found = np.vstack([quantile(ScalarView(x.ensemble), x.rows, levels) for x in shown])
    low, high = _range(found) if bounds is None else bounds
    discrete = shown[0].ensemble.law.discrete
    for x, own in zip(shown, found, strict=True):
        # Further points resolve a distribution that is much narrower than the view.
        start, stop = _range(own[None])
        grid = np.r_[np.linspace(low, high, _POINTS), np.linspace(start, stop, _POINTS)]
        grid = np.unique(np.rint(grid) if discrete else grid)
        atoms = np.unique(ScalarView(x.ensemble).atoms(x.rows))
        grid, atoms = (a[(low <= a) & (a <= high)] for a in (np.setdiff1d(grid, atoms), atoms))
        # The ends of the view may touch a pole, which would flatten all the rest.
        edge = min(stop - start, high - low) / (2 * _POINTS)
        grid = grid if discrete else grid[np.minimum(grid - low, high - grid) > edge]
        density = np.exp(x.logp(grid))
        marker = "o" if discrete and len(grid) <= _MOST_MARKERS else None
        (line,) = ax.plot(grid, density, marker=marker, markersize=4, **x.style)
        if x.name is None:
            ax.fill_between(grid, density, color=TRUTH, alpha=0.12, linewidth=0)
        if atoms.size:
            mass = np.exp(x.logp(atoms))
            ax.vlines(atoms, 0, mass, color=line.get_color())
            ax.plot(atoms, mass, "o", color=line.get_color())
    if discrete:
        ax.locator_params("x", integer=True)
    ax.set(xlabel=literal(like.pmap.var_name), ylabel="probability" if discrete else "density")
    ax.legend(frameon=False)


def _contours(ax: "Axes", shown: list[_Row], bounds: np.ndarray | None, like: State) -> None:
    rng = np.random.default_rng(0)
    for x in shown:
        draws = sample(x.ensemble, x.ensemble.choose(_DRAWS, rng), rng, x.rows)[0]
        heights = x.logp(draws)
        levels = np.quantile(heights, [1 - p for p in _CONTOURS])
        inside = draws[:, heights >= levels[0]]
        margin = 0.1 * np.ptp(inside, axis=1)
        around = np.c_[inside.min(axis=1) - margin, inside.max(axis=1) + margin]
        box = around if bounds is None else bounds
        grid = np.array(np.meshgrid(*(np.linspace(low, high, _SIDE) for low, high in box)))
        logp = x.logp(grid.reshape(2, -1)).reshape(_SIDE, _SIDE)
        if np.isfinite(logp).mean() <= 2 / _SIDE or not levels[0] < levels[1]:
            raise PredictiveError(
                f"This {x.ensemble.law.name} has no contours: it is flat, or lies on a line or "
                "outside the bounds. Plot its draws instead."
            )
        logp = np.clip(logp, levels[0] - 50, levels[1] + 50)
        (line,) = ax.plot([], [], **x.style)
        lines = {"linewidths": list(_CONTOURS.values()), "linestyles": x.style["linestyle"]}
        ax.contour(*grid, logp, levels, colors=[line.get_color()], **lines)
        if x.name is None:
            for level in levels:
                ax.contourf(*grid, logp, [level, np.inf], colors=TRUTH, alpha=0.1, zorder=0)
    ax.autoscale()
    names = like.labels.get(like.event_dims[0], range(2))
    x_label, y_label = (literal(f"{like.pmap.var_name}[{name}]") for name in names)
    ax.set(xlabel=x_label, ylabel=y_label)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
