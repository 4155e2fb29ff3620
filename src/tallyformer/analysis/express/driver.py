"""A program for a language, proved equal to it, or the reason why there is none."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Literal

from tallyformer.analysis.counters.state_space import State, StateSpace
from tallyformer.analysis.counters.system import CounterSystem, nodes_for_here
from tallyformer.analysis.express import reasons
from tallyformer.analysis.express.checker import Asked, Obstacle, Operators
from tallyformer.analysis.express.task import Least, Task
from tallyformer.analysis.prove.proving import joint_alphabet
from tallyformer.core.budget import Budget, BudgetSpent, Meter, timed
from tallyformer.core.errors import TallyformerError, warn
from tallyformer.core.limits import MAX_LISTED_NODES
from tallyformer.core.results import Result
from tallyformer.core.words import Alphabet
from tallyformer.languages.automaton import Automaton, enumerate_states
from tallyformer.languages.language import Language, LanguageSource, Symbols, read_language
from tallyformer.temporal.gates import Previous, Residue
from tallyformer.temporal.nodes import Mod, Node, Prev
from tallyformer.temporal.normal import NormalForm
from tallyformer.temporal.program import Program
from tallyformer.temporal.text.parser import parse

_AT_AN_END_TOKEN = "read at an end token, as papers do, it would be inexpressible with counts alone"
_ANY_OPERATORS = {"modulus": None, "distance": None}
_TOO_MANY_STATES = "the program has too many states to list, and only automata are decided"
_GIVES_THE_STATE = "to give the automaton's state"
_FEW_STATES = 1000  # of a program that is its own answer, listed only for its least depth


@dataclass(frozen=True, kw_only=True)
class Expression(Result):
    """True only if a program exists. That program is built, and proved, when it is first used."""

    status: Literal["expressible", "inexpressible", "unknown"]
    reason: str
    note: str = ""
    """What would change if the verdict were read at an end token, if anything would."""
    caveat: str = ""
    """The alphabet that `.` or `[^…]` was read over, as a sentence, if the language has one."""
    obstacle: Obstacle | None = field(default=None, repr=False)
    claim: str = field(default="", repr=False)
    """What is proved of the program, once it is built."""
    _enough: Operators | None = field(default=None, repr=False)
    _write: Callable[[], str] | None = field(default=None, repr=False, compare=False)
    _bound: Callable[[], Least] | None = field(default=None, repr=False, compare=False)

    @cached_property
    def text(self) -> str | None:
        """The program with its comments. Raises `BudgetSpent` if it cannot be had in time."""
        return None if self._write is None else self._write()

    @cached_property
    def program(self) -> Program | None:
        return None if self.text is None else parse(self.text)

    @property
    def depth(self) -> int | None:
        """The program's modal depth, or None if there is no program in time."""
        return self.program.modal_depth if self.listing() and self.program else None

    @property
    def least_depth(self) -> int | None:
        """A depth that no program with the operators allowed can go below. It is proved."""
        return self._least and self._least.depth

    @property
    def operators(self) -> Operators | None:
        """What a program found from an automaton may use beside counts."""
        if self._enough is None or not (self.listing() and self.program):
            return self._enough
        return _operators_of(self.program)

    def listing(self) -> str | None:
        return self._text_in_time

    def report(self) -> str:
        lines = [self._reason_for_program, self.caveat, self.note]
        if self.claim and self.listing():
            lines.append(f"the program is proved {self.claim}, at every length")
        if self and (least := self._least):
            if self.depth == least.depth:
                lines.append(f"depth {self.depth}, which is the least possible")
            else:
                found = f"depth {self.depth}; " * (self.depth is not None)
                lines.append(f"{found}the least possible is {least.depth} or more")
            lines.append(least.reason)
        return "\n".join(filter(None, lines))

    def as_json(self) -> dict[str, object]:
        operators, obstacle = self.operators, self.obstacle
        return {
            "status": self.status,
            "reason": self._reason_for_program,
            "note": self.note,
            "caveat": self.caveat,
            "operators": operators and operators._asdict(),
            "obstacle": obstacle
            and {
                "prefixes": obstacle.prefixes,
                "suffix": obstacle.suffix,
                **(obstacle.operators._asdict() if obstacle.operators else _ANY_OPERATORS),
            },
            "depth": self.depth,
            "least_depth": self.least_depth,
            "least_depth_reason": self._least and self._least.reason,
            "program": self.listing(),
        }

    @property
    def _reason_for_program(self) -> str:
        """The reason, which comes first, names operators that suffice. The program's may differ."""
        if self._enough is None or (used := self.operators) is None or used == self._enough:
            return self.reason
        enough, used_ones = reasons.of_operators(self._enough), reasons.of_operators(used)
        if self._enough == Operators():
            used_ones += "; --plain gives a program with counts alone"
        return self.reason.replace(enough, used_ones)

    @cached_property
    def _least(self) -> Least | None:
        return self._bound and self._bound()

    @cached_property
    def _text_in_time(self) -> str | None:
        try:
            return self.text
        except BudgetSpent as late:
            warn(str(late))
            return None


