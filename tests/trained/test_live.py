"""Weights that are read out of modules in memory give those modules' own logits."""

import itertools

import numpy as np
import pytest
import torch
from torch import nn

import tallyformer
from tallyformer import TallyformerError
from tests.trained.checkpoints import FAMILIES, TOKENS, logits_of, random_model, save_tokenizer
from tests.trained.nano_gpt import LastOnly, NanoGPT

SETS = {"tokens": TOKENS, "readout": "sets"}
WORD, IDS = "abbabaab", [2, 0, 1, 1, 0, 1, 0, 0, 1]


def assert_same_logits(module, theirs, **reading):
    ours = tallyformer.trace(module, WORD, **(reading or SETS))
    assert np.allclose(ours.logits, theirs, atol=2e-4) and "a test, not a proof" in ours.table()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_of_transformers(family, tmp_path):
    module = random_model(tmp_path, family)
    assert_same_logits(module, logits_of(module, IDS))
    results = [
        tallyformer.verify(x, "regex:[ab]*", length=(0, 5), **SETS) for x in (module, tmp_path)
    ]
    assert results[0].headline == results[1].headline and "live module" in results[0].report()


@pytest.mark.parametrize("kind", [NanoGPT, LastOnly])
@pytest.mark.parametrize(
    "settings",
    [{}, {"bias": False}, {"positions": False}, {"activation": nn.GELU("tanh")}],
    ids=["plain", "no biases", "no positions", "tanh"],
)
def test_a_nano_gpt(kind, settings):
    module = kind(**settings)
    assert_same_logits(module, module.every_logit(torch.tensor([IDS]))[0].detach())
    assert tallyformer.audit(module, "regex:[ab]*", length=(0, 6), **SETS).total.words == 127


def test_a_module_that_departs_from_its_weights_on_long_words_is_refused():
    class Late(NanoGPT):
        def every_logit(self, ids):
            return super().every_logit(ids) + 0.01 * (torch.arange(ids.shape[1]) > 30)[:, None]

    assert tallyformer.verify(Late(), "regex:[ab]*", length=(0, 30), **SETS).status == "differs"
    with pytest.raises(TallyformerError, match="length 31 they give other logits"):
        tallyformer.verify(Late(), "regex:[ab]*", length=(0, 31), **SETS)
    with pytest.raises(TallyformerError, match="computes something else"):
        tallyformer.trace(NanoGPT(activation=torch.tanh), WORD, **SETS)


def test_an_unknown_module_is_listed_and_is_refused_in_a_line_where_weights_are_needed():
    module = nn.Sequential(nn.Embedding(6, 4), nn.Linear(4, 6))
    assert "are listed" in tallyformer.verify(module, "regex:[ab]*", length=3, **SETS).report()
    with pytest.raises(
        TallyformerError, match=r"^`trace` needs .* this Sequential is none [^\n]*$"
    ):
        tallyformer.trace(module, WORD, **SETS)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"attn_only": True, "normalization_type": None},
        {"positional_embedding_type": "rotary", "gated_mlp": True, "normalization_type": "RMS"},
        {"n_key_value_heads": 1, "normalization_type": "LNPre", "act_fn": "gelu"},
    ],
)
def test_a_model_made_in_transformer_lens(settings):
    from transformer_lens.model_bridge import TransformerBridge

    sizes = {"d_model": 8, "d_head": 4, "n_heads": 2, "n_layers": 2, "n_ctx": 20, "d_vocab": 6}
    module = TransformerBridge.boot_native({**sizes, "act_fn": "relu", **settings})
    for weight in module.parameters():
        nn.init.normal_(weight, 0, 0.5)
    assert_same_logits(module, module(torch.tensor([IDS]))[0].detach())


@pytest.mark.parametrize("family", ["GPT2", "Llama", "GPTNeoX", "Qwen3"])
def test_a_model_that_transformer_lens_loaded(family, tmp_path):
    from transformer_lens.model_bridge import TransformerBridge

    random_model(tmp_path, family)
    save_tokenizer(tmp_path, TOKENS.split(), bos_token="<s>", eos_token="</s>", pad_token="<pad>")
    module = TransformerBridge.boot_transformers(str(tmp_path), device="cpu")
    assert_same_logits(module, module(torch.tensor([IDS]))[0].detach())
    module.enable_compatibility_mode(disable_warnings=True)
    assert_same_logits(module, module(torch.tensor([IDS]))[0].detach())


@pytest.mark.parametrize("construction", ["exact", "textbook"])
def test_what_to_torch_gives_needs_no_options(construction):
    with pytest.warns() if construction == "textbook" else torch.no_grad():
        module = tallyformer.compile("examples:majority", construction=construction).to_torch()
    assert tallyformer.verify(module, "examples:majority", length=(0, 6))
    assert tallyformer.audit(module, "examples:majority", length=(0, 6))
    assert tallyformer.trace(module, "011").model_accepts


class Classifier(nn.Module):
    def __init__(self, place):
        super().__init__()
        torch.manual_seed(0)
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.embedding, self.positions = nn.Embedding(3, 8), nn.Parameter(torch.randn(1, 20, 8))
        self.encoder, self.head, self.place = (
            nn.TransformerEncoder(layer, 2),
            nn.Linear(8, 2),
            place,
        )

    def forward(self, ids):
        x = self.embedding(ids) + self.positions[:, : ids.shape[1]]
        return self.head(self.encoder(x)[:, self.place])


@pytest.mark.parametrize(
    ("place", "reading"), [(0, {}), (slice(None), {"readout": "verdict", "first_place": True})]
)
def test_an_encoder_that_is_read_at_its_first_place(place, reading, tmp_path):
    module = Classifier(0).eval()
    words = [list(word) for word in itertools.product([0, 1], repeat=3)]
    leads = module(torch.tensor([[2, *word] for word in words])).diff()[:, 0].detach()
    module.head.bias.data[1] -= leads.mean()
    copied = tallyformer.from_torch(
        module.encoder,
        embedding=module.embedding,
        classifier=module.head,
        alphabet="ab",
        causal=False,
        bos=2,
        periodic_positions=module.positions[0],
        first_place=True,
    )
    copied.save(tmp_path / "m")
    module.place = place
    for word, accepts in zip(words, (leads > leads.mean()).tolist(), strict=True):
        text = "".join("ab"[k] for k in word)
        assert tallyformer.trace(module, text, tokens="a b <s>", **reading).model_accepts == accepts
        assert tallyformer.trace(tmp_path / "m", text).model_accepts == accepts
        assert copied.prefixes(text)[-1] == accepts


def test_a_model_gives_its_weights_and_its_attention(tmp_path):
    module = random_model(tmp_path, "Mistral")
    module.set_attn_implementation("eager")
    theirs = module(torch.tensor([IDS]), output_attentions=True).attentions
    model = tallyformer.load(tmp_path, **SETS)
    assert np.allclose(model.attention(WORD), torch.cat(theirs).detach(), atol=1e-5)
    own = module.model.layers[1].mlp.up_proj.weight.detach()
    assert np.array_equal(model.weights["block1.up.weight"], own)
    model.weights["block1.up.weight"][:] = 0
    assert np.array_equal(model.weights["block1.up.weight"], own)
