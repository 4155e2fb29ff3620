"""What was found of a model's mechanism, in words."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Literal

from tallyformer.core.results import Result
from tallyformer.core.runs import Runs
from tallyformer.pages.plots import Axis, Plot, Point
from tallyformer.trained.audit.curves import accuracy_axis
from tallyformer.trained.audit.scores import Score, Tally, percent
from tallyformer.trained.explain.ablation import Positions
from tallyformer.trained.explain.causes import Dilution, Drift
from tallyformer.trained.explain.counts import Rule
from tallyformer.trained.explain.heads import Head
from tallyformer.trained.explain.interchange import Holding
from tallyformer.trained.verify.report import Verification


@dataclass(frozen=True, kw_only=True, repr=False)
class Explanation(Result):
    """This is what `explain` found. What it says of the parts is tested, and not proved.

    The *simpler model* is the model with its heads' attention in the `heads`' forms, and without
    the parts that it can spare.
    """

    model: str
    language: str | None
    right: Tally | None
    """The fresh words, and those on which the model differs from the language."""
    heads: tuple[Head, ...]
    mlps: tuple[bool, ...]
    """Whether each block's MLP is needed."""
    positions: Positions
    chosen_on: int
    """How many words the simpler model was chosen on."""
    by_length: tuple[Score, ...]
    """The fresh words, and those on which the simpler model does not give all the same answers."""
    text: str | None
    """The program whose values were looked for."""
    holdings: tuple[Holding, ...]
    rules: tuple[Rule, ...]
    verification: Verification | None = field(default=None, compare=False)
    """What `verify` found, at all the lengths that the model reads."""
    cause: Drift | Dilution | None = field(default=None, compare=False)
    notes: tuple[str, ...] = field(default=(), compare=False)

    @property
    def status(self) -> Literal["explained", "partly explained"]:
        return "partly explained" if any(h.form == "general" for h in self.heads) else "explained"

    @property
    def failing(self) -> Runs | None:
        """Return the shortest failing word that was found, in run-length form."""
        return None if self.verification is None else self.verification.first_failure

    @property
    def fails_at(self) -> int | None:
        return None if self.failing is None else len(self.failing)

    @property
    def fresh(self) -> Tally:
        return Tally(sum(x.words for x in self.by_length), sum(x.wrong for x in self.by_length))

    @property
    def agreement(self) -> float:
        """Return the share of fresh words on which the simpler model gives the same answers."""
        return 1 - self.fresh.wrong / self.fresh.words

    @property
    def behaviour(self) -> list[str]:
        """Return how often the model is right, where it first fails, and why."""
        if self.right is None or self.verification is None:
            return ["no language was found to judge the model by; name one with --against"]
        verified = self.verification
        lines = [f"against {self.language}, the model is right on {self._of(self.right)}"]
        proved = f"it is proved right to length {verified.proved_to or 0:,}"
        if verified.is_restricted:
            proved += ", on the words given"
        if verified.proved_to is None:
            proved = "no length is proved right"
        if (word := self.failing) is None:
            return [*lines, f"no failing word was found, and {proved}"]
        shown = f"at length {len(word):,}, on `{word.shortened(verified.alphabet)}`"
        if verified.proved_to == len(word) - 1 or len(word) == verified.lengths[0]:
            given = "among the words given, " if verified.is_restricted else ""
            start = f"from length {verified.lengths[0]:,} on, " if verified.lengths[0] > 1 else ""
            lines.append(f"{given}{start}it first fails {shown}")
        else:
            lines.append(f"the first failure found is {shown}; {proved}")
        if verified.horizon is None:
            lines += filter(None, [verified.reason])
        else:
            lines.append("that is in real arithmetic; float32 rounds, and may fail elsewhere")
        return [*lines, self.why]

    @property
    def why(self) -> str:
        """Return the cause of the failure, with the figures that give its length."""
        return _why(self.cause)

    @property
    def tested(self) -> str:
        return (
            "with its parts made as simple as below, the model keeps its answers on "
            f"{self._of(self.fresh)}: a test, not a proof"
        )

    def _of(self, tally: Tally) -> str:
        return (
            f"{tally.words - tally.wrong:,} of {tally.words:,} fresh words of length "
            f"{self.by_length[0].shortest} to {self.by_length[-1].longest} "
            f"({percent(tally.accuracy or 0)}%)"
        )

    def parts(self, block: int) -> Iterator[tuple[str, bool, str, str | None]]:
        """Yield each part of a block: its name, if it is used, what it does, and what it holds."""
        held = {each.part: _held(each) for each in self.holdings}
        for head in (each for each in self.heads if each.block == block):
            name, is_used = f"block {block}, head {head.head}", head.form != "unused"
            does = f"{head.form}: {head.does}" if is_used else "unused"
            yield name, is_used, does, held.get(name)
        if (name := f"block {block}, attention") in held:
            yield name, True, "its heads together", held[name]
        name, is_used = f"block {block}, MLP", self.mlps[block]
        yield name, is_used, "needed" if is_used else "not needed", held.get(name)

    @property
    def rule_lines(self) -> list[str]:
        return [
            f"{f'after {after}, ' if after else ''}the model says that {answer} exactly when "
            f"`{condition}`: true of {words - wrong:,} of {words:,} fresh prefixes of length "
            f"{shortest} to {longest}"
            for after, answer, condition, (words, wrong), (shortest, longest) in self.rules
        ]

    def report(self) -> str:
        parts = [f"positions: {self.positions}"]
        for block in range(len(self.mlps)):
            for name, _, does, held in self.parts(block):
                parts += [f"{name}: {does}", *([f"  {held}"] if held else [])]
        sections = [self.behaviour, [self.tested, *parts], self.rule_lines, self.notes]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    def listing(self) -> str | None:
        return self.text

    def as_json(self) -> dict[str, object]:
        def tally(counts: Tally) -> dict[str, object]:
            return {"cases": counts.words, "followed": counts.words - counts.wrong}

        verified, failing, word, cause = self.verification, self.failing, None, None
        if verified is not None and failing is not None:
            word = failing.whole(verified.alphabet)
        if self.cause is not None:
            kind, horizon = type(self.cause).__name__.lower(), self.cause.horizon
            cause = {"kind": kind, "text": self.why, "horizon": horizon, **self.cause._asdict()}
        return {
            "status": self.status,
            "language": self.language,
            "accuracy": self.right and self.right.accuracy,
            "proved_to": None if verified is None else verified.proved_to,
            "fails_at": self.fails_at,
            "counterexample": word,
            "cause": cause,
            "heads": [head._asdict() for head in self.heads],
            "mlps_needed": self.mlps,
            "positions": self.positions,
            "agreement": self.agreement,
            "words": self.fresh.words,
            "chosen_on": self.chosen_on,
            "by_length": [
                {key: getattr(x, key) for key in ("shortest", "longest", "words", "wrong")}
                | {"agreement": x.accuracy}
                for x in self.by_length
            ],
            "program": self.text,
            "holdings": [
                {**asdict(each), "swapped": tally(each.swapped), "control": tally(each.control)}
                | {"use": each.use}
                for each in self.holdings
            ],
            "rules": [rule._asdict() | {"tested": tally(rule.tested)} for rule in self.rules],
            "notes": self.notes,
        }

    def main_plot(self) -> Plot:
        """Return the picture of the cause, or else `verify`'s, or else that of the agreement."""
        if self.cause is not None and self.fails_at is not None:
            return _picture(self.cause, self.fails_at)
        if self.verification is not None and self.verification.found_margins:
            return self.verification.main_plot()
        points = [Point(x.middle, x.accuracy) for x in self.by_length]
        y = accuracy_axis("same answers", min(point.value for point in points))
        summary = "How often the model keeps its answers when its parts are made simple."
        return Plot("Agreement by length", summary, {"with simple parts": points}, y)

    def html(self) -> str:
        return self._page("explain.html")


