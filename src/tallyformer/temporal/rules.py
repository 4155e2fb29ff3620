"""What a program consists of, checked. `Program` adds what can be done with it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping

from tallyformer.core.answers import Kind
from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Alphabet, checked_symbol, quote
from tallyformer.temporal.nodes import Here, IsSymbol, Named, Node, Truth, looks_ahead, walk
from tallyformer.temporal.syntax import TRUE, Formula, all_of, any_of, as_closed

_BLOCK = 32  # `output` lines that are ruled out together


class Rules:
    def __init__(
        self,
        formula: Formula | None = None,
        *,
        alphabet: Iterable[str] | None = None,
        definitions: Iterable[Node] = (),
        next: Mapping[str, Formula] | None = None,
        outputs: Iterable[tuple[str, Formula]] | None = None,
    ) -> None:
        if (formula is None) == (outputs is None) or (next is not None and outputs is not None):
            raise TallyformerError(
                "a program has a formula, perhaps with `next`, or else `outputs`"
            )
        self.formula = TRUE if formula is None else as_closed(formula)
        allowed = {checked_symbol(a): as_closed(rule) for a, rule in (next or {}).items()}
        lines = outputs.items() if isinstance(outputs, Mapping) else outputs or ()
        self.output_lines = [(checked_symbol(label), as_closed(rule)) for label, rule in lines]
        self.outputs = None if outputs is None else _first_that_holds(self.output_lines)
        """For each label, the formula that holds exactly where it is the output."""

        rules = [*allowed.values(), *(rule for _, rule in self.output_lines), self.formula]
        self.written = walk([*definitions, *rules])
        """Every subformula and subterm, operands first."""
        self.nodes = walk([*self.written, *self.outputs.values()]) if self.outputs else self.written
        """Those, and the formulas in `outputs`."""
        self.definitions = _labelled(
            {node: node.op.name for node in self.nodes if isinstance(node.op, Named)}
        )
        """The named nodes. Of several with one name x, the earlier are x_1, x_2 and so on."""

        named = [node.op.symbol for node in self.nodes if isinstance(node.op, IsSymbol)]
        named += allowed
        symbols = tuple(named if alphabet is None else alphabet)
        self.alphabet = Alphabet(symbols, closed=alphabet is not None)
        for symbol in named:
            if symbol not in self.alphabet.index:
                raise TallyformerError(self.alphabet.refusal(symbol))
        self.next: dict[str, Formula] | None = None
        if next is not None:
            for symbol in self.alphabet.symbols:
                if symbol not in allowed:
                    raise TallyformerError(
                        f"a language model needs a `next` line for each symbol; "
                        f"add `next {quote(symbol)} = false` if it is never allowed"
                    )
            self.next = {symbol: allowed[symbol] for symbol in self.alphabet.symbols}
        self.looks_ahead = any(map(looks_ahead, self.nodes))
        """Whether some value depends on later positions."""
        self._check_operators()

    def _number_symbols_as(self, alphabet: Alphabet) -> None:
        """Give the symbols the numbers that they have in this alphabet.

        With no `alphabet` line, symbols are numbered as they come, which printing can change.
        """
        if not self.alphabet.closed and {*alphabet.symbols} == {*self.alphabet.symbols}:
            self.alphabet = Alphabet(alphabet.symbols, closed=False)
            if self.next is not None:
                self.next = {symbol: self.next[symbol] for symbol in alphabet.symbols}

    @property
    def kind(self) -> Kind:
        if self.outputs is not None:
            return "tagger"
        return "recogniser" if self.next is None else "language model"

    @property
    def answering_lines(self) -> dict[str, Formula]:
        """Return, by how each starts, the `next` lines, the outputs, or an unnamed last line."""
        if self.next is not None:
            rules = {f"next {quote(symbol)}": rule for symbol, rule in self.next.items()}
            return {**rules, "next end": self.formula}
        if self.outputs is not None:
            return {f"output {quote(label)}": rule for label, rule in self.outputs.items()}
        return {} if self.formula in self.definitions.values() else {"(last line)": self.formula}

    @property
    def modal_depth(self) -> int:
        """Return the deepest nesting of counts and averages in any definition."""
        return max(node.modal_depth for node in self.nodes)

    def _check_operators(self) -> None:
        for node in self.nodes:
            if node.counts and node.operands[0].is_open and not self.alphabet.closed:
                raise node.error("`here` compares symbols, so it needs an `alphabet` line")
            if isinstance(node.op, Here) and "here" in self.definitions:
                raise node.error("a program that uses `here` cannot also define that name")
            if looks_ahead(node) and self.kind != "recogniser":
                raise node.error(
                    f"a {self.kind} answers before it has read on, so it cannot look ahead"
                )


def _first_that_holds(lines: list[tuple[str, Formula]]) -> dict[str, Formula]:
    if not lines or lines[-1][1].op != Truth(True):
        raise TallyformerError("every position needs a label, so the last output must be `true`")
    chosen: dict[str, list[Formula]] = {}
    blocks_fail: list[Formula] = []
    lines_fail: list[Formula] = []
    for label, rule in lines:
        chosen.setdefault(label, []).append(all_of([rule, *blocks_fail, *lines_fail]))
        lines_fail.append(~rule)
        if len(lines_fail) == _BLOCK:
            blocks_fail, lines_fail = [*blocks_fail, all_of(lines_fail)], []
    return {label: any_of(ways) for label, ways in chosen.items()}


def _labelled(names: dict[Node, str]) -> dict[str, Node]:
    """Name the nodes: the last of each name keeps it, and earlier ones get a free number."""
    last = {name: node for node, name in names.items()}
    numbers = {name: itertools.count(1) for name in last}
    labels: dict[str, Node] = {}
    for node, name in names.items():
        label = name
        stem, bracket, indices = name.partition("[")
        while label in labels or (label in last and last[label] is not node):
            label = f"{stem}_{next(numbers[name])}{bracket}{indices}"
        labels[label] = node
    return labels
