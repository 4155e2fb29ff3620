"""Automata in Graphviz's format."""

import json
import random
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tallyformer import TallyformerError, TallyformerWarning, prove, read_language
from tallyformer.core.errors import SourceText
from tallyformer.languages.dot import parse_dot
from tallyformer.languages.graphviz import parse_graph

AALPY = """digraph odd {
s0 [label="s0"];
s1 [label="s1", shape=doublecircle];
s0 -> s1 [label="a"];
s0 -> s0 [label="0"];
s1 -> s0 [label="a"];
s1 -> s1 [label="0"];
__start0 [shape=none, label=""];
__start0 -> s0 [label=""];
}
"""
LEARNLIB = """digraph g {

\ts0 [shape="doublecircle" label="0"];
\ts1 [shape="circle" label="1"];
\ts0 -> s0 [label="0"]; s0 -> s1 [label="a"];
\ts1 -> s1 [label="0"]; s1 -> s0 [label="a"];

__start0 [label="" shape="none" width="0" height="0"];
__start0 -> s1;

}
"""
TYPED = """// An odd number of a.
DiGraph { rankdir=LR; "" [shape=point]; "" -> "no: even"
  subgraph finals { node [shape=doublecircle]; yes }
  node [shape=doublecircle]  /* too late for the other state */
  edge [label=0]; yes:n -> "yes":s; "no: even" -> "no: even"
  "no: even" -> yes -> "no: even" [label=a]
  yes -> yes [color=red]
}"""
AUTOMATA_LIB = r"""digraph "" {
	graph [bb="0,0,150,90", rankdir=LR];
	node [label="\N"];
	"6f1c-42"	[label="", shape=point, tooltip="."];
	-1	[shape=circle];
	"6f1c-42" -> -1	[tooltip="->-1"];
	"{1, 2}"	[shape=doublecircle];
	-1 -> -1	[label=0, pos="e,1,2 3,4 \
5,6"];
	-1 -> 7	[label=<a <b>[<i>#1</i>]</b>>];
	7 -> "{1, 2}"	[label=ε];
	7 -> 7	[label="0,ε"];
	"{1, 2}" -> -1	[label=a];
}"""
PYFORMLANG = """digraph {
even [is_start=True, is_final=False, peripheries=1, label=even];
starting_even [label="", shape=None, height=0.0, width=0.0];
twin [is_start=True, is_final=False, peripheries=1, label=twin];
starting_twin [label="", shape=None, height=0.0, width=0.0];
odd [is_start=False, is_final=True, peripheries=2, label=odd];
starting_even -> even [key=0];
starting_twin -> twin [key=0];
even -> even [key=0, label=0];
even -> odd [key=0, label=a];
odd -> odd [key=0, label=0];
odd -> back [key=0, label=a];
back -> even [key=0, label=ɛ];
}"""


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        *(AALPY, LEARNLIB, AUTOMATA_LIB, PYFORMLANG, TYPED),
        *("\ufeff" + TYPED.replace("\n", "\r\n\r\n"), TYPED.replace("\n", "\r")),
    ],
    ids=["aalpy", "learnlib", "automata-lib", "pyformlang", "typed", "windows", "mac"],
)
def test_each_way_of_writing_gives_one_automaton(text, tmp_path):
    (tmp_path / "x.DOT").write_bytes(text.encode())
    automaton = read_language(tmp_path / "x.DOT")
    assert automaton.alphabet.symbols == ("0", "a")
    assert (automaton.moves, automaton.accepting) == ([[0, 1], [1, 0]], [False, True])


def test_commands_take_it_and_a_missing_move_rejects(cli):
    Path("x.dot").write_text(AALPY.replace('s1 -> s1 [label="0"]', r's1 -> s1 [label="\""]'))
    assert cli("eval", "x.dot", '0a"', "a0", "ab", "--alphabet", "b") == (
        0,
        "accept\nreject\nreject\n",
        "",
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('s1 [label="0"]', "s1", "x.dot:7:1: this edge has no label"),
        ('s1 [label="0"]', 's1 [label="0 1"]', "x.dot:7:1: a label is one symbol"),
        ('s1 [label="0"]', 's1 [label="0,"]', "x.dot:7:1: a label is one symbol"),
        ('s1 [label="0"]', 's1 [label="0-9"]', 'x.dot:7:1: "0-9" could be one symbol or many'),
        ('s1 [label="0"]', 's1 [label="λ"]', "could be a symbol or the empty word"),
        ('s1 [label="0"]', 's1 [label="0 / 1"]', "x.dot:7:1: this edge has an output"),
        ('s1 [label="0"]', "s1 [label=<0>]", "x.dot:7:1: the label <0> is HTML"),
        ('s1 [label="0"]', r's1 [label="\H"]', "x.dot:7:1: Graphviz puts a name in place"),
        ('s1 [label="0"]', "s1 [label=0 dir=back]", "x.dot:7:1: this edge has dir=back"),
        *(
            ('s1 [label="0"]', f's1 [label="{formula}"]', "x.dot:7:1: its labels are Boolean")
            for formula in ("true", "~p", "!a", "p & ~q", "(p|q)")
        ),
        ("digraph odd", "digraph MONA_DFA", "x.dot: its labels are Boolean formulas"),
        ('s1 [label="0"]', '[label="0"]', "x.dot:7:7: expected a Graphviz name"),
        ('s1 [label="0"]', "s1 [label=0a]", "x.dot:7:17: this is not Graphviz"),
        ('"s1", shape=doublecircle', '"s1|1"', "x.dot: these states have outputs"),
        ("__start0 -> s0", "s0", "x.dot: no state is initial"),
        ("}", "", "but the file ends"),
        ("}", "} s0 -> s1", "x.dot:10:3: expected the end"),
        ("digraph", "graph", "x.dot:1:1: expected `digraph`"),
        ("}", "{" * 999 + "}" * 1000, "subgraphs are nested too deeply"),
    ],
)
def test_a_bad_file_gets_one_message(cli, old, new, message):
    Path("x.dot").write_text(AALPY.replace(old, new))
    status, output, errors = cli("eval", "x.dot", "a")
    assert (status, output, errors.count("error: ")) == (2, "", 1) and message in errors


