"""Labelled words, and their files."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np

from tallyformer.analysis.counters.futures import LazyAutomaton, Undecided
from tallyformer.core import outputs
from tallyformer.core.answers import Next, allowed_next
from tallyformer.core.errors import TallyformerError, warn
from tallyformer.core.files import StrPath
from tallyformer.core.words import Ids, Truths
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.function import Function
from tallyformer.languages.language import Language
from tallyformer.languages.table import NEXT_FILE, OUTPUTS_FILE
from tallyformer.temporal.program import Program
from tallyformer.temporal.side_by_side import Predictor, Stepper

Origin = Literal["member", "near miss", "random"]
_Answer = TypeVar("_Answer")

_DEFINITIONS = "definitions.jsonl"
_RECEIPT = "tallyformer-sample.json"
_SHOWN_WORDS, _SHOWN_SYMBOLS = 5, 60  # when it is printed: a glance, with a line for each word
_KEPT_ANSWERS = 4096  # few answers differ, and a large one is slow to build
_FILES = "main.tok", "labels.txt", _DEFINITIONS, NEXT_FILE, OUTPUTS_FILE


@dataclass(frozen=True, repr=False)
class Dataset:
    """The words that `sample` drew. A loop over it gives pairs of a word and its label."""

    program: Language | Function = field(compare=False)
    """The program, the automaton or the function that the words were drawn from."""
    words: tuple[tuple[str, ...], ...]
    kinds: tuple[Origin, ...]
    """A near miss is a non-member at most three edits from a member; random ones are the rest."""

    @property
    def labels(self) -> tuple[bool, ...]:
        return tuple(kind == "member" for kind in self.kinds)

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[tuple[tuple[str, ...], bool]]:
        return zip(self.words, self.labels, strict=True)

    def __repr__(self) -> str:
        """Return what it holds in a line, and then its first words."""
        lengths = [len(word) for word in self.words]
        lines = [
            f"Dataset of {len(self):,} words of length {min(lengths, default=0)} to "
            f"{max(lengths, default=0)}, {sum(self.labels):,} of them members"
        ]
        for word, kind in zip(self.words[:_SHOWN_WORDS], self.kinds, strict=False):
            text = self.program.alphabet.join(word[:_SHOWN_SYMBOLS]) or "ε"
            lines.append(f"{kind:9}  {text}…" if word[_SHOWN_SYMBOLS:] else f"{kind:9}  {text}")
        if len(self) > _SHOWN_WORDS:
            lines.append("…")
        return "\n".join(lines)

    def next_symbols(self) -> Iterator[list[Next]]:
        """Give, for each member, what may come after each of its prefixes, the empty one first."""
        language = self.program
        if language.kind == "tagger":
            raise TallyformerError("a program with `output` lines has no next symbols")
        if isinstance(language, Function):
            raise Undecided("a function gives only verdicts")
        members = [language.alphabet.encode(word) for word, label in self if label]
        if isinstance(language, Automaton):
            by_state = allowed_next(language.alphabet.symbols, language.following)
            return ([by_state[q] for q in language.path(word.tolist())] for word in members)
        if not language.predicts:
            return _searched(LazyAutomaton(language), members)
        return _along(
            Predictor(language, max(map(len, members), default=0)),
            members,
            lambda truths: allowed_next(language.alphabet.symbols, truths[None])[0],
        )

    def outputs(self) -> Iterator[list[str]]:
        """Give, for each word, the label after each of its prefixes, the empty one first."""
        if not (isinstance(self.program, Program) and self.program.outputs is not None):
            raise TallyformerError("only a program with `output` lines has outputs")
        labels, formulas = zip(*self.program.outputs.items(), strict=True)
        words = [*map(self.program.alphabet.encode, self.words)]
        stepper = Stepper(self.program, formulas, max(map(len, words)))
        return _along(stepper, words, lambda truths: str(labels[truths.argmax()]))

    def save(
        self,
        folder: StrPath,
        *,
        definitions: bool = False,
        force: bool = False,
        progress: Callable[[int], object] = lambda _: None,
    ) -> None:
        """Write ``main.tok`` and ``labels.txt``, as FLaRe does, and what else there is to write.

        That is ``next-symbols.jsonl`` or ``outputs.jsonl``, and if asked ``definitions.jsonl``,
        with every named definition at every position; ``progress`` is told how many lines of that
        are written. The files of an earlier save go, and others in the folder stay. A file of one
        of these names that we did not write, or that has been changed, goes only with ``force``.
        """
        require_destination(folder, force=force)
        files: dict[str, Iterable[str]] = {
            "main.tok": (" ".join(word) for word in self.words),
            "labels.txt": (str(int(label)) for label in self.labels),
        }
        spelled = lru_cache(_KEPT_ANSWERS)(lambda answer: _compact(answer.as_json()))
        try:
            if self.program.kind == "tagger":
                files[OUTPUTS_FILE] = map(_compact, self.outputs())
            elif not isinstance(self.program, Function):
                files[NEXT_FILE] = (
                    f"[{','.join(map(spelled, row))}]" for row in self.next_symbols()
                )
        except Undecided as error:
            warn(f"{error}; so there is no {NEXT_FILE}")
        if definitions:
            files[_DEFINITIONS] = self._records(progress)
        texts = {name: (f"{line}\n" for line in lines) for name, lines in files.items()}
        outputs.write_files_in(folder, _LAYOUT, texts, force=force)

    def _records(self, progress: Callable[[int], object]) -> Iterator[str]:
        if isinstance(self.program, Function):
            raise TallyformerError("a function has no definitions to write")
        for done, (word, kind) in enumerate(zip(self.words, self.kinds, strict=True), 1):
            values = self.program.evaluate(word)
            record = {"word": word, "label": int(kind == "member"), "kind": kind, "values": values}
            yield _compact(record)
            progress(done)


def _searched(automaton: LazyAutomaton, words: Sequence[Ids]) -> Iterator[list[Next]]:
    """Give what may follow each prefix of each word. If any is undecided, that shows at once."""

    @cache
    def answer(state: int) -> Next:
        return allowed_next(automaton.alphabet.symbols, np.array([automaton.following(state)]))[0]

    step = cache(automaton.step)
    paths = (accumulate(word.tolist(), step, initial=automaton.start) for word in words)
    return iter([list(map(answer, path)) for path in paths])


def _along(
    stepper: Stepper, words: Sequence[Ids], meaning: Callable[[Truths], _Answer]
) -> Iterator[list[_Answer]]:
    """Give, for each word, what the stepper's formulas mean after each prefix."""

    @lru_cache(_KEPT_ANSWERS)
    def answer(packed: bytes) -> _Answer:
        bits = np.unpackbits(np.frombuffer(packed, np.uint8), count=len(stepper.answers))
        return meaning(bits.view(bool))

    for rows in stepper.answers_along(words):
        yield [answer(row) for row in rows.view(f"V{rows.shape[1]}").ravel().tolist()]


