"""The few shapes of formula that found programs are made of, and how long each is to read."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import assert_never

from tallyformer.core.budget import Meter

# Sizes rank programs as a reader would. The unit is a comparison with 0 or 1, such as `x > 0`, and
# the fractions mostly break ties.
SIZE_OF_A_NEGATION = 1 / 8
_SIZE_OF_BRACKETS = 1 / 8  # round a conjunction or a disjunction
_SIZE_OF_A_NAME = 1 / 4  # for a count's own line
_SIZE_OF_A_SYMBOL = 1 / 4  # in a test of one or more
_SIZE_OF_A_LETTER = 5 / 8  # with one symbol it is then just below a comparison
_SIZE_OF_PREV = 3 / 4  # `prev`, `mod` and `initially` take a head each, so they should be rare
_SIZE_OF_INITIALLY = 5 / 4
_SIZE_OF_MOD = 3 / 2
_SIZE_OF_A_STEP = 1 / 8  # of a distance, of two in a modulus, or of one bit in a constant
_SIZE_OF_AN_EQUATION = 31 / 32  # so that `== 0` wins against `<= 0` where both fit
_SIZE_OF_A_NESTED_TERM = 4  # how long a comparison held, set against a count, is hard to read


@dataclass(frozen=True)
class Letter:
    """The symbol ``back`` positions ago is one of these."""

    symbols: tuple[str, ...]
    back: int = 0


@dataclass(frozen=True)
class First:
    """The word starts with one of these."""

    symbols: tuple[str, ...]


@dataclass(frozen=True)
class Position:
    """The position, counted from 0, has this residue."""

    modulus: int
    residue: int


@dataclass(frozen=True)
class Between:
    """``low ≤ count ≤ high``. Either end may be infinite."""

    count: Count
    low: float
    high: float


@dataclass(frozen=True)
class Not:
    part: Clause


@dataclass(frozen=True)
class All:
    parts: tuple[Clause, ...]


@dataclass(frozen=True)
class Some:
    parts: tuple[Clause, ...]


Clause = Letter | First | Position | Between | Not | All | Some
ALWAYS, NEVER = All(()), Some(())


class Count:
    """The sum ``Σ weight · #[clause]``, with a name and a comment for the reader.

    A ``latch`` is a count of which only "it is above 0" is ever asked, and its name stands for that
    test. Counts that differ only in name and comment are equal, so a program defines each once.
    """

    def __init__(
        self,
        terms: Iterable[tuple[int, Clause]],
        name: str = "",
        comment: str = "",
        *,
        latch: bool = False,
    ) -> None:
        self.terms, self.name, self.comment, self.latch = tuple(terms), name, comment, latch
        clauses = [clause for _, clause in self.terms]
        self.depth: int = 1 + max(map(depth, clauses), default=0)
        self.size: float = sum(_counted_size(c) + math.log2(abs(a)) / 2 for a, c in self.terms)
        if len(clauses) > 1:
            self.size += sum(_SIZE_OF_A_NESTED_TERM for clause in clauses if depth(clause))
        self._hash = hash((self.terms, latch))
        self.needs: frozenset[Count] = counts_behind(clauses) | {self}
        self.never_negative = all(weight > 0 for weight, _ in self.terms)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Count) and (self.terms, self.latch) == (other.terms, other.latch)


def comparisons(clause: Clause) -> Iterator[Between]:
    """Give the comparisons that stand in the clause itself, not inside its counts."""
    return (test for test in _tests(clause) if isinstance(test, Between))


def literals(clause: Clause) -> list[Clause]:
    """Return the tests that the clause joins with `&&`, `||` and `!`, each once."""
    return [*dict.fromkeys(_tests(clause))]


def _tests(clause: Clause) -> list[Clause]:
    if isinstance(clause, Not | All | Some):
        return [test for part in _parts(clause) for test in _tests(part)]
    return [clause]


def subclauses(clauses: Iterable[Clause]) -> list[Clause]:
    """Return the clauses and all that they are made of, inside their counts too, each once."""
    found = [*dict.fromkeys(clauses)]
    seen = set(found)
    for clause in found:
        for part in _parts(clause):
            if part not in seen:
                seen.add(part)
                found.append(part)
    return found


def _parts(clause: Clause) -> Iterable[Clause]:
    if isinstance(clause, Between):
        return [inner for _, inner in clause.count.terms]
    if isinstance(clause, Not):
        return [clause.part]
    return clause.parts if isinstance(clause, All | Some) else ()


def counts_behind(clauses: Iterable[Clause]) -> frozenset[Count]:
    """Return the counts that the clauses compare, and all those inside them."""
    tests = (test for clause in clauses for test in comparisons(clause))
    return frozenset().union(*(test.count.needs for test in tests))


def depth(clause: Clause) -> int:
    """Return how deeply counts are nested in the clause."""
    return max((test.count.depth for test in comparisons(clause)), default=0)


def size(clause: Clause) -> float:
    """Return the size of the clause without its counts, which is about 1 for each test."""
    match clause:
        case Letter(symbols, back):
            looking_back = _SIZE_OF_PREV + _SIZE_OF_A_STEP * back if back else 0
            return _SIZE_OF_A_LETTER + _SIZE_OF_A_SYMBOL * len(symbols) + looking_back
        case First(symbols):
            return _SIZE_OF_INITIALLY + _SIZE_OF_A_SYMBOL * len(symbols)
        case Position(modulus):
            return _SIZE_OF_MOD + _SIZE_OF_A_STEP * modulus / 2
        case Between(_, low, high):
            return comparison_size(low, high)
        case Not(part):
            return size(part) + SIZE_OF_A_NEGATION
        case All(parts) | Some(parts):
            return sum(map(size, parts)) + _SIZE_OF_BRACKETS
        case _:
            assert_never(clause)


def _counted_size(clause: Clause) -> float:
    """Return a size by which `#["a"] - 4*#["b"]` beats `#[true] - 5*#["b"]`, as for a reader."""
    return 1 if clause == ALWAYS else size(clause)


def comparison_size(low: float, high: float) -> float:
    """Return 1 for one bound and 1.5 for two, and more for large constants."""
    bounds = {bound for bound in (low, high) if math.isfinite(bound)}
    bits = sum(math.log2(max(1, abs(bound))) for bound in bounds)
    relation = _SIZE_OF_AN_EQUATION if low == high else (1 + len(bounds)) / 2
    return relation + _SIZE_OF_A_STEP * bits


def size_of_counts(counts: Iterable[Count]) -> float:
    """Return the size of the lines that define these counts, the same in any order."""
    return math.fsum(count.size + _SIZE_OF_A_NAME for count in counts)


def total_size(clauses: Iterable[Clause]) -> float:
    """Return the size of a whole program. Each count in it is paid for once."""
    distinct = set(clauses)
    return math.fsum(map(size, distinct)) + size_of_counts(counts_behind(distinct))


def negation(clause: Clause) -> Clause:
    """Return the opposite clause, with the `!` moved inwards where that reads better."""
    match clause:
        case Not(part):
            return part
        case All(parts):
            return some_of(map(negation, parts))
        case Some(parts) if not any(isinstance(part, All) for part in parts):
            return all_of(map(negation, parts))
        case Between(count, low, math.inf):
            return Between(count, -math.inf, low - 1)
        case Between(count, low, high) if low == -math.inf:
            return Between(count, high + 1, math.inf)
        case Letter() | First() | Position() | Between() | Some():
            return Not(clause)
        case _:
            assert_never(clause)


def all_of(clauses: Iterable[Clause]) -> Clause:
    """Return the conjunction, flat, with the bounds on each count joined into one range."""
    parts: dict[Clause | Count, Clause] = {}
    for clause in clauses:
        for part in clause.parts if isinstance(clause, All) else [clause]:
            if not isinstance(part, Between):
                parts[part] = part
            elif isinstance(old := parts.setdefault(part.count, part), Between):
                low, high = max(old.low, part.low), min(old.high, part.high)
                parts[part.count] = Between(part.count, low, high)
    if NEVER in parts:
        return NEVER
    ordered = sorted(parts.values(), key=_reading_order)
    return ordered[0] if len(ordered) == 1 else All(tuple(ordered))


def some_of(clauses: Iterable[Clause]) -> Clause:
    """Return the disjunction, flat, with the tests of one position's symbol joined into one."""
    parts: dict[Clause | int, Clause] = {}
    for clause in clauses:
        for part in clause.parts if isinstance(clause, Some) else [clause]:
            if not isinstance(part, Letter):
                parts[part] = part
            elif isinstance(old := parts.setdefault(part.back, part), Letter):
                parts[part.back] = Letter(tuple(sorted({*old.symbols, *part.symbols})), part.back)
    if ALWAYS in parts:
        return ALWAYS
    return next(iter(parts.values())) if len(parts) == 1 else Some(tuple(parts.values()))


