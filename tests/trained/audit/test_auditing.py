import itertools
import json
import pickle
import re

import numpy as np
import pytest

import tallyformer
from tallyformer import TallyformerError, audit
from tallyformer.trained.audit.scores import Score, Tally
from tests.languages.standard import STANDARD
from tests.trained.checkpoints import TOKENS, logits_of, published, random_model, save_tokenizer

BINARY = "0 1 <s> <sep> </s> <pad>"
NO_TIE = tallyformer.parse('alphabet "0" "1"\n#["0"] != #["1"]')


def is_balanced(word, deepest=10**6):
    depths = [0, *itertools.accumulate(1 if symbol == "(" else -1 for symbol in word)]
    return depths[-1] == 0 and min(depths) >= 0 and max(depths) <= deepest


def test_a_right_function_agrees_and_the_report_says_on_how_much():
    asked = []
    result = audit(
        lambda w: asked.append(w) or is_balanced(w), "examples:dyck1", length=(0, 60), count=2000
    )
    assert result and result.headline == "agrees" and result.counterexample is None
    assert len(set(asked)) == result.total.words == 2000
    assert sum(score.words for score in result.by_length) == 2000
    for score in result.by_length:
        assert score.words == sum(score.shortest <= len(w) <= score.longest for w in asked)
    assert (
        sum(len(word) <= result.complete_to for word in asked) == 2 ** (result.complete_to + 1) - 1
    )
    assert len(result.by_kind) == 6 and sum(map(is_balanced, asked)) > 500
    assert "2,000 words of length 0 to 60: a test, not a proof" in result.report()


@pytest.mark.parametrize(
    ("language", "flawed", "shortest"),
    [
        ("examples:dyck1", lambda w: is_balanced(w, deepest=19), "(" * 20 + ")" * 20),
        ("regex:[ab]*", lambda w: "a" * 30 not in w, "a" * 30),
        ("examples:majority", lambda w: w.count("1") + (len(w) > 69) > w.count("0"), "[01]{70}"),
    ],
)
def test_a_flaw_that_uniform_words_miss_is_found_and_shrunk(language, flawed, shortest):
    result = audit(flawed, language, length=(0, 80), count=3000)
    word = "".join(result.counterexample)
    assert not result and result.headline == f"differs: {word}"
    assert word == shortest or re.fullmatch(shortest, word)
    assert flawed(word) != tallyformer.read_language(language).accepts(word)


def test_a_count_that_overflows_only_at_the_longest_length_is_found():
    def overflowing(word):
        return word.count("0") < word.count("1") < 300

    assert not audit(overflowing, "examples:majority", length=(0, 300))


def test_no_word_is_listed_as_shrunk_once_the_effort_is_spent():
    result = audit(lambda word: len(word) < 150, "regex:[ab]*", length=(0, 999), count=100)
    assert {len(failure.word) for failure in result.failures} == {150}


def test_only_words_within_the_lengths_and_the_restriction_are_counted():
    def never_saw_a_tie(word):
        assert word.count("0") != word.count("1") and 5 <= len(word) <= 30
        return word.count("1") >= word.count("0")

    assert audit(never_saw_a_tie, "examples:majority", length=(5, 30), within=NO_TIE, count=500)
    result = audit(lambda word: "aaa" not in word, "regex:[ab]*", length=(20, 30), count=200)
    assert len(result.counterexample) == 20 and result.shorter.word == ("a",) * 3


def test_a_program_with_no_alphabet_is_tested_on_the_symbols_given():
    result = audit(
        lambda word: len(word) > 1, tallyformer.parse('#["a"] > 1'), length=2, alphabet="ab"
    )
    assert (result.total.words, result.total.wrong) == (4, 3)


def test_a_program_that_looks_ahead_is_a_language_too():
    starts = tallyformer.parse('alphabet "a" "b"\ninitially("a" && ahead("b"))')
    result = audit(lambda word: word.startswith("ab"), starts, length=(0, 30), count=400)
    assert result and "member" in {score.kind for score in result.by_kind}
    with pytest.warns(tallyformer.TallyformerWarning, match="only whole words"):
        assert audit("regex:a[ab]*", starts, length=(0, 30)).counterexample == ("a",)


def test_a_seed_fixes_the_words():
    def figures(seed):
        return audit(
            lambda w: len(w) < 9, "examples:dyck1", length=(0, 30), count=300, seed=seed
        ).as_json()

    assert figures(1) == figures(1) != figures(2)


def test_the_interval_is_wilsons():
    assert Tally(100, 10).interval == pytest.approx((0.8256, 0.9448), abs=1e-4)
    assert Score(None, 0, 0, 10_000, 1, Tally(5000, 1)).cells()[4] == "99.9%"


