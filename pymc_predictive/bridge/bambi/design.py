"""From a DataFrame to design matrices and group indexes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from pymc_predictive.bridge.bambi import ROWS
from pymc_predictive.bridge.bambi.expressions import Column, Expression, expression_of
from pymc_predictive.errors import PredictiveError

Columns = Callable[[pd.DataFrame], np.ndarray]
"""Gives a matrix with a row for each row of the frame."""


@dataclass(frozen=True, eq=False)
class Numeric:
    """A numeric variable or call."""

    name: str
    expression: Expression

    def __call__(self, frame: pd.DataFrame) -> np.ndarray:
        values = np.asarray(self.expression(frame), dtype=float)
        values = np.full(len(frame), values) if values.ndim == 0 else values
        values = values.reshape(len(values), -1)
        if (bad := np.flatnonzero(~np.isfinite(values).all(axis=1))).size:
            raise PredictiveError(
                f"{self.name!r} is not finite in {bad.size} rows, the first being row {bad[0]}. "
                "Drop or correct those rows."
            )
        return values


@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical variable or call, with its levels in training."""

    name: str
    expression: Expression
    levels: pd.Index

    @classmethod
    def of(cls, component: Any, training: pd.DataFrame) -> "Factor":
        expression = expression_of(component, training)
        if isinstance(expression, Column):
            # A new level need not have the type of the old ones.
            expression = Column(expression.name, np.dtype(object))
        return cls(component.name, expression, pd.Index(component.levels, dtype=object))

    def codes(self, frame: pd.DataFrame) -> tuple[np.ndarray, list[Any]]:
        """Each row's place among the training levels followed by the unseen ones, and those."""
        rows, present = pd.factorize(pd.Series(self.expression(frame)), use_na_sentinel=False)
        # A dict matches 1, 1.0 and True, whatever the dtype of the column.
        places = {level: k for k, level in enumerate(self.levels)}
        unseen = sorted((level for level in present if level not in places), key=str)
        if confused := {*map(str, unseen)} & {*map(str, self.levels)}:
            raise PredictiveError(
                f"The level {min(confused)} of {self.name!r} looks like a training level but has "
                f"another type. Give the levels as {self.levels.inferred_type} values."
            )
        places |= {level: len(self.levels) + k for k, level in enumerate(unseen)}
        return np.array([places[level] for level in present])[rows], unseen


@dataclass(frozen=True, eq=False)
class Contrasts:
    """A factor, coded by a row of numbers for each level."""

    factor: Factor
    matrix: np.ndarray

    def __call__(self, frame: pd.DataFrame) -> np.ndarray:
        codes, unseen = self.factor.codes(frame)
        if unseen:
            raise PredictiveError(
                f"{self.factor.name!r} has the levels {unseen[:5]}, which have no coefficient. The "
                f"training levels are {self.factor.levels[:20].tolist()}. Only the groups of a "
                "term such as (1|group) may be new."
            )
        return self.matrix[codes]


@dataclass(frozen=True, eq=False)
class Product:
    """A term: every product of one column from each part. With no parts, it is the intercept."""

    parts: tuple[Columns, ...]

    @classmethod
    def of(cls, term: Any, training: pd.DataFrame) -> "Product":
        """Read one of formulae's terms."""
        parts = (
            Contrasts(Factor.of(x, training), np.array(x.contrast_matrix.matrix, dtype=float))
            if x.kind == "categoric"
            else Numeric(x.name, expression_of(x, training))
            for x in ([] if term.kind == "intercept" else term.components)
        )
        return cls(tuple(parts))

    def __call__(self, frame: pd.DataFrame) -> np.ndarray:
        return reduce(_row_products, (part(frame) for part in self.parts), np.ones((len(frame), 1)))


def _row_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)


