"""How to talk to a model that was made elsewhere: its tokens, and what its logits mean."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Literal, TypedDict, assert_never, get_args

import numpy as np

from tallyformer.core.answers import VERDICT_LABELS
from tallyformer.core.errors import TallyformerError, suggestion
from tallyformer.core.limits import MAX_LISTED_TOKENS
from tallyformer.core.words import Alphabet, Ids, Truths, quote
from tallyformer.languages.language import split_symbols
from tallyformer.transformer.weights import (
    Acceptor,
    Array,
    Foreign,
    Greedy,
    Labels,
    NextSymbol,
    Rule,
    Threshold,
    Transformer,
    Verdict,
)

Readout = Literal["sets", "next", "verdict", "answer", "labels"]

DEFAULT_THRESHOLD = 0.01
DEFAULT_SEPARATOR = "="
ZERO_CLASS = "logit 0"
"""The class of logit 0, with which a classifier's only output is compared."""
READOUTS_HELP = """\
  --readout sets     a token may follow where its logit is positive
  --readout next     a token may follow where its probability reaches --threshold
  --readout verdict  the logits of --accept T and --reject T after the word, and after any <sep>
  --readout answer   the greedy continuation after <sep>
  --readout labels   at each symbol, the token with the highest logit, or the highest of --labels"""

NOTHING_AT_FIRST = (
    "this model gives no logits at the first place that depend on the word, so --first-place does "
    "not apply; it is for a module that looks both ways"
)

_MARKER = re.compile(r"<.+>|\[[A-Z]{3,}\]")  # as special tokens are spelled
_TAKEN = ("<pad>", "<sep>", "<unk>", "<accept>", "<reject>")  # markers that have another role
_ACCEPTING = (
    "1|t|y|true|yes|in|inlanguage|ok|good|pos|positive|accept|accepts|accepted|acceptable|member"
    "|valid|correct|legal|match|grammatical|balanced|wellformed"
)
_REJECTING = re.compile(
    "0|f|n|false|no|out|bad|neg|negative|reject|rejects|rejected|illformed|illegal|mismatch"
    f"|(no|non|not|un|in)({_ACCEPTING})"
)
_RANGE = re.compile(r"(\d{1,9})\.\.(\d{1,9})|(.)\.\.(.)", re.ASCII)


class Reading(TypedDict, total=False):
    """These keywords say how to read a model whose folder does not. See `Options`."""

    tokens: str | Sequence[str] | None
    readout: Readout | None
    threshold: float | None
    accept: str | None
    reject: str | None
    separator: str | None
    labels: str | Sequence[str] | None
    prepend: str | None
    append: str | None
    first_place: bool | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """This holds what the user says of a model. Each is the command-line option of its name."""

    tokens: str | Sequence[str] | None = None
    readout: Readout | None = None
    threshold: float | None = None
    accept: str | None = None
    reject: str | None = None
    separator: str | None = None
    labels: str | Sequence[str] | None = None
    alphabet: str | Sequence[str] | None = None
    prepend: str | None = None
    append: str | None = None
    first_place: bool | None = None
    prompt: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "first_place", self.first_place or None)
        if self.readout not in (None, *get_args(Readout)):
            raise TallyformerError(f"there is no read-out {self.readout!r}, only:\n{READOUTS_HELP}")
        if self.threshold is not None and not 0 < self.threshold <= 1:
            raise TallyformerError(f"--threshold is a probability above 0, not {self.threshold}")
        if self.accept is None and self.reject is not None:
            raise TallyformerError("give both --accept and --reject, or neither")

    @property
    def given(self) -> list[str]:
        return [each.name for each in fields(self) if getattr(self, each.name) is not None]


