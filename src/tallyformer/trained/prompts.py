"""A pretrained language model that is asked about a word in a prompt."""

from __future__ import annotations

import inspect
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from tallyformer.core.budget import check_deadline
from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Alphabet, Ids, Truths, quote
from tallyformer.formats.importers.checkpoint import Checkpoint, is_checkpoint, places_of
from tallyformer.formats.importers.conventions import Options
from tallyformer.trained.subjects import Subject, listed
from tallyformer.trained.torch_modules import calling_transformers, pretrained
from tallyformer.transformer.dense import require_numbers
from tallyformer.transformer.weights import Array

Tokens = tuple[int, ...]

_WORD = "{word}"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_HUB_FILES = ["*.json", "model*.safetensors", "*.model", "merges.txt", "vocab.txt"]  # no pickles
_TOKENS = 1024  # read at once, since each may have a logit for 100,000 tokens
_EXAMPLE = (0, 0, 1, 0, 1, 1)  # the word whose tokens a report shows: runs, and changes


class OfPrompt(Subject):
    """It accepts a word if, after the prompt, one answer is likelier than the other.

    An answer's likelihood is the product of its tokens' probabilities, and the *margin* is the
    difference of the two logarithms.
    """

    usual_words = 1000

    def __init__(
        self, name: str, options: Options, symbols: Sequence[str], device: str | None, dtype: object
    ) -> None:
        self.prompt, self.alphabet = str(options.prompt), Alphabet(tuple(symbols))
        for option in sorted({*options.given} - {"prompt", "accept", "reject"}):
            raise TallyformerError(f"--{option.replace('_', '-')} does not apply with --prompt")
        if _WORD not in self.prompt:
            raise TallyformerError(f"the prompt needs {_WORD}, which stands for each word")
        if not (options.accept and options.reject):
            raise TallyformerError("give both answers, as in --accept ' yes' --reject ' no'")
        self.replies = options.accept, options.reject
        checkpoint = Checkpoint(_folder_of(name))
        if checkpoint.classes:
            raise TallyformerError(f"{name}: a classifier cannot answer a prompt")
        self.tokenizer, self.places = _tokenizer_of(checkpoint), places_of(checkpoint.config)
        for text in (*self.alphabet.symbols, *self.replies):
            tokens = self.tokenizer(text, add_special_tokens=False).input_ids
            if self.tokenizer.unk_token_id in tokens:
                raise TallyformerError(f"{name}: its tokenizer has no tokens for {quote(text)}")
        self.has_encoder = bool(checkpoint.config.get("is_encoder_decoder"))
        kind = "Seq2SeqLM" if self.has_encoder else "CausalLM"
        self.module: Any = pretrained(checkpoint, device, dtype, kind)
        marked = self.tokenizer("a")["input_ids"]
        self.start = marked[:1] if marked[:1] == [self.tokenizer.bos_token_id] else []

    @property
    def feeding(self) -> str:
        word = np.array(_EXAMPLE, np.int32) % len(self.alphabet.symbols)
        (prompt, accept), (_, reject) = self._questions(word)
        tokens = [" ".join(map(quote, map(self._spelled, x))) for x in (prompt, accept, reject)]
        return (
            f"the model was given the prompt {quote(self.prompt)}, over the alphabet "
            f"{listed(self.alphabet.symbols)};\n"
            f"with the word {self._text(word)}, its tokens are {tokens[0]};\n"
            f"it accepts if {tokens[1]} is likelier than {tokens[2]}"
        )

    def require_room(self, length: int) -> None:
        self._questions(np.arange(length, dtype=np.int32) % len(self.alphabet.symbols))

    def verdicts(self, words: Sequence[Ids]) -> Truths:
        return self.verdicts_with_margins(words)[0]

    def verdicts_with_margins(self, words: Sequence[Ids]) -> tuple[Truths, Array]:
        questions = [each for word in words for each in self._questions(word)]
        accept, reject = self._likelihoods(questions).reshape(-1, 2).T
        return accept > reject, abs(accept - reject)

    def _text(self, word: Ids) -> str:
        return self.alphabet.join(self.alphabet.symbols[k] for k in word)

    def _spelled(self, token: int) -> str:
        return str(self.tokenizer.decode([token], clean_up_tokenization_spaces=False))

    def _questions(self, word: Ids) -> list[tuple[Tokens, Tokens]]:
        """Return, for each answer, the tokens that the model is given and those that it must give.

        Without an encoder, the prompt and the answer are one text, whose tokens may span the two.
        """
        text = self.prompt.replace(_WORD, self._text(word))
        if self.has_encoder:
            given = self.tokenizer(text)["input_ids"]
            due = self.tokenizer(list(self.replies), add_special_tokens=False)["input_ids"]
        else:
            wholes = self.tokenizer([text + x for x in self.replies], add_special_tokens=False)
            first, second = wholes["input_ids"]
            shared = np.argmax([*map(int.__ne__, first, second), True])
            given, due = [*self.start, *first[:shared]], [first[shared:], second[shared:]]
        if not (given and all(due)) or due[0] == due[1]:
            raise TallyformerError(
                "the prompt needs a token before the answers, and neither answer may have the "
                "other's tokens or only the start of them"
            )
        if self.places and len(given) + max(map(len, due)) - 1 > self.places:
            raise TallyformerError(
                f"with a word of {len(word):,} symbols the prompt has {len(given):,} tokens, "
                f"which with an answer is past the model's {self.places:,} positions"
            )
        return [(tuple(given), tuple(each)) for each in due]

    def _likelihoods(self, questions: list[tuple[Tokens, Tokens]]) -> Array:
        """Return each answer's log-likelihood. Inputs of one shape go together, with no padding."""
        by_shape: dict[tuple[int, int], dict[tuple[Tokens, Tokens], list[int]]] = {}
        for number, (given, due) in enumerate(questions):
            inputs = by_shape.setdefault((len(given), len(due)), {})
            inputs.setdefault((given, due[:-1]), []).append(number)  # answers may share a pass
        found = np.zeros(len(questions))
        for shape, inputs in by_shape.items():
            rows, size = list(inputs), max(1, _TOKENS // sum(shape))
            for batch in (rows[start : start + size] for start in range(0, len(rows), size)):
                for row, scores in zip(batch, self._log_probabilities(batch), strict=True):
                    for number in inputs[row]:
                        found[number] = scores[np.arange(shape[1]), questions[number][1]].sum()
        require_numbers(found)
        return found

    def _log_probabilities(self, batch: list[tuple[Tokens, Tokens]]) -> Array:
        """Return [input, place, token], after each prompt and after each token of its answer."""
        check_deadline()
        module, places = self.module, len(batch[0][1]) + 1
        ids = {"input_ids": [given + begun for given, begun in batch]}
        if self.has_encoder:
            start = module.config.decoder_start_token_id
            ids["input_ids"] = [given for given, _ in batch]
            ids["decoder_input_ids"] = [(start, *begun) for _, begun in batch]
        inputs: dict[str, Any] = {k: torch.tensor(x, device=module.device) for k, x in ids.items()}
        if "logits_to_keep" in inspect.signature(module.forward).parameters:
            inputs["logits_to_keep"] = places
        with torch.inference_mode():
            logits = module(**inputs).logits[:, -places:]
            return np.asarray(logits.float().log_softmax(dim=2).cpu().numpy())


def _folder_of(name: str) -> Path:
    """Return the model's folder, which is downloaded if this names none but a model on the hub."""
    folder = Path(name)
    if not folder.exists() and _HUB_NAME.fullmatch(name):
        from huggingface_hub import snapshot_download

        missing = f"{name}: there is no such folder, and Hugging Face did not give it"
        with calling_transformers(missing):
            folder = Path(snapshot_download(name, allow_patterns=_HUB_FILES))
    if not is_checkpoint(folder):
        raise TallyformerError(f"{name}: --prompt needs a Hugging Face model, or its folder")
    return folder


def _tokenizer_of(checkpoint: Checkpoint) -> Any:
    folder = checkpoint.folder
    with calling_transformers(f"{folder}: a prompt needs its tokenizer"):
        if not any(folder.glob("tokenizer*.json")) and not any(folder.glob("vocab.*")):
            raise ValueError("it has none")
        return transformers.AutoTokenizer.from_pretrained(
            folder, local_files_only=True, trust_remote_code=False, model_max_length=1 << 30
        )
