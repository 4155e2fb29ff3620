"""What the readers of automata's files share: labels that read nothing, and building the result."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable

from tallyformer.core.budget import check_deadline
from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Alphabet, checked_symbol, quote
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.nondeterministic import Nondeterministic

EMPTY_LABELS = {"ε", "ɛ", "ϵ", "<eps>", "<epsilon>", "@0@", "@_EPSILON_SYMBOL_@", "@epsilon"}
"""How tools label a move that reads nothing. The first three are different characters."""

DOUBTFUL_LABELS = {"λ", "eps", "epsilon", "lambda"}
"""These mean no symbol to some people, and are symbols to others."""


class MoveList(Nondeterministic):
    """An automaton as a file lists it. It may have several initial states, and be nondeterministic.

    ``listed`` are the symbols of ``--alphabet``. A label that is among them is always that symbol.
    """

    def __init__(self, name: str, listed: Iterable[str]) -> None:
        super().__init__()
        self.name, self.listed = name, tuple(listed)
        self.symbols: set[str] = set()
        self.initial: set[Hashable] = set()

    def symbol(self, label: str) -> str | None:
        """Return the symbol that a label stands for, or None if it reads nothing."""
        if label not in self.listed:
            if label in EMPTY_LABELS:
                return None
            if label in DOUBTFUL_LABELS:
                raise TallyformerError(
                    f"{quote(label)} could be a symbol or the empty word; list it in --alphabet, "
                    "or write ε"
                )
        return checked_symbol(label)

    def add(self, state: Hashable, symbols: Collection[str | None], target: Hashable) -> None:
        """Add a move for each of the symbols. None stands for a move that reads nothing."""
        check_deadline()
        if None in symbols:
            self.skips[state].append(target)
        if read := [symbol for symbol in symbols if symbol is not None]:
            self.moves[state].append((read, target))
            self.symbols.update(read)

    def automaton(self) -> Automaton:
        """Return the deterministic automaton of the same words. A missing move rejects."""
        start = object()  # one more state, which skips to all the initial ones
        self.skips[start] = list(self.initial)
        alphabet = Alphabet((*sorted(self.symbols), *self.listed))
        try:
            return self.deterministic(start, alphabet, self.name)
        except TallyformerError as error:
            raise TallyformerError(f"{self.name}: made deterministic, {error}") from None
