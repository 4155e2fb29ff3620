"""From whatever a user calls a model to something that can be asked about words."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tallyformer import examples
from tallyformer.core.budget import Budget
from tallyformer.core.errors import TallyformerError, Unsupported, require_extra
from tallyformer.core.files import StrPath, note_input
from tallyformer.core.limits import MAX_FORMULA_SECONDS, MAX_NUMPY_WEIGHT_BYTES, MAX_TESTED_LENGTH
from tallyformer.core.manifest import has_manifest
from tallyformer.core.words import Alphabet
from tallyformer.formats.folder import llama, storage
from tallyformer.formats.importers.checkpoint import (
    Checkpoint,
    Trained,
    classifies_tokens,
    is_checkpoint,
    places_of,
    with_stored,
)
from tallyformer.formats.importers.config import READING_KEY, TRAINING_KEY, UnknownKey
from tallyformer.formats.importers.conventions import (
    NOTHING_AT_FIRST,
    READOUTS_HELP,
    ZERO_CLASS,
    Conventions,
    Options,
    Vocabulary,
    listed_names,
    settle,
)
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.function import Function
from tallyformer.languages.language import Language, names_automaton, read_language, split_symbols
from tallyformer.model import Model
from tallyformer.temporal.program import Program
from tallyformer.trained.subjects import (
    OfAnswerer,
    OfWeights,
    Subject,
    config_of,
    own_ids,
)
from tallyformer.transformer.weights import (
    Acceptor,
    Array,
    Foreign,
    Greedy,
    Verdict,
)

AnyModel = StrPath | Model | Language | Callable[..., Any]


def sources_of(
    models: AnyModel | Sequence[AnyModel],
    options: Options,
    lengths: range,
    device: str | None,
    dtype: object,
) -> dict[str, Source]:
    """Return one model or each of a list, by names that differ."""
    listed: Sequence[Any] = models if isinstance(models, list | tuple) else [models]
    if not listed:
        raise TallyformerError("give at least one model")
    sources: dict[str, Source] = {}
    for number, model in enumerate(listed, 1):
        source = Source(model, options, lengths, device, dtype)
        sources[f"{source.name} ({number})" if source.name in sources else source.name] = source
    return sources


@dataclass(frozen=True)
class Source:
    """A model, with all that the user says of how to run and read it."""

    model: AnyModel
    options: Options
    lengths: range
    """The lengths of the words that it can be asked about."""
    device: str | None = None
    dtype: object = None

    @property
    def name(self) -> str:
        if isinstance(self.model, str | os.PathLike):
            return str(self.model)
        return str(getattr(self.model, "__name__", type(self.model).__name__))

    def weights(self, subject: Subject) -> OfWeights:
        """Return the subject that `open` gave as plain weights, or raise `Unsupported`."""
        if self._asks_for_torch:
            raise Unsupported("--device and --dtype ask about its pass in PyTorch")
        if isinstance(subject, OfWeights):
            return subject
        if isinstance(subject, OfAnswerer) and isinstance(subject.inner, Model):
            acceptor = subject.inner.acceptor
            if acceptor.bos is None and acceptor.empty is not None:
                raise Unsupported("it reads the empty word as a token of its own")
            return OfWeights(acceptor.transformer, _conventions(acceptor, subject.alphabet.symbols))
        if _is_module(self.model):
            from tallyformer.trained.live import weights_of

            return weights_of(subject, self.lengths[-1])  # type: ignore[arg-type]
        raise subject.without_weights

    def open(self, symbols: Sequence[str] | None) -> Subject:
        """Open the model to read words of these symbols, or else of its own."""
        if symbols is None and self.options.alphabet is not None:
            symbols = split_symbols(self.options.alphabet)
        source = replace(self, options=replace(self.options, alphabet=None))
        match self.model:
            case str() | os.PathLike() if self.options.prompt is not None:
                require_extra("torch", "torch", "transformers")
                from tallyformer.trained.prompts import OfPrompt

                return OfPrompt(self.name, source.options, symbols or (), self.device, self.dtype)
            case _ if self.options.prompt is not None:
                raise TallyformerError("a prompt needs a model's folder, or its name on the hub")
            case str() | os.PathLike() if str(self.model).lower().endswith(".fo"):
                source._refuse_options("a formula is no network", even_device=True)
                return _of_formula(str(self.model), symbols)
            case str() | os.PathLike() if _names_language(str(self.model)):
                language = read_language(self.model, alphabet=symbols or ())
                return replace(source, model=language).open(symbols)
            case str() | os.PathLike():
                return source._of_folder(Path(self.model), symbols)
            case Model():
                return source._of_model(self.model.acceptor, symbols)
            case Program() | Automaton():
                source._refuse_options("a language is no network", even_device=True)
                if self.model.kind == "tagger":
                    own_ids(self.model.alphabet, symbols or ())
                return OfAnswerer(self.model, symbols)
            case _ if callable(self.model):
                return source._of_callable(self.model, symbols)
        raise TallyformerError(
            f"expected a folder, a model, a module or a function, not a {type(self.model).__name__}"
        )

    @property
    def _asks_for_torch(self) -> bool:
        return self.device is not None or self.dtype is not None

    def _refuse_options(self, reason: str, *, even_device: bool = False) -> None:
        given = self.options.given
        if self.options.readout == "labels":  # which can be had from anything
            given.remove("readout")
        if even_device and self._asks_for_torch:
            given.append("device or dtype")
        if given:
            raise TallyformerError(f"{reason}, so {given[0]} does not apply")

    def _of_model(self, acceptor: Acceptor, symbols: Sequence[str] | None) -> Subject:
        """Open a `Model`, which needs no option unless it is to be read at its first place."""
        others = replace(self, options=replace(self.options, first_place=None))
        others._refuse_options("a Model says how to read it")
        if self.options.first_place:
            if acceptor.transformer.reads_from_the_left or not isinstance(acceptor.rule, Verdict):
                raise TallyformerError(NOTHING_AT_FIRST)
            acceptor = replace(acceptor, rule=replace(acceptor.rule, place=0))
        return self._of_acceptor(acceptor, symbols, None)

    def _of_folder(self, path: Path, symbols: Sequence[str] | None) -> Subject:
        """Open a folder. A small model that we can read runs in NumPy, which starts sooner."""
        checkpoint = Checkpoint(path) if is_checkpoint(path) else None
        says_how = has_manifest(path) or (checkpoint and TRAINING_KEY in checkpoint.config)
        if says_how and self.options == Options(readout="labels"):
            return replace(self, options=Options())._of_folder(path, symbols)
        is_ours = has_manifest(path) and not self.options.given
        if checkpoint is None or is_ours or checkpoint.is_compiled(self.options):
            acceptor, _ = storage.load(path, self.options)
            return self._of_acceptor(acceptor, symbols, checkpoint)
        conventions = checkpoint.conventions(self.options, symbols)
        obstacle = Unsupported(f"{path}: it is past the limit of {MAX_NUMPY_WEIGHT_BYTES:,} bytes")
        if not self._asks_for_torch and checkpoint.size <= MAX_NUMPY_WEIGHT_BYTES:
            try:
                weights = OfWeights(checkpoint.transformer(), conventions)
                weights.stored_as = checkpoint.stored_as
                return weights
            except Unsupported as error:
                obstacle = error
        if isinstance(obstacle, UnknownKey) and not importlib.util.find_spec("transformers"):
            raise obstacle
        subject = self._in_transformers(checkpoint, conventions)
        subject.without_weights = obstacle
        return subject

    def _in_transformers(self, checkpoint: Checkpoint, conventions: Conventions) -> Subject:
        require_extra("torch", "torch", "transformers")
        from tallyformer.trained.torch_modules import OfModule, pretrained

        for shard in checkpoint.shards:
            note_input(shard)
        module = pretrained(checkpoint, self.device, self.dtype)
        return OfModule(module, conventions, checkpoint.tokens or 1, None)

    def _of_acceptor(
        self, acceptor: Acceptor, symbols: Sequence[str] | None, checkpoint: Checkpoint | None
    ) -> Subject:
        if not self._asks_for_torch and acceptor.foreign is None:
            own_ids(acceptor.alphabet, symbols or ())
            return OfAnswerer(Model(acceptor), symbols)
        conventions = _conventions(acceptor, symbols)
        if not self._asks_for_torch:
            return OfWeights(acceptor.transformer, conventions)
        if checkpoint is not None:  # casting a Llama afterwards would round its frequencies too
            return self._in_transformers(checkpoint, conventions)
        if llama.is_llama(acceptor) and self.dtype is not None:
            raise TallyformerError("to run a compiled model in another dtype, give its folder")
        module = Model(acceptor).to_torch()
        from tallyformer.trained.torch_modules import OfModule, moved

        size = len(acceptor.transformer.embedding)
        return OfModule(moved(module, self.device, self.dtype), conventions, size, None)

    def _of_callable(self, model: Callable[..., Any], symbols: Sequence[str] | None) -> Subject:
        if self.options.tokens is not None or _is_module(model):
            require_extra("torch", "torch")
            return self._of_module(model, symbols)
        self._refuse_options("without tokens a function takes a word", even_device=True)
        return OfAnswerer(Function(model, symbols or ()), None)

    def _of_module(self, model: Callable[..., Any], symbols: Sequence[str] | None) -> Subject:
        """Open a module. One that we made, or that was loaded from our folder, needs no tokens."""
        from tallyformer.trained.live import transformers_in
        from tallyformer.trained.torch_modules import OfModule, moved

        module, config = moved(model, self.device, self.dtype), config_of(model)
        stored = getattr(module, READING_KEY, None) or config.get(READING_KEY)
        options = with_stored(config, self.options, Path(self.name))
        if options.tokens is not None:
            return replace(self, options=options)._with_tokens(module, options.tokens, symbols)
        if stored:
            self._refuse_options("this module says how to read it")
            acceptor = storage.acceptor_of(stored, transformers_in(module, None)[0])
            conventions = _conventions(acceptor, symbols)
            subject = OfModule(module, conventions, len(acceptor.transformer.embedding), None)
            subject.reads_any_symbol = not acceptor.alphabet.closed
            return subject
        if TRAINING_KEY in config:
            trained, places = Trained(config[TRAINING_KEY]), places_of(config)
            options = trained.completed(options)
            conventions = settle(options, trained.vocabulary, places=places, symbols=symbols)
            return OfModule(module, conventions, config["vocab_size"], None)
        raise TallyformerError(
            'a module does not say how to read it; give its tokens by id, as in tokens="a b '
            f'<s> <sep> </s> <pad>", and a readout:\n{READOUTS_HELP}'
        )

    def _with_tokens(
        self, module: Callable[..., Any], tokens: str | Sequence[str], symbols: Sequence[str] | None
    ) -> Subject:
        """Open a module by its tokens. One word is tried first, to see if it is a classifier."""
        from tallyformer.trained.torch_modules import OfModule, device_of, logits_of

        config, options = config_of(module), self.options
        if classifies_tokens(config) and options.readout is None:
            options = replace(options, readout="labels" if options.accept is None else "verdict")
        named, places = Vocabulary.listed(tokens, None, config), places_of(config)
        has_start = named.start is not None if options.prepend is None else bool(options.prepend)
        is_closed = named.separator is not None and options.readout in (None, "verdict")
        is_closed = is_closed if options.append is None else bool(options.append)
        markers = sum([has_start, is_closed])
        length = min(self.lengths[0] + markers, places or MAX_TESTED_LENGTH)
        word = np.zeros((1, max(1, length)), np.int32)
        trial = logits_of(module, word, device_of(module, self.device))
        size, classes = config.get("vocab_size"), None
        if not _has_classes(trial, options, config):
            size = trial.shape[2]
        else:
            labels = config.get("id2label") or {}
            outputs = trial.shape[-1] if trial.ndim > 1 else 1
            classes = [str(labels.get(k, k)) for k in range(outputs)]
            classes = classes if len(classes) > 1 else [ZERO_CLASS, *classes]
        if classes is None and options.readout is None:
            raise TallyformerError(f"a module does not say how to read it; give\n{READOUTS_HELP}")
        vocabulary = Vocabulary.listed(tokens, size, config)
        conventions = settle(options, vocabulary, places=places, classes=classes, symbols=symbols)
        subject = OfModule(module, conventions, max(vocabulary.ids.values()) + 1, self.device)
        subject.classes, subject.padded_to = classes, max(0, length - markers)
        subject.picks_its_place = trial.ndim < 3
        return subject


def _has_classes(logits: Array, options: Options, config: dict[str, Any]) -> bool:
    """Return whether a module's outputs are classes, and not its tokens."""
    if logits.ndim < 3 or classifies_tokens(config):
        return True
    outputs: int = logits.shape[2]
    if options.readout == "labels":
        tokens, labels = (listed_names(x or ()) for x in (options.tokens, options.labels))
        return outputs != len(tokens) or outputs == len(labels)
    return options.readout == "verdict" and outputs <= 2


