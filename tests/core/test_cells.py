import csv
import io

from tallyformer.core.cells import csv_text
from tallyformer.core.tables import read_table

WORDS = [
    "+-+",
    "-",
    "=1+1",
    "@a",
    "'+",
    "''=",
    "'a",
    "a+",
    "",
    "a,b",
    '"a"',
    "- 1 + 2",
    "+" * 10**6,
]


def test_no_cell_of_text_starts_as_a_formula_does_and_numbers_stay_numbers():
    rows = list(csv.reader(io.StringIO(csv_text([word, -1.5, None] for word in WORDS[:-1]))))
    assert len(rows) == len(WORDS) - 1
    assert not any(row[0].startswith(tuple("=+-@")) for row in rows)
    assert {tuple(row[1:]) for row in rows} == {("-1.5", "")}


def test_words_are_read_back_as_they_were(tmp_path):
    labelled = [(word, k % 2) for k, word in enumerate(WORDS)]
    for name in ("words.csv", "words.txt"):
        (tmp_path / name).write_text(csv_text([("word", "label"), *labelled]))
        assert [(row.word, row.label) for row in read_table(tmp_path / name)] == labelled
