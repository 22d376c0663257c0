"""The geometry of a model at a point, labelled."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.base import Family
from pymc_predictive.predictive.constructors import EventDims
from pymc_predictive.predictive.values import labelled

if TYPE_CHECKING:
    from pymc_predictive.information.manifold import Manifold

_PARAMETERS = ("parameter", "parameter_bis", "parameter_ter")
_MOST_NUMBERS = 2**26


def geometry(
    point: Mapping[str, Any],
    model: Any = None,
    *,
    var_name: str | None = None,
    event_dims: EventDims = None,
    family: Family | None = None,
    tensors: bool = True,
) -> xr.Dataset:
    """The information geometry of a curved exponential family, from the model's graph alone.

    It tells before any sampling whether the extended plugin will be enough. After n replicates,
    the extended plugin has a KL risk ``gain_extended / n**2`` below that of the best plugin, and
    the mixture ``gain_mixture / n**2`` (Okudo and Komaki, Theorem III.3). With batch dims, one
    replicate is the whole design and the risk is summed over its rows, as in `projection`.

    Parameters
    ----------
    point : mapping
        A value for each latent variable that the likelihood reads. The results are in these
        variables, except that one with tied entries, such as a simplex, is in PyMC's
        unconstrained coordinates.
    model, var_name, event_dims, family
        As for `extended_plugin`. The family must contain the model.
    tensors : bool
        Whether to include the connections, the skewness and the curvature, which have three
        indices each.

    Returns
    -------
    Dataset
        ``gain_extended``, ``gain_mixture`` and ``cos_angle``, which is NaN where both vanish;
        ``fisher_information`` of one replicate and ``log_jeffreys``, half its log determinant;
        ``expectation``, the family's eta; the shifts ``parallel_shift`` of the parameters,
        ``orthogonal_shift`` of eta and ``total_shift`` of eta, each to be divided by n;
        ``e_connection``, ``m_connection``, ``skewness`` and ``mixture_curvature``. The parallel
        and total shifts are left out where the prior has hyperparameters or no slope.

    Examples
    --------
    The Fisher circle, where the gains are sigma^2 / 8 and (sigma^2 + 2) / 8:

    >>> with pm.Model():
    ...     angle = pm.Uniform("angle", -np.pi, np.pi)
    ...     mean = pm.math.stack([pm.math.cos(angle), pm.math.sin(angle)])
    ...     _ = pm.Normal("y", mean, 1.0, observed=np.zeros((5, 2)))
    ...     found = pp.geometry({"angle": 0.7}, event_dims=-1, family=pp.families.Normal(sigma=1))
    >>> float(found["gain_extended"].round(9)), float(found["gain_mixture"].round(9))
    (0.125, 0.375)
    """
    from pymc_predictive.information.manifold import Manifold

    manifold = Manifold(point, model, var_name, event_dims, family)
    normal, coframe = manifold.orthogonal_shift, manifold.coframe
    gain = np.sum(normal**2) / 2
    total = gain + manifold.projection_loss
    embedding = manifold.embedding
    found = {
        "gain_extended": gain,
        "gain_mixture": total,
        "cos_angle": np.sqrt(gain / total) if total else np.nan,
        "fisher_information": (_PARAMETERS[:2], coframe.T @ coframe),
        "log_jeffreys": np.log(np.abs(np.diagonal(coframe))).sum(),
        "expectation": in_family(manifold, embedding.family.expectation(**embedding.values)),
        "orthogonal_shift": _as_eta(manifold, normal),
    }
    # Nothing else depends on the prior, so one without a slope does not stand in its way.
    with suppress(PredictiveError):
        parallel = manifold.parallel_shift
        found["parallel_shift"] = (_PARAMETERS[0], manifold.frame @ parallel)
        found["total_shift"] = _as_eta(manifold, manifold.tangents @ parallel + normal)
    if tensors:
        found |= _tensors(manifold)
    dims = _PARAMETERS if tensors else _PARAMETERS[:2]
    return xr.Dataset(found, dict.fromkeys(dims, manifold.chart.labels))


def in_family(manifold: "Manifold", x: np.ndarray, *last: str) -> xr.DataArray:
    """Label an array that runs over the factors, the statistic and any further dims."""
    state, embedding = manifold.state, manifold.embedding
    dims = (*state.pmap.dims[: len(embedding.shape)], "statistic")
    shape = (*embedding.shape, len(embedding.labels), *x.shape[x.ndim - len(last) :])
    labels = state.labels | {"statistic": pd.Index(embedding.labels)}
    return labelled(x.reshape(shape), dims + last, labels, "", (*state.pmap.order, "statistic"))


def _as_eta(manifold: "Manifold", vectors: np.ndarray, *last: str) -> xr.DataArray:
    changes = manifold.from_frame @ vectors.reshape(*vectors.shape[:2], -1)
    return in_family(manifold, changes.reshape(vectors.shape), *last)


def _tensors(manifold: "Manifold") -> dict[str, Any]:
    coframe, size = manifold.coframe, len(manifold.coframe)
    if (count := 3 * size**3 + size * manifold.tangents.size) > _MOST_NUMBERS:
        raise PredictiveError(
            f"The connections and the curvature of {manifold.name!r} would hold {count:.1e} "
            "numbers. Pass tensors=False to get everything else."
        )
    e, m = np.empty((2, size, size, size))
    curvature = np.empty((*manifold.tangents.shape, size))
    for c, bend in enumerate(manifold.bends()):
        e[c], m[c] = bend.e_connection, bend.m_connection
        curvature[..., c] = manifold.normal_part(bend.eta)
    e, m = (np.einsum("abc,ai,bj,ck->ijk", x, *[coframe] * 3, optimize=True) for x in (e, m))
    return {
        "e_connection": (_PARAMETERS, e),
        "m_connection": (_PARAMETERS, m),
        "skewness": (_PARAMETERS, m - e),
        "mixture_curvature": _as_eta(manifold, coframe.T @ curvature @ coframe, *_PARAMETERS[:2]),
    }
