"""Okudo and Komaki's expansions of the risk and of the predictive densities."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.base import Family
from pymc_predictive.information.summary import in_family
from pymc_predictive.predictive import queries
from pymc_predictive.predictive.constructors import EventDims
from pymc_predictive.predictive.containers import as_floats
from pymc_predictive.predictive.values import query

if TYPE_CHECKING:
    from pymc_predictive.information.manifold import Manifold


def risk_expansion(
    point: Mapping[str, Any],
    model: Any = None,
    *,
    parallel: str | Mapping[str, Any] | None = "bayes",
    orthogonal: str | ArrayLike | None = "optimal",
    var_name: str | None = None,
    event_dims: EventDims = None,
    family: Family | None = None,
) -> xr.Dataset:
    """The n^-2 term by which shifting the MLE plugin changes its KL risk (Proposition III.2).

    The shifted plugin has the expectation parameter eta(MLE + parallel / n) + orthogonal / n. The
    default shifts are those of the Bayes extended plugin.

    Parameters
    ----------
    point, model, var_name, event_dims, family
        As for `geometry`. The point is the truth.
    parallel : "bayes", mapping or None
        The shift of the parameters. A mapping gives it by name, as numbers or as PyTensor
        expressions of the model's variables, since its derivative counts too. A parameter that is
        left out is not shifted.
    orthogonal : "optimal", array_like or None
        A shift of eta at right angles to the model, laid out as ``orthogonal_shift`` is in
        `geometry`.

    Returns
    -------
    Dataset
        The limit of n^2 (risk - risk of the MLE plugin) as ``total``, and its parts ``parallel``
        and ``orthogonal``. A negative number is an improvement.

    Examples
    --------
    Shrinking a normal mean by the factor 1 - 1 / n pays where the mean is below sqrt(2):

    >>> with pm.Model():
    ...     mu = pm.Flat("mu")
    ...     _ = pm.Normal("y", mu, 1.0, observed=[0.0])
    ...     change = pp.risk_expansion({"mu": 1.0}, parallel={"mu": -mu}, orthogonal=None)
    >>> float(change["total"].round(9))
    -0.5
    """
    from pymc_predictive.information.manifold import Manifold

    manifold = Manifold(point, model, var_name, event_dims, family)
    alpha, spread = _parallel(manifold, parallel)
    along = alpha @ alpha / 2 + spread + alpha @ manifold.log_volume_slope
    beta = _orthogonal(manifold, orthogonal)
    across = np.vdot(beta, beta / 2 - manifold.orthogonal_shift)
    return xr.Dataset({"parallel": along, "orthogonal": across, "total": along + across})


def _parallel(manifold: "Manifold", given: Any) -> tuple[np.ndarray, float]:
    """The shift in the frame, and the sum of its derivatives along their own coordinates."""
    if isinstance(given, str) and given == "bayes":
        return manifold.parallel_shift, manifold.parallel_spread
    if given is not None and not isinstance(given, Mapping):
        raise PredictiveError(f'parallel must be "bayes", a dict or None, not {given!r}.')
    chart = manifold.chart
    field = chart.vector_field(manifold.graph, given or {})
    (shift,), (slopes,) = field(chart.point), field(chart.point, np.eye(len(chart.point)))
    if not np.isfinite(shift.sum() + slopes.sum()):
        raise PredictiveError("The parallel shift must be finite and smooth at the point.")
    return manifold.coframe @ shift, np.trace(slopes)


def _orthogonal(manifold: "Manifold", given: Any) -> np.ndarray:
    """The shift in the frame."""
    optimal = manifold.orthogonal_shift
    if given is None:
        return np.zeros_like(optimal)
    if isinstance(given, str):
        if given != "optimal":
            raise PredictiveError(f'orthogonal must be "optimal", an array or None, not {given!r}.')
        return optimal
    places = in_family(manifold, np.arange(optimal.size))
    if isinstance(given, xr.DataArray) and set(given.dims) == set(places.dims):
        given = given.transpose(*places.dims).reindex(places.indexes)
    values = as_floats(given, "orthogonal")
    if values.shape != places.shape or not np.isfinite(values).all():
        raise PredictiveError(
            f"orthogonal needs finite numbers along {dict(places.sizes)}, with the labels that "
            "`geometry` gives to orthogonal_shift."
        )
    flat = values.ravel()[np.argsort(places.values, axis=None)].reshape(*optimal.shape, 1)
    shift = np.linalg.solve(manifold.from_frame, flat)[..., 0]
    if np.linalg.norm(shift - manifold.normal_part(shift)) > 1e-6 * np.linalg.norm(shift):
        raise PredictiveError(
            "orthogonal is not at right angles to the model in the Fisher metric. Give its part "
            "along the model as `parallel`."
        )
    return shift


def density_expansion(
    point: Mapping[str, Any],
    value: ArrayLike,
    model: Any = None,
    *,
    var_name: str | None = None,
    event_dims: EventDims = None,
    family: Family | None = None,
) -> xr.Dataset:
    """The 1 / n terms by which the Bayes predictives differ from the MLE plugin (Theorem III.2).

    After n replicates, the extended plugin's density is close to
    ``exp(plugin_logp) * (1 + (parallel + orthogonal_extended) / n)``, and the mixture's to the same
    with ``orthogonal_mixture`` (Komaki, 1996). Far in the tails, these series can be negative.

    Parameters
    ----------
    point, model, var_name, event_dims, family
        As for `geometry`. The point is the MLE.
    value : array_like
        Outcomes, as for `Predictive.logp`. The terms are NaN outside the support.

    Returns
    -------
    Dataset
        ``plugin_logp``, ``parallel``, ``orthogonal_extended`` and ``orthogonal_mixture``.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Flat("mu"), 1.0, observed=[0.0])
    ...     terms = pp.density_expansion({"mu": 0.0}, [0.0, 2.0])
    >>> terms["orthogonal_mixture"].values.round(9)
    array([-0.5,  1.5])
    """
    from pymc_predictive.information.manifold import Manifold, inner

    manifold = Manifold(point, model, var_name, event_dims, family)
    source, tangents = manifold.state.source, manifold.tangents
    with queries.naming(manifold.name):
        asked = query(manifold.state, value)
        logp = queries.logp(source, asked.value, asked.rows)
    rows = np.arange(source.size) if asked.rows is None else asked.rows

    def by_event(vectors: np.ndarray) -> np.ndarray:
        return vectors.reshape(source.size, -1, *vectors.shape[2:])[rows]

    score, own = manifold.scores(asked.value, rows), by_event(tangents)
    along = score @ own
    theta, eta = manifold.laplacians
    bend = theta - tangents @ inner(tangents, eta)
    square = np.sum(along**2, axis=-1) - np.sum(own**2, axis=(1, 2))[:, None]
    terms = {
        "parallel": along @ manifold.parallel_shift,
        "orthogonal_extended": np.sum(score * by_event(manifold.orthogonal_shift)[:, None], -1),
        "orthogonal_mixture": (square + np.sum(score * by_event(bend)[:, None], -1)) / 2,
    }
    found = {name: np.where(np.isfinite(logp), x, np.nan) for name, x in terms.items()}
    return xr.Dataset({k: asked.label(x, k) for k, x in {"plugin_logp": logp, **found}.items()})
