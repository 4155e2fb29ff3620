"""Reading many words side by side, a symbol at a time, so that each can depend on the last answer.

Values are held in two tables, with a row for each operation and a column for each word. Operations
of one kind that do not wait for each other are done at once, so a step takes few calls to NumPy
however large the alphabet is.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, assert_never, get_args

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.budget import check_deadline
from tallyformer.core.limits import MAX_STEPPED_VALUES, MAX_STEPPED_WORDS
from tallyformer.core.words import Ids, Truths
from tallyformer.temporal.nodes import RELATIONS, Node
from tallyformer.temporal.operations import Operation, Operations, Quantity, Test
from tallyformer.temporal.rules import Rules
from tallyformer.temporal.syntax import TRUE

_QUANTITIES = get_args(Quantity)


class _Group(NamedTuple):
    kind: Test | Quantity
    rows: slice
    operands: NDArray[np.int64]  # [operand, operation], as rows
    parameters: NDArray[Any]  # [parameter, operation, 1]


class Stepper:
    """Answers these formulas of the program, on words of up to ``longest`` symbols."""

    def __init__(self, program: Rules, formulas: Sequence[Node], longest: int) -> None:
        operations = Operations(program)
        self.width = len(program.alphabet.symbols)
        self.integers = np.min_scalar_type(-1 - _largest(operations.all, longest))
        self.groups: list[_Group] = []
        self.heights = {"truths": 0, "numbers": 0}
        rows: dict[int, int] = {}
        for numbers in _batches(operations.all):
            batch = [operations.all[number] for number in numbers]
            table = "numbers" if batch[0].kind in _QUANTITIES else "truths"
            first, self.heights[table] = self.heights[table], self.heights[table] + len(batch)
            rows.update((number, row) for row, number in enumerate(numbers, first))
            operands = np.array([[rows[x] for x in each.operands] for each in batch], np.int64)
            held_as = self.integers if batch[0].kind == "constant" else np.int32
            parameters = np.array([each.parameters for each in batch], held_as).T[:, :, None]
            span = slice(first, self.heights[table])
            self.groups.append(_Group(batch[0].kind, span, operands.T, parameters))
        self.answers = np.array([rows[operations.numbers[each]] for each in formulas])
        looking_back = (each for each in operations.all if each.kind in ("same", "tally"))
        self.reach = max((max(each.parameters) for each in looking_back), default=0)
        self.values = sum(_values(each, self.width) for each in operations.all)
        self.capacity = max(1, min(MAX_STEPPED_WORDS, MAX_STEPPED_VALUES // self.values))
        """How many words to read at once."""

    def start(self, count: int) -> Cohort:
        return Cohort(self, count)

    def along(self, words: Sequence[Ids]) -> Iterator[tuple[int, Cohort, Ids]]:
        """Yield each position, the cohort of the words that reach it, and their next symbols.

        A word that ends there has the symbol -1. The caller may drop words from the cohort, and
        must give at most `capacity` words.
        """
        padded = np.full((len(words), 1 + max(map(len, words))), -1, np.int32)
        for row, word in zip(padded, words, strict=True):
            row[: len(word)] = word
        reading = self.start(len(words))
        for position, symbols in enumerate(padded.T):
            yield position, reading, symbols[reading.walks]
            reading.keep(symbols[reading.walks] >= 0)
            if not len(reading.walks):
                return
            reading.advance(symbols[reading.walks])

    def answers_along(self, words: Sequence[Ids]) -> Iterator[NDArray[np.uint8]]:
        """Yield, for each word, a row for each prefix, with answers packed by `numpy.packbits`."""
        size = math.ceil(len(self.answers) / 8)
        for part in self._parts(words, size):
            packed = np.zeros((len(part), 1 + max(map(len, part)), size), np.uint8)
            for position, reading, _ in self.along(part):
                packed[reading.walks, position] = np.packbits(reading.answers.T, axis=1)
            yield from (rows[: len(word) + 1] for rows, word in zip(packed, part, strict=True))

    def _parts(self, words: Sequence[Ids], size: int = 4) -> Iterator[Sequence[Ids]]:
        """Yield as many words as can be read at once, keeping ``size`` bytes a position."""
        longest = max(map(len, words), default=0)
        count = max(1, min(self.capacity, MAX_STEPPED_VALUES // (size * (longest + 1))))
        return (words[start : start + count] for start in range(0, len(words), count))


class Predictor(Stepper):
    """Answers what may come next. A recogniser allows every symbol."""

    def __init__(self, program: Rules, longest: int) -> None:
        rules = program.next or dict.fromkeys(program.alphabet.symbols, TRUE)
        super().__init__(program, [*rules.values(), program.formula], longest)

    def verdicts(self, words: Sequence[Ids]) -> list[bool]:
        verdicts: list[bool] = []
        for part in self._parts(words):
            accepted = np.zeros(len(part), bool)
            for _, reading, symbols in self.along(part):
                fine = reading.answers[symbols, np.arange(len(symbols))]  # the end's rule is last
                accepted[reading.walks] = fine
                reading.keep(fine)
            verdicts += accepted.tolist()
        return verdicts


class Cohort:
    """Words that have all been read up to one position. Those that are dropped are read no more."""

    def __init__(self, stepper: Stepper, count: int) -> None:
        self._stepper, self._length = stepper, 0
        self.walks = np.arange(count)
        """The numbers of the words that are left."""
        self._columns = np.arange(count)  # of those words
        self._owners = np.arange(count)  # by column, its word
        self._truths = np.zeros((stepper.heights["truths"], count), bool)
        self._numbers = np.zeros((stepper.heights["numbers"], count), stepper.integers)
        self._recent = np.full((stepper.reach + 1, count), -1, np.int32)  # symbols, latest first
        self._delayed: dict[int, deque[Truths]] = defaultdict(deque)  # by group
        self._tallies: dict[int, NDArray[Any]] = {}  # by group: [word, symbol, operation]
        self.answers = self._step()
        """By formula and word, whether it holds."""

    @property
    def allowed(self) -> Truths:
        """Return what a `Predictor` allows, by symbol and word."""
        return self.answers[:-1]

    @property
    def may_end(self) -> Truths:
        may_end: Truths = self.answers[-1]
        return may_end

    @property
    def choices(self) -> NDArray[np.int64]:
        """Return how many symbols a `Predictor` lets each word go on with."""
        choices: NDArray[np.int64] = self.allowed.sum(axis=0)
        return choices

    def keep(self, kept: Truths) -> None:
        if kept.all():
            return
        self.walks, self._columns = self.walks[kept], self._columns[kept]
        self.answers = self.answers.compress(kept, axis=1)
        if len(self.walks) < 0.8 * len(self._owners):  # copying the tables is worth it
            self._truths, self._numbers, self._recent = (
                table.take(self._columns, axis=1)
                for table in (self._truths, self._numbers, self._recent)
            )
            for group, waiting in self._delayed.items():
                self._delayed[group] = deque(each.take(self._columns, axis=1) for each in waiting)
            self._owners, self._columns = self.walks, np.arange(len(self.walks))

    def advance(self, symbols: Ids) -> None:
        """Read one more symbol of each word that is left."""
        self._length += 1
        self._recent = np.roll(self._recent, 1, axis=0)
        self._recent[0, self._columns] = symbols
        self.answers = self._step()

    def _step(self) -> Truths:
        check_deadline()
        for number, group in enumerate(self._stepper.groups):
            table = self._numbers if group.kind in _QUANTITIES else self._truths
            if not self._length or group.kind not in ("truth", "constant"):
                table[group.rows] = self._values(number, group)
        answers: Truths = self._truths[self._stepper.answers].take(self._columns, axis=1)
        return answers

    def _values(self, number: int, group: _Group) -> Any:
        kind, rows, operands, parameters = group
        truths, numbers, recent, length = self._truths, self._numbers, self._recent, self._length
        match kind:
            case "truth" | "constant":
                return parameters[0]
            case "length":
                return length
            case "symbol":
                return recent[0] == parameters[0]
            case "same":
                first, second = recent[parameters[:, :, 0]]
                return (first == second) & (first >= 0)
            case "mod":
                return ((length - 1) % parameters[0] == parameters[1]) & (length > 0)
            case "prev":
                waiting = self._delayed[number]
                if length:
                    waiting.append(truths[operands[0]])
                return waiting.popleft() if length > parameters[0, 0, 0] else False
            case "since":
                stays, starts = truths[operands]
                return starts | (stays & truths[rows]) if length else False
            case "congruent":
                return numbers[operands[0]] % parameters[0] == parameters[1]
            case "not":
                return ~truths[operands[0]]
            case "and":
                return truths[operands].all(axis=0)
            case "or":
                return truths[operands].any(axis=0)
            case "iff":
                return np.equal(*truths[operands])
            case "==" | "!=" | "<" | "<=" | ">" | ">=":
                return RELATIONS[kind](*numbers[operands])
            case "count":
                return numbers[rows] + truths[operands[0]] if length else 0
            case "tally":
                return self._tally(number, truths[operands[0]], parameters[0, 0, 0])
            case "sum":
                return numbers[operands].sum(axis=0, dtype=numbers.dtype)
            case "times":
                return np.multiply(*numbers[operands])
            case "min":
                return numbers[operands].min(axis=0)
            case "max":
                return numbers[operands].max(axis=0)
            case "if":
                return np.where(truths[operands[0]], *numbers[operands[1:]])
            case _:
                assert_never(kind)

    def _tally(self, group: int, holds: Truths, distance: int) -> Any:
        """Add this position to the tallies of matches, and read them.

        A position with no symbol that far back goes to a spare last tally, which none reads.
        """
        if not self._length:
            shape = len(self._owners), self._stepper.width + 1, len(holds)
            self._tallies[group] = np.zeros(shape, self._stepper.integers)
            return 0
        tallies = self._tallies[group]
        tallies[self._owners, self._recent[distance]] += holds.T
        return tallies[self._owners, self._recent[0]].T


def _batches(operations: list[Operation]) -> list[list[int]]:
    """Group the numbers of operations that can be done at once, in an order that works."""
    levels: list[int] = []
    batches: dict[tuple[int, str, int, tuple[int, ...]], list[int]] = defaultdict(list)
    for number, (kind, operands, parameters) in enumerate(operations):
        levels.append(1 + max((levels[each] for each in operands), default=0))
        distance = parameters if kind in ("prev", "tally") else ()
        batches[levels[-1], kind, len(operands), distance].append(number)
    return [batches[key] for key in sorted(batches)]


def _largest(operations: list[Operation], longest: int) -> int:
    """Return a bound on the magnitude of every value."""
    bounds: list[int] = []
    for kind, operands, parameters in operations:
        below = [bounds[each] for each in operands]
        if kind == "constant":
            bounds.append(abs(parameters[0]))
        elif kind in ("length", "count", "tally"):
            bounds.append(longest)
        elif kind in ("sum", "times"):
            bounds.append(sum(below) if kind == "sum" else math.prod(below))
        else:
            bounds.append(max(below, default=1) if kind in _QUANTITIES else 1)
    return max(bounds)


def _values(operation: Operation, width: int) -> int:
    """Return how many values the operation reads or keeps for one word."""
    kept = {"tally": width, "prev": sum(operation.parameters)}.get(operation.kind, 0)
    return 1 + len(operation.operands) + kept