def _compact(value: object) -> str:
    return json.dumps(value, default=float, separators=(",", ":"))


def require_destination(
    folder: StrPath, *, force: bool = False, inputs: Iterable[object] = ()
) -> None:
    """Refuse now if `Dataset.save` would refuse this folder. ``inputs`` are what will be read."""
    outputs.require_files_in(folder, _LAYOUT, force=force, inputs=inputs)


def _earlier_receipt(folder: Path) -> outputs.Receipt | None:
    """Return a receipt for a data set whose own has no digests, if nothing in it has changed.

    Such a receipt was written after the words, so none of them may be newer. A copy can have any
    times, so the files must also still agree with one another.
    """

    def lines(name: str) -> list[str]:
        return (folder / name).read_text("utf-8").removesuffix("\n").split("\n")

    with suppress(OSError, ValueError, LookupError, TypeError):
        receipt = json.loads((folder / _RECEIPT).read_bytes())
        [by_prefix] = receipt["files"]
        names = [_RECEIPT, "main.tok", "labels.txt", by_prefix]
        times = [(folder / name).stat().st_mtime_ns for name in names]
        labels = [{"0": 0, "1": 1}[label] for label in lines("labels.txt")]
        rows = list(zip(map(str.split, lines("main.tok")), labels, strict=True))
        prefixes = [len(word) + 1 for word, label in rows if label or by_prefix == OUTPUTS_FILE]
        agree = prefixes == [len(json.loads(line)) for line in lines(by_prefix)]
        if (folder / _DEFINITIONS).exists():
            records = map(json.loads, lines(_DEFINITIONS))
            agree &= rows == [(record["word"], record["label"]) for record in records]
            names.append(_DEFINITIONS)
        if receipt["version"] == 1 and agree and max(times) == times[0]:
            return outputs.Receipt(_LAYOUT.kind, {n: outputs.digest(folder / n) for n in names})
    return None


_LAYOUT = outputs.Layout("a data set", _RECEIPT, _FILES, _earlier_receipt)
