"""`verify` as users call it."""

import itertools
import json
import pickle
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import tallyformer
from tallyformer import TallyformerError, verify
from tallyformer.core import budget
from tallyformer.model import Model
from tallyformer.trained.subjects import OfWeights
from tallyformer.trained.verify import methods
from tallyformer.trained.verify.driver import question
from tallyformer.trained.verify.listing import BySharing
from tallyformer.trained.verify.nodes import Tags
from tallyformer.trained.verify.schedule import Schedule
from tallyformer.transformer.weights import Block, Linear, map_arrays
from tests.languages.standard import STANDARD
from tests.trained.checkpoints import FAMILIES, TOKENS, logits_of, published, random_model
from tests.trained.verify import brute_force

ALL = tallyformer.read_language("regex:(a|b)*")
BINARY = {"tokens": "0 1 <s> <sep> </s> <pad>", "readout": "sets"}


def moved(seed, margin, longest=7, **kind):
    acceptor = brute_force.random_acceptor(seed, **kind)
    return brute_force.with_least_margin(acceptor, ALL, longest, margin)


@pytest.mark.parametrize("seed", range(12))
def test_the_counterexample_is_a_shortest_one(seed):
    acceptor = moved(seed, -0.05)
    failing = [w for w, x, _ in brute_force.true_margins(acceptor, ALL, 7) if x.min() < 0]
    result = verify(brute_force.model_of(acceptor), ALL, length=(0, 7))
    assert (result.status, result.shortest, result.exit_status) == ("differs", True, 1)
    word = tuple("ab".index(symbol) for symbol in result.counterexample)
    assert word in failing and len(word) == len(failing[0])
    assert result.proved_to == (len(word) - 1 if len(word) > result.lengths[0] else None)


@pytest.mark.parametrize("seed", range(6))
def test_a_proof_counts_its_words_and_bounds_their_margin(seed):
    result = verify(brute_force.model_of(moved(seed, 0.3)), ALL, length=(2, 7))
    assert (result.status, result.proved_to, result.words) == ("proved", 7, 2**8 - 4)
    assert 0 < result.least_margin <= min(result.found_margins.values())
    assert "real arithmetic" in result.report() and "warning" not in result.report()
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("readout", ["sets", "closed"])
def test_within_and_the_shortest_length_decide_which_words_count(seed, readout):
    acceptor, pattern = moved(seed, -0.4, readout=readout), "(aa|bb|ab)*b"
    margins = {w: x.min() for w, x, _ in brute_force.true_margins(acceptor, ALL, 7)}
    failing = [
        "".join("ab"[k] for k in word)
        for word in margins
        if len(word) >= 4 and re.fullmatch(pattern, "".join("ab"[k] for k in word))
        if min(margins[word[:n]] for n in range(len(word) * (readout != "sets"), len(word) + 1)) < 0
    ]
    result = verify(brute_force.model_of(acceptor), ALL, length=(4, 7), within=f"regex:{pattern}")
    assert result.counterexample in (failing or [None])
    assert result.status == ("differs" if failing else "proved")
    assert not result.shortest or len(result.counterexample) == len(failing[0])
    assert failing or result.words == 9 + 27


@pytest.mark.parametrize(
    ("rules", "is_cut"),
    [
        ('next "a" = #["b"] == 0\nnext "b" = true\nnext end = true', True),
        ('member = #["a" && #["b"] > 0] == 0', False),
    ],
)
def test_a_proof_says_whether_it_covers_what_follows_a_forbidden_symbol(rules, is_cut):
    program = tallyformer.parse(f'alphabet "a" "b"\n{rules}')
    result = verify(tallyformer.compile(program), program, length=(0, 5))
    assert result.status == "proved"
    assert ("up to a word's first forbidden symbol" in result.report()) == is_cut


def test_a_margin_that_float32_could_lose_is_not_proved_of_float32():
    result = verify(Model(moved(3, 3e-6, readout="sets")), ALL, length=(0, 7))
    assert result and result.float32_to < 7


def with_cancelling_biases(size, dtype):
    """Real arithmetic sees the embedding through the biases, and a pass that rounds does not."""
    acceptor = brute_force.random_acceptor(4, layers=1, readout="verdict", positions="learned")
    block, big = acceptor.transformer.blocks[0], np.full(8, size)
    attention = replace(block.attention, output=Linear(0 * block.attention.output.weight, big))
    feed = replace(block.feed_forward, down=Linear(0 * block.feed_forward.down.weight, -big))
    blocks = (Block.pre_norm((attention, block.norms[0]), (feed, block.norms[1])),)
    last = Linear(np.eye(5, 8), np.array([0, 0.01, 0, 0, 0]))
    model = replace(acceptor.transformer, blocks=blocks, unembedding=last, final_norm=None)
    return Model(replace(acceptor, transformer=map_arrays(model, dtype)))


