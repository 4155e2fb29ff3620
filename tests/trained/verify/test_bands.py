"""Enclosures by bands of counts, and the search on long words, for models of several blocks."""

import itertools

import numpy as np
import pytest

import tallyformer
from tallyformer import verify
from tallyformer.core.runs import Runs
from tallyformer.model import Model
from tallyformer.runtime.weighted import last_logits
from tallyformer.trained.subjects import OfWeights
from tallyformer.trained.verify.bands import Banded, Regular
from tallyformer.trained.verify.driver import question
from tallyformer.trained.verify.enclosure import Enclosure
from tallyformer.trained.verify.guide import Heuristics
from tallyformer.trained.verify.long_words import LongWords, on_long_words
from tallyformer.trained.verify.paths import Paths
from tallyformer.trained.verify.prefixes import Prefixes
from tallyformer.trained.verify.refinement import by_bands
from tallyformer.transformer import dense
from tests.trained.verify import brute_force, planted

LANGUAGES = ["regex:(a|b)*", "regex:(a(ab)*b)*", "regex:(a|b)*ab", "regex:a*b*a*", "regex:(aa|b)*"]
LONGEST = 9
A_THEN_B = "regex:[ab]*ab[ab]*"


def position_free(seed, **settings):
    acceptor = brute_force.random_acceptor(seed, positions="none", **settings)
    return brute_force.replace(acceptor, bos=brute_force.START)


@pytest.mark.parametrize("seed", range(20))
def test_no_word_is_below_the_bound_of_its_node(seed):
    acceptor, rng = position_free(seed, layers=2 + seed % 2), np.random.default_rng(seed)
    language, network = (
        tallyformer.read_language(LANGUAGES[seed % 5]),
        brute_force.network_of(acceptor),
    )
    regular = Regular(Prefixes(language, None, len(network.reading.columns) > 1))
    edges = [[0, 1, *sorted(rng.choice(range(2, 8), seed % 4, False)), LONGEST + 1] for _ in "ab"]
    enclosure, bounds = Enclosure(network, guide := Heuristics(network)), {}
    for wave in Banded(regular, network, edges, range(LONGEST + 1), LONGEST).waves():
        for group, margins in enclosure.advance(wave.nodes):
            bounds |= {wave.names[k]: x for k, x in zip(group, margins, strict=True) if x < np.inf}
            guide.work(0)
    for word, margins, _ in brute_force.true_margins(acceptor, language, LONGEST):
        state = 0
        for symbol in word:
            state = regular.moves[state][symbol]
        bands = tuple(np.searchsorted(x, word.count(k), "right") - 1 for k, x in enumerate(edges))
        last = -2 if acceptor.foreign.closing else word[-1] if word else -1
        assert bounds[state, last, bands] < margins.min()


@pytest.mark.parametrize("seed", range(20))
def test_no_path_through_loops_gains_more_than_the_longest(seed):
    rng = np.random.default_rng(seed)
    parents = np.array([[-1], [0], [-1], [0], [rng.integers(1, 4)]])
    mates = np.array([[0, 0], [1, 2], [1, 2], [3, 3], [4, 4]])
    visits, gains = np.append(1, rng.integers(1, 4, 4)), rng.normal(0, 1, (5, 50))
    paths = Paths(np.array([0, 1, 4, 5]), parents, mates, visits, *[None] * 3)
    bounds, walks = paths.longest(gains), [[0]]
    for walk in walks:
        assert (gains[walk].sum(axis=0) <= bounds[walk[-1]] + 1e-12).all()
        for node in range(1, 5):
            follows = walk[-1] in parents[node] or walk[-1] in mates[node]
            if follows and walk.count(node) < visits[node]:
                walks.append([*walk, node])


def test_a_saturated_model_is_proved_to_a_million_symbols():
    result = verify(Model(planted.saturated(20.0)), A_THEN_B, length=(0, 10**6))
    assert result and result.float32_to >= 4095 and "bands" in result.covered[0].way


def test_a_diluted_head_is_found_on_a_long_word_and_nothing_past_it_is_proved():
    acceptor, language = planted.saturated(9.0), tallyformer.read_language(A_THEN_B)
    network, prefixes = brute_force.network_of(acceptor), Prefixes(language, None, False)
    subject = OfWeights(acceptor.transformer, network.reading)
    searched, proved = (question(subject, language, None, range(3001), 0) for _ in range(2))
    next(work for work in on_long_words(searched, network, prefixes, 0) if searched.failure)
    list(itertools.islice(by_bands(proved, network, Regular(prefixes)), 300))
    word = searched.failure.word.ids()
    assert 500 < proved.right_to < len(word) and language.verdicts([word])[0]
    *_, logits = last_logits(
        acceptor.transformer, (np.arange(3), np.ones(3, int)), np.append(2, word)
    )
    assert logits[planted.END] < logits[planted.START]


@pytest.mark.parametrize("seed", range(6))
def test_the_linear_pass_and_single_pieces_give_the_plain_logits(seed):
    acceptor = position_free(seed, layers=2, readout="sets")
    network, language = brute_force.network_of(acceptor), tallyformer.read_language(LANGUAGES[0])
    source = LongWords(network, Prefixes(language, None, True), np.random.default_rng(seed))
    word = Runs.of([((0, 1, 1), 20), ((0,), 30)]) + source.drawn(40)
    plain = dense.forward(acceptor.transformer, acceptor.tokens(word.ids())).logits
    *_, logits = last_logits(network.model, network.kinds, np.append(2, word.ids()))
    assert np.allclose(logits, plain[-1])
    for growth, tolerance in ((1, 1e-4), (2, 0.1)):
        pieces = source.pieces([word, word.prefix(3)], growth)
        expected = network.margins(plain[pieces.lengths[0]], pieces.wanted[0])
        assert np.allclose(source.margins(pieces)[0], expected, atol=tolerance)


def test_runs_spell_their_word():
    word = Runs.of([((0,), 200), ((0, 1), 3), ((1, 0), 50), ((1,), 1)])
    alphabet, text = (
        tallyformer.read_language(A_THEN_B).alphabet,
        "a" * 200 + "ab" * 3 + "ba" * 50 + "b",
    )
    assert (word.whole(alphabet), word.shortened(alphabet)) == (text, "a×200 ababab ⟨ba⟩×50 b")
    assert all(
        word.prefix(n).whole(alphabet) == text[:n] for n in itertools.chain(range(198, 310), [0])
    )
