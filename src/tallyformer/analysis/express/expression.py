"""The result of `express`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from tallyformer.analysis.express import reasons
from tallyformer.analysis.express.checker import Obstacle, Operators
from tallyformer.analysis.express.depth_checker import LowerBound
from tallyformer.analysis.express.question import Question, operators_of
from tallyformer.core.budget import BudgetSpent
from tallyformer.core.errors import warn
from tallyformer.core.results import Result
from tallyformer.languages.language import Language
from tallyformer.temporal.program import Program
from tallyformer.temporal.text.parser import parse

Status = Literal["expressible", "inexpressible", "unknown"]


class LeastDepth(NamedTuple):
    """The highest lower bound that was proved for a language, if any was."""

    language: Language
    bound: LowerBound | None

    @property
    def depth(self) -> int:
        return 0 if self.bound is None else self.bound.depth


@dataclass(frozen=True, kw_only=True, repr=False)
class Expression(Result):
    """This is what `express` found. It is true only if a program exists.

    The fields hold the verdict, which is quick to find. A shallow program and the least depth can
    take the rest of the timeout, so each is sought once, when it is first used or shown.
    """

    status: Status
    reason: str
    note: str = ""
    """What would change if the verdict were read at an end token, if anything would."""
    caveat: str = ""
    """The alphabet that `.` or `[^…]` was read over, as a sentence, if the language has one."""
    obstacle: Obstacle | None = None
    _question: Question
    _sufficient: Operators | None = None
    """Operators with which some program exists, unless the answer is the program that was given."""
    _find_program: Callable[[], str] | None = field(default=None, compare=False)
    _find_least_depth: Callable[[], LeastDepth] | None = field(default=None, compare=False)

    @cached_property
    def text(self) -> str | None:
        """The program with its comments. Raises `BudgetSpent` if it cannot be had in time."""
        return None if self._find_program is None else self._find_program()

    @cached_property
    def program(self) -> Program | None:
        """The program that `text` spells."""
        return None if self.text is None else parse(self.text)

    @cached_property
    def depth(self) -> int | None:
        """The program's modal depth, or None if there is no program in time."""
        return None if self._program_in_time is None else self._program_in_time.modal_depth

    @cached_property
    def least_depth(self) -> int | None:
        """A depth that no program with the operators allowed can go below. It is proved."""
        return None if self._least is None else self._least.depth

    @cached_property
    def operators(self) -> Operators | None:
        """What a program found from an automaton uses beside counts."""
        if self._sufficient is None or self._program_in_time is None:
            return self._sufficient
        return operators_of(self._program_in_time, self._question.end_token)

    def listing(self) -> str | None:
        return None if self._program_in_time is None else self.text

    def report(self) -> str:
        lines = [self._reason_for_program(), self.caveat, self.note]
        if self._sufficient is not None and self.listing():
            lines.append(reasons.of_proof(self._question.asked))
        if self and self.least_depth is not None:
            lines += [reasons.of_depths(self.depth, self.least_depth), self._least_depth_reason()]
        return "\n".join(filter(None, lines))

    def as_json(self) -> dict[str, object]:
        return {
            "status": self.status,
            "reason": self._reason_for_program(),
            "note": self.note,
            "caveat": self.caveat,
            "operators": None if self.operators is None else self.operators._asdict(),
            "obstacle": None if self.obstacle is None else _obstacle_as_json(self.obstacle),
            "depth": self.depth,
            "least_depth": self.least_depth,
            "least_depth_reason": None if self._least is None else self._least_depth_reason(),
            "program": self.listing(),
        }

    def _reason_for_program(self) -> str:
        """Return the reason, with the operators of the program found in place of any that do."""
        if self._sufficient is None or self.operators is None:
            return self.reason
        return reasons.of_program(self._sufficient, self.operators, self._question)

    def _least_depth_reason(self) -> str:
        if self._least is None:
            return ""
        return reasons.of_lower_bound(self._least.bound, self._least.language, self._question)

    @cached_property
    def _least(self) -> LeastDepth | None:
        return None if self._find_least_depth is None else self._find_least_depth()

    @cached_property
    def _program_in_time(self) -> Program | None:
        try:
            return self.program
        except BudgetSpent as late:
            warn(str(late))
            return None


def _obstacle_as_json(obstacle: Obstacle) -> dict[str, object]:
    """Return its words and the operators that it rules out, where None stands for any."""
    operators = dict.fromkeys(Operators._fields)
    if obstacle.operators is not None:
        operators = obstacle.operators._asdict()
    return {"prefixes": obstacle.prefixes, "suffix": obstacle.suffix, **operators}
