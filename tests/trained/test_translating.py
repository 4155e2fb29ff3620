import pytest

import tallyformer
from tallyformer.translator import offset_of
from tests.oracle import all_words
from tests.trained.checkpoints import TOKENS, random_model
from tests.translator.comparison import compare_activations, quietly_translated

_TINY = {
    "hidden_size": 4,
    "intermediate_size": 3,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
}
_NEOX = {"hidden_size": 4, "intermediate_size": 3, "num_attention_heads": 1, "rotary_pct": 0.5}


@pytest.mark.parametrize(
    ("family", "settings", "readout"),
    [
        ("GPT2", {"n_embd": 4, "n_layer": 1, "n_inner": 3, "activation_function": "gelu"}, "next"),
        ("Llama", {**_TINY, "num_hidden_layers": 1, "hidden_act": "gelu_pytorch_tanh"}, "answer"),
        ("GPTNeoX", {**_NEOX, "num_hidden_layers": 1}, "next"),
    ],
)
def test_an_imported_model_has_the_activations_of_its_p_bit_pass(
    tmp_path, family, settings, readout
):
    random_model(tmp_path, family, **settings)
    model = tallyformer.load(tmp_path, tokens=TOKENS, readout=readout)
    words = ["", "ab", "baab"] if readout == "next" else ["a=", "ab=ba"]
    assert len(compare_activations(model, quietly_translated(model, 5), words, 5)) == len(words)


@pytest.mark.parametrize("name", ["aa-star", "contains-ab"])
def test_rotary_heads_for_mod_and_prev_translate(name):
    program = tallyformer.read_program(f"examples:{name}")
    model, symbols = tallyformer.compile(program), program.alphabet.symbols[:2]
    document = tallyformer.translate(model)
    words = list(all_words(symbols, 3))
    verdicts = compare_activations(model, document, words, offset_of(document))
    assert verdicts == [*map(program.accepts, words)]


@pytest.mark.parametrize(("family", "part"), [("Mistral", "window"), ("Qwen3", "norms of queries")])
def test_a_part_that_cannot_be_translated_is_refused_by_name(tmp_path, family, part):
    random_model(tmp_path, family)
    with pytest.raises(tallyformer.TallyformerError, match=part):
        tallyformer.translate(tallyformer.load(tmp_path, tokens=TOKENS, readout="sets"))
