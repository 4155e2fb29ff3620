"""A program: an alphabet, named definitions, and what decides a word."""

from __future__ import annotations

import html
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Alphabet, Word, checked_symbol, quote
from tallyformer.temporal.syntax import Formula, Node, as_formula, walk

if TYPE_CHECKING:
    from tallyformer.temporal.semantics import Value


class Program:
    """A recogniser, or with ``next`` a language model.

    A recogniser accepts a word if ``formula`` holds at its last position. In a language model,
    ``next[a]`` says whether the symbol a may follow the prefix read so far and ``formula``
    whether the word may end; it accepts a word if each symbol and the end were allowed.

    Without ``alphabet``, all symbols that the program never names are one further symbol.
    ``definitions`` lists named formulas and terms to keep even if nothing uses them.
    """

    def __init__(
        self,
        formula: Formula,
        *,
        alphabet: Iterable[str] | None = None,
        definitions: Iterable[Node] = (),
        next: Mapping[str, Formula] | None = None,
    ) -> None:
        self.formula = as_formula(formula)
        allowed = {checked_symbol(a): as_formula(rule) for a, rule in (next or {}).items()}
        self.nodes = walk([*definitions, *allowed.values(), self.formula])
        """Every subformula and subterm, operands first."""
        self.definitions = _labelled([node for node in self.nodes if node.op == "name"])
        """The named nodes. Of several with one name x, the earlier are x_1, x_2 and so on."""

        named = [*(node.value for node in self.nodes if node.op == "symbol"), *allowed]
        self.alphabet = Alphabet(
            tuple(named if alphabet is None else alphabet), alphabet is not None
        )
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

    @property
    def modal_depth(self) -> int:
        """The deepest nesting of counts and averages in any definition."""
        return max(node.modal_depth for node in self.nodes)

    def accepts(self, word: Word) -> bool:
        """Decide a word by the logic's definition."""
        from tallyformer.temporal.semantics import decide

        [[verdict]] = decide(self, [self.alphabet.encode_one(word)])
        return verdict

    def evaluate(self, word: Word) -> dict[str, list[Value]]:
        """The value of every definition at every position."""
        from tallyformer.temporal.semantics import table

        values = table(self, self.alphabet.encode(word), self.definitions.values())
        return dict(zip(self.definitions, values, strict=True))

    def __str__(self) -> str:
        from tallyformer.temporal.printer import spell_program

        return spell_program(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def __eq__(self, other: object) -> bool:
        """Equal programs are written alike. `prove` says whether two accept the same words."""
        if not isinstance(other, Program):
            return NotImplemented
        return self is other or (self.alphabet == other.alphabet and str(self) == str(other))

    def __hash__(self) -> int:
        return hash((self.alphabet, tuple(self.definitions)))

    def __reduce__(self) -> tuple[Callable[..., Program], tuple[object, ...]]:
        """Copy the nodes as a flat list, which needs no recursion however deep the program is."""
        numbers = {node: number for number, node in enumerate(self.nodes)}
        rows = []
        for node in self.nodes:
            arguments = {each.name: getattr(node, each.name) for each in fields(node) if each.init}
            arguments["operands"] = [numbers[operand] for operand in node.operands]
            rows.append((type(node), arguments))
        allowed = None if self.next is None else {a: numbers[rule] for a, rule in self.next.items()}
        return _rebuilt, (rows, numbers[self.formula], self.alphabet, allowed)


def _rebuilt(
    rows: list[tuple[type[Node], dict[str, Any]]],
    formula: int,
    alphabet: Alphabet,
    allowed: dict[str, int] | None,
) -> Program:
    nodes: list[Any] = []
    for kind, arguments in rows:
        operands = tuple(nodes[number] for number in arguments["operands"])
        nodes.append(kind(**{**arguments, "operands": operands}))
    return Program(
        nodes[formula],
        alphabet=alphabet.symbols if alphabet.closed else None,
        definitions=nodes,
        next=None if allowed is None else {a: nodes[number] for a, number in allowed.items()},
    )


def _labelled(named: list[Node]) -> dict[str, Node]:
    """The last node of each name keeps it, and the earlier ones get the first free number."""
    last = {node.value: node for node in named}
    numbers = {name: itertools.count(1) for name in last}
    labels: dict[str, Node] = {}
    for node in named:
        label = node.value
        while label in labels or (label in last and last[label] is not node):
            label = f"{node.value}_{next(numbers[node.value])}"
        labels[label] = node
    return labels
