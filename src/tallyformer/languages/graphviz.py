"""The DOT language, read as Graphviz reads it, into nodes and edges with their attributes.

Libraries that parse DOT give its statements, but not the graph that these add up to, nor where in
the text an edge stands.
"""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise, product

from tallyformer.core.budget import check_deadline
from tallyformer.core.errors import SourceText
from tallyformer.core.limits import MAX_EXPANSION
from tallyformer.temporal.text.tokens import Token, TokenStream

Attributes = dict[str, str]

_LETTER = r"[A-Za-z_\x80-\U0010ffff]"
_TOKEN = re.compile(
    rf"""(?P<skipped>\s+|//[^\n]*|\#[^\n]*|/\*.*?\*/)
    | (?P<name>{_LETTER}(?:{_LETTER}|[0-9])*|-?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?+)(?![\w.]))
    | (?P<quoted>"(?:[^"\\]|\\.)*+")
    | (?P<sign>->|--|[][{{}}=;,:+])
    | (?P<html><)""",
    re.VERBOSE | re.DOTALL,
)
_ANGLE = re.compile("[<>]")
_KEYWORDS = ("strict", "graph", "digraph", "subgraph", "node", "edge")
_ID = ("name", "quoted", "html")
_DEEPEST = 100  # subgraphs in one another: far more than any drawing has, and Python's stack holds


class Html(str):
    """An identifier that was written between ``<`` and ``>``."""


@dataclass
class Edge:
    tail: str
    head: str
    attributes: Attributes
    at: int
    """Where in the text its last statement starts."""


@dataclass
class Graph:
    name: str = ""
    nodes: dict[str, Attributes] = field(default_factory=dict)
    edges: dict[Hashable, Edge] = field(default_factory=dict)
    """By what makes two statements speak of one edge."""


def parse_graph(source: SourceText) -> Graph:
    """Return the one directed graph in the text."""
    return _Parser(source).whole_graph()


@dataclass
class _Subgraph:
    """A pair of braces. If it has a name, a later pair with that name goes on with it."""

    node_defaults: ChainMap[str, str]
    edge_defaults: ChainMap[str, str]
    depth: int = 0
    members: dict[str, None] = field(default_factory=dict)
    named: dict[str, _Subgraph] = field(default_factory=dict)


