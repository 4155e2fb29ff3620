"""The text of a `.foc` file to its sentence, by precedence climbing."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import pairwise
from typing import Literal, NamedTuple, cast

from tallyformer.core.errors import SourceText, TallyformerError
from tallyformer.core.latex.reading import as_plain
from tallyformer.core.limits import MAX_DIGITS, MAX_FOC_NESTING, MAX_MODULUS
from tallyformer.core.words import Alphabet, checked_symbol
from tallyformer.temporal.foc import syntax as s
from tallyformer.temporal.nodes import RELATIONS, Relation
from tallyformer.temporal.text.tokens import SYNONYMS, Token, TokenStream, symbol_of

FORMAT_VERSION = 1

_SCRIPT = r"\s*[\^_]\s*\{?\s*[0-9]+\s*\}?"
_TOKEN = re.compile(
    rf"""(?P<skip>\s+|//[^\n]*)
       | (?P<string>"(?:[^"\\\n]|\\.)*+")
       | (?P<test>Q_(?:\w+|\{{\S+?\}}|\S)(?=\s*\())
       | (?P<mod>MOD{_SCRIPT}{_SCRIPT})
       | (?P<name>[^\W\d][\w']*)
       | (?P<number>[0-9]+(?:\.[0-9]+)?)
       | (?P<sign><->|->|&&|\|\||[=!<>]=|.)""",
    re.VERBOSE,
)
_SYNONYMS = {
    **SYNONYMS,
    **{"not": "!", "and": "&&", "or": "||", "=": "==", "∃": "exists", "∀": "forall"},
}
_KEYWORDS = ("exists", "forall", "true", "false")
_IFF, _IMPLIES, _OR, _AND, _COMPARE, _SUM, _PRODUCT, _TIGHTEST = range(8)
_LEVELS = {
    **{"<->": _IFF, "->": _IMPLIES, "||": _OR, "&&": _AND},
    **dict.fromkeys(map(str, RELATIONS), _COMPARE),
    **{"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT},
}
_ZERO: s.Term = {}


class Sentence(NamedTuple):
    formula: s.Formula
    alphabet: Alphabet
    """The declared symbols, or else those that it names."""


class _Phrase(NamedTuple):
    value: s.Formula | s.Term
    start: int
    end: int


def _tokens(source: SourceText) -> Iterator[Token]:
    for match in _TOKEN.finditer(as_plain(source, first_order=True)):
        if match.lastgroup != "skip":
            text = _SYNONYMS.get(match[0], match[0])
            kind = "sign" if text != match[0] or text in _KEYWORDS else str(match.lastgroup)
            yield Token(kind, text, *match.span(), match[0])
    end = len(source.text.rstrip())
    yield Token("end", "", end, end)


class SentenceGrammar(TokenStream):
    """The parser of one sentence, which also binds its variables and finds their sorts."""

    def __init__(self, source: SourceText) -> None:
        super().__init__(source, _tokens(source), "text")
        self._scope: list[s.Variable] = []
        self._counted: set[str] = set()  # names that a counting quantifier has bound
        self._declared: Alphabet | None = None
        self._named: list[str] = []
        self._depth = 0

    def sentence(self) -> Sentence:
        if self.accept("version"):
            self.expect_version(FORMAT_VERSION)
        if self.accept("alphabet"):
            symbols = [self._quoted()]
            while self.accept(",") or self.peek().kind == "string":
                symbols.append(self._quoted())
            self._declared = Alphabet(tuple(symbols))
        formula = self._formula(self._binary(_IFF))
        self.accept(".")
        if self.peek().kind != "end":
            raise self.unexpected("an operator or the end of the sentence")
        return Sentence(formula, self._declared or Alphabet(tuple(self._named), closed=False))

    # Operators

    def _binary(self, lowest: int) -> _Phrase:
        depth = self._depth
        left = self._nested(self._operand)
        while (level := _LEVELS.get(self.peek().text, -1)) >= lowest:
            operators, parts = [], [left]
            while _LEVELS.get(self.peek().text) == level:
                self._depth += level in (_IFF, _IMPLIES)  # a chain of these nests
                operators.append(self.take().text)
                parts.append(self._binary(level + 1))
            left = _Phrase(self._joined(level, operators, parts), left.start, parts[-1].end)
        self._depth = depth
        return left

    def _nested(self, read: Callable[[], s.Formula | s.Term]) -> _Phrase:
        first = self.peek()
        self._depth += 1
        if self._depth > MAX_FOC_NESTING:
            raise self.error(first, f"this is nested past the limit of {MAX_FOC_NESTING} levels")
        value = read()
        self._depth -= 1
        return _Phrase(value, first.start, self.peek(-1).end)

    def _joined(self, level: int, operators: list[str], parts: list[_Phrase]) -> s.Formula | s.Term:
        if level == _PRODUCT:
            return self._product(operators, parts)
        if level == _SUM:
            signed = zip(["+", *operators], map(self._term, parts), strict=True)
            return s.added(term if sign == "+" else s.scaled(term, -1) for sign, term in signed)
        if level == _COMPARE:
            links = zip(operators, pairwise(map(self._term, parts)), strict=True)
            each = (s.Comparison(x, cast(Relation, sign), y) for sign, (x, y) in links)
            return s.Connective("and", tuple(each))
        *others, last = map(self._formula, parts)
        if level == _IMPLIES:
            return s.Connective("or", (*map(s.negation, others), last))
        if level == _IFF:
            for other in others:
                last = s.Connective("iff", (other, last))
            return last
        return s.Connective("and" if level == _AND else "or", (*others, last))

    def _product(self, operators: list[str], parts: list[_Phrase]) -> s.Term:
        product = self._term(parts[0])
        for operator, part in zip(operators, parts[1:], strict=True):
            factor = self._term(part)
            if operator == "*" and product.keys() <= {None}:
                product, factor = factor, product
            if not factor.keys() <= {None}:
                raise self.error(part, "a variable can only be multiplied or divided by a number")
            if not (number := factor[None]) and operator == "/":
                raise self.error(part, "division by zero")
            product = s.scaled(product, number if operator == "*" else 1 / number)
            if any(
                max(abs(a.numerator), a.denominator) >> 3 * MAX_DIGITS for a in product.values()
            ):
                raise self.error(part, f"this product is past the limit of {MAX_DIGITS:,} digits")
        return product

    # Operands

    def _operand(self) -> s.Formula | s.Term:
        token = self.peek()
        if token.kind in ("string", "end") or token.text in _LEVELS.keys() - {"-"}:
            raise self.unexpected("a formula or a number")
        if token.kind == "number":
            return self._number()
        self.take()
        match token.kind, token.text:
            case "sign", "(" | "[":
                inner = self._binary(_IFF).value
                self.expect(")" if token.text == "(" else "]")
                return inner
            case "sign", "true" | "false":
                return s.Connective("and" if token.text == "true" else "or", ())
            case "sign", "!":
                return s.negation(self._formula(self._binary(_COMPARE)))
            case "sign", "-":
                return s.scaled(self._term(self._binary(_TIGHTEST)), -1)
            case "sign", "exists" if self.peek().text in ("[", "^"):
                return self._counting()
            case "sign", "exists" | "forall":
                return self._quantified(token.text == "forall")
            case "test", _:
                return self._position_has(self._symbol(symbol_of(token.text), token))
            case "name", "Q" if self.accept("["):
                symbol = self._symbol(self._quoted(), token)
                self.expect("]")
                return self._position_has(symbol)
            case "mod", _:
                return self._residue(token)
            case "name", _:
                return {self._variable(token, "count"): Fraction(1)}
        raise self.error(token, f"expected a formula or a number, but found {token.text!r}")

    def _number(self) -> s.Term:
        """Return a number with the variable that it multiplies, if any, as in 2x and 1/2 x."""
        value = self.take_number()
        if self.peek(1).kind == "number" and self.accept("/"):
            value /= self.take_number(is_divisor=True)
        variable = self._variable(self.take(), "count") if self.peek().kind == "name" else None
        return {variable: value}

    def _residue(self, token: Token) -> s.Formula:
        scripts = dict(re.findall(r"([\^_])\D*([0-9]+)", token.text))
        if len(scripts) < 2 or any(len(digits) > 9 for digits in scripts.values()):
            raise self.error(token, "write `MOD^m_r(p)` for p ≡ r (mod m)")
        modulus, residue = int(scripts["^"]), int(scripts["_"])
        if not 1 <= modulus <= MAX_MODULUS:
            message = f"the modulus, which goes after `^`, is from 1 to the limit of {MAX_MODULUS}"
            raise self.error(token, message)
        return self._position_has((modulus, residue % modulus))

    def _position_has(self, trait: s.Trait) -> s.Formula:
        self.expect("(")
        variable = self._variable(self._name(), "position")
        if self.peek().text in ("+", "-"):
            raise self.error(self.peek(), "this logic has no arithmetic on positions")
        self.expect(")")
        variable.tested.append(trait)
        return s.Has(variable, trait)

    # Quantifiers

    def _counting(self) -> s.Formula:
        """Read a counting quantifier.

        It takes just the next operand, since papers write ``∃^{=x}p. A(p) ∧ ∃^{=x}p. B(p)``.
        """
        if self.accept("^") or not self.accept("[") or self.peek().text not in RELATIONS:
            raise self.unexpected("a count, as in `∃^{=x} p.` or `exists[= x] p.`")
        relation = cast(Relation, self.take().text)
        term = self._term(self._binary(_SUM))
        self.expect("]")
        self._scope.append(variable := s.Variable(self._name().text, "position"))
        self._counted.add(variable.name)
        self.accept(".")
        body = self._formula(self._binary(_COMPARE))
        return s.Counting(relation, term, self._scope.pop(), body)

    def _quantified(self, universal: bool) -> s.Formula:
        self._scope.append(variable := s.Variable(self._name().text))
        if self.accept(","):
            body = self._formula(self._nested(lambda: self._quantified(universal)))
        else:
            self.accept(".")
            body = self._formula(self._binary(_IFF))
        self._scope.pop()
        body = s.negation(body) if universal else body
        if variable.sort == "position" or (not variable.sort and variable.name[0] in "pq"):
            return s.Counting("==" if universal else ">", _ZERO, variable, body)
        return s.negation(s.Exists(variable, body)) if universal else s.Exists(variable, body)

    def _variable(self, name: Token, sort: Literal["position", "count"]) -> s.Variable:
        variable = next((x for x in reversed(self._scope) if x.name == name.text), None)
        if variable is None:
            hint = ""
            if name.text in self._counted:
                hint = "; a counting quantifier takes just the next operand, so add brackets"
            elif name.text.startswith("MOD"):
                hint = "; write `MOD^m_r(p)` for p ≡ r (mod m)"
            raise self.error(name, f"`{name.text[:40]}` is unbound{hint}")
        if variable.sort not in (None, sort):
            raise self.error(
                name,
                f"`{name.text[:40]}` is a {variable.sort}, but a {sort} is needed; positions have "
                "symbols and residues, and only counts are compared or added",
            )
        variable.sort = sort
        return variable

    # Tokens

    def _formula(self, phrase: _Phrase) -> s.Formula:
        if isinstance(phrase.value, dict):
            raise self.error(phrase, "expected a formula, but this is a number; compare it")
        return phrase.value

    def _term(self, phrase: _Phrase) -> s.Term:
        if not isinstance(phrase.value, dict):
            raise self.error(phrase, "expected a number, but this is a formula")
        return phrase.value

    def _quoted(self) -> str:
        return self._symbol(self.take_symbol("string"), self.peek(-1))

    def _symbol(self, text: str, at: Token) -> str:
        try:
            symbol = checked_symbol(text)
        except TallyformerError as refusal:
            raise self.error(at, str(refusal)) from None
        if self._declared and symbol not in self._declared.index:
            raise self.error(at, self._declared.refusal(symbol))
        self._named.append(symbol)
        return symbol

    def _name(self) -> Token:
        if self.peek().kind != "name":
            raise self.unexpected("a variable")
        return self.take()
