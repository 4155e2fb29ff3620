import json
from collections import Counter
from itertools import accumulate

import pytest

from tallyformer import TallyformerError, TallyformerWarning, parse, sample
from tallyformer.analysis.sampling import paths as graph
from tests.analysis.counters.test_steps import latched
from tests.oracle import all_words, meaning
from tests.packaged import example
from tests.random_programs import random_program


def of_kind(data, kind):
    return ["".join(word) for word, its in zip(data.words, data.kinds, strict=True) if its == kind]


def heights(word):
    return list(accumulate((1 if symbol == "(" else -1 for symbol in word), initial=0))


def edit_distance(left, right):
    row = list(range(len(right) + 1))
    for a in left:
        above, row = row, [row[0] + 1]
        for j, b in enumerate(right):
            row.append(min(row[j] + 1, above[j + 1] + 1, above[j] + (a != b)))
    return row[-1]


def test_long_dyck_words_are_balanced_varied_and_spread():
    data = sample(example("dyck1"), count=400, length=(401, 500), seed=1)
    assert Counter(data.kinds) == {"member": 200, "near miss": 100, "random": 100}
    for word, label in data:
        assert label == (min(heights(word)) == 0 == heights(word)[-1])
        assert 401 <= len(word) <= 500
    members = of_kind(data, "member")
    assert len(set(members)) >= 195
    assert Counter(map(len, members)) == dict.fromkeys(range(402, 501, 2), 4)
    depths = [max(heights(word)) for word in members]
    assert min(depths) < 15 < 80 < max(depths)
    assert all(abs(heights(word)[-1]) <= 6 for word in of_kind(data, "near miss"))
    assert 0 < sum(data.labels[:20]) < 20


def test_paths_are_weighted_by_the_number_of_ways_to_finish():
    """At length 10 there is one member that starts with a, and 512 that start with b."""
    data = sample("regex:a*|b[ab]*|c", count=800, length=10)
    assert sum(word[0] == "a" for word in of_kind(data, "member")) < 30


def test_a_sparse_language_at_length_500():
    data = sample(example("anbncn"), count=40, length=(490, 500))
    expected = {"a" * n + "b" * n + "c" * n for n in (164, 165, 166)}
    assert set(of_kind(data, "member")) == expected
    assert [label for _, label in data] == ["".join(word) in expected for word in data.words]


@pytest.mark.parametrize("name", ["anbncn", "anbncn-lm"])
def test_near_misses_are_within_three_edits(name):
    members = ["a" * n + "b" * n + "c" * n for n in range(12)]
    for word in of_kind(sample(example(name), count=200, length=(0, 30)), "near miss"):
        assert 1 <= min(edit_distance(word, member) for member in members) <= 3


def test_a_language_that_holds_nearly_every_word():
    data = sample(parse('alphabet "a" "b"\n#["a"] >= 3'), count=80, length=(150, 200))
    assert sum(data.labels) == 40
    assert all(label == (word.count("a") >= 3) for word, label in data)
    assert Counter(word.count("a") for word in of_kind(data, "near miss"))[2] >= 18


def test_random_programs_get_the_definitions_labels():
    for seed in {*range(13)} - {4}:  # that one accepts no short word
        program = random_program(seed, 1 + seed % 2, name_everything=False)
        data = sample(program, count=21, length=(0, 8), seed=seed)
        assert sum(data.labels) == 11
        for word, label in data:
            assert meaning(word)(program.formula, len(word) - 1) == label


def test_the_seed_decides_the_data():
    first, again, other = (sample(example("dyck1"), count=30, length=20, seed=s) for s in (1, 1, 2))
    assert first == again != other
    assert {len(word) for word in first.words} == {20}


def test_too_many_states_give_a_warning_and_right_labels(monkeypatch):
    monkeypatch.setattr(graph, "MAX_GRAPH_MOVES", 3000)
    program = parse('#["a"] >= 30 && #["b"] >= 30 && #["c"] >= 30')
    with pytest.warns(TallyformerWarning, match="too many states"):
        data = sample(program, count=20, length=(0, 120))
    assert all(label == (min(map(word.count, "abc")) >= 30) for word, label in data)
    with pytest.raises(TallyformerError, match=r"found no word .* too many states"):
        sample(program, count=20, length=(0, 80))


