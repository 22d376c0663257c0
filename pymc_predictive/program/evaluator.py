"""The one evaluator: it sweeps a program over rows, outcome values and draws, tile by tile."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pymc_predictive.program.absorption import absorb
from pymc_predictive.program.axes import tile
from pymc_predictive.program.draws import Block, Draws, even_slices
from pymc_predictive.program.fusion import fuse
from pymc_predictive.program.node import DATA, RANDOM, SHAPE, Node
from pymc_predictive.program.plan import Context, Plan, Values, run
from pymc_predictive.program.unrolling import unroll
from pymc_predictive.program.workers import workers

# Sizes count array elements. A tile's arrays fit in cache, and a block's in 32 MB each.
_TILE = 2**17
_FUSED_TILE = 2**18
# A plan that stores nothing per (row, draw) pair is cut only to share it and to stay responsive.
_STREAMED_TILE = 2**21
_SHARES = 4
_BLOCK = 2**22
# Matrix products need this many rows or points at once to be worth the call.
_GEMM_ROWS = 32
_PARALLEL_WORK = 2**19
COMPILED_WORK = 2**23
"""From this many (row, value, draw) triples, a job repays loading the compiled kernel."""
_FEWEST_COMPILED_DRAWS = 24

_FIRST_DRAW = Block(slice(0, 1), np.ones(1))


class Tile(NamedTuple):
    """Where a tile's results belong."""

    rows: slice | np.ndarray
    """Positions among the rows asked for."""
    values: slice
    selection: tuple[slice | np.ndarray, ...]
    """The same rows, as an index along each batch axis."""


