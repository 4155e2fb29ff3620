"""*Long integers*: numbers of polynomially many digits, each digit given by a definition.

Addition, subtraction, comparison and maximum do not count, so they lie in FO[+,×] when their
operands do. They work in any base; base 2 gives the usual formulas over bits. Iterated addition
and multiplication count, and need a base that is large enough to hold a column's carries.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tallyformer.arithmetic.sums import Size, context_of, size_at, word_sum
from tallyformer.core.errors import TallyformerError
from tallyformer.firstorder import choose, equal, exists, function, least, let, product_of, relation
from tallyformer.firstorder.library.short import div, maximum, minimum, mod, sub
from tallyformer.firstorder.syntax import Formula, Function, Relation, Term, TermLike, Var, as_term


@dataclass(frozen=True)
class Long:
    """A long integer is, for each context, the number Σ_j digit(*context, j)·base^j.

    Digits are below the base, and are 0 from ``size(*context)`` on. The context is any tuple of
    short numbers, so one `Long` is a whole family of numbers. Operands must share their base and
    context.
    """

    digit: Function
    size: Callable[..., Term]
    base: Term

    @property
    def context(self) -> list[str]:
        return context_of(self.digit)


def long_integer(
    name: str,
    digit: Callable[..., TermLike],
    *,
    size: Size,
    base: TermLike,
    context: Sequence[str] = (),
) -> Long:
    """Return the number whose digit j is ``digit(*context, j)`` for j below the size."""
    variables = [Var.fresh(each) for each in context]
    term = as_term(size_at(size, *variables))
    needed = [k for k, variable in enumerate(variables) if variable in term.free]
    named = Function(f"{name}_size", tuple(variables[k] for k in needed), term)

    def length(*c: TermLike) -> Term:
        return named(*[c[k] for k in needed]) if term.size > 1 or needed else term

    def guarded(*at: Term) -> Term:
        return choose(at[-1] < length(*at[:-1]), digit(*at))

    return Long(function(guarded, name=name, parameters=[*context, "j"]), length, as_term(base))


def long_select(
    name: str, family: Long, where: Callable[..., Sequence[TermLike]], context: Sequence[str] = ()
) -> Long:
    """Return the member of the family at ``where(*context)``: a change of context."""
    return long_integer(
        name,
        lambda *at: family.digit(*where(*at[:-1]), at[-1]),
        size=lambda *c: family.size(*where(*c)),
        base=family.base,
        context=context,
    )


def digit_count(name: str, a: Long) -> Function:
    """Return the number of digits up to the highest that is not 0."""

    def used(*c: Term) -> Term:
        return _past_last(lambda j: a.digit(*c, j) > 0, a.size(*c))

    return function(used, name=name, parameters=a.context)


def long_less(name: str, a: Long, b: Long) -> Relation:
    """Define a < b: they compare as the highest digits in which they differ."""
    size = _joint_size(a, b)
    return relation(lambda *c: _less_below(a, c, b, c, size(*c)), name=name, parameters=a.context)


def long_add(name: str, a: Long, b: Long) -> Long:
    """Define a + b. A digit gets a carry if the nearest lower one not passing it on makes it."""
    size = _joint_size(a, b)

    def digit(*at: Term) -> Term:
        *c, j = at

        def column(i: Term) -> Term:
            return a.digit(*c, i) + b.digit(*c, i)

        stop = _past_last(lambda i: ~equal(column(i) + 1, a.base), j)
        carry = let(stop, lambda k: choose((k > 0) & (column(sub(k, 1)) >= a.base), 1))
        return mod(column(j) + carry, a.base)

    return long_integer(name, digit, size=lambda *c: size(*c) + 1, base=a.base, context=a.context)


def long_subtract(name: str, a: Long, b: Long) -> Long:
    """Define a - b, or 0 if that is negative. A digit lends if a's lower part is less."""
    negative = long_less(f"{name}_negative", a, b)

    def digit(*at: Term) -> Term:
        *c, j = at
        taken = b.digit(*at) + choose(_less_below(a, c, b, c, j), 1)
        return choose(~negative(*c), mod(sub(a.digit(*at) + a.base, taken), a.base))

    return long_integer(name, digit, size=a.size, base=a.base, context=a.context)


def long_maximum(name: str, family: Long, *, terms: Size) -> Long:
    """Define the greatest of members 0..terms-1 along the last context variable, or 0 of none.

    It is the first member that no other exceeds.
    """
    size, context = _family_size(family), family.context[:-1]

    def first_greatest(*c: Term) -> Term:
        def exceeded(i: Term) -> Formula:
            return exists(
                lambda k: _less_below(family, [*c, i], family, [*c, k], size(*c)),
                below=size_at(terms, *c),
            )

        return least(lambda i: ~exceeded(i), below=size_at(terms, *c))

    index = function(first_greatest, name=f"{name}_index", parameters=context)

    def digit(*at: Term) -> Term:
        *c, j = at
        return choose(as_term(size_at(terms, *c)) > 0, family.digit(*c, index(*c), j))

    return long_integer(name, digit, size=size, base=family.base, context=context)