def test_files(tmp_path):
    program = parse('alphabet "(0" "é"\nshare = %["é"]\nopen = #["(0"]\nok = share <= 1/2')
    data = sample(program, count=12, length=(0, 5))
    (tmp_path / "notes.txt").write_text("mine")
    data.save(tmp_path, definitions=True)
    words, labels, records = (
        (tmp_path / name).read_text("utf-8").splitlines()
        for name in ("main.tok", "labels.txt", "definitions.jsonl")
    )
    assert [tuple(line.split()) for line in words] == list(data.words)
    for word, label, record in zip(data.words, labels, map(json.loads, records), strict=True):
        opens = list(accumulate(symbol == "(0" for symbol in word))
        assert (record["word"], record["label"]) == (list(word), int(label))
        assert record["values"]["open"] == opens
        assert record["values"]["share"] == [(n - k) / n for n, k in enumerate(opens, 1)]
    data.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        "main.tok",
        "labels.txt",
        "next-symbols.jsonl",
        "tallyformer-sample.json",
        "notes.txt",
    }
    with pytest.raises(TallyformerError, match="this is a file"):
        data.save(tmp_path / "notes.txt")
    (tmp_path / "tallyformer-sample.json").unlink()
    with pytest.raises(TallyformerError, match="not known to be Tallyformer's"):
        data.save(tmp_path)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ('#["a"] == #["b"]', {"length": 7}, "accepts no word of length 7,"),
        ('#["a"] >= 0', {}, "rejects no word of length 0 to 9.*`alphabet` line"),
        ('#["a"] == #["b"]', {"length": 0}, "rejects no word of length 0,"),
        ("odd", {}, "names no symbol"),
        ('"a"', {"count": 0}, "the count must be"),
        ('"a"', {"length": (5, 4)}, "the lengths must rise"),
        ('"a"', {"seed": -1}, "the seed must be"),
        ('"a"', {"count": 10**6, "length": 10**5}, "past the limit"),
    ],
)
def test_requests_that_cannot_be_met(text, options, message):
    with pytest.raises(TallyformerError, match=message):
        sample(parse(text), **{"count": 8, "length": (0, 9), **options})


def test_every_length_with_a_member_is_found():
    tight = [parse(f'#["a"] - 2 * #["b"] == {goal}') for goal in (5, 3, -7, -10)]
    for program in [*tight, *map(latched, range(2))]:
        cases = {(len(w), program.accepts(w)) for w in all_words(program.alphabet.symbols, 5)}
        lengths = {length for length, accepted in cases if accepted}
        if 0 < len(lengths) < len(cases):
            data = sample(program, count=12, length=(0, 5))
            assert set(map(len, of_kind(data, "member"))) == lengths


def test_a_long_look_back_is_sampled_along_random_words(monkeypatch):
    monkeypatch.setattr(graph, "MAX_GRAPH_MOVES", 6000)
    data = sample(parse('prev("a", 40) && "b"'), count=20, length=(41, 60))
    assert all(label == (word[-41] + word[-1] == "ab") for word, label in data)
    assert len(set(of_kind(data, "member"))) == 10


def test_common_members_need_no_full_list_of_states(monkeypatch):
    shares = []
    explore = graph.explore
    monkeypatch.setattr(
        "tallyformer.analysis.sampling.members.explore",
        lambda *a: shares.append(a[2]) or explore(*a),
    )
    program = parse('alphabet "a".."g"\n#[here] < #[#["f"] > #[prev(here)]]')
    data = sample(program, count=36, length=(0, 10))
    assert max(shares) < 0.1 and all(label == program.accepts(word) for word, label in data)
    assert Counter(map(len, of_kind(data, "member"))) == dict.fromkeys(range(2, 11), 2)


def test_a_data_set_shows_what_it_holds():
    data = sample("regex:(ab)*", count=1000, length=(0, 100))
    heading, first, *_, last = repr(data).splitlines()
    assert heading == "Dataset of 1,000 words of length 0 to 100, 500 of them members"
    assert first.startswith(data.kinds[0]) and "".join(data.words[0][:60]) in first and last == "…"
    assert str(data) == repr(data)
