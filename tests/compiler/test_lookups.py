"""The heads for `here` and `since`, which choose positions by what they hold."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest
import torch

import tallyformer
from tallyformer import TallyformerError, parse
from tallyformer.runtime.heads import Latest, Matching
from tallyformer.runtime.planner import recognised_heads
from tallyformer.runtime.reading import Runtime
from tallyformer.temporal.semantics import decide
from tallyformer.transformer import dense
from tests.agreement import assert_all_agree
from tests.oracle import all_words

GAP = 'alphabet "0" "1" "2"\nx = "2" since "0"'
PROGRAMS = [
    'alphabet "a"\nx = #[prev(here)] > 2',
    'alphabet "a".."d"\nx = #[here] == 2 || #[prev(here, 2) && "b"] > #[prev(here, 2) && "c"]',
    'alphabet "a".."c"\ny = #[here] > 2\nx = #[prev(here) && y] > 0 <-> #[here && !y && odd] < 1',
    'alphabet "a".."c"\nx = #[here && #["a"] > #["b"]] > 0 <-> 3*#[here] > #[true]',
    'y = !"a" since "b"\nx = (y || "c") since (#[y] > #["a"]) <-> odd since !y',
]


def some_words(program, count, longest):
    rng, symbols = random.Random(0), program.alphabet.symbols
    return [rng.choices(symbols, k=1 + n * 7 % longest) for n in range(count)]


@pytest.mark.parametrize("text", PROGRAMS)
def test_every_definition_is_exact_in_every_pass(text, monkeypatch):
    program = parse(text)
    for options in ({}, {"dtype": "float64", "faithful": True}):
        model = tallyformer.compile(program, **options)
        assert_all_agree(program, model, some_words(program, 8, 40))
    monkeypatch.setattr("tallyformer.runtime.machine._WORTH_OPTIMISING", 0)  # eight places at once
    model = tallyformer.compile(program)
    batch = program.alphabet.encode_batch(some_words(program, 200, 30))
    [machine, *_] = Runtime(model.acceptor).machines()
    verdicts = machine.run(batch.ids, batch.ends, machine.fresh_state())
    assert verdicts.tolist() == next(decide(program, [batch]))
    assert 10 < verdicts.sum() < 190


def test_all_counts_with_one_key_share_a_head():
    text = 'alphabet "a".."e"\nany(x in symbols: #[prev(here) && x] > 1 || #[here && x] > 2)'
    heads = recognised_heads(tallyformer.compile(parse(text)).acceptor).values()
    assert sum(isinstance(head, Matching) for head in heads) == 2


@pytest.mark.parametrize("text", [PROGRAMS[1], GAP])
@pytest.mark.parametrize("part", ["query", "key"])
def test_an_edited_head_is_run_as_its_weights_say(text, part):
    model = tallyformer.compile(parse(text))
    heads, weights = recognised_heads(model.acceptor), model.acceptor.transformer
    [layer, *_] = (at for (at, _), head in heads.items() if isinstance(head, Matching | Latest))
    weight = getattr(layer, part).weight
    weight *= np.float32(2.0**-76 if text == GAP else 2.0**-24)
    edited = tallyformer.Model(replace(model.acceptor, transformer=weights))
    words = some_words(model.program, 60, 20)
    expected = [dense.accepts(edited.acceptor, edited.alphabet.encode(word)) for word in words]
    assert (
        edited.accepts_batch(words).tolist() == expected != list(map(model.program.accepts, words))
    )


def test_since_is_a_language_outside_c_rasp():
    program = parse(GAP)
    for word in all_words("012", 5):
        assert program.accepts(word) == bool(re.fullmatch("[012]*02*", "".join(word)))
    assert tallyformer.prove(program, equals="regex:[012]*02*").status == "proved"
    assert tallyformer.prove(program, equals="regex:[012]*02?").status != "proved"
    assert tallyformer.express("regex:[012]*02*").status == "inexpressible"
    assert tallyformer.express(program).status == "inexpressible"
    assert tallyformer.express(parse('"2" since "0"')).status == "inexpressible"
    assert "since" not in tallyformer.express(parse('alphabet "0" "2"\n"2" since "0"')).text
    data = tallyformer.sample(program, count=40, length=(5, 30), seed=0)
    assert {label for word, label in data if program.accepts(word) == label} == {True, False}


@pytest.mark.parametrize("kernel", ["sdpa", "eager"])
def test_since_is_right_in_transformers_across_long_gaps(kernel):
    model = tallyformer.compile(parse(GAP))
    word = "0" + "2" * 1500 + "10" + "2" * 1500 + "01" + "2" * 1000
    llama = model.to_torch()
    for module in llama.modules():
        if hasattr(module, "set_attn_implementation"):
            module.set_attn_implementation(kernel)
    with torch.no_grad():
        top = llama(torch.tensor([model.tokens(word)]))[0].argmax(-1)
    assert (top == model.acceptor.rule.accept).tolist() == model.program.prefixes(word)


def test_the_length_for_since_is_as_worked_out_by_hand():
    proved = tallyformer.compile(parse(GAP)).guarantee
    assert proved.float32.any_order == proved.float64.sum_first == 7 * 2**24 // (8 * 2 * 16) - 1
    assert proved.bfloat16.sum_first is None and proved.runtime == 2**32
    with pytest.raises(
        TallyformerError, match=r"2:5: bfloat16 is too coarse.*use the dtype float32"
    ):
        tallyformer.compile(parse(GAP), dtype="bfloat16")
    with pytest.raises(TallyformerError, match="no `since`; use the exact one"):
        tallyformer.compile(parse(GAP), construction="textbook")


def test_ten_million_symbols_run_in_linear_time():
    gap, repeats = (
        tallyformer.compile(parse(text)) for text in (GAP, 'alphabet "a" "b"\n#[here] > 1')
    )
    assert gap.accepts_batch(["0" + "2" * 10**7, "01" + "2" * 10**7]).tolist() == [True, False]
    assert repeats.accepts_batch(["a" * 10**7 + "b", "b" + "a" * 10**7 + "b"]).tolist() == [
        False,
        True,
    ]
