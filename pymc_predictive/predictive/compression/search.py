"""Choose draws on one set of probes, stop on a second, and report the loss on a third."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.compression.fitting import subset_of_size, subsets
from pymc_predictive.predictive.compression.loss import Loss
from pymc_predictive.predictive.compression.probes import (
    Site,
    Subset,
    allowance,
    divergence,
    sampling_loss,
    survey,
)
from pymc_predictive.predictive.compression.sites import capped
from pymc_predictive.predictive.core import Predictive, Seed, state_of
from pymc_predictive.predictive.placement import Placement, awaited
from pymc_predictive.predictive.queries import naming
from pymc_predictive.predictive.state import State

_PROBES = 2048
_DRAWS_PER_STRAY_TAIL = 100
"""For so many draws kept, one made-up row's tail may miss: a freak row must not cost hundreds."""


def compress(
    predictive: Predictive,
    *,
    size: int | None = None,
    tol: float | None = None,
    data: Any = None,
    coords: Mapping[str, Any] | None = None,
    random_seed: Seed = 0,
) -> Predictive:
    """The same kind of predictive on a few weighted draws.

    By default it loses no more than sampling had lost already. The KL from the original is within
    the trace's own Monte Carlo error, and tail probabilities at 1e-4 are within 3% of the
    original's, or within their Monte Carlo error if that is larger. Both are checked at the
    training rows, a little outside them, at unseen groups, and at the rows where the predictive
    is. If that needs more than half of the draws, all are kept.

    Parameters
    ----------
    predictive : Predictive
        A mixture or an extended plugin. One that holds no posterior draws comes back as it is.
    size : int, optional
        Keep exactly this many draws, or all if there are no more. Tails are not checked.
    tol : float, optional
        Keep few draws whose KL from the original, in nats per observation, is under this. Tails
        are not checked.
    data, coords : mapping, optional
        The rows where you will predict, as for `Predictive.at`. They are probed too, and the KL
        is reported for them. The result is not moved there.
    random_seed : optional
        Fixes the probes, and so the result. By default every call gives the same one.

    Returns
    -------
    Predictive
        Its ``attrs`` hold ``kl`` and its standard error ``kl_mcse``, measured on probes that the
        selection did not see; ``tol``, which unless given is the trace's Monte Carlo error; and
        ``draws_before``.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[2, 0, 3])
    ...     rate = np.random.default_rng(0).gamma(7, 1 / 4, 1000)
    ...     mix = pp.mixture(xr.Dataset({"rate": ("draw", rate)}))
    >>> small = pp.compress(mix, random_seed=0)
    >>> small.weights.size < 20, small.attrs["kl"] < small.attrs["tol"]
    (True, True)
    """
    state = state_of(predictive)
    _check_arguments(state, size, tol)
    if size is None and tol is None and state.notes.get("draws_before", 0) > len(state.draws):
        # Its draws no longer show the trace's error, and that much may be spent already.
        return predictive
    before, live = len(state.draws), np.flatnonzero(state.draws.weights)
    if len(live) < before:
        state = replace(state, draws=state.draws.subset(*Subset.of(state.draws, live)))
    with naming(state.pmap.var_name), np.errstate(all="ignore"):
        given = [] if data is None and coords is None else [state.at(data, coords, None)]
        if "moments_only" in state.notes or len(live) <= (size or 1):
            found = _Result(None, 0.0, 0.0, tol or 0.0)
        else:
            found = _search(_places(state, given), size, tol, np.random.default_rng(random_seed))
    if found.subset is not None:
        order = np.argsort(found.subset.chosen)
        state = replace(state, draws=state.draws.subset(*(x[order] for x in found.subset)))
    notes = {"kl": found.kl, "kl_mcse": found.mcse, "tol": float(found.tol), "draws_before": before}
    return Predictive(replace(state, notes={**state.notes, **notes}))


def _check_arguments(state: State, size: Any, tol: Any) -> None:
    if size is not None and tol is not None:
        raise PredictiveError("Give size or tol, not both: each of them decides the other.")
    if size is not None and (isinstance(size, bool) or not isinstance(size, Integral) or size < 1):
        raise PredictiveError(f"size must be a whole number of at least 1, but is {size!r}.")
    if tol is not None and not (isinstance(tol, Real) and 0 < float(tol) < np.inf):
        raise PredictiveError(f"tol must be a positive number of nats, but is {tol!r}.")
    if size is not None and "moments_only" in state.notes and size < len(state.draws):
        raise PredictiveError(
            f"This extended plugin of {state.pmap.var_name!r} holds no posterior draws, only a "
            f"mean and a covariance, so it cannot be cut to size={size}. Use it as it is."
        )


def _places(state: State, given: list[State]) -> list[State]:
    """The state at its training rows, its present rows and the given rows, where it has any."""
    moved = state.placement.data or state.placement.coords
    training = [replace(state, placement=Placement())] if moved else []
    # A file may have been saved without its rows.
    known = (x for x in (*training, state, *given) if not awaited(x.pmap, x.pmap.law, x.placement))
    if not (places := [place for place in known if place.source.size]):
        raise PredictiveError("There are no rows to compress for. Give some as `data`.")
    return places


class _Result(NamedTuple):
    subset: Subset | None
    """None where all the draws are kept."""
    kl: float
    mcse: float
    tol: float


def _search(
    places: Sequence[State], size: int | None, tol: float | None, rng: np.random.Generator
) -> _Result:
    final = Loss(capped(places[-1], rng), rng)
    if size is not None:
        subset = subset_of_size(places, int(size), rng)
        own_error = sampling_loss(survey(places, _PROBES, 0, rng)[-1].bulk)
        return _Result(subset, *final.of(subset), own_error)

    held_out = survey(places, _PROBES, 2 * _PROBES if tol is None else 0, rng)
    limits = [sampling_loss(site.bulk) for site in held_out]
    if tol is not None:
        # Made-up rows may lose more, by the factor by which the trace itself is worse there.
        limits = [
            tol * (max(loss / limits[-1], 1) if site.made_up else 1)
            for site, loss in zip(held_out, limits, strict=True)
        ]
    for subset in subsets(places, len(places[0].draws) // 2, tol is None, rng):
        if all(_holds(site, limit, subset) for site, limit in zip(held_out, limits, strict=True)):
            kl, mcse = final.of(subset)
            if kl + mcse <= limits[-1]:
                return _Result(subset, kl, mcse, limits[-1])
    return _Result(None, 0.0, 0.0, limits[-1])


def _holds(site: Site, limit: float, subset: Subset) -> bool:
    """Whether the KL is clearly under the limit, and the tails are within their allowance."""
    if site.tails:
        errors = (
            np.expm1(part.log_ratio(subset)) / allowance(part.variance) for part in site.tails
        )
        missed = ~(np.abs(np.concatenate(list(errors))) <= 1)
        if missed.sum() > (len(subset.chosen) // _DRAWS_PER_STRAY_TAIL if site.made_up else 0):
            return False
    kl, mcse = divergence(site.bulk, subset)
    return kl + 2 * mcse <= limit
