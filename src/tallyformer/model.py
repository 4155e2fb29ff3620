"""A model as users hold it: weights to run, save and export, and what is known about them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableSequence, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeVar, Unpack

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.answers import Answer, Answerer, Kind, no_verdict
from tallyformer.core.errors import TallyformerError, require_extra, warn
from tallyformer.core.files import StrPath
from tallyformer.core.guarantee import Guarantee
from tallyformer.core.notes import Direction, Tested
from tallyformer.core.words import Alphabet, Batch, Ids, Truths, Word
from tallyformer.formats.description import Described, as_html
from tallyformer.runtime.generation import generate
from tallyformer.runtime.prefixes import PrefixReader
from tallyformer.runtime.reading import Runtime
from tallyformer.temporal.program import Program
from tallyformer.temporal.text.parser import parse
from tallyformer.transformer import dense
from tallyformer.transformer.weights import Array, Greedy, Labels, named_weights

if TYPE_CHECKING:
    import torch

    from tallyformer.formats.importers.conventions import Reading

_SizedWord = TypeVar("_SizedWord", bound=Sized)


@dataclass(frozen=True, eq=False, repr=False)
class Model(Described, Answerer):
    """A transformer that decides words. Every answer comes from its weights.

    Threads may share it, and it pickles, so it can be sent to other processes.
    """

    _warned: bool = field(default=False, init=False)

    @property
    def alphabet(self) -> Alphabet:
        return self.acceptor.alphabet

    @property
    def kind(self) -> Kind:
        return self.acceptor.kind

    @property
    def label_names(self) -> tuple[str, ...]:
        rule = self.acceptor.rule
        return rule.names if isinstance(rule, Labels) else super().label_names

    @property
    def layers(self) -> int:
        return len(self.acceptor.transformer.blocks)

    @property
    def width(self) -> int:
        return self.acceptor.transformer.width

    @property
    def parameters(self) -> int:
        return self.acceptor.transformer.parameters

    @property
    def weights(self) -> dict[str, Array]:
        """Return a copy of each weight and bias, by a name such as ``block0.query.weight``.

        A matrix has a row for each output. The heads lie side by side, each with its own keys.
        """
        return {name: array.copy() for name, array in named_weights(self.acceptor.transformer)}

    @cached_property
    def directions(self) -> Mapping[str, Direction]:
        """Return, for each stored definition, where to read it and the circuit that computes it."""
        stored = self.notes.directions if self.notes else {}
        return {name: replace(place, width=self.width) for name, place in stored.items()}

    @property
    def tested(self) -> Tested | None:
        """Return the test that a `smooth` model passed when it was compiled."""
        return self.notes.tested if self.notes else None

    @property
    def guarantee(self) -> Guarantee:
        """Return the lengths up to which the model is proved to agree with its program."""
        return self.notes.guarantee if self.notes else Guarantee()

    @property
    def estimate(self) -> int | None:
        """Return, where no length is proved, one up to which the model is expected to be right."""
        return self.notes.estimate if self.notes else None

    @cached_property
    def program(self) -> Program:
        """Return the program that the model was compiled from."""
        if self.notes is None:
            raise TallyformerError("this model was not compiled from a program")
        program = parse(self.notes.source, name="<the model's program>")
        program._number_symbols_as(self.alphabet)
        return program

    def accepts(self, word: Word) -> bool:
        [[verdict]] = self.decide([self.alphabet.encode_one(word, narrow=True)])
        return bool(verdict)

    def accepts_batch(
        self, words: Iterable[Word], *, threads: int | None = None
    ) -> NDArray[np.bool_]:
        """Decide each word. Large batches spread over ``threads``, by default all cores."""
        [verdicts] = self.decide([self.alphabet.encode_batch(words)], threads)
        return verdicts

    def accepts_file(
        self, path: StrPath, *, labels: MutableSequence[bool | None] | None = None
    ) -> Iterator[NDArray[np.bool_]]:
        """Stream the verdicts on a file or table of words, an array at a time, in constant memory.

        The label of each row of a table is appended to ``labels`` before its verdict is given.
        """
        return self.decide(self.alphabet.read(path, labels))

    def generate(
        self, *, prompt: Word = "", count: int = 1, max_length: int = 1000, seed: int | None = None
    ) -> Iterator[list[str]]:
        """Sample whole words, prompt included, from a language model, at constant cost a symbol.

        A sample that has not ended by ``max_length`` symbols, or reaches a prefix that allows
        nothing, is drawn again; so every word given is one that the model accepts.
        """
        words = generate(self._runtime, self.alphabet.encode(prompt), count, max_length, seed)
        self._warn_once_if_unproved()
        watch = _LengthWatch(self)
        return ([self.alphabet.symbols[token] for token in word] for word in watch.words(words))

    def answer(self, prompt: Word) -> list[str]:
        """Return the greedy continuation of a prompt, for a model with the read-out `answer`.

        The prompt's separator may be left out. The answer stops at the end token, or with a warning
        at another token that is no symbol, or where the model has no more positions.
        """
        acceptor, word = self.acceptor, self.alphabet.encode(prompt).tolist()
        if not (isinstance(rule := acceptor.rule, Greedy) and (foreign := acceptor.foreign)):
            raise TallyformerError("only a model with --readout answer answers prompts")
        separator = foreign.symbols.index(rule.separator)
        word += [separator] * (separator not in word)
        start, longest = len(word), foreign.longest(acceptor.bos) or 2 * len(word) + 8
        while True:
            tokens = acceptor.tokens(np.array(word, np.int32))
            token = int(dense.forward(acceptor.transformer, tokens).logits[-1].argmax())
            if token not in foreign.symbols or len(word) >= longest:
                break
            word.append(foreign.symbols.index(token))
        if token != rule.end:
            cause = "ran out of positions" if token in foreign.symbols else f"gave token {token}"
            warn(f"the answer has no end: after {len(word) - start} symbols the model {cause}")
        return [self.alphabet.symbols[k] for k in word[start:]]

    def activations(self, word: Word) -> dict[str, Array]:
        """Return each of `directions`' coordinates at each position but BOS, over its scale."""
        ids = self.alphabet.encode(word)
        self._warn_once_if_unproved()
        [_] = _LengthWatch(self).words([ids])
        if self.notes and self.notes.construction == "smooth":
            residuals = self.forward(word).residuals
            return {
                name: residuals[d.layer][1:] @ d.vector / d.scale
                for name, d in self.directions.items()
            }
        record = self._probed.record(ids)
        return dict(zip(self.directions, record[len(record) - len(ids) :].T, strict=True))

    def forward(self, word: Word) -> dense.Activations:
        """Run the plain quadratic pass, for the residual stream at each layer and the logits."""
        tokens = self.acceptor.tokens(self.alphabet.encode(word))
        if not len(tokens):
            raise TallyformerError("this model has no BOS, so the empty word has no activations")
        self._warn_once_if_unproved()
        return dense.forward(self.acceptor.transformer, tokens)

    def attention(self, word: Word) -> Array:
        """Return the attention patterns on a word, as [block, head, query, key].

        Queries and keys are the places of `tokens`. Each query's weights add up to 1.
        """
        blocks, residuals = self.acceptor.transformer.blocks, self.forward(word).residuals
        pieces = map(dense.attention_weights, blocks, residuals)
        weights = np.array([np.concatenate(list(rows), axis=1) for rows in pieces])
        return np.asarray(weights / weights.sum(axis=-1, keepdims=True))

    def save(self, folder: StrPath, *, force: bool = False) -> None:
        """Write the folder all at once. Without ``force``, only an unchanged model is replaced."""
        from tallyformer.formats.folder.storage import save

        save(self.acceptor, self.notes, folder, force=force)

    def export(self, path: StrPath, *, to: Literal["onnx", "gguf"], force: bool = False) -> None:
        """Write the weights as one file for another runtime. ``force`` replaces any file."""
        if to not in ("onnx", "gguf"):
            raise TallyformerError(f"the format is onnx or gguf, not {to!r}")
        require_extra(to, to)
        if to == "onnx":
            from tallyformer.formats.exporters.onnx import write_onnx

            as_compiled = self.guarantee.runtime is not None
            write_onnx(self.acceptor, path, as_compiled=as_compiled, force=force)
            self._warn_if_unproved()
        else:
            from tallyformer.formats.exporters.gguf import write_gguf

            write_gguf(self.acceptor, self.guarantee, path, force=force)

    def to_torch(self) -> torch.nn.Module:
        """Return an ordinary module in eval mode, from token ids [batch, places] to logits."""
        require_extra("torch", "torch", "transformers")
        from tallyformer.formats.exporters.torch import to_module

        self._warn_if_unproved()
        return to_module(self.acceptor)

    def tokens(self, word: Word) -> list[int]:
        """Return the token ids that the transformer reads for a word, BOS included."""
        return list(self.acceptor.tokens(self.alphabet.encode(word)).tolist())

    def __reduce__(self) -> tuple[object, ...]:
        """Copy the model without its caches, which other threads may be filling."""
        program = vars(self).get("program")  # a fresh model's own has more brackets than its text
        return Model, (self.acceptor, self.notes), {"program": program} if program else None

    def __repr__(self) -> str:
        kind = f"{self.notes.construction}, " if self.notes else ""
        sizes = f"{self.layers} layers, width {self.width}, {self.parameters:,} parameters"
        return f"<Model: {kind}{sizes}>"

    def _repr_html_(self) -> str:
        return as_html(self)

    @cached_property
    def _runtime(self) -> Runtime:
        return Runtime(self.acceptor)

    @cached_property
    def _probed(self) -> Runtime:
        taps = [(place.layer, place.dimension or 0) for place in self.directions.values()]
        return Runtime(self.acceptor, taps)

    @cached_property
    def _prefix_reader(self) -> PrefixReader:
        return PrefixReader(self.acceptor)

    def allowed(self, rows: Ids) -> Truths:
        return self._prefix_reader.allowed(rows)

    def answers(self, batches: Iterable[Batch]) -> Iterator[list[Answer]]:
        self._warn_once_if_unproved()
        watch = _LengthWatch(self)
        return self._prefix_reader.answers(watch.batches(batches))

    def decide(self, batches: Iterable[Batch], threads: int | None = None) -> Iterator[Truths]:
        if isinstance(self.acceptor.rule, Labels):
            raise no_verdict()
        self._warn_once_if_unproved()
        watch = _LengthWatch(self)
        return self._runtime.decide(watch.batches(batches), threads)

    def _overrun(self, length: int) -> str | None:
        """Return which limit a word of this length is past, if there is one."""
        watch = _LengthWatch(self)
        return watch.overrun if watch.limit is not None and length > watch.limit else None

    def _warn_if_unproved(self) -> None:
        """Warn past the proved or tested length. An imported model has no program to fail."""
        if self.notes is not None and self.guarantee.runtime is None and self.tested is None:
            warn(f"no length is proved for this model: {self.notes.why_unproved}")

    def _warn_once_if_unproved(self) -> None:
        if not self._warned:
            self._warn_if_unproved()
            object.__setattr__(self, "_warned", True)