def test_the_printed_tower_fails_and_the_exact_one_does_not():
    tower = tallyformer.read_program("examples:tower")
    printed = tallyformer.compile(tower, construction="printed")
    word = audit(printed, tower, length=(0, 600), count=300).counterexample
    with pytest.warns(tallyformer.TallyformerWarning):
        assert printed.accepts(word) != (word.count("a") == word.count("b"))
    assert audit(tallyformer.compile(tower), tower, length=(0, 600), count=300)


def test_a_language_model_is_compared_after_every_prefix():
    model = tallyformer.compile(tallyformer.read_program("examples:dyck1-lm"))
    assert audit(model, "examples:dyck1-lm", length=(0, 30), count=300)
    assert audit(model, "examples:dyck1", length=(0, 30), count=300)
    shallow = """
        alphabet "(" ")"
        depth = #["("] - #[")"]
        next "(" = depth < 3
        next ")" = depth > 0
        next end = depth == 0
    """
    [failure, *_] = audit(model, tallyformer.parse(shallow), length=(0, 30), count=300).failures
    assert ("".join(failure.word), failure.length) == ("(((())))", 3)
    assert failure.reason == 'after 3 symbols (position 2 in a trace) the model wrongly allows "("'


@pytest.mark.parametrize("family", ["GPT2", "Llama", "GPTNeoX"])
def test_a_folder_and_its_module_are_wrong_where_transformers_is(tmp_path, family):
    module = random_model(tmp_path, family, seed=1)
    words = [word for n in range(6) for word in itertools.product((0, 1), repeat=n)]
    last = [logits_of(module, [2, *word, 3])[-1] for word in words]
    wrong = sum((x[0] > x[1]) != (word[-1:] == (0,)) for word, x in zip(words, last, strict=True))
    reading = {"tokens": TOKENS, "readout": "verdict", "accept": "a", "reject": "b"}
    for model, more in ((tmp_path, {}), (tmp_path, {"dtype": "float64"}), (module.train(), {})):
        total = audit(model, "regex:[ab]*a", length=(0, 5), **reading, **more).total
        assert (total.words, total.wrong) == (len(words), wrong)
    assert module.training


def test_a_classifier_with_a_tokenizer_needs_no_options(tmp_path):
    module = random_model(tmp_path, "GPT2", head="ForSequenceClassification", seed=7)
    save_tokenizer(tmp_path, TOKENS.split(), "<s> $A", pad_token="<pad>")
    words = list(itertools.product((0, 1), repeat=5))
    rejected = sum(logits_of(module, [2, *word]).argmax() == 0 for word in words)
    assert 0 < audit(tmp_path, "regex:[ab]*", length=5).total.wrong == rejected < 32
    with pytest.raises(TallyformerError, match='splits the symbol "ab"'):
        audit(tmp_path, 'regex:"ab"*', length=5)


def answerer(reply):
    """From token ids to logits: after a prompt, this reply and then the end."""
    torch = pytest.importorskip("torch")

    def logits(ids):
        result = torch.zeros(*ids.shape, 6)
        for row, tokens in zip(result, ids.tolist(), strict=True):
            if 3 in tokens:
                at = tokens.index(3)
                for place, token in enumerate([*reply(tokens[1:at]), 4][: len(tokens) - at], at):
                    row[place, token] = 1
        return result

    return logits


def test_any_right_answer_to_a_prompt_counts():
    same_counts = tallyformer.parse("""
        alphabet "a" "b" "="
        replying = #["="] > 0
        owed(x) = #[x && !replying] > #[x && replying]
        next "a" = !replying || owed("a")
        next "b" = !replying || owed("b")
        next "=" = !replying
        next end = replying && !owed("a") && !owed("b")
    """)
    reading = {"tokens": TOKENS, "readout": "answer", "length": (1, 25), "count": 300}
    result = audit(answerer(sorted), same_counts, **reading)
    assert result and {"member", "extreme"} <= {score.kind for score in result.by_kind}
    result = audit(answerer(lambda prompt: prompt[:7]), same_counts, **reading)
    assert result.counterexample.index("=") == 8


