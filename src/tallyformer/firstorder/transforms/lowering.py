"""Derived forms rewritten into the primitives, with the same meaning for every length n ≥ 2.

A short number below n^K is ``x0 + n·x1 + … + n^(K-1)·x(K-1)`` for one tuple of positions, so a
short number quantifier is K position quantifiers. Here n is the last position plus one, which needs
no count. A term that is not primitive is replaced by a quantified short number and its *graph*, the
formula that says what the short number equals. A count to κ·n is the sum of κ counts of positions.
K and κ come from `bounds`. Parts used twice get names, so the output is only about K times the
input's size.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial, reduce
from itertools import chain
from typing import TypeVar, cast

from tallyformer.core.errors import TallyformerError
from tallyformer.core.files import StrPath
from tallyformer.core.limits import MAX_MULTIPLIER
from tallyformer.core.outputs import write_text
from tallyformer.firstorder import builder as fo
from tallyformer.firstorder import syntax as s
from tallyformer.firstorder.bounds import LINEAR, Bounds, Propagation
from tallyformer.firstorder.document import Document
from tallyformer.firstorder.evaluation.checker import Checker
from tallyformer.firstorder.recursion import deep_recursion
from tallyformer.firstorder.text.printer import Printer, header, unused_name

Sort = TypeVar("Sort", s.Formula, s.Term)
Hoisted = list[tuple[s.Var, s.Formula | None]]
"""Short numbers with their graphs, outermost first. One without a graph is the last position."""


def lower(document: Document) -> Document:
    """Return the document in primitives only.

    The sentence keeps its meaning on every word: lengths 0 and 1, where tuples of positions are
    too few, get a disjunct that lists the accepted words. Other definitions keep their names, and
    their meaning for n ≥ 2. A function that is no longer a term becomes its graph, a relation
    whose last parameter is the value.
    """
    definitions = _Lowering(document, linked=True).definitions()
    return Document(tuple(definitions), document.alphabet, document.comment)


def stream_lowered(document: Document) -> Iterator[s.Definition]:
    """Return the definitions of `lower`, one at a time and in little memory, to print or inspect.

    A call in them holds only a placeholder with its callee's unique name, so they cannot be run.
    """
    return _Lowering(document, linked=False).definitions()


def save_lowered(document: Document, path: StrPath, *, force: bool = False) -> None:
    """Stream the lowered document to a `.fo` file. ``force`` replaces a file that is not ours."""
    printer = Printer()
    definitions = (printer.definition(each, each.name) for each in stream_lowered(document))
    write_text(path, chain(header(document.alphabet, document.comment), definitions), force=force)


def document_bounds(document: Document) -> Bounds:
    """Return bounds for the whole document. A definition that nothing calls is given positions."""
    called = {used for definition in document.definitions for used in definition.uses}
    roots = [d for d in document.definitions if d not in called or not d.parameters]
    propagation = Propagation()
    return [propagation.bounds(root, [LINEAR] * len(root.parameters)) for root in roots[::-1]][-1]


class _Lowering:
    def __init__(self, document: Document, *, linked: bool) -> None:
        self._document, self._linked = document, linked
        self._bounds = document_bounds(document)
        if self._bounds.multiplier > MAX_MULTIPLIER:
            raise TallyformerError(
                f"a count is past the limit of {MAX_MULTIPLIER:,}·n for lowering"
            )
        self._lowered: dict[s.Definition, s.Function | s.Relation] = {}
        self._ready: list[s.Definition] = []
        self._taken: set[str] = set()
        self._names: dict[s.Definition, str] = {}
        for definition in reversed(document.definitions):
            self._names[definition] = self._claim(definition.name)
        self._owner, self._parts = "", 0

    def definitions(self) -> Iterator[s.Definition]:
        for definition in self._document.definitions:
            with deep_recursion():
                self._lower(definition)
            yield from self._ready
            self._ready = []
        sentence = None
        with suppress(TallyformerError):
            sentence = self._document.sentence
        if sentence is not None and self._document.logic.kernel:
            yield s.Relation(self._claim("main"), (), self._for_all_lengths(sentence))

    def _lower(self, definition: s.Definition) -> None:
        self._owner, self._parts = self._names[definition], 0
        parameters, body = definition.parameters, definition.body
        if isinstance(body, s.Formula):
            body = self._formula(body)
        elif self._is_plain(body):
            body = self._term(body, [])
        else:
            value = s.Var.fresh("value")
            parameters, body = (*parameters, value), self._graph(s.as_term(body), value)
        self._lowered[definition] = self._emit(s.define(self._owner, parameters, body))

    def _for_all_lengths(self, sentence: s.Relation) -> s.Formula:
        alphabet, checker = self._document.alphabet, Checker(self._document.alphabet)
        x = s.Var.fresh("x")
        tests: list[s.Formula] = [s.Symbol(symbol, x) for symbol in alphabet.symbols]
        words = [checker.on([symbol]) for symbol in alphabet.symbols]
        if not alphabet.closed:
            tests, words = [*tests, ~fo.any_of(tests)], [*words, checker.on_length(1)]
        single = [test for test, w in zip(tests, words, strict=True) if w.evaluate(sentence)]
        short = [s.Exists(x, fo.any_of(single))]
        empty = [~fo.exists(lambda x: fo.TRUE)] if checker.on_length(0).evaluate(sentence) else []
        long = fo.exists(lambda x, y: x < y)
        lowered = s.as_formula(self._lowered[sentence]())
        return (long & lowered) | (~long & fo.any_of([*short, *empty]))

    # Names

    def _claim(self, name: str) -> str:
        name = unused_name(name, self._taken)
        self._taken.add(name)
        return name

    def _emit(self, definition: s.Definition) -> s.Function | s.Relation:
        self._ready.append(definition)
        if self._linked:
            return cast(s.Function | s.Relation, definition)
        empty = fo.TRUE if isinstance(definition, s.Relation) else s.Numeral(0)
        return s.define(definition.name, definition.parameters, empty)

    def _named(self, body: Sort, *variables: s.Var) -> Callable[..., Sort]:
        """Give the body a definition of its own, and return it as a function of these variables."""
        self._parts += 1
        context: list[s.Var] = s.ordered(body.free.difference(variables))
        name = self._claim(f"{self._owner}'{self._parts}")
        definition = self._emit(s.define(name, [*context, *variables], body))
        return cast(Callable[..., Sort], partial(definition, *context))

    @cached_property
    def _last(self) -> s.Relation:
        is_last = fo.relation(lambda m: fo.forall(lambda y: y <= m), name=self._claim("is_last"))
        return cast(s.Relation, self._emit(is_last))

    @cached_property
    def _word(self) -> s.Function:
        def horner(m: s.Term, *digits: s.Term) -> s.Term:
            return reduce(lambda high, digit: digit + (m + 1) * high, reversed(digits))

        names = ["m", *[f"x{k}" for k in range(self._bounds.width)]]
        number = fo.function(horner, name=self._claim("word"), parameters=names)
        return cast(s.Function, self._emit(number))

    @cached_property
    def _positions(self) -> s.Function:
        number = s.Function(self._claim("positions"), (), fo.count(lambda z: fo.equal(z, z)))
        return cast(s.Function, self._emit(number))

    # Formulas

    def _formula(self, node: s.Formula) -> s.Formula:
        hoisted: Hoisted = []
        result: s.Node
        match node:
            case s.ExistsBelow(x, limit, body):
                result = self._exists(x, self._term(limit, hoisted), self._formula(body))
            case s.ForallBelow(x, limit, body):
                result = ~self._exists(x, self._term(limit, hoisted), ~self._formula(body))
            case s.LetFormula(x, value, body):
                result = self._named(self._formula(body), x)(self._term(value, hoisted))
            case s.Holds(definition, arguments):
                result = self._lowered[definition](*[self._term(a, hoisted) for a in arguments])
            case _:
                result = self._below(node, hoisted)
        return self._close(hoisted, s.as_formula(result))

    def _below(self, node: s.Node, hoisted: Hoisted) -> s.Node:
        """Return a primitive node over its lowered children."""
        return node.mapped(
            lambda x: self._formula(x) if isinstance(x, s.Formula) else self._term(x, hoisted)
        )

    def _exists(self, x: s.Var, limit: s.Term, body: s.Formula) -> s.Formula:
        number = s.Var.fresh(x.name)  # the limit may mention an outer x
        return self._some_number(number, (number < limit) & self._named(body, x)(number))

    def _some_number(self, x: s.Var, body: s.Formula) -> s.Formula:
        m = s.Var.fresh("m")
        digits = [s.Var.fresh(f"x{k}") for k in range(self._bounds.width)]
        result = self._named(body, x)(self._word(m, *digits))
        for digit in reversed(digits):
            result = s.Exists(digit, result)
        return s.Exists(m, self._last(m) & result)

    def _close(self, hoisted: Hoisted, body: s.Formula) -> s.Formula:
        for x, graph in reversed(hoisted):
            if graph is None:
                body = s.Exists(x, self._last(x) & body)
            else:
                body = self._some_number(x, s.And((graph, body)))
        return body

    # Terms

    def _needs_graph(self, node: s.Node) -> bool:
        if isinstance(node, s.Apply):
            return isinstance(self._lowered[node.definition], s.Relation)
        return isinstance(node, s.Least | s.Choice | s.LetTerm)

    def _is_plain(self, node: s.Node) -> bool:
        """Return whether lowering the term hoists nothing out of it."""
        if isinstance(node, s.Length) or self._needs_graph(node):
            return False
        return False not in [self._is_plain(c) for c in node.children if isinstance(c, s.Term)]

    def _term(self, node: s.Node, hoisted: Hoisted) -> s.Term:
        """Return a primitive term equal to the node where what is hoisted meets its graphs."""
        if self._needs_graph(node):
            value = s.Var.fresh("v")
            hoisted.append((value, self._graph(s.as_term(node), value)))
            return value
        result: s.Node
        match node:
            case s.Var() | s.Numeral():
                result = node
            case s.Length():
                hoisted.append((last := s.Var.fresh("m"), None))
                result = last + 1
            case s.Apply(definition, arguments):
                result = self._lowered[definition](*[self._term(a, hoisted) for a in arguments])
            case s.CountBelow(variables, limits, body):
                result = self._count(variables, [self._term(t, hoisted) for t in limits], body)
            case _:
                result = self._below(node, hoisted)
        return s.as_term(result)

    def _graph(self, node: s.Term, value: s.Var) -> s.Formula:
        """Return a primitive formula that holds just if the variable equals the term."""
        hoisted: Hoisted = []
        result: s.Node
        match node:
            case s.Least(x, limit, body):
                end, test = self._term(limit, hoisted), self._named(self._formula(body), x)
                y, below = s.Var.fresh(x.name), s.Var.fresh("below")
                some = self._named(self._some_number(y, (y < below) & test(y)), below)
                found = fo.all_of([value < end, test(value), ~some(value)])
                result = found | (fo.equal(value, 0) & ~some(end))
            case s.Choice(condition, then, otherwise):
                holds = self._named(self._formula(condition))()
                first, second = self._graph(then, value), self._graph(otherwise, value)
                result = (holds & first) | (~holds & second)
            case s.LetTerm(x, term, body):
                result = self._named(self._graph(body, value), x)(self._term(term, hoisted))
            case s.Apply(definition, arguments) if self._needs_graph(node):
                given = [self._term(argument, hoisted) for argument in arguments]
                result = self._lowered[definition](*given, value)
            case _:
                result = fo.equal(value, self._term(node, hoisted))
        return self._close(hoisted, s.as_formula(result))

    def _count(
        self, variables: Sequence[s.Var], limits: Sequence[s.Term], body: s.Formula
    ) -> s.Term:
        """Lower a count: number the tuples in mixed radix, and count them n at a time."""
        test = self._named(self._formula(body), *variables)
        if len(variables) > 1:
            digits, number = [s.Var.fresh(v.name) for v in variables], s.Var.fresh("k")
            code: s.Term = digits[0]
            for digit, limit in zip(digits[1:], limits[1:], strict=True):
                code = code * limit + digit
            decoded = fo.equal(number, code) & test(*digits)
            for digit, limit in zip(digits, limits, strict=True):
                decoded = self._some_number(digit, (digit < limit) & decoded)
            test = self._named(decoded, number)
        x, block, end = s.Var.fresh("x"), s.Var.fresh("block"), s.Var.fresh("end")
        at = block * self._positions() + x
        part = self._named(s.Count(x, (at < end) & test(at)), block, end)
        total = fo.sum_of([part(j, end) for j in range(self._bounds.multiplier)])
        return self._named(total, end)(fo.product_of(limits))
