"""Bambi's terms as PyMC variables, named and dimensioned as in its traces."""

from collections.abc import Mapping, Sequence
from typing import Any

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from bambi.utils import get_aliased_name

from pymc_predictive.bridge.bambi import ROWS
from pymc_predictive.bridge.bambi.design import (
    Columns,
    Design,
    Factor,
    Grouping,
    HilbertBasis,
    Numeric,
    Product,
    check_reproduces,
    index_name,
)
from pymc_predictive.bridge.bambi.expressions import Call, Literal, expression_of, resolve
from pymc_predictive.errors import PredictiveError


def latent(name: str, prior: Any, dims: Sequence[str], args: Mapping[str, Any]) -> Any:
    """A variable with this prior, or a flat one where the prior is a model of its own."""
    distribution = prior.dist or getattr(pm, prior.name, None)
    if isinstance(distribution, type) and issubclass(distribution, pm.Distribution):
        return distribution(name, **args, dims=dims or None)
    return _flat(name, dims)


def _flat(name: str, dims: Sequence[str]) -> Any:
    return pm.Flat(name, dims=dims or None)


def _declare(coords: Mapping[str, Any], term: Any = None) -> list[str]:
    """Add a term's coords to the model in context, under its alias if it has one."""
    model, dims = pm.modelcontext(None), []
    for dim, labels in coords.items():
        if term is not None and term.alias:
            own = dim[dim.rindex("__") :] if "|" in term.name else dim.removeprefix(term.name)
            dim = term.alias + own
        if dim not in model.coords:
            model.add_coord(dim, list(labels))
        dims.append(dim)
    return dims


