"""Automata as Graphviz draws them, from AALpy, LearnLib, automata-lib, pyformlang or FAdo.

A double circle accepts, an edge's label lists its symbols, and an edge from an unseen node, such
as ``__start0``, points at an initial state.
"""

from __future__ import annotations

import html
import re
from collections.abc import Collection, Iterable

from tallyformer.core.errors import SourceText, TallyformerError, warn
from tallyformer.core.words import quote
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.graphviz import Attributes, Edge, Graph, Html, parse_graph
from tallyformer.languages.moves import MoveList

_ITEM = r"[^,\s]+|,"  # of a list of symbols, one of which may be the comma
_SEPARATOR = r"\s*,\s*|\s*\n\s*"
_TUPLE = re.compile(r"[(\[{<]\w+(,\w+)+[)\]}>]")  # one symbol, in spite of its commas
_SET = re.compile(r"Σ|\w(-|\.\.\.?)\w|\[.+\]")  # as people abbreviate many symbols
_CONNECTIVE = re.compile(r"[\w)]\s*(&&?|\|\|?|∧|∨)\s*[~!¬(]*\w")
_STEP_OF_A_PATH = re.compile(r"(.+) <b>\[<i>#\d+</i>\]</b>")  # automata-lib numbers a word's moves
_FORMULAS = (
    "its labels are Boolean formulas over propositions, as LTLf2DFA and MONA write them, not "
    "symbols; give each set of propositions a symbol, and list those on the edges"
)


def parse_dot(text: str, name: str, more_symbols: Iterable[str] = ()) -> Automaton:
    """Return the automaton that this text draws, made deterministic."""
    source, machine = SourceText.of(text, name), MoveList(name, more_symbols)
    graph = parse_graph(source)
    if graph.name == "MONA_DFA":  # whose formulas can look like symbols, as `1` and `X` do
        raise TallyformerError(f"{name}: {_FORMULAS}")
    machine.final = {state for state, looks in graph.nodes.items() if _is_final(looks)}
    pointers = _pointers(graph)
    labels = {edge.attributes.get("label", "").strip() for edge in graph.edges.values()}
    for edge in graph.edges.values():
        try:
            if edge.tail in pointers:
                machine.initial.add(edge.head)
            elif not _is_invisible(edge.attributes):  # which is there only to place the nodes
                machine.add(edge.tail, _symbols(edge, machine, labels), edge.head)
        except TallyformerError as error:
            raise source.error(edge.at, len(source.text), str(error)) from None
    if not machine.initial:
        raise TallyformerError(f"{name}: no state is initial; add an edge such as `__start0 -> s0`")
    if not machine.final:
        if any(re.search(r"[|/]", looks.get("label", "")) for looks in graph.nodes.values()):
            raise TallyformerError(f"{name}: these states have outputs, as a Moore machine's do")
        warn(f"{name}: no state has `shape=doublecircle`, so no word is accepted")
    return machine.automaton()


def _pointers(graph: Graph) -> set[str]:
    """Return the nodes that are no states, but only the tails of arrows to initial states."""
    unseen = {node for node, looks in graph.nodes.items() if _is_unseen(looks)}
    for edge in graph.edges.values():
        unseen.discard(edge.head)
        if edge.attributes.get("label", "").strip().lower() not in ("", "start"):
            unseen.discard(edge.tail)
    return unseen | {node for node in graph.nodes if node.startswith("__start")}


def _is_final(looks: Attributes) -> bool:
    if (outlines := looks.get("peripheries", "")).isdecimal():
        return outlines.lstrip("0") not in ("", "1")
    return looks.get("shape", "").lower().startswith("double")


def _is_unseen(looks: Attributes) -> bool:
    is_shapeless = looks.get("shape", "").lower() in ("none", "point", "plain", "plaintext")
    return is_shapeless or _is_invisible(looks) or looks.get("peripheries") == "0"


def _is_invisible(looks: Attributes) -> bool:
    return "invis" in looks.get("style", "")


def _symbols(edge: Edge, machine: MoveList, labels: Collection[str]) -> list[str | None]:
    """Return what the edge reads, given the labels of all the edges. None is the empty word."""
    if (direction := edge.attributes.get("dir") or "forward") != "forward":
        raise TallyformerError(f"this edge has dir={direction:.20}; draw each move forwards")
    label = _as_drawn(edge.attributes.get("label", ""))
    if label in machine.listed or _TUPLE.fullmatch(label):
        return [machine.symbol(label)]
    if not label:
        raise TallyformerError("this edge has no label; if it reads no symbol, label it ε")
    if _is_formula(label, labels):
        raise TallyformerError(f"{_FORMULAS}; if {quote(label[:40])} is one, use --alphabet")
    if re.search(r"\S\s+/\s+\S" if machine.final else r"[^,\s]\s*/\s*[^,]", label):
        raise TallyformerError("this edge has an output, as in a Mealy machine, not a language")
    if not re.fullmatch(f"(?>{_ITEM})(?>(?:{_SEPARATOR})(?:{_ITEM}))*", label):
        raise TallyformerError("a label is one symbol without spaces, or a list with commas")
    items = re.findall(f"({_ITEM})(?:{_SEPARATOR}|$)", label)
    if sets := [item for item in items if _SET.fullmatch(item) and item not in machine.listed]:
        raise TallyformerError(
            f"{quote(sets[0][:40])} could be one symbol or many; list it in --alphabet, or write "
            "them out with commas"
        )
    return [machine.symbol(item) for item in items]


def _as_drawn(label: str) -> str:
    """Return the text that Graphviz shows for an edge's label."""
    if isinstance(label, Html):
        if not (step := _STEP_OF_A_PATH.fullmatch(label)):
            raise TallyformerError(f"the label <{label[:20]}> is HTML; put it in quotes")
        return html.unescape(step[1])

    def unescaped(pair: re.Match[str]) -> str:
        if pair[1] in "EGHLNT":
            raise TallyformerError(f"Graphviz puts a name in place of {pair[0]}; write it out")
        return "\n" if pair[1] in "nlr" else pair[1]

    text = re.sub(r"\\(.)", unescaped, label)
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text).strip()


def _is_formula(label: str, labels: Collection[str]) -> bool:
    """Return whether the label is a Boolean formula. Alone, `!x` and `true` may be symbols."""
    if label.lower() == "true":
        return {"false", "False", "FALSE"}.isdisjoint(labels)
    if negated := re.fullmatch(r"[~!¬]\s*(\w+)", label):
        return negated[1] in labels or label[0] != "!"
    return bool(_CONNECTIVE.search(label))
