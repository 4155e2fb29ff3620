"""The model card: what somebody who is handed only the folder needs to know."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

from tallyformer.core.words import quote
from tallyformer.formats import description
from tallyformer.formats.description import Described
from tallyformer.transformer.weights import Labels, NextSymbol

NAMES = ("README.md", "MODEL_CARD.md")
"""The card takes the first of these that is not the user's."""

_SEAL = "<!-- Written by Tallyformer, which replaces this file unless you have changed it: {} -->\n"

_METADATA = """\
---
library_name: transformers
pipeline_tag: text-generation
tags:
- tallyformer
---"""

_LOADING = """\
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
model = AutoModelForCausalLM.from_pretrained(folder, dtype="{dtype}")
batch = tokenizer(words, padding=True, return_tensors="pt")"""

_RUNNING = """\
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForCausalLM.from_pretrained(folder)
logits = model(**tokenizer(word, return_tensors="pt")).logits[0, -1]"""

_DECIDING = """\
best = model(**batch).logits[:, -1].argmax(-1)
answers = tokenizer.convert_ids_to_tokens(best.tolist())"""

_SAMPLING = """\
tokens = model.generate(**batch, max_new_tokens=100)
answers = tokenizer.batch_decode(tokens)"""

_ADVICE = """\
- Load it only in a dtype that has a proved length. Never use float16, and never quantise it.
- Choose the dtype in `from_pretrained`. `model.to(torch.bfloat16)` also rounds the frequencies of
  the position encoding. `transformers` 4 loads float64 weights as float32 unless given the dtype.
- Pad on the left, or else read each word at its own last token.
- Use no repetition penalty, and do not train it: one optimiser step destroys these weights.

| Runtime | Tested | Covered by the proof |
|---|---|---|
| Tallyformer | yes | yes |
| `transformers` 4.57 and 5 on a CPU, with PyTorch 2.8 or later | with PyTorch 2.13 | yes |
| PyTorch before 2.8 without MKL, in bfloat16 | no | no |
| llama.cpp on a CPU, float32 cache, no flash attention | yes | to the length for any order |
| Any GPU | no | not with TF32, autocast, bfloat16 sums of reduced precision or a narrowed cache |
| vLLM, SGLang | no | not as they load it by default, which casts float32 to 16 bits |

Nothing has run on a GPU. Tallyformer's `docs/theory/guarantee.md` has the proof and its
assumptions, and says where kernels that split the keys stand."""


_SMOOTH_ADVICE = """\
- Use it only up to the length, and in the dtypes, that it was tested with. Nothing else warns you.
- Choose the dtype in `from_pretrained`. `model.to(…)` also rounds the position encoding.
- Pad on the left, or else read each word at its own last token."""

_USE_IN_PYTORCH = (
    "`tallyformer.load(folder)` opens it, and `.to_torch()` gives a PyTorch module. "
    "`model.safetensors` is the state dict of a `torch.nn.TransformerEncoder`, which "
    "`transformers` does not load. Keep the dtype above."
)


def text(model: Described, *, is_llama: bool) -> str:
    parts = [_METADATA] if is_llama else []
    parts += ["# A Tallyformer model", _fenced(description.headline(model))]
    if model.notes is not None:
        parts += [
            "## Program",
            "The weights were compiled from this program in counting logic. They were not trained.",
            _fenced(model.notes.source),
        ]
    parts += ["## Symbols", *_symbols(model), "## Proved lengths", *_lengths(model), "## Use"]
    parts += _use_in_transformers(model) if is_llama else [_USE_IN_PYTORCH]
    return _sealed(*parts)


def of_trained(scores: str, settings: str, meaning: str) -> str:
    """Return the card of a model from `train`, with a sentence on what its logits mean."""
    return _sealed(
        _METADATA,
        "# A transformer trained by Tallyformer",
        _fenced(scores),
        "These scores are a test. The weights were trained, and come with no guarantee at any "
        "length. `tallyformer audit` tests longer words, and `verify` seeks a proof.",
        "## Settings",
        _fenced(settings),
        "## Use",
        "With the folder's path in `folder` and a text in `word`:",
        _fenced(_RUNNING, "python"),
        f"{meaning} In a batch, pad on the right, and read each word at its own last token.",
    )


def of_repaired(report: str) -> str:
    """Return the card of a model from `repair`."""
    return _sealed(
        _METADATA,
        "# A transformer repaired by Tallyformer",
        _fenced(report),
        "What is proved here holds of these weights as they were written, and not after any "
        "further training or rounding. `tallyformer verify` proves it again.",
    )


def _sealed(*parts: str) -> str:
    body = "\n\n".join(parts) + "\n\n"
    return body + _seal(body)


def is_ours(path: Path) -> bool:
    """Return whether this is a card just as it was written, so that replacing it loses nothing."""
    if path.is_symlink() or not path.is_file():
        return False
    content = path.read_text(encoding="utf-8", errors="replace")
    body = content[: -len(_seal(""))]
    return content == body + _seal(body)


def _seal(body: str) -> str:
    return _SEAL.format(hashlib.sha256(body.encode()).hexdigest()[:16])


def _symbols(model: Described) -> list[str]:
    alphabet = model.acceptor.alphabet
    spaces = "are optional" if alphabet.by_character else "are needed"
    others = "Use no others." if alphabet.closed else "All others count as one further symbol."
    return [
        f"In the order of their tokens. Spaces between them {spaces}. {others}",
        _fenced(" ".join(map(quote, alphabet.symbols))),
    ]


def _lengths(model: Described) -> list[str]:
    parts = [_fenced("\n".join(description.guarantee_lines(model.notes)))]
    if rows := description.guarantee_rows(model.notes):
        rows.insert(1, ["---", "--:", "--:"])
        parts += [
            "\n".join(f"| {' | '.join(row)} |" for row in rows),
            "Lengths are in symbols. PyTorch's fused attention on a CPU sums first; eager "
            "attention and llama.cpp need the last column. The lengths hold for these files as "
            "they were saved, and `tallyformer info` says whether they have been changed since.",
        ]
    return parts


def _use_in_transformers(model: Described) -> list[str]:
    code = _DECIDING
    meaning = "The top logit after a word is `<accept>` or `<reject>`, and `generate` stops there."
    if isinstance(model.acceptor.rule, Labels):
        meaning = "The top logit at each place is the label of the prefix that ends there."
    elif isinstance(model.acceptor.rule, NextSymbol):
        code = _SAMPLING
        meaning = (
            "`generate` continues each word with symbols that the program allows. It stops at "
            "`</s>`, which finishes a word of the language, or at `<reject>`, where nothing is "
            "allowed. A word that has neither was cut short."
        )
    loading = _LOADING.format(dtype=description.dtype_name(model))
    return [
        "This is a stock Llama. With its path in `folder` and a list of texts in `words`:",
        _fenced(f"{loading}\n{code}", "python"),
        meaning,
        _SMOOTH_ADVICE if model.notes and model.notes.construction == "smooth" else _ADVICE,
    ]


def _fenced(content: str, language: str = "text") -> str:
    """Return a code block with a fence longer than any inside, so that its content stays text."""
    longest = max(map(len, re.findall("`+", content)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{content.rstrip()}\n{fence}"
