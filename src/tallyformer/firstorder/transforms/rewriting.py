"""Passes over whole documents, from which the translations between logics are put together."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from tallyformer.core.errors import TallyformerError
from tallyformer.firstorder import syntax as s
from tallyformer.firstorder.document import Document
from tallyformer.firstorder.recursion import deep_recursion

Rewrite = Callable[[s.Node], s.Node]


def substitute(node: s.Node, values: Mapping[s.Var, s.Term]) -> s.Node:
    """Return the node with terms for its free variables. Binders are renamed, so none captures."""
    if isinstance(node, s.Var):
        return values.get(node, node)
    if node.free.isdisjoint(values):
        return node
    fresh = [s.Var.fresh(variable.name) for variable in node.binds]
    inner = {**values, **dict(zip(node.binds, fresh, strict=True))}
    *outside, last = node.children
    return node.rebuilt([*[substitute(c, values) for c in outside], substitute(last, inner)], fresh)


def shared(name: str, body: s.Formula, *variables: s.Var) -> Callable[..., s.Formula]:
    """Name a formula that is to be used more than once, as a function of these variables."""
    context = s.ordered(body.free.difference(variables))
    definition = s.Relation(name, (*context, *variables), body)
    return lambda *arguments: definition(*context, *arguments)


def rewrite(
    document: Document, rule: Rewrite, keep: Callable[[s.Node], s.Node | None] = lambda body: body
) -> Document:
    """Apply the rule to every node, children first, and keep each definition's name.

    ``keep`` gives each new body its last form, or None to have it written out where it is used.
    """
    done: dict[s.Definition, s.Function | s.Relation] = {}
    written_out: dict[s.Definition, s.Node] = {}

    def visit(node: s.Node) -> s.Node:
        node = node.mapped(visit)
        if isinstance(node, s.Call) and node.definition in written_out:
            return _body_of(node, written_out[node.definition])
        return rule(done[node.definition](*node.arguments) if isinstance(node, s.Call) else node)

    with deep_recursion():
        for old in document.definitions:
            if (kept := keep(body := visit(old.body))) is None:
                written_out[old] = body
            else:
                done[old] = s.define(old.name, old.parameters, kept)
    return _assembled(document, done)


def inline_terms(document: Document, *, specialise: bool) -> Document:
    """Write out the named terms, and drop their definitions.

    Without ``specialise``, only those that count. With it, all of them; and each relation is
    copied for the terms that it is called with, so that every argument left is a variable.
    """
    copies: dict[str, s.Relation] = {}

    def copy(call: s.Holds) -> s.Formula:
        context = dict.fromkeys(n for n in s.walk(call) if isinstance(n, s.Var) and n in call.free)
        template = s.Relation(f"{call.definition.name}_at", tuple(context), call)
        if template.digest not in copies:
            body = specialised(_body_of(call, call.definition.body))
            copies[template.digest] = s.Relation(template.name, template.parameters, body)
        return copies[template.digest](*template.parameters)

    def specialised(node: s.Node) -> s.Node:
        node = node.mapped(specialised)
        if isinstance(node, s.Holds) and not all(isinstance(a, s.Var) for a in node.arguments):
            return copy(node)
        return node

    def keep(body: s.Node) -> s.Node | None:
        if isinstance(body, s.Term) and (specialise or counts(body)):
            return None
        return specialised(body) if specialise else body

    return rewrite(document, lambda node: node, keep)


def counts(node: s.Node) -> bool:
    """Return whether a count is written in the node itself."""
    return any(isinstance(each, s.Count) for each in s.walk(node))


def _body_of(call: s.Call, body: s.Node) -> s.Node:
    return substitute(body, dict(zip(call.definition.parameters, call.arguments, strict=True)))


def _assembled(old: Document, done: Mapping[s.Definition, s.Function | s.Relation]) -> Document:
    """Return the new definitions, with the new sentence still the one that decides."""
    if not done:
        raise TallyformerError("there is no formula to translate: only numbers are defined")
    document_of = partial(Document.of, *done.values(), alphabet=old.alphabet, comment=old.comment)
    new = document_of()
    with suppress(TallyformerError):
        sentence = done[old.sentence]
        if [d for d in new.definitions if not d.parameters][-1] is not sentence:
            return document_of(s.as_formula(sentence()))
    return new
