"""A law averaged over weighted draws: the unlabelled core of every predictive."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy import special

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.averaging import pool
from pymc_predictive.families.base import Family, Params
from pymc_predictive.families.independent import Independent
from pymc_predictive.program import build
from pymc_predictive.program.draws import Block, Draws, even_slices
from pymc_predictive.program.evaluator import Consumer, Evaluator, Tile
from pymc_predictive.program.law import Law
from pymc_predictive.program.node import DATA, DRAW, RANDOM, SHAPE, Node, data_read, make, variables
from pymc_predictive.program.simplify import scalar

Rows = np.ndarray | None
"""Flat positions in the batch; None for all of them."""
Fold = Callable[[list[np.ndarray], np.ndarray, Any], Sequence[np.ndarray]]

_UNDERFLOW = np.log(1e-280)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """One mixture over the draws for each row. A plugin is the case of one draw.

    Arrays are (rows, *event, values): the batch is flat, and several outcomes per row come last.
    """

    law: Law
    evaluator: Evaluator
    seed: int = 0
    """Fixes the nodes that integrate unseen groups."""
    exposed: np.ndarray | None = None
    """Which rows touch an unseen group, where that is known."""

    @classmethod
    def of_member(cls, family: Family, params: Params, event_shape: Sequence[int]) -> "Ensemble":
        """One member of a family for each row, from parameters with the whole batch shape."""
        name, core = next(iter(family.core_ndims.items()))
        law = Law.of_member(family, event_shape, params[name].ndim - core)
        draws = Draws.independent({k: x[..., None] for k, x in params.items()}, 1)
        return cls(law, Evaluator(draws, {}, {}, law.cache))

    @property
    def draws(self) -> Draws:
        return self.evaluator.draws

    def with_draws(self, draws: Draws) -> "Ensemble":
        """The same law and data, over other draws."""
        return replace(self, evaluator=replace(self.evaluator, draws=draws))

    @cached_property
    def marginal(self) -> "Ensemble":
        """The same with nothing predicted jointly."""
        return replace(self, law=self.law.marginal) if self.law.joint_ndim else self

    def marginal_rows(self, rows: np.ndarray) -> np.ndarray:
        """The flat rows of ``marginal`` that make up these rows."""
        width = prod(self.event_shape[: self.law.joint_ndim])
        return (rows[:, None] * width + np.arange(width)).ravel()

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        """The outcome's shape: batch axes, then event axes."""
        return tuple(map(int, self.evaluator.whole(self.law.lengths)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.lengths[: self.law.batch_ndim]

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.lengths[self.law.batch_ndim :]

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def integrates(self) -> bool:
        """Whether some effect is integrated over its population."""
        return bool(self.law.density("logp").varies & RANDOM)

    def integrated_rows(self, most: int) -> np.ndarray:
        """A few of the rows that meet an unseen group."""
        rows = np.arange(self.size) if self.exposed is None else np.flatnonzero(self.exposed)
        return rows[:: len(rows) // most + 1]

    @property
    def member(self) -> Family | None:
        """The family, if each row's predictive is a single member of one."""
        return self.law.event_family if len(self.draws) == 1 and not self.integrates else None

    def validate(self) -> None:
        """Refuse unless every draw gives valid parameters at every row. The work is done once."""
        _ = self._valid

    @cached_property
    def _valid(self) -> bool:
        for violation, text in self.law.violations.items():
            if violation in self.draws.cache:
                continue
            shape = tuple(map(int, self.evaluator.whole(build.shape(violation))))

            def check(
                block: Block,
                tile: Tile,
                arrays: list[np.ndarray],
                x: Node = violation,
                text: str = text,
            ) -> None:
                if arrays[0].any():
                    names = [*variables([x], "latent"), *data_read([x])]
                    raise PredictiveError(
                        f"Invalid parameters: {self.law.name} needs {text}, which fails at these "
                        f"values of {', '.join(map(repr, names)) or 'its constants'}. Check that "
                        "the draws belong to this model, and that the data is in its range."
                    )

            self.evaluator.sweep([make("average", [violation], False)], shape, check)
            if not violation.varies & (DATA | SHAPE | RANDOM):
                self.draws.cache[violation] = np.zeros(0)
        return True

    def sweep(
        self, outputs: Sequence[Node], consume: Consumer, rows: Rows = None, value: Any = None
    ) -> None:
        """``Evaluator.sweep`` over this batch, with integration nodes where rows need them."""
        self.validate()
        evaluator, shape = self.evaluator, self.shape
        if not any(x.varies & RANDOM for x in outputs):
            return evaluator.sweep(outputs, shape, consume, rows=rows, value=value)

        def nodes(_: int) -> Iterable[Block]:
            # One block size for every formula, so that they all see the same nodes.
            probe = np.zeros((1, *self.event_shape, 1))
            size = evaluator.block_size([self.law.density("logp")], len(shape), probe)
            return self.draws.integration_blocks(size, self.seed)

        if self.exposed is None:
            return evaluator.sweep(outputs, shape, consume, rows=rows, value=value, blocks=nodes)
        rows = np.arange(self.size) if rows is None else rows
        for chosen, blocks in ((~self.exposed[rows], None), (self.exposed[rows], nodes)):
            at = np.flatnonzero(chosen)

            def placed(
                block: Block, tile: Tile, arrays: list[np.ndarray], at: np.ndarray = at
            ) -> None:
                consume(block, tile._replace(rows=at[tile.rows]), arrays)

            part = None if value is None else value[at]
            evaluator.sweep(outputs, shape, placed, rows=rows[at], value=part, blocks=blocks)
        return None

    def _averaged(self, node: Node, value: np.ndarray, rows: Rows, log: bool) -> np.ndarray:
        out = np.empty((len(value), value.shape[-1]))
        combine = np.logaddexp if log else np.add

        def accumulate(block: Block, tile: Tile, arrays: list[np.ndarray]) -> None:
            part, at = arrays[0][..., 0], (tile.rows, tile.values)
            out[at] = combine(out[at], part) if block.before else part

        if (node, log) not in self.law.cache:
            self.law.cache[node, log] = _average(build.unfill(node)[0], log)
        self.sweep([self.law.cache[node, log]], accumulate, rows, value)
        return out

    def log_mean(self, name: str, value: np.ndarray, rows: Rows = None) -> np.ndarray:
        """The mixture's "logp", "logcdf" or "logccdf", of shape (rows, values)."""
        node = self.law.density(name)
        if (name, "linear") not in self.law.cache:
            self.law.cache[name, "linear"] = _exponential(node)
        linear = self.law.cache[name, "linear"]
        if linear is None or len(self.draws) == 1:
            return self._averaged(node, value, rows, log=True)
        with np.errstate(all="ignore"):
            out = np.log(self._averaged(linear, value, rows, log=False))
        lost = np.flatnonzero((out < _UNDERFLOW).any(axis=1))
        if lost.size:
            out[lost] = self._averaged(
                node, value[lost], lost if rows is None else rows[lost], True
            )
        return out

    def log_by_draw(self, name: str, value: np.ndarray, rows: Rows = None) -> np.ndarray:
        """Each draw's "logp", "logcdf" or "logccdf", of shape (rows, values, draws).

        Unseen groups are integrated within each draw. A draw without weight gets minus infinity.
        """
        out = np.full((len(value), value.shape[-1], len(self.draws)), -np.inf)

        def store(block: Block, tile: Tile, arrays: list[np.ndarray]) -> None:
            part = out[tile.rows, tile.values]
            if block.nodes is None:
                part[..., block.owners] = arrays[0]
            else:
                owners, starts = np.unique(np.arange(len(self.draws))[block.owners], True)
                terms = arrays[0] + np.log(block.weights / self.draws.weights[block.owners])
                sums = np.logaddexp.reduceat(terms, starts, axis=-1)
                part[..., owners] = np.logaddexp(part[..., owners], sums)
            out[tile.rows, tile.values] = part

        self.sweep([self.law.density(name)], store, rows, value)
        return out

    def fold(
        self, outputs: Sequence[Node], first: Fold, merge: Fold, rows: Rows = None
    ) -> list[np.ndarray]:
        """Summarise outputs over the draws, row by row.

        ``first(arrays, weights, flat rows)`` summarises a block, from arrays whose leading axes
        are draws and rows. ``merge`` is the same for a stack of two such summaries.
        """
        flat = np.arange(self.size) if rows is None else rows
        results: dict[int, np.ndarray] = {}

        def step(block: Block, tile: Tile, arrays: list[np.ndarray]) -> None:
            mass, at = block.weights.sum(), flat[tile.rows]
            parts = first(
                [x[..., 0, :].transpose(-1, *range(x.ndim - 2)) for x in arrays],
                block.weights / mass,
                at,
            )
            if block.before:
                pairs = [
                    np.stack(np.broadcast_arrays(results[k][tile.rows], x))
                    for k, x in enumerate(parts)
                ]
                parts = merge(pairs, np.array([block.before, mass]) / (block.before + mass), at)
            for k, x in enumerate(parts):
                if k not in results:
                    results.setdefault(k, np.empty((len(flat), *x.shape[1:])))
                results[k][tile.rows] = x

        self.sweep(outputs, step, rows)
        return [results[k] for k in range(len(results))]

    def moments(self, rows: Rows = None) -> tuple[np.ndarray, np.ndarray] | None:
        """The mean and variance of each coordinate, if the law has formulas for them."""
        formulas = [self.law.formula("mean"), self.law.formula("var")]
        nodes = [build.pad(x, len(self.lengths)) for x in formulas if x is not None]
        if len(nodes) < 2:
            return None

        def pooled(arrays: list[np.ndarray], weights: np.ndarray, _: Any) -> Sequence[np.ndarray]:
            mean, var = pool(arrays[0], arrays[1], weights)
            return mean, np.where(np.isfinite(mean), var, np.inf)

        shape = (self.size if rows is None else len(rows), *self.event_shape)
        mean, var = self.fold(nodes, pooled, pooled, rows) if shape[0] else np.empty((2, *shape))
        return np.broadcast_to(mean, shape), np.broadcast_to(var, shape)

    def extremes(self, nodes: Sequence[Node], rows: Rows = None) -> np.ndarray:
        """The least and greatest value over draws of one number per row, (2, rows, nodes)."""

        def spread(arrays: list[np.ndarray], *_: Any) -> list[np.ndarray]:
            return [np.stack([x.min(axis=0), x.max(axis=0)], axis=-1) for x in arrays]

        def widen(arrays: list[np.ndarray], *_: Any) -> list[np.ndarray]:
            return [np.stack([x.min(axis=(0, 2)), x.max(axis=(0, 2))], axis=-1) for x in arrays]

        constants = [scalar(x) for x in nodes]
        out = np.empty((2, self.size if rows is None else len(rows), len(nodes)))
        out[...] = np.array(constants, float)
        varying = [k for k, c in enumerate(constants) if c is None]
        if varying and out.size:
            found = self.fold([nodes[k] for k in varying], spread, widen, rows)
            out[..., varying] = np.array(found).T
        return out

    def parameters(self, rows: Rows = None) -> Params:
        """A single draw's parameters, each of shape (rows, ...)."""
        params = self.law.full_params()
        if self.size == 1:
            self.validate()
            count, arrays = (
                1 if rows is None else len(rows),
                self.evaluator.whole(list(params.values())),
            )
            cores = (x.reshape(x.shape[len(self.shape) :]) for x in arrays)
            return {
                k: np.broadcast_to(x, (count, *x.shape)) for k, x in zip(params, cores, strict=True)
            }

        def only(arrays: list[np.ndarray], *_: Any) -> list[np.ndarray]:
            return [x[0] for x in arrays]

        return dict(zip(params, self.fold(list(params.values()), only, only, rows), strict=True))

    def project(self, target: Family, rows: Rows = None) -> Params | None:
        """The extended plugin's parameters, (rows, ...), where closed forms give them."""
        source, params = self.law.event_family, self.law.full_params()
        if source is None:
            return None

        def matcher(members: Family) -> Fold:
            def match(arrays: list[np.ndarray], weights: np.ndarray, at: Any) -> list[np.ndarray]:
                given = dict(zip(members.core_ndims, arrays, strict=True))
                found = restricted(target, self.shape, at).project(members, given, weights)
                if found is None:
                    raise NotImplementedError
                return list(found.values())

            return match

        try:
            outputs = [params[name] for name in source.core_ndims]
            found = self.fold(outputs, matcher(source), matcher(target), rows)
        except NotImplementedError:
            return None
        return dict(zip(target.core_ndims, found, strict=True))

    def choose(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws picked independently by weight."""
        edges = np.cumsum(self.draws.weights)
        return np.searchsorted(edges, rng.random(count) * edges[-1], side="right")

    def sample(self, chosen: np.ndarray, rng: np.random.Generator, rows: Rows = None) -> np.ndarray:
        """An outcome from each chosen draw, (rows, *event, chosen); the law needs a sampler."""
        node = self.law.formula("draw")
        assert node is not None
        self.validate()
        out = np.empty((self.size if rows is None else len(rows), *self.event_shape, len(chosen)))

        def blocks(size: int) -> Iterable[Block]:
            for part in even_slices(len(chosen), size):
                yield Block(chosen[part], np.ones(part.stop - part.start), part.start)

        def store(block: Block, tile: Tile, arrays: list[np.ndarray]) -> None:
            start = int(block.before)
            out[tile.rows, ..., start : start + len(block.weights)] = arrays[0][..., 0, :]

        seed = int(rng.integers(2**63))
        self.evaluator.sweep([node], self.shape, store, rows=rows, blocks=blocks, seed=seed)
        return out


def fixed_by_row(family: Family) -> bool:
    """Whether a parameter is held at values that differ along batch axes."""
    return any(x.ndim > family.core_ndims[name] for name, x in family.fixed.items())


def restricted(family: Family, shape: tuple[int, ...], rows: np.ndarray) -> Family:
    """The family with its fixed parameters taken at these flat rows of a batch."""
    if not fixed_by_row(family):
        return family
    fixed = {}
    for name, x in family.fixed.items():
        core = x.shape[max(x.ndim - family.core_ndims[name], 0) :]
        core = (1,) * (family.core_ndims[name] - len(core)) + core
        try:
            fixed[name] = np.broadcast_to(x, shape + core)[np.unravel_index(rows, shape)]
        except ValueError:
            raise PredictiveError(
                f"The fixed {name} of {family.name} has shape {x.shape}, which does not broadcast "
                f"to the predictive's {shape + core}. Give one value, or one per row."
            ) from None
    if isinstance(family, Independent):
        return Independent(type(family.base)(**fixed), family.ndim)
    return type(family)(**fixed)


def _average(node: Node, log: bool) -> Node:
    """The weighted sum over draws, with the terms that they all share taken outside it."""
    shared = [not x.varies & DRAW for x in node.inputs]
    if node.varies & DRAW and node.op == "where" and shared[0]:
        return build.where(node.inputs[0], *(_average(x, log) for x in node.inputs[1:]))
    if node.varies & DRAW and log and node.op in ("add", "subtract") and shared[1]:
        return build.elementwise(node.op, _average(node.inputs[0], log), node.inputs[1])
    return make("average", [node], log)


def _exponential(node: Node) -> Node | None:
    """exp(node), where that is cheaper than the node itself."""
    match node.op, node.inputs:
        case "log", (x,):
            return x
        case "log_ndtr", (x,):
            return special.ndtr(x)
        case "negative", (x,) if x.op == "softplus":
            return special.expit(-x.inputs[0])
        case "fill", (x, *_):
            return _exponential(x)
        case "where", (condition, *branches):
            found = [np.exp(x) if scalar(x) is not None else _exponential(x) for x in branches]
            return None if None in found else build.where(condition, *found)
    return None
