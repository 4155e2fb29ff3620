"""The tokens of a compiled model, and which formula raises which logit."""

from __future__ import annotations

from tallyformer.temporal.program import Program
from tallyformer.temporal.syntax import Formula
from tallyformer.transformer.weights import Acceptor, Labels, NextSymbol, Rule, Transformer, Verdict


class Vocabulary:
    def __init__(self, program: Program) -> None:
        self.program = program
        specials = program.alphabet.special_ids.values()
        self.other, self.bos, self.end, self.pad, self.accept, self.reject = specials
        self.labels = program.alphabet.label_ids(program.outputs or ())
        self.size = 1 + max([self.reject, *self.labels.values()])
        self.readable = [*range(self.other + 1), *range(self.reject + 1, self.size)]
        """The tokens that are symbols. A label that is none is read as any unnamed symbol."""
        self.outputs: dict[int, Formula] = {self.accept: program.formula}
        """Each of these tokens is above `reject` just where its formula holds."""
        self.rule: Rule = Verdict(self.accept, self.reject)
        if program.next is not None:
            self.outputs = {**dict(enumerate(program.next.values())), self.end: program.formula}
            self.rule = NextSymbol(self.end, self.reject)
        if program.outputs is not None:
            self.outputs = {self.labels[label]: rule for label, rule in program.outputs.items()}
            self.rule = Labels(tuple(self.labels), tuple(self.labels.values()))

    def acceptor(self, transformer: Transformer, *, bos: bool = True) -> Acceptor:
        starts = (self.bos, None) if bos else (None, self.bos)
        return Acceptor(transformer, self.program.alphabet, self.rule, *starts)