def rewritten(rules: Sequence[Clause], change: Callable[[Clause], Clause | None]) -> list[Clause]:
    """Return the rules, simplified, with each clause for which ``change`` gives another replaced.

    Where it gives None, the clause's parts and counts are rewritten.
    """
    counts: dict[Count, Count] = {}
    kept: dict[Count, Count] = {}  # one object for equal counts, which are then compared at once

    def rewrite(clause: Clause) -> Clause:
        if (changed := change(clause)) is not None:
            return changed
        match clause:
            case Between(count, low, high):
                if count not in counts:
                    terms = [(weight, rewrite(inner)) for weight, inner in count.terms]
                    terms = [term for term in terms if term[1] != NEVER]
                    twin = Count(terms, count.name, count.comment, latch=count.latch)
                    counts[count] = kept.setdefault(twin, twin)
                if not counts[count].terms:
                    return ALWAYS if low <= 0 <= high else NEVER
                return Between(counts[count], low, high)
            case Not(part):
                return negation(rewrite(part))
            case All(parts):
                return all_of(map(rewrite, parts))
            case Some(parts):
                return some_of(map(rewrite, parts))
            case Letter() | First() | Position():
                return clause
        assert_never(clause)

    return [*map(rewrite, rules)]


def with_groups(rules: Sequence[Clause], groups: Iterable[tuple[str, ...]]) -> list[Clause]:
    """Return the rules with the whole group in place of each symbol that is the first of one."""
    group_of = {group[0]: group for group in groups}

    def widened(clause: Clause) -> Clause | None:
        if not isinstance(clause, Letter | First):
            return None
        return replace(clause, symbols=sum((group_of[each] for each in clause.symbols), ()))

    return rewritten(rules, widened)


