"""The four ways to build a predictive from a PyMC or Bambi model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.base import Family
from pymc_predictive.predictive import extended
from pymc_predictive.predictive.affine import without_draws
from pymc_predictive.predictive.core import Predictive
from pymc_predictive.predictive.queries import naming
from pymc_predictive.predictive.state import State
from pymc_predictive.program.node import Node, variables

if TYPE_CHECKING:
    from pymc_predictive.predictive.reading import Reading

EventDims = str | int | Sequence[str | int] | None


def read(idata: Any, model: Any, var_name: str | None, event_dims: EventDims) -> "Reading":
    """Read a model; PyMC is not imported before this."""
    from pymc_predictive.predictive.reading import Reading

    return Reading.of(idata, model, var_name, event_dims)


def mixture(
    idata: Any,
    model: Any = None,
    *,
    var_name: str | None = None,
    event_dims: EventDims = None,
    weights: Any = None,
) -> Predictive:
    """The Bayesian predictive: the average of the likelihood's density over posterior draws.

    Of all predictives it has the least Bayes risk in KL loss. It holds the draws that it needs.

    Parameters
    ----------
    idata : InferenceData, DataTree or Dataset
        The trace, or its posterior group, in any layout.
    model : pymc.Model or bambi.Model, optional
        By default, the model in context. It is not changed. With a Bambi model, `Predictive.at`
        takes a DataFrame.
    var_name : str, optional
        The observed variable to predict, if there are several.
    event_dims : str or sequence of str, optional
        Dims to predict jointly, so that densities and KL reduce over them. An axis without a name
        is given by its position.
    weights : array_like, optional
        A non-negative weight for each draw, such as importance weights.

    Returns
    -------
    Predictive

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[2, 0, 3])
    ...     mix = pp.mixture(xr.Dataset({"rate": ("draw", [1.0, 2.0, 6.0])}))
    >>> float(mix.mean()), float(mix.var().round(2))
    (3.0, 7.67)
    """
    reading = read(_trace(idata), model, var_name, event_dims)
    return Predictive(reading.moved(reading.over_draws("mixture", weights)))


def extended_plugin(
    idata: Any,
    model: Any = None,
    *,
    var_name: str | None = None,
    event_dims: EventDims = None,
    weights: Any = None,
    family: Family | None = None,
) -> Predictive:
    """The Bayes extended plugin of Okudo and Komaki.

    It is the member of an exponential family whose expectation parameter is the posterior mean of
    the model's, and has the least Bayes risk in that family. It cannot be wider or heavier-tailed
    than the family allows; `projection` tells what that costs.

    Parameters
    ----------
    idata, model, var_name, event_dims, weights
        As for `mixture`.
    family : Family, optional
        One of `pymc_predictive.families`, with any parameters to hold fixed. By default it is the
        likelihood's own, with every parameter free, and its product over ``event_dims``.

    Returns
    -------
    Predictive

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Flat("mu"), 4, observed=[0.0])
    ...     ext = pp.extended_plugin(xr.Dataset({"mu": ("draw", [-2.0, 4.0])}))
    >>> float(ext.params["mu"]), float(ext.params["sigma"])
    (1.0, 5.0)
    """
    reading = read(_trace(idata), model, var_name, event_dims)
    return Predictive(reading.moved(extend(reading.over_draws("mixture", weights), family)))


def extend(state: State, family: Family | None) -> State:
    """The extended plugin of a mixture at its training rows."""
    pmap, source = state.pmap, state.source
    with naming(pmap.var_name):
        target = extended.choose_target(source, pmap.var_name, family)
        state = replace(state, kind="extended_plugin", target=target)
        priors = [x for x in pmap.populations.values() if isinstance(x, Node)]
        if pmap.containers or variables(priors, "latent"):
            # New rows need the draws again. A few rows show whether the projection exists.
            extended.project(source, target, pmap.var_name, np.arange(min(source.size, 8)))
            return without_draws(state)
        member = State.of_member(
            state.kind, pmap.var_name, target, state.parameters(), pmap.dims, source.event_shape,
            state.labels,
        )  # fmt: skip
    kept = {key: getattr(pmap, key) for key in ("order", "ignored", "replicated")}
    return replace(member, pmap=replace(member.pmap, **kept), notes=state.notes)


def plugin(
    idata: Any,
    model: Any = None,
    *,
    var_name: str | None = None,
    event_dims: EventDims = None,
    weights: Any = None,
    point: str | Mapping[str, Any] = "best",
) -> Predictive:
    """The model at one point. The point stays the same at new rows.

    Parameters
    ----------
    idata, model, var_name, event_dims, weights
        As for `mixture`.
    point : {"best", "mean", "map", "mle"} or dict
        ``"best"`` minimises KL from the mixture, summed over the training rows, so it is safe under
        label switching and on a circle. ``"mean"`` is the posterior mean of the latent variables.
        ``"map"`` and ``"mle"`` are the posterior mode (as in ``pm.find_MAP``) and the maximum of
        the likelihood, found from the best draw. ``"best"`` and ``"mle"`` do not determine the
        population of groups, and so refuse unseen ones.

    Returns
    -------
    Predictive

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=[0.0])
    ...     draws = xr.Dataset({"mu": ("draw", [-3.0, 3.0]), "sigma": ("draw", [4.0, 4.0])})
    ...     best, mean = pp.plugin(draws), pp.plugin(draws, point="mean")
    >>> float(best.std().round(4)), float(mean.std())
    (5.0, 4.0)
    """
    from pymc_predictive.predictive.plugins import NAMED_POINTS

    if isinstance(point, str) and point not in NAMED_POINTS:
        raise PredictiveError(
            f"point must be a dict or one of {list(NAMED_POINTS)}, not {point!r}."
        )
    reading = read(_trace(idata) if isinstance(point, str) else idata, model, var_name, event_dims)
    if not isinstance(point, str):
        return Predictive(reading.moved(reading.at_point("plugin", point)))
    if reading.bambi and point in reading.bambi.refused_points:
        raise PredictiveError(
            f'point="{point}" is not available for this Bambi model: '
            f'{reading.bambi.refused_points[point]}. Use "best" or "mean".'
        )
    state = NAMED_POINTS[point](reading, reading.over_draws("plugin", weights), weights)
    return Predictive(reading.moved(state.checked()))


def truth(
    params: Mapping[str, Any],
    model: Any = None,
    *,
    var_name: str | None = None,
    event_dims: EventDims = None,
) -> Predictive:
    """The model at known parameters, to measure KL loss against.

    Parameters
    ----------
    params : mapping
        A value for each latent variable that the outcome needs. Unseen groups also need those of
        their population.
    model, var_name, event_dims
        As for `mixture`.

    Returns
    -------
    Predictive

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Gamma("y", pm.HalfFlat("shape"), 2.0, observed=[1.0])
    ...     truth = pp.truth({"shape": 3.0})
    >>> float(truth.mean())
    1.5
    """
    return Predictive(read(None, model, var_name, event_dims).at_point("truth", params))


def _trace(idata: Any) -> Any:
    if idata is None:
        raise PredictiveError("A trace is needed. For a single point, use truth.")
    return idata