def _is_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def _of_formula(path: str, symbols: Sequence[str] | None) -> Subject:
    from tallyformer.firstorder.answering import FormulaFile

    formula = FormulaFile(path, Budget(seconds=MAX_FORMULA_SECONDS))
    if formula.formula.parameters:
        raise TallyformerError(f"{path}: its last formula has free variables, so it has no verdict")
    return OfAnswerer(formula, symbols)


def _names_language(name: str) -> bool:
    has_suffix = name.lower().endswith((".crasp", ".cr", ".foc"))
    is_program = has_suffix or name.startswith(examples.PREFIX)
    return (is_program or names_automaton(name)) and not Path(name).is_dir()


def _conventions(acceptor: Acceptor, symbols: Sequence[str] | None) -> Conventions:
    own = acceptor.alphabet
    alphabet = Alphabet(own.symbols if symbols is None else tuple(symbols))
    foreign = acceptor.foreign or Foreign(tuple(range(own.other + 1)), None, None)
    tokens = tuple(foreign.symbols[k] for k in own_ids(own, alphabet.symbols))
    if isinstance(acceptor.rule, Greedy) and acceptor.rule.separator not in tokens:
        raise TallyformerError("the language has no symbol for the model's separator")
    unused = tuple(a for a in own.symbols if a not in alphabet.index)
    ends = ["" if acceptor.bos is None else "<s>", "" if foreign.closing is None else "<sep>"]
    fed = f"`{' word '.join(ends).strip()}`"
    return Conventions(
        alphabet,
        acceptor.rule,
        acceptor.bos,
        replace(foreign, symbols=tokens),
        unused,
        fed,
        llama.is_llama(acceptor),
    )
