"""A language model that is asked in a prompt, against its likelihoods one word at a time."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from tallyformer import TallyformerError, audit
from tallyformer.formats.importers.conventions import Options
from tallyformer.trained.sources import Source
from tests.trained.checkpoints import random_model, save_tokenizer

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

WORDS = ["".join(word) for n in range(5) for word in itertools.product("ab", repeat=n)]
NAMES = ["a", "b", "<s>", ":", "{", "<pad>"]


def likelihood(model, given, due):
    with torch.no_grad():
        if model.config.is_encoder_decoder:
            loss = model(torch.tensor([given]), labels=torch.tensor([due])).loss
        else:
            labels = torch.tensor([[-100] * len(given) + due])
            loss = model(torch.tensor([given + due]), labels=labels).loss
    return -loss.item() * len(due)


def leads(folder, kind, prompt, answers):
    """By word, how much likelier the first answer is, in nats."""
    model = getattr(transformers, kind).from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    due = [tokenizer.encode(answer, add_special_tokens=False) for answer in answers]
    prompts = (tokenizer.encode(prompt.replace("{word}", word)) for word in WORDS)
    return [likelihood(model, x, due[0]) - likelihood(model, x, due[1]) for x in prompts]


def leads_in_audit(folder, prompt, answers):
    options = Options(prompt=prompt, accept=answers[0], reject=answers[1])
    subject = Source(folder, options, range(5)).open("ab")
    verdicts, margins = subject.verdicts_with_margins(list(map(subject.alphabet.encode, WORDS)))
    return pytest.approx(np.where(verdicts, margins, -margins).tolist(), abs=1e-4)


@pytest.fixture
def folder(tmp_path):
    random_model(tmp_path / "lm", "GPT2", seed=2)
    save_tokenizer(tmp_path / "lm", NAMES, "<s> $A", bos_token="<s>")
    return tmp_path / "lm"


@pytest.mark.parametrize("answers", [("a", "b"), ("ab", "ba"), (":a", ":b"), ("a:", "b")])
def test_answers_of_one_token_or_several(folder, answers):
    expected = leads(folder, "AutoModelForCausalLM", "{{word}", answers)
    assert leads_in_audit(folder, "{{word}", answers) == expected


def test_a_model_with_an_encoder(folder):
    transformers.set_seed(0)
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=6, decoder_start_token_id=5, **sizes)
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    expected = leads(folder, "AutoModelForSeq2SeqLM", "{word}", ("ab", "b:a"))
    assert leads_in_audit(folder, "{word}", ("ab", "b:a")) == expected


def test_a_model_from_the_hub(cli):
    name, prompt = "distilbert/distilgpt2", "Word: {word}\nBalanced?"
    try:
        expected = leads(name, "AutoModelForCausalLM", prompt, (" yes", " no"))
    except OSError:
        pytest.skip("the model does not download")
    answers = "--accept", " yes", "--reject", " no"
    ask = "--prompt", prompt.replace("\n", "\\n"), *answers, "--failures", "accepted.csv"
    status, output, _ = cli("audit", name, *ask, "--against", "regex:[ab]{9}", "--length", "0:4")
    assert r'prompt "Word: {word}\nBalanced?"' in output and r'"\n" "Bal" "anced" "?"' in output
    found = {line.partition(",")[0] for line in Path("accepted.csv").read_text().splitlines()[1:]}
    assert found == {word for word, lead in zip(WORDS, expected, strict=True) if lead > 0}
    assert status == bool(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": "a"}, "the prompt needs {word}"),
        ({"reject": None}, "give both answers"),
        ({"reject": "a"}, "neither answer may have the other's tokens"),
        ({"reject": "ab"}, "only the start of them"),
        ({"length": 30}, "past the model's 24 positions"),
        ({"readout": "sets"}, "--readout does not apply with --prompt"),
        ({"model": "./absent"}, "--prompt needs a Hugging Face model"),
    ],
)
def test_bad_input_gets_one_message(folder, options, message):
    usual = {"model": folder, "prompt": "{word}:", "accept": "a", "reject": "b", "length": 3}
    with pytest.raises(TallyformerError, match=message):
        audit(against="regex:a*b*", **usual | options)