def _held(holding: Holding) -> str:
    values = ", ".join(f"{name} ({score:.2f})" for name, score in holding.scores.items())
    swapped, control = (percent(x.accuracy or 0) for x in (holding.swapped, holding.control))
    return (
        f"holds {values}; {holding.use}: the model follows the program in {swapped}% of "
        f"{holding.swapped.words:,} swaps, against {control}% for the control"
    )


def _why(cause: Drift | Dilution | None) -> str:
    match cause:
        case Drift(answer, symbol, length, boundary, fall):
            return (
                f"its boundary drifts: on such words, one more {symbol} changes whether {answer}, "
                f"so the model must change its answer somewhere between 0 and 1 more {symbol}. At "
                f"length {length:,} it does so at {boundary:g}, but that falls by {fall:g} with "
                f"each further symbol, and so reaches 0 near length {cause.horizon:,.0f}"
            )
        case Dilution(head, is_alone, heeded, _, length, share, needed):
            others = "" if is_alone else ", like that of other heads"
            return (
                f"the attention of {head} is diluted{others}: the longer the repeated part of the "
                f"word, the less is left for the rest, above all {heeded}. The rest gets "
                f"{100 * share:.3g}% at length {length:,}, and the answer turns wrong below "
                f"{100 * needed:.3g}%, which it reaches near length {cause.horizon:,.0f}"
            )
    return "the cause was not found"


def _picture(cause: Drift | Dilution, fails_at: int) -> Plot:
    if isinstance(cause, Drift):
        title, y = "The boundary drifts", f"more {cause.symbol} than the word has"
        name, limit = "where the model changes its answer", 0.0
        levels = {"the true boundary is below this": 1.0, "and above this": limit}
        summary = "The model is right while its boundary lies between the two levels."
    else:
        title, y = "Attention is diluted", "share of attention"
        name, limit = f"{cause.head}, on the rest of the word", cause.needed
        levels = {"the least that gives the right answer": limit}
        summary = "The model is right while the share stays above the level."
    points = [Point(*each) for each in sorted(cause.points.items()) if each[0] < fails_at]
    points.append(Point(fails_at, cause.points.get(fails_at, limit), failed=True))
    curves = {name: points} | {x: [Point(0, at), Point(fails_at, at)] for x, at in levels.items()}
    values = (point.value for each in curves.values() for point in each)
    return Plot(title, summary, curves, Axis.over(y, [0, *values]))