class Predictors:
    """Writes linear predictors into the model in context, and records how to fill their data."""

    def __init__(self, spec: bmb.Model, response: Any, training: pd.DataFrame) -> None:
        self.spec, self.training = spec, training
        self.response_dims = _declare(response.coords)
        """The levels of a categorical response, each of which has its own coefficients."""
        self._matrices: dict[str, Sequence[Columns]] = {}
        self._groupings: dict[str, Grouping] = {}

    def design(self) -> Design:
        """The way from a DataFrame to every container made so far."""
        return Design(self._matrices, self._groupings).probed(self.training)

    def linear(self, component: Any) -> Any:
        """One parameter's linear predictor."""
        terms = [*filter(None, [component.intercept_term]), *component.common_terms.values()]
        blocks: list[Columns] = [self._columns(term.name, term.term) for term in terms]
        coefficients = [self._coefficient(term) for term in terms]
        for term in component.hsgp_terms.values():
            blocks.append(self._basis(term))
            dims = _declare(term.coords, term) + self.response_dims
            coefficients.append(_flat(f"{get_aliased_name(term)}_weights", dims))
        parts = [self._group(term, component) for term in component.group_specific_terms.values()]
        if blocks:
            ndim = 1 + len(self.response_dims)
            stacked = pt.concatenate([pt.atleast_Nd(x, n=ndim) for x in coefficients])
            parts.append(pt.dot(self._matrix(component.name, blocks), stacked))
        for term in component.offset_terms.values():
            offset = self._matrix(term.name, [self._columns(term.name, term.term)])
            parts.append(offset if self.response_dims else offset[:, 0])
        if not parts:
            return self._matrix(component.name, [Numeric("0", Literal(0))])[:, 0]
        return sum(parts[1:], parts[0])

    def trials(self, response: Any) -> Any:
        """The second argument of a response such as ``p(y, n)``."""
        (component,) = response.term.components
        lazy = [*component.call.args, *component.call.kwargs.values()][-1]
        expression = resolve(lazy, component.env, self.training)
        counts = Numeric(str(lazy), Call(_counts, (expression, Literal(str(lazy)))))
        check_reproduces(response.name, counts(self.training), response.data[:, 1])
        if isinstance(expression, Literal) and np.ndim(expression.value) == 0:
            return int(expression.value)
        return self._matrix("trials", [counts])[:, 0].astype("int64")

    def _columns(self, name: str, term: Any) -> Product:
        columns = Product.of(term, self.training)
        check_reproduces(name, columns(self.training), term.data)
        return columns

    def _matrix(self, name: str, blocks: Sequence[Columns]) -> Any:
        name = f"{name}__design"
        self._matrices[name] = blocks
        values = np.hstack([block(self.training) for block in blocks])
        return pm.Data(name, values, dims=(ROWS, f"{name}_column"))

    def _coefficient(self, term: Any) -> Any:
        name, dims = get_aliased_name(term), _declare(term.coords, term) + self.response_dims
        if term.kind == "intercept" and self.spec.center_predictors:
            # Its prior is that of the centred intercept, which the trace does not hold.
            return _flat(name, dims)
        args = {
            key: x[:, None] if self.response_dims and np.ndim(x) == 1 and term.coords else x
            for key, x in term.prior.args.items()
        }
        return latent(name, term.prior, dims, args)

    def _basis(self, term: Any) -> HilbertBasis:
        if term.by_levels is not None or term.drop_first:
            raise PredictiveError(
                f"The term {term.name!r} is not supported: HSGP terms work without `by` and "
                "`drop_first`. Write the model in PyMC."
            )
        (component,) = term.term.components
        inputs = Numeric(term.name, expression_of(component, self.training))
        check_reproduces(term.name, inputs(self.training), term.data)
        # PyMC centres the inputs again, on the middle of their range.
        centre = (term.data.min(axis=0) + term.data.max(axis=0)) / 2
        scale = term.maximum_distance if term.scale_predictors else 1
        return HilbertBasis(inputs, centre, scale, np.array(term.m), np.array(term.L[0]))

    def _group(self, term: Any, component: Any) -> Any:
        """A group term's part of the predictor."""
        dim, *slope_dims = _declare(term.coords, term)
        effects = self._effects(term, component, dim, slope_dims + self.response_dims)
        if dim not in self._groupings:
            factors = (Factor.of(x, self.training) for x in term.term.factor.components)
            self._groupings[dim] = Grouping(tuple(factors))
            index, labels = self._groupings[dim](self.training)
            positions = pd.Index(term.groups).get_indexer_for(labels)[index]
            check_reproduces(term.name, positions[:, None], term.group_index)
            pm.Data(index_name(dim), positions, dims=ROWS)
        effects = effects[pm.modelcontext(None)[index_name(dim)]]
        if term.kind == "intercept":
            return effects
        slopes = self._matrix(term.name, [self._columns(term.name, term.term.expr)])
        slopes = slopes[:, :, None] if self.response_dims else slopes
        return (effects * slopes).sum(axis=1) if slope_dims else effects * slopes[:, 0]

    def _effects(self, term: Any, component: Any, dim: str, inner: list[str]) -> Any:
        """The effects in centred form, since the trace lacks the standardised ones."""
        name, prior = get_aliased_name(term), term.prior
        args = {
            key: _flat(f"{name}_{term.hyperprior_alias.get(key, key)}", inner)
            if isinstance(value, bmb.Prior)
            else value
            for key, value in prior.args.items()
        }
        if self._is_noncentered(prior, component):
            # Bambi then fits offset * sigma, whatever the prior gives as mu.
            return pm.Normal(name, 0, args["sigma"], dims=[dim, *inner])
        return latent(name, prior, [dim, *inner], args)

    def _is_noncentered(self, prior: Any, component: Any) -> bool:
        """The prior's own choice, else the parameter's, else the model's."""
        default, own = self.spec.noncentered, getattr(prior, "noncentered", None)
        default = default.get(component.name, True) if isinstance(default, dict) else default
        return default if own is None else own


def _counts(values: Any, name: str) -> Any:
    if np.any((values < 0) | (values != np.floor(values))):
        raise PredictiveError(f"The trials {name!r} must be whole numbers, and not negative.")
    return values
