import csv
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tallyformer import TallyformerError, TallyformerWarning
from tallyformer.core.cells import records
from tallyformer.core.tables import read_table
from tallyformer.core.words import Alphabet, whole_words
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
        ("w.csv", "id,text,label\n1,110,1\n2,,0\n3,001,0\n", LABELLED),
        ("w.csv", "source,Sequence,label\nx,110,1\ny,,0\nz,001,0\n", LABELLED),
        ("w.csv", "row_id,length,w,label\n1,3,110,1\n2,0,,0\n3,3,001,0\n", LABELLED),
        ("w.csv", "text,word\nx,110\ny,\nz,001\n", BARE),
        ("w.csv", "110,digits\n,text\n001,id\n", BARE),
        ("w.csv", "id,w\n1,110\n2,\n3,001\n", BARE),
        ("w.csv", "text\n110\n\n001\n", BARE),
        ("w.jsonl", '{"id": "x", "n": 3, "w": "110", "label": 1}\n["", 0]\n["001", 0.0]', LABELLED),
        ("w.json", '\ufeff[["110", "1"],\r\n\r\n[[], false], [[0, 0, 1], "FALSE"]]', LABELLED),
        ("w.json", '[{"id": "a", "text": "110"}, {"word": ""}, "001"]', BARE),
        ("w.txt", "110\t1\n\t0\n001\t0\n", LABELLED),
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
        ("w.txt", '"word" "label"\n"ab" 1\n', "use commas or tabs"),
        ("w.txt", "ab\n", "ends in .csv"),
        ("w.csv", "id,left,right,label\n1,a,b,1\n", "w.csv:1: .* `left` and `right`"),
        ("w.tsv", "text\tinput\tlabel\na\tb\t1\n", "w.tsv:1: .* `text` and `input`"),
        ("w.csv", "id,label\n1,1\n", 'w.csv:1: this header has no "word"'),
        ("w.jsonl", '{"left": "a", "right": "b"}', "w.jsonl:1: .* `left` and `right`"),
        ("w.json", '[["a", 1],\n["b" 0]]', "w.json:2: this line is not JSON"),
        ("w.json", '["a", 1]\n["b", 0]', "w.json:2: .* is named .jsonl"),
        ("w.json", '[["a", 1], ["a", "b", "a"]]', r"w.json: item 2: expected \[word, label\]"),
        ("w.json", '[["a", "b"]]', "w.json: item 1: the label is"),
        ("w.json", '{"a": 1}', "w.json: expected a list"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_line(name, text, message, tmp_path):
    with pytest.raises(TallyformerError, match=message):
        rows(tmp_path / name, text)


@pytest.mark.parametrize(
    ("name", "text", "expected", "message"),
    [
        ("w.csv", "input,member\n110,1\n,0\n001,0\n", LABELLED, "w.csv:1: .* as a header"),
        ("w.csv", "id,text,y\n1,110,1\n2,,0\n3,001,0\n", LABELLED, "labels under `y`"),
        ("w.csv", "Title,\n1,1\n", [("Title", None), ("1", True)], "w.csv:1: .* a title"),
        ("w.csv", "1,1\n0\n0\n", [("1", True), ("0", None), ("0", None)], "w.csv:2: .* no cell"),
        ("w.tsv", "110,1\n,0\n001,0\n", LABELLED, "in place of a tab"),
    ],
)
def test_a_guess_gets_one_warning(name, text, expected, message, tmp_path):
    with pytest.warns(TallyformerWarning, match=message) as caught:
        assert rows(tmp_path / name, text) == expected
    assert len(caught) == 1


def test_a_long_word_fits_in_a_cell_and_the_shared_limit_of_csv_is_left_alone(tmp_path):
    before, limits = csv.field_size_limit(), set()
    (tmp_path / "w.csv").write_text(("a" * 200_000 + ",1\n") * 20)
    with ThreadPoolExecutor(8) as pool:
        readings = [pool.submit(list, read_table(tmp_path / "w.csv")) for _ in range(8)]
        while not all(reading.done() for reading in readings):
            limits.add(csv.field_size_limit())
    assert {len(row.word) for reading in readings for row in reading.result()} == {200_000}
    assert limits | {csv.field_size_limit()} == {before}


BITS, DIGITS = Alphabet(("0", "1")), Alphabet(tuple("0123456789"))
OPEN = Alphabet(("0", "1"), closed=False)
MLREGTEST, ABBADINGO = "110\tTRUE\n\tFALSE\n001\tFALSE\n", "3 2\n1 3 1 1 0\n0 0\n0 3 0 0 1\n"


def words_and_labels(alphabet, path):
    words = whole_words(alphabet.read(path, labels := []))
    return ["".join(map(str, ids)) for ids in words], labels


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", [MLREGTEST, ABBADINGO, '"110"\t"TRUE"\n""\tfalse\n001\tFalse'])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", " \n\n"])
def test_the_fields_tables_are_told_by_their_lines(text, ending, tmp_path, monkeypatch):
    saved = "\ufeff" + ending + text.replace("\n", ending)
    assert rows(tmp_path / "train.a", saved) == LABELLED
    for alphabet, chunk in [(BITS, 1000), (DIGITS, 1000), (OPEN, 1000), (BITS, 22)]:
        monkeypatch.setattr("tallyformer.core.words._CHUNK", chunk)
        found = words_and_labels(alphabet, tmp_path / "train.a")
        assert [*zip(*found, strict=True)] == LABELLED


