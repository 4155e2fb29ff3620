"""The checkpoint in the real `transformers`."""

import json
import random

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tallyformer
from tests.agreement import assert_residuals_agree
from tests.oracle import hard_words
from tests.random_programs import SYMBOLS, random_program

STACKS = [(dtype, kernel) for dtype in ("float32", "bfloat16") for kernel in ("eager", "sdpa")]
POSITIONS = tallyformer.parse(
    'alphabet "a" "b"\nx = prev("a" <-> odd, 7)\ny = mod(5, 2) || mod(61, 0)\nz = #[x] > #[y]'
)


@pytest.fixture
def stock(tmp_path):
    def load(program, dtype="float32", kernel="sdpa", **options):
        if isinstance(program, str):
            program = tallyformer.read_program(f"examples:{program}")
        model = tallyformer.compile(program, **options)
        model.save(tmp_path / "m")
        llama = AutoModelForCausalLM.from_pretrained(
            tmp_path / "m", dtype=dtype, attn_implementation=kernel
        )
        return model, llama.requires_grad_(False), AutoTokenizer.from_pretrained(tmp_path / "m")

    return load


def top_tokens(tokenizer, logits):
    return tokenizer.convert_ids_to_tokens(logits.argmax(-1).tolist())


def by_prefix(program, word):
    return ["<accept>" if program.accepts(word[:n]) else "<reject>" for n in range(len(word) + 1)]


def assert_hidden_states_agree(program, model, llama, tokenizer, word):
    output = llama(**tokenizer(" ".join(word), return_tensors="pt"), output_hidden_states=True)
    residuals = [state[0].double().numpy() for state in output.hidden_states]
    assert_residuals_agree(program, model, word, residuals)
    verdicts = ["<accept>" if program.accepts(each) else "<reject>" for each in ([], word)]
    assert top_tokens(tokenizer, output.logits[0, [0, -1]]) == verdicts


@pytest.mark.parametrize("seed", range(36))
def test_random_programs(stock, seed):
    dtype, kernel = [*STACKS, ("float64", "eager"), ("float64", "sdpa")][seed % 6]
    program = random_program(seed, 1 + seed % 5)
    loaded = stock(program, dtype, kernel)
    for word in hard_words(random.Random(seed), SYMBOLS, 60)[1:4]:
        assert_hidden_states_agree(program, *loaded, word)


@pytest.mark.parametrize(("dtype", "kernel"), STACKS)
@pytest.mark.parametrize("name", ["dyck1", "tower", "positions"])
def test_4096_tokens(stock, name, dtype, kernel):
    texts = {"positions": 'x = prev("a", 200) || "b" && mod(6, 1)'}
    program = tallyformer.parse(texts.get(name) or tallyformer.examples.text(name))
    loaded = stock(program, dtype, kernel)
    words = hard_words(random.Random(0), program.alphabet.symbols, 4096)
    for word in words[:3] if kernel == "sdpa" and name != "positions" else words[2:3]:
        assert_hidden_states_agree(program, *loaded, word)


@pytest.mark.parametrize(("dtype", "kernel"), STACKS)
@pytest.mark.parametrize("side", ["left", "right"])
def test_padded_batches(stock, dtype, kernel, side):
    _, llama, tokenizer = stock(POSITIONS, dtype, kernel)
    words = ["", "a", *("".join(random.Random(n).choices("ab", k=n)) for n in (9, 30, 80))]
    batch = tokenizer(words, padding=True, padding_side=side, return_tensors="pt")
    for word, logits, mask in zip(words, llama(**batch).logits, batch.attention_mask, strict=True):
        assert top_tokens(tokenizer, logits[mask.bool()]) == by_prefix(POSITIONS, word)
        assert set(top_tokens(tokenizer, logits[~mask.bool()])) <= {"<pad>"}


