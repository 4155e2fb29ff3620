"""First-order logic with counting over words: FO[+,×], FOC and FOM.

    document = parse("majority = (#z. Q_0(z)) < (#z. Q_1(z))")
    document.accepts("011")

The node classes are in `tallyformer.firstorder.syntax`.
"""

from tallyformer.core.budget import Budget, BudgetSpent
from tallyformer.firstorder.bounds import Bounds
from tallyformer.firstorder.builder import (
    FALSE,
    LENGTH,
    TRUE,
    all_of,
    any_of,
    at_least,
    builtin_bit,
    choose,
    count,
    equal,
    exactly,
    exists,
    forall,
    function,
    iff,
    implies,
    least,
    let,
    most,
    product_of,
    relation,
    sum_of,
    symbol,
)
from tallyformer.firstorder.document import Document
from tallyformer.firstorder.evaluation.checker import Checker, Shortcut, Structure
from tallyformer.firstorder.evaluation.naive import evaluate_naively
from tallyformer.firstorder.evaluation.tables import Progress
from tallyformer.firstorder.logic import Logic, free_variables, logic_of
from tallyformer.firstorder.syntax import (
    Definition,
    Formula,
    Function,
    Relation,
    Term,
    TermLike,
    Var,
)
from tallyformer.firstorder.text.parser import load, parse
from tallyformer.firstorder.text.printer import to_latex, to_text
from tallyformer.firstorder.transforms.circuits import Circuit, Gate, circuit
from tallyformer.firstorder.transforms.lowering import (
    document_bounds,
    lower,
    save_lowered,
    stream_lowered,
)
from tallyformer.firstorder.transforms.translations import (
    addition_to_counting,
    adds_by_counting,
    counting_to_majority,
    majority_to_counting,
)

__all__ = [
    "FALSE",
    "LENGTH",
    "TRUE",
    "Bounds",
    "Budget",
    "BudgetSpent",
    "Checker",
    "Circuit",
    "Definition",
    "Document",
    "Formula",
    "Function",
    "Gate",
    "Logic",
    "Progress",
    "Relation",
    "Shortcut",
    "Structure",
    "Term",
    "TermLike",
    "Var",
    "addition_to_counting",
    "adds_by_counting",
    "all_of",
    "any_of",
    "at_least",
    "builtin_bit",
    "choose",
    "circuit",
    "count",
    "counting_to_majority",
    "document_bounds",
    "equal",
    "evaluate_naively",
    "exactly",
    "exists",
    "forall",
    "free_variables",
    "function",
    "iff",
    "implies",
    "least",
    "let",
    "load",
    "logic_of",
    "lower",
    "majority_to_counting",
    "most",
    "parse",
    "product_of",
    "relation",
    "save_lowered",
    "stream_lowered",
    "sum_of",
    "symbol",
    "to_latex",
    "to_text",
]
