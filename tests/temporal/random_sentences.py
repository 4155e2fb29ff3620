"""Random sentences of FOC[+;MOD] as tuples, their text, and their meaning on one word.

The evaluator visits the word's own positions, and tries enough rational numbers. It uses no
solver and no kinds of position.
"""

import itertools
import random
from fractions import Fraction

from tests.oracle import RELATIONS


def random_sentence(seed):
    rng = random.Random(seed)

    def term(numbers):
        """Coefficients by variable, with the constant under the empty name."""
        chosen = rng.sample(numbers, min(len(numbers), rng.choice([1, 1, 2])))
        coefficients = {
            x: Fraction(rng.choice([1, 1, 1, 2, -1]), rng.choice([1, 1, 2])) for x in chosen
        }
        return {**coefficients, "": Fraction(rng.choice([0, 0, 1, -1] if numbers else [1, 2]))}

    def formula(size, numbers, positions):
        roll = rng.random()
        if size and len(numbers) < 2 and roll < (0.2 if numbers or positions else 0.7):
            x = "xy"[len(numbers)]
            body = formula(size - 1, [*numbers, x], positions)
            if rng.random() < 0.7:  # as in most real sentences, the number is a count
                named = ("count", "r", "==", {x: Fraction(1)}, formula(0, [], ["r"]))
                return ("exists", x, ("&&", named, body))
            return (rng.choice(["exists", "forall"]), x, body)
        if len(positions) < 2 and roll < 0.6 and (size or not positions):
            p = "pq"[len(positions)]
            body = formula(max(0, size - 1), numbers, [*positions, p])
            if rng.random() < 0.25:
                return (rng.choice(["exists", "forall"]), p, body)
            return ("count", p, rng.choice(["==", "==", "<", ">="]), term(numbers), body)
        if size:
            parts = [formula(size - 1, numbers, positions) for _ in "12"]
            return rng.choice(
                [(op, *parts) for op in ("&&", "||", "->", "<->")] + [("!", parts[0])]
            )
        if numbers and (not positions or rng.random() < 0.3):
            return ("compare", rng.choice([*RELATIONS]), term(numbers), term(numbers))
        if not positions:
            return ("exists", "p", ("Q", "p", "a"))
        if rng.random() < 0.35:
            return ("MOD", rng.choice(positions), rng.randint(1, 3), rng.randint(0, 2))
        return ("Q", rng.choice(positions), rng.choice("ab"))

    return formula(4, [], [])


def text_of(formula):
    def term(coefficients):
        return " + ".join(f"{a} {x}".strip() for x, a in coefficients.items())

    match formula:
        case "Q", p, symbol:
            return f"Q_{symbol}({p})"
        case "MOD", p, modulus, residue:
            return f"MOD^{modulus}_{residue}({p})"
        case "compare", relation, left, right:
            return f"{term(left)} {relation} {term(right)}"
        case "count", p, relation, number, body:
            return f"∃^{{{relation} {term(number)}}} {p}. ({text_of(body)})"
        case "exists" | "forall" as quantifier, variable, body:
            return f"({quantifier} {variable}. {text_of(body)})"
        case "!", operand:
            return f"¬({text_of(operand)})"
        case op, left, right:
            return f"({text_of(left)} {op} {text_of(right)})"


def holds(formula, word, values=None):
    values = values or {"": 1}

    def value(term):
        return sum(a * values[x] for x, a in term.items())

    def over(variable, domain, body):
        return [holds(body, word, {**values, variable: each}) for each in domain]

    positions = range(1, len(word) + 1)
    match formula:
        case "Q", p, symbol:
            return word[values[p] - 1] == symbol
        case "MOD", p, modulus, residue:
            return (values[p] - residue) % modulus == 0
        case "compare", relation, left, right:
            return RELATIONS[relation](value(left), value(right))
        case "count", p, relation, number, body:
            return RELATIONS[relation](sum(over(p, positions, body)), value(number))
        case "exists" | "forall" as quantifier, x, body:
            domain = positions if x in "pq" else numbers_to_try(x, body, len(word), values)
            return (any if quantifier == "exists" else all)(over(x, domain, body))
        case "!", operand:
            return not holds(operand, word, values)
        case op, left, right:
            a, b = holds(left, word, values), holds(right, word, values)
            return {"&&": a and b, "||": a or b, "->": a <= b, "<->": a == b}[op]


def numbers_to_try(x, body, n, values):
    """Each value of x at which the body can change, and one in each stretch between them."""
    lines = [form for form in borders(body, n) if form.get(x)]
    roots = {-sum(a * values[y] for y, a in form.items() if y != x) / form[x] for form in lines}
    roots = sorted(roots | {0})
    return [
        roots[0] - 1,
        *roots,
        *(Fraction(a + b) / 2 for a, b in itertools.pairwise(roots)),
        roots[-1] + 1,
    ]


def borders(formula, n):
    """Linear forms whose signs decide the formula, on words of length n."""

    def minus(left, right, factor=1):
        form = {x: left.get(x, 0) - factor * right.get(x, 0) for x in {*left, *right}}
        return {x: Fraction(a) for x, a in form.items() if a}

    match formula:
        case "Q" | "MOD", *_:
            return []
        case "compare", _, left, right:
            return [minus(left, right)]
        case "count", _, _, number, body:
            return [minus(number, {"": k}) for k in range(n + 1)] + borders(body, n)
        case "exists" | "forall", x, body:  # what matters of x is the order of its roots
            forms = borders(body, n)
            pairs = itertools.combinations([form for form in forms if x in form], 2)
            crossings = [minus(f, g, f[x] / g[x]) for f, g in pairs]
            found = [form for form in forms if x not in form] + crossings
            return [*map(dict, {frozenset(form.items()) for form in found})]
        case _, *operands:
            return [form for operand in operands for form in borders(operand, n)]
