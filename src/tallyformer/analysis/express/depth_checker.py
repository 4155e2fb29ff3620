"""The check that every least depth passes before it is reported. It shares no code with the search.

The argument is that of Yang, Cadilhac and Chiang (arXiv 2506.16055) for alternating blocks. It is
given here in full, for any automaton, so it does not rest on their lemmas.

Words are made of *pieces*. Against counts alone a piece is a symbol. Against `mod` and `prev` it is
a word followed by so many copies of one *idle word*, which changes no state there, that `prev`
cannot see past them and every modulus divides the length. A *phrase* is a sequence of pieces.

Say that a formula is *still* for some phrases if, for as many of them as we like, its truth values
along a phrase depend only on which phrase it is. Formulas of depth 0 are still for the pieces.

Let those of depth d be still. Then each count of depth d + 1 gives each phrase a weight. Take a
*walk* through the phrases. Where one leads from the automaton's state back to it, we may repeat it,
each time far less often than the time before, but far more often than all that is yet to come. We
can choose the numbers so that each comparison that a repeated phrase moves ends far from its
threshold, and stays there. The others are not moved by those phrases. Either way, formulas of depth
d + 1 are now still for the repeated phrases. After the first walk they are still for more: for each
phrase whose pieces, when counted, are a sum of multiples of those of the repeated ones.

After k walks, let u and v be phrases that remain. Formulas of depth k are still, so u·v and v·u add
the same to every count of a program of depth k + 1. It then gives both the same answer after any
suffix. If the language needs two answers, every program has depth k + 2 or more.

With no count at all, a program sees only the first symbol, the last, and what `mod` and `prev`
show. If two words agree in those and need two answers, every program has depth 1 or more.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tallyformer.analysis.express.checker import Asked, Span, Word, answers_differ, state_after
from tallyformer.core.budget import Meter
from tallyformer.languages.automaton import Automaton

Phrase = tuple[Word, ...]


@dataclass(frozen=True)
class LowerBound:
    """The reason why no program is shallower than `depth`. With no idle word, none with counts."""

    idle: Word
    prefix: Word
    walks: Sequence[Sequence[Phrase]] | None
    """None if the claim is only that some count is needed."""
    pair: tuple[Phrase, Phrase]
    suffix: Word
    phrases: Sequence[Phrase] = field(default=(), repr=False)
    """All that the walks may use or repeat."""

    @property
    def depth(self) -> int:
        return 1 if self.walks is None else len(self.walks) + 2

    @property
    def words(self) -> tuple[Word, Word]:
        """Two words that need different answers, with nothing yet repeated."""
        u, v = (_joined([phrase]) for phrase in self.pair)
        start = self.prefix + _joined(phrase for walk in self.walks or () for phrase in walk)
        one, other = (u, v) if self.walks is None else (u + v, v + u)
        return start + one + self.suffix, start + other + self.suffix


def bears(floor: LowerBound, automaton: Automaton, asked: Asked, meter: Meter) -> bool:
    """Return whether the argument above holds for this floor."""
    idle, (one, other) = floor.idle, floor.words
    if not (one and other and one[0] == other[0] and (idle or floor.suffix)):
        return False
    pieces = {piece for phrase in [*floor.phrases, *floor.pair] for piece in phrase}
    if idle and not (
        floor.prefix and all(floor.pair) and all(len(p) % len(idle) == 0 for p in pieces)
    ):
        return False

    def after(phrase: Phrase, state: int | None) -> int | None:
        """Return None if the idle word would change the state after some piece."""
        meter.spend()
        for piece in phrase:
            if state is not None:
                state = state_after(automaton, piece, state)
                state = state if state_after(automaton, idle, state) == state else None
        return state

    def leads_back(phrase: Phrase, state: int | None) -> bool:
        """With counts alone more symbols follow, so a state with the same moves is as good."""
        end = after(phrase, state)
        if state is None or end is None:
            return False
        return end == state if idle else automaton.moves[end] == automaton.moves[state]

    state: int | None = state_after(automaton, floor.prefix)
    u, v = floor.pair
    if floor.walks is not None:
        state, remaining = after(((),), state), set(floor.phrases)
        for number, walk in enumerate(floor.walks):
            if not remaining.issuperset(walk):
                return False
            states = [state, *(state := after(phrase, state) for phrase in walk)]
            repeated = {p for p in remaining if any(leads_back(p, each) for each in states)}
            remaining = repeated if number else _spanned(repeated, remaining, meter)
        if not remaining.issuperset(floor.pair):
            return False
        u, v = u + v, v + u
    ends = after(u, state), after(v, state)
    return None not in ends and answers_differ(automaton, asked, [one, other])


def _spanned(repeated: set[Phrase], phrases: set[Phrase], meter: Meter) -> set[Phrase]:
    numbers = {piece: k for k, piece in enumerate({piece for each in phrases for piece in each})}
    span = Span(meter)
    for phrase in repeated:
        span.add(map(numbers.__getitem__, phrase))
    return {phrase for phrase in phrases if span.has(map(numbers.__getitem__, phrase))}


def _joined(phrases: Iterable[Phrase]) -> Word:
    return tuple(symbol for phrase in phrases for piece in phrase for symbol in piece)
