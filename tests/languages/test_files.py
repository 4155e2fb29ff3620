"""Automata as JFLAP, FAdo and OpenFst write them, and expressions that need an alphabet."""

import json
from pathlib import Path

import pytest

from tallyformer import TallyformerError, TallyformerWarning, prove, read_language

JFLAP = """<?xml version="1.0" encoding="UTF-8" standalone="no"?><!--Created with JFLAP 7.1.-->
<structure>&#13;
\t<type>fa</type>&#13;
\t<automaton>&#13;
\t\t<!--The list of states.-->&#13;
\t\t<state id="3" name="später"><x>84.0</x><y>122.0</y><final/></state>
\t\t<state id="0" name="q0"><initial/></state>
\t\t<transition><from>0</from><to>3</to><read>x</read></transition>
\t\t<transition><from>3</from><to>0</to><read/></transition>
\t\t<note><text>one x or more</text></note>
\t</automaton>
</structure>
"""
FADO = """# One x or more.
@NFA "{0,1}"  * 0
"{0,1}" @epsilon 0  # back
0 x "{0,1}"
"s2"
"""


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_language(tmp_path / name, **options)

    return read


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "text"), [("x.jff", JFLAP), ("X.JFF", JFLAP), ("x.fa", FADO)])
@pytest.mark.parametrize(("start", "ending"), [("", "\n"), ("\ufeff\n", " \r\n\r\n"), ("", "\r")])
def test_a_file_reads_the_same_however_it_was_saved(name, text, start, ending, read):
    assert prove(read(name, start + text.replace("\n", ending)), equals="regex:x+")


@pytest.mark.parametrize("encoding", ["UTF-16", "ISO-8859-1"])
def test_xml_says_how_it_is_encoded(encoding, read):
    assert read("x.jff", JFLAP.replace("UTF-8", encoding).encode(encoding)).accepts("xx")


@pytest.mark.parametrize(
    ("label", "alphabet", "expression"),
    [
        ("ab", "", "(ab)+"),
        ("ab", "ab c", '"ab"+'),
        ("[a-c]", "", "[abc]+"),
        ("&lt;", "", "<+"),
        (",", "", ",+"),
        ("a,b", ",", "(a,b)+"),
        ("\n  x\n", "", "x+"),
    ],
)
def test_a_label_means_what_it_means_to_jflap(label, alphabet, expression, read):
    automaton = read("x.jff", JFLAP.replace(">x<", f">{label}<"), alphabet=alphabet)
    assert prove(automaton, equals=f"regex:{expression}")


@pytest.mark.parametrize(
    ("text", "expression"),
    [
        ("@DFA 0\n0 x 1\n1 x 0\n", "(xx)*"),
        ("@DFA 1\n1\n0 x 1\n1 y 1\n", "xy*"),
        ('@NFA 2 * 0 "1"\n0 x 2\n1 y 2\n', "x|y"),
        ("@NFA 1\n0 x 1\n0 x 0\n", "x+"),
        ("@DFA 1 \n0 # 1\n0 * 1\n1 \n", "[#*]"),
        ('@DFA "q0" $ x y\n"q0" \n', "ε|x∅"),
    ],
)
def test_fados_states_and_symbols(text, expression, read):
    assert prove(read("x.fa", text), equals=f"regex:{expression}")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.jff", JFLAP[:-9], "not JFLAP's XML: .*line 12"),
        ("x.jff", JFLAP.replace("UTF-8", "nonsense"), "not JFLAP's XML"),
        ("x.jff", JFLAP.replace(">fa<", ">pda<"), "is a pushdown automaton"),
        ("x.jff", "<html/>", "lacks <type>fa</type>"),
        ("x.jff", JFLAP.replace("<initial/>", ""), "no state is initial"),
        ("x.jff", JFLAP.replace('id="3"', 'id="0"'), "two states have the id"),
        ("x.jff", JFLAP.replace("<to>3", "<to>4"), 'from "q0" to "4": no state has the id'),
        ("x.jff", JFLAP.replace(">x<", ">0,1<"), "does not read .* as a choice"),
        ("x.jff", JFLAP.replace(">x<", ">λ<"), "may stand for the empty word"),
        ("x.jff", JFLAP.replace(">x<", "> <"), "has whitespace"),
        ("x.fa", "", "x.fa:1: .* starts with @DFA or @NFA"),
        ("x.fa", "@Transducer 0 * 0\n0 a b 0\n", "x.fa:1: .* starts with @DFA or @NFA"),
        ("x.fa", FADO + FADO, "x.fa:7: a second automaton"),
        ("x.fa", "@DFA 0\n0 x\n", "x.fa:2: expected a move"),
        ("x.fa", "@DFA 0\n0 x 0\n0 x 1\n", "x.fa:3: this move is not deterministic"),
        ("x.fa", "@DFA 0\n0\n1 x 0\n", "x.fa:2: .* unclear if it is the initial one"),
        ("x.fa", "@NFA 0 *\n0 x 0\n", "no state is initial"),
        ("x.att", "0 1 eps\n1\n", "x.att:1: .* could be a symbol or the empty word"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(name, text, message, read):
    with pytest.raises(TallyformerError, match=message):
        read(name, text)


@pytest.mark.filterwarnings("error")
def test_the_alphabet_decides_if_openfsts_0_is_a_symbol(read):
    text = "0\t1\t0\t0\n1\t2\t1\t1\n2\n"
    for alphabet in ("", "2"):
        with pytest.warns(TallyformerWarning, match='the alphabet is "0" "1".*--alphabet'):
            assert read("x.att", text, alphabet=alphabet).accepts("01")
    assert prove(read("x.att", text, alphabet="01"), equals="regex:01")
    assert prove(read("x.att", text, alphabet="12"), equals="regex:1")
    assert prove(read("x.att", "0 1 0\n1 2 a\n2\n", alphabet="a"), equals="regex:0a")


def test_the_last_line_about_a_state_says_if_it_is_final(read):
    assert prove(read("x.att", "0 1 a\n0 Infinity\n0\n1\n1 Infinity\n"), equals="regex:ε|a∅")


def test_a_class_that_matches_nothing_asks_for_the_alphabet(cli):
    parity = "regex:([^a]*a[^a]*a)*[^a]*"
    for command in (["express", parity], ["prove", "regex:(aa)*", "--regex", parity[6:]]):
        status, _, errors = cli(*command)
        assert status == 2 and "--alphabet" in errors
    assert cli("express", parity, "--alphabet", "ab")[1].startswith("inexpressible")


@pytest.mark.parametrize(
    "command",
    [
        "express regex:(.a)*b --plain --depth 0",
        "express regex:Σ*ab -o p.crasp",
        "prove regex:.*ab --equals regex:[abc]*ab",
        "prove regex:a*b --regex [^b]*a",
        "sample regex:.*ab -o data --count 4",
    ],
)
def test_every_verdict_that_depends_on_the_alphabet_names_it(command, cli):
    assert 'over the alphabet "a" "b"' in cli(*command.split())[1]
    facts = json.loads(cli(*command.split(), "--json")[1])
    assert 'over the alphabet "a" "b"' in facts["caveat"]


def test_commands_take_these_files(cli):
    Path("x.jff").write_text(JFLAP)
    Path("x.fa").write_text(FADO)
    assert cli("prove", "x.jff", "--equals", "x.fa")[0] == 0
    assert cli("run", "x.jff", "xx", "xy", "--alphabet", "y") == (0, "accept\nreject\n", "")