@dataclass(frozen=True)
class Vocabulary:
    """A model's tokens by name, and those that have a role."""

    ids: Mapping[str, int] = field(repr=False)
    start: int | None
    separator: int | None
    end: int | None
    tokenizer_adds_start: bool = field(default=True, kw_only=True)
    """False if the model comes with a tokenizer that does not put `start` before a text."""

    @staticmethod
    def listed(
        tokens: str | Sequence[str], size: int | None, config: Mapping[str, object]
    ) -> Vocabulary:
        """Return the vocabulary of ``--tokens``, for a model with so many tokens.

        Where the list has no `<s>` or no `</s>`, the model's settings may give that role to
        another marker, as where one token is both the start and the end.
        """
        names = listed_names(tokens)
        if size is not None and len(names) != size:
            raise TallyformerError(
                f"--tokens names {len(names):,} tokens, but the model has {size:,}; list them all "
                "by id, with <pad> for each that is unused"
            )
        for name, times in Counter(names).items():
            if times > 1 and name != "<pad>":
                raise TallyformerError(f"--tokens names {quote(name)} twice; only <pad> may repeat")
        ids = {name: number for number, name in enumerate(names)}
        markers = [k for name, k in ids.items() if _MARKER.fullmatch(name) and name not in _TAKEN]
        start, end = (
            ids.get(usual, next((k for k in markers if k == config.get(key)), None))
            for usual, key in (("<s>", "bos_token_id"), ("</s>", "eos_token_id"))
        )
        return Vocabulary(ids, start, ids.get("<sep>"), end)

    def symbols(self) -> list[str]:
        """Return the tokens that are not special, in order."""
        roles = self.start, self.separator, self.end
        return [
            name
            for name, number in sorted(self.ids.items(), key=lambda item: item[1])
            if number not in roles and not _MARKER.fullmatch(name) and name.split() == [name]
        ]

    def has(self, name: str) -> bool:
        return name in self.ids

    def token(self, name: str) -> int:
        if name not in self.ids:
            own = self.symbols()
            listed = f"; its symbols are {' '.join(map(quote, own))}"
            hint = suggestion(name, self.ids) or (listed if 0 < len(own) <= 12 else "")
            raise TallyformerError(f"the model has no token {quote(name[:40])}{hint}")
        return self.ids[name]


@dataclass(frozen=True)
class Conventions:
    """All of an `Acceptor` but its weights."""

    alphabet: Alphabet
    rule: Rule
    bos: int | None
    foreign: Foreign
    unused: tuple[str, ...]
    """Tokens that could be symbols, but are not in the alphabet."""
    fed: str = ""
    """What the model is given for a word, as in ``<s> word``, with any advice after it."""
    is_compiled: bool = False
    """Whether it is one of our own Llamas, which are built for floats and rely on rounding."""

    @property
    def has_start(self) -> bool:
        return self.bos is not None

    @property
    def is_closed(self) -> bool:
        """Return whether a token follows every word."""
        return self.foreign.closing is not None

    @property
    def ending(self) -> list[int]:
        """Return the token that follows every word, in a list that is empty if there is none."""
        return [] if self.foreign.closing is None else [self.foreign.closing]

    def tokens(self, ids: Ids) -> Ids:
        """Return what the model reads for a word, or for words of one length."""
        return self.foreign.tokens(ids, self.bos)

    @property
    def columns(self) -> list[int]:
        """Return the token of each *answer*: the verdict's, the labels', or those to come next."""
        if isinstance(self.rule, Labels):
            return list(self.rule.tokens)
        if isinstance(self.rule, Verdict):
            return [self.rule.accept]
        return [*self.foreign.symbols, self.rule.end]

    def leads(self, logits: Array) -> Array:
        """Return how far each answer's logit is above the level that it must pass to be given."""
        with np.errstate(invalid="ignore"):
            match self.rule:
                case Labels():
                    return _over_the_rest(logits[..., self.columns])
                case Greedy():
                    logits = _over_the_rest(logits)
                case Verdict(reject=reject) | NextSymbol(reject=reject):
                    logits = logits - logits[..., [reject]]
                case Threshold(probability=probability) if probability is not None:
                    logits = logits - logits.max(axis=-1, keepdims=True)
                    logits -= np.log(probability * np.exp(logits).sum(axis=-1, keepdims=True))
        return logits[..., self.columns]

    def margins(self, logits: Array, wanted: Truths) -> Array:
        """Return how far each answer is on the right side of its level.

        A wrong label's level is the right one's logit, and the right one's is the best of theirs.
        """
        if isinstance(self.rule, Labels):
            scores = logits[..., self.columns]
            due = np.where(wanted, scores, -np.inf).max(axis=-1, keepdims=True)
            best = np.where(wanted, -np.inf, scores).max(axis=-1, keepdims=True)
            return np.asarray(due - np.where(wanted, best, scores))
        leads = self.leads(logits)
        return np.where(wanted, leads, -leads)

    def acceptor(self, model: Transformer) -> Acceptor:
        """Return the model that is read in this way."""
        foreign = self.fitted_to(model).foreign
        return Acceptor(model, self.alphabet, self.rule, self.bos, foreign=foreign)

    def fitted_to(self, model: Transformer) -> Conventions:
        """Return these for one model. A token after the word changes no label of a causal one."""
        foreign = self.foreign.fitted_to(model)
        if isinstance(self.rule, Labels) and model.reads_from_the_left:
            foreign = replace(foreign, closing=None)
        return replace(self, foreign=foreign)


def _over_the_rest(logits: Array) -> Array:
    """Return the logits less the mean of the two highest, so that only the highest is positive."""
    return np.asarray(logits - np.sort(logits)[..., -2:].mean(axis=-1, keepdims=True))