@dataclass(frozen=True, eq=False)
class HilbertBasis:
    """The basis functions of an HSGP term (Solin and Särkkä, 2020), in PyMC's order."""

    inputs: Columns
    centre: np.ndarray
    scale: float
    counts: np.ndarray
    bounds: np.ndarray

    def __call__(self, frame: pd.DataFrame) -> np.ndarray:
        inputs = (self.inputs(frame) - self.centre) / self.scale
        grids = np.meshgrid(*(np.arange(1, count + 1) for count in self.counts))
        waves = (
            np.sin(np.outer(x + bound, np.pi * orders / (2 * bound))) / np.sqrt(bound)
            for x, orders, bound in zip(inputs.T, grids, self.bounds, strict=True)
        )
        return reduce(np.multiply, waves)


@dataclass(frozen=True, eq=False)
class Grouping:
    """The right side of a group term: one factor, or the combinations of several."""

    factors: tuple[Factor, ...]

    def __call__(self, frame: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
        """Each row's index into the groups that are present, and Bambi's labels for those."""
        codes, names = [], []
        for factor in self.factors:
            own, unseen = factor.codes(frame)
            codes.append(own)
            names.append([str(level) for level in (*factor.levels, *unseen)])
        present, index = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
        labels = [":".join(own[k] for own, k in zip(names, row, strict=True)) for row in present]
        return index.ravel(), labels


def index_name(dim: str) -> str:
    """The container that indexes a dim of groups."""
    return f"{dim}_index"


@dataclass(frozen=True, eq=False)
class Design:
    """Turns a DataFrame into the data and coords of the rebuilt model."""

    matrices: Mapping[str, Sequence[Columns]]
    """For each container, its blocks of columns."""
    groupings: Mapping[str, Grouping]
    """For each dim of groups, how rows are assigned to them."""
    refusal: str | None = None
    """Why the formula has no meaning at new rows."""

    def __call__(self, data: Any) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        if self.refusal:
            raise PredictiveError(self.refusal)
        frame = _as_frame(data)
        values = {
            name: np.hstack([block(frame) for block in blocks])
            for name, blocks in self.matrices.items()
        }
        coords: dict[str, Any] = {ROWS: range(len(frame))}
        for dim, grouping in self.groupings.items():
            values[index_name(dim)], coords[dim] = grouping(frame)
        return values, coords

    def probed(self, training: pd.DataFrame) -> "Design":
        """The design, set to refuse new rows if a row's values depend on the other rows."""
        whole = self._by_row(training)
        for rows in (slice(None, None, -2), slice(1), slice(-1, None)):
            try:
                part = self._by_row(training.iloc[rows])
                same = all(_agree(a[rows], b) for a, b in zip(whole, part, strict=True))
            except Exception:  # The user's function may fail in any way on a few rows.
                same = False
            if not same:
                refusal = (
                    "A function or an array in the formula gives a row other values when the other "
                    "rows change, so new rows are not determined. Compute it as a column of the "
                    "data, or use a stateful transform such as scale, center or bs."
                )
                return replace(self, refusal=refusal)
        return self

    def _by_row(self, frame: pd.DataFrame) -> list[np.ndarray]:
        values, coords = self(frame)
        labels = [np.array(coords[dim])[values[index_name(dim)]] for dim in self.groupings]
        return [*(values[name] for name in self.matrices), *labels]


def _agree(a: np.ndarray, b: np.ndarray) -> bool:
    if a.dtype.kind != "f" or a.shape != b.shape:
        return np.array_equal(a, b)
    return np.allclose(a, b, rtol=1e-6, atol=1e-12)


def check_reproduces(name: str, ours: np.ndarray, fitted: Any) -> None:
    """Refuse a term whose training values do not come out as Bambi has them."""
    if not _agree(ours, np.reshape(fitted, (len(fitted), -1))):
        raise PredictiveError(
            f"Evaluating {name!r} again on the training data does not give the values that the "
            "model was fitted to. Compute it as a column of the data, and fit again."
        )


def _as_frame(data: Any) -> pd.DataFrame:
    try:
        frame = pd.DataFrame(data) if isinstance(data, Mapping) else data
    except ValueError as error:
        raise PredictiveError(f"The new data does not make a DataFrame: {error}") from None
    if not isinstance(frame, pd.DataFrame):
        raise PredictiveError(
            f"New data for a Bambi model must be a pandas DataFrame, not a {type(data).__name__}."
        )
    if not len(frame):
        raise PredictiveError("The new data has no rows.")
    return frame