def swapped(rule: Clause, old: Clause, new: Clause) -> Clause:
    """Return the rule with another test for one of its `literals`. Its counts stay as they are."""
    changes = {test: test for test in literals(rule)} | {old: new}
    return rewritten([rule], changes.get)[0]


def pruned(
    rules: tuple[Clause, ...], fits: Callable[[tuple[Clause, ...]], bool], meter: Meter
) -> tuple[Clause, ...]:
    """Return the rules without each part that they still fit without, as far as time allows."""
    pending, tried = _cuts(rules), set()
    while not meter.spent and (cut := next(pending, None)):
        if cut not in tried:
            tried.add(cut)
            shorter = tuple(rewritten(rules, dict([cut]).get))
            if fits(shorter):
                rules, pending = shorter, _cuts(shorter)
    return rules


def _cuts(rules: Iterable[Clause]) -> Iterator[tuple[Clause, Clause]]:
    """Give each clause, the deepest first, with a constant for it or with a part left out."""
    for clause in sorted(subclauses(rules), key=depth, reverse=True):
        if isinstance(clause, Between):
            yield from ((clause, ALWAYS), (clause, NEVER))
        elif isinstance(clause, All | Some):
            join = all_of if isinstance(clause, All) else some_of
            for part in clause.parts:
                yield clause, join(each for each in clause.parts if each is not part)


def _reading_order(clause: Clause) -> tuple[int, float]:
    """Return a key that puts symbols first, the latest first, and the deepest tests last."""
    atom = clause.part if isinstance(clause, Not) else clause
    return depth(clause), atom.back if isinstance(atom, Letter) else math.inf
