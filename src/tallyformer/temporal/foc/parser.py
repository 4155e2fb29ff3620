"""Reading a sentence as a program."""

from __future__ import annotations

from tallyformer.core.budget import BudgetSpent, timed
from tallyformer.core.errors import TallyformerError
from tallyformer.temporal.foc.elimination import program_of
from tallyformer.temporal.foc.grammar import SentenceGrammar
from tallyformer.temporal.program import Program
from tallyformer.temporal.text.tokens import checked_source


def parse_foc(text: str, *, name: str = "<sentence>", timeout: float = 30) -> Program:
    """Return a program of modal depth at most 1 with the language of this sentence of FOC[+;MOD].

    Args:
        text: The sentence.
        name: What messages call it.
        timeout: Seconds in which its quantifiers must be eliminated.

    Returns:
        A `Program`.

    Raises:
        TallyformerError: The text is no sentence, or the time ran out.
    """
    sentence = SentenceGrammar(checked_source(text, name, "sentence")).sentence()
    try:
        return program_of(sentence, timed(timeout))
    except BudgetSpent:
        message = f"its quantifiers could not be eliminated within {timeout:g} s"
        raise BudgetSpent(f"{name}: {message}; in Python, `parse_foc` takes a timeout") from None
    except TallyformerError as refusal:
        raise TallyformerError(f"{name}: {refusal}") from None
