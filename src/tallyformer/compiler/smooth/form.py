"""The normal form in which a named count stays one quantity, so that a model can store it."""

from __future__ import annotations

from tallyformer.temporal.affine import Affine, Cases, Counted
from tallyformer.temporal.gates import TRUE, Barrier
from tallyformer.temporal.nodes import Named, Node
from tallyformer.temporal.normal import NormalForm
from tallyformer.temporal.program import Program
from tallyformer.temporal.syntax import Term


class SmoothForm(NormalForm):
    """A named count appears in inequalities as the count of a gate that only stands for it."""

    def __init__(self, program: Program) -> None:
        for node in program.nodes:
            if node.op == "since" or (node.counts and node.operands[0].is_open):
                operator = "since" if node.op == "since" else "here"
                raise node.error(f"the smooth construction has no `{operator}`; use the exact one")
        self.stand_ins: dict[Node, int] = {}
        self.named_counts: dict[int, Cases] = {}
        """By the number of the gate that stands for it."""
        super().__init__(program, faithful=True)

    def can_be_negative(self, counted: int) -> bool:
        return counted in self.named_counts

    def _term(self, node: Term) -> Cases:
        cases = super()._term(node)
        if not (isinstance(node.op, Named) and node.unit == "count"):
            return cases
        number = self.stand_ins[node] = self.add(Barrier(TRUE, -2 - len(self.stand_ins)))
        self.named_counts[number] = cases
        return {Affine(((Counted(number), 1),)): TRUE}
