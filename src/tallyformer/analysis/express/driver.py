"""A program for a language, proved equal to it, or the reason why there is none."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

from tallyformer.analysis.counters.state_space import State, StateSpace
from tallyformer.analysis.counters.system import CounterSystem, nodes_for_here
from tallyformer.analysis.express import reasons
from tallyformer.analysis.express.checker import Asked, Obstacle, Operators
from tallyformer.analysis.express.depth_checker import confirms_by_evaluation
from tallyformer.analysis.express.expression import Expression, LeastDepth, Status
from tallyformer.analysis.express.question import Question, operators_of
from tallyformer.analysis.express.task import Task
from tallyformer.analysis.express.witnesses import witnessed_bound
from tallyformer.analysis.prove.proving import joint_alphabet
from tallyformer.core.budget import Budget, BudgetSpent, Meter, timed
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_LISTED_NODES
from tallyformer.core.words import Alphabet
from tallyformer.languages.automaton import Automaton, enumerate_states
from tallyformer.languages.language import LanguageSource, Symbols, read_language
from tallyformer.temporal.gates import Previous, Residue
from tallyformer.temporal.normal import NormalForm
from tallyformer.temporal.program import Program
from tallyformer.temporal.text.parser import parse

_FEW_STATES = 1000  # of a program that is its own answer, listed only for its least depth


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

    Args:
        language: A program or an automaton, or the name of one, such as ``regex:(ab)*``.
        plain: Allow counts alone, without `mod` and `prev`.
        end_token: Read the answer at a token after the word, which does not see its last symbol.
        next: Ask for a language model, in place of a recogniser.
        states: Ask for a program that outputs the smallest automaton's state at every position.
        depth: Allow only programs of at most this modal depth.
        alphabet: Symbols that an expression or an automaton does not name.
        timeout: Seconds for the verdict, the program and its proof together.

    Returns:
        An `Expression`, whose `status` is ``expressible``, ``inexpressible`` or ``unknown``. Its
        `program` is proved equal to the language, and its `reason` says why there is none.

    Raises:
        TallyformerError: The language cannot be read or has `output` lines, or an option is wrong.
    """
    if next and states:
        raise TallyformerError(
            "give --next or --states, not both: a program has one kind of answer"
        )
    if depth is not None and not (isinstance(depth, Integral) and depth >= 0):
        raise TallyformerError(f"the depth must be a whole number from 0, not {depth}")
    asked: Asked = "next" if next else "state" if states else "verdict"
    question, meter = Question(asked, plain, end_token, depth, timeout), timed(timeout)
    try:
        with meter.enforced():
            language = read_language(language, alphabet=alphabet)
            if isinstance(language, Program):
                return _of_program(language, question, meter)
            result = _of_automaton(language.minimal(), question, meter)
            return replace(result, caveat=language.caveat)
    except BudgetSpent:
        return _no_program("unknown", f"no verdict within {timeout:g} s", question)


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


def _of_program(program: Program, question: Question, meter: Meter) -> Expression:
    """Return the program itself as the answer, unless it is of another kind or might need less."""
    if program.kind == "tagger":
        raise TallyformerError(
            "a program with `output` lines accepts every word: it is no language"
        )
    itself = Expression(
        status="expressible",
        reason="it is a program already",
        _question=question,
        _find_program=partial(str, program),
        _find_least_depth=partial(_least_depth_of, program, question, meter.seconds_left),
    )
    will_do = _answers_as_asked(program, question)
    is_usual = question.asked == "verdict" and not question.end_token
    if will_do and is_usual and (_is_plain(program) or not program.alphabet.closed):
        return itself

    question = replace(question, given=program, unnamed=joint_alphabet([program], ())[1])
    automaton = _listed(program, meter.share(question.timeout / 2), meter)
    if automaton is not None:
        result = _of_automaton(automaton, question, meter)
        is_settled = result.status == "inexpressible" and question.plain
        return result if result or is_settled or not will_do else itself
    if will_do:
        return itself
    if question.depth is not None:
        least = _witnessed(program, question)
        if least.depth > question.depth:
            return _too_shallow(least, question)
    return _no_program("unknown", reasons.TOO_MANY_STATES, replace(question, unnamed=None))


def _answers_as_asked(program: Program, question: Question) -> bool:
    """Return whether the program is of the kind, the depth and the operators that are allowed."""
    if program.logic.name != "C-RASP":
        return False
    if question.asked != ("verdict" if program.next is None else "next"):
        return False
    if question.depth is not None and program.modal_depth > question.depth:
        return False
    if question.plain and question.end_token:
        return operators_of(program, end_token=True) == Operators()
    return not question.plain or _is_plain(program)


def _is_plain(program: Program) -> bool:
    gates = NormalForm(program, keyed=True).gates.values()
    return not any(isinstance(gate, Residue | Previous) for gate in gates)