def express(
    language: LanguageSource,
    *,
    plain: bool = False,
    end_token: bool = False,
    next: bool = False,
    states: bool = False,
    depth: int | None = None,
    alphabet: Symbols = (),
    timeout: float = 30,
) -> Expression:
    """Decide whether some program has this language, and find a shallow one.

    With ``next``, ask for a language model, and with ``states``, for a program that outputs the
    state of the smallest automaton at every position. ``plain`` leaves out `mod` and `prev`, and
    ``depth`` allows only programs of at most that modal depth. With ``end_token`` it must be
    possible to read the answer at a token after the word. The status, the program and its proof
    get ``timeout`` seconds in all.
    """
    if next and states:
        raise TallyformerError(
            "give --next or --states, not both: a program has one kind of answer"
        )
    if depth is not None and not (isinstance(depth, Integral) and depth >= 0):
        raise TallyformerError(f"the depth must be a whole number from 0, not {depth}")
    asked: Asked = "next" if next else "state" if states else "verdict"
    question, meter = _Question(asked, plain, end_token, depth, timeout), timed(timeout)
    try:
        return meter.run(lambda: question.of(read_language(language, alphabet=alphabet), meter))
    except BudgetSpent:
        return Expression(status="unknown", reason=f"no verdict within {timeout:g} s")


def program_for(automaton: Automaton) -> Program:
    """Return a program to compile, with counts alone if they suffice, or refuse with the reason."""
    result = express(automaton, plain=True) or express(automaton)
    if result.program is None:
        cause = f"{result.status}\n{result.reason}"
        raise TallyformerError(f"{automaton.name}: no program to compile: {cause}")
    return result.program


def automaton_of(program: Program, symbols: tuple[str, ...], meter: Meter) -> Automaton | None:
    """Return the program's smallest automaton, or None if its states are too many to list."""
    if not symbols or nodes_for_here(program) > MAX_LISTED_NODES:
        return None
    system = CounterSystem(symbols)
    space = StateSpace(system, system.accepted_by(program))

    def successors(state: State | None) -> Iterator[State]:  # None is the empty word's
        meter.spend(1)
        moves = dict(space.moves(state or space.start))
        return (moves.get(symbol, space.dead) for symbol in range(len(symbols)))

    try:
        states, moves = enumerate_states(None, successors)
    except TallyformerError:
        return None
    accepting = [state.accepting if state else program.accepts([]) for state in states]
    return Automaton(Alphabet(symbols), moves, accepting, "the program").minimal()


