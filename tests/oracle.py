"""The logic by its textbook definition, one position at a time, and words near its thresholds."""

import functools
import itertools
import operator
from fractions import Fraction

RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def kind(node):
    return node.op if isinstance(node.op, str) else type(node.op).__name__


def meaning(word, patches=None):
    """value(node, i) on this list of symbols; i = -1 stands for the empty word.

    `patches` maps a node to the values, by position, that it is forced to have.
    """

    @functools.cache
    def averaged(node):
        numeric = kind(node) in ("Compare", "Named", "sum", "Scale", "min", "max", "if")
        inner = node.operands[1:] if node.op == "if" else node.operands
        return node.op == "average" or (numeric and any(map(averaged, inner)))

    @functools.cache
    def value(node, i):
        def count():
            return sum(value(node.operands[0], j) for j in range(i + 1))

        def reaches(path):
            """The second operand holds somewhere on the path, and the first at each step before."""
            stays, goal = node.operands
            return i >= 0 and any(
                value(goal, j) and all(value(stays, k) for k in path[:steps])
                for steps, j in enumerate(path)
            )

        later = range(i, len(word)) if i >= 0 else ()
        if patches and node in patches:
            return patches[node][i]
        op, x = node.op, [value(operand, i) for operand in node.operands]
        if kind(node) == "Compare" and i < 0 and averaged(node):
            x = [0, 0]
        return {
            "Named": lambda: x[0],
            "IsSymbol": lambda: i >= 0 and word[i] == op.symbol,
            "Truth": lambda: op.value,
            "Mod": lambda: i >= 0 and (i - op.residue) % op.modulus == 0,
            "Prev": lambda: i >= op.distance and value(node.operands[0], i - op.distance),
            "Ahead": lambda: i + op.distance in later and value(node.operands[0], i + op.distance),
            "since": lambda: reaches(range(i, -1, -1)),
            "until": lambda: reaches(later),
            "initially": lambda: i >= 0 and value(node.operands[0], 0),
            "count ahead": lambda: sum(value(node.operands[0], j) for j in later),
            "Congruent": lambda: (x[0] - op.residue) % op.modulus == 0,
            "Satisfies": lambda: bool(op.predicate(x[0])),
            "not": lambda: not x[0],
            "and": lambda: all(x),
            "or": lambda: any(x),
            "implies": lambda: x[0] <= x[1],
            "iff": lambda: x.count(False) % 2 == 0,
            "Compare": lambda: RELATIONS[op.relation](*x),
            "Constant": lambda: op.value,
            "count": count,
            "average": lambda: Fraction(count(), max(1, i + 1)),
            "sum": lambda: sum(x),
            "Scale": lambda: op.factor * x[0],
            "min": lambda: min(x),
            "max": lambda: max(x),
            "if": lambda: x[1] if x[0] else x[2],
        }[kind(node)]()

    return value


def all_words(symbols, longest):
    for length in range(longest + 1):
        yield from map(list, itertools.product(symbols, repeat=length))


def hard_words(rng, symbols, length):
    """Balanced blocks, an alternation, a balanced shuffle, and a near miss of each."""
    share = length // len(symbols)
    blocks = [symbol for symbol in symbols for _ in range(share)]
    balanced = [blocks, list(symbols) * share, rng.sample(blocks, len(blocks))]
    misses = [list(word) for word in balanced]
    for word in misses:
        at = rng.randrange(len(word))
        word[at] = rng.choice([symbol for symbol in symbols if symbol != word[at]] or symbols)
    return balanced + misses