Consumer = Callable[[Block, Tile, list[np.ndarray]], None]


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Draws and data, ready to run any program that reads them."""

    draws: Draws
    data: Mapping[str, np.ndarray]
    dims: Mapping[str, int]
    plans: dict[Any, Any] = field(default_factory=dict, repr=False)
    """Shared by all evaluators of one model, so that new data needs no new planning."""
    _kept: dict[Plan, Values] = field(default_factory=dict, init=False, repr=False)
    _hoisted: Values = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Evaluator, (self.draws, self.data, self.dims)

    def plan(self, outputs: Sequence[Node], batch_ndim: int = 0, fused: int = 0) -> Plan:
        """The plan for tiles of the outputs' leading axes.

        It is ``fused`` into kernels for one value per row (1), or for several (2).
        """
        key = (*outputs, batch_ndim, fused)
        if key not in self.plans:
            if fused:
                outputs = unroll(outputs, lambda length: int(self.whole([length])[0]))
                outputs = absorb(outputs, fused > 1)
            tiled = tile(outputs, batch_ndim)
            self.plans[key] = Plan(fuse(tiled, fused > 1) if fused else tiled)
        return self.plans[key]

    def _fixed(self, plan: Plan) -> Values:
        if plan not in self._kept:
            values = {}
            for node in plan.leaves:
                if node.kind == "constant":
                    values[node] = node.array[..., None, None]
                elif node.kind == "data":
                    values[node] = self.data[node.name][..., None, None]
                elif node.kind == "dim":
                    values[node] = np.broadcast_to(0.0, (self.dims[node.name], 1, 1))
            run(plan.stages[0], values, Context(_FIRST_DRAW))
            self._kept[plan] = values
        return dict(self._kept[plan])

    def _hoist(self, plan: Plan, context: Context) -> Values:
        """Everything that does not vary by tile."""
        values = self._fixed(plan)
        owners = context.block.owners
        for node in plan.leaves:
            if node.kind == "latent":
                draws = self.draws.values[node.name]
                part = draws[..., owners] if isinstance(owners, slice) else draws.take(owners, -1)
                values[node] = part[..., None, :]
        complete = isinstance(owners, slice) and owners.stop - owners.start == len(self.draws)
        homes = {
            node: self._hoisted if node.varies & (DATA | SHAPE) else self.draws.cache
            for node in plan.hoisted
        }
        if complete and all(node in home for node, home in homes.items()):
            return values | {node: home[node] for node, home in homes.items()}
        run(plan.stages[1], values, context)
        for node, home in homes.items():
            if complete and not node.varies & RANDOM:
                home[node] = values[node]
        return values

    def whole(self, outputs: Sequence[Node]) -> list[np.ndarray]:
        """Untiled outputs at the first draw: for shapes, indexes and other small things."""
        plan = self.plan(outputs)
        with np.errstate(all="ignore"):
            values = self._hoist(plan, Context(_FIRST_DRAW))
        return [values[node][..., 0, 0] for node in plan.outputs]

    def by_draw(self, nodes: Mapping[Any, Node]) -> dict[Any, np.ndarray]:
        """Untiled values at every draw that has weight, with the draw axis last."""
        parts: list[list[np.ndarray]] = []

        def keep(block: Block, tile: Tile, arrays: list[np.ndarray]) -> None:
            count = len(block.weights)
            parts.append(
                [np.broadcast_to(x[0, ..., 0, :], (*x.shape[1:-2], count)) for x in arrays]
            )

        self.sweep(list(nodes.values()), (), keep)
        return {
            name: np.concatenate([part[k] for part in parts], -1) for k, name in enumerate(nodes)
        }

    @cached_property
    def _shapes(self) -> tuple[Any, ...]:
        latents = (x.shape[:-1] for x in self.draws.values.values())
        return (*self.dims.values(), *(x.shape for x in self.data.values()), *latents)

    def _widths(self, plan: Plan, batch_ndim: int, value: np.ndarray | None) -> tuple[int, int]:
        """The largest array per draw in a block, and per row, value and draw in a tile."""
        key = self._shapes
        known = self.plans.get(("widths", plan))
        if known is None or known[0] != key:
            context = Context(_FIRST_DRAW, (slice(0, 1),) * batch_ndim)
            values = self._fixed(plan)
            for node in plan.leaves:
                if node.kind == "latent":
                    values[node] = self.draws.values[node.name][..., None, :1]
            per_draw = run(plan.stages[1], values, context)
            first = Tile(slice(0, 1), slice(0, 1), (slice(0, 1),) * batch_ndim)
            per_point = _run_tile(plan, values, context, first, value)[1]
            known = self.plans["widths", plan] = key, (max(per_draw, 1), max(per_point, 1))
        return known[1]

    def block_size(self, outputs: Sequence[Node], batch_ndim: int, value: np.ndarray | None) -> int:
        """How many draws fit in a block."""
        with np.errstate(all="ignore"):
            widths = self._widths(self.plan(outputs, batch_ndim), batch_ndim, value)
        return max(1, _BLOCK // max(widths))

    def sweep(
        self,
        outputs: Sequence[Node],
        shape: tuple[int, ...],
        consume: Consumer,
        *,
        rows: np.ndarray | None = None,
        value: np.ndarray | None = None,
        blocks: Callable[[int], Iterable[Block]] | None = None,
        seed: int = 0,
    ) -> None:
        """Pass every tile of the outputs to ``consume``, one block of draws after another.

        Parameters
        ----------
        outputs
            Nodes whose leading axes are the batch axes.
        shape
            The lengths of those axes.
        consume
            Receives arrays of shape (rows, ..., values, draws), with length 1 where they do not
            vary. Calls for one block may run in parallel.
        rows
            Flat batch positions; all of them by default.
        value
            The outcomes, of shape (rows, ..., values).
        blocks
            Given a block size, the blocks; by default those of the draws.
        seed
            For fresh random numbers.
        """
        n_rows = prod(shape) if rows is None else len(rows)
        n_values = 1 if value is None else value.shape[-1]
        if not n_rows * n_values:
            return
        ndim = len(shape)
        parts = list((blocks or self.draws.blocks)(self.block_size(outputs, ndim, value)))
        size = len(parts[0].weights)
        plan = self.plan(outputs, ndim)
        per_point = self._widths(plan, ndim, value)[1]
        work = n_rows * n_values * size * len(parts) * per_point
        if value is not None:
            work *= max(1, prod(value.shape[1:-1]) // (8 * per_point))
        budget = _TILE
        if work >= COMPILED_WORK and size >= _FEWEST_COMPILED_DRAWS:
            plan = self.plan(outputs, ndim, fused=min(n_values, 2))
            budget = _FUSED_TILE
            if plan.streams:
                budget = per_point * min(_STREAMED_TILE, n_rows * n_values * size // _SHARES)
        points = max(
            budget // (size * per_point), min(_GEMM_ROWS, _BLOCK // (4 * size * per_point)), 1
        )
        tiles = list(_tiles(shape, rows, n_values, points))

        with workers(work >= _PARALLEL_WORK and len(tiles) > 1) as team, np.errstate(all="ignore"):
            for b, block in enumerate(parts):
                hoisted = self._hoist(plan, Context(block, seed=[seed, b]))

                def one(
                    item: tuple[int, Tile],
                    b: int = b,
                    block: Block = block,
                    hoisted: Values = hoisted,
                ) -> None:
                    k, where = item
                    context = Context(block, where.selection, [seed, b, k + 1])
                    consume(block, where, _run_tile(plan, dict(hoisted), context, where, value)[0])

                team.each(one, list(enumerate(tiles)), 1 / len(parts))


def _run_tile(
    plan: Plan, values: Values, context: Context, where: Tile, value: np.ndarray | None
) -> tuple[list[np.ndarray], int]:
    ndim = len(where.selection)
    for node in plan.leaves:
        if node.kind == "value":
            assert value is not None
            part = value[where.rows][..., where.values, None]
            lengths = [
                len(part) if not isinstance(s, slice) or s.stop - s.start > 1 else 1
                for s in where.selection
            ]
            values[node] = part.reshape(*lengths, *part.shape[1:])
    largest = run(plan.stages[2], values, context)
    arrays = [values[node] for node in plan.outputs]
    return [x.reshape(prod(x.shape[:ndim]), *x.shape[ndim:]) for x in arrays], largest


def _tiles(
    shape: tuple[int, ...], rows: np.ndarray | None, n_values: int, points: int
) -> Iterator[Tile]:
    """Tiles run along the longest batch axis, at one position on each of the others."""
    value_parts = even_slices(n_values, points)
    height = max(1, points // min(n_values, points))
    lines: Iterable[tuple[slice | np.ndarray, tuple[slice | np.ndarray, ...]]]
    if not shape:
        parts = even_slices(1 if rows is None else len(rows), 1)
        lines = ((part, ()) for part in parts)
    elif len(shape) == 1:
        parts = even_slices(shape[0] if rows is None else len(rows), height)
        lines = ((part, (part if rows is None else rows[part],)) for part in parts)
    else:
        lines = _grid_lines(shape, np.arange(prod(shape)) if rows is None else rows, height)
    return (Tile(at, values, selection) for at, selection in lines for values in value_parts)


def _grid_lines(
    shape: tuple[int, ...], rows: np.ndarray, height: int
) -> Iterator[tuple[np.ndarray, tuple[slice | np.ndarray, ...]]]:
    longest = int(np.argmax(shape))
    index = np.unravel_index(rows, shape)
    line = rows - index[longest] * prod(shape[longest + 1 :])
    order = np.argsort(line, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(line[order])) + 1):
        across = [slice(i[members[0]], i[members[0]] + 1) for i in index]
        for part in even_slices(len(members), height):
            at = members[part]
            yield at, (*across[:longest], index[longest][at], *across[longest + 1 :])
