"""From a random variable to its law: a family where one fits, and PyMC's own formulas otherwise."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pymc_predictive.bridge.compat import has_sound_cdf
from pymc_predictive.bridge.graph import ModelGraph
from pymc_predictive.bridge.likelihoods import has_family, recognise
from pymc_predictive.bridge.low_rank import diagonal_plus_low_rank
from pymc_predictive.bridge.lowering import Lowering
from pymc_predictive.bridge.moments import covariance, is_mixture, moments
from pymc_predictive.bridge.opaque import UnsupportedRandomness
from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.base import Family, Params
from pymc_predictive.families.low_rank_normal import LowRankNormal
from pymc_predictive.program import build
from pymc_predictive.program.axes import AxisMap, tile
from pymc_predictive.program.law import Law, outcome, with_rulers
from pymc_predictive.program.node import RANDOM, Node, toposort, variable

# Woodbury's identity loses about this factor of its accuracy.
_WORST_CONDITIONING = 1e6
# How PyMC says that it cannot derive a graph.
_UNDERIVED = (TypeError, ValueError, RuntimeError, AssertionError, AttributeError)


@dataclass
class Layout:
    """Which of the variable's axes the law keeps, in the law's order."""

    batch: list[int]
    joint: list[int]
    own: list[int]
    rulers: tuple[Node, ...]

    @property
    def outer(self) -> list[int]:
        return self.batch + self.joint

    @property
    def axes(self) -> list[int]:
        return self.outer + self.own


def describe(op: Any) -> str:
    """The name under which users know an operation's distribution."""
    return getattr(op, "_print_name", (type(op).__name__,))[0]


