"""The examples that answer a question, against plain Python, in our runtime and in stock tools."""

import json
import random
from collections import Counter
from itertools import accumulate

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tallyformer
from tallyformer import examples
from tests.packaged import TASKS, compiled

ITEMS = [str(k) for k in range(150)]


def majority(rng, size):
    word = rng.choices("abcdefghijklmnopqrstuvwxyz", k=size)
    word.append(Counter(word).most_common(1)[0][0])  # which leads, often by one
    return [*word, "$"], word[-1:]


def interleaved(rng, size):
    word = rng.choices("01", k=3 * (size | 1))
    return [*word, "="], [Counter(word[k::3]).most_common(1)[0][0] for k in range(3)]


def parity(rng, size):
    word = rng.choices("01", k=size)
    return [*word, "="], ["eo"[k % 2] for k in range(word.count("1") + 1)]


def sort(rng, size):
    word = rng.choices(ITEMS, k=size)
    return [*word, "="], sorted(word, key=int)


def copy(rng, size):
    word = rng.sample(ITEMS, size)
    return [*word, "="], word


QUESTIONS = {
    "majority-26": majority,
    "interleaved-majority": interleaved,
    "parity-chain": parity,
    "sort": sort,
    "unique-copy": copy,
}


def test_no_task_takes_more_than_fifteen_lines():
    assert max(len(examples.text(name).splitlines()) for name in TASKS) <= 15


@pytest.mark.parametrize("name", QUESTIONS)
def test_only_the_right_answer_is_allowed(name):
    rng, model = random.Random(0), compiled(name)
    for size in (1, 2, 7, 140):
        prompt, answer = QUESTIONS[name](rng, size)
        allowed = model.prefixes(prompt + answer)
        assert allowed == model.program.prefixes(prompt + answer)
        assert allowed[len(prompt) :] == [*(((a,), False) for a in answer), ((), True)]
        assert model.accepts(prompt + answer) and not model.accepts(prompt + answer[1:])
    assert model._runtime.guarded is not None


@pytest.mark.parametrize("name", QUESTIONS)
def test_stock_generate_answers(name, tmp_path):
    compiled(name).save(tmp_path / "m")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "m", padding_side="left")
    rng = random.Random(1)
    for dtype in (torch.float32, torch.bfloat16):
        llama = AutoModelForCausalLM.from_pretrained(tmp_path / "m", dtype=dtype)
        prompts, answers = zip(*(QUESTIONS[name](rng, size) for size in (140, 3)), strict=True)
        batch = tokenizer(list(map(" ".join, prompts)), padding=True, return_tensors="pt")
        rows = llama.generate(**batch, max_new_tokens=150)[:, batch.input_ids.shape[1] :]
        for row, answer in zip(rows.tolist(), answers, strict=True):
            assert tokenizer.convert_ids_to_tokens(row)[: len(answer) + 1] == [*answer, "</s>"]


def test_sizes():
    assert compiled("unique-copy").parameters <= 60_000_000
    assert compiled("tomita4").parameters <= 18_000


def tags(word):
    depths = list(accumulate((1 if a == "(" else -1 for a in word), initial=0))
    lows = accumulate(depths, min)
    return [
        "F" if low < 0 else "P" if depth else "T" for depth, low in zip(depths, lows, strict=True)
    ]


@pytest.mark.filterwarnings("ignore:no length is proved")
@pytest.mark.parametrize("options", [{}, {"construction": "textbook", "bos": False}])
def test_a_tagger_survives_saving(options, tmp_path):
    compiled("dyck-tagging", **options).save(tmp_path / "m")
    model = tallyformer.load(tmp_path / "m")
    for word in ("", "(()())())(", "((("):
        assert model.prefixes(word) == tags(word)
    assert not model.notes.edited


def test_a_stock_checkpoint_has_a_label_at_every_position(tmp_path):
    compiled("dyck-tagging").save(tmp_path / "m")
    tokenizer, word = AutoTokenizer.from_pretrained(tmp_path / "m"), "(()())())("
    llama = AutoModelForCausalLM.from_pretrained(tmp_path / "m")
    best = llama(**tokenizer([word, word[:-1] + "T"], return_tensors="pt")).logits.argmax(-1)
    assert tokenizer.convert_ids_to_tokens(best[0]) == tags(word)
    assert tokenizer.convert_ids_to_tokens(best[1])[-1] == "<reject>"  # a label is no symbol
    reply = llama.generate(**tokenizer("(()", return_tensors="pt"))
    assert tokenizer.convert_ids_to_tokens(reply[0, 4:]) == ["P"]


@pytest.mark.parametrize("command", ["eval", "run"])
def test_answers_by_position_on_the_command_line(cli, command):
    def output(*arguments):
        status, out, _ = cli(command, *arguments)
        assert status == 0
        return out

    assert output("examples:dyck-tagging", "((", "", "())") == "P\nT\nF\n"
    assert output("examples:dyck-tagging", "--prefixes", "--json", "()") == '["T","P","T"]\n'
    assert output("examples:dyck1", "--json", "()", "(") == "true\nfalse\n"
    assert output("regex:(ab)*", "--prefixes", "ab", "") == "accept reject accept\naccept\n"
    assert output("examples:dyck1-lm", "--prefixes", "(") == "{( </s>} {( )}\n"


@pytest.mark.parametrize("command", ["eval", "run"])
def test_next_symbol_sets_equal_the_published_ones(cli, command, flare, tmp_path):
    lines = (flare / "main.tok").read_text().splitlines()
    labels = (flare / "labels.txt").read_text().split()
    members = [line for line, label in zip(lines, labels, strict=True) if label == "1"]
    (tmp_path / "members").write_text("".join(f"{line}\n" for line in members))
    _, out, _ = cli(
        command, f"examples:{flare.name}-lm", "--prefixes", "--json", "--input", "members"
    )

    def sets(text):
        return [
            [({*at["s"].split()}, at["e"]) for at in json.loads(row)] for row in text.splitlines()
        ]

    assert sets(out) == sets((flare / "next-symbols.jsonl").read_text())
