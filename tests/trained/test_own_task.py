"""A Python function or a data set as the language, and going on from a model."""

import csv
import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import tallyformer
from tallyformer import TallyformerError, TallyformerWarning, audit, learn, sample, train, verify
from tallyformer.formats.tensors import read_tensors

TINY = {"layers": 1, "width": 16, "positions": "none"}


def is_palindrome(word):
    return word == word[::-1]


def palindrome(length, rng):
    half = "".join(rng.choices("ab", k=(length + 1) // 2))
    return half + half[::-1][length % 2 :]


PALINDROMES = {"alphabet": "ab", "members": palindrome}


def rows_of(path):
    return list(csv.reader(Path(path).read_text().splitlines()))


def test_near_misses_of_a_functions_members_show_what_random_words_do_not():
    def ends_match(word):
        return word[:15] == word[::-1][:15]

    result = audit(ends_match, is_palindrome, length=(32, 40), count=1000, **PALINDROMES)
    wrong = {score.kind: score.wrong for score in result.by_kind}
    assert wrong["near miss"] > 0 == wrong["uniform"] and result.total.members.words > 200
    assert all(ends_match(word) and label == 0 for word, label in result.failing)


def test_a_function_is_sampled_by_a_seed_and_saved(tmp_path):
    data = sample(is_palindrome, count=200, length=(20, 30), **PALINDROMES)
    assert all(label == is_palindrome(word) for word, label in data)
    assert len({word for word, label in data if label}) > 90
    assert data == sample(is_palindrome, count=200, length=(20, 30), **PALINDROMES)
    data.save(tmp_path / "data")
    assert audit(is_palindrome, tmp_path / "data").total.words == 200


def test_too_few_members_by_luck_are_reported():
    with pytest.raises(TallyformerError, match=r"none of 4,000 random words .* give members="):
        audit("regex:a*b*", is_palindrome, alphabet="ab", length=(50, 60), count=100)
    with pytest.warns(TallyformerWarning, match="give members="):
        data = sample(is_palindrome, alphabet="ab", count=200, length=(0, 40))
    assert any(len(word) > 30 and len(set(word)) == 2 for word, label in data if label)
    assert audit(is_palindrome, is_palindrome, alphabet="ab", length=(0, 10)).complete_to == 10


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda word: 1 / (word != "ba") > 0, {}, "on the word ba the function raised ZeroDiv"),
        (lambda word: None if word == "ab" else True, {}, "word ab the function gave None, not"),
        (is_palindrome, {"alphabet": ()}, 'give alphabet="ab"'),
        (is_palindrome, {"members": lambda n, rng: "ab"}, "word ab .* but `members` drew it"),
        (is_palindrome, {"members": lambda n, rng: "c"}, r"members\(\d+, rng\) failed"),
        ("regex:a*", {"members": palindrome}, "only where the language is a function"),
        (is_palindrome, {"probes": True}, "a probe needs a program"),
    ],
)
def test_a_bad_function_gets_one_message(function, options, message):
    with pytest.raises(TallyformerError, match=message):
        audit("regex:a*b*", function, length=(0, 20), count=200, **{"alphabet": "ab", **options})


def test_verify_lists_the_words_of_a_function_or_of_a_data_set():
    model = tallyformer.compile("examples:majority")

    def majority(word):
        return 2 * word.count("1") > len(word) and word != "0110111"

    assert verify(model, majority, alphabet="01", length=(0, 6)).status == "proved"
    assert verify(model, majority, alphabet="01", length=(0, 9)).counterexample == "0110111"
    pairs = [("1", 1), ("0" * 40, 0), ("10" * 20 + "1", 1)]
    result = verify(model, pairs)
    assert (result.status, result.words) == ("proved", 3) and "data set" in result.report()
    assert verify(model, [*pairs, ("01" * 9, 1)]).counterexample == "01" * 9


def test_a_data_set_is_scored_by_length_on_just_its_rows():
    asked = set()
    pairs = [("a", 1), ("a", 1), ("ab", 0), ("abab", 1), ("bbbb", 0)]
    result = audit(lambda word: asked.add(word) or "b" not in word, pairs, bins=[2, 4])
    assert [(score.words, score.wrong) for score in result.by_length] == [(3, 0), (2, 1)]
    assert result.failing == (("abab", 1),) and asked == {word for word, _ in pairs}


