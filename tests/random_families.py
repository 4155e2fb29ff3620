"""Seeded random programs in the abbreviated forms, each with its meaning as a Python function.

The meaning loops where the text loops, so it never sees what the parser writes out. It is called
as `meaning(word, i, names)`, where i = -1 is the empty word and `names` binds the variables.
"""

import functools
import operator
import random

ALPHABET = ["b", "c", "d", "a", "9", "10"]  # the alphabet's order is neither Unicode's nor numeric
SETS = {
    "symbols": ALPHABET,
    "letter": ["a", "b", "c"],
    '"9".."10"': ["9", "10"],
    '"d" "b"': ["d", "b"],
}
RELATIONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}


class RandomFamilies:
    def __init__(self, seed, kind="recogniser", since=True):
        self.rng, self.kind, self.since = random.Random(seed), kind, since
        self.lines = ['alphabet "b".."d" "a", "9".."10"', 'set letter = "a".."b" "c"']
        self.families, self.functions, self.variables = {}, {}, 0
        for number in range(2):
            self._function(f"f{number}")
            self._family(f"m{number}")
        self.rules = []
        if kind == "recogniser":
            self._rule("verdict =", None, {})
        elif kind == "language model":
            self._rule("next x in letter =", SETS["letter"], {"x": str})
            self._rule('next x in symbols if x >= "d" && x != "a" =', ["d", "9", "10"], {"x": str})
            self._rule("next end =", [None], {})
        else:
            self._rule('output x in "d" "b" =', ["d", "b"], {"x": str})
            self._rule('output "tag" =', ["tag"], {})
            self._rule('output "d" =', ["d"], {})
            self.lines.append('output "rest" = true')
        self.text = "\n".join(self.lines)

    def answer(self, word, i):
        held = [a for a, meaning in self.rules if meaning(word, i, {"x": a})]
        if self.kind == "recogniser":
            return bool(held)
        if self.kind == "tagger":
            return [*held, "rest"][0]
        return tuple(a for a in ALPHABET if a in held), None in held

    def members(self, word):
        return {
            f'{name}["{a}"]': [meaning(word, i, a) for i in range(len(word))]
            for name, meaning in self.families.items()
            for a in ALPHABET
        }

    def _rule(self, head, subjects, scope):
        text, meaning = self.formula(scope, 2)
        self.lines.append(f"{head}\n  {text}")
        self.rules += [(a, meaning) for a in subjects or [None]]

    def _family(self, name):
        text, meaning = self.comparison({"x": str}, 1)
        self.lines.append(f"{name}[x in symbols] = {text}")
        self.families[name] = functools.cache(lambda w, i, a: meaning(w, i, {"x": a}))

    def _function(self, name):
        text, meaning = self.formula({}, 0)
        self.lines.append(f"{name}(p, c) = (p || {text}) && #[p] >= c")

        def call(w, i, p, c):
            return (p(i) or meaning(w, i, {})) and sum(map(p, range(i + 1))) >= c(i)

        self.functions[name] = call

    def symbol(self, scope):
        variables = [name for name, kind in scope.items() if kind is str]
        if variables and self.rng.random() < 0.8:
            name = self.rng.choice(variables)
            return name, lambda names: names[name]
        a = self.rng.choice(ALPHABET)
        return f'"{a}"', lambda names: a

    def binder(self, scope):
        """Its text, the scope inside it, and the names for each of its values."""
        self.variables += 1
        name, rng = f"v{self.variables}", self.rng
        if rng.random() < 0.25:
            text, values = f"{name} in 1..3 if {name} != 2", [1, 3]
            return text, {**scope, name: int}, lambda n: [{**n, name: k} for k in values]
        domain, word = rng.choice(list(SETS)), rng.choice(list(RELATIONS))
        other, value = self.symbol(scope)

        def each(names):
            rank = ALPHABET.index
            passing = (a for a in SETS[domain] if RELATIONS[word](rank(a), rank(value(names))))
            return [{**names, name: a} for a in passing]

        return f"{name} in {domain} if {name} {word} {other}", {**scope, name: str}, each

    def formula(self, scope, size):
        rng = self.rng
        form = rng.choice(
            ["fold", "join", "compare", "call"] if size else ["symbol", "set", "member"]
        )
        if form == "fold":
            fold, (head, inner, each) = rng.choice([any, all]), self.binder(scope)
            text, body = self.formula(inner, size - 1)
            return f"{fold.__name__}({head}: {text})", lambda w, i, n: fold(
                body(w, i, m) for m in each(n)
            )
        if form == "join":
            (left, a), (right, b) = self.formula(scope, size - 1), self.comparison(scope, size - 1)
            if self.since and rng.random() < 0.4:
                return f"({right} since {left})", lambda w, i, n: any(
                    a(w, j, n) and all(b(w, k, n) for k in range(j + 1, i + 1))
                    for j in range(i + 1)
                )
            return f"({left} <->\n {right})", lambda w, i, n: a(w, i, n) == b(w, i, n)
        if form == "compare":
            return self.comparison(scope, size - 1)
        if form == "call" and self.functions:
            name = rng.choice(list(self.functions))
            (first, p), (second, c) = self.formula(scope, 0), self.count(scope, 0)
            return f"{name}({first}, {second})", lambda w, i, n: self.functions[name](
                w, i, lambda j: p(w, j, n), lambda j: c(w, j, n)
            )
        text, value = self.symbol(scope)
        if form == "member" and self.families:
            name = rng.choice(list(self.families))
            return f"{name}[{text}]", lambda w, i, n: self.families[name](w, i, value(n))
        if form == "set":
            name = rng.choice(list(SETS)[1:3])
            return name, lambda w, i, n: i >= 0 and w[i] in SETS[name]
        return text, lambda w, i, n: i >= 0 and w[i] == value(n)

    def comparison(self, scope, size):
        rng = self.rng
        (left, a), word = self.count(scope, size), rng.choice(list(RELATIONS))
        integers = [name for name, kind in scope.items() if kind is int]
        if rng.random() < 0.35:
            right, b = self.count(scope, 0)
        else:
            right = rng.choice([1, 1, 2, *integers])
            b = lambda w, i, n: n.get(right, right)  # noqa: E731
        return f"({left} {word} {right})", lambda w, i, n: RELATIONS[word](a(w, i, n), b(w, i, n))

    def count(self, scope, size):
        rng = self.rng
        if size and rng.random() < 0.4:
            fold = rng.choice([sum, sum, min, max])
            if fold is sum:
                head, inner, each = self.binder(scope)
            else:
                head, inner = "y in letter", {**scope, "y": str}
                each = lambda n: [{**n, "y": a} for a in SETS["letter"]]  # noqa: E731
            text, body = self.count(inner, 0)
            return f"{fold.__name__}({head}: {text})", lambda w, i, n: fold(
                body(w, i, m) for m in each(n)
            )
        text, body = self.formula(scope, 0)
        if rng.random() < 0.5:
            return f"#[{text}]", lambda w, i, n: sum(body(w, j, n) for j in range(i + 1))
        k = rng.randint(1, 2)
        shape, holds = rng.choice(
            [
                ("here && !{}", lambda at, b: at(0) and not b(0)),
                (f"prev(here, {k}) && !{{}}", lambda at, b: at(k) and not b(0)),
                (f"prev(here && !{{}}, {k})", lambda at, b: at(k) and not b(k)),
                ("here || {}", lambda at, b: at(0) or b(0)),
                ("(here <-> prev(here)) && !{}", lambda at, b: at(0) == at(1) and not b(0)),
            ]
        )

        def meaning(w, i, n):
            return sum(
                holds(lambda d, j=j: j >= d and w[j - d] == w[i], lambda d, j=j: body(w, j - d, n))
                for j in range(i + 1)
            )

        return f"#[{shape.format(text)}]", meaning


def words(seed, count=5, longest=14):
    """Each over a few symbols, so that symbols repeat and small counts tie."""
    rng = random.Random(seed)
    for _ in range(count):
        symbols = rng.sample(ALPHABET, rng.randint(2, len(ALPHABET)))
        yield tuple(rng.choices(symbols, k=rng.randint(3, longest)))
