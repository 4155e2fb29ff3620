"""A Hugging Face folder. No code in it is ever run, and nothing in it is unpickled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tallyformer.core.errors import TallyformerError, Unreadable, Unsupported
from tallyformer.core.limits import MAX_WEIGHT_BYTES
from tallyformer.core.manifest import damage_in, read_json, require_known_version
from tallyformer.core.words import SPECIAL_TOKENS, Alphabet
from tallyformer.formats.importers.architectures import BY_MODEL_TYPE
from tallyformer.formats.importers.assembly import assembled
from tallyformer.formats.importers.config import (
    READING_KEY,
    REPAIR_KEY,
    TRAINING_KEY,
    architecture_of,
    require_known_keys,
    settings_of,
)
from tallyformer.formats.importers.conventions import (
    NOTHING_AT_FIRST,
    READOUTS_HELP,
    ZERO_CLASS,
    Conventions,
    Options,
    Vocabulary,
    settle,
)
from tallyformer.formats.importers.vocabulary import vocabulary_of
from tallyformer.formats.tensors import Tensors, read_tensors
from tallyformer.transformer.weights import Acceptor, NextSymbol, Transformer, Verdict

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_CLASSIFIERS = ("ForSequenceClassification", "ForTokenClassification")
_OTHER_TASKS = ("MaskedLM", "QuestionAnswering", "MultipleChoice")
_PICKLES = ("*.bin", "*.pt", "*.pth", "*.ckpt", "*.pkl")
_REDIRECTIONS = {
    "transformers_weights": "other weights",
    "configuration_files": "other settings",
}


def is_checkpoint(folder: Path) -> bool:
    if not (folder / "config.json").is_file():
        return False
    config = read_json(folder / "config.json")
    return isinstance(config, dict) and "model_type" in config


def places_of(config: dict[str, Any]) -> int | None:
    """Return the most tokens that a model reads, if its settings say."""
    keys = ("max_position_embeddings", "n_positions")  # in a GPT-2, the first overrides the second
    known = BY_MODEL_TYPE.get(config.get("model_type", ""))
    usual = known.settings["places"].default if known else None
    stated = next((config[key] for key in keys if key in config), usual)
    return stated if isinstance(stated, int) and stated > 0 else None


def classifies_tokens(config: dict[str, Any]) -> bool:
    """Return whether these are the settings of a stock token classifier, which is a tagger."""
    return any(str(x).endswith("ForTokenClassification") for x in config.get("architectures") or ())


def transformer_of(
    config: dict[str, Any], tensors: Tensors, classes: list[str] | None
) -> Transformer:
    """Return the model of these settings and tensors, which is a classifier if it has classes."""
    architecture = architecture_of(config)
    outputs = None if classes is None else len(classes) - (classes[0] == ZERO_CLASS)
    settings = settings_of(config, architecture)
    return assembled(architecture, settings, tensors, outputs, classifies_tokens(config))


def with_stored(config: dict[str, Any], options: Options, place: Path) -> Options:
    """Return the user's options, completed by any that `repair` stored in these settings."""
    if not (stored := config.get(REPAIR_KEY)):
        return options
    require_known_version(stored, place)
    with damage_in(place):
        own = Options(**stored["options"])
    if options.readout not in (None, own.readout):
        own = Options(tokens=own.tokens, prepend=own.prepend)
    return replace(own, **{name: getattr(options, name) for name in options.given})


