"""Where each axis of a program comes from, and how to evaluate it for a few rows only."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from pymc_predictive.program.node import DATA, DRAW, VALUE, Node, make, toposort

Axis = tuple[Node, int]
Origins = frozenset[Axis]
_NONE: Origins = frozenset()


def labelled_axes(node: Node) -> dict[int, list[tuple[int, int]]]:
    """For each label of the node's signature, the (input position, axis) pairs that carry it."""
    carriers = defaultdict(list)
    for k, (x, labels) in enumerate(zip(node.inputs, node.signature.inputs, strict=True)):
        for axis, label in enumerate(labels):
            if not x.broadcast[axis]:
                carriers[label].append((k, axis))
    return carriers


def reads_data(index: Node) -> bool:
    """Whether an index is given by data, as a group index is, and not by the graph."""
    return bool(index.varies & DATA)


class AxisMap:
    """Traces every axis of a graph back to axes of its inputs and constants."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        self.nodes = toposort(outputs)
        self._origins: dict[Node, tuple[Origins, ...]] = {}
        self._measured: dict[Node, Origins] = {}
        for node in self.nodes:
            self._origins[node] = self._trace(node)
            if node.op == "length":
                self._measured[node] = self[node.inputs[0], node.attrs[0]]
            elif all(node.broadcast):
                self._measured[node] = _NONE.union(
                    *(self._measured.get(x, ()) for x in node.inputs)
                )

    def __getitem__(self, axis: Axis) -> Origins:
        return self._origins[axis[0]][axis[1]]

    def counts(self, node: Node, origins: Origins) -> bool:
        """Whether a node uses the length of one of these axes as a number, not just as a shape."""
        measured = (self._measured.get(x, _NONE) for x in node.inputs)
        return node.op not in ("zeros", "length") and any(own & origins for own in measured)

    def _trace(self, node: Node) -> tuple[Origins, ...]:
        if not node.inputs:
            own = [not one and node.kind != "value" for one in node.broadcast]
            return tuple(frozenset([(node, a)]) if wide else _NONE for a, wide in enumerate(own))
        if node.op in ("zeros", "arange"):
            return (self._measured.get(node.inputs[0]) or frozenset([(node, 0)]),)
        if node.op == "reshape":
            x, *sizes = node.inputs
            stated = [self._measured.get(size, _NONE) for size in sizes]
            rest = _NONE.union(*self._origins[x]).difference(*stated)
            inferred = [size.op == "constant" and size.array < 0 for size in sizes]
            return tuple(rest if free else own for own, free in zip(stated, inferred, strict=True))
        carriers = labelled_axes(node)
        return tuple(
            _NONE.union(*(self[node.inputs[k], a] for k, a in carriers.get(label, ())))
            for label in node.signature.output
        )

    @cached_property
    def ties(self) -> list[list[Axis]]:
        """Sets of axes that some operation lines up position by position."""
        ties = []
        for node in self.nodes:
            for label, carriers in labelled_axes(node).items():
                axes = [(node.inputs[k], a) for k, a in carriers if self[node.inputs[k], a]]
                if len(axes) > 1 and label not in node.signature.mixed:
                    ties.append(axes)
            # z[arange(n)] pairs z with the rows just as z itself would.
            if node.op == "take" and node.inputs[1].op == "arange" and node.inputs[0].op == "input":
                ties.append([(node.inputs[0], node.attrs[0]), (node.inputs[1], 0)])
        return ties

    @cached_property
    def gathers(self) -> list[tuple[Axis, Node]]:
        """The axes that are indexed by data, each with its index."""
        return [
            ((node.inputs[0], node.attrs[0] + k), index)
            for node in self.nodes
            if node.op in ("take", "pick")
            for k, index in enumerate(node.inputs[1:])
            if reads_data(index)
        ]

    @cached_property
    def own_event_axes(self) -> list[Axis]:
        """The axes that a multivariate density reduces together with the outcome's."""
        return [
            (node.inputs[k], a)
            for node in self.nodes
            if node.varies & VALUE and node.op in ("reduce", "contract")
            for label, carriers in labelled_axes(node).items()
            if label not in node.signature.output
            for k, a in carriers
        ]

    def lost(self, node: Node) -> Origins:
        """The origins that a node reduces away, other than by gathering or measuring them."""
        if node.op == "length" or not node.inputs:
            return _NONE
        if node.op in ("take", "pick") and any(map(reads_data, node.inputs[1:])):
            return _NONE
        incoming = _NONE.union(*(own for x in node.inputs for own in self._origins[x]))
        return incoming.difference(*self._origins[node])

    @cached_property
    def losses(self) -> list[tuple[Node, Origins]]:
        """Every node that reduces some origin away."""
        return [(node, lost) for node in self.nodes if (lost := self.lost(node))]

    @cached_property
    def batch_statistics(self) -> list[tuple[Node, Origins]]:
        """Functions of data alone in which a row's value depends on the batch that it is in."""
        found = []
        for node in self.nodes:
            if node.varies & (DATA | DRAW | VALUE) != DATA:
                continue
            axes = []
            if node.op in ("reduce", "contract"):
                # Lag matrices are products with one side that is not data, and are left alone.
                if all(map(reads_data, node.inputs)):
                    carriers = labelled_axes(node).items()
                    summed = (own for label, own in carriers if label not in node.signature.output)
                    axes = [(node.inputs[k], a) for own in summed for k, a in own]
            elif (
                node.op == "matrix"
                or (node.op == "scan" and "sort" in node.attrs[1])
                or (node.op == "opaque" and node.attrs[0].factorises)
            ):
                axes = list(self.mixed(node))
            found.append((node, _NONE.union(*map(self.__getitem__, axes))))
        return [pair for pair in found if pair[1]]

    def mixed(self, node: Node) -> Iterator[Axis]:
        """The input axes whose positions a node does not keep apart."""
        for label, carriers in labelled_axes(node).items():
            if label in node.signature.mixed:
                yield from ((node.inputs[k], a) for k, a in carriers)