def settle(
    options: Options,
    vocabulary: Vocabulary,
    *,
    places: int | None,
    classes: Sequence[str] | None = None,
    symbols: Sequence[str] | None = None,
) -> Conventions:
    """Settle how the model is read and how it answers.

    ``classes`` names a classifier's outputs. ``symbols`` are those of the words to be read.
    """
    readout = options.readout or "verdict"
    if classes is not None and readout not in ("verdict", "labels"):
        raise TallyformerError(f"the model is a classifier, so --readout {readout} does not apply")
    owners = {"threshold": "next", "separator": "answer", "labels": "labels"}
    owners |= dict.fromkeys(["accept", "first_place"], "verdict")
    owners["append"] = "labels" if readout == "labels" else "verdict"
    for option, owner in owners.items():
        if option in options.given and readout != owner:
            flag = option.replace("_", "-")
            raise TallyformerError(f"--{flag} applies to --readout {owner}, not to {readout}")
    rule = _rule(readout, options, vocabulary, classes)
    if symbols is None and options.alphabet is not None:
        symbols = split_symbols(options.alphabet)
    own = _own_symbols(vocabulary, rule if classes is None else None)
    if symbols is None and not 0 < len(own) <= MAX_LISTED_TOKENS:
        raise TallyformerError(
            f"the model has {len(own):,} tokens that could be symbols; say which are, "
            'as in --alphabet "a b"'
        )
    symbols = own if symbols is None else symbols
    tokens = {}
    if isinstance(rule, Greedy):
        lacking = [symbol for symbol in symbols if not vocabulary.has(symbol)]
        spelled = options.separator or (lacking[0] if len(lacking) == 1 else DEFAULT_SEPARATOR)
        tokens[spelled] = rule.separator
        symbols = [*symbols, spelled]
    alphabet = Alphabet(tuple(symbols))
    ids = tuple(tokens[a] if a in tokens else vocabulary.token(a) for a in alphabet.symbols)
    if len(set(ids)) < len(ids):
        twins = [a for a, k in zip(alphabet.symbols, ids, strict=True) if ids.count(k) > 1]
        raise TallyformerError(f"the symbols {' and '.join(map(quote, twins))} share a token")
    is_closed = readout == "verdict" or (classes is not None and options.tokens is None)
    closing = vocabulary.separator if is_closed else None
    if options.append is not None:
        closing = vocabulary.token(options.append) if options.append else None
    start = vocabulary.start
    if options.prepend is not None:
        start = vocabulary.token(options.prepend) if options.prepend else None
    taken = {*ids, start, closing}
    unused = [a for a in own if vocabulary.ids[a] not in taken and len(own) <= MAX_LISTED_TOKENS]
    fed = _fed(options, vocabulary, start, closing, readout)
    return Conventions(alphabet, rule, start, Foreign(ids, closing, places), tuple(unused), fed)


def _fed(
    options: Options, vocabulary: Vocabulary, start: int | None, closing: int | None, readout: str
) -> str:
    """Return what a model is given for a word, and how to change what may be a surprise."""
    names = {number: name for name, number in vocabulary.ids.items()}
    before, after = (None if token is None else names[token] for token in (start, closing))
    fed = f"`{' '.join(filter(None, [before, 'word', after]))}`"
    if before and options.prepend is None and not vocabulary.tokenizer_adds_start:
        fed += f' (its tokenizer adds no {before}, and --prepend "" feeds none)'
    may_need_end = readout == "verdict" and options.append is None and options.tokens is not None
    if may_need_end and vocabulary.end is not None:
        end = names[vocabulary.end]
        fed += f' (--append "{end}" would end it with {end})'
    return fed


def _rule(
    readout: Readout, options: Options, vocabulary: Vocabulary, classes: Sequence[str] | None
) -> Rule:
    def needed(token: int | None, role: str) -> int:
        if token is None:
            raise TallyformerError(f"--readout {readout} needs a token {role}; name it in --tokens")
        return token

    end = "</s>, which ends a word"
    match readout:
        case "sets":
            return Threshold(needed(vocabulary.end, end), None)
        case "next":
            return Threshold(needed(vocabulary.end, end), options.threshold or DEFAULT_THRESHOLD)
        case "answer":
            separator = needed(vocabulary.separator, "<sep>, which ends a prompt")
            return Greedy(separator, needed(vocabulary.end, end))
        case "verdict":
            rule = _tokens_verdict(options, vocabulary) if classes is None else None
            rule = rule or _classes_verdict(options, classes or ())
            if rule.accept == rule.reject:
                raise TallyformerError("--accept and --reject must differ")
            return replace(rule, place=0) if options.first_place else rule
        case "labels":
            return _labels(options, vocabulary, classes)
    assert_never(readout)


