"""`.fo` text to a `Document`: names are resolved, and terms told from formulas."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from lark import Token, Tree

from tallyformer.core.errors import SourceText, TallyformerError, suggestion
from tallyformer.core.files import StrPath, read_text
from tallyformer.core.limits import MAX_DIGITS, MAX_NESTING, MAX_TEXT_BYTES
from tallyformer.core.words import Alphabet, checked_symbol
from tallyformer.firstorder import syntax as s
from tallyformer.firstorder.builder import FALSE, LENGTH, TRUE, all_of, equal, iff, implies
from tallyformer.firstorder.document import Document
from tallyformer.firstorder.recursion import deep_recursion
from tallyformer.firstorder.text.grammar import read_lines, span
from tallyformer.firstorder.text.printer import FORMAT_VERSION
from tallyformer.temporal.nodes import RELATIONS
from tallyformer.temporal.text.tokens import SYNONYMS, checked_source, symbol_of

_COMPARISONS: dict[str, Callable[[s.Term, s.Term], s.Formula]] = {
    **{str(sign): compare for sign, compare in RELATIONS.items()},
    **dict.fromkeys(("=", "=="), equal),
    "!=": lambda a, b: ~equal(a, b),
}
_COMPARISONS |= {sign: _COMPARISONS[SYNONYMS[sign]] for sign in "≠≤≥"}
_CONSTANTS = {"true": TRUE, "⊤": TRUE, "false": FALSE, "⊥": FALSE, "|w|": LENGTH}
_WHOLE_LIBRARY = "arithmetic"  # in an `import` line

Syntax = Any  # a lark tree or token, whose shape the grammar fixes


def parse(text: str, *, name: str = "<formula>") -> Document:
    """Read the text of a `.fo` file. Messages call it by ``name``."""
    source = checked_source(text, name, "text")
    stated = re.search(r"^[ \t]*version[ \t]+([0-9]{1,9})", source.text, re.MULTILINE)
    if stated and int(stated[1]) > FORMAT_VERSION:
        raise source.error(
            *stated.span(),
            f"this release reads `.fo` files up to version {FORMAT_VERSION}; upgrade tallyformer",
        )
    with deep_recursion():
        return _Resolver(source, read_lines(source)).document()


def load(path: StrPath) -> Document:
    """Read a `.fo` file."""
    return parse(read_text(path, MAX_TEXT_BYTES + 1), name=str(path))


def _library() -> dict[str, s.Function | s.Relation]:
    from tallyformer.firstorder.library import DEFINITIONS  # few files need them built

    return DEFINITIONS


class _Placed(TallyformerError):
    """An error that already says where it is."""


class _Resolver:
    def __init__(self, source: SourceText, lines: Sequence[Syntax]) -> None:
        self._source, self._lines = source, lines
        self._alphabet: Alphabet | None = None
        self._defined: dict[str, s.Function | s.Relation] = {}
        self._scope: dict[str, s.Var] = {}
        self._free: dict[str, s.Var] | None = None  # of a bare formula that may have some
        self._current = ""
        self._depth = 0

    def document(self) -> Document:
        for line in self._lines:
            if line.data == "alphabet":
                if self._alphabet:
                    raise self._error(line, "the alphabet is already declared")
                self._alphabet = Alphabet(tuple(map(self._quoted, line.children[1:])))
        definitions: list[s.Definition] = []
        for line in self._lines:
            if line.data == "imports":
                self._import(line.children)
            elif line.data == "definition":
                definitions.append(self._definition(line))
            elif line.data == "sentence":
                definitions.append(self._bare_formula(line, definitions))
        if not definitions:
            raise TallyformerError(f"{self._source.name}: there is no definition")
        # What is imported goes first, so that none of it decides words or hides a name.
        own = set(definitions)
        imported = [each for each in s.dependencies(definitions) if each not in own]
        try:
            document = Document.of(*imported, *definitions, alphabet=self._alphabet)
        except TallyformerError as error:
            raise TallyformerError(f"{self._source.name}: in what it imports, {error}") from None
        return replace(document, imported=len(imported))

    def _import(self, names: Sequence[Token]) -> None:
        offered = _library()
        for name in names:
            if name == _WHOLE_LIBRARY:
                self._defined.update(offered)
            elif name in offered:
                self._defined[str(name)] = offered[name]
            else:
                near = suggestion(name, [*offered, _WHOLE_LIBRARY])
                hint = near or f"; it has {', '.join(offered)}"
                raise self._error(name, f"the library has no `{name[:40]}`{hint}")

    def _bare_formula(self, line: Syntax, earlier: Sequence[s.Definition]) -> s.Definition:
        """Return the last line as `main`, whose parameters are its free variables.

        After a sentence it may have none, since that sentence would then decide in its place.
        """
        [body] = line.children
        self._current = ""
        if not any(isinstance(each, s.Relation) and not each.parameters for each in earlier):
            self._free = {}
        formula = self._formula(body)
        if line is not self._lines[-1]:
            raise self._error(body, "only the last line can be a bare formula; give it a name")
        return s.Relation("main", tuple(v for _, v in sorted((self._free or {}).items())), formula)

    def _error(self, place: Any, message: str) -> TallyformerError:
        return _Placed(self._source.describe(*span(self._source, place), message))

    @contextmanager
    def _at(self, place: Any) -> Iterator[None]:
        """Give this place to an error that has none."""
        try:
            yield
        except _Placed:
            raise
        except TallyformerError as error:
            raise self._error(place, str(error)) from None

    def _definition(self, line: Syntax) -> s.Definition:
        name, listed, _, body = line.children
        self._current = str(name)
        if name.startswith("Q_"):
            raise self._error(name, "names that start with `Q_` test symbols")
        parameters, node = self._scoped(listed.children if listed else [], body)
        self._defined[str(name)] = s.define(str(name), parameters, node)
        return self._defined[str(name)]

    def _scoped(self, names: Sequence[Token], body: Syntax) -> tuple[tuple[s.Var, ...], s.Node]:
        """Return new variables, and the body with them in scope."""
        new: dict[str, s.Var] = {}
        for name in names:
            if name in new:
                raise self._error(name, f"`{name}` is listed twice")
            new[str(name)] = s.Var.fresh(str(name))
        hidden = {name: self._scope[name] for name in new if name in self._scope}
        self._scope.update(new)
        node = self._node(body)
        for key in new:
            del self._scope[key]
        self._scope.update(hidden)
        return tuple(new.values()), node

    def _term(self, tree: Syntax) -> s.Term:
        node = self._node(tree)
        if not isinstance(node, s.Term):
            hint, (start, _) = "", span(self._source, tree)
            if re.search(r"#[^()\n]*$", self._source.text[:start][-200:]):
                hint = "; `#` reaches as far right as it can, so put brackets around a count"
            raise self._error(tree, f"expected a number, but this is a formula{hint}")
        return node

    def _formula(self, tree: Syntax, node: s.Node | None = None) -> s.Formula:
        node = self._node(tree) if node is None else node
        if not isinstance(node, s.Formula):
            raise self._error(tree, "expected a formula, but this is a number; compare it")
        return node

    def _node(self, tree: Syntax) -> s.Node:
        self._depth += 1
        with self._at(tree):
            if self._depth > 2 * MAX_NESTING:  # brackets count here, and make no node
                raise TallyformerError(f"this is past the limit of {MAX_NESTING:,} on nesting")
            node = self._build(tree, tree.children)
        self._depth -= 1
        return node

    def _build(self, tree: Syntax, parts: list[Any]) -> s.Node:
        match str(tree.data):
            case "constant":
                return _CONSTANTS[parts[0]]
            case "numeral":
                hexadecimal = parts[0].startswith("0x")
                if len(parts[0]) > MAX_DIGITS and not hexadecimal:
                    raise TallyformerError(f"write a numeral of over {MAX_DIGITS:,} digits as 0x…")
                return s.Numeral(int(parts[0], 16 if hexadecimal else 10))
            case "name" if parts[0] in self._scope:
                return self._scope[parts[0]]
            case "name" if self._free is not None and self._is_free_variable(parts[0]):
                return self._free.setdefault(str(parts[0]), s.Var.fresh(str(parts[0])))
            case "name" | "call":
                return self._callee(parts[0], tree)(*[self._term(each) for each in parts[1:]])
            case "symbol":
                return s.Symbol(self._symbol(parts[0]), self._term(parts[1]))
            case "bit":
                return s.Bit(self._term(parts[0]), self._term(parts[1]))
            case "group":
                return self._node(parts[0])
            case "sum" | "product":
                terms = tuple([self._term(each) for each in parts])
                return s.Sum(terms) if tree.data == "sum" else s.Product(terms)
            case "comparison":
                sides = [self._term(each) for each in parts[::2]]
                links = zip(parts[1::2], sides, sides[1:], strict=False)
                return all_of([_COMPARISONS[sign](left, right) for sign, left, right in links])
            case "negate":
                return s.Not(self._formula(parts[0]))
            case "conjunction" | "disjunction":
                operands = tuple([self._formula(each) for each in parts])
                return s.And(operands) if tree.data == "conjunction" else s.Or(operands)
            case "implication" | "equivalence":
                result, *others = [self._formula(each) for each in parts]
                for other in others:
                    result = (implies if tree.data == "implication" else iff)(result, other)
                return result
            case "choice":
                then, condition = self._term(parts[0]), self._formula(parts[1])
                return s.Choice(condition, then, self._term(parts[2]))
            case "let":
                value = self._term(parts[2])
                (variable,), body = self._scoped(parts[:1], parts[3])
                return s.let(variable, value, body)
            case "counted":
                number = self._term(parts[1])
                counted = self._binder("count", parts[2].children, parts[3])
                return _COMPARISONS[parts[0]](s.as_term(counted), number)
        return self._binder(tree.data, parts[0].children, parts[1])

    def _quantifier(self, kind: str, listed: Sequence[Syntax], tree: Syntax) -> s.Formula:
        """Read ``exists x, y.`` as ``exists x. exists y.``, so y's limit may use x."""
        first, *others = listed
        limit = self._limit(first)
        if others:
            tree = Tree(kind, [Tree("variables", list(others)), tree])
        (variable,), node = self._scoped(first.children[:1], tree)
        body = self._formula(tree, node)
        if limit is None:
            return (s.Exists if kind == "exists" else s.Forall)(variable, body)
        return (s.ExistsBelow if kind == "exists" else s.ForallBelow)(variable, limit, body)

    def _binder(self, kind: str, listed: Sequence[Syntax], tree: Syntax) -> s.Node:
        """Read a binder. A count's limits are outside the scope of every variable in its list."""
        if kind in ("exists", "forall"):
            return self._quantifier(kind, listed, tree)
        if kind in ("most", "least") and len(listed) > 1:
            raise self._error(listed[1], f"`{kind}` binds one variable")
        limits = [self._limit(each) for each in listed]
        variables, node = self._scoped([each.children[0] for each in listed], tree)
        body = self._formula(tree, node)
        over_positions = len(limits) == 1 and limits[0] is None
        if kind == "most":
            if not over_positions:
                raise self._error(listed[0], "`most` ranges over positions, and takes no limit")
            return s.Most(variables[0], body)
        written = tuple(LENGTH if limit is None else limit for limit in limits)
        if kind == "least":
            return s.Least(variables[0], written[0], body)
        if over_positions:
            return s.Count(variables[0], body)
        return s.CountBelow(variables, written, body)

    def _limit(self, variable: Syntax) -> s.Term | None:
        return self._term(variable.children[2]) if variable.children[1:] else None

    def _is_free_variable(self, name: str) -> bool:
        """Return whether a name looks like a variable. A longer one is likelier a misspelling."""
        return name not in self._defined and re.fullmatch(r"[^\W\d][\d_']*", name) is not None

    def _callee(self, name: Token, tree: Syntax) -> s.Function | s.Relation:
        if name in self._defined:
            return self._defined[name]
        if name == self._current:
            problem = "is defined in terms of itself, but definitions cannot be recursive"
        elif any(line.data == "definition" and line.children[0] == name for line in self._lines):
            problem = "is defined further down; a definition may use only those above it, "
            problem += "so that none is recursive"
        elif name in self._scope:
            problem = "is a variable, so it takes no arguments"
        elif name.startswith("Q_"):
            problem = f"needs a position, as in `{name}(x)`"
        elif name in _library():
            problem = f"is not defined; for the library's, add the line `import {name}`"
        elif tree.data == "call":
            problem = "is not defined" + suggestion(name, self._defined)
        else:
            problem = "is unbound: no quantifier, parameter or definition gives it a value"
            problem += suggestion(name, [*self._scope, *self._defined])
        raise self._error(name, f"`{name}` {problem}")

    def _symbol(self, token: Token) -> str:
        with self._at(token):
            is_quoted = token.type == "STRING"
            symbol = self._quoted(token) if is_quoted else checked_symbol(symbol_of(token))
            if self._alphabet and symbol not in self._alphabet.index:
                raise TallyformerError(self._alphabet.refusal(symbol))
        return symbol

    def _quoted(self, token: Token) -> str:
        with self._at(token):
            try:
                return checked_symbol(json.loads(token))
            except json.JSONDecodeError as error:
                raise TallyformerError(f"this is not a JSON string: {error.msg}") from None
