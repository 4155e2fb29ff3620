"""The meaning of a surface expression: names are looked up, and abbreviations written out."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, assert_never

from tallyformer.core.errors import SourceText, TallyformerError, suggestion
from tallyformer.core.limits import MAX_EXPANSION, MAX_NESTING
from tallyformer.core.words import checked_symbol, quote, symbol_range
from tallyformer.temporal import syntax
from tallyformer.temporal.nesting import Step, run
from tallyformer.temporal.nodes import Node
from tallyformer.temporal.syntax import Formula, Index, Term, member_name
from tallyformer.temporal.text import surface as s
from tallyformer.temporal.text.lexer import TOO_DEEP
from tallyformer.temporal.text.phrases import Operators, Phrase, are_related, numeral_value

_CALLS = {
    "min": "min(C, C), with counts C",
    "max": "max(C, C), with counts C",
    "mod": "mod(m, r) or mod(C, m, r), with integer literals m and r",
    "prev": "prev(B) or prev(B, k), with an integer literal k",
    "ahead": "ahead(B) or ahead(B, k), with an integer literal k",
    "initially": "initially(B)",
    "any": "any(x in S: B)",
    "all": "all(x in S: B)",
    "sum": "sum(x in S: C)",
}
_BUILT_IN = {
    "true": syntax.TRUE,
    "false": syntax.FALSE,
    "here": syntax.HERE,
    **dict.fromkeys(("odd", "ODD"), syntax.mod(2, 1)),
}

Family = dict[tuple[Index, ...], Phrase]


class Closure(NamedTuple):
    """A function, with what its names meant where it was defined."""

    line: s.Function
    scope: Scope


@dataclass(frozen=True)
class Scope:
    values: dict[str, Phrase] = field(default_factory=dict)
    families: dict[str, Family] = field(default_factory=dict)
    functions: dict[str, Closure] = field(default_factory=dict)

    def only(self, names: set[str]) -> Scope:
        """Return a copy of these names, which later lines do not change."""
        return Scope(
            {name: self.values[name] for name in names if name in self.values},
            {name: self.families[name] for name in names if name in self.families},
            {name: self.functions[name] for name in names if name in self.functions},
        )

    def binding(self, values: Mapping[str, Phrase]) -> Scope:
        return Scope({**self.values, **values}, self.families, self.functions)


class Expander(Operators):
    """Gives each expression its node, with families, functions and loops written out."""

    def __init__(self, source: SourceText) -> None:
        super().__init__(source)
        self.known = Scope()
        self.alphabet: dict[str, int] | None = None  # the number of each symbol
        self.named: dict[str, Phrase] = {}  # each symbol, where it is first named
        self.written_out = 0  # parts that abbreviations have made
        self._numerals: dict[int, list[str]] = {}  # the named symbols that spell each integer
        self._loops = 0  # that are being written out
        self._deepest_name = -1  # the nesting of the deepest definition in this expression
        self._counts: dict[tuple[str, Node], Node] = {}
        self._sets: dict[tuple[str, ...], Formula] = {}

    def expression(self, tree: s.Tree, scope: Scope) -> Phrase:
        self._deepest_name = -1
        phrase = run(self._meaning(tree, scope))
        phrase = phrase._replace(nesting=max(phrase.nesting, self._deepest_name + 1))
        return self._nested(phrase, 0)

    def symbols(self, items: Sequence[s.Tree], scope: Scope) -> Phrase:
        """Return the set of these symbols, ranges and sets."""
        members = run(self._elements(items, scope))
        if not all(isinstance(member, str) for member in members):
            raise self.error(items[0], 'a set holds symbols, which go in quotes, as in "0".."9"')
        return self._set(tuple(map(str, members)), items[0])

    def for_each(
        self, binders: Sequence[s.Binder], scope: Scope, action: Callable[[Scope], None]
    ) -> None:
        scopes = run(self._bindings(binders, scope))
        self._loops += bool(binders)
        for inner in scopes:
            action(inner)
        self._loops -= bool(binders)

    def index(self, phrase: Phrase) -> Index:
        if phrase.symbol is None and phrase.integer is None:
            raise self.error(phrase, 'an index is a symbol or an integer, such as "a" or 3')
        return phrase.symbol or phrase.integer or 0

    def symbol(self, text: str, at: s.Span) -> Phrase:
        if text not in self.named:
            text = self.checked(at, checked_symbol, text)
            if (value := numeral_value(text)) is not None:
                self._numerals.setdefault(value, []).append(text)
            self.named.setdefault(text, Phrase(syntax.symbol(text), at.start, at.end, symbol=text))
        return _at(self.named[text], at)

    def _meaning(self, tree: s.Tree, scope: Scope) -> Step[Phrase]:
        if self._loops or self.calls:
            self._spend(1, tree)
        phrase: Phrase
        match tree:
            case s.Name():
                return self._name(tree, scope)
            case s.Quoted():
                return self.symbol(tree.symbol, tree)
            case s.Numeral():
                integer = int(tree.value) if tree.value.denominator == 1 else None
                return Phrase(syntax.as_term(tree.value), tree.start, tree.end, integer=integer)
            case s.Range():
                return self.symbols([tree], scope)
            case s.Bracketed():
                phrase = yield self._meaning(tree.inner, scope)
                return self._nested(_at(phrase, tree), 1)
            case s.Prefixed():
                return self._prefixed(tree, (yield self._meaning(tree.operand, scope)))
            case s.Guarded():
                phrase = yield self._meaning(tree.operand, scope)
                held = self._placed(tree, syntax.prev, self.formula(phrase), tree.distance)
                return _over(tree, [phrase], self.checked(tree, syntax.where, held, 1, 0))
            case s.Chain():
                return self._chain(tree, (yield self._each(tree.parts, scope)))
            case s.Member():
                return self._member(tree, (yield self._each(tree.indices, scope)), scope)
            case s.Call():
                arguments = yield self._each(tree.arguments, scope)
                if closure := scope.functions.get(tree.name.text):
                    phrase = yield self._apply(tree, closure, arguments)
                else:
                    phrase = _over(tree, arguments, self._built_in_call(tree, arguments))
                return self._nested(phrase, 1)
            case s.Fold():
                return self._nested((yield self._fold(tree, scope)), 1)
        assert_never(tree)

    def _each(self, trees: Sequence[s.Tree], scope: Scope) -> Step[list[Phrase]]:
        phrases = []
        for tree in trees:
            phrases.append((yield self._meaning(tree, scope)))
        return phrases

    # Names

    def _name(self, name: s.Name, scope: Scope) -> Phrase:
        if name.text in scope.values:
            phrase = self._used(scope.values[name.text], name)
            return phrase if phrase.symbol is None else phrase._replace(is_variable=True)
        if name.text in _BUILT_IN:
            return Phrase(_BUILT_IN[name.text], name.start, name.end)
        if name.text == "symbols" and self.alphabet is not None:
            return self._set(tuple(self.alphabet), name)
        raise self._unknown(name, f'; the symbol is written "{name.text[:40]}"')

    def _member(self, tree: s.Member, indices: list[Phrase], scope: Scope) -> Phrase:
        name, key = tree.family.text, tuple(map(self.index, indices))
        if name not in scope.families:
            raise self._unknown(tree.family, f"; define it as in `{name}[x in S] = …`")
        family = scope.families[name]
        keys = [key] if key in family else self._keys_by_value(tree, indices, family)
        if not keys:
            raise self.error(tree, f"`{member_name(name, key)}` is not defined")
        if keys[1:]:
            first, second = (member_name(name, each) for each in keys[:2])
            raise self.error(tree, f"this could be `{first}` or `{second}`")
        return self._used(family[keys[0]], tree)

    def _keys_by_value(
        self, at: s.Span, indices: list[Phrase], family: Family
    ) -> list[tuple[Index, ...]]:
        """Return the members that these indices name, if a numeral and its integer count as one."""
        spellings: list[Sequence[Index]] = []
        for index in map(Phrase.as_number, indices):
            value = index.integer
            same = [] if value is None else self._numerals.get(value, [])
            spellings.append([self.index(index), *same])
        self._spend(math.prod(map(len, spellings)), at)
        return [key for key in itertools.product(*spellings) if key in family]

    def _used(self, definition: Phrase, at: s.Span) -> Phrase:
        self._deepest_name = max(self._deepest_name, definition.nesting)
        return _at(definition, at)

    def _unknown(self, name: s.Name, last_hint: str) -> TallyformerError:
        text, known = name.text, self.known
        if any(call.name.text == text for call in self.calls):
            return self.error(name, f"`{text}` cannot use itself: there is no recursion")
        uses: dict[str, Collection[str]]
        uses = {"": known.values, "[…]": known.families, "(…)": known.functions}
        for brackets, names in uses.items():
            if text in names:
                advice = f"write `{text}{brackets}`, after its definition"
                return self.error(name, f"this is not defined above; {advice}")
        hint = suggestion(text, itertools.chain(*uses.values(), _BUILT_IN, _CALLS))
        if text in _CALLS:
            hint = f"; write {_CALLS[text]}"
        elif text == "symbols":
            hint = "; it needs an `alphabet` line above it"
        elif text in ("pred", "pos_even"):
            hint = f"; add the line `#import {text}`"
        elif f"\n{self.source.text[: name.start]}".rstrip(" \t").endswith("\n#"):
            hint += "; a comment starts with `//`"
        return self.error(name, f"unknown name `{text[:40]}`{hint or last_hint}")

    # Operators and calls

    def _prefixed(self, tree: s.Prefixed, operand: Phrase) -> Phrase:
        if tree.operator not in ("!", "-"):
            key = tree.operator, self.formula(operand)
            if key not in self._counts:  # families count one thing many times
                op = {"#": "count", "%": "average", "#>": "count ahead"}[tree.operator]
                self._counts[key] = self.checked(tree, Term, op, key[1:], self.place(tree))
            return _over(tree, [operand], self._counts[key])
        if tree.operator == "!":
            truth = None if operand.truth is None else not operand.truth
            phrase = _over(tree, [operand], ~self.formula(operand))._replace(truth=truth)
        else:
            operand = operand.as_number()
            integer = None if operand.integer is None else -operand.integer
            phrase = _over(tree, [operand], -self.term(operand))._replace(integer=integer)
        # An operator and the brackets of its operand are one level of nesting.
        return self._nested(phrase, self.source.text[operand.start] not in "(#%")

    def _chain(self, tree: s.Chain, parts: list[Phrase]) -> Phrase:
        symbols = [part.symbol for part in parts if part.symbol is not None]
        has_variable = any(isinstance(part, s.Name) for part in tree.parts)
        if tree.level == s.COMPARE and len(symbols) == len(parts) and has_variable:
            truth = are_related(tree.operators, self._ranks(tree, symbols))
            return _over(tree, parts, syntax.TRUE if truth else syntax.FALSE)._replace(truth=truth)
        return self.join(tree.level, tree.operators, parts, _over(tree, parts, syntax.TRUE))

    def _ranks(self, tree: s.Chain, symbols: list[str]) -> list[int]:
        """Return numbers that compare as the symbols do in the alphabet's order."""
        if {*tree.operators} <= {"=", "==", "!="}:
            return [symbols.index(symbol) for symbol in symbols]
        if self.alphabet is None:
            raise self.error(tree, "symbols have an order only below an `alphabet` line")
        for symbol in symbols:
            if symbol not in self.alphabet:
                raise self.error(
                    tree, f"{quote(symbol)} is not in the alphabet, so it has no order"
                )
        return [self.alphabet[symbol] for symbol in symbols]

    def _built_in_call(self, tree: s.Call, arguments: list[Phrase]) -> Node:
        integers = [argument.as_number().integer for argument in arguments]
        match tree.name.text, integers:
            case ("min" | "max") as name, [_, _, *_]:
                return self._placed(tree, Term, name, tuple(map(self.term, arguments)))
            case "mod", [int(), int()]:
                return self._placed(tree, syntax.mod, *integers)
            case "mod", [_, int(), int()]:
                return self._placed(tree, self.term(arguments[0]).mod, *integers[1:])
            case ("prev" | "ahead") as name, [_] | [_, int()]:
                shift = syntax.prev if name == "prev" else syntax.ahead
                return self._placed(tree, shift, self.formula(arguments[0]), *integers[1:])
            case "initially", [_]:
                return self._placed(tree, syntax.initially, self.formula(arguments[0]))
        if tree.name.text in _CALLS:
            raise self.error(tree, f"write {_CALLS[tree.name.text]}")
        raise self._unknown(tree.name, f"; define it as in `{tree.name.text[:40]}(p) = …`")

    def _apply(self, call: s.Call, closure: Closure, arguments: list[Phrase]) -> Step[Phrase]:
        names = [parameter.text for parameter in closure.line.parameters]
        if len(names) != len(arguments):
            raise self.error(call, f"write {call.name.text}({', '.join(names)})")
        self.calls.append(call)
        scope = closure.scope.binding(dict(zip(names, arguments, strict=True)))
        phrase = yield self._meaning(closure.line.body, scope)
        self.calls.pop()
        return _at(phrase, call)

    def _placed(self, at: s.Span, build: Callable[..., Node], *arguments: object) -> Node:
        return replace(self.checked(at, build, *arguments), place=self.place(at))

    # Sets, and loops over them

    def _fold(self, tree: s.Fold, scope: Scope) -> Step[Phrase]:
        parts: list[Phrase] = []
        scopes = yield self._bindings(tree.binders, scope)
        self._loops += 1
        for inner in scopes:
            parts.append((yield self._meaning(tree.body, inner)))
        self._loops -= 1
        whole = _over(tree, parts, syntax.TRUE)
        if tree.name in ("min", "max"):
            if not parts:
                raise self.error(tree, f"`{tree.name}` of nothing has no value")
            terms = tuple(map(self.term, parts))
            return whole._replace(
                node=self._placed(tree, Term, tree.name, terms) if terms[1:] else terms[0]
            )
        if len(parts) > 1:
            level = {"any": s.OR, "all": s.AND, "sum": s.SUM}[tree.name]
            return self.join(level, ["+"] * (len(parts) - 1), parts, whole)
        if tree.name == "sum":
            zero = whole._replace(node=syntax.as_term(0), integer=0)
            only = parts[0].as_number() if parts else zero
            return whole._replace(node=self.term(only), integer=only.integer)
        if parts:
            return whole._replace(node=self.formula(parts[0]), truth=parts[0].truth)
        truth = tree.name == "all"
        return whole._replace(node=syntax.TRUE if truth else syntax.FALSE, truth=truth)

    def _bindings(self, binders: Sequence[s.Binder], scope: Scope) -> Step[list[Scope]]:
        """Return a scope for each value of the variables that passes their conditions."""
        scopes = [scope]
        self._loops += 1
        for binder in binders:
            outers, scopes, name = scopes, [], binder.variable
            domains = []
            for outer in outers:
                domains.append((yield self._elements(binder.items, outer)))
            for outer, domain in zip(outers, domains, strict=True):
                for element in domain:
                    inner = outer.binding({name.text: self._element(element, name)})
                    if binder.condition is None or (yield self._holds(binder.condition, inner)):
                        scopes.append(inner)
        self._loops -= 1
        return scopes

    def _element(self, element: Index, at: s.Span) -> Phrase:
        if isinstance(element, str):
            return self.symbol(element, at)
        return Phrase(syntax.as_term(element), at.start, at.end, integer=element)

    def _holds(self, condition: s.Tree, scope: Scope) -> Step[bool]:
        phrase: Phrase = yield self._meaning(condition, scope)
        if phrase.truth is None:
            raise self.error(
                condition,
                "this `if` may only compare variables, symbols and integers, as in `x < y`",
            )
        return phrase.truth

    def _elements(self, items: Sequence[s.Tree], scope: Scope) -> Step[list[Index]]:
        elements: list[Index] = []
        for item in items:
            if isinstance(item, s.Range):
                elements += self._range(item, *(yield self._each([item.first, item.last], scope)))
                continue
            phrase = yield self._meaning(item, scope)
            if phrase.members is not None:
                self._spend(len(phrase.members), item)
                elements += phrase.members
            elif phrase.symbol is not None:
                elements.append(phrase.symbol)
            else:
                raise self.error(item, 'expected a set, or a range such as "a".."z" or 1..4')
        return list(dict.fromkeys(elements))

    def _range(self, tree: s.Range, first: Phrase, last: Phrase) -> Sequence[Index]:
        if first.symbol is None or last.symbol is None:
            first, last = first.as_number(), last.as_number()
        if first.integer is not None and last.integer is not None:
            self._spend(max(0, last.integer - first.integer + 1), tree)
            return range(first.integer, last.integer + 1)
        if first.symbol is None or last.symbol is None:
            raise self.error(tree, "a range runs between two symbols, or two integers")
        symbols = self.checked(tree, symbol_range, first.symbol, last.symbol)
        self._spend(len(symbols), tree)
        return [self.symbol(symbol, tree).symbol or "" for symbol in symbols]

    def _set(self, members: tuple[str, ...], at: s.Span) -> Phrase:
        if members not in self._sets:
            self._sets[members] = syntax.any_of([self.named[member].node for member in members])
        return Phrase(self._sets[members], at.start, at.end, members=members)

    def _spend(self, parts: int, at: s.Span) -> None:
        self.written_out += parts
        if self.written_out > MAX_EXPANSION:
            raise self.error(at, f"written out, this is past the limit of {MAX_EXPANSION:,} parts")

    def _nested(self, phrase: Phrase, levels: int) -> Phrase:
        if phrase.nesting + levels > MAX_NESTING:
            raise self.error(phrase, TOO_DEEP)
        return phrase._replace(nesting=phrase.nesting + levels)


def _at(phrase: Phrase, span: s.Span) -> Phrase:
    return Phrase(phrase.node, span.start, span.end, *phrase[3:])


def _over(span: s.Span, parts: Sequence[Phrase], node: Node) -> Phrase:
    return Phrase(node, span.start, span.end, max([part.nesting for part in parts], default=0))
