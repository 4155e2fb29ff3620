"""A transformer's layers as definitions.

Each activation is a function of a place i and a dimension d whose value is a float. It has the
name and the value that the p-bit forward pass gives it, at every length, because both round the
same operations in the same order. The weights are numerals, and nothing else is fixed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tallyformer.arithmetic import div, mod, sub
from tallyformer.arithmetic.cosine import float_cosine
from tallyformer.arithmetic.floats import Floats, float_less
from tallyformer.arithmetic.floats_iterated import float_maximum, float_sum
from tallyformer.firstorder import LENGTH, choose, equal, exists, forall, function, relation, symbol
from tallyformer.firstorder.syntax import Formula, Function, Relation, Term, TermLike, as_term
from tallyformer.precision import rotation
from tallyformer.precision.support import LACKING
from tallyformer.transformer import weights
from tallyformer.transformer.weights import Acceptor, Array, Attention, Greedy, Threshold
from tallyformer.transformer.wiring import Arithmetic, verdict
from tallyformer.translator.activations import activations

Vector = Callable[[Term, TermLike], Term]
"""A float for each place and dimension."""


class Definitions(Arithmetic[Vector]):
    lacks, title = LACKING, "`translate`"

    def __init__(self, acceptor: Acceptor, floats: Floats, exp: Function) -> None:
        self.acceptor, self.floats, self.exp = acceptor, floats, exp
        self.activations, self.cosine = activations(floats, exp), float_cosine(floats)
        self.token = function(self._token, name="token")
        self.places = function(self._places, name="places")()
        self._scale = 0.0  # of the scores of the layer at hand

    def sentence(self) -> Relation:
        _, logits = self.forward(self.acceptor.transformer)
        holds = verdict(self.acceptor.rule, self, logits)
        return relation(lambda: (self.places > 0) & holds, name="accepted")

    def above(self, logits: Vector, token: int, rival: int, place: int = -1) -> Formula:
        i = as_term(0) if place == 0 else sub(self.places, 1)
        return float_less(logits(i, rival), logits(i, token))

    def symbols_above(self, logits: Vector, rival: int) -> Formula:
        return forall(
            lambda i: float_less(logits(i, rival), logits(i, self.token(i + 1))),
            below=sub(self.places, 1),
        )

    def both(self, first: Formula, second: Formula) -> Formula:
        return first & second

    def continues(self, logits: Vector, rule: Threshold | Greedy) -> Formula:
        tokens = len(self.acceptor.transformer.unembedding.weight)
        following = function(
            lambda i: choose(i + 1 < self.places, self.token(i + 1), rule.end), name="following"
        )
        top = float_maximum(
            "logit_top",
            function(lambda i, t: logits(i, t), name="logit_of"),
            function(lambda i: tokens, name="tokens"),
        )

        def is_prompted(i: Term) -> Formula:
            assert isinstance(rule, Greedy)
            return exists(lambda j: equal(self.token(j), rule.separator), below=i + 1)

        def is_allowed(i: Term) -> Formula:
            logit = logits(i, following(i))
            if isinstance(rule, Greedy):
                return ~is_prompted(i) | equal(logit, top(i))
            if rule.probability is None:
                return float_less(0, logit)
            raised = [self.exp(self.floats.subtract(logits(i, t), top(i))) for t in range(tokens)]
            own = self.exp(self.floats.subtract(logit, top(i)))
            share = self.floats.divide(own, self._pairwise(raised))
            return ~float_less(share, self.floats.constant(rule.probability))

        always = forall(is_allowed, below=self.places)
        return is_prompted(sub(self.places, 1)) & always if isinstance(rule, Greedy) else always

    def keep(self, name: str, x: Vector) -> Function:
        return function(lambda i, d: x(i, d), name=name)

    def _places(self) -> Term:
        if (foreign := self.acceptor.foreign) and foreign.closing is not None:
            return LENGTH + (1 + (self.acceptor.bos is not None))
        if self.acceptor.bos is not None:
            return LENGTH + 1
        return LENGTH if self.acceptor.empty is None else choose(LENGTH > 0, LENGTH, 1)

    def _token(self, i: Term) -> TermLike:
        acceptor = self.acceptor
        symbols, at = acceptor.alphabet.symbols, i if acceptor.bos is None else sub(i, 1)
        foreign, last = acceptor.foreign, len(symbols) - acceptor.alphabet.closed
        ids = foreign.symbols if foreign else range(last + 1)
        token: TermLike = ids[last]
        for number in reversed(range(last)):
            token = choose(symbol(symbols[number], at), ids[number], token)
        if foreign and foreign.closing is not None:
            token = choose(at < LENGTH, token, foreign.closing)
        if acceptor.bos is not None:
            return choose(i > 0, token, acceptor.bos)
        return token if acceptor.empty is None else choose(LENGTH > 0, token, acceptor.empty)

    def embed(self, table: Array) -> Vector:
        rows = self._table("embedding_weight", table)
        return lambda i, d: rows(self.token(i), d)

    def position(self, term: weights.PositionEmbedding) -> Vector:
        floats, rows = self.floats, self._table(f"{term.kind}_weight", term.table)
        match term.kind:
            case "periodic":
                return lambda i, d: rows(mod(i, len(term.table)), d)
            case "settled":
                return lambda i, d: rows(choose(i > 0, 1, 0), d)
            case "reciprocal":
                return lambda i, d: floats.divide(rows(0, d), floats.whole(i + 1))
            case "relative":
                return lambda i, d: floats.multiply(
                    rows(0, d), floats.divide(floats.whole(i), floats.whole(self.places))
                )

    def add(self, x: Vector, y: Vector) -> Vector:
        return lambda i, d: self.floats.add(x(i, d), y(i, d))

    def multiply(self, x: Vector, y: Vector) -> Vector:
        return lambda i, d: self.floats.multiply(x(i, d), y(i, d))

    def activate(self, kind: weights.Activation, x: Vector) -> Vector:
        return lambda i, d: self.activations[kind](x(i, d))

    def normalise(self, name: str, norm: weights.Norm, x: Vector) -> Vector:
        floats, width = self.floats, len(norm.weight)

        def average(terms: Sequence[Term]) -> Term:
            return floats.divide(self._pairwise(terms), floats.whole(width))

        centred = x
        if norm.kind == "layer":
            mean = function(lambda i: average([x(i, d) for d in range(width)]), name=f"{name}_mean")
            centred = function(
                lambda i, d: floats.subtract(x(i, d), mean(i)), name=f"{name}_centred"
            )

        def deviation(i: Term) -> Term:
            squares = [floats.multiply(centred(i, d), centred(i, d)) for d in range(width)]
            return floats.sqrt(floats.add(average(squares), floats.constant(norm.epsilon)))

        spread = function(deviation, name=f"{name}_spread")
        gain = function(lambda d: self._entry(norm.weight, d), name=f"{name}_weight")

        def normalised(i: Term, d: TermLike) -> Term:
            y = floats.multiply(gain(d), floats.divide(centred(i, d), spread(i)))
            return y if norm.bias is None else floats.add(y, self._entry(norm.bias, d))

        return normalised

    def scale(self, factor: float, query: Vector) -> Vector:
        """Leave the factor for `mix`, since it is each whole score that is scaled and rounded."""
        self._scale = factor
        return query

    def mix(self, name: str, layer: Attention, query: Vector, key: Vector, value: Vector) -> Vector:
        floats, causal = self.floats, layer.mask.causal
        seen = function(lambda i, d: i + 1 if causal else self.places, name=f"{name}_seen")
        weight = self._softmax(name, layer, query, key, seen)
        share = function(
            lambda i, d, j: floats.multiply(weight(i, div(d, layer.head_dim), j), value(j, d)),
            name=f"{name}_share",
        )
        total = float_sum(floats, f"{name}_sum", share, seen)
        # The remainders change nothing, but give every call the same bounds to propagate.
        return lambda i, d: total(mod(i, self.places), mod(d, len(layer.value.weight)))

    def _softmax(
        self, name: str, layer: Attention, query: Vector, key: Vector, seen: Function
    ) -> Function:
        """Return the weight that place i gives to place j in a head."""
        floats, size = self.floats, layer.head_dim
        scoring = rotation.scoring(layer)
        if not scoring:  # every exp is 1, so their exact sum is the number of places seen
            return function(
                lambda i, head, j: floats.divide(floats.whole(1), floats.whole(seen(i, head))),
                name=f"{name}_attention",
            )

        def scaled_product(i: Term, head: Term, j: Term) -> Term:
            products: dict[int, list[Term]] = {}
            for d in scoring:
                products.setdefault(d // size, []).append(floats.multiply(query(i, d), key(j, d)))
            dots = [self._pairwise(products.get(k, [])) for k in range(layer.heads)]
            return floats.multiply(_select(head, dots), floats.constant(self._scale))

        score = function(scaled_product, name=f"{name}_score")
        top = float_maximum(f"{name}_top", score, seen)
        raised = function(
            lambda i, head, j: self.exp(floats.subtract(score(i, head, j), top(i, head))),
            name=f"{name}_exp",
        )
        total = float_sum(floats, f"{name}_total", raised, seen)
        return function(
            lambda i, head, j: floats.divide(raised(i, head, j), total(i, head)),
            name=f"{name}_attention",
        )

    def rotate(self, name: str, layer: Attention, x: Vector) -> Vector:
        """Apply RoPE. A sine is the cosine of three quarters of a turn more."""
        floats, turns, coordinates = self.floats, rotation.turns(layer), rotation.scoring(layer)
        if not any(turns[d % layer.head_dim] for d in coordinates):
            return x

        def coordinate(i: Term, d: int) -> TermLike:
            a, b = turns[d % layer.head_dim].as_integer_ratio()
            if d not in coordinates or not a:
                return x(i, d) if d in coordinates else 0
            other, is_first = rotation.partner(layer, d)
            along = floats.multiply(x(i, d), self.cosine(a * i, b))
            across = floats.multiply(x(i, other), self.cosine(4 * a * i + 3 * b, 4 * b))
            return floats.subtract(along, across) if is_first else floats.add(along, across)

        every = range(len(layer.query.weight))
        return function(lambda i, d: _select(d, [coordinate(i, k) for k in every]), name=name)

    def apply(self, linear: weights.Linear, x: Vector) -> Vector:
        floats = self.floats

        def output(i: Term, d: int) -> TermLike:
            row, bias = linear.weight[d], 0.0 if linear.bias is None else float(linear.bias[d])
            products = [
                floats.multiply(floats.constant(float(row[k])), x(i, k))
                for k in np.flatnonzero(row).tolist()
            ]
            total = self._pairwise(products)
            return floats.add(total, floats.constant(bias)) if bias else total

        outputs = range(len(linear.weight))
        return lambda i, d: as_term(_select(as_term(d), [output(i, k) for k in outputs]))

    def _pairwise(self, terms: Sequence[Term]) -> TermLike:
        if len(terms) <= 1:
            return terms[0] if terms else 0
        middle = len(terms) // 2
        return self.floats.add(self._pairwise(terms[:middle]), self._pairwise(terms[middle:]))

    def _table(self, name: str, table: Array) -> Function:
        return function(
            lambda row, d: _select(row, [self._entry(vector, d) for vector in table]), name=name
        )

    def _entry(self, vector: Array, d: TermLike) -> TermLike:
        constants = {w: self.floats.constant(w) if w else 0 for w in vector.tolist()}
        return _select(as_term(d), [constants[w] for w in vector.tolist()])


def _select(index: Term, options: Sequence[TermLike], first: int = 0) -> TermLike:
    """Return ``options[index]``, as a balanced tree of comparisons."""
    if all(option is options[0] for option in options):
        return options[0]
    half = len(options) // 2
    low, high = _select(index, options[:half], first), _select(index, options[half:], first + half)
    return choose(index < first + half, low, high)
