"""One-state Parikh automata as programs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tallyformer.core.errors import TallyformerError
from tallyformer.temporal.nodes import RELATIONS
from tallyformer.temporal.program import Program
from tallyformer.temporal.syntax import TRUE, Term, as_term, compare, connect, count, symbol


def from_parikh(
    vectors: Mapping[str, Sequence[int]], constraints: Iterable[tuple[Sequence[int], str, int]]
) -> Program:
    """Return the program that adds up a vector for each symbol read, then checks every constraint.

    Args:
        vectors: For each symbol, some whole numbers.
        constraints: Each is such as ``([1, -1], ">=", 2)``: 1·x0 − 1·x1 ≥ 2, where x is the sum.

    Returns:
        A recogniser of modal depth 1.

    Raises:
        TallyformerError: The vectors and the constraints differ in length, or a relation is
            unknown.
    """
    sizes = {len(vector) for vector in vectors.values()}
    if len(sizes) != 1:
        raise TallyformerError("give each symbol a vector, all of one length")
    counts = [count(symbol(text)) for text in vectors]
    columns = zip(*vectors.values(), strict=True)
    counters = [_dot(column, counts).named(f"x{k}") for k, column in enumerate(columns)]
    checks = []
    for number, (coefficients, relation, bound) in enumerate(constraints, 1):
        if len(coefficients) != len(counters) or relation not in RELATIONS:
            raise TallyformerError(
                f"constraint {number} needs {len(counters)} coefficients "
                f"and one of {' '.join(RELATIONS)}"
            )
        checks.append(compare(_dot(coefficients, counters), relation, bound))
    formula = connect("and", *checks) if checks else TRUE
    return Program(formula, alphabet=vectors, definitions=counters)


def _dot(coefficients: Sequence[int], terms: list[Term]) -> Term:
    parts = [term if a == 1 else term * a for a, term in zip(coefficients, terms, strict=True) if a]
    return Term("sum", tuple(parts)) if parts else as_term(0)
