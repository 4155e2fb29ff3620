"""First-order logic with counting over words: FO[+,×], FOC and FOM.

    document = parse("majority = (#z. Q_0(z)) < (#z. Q_1(z))")
    document.accepts("011")

The node classes are in `tallyformer.firstorder.syntax`.
"""

from tallyformer.core.budget import Budget as Budget
from tallyformer.core.budget import BudgetSpent as BudgetSpent

from .bounds import Bounds as Bounds
from .builder import FALSE as FALSE
from .builder import LENGTH as LENGTH
from .builder import TRUE as TRUE
from .builder import all_of as all_of
from .builder import any_of as any_of
from .builder import at_least as at_least
from .builder import builtin_bit as builtin_bit
from .builder import choose as choose
from .builder import count as count
from .builder import equal as equal
from .builder import exactly as exactly
from .builder import exists as exists
from .builder import forall as forall
from .builder import function as function
from .builder import iff as iff
from .builder import implies as implies
from .builder import least as least
from .builder import let as let
from .builder import most as most
from .builder import product_of as product_of
from .builder import relation as relation
from .builder import sum_of as sum_of
from .builder import symbol as symbol
from .document import Document as Document
from .evaluation.checker import Checker as Checker
from .evaluation.checker import Shortcut as Shortcut
from .evaluation.checker import Structure as Structure
from .evaluation.naive import evaluate_naively as evaluate_naively
from .evaluation.tables import Progress as Progress
from .logic import Logic as Logic
from .logic import free_variables as free_variables
from .logic import logic_of as logic_of
from .syntax import Definition as Definition
from .syntax import Formula as Formula
from .syntax import Function as Function
from .syntax import Relation as Relation
from .syntax import Term as Term
from .syntax import TermLike as TermLike
from .syntax import Var as Var
from .text.parser import load as load
from .text.parser import parse as parse
from .text.printer import to_latex as to_latex
from .text.printer import to_text as to_text
from .transforms.circuits import Circuit as Circuit
from .transforms.circuits import Gate as Gate
from .transforms.circuits import circuit as circuit
from .transforms.lowering import document_bounds as document_bounds
from .transforms.lowering import lower as lower
from .transforms.lowering import save_lowered as save_lowered
from .transforms.lowering import stream_lowered as stream_lowered
from .transforms.translations import addition_to_counting as addition_to_counting
from .transforms.translations import adds_by_counting as adds_by_counting
from .transforms.translations import counting_to_majority as counting_to_majority
from .transforms.translations import majority_to_counting as majority_to_counting