Demand = tuple[int | None, ...]
"""For each axis of a node, the batch axis whose tile is wanted along it."""


def _input_demands(node: Node, demand: Demand) -> list[Demand] | None:
    """What a tile of this node needs of its inputs; None if it must be computed whole."""
    inputs, output, mixed = node.signature
    wanted = {label: k for label, k in zip(output, demand, strict=True) if k is not None}
    if not node.inputs or node.op == "noise" or not mixed.isdisjoint(wanted):
        return None
    return [
        tuple(None if one else wanted.get(k) for k, one in zip(labels, x.broadcast, strict=True))
        for x, labels in zip(node.inputs, inputs, strict=True)
    ]


def tile(outputs: Sequence[Node], batch_ndim: int) -> list[Node]:
    """The outputs on one tile of their leading axes.

    The selection of rows moves towards the inputs for as long as operations keep rows apart.
    One that does not, such as a cumulative sum, is computed whole and then cut.
    """
    roots = [
        (x, tuple(a if a < batch_ndim and not one else None for a, one in enumerate(x.broadcast)))
        for x in outputs
    ]
    order = toposort(outputs)
    demands: dict[Node, dict[Demand, list[Demand] | None]] = defaultdict(dict)

    def ask(node: Node, demand: Demand) -> None:
        if any(k is not None for k in demand) and node.kind != "value":
            demands[node][demand] = _input_demands(node, demand)

    for root in roots:
        ask(*root)
    for node in reversed(order):
        for needs in demands[node].values():
            for x, need in zip(node.inputs, needs or (), strict=False):
                ask(x, need)

    tiled: dict[tuple[Node, Demand], Node] = {}
    for node in order:
        for demand, needs in demands[node].items():
            if needs is None:
                tiled[node, demand] = make("tile", [node], demand)
            else:
                inputs = [tiled.get(pair, pair[0]) for pair in zip(node.inputs, needs, strict=True)]
                tiled[node, demand] = make(node.op, inputs, *node.attrs)
    return [tiled.get(root, root[0]) for root in roots]
