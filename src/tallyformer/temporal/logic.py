"""Which logic a program lies in, judged by the operators that it is written with."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from tallyformer.temporal import nodes
from tallyformer.temporal.nodes import Node

_PREDICATE = "a Python predicate"
_SPELLINGS: dict[object, str] = {
    nodes.Mod: "mod",
    nodes.Prev: "prev",
    "since": "since",
    "until": "until",
    nodes.Ahead: "ahead",
    "count ahead": "#>",
    nodes.Congruent: "mod on counts",
    nodes.Satisfies: _PREDICATE,
}
_POSITIONAL = ("mod", "prev")
_LATER = ("until", "ahead", "#>")
_ON_COUNTS = ("mod on counts", _PREDICATE)


@dataclass(frozen=True)
class Logic:
    """This names the logic that a program is written in.

    Another program for the same language may need less: `express` looks for one.
    """

    operators: tuple[str, ...]
    """Those that plain C-RASP lacks."""
    counting: bool

    @property
    def has_softmax_model(self) -> bool:
        """Return whether `compile` takes its operators."""
        return {*self.operators}.isdisjoint(_LATER + _ON_COUNTS)

    @property
    def name(self) -> str:
        if {*self.operators} <= {*_POSITIONAL}:
            return "C-RASP"
        tense = "past " if {*self.operators}.isdisjoint(_LATER) else ""
        return f"{tense}LTL[#,+]" if self.counting else f"{tense}LTL"

    def __str__(self) -> str:
        if not self.operators:
            return self.name
        *others, last = self.operators
        listed = f"{', '.join(others)} and {last}" if others else last
        return f"{self.name}, with {listed}"


def logic_of(program: Iterable[Node]) -> Logic:
    ops = {node.op if isinstance(node.op, str) else type(node.op) for node in program}
    used = tuple(spelling for op, spelling in _SPELLINGS.items() if op in ops)
    return Logic(used, counting=not ops.isdisjoint(("count", "average", "count ahead")))
