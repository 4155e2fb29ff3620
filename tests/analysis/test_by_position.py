"""Next symbols and outputs: in data sets, and in proofs."""

import json
from collections import Counter
from itertools import accumulate
from pathlib import Path

import pytest

from tallyformer import TallyformerError, parse, prove, sample
from tallyformer.analysis.sampling.dataset import Dataset
from tests.analysis.sampling.large_models import unique_copy
from tests.packaged import example

TAGGER = """alphabet "(" ")"
depth = #["("] - #[")"]
output "broken" = #[depth < 0] > 0
output "open" = depth > 0
output "closed" = true
"""
REORDERED = """alphabet "(" ")"
fine = #[#[")"] > #["("]] == 0
output "closed" = fine && #["("] == #[")"]
output "open" = fine
output "broken" = true
"""


def lines(path):
    return Path(path).read_text().splitlines()


def test_next_symbols_are_written_as_flare_publishes_them(flare, tmp_path):
    words = tuple(tuple(line.split()) for line in lines(flare / "main.tok"))
    kinds = tuple("member" if label == "1" else "random" for label in lines(flare / "labels.txt"))
    Dataset(example(f"{flare.name}-lm"), words, kinds).save(tmp_path)

    def sets(folder):
        rows = map(json.loads, lines(folder / "next-symbols.jsonl"))
        return [[(set(each["s"].split()), each["e"]) for each in row] for row in rows]

    assert sets(tmp_path) == sets(flare)


def test_an_expression_and_its_language_model_give_the_same_next_symbols():
    model = example("repeat-01-lm")
    for source in (model, "regex:(01)*"):
        data = sample(source, count=20, length=(0, 9))
        assert [*data.next_symbols()] == [model.prefixes(word) for word, label in data if label]
    with pytest.raises(TallyformerError, match="no next symbols"):
        sample(parse(TAGGER), count=4, length=4).next_symbols()


def test_outputs_are_written_for_every_prefix_and_balanced_at_the_last(cli):
    Path("tagger.crasp").write_text(TAGGER)
    assert cli("sample", "tagger.crasp", "--count", 90, "--length", "40:60", "-o", "d")[0] == 0
    rows = [*map(json.loads, lines("d/outputs.jsonl"))]
    for word, row in zip(lines("d/main.tok"), rows, strict=True):
        depths = [*accumulate((1 if a == "(" else -1 for a in word.split()), initial=0)]
        assert row == [
            "broken" if lowest < 0 else "open" if depth else "closed"
            for depth, lowest in zip(depths, accumulate(depths, min), strict=True)
        ]
    assert min(Counter(row[-1] for row in rows)[a] for a in ("broken", "open", "closed")) >= 27


def test_saving_again_leaves_no_stale_file(tmp_path):
    model, tagger = example("dyck1-lm"), parse(TAGGER)
    (tmp_path / "notes.txt").touch()
    for program in (model, model, tagger, tagger, model, example("dyck1")):
        sample(program, count=4, length=(0, 6)).save(tmp_path)
        names = {path.name for path in tmp_path.iterdir()} - {"main.tok", "labels.txt"}
        more = "outputs.jsonl" if program is tagger else "next-symbols.jsonl"
        assert names == {"notes.txt", "tallyformer-sample.json", more}


def test_outputs_are_compared_after_every_prefix(cli):
    tagger = parse(TAGGER)
    assert prove(tagger, equals=parse(REORDERED))
    shallow = REORDERED.replace('"open" = fine', '"open" = fine && #["("] < #[")"] + 9')
    result = prove(tagger, equals=parse(shallow), stepwise=True)
    assert (result.counterexample, result.outputs) == (("(",) * 9, ("open", "broken"))
    wider = parse(TAGGER.replace("alphabet", 'alphabet "x"'))
    assert prove(tagger, equals=wider).outputs == (None, "closed")
    Path("a.crasp").write_text(TAGGER)
    Path("b.crasp").write_text(TAGGER.replace("broken", "wrong"))
    status, output, _ = cli("prove", "a.crasp", "--equals", "b.crasp")
    assert (status, output.splitlines()[:2]) == (
        1,
        ["counterexample: )", 'after it a.crasp outputs "broken", and b.crasp outputs "wrong"'],
    )


def test_outputs_are_compared_with_an_automatons_states():
    parity = 'alphabet "a"\noutput "1" = mod(2, 0){}\noutput "0" = true'
    assert prove(parse(parity.format("")), regex="(aa)*")
    result = prove("regex:(aa)*", equals=parse(parity.format(" && #[true] < 7")))
    assert (len(result.counterexample), result.outputs) == (7, ("1", "0"))


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ({"equals": "examples:dyck1"}, "the other has none"),
        ({"equals": "examples:dyck1-lm", "stepwise": True}, "the other has none"),
        ({"implies": parse(TAGGER)}, "use --equals"),
        ({"empty": True}, "numbers of its states"),
    ],
)
def test_outputs_are_not_compared_with_other_answers(claim, message):
    with pytest.raises(TallyformerError, match=message):
        prove(parse(TAGGER), **claim)


def test_here_on_a_large_alphabet_is_tried_on_samples(monkeypatch):
    monkeypatch.setattr("tallyformer.analysis.prove.proving.MAX_SPLIT_NODES", 1000)
    text, is_member = unique_copy(40)
    right, wrong = parse(text), parse(text.replace("prev(here)", "prev(here, 2)"))
    assert prove(right, equals=parse(text))
    result = prove(right, equals=wrong)
    assert (
        is_member(result.counterexample) == result.accepted != wrong.accepts(result.counterexample)
    )
    assert "a shorter one may exist" in result.reason
    assert len(prove(right, equals=wrong, stepwise=True).counterexample) == 4
    result = prove(right, equals=parse(text.replace("#[true] > 0", "#[item] > 0")), stepwise=True)
    assert (result.status, "too many to search" in result.reason) == ("unknown", True)


def test_sampled_words_show_where_outputs_differ(monkeypatch):
    monkeypatch.setattr("tallyformer.analysis.prove.proving.MAX_SPLIT_NODES", 0)
    text = 'alphabet "0".."199"\noutput "again" = #[here] {}\noutput "new" = true'
    result = prove(parse(text.format("> 1")), equals=parse(text.format("> 2")))
    assert result.outputs == ("again", "new")
    assert result.counterexample.count(result.counterexample[-1]) == 2


def test_sampled_words_show_a_symbol_that_only_one_side_reads(monkeypatch):
    monkeypatch.setattr("tallyformer.analysis.prove.proving.MAX_SPLIT_NODES", 0)
    text = 'alphabet "0".."{}"\noutput "again" = #[here] > 1\noutput "new" = true'
    result = prove(parse(text.format(149)), equals=parse(text.format(199)))
    assert result.outputs == (None, "new") and int(result.counterexample[-1]) > 149


def test_here_is_proved_on_a_small_alphabet():
    text, _ = unique_copy(2)
    assert prove(parse(text), regex="0=0|1=1|01=01|10=10", stepwise=True)