def _listed(program: Program, listing: Meter, meter: Meter) -> Automaton | None:
    """Return the program's automaton, once that is proved equal to it, or None if it is too big."""
    automaton = automaton_of(program, joint_alphabet([program], ())[0], listing)
    if automaton is not None:
        Task(automaton, Question()).require_proof(program, meter)
    return automaton


def _least_depth_of(program: Program, question: Question, seconds: float) -> LeastDepth:
    """Return a bound from the program's automaton if that is small, and else from its words."""
    meter = timed(question.timeout).share(seconds)
    listing = Meter(Budget(seconds=meter.budget.seconds / 2, steps=_FEW_STATES))
    with suppress(BudgetSpent), meter.enforced():
        if automaton := _listed(program, listing, meter):
            return Task(automaton, question).least_depth(meter.seconds_left)
        return _witnessed(program, question)
    return LeastDepth(program, None)


def _witnessed(program: Program, question: Question) -> LeastDepth:
    """Return the bound that two words give. Against `mod` and `prev`, no two words give any."""
    symbols = joint_alphabet([program], ())[0]
    if not program.alphabet.closed and program.next is None:
        program = Program(program.formula, alphabet=symbols)  # with one for the unnamed symbols
    bound = witnessed_bound(program, question) if question.plain and program.modal_depth else None
    if bound and not confirms_by_evaluation(bound, program, question.asked, question.end_token):
        raise AssertionError(f"the checker refuses {bound} for {program}")
    return LeastDepth(program, bound)


def _of_automaton(automaton: Automaton, question: Question, meter: Meter) -> Expression:
    """Return the verdict on a smallest automaton. A program is sought now only if that takes it."""
    task = Task(automaton, question)
    decision = task.decided(meter)
    machine, obstacle = decision.machine, decision.obstacle
    if obstacle and (question.plain or obstacle.idle):
        return _inexpressible(task, obstacle, meter)
    find_least_depth = partial(task.least_depth, meter.seconds_left)
    if question.depth is not None and find_least_depth().depth > question.depth:
        return _too_shallow(find_least_depth(), question)
    find_program = partial(task.program, machine, meter.seconds_left)
    if machine and question.depth is None:
        return _expressible(task, machine.operators, find_program, meter)

    reason = reasons.SHORTFALLS[decision.shortfall]
    if obstacle:
        ruled_out = reasons.of_obstacle(obstacle, automaton, question.asked, question.end_token)
        reason += f"\nwhat is ruled out: {ruled_out}"
    try:
        text = find_program()
    except BudgetSpent as late:
        reason = str(late) if machine else reason
    else:
        program = parse(text)
        if question.depth is None or program.modal_depth <= question.depth:
            operators = machine.operators if machine else operators_of(program, question.end_token)
            return _expressible(task, operators, partial(str, text), meter)
        reason = (
            f"no program of depth {question.depth} or less was found, nor a reason against one\n"
            f"there is one of depth {program.modal_depth}, "
            f"and none below {find_least_depth().depth}"
        )
    return _no_program(
        "unknown", reason, question, obstacle=obstacle, _find_least_depth=find_least_depth
    )


def _expressible(
    task: Task, sufficient: Operators, find_program: Callable[[], str], meter: Meter
) -> Expression:
    question, note = task.question, ""
    if sufficient == Operators() and not question.end_token:
        at_end = task.decided(meter, plain=True, end_token=True)
        note = reasons.AT_AN_END_TOKEN if at_end.obstacle else ""
    return Expression(
        status="expressible",
        reason=reasons.of_program(sufficient, sufficient, question),
        note=note,
        _question=question,
        _sufficient=sufficient,
        _find_program=find_program,
        _find_least_depth=partial(task.least_depth, meter.seconds_left),
    )


def _inexpressible(task: Task, obstacle: Obstacle, meter: Meter) -> Expression:
    """Return a refusal. One of a recogniser with counts alone says if a language model would do."""
    question = task.question
    reason = reasons.of_obstacle(obstacle, task.automaton, question.asked, question.end_token)
    is_given_one = question.given is not None and question.given.predicts
    if question.plain and question.asked == "verdict" and not is_given_one:
        with suppress(BudgetSpent):
            if task.decided(meter, asked="next").machine:
                reason += f"\n{reasons.A_LANGUAGE_MODEL_WOULD_DO}"
    return _no_program("inexpressible", reason, question, obstacle=obstacle)


def _too_shallow(least: LeastDepth, question: Question) -> Expression:
    assert least.bound is not None, "the bound is above a depth of 0 or more"
    reason = reasons.of_too_shallow(least.bound, least.language, question)
    return _no_program(
        "inexpressible", reason, question, _find_least_depth=partial(LeastDepth, *least)
    )


def _no_program(status: Status, reason: str, question: Question, **more: Any) -> Expression:
    """Return a refusal or an unknown, with the remarks that its reason needs."""
    reason = reasons.with_remarks(reason, question)
    return Expression(status=status, reason=reason, _question=question, **more)
