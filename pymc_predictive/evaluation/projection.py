"""What the extended plugin loses against the mixture, and what it gains over a plugin."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from pymc_predictive.evaluation.divergence import Sampler, closed_form
from pymc_predictive.evaluation.kl import kl
from pymc_predictive.families.base import Family
from pymc_predictive.predictive.constructors import EventDims, extend, read
from pymc_predictive.predictive.core import Predictive, Seed
from pymc_predictive.predictive.extended import choose_target
from pymc_predictive.predictive.state import State
from pymc_predictive.program.ensemble import Ensemble

_SAME = 1e-12
_CHECKED_ROWS = 64


def projection(
    idata: Any,
    model: Any = None,
    *,
    var_name: str | None = None,
    event_dims: EventDims = None,
    weights: Any = None,
    family: Family | None = None,
    draws: int | None = None,
    random_seed: Seed = 0,
) -> xr.Dataset:
    """The price of the extended plugin in nats, and the projection angle. It needs no truth.

    ``loss`` = KL(mixture || extended plugin) is the posterior expected extra loss of using the
    extended plugin in place of the mixture. ``gain`` = KL(extended plugin || best plugin) is what
    it saves over any plugin. With both summed over rows, cos^2 = gain / (gain + loss) is the share
    of the possible gain that it collects.

    Parameters
    ----------
    idata, model, var_name, event_dims, weights, family
        As for `extended_plugin`.
    draws, random_seed
        As for `kl`.

    Returns
    -------
    Dataset
        ``loss`` and ``gain`` for each row and ``cos_angle``, each with its ``*_mcse``. Where the
        family does not contain the model there is only ``loss``. The angle is NaN where both
        terms vanish.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Poisson("y", pm.HalfFlat("rate"), observed=[1])
    ...     price = pp.projection(xr.Dataset({"rate": ("draw", [1.0, 2.0, 6.0])}))
    >>> float(price["loss"].round(4)), float(price["cos_angle"].round(4))
    (0.3145, 0.0)
    """
    from pymc_predictive.predictive.plugins import best

    reading = read(idata, model, var_name, event_dims)
    mixture = reading.over_draws("mixture", weights)
    extended = extend(mixture, family)

    def between(p: State, q: State, name: str) -> xr.Dataset:
        p, q = reading.moved(p), reading.moved(q)
        found = kl(Predictive(p), Predictive(q), draws=draws, random_seed=random_seed)
        found["kl"].attrs["method"] = found["method"].item()
        return found[["kl", "mcse"]].rename(kl=name, mcse=f"{name}_mcse")

    result = between(mixture, extended, "loss")
    if not _contains(choose_target(mixture.source, mixture.pmap.var_name, family), mixture.source):
        return result
    result = result.assign(
        between(extended, best(reading, replace(mixture, kind="plugin"), weights), "gain")
    )
    loss, gain = (float(result[name].sum()) for name in ("loss", "gain"))
    # Rows share their simulated draws, so their errors are added as if fully dependent.
    loss_error, gain_error = (float(result[f"{name}_mcse"].sum()) for name in ("loss", "gain"))
    cos = error = np.nan
    if gain + loss > _SAME:
        cos = np.sqrt(gain / (gain + loss))
        error = (
            0.5
            * (
                cos * loss_error
                + (loss / np.sqrt(gain * (gain + loss)) * gain_error if gain_error else 0)
            )
            / (gain + loss)
        )
    return result.assign(cos_angle=cos, cos_angle_mcse=error)


def _contains(family: Family, source: Ensemble) -> bool:
    """Whether the family contains the model: it then projects single draws onto themselves."""
    draws = source.draws
    rows = np.unique(np.linspace(0, source.size - 1, _CHECKED_ROWS).astype(int))
    for k in np.unique(np.linspace(0, len(draws) - 1, 3).astype(int)):
        one = source.with_draws(draws.subset(np.array([k]), np.ones(1)))
        params = one.project(family, rows)
        if params is None:
            return False
        image = Sampler(Ensemble.of_member(family, params, one.event_shape), np.arange(len(rows)))
        gap = closed_form(one, rows, *image)
        if gap is None or gap.kl.max() > _SAME:
            return False
    return True
