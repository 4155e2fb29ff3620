"""Counting temporal logic, Kt[#,+], to FOC[+].

A temporal formula becomes a relation of the position i, and ``#[φ]`` becomes ``#j. j ≤ i ∧ φ(j)``.
The program's normal form has already removed subtraction, conditionals and averages.
"""

from __future__ import annotations

from functools import cache, reduce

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
from tallyformer.temporal import gates
from tallyformer.temporal.normal import NormalForm
from tallyformer.temporal.program import Program


def from_temporal(program: Program) -> Document:
    """A sentence of FOC[+] with the program's language.

    Each named formula of the program becomes a relation of one position, under its own name.
    """
    form, symbols = NormalForm(program), program.alphabet.symbols
    relations: dict[int, s.Relation] = {}

    def holds(literal: int, i: s.Term) -> s.Formula:
        return relations[literal](i) if literal > 0 else ~relations[-literal](i)

    @cache
    def so_far(literal: int) -> s.Function:
        name = f"count{'_not' * (literal < 0)}_{abs(literal)}"
        return function(lambda i: count(lambda j: (j <= i) & holds(literal, j)), name=name)

    def meaning(gate: gates.Gate, i: s.Term) -> s.Formula:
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
                    [_times(sign * a, so_far(literal)(i)) for literal, a in terms if sign * a > 0]
                    + [s.Numeral(abs(constant))] * (sign * constant > 0)
                    for sign in (1, -1)
                )
                return sum_of(taken) <= sum_of(added)
            case gates.Barrier(literal):
                return holds(literal, i)

    def before(literal: int, i: s.Term) -> s.Formula:
        """The literal holds of the prefix that stops short of position i, which may be n."""
        inside = exists(lambda j: equal(j + 1, i) & holds(literal, j))
        return inside | equal(i, 0) if form.holds_on_empty_word(literal) else inside

    for number, gate in form.gates.items():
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


def _times(factor: int, term: s.Term) -> s.Term:
    """A positive multiple by doubling and adding, which needs no ×."""
    return reduce(
        lambda t, bit: twice(t) + term if bit == "1" else twice(t), f"{factor:b}"[1:], term
    )
