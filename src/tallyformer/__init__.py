"""Translate between counting logic and softmax transformers, in both directions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tallyformer.core.errors import TallyformerError, TallyformerWarning
from tallyformer.core.results import Result
from tallyformer.temporal.parikh import from_parikh
from tallyformer.temporal.program import Program
from tallyformer.temporal.syntax import (
    FALSE,
    HERE,
    TRUE,
    Formula,
    Term,
    ahead,
    average,
    count,
    count_ahead,
    initially,
    maximum,
    minimum,
    mod,
    prev,
    symbol,
    where,
)
from tallyformer.temporal.text.parser import parse, read_program

if TYPE_CHECKING:
    from tallyformer.analysis.express.driver import express
    from tallyformer.analysis.express.expression import Expression
    from tallyformer.analysis.learn.learner import Lesson, learn
    from tallyformer.analysis.prove.proving import ProofResult, prove
    from tallyformer.analysis.sampling.balanced import sample
    from tallyformer.analysis.sampling.dataset import Dataset
    from tallyformer.circuits.circuit import circuit
    from tallyformer.compiler.driver import compile
    from tallyformer.compiler.hard.construction import compile_hard
    from tallyformer.languages.language import read_language
    from tallyformer.model import Model, load
    from tallyformer.temporal.foc.parser import parse_foc
    from tallyformer.trained.audit.driver import audit
    from tallyformer.trained.audit.report import Audit
    from tallyformer.trained.audit.several import Audits
    from tallyformer.trained.decompile.driver import Decompilation, decompile
    from tallyformer.trained.explain.driver import explain
    from tallyformer.trained.explain.report import Explanation
    from tallyformer.trained.repair.driver import repair
    from tallyformer.trained.repair.report import Repair
    from tallyformer.trained.torch_import import from_torch
    from tallyformer.trained.training.driver import train
    from tallyformer.trained.training.report import Training
    from tallyformer.trained.verify.driver import verify
    from tallyformer.trained.verify.report import Verification
    from tallyformer.trained.verify.several import Verifications
    from tallyformer.translator.translation import translate
    from tallyformer.views.trace import Trace, trace

__version__ = "0.4.0"

__all__ = [
    "FALSE",
    "HERE",
    "TRUE",
    "Audit",
    "Audits",
    "Dataset",
    "Decompilation",
    "Explanation",
    "Expression",
    "Formula",
    "Lesson",
    "Model",
    "Program",
    "ProofResult",
    "Repair",
    "Result",
    "TallyformerError",
    "TallyformerWarning",
    "Term",
    "Trace",
    "Training",
    "Verification",
    "Verifications",
    "ahead",
    "audit",
    "average",
    "circuit",
    "compile",
    "compile_hard",
    "count",
    "count_ahead",
    "decompile",
    "explain",
    "express",
    "from_parikh",
    "from_torch",
    "initially",
    "learn",
    "load",
    "maximum",
    "minimum",
    "mod",
    "parse",
    "parse_foc",
    "prev",
    "prove",
    "read_language",
    "read_program",
    "repair",
    "sample",
    "symbol",
    "trace",
    "train",
    "translate",
    "verify",
    "where",
]

# Public names whose modules are imported on first use, so that `eval` starts at once.
_LAZY = {
    "Audit": "tallyformer.trained.audit.report",
    "Audits": "tallyformer.trained.audit.several",
    "Dataset": "tallyformer.analysis.sampling.dataset",
    "Decompilation": "tallyformer.trained.decompile.driver",
    "Expression": "tallyformer.analysis.express.expression",
    "Lesson": "tallyformer.analysis.learn.learner",
    "ProofResult": "tallyformer.analysis.prove.proving",
    "Repair": "tallyformer.trained.repair.report",
    "Verification": "tallyformer.trained.verify.report",
    "Verifications": "tallyformer.trained.verify.several",
    "Training": "tallyformer.trained.training.report",
    "trace": "tallyformer.views.trace",
    "Trace": "tallyformer.views.trace",
    "circuit": "tallyformer.circuits.circuit",
    "compile": "tallyformer.compiler.driver",
    "compile_hard": "tallyformer.compiler.hard.construction",
    "parse_foc": "tallyformer.temporal.foc.parser",
    "from_torch": "tallyformer.trained.torch_import",
    "audit": "tallyformer.trained.audit.driver",
    "decompile": "tallyformer.trained.decompile.driver",
    "explain": "tallyformer.trained.explain.driver",
    "Explanation": "tallyformer.trained.explain.report",
    "repair": "tallyformer.trained.repair.driver",
    "train": "tallyformer.trained.training.driver",
    "verify": "tallyformer.trained.verify.driver",
    "load": "tallyformer.model",
    "Model": "tallyformer.model",
    "express": "tallyformer.analysis.express.driver",
    "read_language": "tallyformer.languages.language",
    "learn": "tallyformer.analysis.learn.learner",
    "prove": "tallyformer.analysis.prove.proving",
    "sample": "tallyformer.analysis.sampling.balanced",
    "translate": "tallyformer.translator.translation",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'tallyformer' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
