"""The normal form of LTL[#,+]: that of C-RASP, with gates that look ahead and that test counts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tallyformer.temporal.affine import Affine, Counted
from tallyformer.temporal.gates import FALSE, TRUE
from tallyformer.temporal.nodes import Ahead, Congruent, Satisfies
from tallyformer.temporal.normal import Lowering
from tallyformer.temporal.syntax import Formula, Term


@dataclass(frozen=True, slots=True)
class Following:
    """The literal ``distance`` positions on, and false past the end."""

    literal: int
    distance: int


@dataclass(frozen=True, slots=True)
class Until:
    """The literal at the next position where ``skip`` fails. Where ``skip`` holds, it fails."""

    skip: int
    literal: int


@dataclass(frozen=True, slots=True)
class Rightward:
    """A copy of a literal. A count of the copy runs from this position to the last."""

    literal: int


@dataclass(frozen=True, slots=True)
class Congruence:
    """``Σ coefficient · #[literal] ≡ residue``, with coefficients from 1 to ``modulus - 1``."""

    terms: tuple[tuple[int, int], ...]  # (literal, coefficient)
    modulus: int
    residue: int


@dataclass(frozen=True, slots=True, eq=False)
class Predicate:
    """A Python function holds of ``Σ coefficient · #[literal] + constant``."""

    terms: tuple[tuple[int, int], ...]
    constant: int
    holds: Callable[[int], object]


ExtraGate = Following | Until | Rightward | Congruence | Predicate


class ExtendedForm(Lowering[ExtraGate]):
    """The gates of any program, also one that looks ahead or tests a count."""

    def _formula(self, node: Formula) -> int:
        match node.op:
            case Ahead(distance):
                return self._numbered(Following(self.literals[node.operands[0]], distance))
            case "until":
                stays, ends = (self.literals[each] for each in node.operands)
                return self._numbered(Until(self.conjunction([stays, -ends]), ends))
            case Congruent() | Satisfies():
                ways = []
                for value, guard in self._cases_of(node.operands[0]).items():
                    test = partial(self._test, node.op, int(value.constant))
                    ways.append(self.conjunction([guard, self._tested(value, test)]))
                return self.disjunction(ways)
        return super()._formula(node)

    def _count_ahead(self, node: Term) -> Affine:
        literal = self.literals[node.operands[0]]
        copy = self._numbered(Rightward(literal), self.holds_on_empty_word(literal))
        return Affine(((Counted(copy), 1),))

    def _test(self, test: Congruent | Satisfies, constant: int, counts: dict[int, int]) -> int:
        """Return the literal for a test of a constant plus counts, each with its coefficient."""
        gate: Congruence | Predicate
        counted = sorted((literal, a) for literal, a in counts.items() if literal != FALSE)
        if isinstance(test, Congruent):
            m = test.modulus
            terms = tuple((literal, a % m) for literal, a in counted if a % m)
            gate = Congruence(terms, m, (test.residue - constant) % m)
            of_zero = gate.residue == 0
        else:
            gate = Predicate(tuple(term for term in counted if term[1]), constant, test.predicate)
            of_zero = bool(test.predicate(constant))
        if not gate.terms:
            return TRUE if of_zero else FALSE
        return self._numbered(gate, of_zero)
