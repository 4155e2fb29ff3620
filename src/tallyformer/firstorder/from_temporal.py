"""Counting temporal logic, Kt[#,+] or LTL[#,+], to FOC[+].

A temporal formula becomes a relation of the position i, and ``#[φ]`` becomes ``#j. j ≤ i ∧ φ(j)``.
The program's normal form has already removed subtraction, conditionals and averages.
"""

from __future__ import annotations

from functools import cache, reduce

from tallyformer.core.errors import TallyformerError
from tallyformer.firstorder import syntax as s
from tallyformer.firstorder.builder import (
    TRUE,
    all_of,
    any_of,
    count,
    equal,
    exists,
    forall,
    function,
    iff,
    relation,
    sum_of,
    symbol,
)
from tallyformer.firstorder.document import Document
from tallyformer.temporal import extended, gates
from tallyformer.temporal.program import Program


def from_temporal(program: Program) -> Document:
    """Return a sentence of FOC[+] with the program's language.

    Each named formula of the program becomes a relation of one position, under its own name.
    """
    if program.outputs is not None:
        raise TallyformerError(
            "a program with `output` lines gives labels, and a sentence gives a verdict; "
            "to translate one label, end a program with its condition"
        )
    form, symbols = extended.ExtendedForm(program), program.alphabet.symbols
    by_number = form.gates
    relations: dict[int, s.Relation] = {}

    def holds(literal: int, i: s.Term) -> s.Formula:
        return relations[literal](i) if literal > 0 else ~relations[-literal](i)

    @cache
    def counted(literal: int) -> s.Function:
        name = f"count_not_{-literal}" if literal < 0 else f"count_{literal}"
        if isinstance(by_number.get(literal), extended.Rightward):
            return function(lambda i: count(lambda j: (i <= j) & holds(literal, j)), name=name)
        return function(lambda i: count(lambda j: (j <= i) & holds(literal, j)), name=name)

    def meaning(gate: gates.Gate | extended.ExtraGate, i: s.Term) -> s.Formula:
        match gate:
            case gates.Symbols(ids):
                return any_of(symbol(symbols[k], i) for k in sorted(ids))
            case gates.Residue(modulus, residue):
                return exists(lambda q: equal(_times(modulus, q) + residue, i))
            case gates.Previous(literal, distance):
                return exists(lambda j: equal(j + distance, i) & holds(literal, j))
            case gates.Since(skip, literal):
                return exists(
                    lambda j: (
                        (j <= i)
                        & ~holds(skip, j)
                        & holds(literal, j)
                        & forall(lambda k: (k <= j) | (i < k) | holds(skip, k))
                    )
                )
            case gates.And(literals):
                return all_of(holds(literal, i) for literal in literals)
            case gates.Xor((left, right)):
                return ~iff(holds(left, i), holds(right, i))
            case gates.Inequality(terms, constant):
                added, taken = (
                    [_times(sign * a, counted(literal)(i)) for literal, a in terms if sign * a > 0]
                    + [s.Numeral(abs(constant))] * (sign * constant > 0)
                    for sign in (1, -1)
                )
                return sum_of(taken) <= sum_of(added)
            case gates.Barrier(literal) | extended.Rightward(literal):
                return holds(literal, i)
            case extended.Following(literal, distance):
                return exists(lambda j: equal(i + distance, j) & holds(literal, j))
            case extended.Until(skip, literal):
                return exists(
                    lambda j: (
                        (i <= j)
                        & holds(literal, j)
                        & forall(lambda k: (k < i) | (j <= k) | holds(skip, k))
                    )
                )
            case extended.Congruence(terms, modulus, residue):
                # The sum of counts may pass every position, but that of remainders is bounded.
                total = sum_of(_times(a, _remainder(modulus)(counted(x)(i))) for x, a in terms)
                largest = sum(a for _, a in terms) * (modulus - 1)
                is_sum = relation(
                    lambda t: any_of(equal(t, k) for k in range(residue, largest + 1, modulus)),
                    name=f"is_{residue}_mod_{modulus}",
                )
                return is_sum(total)
            case extended.Predicate():
                raise TallyformerError(
                    "a Python predicate has no first-order formula; `mod` and comparisons do"
                )

    def before(literal: int, i: s.Term) -> s.Formula:
        """Say that the literal holds of the prefix before position i, which may be n."""
        inside = exists(lambda j: equal(j + 1, i) & holds(literal, j))
        return inside | equal(i, 0) if form.holds_on_empty_word(literal) else inside

    for number, gate in by_number.items():
        i = s.Var.fresh("i")
        relations[number] = s.Relation(f"gate_{number}", (i,), meaning(gate, i))
    named = [
        relation(lambda i, node=node: holds(form.literals[node], i), name=name)
        for name, node in program.definitions.items()
        if node in form.literals
    ]
    sentence = before(form.literals[program.formula], count(lambda j: TRUE))
    if (rules := program.next) is not None:
        sentence &= forall(
            lambda i: any_of(symbol(a, i) & before(form.literals[rules[a]], i) for a in rules)
        )
    if not program.alphabet.closed:  # a file names its symbols only by testing them
        named.append(relation(lambda i: any_of(symbol(a, i) for a in symbols), name="is_named"))
    return Document.of(*named, sentence, alphabet=program.alphabet)


@function
def twice(t: s.Term) -> s.Term:
    return t + t


@cache
def _remainder(modulus: int) -> s.Function:
    """Define, by a count, the distance of a number t ≤ n from the last multiple of the modulus."""

    def fits(t: s.Term, j: s.Term, multiple: s.Term) -> s.Formula:
        return (multiple + j < t) & (t < multiple + modulus)

    return function(
        lambda t: count(lambda j: (j < modulus) & exists(lambda q: fits(t, j, _times(modulus, q)))),
        name=f"remainder_{modulus}",
    )


def _times(factor: int, term: s.Term) -> s.Term:
    """Return a positive multiple by doubling and adding, which needs no ×."""
    return reduce(
        lambda t, bit: twice(t) + term if bit == "1" else twice(t), f"{factor:b}"[1:], term
    )
