"""A snapshot of a PyMC model: its variables as program inputs, its data, and its labels."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors

from pymc_predictive.bridge.lowering import Lowering
from pymc_predictive.bridge.opaque import is_dense
from pymc_predictive.program import build
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.evaluator import Evaluator
from pymc_predictive.program.node import Node, variable
from pymc_predictive.program.parameter_map import Dims


def _has_named_dims(x: Variable) -> bool:
    """Whether this is a variable of ``pymc.dims``."""
    return hasattr(x.type, "dims")


def _floats(value: Any) -> np.ndarray:
    array = np.array(np.ma.filled(np.ma.asarray(value, dtype=float), np.nan), order="C")
    array.flags.writeable = False
    return array


class ModelGraph:
    """Reads a model without changing it. Later changes to the model do not reach the snapshot."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.data: dict[str, np.ndarray] = {}
        self.lengths: dict[str, int] = {}
        self.dims: dict[str, Dims] = {}
        self.latents: dict[str, Variable] = {rv.name: rv for rv in model.free_RVs}
        self.aliases: dict[str, str] = {}
        self.coords = {
            dim: pd.Index(labels) for dim, labels in model.coords.items() if labels is not None
        }
        self._stand_ins: dict[Variable, Variable] = {}
        self._inputs: dict[Variable, Node] = {}
        self._constants: dict[int, Any] = {}
        self.rewound: frozenset[str] = frozenset()
        """The containers that have been set back to a trace's values."""
        self.cache: dict[Any, Any] = {}
        """What has been read from the graph, shared with rewound copies."""

        for name, rv in self.latents.items():
            self._declare(rv, "latent", name)
        dim_names = {length: dim for dim, length in model.dim_lengths.items()}
        values = [model.rvs_to_values[rv] for rv in model.observed_RVs]
        graph = list(ancestors([*model.basic_RVs, *model.potentials, *values, *model.data_vars]))
        for k, x in enumerate(x for x in graph if isinstance(x, SharedVariable)):
            if x in dim_names:
                self.lengths[dim_names[x]] = int(x.get_value())
                self._stand_in(x, build.length(variable("dim", dim_names[x], [False]), 0))
            elif is_dense(x):
                own = x.name and model.named_vars.get(x.name, x) is x and x.name not in self.data
                name = x.name if own else f"shared_{k}"
                self.data[name] = _floats(x.get_value(borrow=True))
                self._declare(x, "data", name)
        # Where one observed variable feeds another, the graph holds the variable and not its data.
        for rv, value in zip(model.observed_RVs, values, strict=True):
            node = self.lower(value)
            if node.op == "constant":
                self.data[rv.name] = _floats(node.array)
                self._declare(rv, "data", rv.name)
            else:
                self._stand_in(rv, node)
                if (source := _through_casts(node)).kind == "data":
                    self.aliases[rv.name] = source.name

    def _declare(self, x: Variable, kind: str, name: str) -> None:
        ones = [n == 1 for n in x.type.shape]
        declared = getattr(x.type, "dims", None) or self.model.named_vars_to_dims.get(name)
        self.dims[name] = tuple(declared or [None] * x.ndim)
        node = variable(kind, name, ones)
        self._stand_in(x, node.astype(bool) if x.dtype == "bool" else node)

    def _stand_in(self, x: Variable, node: Node) -> None:
        plain = pt.tensor(dtype=x.dtype, shape=x.type.shape)
        self._inputs[plain] = node
        self._stand_ins[x] = plain
        if _has_named_dims(x):
            from pytensor.xtensor.basic import xtensor_from_tensor

            self._stand_ins[x] = xtensor_from_tensor(plain, dims=x.type.dims)

    def placeholder(self, like: Variable, node: Node) -> Variable:
        """A new variable of the same type, which lowers to this node."""
        fresh = like.type()
        self._stand_in(fresh, node)
        return fresh

    def cut(self, x: Variable, keep: bool = False) -> Variable:
        """A copy of a graph with plain inputs for the model's variables; ``keep`` spares x."""
        reached = ancestors([x], blockers=[v for v in self._stand_ins if not keep or v is not x])
        replace = {v: self._stand_ins[v] for v in reached if v in self._stand_ins}
        if keep:
            replace.pop(x, None)
        out = replace[x] if x in replace else clone_replace(x, replace)
        if any(map(_has_named_dims, ancestors([out]))):
            out = out.values if _has_named_dims(out) else out
            out = rewrite_graph(out, include=("lower_xtensor",), clone=False)
        return out

    def resized(self, rv: Variable, size: Iterable[Variable]) -> Variable:
        """A distribution that ``cut`` has made, at another size."""
        # Resizing a symbolic CustomDist brings back the parameters that it was built with.
        return self.cut(change_dist_size(rv, tuple(size)))

    def lowering(
        self, inputs: Mapping[Variable, Any] | None = None, collect: bool = True
    ) -> Lowering:
        """A translator for graphs that ``cut`` has made."""
        return Lowering(self._inputs | dict(inputs or {}), self._constants, collect)

    def lower(self, x: Variable) -> Node:
        """The program for a variable of the model."""
        return self.lowering()(self.cut(x))

    def evaluate(self, nodes: Iterable[Node]) -> list[np.ndarray]:
        """Nodes that read no latent, at the snapshot's data."""
        return self.evaluator.whole(list(nodes))

    @property
    def evaluator(self) -> Evaluator:
        """The snapshot's data, with no draws."""
        return Evaluator(Draws.single({}), self.data, self.lengths)

    def expected_shape(self, name: str) -> tuple[int | None, ...]:
        """A latent's shape, as far as its type and dims state it."""
        return tuple(
            self.lengths.get(dim or "", static)
            for dim, static in zip(self.dims[name], self.latents[name].type.shape, strict=True)
        )


_REUSED: ContextVar[ModelGraph | None] = ContextVar("reused", default=None)


@contextmanager
def reusing(graph: ModelGraph) -> Iterator[None]:
    """Within this block, the graph's model is taken to be unchanged and is not read again."""
    token = _REUSED.set(graph)
    try:
        yield
    finally:
        _REUSED.reset(token)


def is_reused(model: Any) -> bool:
    """Whether the model is being refitted to one data set after another."""
    return getattr(_REUSED.get(), "model", None) is model


def graph_of(model: Any) -> ModelGraph:
    """A snapshot of the model."""
    return (is_reused(model) and _REUSED.get()) or ModelGraph(model)


def _through_casts(node: Node) -> Node:
    while node.op in ("trunc", "as_float", "not_equal"):
        node = node.inputs[0]
    return node