@pytest.mark.parametrize("readout", ["verdict", "sets"])
def test_small_margins_lead_to_a_failure_that_no_drawn_word_has(readout):
    pytest.importorskip("torch")
    secret = np.array([2, *map("ab".index, "abbabaaababbbaabbaba")])

    def logits(ids):
        """The logit of `a` falls with each token that matches the secret, to below 0 at last."""
        matches = np.zeros(ids.shape)
        matches[:, : len(secret)] = ids.numpy()[:, : len(secret)] == secret[: ids.shape[1]]
        result = np.full((*ids.shape, 6), 99.0)
        result[:, :, 0], result[:, :, 5] = len(secret) - 0.5 - matches.cumsum(axis=1), 0
        return result

    reading = {"accept": "a", "reject": "<pad>"} if readout == "verdict" else {}
    reading |= {"tokens": TOKENS, "readout": readout}
    results = [
        audit(logits, "regex:[ab]*", length=(0, 24), count=4000, seed=seed, **reading)
        for seed in range(6)
    ]
    found = [result for result in results if not result]
    assert len(found) >= 4  # the climb is random, and about one seed in twenty falls short
    for result in found:
        assert "".join(result.counterexample).startswith("abbabaaababbbaabbaba")
        assert (result.total.words, result.total.wrong) == (4000, 0) and result.close_calls.wrong


def test_equal_logits_are_not_every_answer_at_once():
    pytest.importorskip("torch")
    reading = {"tokens": TOKENS, "readout": "answer", "length": (0, 3)}
    [failure] = audit(lambda ids: np.zeros((*ids.shape, 6)), "regex:b=b|aa=a", **reading).failures
    assert failure.reason.endswith('1 in a trace) the model answers "a", where "b" is right')


def test_probes_find_a_definition_from_the_layer_that_stores_it():
    program = tallyformer.read_program("examples:dyck1")
    model = tallyformer.compile(program, faithful=True)
    probes = audit(model, program, length=(0, 40), count=600, probes=True).probes
    assert len(probes) == 4 * (model.layers + 1)
    for each in probes:
        is_stored = each.layer >= model.directions[each.definition].layer
        assert each.score > 0.99 if is_stored else each.layer or each.score < 0.9
        assert abs(each.control - (0 if each.measure == "R²" else 0.5)) < 0.12


def test_the_published_language_models():
    reading = {"readout": "sets", "length": (0, 50)}
    assert audit(published("dyck-depth-2"), STANDARD["dyck2"], tokens=TOKENS, **reading)
    folder, language = published("tomita3"), STANDARD["tomita3"]
    word = audit(folder, language, tokens=BINARY, count=500, **reading).counterexample
    model = tallyformer.load(folder, tokens=BINARY, readout="sets")
    assert len(word) <= 14 and model.accepts(word) != language.accepts(word)


def test_the_published_tomita4_has_a_rare_failure_within_its_training_lengths():
    folder, reading = published("tomita4"), {"tokens": BINARY, "readout": "sets"}
    audits = (
        audit(folder, STANDARD["tomita4"], length=(0, 50), seed=k, **reading) for k in range(4)
    )
    word = "".join(next(each.counterexample for each in audits if not each))
    assert "000" in word and tallyformer.load(folder, **reading).accepts(word)


def test_the_published_verdicts_and_answers():
    reading = {"tokens": BINARY, "readout": "verdict", "length": (1, 50), "count": 1000}
    assert audit(published("majority"), "examples:majority", within=NO_TIE, **reading)
    word = audit(published("majority"), "examples:majority", **reading).counterexample
    assert word.count("0") == word.count("1")
    reading = {"tokens": "0..149 <s> <sep> </s> <pad>", "readout": "answer", "count": 200}
    assert audit(published("unique-copy"), "examples:unique-copy", length=(3, 101), **reading)


def test_the_command(cli, tmp_path):
    cli("compile", "examples:dyck1", "-o", "dyck")
    status, output, _ = cli("audit", "dyck", "--against", "dyck", "--length", "0:8")
    assert status == 0 and output.splitlines()[0] == "agrees"
    assert "tried all words of length 0 to 8" in output
    other = ["audit", "dyck", "--against", "examples:bounded-dyck", "--length", "0:10"]
    status, output, _ = cli(*other, "--html", "page.html")
    assert status == 1 and output.splitlines()[0] == "differs: (((())))"
    assert "(((())))" in (tmp_path / "page.html").read_text(encoding="utf-8")
    facts = json.loads(cli(*other, "--json")[1])
    assert (facts["status"], facts["words"], facts["wrong"]) == ("differs", 2047, 9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], '--tokens "a b <s> <sep> </s> <pad>"'),
        (["--tokens", "a b <s>", "--readout", "sets"], "names 3 tokens, but the model has 6"),
        (["--length", "0:24"], "past the model's 24 positions"),
        (["--length", "9:1"], "lengths must rise"),
        (["--length", "many"], "a range such as 0:40"),
        (["--against", "examples:dyck1"], 'no token "("; its symbols are "a" "b"'),
        (["--within", "examples:dyck-tagging"], "`output` lines"),
        (["--within", "regex:c"], "found no word of length 0 to 5"),
        (["--append", "</s>"], "--append applies to --readout verdict"),
        (["--dtype", "int8"], "not int8"),
    ],
)
def test_bad_input_gets_one_message(cli, tmp_path, options, message):
    random_model(tmp_path / "model", "GPT2")
    reading = ["--tokens", TOKENS, "--readout", "sets"] * bool(options)
    usual = ["--against", "regex:[ab]*", "--length", "0:5", "--html", "page.html", *reading]
    status, output, errors = cli("audit", "model", *usual, *options)
    assert (status, output) == (2, "") and errors.count("error:") == 1 and message in errors
    assert not (tmp_path / "page.html").exists()