def load(
    folder: StrPath, *, alphabet: str | Sequence[str] | None = None, **reading: Unpack[Reading]
) -> Model:
    """Return the model in a folder.

    Args:
        folder: One that `Model.save` wrote, or a Hugging Face folder of a GPT-2, Llama, Mistral,
            Qwen2, Qwen3 or GPT-NeoX.
        alphabet: Which of a Hugging Face model's tokens are symbols. By default all plain ones.
        reading: The reading options, such as ``tokens`` and ``readout``, for a folder that does
            not say how to read its model.

    Returns:
        A `Model`.

    Raises:
        TallyformerError: The folder is damaged, does not say how to read it, or has a part or a
            setting that is not supported. The message names that.
    """
    from tallyformer.formats.folder.storage import load
    from tallyformer.formats.importers.conventions import Options

    return Model(*load(folder, Options(**reading, alphabet=alphabet)))


class _LengthWatch:
    """Passes words on, and warns of the first past the proved length, or else the estimated one."""

    def __init__(self, model: Model) -> None:
        self.limit, self.basis = model.guarantee.runtime, "proved"
        if self.limit is None:
            self.limit = model.estimate
            self.basis = "built and tested" if model.tested else "estimated, not proved, to be safe"

    def words(self, words: Iterable[_SizedWord]) -> Iterator[_SizedWord]:
        for number, word in enumerate(words, 1):
            if self.limit is not None and len(word) > self.limit:
                self._warn(number)
            yield word

    def batches(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        finished = 0  # words
        carried = 0  # symbols of the word that earlier batches left unfinished
        for batch in batches:
            if self.limit is not None and carried + len(batch.ids) > self.limit:
                lengths = np.diff(batch.ends, prepend=-carried, append=len(batch.ids))
                if (too_long := lengths > self.limit).any():
                    self._warn(finished + int(too_long.argmax()) + 1)
            if len(batch.ends):
                carried = len(batch.ids) - int(batch.ends[-1])
            else:
                carried += len(batch.ids)
            finished += len(batch.ends)
            yield batch

    @property
    def overrun(self) -> str:
        return f"past the {self.limit:,} symbols {self.basis} for this model"

    def _warn(self, number: int) -> None:
        warn(f"word {number} is {self.overrun}")
        self.limit = None
