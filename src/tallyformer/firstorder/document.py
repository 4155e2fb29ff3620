"""The contents of a `.fo` file: named definitions, one of which decides words."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tallyformer.core.errors import TallyformerError, suggestion
from tallyformer.core.files import StrPath
from tallyformer.core.outputs import write_text
from tallyformer.core.words import Alphabet, Word
from tallyformer.firstorder import syntax as s
from tallyformer.firstorder.evaluation.checker import Checker
from tallyformer.firstorder.logic import Logic, logic_of
from tallyformer.firstorder.text import latex, printer


@dataclass(frozen=True, eq=False, repr=False)
class Document:
    """Definitions, each after those that it uses. The last without parameters decides."""

    definitions: tuple[s.Definition, ...]
    alphabet: Alphabet
    comment: str = ""
    imported: int = 0
    """So many of the first definitions came from a file's `import` lines."""

    @staticmethod
    def of(
        *roots: s.Definition | s.Formula,
        alphabet: Alphabet | Iterable[str] | None = None,
        comment: str = "",
    ) -> Document:
        """Make a document of the roots and all that they use. A bare formula is named ``main``.

        Without an alphabet, symbols that no definition names are all one further symbol.
        """
        named = [r if isinstance(r, s.Definition) else s.Relation("main", (), r) for r in roots]
        definitions = tuple(s.dependencies(named))
        nodes = (node for definition in definitions for node in s.walk(definition.body))
        tested = Alphabet(tuple(n.symbol for n in nodes if isinstance(n, s.Symbol)), closed=False)
        if alphabet is None:
            return Document(definitions, tested, comment)
        declared = alphabet if isinstance(alphabet, Alphabet) else Alphabet(tuple(alphabet))
        for symbol in tested.symbols:
            if symbol not in declared.index:
                raise TallyformerError(declared.refusal(symbol))
        return Document(definitions, declared, comment)

    def __getitem__(self, name: str) -> s.Function | s.Relation:
        """Return the last definition of this name."""
        if name not in self._by_name:
            raise TallyformerError(f"`{name}` is not defined{suggestion(name, self._by_name)}")
        found = self._by_name[name]
        assert isinstance(found, s.Function | s.Relation)
        return found

    @cached_property
    def sentence(self) -> s.Relation:
        """Return the definition that decides words."""
        closed = [definition for definition in self.definitions if not definition.parameters]
        if not closed:
            raise TallyformerError(
                "nothing decides words: add a definition without parameters, "
                "such as `main = exists x. Q_a(x)`"
            )
        if not isinstance(closed[-1], s.Relation):
            raise TallyformerError(
                f"`{closed[-1].name}`, the last definition without parameters, is a number; "
                "it must be a formula to decide words"
            )
        return closed[-1]

    @property
    def query(self) -> s.Relation | None:
        """Return the last definition, if it is a formula with parameters and none decides words."""
        formulas = [each for each in self.definitions if isinstance(each, s.Relation)]
        if all(each.parameters for each in formulas) and self.definitions[-1] in formulas:
            return formulas[-1]
        return None

    @property
    def logic(self) -> Logic:
        """Return the least logic that holds every definition."""
        return logic_of(*self.definitions)

    def accepts(self, word: Word) -> bool:
        """Return whether the word satisfies the sentence. A `Checker` has budgets and shortcuts."""
        return bool(self._checker.on(word).evaluate(self.sentence))

    def lines(self) -> Iterator[str]:
        """Yield the file's text, in pieces."""
        yield from printer.header(self.alphabet, self.comment)
        yield from printer.Printer().definitions(self.definitions)

    def save(self, path: StrPath, *, force: bool = False) -> None:
        """Write a `.fo` file. Without ``force``, only an unchanged file of ours is replaced."""
        write_text(path, self.lines(), force=force)

    def to_latex(self) -> str:
        """Return an `aligned` block for a paper, which `parse` reads back."""
        library, own = self.definitions[: self.imported], self.definitions[self.imported :]
        used = {each for definition in own for each in definition.uses}
        imports = [each for each in library if each in used]
        writer = printer.Printer(known=imports)
        text = "".join([*printer.header(self.alphabet), *writer.definitions(own)])
        return latex.whole_file(text, [each.name for each in imports])

    def __str__(self) -> str:
        return "".join(self.lines())

    def __repr__(self) -> str:
        return f"<Document of {len(self.definitions)} definitions>"

    def __eq__(self, other: object) -> bool:
        """Return whether the documents differ at most in the names of their variables."""
        if not isinstance(other, Document):
            return NotImplemented
        return self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[Callable[..., Document], tuple[object, ...]]:
        """Return how to copy it. With each part listed after its own parts, no copier recurses."""
        parts: list[object] = []
        for definition in s.dependencies(self.definitions):
            parts += [*reversed([*s.walk(definition.body)]), definition]
        return _copied, (parts, self.definitions, self.alphabet, self.comment, self.imported)

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        named = tuple((definition.name, definition.digest) for definition in self.definitions)
        return named, self.alphabet, self.comment

    @cached_property
    def _by_name(self) -> dict[str, s.Definition]:
        return {definition.name: definition for definition in self.definitions}

    @cached_property
    def _by_thread(self) -> threading.local:
        return threading.local()

    @property
    def _checker(self) -> Checker:
        """Return this thread's own checker, since one keeps tables for the word in hand."""
        own = vars(self._by_thread)
        if "checker" not in own:
            own["checker"] = Checker(self.alphabet)
        checker: Checker = own["checker"]
        return checker


def _copied(parts: object, *fields: Any) -> Document:
    return Document(*fields)
