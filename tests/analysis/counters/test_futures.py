"""What may follow a prefix of a recogniser's language is right, or is said to be undecided."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from tallyformer import TallyformerWarning, audit, parse, sample
from tallyformer.analysis.counters.futures import Futures, LazyAutomaton, Undecided
from tallyformer.analysis.sampling.sources import all_words
from tests.packaged import example

# After a "c" the difference only moves in steps of 2, so it is never 1 if it is even there.
HIDDEN = """alphabet "a" "b" "c"
late = #["c"] > 0
#["a" && !late] + 2*#["a" && late] - 2*#["b"] == 1"""


@pytest.mark.parametrize("name", ["dyck1", "anbncn", "majority", "first", "dyck-2-3"])
def test_a_recogniser_allows_what_its_language_model_does(name):
    futures, model = Futures(example(name)), example(f"{name}-lm")
    assert futures.alphabet.symbols == model.alphabet.symbols
    data = sample(model, count=60, length=(0, 90))
    for word, is_member in data:
        rows = model.alphabet.encode(word)[None]
        assert not is_member or (futures.allowed(rows) == model.allowed(rows)).all()


@pytest.mark.parametrize(
    "formula",
    [
        '#["a"] == 2*#["b"] && #[#["b"] > #["a"]] == 0',
        '#["a" && prev("a")] == 0 && #["b"] == #["a"] + 1',
        '#["b" && #["a"] > 0] == 0 && #["b"] == #["a"]',
        '#[#["b"] > #["a"] + 1] == 0 && #["a"] == #["b"] && "a"',
        '#["a" && prev("b")] == 0 && #["a"] == #["b"]',
        "false",
    ],
)
def test_a_symbol_may_follow_just_if_some_member_goes_on_with_it(formula):
    program = parse(f'alphabet "a" "b"\n{formula}')
    words = [word for length in range(16) for word in all_words(length, 2)]
    members = {*map(tuple, itertools.compress(words, program.verdicts(words)))}
    prefixes = {word[:k] for word in members for k in range(len(word) + 1)}
    rows = all_words(4, 2)
    for row, allowed in zip(rows, Futures(program).allowed(rows).tolist(), strict=True):
        for k, found in enumerate(allowed):
            start = tuple(row[:k])
            assert found == [(*start, 0) in prefixes, (*start, 1) in prefixes, start in members]


def test_an_endless_search_is_undecided_and_not_a_guess():
    automaton = LazyAutomaton(parse(HIDDEN))
    assert automaton.live(automaton.step(automaton.step(automaton.start, 0), 2))
    with pytest.raises(Undecided, match="found no member"):
        automaton.live(automaton.step(automaton.start, 2))
    with pytest.raises(Undecided, match="once from the left"):
        Futures(parse('alphabet "a" "b"\n#>["a"] > 1')).allowed(np.zeros((1, 1), np.int32))


def test_sample_writes_next_symbols_or_says_why_not(cli):
    assert cli("sample", "examples:anbncn", "--count", 2, "--length", 3, "-o", "d")[0] == 0
    answers = json.loads(Path("d/next-symbols.jsonl").read_text())
    assert [(each["s"], each["e"]) for each in answers] == [
        ("a", True),
        ("a b", False),
        ("c", False),
        ("", True),
    ]
    with pytest.warns(TallyformerWarning, match="cannot decide .* no next-symbols.jsonl"):
        sample(parse(HIDDEN), count=8, length=(1, 6)).save("d")
    assert Path("d/main.tok").exists() and not Path("d/next-symbols.jsonl").exists()


def test_audit_compares_prefixes_with_a_counting_language_or_says_why_not():
    result = audit("regex:(\\((\\(\\))*\\))*", "examples:dyck1", length=(0, 30), count=200)
    assert (result.compared, result.first_failing_length) == ("what may follow each prefix", 2)
    with pytest.warns(TallyformerWarning, match="only whole words"):
        result = audit("regex:a|[bc]", parse(HIDDEN), length=(1, 3))
    assert result.compared == "the verdict on each word"
