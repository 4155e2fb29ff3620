"""Translate between counting logic and softmax transformers, in both directions.

Each public name is imported on first use, so that a command such as `eval` starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tallyformer import examples as examples

__version__ = "0.4.0"

if TYPE_CHECKING:
    from tallyformer.analysis.express.driver import express as express
    from tallyformer.analysis.express.expression import Expression as Expression
    from tallyformer.analysis.learn.learner import Lesson as Lesson
    from tallyformer.analysis.learn.learner import learn as learn
    from tallyformer.analysis.prove.proving import ProofResult as ProofResult
    from tallyformer.analysis.prove.proving import prove as prove
    from tallyformer.analysis.sampling.balanced import sample as sample
    from tallyformer.analysis.sampling.dataset import Dataset as Dataset
    from tallyformer.circuits.circuit import circuit as circuit
    from tallyformer.compiler.driver import compile as compile
    from tallyformer.compiler.hard.construction import compile_hard as compile_hard
    from tallyformer.core.errors import TallyformerError as TallyformerError
    from tallyformer.core.errors import TallyformerWarning as TallyformerWarning
    from tallyformer.core.results import Result as Result
    from tallyformer.languages.language import read_language as read_language
    from tallyformer.model import Model as Model
    from tallyformer.model import load as load
    from tallyformer.temporal.foc.parser import parse_foc as parse_foc
    from tallyformer.temporal.parikh import from_parikh as from_parikh
    from tallyformer.temporal.program import Program as Program
    from tallyformer.temporal.syntax import FALSE as FALSE
    from tallyformer.temporal.syntax import HERE as HERE
    from tallyformer.temporal.syntax import TRUE as TRUE
    from tallyformer.temporal.syntax import Formula as Formula
    from tallyformer.temporal.syntax import Term as Term
    from tallyformer.temporal.syntax import ahead as ahead
    from tallyformer.temporal.syntax import average as average
    from tallyformer.temporal.syntax import count as count
    from tallyformer.temporal.syntax import count_ahead as count_ahead
    from tallyformer.temporal.syntax import initially as initially
    from tallyformer.temporal.syntax import maximum as maximum
    from tallyformer.temporal.syntax import minimum as minimum
    from tallyformer.temporal.syntax import mod as mod
    from tallyformer.temporal.syntax import prev as prev
    from tallyformer.temporal.syntax import symbol as symbol
    from tallyformer.temporal.syntax import where as where
    from tallyformer.temporal.text.parser import parse as parse
    from tallyformer.temporal.text.parser import read_program as read_program
    from tallyformer.trained.audit.driver import audit as audit
    from tallyformer.trained.audit.report import Audit as Audit
    from tallyformer.trained.audit.several import Audits as Audits
    from tallyformer.trained.decompile.driver import Decompilation as Decompilation
    from tallyformer.trained.decompile.driver import decompile as decompile
    from tallyformer.trained.explain.driver import explain as explain
    from tallyformer.trained.explain.report import Explanation as Explanation
    from tallyformer.trained.repair.driver import repair as repair
    from tallyformer.trained.repair.report import Repair as Repair
    from tallyformer.trained.torch_import import from_torch as from_torch
    from tallyformer.trained.training.driver import train as train
    from tallyformer.trained.training.report import Training as Training
    from tallyformer.trained.verify.driver import verify as verify
    from tallyformer.trained.verify.report import Verification as Verification
    from tallyformer.trained.verify.several import Verifications as Verifications
    from tallyformer.translator.translation import translate as translate
    from tallyformer.views.trace import Trace as Trace
    from tallyformer.views.trace import trace as trace
else:
    _NAMES_BY_MODULE = {
        "analysis.express.driver": "express",
        "analysis.express.expression": "Expression",
        "analysis.learn.learner": "Lesson learn",
        "analysis.prove.proving": "ProofResult prove",
        "analysis.sampling.balanced": "sample",
        "analysis.sampling.dataset": "Dataset",
        "circuits.circuit": "circuit",
        "compiler.driver": "compile",
        "compiler.hard.construction": "compile_hard",
        "core.errors": "TallyformerError TallyformerWarning",
        "core.results": "Result",
        "languages.language": "read_language",
        "model": "Model load",
        "temporal.foc.parser": "parse_foc",
        "temporal.parikh": "from_parikh",
        "temporal.program": "Program",
        "temporal.syntax": "FALSE HERE TRUE Formula Term ahead average count count_ahead "
        "initially maximum minimum mod prev symbol where",
        "temporal.text.parser": "parse read_program",
        "trained.audit.driver": "audit",
        "trained.audit.report": "Audit",
        "trained.audit.several": "Audits",
        "trained.decompile.driver": "Decompilation decompile",
        "trained.explain.driver": "explain",
        "trained.explain.report": "Explanation",
        "trained.repair.driver": "repair",
        "trained.repair.report": "Repair",
        "trained.torch_import": "from_torch",
        "trained.training.driver": "train",
        "trained.training.report": "Training",
        "trained.verify.driver": "verify",
        "trained.verify.report": "Verification",
        "trained.verify.several": "Verifications",
        "translator.translation": "translate",
        "views.trace": "Trace trace",
    }
    _HOMES = {name: home for home, names in _NAMES_BY_MODULE.items() for name in names.split()}
    __all__ = sorted(_HOMES)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'tallyformer' has no attribute {name!r}")
        return getattr(import_module(f"tallyformer.{_HOMES[name]}"), name)
