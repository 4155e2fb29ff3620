"""Proofs by cones against brute force over all counts, on models that are only just wrong."""

import itertools
import json
import random
from dataclasses import replace

import numpy as np
import pytest

import tallyformer
from tallyformer import verify
from tallyformer.model import Model
from tallyformer.runtime.batched import Batched
from tallyformer.trained.verify import cone_search
from tallyformer.trained.verify.cones import Counting
from tallyformer.trained.verify.prefixes import Prefixes
from tallyformer.trained.verify.regions import Cover
from tallyformer.transformer.weights import map_arrays
from tests.trained.verify import brute_force, planted

QUESTIONS = [("dyck", "sets"), ("majority", "sets"), ("majority", "verdict")]


def dip_for(seed, place, longest):
    rng = random.Random(seed)
    length = longest if place == "last length" else rng.randint(longest // 2, longest - 1)
    if place == "tie":
        return length - length // 2, length // 2
    b = rng.randint(1, length // 2 - 4)
    return length - b, b


def proved_to(acceptor, language, longest):
    """How far the regions alone get, with no word run first and no search for a failure."""
    network = brute_force.network_of(acceptor)
    prefixes = Prefixes(planted.LANGUAGES[language], None, len(network.reading.columns) > 1)
    counting = Counting(network, prefixes)
    cover = Cover(network, counting.table, range(longest + 1), in_float32=False)
    regions = list(cover.open)
    while regions:
        was_run = cover.run(regions, 64)[-1]
        if regions := list(itertools.compress(regions, ~was_run)):
            cover.enclose(regions)
        if regions := [region for region in regions if region in cover.open]:
            axes, values, *_ = cone_search.best_cuts(counting, cover.boxes(regions), False)
            regions = cover.cut(list(zip(regions, axes.tolist(), values.tolist(), strict=True)))
    return cover.right_to


@pytest.mark.parametrize("place", ["tie", "far from a tie", "last length"])
@pytest.mark.parametrize("seeds", [range(start, start + 24) for start in (0, 24, 48)], ids=str)
def test_regions_stop_at_the_one_pair_of_counts_that_fails(seeds, place):
    for seed in seeds:
        (language, readout), dip = QUESTIONS[seed % 3], dip_for(seed, place, 48)
        acceptor = planted.only_just(seed, language, readout, dip, 1e-4)
        a, b, margins = planted.every_margin(acceptor, language, 48)
        assert {*zip(a[margins < 0], b[margins < 0], strict=True)} == {dip}
        assert margins.min() > -1e-3 and proved_to(acceptor, language, 48) == sum(dip) - 1


@pytest.mark.parametrize("seed", range(3))
def test_a_model_that_is_only_just_right_is_proved(seed):
    (language, readout), dip = QUESTIONS[seed], dip_for(seed, "tie", 48)
    acceptor = planted.only_just(seed, language, readout, dip, -1e-4)
    assert 0 < planted.every_margin(acceptor, language, 48)[2].min() < 1e-4
    assert proved_to(acceptor, language, 48) == 48


@pytest.mark.parametrize("seed", range(24))
def test_no_word_is_outside_the_bounds_of_its_region_in_float32_either(seed):
    acceptor = brute_force.random_acceptor(seed, layers=1, positions="none", scale=1.5)
    language = tallyformer.read_language(["regex:(a|b)*", "regex:a*b(ab)*a*"][seed % 2])
    network, rng = brute_force.network_of(acceptor), np.random.default_rng(seed)
    counting = Counting(network, Prefixes(language, None, len(network.reading.columns) > 1))
    cover = Cover(network, counting.table, range(41), in_float32=True)
    regions, single = list(cover.open), map_arrays(acceptor.transformer, np.float32)
    for _ in range(5):
        boxes = cover.boxes(regions)
        lower, upper = cover.margins(boxes.cone, boxes.counts())
        for number in rng.permutation(len(regions))[:6]:
            for point in rng.permutation(boxes.points(number, 10**6))[:3]:
                cone = boxes.cone[number]
                tokens = acceptor.tokens(counting.word(cone, point).ids())
                logits = Batched(tokens[None]).logits(single)[0, -1].astype(float)
                margin = network.margins(logits, counting.table.wanted[cone])
                assert lower[number] <= margin <= upper[number]
        axes, values, *_ = cone_search.best_cuts(counting, boxes, False)
        cuts = [x for x in zip(regions, axes.tolist(), values.tolist(), strict=True) if x[1] >= 0]
        regions = cover.cut(cuts[:20]) or regions


def test_regions_hold_each_whole_point_however_they_are_cut():
    acceptor, rng = planted.counter(0, "majority", "sets"), random.Random(0)
    network = brute_force.network_of(acceptor)
    counting = Counting(network, Prefixes(planted.LANGUAGES["majority"], None, True))
    cover = Cover(network, counting.table, range(7, 41), in_float32=False)
    for _ in range(400):
        region = rng.choice(list(cover.open))
        axes = (len(region) - 2) // 2
        axis = rng.randrange(axes)
        if (low := region[2 + axis]) + 1 < (high := region[2 + axes + axis]):
            cover.cut([(region, axis, rng.randrange(low + 1, high))])
    boxes, found = cover.boxes(list(cover.open)), set()
    for number, cone in enumerate(boxes.cone):
        points = boxes.points(number, 10**6)
        for counts in counting.table.counts(np.full(len(points), cone), points).tolist():
            found.add((*counts[:2], counting.cones[cone].last))
    pairs = [(a, b) for a in range(41) for b in range(41) if 7 <= a + b <= 40]
    assert found == {(*pair, last) for pair in pairs for last in (0, 1) if pair[last]}


@pytest.mark.parametrize(("language", "readout"), QUESTIONS)
def test_a_right_model_is_proved_to_a_billion_symbols(language, readout):
    model = Model(planted.counter(1, language, readout))
    result = verify(model, planted.LANGUAGES[language], length=(0, 10**9))
    assert (result.status, result.proved_to, result.words) == ("proved", 10**9, None)
    assert 200 < result.float32_to < 10**5 and "`transformers` stops at 4,095" in result.report()
    assert (
        f"1,000,000,000 symbols in real arithmetic, and to {result.float32_to:,}"
        in result.findings[0]
    )


def test_a_drift_fails_at_its_exact_horizon_after_hundreds_of_thousands():
    model = Model(planted.counter(2, "dyck", "sets", drift=1 / 300_000.5))
    result = verify(model, planted.LANGUAGES["dyck"], length=(0, 10**6))
    assert (result.proved_to, result.shortest) == (300_001, True)
    assert result.headline == "differs: a×150001 b×150001"
    assert result.as_json()["counterexample"] == "a" * 150_001 + "b" * 150_001
    assert result.found_margins[300_002] < 0


def test_a_single_pair_of_counts_is_found():
    model = Model(planted.only_just(5, "dyck", "sets", (610, 377), 0.5))
    result = verify(model, planted.LANGUAGES["dyck"], length=(0, 10**6))
    assert (result.proved_to, result.shortest) == (986, True)
    assert [result.counterexample.count(symbol) for symbol in "ab"] == [610, 377]


def test_where_float32_is_still_right_a_longer_word_is_given():
    acceptor = planted.counter(2, "dyck", "sets", drift=(1 + 1e-9) / 200)
    result = verify(Model(acceptor), planted.LANGUAGES["dyck"], length=(0, 10**6))
    assert (result.proved_to, result.fails_at, result.shortest) == (199, 200, False)
    assert "float32 may still be right" in result.report() and len(result.counterexample) > 200
    assert not brute_force.model_of(acceptor).accepts(result.counterexample)


def test_the_shortest_length_and_within_hold_at_great_lengths():
    model, language = Model(planted.only_just(5, "majority", "verdict", (9, 4), 0.5)), "majority"
    language = planted.LANGUAGES[language]
    assert verify(model, language, length=(0, 10**6)).fails_at == 13
    assert verify(model, language, length=(14, 10**6))
    assert verify(model, language, length=(0, 10**6), within="regex:(aa|bb)*")
    found = verify(model, language, length=(0, 10**6), within="regex:b*a*")
    assert found.counterexample == "bbbbaaaaaaaaa"


def test_the_same_command_gives_the_same_result_and_takes_several_models(cli):
    models = [Model(planted.counter(k, "dyck", "sets", drift=k / 999)) for k in (0, 1)]
    first, second = (verify(models, planted.LANGUAGES["dyck"], length=(0, 10**4)) for _ in "12")
    assert first.as_json() == second.as_json() and first.status == "differs"
    assert [row[1:3] for row in first.rows[1:]] == [["proved", "10,000"], ["differs", "999"]]
    tallyformer.compile("regex:a*b*").save("m")
    status, out, _ = cli(
        "verify", "m", "regex:a*", "--against", "regex:a*b*", "--length", "4", "--json"
    )
    assert (status, [x["status"] for x in json.loads(out)["models"]]) == (1, ["proved", "differs"])


def test_a_model_with_no_start_token_is_asked_after_a_forbidden_first_symbol():
    acceptor = brute_force.random_acceptor(0, layers=1, positions="none", readout="sets")
    last = acceptor.transformer.unembedding
    model = replace(acceptor.transformer, unembedding=replace(last, bias=np.full(5, 50.0)))
    acceptor = replace(acceptor, transformer=model, bos=None)
    for command in (verify, tallyformer.audit):
        result = command(Model(acceptor), "regex:a[ab]*", length=(0, 8))
        assert result.headline == "differs: b" and "given `word`" in result.report()
    assert verify(Model(acceptor), "regex:[ab]+", length=(0, 10**6))
