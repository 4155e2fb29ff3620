"""Translations between FOC and FOM, and the removal of + from FOC.

Each keeps the meaning of the sentence on every word, and that of each named relation on
positions.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cache

from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_SUMMANDS
from tallyformer.firstorder import builder as fo
from tallyformer.firstorder import syntax as s
from tallyformer.firstorder.document import Document
from tallyformer.firstorder.transforms.lowering import lower
from tallyformer.firstorder.transforms.rewriting import counts, inline_terms, rewrite, shared

PositionSet = Callable[[s.Term], s.Formula]
"""A set of positions, as its membership test."""


def majority_to_counting(document: Document) -> Document:
    """Translate FOM to FOC: most positions satisfy φ if fewer fail it than satisfy it."""

    def rule(node: s.Node) -> s.Node:
        if not isinstance(node, s.Most):
            return node
        holds = shared("member", node.body, node.variable)
        return fo.count(lambda x: ~holds(x)) < fo.count(lambda x: holds(x))

    return rewrite(document, rule)


def counting_to_majority(document: Document) -> Document:
    """Translate FOC to FOM. The result uses + only if the document has +, × or BIT.

    Derived forms are lowered first. Named terms that count have no counterpart, so they are
    written out where they are used.
    """
    document = lower(document) if document.logic.kernel else document
    logic = document.logic
    arithmetic = logic.addition or logic.multiplication or logic.bit
    document = inline_terms(document, specialise=not arithmetic)
    return rewrite(document, _guess_counts if arithmetic else _compare_sets)


def _members(term: s.Term) -> PositionSet:
    """Return a set of min(term, n) positions: those counted, or those below the term."""
    if isinstance(term, s.Count):
        return shared("member", term.body, term.variable)
    return lambda x: x < term


def _fewer(first: PositionSet, second: PositionSet) -> s.Formula:
    """Say that the first set is smaller than the second, by majority and order alone.

    Remove what they share, and pad both with the positions up to p on which they agree. If the
    second is larger, then as p grows it becomes a majority, one position at a time, while the
    first is not yet one. If it is not larger, no padding does that.
    """

    def majority(ours: PositionSet, theirs: PositionSet, padded: PositionSet) -> s.Formula:
        return fo.most(lambda x: (ours(x) & ~theirs(x)) | (padded(x) & fo.iff(ours(x), theirs(x))))

    def splits(p: s.Term) -> s.Formula:
        def padded(x: s.Term) -> s.Formula:
            return x <= p

        return majority(second, first, padded) & ~majority(first, second, padded)

    return fo.exists(splits)


def _as_many(first: PositionSet, second: PositionSet) -> s.Formula:
    return ~_fewer(first, second) & ~_fewer(second, first)


def _compare_sets(node: s.Node) -> s.Node:
    """Compare terms as sets. Without arithmetic, each is a position, a numeral or a count."""
    match node:
        case s.Symbol(symbol, s.Count() as term):
            members = _members(term)
            return fo.exists(lambda y: s.Symbol(symbol, y) & _as_many(members, _members(y)))
        case s.Less(left, right) if counts(node):
            return _fewer(_members(left), _members(right)) | _exceeds_length(right)
        case s.Equal(left, right) if counts(node):
            fits = ~_exceeds_length(left) & ~_exceeds_length(right)
            return fits & _as_many(_members(left), _members(right))
    return node


def _exceeds_length(term: s.Term) -> s.Formula:
    if isinstance(term, s.Numeral) and term.value:
        return ~fo.exists(lambda x: fo.equal(x, term.value - 1))
    return fo.FALSE


def _guess_counts(node: s.Node) -> s.Node:
    """Replace each count by 0, or by y + 1 for the position y that has as many in 0..y."""
    if not isinstance(node, s.Formula) or not any(isinstance(c, s.Term) for c in node.children):
        return node
    found: list[tuple[s.Var, s.Count]] = []

    def extracted(term: s.Node) -> s.Node:
        if isinstance(term, s.Count):
            found.append((s.Var.fresh("count"), term))
            return found[-1][0]
        return term.mapped(extracted)

    result = s.as_formula(extracted(node))
    for variable, term in found:
        result = _for_size(_members(term), shared("with_count", result, variable))
    return result


def _for_size(members: PositionSet, holds: PositionSet) -> s.Formula:
    none = fo.forall(lambda x: ~members(x)) & holds(s.Numeral(0))
    return none | fo.exists(lambda y: holds(y + 1) & _as_many(members, lambda x: x <= y))


@fo.relation
def adds_by_counting(x: s.Term, y: s.Term, z: s.Term) -> s.Formula:
    """Say that x + y = z on positions: there are y positions from x up to z."""
    return (x <= z) & fo.equal(fo.count(lambda u: (x <= u) & (u < z)), y)


@fo.function
def difference(a: s.Term, b: s.Term) -> s.Term:
    """Return a - b or 0, for a ≤ n."""
    return fo.count(lambda u: (b <= u) & (u < a))


def addition_to_counting(document: Document) -> Document:
    """Translate FOC[+] to FOC. A product must have a numeral for all its factors but one."""
    if document.logic.kernel or document.logic.bit:
        raise TallyformerError("+ can be replaced by counting only without BIT and derived forms")

    def rule(node: s.Node) -> s.Node:
        if not any(isinstance(child, s.Sum | s.Product) for child in node.children):
            return node
        match node:
            case s.Symbol(symbol, term):
                return fo.exists(lambda y: s.Symbol(symbol, y) & _sums_equal(y, term))
            case s.Less(left, right):
                return _sums_less(left, right)
            case s.Equal(left, right):
                return _sums_equal(left, right)
        return node

    return rewrite(inline_terms(document, specialise=True), rule)


def _summands(term: s.Term) -> Counter[s.Term | None]:
    """Return how often each variable or count is added. ``None`` stands for 1."""
    total: Counter[s.Term | None] = Counter()
    match term:
        case s.Numeral(value):
            total[None] = value
        case s.Sum(terms):
            for each in terms:
                total += _summands(each)
        case s.Product(terms):
            total[None] = 1
            for each in terms:
                total, factor = sorted((total, _summands(each)), key=lambda c: set(+c) <= {None})
                if not set(+factor) <= {None}:
                    raise TallyformerError("counting cannot define a product of two variables")
                total = Counter({part: k * factor[None] for part, k in total.items()})
        case _:
            total[term] = 1
    return total


def _sums_less(left: s.Term, right: s.Term) -> s.Formula:
    """Compare two sums. Every summand is at most n, with each 1 apart, unless the word is empty."""
    first, second = _summands(left), _summands(right)
    sides = first - second, second - first
    if max(side.total() for side in sides) > MAX_SUMMANDS:
        raise TallyformerError(
            f"a sum is past the limit of {MAX_SUMMANDS} summands, where a numeral k is k of them"
        )
    a, b = ([1 if part is None else part for part in side.elements()] for side in sides)
    compared = _cancelling(len(a), len(b))(*a, *b)
    occupied = fo.exists(lambda x: fo.TRUE)
    return compared | ~occupied if first[None] < second[None] else compared & occupied


def _sums_equal(left: s.Term, right: s.Term) -> s.Formula:
    return ~_sums_less(left, right) & ~_sums_less(right, left)


@cache
def _cancelling(k: int, m: int) -> s.Relation:
    """Define a1 + … + ak < b1 + … + bm: take min(a1, b1) from both sides, and go on."""

    def less(*values: s.Term) -> s.Formula:
        a, b = values[:k], values[k:]
        if not a or not b:
            return fo.any_of(each > 0 for each in b)
        b_gone = _cancelling(k, m - 1)(difference(a[0], b[0]), *a[1:], *b[1:])
        a_gone = _cancelling(k - 1, m)(*a[1:], difference(b[0], a[0]), *b[1:])
        return ((b[0] <= a[0]) & b_gone) | ((a[0] < b[0]) & a_gone)

    names = [*[f"a{i + 1}" for i in range(k)], *[f"b{j + 1}" for j in range(m)]]
    return fo.relation(less, name=f"sums_less_{k}_{m}", parameters=names)
