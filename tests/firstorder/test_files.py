"""Imports, members of families, and traces of `.fo` files."""

import pickle
from pathlib import Path

import pytest

import tallyformer
from tallyformer import TallyformerError
from tallyformer import firstorder as fo
from tallyformer.firstorder.from_temporal import from_temporal


@pytest.mark.parametrize("line", ["import BIT", "#import POW, BIT", "import arithmetic"])
def test_the_library_is_imported_by_name(line):
    document = fo.parse(f"{line}\nforall x. Q_1(x) <-> BIT(x, 1, 1)")
    assert document.accepts("0011001") and not document.accepts("0011000")
    assert fo.parse(str(document)) == document == pickle.loads(pickle.dumps(document))


def test_what_is_imported_neither_decides_words_nor_hides_a_name():
    text = "import PARITY, BIT\nfield(x) = false\nmain = true\nf(x) = PARITY && BIT(x, 0, 0)"
    document = fo.parse(text)
    assert document.sentence.name == "main" and len(document["field"].parameters) == 1
    assert fo.parse("import = 1\nf = let x = import in x").definitions[0].name == "import"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("main = BIT(1, 0, 1)", "1:8: `BIT` is not defined; .* add the line `import BIT`"),
        ("import BITS\ntrue", "1:8: the library has no `BITS`; did you mean `BIT`"),
        ('alphabet "a"\nimport PARITY\nPARITY', 'in what it imports, "1" is not in the alphabet'),
    ],
)
def test_a_bad_import_is_explained(text, message):
    with pytest.raises(TallyformerError, match=message):
        fo.parse(text)


def test_members_of_a_family_keep_their_names():
    program = tallyformer.parse(
        'alphabet "(" ")"\nmany[x in symbols, k in -1..1] = #[x] > k\nmany["(", 1]'
    )
    document = fo.parse(str(from_temporal(program)))
    structure = fo.Checker(document.alphabet).on(")((")
    for name, values in program.evaluate(")((").items():
        assert [structure.evaluate(document[name], i) for i in range(3)] == values
    assert fo.parse('f["a",1](x) = x = 1\nf[ "a", 1 ](1)').accepts("")


def test_a_trace_shows_definitions_of_one_variable_by_position(cli, monkeypatch):
    Path("f.fo").write_text(
        "import ODD\nodd(x) = ODD(x)\nbefore(x) = #y. y < x && Q_a(y)\nless(x, y) = x < y\n"
        "size = |w|\nforall x. odd(x) -> Q_a(x)"
    )
    status, output, _ = cli("trace", "f.fo", "baba")
    assert status == 0
    assert [" ".join(line.split()) for line in output.splitlines()] == [
        *("position 0 1 2 3", "symbol b a b a", "odd(x) · T · T", "before(x) 0 0 1 1"),
        *("", "size = 4", "main = true"),
    ]
    monkeypatch.setenv("COLUMNS", "40")
    assert max(map(len, cli("trace", "f.fo", "ab" * 30)[1].splitlines())) <= 40
    assert cli("trace", "f.fo", "")[1] == "size = 0\nmain = true\n"
    assert cli("trace", "f.fo", "a", "--html", "page.html")[0] == 2
