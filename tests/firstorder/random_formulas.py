"""Seeded random documents, over the primitives or the derived forms too."""

import random
from itertools import product

from tallyformer.firstorder import LENGTH, Document, Var
from tallyformer.firstorder import syntax as s

PRIMITIVE = ["sum", "product", "count", "most", "bit"]
KERNEL = [*PRIMITIVE, "length", "below", "tuples", "least", "choice", "let"]


def words(longest, shortest=0, symbols="ab"):
    return ["".join(w) for n in range(shortest, longest + 1) for w in product(symbols, repeat=n)]


class Generator:
    """Variables reuse a few names, so that binders often hide one another."""

    def __init__(self, seed, features=KERNEL, largest=3):
        self.random = random.Random(seed)
        self.features = features
        self.largest = largest
        self.definitions = []

    def document(self, depth=3, helpers=2):
        for k in range(helpers):
            parameters = [Var(name) for name in "xy"[: self.random.randrange(3)]]
            make = self.random.choice([self.term, self.formula])
            self.definitions.append(s.define(f"d{k}", parameters, make(parameters, depth - 1)))
        return Document.of(*self.definitions, self.formula([], depth), alphabet="ab")

    def pick(self, always, optional):
        return self.random.choice(always + [kind for kind in self.features if kind in optional])

    def variable(self):
        return Var(self.random.choice("xyz"))

    def limit(self, scope, depth):
        """At most linear, so that it can be counted to."""
        simple = self.random.choice([LENGTH, LENGTH + 1, s.Numeral(self.random.randrange(4))])
        if self.random.random() < 0.5 or "count" not in self.features:
            return simple
        x = self.variable()
        return s.Count(x, self.formula([*scope, x], depth - 1)) + self.random.randrange(2)

    def call(self, kind, scope, depth):
        known = [each for each in self.definitions if isinstance(each, kind)]
        if known:
            chosen = self.random.choice(known)
            return chosen(*[self.term(scope, depth - 1) for _ in chosen.parameters])
        return (self.term if kind is s.Function else self.formula)(scope, 0)

    def term(self, scope, depth):
        if depth <= 0:
            if scope and self.random.random() < 0.75:
                return self.random.choice(scope)
            return s.Numeral(self.random.randint(0, self.largest))
        x, y = self.random.sample([Var(name) for name in "xyz"], 2)
        optional = ["sum", "product", "count", "length", "tuples", "least", "choice", "let"]
        match self.pick(["leaf", "leaf", "call"], optional):
            case "sum":
                return self.term(scope, depth - 1) + self.term(scope, depth - 1)
            case "product":
                return self.term(scope, depth - 1) * self.term(scope, depth - 1)
            case "count":
                return s.Count(x, self.formula([*scope, x], depth - 1))
            case "length":
                return LENGTH
            case "tuples":
                limits = [self.limit(scope, depth - 1), s.Numeral(2)][: self.random.randint(1, 2)]
                self.random.shuffle(limits)
                body = self.formula([*scope, x, y][: len(scope) + len(limits)], depth - 1)
                return s.CountBelow((x, y)[: len(limits)], tuple(limits), body)
            case "least":
                return s.Least(x, self.term(scope, depth - 1), self.formula([*scope, x], depth - 1))
            case "choice":
                branches = self.term(scope, depth - 1), self.term(scope, depth - 1)
                return s.Choice(self.formula(scope, depth - 1), *branches)
            case "let":
                return s.LetTerm(x, self.term(scope, depth - 1), self.term([*scope, x], depth - 1))
            case "call":
                return self.call(s.Function, scope, depth)
        return self.term(scope, 0)

    def formula(self, scope, depth):
        if depth <= 0:
            kind = self.pick(["symbol", "symbol", "less", "less", "equal"], ["bit"])
        else:
            connectives = ["less", "equal", "not", "and", "and", "or", "iff", "call"]
            kind = self.pick([*connectives, "exists", "forall"], ["most", "below", "let"])
        x, inner = self.variable(), max(depth - 1, 0)
        match kind:
            case "symbol":
                return s.Symbol(self.random.choice("ab"), self.term(scope, 0))
            case "less" | "equal" | "bit":
                atom = {"less": s.Less, "equal": s.Equal, "bit": s.Bit}[kind]
                return atom(
                    self.term(scope, depth), self.term(scope, self.random.randint(0, max(depth, 0)))
                )
            case "not":
                return ~self.formula(scope, inner)
            case "and" | "or":
                operands = (self.formula(scope, inner), self.formula(scope, inner))
                return (s.And if kind == "and" else s.Or)(operands)
            case "iff":
                return s.Iff(self.formula(scope, inner), self.formula(scope, inner))
            case "exists" | "forall" | "most":
                binder = {"exists": s.Exists, "forall": s.Forall, "most": s.Most}[kind]
                return binder(x, self.formula([*scope, x], inner))
            case "below":
                binder = self.random.choice([s.ExistsBelow, s.ForallBelow])
                return binder(x, self.term(scope, inner), self.formula([*scope, x], inner))
            case "let":
                return s.LetFormula(x, self.term(scope, inner), self.formula([*scope, x], inner))
        return self.call(s.Relation, scope, depth)