def test_a_function_that_gives_no_verdict_or_no_numbers_is_refused():
    pytest.importorskip("torch")
    with pytest.raises(TallyformerError, match=r"gave 0\.7, not True or False"):
        audit(lambda word: 0.7, "regex:a*", length=3)
    with pytest.raises(TallyformerError, match="NaN logits"):
        reading = {"tokens": TOKENS, "readout": "sets"}
        audit(lambda ids: np.full((*ids.shape, 6), np.nan), "regex:a*", length=3, **reading)
    with pytest.raises(TallyformerError, match="overflow"):
        reading = {"tokens": TOKENS, "readout": "next"}
        audit(lambda ids: np.full((*ids.shape, 6), np.inf), "regex:a*", length=3, **reading)


def test_a_module_that_runs_out_of_positions_gets_one_message():
    torch = pytest.importorskip("torch")
    table = torch.zeros(10, 6)

    def module(ids):
        return table[torch.arange(ids.shape[1])].expand(len(ids), -1, -1)

    with pytest.raises(TallyformerError, match=r"shape \[1, 13\], perhaps .* past its positions"):
        audit(module, "regex:a*", length=12, tokens=TOKENS, readout="sets")
    with pytest.raises(TallyformerError, match="no start token"):
        audit(module, "regex:a*", length=0, tokens="a..e </s>", readout="sets")


def test_the_empty_word_alone_cannot_be_probed():
    program = tallyformer.read_program("examples:dyck1")
    with pytest.raises(TallyformerError, match="the empty word has none"):
        audit(tallyformer.compile(program), program, length=0, probes=True)


def test_a_model_that_always_rejects_is_half_right():
    result = audit(lambda word: False, "examples:anbncn", length=(0, 100), count=2000)
    facts = json.loads(json.dumps(result.as_json()))
    for row in [facts, *facts["by_length"]]:
        assert row["balanced_accuracy"] == 0.5
        assert (row["members"]["accuracy"], row["others"]["accuracy"]) == (0, 1)
    assert not re.search(r"\b9\d(\.\d)?%  ", result.report()) and "accuracy 50%" in result.report()


@pytest.mark.parametrize("within", [STANDARD["dyck2"], "program"])
def test_all_words_within_a_language_are_listed_as_far_as_they_fit(within):
    program = tallyformer.express(STANDARD["dyck2"]).program
    asked = set()
    options = {"within": program if within == "program" else within, "count": 20_000}
    result = audit(lambda word: not asked.add(word), program, length=(0, 24), **options)
    assert len(asked) == result.total.words == 4096 and all(map(program.accepts, asked))
    assert "tried all words of length 0 to 24 within" in result.report()


@pytest.mark.parametrize(
    ("names", "accepting"),
    [
        (["accept", "reject"], 0),
        (["Rejected", "Accepted"], 1),
        (["member", "non-member"], 0),
        (["1", "0"], 0),
        (["POSITIVE", "NEGATIVE"], 0),
        (["invalid", "valid"], 1),
        (["LABEL_0", "LABEL_1"], 1),
        (["LABEL_0"], 1),
        (["reject"], 0),
    ],
)
def test_a_classifier_is_read_by_its_own_labels(tmp_path, names, accepting):
    labels = {"id2label": dict(enumerate(names))}
    module = random_model(tmp_path, "GPT2", head="ForSequenceClassification", seed=7, **labels)
    words = list(itertools.product((0, 1), repeat=5))
    logits = [[0, *logits_of(module, [2, *word, 3])][-2:] for word in words]
    rejected = sum(np.argmax(pair) != accepting for pair in logits)
    assert rejected != 16
    for model in (tmp_path, module):
        assert audit(model, "regex:[ab]*", length=5, tokens=TOKENS).total.wrong == rejected


