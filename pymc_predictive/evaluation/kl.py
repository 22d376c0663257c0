"""KL loss of labelled predictives."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_predictive.errors import PredictiveError
from pymc_predictive.evaluation.divergence import Estimate, Sampler, affordable_draws, divergence
from pymc_predictive.evaluation.foreign import as_state
from pymc_predictive.predictive.core import Predictive, Seed, state_of
from pymc_predictive.predictive.queries import naming
from pymc_predictive.predictive.state import State
from pymc_predictive.predictive.values import labelled, positions_by_label


def kl(
    p: Any,
    q: Predictive | Mapping[str, Predictive],
    *,
    draws: int | None = None,
    random_seed: Seed = 0,
) -> xr.Dataset:
    """The Kullback-Leibler divergence KL(p || q) in nats, for each row.

    It is exact between members of one family, summed or integrated for scalar outcomes, and
    simulated otherwise.

    Parameters
    ----------
    p : Predictive, SciPy distribution or PyMC ``.dist()``
        The truth. A foreign distribution's shape broadcasts against the rows as in NumPy.
    q : Predictive or dict of Predictive
        A dict adds a ``predictive`` dim, and all its entries see the same simulated outcomes.
    draws : int, optional
        The number of outcomes simulated from each side, where simulation is needed. By default it
        is between 1000 and 50,000: the most that a fraction of a second allows.
    random_seed : optional
        The seed of that simulation; the default makes the result repeatable.

    Returns
    -------
    Dataset
        ``kl``; ``mcse``, its simulation or quadrature error given the posterior draws; and
        ``method``.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Flat("mu"), 1, observed=[0.0])
    ...     loss = pp.kl(pp.truth({"mu": 0.0}), pp.truth({"mu": 1.0}))
    >>> float(loss["kl"]), loss["method"].item()
    (0.5, 'closed form')
    """
    named = dict(q) if isinstance(q, Mapping) else {"": q}
    if not named:
        raise PredictiveError("q holds no predictive.")
    if draws is not None and draws < 2:
        raise PredictiveError(f"A standard error needs at least 2 draws, not {draws}.")
    states = [state_of(x) for x in named.values()]
    truth = state_of(p) if isinstance(p, Predictive) else as_state(p, states[0])
    seed = int(np.random.default_rng(random_seed).integers(2**63))
    found, sizes, labels = estimates(truth, states, draws, seed)
    kls, errors, methods = zip(*found, strict=True)
    labels["predictive"] = pd.Index(list(named), tupleize_cols=False)

    def stacked(parts: Any) -> xr.DataArray:
        array = np.reshape(parts, (len(named), *sizes.values()))
        return labelled(array, ["predictive", *sizes], labels, "", states[0].pmap.order)

    result = xr.Dataset(
        {"kl": stacked(kls), "mcse": stacked(errors), "method": ("predictive", list(methods))}
    )
    return result if isinstance(q, Mapping) else result.squeeze("predictive", drop=True)


def estimates(
    truth: State, states: list[State], draws: int | None, seed: int
) -> tuple[list[Estimate], dict[str, int], dict[str, pd.Index]]:
    """The divergence to each state on the flat common rows, and those rows' sizes and labels."""
    sizes, labels = _common_rows([truth, *states])
    with naming(states[0].pmap.var_name):
        for state in states:
            _check_events(truth, state)
        left = _at_rows(truth, sizes, labels)
        count = draws or affordable_draws([x.ensemble for x in (truth, *states)], len(left.rows))
        found = [divergence(left, _at_rows(x, sizes, labels), count, seed) for x in states]
    return found, sizes, labels


def _check_events(p: State, q: State) -> None:
    ours, theirs = (dict(zip(x.event_dims, x.source.event_shape, strict=True)) for x in (p, q))
    # Dims that PyMC has only numbered match by position.
    names = all(a == b or "_dim_" in a or "_dim_" in b for a, b in zip(ours, theirs, strict=False))
    if not names or list(ours.values()) != list(theirs.values()):
        raise PredictiveError(
            f"The two sides have different event dims, {ours} and {theirs}. Build both with the "
            "same event_dims."
        )
    for dim in ours.keys() & p.labels.keys() & q.labels.keys():
        if not p.labels[dim].equals(q.labels[dim]):
            raise PredictiveError(
                f"The two sides have different labels along the event dim {dim!r}."
            )
    if p.ensemble.law.discrete != q.ensemble.law.discrete:
        raise PredictiveError("KL between a discrete and a continuous distribution is not defined.")


def _common_rows(states: list[State]) -> tuple[dict[str, int], dict[str, pd.Index]]:
    """The batch dims of all the states together."""
    sizes: dict[str, int] = {}
    labels: dict[str, pd.Index] = {}
    for state in states:
        for dim, n in zip(state.batch_dims, state.source.shape, strict=True):
            if sizes.setdefault(dim, n) != n:
                raise PredictiveError(
                    f"The two sides have {sizes[dim]} and {n} rows along {dim!r}. Put them at the "
                    "same data with at()."
                )
            if dim in state.labels:
                labels.setdefault(dim, state.labels[dim])
    if all(len(state.batch_dims) < len(sizes) for state in states):
        raise PredictiveError(
            f"The rows of the predictives have different names, {list(sizes)}. Give the observed "
            "variables the same name or dims."
        )
    return sizes, labels


def _at_rows(state: State, sizes: dict[str, int], labels: dict[str, pd.Index]) -> Sampler:
    """The state's ensemble, and its flat row for each of the common rows."""
    rows = np.zeros(tuple(sizes.values()), np.intp)
    for dim, n in zip(state.batch_dims, state.source.shape, strict=True):
        picked = (
            positions_by_label(state.labels[dim], labels[dim], dim) if dim in state.labels else None
        )
        steps = np.arange(n) if picked is None else picked
        rows = rows * n + steps.reshape([n if other == dim else 1 for other in sizes])
    return Sampler(state.ensemble, rows.ravel())
