"""The shape of every array that a program builds for one draw, found before it builds any."""

from collections.abc import Sequence
from math import prod

from pymc_predictive.predictive.storage import limits
from pymc_predictive.predictive.storage.document import require
from pymc_predictive.program.evaluator import Evaluator
from pymc_predictive.program.law import Law
from pymc_predictive.program.node import RANDOM, VALUE, Node, toposort

Shape = tuple[int, ...]


class Shapes:
    """Shapes at an evaluator's data, each checked against the limits as it is found.

    A length that the program computes is evaluated, but only once all that it reads has passed.
    """

    def __init__(self, law: Law, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._found: dict[Node, Shape] = {}
        self._total = 0
        self.outcome = tuple(self[ruler][0] for ruler in law.rulers)

    def __getitem__(self, output: Node) -> Shape:
        self.check([output])
        return self._found[output]

    def check(self, outputs: Sequence[Node]) -> None:
        """Refuse if the outputs, or anything that they read, would be past the limits."""
        for node in toposort(outputs, stop=self._found.__contains__):
            if node in self._found:
                continue
            shape = self._found[node] = self._infer(node)
            require(
                all(n == 1 for n, one in zip(shape, node.broadcast, strict=True) if one), _at(node)
            )
            if node.inputs or node.kind in ("value", "dim"):
                size = prod(max(n, 1) for n in shape)
                self._total += size
                limits.within(size, limits.STEP_ELEMENTS, "The size of an array in the program")
                limits.within(self._total, limits.PROGRAM_ELEMENTS, "The size of all its arrays")

    def _integers(self, nodes: Sequence[Node]) -> list[int]:
        require(not any(x.varies & (VALUE | RANDOM) for x in nodes), "a length that varies")
        return [
            self._found[x.inputs[0]][x.attrs[0]]
            if x.op == "length"
            else int(x.array if x.op == "constant" else self._evaluator.whole([x])[0])
            for x in nodes
        ]

    def _leaf(self, node: Node) -> Shape:
        match node.kind:
            case "constant":
                return node.array.shape
            case "data":
                return self._evaluator.data[node.name].shape
            case "latent":
                return self._evaluator.draws.values[node.name].shape[:-1]
            case "dim":
                return (self._evaluator.dims[node.name],)
        return self.outcome

    def _infer(self, node: Node) -> Shape:
        if not node.inputs:
            return self._leaf(node)
        shapes = [self._found[x] for x in node.inputs]
        match node.op:
            case "zeros" | "arange":
                # Only the first draw is looked at, so no other may ask for more.
                read = toposort(node.inputs, stop=lambda x: x.op == "length")
                require(all(x.kind != "latent" for x in read), "a length that reads the draws")
                return (max(self._integers(node.inputs)[0], 0),)
            case "reshape":
                sizes = self._integers(node.inputs[1:])
                rest = prod(shapes[0]) // max(prod(n for n in sizes if n >= 0), 1)
                return tuple(rest if n < 0 else n for n in sizes)
            case "slice":
                axis, present = node.attrs
                given = iter(self._integers(node.inputs[1:]))
                kept = range(shapes[0][axis])[slice(*(next(given) if p else None for p in present))]
                return (*shapes[0][:axis], len(kept), *shapes[0][axis + 1 :])
            case "nonzero":
                require(not node.varies & (VALUE | RANDOM), "a mask that varies")
                return self._evaluator.whole([node])[0].shape
        lengths: dict[int, int] = {}
        for labels, shape in zip(node.signature.inputs, shapes, strict=True):
            for label, n in zip(labels, shape, strict=True):
                if n != 1:
                    lengths[label] = max(n, lengths.get(label, 0))
        if node.op == "join":
            lengths[node.attrs[0]] = sum(shape[node.attrs[0]] for shape in shapes)
        return tuple(lengths.get(label, 1) for label in node.signature.output)


def _at(node: Node) -> str:
    return f"the shape of {node.name!r}" if node.op == "input" else f"the shape of a {node.op!r}"
