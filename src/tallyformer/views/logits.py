"""One word through a model that has no program: its logits, and where its heads look."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tallyformer.core.answers import first_labels
from tallyformer.model import Model
from tallyformer.transformer import dense
from tallyformer.transformer.weights import Array, Greedy, Labels, Verdict
from tallyformer.views.spelling import folded, shown

_MOST_LOGITS = 12  # of a larger alphabet, only those of the word's own symbols are shown
_MOST_NAMED = 6  # tokens in a set, past which a cell gives only their number


@dataclass(frozen=True, eq=False, repr=False)
class LogitTable:
    """The logits and the residual stream at every place, and what the logits mean."""

    model: Model
    symbols: list[str]
    places: list[str]
    """The token at each place, by name."""
    residuals: list[Array]
    """[places, width] each: the embedding, then the output of each block."""
    logits: Array
    model_accepts: bool | None  # a tagger gives no verdict
    provenance: str | None = None
    """A sentence on how its weights were read, if they are a live module's."""
    language: str | None = None
    """What the model was compared with."""
    error: tuple[int, str] | None = None
    """After how many symbols it first differs from that, and how."""

    @property
    def conclusion(self) -> str:
        rule, verdict = self.model.acceptor.rule, "accepts" if self.model_accepts else "rejects"
        if isinstance(rule, Verdict) and rule.place == 0:
            verdict += ", at its first place"
        said = "the model has no program"
        if self.model_accepts is not None:
            said = f"the model {verdict}; it has no program"
        outcome = self.error[1] if self.error else "it makes no error on this word"
        judged = self.language and f"against {self.language}, {outcome}"
        return "; ".join(filter(None, [said, judged, self.provenance]))

    @cached_property
    def rows(self) -> list[list[str]]:
        """Return the rows. Each starts with its name, and has a cell for each place."""
        first = -(self.model.acceptor.bos is not None)
        numbers = range(first, first + len(self.places))
        positions = [str(k) if 0 <= k < len(self.symbols) else "" for k in numbers]
        rows = [["position", *positions], ["token", *self.places], *self.read_out]
        for block, maps in enumerate(self._attention()):
            for head, places in enumerate(maps):
                seen = [rows[0][1 + k] or self.places[k] for k in places]
                rows.append([f"block {block}, head {head} looks most at", *seen])
        return rows

    @cached_property
    def forbidden(self) -> list[int]:
        """Return the positions of the symbols that the model did not allow. A prompt has none."""
        acceptor, rule = self.model.acceptor, self.model.acceptor.rule
        if isinstance(rule, Verdict | Labels):
            return []
        tokens = np.array(self.model.tokens(self.symbols))
        was_allowed = dense.allowed(rule, self.logits)[np.arange(len(tokens) - 1), tokens[1:]]
        if isinstance(rule, Greedy):
            was_allowed |= ~np.logical_or.accumulate(tokens == rule.separator)[:-1]
        return [int(k) + (acceptor.bos is None) for k in np.flatnonzero(~was_allowed)]

    @cached_property
    def _next_tokens(self) -> dict[str, int]:
        """Return, by name, the tokens that a language model may allow. Other models have none."""
        acceptor, rule = self.model.acceptor, self.model.acceptor.rule
        if isinstance(rule, Verdict | Labels):
            return {}
        symbols = acceptor.alphabet.symbols
        tokens = acceptor.foreign.symbols if acceptor.foreign else range(len(symbols))
        return {**dict(zip(map(shown, symbols), tokens, strict=True)), "</s>": rule.end}

    @cached_property
    def allowed(self) -> list[list[str]]:
        """Return, for each place of a language model, the tokens that it allows next, by name."""
        rule = self.model.acceptor.rule
        rows = [] if isinstance(rule, Verdict | Labels) else list(dense.allowed(rule, self.logits))
        return [[a for a, k in self._next_tokens.items() if at[k]] for at in rows]

    @cached_property
    def read_out(self) -> list[list[str]]:
        """Return the rows of the logits, and of what they mean."""
        rule = self.model.acceptor.rule
        if isinstance(rule, Verdict):
            named = {"accept": rule.accept, "reject": rule.reject}
            leads = self.logits[:, rule.accept] > self.logits[:, rule.reject]
            last = ["accept leads", *("T" if lead else "F" for lead in leads)]
        elif isinstance(rule, Labels):
            named = dict(zip(rule.names, rule.tokens, strict=True))
            last = ["label", *map(str, first_labels(rule.names, self.logits[:, rule.tokens]))]
        else:
            every = self._next_tokens
            is_small = len(every) <= _MOST_LOGITS
            named = {a: k for a, k in every.items() if is_small or a in (*self.places, "</s>")}
            last = ["allows", *map(_set, self.allowed)]
        logits = [
            [f"logit {a}", *(f"{x:.3g}" for x in self.logits[:, k])] for a, k in named.items()
        ]
        return [*logits, last]

    def _attention(self) -> list[list[list[int]]]:
        """Return, by block, head and place, the place that gets the most weight."""
        blocks = zip(self.model.acceptor.transformer.blocks, self.residuals, strict=False)
        return [
            np.hstack([rows.argmax(-1) for rows in dense.attention_weights(*each)]).tolist()
            for each in blocks
        ]

    def table(self, width: int = 100) -> str:
        """Return the table as text, folded to this many columns."""
        return "\n\n".join([*folded(self.rows, width), self.conclusion])

    __repr__ = table

    def as_json(self) -> dict[str, object]:
        return {
            "symbols": self.symbols,
            "model_accepts": self.model_accepts,
            "tokens": self.model.tokens(self.symbols),
            "logits": self.logits.tolist(),
            "forbidden": self.forbidden,
            "first_error": self.error and {"length": self.error[0], "reason": self.error[1]},
        }


def _set(names: list[str]) -> str:
    return "{" + (" ".join(names) if len(names) <= _MOST_NAMED else f"{len(names)} tokens") + "}"