@pytest.mark.parametrize(("dtype", "kernel"), STACKS)
def test_the_kv_cache(stock, dtype, kernel):
    _, llama, tokenizer = stock(POSITIONS, dtype, kernel)
    word, cache, seen = "".join(random.Random(1).choices("ab", k=30)), None, []
    for token in tokenizer(word).input_ids:
        output = llama(torch.tensor([[token]]), past_key_values=cache, use_cache=True)
        cache = output.past_key_values
        seen += top_tokens(tokenizer, output.logits[0])
    assert seen == by_prefix(POSITIONS, word)


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
def test_weights_are_stored_in_the_dtype_asked_for(tmp_path, dtype):
    model = tallyformer.compile(POSITIONS, dtype=dtype)
    model.save(tmp_path / "m")
    llama = AutoModelForCausalLM.from_pretrained(tmp_path / "m").requires_grad_(False)
    assert llama.dtype == getattr(torch, dtype)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "m")
    assert_hidden_states_agree(POSITIONS, model, llama, tokenizer, "abbab" * 20)
    assert tallyformer.load(tmp_path / "m").notes == model.notes


@pytest.mark.parametrize("symbols", ['"<" "s" ">" "é"', '"the" "<s" "s>" "é" "<s>x"'])
def test_the_tokenizer_splits_text_as_the_package_does(stock, symbols):
    model, _, tokenizer = stock(tallyformer.parse(" || ".join(symbols.split())))
    for text in [
        "<s>",
        "the <s> <s>x </s>\t<pad> <accept>",
        "e\u0301 é\u00a0s>\x1cthem",
        "< s >",
        "",
    ]:
        assert tokenizer(text).input_ids == model.tokens(text)


def test_a_foreign_symbol_makes_the_checkpoint_reject(stock):
    _, llama, tokenizer = stock("dyck1")
    logits = llama(**tokenizer("()x()", return_tensors="pt")).logits[0]
    assert top_tokens(tokenizer, logits) == ["<accept>", "<reject>", "<accept>", *["<reject>"] * 3]


def test_the_logits_allow_what_the_data_allows(stock, flare):
    model, llama, tokenizer = stock(f"{flare.name}-lm")
    lines, labels = ((flare / name).read_text().splitlines() for name in ("main.tok", "labels.txt"))
    words = [line for line, label in zip(lines, labels, strict=True) if label == "1"]
    chances = llama(**tokenizer(words, padding=True, return_tensors="pt")).logits.softmax(-1)
    published = (flare / "next-symbols.jsonl").read_text().splitlines()
    for rows, line in zip(chances.tolist(), published, strict=True):
        for row, entry in zip(rows, json.loads(line), strict=False):
            allowed = tokenizer.convert_tokens_to_ids(entry["s"].split() + ["</s>"] * entry["e"])
            assert {k for k, p in enumerate(row) if p} == set(allowed)
            assert len(set(row) - {0}) == 1
    assert model.accepts_batch(lines).tolist() == [label == "1" for label in labels]


@pytest.mark.parametrize("sampling", [False, True])
@pytest.mark.parametrize("name", ["dyck1-lm", "anbncn-lm", "dyck-2-3-lm"])
def test_stock_generate_emits_only_what_is_allowed(stock, name, sampling):
    model, llama, tokenizer = stock(name)
    program = model.program
    torch.manual_seed(0)
    prompts = tokenizer(
        ["", program.alphabet.symbols[0]] * 8,
        padding=True,
        padding_side="left",
        return_tensors="pt",
    )
    ended = 0
    for row in llama.generate(**prompts, do_sample=sampling, max_new_tokens=24):
        tokens = [
            token for token in tokenizer.convert_ids_to_tokens(row) if token not in ("<s>", "<pad>")
        ]
        ended += "</s>" in tokens
        for n, token in enumerate(tokens):
            rule = program.formula if token == "</s>" else program.next[token]
            assert tallyformer.Program(rule, alphabet=program.alphabet.symbols).accepts(tokens[:n])
    assert ended or not sampling


def test_a_dead_end_gives_reject_all_the_probability(stock):
    _, llama, tokenizer = stock(tallyformer.parse('next "a" = !"a"\nnext end = false'))
    row = llama.generate(**tokenizer("", return_tensors="pt"), do_sample=True, max_new_tokens=3)[0]
    assert tokenizer.convert_ids_to_tokens(row) == ["<s>", "a", "<reject>"]
