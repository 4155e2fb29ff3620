"""One word through a program and its model, side by side."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from rich.cells import cell_len

from tallyformer.compiler.driver import compile
from tallyformer.core.answers import Answer
from tallyformer.core.words import Word, quote
from tallyformer.model import Model
from tallyformer.temporal.program import Program
from tallyformer.temporal.semantics import Value, table
from tallyformer.transformer.weights import Array
from tallyformer.views.readings import Reading, read


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    model: Model
    symbols: list[str]
    values: dict[str, list[Value]]
    """By the logic: every definition, then any `next` lines, outputs or bare last line."""
    activations: dict[str, Array]
    """By the weights, for the definitions that the model stores."""
    program_accepts: bool | None
    model_accepts: bool | None
    """None for a tagger, which gives no verdict."""
    program_answers: list[Answer]
    model_answers: list[Answer]
    """After each prefix, the empty one first."""

    @cached_property
    def disagreements(self) -> list[tuple[int, str]]:
        """Each (position, definition) at which a stored Boolean is nearer the wrong value."""
        middles = {"bit": 0.5, "sign": 0.0}
        return sorted(
            (position, name)
            for name, place in self.model.directions.items()
            if place.encoding in middles
            for position, held in enumerate(self.activations[name].tolist())
            if (held > middles[place.encoding]) != self.values[name][position]
        )

    @property
    def conclusion(self) -> str:
        program, model = (
            f"outputs {answers[-1]}" if accepts is None else "accepts" if accepts else "rejects"
            for accepts, answers in (
                (self.program_accepts, self.program_answers),
                (self.model_accepts, self.model_answers),
            )
        )
        text = f"the program {program}; the model {model}"
        if self.disagreements:
            position, name = self.disagreements[0]
            text += f"; the model is first wrong on `{name}` at position {position}"
        return text

    def cells(self, name: str) -> tuple[list[str], list[str] | None]:
        """A row's values as text, and the activations beside them if there are any."""
        values = [_spelled(x) for x in self.values[name]]
        held = self.activations.get(name)
        if held is None:
            return values, None
        return values, ["0" if x == 0 else f"{x:.3g}" for x in held.tolist()]  # never -0

    def table(self, width: int = 100) -> str:
        """As text, folded to this many columns."""
        shown = [s if s.isprintable() else quote(s)[1:-1] for s in self.symbols]
        rows = [["position", *map(str, range(len(shown)))], ["symbol", *shown]]
        for name in self.values:
            values, held = self.cells(name)
            rows.append([name, *values])
            if held is not None:
                place = self.model.directions[name]
                rows.append([f"  {place.place}", *held])
        return "\n\n".join([*folded(rows, width), self.conclusion])

    def html(self) -> str:
        """One page that needs no other file and no network."""
        from tallyformer.views.page import trace_page

        return trace_page(self)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        from tallyformer.views.notebook import framed

        return framed(self.html())


def trace(source: Model | Program, word: Word) -> Trace | Reading:
    """Every definition at every position, by the logic and by the weights.

    A model that has no program shows its logits instead, and where its heads look.
    """
    model = source if isinstance(source, Model) else compile(source)
    if model.notes is None:
        return read(model, word)
    program = model.program
    rows = dict(program.definitions)
    if program.next is not None:
        rows |= {f"next {quote(symbol)}": rule for symbol, rule in program.next.items()}
        rows["next end"] = program.formula
    elif program.outputs is not None:
        rows |= {f"output {quote(label)}": rule for label, rule in program.outputs.items()}
    elif program.formula not in rows.values():
        rows["(last line)"] = program.formula
    values = table(program, program.alphabet.encode(word), rows.values())
    return Trace(
        model,
        model.alphabet.split(word),
        dict(zip(rows, values, strict=True)),
        model.activations(word),
        program.accepts(word) if program.outputs is None else None,
        model.accepts(word) if program.outputs is None else None,
        program.prefixes(word),
        model.prefixes(word),
    )


def _spelled(value: Value) -> str:
    try:
        if isinstance(value, bool):
            return "T" if value else "F"
        return str(value)
    except ValueError:  # Python refuses to print thousands of digits
        return "(too long)"


def folded(rows: list[list[str]], width: int) -> Iterator[str]:
    names, *columns = zip(*rows, strict=True)
    margin = max(map(cell_len, names))
    heads = [name + " " * (margin - cell_len(name)) for name in names]
    lines = heads
    for column in columns:
        size = max(map(cell_len, column)) + 2
        if lines is not heads and cell_len(lines[0]) + size > width:
            yield "\n".join(lines)
            lines = heads
        lines = [a + " " * (size - cell_len(b)) + b for a, b in zip(lines, column, strict=True)]
    if columns:
        yield "\n".join(lines)