def test_labels_that_name_no_verdict_are_refused(tmp_path):
    labels = {"id2label": {0: "cat", 1: "dog"}}
    random_model(tmp_path, "GPT2", head="ForSequenceClassification", **labels)
    with pytest.raises(TallyformerError, match='--accept "dog"'):
        audit(tmp_path, "regex:[ab]*", length=2, tokens=TOKENS)


def test_the_token_that_ends_the_input_and_the_place_of_the_verdict_can_be_chosen():
    torch = pytest.importorskip("torch")

    def at(place):
        def logits(ids):
            result = torch.zeros(*ids.shape, 2)
            is_right = ((ids == 0).sum(1) > (ids == 1).sum(1)) & (ids[:, -1] == 3)
            result[:, place, 1] = is_right.float() - 0.5
            return result

        return logits

    majority = tallyformer.parse('#["a"] > #["b"]')
    reading = {"tokens": "a b <s> </s>", "readout": "verdict", "length": (0, 6)}
    unended = audit(at(-1), majority, **reading)
    assert not unended and 'given `<s> word` (--append "</s>"' in unended.report()
    ended = audit(at(-1), majority, append="</s>", **reading)
    assert ended and "given `<s> word </s>`, over" in ended.report()
    assert not audit(at(0), majority, append="</s>", **reading)
    assert audit(at(0), majority, append="</s>", first_place=True, **reading)


def test_a_causal_model_has_no_verdict_at_the_first_place(cli, tmp_path):
    random_model(tmp_path / "m", "GPT2")
    reading = ["--tokens", TOKENS, "--readout", "verdict", "--accept", "a", "--reject", "b"]
    for command in (["run", "m", "ab"], ["audit", "m", "--against", "regex:a*", "--length", "3"]):
        status, _, errors = cli(*command, *reading, "--first-place")
        assert status == 2 and "looks both ways" in errors
        assert cli(*command, *reading, "--append", "</s>")[0] != 2


@pytest.mark.parametrize(
    "language", ["regex:(ab)*", "regex:[ab]*ab*(ab*ab*)*", "regex:b*(ab*ab*)*"]
)
def test_probes_against_an_expression_seek_its_program_or_else_its_states(language):
    model = tallyformer.compile("regex:(ab)*")
    probes = audit(model, language, length=(0, 12), count=300, probes=True).probes
    names = {each.definition for each in probes}
    assert names and names.isdisjoint({"state 0", "state 1"}) == bool(tallyformer.express(language))


def test_pytorch_is_asked_for_the_attention_that_scales_scores_as_configured(tmp_path):
    from tallyformer.formats.importers.checkpoint import Checkpoint
    from tallyformer.trained.torch_modules import pretrained

    random_model(tmp_path, "GPT2", scale_attn_weights=False, scale_attn_by_inverse_layer_idx=True)
    module = pretrained(Checkpoint(tmp_path), None, None)
    ours = tallyformer.load(tmp_path, tokens=TOKENS, readout="sets").forward("abba").logits
    assert module.config._attn_implementation == "eager"
    assert np.allclose(ours, logits_of(module, [2, 0, 1, 1, 0]), atol=1e-4)


def test_results_pickle():
    results = [
        audit(lambda word: False, "examples:dyck1", length=4),
        tallyformer.decompile(lambda word: "a" in word, length=(0, 6), alphabet="ab"),
        tallyformer.learn(data := tallyformer.sample("examples:majority", count=200, length=9)),
        tallyformer.prove("examples:dyck1", empty=True),
        data,
    ]
    for result in results:
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_an_error_that_does_not_come_again_keeps_its_true_place():
    def by_batch(ids):
        logits = np.ones((*ids.shape, 6))
        logits[:, 3:, 0] = -1 if len(ids) > 1 else 1
        return logits

    result = audit(by_batch, "regex:[ab]*", length=6, tokens=TOKENS, readout="sets")
    assert result.failures[0].reason.startswith("after 3 symbols (position 2 in a trace)")


def test_a_model_that_reads_any_symbol_is_asked_one_that_no_one_names():
    model = tallyformer.compile(tallyformer.parse('#["a"] >= 0'))
    language = tallyformer.parse('#["a"] == #[true]')
    assert audit(model, language, length=(0, 4)).counterexample == ("x",)
    assert tallyformer.verify(model, language, length=(0, 4)).counterexample == "x"


def test_rare_prefixes_are_sought_in_more_than_one_round():
    """No member has 100 symbols, and few random walks last so long."""
    model = tallyformer.read_language("examples:anbncn-lm")
    for seed in range(8):
        assert audit(model, "examples:anbncn-lm", length=100, count=30, seed=seed).total.words
