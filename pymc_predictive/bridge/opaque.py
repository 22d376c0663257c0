"""Operations with no program form, which PyTensor itself evaluates one draw at a time."""

import copy
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
from pytensor.compile.mode import Mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.scalar import ScalarType
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.type import TensorType

from pymc_predictive.errors import PredictiveError
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.evaluator import Evaluator
from pymc_predictive.program.node import Node, constant, make
from pymc_predictive.program.ops import Labels, Signature

# A compiled PyTensor function keeps its state between calls, so threads must take turns.
_TURN = threading.RLock()


class UnsupportedRandomness(PredictiveError):
    """An operation draws random numbers in a way that a program cannot repeat."""


def is_dense(variable: Variable) -> bool:
    """Whether a program can hold this variable's values."""
    kind = variable.type
    return hasattr(kind, "dims") or (
        isinstance(kind, TensorType | ScalarType) and not hasattr(kind, "format")
    )


def _each_draw(
    function: Callable[..., Any], arrays: Sequence[np.ndarray], count: int
) -> np.ndarray:
    trailing = np.broadcast_shapes((1, count), *(x.shape[-2:] for x in arrays))
    arrays = [np.broadcast_to(x, (*x.shape[:-2], *trailing)) for x in arrays]
    results = [function(*(x[..., m, s] for x in arrays)) for m, s in np.ndindex(trailing)]
    if len({np.shape(x) for x in results}) > 1:
        raise PredictiveError("A shape in the model depends on the draw. Use pt.switch instead.")
    out = np.stack(results, axis=-1).astype(float)
    return out.reshape(*out.shape[:-1], *trailing)


class Opaque:
    """One output of a PyTensor graph, as a function of dense inputs."""

    def __init__(self, inputs: list[Variable], output: Variable) -> None:
        self.inputs, self.output = inputs, output
        self.name = str(output.owner.op)
        core = getattr(output.owner.op, "core_op", output.owner.op)
        self.factorises = "linalg" in type(core).__module__

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_function"}

    def signature(self, ndims: Labels) -> Signature:
        """Batch axes of a vectorised operation stay apart; any other axis may depend on all."""
        node = self.output.owner
        shared = 0
        if node.inputs == self.inputs and type(node.op).__name__ == "Elemwise":
            shared = self.output.ndim
        elif node.inputs == self.inputs and type(node.op).__name__ == "Blockwise":
            shared = node.op.batch_ndim(node)

        def labels(ndim: int) -> Labels:
            return tuple(min(axis, shared) for axis in range(ndim))

        ones = getattr(self.output.type, "broadcastable", ())
        output = tuple(-1 if one else k for one, k in zip(ones, labels(len(ones)), strict=True))
        return Signature(tuple(map(labels, ndims)), output, frozenset([shared]))

    @cached_property
    def _function(self) -> Any:
        return pytensor.function(
            self.inputs, self.output, mode=Mode("py", None), on_unused_input="ignore"
        )

    def run(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Evaluate for every draw and outcome value."""
        arrays = [x.astype(v.dtype) for x, v in zip(arrays, self.inputs, strict=True)]
        with _TURN:
            return _each_draw(lambda *xs: np.array(self._function(*(x[()] for x in xs))), arrays, 1)


def wrap(lower: Callable[[Variable], Node], output: Variable) -> Node:
    """The node that leaves this variable's operation to PyTensor."""
    boundary, stack = [], list(output.owner.inputs)
    while stack:
        x = stack.pop(0)
        if isinstance(x.type, RandomType):
            raise UnsupportedRandomness(f"The operation {output.owner.op} draws random numbers.")
        if is_dense(x):
            boundary.append(x)
        elif x.owner:
            stack.extend(x.owner.inputs)
    boundary = list(dict.fromkeys(boundary))
    # Static lengths would refuse tiles and new rows.
    fresh = {
        x: x.type.clone(shape=[1 if one else None for one in x.type.broadcastable])()
        if isinstance(x.type, TensorType)
        and type(output.owner.op).__name__ in ("Elemwise", "Blockwise")
        else x.type()
        for x in boundary
    }
    snapshots = {
        x: x.type.make_constant(copy.deepcopy(x.get_value()))
        for x in ancestors([output], boundary)
        if isinstance(x, SharedVariable) and x not in fresh
    }
    inputs = [
        fresh[x] if x in fresh else clone_replace(x, fresh | snapshots) for x in output.owner.inputs
    ]
    cut = output.owner.op.make_node(*inputs).outputs[output.index]
    op, args = Opaque(list(fresh.values()), cut), [lower(x) for x in boundary]
    if any(x.varies for x in args):
        node = make("opaque", args, op)
    else:
        values = Evaluator(Draws.single({}), {}, {}).whole(args)
        node = constant(op.run([x[..., None, None] for x in values])[..., 0, 0])
    return node.astype(bool) if output.dtype == "bool" else node


class OpaqueSampler:
    """A random variable drawn by its own ``rng_fn``."""

    def __init__(self, node: Apply) -> None:
        self.op, self.name = node.op, str(node.op)
        self.dtypes = [x.dtype for x in node.op.dist_params(node)]

    def signature(self, ndims: Labels) -> Signature:
        """The first input has the batch shape, and the parameters have it too."""
        batch = ndims[0]
        inputs = tuple(tuple(min(axis, batch) for axis in range(n)) for n in ndims)
        output = (*range(batch), *[batch] * self.op.ndim_supp)
        return Signature(inputs, output, frozenset([batch]))

    def run(self, arrays: Sequence[np.ndarray], rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw once for every draw."""

        def once(template: np.ndarray, *params: np.ndarray) -> Any:
            typed = [x.astype(dtype) for x, dtype in zip(params, self.dtypes, strict=True)]
            return self.op.rng_fn(rng, *typed, template.shape)

        try:
            return _each_draw(once, arrays, count)
        except NotImplementedError as error:
            raise PredictiveError(f"PyMC cannot draw from {self.name}: {error}") from error