def test_next_symbols_of_a_folder_are_compared(tmp_path):
    sample("regex:(ab)*", count=40, length=(0, 8)).save(tmp_path)
    assert audit("regex:(ab)*", tmp_path)
    result = audit("regex:(ab)*|abbbbbbbbbbb", tmp_path)  # which has the same verdicts
    assert result.total.others.wrong == 0 and 'wrongly allows "b"' in result.failures[0].reason
    lines = (tmp_path / "next-symbols.jsonl").read_text().splitlines()
    for damaged, message in [(lines[1:], "has 19 lines"), (lines[::-1], "does not allow")]:
        (tmp_path / "next-symbols.jsonl").write_text("\n".join(damaged))
        with pytest.raises(TallyformerError, match=message):
            audit("regex:(ab)*", tmp_path)


def test_what_sample_gives_is_the_same_language_as_its_folder(tmp_path):
    for name, model in [("regex:(ab)*", "regex:(ab)*|abb+"), ("examples:dyck-tagging",) * 2]:
        data = sample(name, count=40, length=(0, 8))
        data.save(tmp_path / "data")
        in_memory, from_files = audit(model, data), audit(model, tmp_path / "data")
        assert in_memory.compared == from_files.compared != "the verdict on each word"
        assert in_memory.total == from_files.total and bool(in_memory) == (name == model)


def test_a_data_set_is_refused_where_all_words_matter(cli):
    Path("words.txt").write_text("ab\tTRUE\nb\tFALSE\n")
    assert cli("audit", "regex:a+b", "--against", "words.txt")[0] == 0
    assert "this is a data set" in cli("prove", "words.txt", "--equals", "regex:ab")[2]


def test_flare_is_read_as_it_is(flare):
    result = audit(f"examples:{flare.name}", flare)
    assert result and result.total.words == 1000


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "source,target\naabb,0011\nab,01\naaab,0001\nb,0\n"),
        ("t.csv", "word,label\nab,01\naaab,0001\n"),
        ("t.tsv", "\ufeffWord\tTags\r\na a b b\t0 0 1 1\r\nb\t0\r\n"),
        ("t.jsonl", '{"tokens": ["a", "b", "a"], "tags": [0, 1, 0]}\n["ab", [0, 1]]\n'),
    ],
)
def test_a_table_with_a_label_for_each_position(cli, name, text):
    Path(name).write_text(text, encoding="utf-8", newline="")
    status, output, _ = cli("audit", "regex:a+b+", "--against", name)
    assert status == 0 and "the label at each position" in output
    assert cli("audit", "regex:a*b*", "--against", name)[0] == 1
    assert "accuracy: 100%" in cli("eval", "regex:a+b+", "--input", name)[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("word,label\nab,1\nb,0\nab,0\n", "t.csv:4: this word has the other label at t.csv:2"),
        ("source,target\naab,001\nabb,011\nab,011\n", "t.csv:4: each symbol needs a label"),
        ("word,tags\naab,hi hi lo\nab,hi\n", "t.csv:3: each symbol needs a label"),
        ("source,target\naab,001\naab,011\n", "t.csv:3: this word has other labels at t.csv:2"),
        ("word\nab\n", "t.csv:2: this word has no label"),
    ],
)
def test_a_bad_table_gets_one_message(cli, text, message):
    Path("t.csv").write_text(text)
    status, output, errors = cli("audit", "regex:a+b+", "--against", "t.csv")
    assert (status, output) == (2, "") and message in errors


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("a*b*", "regex:R"),
        ("dyck1", "examples:NAME"),
        ("data/main.tok/x", "Not a directory; an expression is regex:R"),
        ("mine.py", "give the function itself"),
        ("data/main.tok", "give its folder"),
        ("data/labels.txt", "give its folder"),
    ],
)
def test_a_language_that_is_named_wrongly_gets_advice(cli, name, advice):
    sample("regex:a*b*", count=20, length=(0, 6)).save("data")
    status, output, errors = cli("audit", "regex:a*b*", "--against", name, "--length", "3")
    assert (status, output) == (2, "") and advice in errors


def test_a_plot_is_not_given_a_file():
    with pytest.raises(TallyformerError, match="savefig"):
        audit("regex:a*", "regex:a*", length=3).plot("x.png")


def test_pos_and_neg_are_verdicts_even_where_words_have_three_symbols(cli):
    Path("t.csv").write_text("word,label\naab,pos\nbab,neg\nabb,Pos\n")
    status, output, _ = cli("audit", "regex:a+b+", "--against", "t.csv")
    assert status == 0 and "the verdict on each word" in output


def test_failures_stay_text_in_a_spreadsheet_and_are_read_back(cli):
    ask = "regex:[=+@-]*", "--against", "regex:[=+@-]*=|[=+@-]", "--length", "0:3"
    status, output, _ = cli("audit", *ask, "--failures", "failed.csv", "--json")
    header, *rows = rows_of("failed.csv")
    assert (status, header, len(rows)) == (1, ["word", "label"], json.loads(output)["wrong"])
    assert all(word == "" or word[0] == "'" for word, _ in rows)
    words = ("".join(w) for n in (0, 2, 3) for w in itertools.product("=+@-", repeat=n))
    expected = {(word, 0) for word in words if not word.endswith("=")}
    assert set(audit("regex:[=+@-]*", "failed.csv").failing) == expected


