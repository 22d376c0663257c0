"""How the extended plugin approaches the mixture as its family grows."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families import legendre
from pymc_predictive.families.polynomial import Polynomial
from pymc_predictive.predictive import extended
from pymc_predictive.predictive.constructors import mixture
from pymc_predictive.predictive.core import state_of
from pymc_predictive.predictive.queries import naming
from pymc_predictive.predictive.values import labelled


def ladder(
    idata: Any,
    model: Any = None,
    *,
    degree: int = 12,
    bounds: Sequence[float] | None = None,
    tol: float | None = None,
    var_name: str | None = None,
    weights: Any = None,
) -> xr.Dataset:
    """KL(mixture || extended plugin) in the `families.Polynomial` of each degree.

    The loss never rises with the degree, though it may pause: a symmetric mixture gains nothing at
    odd degrees. It is that of the mixture cut to the bounds, since outside them the extended
    plugin is zero.

    Parameters
    ----------
    idata, model, var_name, weights
        As for `mixture`. The likelihood must be scalar and continuous.
    degree, bounds
        The highest degree and the interval, as for `families.Polynomial`.
    tol : float, optional
        Stop at the least degree whose loss is at most this many nats at every row.

    Returns
    -------
    Dataset
        For each row, ``loss`` along ``degree``, the interval's ``lower`` and ``upper`` ends, and
        the ``mass_outside`` them.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Flat("mu"), 1, observed=[0.0])
    ...     steps = pp.ladder(xr.Dataset({"mu": ("draw", [-1.0, 1.0])}), tol=1e-3)
    >>> int(steps["degree"][-1])
    4
    """
    family = Polynomial(degree, bounds)
    if tol is not None and not (isinstance(tol, Real) and float(tol) > 0):
        raise PredictiveError(f"tol must be a positive number of nats, not {tol!r}.")
    state = state_of(mixture(idata, model, var_name=var_name, weights=weights))
    source, pmap, name = state.source, state.pmap, state.pmap.var_name
    with naming(name):
        extended.choose_target(source, name, family)
        cut, eta, entropy = extended.cut_moments(source, family, np.arange(source.size))
    losses = []
    for k, theta in enumerate(legendre.fits(eta), start=1):
        if np.isnan(theta).any():
            raise extended.beyond_polynomial(name, k)
        cross_entropy = -theta[:, 0] - np.sum(theta[:, 1:] * eta[:, :k], axis=1)
        losses.append(np.maximum(cross_entropy - entropy, 0.0))
        if tol is not None and (losses[-1] <= tol).all():
            break
    else:
        if tol is not None:
            raise PredictiveError(
                f"At degree {degree}, {name!r} still loses {losses[-1].max():.2g} nats, which is "
                "above tol. Raise degree or tol, or use the mixture."
            )
    labels = state.labels | {"degree": pd.RangeIndex(1, len(losses) + 1)}

    def by_row(x: np.ndarray, *lead: str) -> xr.DataArray:
        shaped = x.reshape(x.shape[:-1] + source.shape)
        return labelled(shaped, (*lead, *pmap.dims), labels, "", pmap.order)

    found = {key: by_row(x) for key, x in cut.items()}
    return xr.Dataset({"loss": by_row(np.array(losses), "degree"), **found})
