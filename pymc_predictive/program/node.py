"""The nodes of a program, and traversal of the graph that they form."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from pymc_predictive.program.ops import ALL_OPS, PREDICATES, Signature

# What a node's value varies with. BLOCK is one value for a whole block of draws.
DATA, SHAPE, DRAW, VALUE, RANDOM, TILE, BLOCK = (1 << bit for bit in range(7))
_INPUT_KINDS = {"data": DATA, "dim": SHAPE, "latent": DRAW, "value": VALUE | TILE}
_OP_VARIES = {"tile": TILE} | dict.fromkeys(("random", "noise", "opaque_random"), DRAW | RANDOM)
_KEEP_DTYPE = {"shuffle", "fill", "take", "pick", "slice", "reshape", "diagonal", "anchor", "tile"}
_INTERNED: WeakValueDictionary[Any, "Node"] = WeakValueDictionary()


class Node(NDArrayOperatorsMixin):
    """An immutable array expression, of floats or booleans.

    Equal expressions are the same object. NumPy functions applied to nodes build new nodes.
    """

    __slots__ = (
        "__weakref__", "array", "attrs", "boolean", "broadcast", "inputs", "op", "signature",
        "varies",
    )  # fmt: skip
    op: str
    inputs: tuple["Node", ...]
    attrs: tuple[Any, ...]
    signature: Signature
    broadcast: tuple[bool, ...]
    """For each axis, whether the graph alone says that its length is 1."""
    varies: int
    boolean: bool
    array: np.ndarray
    """The value of a constant."""

    __eq__ = object.__eq__
    __ne__ = object.__ne__
    __hash__ = object.__hash__

    @property
    def ndim(self) -> int:
        """The number of axes, for one draw and one outcome."""
        return len(self.broadcast)

    @property
    def kind(self) -> str:
        """An input's kind, or else the operation."""
        return self.attrs[0] if self.op == "input" else self.op

    @property
    def name(self) -> str:
        """An input's name."""
        return self.attrs[1]

    def __repr__(self) -> str:
        return f"Node({self.op}, {self.attrs}, ndim={self.ndim})"

    def __bool__(self) -> bool:
        raise TypeError("Traced code may not branch on values.")

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise TypeError("Traced code has no values to convert to an array.")

    def __reduce__(self) -> tuple[Any, ...]:
        if self.op == "constant":
            return constant, (self.array, self.name)
        # A flat list, since pickle recurses and unrolled loops make deep graphs. Constants stay
        # nodes, so that graphs pickled together still share them.
        return _unflatten_last, (flatten([self])[0],)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return _tracing().apply_ufunc(ufunc, args) if method == "__call__" else NotImplemented

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _tracing().FUNCTIONS[function](*args, **kwargs)

    def __getitem__(self, key: Any) -> "Node":
        return _tracing().index(self, key if isinstance(key, tuple) else (key,))

    def astype(self, dtype: type) -> "Node":
        """Convert as NumPy would, though integers are held as whole floats."""
        return _tracing().astype(self, dtype)

    def trace_elementwise(self, function: Callable[..., Any], args: Sequence[Any]) -> "Node":
        """Record a call of an elementwise Python function."""
        return _tracing().call(function, args)

    def trace_anchor(self) -> "Node":
        """Record the value at one draw."""
        return make("anchor", [self]) if self.varies & DRAW else self


def _tracing() -> Any:
    from pymc_predictive.program import numpy_api  # It builds nodes, so it imports this module.

    return numpy_api


def _leaf(op: str, attrs: tuple[Any, ...], broadcast: tuple[bool, ...], varies: int) -> Node:
    node = Node()
    node.op, node.inputs, node.attrs, node.broadcast = op, (), attrs, broadcast
    node.varies, node.boolean = varies, False
    node.signature = Signature((), tuple(range(len(broadcast))))
    return node


def variable(kind: str, name: str, broadcast: Iterable[bool]) -> Node:
    """An input: a "latent", a "data" container, the outcome's "value", or a "dim" of zeros."""
    attrs = (kind, name, tuple(map(bool, broadcast)))
    return _INTERNED.setdefault(attrs, _leaf("input", attrs, attrs[2], _INPUT_KINDS[kind]))


