"""Reading a program: each line adds to its alphabet, its definitions or its rules."""

from __future__ import annotations

from functools import partial
from typing import assert_never

from tallyformer import examples
from tallyformer.core.errors import SourceText, TallyformerError
from tallyformer.core.files import StrPath, read_text
from tallyformer.core.limits import MAX_TEXT_BYTES
from tallyformer.core.words import Alphabet, quote
from tallyformer.temporal import syntax
from tallyformer.temporal.nodes import Node, walk
from tallyformer.temporal.program import Program
from tallyformer.temporal.syntax import Formula
from tallyformer.temporal.text import surface as s
from tallyformer.temporal.text.cr_grammar import CrGrammar
from tallyformer.temporal.text.expansion import Closure, Expander, Family, Scope
from tallyformer.temporal.text.grammar import Grammar
from tallyformer.temporal.text.phrases import Phrase
from tallyformer.temporal.text.tokens import checked_source


def parse(text: str, *, name: str = "<program>") -> Program:
    """Return the program that a text spells.

    Args:
        text: Its lines.
        name: What messages call it. One that ends in ``.cr`` groups as such files do.

    Returns:
        A `Program`.

    Raises:
        TallyformerError: The text is no program. The message gives the line and the column.
    """
    source = checked_source(text, name, "program")
    builder = _ProgramBuilder(source)
    is_cr = name.lower().endswith(".cr")
    for line, names in (CrGrammar if is_cr else Grammar)(source).lines():
        builder.read(line, builder.known.only(names))
    program = builder.program()
    if is_cr:
        program.abbreviated = None  # stored under another name, the text would group otherwise
    return program


def read_program(path: StrPath) -> Program:
    """Return the program in a file.

    Args:
        path: A program file, a ``.foc`` sentence, or the packaged example ``examples:NAME``.

    Returns:
        A `Program`.

    Raises:
        TallyformerError: The file cannot be read, or is no program.
    """
    if isinstance(path, str) and path.startswith(examples.PREFIX):
        return parse(examples.text(path.removeprefix(examples.PREFIX)), name=path)
    if str(path).lower().endswith(".foc"):
        from tallyformer.temporal.foc.parser import parse_foc  # z3 is slow to import

        return parse_foc(read_text(path, MAX_TEXT_BYTES + 1), name=str(path))
    return parse(read_text(path, MAX_TEXT_BYTES + 1), name=str(path))


