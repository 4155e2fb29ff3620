"""Formulas as `.fo` text, which the parser reads back to the same digests."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import count

from tallyformer.core.words import Alphabet, quote
from tallyformer.firstorder import syntax as s
from tallyformer.firstorder.recursion import deep_recursion
from tallyformer.firstorder.text import latex

FORMAT_VERSION = 1
KEYWORDS = set(re.findall(r"\w+", "exists forall most least let in if else true false not and or"))

_INDEX = r'(?:"(?:[^"\\\s]|\\["\\]|\\u[0-9a-f]{4})*"|-?[0-9]+)'
_MEMBER = re.compile(rf"(\w+)(\[{_INDEX}(?:, {_INDEX})*\])")  # of a family
_WIDTH = 100  # columns, past which a line is broken
_RUN = 1000  # variables listed after one quantifier
_BREAK = "\n"  # marks a space at which a long line may be broken
_OPEN, _IFF, _OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _ATOM = range(9)
_INFIX: dict[type, tuple[int, str]] = {
    s.Sum: (_SUM, " +" + _BREAK),
    s.Product: (_PRODUCT, " * "),
    s.Equal: (_COMPARISON, " = "),
    s.Less: (_COMPARISON, " < "),
    s.And: (_AND, " &&" + _BREAK),
    s.Or: (_OR, " ||" + _BREAK),
    s.Iff: (_IFF, " <->" + _BREAK),
}
_QUANTIFIERS: dict[type, str] = {
    s.Exists: "exists ",
    s.ExistsBelow: "exists ",
    s.Forall: "forall ",
    s.ForallBelow: "forall ",
    s.Most: "most ",
    s.Least: "least ",
    s.Count: "#",
    s.CountBelow: "#",
}

Scope = dict[s.Var, str]


def to_text(node: s.Node) -> str:
    """Return a term or formula on one line, without the definitions that it calls."""
    printer = Printer()
    scope: Scope = {}
    for variable in sorted(node.free, key=lambda v: (v.name, v.serial)):
        scope[variable] = unused_name(variable.name, scope.values())
    return printer.text(node, scope).replace(_BREAK, " ")


def to_latex(node: s.Node) -> str:
    """Do as `to_text`, for a paper."""
    return latex.one_line(to_text(node))


def header(alphabet: Alphabet | None, comment: str = "") -> Iterator[str]:
    """Yield the lines that open a file. An open alphabet has no line."""
    yield f"version {FORMAT_VERSION}\n"
    yield from (f"// {line}".rstrip() + "\n" for line in comment.splitlines())
    if alphabet is not None and alphabet.closed:
        yield " ".join(["alphabet", *map(quote, alphabet.symbols)]) + "\n"
    yield "\n"


class Printer:
    """Prints definitions one at a time, renaming one only if its name is taken or unwritable."""

    def __init__(self, known: Sequence[s.Definition] = ()) -> None:
        """Take the ``known`` definitions as printed, under their own names."""
        self._names = {(each.name, each.digest): each.name for each in known}
        self._taken = {each.name for each in known}
        self._constants = {x.name for x in known if not x.parameters}  # a variable would hide these

    def definitions(self, definitions: Iterable[s.Definition]) -> Iterator[str]:
        """Yield the text of each definition not printed before. Each must follow those it uses."""
        for definition in definitions:
            if (definition.name, definition.digest) not in self._names:
                name = unused_name(definition.name, self._taken)
                text = self.definition(definition, name)
                self._names[definition.name, definition.digest] = name
                self._taken.add(name)
                yield text

    def definition(self, definition: s.Definition, name: str) -> str:
        """Return the text of one definition under this name."""
        scope = self._bind(definition.parameters, {})
        if not scope:
            self._constants.add(name)
        head = f"{name}({', '.join(scope.values())})" if scope else name
        lines = [f"{head} ="]
        for piece in self.text(definition.body, scope).split(_BREAK):
            if len(lines[-1]) + len(piece) < _WIDTH:
                lines[-1] += " " + piece
            else:
                lines.append("    " + piece)
        return "\n".join(lines) + "\n"

    def text(self, node: s.Node, scope: Scope) -> str:
        with deep_recursion():
            return self._at(_OPEN, node, scope)

    def _bind(self, variables: Sequence[s.Var], visible: Scope) -> Scope:
        scope, names = dict(visible), set(visible.values())
        for variable in variables:
            scope[variable] = unused_name(variable.name, names, self._constants)
            names.add(scope[variable])
        return scope

    def _at(self, level: int, node: s.Node, scope: Scope) -> str:
        """Return the node's text, bracketed if it binds less tightly than the level."""
        if node.binds:
            own, text = _OPEN, self._binder(node, scope)
        else:
            own, text = self._layout(node, scope)
        return f"({text})" if own < level else text

    def _layout(self, node: s.Node, scope: Scope) -> tuple[int, str]:
        """Return how tightly the node binds, and its text."""

        def joined(nodes: Sequence[s.Node], by: str, level: int = _OPEN) -> str:
            return by.join([self._at(level, child, scope) for child in nodes])

        def infix(level: int, by: str, nodes: Sequence[s.Node] = node.children) -> tuple[int, str]:
            return level, joined(nodes, by, level + 1)

        match node:
            case s.Var():
                return _ATOM, scope[node]
            case s.Numeral(value):
                return _ATOM, str(value) if value.bit_length() <= 256 else hex(value)
            case s.Truth(value):
                return _ATOM, "true" if value else "false"
            case s.Length():
                return _ATOM, "|w|"
            case s.Symbol(symbol, position):
                plain = re.fullmatch("[A-Za-z0-9]+", symbol)
                test = f"Q_{symbol}" if plain else f"Q[{quote(symbol)}]"
                return _ATOM, f"{test}({self._at(_OPEN, position, scope)})"
            case s.Bit():
                return _ATOM, f"BIT[{joined(node.children, ', ')}]"
            case s.Call(definition, arguments):
                name = self._names.get((definition.name, definition.digest), definition.name)
                return _ATOM, f"{name}({joined(arguments, ',' + _BREAK)})" if arguments else name
            case s.Not(s.Equal(left, right)):
                return infix(_COMPARISON, " != ", [left, right])
            case s.Not(s.Less(left, right)):
                return infix(_COMPARISON, " <= ", [right, left])
            case s.Not(operand):
                return _NOT, "!" + self._at(_ATOM, operand, scope)
            case s.Choice(condition, then, otherwise):
                test_first = joined([then, condition], " if" + _BREAK, _IFF)
                return _OPEN, f"{test_first} else{_BREAK}{self._at(_OPEN, otherwise, scope)}"
        level, sign = _INFIX[type(node)]
        return infix(level, sign)

    def _binder(self, node: s.Node, scope: Scope) -> str:
        """Return a binder's text. Its variables are in scope in its body only."""
        variables, body = _run(node)
        inner = self._bind(variables, {v: scope[v] for v in node.free})
        names = [inner[variable] for variable in variables]
        if isinstance(node, s.LetTerm | s.LetFormula):
            head = f"let {names[0]} = {self._at(_OPEN, node.value, scope)} in"
        else:
            for k, limit in enumerate(node.children[:-1]):
                names[k] += f" < {self._at(_SUM, limit, scope)}"
            head = _QUANTIFIERS[type(node)] + f",{_BREAK}".join(names) + "."
        return head + _BREAK + self._at(_OPEN, body, inner)


def _run(node: s.Node) -> tuple[list[s.Var], s.Node]:
    """Return the variables and body of a binder, merging ``exists x. exists y.`` into one list."""
    variables, body = list(node.binds), node.children[-1]
    while isinstance(body, s.Exists | s.Forall) and type(body) is type(node):
        if body.variable in variables or len(variables) == _RUN:
            break
        variables.append(body.variable)
        body = body.body
    return variables, body


def unused_name(name: str, *taken: Container[str]) -> str:
    """Return the name, made spellable, with a suffix if it is taken."""
    member = _MEMBER.fullmatch(name)
    name, indices = member.groups() if member else (name, "")
    name = re.sub(r"[^\w']+", "_", name).strip("_") or "f"
    is_built_in = name.startswith("Q_") or name == "Q" or (name == "BIT" and indices)
    if not re.match(r"[^\W\d]", name) or is_built_in:
        name = "_" + name
    candidates = (f"{name}_{k}{indices}" if k > 1 else name + indices for k in count(1))
    return next(c for c in candidates if c not in KEYWORDS and all(c not in t for t in taken))