class _Parser(TokenStream):
    def __init__(self, source: SourceText) -> None:
        super().__init__(source, _tokens(source), "file")
        self.graph, self.is_strict = Graph(), False

    def whole_graph(self) -> Graph:
        self.is_strict = self.accept("strict")
        if not self.accept("digraph"):
            raise self.unexpected("`digraph`, with which Graphviz starts an automaton")
        if self.peek().kind in _ID:
            self.graph.name = self._identifier()
        self._statements(_Subgraph(ChainMap(), ChainMap()))
        if self.peek().kind != "end":
            raise self.unexpected("the end, since an automaton is a single `digraph`")
        return self.graph

    def _statements(self, scope: _Subgraph) -> None:
        self.expect("{")
        while not self.accept("}"):
            if self.accept("node"):
                scope.node_defaults.update(self._attributes())
            elif self.accept("edge"):
                scope.edge_defaults.update(self._attributes())
            elif self.accept("graph"):
                self._attributes()
            elif self.peek(1).text == "=":
                self._assignment()  # a setting of the whole drawing
            elif self.peek().text != ";":
                self._nodes_or_edges(scope)
            self.accept(";")

    def _nodes_or_edges(self, scope: _Subgraph) -> None:
        first = self.peek()
        groups = [self._group(scope)]
        while self.accept("->"):
            groups.append(self._group(scope))
        attributes = self._attributes()
        if len(groups) == 1 and first.kind in _ID:
            for node in groups[0]:
                self.graph.nodes[node].update(attributes)
        for tails, heads in pairwise(groups):
            if len(self.graph.edges) + len(tails) * len(heads) > MAX_EXPANSION:
                raise self.error(first, f"this is past the limit of {MAX_EXPANSION:,} edges")
            for tail, head in product(tails, heads):
                check_deadline()
                self._add(Edge(tail, head, dict(scope.edge_defaults), first.start), attributes)

    def _add(self, new: Edge, attributes: Attributes) -> None:
        """Add an edge, or change the earlier one with its ends and its `key`.

        A strict graph has at most one edge from a node to another, whatever the keys.
        """
        key = attributes.get("key")
        identity: Hashable = len(self.graph.edges)
        if self.is_strict:
            identity = (new.tail, new.head)
        elif key is not None:
            identity = (new.tail, new.head, key)
        edge = self.graph.edges.setdefault(identity, new)
        if edge is not new and key not in (None, edge.attributes.get("key")):
            message = "a strict graph has one edge here, but this has another key; remove `strict`"
            raise self.source.error(new.at, new.at, message)
        edge.attributes.update(attributes)
        edge.at = new.at

    def _group(self, scope: _Subgraph) -> dict[str, None]:
        """Read a subgraph or a list of nodes, and return the nodes."""
        if self.peek().text in ("subgraph", "{"):
            members = self._subgraph(scope).members
        else:
            members = {self._node(scope): None}
            while self.accept(","):
                members[self._node(scope)] = None
        scope.members.update(members)
        return members

    def _subgraph(self, scope: _Subgraph) -> _Subgraph:
        if scope.depth == _DEEPEST:
            raise self.error(self.peek(), "these subgraphs are nested too deeply")
        inner = _Subgraph(
            scope.node_defaults.new_child(), scope.edge_defaults.new_child(), scope.depth + 1
        )
        if self.accept("subgraph") and self.peek().kind in _ID:
            inner = scope.named.setdefault(self._identifier(), inner)
        self._statements(inner)
        return inner

    def _node(self, scope: _Subgraph) -> str:
        """Read a node's name. It gets the defaults that hold where it first appears."""
        name = self._identifier()
        while self.accept(":"):  # a port, which only says where an edge is drawn
            self._identifier()
        if name not in self.graph.nodes:
            self.graph.nodes[name] = dict(scope.node_defaults)
        return name

    def _attributes(self) -> Attributes:
        pairs = []
        while self.accept("["):
            while not self.accept("]"):
                pairs.append(self._assignment())
                if self.peek().text in (",", ";"):
                    self.take()
        return dict(pairs)

    def _assignment(self) -> tuple[str, str]:
        name = self._identifier()
        self.expect("=")
        return name, self._identifier()

    def _identifier(self) -> str:
        if self.peek().kind not in _ID:
            raise self.unexpected("a Graphviz name, number or text in quotes")
        token = self.take()
        if token.kind != "quoted":
            return Html(token.text[1:-1]) if token.kind == "html" else token.text
        pieces = [token.text[1:-1]]
        while self.peek().text == "+" and self.peek(1).kind == "quoted":
            self.take()
            pieces.append(self.take().text[1:-1])
        # Only a quote and a line break are escaped here. Other backslashes are for labels to read.
        escaped = {'\\"': '"', "\\\n": ""}
        return re.sub(r"(?s)\\.", lambda pair: escaped.get(pair[0], pair[0]), "".join(pieces))


def _tokens(source: SourceText) -> Iterator[Token]:
    at = 0
    while at < len(source.text):
        check_deadline()
        found = _TOKEN.match(source.text, at)
        if not found:
            message = "this is not Graphviz: a quote or a comment is open, or a name needs quotes"
            raise source.error(at, at, message)
        kind = str(found.lastgroup)
        end = _end_of_html(source, at) if kind == "html" else found.end()
        written = source.text[at:end]
        if kind == "name" and written.lower() in _KEYWORDS:
            yield Token("keyword", written.lower(), at, end, written)
        elif kind != "skipped":
            yield Token(kind, written, at, end, written)
        at = end
    yield Token("end", "", at, at)


def _end_of_html(source: SourceText, start: int) -> int:
    depth = 0
    for angle in _ANGLE.finditer(source.text, start):
        depth += 1 if angle[0] == "<" else -1
        if depth == 0:
            return angle.end()
    raise source.error(start, start, "this is not Graphviz: the `<` is never closed")