def test_a_table_can_come_through_a_pipe_and_leave_words_without_labels():
    reading, writing = os.pipe()
    os.write(writing, b"2 2\n-1 1 0\n1 2 1 1\n")
    os.close(writing)
    assert words_and_labels(BITS, f"/dev/fd/{reading}") == (["0", "11"], [None, True])
    os.close(reading)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("alphabet", "text", "expected"),
    [
        (BITS, "1 1\n1 1 0\n", ["11", "110"]),
        (BITS, "0\t1\n\n1\t0\n", ["01", "", "10"]),
        (DIGITS, "2 2\n1 1 0\n4 5\n", ["22", "110", "45"]),
        (DIGITS, "0 2\n", ["02"]),
        (OPEN, "2 1\n1 0 2\n0 0\n", ["21", "102", "00"]),
        (Alphabet(tuple("word")), "word\nrow\n", ["0123", "210"]),
        (Alphabet(("word", "label")), "word\tlabel\n", ["01"]),
        (Alphabet(tuple("01,")), "0,1\n1,0\n", ["021", "120"]),
        (Alphabet(("TRUE", "FALSE")), "TRUE\tFALSE\n", ["01"]),
    ],
)
def test_plain_words_that_resemble_a_table_stay_words(alphabet, text, expected, tmp_path):
    (tmp_path / "w.txt").write_text(text)
    assert words_and_labels(alphabet, tmp_path / "w.txt") == (expected, [])


@pytest.mark.parametrize("text", [ABBADINGO.replace("3 2", "4 2"), "4 2\n3 1 1 0\n0\n3 0 0 1\n"])
def test_a_faulty_table_that_could_be_words_is_refused(text, tmp_path):
    (tmp_path / "w.txt").write_text(text)
    with pytest.raises(TallyformerError, match=r"w.txt:1: this promises 4 words.* plain words"):
        words_and_labels(DIGITS, tmp_path / "w.txt")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("alphabet", [BITS, DIGITS, OPEN])
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("w.txt", "3 2\n3 1 1 0\n0\n3 0 0 1\n", BARE),
        ("w.txt", "\ufeff3 2 \r\n3 1 1 0 \r\n0 \r\n3 0 0 1 \r\n\r\n", BARE),
        ("1.pautomac.test", "1 1\n1 0\n", [("0", None)]),
        ("w.txt", "word,label\n110,1\n,0\n001,0\n", LABELLED),
        ("w", '\ufeffMy words\r\n"Label";"Text"\r\n1;110\r\n0;\r\n0;001', LABELLED),
        ("w.txt", "id\tword\tlabel\n1\t110\t1\n2\t\t0\n3\t001\t0\n", LABELLED),
        ("w.txt", "id,word\n1,110\n2,\n3,001\n", BARE),
        ("w.txt", "word\n110\n\n001\n", BARE),
        ("w.txt", "110,1\n,0\n001,0\n", LABELLED),
        ("w.txt", '{"word": "110"}\n{"word": ""}\n{"word": "001"}\n', BARE),
        ("w.txt", '[\n {"word": "110"},\n {"word": ""}, {"word": "001"}]', BARE),
    ],
)
def test_a_table_is_told_by_its_lines_under_any_name(alphabet, name, text, expected, tmp_path):
    assert rows(tmp_path / name, text) == expected
    words, labels = words_and_labels(alphabet, tmp_path / name)
    assert [*zip(words, labels, strict=True)] == expected


@pytest.mark.parametrize("command", ["eval examples:majority --input", "learn"])
def test_standard_input_is_read_as_a_csv_file_is(command, cli):
    Path("w.csv").write_text("word,label\n1,1\n0,0\n110,1\n001,0\n")
    with Path("w.csv").open() as file:
        piped = subprocess.run(
            ["tallyformer", *command.split(), "-"],
            stdin=file,
            capture_output=True,
            text=True,
            executable=Path(sys.executable).with_name("tallyformer"),
        )
    status, output, _ = cli(*command.split(), "w.csv")
    assert (piped.returncode, piped.stdout.splitlines()[:4]) == (status, output.splitlines()[:4])


def test_cells_are_those_of_pythons_csv():
    rng = random.Random(0)
    for _ in range(3000):
        text = "".join(rng.choices(['"', '""', ",", " ", "\n", "a", "b"], k=rng.randint(1, 12)))
        lines = text.splitlines(keepends=True)
        theirs = [cells or [""] for cells in csv.reader(lines, skipinitialspace=True)]
        assert [cells for _, cells in records(lines, "w", ",", strict=False)] == theirs, text


@pytest.mark.parametrize("command", [("eval", "examples:majority", "--input"), ("learn",)])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MLREGTEST + "1\tMAYBE\n", "w.txt:4: the label is"),
        ("10\n" + MLREGTEST, "w.txt:1: expected a word, a tab"),
        (ABBADINGO.replace("3 2", "4 2"), "w.txt:1: this promises 4 words, but 3 follow"),
        (ABBADINGO + "1 1 1\n", "w.txt:5: this is past the 3 words"),
        (ABBADINGO.replace("0 0\n", "0 1 2\n"), "w.txt:3: this is past the 2 different symbols"),
        (ABBADINGO.replace("0 0\n", "0 2 1\n"), "w.txt:3: the length is given as 2, but is 1"),
        (ABBADINGO.replace("0 0\n", "2 0\n"), "w.txt:3: expected a label"),
    ],
)
def test_a_faulty_table_of_the_field_gets_one_message(cli, command, text, message):
    Path("w.txt").write_text(text)
    status, _, errors = cli(*command, "w.txt")
    assert (status, errors.count("\n")) == (2, 1) and message in errors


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