@dataclass
class LawReader:
    """Reads one random variable, whose graph has plain inputs."""

    name: str
    rv: Variable
    graph: ModelGraph
    shape: Sequence[int]
    """The variable's shape in training."""
    joint: Sequence[int] = ()

    def __post_init__(self) -> None:
        self.op = self.rv.owner.op
        support = getattr(self.op, "ndim_supp", None)
        if not isinstance(support, int):
            raise self._refusal(f"is the result of {self.op}, and not a distribution")
        if isinstance(self.op, (pm.Flat, pm.HalfFlat)):
            raise self._refusal("has an improper density")
        self.outer_ndim = self.rv.ndim - support

    def _refusal(self, cause: str) -> PredictiveError:
        return PredictiveError(
            f"{self.name!r} {cause}. A predictive needs a likelihood with one log density for each "
            "observation; see the manual's table of supported models."
        )

    def read(self, low_rank: bool = True) -> tuple[Law, Layout]:
        """The law, and where its axes came from."""
        known = None
        lower = self.graph.lowering()
        if has_family(self.op):
            known = recognise(self.op, [lower(x) for x in self.op.dist_params(self.rv.owner)])
        law, layout = self._general() if known is None else self._of_family(lower, *known, low_rank)
        if law.density("logp").varies & RANDOM:
            raise self._refusal(
                "depends on a random variable that is not part of the model, so the trace has no "
                "draws of it"
            )
        return law, layout

    def _layout(self, reference: Node) -> Layout:
        """Axes along which the reference is broadcast are replicates, unless they are joint."""
        joint = [a for a in range(self.outer_ndim) if a in self.joint]
        batch = [a for a in range(self.outer_ndim) if not reference.broadcast[a] and a not in joint]
        own = list(range(self.outer_ndim, self.rv.ndim))
        sizes = [
            self.shape[a] if a in own or reference.broadcast[a] else build.length(reference, a)
            for a in batch + joint + own
        ]
        return Layout(batch, joint, own, tuple(map(build.zeros, sizes)))

    def _arranged(self, x: Node, layout: Layout, core: int = 0) -> Node:
        x = build.pad(build.as_float(x), self.outer_ndim + core)
        return build.shuffle(x, [*layout.outer, *range(self.outer_ndim, x.ndim)])

    def _of_family(
        self, lower: Lowering, family: Family, params: Params, low_rank: bool
    ) -> tuple[Law, Layout]:
        name = family.name
        params = {
            k: build.pad(x, self.outer_ndim + family.core_ndims[k]) for k, x in params.items()
        }
        shapes = (build.shape(x)[: self.outer_ndim] for x in params.values())
        layout = self._layout(build.common_shape(shapes))
        if "cov" in params:
            self._require_triangular_factor(lower)
            if low_rank and (parts := diagonal_plus_low_rank(params["cov"])):
                family = LowRankNormal()
                params = {"mu": params["mu"], "diag": parts[0], "factor": parts[1]}
                reach = np.sum(parts[1] ** 2, axis=-1)
                lower.conditions[reach < _WORST_CONDITIONING * parts[0]] = "a well-conditioned cov"
        params = {k: self._arranged(x, layout, family.core_ndims[k]) for k, x in params.items()}
        law = Law(
            name, family, params, layout.rulers, len(layout.batch), len(layout.joint),
            conditions=lower.conditions, discrete=family.discrete,
        )  # fmt: skip
        return law, layout

    def _require_triangular_factor(self, lower: Lowering) -> None:
        # With any other ``chol``, PyMC's compiled density is not that of chol @ chol.T.
        x = self.rv.owner.inputs[-1]
        while x.owner and type(x.owner.op).__name__ in ("DimShuffle", "Blockwise"):
            x = x.owner.inputs[0]
            if getattr(x.tag, "lower_triangular", False):
                factor = lower(x)
                steps = build.arange(build.length(factor, -1))
                holds = (steps[:, None] >= steps) | np.equal(factor, 0)
                lower.conditions[holds] = "chol to be lower triangular"

    def _general(self) -> tuple[Law, Layout]:
        # The graph is rebuilt at a size of our choosing, free of the training rows' count.
        sizes = [pt.scalar(dtype="int64") for _ in range(self.outer_ndim)]
        value = pt.tensor(dtype=self.rv.dtype, shape=(None,) * self.rv.ndim)
        try:
            rv = self.graph.resized(self.rv, sizes)
            logp = pm.logp(rv, value, warn_rvs=False)
        except _UNDERIVED as error:
            raise self._refusal(f"has no log density that PyMC can derive ({error})") from error

        def lowering(node: Node, lengths: Sequence[Any] = ()) -> Lowering:
            counts = map(build.as_node, lengths or [1] * len(sizes))
            return self.graph.lowering({value: node, **dict(zip(sizes, counts, strict=True))})

        def separable(graph: Variable) -> bool:
            probe = variable("data", "value::", [False] * value.ndim)
            return _is_per_observation(lowering(probe)(graph), probe, self.outer_ndim)

        try:
            if not separable(logp):
                raise self._refusal(
                    "has a log density that couples its observations, or may in a custom Op"
                )
        except UnsupportedRandomness as error:
            raise self._refusal("has a log density that is simulated") from error
        one = build.pad(
            variable("data", "value::", [False] * (value.ndim - len(sizes))), value.ndim
        )
        layout = self._layout(lowering(one)(logp))

        order = [layout.axes.index(a) if a in layout.axes else -1 for a in range(value.ndim)]
        lengths = [build.length(layout.rulers[k], 0) if k >= 0 else 1 for k in order[: len(sizes)]]
        y, discrete = outcome(len(layout.axes)), _is_discrete(rv)
        whole = np.equal(np.floor(y), y) & (abs(y) < np.inf)
        lower = lowering(
            build.shuffle(build.where(whole, y, 0.0) if discrete else y, order), lengths
        )
        formulas = {"logp": self._arranged(lower(logp), layout)}
        conditions = dict(lower.conditions)
        if discrete:
            whole = build.reduce("all", whole, range(len(layout.outer), y.ndim))
            formulas["logp"] = build.where(whole, formulas["logp"], -np.inf)
        for name in ("logcdf", "logccdf") if not layout.own and _has_sound_cdf(rv) else ():
            with suppress(*_UNDERIVED):
                tail = getattr(pm, name)(rv, value, warn_rvs=False)
                if separable(tail) and not lower(tail).varies & RANDOM:
                    formulas[name] = self._arranged(lower(tail), layout)
        for name, node in zip(("mean", "var"), moments(lower, rv) or (), strict=False):
            formulas[name] = self._arranged(node, layout, len(layout.own))
        if (cov := covariance(lower, rv)) is not None:
            formulas["cov"] = self._arranged(cov, layout, 2)
        with suppress(UnsupportedRandomness):
            formulas["draw"] = self._arranged(lower(rv), layout, len(layout.own))
        atoms = [] if discrete else [lower(x) for x in _atoms(rv) if x.ndim <= len(sizes)]
        law = Law(
            describe(self.op), None, self._named_params(lower, rv, layout), layout.rulers,
            len(layout.batch), len(layout.joint), formulas,
            tuple(self._arranged(x, layout) for x in atoms), conditions, discrete,
        )  # fmt: skip
        return law.replaced(lambda nodes: with_rulers(nodes, layout.rulers)), layout

    def _named_params(self, lower: Lowering, rv: Variable, layout: Layout) -> Params:
        """The parameters under the names of the distribution's ``dist``, where those apply."""
        classes = (getattr(pm, name) for name in pm.distributions.__all__)
        cls = next((c for c in classes if getattr(c, "rv_type", None) is type(self.op)), None)
        if cls is None or not hasattr(cls, "logp") or not hasattr(self.op, "ndims_params"):
            return {}
        names = list(inspect.signature(cls.logp).parameters)[1:]
        inputs, ranks = self.op.dist_params(rv.owner), self.op.ndims_params or ()
        if not len(names) == len(inputs) == len(ranks):
            return {}
        public = inspect.signature(cls.dist).parameters
        return {
            name: self._arranged(lower(x), layout, core)
            for name, x, core in zip(names, inputs, ranks, strict=True)
            if name in public
        }


def _is_per_observation(node: Node, value: Node, outer_ndim: int) -> bool:
    """Whether each element of the node reads only its own element of the value."""
    axes = AxisMap([node])
    rows = {(value, a) for a in range(outer_ndim)}
    if node.ndim != outer_ndim or any(not rows.isdisjoint(lost) for _, lost in axes.losses):
        return False
    whole = [x.inputs[0] for x in toposort(tile([node], outer_ndim)) if x.op == "tile"]
    readers = toposort([x for x in whole if x is not value], stop=lambda x: x.op == "length")
    return value not in readers


def _parts(rv: Variable) -> list[Variable]:
    """The random variables from which this one is composed."""
    if is_mixture(rv.owner.op):
        return rv.owner.inputs[2:]
    return rv.owner.inputs[:1] if isinstance(rv.owner.op, pm.Censored) else []


def _has_sound_cdf(rv: Variable) -> bool:
    return has_sound_cdf(rv.owner.op) and all(map(_has_sound_cdf, _parts(rv)))


def _is_discrete(rv: Variable) -> bool:
    parts = _parts(rv)
    return all(map(_is_discrete, parts)) if parts else "float" not in rv.dtype


def _atoms(rv: Variable) -> list[Variable]:
    op = rv.owner.op
    own = rv.owner.inputs[1:] if isinstance(op, (pm.Censored, pm.DiracDelta)) else []
    return [*own, *(x for part in _parts(rv) for x in _atoms(part))]