def test_a_taggers_failures_have_its_labels(cli):
    Path("t.crasp").write_text('alphabet "a" "b"\noutput "-x" = "a"\noutput "y" = true')
    Path("u.crasp").write_text('alphabet "a" "b"\noutput "-x" = false\noutput "y" = true')
    cli("audit", "u.crasp", "--against", "t.crasp", "--length", "1:2", "--failures", "f.csv")
    assert rows_of("f.csv")[1:] == [["aa", "'-x -x"], ["ab", "'-x y"], ["ba", "y -x"], ["a", "'-x"]]
    assert audit("t.crasp", "f.csv") and audit("u.crasp", "f.csv").total.wrong == 4


def test_a_word_is_cut_where_its_verdict_shows_a_wrong_next_symbol():
    result = audit("regex:a(aaa)?", "regex:aaaa", length=(0, 2))
    assert sorted(result.failing) == [("a", 0), ("aa", 0)]
    result = audit("regex:a(aaa)?", "regex:aaaa", length=(0, 4), within="regex:a|aaaa", count=1)
    assert result.failing == (("a", 0),)


def test_learn_takes_the_prefixes_of_a_table_with_labels_by_position():
    words = ["".join(each) for each in itertools.product("ab", repeat=6)]
    pairs = [(word, [int(symbol == "b") for symbol in word]) for word in words]
    assert tallyformer.prove(learn(pairs).program, equals="regex:[ab]*b")


@pytest.fixture(scope="module")
def ends_in_a(tmp_path_factory):
    """A model that was trained on a function."""
    pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("own") / "model"
    result = train(lambda word: word.endswith("a"), folder, alphabet="ab", length=(0, 6), **TINY)
    assert result.converged and result.settings.readout == "verdict"
    return folder


def weights(folder):
    return read_tensors(Path(folder, "model.safetensors")).unread


def test_held_out_words_are_never_trained_on(tmp_path):
    pytest.importorskip("transformers")
    rng = np.random.default_rng(0)
    words = {"".join(rng.choice(list("abcdef"), 8)) for _ in range(300)}
    pairs = [(word, int(rng.integers(2))) for word in sorted(words)] * 2
    result = train(pairs, tmp_path / "m", layers=1, positions="rope", steps=400)
    assert result.total.words == 60 and "held-out words" in result.report()
    assert audit(tmp_path / "m", pairs).total.accuracy > 0.8 > result.total.accuracy


def test_going_on_starts_from_the_weights_and_adds_no_positions(ends_in_a, cli):
    assert (
        cli("train", "regex:[ab]*a", "--from", str(ends_in_a), "-o", "same", "--steps", "0")[0] == 0
    )
    old, same = weights(ends_in_a), weights("same")
    assert all(np.array_equal(old[name], same[name]) for name in old)
    ask = "--against", "regex:[ab]*a|b+", "--length", "0:9"
    cli("audit", "same", *ask, "--failures", "failed.csv")
    options = "--steps", "100", "--learning-rate", "0.01"
    assert "forgotten" in cli("train", "failed.csv", "--from", "same", "-o", "new", *options)[1]
    assert audit("new", "failed.csv") and not weights("new")["transformer.wpe.weight"].any()


def test_a_model_is_explained_on_a_data_set(ends_in_a):
    words = ["".join(each) for each in itertools.product("ab", repeat=6)]
    pairs = [(word, word.endswith("a")) for word in words]
    result = tallyformer.explain(ends_in_a, against=pairs, length=(0, 6), timeout=10)
    assert result.right == (32, 0) and "to length 6, on the words given" in result.report()


def test_a_model_of_next_symbols_learns_from_verdicts_alone(tmp_path):
    pytest.importorskip("transformers")
    pairs = [("a" * n, 1) for n in range(1, 12)] + [("a" * n + "b", 0) for n in range(1, 12)]
    assert train(pairs, tmp_path / "m", readout="sets", steps=128, **TINY).converged
    assert audit(tmp_path / "m", pairs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("regex:a --layers 3", "has layers 1, so --layers 3 does not apply"),
        ("regex:a --positions rope", "has positions none"),
        ("regex:c", 'has no symbol "c"'),
        ("regex:a --from .", "`train` did not write this model"),
    ],
)
def test_what_does_not_fit_the_start_is_refused(ends_in_a, cli, arguments, message):
    status, _, errors = cli("train", "--from", str(ends_in_a), "-o", "../out", *arguments.split())
    assert status == 2 and message in errors and not Path("../out").exists()
