"""The folder of a model that `train` made: a stock GPT-2 or Llama, which says how to read it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from tallyformer.core.files import StrPath
from tallyformer.core.manifest import FORMAT_VERSION, write_json
from tallyformer.core.words import Alphabet
from tallyformer.formats.folder import card, storage, tokenizer
from tallyformer.formats.importers.architectures import GPT2, LLAMA
from tallyformer.formats.importers.config import TRAINING_KEY
from tallyformer.formats.tensors import write_tensors
from tallyformer.transformer.weights import Array

Positions = Literal["none", "learned", "rope"]
TrainedReadout = Literal["sets", "verdict", "answer", "labels"]

_HIDDEN = 4  # neurons in a feed-forward layer for each of the width, as in GPT-2
_MEANINGS = {
    "sets": "A symbol may follow a prefix where its logit is positive, and so may the end, `</s>`.",
    "verdict": "A word is accepted if, after it, the logit of `<accept>` is above `<reject>`'s.",
    "answer": "After a prompt and its separator, greedy `generate` gives the answer, then `</s>`.",
    "labels": "The label of a symbol is that of the labels' tokens whose logit is highest there.",
}
_FREEZING = (
    "Its table of positions is all zeros. To keep it so while you fine-tune it, freeze the table: "
    "`model.transformer.wpe.requires_grad_(False)`."
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that decides a trained model's weights, but for the machine."""

    language: str
    symbols: tuple[str, ...]
    length: tuple[int, int]
    longest: int
    """The most symbols in a word that the model can read."""
    readout: TrainedReadout
    separator: str | None
    positions: Positions
    layers: int
    heads: int
    width: int
    steps: int
    learning_rate: float
    seed: int
    labels: tuple[str, ...] | None = None
    start: str | None = None
    """The folder whose weights it started from, if they were not random."""

    @property
    def alphabet(self) -> Alphabet:
        return Alphabet(self.symbols)

    @property
    def tokens(self) -> dict[str, int]:
        """Return the number of each token. A symbol's is its number in the alphabet."""
        alphabet = self.alphabet
        return alphabet.index | alphabet.special_ids | alphabet.label_ids(self.labels or ())


def stock_shape(
    has_rope: bool, places: int, width: int, hidden: int, layers: int, heads: int
) -> dict[str, Any]:
    """Return the settings that give a GPT-2 these sizes, or with RoPE a Llama."""
    keys = (LLAMA if has_rope else GPT2).settings
    sizes = {"places": places, "width": width, "hidden": hidden, "layers": layers, "heads": heads}
    return {
        "architectures": ["LlamaForCausalLM" if has_rope else "GPT2LMHeadModel"],
        "model_type": "llama" if has_rope else "gpt2",
        **{keys[name].name: size for name, size in sizes.items()},
    }


def config(settings: Settings) -> dict[str, Any]:
    """Return config.json, in the terms that `transformers` 4.57 and 5 both read.

    A model without positions is a GPT-2 whose table of positions is all zeros.
    """
    tokens, has_rope, width = settings.tokens, settings.positions == "rope", settings.width
    places, hidden = settings.longest + 1, _HIDDEN * width
    own = stock_shape(has_rope, places, width, hidden, settings.layers, settings.heads)
    if not has_rope:
        own["activation_function"] = "relu"  # which is quick to train, and `verify` bounds best
        own |= dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), 0.0)
    return {
        **own,
        "vocab_size": len(tokens),
        "tie_word_embeddings": False,
        "bos_token_id": tokens["<s>"],
        "eos_token_id": tokens["</s>"],
        "pad_token_id": tokens["<pad>"],
        TRAINING_KEY: {"format_version": FORMAT_VERSION, **asdict(settings)},
    }


def save(
    folder: StrPath,
    settings: Settings,
    weights: Mapping[str, Array],
    report: str,
    *,
    force: bool,
    earlier: Mapping[str, Any] | None = None,
) -> None:
    """Write the folder whole, or not at all. The report of the training goes in its card.

    ``earlier`` is the config.json of a model that it went on from, which may have been edited.
    """
    own = config(settings)
    if earlier is not None:
        own = {**earlier, "dtype": "float32", TRAINING_KEY: own[TRAINING_KEY]}
    alphabet, places = settings.alphabet, settings.longest + 1
    files = {
        "config.json": own,
        **tokenizer.files(settings.tokens, alphabet, places, spaced=not alphabet.by_character),
    }
    facts = asdict(settings) | {"symbols": " ".join(settings.symbols)}
    facts["labels"] = settings.labels and " ".join(settings.labels)
    listed = "\n".join(f"{name}: {value}" for name, value in facts.items() if value is not None)
    advice = _MEANINGS[settings.readout]
    if settings.positions == "none":
        advice += f"\n\n{_FREEZING}"
    text = card.of_trained(report, listed, advice)
    with storage.replacing_model(folder, text, "a trained model", force=force) as fresh:
        for name, content in files.items():
            write_json(fresh / name, content)
        write_tensors(fresh / "model.safetensors", weights, "float32")
