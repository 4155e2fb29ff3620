"""A program: an alphabet, named definitions, and what decides a word."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tallyformer.core.answers import Answer, Answerer, no_verdict
from tallyformer.core.limits import MAX_SAMPLE_LENGTH
from tallyformer.core.words import Alphabet, Batch, Ids, Truths, Word, quote
from tallyformer.temporal.logic import Logic, logic_of
from tallyformer.temporal.nodes import Node
from tallyformer.temporal.rules import Rules
from tallyformer.temporal.semantics import Value, answers, decide, table
from tallyformer.temporal.text.latex import to_latex
from tallyformer.temporal.text.printer import Printer

if TYPE_CHECKING:
    from tallyformer.temporal.side_by_side import Predictor


class Program(Rules, Answerer):
    """A recogniser, with ``next`` a language model, or with ``outputs`` a tagger.

    A recogniser accepts a word if ``formula`` holds at its last position. In a language model,
    ``next[a]`` says whether the symbol a may follow the prefix read so far and ``formula``
    whether the word may end; it accepts a word if each symbol and the end were allowed. A tagger
    has pairs of a label and a formula, and at each position gives the first label that holds.

    Without ``alphabet``, all symbols that the program never names are one further symbol.
    ``definitions`` lists named formulas and terms to keep even if nothing uses them.
    """

    abbreviated: str | None = None
    """The text that it was read from, if that has families, functions or loops."""

    @property
    def source(self) -> str:
        """Return text that reads back as this program."""
        return self.abbreviated or str(self)

    @property
    def logic(self) -> Logic:
        """Return the logic that it is written in."""
        return logic_of(self.nodes)

    @property
    def label_names(self) -> tuple[str, ...]:
        return super().label_names if self.outputs is None else tuple(self.outputs)

    def decide(self, batches: Iterable[Batch]) -> Iterator[list[bool]]:
        """Give the verdicts on the words that end in each batch, by the logic's definition."""
        if self.outputs is not None:
            raise no_verdict()
        return decide(self, batches)

    def answers(self, batches: Iterable[Batch]) -> Iterator[list[Answer]]:
        return answers(self, batches)

    def verdicts(self, words: Sequence[Ids]) -> Truths:
        """Return the verdict on each word. A language model's many rules are read side by side."""
        if not self.predicts:
            return super().verdicts(words)
        return np.array(self._predictor.verdicts(words), bool)

    def allowed(self, rows: Ids) -> Truths:
        packed = np.array(list(self._predictor.answers_along(list(rows))))
        return np.unpackbits(packed, axis=2, count=self.alphabet.other + 1).view(bool)

    def allowed_along(self, rows: Ids) -> Iterator[Truths]:
        reading = self._predictor.start(len(rows))
        yield reading.answers.T
        for column in rows.T:
            reading.advance(column)
            yield reading.answers.T

    @cached_property
    def _predictor(self) -> Predictor:
        from tallyformer.temporal.side_by_side import Predictor

        return Predictor(self, 2 * MAX_SAMPLE_LENGTH + 8)  # the longest answer to a prompt

    def evaluate(self, word: Word) -> dict[str, list[Value]]:
        """Return the value of every definition at every position."""
        values = table(self, self.alphabet.encode(word), self.definitions.values())
        return dict(zip(self.definitions, values, strict=True))

    @cached_property
    def _printer(self) -> Printer:
        return Printer(self.written, {node: name for name, node in self.definitions.items()})

    def spell(self, node: Node) -> str:
        """Return one of its nodes as it appears inside another: a definition, by its name."""
        return self._printer.text[node][0]

    @property
    def bodies(self) -> dict[str, str]:
        """Return the text of each definition, and of each long part that `spell` names."""
        return self._printer.bodies

    def __str__(self) -> str:
        lines = [f"{name} = {body}" for name, body in self._printer.bodies.items()]
        if self.alphabet.closed:
            lines.insert(0, " ".join(["alphabet", *map(quote, self.alphabet.symbols)]))
        deciding = self.spell(self.formula)
        if self.next is not None:
            lines += [f"next {quote(a)} = {self.spell(rule)}" for a, rule in self.next.items()]
            lines.append(f"next end = {deciding}")
        elif self.outputs is not None:
            lines += [f"output {quote(a)} = {self.spell(rule)}" for a, rule in self.output_lines]
        elif next(reversed(self._printer.bodies), None) != deciding:
            lines.append(deciding)
        return "\n".join(lines) + "\n"

    __repr__ = __str__

    def to_latex(self) -> str:
        """Return an `aligned` block for a paper, which `parse` reads back."""
        return to_latex(self.source)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def __eq__(self, other: object) -> bool:
        """Return whether they are written alike. `prove` compares the words they accept."""
        if not isinstance(other, Program):
            return NotImplemented
        return self is other or str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[Callable[..., Program], tuple[object, ...], object]:
        """Copy the nodes as a flat list, which needs no recursion however deep the program is."""
        numbers = {node: number for number, node in enumerate(self.written)}
        rows = []
        for node in self.written:
            arguments = {each.name: getattr(node, each.name) for each in fields(node) if each.init}
            arguments["operands"] = [numbers[operand] for operand in node.operands]
            rows.append((type(node), arguments))
        allowed = None if self.next is None else {a: numbers[rule] for a, rule in self.next.items()}
        outputs = [(label, numbers[rule]) for label, rule in self.output_lines]
        parts = rows, numbers[self.formula], self.alphabet, allowed, outputs
        return _rebuilt, parts, {"abbreviated": self.abbreviated}


def _rebuilt(
    rows: list[tuple[type[Node], dict[str, Any]]],
    formula: int,
    alphabet: Alphabet,
    allowed: dict[str, int] | None,
    outputs: list[tuple[str, int]],
) -> Program:
    nodes: list[Any] = []
    for kind, arguments in rows:
        operands = tuple(nodes[number] for number in arguments["operands"])
        nodes.append(kind(**{**arguments, "operands": operands}))
    return Program(
        None if outputs else nodes[formula],
        alphabet=alphabet.symbols if alphabet.closed else None,
        definitions=nodes,
        next=None if allowed is None else {a: nodes[number] for a, number in allowed.items()},
        outputs=[(label, nodes[number]) for label, number in outputs] or None,
    )
