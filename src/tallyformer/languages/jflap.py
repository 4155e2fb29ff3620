"""Finite automata in the XML that JFLAP saves, up to its version 7."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable
from xml.etree import ElementTree

from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import checked_symbol, quote, symbol_range
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.moves import DOUBTFUL_LABELS, EMPTY_LABELS, MoveList

_OTHER_TYPES = {
    "pda": "a pushdown automaton",
    "turing": "a Turing machine",
    "mealy": "a Mealy machine",
    "moore": "a Moore machine",
    "grammar": "a grammar",
    "re": "a regular expression",
}


def parse_jflap(data: bytes, name: str, more_symbols: Iterable[str] = ()) -> Automaton:
    """Return the automaton in a `.jff` file, made deterministic."""
    root, machine = _structure(data, name), MoveList(name, more_symbols)
    names: dict[str, str] = {}  # of the states, by their ids
    for state in root.iter("state"):
        if (number := state.get("id", "").strip()) in names:
            raise TallyformerError(f"{name}: two states have the id {quote(number[:40])}")
        names[number] = state.get("name", number)
        if state.find("initial") is not None:
            machine.initial.add(number)
        if state.find("final") is not None:
            machine.final.add(number)
    if not machine.initial:
        raise TallyformerError(f"{name}: no state is initial; mark one in JFLAP")
    for move in root.iter("transition"):
        ends = [move.findtext(end, "").strip() for end in ("from", "to")]
        try:
            if unknown := [end for end in ends if end not in names]:
                raise TallyformerError(f"no state has the id {quote(unknown[0][:40])}")
            steps = _steps(move.findtext("read", ""), machine.listed)
        except TallyformerError as error:
            tail, head = (quote(names.get(end, end)[:40]) for end in ends)
            raise TallyformerError(f"{name}: the move from {tail} to {head}: {error}") from None
        states = [ends[0], *(object() for _ in steps[1:]), ends[1]]
        for at, symbols in enumerate(steps):
            machine.add(states[at], symbols, states[at + 1])
    return machine.automaton()


def _structure(data: bytes, name: str) -> ElementTree.Element:
    """Return the file's root, which must be that of a finite automaton."""
    try:
        root = ElementTree.fromstring(data.removeprefix(codecs.BOM_UTF8).lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # also a strange encoding
        raise TallyformerError(f"{name}: this is not JFLAP's XML: {error}") from None
    kind = root.findtext("type", "").strip()
    if kind in _OTHER_TYPES:
        raise TallyformerError(f"{name}: this is {_OTHER_TYPES[kind]}, not a finite automaton")
    if kind != "fa":
        raise TallyformerError(
            f"{name}: this is no finite automaton as JFLAP 7 saves one: it lacks <type>fa</type>"
        )
    return root


def _steps(label: str, listed: tuple[str, ...]) -> list[list[str | None]]:
    """Return, for each step of a move, the symbols that it may read. None is the empty word.

    As in JFLAP, ``ab`` reads a and then b, and ``[a-c]`` any one of three.
    """
    label = label.strip() if "\n" in label else label  # as a program that indents XML leaves it
    if not label:
        return [[None]]
    if label in listed:
        return [[label]]
    if ends := re.fullmatch(r"\[(.)-(.)\]", label):
        return [[checked_symbol(symbol) for symbol in symbol_range(*ends.groups())]]
    if label in EMPTY_LABELS | DOUBTFUL_LABELS:
        raise TallyformerError(
            f"JFLAP reads {quote(label)} as text, though it may stand for the empty word; leave "
            "the label empty, or list it in --alphabet"
        )
    if len(label) > 1 and (signs := sorted(set(label) & set(",[|") - set(listed))):
        raise TallyformerError(
            f"JFLAP does not read {quote(label[:40])} as a choice of symbols; draw a move for "
            f"each, or list {quote(signs[0])} in --alphabet"
        )
    return [[symbol] for symbol in map(checked_symbol, checked_symbol(label))]
