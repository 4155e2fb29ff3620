import json
import re

import pytest
from IPython.core.formatters import DisplayFormatter

import tallyformer

DYCK = tallyformer.read_program("examples:dyck1")


def test_the_table_shows_counts_booleans_and_activations():
    trace = tallyformer.trace(DYCK, "())")
    rows = [line.split() for line in trace.table().splitlines()]
    assert ["closes", "0", "1", "2"] in rows
    assert rows[rows.index(["dipped", "F", "F", "T"]) + 1][-3:] == ["0", "0", "1"]
    assert trace.conclusion == "the program rejects; the model rejects"


def test_a_count_too_long_to_print_is_left_out():
    program = tallyformer.parse(f'x = {"9" * 3000}*#["a"]\ny = {"9" * 3000}*x\ny > 0')
    assert re.search(r"(?m)^y +0 +\(too long\)$", tallyformer.trace(program, "ba").table(10**5))


def test_a_long_table_folds_to_the_width():
    lines = tallyformer.trace(DYCK, "()" * 100).table(60).splitlines()
    assert max(map(len, lines)) <= 60
    assert [s for line in lines if line.startswith("symbol") for s in line.split()[1:]] == [
        *"()" * 100
    ]


def test_a_wrong_activation_is_pointed_out():
    model = tallyformer.compile(DYCK)
    model.acceptor.transformer.blocks[-1].feed_forward.down.weight[
        model.directions["dipped"].dimension
    ] = 0
    assert tallyformer.trace(model, "())(").conclusion.endswith("wrong on `dipped` at position 2")


@pytest.mark.parametrize("options", [{"faithful": True}, {"construction": "smooth", "length": 8}])
def test_a_wrong_count_is_pointed_out(options):
    model = tallyformer.compile(tallyformer.parse('n = 1000*#["a"]\nx = "a"'), **options)
    assert not tallyformer.trace(model, "babaaaab").disagreements
    place = model.directions["n"]
    model.acceptor.transformer.blocks[0].attention.output.weight[place.dimension] *= 1.002
    trace = tallyformer.trace(tallyformer.Model(model.acceptor, model.notes), "bab")
    assert trace.disagreements == [(1, "n"), (2, "n")]
    assert trace.conclusion.endswith("first wrong on `n` at position 1")
    assert "as a count 0 1002 1002" in " ".join(trace.table().split())


def test_a_word_past_the_models_length_is_warned_of_once_and_in_the_trace():
    model = tallyformer.compile(DYCK, construction="smooth", length=4)
    assert tallyformer.trace(model, "(())").warning is None
    with pytest.warns(tallyformer.TallyformerWarning, match="past the 4 symbols") as warned:
        trace = tallyformer.trace(model, "(()))")
    assert len(warned) == 1 and "past the 4 symbols" in trace.table()
    assert trace.as_json()["warning"] in trace.conclusion


def test_jupyter_shows_programs_models_and_traces_with_symbols_as_text():
    program = tallyformer.parse('x = "<script>"')
    for shown in (program, tallyformer.compile(program), tallyformer.trace(program, ["<script>"])):
        html = DisplayFormatter().format(shown)[0]["text/html"]
        assert html.startswith("<") and "<script>" not in html


def test_a_wrong_logit_is_pointed_out_even_on_the_empty_prefix():
    model = tallyformer.compile(tallyformer.read_program("examples:dyck1-lm"))
    model.acceptor.transformer.unembedding.weight[model.acceptor.rule.end] = 0
    trace = tallyformer.trace(model, "()")
    assert trace.disagreements == [(-1, "next end"), (1, "next end")]
    assert trace.conclusion.endswith("first wrong on `next end` on the empty prefix")
    rows = [line.split() for line in trace.table().splitlines()]
    assert rows[rows.index(["next", "end", "F", "T"]) + 1] == ["by", "the", "logits", "F", "F"]


def test_json(cli, tmp_path):
    facts = json.loads(cli("trace", "examples:dyck1-lm", "())", "--json")[1])
    assert facts["values"]["open"] == [True, False, False] and facts["activations"]["open"] == [
        1,
        0,
        0,
    ]
    assert facts["model_answers"][0] == {"s": "(", "e": True}
    assert (facts["forbidden"], facts["disagreements"]) == ([2], [])
    (tmp_path / "f.fo").write_text(
        'alphabet "a" "b"\nmarked(i) = Q_a(i)\nsome = exists i. marked(i)\n'
    )
    facts = json.loads(cli("trace", "f.fo", "ab", "--json")[1])
    assert facts["values"] == {"marked(i)": [True, False], "some": True}
