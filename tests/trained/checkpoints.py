"""Tiny random Hugging Face models, and the published checkpoints where they are present."""

from pathlib import Path

import pytest

TOKENS = "a b <s> <sep> </s> <pad>"
SHARED = Path(__file__).parents[3] / "shared" / "trained"

_LLAMA = {
    "hidden_size": 8,
    "intermediate_size": 12,
    "num_attention_heads": 4,
    "head_dim": 4,
    "num_hidden_layers": 2,
    "max_position_embeddings": 24,
}
_SIZES = {
    "GPT2": {"n_embd": 8, "n_head": 2, "n_layer": 2, "n_positions": 24},
    "Llama": _LLAMA,
    "Mistral": _LLAMA | {"num_key_value_heads": 2, "sliding_window": 3},
    "Qwen2": _LLAMA | {"num_key_value_heads": 2},
    "Qwen3": _LLAMA | {"num_key_value_heads": 2},
    "GPTNeoX": {
        "hidden_size": 16,
        "intermediate_size": 12,
        "num_attention_heads": 2,
        "num_hidden_layers": 1,
        "max_position_embeddings": 24,
    },
    "Phi": _LLAMA | {"partial_rotary_factor": 0.5},  # whose weights are not read
}
FAMILIES = ["GPT2", "Llama", "Mistral", "Qwen2", "Qwen3", "GPTNeoX"]


def published(name):
    if not (SHARED / name).is_dir():
        pytest.skip("the published checkpoints are not beside the checkout")
    return SHARED / name


def random_model(folder, family, head=None, seed=0, **settings):
    """Saved in the folder. Weights are large enough that every part moves the logits."""
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    transformers.logging.disable_progress_bar()
    settings = {"vocab_size": 6, "bos_token_id": 2, "eos_token_id": 4, **_SIZES[family], **settings}
    head = head or ("LMHeadModel" if family == "GPT2" else "ForCausalLM")
    config = getattr(transformers, f"{family}Config")(
        **{"pad_token_id": settings["vocab_size"] - 1, **settings}
    )
    model = getattr(transformers, family + head)(config).eval()
    torch.manual_seed(seed)
    with torch.no_grad():
        for weight in model.parameters():
            weight.normal_(0, 0.6)
    model.save_pretrained(folder)
    return model


def logits_of(model, tokens):
    import torch

    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].numpy()


def save_tokenizer(folder, names, template=None, **roles):
    """A tokenizer of single characters, which splits any longer symbol."""
    import tokenizers
    from transformers import PreTrainedTokenizerFast

    ids = {name: number for number, name in enumerate(names)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ids, []))
    if template:
        used = [(name, ids[name]) for name in template.split() if name in ids]
        processor = tokenizers.processors.TemplateProcessing(template, special_tokens=used)
        tokenizer.post_processor = processor
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **roles).save_pretrained(folder)
