"""The check that every least depth passes before it is reported. It shares no code with the search.

The argument is that of Yang, Cadilhac and Chiang (arXiv 2506.16055) for alternating blocks. It is
given here in full, for any automaton, so it does not rest on their lemmas.

Words are made of *pieces*. Against counts alone a piece is a symbol. Against `mod` and `prev` it is
a word followed by so many copies of one *idle word*, which changes no state there, that `prev`
cannot see past them and every modulus divides the length. A *phrase* is a sequence of pieces.

Say that a formula is *still* for some phrases if, for as many of them as we like, its truth values
along a phrase depend only on which phrase it is, and those at its end not even on that if there is
an idle word. Formulas of depth 0 are still for the pieces. `prev` of a still formula is still,
since it reads the same end before every phrase. `initially` never changes after the first symbol.

Let those of depth d be still. Then each count of depth d + 1 gives each phrase a weight. Take a
*walk* through the phrases. Where one leads from the automaton's state back to it, we may repeat it,
each time far less often than the time before, but far more often than all that is yet to come. We
can choose the numbers so that each comparison that a repeated phrase moves ends far from its
threshold, and stays there. The others are not moved by those phrases. Either way, formulas of depth
d + 1 are now still for the repeated phrases. After the first walk they are still for more: for each
phrase whose pieces, when counted, are a sum of multiples of those of the repeated ones.

After k walks, let u and v be phrases that remain. Formulas of depth k are still, so u·v and v·u add
the same to every count of a program of depth k + 1. It then gives both the same answer after any
suffix, if the two words start alike, and end alike or are read at an end token. If the language
needs two answers, every program has depth k + 2 or more.

With no count at all, a program sees only the first symbol, the last, and what `mod` and `prev`
show. At an end token it does not see the last. If two words agree in those and need two answers,
every program has depth 1 or more.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tallyformer.analysis.express.checker import Asked, Span, Word, answers_differ, state_after
from tallyformer.core.answers import Next
from tallyformer.core.budget import Meter
from tallyformer.languages.automaton import Automaton
from tallyformer.temporal.program import Program

Phrase = tuple[Word, ...]


@dataclass(frozen=True)
class LowerBound:
    """This shows that no program is shallower than `depth`.

    With no idle word, it is only about programs with counts alone.
    """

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


def confirms(
    bound: LowerBound, automaton: Automaton, asked: Asked, end_token: bool, meter: Meter
) -> bool:
    """Return whether the argument above holds for this bound."""
    idle = bound.idle
    if not _hides_both_ends(bound, end_token):
        return False
    pieces = {piece for phrase in [*bound.phrases, *bound.pair] for piece in phrase}
    if idle and not (
        bound.prefix and all(bound.pair) and all(len(p) % len(idle) == 0 for p in pieces)
    ):
        return False

    def after(phrase: Phrase, state: int | None) -> int | None:
        """Return the state after the phrase, or None if the idle word would move it on the way."""
        meter.spend()
        for piece in phrase:
            if state is not None:
                state = state_after(automaton, piece, state)
                state = state if state_after(automaton, idle, state) == state else None
        return state

    def leads_back(phrase: Phrase, state: int | None) -> bool:
        """Return whether the phrase is a loop at the state.

        With counts alone more symbols follow, so a state with the same moves is as good.
        """
        end = after(phrase, state)
        if state is None or end is None:
            return False
        return end == state if idle else automaton.moves[end] == automaton.moves[state]

    state: int | None = state_after(automaton, bound.prefix)
    u, v = bound.pair
    if bound.walks is not None:
        state, remaining = after(((),), state), set(bound.phrases)
        for number, walk in enumerate(bound.walks):
            if not remaining.issuperset(walk):
                return False
            visited = [state]
            for phrase in walk:
                state = after(phrase, state)
                visited.append(state)
            repeated = {p for p in remaining if any(leads_back(p, each) for each in visited)}
            remaining = repeated if number else _spanned(repeated, remaining, meter)
        if not remaining.issuperset(bound.pair):
            return False
        u, v = u + v, v + u
    ends = after(u, state), after(v, state)
    return None not in ends and answers_differ(automaton, asked, bound.words)


def confirms_by_evaluation(
    bound: LowerBound, program: Program, asked: Asked, end_token: bool
) -> bool:
    """Return the same for a program. The bound may repeat nothing, so its two words decide."""
    if bound.idle or bound.walks or not _hides_both_ends(bound, end_token):
        return False
    if asked != "next":
        return len({program.accepts(word) for word in bound.words}) == 2
    last_answers = set()
    for word in bound.words:
        *earlier, last = program.prefixes(word)
        for symbol, answer in zip(word, earlier, strict=True):
            if not (isinstance(answer, Next) and symbol in answer.symbols):
                return False
        last_answers.add(last)
    return len(last_answers) == 2


def _hides_both_ends(bound: LowerBound, end_token: bool) -> bool:
    """Return whether the first and last symbols, which take no count, are the same or unseen."""
    one, other = bound.words
    start_alike = bool(one and other) and one[0] == other[0]
    return start_alike and bool(bound.idle or bound.suffix or end_token)


def _spanned(repeated: set[Phrase], phrases: set[Phrase], meter: Meter) -> set[Phrase]:
    """Return the phrases whose counts of pieces are sums of multiples of the repeated ones'."""
    numbers = {piece: k for k, piece in enumerate({piece for each in phrases for piece in each})}
    span = Span(meter)
    for phrase in repeated:
        span.add(map(numbers.__getitem__, phrase))
    return {phrase for phrase in phrases if span.has(map(numbers.__getitem__, phrase))}


def _joined(phrases: Iterable[Phrase]) -> Word:
    return tuple(symbol for phrase in phrases for piece in phrase for symbol in piece)