def test_listing_trusts_no_margin_that_the_activations_sizes_could_hide():
    nothing, model = (
        tallyformer.parse('alphabet "a" "b"\nfalse'),
        with_cancelling_biases(2.0**60, np.float32),
    )
    assert tallyformer.audit(model, nothing, length=(0, 6))
    assert verify(model, nothing, length=(0, 6)).status == "unknown"


@pytest.mark.parametrize("length", [(0, 6), (20, 20)])
def test_a_failure_of_the_float32_pass_alone_is_found(length):
    model = with_cancelling_biases(2.0**25, np.float32)
    model.acceptor.transformer.embedding[:, 0] = 0.9
    model.acceptor.transformer.embedding[:, 1] = model.acceptor.transformer.positions[0].table[
        :
    ] = 0
    assert verify(model, ALL, length=length).status == "differs"


def test_a_claim_about_no_words_is_refused():
    def pads(ids):
        return np.eye(6)[5] + np.zeros((*ids.shape, 6))

    with pytest.raises(TallyformerError, match="found no word of length 0 to 8"):
        verify(pads, "regex:[ab]{4}=[ab]{4}", length=(0, 8), tokens=TOKENS, readout="answer")


def test_the_report_counts_the_prefixes_that_were_compared():
    result = verify(tallyformer.compile("examples:anbncn-lm"), "examples:anbncn-lm", length=(0, 6))
    assert result.as_json()["prefixes"] == 1 + 6 + 9 + 3 and "19 prefixes" in result.report()


@pytest.mark.parametrize("family", FAMILIES)
def test_each_architecture_is_refuted_just_below_a_margin_of_0_and_proved_above(family, tmp_path):
    random_model(tmp_path, family)
    acceptor = tallyformer.load(tmp_path, tokens=TOKENS, readout="sets").acceptor
    for margin in (-1e-3, 0.05):
        changed = brute_force.with_least_margin(acceptor, ALL, 5, margin)
        bounds = brute_force.enclosed_margins(changed, ALL, 5, Tags(5))
        assert margin - 1e-3 < min(bounds.values()) < margin
        assert bool(verify(Model(changed), ALL, length=(0, 5))) == (margin > 0)


def test_a_tie_is_neither_proved_nor_a_failure():
    acceptor = brute_force.random_acceptor(0, readout="closed")
    last = acceptor.transformer.unembedding
    last.weight[1] = last.weight[0]
    nothing = tallyformer.parse('alphabet "a" "b"\nfalse')
    result = verify(Model(acceptor), nothing, length=(0, 2))
    assert (result.status, result.proved_to, result.exit_status) == ("unknown", None, 3)
    assert "too near 0" in result.report() and "enclosures stuck at length 0" in result.report()


def test_a_smooth_model_is_proved_against_a_program_that_counts():
    model = tallyformer.compile(
        tallyformer.read_program("examples:dyck1"), construction="smooth", length=32
    )
    assert verify(model, "examples:dyck1", length=(0, 12))
    wrong = tallyformer.parse(model.program.source + "\n" + "false")
    assert verify(model, wrong, length=(1, 12)).counterexample == "()"


def test_a_compiled_language_model_is_held_to_its_own_rules():
    text = 'alphabet "a" "b"\nnext "a" = #["a"] < #["b"] + {}\nnext "b" = true\nnext end = true'
    model = tallyformer.compile(tallyformer.parse(text.format(3)))
    assert verify(model, tallyformer.parse(text.format(3)), length=(0, 9))
    result = verify(model, tallyformer.parse(text.format(4)), length=(0, 9))
    assert (result.counterexample, result.shortest) == ("aaa", True)
    assert 'wrongly forbids "a"' in result.reason


def test_a_language_that_looks_ahead_is_listed_with_a_note():
    model = tallyformer.compile(tallyformer.parse('alphabet "a" "b"\n#["a"] >= 1'))
    ahead = tallyformer.count_ahead(tallyformer.symbol("a")) >= 1
    language = tallyformer.Program(tallyformer.count(ahead) >= 1, alphabet="ab")
    result = verify(model, language, length=(0, 8))
    assert result and "states cannot be listed" in result.report()


def test_too_many_states_keep_the_length_reached(monkeypatch):
    monkeypatch.setattr("tallyformer.trained.verify.word_graph.MAX_UNROLLED_STATES", 60)
    model = tallyformer.compile(program := tallyformer.read_program("examples:majority"))
    result = verify(model, program, length=(0, 30))
    assert result.status == "unknown" and "too many states" in result.report()
    assert 5 < result.proved_to < 30


def test_a_function_is_graded_word_by_word():
    def answer(word):
        return "aaa" not in word and word != "abbabab"

    result = verify(answer, "regex:(b|ab|aab)*a?a?", length=(0, 10))
    assert (result.counterexample, result.shortest, result.proved_to) == ("abbabab", True, 6)
    assert result.covered[0][:3] == (0, 6, "listing") and result.least_margin is None
    assert verify(answer, "regex:(b|ab|aab)*a?a?", length=(8, 60), within="regex:a*b*")


