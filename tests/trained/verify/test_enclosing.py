"""Enclosures and listing against brute force, on whole networks."""

import numpy as np
import pytest

import tallyformer
from tallyformer.trained.verify.guide import Heuristics
from tallyformer.trained.verify.listing import BySharing, every_word
from tallyformer.trained.verify.nodes import Tags
from tests.trained.verify import brute_force

LANGUAGES = ["regex:(a|b)*", "regex:(a(ab)*b)*", "regex:(a|b)*ab", "regex:a*b*a", "regex:aab|b"]
LONGEST = 6


class Erratic(Heuristics):
    """Every choice is a bad one."""

    rng = np.random.default_rng(0)

    def group_size(self, nodes):
        return 3

    def reduction(self, generators):
        kept, directions, axes = super().reduction(generators)
        return kept[:, ::2], directions, axes * 0.99

    def origin(self, paths, query, keys):
        return self.rng.normal(0, 1, query.shape)

    def frame(self, *arguments):
        directions, axes = super().frame(*arguments)
        return directions + self.rng.normal(0, 0.01, axes.shape), axes

    def tighten(self, means):
        columns = np.arange(len(means.bounds))
        means.attempt(columns, means.bounds - self.rng.exponential(0.3, len(columns)))

    def cuts(self, x, margins, wanted, owners):
        is_cut = self.rng.random(len(owners)) < 0.4 * bool(x.count)
        return np.where(is_cut, self.rng.integers(0, max(1, x.count), len(owners)), -1)


def least_by_length(acceptor, language):
    least = {}
    for word, margins, _ in brute_force.true_margins(acceptor, language, LONGEST):
        least[len(word)] = min(least.get(len(word), np.inf), margins.min())
    return least


@pytest.mark.parametrize("seed", range(40))
def test_no_word_is_below_the_bound_for_its_length(seed):
    acceptor = brute_force.random_acceptor(seed)
    language = tallyformer.read_language(LANGUAGES[seed % len(LANGUAGES)])
    tags, guide = Tags(1 + seed % 3, seed % 4 == 0), Erratic if seed % 7 < 2 else Heuristics
    bounds = brute_force.enclosed_margins(acceptor, language, LONGEST, tags, guide)
    for length, least in least_by_length(acceptor, language).items():
        assert bounds[length] < least
        assert length > 1 or guide is Erratic or bounds[length] > least - 1e-4


@pytest.mark.parametrize("seed", range(100, 120))
def test_a_model_that_is_only_just_wrong_is_not_proved_and_one_with_room_is(seed):
    acceptor = brute_force.random_acceptor(seed, scale=0.3)
    language = tallyformer.read_language(LANGUAGES[0])
    for margin in (-0.001, 0.3):
        moved = brute_force.with_least_margin(acceptor, language, LONGEST, margin)
        assert min(least_by_length(moved, language).values()) == pytest.approx(margin)
        bounds = brute_force.enclosed_margins(moved, language, LONGEST, Tags(2, counts=True))
        assert (min(bounds.values()) > 0) == (margin > 0)


@pytest.mark.parametrize("seed", range(20))
def test_shared_keys_and_values_give_every_word_its_plain_margin(seed, monkeypatch):
    monkeypatch.setattr("tallyformer.trained.verify.listing._CACHE_BYTES", 10_000)
    acceptor = brute_force.random_acceptor(seed)
    language = tallyformer.read_language(LANGUAGES[seed % len(LANGUAGES)])
    runner = BySharing(brute_force.network_of(acceptor))
    graph, listed = brute_force.graph_of(acceptor, language, LONGEST), {}
    for words in every_word(runner, graph, lambda: range(LONGEST + 1)):
        asked = graph[words.rows.shape[1]].asked[words.vertices]
        listed |= zip(map(tuple, words.rows[asked].tolist()), words.margins[asked], strict=True)
    true = brute_force.true_margins(acceptor, language, LONGEST)
    assert listed == pytest.approx({word: margins.min() for word, margins, _ in true})


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_from_many_pieces_still_holds(seed):
    class Fine(Heuristics):
        def cuts(self, x, margins, wanted, owners):
            if not x.count:
                return np.full(len(owners), -1)
            lengths = np.linalg.norm(x.generators, axis=2)
            return np.where(lengths.max(axis=1) > 0.1, lengths.argmax(axis=1), -1)

    acceptor = brute_force.random_acceptor(seed, layers=1, scale=0.6)
    language = tallyformer.read_language(LANGUAGES[0])
    bounds = brute_force.enclosed_margins(acceptor, language, 4, guide=Fine)
    for length, least in least_by_length(acceptor, language).items():
        assert length > 4 or least - 0.5 < bounds[length] < least
