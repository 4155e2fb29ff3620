"""Clauses as the text of a program, with the names and comments that they carry."""

from __future__ import annotations

import itertools
import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import assert_never

from tallyformer.analysis.search.clauses import (
    ALWAYS,
    All,
    Between,
    Clause,
    Count,
    First,
    Letter,
    Not,
    Position,
    Some,
    comparisons,
    subclauses,
)
from tallyformer.core.words import Alphabet, quote

FOUND = "found"  # the name of a latch that makes the word a member, whatever follows

_SHOWN_SYMBOLS = 24  # of a word in a comment, so that four such words fit on a line or two
_WIDTH = 100  # columns of a line. Each margin below leaves room for what stands round a text
_INDENT = 4
_FOR_A_NAME = 15  # as in `balance2 = `
_FOR_A_COUNT = 25  # as in `after_abc = #[…] > 0`
_FOR_A_NEGATION = 10  # as in `    && !(`
_FEW_MOVES = 3000  # between the things that `prev`s remember: a proof then takes under a second
_VERDICT = "member"
_OR, _AND, _COMPARISON, _ATOM = range(4)  # how tightly a text binds


def write_program(
    symbols: Sequence[str],
    rules: Sequence[Clause],
    lefts: Sequence[str] = (_VERDICT,),
    comment: str = "",
    remarks: Sequence[str] = (),
    flat: bool = False,
) -> str:
    """Return a program with a line for each rule. ``lefts`` start them, as ``next end`` does.

    ``remarks``, if given, has a comment to stand before each rule. Side by side, `prev`s compile to
    one layer, but a proof must list all that they may remember. Where that is much, they are
    nested, and then remember only how far a factor has got. ``flat`` forbids that.
    """
    earlier = [each for each in subclauses(rules) if isinstance(each, Letter) and each.back]
    kinds = min(len(symbols), 1 + len({each.symbols for each in earlier}))
    moves = len(symbols) * kinds ** max((each.back for each in earlier), default=0)
    writer = _Writer(symbols, rules, nests=moves > _FEW_MOVES and not flat)
    for clause, times in Counter(rules).items():
        if times > 1 and isinstance(clause, All | Some) and clause.parts:
            writer.share(clause)
    lines = [*commented(comment), " ".join(["alphabet", *map(quote, symbols)]), *writer.lines]
    for left, clause, remark in zip(lefts, rules, remarks or [""] * len(rules), strict=True):
        is_decided = left == _VERDICT and writer.named.get(clause) == FOUND  # by the line before
        if not is_decided:
            lines += [*commented(remark), writer.line(left, clause)]
    return "\n".join(lines) + "\n"


def in_comment(word: Sequence[str], alphabet: Alphabet) -> str:
    """Return a word as a comment shows it, cut short if it is long."""
    rest = "…" if len(word) > _SHOWN_SYMBOLS else ""
    return f"`{alphabet.join(word[:_SHOWN_SYMBOLS]) or 'ε'}{rest}`"


def next_lines(symbols: Sequence[str]) -> list[str]:
    """Return the left side of the `next` line of each symbol, and then of the end."""
    return [f"next {token}" for token in [*map(quote, symbols), "end"]]


def _prev(text: str, distance: int) -> str:
    return f"prev({text})" if distance == 1 else f"prev({text}, {distance})"


def commented(comment: str) -> list[str]:
    """Return the lines of a comment with this text."""
    printable = "".join(c if c.isprintable() else " " for c in comment)
    return [f"// {line}" for line in textwrap.wrap(printable, _WIDTH - 3, break_on_hyphens=False)]