class Trained:
    """How to read a model that `train` made with these settings."""

    def __init__(self, settings: dict[str, Any]) -> None:
        alphabet, separator = Alphabet(tuple(settings["symbols"])), settings["separator"]
        labels = settings.get("labels") or ()
        ids = alphabet.index | alphabet.special_ids | alphabet.label_ids(labels)
        ending = None if separator is None else ids[separator]
        self.vocabulary = Vocabulary(ids, ids["<s>"], ending, ids["</s>"])
        self._own = Options(
            readout=settings["readout"],
            separator=separator,
            alphabet=alphabet.symbols,
            labels=labels or None,
        )

    def completed(self, options: Options) -> Options:
        """Return the user's options with the model's own for the rest, if the read-outs agree."""
        if options.tokens is not None or options.readout not in (None, self._own.readout):
            return options
        return replace(self._own, **{name: getattr(options, name) for name in options.given})


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config: dict[str, Any] = read_json(folder / "config.json")
        if self.config.get("auto_map"):
            raise TallyformerError(
                f"{folder}: config.json has an auto_map, so the model needs remote code, which "
                "Tallyformer never runs; load it yourself, and pass the module to tallyformer.audit"
            )
        self._refuse_redirection()
        self.shards = self._shards()
        self._trained = None
        if settings := self.config.get(TRAINING_KEY):
            require_known_version(settings, folder / "config.json")
            with damage_in(folder / "config.json"):
                self._trained = Trained(settings)

    def _refuse_redirection(self) -> None:
        """Refuse a folder from which `transformers` would load other files than we read."""
        for key, what in _REDIRECTIONS.items():
            if self.config.get(key):
                raise TallyformerError(
                    f"{self.folder}: config.json has `{key}`, so `transformers` loads {what} than "
                    "the folder's own; load the model, and write it anew with save_pretrained"
                )
        for key in ("attn_implementation", "_attn_implementation"):
            if "/" in str(self.config.get(key)):
                raise TallyformerError(
                    f"{self.folder}: its `{key}` is remote code, which Tallyformer never runs"
                )
        if (self.folder / "adapter_config.json").exists():
            raise TallyformerError(
                f"{self.folder}: it has an adapter_config.json, which `transformers` applies to "
                "the weights; merge the adapter into them, and save that model"
            )

    def _shards(self) -> list[Path]:
        if (self.folder / _WEIGHTS).is_file():
            return [self.folder / _WEIGHTS]
        if (self.folder / _INDEX).is_file():
            with damage_in(self.folder / _INDEX):
                names = sorted(set(read_json(self.folder / _INDEX)["weight_map"].values()))
                if not names or any(
                    Path(n).name != n or Path(n).suffix != ".safetensors" for n in names
                ):
                    raise ValueError("it must list safetensors files in its own folder")
            return [self.folder / name for name in names]
        for pickle in (file for pattern in _PICKLES for file in self.folder.glob(pattern)):
            raise TallyformerError(
                f"{pickle}: this is a pickle, which can run code, and Tallyformer never unpickles; "
                f"if you trust it, load it yourself and write {_WEIGHTS} with save_pretrained"
            )
        raise TallyformerError(f"{self.folder}: not a model: it has no {_WEIGHTS}")

    @cached_property
    def classes(self) -> list[str] | None:
        """Name a classifier's outputs. A single one is compared with a class of logit 0."""
        with damage_in(self.folder / "config.json"):
            named = self.config.get("architectures") or ()
            for name in (name for name in named if name.endswith(_OTHER_TASKS)):
                raise TallyformerError(
                    f"{self.folder}: a {name} is neither a causal language model nor a classifier"
                )
            if not any(name.endswith(_CLASSIFIERS) for name in named):
                return None
            unnamed = {str(k): f"LABEL_{k}" for k in range(self.config.get("num_labels", 2))}
            labels = self.config.get("id2label") or unnamed
            names = [str(labels[str(number)]) for number in range(len(labels))]
        return names if len(names) > 1 else [ZERO_CLASS, *names]

    @property
    def size(self) -> int:
        """Return about how many bytes the weights take, without a table of positions."""
        stored = sum(shard.stat().st_size for shard in self.shards if shard.exists())
        if self.config["model_type"] != "gpt2" or stored > MAX_WEIGHT_BYTES:
            return stored
        width = self.config.get("n_embd")
        return stored - 4 * (places_of(self.config) or 0) * (width if isinstance(width, int) else 0)

    @property
    def stored_as(self) -> str:
        """Return the dtype in which `transformers` 5 runs it, unless it is told another."""
        stated = self.config.get("dtype") or self.config.get("torch_dtype")
        return str(stated or self.tensors().stored_as)

    def tensors(self) -> Tensors:
        if self.size > MAX_WEIGHT_BYTES:
            raise Unsupported(f"it is past the limit of {MAX_WEIGHT_BYTES:,} bytes")
        return read_tensors(self.shards[0], None, *self.shards[1:])

    def transformer(self) -> Transformer:
        with damage_in(self.folder / "config.json"):
            try:
                require_known_keys(self.config, architecture_of(self.config))
                return transformer_of(self.config, self.tensors(), self.classes)
            except Unsupported as error:
                raise type(error)(f"{self.folder}: cannot import it: {error}") from None

    def acceptor(self, options: Options) -> Acceptor:
        model = self.transformer()
        if self.is_compiled(options) and (compiled := self._as_compiled(model, options)):
            return compiled
        return self.conventions(options).acceptor(model)

    def conventions(self, options: Options, symbols: Sequence[str] | None = None) -> Conventions:
        if options.first_place:  # it is causal, or else a classifier that picks its own place
            raise TallyformerError(NOTHING_AT_FIRST)
        options = with_stored(self.config, options, self.folder / "config.json")
        options = self._trained.completed(options) if self._trained else options
        is_tagger = self.classes is not None and classifies_tokens(self.config)
        if is_tagger and options.readout is None:
            options = replace(options, readout="labels" if options.accept is None else "verdict")
        if self.classes and not is_tagger and options.readout == "labels":
            raise TallyformerError(f"{self.folder}: it classifies whole words, and gives no labels")
        vocabulary = self._vocabulary(options)
        lacks_readout = options.readout is None and self.classes is None
        if vocabulary is None or lacks_readout:
            lines = [f"{self.folder}: this folder does not say how to read the model; give"]
            if vocabulary is None:
                lines.append(
                    f'  --tokens "{self._likely_tokens()}"  (its tokens by id: check them)'
                )
            if lacks_readout:
                lines += [READOUTS_HELP] if vocabulary else ["and one of", READOUTS_HELP]
            raise Unreadable("\n".join(lines))
        # These classifiers answer at the last token that is not padding.
        is_causal = self.config["model_type"] in BY_MODEL_TYPE
        skips_padding = self.classes and is_causal and not is_tagger
        padding = self.config.get("pad_token_id") if skips_padding else None
        if vocabulary.separator == padding:
            vocabulary = replace(vocabulary, separator=None)
        places = places_of(self.config)
        found = settle(options, vocabulary, places=places, classes=self.classes, symbols=symbols)
        if padding is not None and padding == found.foreign.closing:
            raise TallyformerError(
                f"{self.folder}: the token to append is its padding, which the classifier skips"
            )
        if padding in found.foreign.symbols and found.foreign.closing is None:
            raise TallyformerError(
                f"{self.folder}: its pad_token_id, {padding}, is also a symbol's token, so the "
                "classifier would skip that symbol at the end of a word; check the tokens"
            )
        return found

    @cached_property
    def tokens(self) -> int | None:
        size = self.config.get("vocab_size")
        return size if isinstance(size, int) else None

    def _vocabulary(self, options: Options) -> Vocabulary | None:
        if options.tokens is not None:
            return Vocabulary.listed(options.tokens, self.tokens, self.config)
        if self._trained:
            return self._trained.vocabulary
        return vocabulary_of(self.folder, self.config, is_classifier=bool(self.classes))

    def _likely_tokens(self) -> str:
        """Return an example of the right size, for the user to correct."""
        symbols = (self.tokens or 6) - 4
        if symbols < 1:
            return " ".join(["a", "<s>", "</s>", "<pad>"][: self.tokens])
        named = " ".join("abcdefgh"[:symbols]) if symbols <= 8 else f"0..{symbols - 1}"
        return f"{named} <s> <sep> </s> <pad>"

    def is_compiled(self, options: Options) -> bool:
        """Return whether its settings or tokens show a compiled model that was saved again."""
        if self._trained or REPAIR_KEY in self.config:
            return False
        if READING_KEY in self.config and not options.given:
            return True
        return not set(options.given) - {"tokens"} and self._compiled_alphabet(options) is not None

    def _compiled_alphabet(self, options: Options) -> Alphabet | None:
        vocabulary = self._vocabulary(options)
        if vocabulary is None or self.classes or len(vocabulary.ids) != self.tokens:
            return None
        names = tuple(sorted(vocabulary.ids, key=vocabulary.ids.__getitem__))
        symbols, specials = names[: -len(SPECIAL_TOKENS)], names[-len(SPECIAL_TOKENS) :]
        return Alphabet(symbols) if specials == SPECIAL_TOKENS else None

    def _as_compiled(self, model: Transformer, options: Options) -> Acceptor | None:
        """Return the model with the rule that it was compiled with, if its weights show one.

        A recogniser never raises a symbol's logit, nor a language model that of <accept>.
        """
        if (alphabet := self._compiled_alphabet(options)) is None:
            return None
        ids, is_used = alphabet.special_ids, model.unembedding.live
        rule: Verdict | NextSymbol = Verdict(ids["<accept>"], ids["<reject>"])
        if is_used[ids["</s>"]] or is_used[: alphabet.other].any():
            if is_used[ids["<accept>"]]:
                return None
            rule = NextSymbol(ids["</s>"], ids["<reject>"])
        return Acceptor(model, alphabet, rule, ids["<s>"])
