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
from tallyformer.core.words import quote

_WIDTH = 100
_FEW_MOVES = 3000  # between the things that `prev`s remember: a proof then takes under a second
_OR, _AND, _COMPARISON, _ATOM = range(4)  # how tightly a text binds


def write_program(
    symbols: Sequence[str],
    rules: Sequence[tuple[str, Clause]],
    comment: str = "",
    remarks: Sequence[str] = (),
    flat: bool = False,
) -> str:
    """Return a program. A rule is the left side of a line, such as ``next end``, and its clause.

    ``remarks``, if given, has a comment to stand before each rule. Side by side, `prev`s compile to
    one layer, but a proof must list all that they may remember. Where that is much, they are
    nested, and then remember only how far a factor has got. ``flat`` forbids that.
    """
    clauses = [clause for _, clause in rules]
    earlier = [each for each in subclauses(clauses) if isinstance(each, Letter) and each.back]
    kinds = min(len(symbols), 1 + len({each.symbols for each in earlier}))
    moves = len(symbols) * kinds ** max((each.back for each in earlier), default=0)
    writer = _Writer(symbols, clauses, nests=moves > _FEW_MOVES and not flat)
    uses = Counter(clause for _, clause in rules)
    for clause, times in uses.items():
        if times > 1 and isinstance(clause, All | Some) and clause.parts:
            writer.share(clause)
    lines = [*_commented(comment), " ".join(["alphabet", *map(quote, symbols)]), *writer.lines]
    for (left, clause), remark in zip(rules, remarks or [""] * len(rules), strict=True):
        lines += [*_commented(remark), writer.line(left, clause)]
    if lines[-1] == "member = found":  # the line before it decides as it is
        lines.pop()
    return "\n".join(lines) + "\n"


def recogniser_rules(clauses: Sequence[Clause]) -> list[tuple[str, Clause]]:
    [verdict] = clauses
    return [("member", verdict)]


def next_rules(symbols: Sequence[str], clauses: Sequence[Clause]) -> list[tuple[str, Clause]]:
    lefts = [f"next {token}" for token in [*map(quote, symbols), "end"]]
    return list(zip(lefts, clauses, strict=True))


def output_rules(states: Sequence[int], clauses: Sequence[Clause]) -> list[tuple[str, Clause]]:
    return list(zip((f'output "{state}"' for state in states), clauses, strict=True))


def _commented(comment: str) -> list[str]:
    printable = "".join(c if c.isprintable() else " " for c in comment)
    return [f"// {line}" for line in textwrap.wrap(printable, _WIDTH - 3, break_on_hyphens=False)]


class _Writer:
    """Writes a line for each count or latch that deserves one, before those that read it."""

    def __init__(self, symbols: Sequence[str], rules: Sequence[Clause], nests: bool) -> None:
        self._symbols, self._nests = set(symbols), nests
        self.lines: list[str] = []
        self._taken: set[str] = set()
        self._counts: dict[Count, str] = {}
        self._named: dict[Clause, str] = {}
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
        name = self._fresh("allowed")
        self.lines.append(self.line(name, clause))
        self._named[clause] = name

    def line(self, left: str, clause: Clause) -> str:
        text = f"{left} = {self._spell(clause)[0]}"
        if len(text) <= _WIDTH or clause in self._named or not isinstance(clause, All | Some):
            return text
        return f"{left} = ({self._spread(clause)})"

    def _define(self, count: Count, tests: list[Between]) -> None:
        self._counts[count] = text = self._sum(count)
        [(_, first), *rest] = count.terms
        is_brief = not rest and (first == ALWAYS or isinstance(first, Letter))
        if count.latch:
            self.lines += _commented(count.comment)
            name = self._assign(count.name, f"{text} > 0")
            self._named[Between(count, 1, math.inf)] = name
            self._named[Between(count, -math.inf, 0)] = f"!{name}"
        elif not is_brief and (count.name or rest or len(tests) > 1):
            self.lines += _commented(count.comment)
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
            if len(inner) > _WIDTH - 25:
                inner = self._spread(clause)
            factor = f"{abs(weight)}*" if abs(weight) > 1 else ""
            sign = ("+ " if weight > 0 else "- ") if terms else ("" if weight > 0 else "-")
            terms.append(f"{sign}{factor}#[{inner}]")
        if len(terms) > 1 and len(" ".join(terms)) > _WIDTH - 15:
            return "\n    ".join(["(", *terms]) + "\n)"
        return " ".join(terms) or "0"

    def _spread(self, clause: Clause) -> str:
        """Over as many lines as it needs, to stand inside brackets."""
        if isinstance(clause, Not) and isinstance(clause.part, Some):
            return f"!({self._spread(clause.part)})"
        if not isinstance(clause, All | Some):
            return self._spell(clause)[0]
        joint = "&&" if isinstance(clause, All) else "||"
        texts = [
            self._at(_AND, part) if isinstance(clause, All) else self._alternative(part)
            for part in clause.parts
        ]
        first, *rest = (
            self._spread(part).replace("\n", "\n    ")
            if isinstance(part, Not) and len(text) > _WIDTH - 10
            else text
            for part, text in zip(clause.parts, texts, strict=True)
        )
        lines = [f"    {first}"]
        for part in rest:
            if len(lines[-1]) + len(part) + 4 > _WIDTH - 4:  # it may be indented further
                lines.append("   ")
            lines[-1] += f" {joint} {part}"
        return "\n".join(["", *lines, ""])

    def _alternative(self, clause: Clause) -> str:
        """Conjunctions get brackets, which the grammar can do without but a reader cannot."""
        return self._at(_COMPARISON if isinstance(clause, All) else _OR, clause)

    def _at(self, level: int, clause: Clause) -> str:
        text, own = self._spell(clause)
        return text if own >= level else f"({text})"

    def _spell(self, clause: Clause) -> tuple[str, int]:
        if clause in self._named:
            return self._named[clause], _ATOM
        match clause:
            case Letter(symbols, back):
                text = " || ".join(map(quote, symbols))
                if back and {*symbols} == self._symbols:
                    text = "true"
                if back:
                    return f"prev({text})" if back == 1 else f"prev({text}, {back})", _ATOM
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
        chain = [p for p in parts if self._nests and isinstance(p, Letter) and p.back]
        chain.sort(key=lambda letter: letter.back)
        if len({letter.back for letter in chain}) < max(2, len(chain)):
            return [self._at(_AND, part) for part in parts]
        inner: list[str] = []
        for later, letter in reversed([*itertools.pairwise([Letter(()), *chain])]):
            text, step = self._at(_AND, Letter(letter.symbols)), letter.back - later.back
            inner = [f"prev({' && '.join([text, *inner])}{f', {step}' * (step > 1)})"]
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
