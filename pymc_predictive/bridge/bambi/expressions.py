"""The variables and calls of a formula, cut loose from the model that they were fitted in."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from formulae import transforms
from formulae.terms import Variable
from formulae.terms.call_resolver import (
    LazyOperator,
    LazyValue,
    LazyVariable,
    get_function_from_module,
)

from pymc_predictive.errors import PredictiveError

# These only say how their first argument enters the design, which the fitted term records.
_MARKERS = (transforms.C, transforms.S, transforms.T, transforms.I, transforms.offset)


@dataclass(frozen=True, eq=False)
class Literal:
    """A value that is the same for any data."""

    value: Any

    def __call__(self, frame: pd.DataFrame) -> Any:
        return self.value


@dataclass(frozen=True, eq=False)
class Column:
    """A column of the data, as plain values of the kind that it held in training."""

    name: str
    dtype: Any

    def __call__(self, frame: pd.DataFrame) -> pd.Series:
        if (count := list(frame.columns).count(self.name)) != 1:
            raise PredictiveError(
                f"The formula needs one column named {self.name!r}, but the new data has {count}. "
                f"Its columns are {list(frame.columns)[:20]}."
            )
        missing = np.flatnonzero(frame[self.name].isna())
        if missing.size:
            raise PredictiveError(
                f"The column {self.name!r} has {missing.size} missing values, the first in row "
                f"{missing[0]}. Drop or impute those rows."
            )
        values = pd.Series(frame[self.name].to_numpy()).infer_objects()
        if not pd.api.types.is_numeric_dtype(self.dtype):
            return values
        if not pd.api.types.is_numeric_dtype(values):
            raise PredictiveError(
                f"The column {self.name!r} held numbers in training, but now has dtype "
                f"{frame[self.name].dtype}. Convert it with pandas.to_numeric."
            )
        trained = getattr(self.dtype, "numpy_dtype", self.dtype)
        return values.astype(np.result_type(values.dtype, trained))


class CategoricalColumn(Column):
    """A column for a function that may read the order or the codes of the categories."""

    def __call__(self, frame: pd.DataFrame) -> pd.Series:
        values, categories = super().__call__(frame), self.dtype.categories
        unseen = pd.Index(values[categories.get_indexer(values) < 0].unique())
        if unseen.empty:
            return values.astype(self.dtype)
        if self.dtype.ordered:
            raise PredictiveError(
                f"The column {self.name!r} has the levels {unseen[:5].tolist()}, which have no "
                f"place in its order, {categories.tolist()}."
            )
        return values.astype(pd.CategoricalDtype(categories.append(unseen)))


@dataclass(frozen=True, eq=False)
class Call:
    """A function, or a fitted stateful transform, of other expressions."""

    function: Callable[..., Any]
    args: tuple["Expression", ...]
    kwargs: Mapping[str, "Expression"] = field(default_factory=dict)

    def __call__(self, frame: pd.DataFrame) -> Any:
        args = [x(frame) for x in self.args]
        kwargs = {key: x(frame) for key, x in self.kwargs.items()}
        # Values that are not finite are refused by name afterwards.
        with np.errstate(all="ignore"):
            return self.function(*args, **kwargs)


Expression = Literal | Column | Call


def expression_of(component: Any, training: pd.DataFrame) -> Expression:
    """What one of formulae's variables or calls computes, before any coding of its levels."""
    if isinstance(component, Variable):
        return Column(component.name, training[component.name].dtype)
    return resolve(component.call, component.env, training)


def resolve(lazy: Any, env: Any, training: pd.DataFrame) -> Expression:
    """A node of formulae's syntax tree, with its names looked up once and for all."""
    if isinstance(lazy, LazyValue):
        return Literal(lazy.value)
    if isinstance(lazy, LazyVariable):
        if lazy.name in training:
            return Column(lazy.name, training[lazy.name].dtype)
        return Literal(deepcopy(env.namespace[lazy.name]))
    if isinstance(lazy, LazyOperator):
        function, keywords = lazy.op, {}
    else:
        function = deepcopy(lazy.stateful_transform) or get_function_from_module(lazy.callee, env)
        keywords = lazy.kwargs
    given = [resolve(x, env, training) for x in (*lazy.args, *keywords.values())]
    if function in _MARKERS:
        return given[0]
    if function is transforms.binary:
        success = given[1] if len(given) > 1 else Literal(min(given[0](training)))
        return Call(_indicator, (given[0], success))
    given, count = [_as_argument(x) for x in given], len(lazy.args)
    call = Call(function, tuple(given[:count]), dict(zip(keywords, given[count:], strict=True)))
    value = call(training)
    # A statistic of the training rows, such as their mean or the knots of a spline, is fitted.
    return call if np.shape(value)[:1] == (len(training),) else Literal(value)


def _as_argument(x: Expression) -> Expression:
    if isinstance(x, Column) and isinstance(x.dtype, pd.CategoricalDtype):
        return CategoricalColumn(x.name, x.dtype)
    return x


def _indicator(values: pd.Series, success: Any) -> np.ndarray:
    """Formulae's ``binary``, which would pick its success level again from each new frame."""
    return np.where(values == success, 1, 0)
