import csv

import pytest

from tallyformer import TallyformerError, TallyformerWarning
from tallyformer.core.tables import read_table
from tests.packaged import compiled

LABELLED = [("110", True), ("", False), ("001", False)]
BARE = [(word, None) for word, _ in LABELLED]


def rows(path, text):
    path.write_bytes(text.encode())
    return [("".join(row.word).strip(), row.label) for row in read_table(path)]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("w.csv", "word,label\n110,1\n,0\n001,0\n", LABELLED),
        ("W.CSV", '\ufeff"Word", Label \r\n"110", TRUE\r\n"",FALSE\r\n001,FALSE', LABELLED),
        ("w.csv", "label;word\n1;110\n0;\n;\n\n0;001\n", LABELLED),
        ("w.csv", "sep=;\n110;1\n;0\n001;0\n", LABELLED),
        ("w.csv", "My words,\n,\nword,label\n110,yes\n,no\nword,label\n001,no\n", LABELLED),
        ("w.csv", ",text,label\n0,110,1.0\n1,,0.0\n2,001,0.0\n", LABELLED),
        ("w.csv", "110,1E+00\n,0.0e0\n001,-1\n", LABELLED),
        ("w.tsv", "1,0\tx\n", [("1,0", None)]),
        ("w.csv", "id,word,note\n1,110,x\n2,,y\n3,001\n", BARE),
        ("w.csv", 'word\n110\n""\n001\n', BARE),
        ("w.csv", "110\n\n001\n", BARE),
        ("w.csv", "", []),
        ("w.csv", '"a,b",1\n"""",0\n', [("a,b", True), ('"', False)]),
        ("w.csv", "word,1\nlabel,0\n", [("word", True), ("label", False)]),
        ("w.tsv", "110\t1\n\t0\n001\t0\n", LABELLED),
        ("w.tsv", "word\tlabel\n110\taccept\n\treject\n001\treject\n", LABELLED),
        ("w.jsonl", '{"label":1,"word":[1,1,0]}\n\n["",false]\n[["0","0","1"],0]', LABELLED),
        ("w.jsonl", '"110"\n[]\n{"text": "001"}\n', BARE),
    ],
)
def test_tables_as_people_save_them(name, text, expected, tmp_path):
    assert rows(tmp_path / name, text) == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("w.csv", "word,label\na,1\nb,maybe\n", "w.csv:3: the label is"),
        ("w.csv", "word,label\na,1,1\n", "w.csv:2: this row has 3 cells"),
        ("w.csv", "a\na,b\n", "w.csv:2: this row has 2 cells"),
        ("w.csv", "word,Word\na,b\n", "w.csv:1: two columns"),
        ("w.csv", 'word\n"a\nb\n', "w.csv:2: a quote is out of place"),
        ("w.tsv", '"a\t1\nb"\t0\n', "w.tsv:1: the word runs over several lines"),
        ("w.jsonl", '"a"\n{"word": 110}\n', "w.jsonl:2: a word is text"),
        ("w.jsonl", '{"label": 1}\n', 'w.jsonl:1: this object has no "word"'),
        ("w.jsonl", "ab\n", "w.jsonl:1: this line is not JSON"),
        ("w.txt", "ab\n", "ends in .csv"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_line(name, text, message, tmp_path):
    with pytest.raises(TallyformerError, match=message):
        rows(tmp_path / name, text)


@pytest.mark.parametrize(
    ("name", "text", "expected", "message"),
    [
        ("w.csv", "input,member\n110,1\n,0\n001,0\n", LABELLED, "w.csv:1: .* as a header"),
        ("w.csv", "Title,\n1,1\n", [("Title", None), ("1", True)], "w.csv:1: .* a title"),
        ("w.csv", "1,1\n0\n0\n", [("1", True), ("0", None), ("0", None)], "w.csv:2: .* no cell"),
        ("w.tsv", "110,1\n,0\n001,0\n", LABELLED, "in place of a tab"),
    ],
)
def test_a_guess_gets_one_warning(name, text, expected, message, tmp_path):
    with pytest.warns(TallyformerWarning, match=message) as caught:
        assert rows(tmp_path / name, text) == expected
    assert len(caught) == 1


def test_a_long_word_fits_in_a_cell_and_the_limit_of_csv_is_restored(tmp_path):
    before = csv.field_size_limit()
    assert rows(tmp_path / "w.csv", "a" * 200_000 + ",1") == [("a" * 200_000, True)]
    assert csv.field_size_limit() == before


@pytest.mark.parametrize("command", ["eval", "run"])
def test_commands_give_the_verdicts_and_the_accuracy(cli, command, tmp_path, monkeypatch):
    monkeypatch.setattr("tallyformer.core.words._CHUNK", 20)
    (tmp_path / "w.tsv").write_text("110\t0\n1\t1\n\t0\n10\t\n")
    assert cli(command, "examples:majority", "1", "--input", "w.tsv") == (
        0,
        "accept\naccept\naccept\nreject\nreject\n",
        "accuracy: 66.66% (2 of 3 labelled words)\n",
    )
    (tmp_path / "w.csv").write_text("word\n1\n1x\n")
    status, _, err = cli(command, "examples:majority", "--input", "w.csv")
    assert status == 2 and err.startswith('error: w.csv:3: symbol 2: "x" is not in the alphabet')


def test_a_formula_and_a_model_read_tables(cli, tmp_path):
    (tmp_path / "w.jsonl").write_text('{"word": "011", "label": 1}\n{"word": ["0"], "label": 1}')
    (tmp_path / "f.fo").write_text("main = exists x. Q_1(x)")
    assert cli("eval", "f.fo", "--input", "w.jsonl")[2].startswith("accuracy: 50% (1 of 2")
    [verdicts] = compiled("majority").accepts_file("w.jsonl", labels=(labels := []))
    assert (verdicts.tolist(), labels) == ([True, False], [True, True])