def test_a_file_with_no_final_state_gets_a_warning():
    with pytest.warns(TallyformerWarning, match="no word is accepted"):
        parse_dot(AALPY.replace("doublecircle", "circle"), "x.dot")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("statements", "alphabet", "expression"),
    [
        ('a -> b [label="x,y"]', "", "x|y"),
        ('a -> b [label="x, y"]', "", "x|y"),
        (r'a -> b [label="x\ny"]', "", "x|y"),
        ('a -> b [label="x,y"]', "x,y z", '"x,y"'),
        ('a -> b [label="(,),,"]', "", "[(),]"),
        ('a -> b [label=",, x"]', "", "[,x]"),
        ('a -> b [label="(0,1)"]', "", '"(0,1)"'),
        ('a -> b [label="&epsilon;, x"]', "", "x?"),
        ("a -> b [label=ε]", "ε", '"ε"'),
        ('a -> b [label="!send"]', "", '"!send"'),
        ("a -> b [label=true]; a -> a [label=false]", "", '"false"*"true"'),
        ('a -> b:"s" [label=x]', "", "x"),
        ("a -> <b> [label=x]", "", "x"),
        ("a -> b [label=x key=1]; a -> b [label=y key=1]; a -> b [label=z]", "", "y|z"),
        (
            "c, d [x=1; shape=doublecircle]; a -> {c d} [label=x]; d -> a [label=y]",
            "",
            "x(yx)*",
        ),
        ("a -> b [label=x]; b -> a [style=invis]; a [shape=doublecircle peripheries=1]", "", "x"),
    ],
)
def test_labels_and_statements_mean_what_is_drawn(statements, alphabet, expression):
    text = f"digraph {{ i [shape=point]; i -> a; b [shape=doublecircle]; {statements} }}"
    drawn = parse_dot(text, "x.dot", alphabet.split())
    assert prove(drawn, equals=f"regex:{expression}")


def random_statements(rng, depth):
    def node():
        return rng.choice(["a", '"a"', "<a>", "b", 'b:"s"', "b:p:n", "-1", '"-" + "1"', "c", "d"])

    def group():
        if depth and rng.random() < 0.25:
            opening = rng.choice(["", "subgraph ", "subgraph s ", "SUBGRAPH t "])
            return f"{opening}{{ {random_statements(rng, depth - 1)} }}"
        return ", ".join(node() for _ in range(rng.choice([1, 1, 2])))

    def statement():
        looks = rng.choice(["", "[shape=box]", "[color=red; shape=oval,]", "[x=1][shape=point]"])
        label = rng.choice(["", "[label=x]", '[label="y\\"\\\nz"]', "[key=1 label=z]", "[key=2]"])
        edges = " -> ".join(group() for _ in range(rng.randint(2, 3)))
        defaults = f"node [shape={rng.choice(['egg', 'star'])}]", f"edge [label={rng.choice('uv')}]"
        return rng.choice([f"{group()} {looks}", f"{edges} {label}", *defaults, "rankdir = LR"])

    return rng.choice(["; ", "\n", " /* ; */ "]).join(statement() for _ in range(rng.randint(1, 4)))


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_random_graphs_are_those_that_graphviz_reads():
    rng, graphs = random.Random(0), {}
    while len(graphs) < 200:
        text = f"{rng.choice(['', '', 'strict'])} digraph {{ {random_statements(rng, 2)} }}\n"
        with suppress(TallyformerError):  # a second key in a strict graph
            graphs[text] = parse_graph(SourceText(text, "x.dot"))
    assert sum(text.startswith("strict") for text in graphs) > 40
    drawn = subprocess.run(
        ["dot", "-Kosage", "-Tdot_json"], input="".join(graphs), text=True, capture_output=True
    ).stdout
    for text, graph in graphs.items():
        theirs, end = json.JSONDecoder().raw_decode(drawn)
        drawn = drawn[end:].lstrip()
        nodes = {
            each["_gvid"]: each for each in theirs.get("objects", [])[theirs["_subgraph_cnt"] :]
        }
        shapes = {each["name"]: each.get("shape", "") for each in nodes.values()}
        assert {name: looks.get("shape", "") for name, looks in graph.nodes.items()} == shapes, text
        edges = graph.edges.values()
        assert {(edge.tail, edge.head, edge.attributes.get("label", "")) for edge in edges} == {
            (nodes[edge["tail"]]["name"], nodes[edge["head"]]["name"], edge.get("label", ""))
            for edge in theirs.get("edges", [])
        }, text