class _ProgramBuilder(Expander):
    """The program so far, to which each line adds."""

    def __init__(self, source: SourceText) -> None:
        super().__init__(source)
        self.definitions: list[Node] = []
        self.next: dict[str | None, Formula] = {}  # None is the end of the word
        self.outputs: list[tuple[str, Formula]] = []
        self.last: Phrase | None = None  # of the last definition or bare formula
        self.last_line: s.Definition | s.BareFormula | None = None
        self.last_output: s.OutputLine | None = None

    def read(self, line: s.Line, scope: Scope) -> None:
        match line:
            case s.AlphabetLine(keyword, items):
                if self.alphabet is not None:
                    raise self.error(keyword, "the alphabet is already declared")
                members = self.symbols(items, scope).members or ()
                self.alphabet = {symbol: number for number, symbol in enumerate(members)}
            case s.SetLine(name, items):
                self.known.values[self._checked_name(name)] = self.symbols(items, scope)
            case s.Function(name, parameters):
                if len({self._checked_name(each) for each in parameters}) < len(parameters):
                    raise self.error(name, "two of its parameters have one name")
                self.known.functions[self._checked_name(name)] = Closure(line, scope)
            case s.Definition():
                self._refuse_earlier_bare_formula()
                self.last_line = line
                (self._family if line.indices else self._definition)(line, scope)
            case s.NextLine(subject) | s.OutputLine(subject):
                binders = [subject] if isinstance(subject, s.Binder) else []
                self.for_each(binders, scope, partial(self._rule, line))
            case s.EvenImport(name):
                self.known.values[name.text] = Phrase(syntax.mod(2, 0), name.start, name.end)
            case s.BareFormula(body):
                phrase = self.expression(body, scope)
                self._refuse_earlier_bare_formula()
                self.last, self.last_line = phrase, line
            case _:
                assert_never(line)

    def _checked_name(self, name: s.Name) -> str:
        return self.checked(name, syntax.checked_name, name.text)

    def _definition(self, line: s.Definition, scope: Scope) -> None:
        self.known.values[line.name.text] = self._named(line, (), scope)

    def _family(self, line: s.Definition, scope: Scope) -> None:
        """Define the members of a family.

        A new member can be used at once. One defined again changes at the end of the line.
        """
        family = scope.families[line.name.text] = {**scope.families.get(line.name.text, {})}
        defined: Family = {}

        def define(inner: Scope) -> None:
            trees = (each.variable if isinstance(each, s.Binder) else each for each in line.indices)
            key = tuple(self.index(self.expression(tree, inner)) for tree in trees)
            defined[key] = self._named(line, key, inner)
            family.setdefault(key, defined[key])

        self.for_each([each for each in line.indices if isinstance(each, s.Binder)], scope, define)
        self.known.families[line.name.text] = family | defined

    def _named(self, line: s.Definition, key: tuple[syntax.Index, ...], scope: Scope) -> Phrase:
        body = self.expression(line.body, scope)
        expression = body.node if isinstance(body.node, syntax.Term) else self._closed(body)
        node = self.checked(line.name, expression.named, line.name.text, *key)
        self.definitions.append(node)
        self.last = Phrase(node, line.name.start, body.end, body.nesting, body.integer)
        return self.last

    def _rule(self, line: s.NextLine | s.OutputLine, scope: Scope) -> None:
        subject = line.subject.variable if isinstance(line.subject, s.Binder) else line.subject
        is_end = isinstance(line.subject, s.Name)
        index = None if is_end else self.index(self.expression(subject, scope))
        if self.outputs if isinstance(line, s.NextLine) else self.next:
            raise self.error(subject, "a program has `next` lines or `output` lines, not both")
        if isinstance(line, s.OutputLine):
            self.outputs.append((str(index), self._closed(self.expression(line.body, scope))))
            self.last_output = line
            return
        if isinstance(index, int):
            raise self.error(subject, '`next` takes symbols, which go in quotes, as in "0".."9"')
        if index in self.next:
            spelled = "end" if index is None else quote(index)
            raise self.error(subject, f"there is already a line `next {spelled}`")
        self.next[index] = self._closed(self.expression(line.body, scope))

    def _closed(self, phrase: Phrase) -> Formula:
        return self.checked(phrase, syntax.as_closed, phrase.node)

    def _refuse_earlier_bare_formula(self) -> None:
        if isinstance(self.last_line, s.BareFormula):
            message = (
                "this line has no effect; name it, since only a recogniser's last line decides"
            )
            raise self.error(self.last_line.body, message)

    def program(self) -> Program:
        formula = self._deciding_formula()
        allowed = {symbol: rule for symbol, rule in self.next.items() if symbol is not None}
        rules = [formula, *allowed.values(), *(rule for _, rule in self.outputs)]
        self._refuse_undeclared([rule for rule in rules if rule is not None])
        try:
            program = Program(
                formula,
                alphabet=self.alphabet,
                definitions=self.definitions,
                next=allowed if self.next else None,
                outputs=self.outputs or None,
            )
        except TallyformerError as refusal:
            if str(refusal).startswith(f"{self.source.name}:"):
                raise
            raise TallyformerError(f"{self.source.name}: {refusal}") from None
        if self.written_out > len(self.alphabet or ()) or self.known.functions:
            program.abbreviated = self.source.text
        return program

    def _refuse_undeclared(self, rules: list[Formula]) -> None:
        """Refuse a symbol outside the alphabet, unless it is only a label or an index."""
        if self.alphabet is None or self.named.keys() <= self.alphabet.keys():
            return
        used = set(walk([*self.definitions, *rules]))
        for symbol, phrase in self.named.items():
            if symbol not in self.alphabet and (phrase.node in used or symbol in self.next):
                raise self.error(phrase, Alphabet(tuple(self.alphabet)).refusal(symbol))

    def _deciding_formula(self) -> Formula | None:
        if self.next or self.outputs:
            self._refuse_earlier_bare_formula()
        if self.last_output is not None:
            if self.outputs[-1][1] is not syntax.TRUE:
                message = 'every position needs a label, so end with a line `output "label" = true`'
                raise self.error(self.last_output.body, message)
            return None
        if self.next:
            if None not in self.next:
                raise TallyformerError(f"{self.source.name}: add a line `next end = …`")
            return self.next[None]
        line = self.last_line
        if isinstance(line, s.Definition) and any(isinstance(x, s.Binder) for x in line.indices):
            message = (
                "the last line must be one Boolean, but this defines a family; use `any` or `all`"
            )
            raise self.error(line.name, message)
        if self.last is None:
            raise TallyformerError(f"{self.source.name}: the program has no formula")
        if not isinstance(self.last.node, Formula) and isinstance(line, s.Definition):
            message = (
                "the last line must be a Boolean, but this defines a count; did you mean `==`?"
            )
            raise self.error(self.last, message)
        return self._closed(self.last)