def constant(value: Any, name: str = "") -> Node:
    """A private copy of an array; ``name`` is for error messages."""
    array = np.array(value)
    if array.dtype != bool:
        array = array.astype(float, copy=False)
    array.flags.writeable = False
    node = _leaf("constant", ("constant", name), tuple(n == 1 for n in array.shape), 0)
    node.array, node.boolean = array, array.dtype == bool
    return node if array.ndim else _INTERNED.setdefault(array.tobytes(), node)


def make(op: str, inputs: Sequence[Node], *attrs: Any) -> Node:
    """The node for an operation, exactly as given."""
    key = (op, tuple(map(id, inputs)), attrs)
    if (known := _INTERNED.get(key)) is not None:
        return known
    node = Node()
    node.op, node.inputs, node.attrs = op, tuple(inputs), attrs
    node.signature = signature = ALL_OPS[op].signature(tuple(x.ndim for x in inputs), *attrs)
    wide = set(signature.mixed)
    node.varies = _OP_VARIES.get(op, 0)
    for x, labels in zip(inputs, signature.inputs, strict=True):
        wide.update(k for k, one in zip(labels, x.broadcast, strict=True) if not one)
        node.varies |= x.varies
    if op == "length" and node.varies & DATA:
        node.varies = node.varies & ~DATA | SHAPE
    if op in ("anchor", "average") or (op == "kernel" and attrs[0].reduces):
        node.varies = node.varies & ~DRAW | BLOCK
    node.broadcast = tuple(k not in wide for k in signature.output)
    node.boolean = (
        op in PREDICATES
        or (op == "reduce" and attrs[0] in ("all", "any"))
        or (op in _KEEP_DTYPE and inputs[0].boolean)
    )
    return _INTERNED.setdefault(key, node)


def toposort(outputs: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """The outputs and their ancestors, inputs first, not looking behind nodes that ``stop``."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(node, False) for node in reversed(list(outputs))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if stop is None or not stop(node):
                stack.extend((x, False) for x in reversed(node.inputs))
    return order


def variables(outputs: Iterable[Node], kind: str) -> dict[str, Node]:
    """The inputs of one kind that the outputs read, by name."""
    return {node.name: node for node in toposort(outputs) if node.kind == kind}


def data_read(outputs: Iterable[Node]) -> list[str]:
    """The containers whose values, and not only shapes, the outputs read."""
    nodes = toposort(outputs, stop=lambda node: node.op == "length")
    return [node.name for node in nodes if node.kind == "data"]


def rewrite(
    outputs: Sequence[Node], change: Callable[[Node, list[Node]], Node | None]
) -> list[Node]:
    """Rebuild a graph from its inputs up; ``change(old node, new inputs)`` may replace a node."""
    new: dict[Node, Node] = {}
    for node in toposort(outputs):
        inputs = [new[x] for x in node.inputs]
        changed = change(node, inputs)
        if changed is None:
            changed = make(node.op, inputs, *node.attrs) if inputs else node
        new[node] = changed
    return [new[node] for node in outputs]


def substitute(outputs: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """The outputs with some nodes replaced by others of the same rank."""
    return rewrite(outputs, lambda node, _: replacements.get(node))


Record = tuple[str, list[int], tuple[Any, ...]]


def flatten(outputs: Sequence[Node]) -> tuple[list[Record], list[int]]:
    """A graph as a list of (operation, input positions, attributes), and the outputs' positions.

    A constant's one attribute is its node.
    """
    position = {node: k for k, node in enumerate(toposort(outputs))}
    records = [
        (
            node.op,
            [position[x] for x in node.inputs],
            (node,) if node.op == "constant" else node.attrs,
        )
        for node in position
    ]
    return records, [position[node] for node in outputs]


def unflatten(records: Iterable[Record]) -> list[Node]:
    """The nodes that ``flatten`` listed."""
    nodes: list[Node] = []
    for op, inputs, attrs in records:
        if op == "input":
            nodes.append(variable(*attrs))
        elif op == "constant":
            nodes.append(attrs[0])
        else:
            nodes.append(make(op, [nodes[k] for k in inputs], *attrs))
    return nodes


def _unflatten_last(records: list[Record]) -> Node:
    return unflatten(records)[-1]
