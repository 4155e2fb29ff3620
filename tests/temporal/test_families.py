import pickle
import random

import numpy as np
import pytest

import tallyformer
from tallyformer import TallyformerError, parse
from tallyformer.core.words import Batch
from tallyformer.temporal.semantics import answers, decide
from tests.oracle import all_words
from tests.random_families import RandomFamilies, words

KINDS = ("recogniser", "language model", "tagger")


@pytest.mark.parametrize("seed", range(45))
def test_the_evaluator_and_the_weights_follow_the_unexpanded_meaning(seed):
    written = RandomFamilies(seed, KINDS[seed % 3])
    program = parse(written.text)
    assert parse(str(program)) == program == pickle.loads(pickle.dumps(program))
    model = tallyformer.compile(program, faithful=seed % 4 == 1) if seed < 15 else None
    for word in words(seed):
        expected = [written.answer(word, i) for i in range(-1, len(word))]
        members = written.members(word)
        assert program.prefixes(word) == expected
        assert members.items() <= program.evaluate(word).items()
        if model:
            assert model.prefixes(word) == expected
            held = model.activations(word)
            assert {name: held[name].tolist() for name in members} == members


def test_most_random_members_change_value_on_their_words():
    changing = [
        len({x for word in words(seed) for x in written.members(word)[name]}) == 2
        for seed in range(15)
        for written in [RandomFamilies(seed)]
        for name in written.members(())
    ]
    assert np.mean(changing) > 0.7


@pytest.mark.parametrize("seed", range(6))
def test_here_and_since_are_carried_between_stretches_and_not_between_words(seed, monkeypatch):
    program = parse(RandomFamilies(seed, "tagger").text)
    several = list(words(seed, count=8, longest=90))
    apart = [program.prefixes(word) for word in several]
    monkeypatch.setattr("tallyformer.temporal.semantics._CELLS", 1)  # stretches of 64
    assert list(answers(program, [program.alphabet.encode_batch(several)])) == apart


def test_a_word_with_here_may_be_split_between_batches():
    program = parse('alphabet "a".."c"\n#[prev(here)] == #[here && "a"] + 1 since "b"')
    for word in all_words("abc", 5):
        ids = program.alphabet.encode(word)
        pieces = [Batch(ids[:2], np.array([], np.int64)), Batch(ids[2:], np.array([len(ids[2:])]))]
        assert list(decide(program, pieces)) == [[], [program.accepts(word)]]


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ('set = "a"\nin = "b"\nany = set || in\noutput = any\nhere = output\nhere', '"a" || "b"'),
        ('output = "a"\nin = odd\noutput and in', '"a" && odd'),
        ('symbols = "a"\nsince = odd\nall = symbols\nall && since', '"a" && odd'),
        ('a = #"a"\nb = #"b"\nmin(a, b) = 1', 'min(#"a", #"b") == 1'),
        ('x = "a" ||\n\n // why\n  odd &&\n "b"', '"a" || odd && "b"'),
        ('d[0] = "a"\nd[k in 1..3] = prev(d[k - 1])\nd[3]', 'prev("a", 3)'),
        ("f[k in 0..1] = mod(2, k)\nf[k in 0..1] = f[1 - k]\nf[1]", "mod(2, 0)"),
        ('x = "a"\nf(p) = p || x\nx = "b"\nf(odd)', 'odd || "a"'),
        ('n(S) = sum(x in S: #[x])\nset s = "a"\nn(s) > 1', '#["a"] > 1'),
        (
            'alphabet "a" "b"\nsame() = prev(here)\n#[same()] > 0',
            '#[prev("a")] > 0 && "a" || #[prev("b")] > 0 && "b"',
        ),
        ('any(k in 1..0: true) || !all(k in 1..0: false) || "a"', '"a"'),
        ('initially("a")', '#["a" && #[true] == 1] > 0'),
    ],
)
def test_each_form_means_what_the_manual_says(text, same):
    for word in all_words("ab", 5):
        assert parse(text).accepts(word) == parse(same).accepts(word)


def test_ranges_run_over_characters_or_numerals():
    program = parse('alphabet "x".."z" "8".."11" "07".."10"\ntrue')
    assert " ".join(program.alphabet.symbols) == "x y z 8 9 10 11 07 08 09"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('alphabet "z".."a"', r'1:10: this range runs backwards; write "a".."z"'),
        ('alphabet "ab".."cd"', "1:10: a range runs over characters or numerals"),
        ('alphabet "0".."99999999"', "limit of 1,000,000"),
        ('v[x in "a".."b"] = #[x]\nv["c"] > 0', r'2:1: `v\["c"\]` is not defined'),
        ('v[x in "a".."b"] = x\nv', r"2:1: .*write `v\[…\]`"),
        ('v[x in "a".."b"] = x', "1:1: .*defines a family"),
        ('v[x in "a".."b"] = x + 1', "1:20: this is a Boolean"),
        ("any(x in letters: x)", "1:10: unknown name `letters`"),
        ("any(x in symbols: x)", "needs an `alphabet` line"),
        ('any(x in "a".."c" if x < "b": x)', "order only below an `alphabet`"),
        ('any(x in "a".."c" if odd: x)', "1:22: this `if` may only compare"),
        ('f(p) = f(p)\nf("a")', "1:8: `f` cannot use itself"),
        ('f(p) = p + 1\n\nf("a") > 0', r"1:8: this is a Boolean.*where line 3 uses `f`"),
        ('f(p, q) = p\nf("a")', r"2:1: write f\(p, q\)"),
        ("min(k in 1..0: k) > 0", "of nothing"),
        ("any(i in 1..2000, j in 1..2000: true)", "1:24: .*limit of 1,000,000 parts"),
        ("#[here] > 1", "1:1: .*needs an `alphabet` line"),
        ('alphabet "a"\nx = here', r"2:5: `here` goes inside #\[…\]"),
        ('alphabet "a"\n#[here since "a"] > 0', "2:3: `here` goes inside"),
        ('alphabet "a"\noutput "x" = "a"', '2:14: .*`output "label" = true`'),
        ('alphabet "a"\noutput "x" = true\nnext end = true', "3:6: .*not both"),
        ('alphabet "a"\nnext x in "a" "b" = true\nnext end = true', '2:15: "b" is not in'),
        ('alphabet "a"\noutput "<s>" = true', "2:8: .*special token"),
        ('output "x" = ahead("a")\noutput "y" = true', "1:14: a tagger .* cannot look ahead"),
    ],
)
def test_mistakes_are_shown_where_they_were_written(text, message):
    with pytest.raises(TallyformerError, match=message):
        parse(text)


def test_a_tagger_with_many_labels_gives_the_first_that_holds():
    program = parse('alphabet "a"\noutput k in 1..70 = #["a"] <= k\noutput "more" = true')
    expected = ["1", *map(str, range(1, 71)), "more", "more"]
    assert program.prefixes("a" * 72) == expected
    assert tallyformer.compile(program).prefixes("a" * 72) == expected
    for tagger in (program, tallyformer.compile(program)):
        with pytest.raises(TallyformerError, match="labels and no verdict"):
            tagger.accepts("a")


def test_a_model_keeps_the_text_as_it_was_written(tmp_path):
    program = tallyformer.read_program("examples:interleaved-majority")
    tallyformer.compile(program).save(tmp_path / "m")
    model = tallyformer.load(tmp_path / "m")
    assert model.notes.source == tallyformer.examples.text("interleaved-majority")
    assert 'votes["0", 2]' in tallyformer.trace(model, random.Random(0).choices("01", k=6)).table()
