"""The ``Predictive`` that every constructor returns."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.low_rank_normal import LowRankNormal
from pymc_predictive.predictive import queries
from pymc_predictive.predictive.containers import as_floats
from pymc_predictive.predictive.queries import naming
from pymc_predictive.predictive.state import State
from pymc_predictive.predictive.values import labelled, query

Seed = int | Sequence[int] | np.random.Generator | np.random.SeedSequence | None

_REPLICATES = 5


class Predictive:
    """The distribution of one new observation at each row.

    It is an immutable snapshot: later changes to the model or the trace do not reach it, and
    threads may share it. Build one with `mixture`, `extended_plugin`, `plugin` or `truth`.

    Results carry the model's dims and coords. Arrays, lists and pandas objects broadcast against
    them as in NumPy, and a ``DataArray`` aligns by name and label.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     x = pm.Data("x", [0.0, 1.0, 2.0])
    ...     _ = pm.Normal("y", pm.Normal("b") * x, 1.0, observed=[0.1, 0.9, 2.2])
    >>> posterior = xr.Dataset({"b": ("draw", [0.9, 1.0, 1.1])})
    >>> new = pp.mixture(posterior, model).at({"x": [3.0, 10.0]})
    >>> new.mean().values.round(3), new.logp([3.0, 10.0]).values.round(3)
    (array([ 3., 10.]), array([-0.949, -1.223]))
    """

    def __init__(self, state: State) -> None:
        self._state = state

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictive, (self._state,)

    def __repr__(self) -> str:
        state = self._state
        sizes = dict(zip(state.pmap.dims, state.source.lengths, strict=True))
        return f"<Predictive {self.kind} of {state.pmap.var_name!r}: {sizes}>"

    def _label(self, array: np.ndarray, *lead: str, **labels: pd.Index) -> xr.DataArray:
        state, pmap = self._state, self._state.pmap
        return labelled(
            array, (*pmap.dims, *lead), state.labels | labels, pmap.var_name, pmap.order
        )

    @property
    def kind(self) -> str:
        """Which predictive this is, such as "mixture", "extended_plugin", "plugin" or "truth"."""
        return self._state.kind

    @property
    def attrs(self) -> dict[str, float]:
        """Figures about how it was made, such as the KL that `compress` achieved."""
        return dict(self._state.notes)

    def at(
        self,
        data: Any = None,
        *,
        coords: Mapping[str, Any] | None = None,
        random_seed: Seed = None,
    ) -> "Predictive":
        """Move the predictive to new values of the model's ``pm.Data``.

        Unlike ``pm.set_data``, this needs no dummy outcomes, and statistics of the training rows
        inside the graph, such as ``x.mean()``, keep their training values.

        Parameters
        ----------
        data : mapping
            New values by container name. Every container on a changed row axis must be given.
            Labelled columns are matched by name.
        coords : mapping, optional
            New labels by dim. Groups are matched by label, and indexes in ``data`` refer to these
            labels. An unseen group's effect is integrated over its population.
        random_seed : optional
            Chooses the nodes of that integration. The default is a fixed choice.

        Examples
        --------
        >>> with pm.Model(coords={"group": ["a", "b"]}):
        ...     effect = pm.Normal("effect", 0, 2, dims="group")
        ...     _ = pm.Normal("y", effect[pm.Data("g", [0, 1])], 1, observed=[0, 0])
        ...     truth = pp.truth({"effect": [-1, 1]})
        >>> new = truth.at({"g": [0, 1]}, coords={"group": ["b", "unseen"]})
        >>> new.var().values.round(2)
        array([1., 5.])
        """
        seed = (
            None if random_seed is None else int(np.random.default_rng(random_seed).integers(2**63))
        )
        with naming(self._state.pmap.var_name):
            return Predictive(self._state.at(data, coords, seed))

    def logp(self, value: ArrayLike) -> xr.DataArray:
        """The log density, or log mass, reduced over the event dims.

        It is minus infinity outside the support, and NaN where the value is missing.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Poisson("y", pm.Exponential("rate", 1), observed=[1, 3])
        ...     truth = pp.truth({"rate": 2.0})
        >>> truth.logp([0, -1, np.nan]).values
        array([ -2., -inf,  nan])
        """
        name = self._state.pmap.var_name
        with naming(name):
            asked = query(self._state, value)
            return asked.label(queries.logp(self._state.ensemble, asked.value, asked.rows), name)

    def _log_tail(self, value: ArrayLike, upper: bool) -> xr.DataArray:
        name = self._state.pmap.var_name
        with naming(name):
            asked = query(self._state, value)
            found = queries.log_tail(self._state.ensemble, asked.value, asked.rows, upper)
        return asked.label(found, name)

    def logcdf(self, value: ArrayLike) -> xr.DataArray:
        """Log P(Y <= value), accurate far into both tails. See `cdf`."""
        return self._log_tail(value, upper=False)

    def logccdf(self, value: ArrayLike) -> xr.DataArray:
        """Log P(Y > value), accurate far into both tails. See `cdf`."""
        return self._log_tail(value, upper=True)

    def cdf(self, value: ArrayLike) -> xr.DataArray:
        """P(Y <= value) for a scalar outcome, from the densities and not from counted draws.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Normal("y", pm.Flat("mu"), 1, observed=[0.0])
        ...     truth = pp.truth({"mu": 0.0})
        >>> float(truth.cdf(0)), f"{float(truth.sf(10)):.3g}", float(truth.logcdf(-100).round())
        (0.5, '7.62e-24', -5006.0)
        """
        log = self.logcdf(value)
        return log.copy(deep=False, data=np.exp(log.values))

    def sf(self, value: ArrayLike) -> xr.DataArray:
        """P(Y > value). See `cdf`."""
        log = self.logccdf(value)
        return log.copy(deep=False, data=np.exp(log.values))

    def quantile(self, q: ArrayLike) -> xr.DataArray:
        """The least value whose `cdf` reaches ``q``; over event dims, that of each coordinate.

        Parameters
        ----------
        q : float or sequence of float
            Probabilities. A sequence adds a leading ``quantile`` dim.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Poisson("y", pm.Exponential("rate", 1), observed=[1, 3])
        ...     truth = pp.truth({"rate": 2.0})
        >>> truth.quantile([0.5, 0.999]).values, truth.interval(0.9).values
        (array([2., 8.]), array([0., 5.]))
        """
        levels = as_floats(q, "q")
        if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise PredictiveError(f"q must be a probability or a list of them, but is {q!r}.")
        ensemble = self._state.ensemble
        with naming(self._state.pmap.var_name):
            found = queries.quantile(ensemble, levels.ravel()).reshape(
                ensemble.lengths + levels.shape
            )
        if not levels.ndim:
            return self._label(found)
        return self._label(found, "quantile", quantile=pd.Index(levels))

    def interval(self, ci_prob: float | None = None) -> xr.DataArray:
        """The equal-tailed interval, as its two quantiles. See `quantile`.

        Parameters
        ----------
        ci_prob : float, optional
            The probability inside; by default ArviZ's ``rcParams["stats.ci_prob"]``.
        """
        if ci_prob is None:
            from arviz import rcParams

            ci_prob = rcParams["stats.ci_prob"]
        if not 0 < ci_prob <= 1:
            raise PredictiveError(f"ci_prob must be above 0 and at most 1, but is {ci_prob!r}.")
        return self.quantile([round((1 - ci_prob) / 2, 16), (1 + ci_prob) / 2])

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        with naming(self._state.pmap.var_name):
            return queries.moments(self._state.ensemble)

    def mean(self) -> xr.DataArray:
        """The mean of each coordinate; infinite or NaN where there is none.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Normal("y", pm.Flat("mu"), 4, observed=[0.0])
        ...     mix = pp.mixture(xr.Dataset({"mu": ("draw", [-2.0, 4.0])}))
        >>> float(mix.mean()), float(mix.var()), float(mix.std())
        (1.0, 25.0, 5.0)
        """
        return self._label(self._moments[0].copy())

    def var(self) -> xr.DataArray:
        """The variance of each coordinate, within and between draws. See `mean`."""
        return self._label(self._moments[1].copy())

    def std(self) -> xr.DataArray:
        """The standard deviation of each coordinate. See `mean`."""
        return self._label(np.sqrt(self._moments[1]))

    def draw(self, draws: int, random_seed: Seed = None) -> xr.DataArray:
        """Independent draws of the outcome, along a leading ``draw`` dim.

        In a mixture, the rows of one draw share their posterior draw and their groups' effects.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=[0, 1])
        ...     truth = pp.truth({"p": 1.0})
        >>> truth.draw(3, random_seed=1).values
        array([1, 1, 1])
        """
        if not isinstance(draws, Integral) or draws < 0:
            raise PredictiveError(f"draws must be a whole number of at least 0, but is {draws!r}.")
        ensemble, rng = self._state.ensemble, np.random.default_rng(random_seed)
        with naming(self._state.pmap.var_name):
            found = queries.draws(ensemble, ensemble.choose(int(draws), rng), rng)
        return self._label(found, "draw")

    def integration_error(self, value: ArrayLike) -> xr.DataArray:
        """The standard error that integrating over unseen groups leaves in `logp`.

        It is the spread of `logp` over independent sets of nodes, and zero without unseen groups.

        Examples
        --------
        >>> with pm.Model(coords={"group": ["a", "b"]}):
        ...     effect = pm.Normal("effect", 0, 2, dims="group")
        ...     _ = pm.Normal("y", effect[pm.Data("g", [0, 1])], 1, observed=[0, 0])
        ...     new = pp.truth({"effect": [-1, 1]}).at({"g": [0]}, coords={"group": ["c"]})
        >>> bool(new.integration_error([0.5]) < 1e-3)
        True
        """
        first = self.logp(value)
        others = range(1, _REPLICATES) if self._state.source.integrates else ()
        seed = self._state.placement.seed
        spread = [
            first.values,
            *(self.at(random_seed=[seed, k]).logp(value).values for k in others),
        ]
        with np.errstate(invalid="ignore"):
            shifts = [np.where(x == first.values, 0.0, x - first.values) for x in spread]
            return first.copy(data=np.std(shifts, axis=0, ddof=len(shifts) > 1))

    @property
    def params(self) -> xr.Dataset:
        """The likelihood's parameters at each row, under PyMC's names. A mixture has none.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Exponential("y", pm.HalfFlat("lam"), observed=[1.0])
        ...     ext = pp.extended_plugin(xr.Dataset({"lam": ("draw", [1.0, 3.0])}))
        >>> float(ext.params["lam"])
        1.5
        """
        state = self._state
        law, pmap = state.ensemble.law, state.pmap
        if len(state.ensemble.draws) > 1 or state.ensemble.integrates or not law.params:
            raise PredictiveError(
                f"This {self.kind} of {pmap.var_name!r} is not one member of a family with named "
                "parameters. Use extended_plugin for that, or `point` for a plugin's latent values."
            )
        params = state.parameters()
        if isinstance(law.family, LowRankNormal):
            params = {"mu": params["mu"], "cov": law.family.covariance(**params).matrix()}
        outer, labels, found = law.batch_ndim + law.joint_ndim, dict(state.labels), {}
        own = pmap.dims[outer:] or (f"{pmap.var_name}_category",)
        if own[0] in labels:
            labels[f"{own[0]}_bis"] = labels[own[0]]
        for name, x in params.items():
            dims = (*pmap.dims[:outer], own[0], f"{own[0]}_bis")[: x.ndim]
            found[name] = labelled(x, dims, labels, name, dims if x.ndim > outer else pmap.order)
        return xr.Dataset(found)

    @property
    def point(self) -> xr.Dataset:
        """The latent values at which a `plugin` or `truth` sits.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Poisson("y", pm.math.exp(pm.Flat("a")), observed=[1])
        ...     plug = pp.plugin(xr.Dataset({"a": ("draw", np.log([1.0, 3.0]))}))
        >>> float(np.exp(plug.point["a"]).round(6))
        2.0
        """
        state, found = self._state, {}
        if self.kind not in ("plugin", "truth"):
            raise PredictiveError(f"Only a plugin or a truth sits at a point; this is {self.kind}.")
        for name, x in state.draws.values.items():
            dims = [
                dim or f"{name}_dim_{k}" for k, dim in enumerate(state.pmap.variable_dims[name])
            ]
            found[name] = labelled(x[..., 0].copy(), dims, state.pmap.coords, name)
        return xr.Dataset(found)

    @property
    def weights(self) -> xr.DataArray:
        """The weights of the draws held, along ``sample``, with each one's chain and draw.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Normal("y", pm.Flat("mu"), 1, observed=[0.0])
        ...     mix = pp.mixture(xr.Dataset({"mu": ("draw", [0.0, 1.0])}), weights=[1, 3])
        >>> mix.weights.values, mix.nbytes
        (array([0.25, 0.75]), 16)
        """
        draws = self._state.draws
        coords = {
            "chain": ("sample", draws.chain.copy()),
            "draw": ("sample", draws.position.copy()),
        }
        return xr.DataArray(draws.weights.copy(), coords, "sample", name="weights")

    @property
    def nbytes(self) -> int:
        """The bytes of the draws or parameters, without labels, data or constants."""
        return self._state.draws.nbytes

    def dist(self) -> Any:
        """An unnamed PyMC distribution, to use inside another model.

        Its axes are the batch dims and then the event dims, and its rows are independent. It is
        PyMC's own distribution or ``Mixture`` where one fits, and otherwise a ``CustomDist`` that
        calls this predictive.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Poisson("y", pm.Exponential("rate", 1), observed=[1, 3])
        ...     dist = pp.truth({"rate": 2.0}).dist()
        >>> with pm.Model() as other:
        ...     demand = other.register_rv(dist, "demand")
        """
        from pymc_predictive.bridge.export import distribution

        with naming(self._state.pmap.var_name):
            return distribution(self._state.ensemble)

    def to_netcdf(
        self,
        path: str | PathLike[str],
        *,
        data: bool = True,
        mode: Literal["portable", "rows", "model"] = "portable",
    ) -> None:
        """Write a NetCDF file that `from_netcdf` opens. It never holds the observed outcomes.

        The write is atomic: a failure leaves any earlier file at ``path`` whole.

        Parameters
        ----------
        path : str or path
            Where to write.
        data : bool
            Whether to include the covariates of the present rows. Without them the file is small
            and can be shared, and answers only after `at`.
        mode : {"portable", "rows", "model"}
            A ``"portable"`` file answers at new data with no model code. Where the model has an
            operation that cannot be stored, ``"rows"`` saves the predictive bound to its present
            rows, and ``"model"`` saves it for ``from_netcdf(path, model=...)``.

        Examples
        --------
        >>> import tempfile
        >>> with pm.Model():
        ...     _ = pm.Normal("y", pm.Flat("b") * pm.Data("x", [1.0]), 1, observed=[0.0])
        ...     truth = pp.truth({"b": 2.0})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     truth.to_netcdf(f"{folder}/y.nc")
        ...     pp.from_netcdf(f"{folder}/y.nc").at({"x": [3.0]}).mean().values
        array([6.])
        """
        from pymc_predictive.predictive.storage.writing import write

        write(self._state, path, data=data, mode=mode)


def state_of(predictive: Any) -> State:
    """The inside of a predictive, for the layers above."""
    if not isinstance(predictive, Predictive):
        raise PredictiveError(f"Expected a Predictive, but got a {type(predictive).__name__}.")
    return predictive._state