def iterated_sum(
    name: str, family: Long, *, terms: Size, at_most: TermLike | None = None, carry: int = 1
) -> Long:
    """Return the sum of the members 0..terms-1 along the last context variable.

    There may be base^carry of them, so that a column's sum has ``carry`` more digits. ``at_most``
    is as in `word_sum`. Columns that are all 0 are passed over without counting.
    """
    size, context = _family_size(family), family.context[:-1]

    def entry(*at: Term) -> Term:
        *c, j, i = at
        return family.digit(*c, i, j)

    entries = function(entry, name=f"{name}_entry", parameters=[*context, "j", "i"])
    total = word_sum(
        f"{name}_total",
        entries,
        terms=(lambda *at: size_at(terms, *at[:-1])) if callable(terms) else terms,
        below=family.base,
        at_most=at_most,
    )

    def column(*at: Term) -> Term:
        occupied = exists(lambda i: entries(*at, i) > 0, below=size_at(terms, *at[:-1]))
        return choose(occupied, total(*at))

    columns = function(column, name=f"{name}_column", parameters=[*context, "j"])
    return from_columns(name, columns, size=size, base=family.base, pieces=1 + carry)


def long_multiply(name: str, a: Long, b: Long, *, carry: int = 1) -> Long:
    """Return a·b, by columns. The size of a may be at most base^carry."""
    _joint_size(a, b)

    def entry(*at: Term) -> Term:
        *c, j, i = at
        return a.digit(*c, i) * b.digit(*c, sub(j, i))

    columns = word_sum(
        f"{name}_column",
        function(entry, name=f"{name}_entry", parameters=[*a.context, "j", "i"]),
        terms=lambda *at: minimum(at[-1] + 1, a.size(*at[:-1])),
        below=a.base * a.base,
        at_most=product_of([a.base] * carry),
    )
    return from_columns(
        name, columns, size=lambda *c: a.size(*c) + b.size(*c), base=a.base, pieces=2 + carry
    )


def from_columns(name: str, column: Function, *, size: Size, base: Term, pieces: int) -> Long:
    """Return Σ_{j < size} column(*context, j)·base^j, where each column is below base^pieces.

    The k-th digits of all columns form one long integer, and these few are added.
    """

    def piece(k: int) -> Long:
        def digit(*at: Term) -> Term:
            *c, j = at
            return choose(j >= k, mod(div(column(*c, sub(j, k)), product_of([base] * k)), base))

        return long_integer(
            f"{name}_piece{k}",
            digit,
            size=lambda *c: as_term(size_at(size, *c)) + k,
            base=base,
            context=context_of(column),
        )

    total = piece(0)
    for k in range(1, pieces):
        total = long_add(name if k == pieces - 1 else f"{name}_upto{k}", total, piece(k))
    return total


def same_term(a: Term, b: Term) -> bool:
    """Return whether two terms without free variables are written alike."""
    return Function("a", (), a).digest == Function("b", (), b).digest


def _past_last(holds: Callable[[Term], Formula], end: Term) -> Term:
    """Return 1 + the greatest j < end that passes, or 0. It looks downward from the end."""
    return let(
        end,
        lambda top: sub(
            top, least(lambda d: equal(d, top) | holds(sub(top, d + 1)), below=top + 1)
        ),
    )


def _less_below(a: Long, at: Sequence[Term], b: Long, bt: Sequence[Term], end: Term) -> Formula:
    """Say that a < b, judged on the digits below ``end`` alone."""
    differ = _past_last(lambda j: ~equal(a.digit(*at, j), b.digit(*bt, j)), end)

    def less_at(k: Term) -> Formula:
        return (k > 0) & (a.digit(*at, sub(k, 1)) < b.digit(*bt, sub(k, 1)))

    return let(differ, less_at)


def _joint_size(a: Long, b: Long) -> Callable[..., Term]:
    if len(a.context) != len(b.context) or not same_term(a.base, b.base):
        raise TallyformerError(f"`{a.digit.name}` and `{b.digit.name}` differ in base or context")
    return lambda *c: maximum(a.size(*c), b.size(*c))


def _family_size(family: Long) -> Callable[..., Term]:
    """Return the size that all members share."""
    variables = [Var.fresh(each) for each in family.context]
    if not variables or variables[-1] in family.size(*variables).free:
        raise TallyformerError(
            f"`{family.digit.name}` needs an index as its last context variable, "
            "and a size that does not depend on it"
        )
    return lambda *c: family.size(*c, 0)