@dataclass(frozen=True)
class _Question:
    asked: Asked
    plain: bool
    end_token: bool
    depth: int | None
    timeout: float

    def of(self, language: Language, meter: Meter) -> Expression:
        if language.kind == "tagger":
            raise TallyformerError(
                "a program with `output` lines accepts every word: it is no language"
            )
        if isinstance(language, Program):
            return self._of_program(language, meter)
        result = self._of_task(Task(language.minimal(), self.asked, self.plain), meter)
        return replace(result, caveat=language.caveat)

    def _of_program(self, program: Program, meter: Meter) -> Expression:
        """A program answers for itself, unless it is of another kind or might do with less."""
        if program.logic.name != "C-RASP":
            result = self._of_listed(program, meter)  # such a program is no answer
            reason = f"it is written in {program.logic}; {_TOO_MANY_STATES}"
            return Expression(status="unknown", reason=reason) if result is None else result
        gates = NormalForm(program, keyed=True).gates.values()
        is_plain = not any(isinstance(gate, Residue | Previous) for gate in gates)
        will_do = (
            self.asked == ("verdict" if program.next is None else "next")
            and (not self.plain or (is_plain and not self.end_token))
            and (self.depth is None or program.modal_depth <= self.depth)
        )
        itself = Expression(
            status="expressible",
            reason="it is a program already",
            _write=partial(str, program),
            _bound=partial(self._least_of, program),
        )
        is_simple = self.asked == "verdict" and not self.end_token
        if will_do and is_simple and (is_plain or not program.alphabet.closed):
            return itself
        result = self._of_listed(program, meter)
        if result is not None and (result or self.plain or not will_do):
            return result
        return itself if will_do else Expression(status="unknown", reason=_TOO_MANY_STATES)

    def _listed(self, program: Program, listing: Meter, meter: Meter) -> Task | None:
        """Return the task for the program's automaton, or None if that has too many states."""
        if (found := automaton_of(program, joint_alphabet([program], ())[0], listing)) is None:
            return None
        Task(found, "verdict").require_proof(program, meter)  # the listing is not trusted
        return Task(found, self.asked, self.plain)

    def _least_of(self, program: Program) -> Least:
        meter = timed(self.timeout)
        listing = Meter(Budget(seconds=self.timeout / 2, steps=_FEW_STATES))
        with suppress(BudgetSpent):
            if task := meter.run(lambda: self._listed(program, listing, meter)):
                return task.least(meter.seconds_left)
        return Least(0, "a higher bound takes an automaton, and the program has too many states")

    def _of_listed(self, program: Program, meter: Meter) -> Expression | None:
        if (task := self._listed(program, meter.share(self.timeout / 2), meter)) is None:
            return None
        result, other = self._of_task(task, meter), joint_alphabet([program], ())[1]
        if other is None:
            return result
        return replace(result, reason=f"{result.reason}\n{other} stands for any unnamed symbol")

    def _of_task(self, task: Task, meter: Meter) -> Expression:
        decision = task.decided(meter, end_token=self.end_token)
        machine, obstacle = decision.machine, decision.obstacle
        why = obstacle and reasons.of_obstacle(obstacle, task.automaton, self.asked, self.end_token)
        if why and obstacle and (self.plain or obstacle.idle):
            return Expression(status="inexpressible", reason=why, obstacle=obstacle)
        bound = partial(task.least, meter.seconds_left)
        if self.depth is not None and (least := bound()).depth > self.depth:
            allowed = "with counts alone" if self.plain else "with any modulus and any look-back"
            reason = f"every program {allowed} has depth {least.depth} or more\n{least.reason}"
            return Expression(status="inexpressible", reason=reason, _bound=bound)
        sooner = task.decided(meter).machine if machine and self.end_token else machine
        write = partial(task.program, sooner, self.depth, meter.seconds_left, self.timeout)
        if machine and self.depth is None:
            return self._expressible(task, machine.operators, write, meter)
        reason = f"{decision.shortfall}\nwhat is ruled out: {why}" if why else decision.shortfall
        try:  # only a program can settle the question now
            program = parse(text := write())
        except BudgetSpent as late:
            reason = str(late) if machine else reason
        else:
            if self.depth is None or program.modal_depth <= self.depth:
                enough = machine.operators if machine else _operators_of(program)
                return self._expressible(task, enough, partial(str, text), meter)
            reason = (
                f"no program of depth {self.depth} or less was found, nor a reason against one\n"
                f"there is one of depth {program.modal_depth}, and none below {bound().depth}"
            )
        return Expression(status="unknown", reason=reason, obstacle=obstacle, _bound=bound)

    def _expressible(
        self, task: Task, enough: Operators, write: Callable[[], str], meter: Meter
    ) -> Expression:
        note = ""
        if enough == Operators() and not self.end_token:
            at_end = replace(task, plain=True).decided(meter, end_token=True)
            note = _AT_AN_END_TOKEN if at_end.obstacle else ""
        return Expression(
            status="expressible",
            reason=f"with {reasons.of_operators(enough)}",
            note=note,
            claim=_GIVES_THE_STATE if self.asked == "state" else "equal to the language",
            _enough=enough,
            _write=write,
            _bound=partial(task.least, meter.seconds_left),
        )


def _operators_of(program: Program) -> Operators:
    reach: dict[Node, int] = {}
    for node in program.nodes:
        own = node.op.distance if isinstance(node.op, Prev) else 0
        reach[node] = own + max(map(reach.__getitem__, node.operands), default=0)
    moduli = (node.op.modulus for node in reach if isinstance(node.op, Mod))
    return Operators(math.lcm(*moduli), max(reach.values()))
