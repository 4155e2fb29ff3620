"""One word through a program and its model, side by side."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tallyformer.core.answers import Answer, Next, answer_as_json
from tallyformer.core.words import quote
from tallyformer.model import Model
from tallyformer.temporal.program import Program
from tallyformer.temporal.semantics import Value
from tallyformer.transformer.weights import Array
from tallyformer.views.spelling import folded, shown, tenths, truths

VERDICT = "(verdict)"
"""Names a recogniser's answer where its last line is a definition."""


@dataclass(frozen=True, eq=False, repr=False)
class ValueTable:
    """Every definition at every position, by the logic and by the weights."""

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

    def model_truths(self, name: str) -> list[bool]:
        """Return, of a stored Boolean definition, the value that each activation is nearer to."""
        middle = {"bit": 0.5, "sign": 0.0}[self.model.directions[name].encoding]
        return list((self.activations[name] > middle).tolist())

    def model_counts(self, name: str) -> list[float]:
        """Return a stored count at each position: its activation times the places, with BOS."""
        return list((self.activations[name] * np.arange(2, len(self.symbols) + 2)).tolist())

    def wrong_positions(self, name: str) -> list[int]:
        """Return where a stored definition is wrong. A count is right if it rounds to its value."""
        due = self.values[name]
        if self.model.directions[name].encoding != "mean":
            return [k for k, said in enumerate(self.model_truths(name)) if said != due[k]]
        rounding = 2 * float(np.finfo(self.activations[name].dtype).eps)  # of storing its mean
        counts = np.array(due, float)
        gaps = abs(self.model_counts(name) - counts) - rounding * abs(counts)
        return list(np.flatnonzero(~(gaps < 0.5)).tolist())

    @property
    def warning(self) -> str | None:
        """Return a warning if the word is longer than the model was proved or built for."""
        overrun = self.model._overrun(len(self.symbols))
        return overrun and f"the word is {overrun}"

    @cached_property
    def model_lines(self) -> dict[str, list[bool]]:
        """Return each answering line by the logits, after each prefix, the empty one first."""
        return _by_line(self.model.program, self.model_answers)

    @cached_property
    def disagreements(self) -> list[tuple[int, str]]:
        """Return each (position, row) at which the model is wrong on a stored line or on an answer.

        Position −1 is the empty prefix.
        """
        places = self.model.directions
        found = [(position, name) for name in places for position in self.wrong_positions(name)]
        stored = {position for position, name in found if places[name].encoding != "mean"}
        for name, due in _by_line(self.model.program, self.program_answers).items():
            pairs = enumerate(zip(due, self.model_lines[name], strict=True), -1)
            wrong = (position for position, (value, said) in pairs if value != said)
            found += [(k, name) for k in wrong if name != VERDICT or k not in stored]
        return sorted(found, key=lambda each: each[0])

    @cached_property
    def forbidden(self) -> list[int]:
        """Return the positions of the symbols that the program's `next` lines did not allow."""
        pairs = enumerate(zip(self.symbols, self.program_answers, strict=False))
        return [k for k, (a, rule) in pairs if isinstance(rule, Next) and a not in rule.symbols]

    @property
    def program_outcome(self) -> str:
        return _outcome(self.program_accepts, self.program_answers)

    @property
    def model_outcome(self) -> str:
        return _outcome(self.model_accepts, self.model_answers)

    @property
    def conclusion(self) -> str:
        text = f"the program {self.program_outcome}; the model {self.model_outcome}"
        if self.warning:
            text += f"; {self.warning}"
        for position in self.forbidden[:1]:
            text += f"; {quote(self.symbols[position])} is forbidden at position {position}"
        for position, name in self.disagreements[:1]:
            place = f"at position {position}" if position >= 0 else "on the empty prefix"
            text += f"; the model is first wrong on `{name}` {place}"
        return text

    def table(self, width: int = 100) -> str:
        """Return the table as text, folded to this many columns."""
        positions = map(str, range(len(self.symbols)))
        rows = [["position", *positions], ["symbol", *map(shown, self.symbols)]]
        for name, values in self.values.items():
            rows.append([name, *map(_spelled, values)])
            if name in self.activations:
                place, held = self.model.directions[name], self.activations[name].tolist()
                rows.append([f"  {place.place}", *(f"{x:z.3g}" for x in held)])
                if place.encoding == "mean":
                    rows.append(["  as a count", *tenths(self.model_counts(name))])
            elif name in self.model_lines:
                rows.append(["  by the logits", *truths(self.model_lines[name][1:])])
        return "\n\n".join([*folded(rows, width), self.conclusion])

    __repr__ = table

    def as_json(self) -> dict[str, object]:
        """Return JSON data. A fraction is text, like "2/3". Answers start at the empty prefix."""
        return {
            "symbols": self.symbols,
            "program_accepts": self.program_accepts,
            "model_accepts": self.model_accepts,
            "values": {name: list(map(_plain, row)) for name, row in self.values.items()},
            "activations": {name: row.tolist() for name, row in self.activations.items()},
            "program_answers": list(map(answer_as_json, self.program_answers)),
            "model_answers": list(map(answer_as_json, self.model_answers)),
            "disagreements": [{"position": k, "name": name} for k, name in self.disagreements],
            "forbidden": self.forbidden,
            "warning": self.warning,
        }


def _by_line(program: Program, answers: list[Answer]) -> dict[str, list[bool]]:
    names = list(program.answering_lines) or [VERDICT]
    cells = []
    for answer in answers:
        if isinstance(answer, Next):
            allowed = set(answer.symbols)
            cells.append([*(a in allowed for a in program.alphabet.symbols), answer.end])
        else:
            cells.append([answer == each for each in program.outputs or [True]])
    return dict(zip(names, map(list, zip(*cells, strict=True)), strict=True))


def _outcome(accepts: bool | None, answers: list[Answer]) -> str:
    return f"outputs {answers[-1]}" if accepts is None else "accepts" if accepts else "rejects"


def _plain(value: Value) -> object:
    return value if isinstance(value, int) and abs(value) < 2**63 else _spelled(value)


def _spelled(value: Value) -> str:
    try:
        if isinstance(value, bool):
            return "T" if value else "F"
        return str(value)
    except ValueError:  # Python refuses to print thousands of digits
        return "(too long)"