class _Writer:
    """This writes a line for each count or latch that deserves one, before those that read it."""

    def __init__(self, symbols: Sequence[str], rules: Sequence[Clause], nests: bool) -> None:
        self._symbols, self._nests = set(symbols), nests
        self.lines: list[str] = []
        self._taken: set[str] = set()
        self._counts: dict[Count, str] = {}
        self.named: dict[Clause, str] = {}
        tests: dict[Count, list[Between]] = defaultdict(list)
        pending = list(dict.fromkeys(rules))
        for clause in pending:
            for test in comparisons(clause):
                if test.count not in tests:
                    pending += [inner for _, inner in test.count.terms]
                tests[test.count].append(test)
        for count in sorted(tests, key=lambda each: each.depth):
            self._define(count, tests[count])

    def share(self, clause: Clause) -> None:
        """Give a line and a name to a clause that several rules have."""
        name = self._fresh("allowed")
        self.lines.append(self.line(name, clause))
        self.named[clause] = name

    def line(self, left: str, clause: Clause) -> str:
        text = f"{left} = {self._spell(clause)[0]}"
        if len(text) <= _WIDTH or clause in self.named or not isinstance(clause, All | Some):
            return text
        return f"{left} = ({self._spread(clause)})"

    def _define(self, count: Count, tests: list[Between]) -> None:
        self._counts[count] = text = self._sum(count)
        [(_, first), *rest] = count.terms
        is_brief = not rest and (first == ALWAYS or isinstance(first, Letter))
        if count.latch:
            self.lines += commented(count.comment)
            name = self._assign(count.name, f"{text} > 0")
            self.named[Between(count, 1, math.inf)] = name
            self.named[Between(count, -math.inf, 0)] = f"!{name}"
        elif not is_brief and (count.name or rest or len(tests) > 1):
            self.lines += commented(count.comment)
            self._counts[count] = self._assign(count.name or "seen", text)

    def _assign(self, name: str, text: str) -> str:
        name = self._fresh(name)
        self.lines.append(f"{name} = {text}")
        return name

    def _fresh(self, name: str) -> str:
        joint = "_" if name[-1].isdigit() else ""
        options = itertools.chain([name], (f"{name}{joint}{k}" for k in itertools.count(2)))
        self._taken.add(fresh := next(each for each in options if each not in self._taken))
        return fresh

    def _sum(self, count: Count) -> str:
        terms: list[str] = []
        for weight, clause in count.terms:
            inner = self._spell(clause)[0]
            if len(inner) > _WIDTH - _FOR_A_COUNT:
                inner = self._spread(clause)
            factor = f"{abs(weight)}*" if abs(weight) > 1 else ""
            plus, minus = ("+ ", "- ") if terms else ("", "-")
            sign = plus if weight > 0 else minus
            terms.append(f"{sign}{factor}#[{inner}]")
        if len(terms) > 1 and len(" ".join(terms)) > _WIDTH - _FOR_A_NAME:
            return "\n    ".join(["(", *terms]) + "\n)"
        return " ".join(terms) or "0"

    def _spread(self, clause: Clause) -> str:
        """Return the clause over as many lines as it needs, to stand inside brackets."""
        if isinstance(clause, Not) and isinstance(clause.part, Some):
            return f"!({self._spread(clause.part)})"
        if not isinstance(clause, All | Some):
            return self._spell(clause)[0]
        joint = "&&" if isinstance(clause, All) else "||"
        lines: list[str] = []
        for part in clause.parts:
            text = self._at(_AND, part) if isinstance(clause, All) else self._alternative(part)
            if isinstance(part, Not) and len(text) > _WIDTH - _FOR_A_NEGATION:
                text = self._spread(part).replace("\n", "\n    ")
            if not lines:
                lines.append(f"    {text}")
            elif len(longer := f"{lines[-1]} {joint} {text}") <= _WIDTH - _INDENT:
                lines[-1] = longer
            else:
                lines.append(f"    {joint} {text}")
        return "\n".join(["", *lines, ""])

    def _alternative(self, clause: Clause) -> str:
        """Return a part of a disjunction. A conjunction gets brackets, for the reader's sake."""
        return self._at(_COMPARISON if isinstance(clause, All) else _OR, clause)

    def _at(self, level: int, clause: Clause) -> str:
        """Return the clause, in brackets unless it binds at least this tightly."""
        text, own = self._spell(clause)
        return text if own >= level else f"({text})"

    def _spell(self, clause: Clause) -> tuple[str, int]:
        """Return the clause on one line, and how tightly that binds."""
        if clause in self.named:
            return self.named[clause], _ATOM
        match clause:
            case Letter(symbols, back):
                text = " || ".join(map(quote, symbols))
                if back and {*symbols} == self._symbols:
                    text = "true"
                if back:
                    return _prev(text, back), _ATOM
                return text, _OR if len(symbols) > 1 else _ATOM
            case First(symbols):
                return f"initially({' || '.join(map(quote, symbols))})", _ATOM
            case Position(modulus, residue):
                if modulus == 2:
                    return "odd" if residue else "mod(2, 0)", _ATOM
                return f"mod({modulus}, {residue})", _ATOM
            case Between():
                return self._comparison(clause), _COMPARISON
            case Not(Between(count, low, high)) if low == high:
                return f"{self._counts[count]} != {int(low)}", _COMPARISON
            case Not(part):
                return f"!{self._at(_ATOM, part)}", _ATOM
            case All(parts):
                return " && ".join(self._conjuncts(parts)) or "true", _AND
            case Some(parts):
                return " || ".join(map(self._alternative, parts)) or "false", _OR
            case _:
                assert_never(clause)

    def _conjuncts(self, parts: Sequence[Clause]) -> list[str]:
        """Return the parts of a conjunction, with its `prev`s nested in one if that is wanted."""
        chain = [p for p in parts if self._nests and isinstance(p, Letter) and p.back]
        chain.sort(key=lambda letter: letter.back)
        if len({letter.back for letter in chain}) < max(2, len(chain)):
            return [self._at(_AND, part) for part in parts]
        inner: list[str] = []
        for later, letter in reversed([*itertools.pairwise([Letter(()), *chain])]):
            text, step = self._at(_AND, Letter(letter.symbols)), letter.back - later.back
            inner = [_prev(" && ".join([text, *inner]), step)]
        others = [self._at(_AND, part) for part in parts if part not in chain]
        return [*others[:1], *inner, *others[1:]]

    def _comparison(self, test: Between) -> str:
        text, low, high = self._counts[test.count], test.low, test.high
        if low == high or (test.count.never_negative and low <= high == 0):
            return f"{text} == {int(high)}"
        if high == math.inf:
            return f"{text} > 0" if low == 1 else f"{text} >= {int(low)}"
        if low == -math.inf:
            return f"{text} < 0" if high == -1 else f"{text} <= {int(high)}"
        return f"{int(low)} <= {text} <= {int(high)}"