def _labels(options: Options, vocabulary: Vocabulary, classes: Sequence[str] | None) -> Labels:
    """Return a tagger's labels: a classifier's classes, or else tokens. `LABEL_3` is `3`."""
    names = given = listed_names(options.labels or ())
    if classes is None:
        names = names or sorted(vocabulary.ids, key=vocabulary.ids.__getitem__)
        tokens = [vocabulary.token(name) if given else vocabulary.ids[name] for name in names]
    else:
        names = names or [name.removeprefix("LABEL_") for name in classes]
        tokens = list(range(len(classes)))
        if classes[0] == ZERO_CLASS and not given:
            names = list(VERDICT_LABELS)
    if len(names) != len(tokens):
        raise TallyformerError(f"--labels must name the model's {len(tokens)} classes, in order")
    if not 1 < len(names) == len(set(names)):
        raise TallyformerError("a tagger needs two labels or more, which differ; give --labels")
    return Labels(tuple(names), tuple(tokens))


def _tokens_verdict(options: Options, vocabulary: Vocabulary) -> Verdict:
    if options.accept is not None:
        if options.reject is None:
            raise TallyformerError("give both --accept and --reject, or neither")
        return Verdict(vocabulary.token(str(options.accept)), vocabulary.token(str(options.reject)))
    for pair in (("<accept>", "<reject>"), ("1", "0")):
        if all(name in vocabulary.ids for name in pair):
            return Verdict(vocabulary.token(pair[0]), vocabulary.token(pair[1]))
    raise TallyformerError(
        "--readout verdict needs the two tokens to compare: --accept T --reject T"
    )


def _classes_verdict(options: Options, classes: Sequence[str]) -> Verdict:
    listed = ", ".join(f"{number} ({name})" for number, name in enumerate(classes))
    if len(classes) > 2 and options.reject is None:
        raise TallyformerError(f"give --accept and --reject, two of the classes {listed}")
    if options.accept is None:
        return _verdict_by_names(classes)
    numbers = {str(k): k for k in range(len(classes))} | {name: k for k, name in enumerate(classes)}
    for name in (options.accept, options.reject):
        if name is not None and str(name) not in numbers:
            raise TallyformerError(f"the model has no class {quote(str(name))}, only {listed}")
    accept = numbers[str(options.accept)]
    return Verdict(accept, 1 - accept if options.reject is None else numbers[str(options.reject)])


def _verdict_by_names(classes: Sequence[str]) -> Verdict:
    """Return the verdict that the names of two classes show, or refuse if they show none."""
    first, second = map(meaning_of, classes)
    if classes[0] == ZERO_CLASS and classes[1] in ("0", "LABEL_0"):  # a single, unnamed logit
        return Verdict(1, 0)
    if first is second:
        raise TallyformerError(
            f"the classes {quote(classes[0])} and {quote(classes[1])} do not say which accepts; "
            f"say so, as in --accept {quote(classes[1])}"
        )
    return Verdict(0, 1) if first or second is False else Verdict(1, 0)


def meaning_of(name: str) -> bool | None:
    """Return whether a class of this name accepts, if its name tells."""
    plain = re.sub(r"[^a-z0-9]|^label", "", name.lower().replace("-1", "0"))
    if _REJECTING.fullmatch(plain):
        return False
    return True if re.fullmatch(_ACCEPTING, plain) else None


def _own_symbols(vocabulary: Vocabulary, rule: Rule | None) -> list[str]:
    """Return the model's symbols. An answer's tokens count only if under two others are left."""
    symbols = vocabulary.symbols()
    if isinstance(rule, Verdict | Labels):
        answers = set(rule.tokens if isinstance(rule, Labels) else (rule.accept, rule.reject))
        others = [a for a in symbols if vocabulary.ids[a] not in answers]
        symbols = others if len(others) >= 2 else symbols
    return symbols


def listed_names(text: str | Sequence[str]) -> list[str]:
    """Return the names in ``--tokens`` or ``--labels``, with ranges such as 0..9 written out."""
    if not isinstance(text, str):
        return list(map(str, text))
    names: list[str] = []
    for part in text.split():
        if not (found := _RANGE.fullmatch(part)):
            names.append(part)
            continue
        low, high = map(int, found.group(1, 2)) if found[1] else map(ord, found.group(3, 4))
        if not 0 <= high - low < 1_000_000:
            raise TallyformerError(f"--tokens: the range {part} is empty, or too long")
        names.extend(map(str if found[1] else chr, range(low, high + 1)))
    return names
