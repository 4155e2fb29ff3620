import numpy as np
import pytest

import tallyformer
from tallyformer.analysis.sampling.mutations import Mutator
from tallyformer.analysis.sampling.sources import all_words
from tallyformer.analysis.sampling.thresholds import extreme_words, threshold_words


def spelled(language, words):
    return [[language.alphabet.symbols[k] for k in word] for word in words]


def test_threshold_words_end_near_a_tie_far_more_often_than_uniform_ones():
    language, rng = tallyformer.read_language("examples:majority"), np.random.default_rng(0)
    words = threshold_words(language, np.full(200, 400), rng)
    uniform = [rng.integers(2, size=len(word)) for word in words]
    ties, by_chance = (sum(abs(2 * w.sum() - len(w)) <= 1 for w in ws) for ws in (words, uniform))
    assert len(words) == 200 and all(200 <= len(word) <= 400 for word in words)
    assert ties > 60 and by_chance < 30


@pytest.mark.parametrize("draw", [threshold_words, extreme_words])
@pytest.mark.parametrize("name", ["examples:dyck1-lm", r"regex:(\((\(\))*\))*"])
def test_words_keep_to_what_may_follow(draw, name):
    language = tallyformer.read_language(name)
    words = spelled(language, draw(language, np.arange(60), np.random.default_rng(0)))
    depths = [np.cumsum([1 if symbol == "(" else -1 for symbol in word]) for word in words]
    assert len(words) == 60 and max(map(len, words)) > 50
    assert all((depth >= 0).all() for depth in depths)


def test_extreme_words_have_long_runs():
    language = tallyformer.read_language("examples:majority")
    words = extreme_words(language, np.full(100, 60), np.random.default_rng(0))
    assert sum("1" * 20 in "".join(word) for word in spelled(language, words)) > 10


def test_edits_and_padding():
    mutator, word = Mutator(3, np.random.default_rng(0)), np.arange(30, dtype=np.int32) % 3
    assert all(abs(len(mutator.edited(word, word)) - 30) <= 3 for _ in range(50))
    assert all(sorted(mutator.gathered(word, word)) == sorted(word) for _ in range(50))
    assert all_words(2, 2).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    words = [word[:n] for n in range(30)]
    kept = {
        k: row
        for numbers, rows in tallyformer.read_language("regex:abc").chunks(words)
        for k, row in zip(numbers, rows, strict=True)
    }
    assert all(np.array_equal(kept[n][:n], words[n]) for n in range(30))
