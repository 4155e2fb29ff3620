"""Parsing a program, line by line."""

from __future__ import annotations

import re
import unicodedata

from tallyformer import examples
from tallyformer.core.errors import Source, TallyformerError
from tallyformer.core.files import StrPath, read_text
from tallyformer.core.limits import MAX_TEXT_BYTES
from tallyformer.core.words import Alphabet, quote
from tallyformer.temporal import syntax
from tallyformer.temporal.expressions import ExpressionParser, Phrase
from tallyformer.temporal.lexer import Token, tokenize
from tallyformer.temporal.program import Program
from tallyformer.temporal.syntax import Formula, Node

LANGUAGE_VERSION = 1


def parse(text: str, *, name: str = "<program>") -> Program:
    """Read a program. Messages call it ``name``; one ending in ``.cr`` warns of precedence."""
    if len(text.encode(errors="replace")) > MAX_TEXT_BYTES:
        raise TallyformerError(f"{name}: the program is past the limit of 10 MB")
    text = re.sub("\r\n?", "\n", text.removeprefix("\ufeff"))
    source = Source(unicodedata.normalize("NFC", text), name)
    return _ProgramParser(source, list(tokenize(source))).program()


def read_program(path: StrPath) -> Program:
    """Read a program file, or the packaged example that ``examples:NAME`` names."""
    if isinstance(path, str) and path.startswith(examples.PREFIX):
        return parse(examples.text(path.removeprefix(examples.PREFIX)), name=path)
    return parse(read_text(path, MAX_TEXT_BYTES + 1), name=str(path))


class _ProgramParser(ExpressionParser):
    def __init__(self, source: Source, tokens: list[Token]) -> None:
        super().__init__(source, tokens)
        self.alphabet: list[str] | None = None
        self.definitions: list[Node] = []
        self.next: dict[str | None, Formula] = {}  # None is the end of the word
        self.last: Phrase | None = None  # the last definition or bare formula
        self.last_is_bare = False

    def program(self) -> Program:
        while self.at < len(self.tokens):
            first = self.peek()
            if first.kind != "end":
                self._line(first, self.peek(1))
                if self.peek().kind != "end":
                    raise self.unexpected("an operator or the end of the line")
            self.take()
        if self.alphabet is not None:
            declared = Alphabet(tuple(self.alphabet))
            for symbol, token in self.symbols.items():
                if symbol not in declared.index:
                    raise self.error(token, declared.refusal(symbol))
        formula = self._deciding_formula()
        allowed = {symbol: rule for symbol, rule in self.next.items() if symbol is not None}
        try:
            return Program(
                formula,
                alphabet=self.alphabet,
                definitions=self.definitions,
                next=allowed if self.next else None,
            )
        except TallyformerError as refusal:
            raise TallyformerError(f"{self.source.name}: {refusal}") from None

    def _deciding_formula(self) -> Formula:
        if self.next:
            self._refuse_earlier_bare_formula()
            if None not in self.next:
                raise TallyformerError(f"{self.source.name}: add a line `next end = …`")
            return self.next[None]
        if self.last is None:
            raise TallyformerError(f"{self.source.name}: the program has no formula")
        if not isinstance(self.last.node, Formula) and not self.last_is_bare:
            message = (
                "the last line must be a Boolean, but this defines a count; did you mean `==`?"
            )
            raise self.error(self.last, message)
        return self.formula(self.last)

    def _line(self, first: Token, second: Token) -> None:
        if first.kind in ("name", "query") and second.text == "=":
            self._definition()
        elif first.text == "alphabet" and first.text not in self.names:
            self._alphabet()
        elif first.text == "next" and (second.kind in ("string", "query") or second.text == "end"):
            self._next()
        elif first.text == "version" and second.kind == "number":
            self.at += 2
            if second.text != str(LANGUAGE_VERSION):
                message = f"this release reads version {LANGUAGE_VERSION}; upgrade Tallyformer"
                raise self.error(second, message)
        elif (first.text, second.text) == ("#", "import") and self.peek(2).kind == "name":
            self.at += 2
            self._import(self.take())
        elif first.text in ("&&", "||", "->", "<->"):
            message = "a line cannot start with this; a formula continues only inside brackets"
            raise self.error(first, message)
        else:
            phrase = self.expression()
            self._refuse_earlier_bare_formula()
            self.last, self.last_is_bare = phrase, True

    def _refuse_earlier_bare_formula(self) -> None:
        if self.last is not None and self.last_is_bare:
            message = (
                "this line has no effect; name it, since only a recogniser's last line decides"
            )
            raise self.error(self.last, message)

    def _definition(self) -> None:
        self._refuse_earlier_bare_formula()
        name, _ = self.take(), self.take()
        body = self.expression()
        node = self.checked(name, body.node.named, name.text)
        self.last = self.names[name.text] = body._replace(node=node, start=name.start)
        self.guards.pop(name.text, None)
        self.definitions.append(node)

    def _alphabet(self) -> None:
        keyword = self.take()
        if self.alphabet is not None:
            raise self.error(keyword, "the alphabet is already declared")
        self.alphabet = [self.symbol().value]
        while self.peek().kind != "end":
            self.at += self.peek().text == ","
            self.alphabet.append(self.symbol().value)

    def _next(self) -> None:
        self.take()
        token = self.peek()
        symbol = None if token.text == "end" else self.symbol().value
        self.at += symbol is None
        if symbol in self.next:
            spelled = "end" if symbol is None else quote(symbol)
            raise self.error(token, f"there is already a line `next {spelled}`")
        self.expect("=")
        self.next[symbol] = self.formula(self.expression())

    def _import(self, name: Token) -> None:
        if name.text == "pos_even":
            self.names[name.text] = Phrase(syntax.mod(2, 0), name.start, name.end)
        elif match := re.fullmatch("pred([0-9]{0,9})", name.text):
            distance = int(match[1] or 1)
            self.guards[name.text] = self.checked(name, syntax.prev, syntax.TRUE, distance).value
        else:
            raise self.error(
                name, "only `pred`, `predK` (such as `pred2`) and `pos_even` are built in"
            )