def test_a_sentence_is_graded(cli, tmp_path):
    (tmp_path / "some.fo").write_text('alphabet "a" "b"\nsome = exists x. Q_a(x)\n')
    assert cli("verify", "some.fo", "--against", "regex:b*a(a|b)*", "--length", "0:6")[0] == 0
    status, out, _ = cli("verify", "some.fo", "--against", "regex:b*ab*", "--length", "0:6")
    assert (status, out.splitlines()[0]) == (1, "differs: aa")


def test_an_interruption_keeps_the_length_reached():
    calls = itertools.count()

    def answer(word):
        if next(calls) > 3000:
            raise KeyboardInterrupt
        return True

    result = verify(answer, ALL, length=(0, 12))
    assert result.status == "unknown" and 7 <= result.proved_to <= 11
    assert "interrupted" in result.report()


def test_a_timeout_keeps_the_length_reached():
    result = verify(lambda _: True, ALL, length=(0, 60), timeout=1)
    assert result.status == "unknown" and result.proved_to >= 7 and "--timeout" in result.report()


@pytest.mark.parametrize("family", [*FAMILIES, "Phi"])
def test_a_counterexample_fails_in_transformers_too(family, tmp_path):
    module = random_model(tmp_path, family)
    words = [w for n in range(1, 7) for w in itertools.product([0, 1], repeat=n)]
    accepted = {w: np.subtract(*logits_of(module, [2, *w, 3])[-1, :2]) > 0 for w in words}
    failing = ["".join("ab"[k] for k in w) for w in words if accepted[w] != accepted[(0,)]]
    language = tallyformer.parse(f'alphabet "a" "b"\n{str(accepted[(0,)]).lower()}')
    result = verify(
        tmp_path, language, length=(1, 6), tokens=TOKENS, readout="verdict", accept="a", reject="b"
    )
    assert result.counterexample in (failing or [None])
    assert not failing or (result.shortest and len(result.counterexample) == len(failing[0]))
    assert ("words are listed" in result.report()) == (family == "Phi")


def test_bad_input_gets_one_message():
    acceptor = brute_force.random_acceptor(1, readout="sets")
    with pytest.raises(TallyformerError, match="past the model's 40 positions"):
        verify(Model(acceptor), ALL, length=(0, 40))
    with pytest.raises(TallyformerError, match="--within has no word of length 3 to 9"):
        verify(Model(acceptor), ALL, length=(3, 9), within="regex:ab")
    damaged = map_arrays(acceptor.transformer, np.copy)
    damaged.blocks[0].attention.key.weight[0, 0] = np.inf
    with pytest.raises(TallyformerError, match="not finite"):
        verify(Model(replace(acceptor, transformer=damaged)), ALL, length=(0, 4))


def test_the_command_proves_a_published_checkpoint_without_pytorch(tmp_path):
    arguments = [published("dyck-depth-2"), "--against", STANDARD["dyck2"], "--length", "0:149"]
    arguments += ["--tokens", TOKENS, "--readout", "sets", "--json", "--html", tmp_path / "p.html"]
    script = "import sys; sys.modules['torch'] = None; from tallyformer.cli.app import main; main()"
    run = subprocess.run([sys.executable, "-c", script, "verify", *arguments], capture_output=True)
    facts = json.loads(run.stdout)
    assert (run.returncode, facts["status"], facts["proved_to"]) == (0, "proved", 149)
    assert (facts["counterexample"], facts["words"]) == (None, 2**150 - 1)
    assert "worst found" in (tmp_path / "p.html").read_text()


def test_the_published_tomita3_has_a_shortest_failure():
    result = verify(published("tomita3"), STANDARD["tomita3"], length=(0, 50), **BINARY)
    assert result.status == "differs" and result.shortest


def proved_far_by_another_method(language, length):
    """The findings once a proof has gone far ahead of listing, and what listing then needs."""
    acceptor = brute_force.random_acceptor(0, layers=1, positions="none")
    language, network = tallyformer.read_language(language), brute_force.network_of(acceptor)
    subject = OfWeights(network.model, network.reading)
    found = question(subject, ALL, language, range(1900), 0)
    found.new_proof("cones", "").length = length
    return found, BySharing(network), Schedule(found, 0, None).graph


def test_listing_gives_up_as_soon_as_the_words_are_too_many():
    found, runner, graph = proved_far_by_another_method("regex:(a|b)*", 1500)
    assert not list(methods.listing(found, runner, graph, "")) and graph.layers < 64


def test_the_graph_of_words_stops_growing_at_the_deadline(monkeypatch):
    found, runner, graph = proved_far_by_another_method("regex:a*", 1500)
    monkeypatch.setattr(budget, "_GRACE", -1)
    with pytest.raises(budget.BudgetSpent), budget.timed(1e-9).enforced():
        next(methods.listing(found, runner, graph, ""))
    assert graph.layers <= 1
